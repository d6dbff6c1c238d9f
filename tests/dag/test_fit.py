import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import nx_community_dag as ncd

from .models import UNEQUAL, simulate_table


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("covariates", [[], ["batch", "age"]])
@pytest.mark.parametrize("learned", [True, False])
def test_equations_agree_with_statsmodels(center, covariates, learned):
    truth, rows = simulate_table(8, 200, 1, degree=3, **UNEQUAL)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rows * np.arange(1, 9) + np.arange(8))
    extra = pd.DataFrame({"batch": rng.choice(list("abc"), 200), "age": rng.normal(40, 5, 200)})
    options = {"noise": "unequal", "center": center, "covariates": covariates}
    data = frame.join(extra) if covariates else frame
    dag = ncd.learn_dag(data, **options) if learned else ncd.fit_dag(truth, data, **options)
    fixed = pd.get_dummies(extra, drop_first=center, dtype=float) if covariates else extra[[]]
    fixed, total = fixed.assign(const=1.0) if center else fixed, 0
    for node in dag:
        design = pd.DataFrame({parent: frame[parent] for parent in dag.pred[node]} | dict(fixed))
        if design.empty:
            total -= 100 * np.log(2 * np.pi * np.e * np.mean(frame[node] ** 2))
            continue
        fit = sm.OLS(frame[node], design).fit()
        total += fit.llf
        assert dag.nodes[node]["noise_variance"] == pytest.approx(fit.scale)
        assert dag.nodes[node]["intercept"] == pytest.approx(fit.params.get("const", 0))
        for parent, edge in dag.pred[node].items():
            assert edge["weight"] == pytest.approx(fit.params.loc[parent])
            assert edge["stderr"] == pytest.approx(fit.bse.loc[parent])
            assert edge["pvalue_raw"] == pytest.approx(fit.pvalues.loc[parent], rel=1e-5, abs=0)
            assert (
                edge["pvalue"] >= edge["pvalue_raw"]
                if learned
                else edge["pvalue"] == edge["pvalue_raw"]
            )
    assert dag.graph["log_likelihood"] == pytest.approx(total)


def test_standardized_weights_are_the_weights_of_standardised_columns():
    truth, rows = simulate_table(8, 200, 2)
    scaled = ncd.fit_dag(truth, rows / rows.std(axis=0))
    for u, v, weight in ncd.fit_dag(truth, rows).edges(data="weight_standardized"):
        assert weight == pytest.approx(scaled[u][v]["weight"])


def test_edges_of_a_constant_column_are_null():
    data = {"x": np.arange(20.0) ** 2, "c": np.full(20, 0.1), "y": np.sin(np.arange(20))}
    dag = ncd.fit_dag([("x", "c"), ("c", "y")], data)
    assert [(e["weight"], e["pvalue"]) for *_, e in dag.edges(data=True)] == [(0, 1), (0, 1)]
    assert dag.nodes["c"] == {"intercept": 0.1, "noise_variance": 0}


def test_equal_variances_do_not_confirm_a_backwards_edge():
    truth = nx.empty_graph(12, nx.DiGraph)
    truth.add_edge(0, 1)
    data = ncd.sample_dag(truth, 1000, seed=0)
    assert ncd.fit_dag(truth, data, noise="equal")[0][1]["oriented_by"] == "equal_variance"
    assert not ncd.fit_dag(truth, data)[0][1]["oriented"]
    assert not ncd.fit_dag(truth.reverse(), data, noise="equal")[1][0]["oriented"]


@pytest.mark.parametrize(
    ("G", "message"),
    [
        ([(0, 1), (1, 0)], "cycle"),
        (nx.Graph([(0, 1)]), "directed"),
        ([(0, "z")], "'z'"),
        ([(u, 9) for u in range(9)], "too few rows"),
    ],
)
def test_invalid_graphs_are_rejected(G, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ncd.fit_dag(G, simulate_table(10, 8, 0)[1])


def find_v_structures(dag):
    pairs = [(a, b, v) for v in dag for a, b in itertools.permutations(dag.pred[v], 2)]
    return {(a, b, v) for a, b, v in pairs if b not in nx.all_neighbors(dag, a)}


@pytest.mark.parametrize("seed", range(25))
def test_cpdag_is_the_union_of_all_equivalent_dags(seed):
    dag, union = ncd.random_dag(6, degree=1.5 + seed % 5 / 2, seed=seed), set()
    expected = find_v_structures(dag)
    for rank in itertools.permutations(dag):
        other = nx.DiGraph((u, v) if rank[u] < rank[v] else (v, u) for u, v in dag.edges)
        union |= set(other.edges) if find_v_structures(other) == expected else set()
    assert set(ncd.cpdag(dag).edges) == union


@pytest.mark.parametrize("kind", ["random", "hub", "scale_free"])
def test_samples_have_the_covariance_of_their_dag(kind):
    truth, rows = simulate_table(7, 100_000, 0, kind=kind, **UNEQUAL)
    effects = np.linalg.inv(np.eye(7) - nx.to_numpy_array(truth))
    noise = np.diag([variance for _, variance in truth.nodes(data="noise_variance")])
    np.testing.assert_allclose(np.cov(rows.T), effects.T @ noise @ effects, atol=0.05, rtol=0.03)
