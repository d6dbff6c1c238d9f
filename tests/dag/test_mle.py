import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

import nx_community_dag as ncd
from nx_community_dag.dag._data.constraints import read_constraints, to_edge_indices
from nx_community_dag.dag._data.standardized import standardize_data
from nx_community_dag.dag._model.cycles import break_cycles
from nx_community_dag.dag._search.admm import ConvexStep

from . import models
from .models import UNEQUAL, simulate_table

CLRDAG = {"tau": 0.3, "mu": 1, "rho": 1.2, "center": False}


@pytest.mark.parametrize(
    "case",
    ["slides", "readme", "random-p30", "random-p50", "hub-p100", "random-p100", "random-p250"],
)
def test_no_more_wrong_entries_than_clrdag(case):
    data, truth, reference = models.load_reference_case(case)
    dag = ncd.mle_dag(data, **CLRDAG)
    assert models.count_wrong_entries(truth, dag) <= models.count_wrong_entries(truth, reference)
    if case in ("slides", "readme"):
        np.testing.assert_allclose(nx.to_numpy_array(dag), nx.to_numpy_array(reference), atol=1e-4)


@pytest.mark.parametrize(
    ("edge", "statistic", "pvalue"),
    [(("V1", "V3"), 0.101815, 0.7496623), (("V7", "V4"), 702.4367, 8.827349e-155)],
)
def test_the_statistics_of_clrdag(edge, statistic, pvalue):
    data = models.load_reference_case("readme")[0]
    test = ncd.linkage_test(data, [edge], learner=ncd.mle_dag, null="drop", **CLRDAG)
    assert (test.statistic, test.pvalue) == pytest.approx((statistic, pvalue), rel=1e-4, abs=0)


def solve_with_scipy(rows, active, tau, mu):
    """The paper's convex problem, with its matrix L, and each weight as a difference."""
    p = rows.shape[1]
    cells = list(itertools.permutations(range(p), 2))
    m, inactive = len(cells), np.array([cell not in active for cell in cells])

    def get_weights(x):
        matrix = np.zeros((p, p))
        matrix[*np.transpose(cells)] = x[:m] - x[m : 2 * m]
        return matrix

    def compute_objective(x):
        errors = rows - rows @ get_weights(x)
        return ((errors**2).sum() / 2 + mu * (x[:m] + x[m : 2 * m]) @ inactive) / len(rows)

    def compute_slack(x):
        counts, L = np.where(inactive, (x[:m] + x[m : 2 * m]) / tau, 1), x[2 * m :].reshape(p, p)
        return np.ravel(
            [L[i] + (np.arange(p) != j) - L[j] - c for (i, j), c in zip(cells, counts, strict=True)]
        )

    origin, axes = np.zeros(2 * m + p * p), np.eye(2 * m + p * p)
    slopes = np.transpose([compute_slack(axis) - compute_slack(origin) for axis in axes])
    solution = minimize(
        compute_objective,
        origin,
        jac="3-point",
        method="SLSQP",
        bounds=[(0, 9)] * 2 * m + [(-p * (i != k), p * (i != k)) for i, k in np.ndindex(p, p)],
        constraints={"type": "ineq", "fun": compute_slack, "jac": lambda x: slopes},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert compute_slack(solution.x).min() > -1e-6
    return get_weights(solution.x)


@pytest.mark.parametrize("seed", range(6))
def test_the_convex_step_agrees_with_a_general_solver(seed):
    truth, rows = simulate_table(5, 100, seed, degree=2.5)
    active, tau, mu = list(truth.edges)[: seed % 4], 0.3, 1.0 + 3 * seed
    standardized = standardize_data(rows, None, False)
    step = ConvexStep(standardized, read_constraints(standardized), tau, mu, None)
    assert step.solve(to_edge_indices(active, standardized), 1e-8, 20_000, lambda: None)
    order = np.argsort(standardized.names)
    ours = (step.matrices.consensus / step.thresholds * tau).T[np.ix_(order, order)]
    np.testing.assert_allclose(ours, solve_with_scipy(rows, active, tau, mu), atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_cycles_lose_their_weakest_edges(seed):
    graph = nx.gnp_random_graph(9, 0.35, seed=seed, directed=True)
    edges = np.random.default_rng(seed).permutation(list(graph.edges))
    for u, v in edges.tolist():
        if nx.has_path(graph, v, u):
            graph.remove_edge(u, v)
    kept = break_cycles(edges.T, np.arange(len(edges)), 9)
    assert set(map(tuple, kept.T.tolist())) == set(graph.edges)


@pytest.mark.parametrize("options", [{}, CLRDAG])
@pytest.mark.parametrize("seed", range(4))
def test_from_an_empty_graph_the_objective_falls_and_most_edges_are_found(seed, options):
    truth, rows = simulate_table(40, 500, seed)
    objectives = []
    dag = ncd.mle_dag(rows, initial=nx.DiGraph(), callback=objectives.append, **options)
    assert len(objectives) > 1
    assert objectives == sorted(objectives, reverse=True)
    assert len(dag.edges & truth.edges) >= 0.85 * len(truth.edges)
    rows = rows - rows.mean(axis=0) * options.get("center", True)
    weights, tau, mu = nx.to_numpy_array(dag), dag.graph["tau"], dag.graph["mu"]
    assert np.abs(weights[weights != 0]).min() >= tau
    loss = ((rows - rows @ weights) ** 2).sum() / 2
    assert objectives[-1] == pytest.approx(loss + mu * tau * len(dag.edges))


def test_a_large_mu_gives_fewer_edges():
    rows = simulate_table(30, 500, 0)[1]
    counts = [len(ncd.mle_dag(rows, tau=0.3, mu=mu).edges) for mu in (1, 700, 1e6)]
    assert counts[0] > counts[1] > counts[2] == 0


def test_the_defaults_follow_a_common_unit():
    rows = simulate_table(30, 500, 0)[1]
    assert ncd.mle_dag(rows).edges == ncd.mle_dag(rows * 1e4).edges


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"dc_max_iter": 1}])
def test_an_iteration_limit_warns_and_gives_a_dag(limit):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        dag = ncd.mle_dag(simulate_table(20, 200, 0)[1], initial=[], **limit)
    assert nx.is_directed_acyclic_graph(dag)


def test_rejected_equal_variances_settle_few_directions_wrongly():
    marked = backwards = 0
    for seed in range(20):
        truth, rows = simulate_table(30, 1000, seed, **UNEQUAL)
        dag = ncd.mle_dag(rows)
        assert "equal_variance" not in nx.get_edge_attributes(dag, "oriented_by").values()
        marked += len(models.get_oriented_edges(dag))
        backwards += sum(truth.has_edge(v, u) for u, v in models.get_oriented_edges(dag))
    assert backwards <= 0.03 * marked
