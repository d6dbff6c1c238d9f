import itertools

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd
from tests import datasets

from . import models
from .effect_cases import simulate_confounding
from .models import UNEQUAL, simulate_table


def compute_score(dag, penalty):
    return penalty * dag.number_of_edges() - 2 * dag.graph["log_likelihood"]


def compute_min_score(rows, penalty):
    """Over every order and every set of parents, with unequal variances."""
    (n, p), centred = rows.shape, rows - rows.mean(axis=0)

    def compute_node_score(node, parents):
        design, target = centred[:, parents], centred[:, node]
        errors = target - design @ np.linalg.lstsq(design, target)[0]
        return n * np.log(2 * np.pi * np.e * errors.var()) + penalty * len(parents)

    subsets = [s for size in range(p) for s in itertools.combinations(range(p), size)]
    costs = [
        {s: compute_node_score(node, s) for s in subsets if node not in s} for node in range(p)
    ]
    return min(
        sum(
            min(c for s, c in costs[node].items() if set(s) <= set(order[:index]))
            for index, node in enumerate(order)
        )
        for order in itertools.permutations(range(p))
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_the_optimum_of_small_problems(seed):
    rows = simulate_table(5, 300, seed, degree=2.5, **UNEQUAL)[1]
    assert compute_score(ncd.learn_dag(rows, penalty=10), 10) == pytest.approx(
        compute_min_score(rows, 10)
    )


@pytest.mark.parametrize(
    ("p", "n", "shape"),
    [(50, 1000, {}), (250, 200, {"kind": "hub"}), (150, 500, {"kind": "scale_free", "degree": 4})],
)
def test_equal_variances_give_the_whole_graph(p, n, shape):
    cases = [simulate_table(p, n, seed, **shape) for seed in range(8)]
    wrong = sum(models.count_wrong_entries(truth, ncd.learn_dag(rows)) for truth, rows in cases)
    assert wrong <= 0.02 * sum(len(truth.edges) for truth, _ in cases)


@pytest.mark.parametrize(
    ("shape", "noise", "min_fraction"),
    [
        ({}, "equal", 0.95),
        ({}, "auto", 0.5),
        ({"variances": (0.9, 1.1)}, "auto", 0.5),
        (UNEQUAL, "auto", 0.5),
        ({"standardise": True}, "auto", 0.5),
    ],
)
def test_marked_directions_are_right(shape, noise, min_fraction):
    marked = backwards = edge_count = 0
    for seed in range(20):
        truth, rows = simulate_table(30, 1000, seed, **shape)
        dag = ncd.learn_dag(rows, noise=noise)
        marked, edge_count = (
            marked + len(models.get_oriented_edges(dag)),
            edge_count + len(dag.edges),
        )
        backwards += sum(truth.has_edge(v, u) for u, v in models.get_oriented_edges(dag))
    assert marked >= min_fraction * edge_count
    assert backwards <= 0.03 * marked


@pytest.mark.parametrize(
    ("make", "power"),
    [
        (lambda seed: simulate_table(30, 300, seed, degree=0), 0),
        (models.shuffle_sachs, 0),
        (lambda seed: simulate_table(30, 1000, seed, **UNEQUAL), 0.8),
        (lambda seed: simulate_table(30, 1000, seed, degree=4, **UNEQUAL), 0.5),
        (lambda seed: simulate_table(100, 200, seed, kind="hub"), 0.8),
        (lambda seed: simulate_table(100, 1000, seed, kind="scale_free", degree=4, **UNEQUAL), 0.5),
        (lambda seed: models.sample_network("ecoli70", 1000, seed), 0.5),
        (lambda seed: models.sample_network("magic-niab", 1000, seed), 0.5),
    ],
    ids=[
        "noise",
        "skewed noise",
        "degree 2",
        "degree 4",
        "hub",
        "scale-free",
        "ecoli70",
        "magic-niab",
    ],
)
def test_filtering_by_pvalue_seldom_keeps_a_false_edge(make, power):
    false_runs = kept = true = 0
    for seed in range(30):
        truth, rows = make(seed)
        edges = models.get_significant_skeleton(ncd.learn_dag(rows)).edges
        real = [truth.has_edge(u, v) or truth.has_edge(v, u) for u, v in edges]
        false_runs, kept, true = (
            false_runs + (not all(real)),
            kept + sum(real),
            true + len(truth.edges),
        )
    assert false_runs <= 3
    assert kept >= power * true


@pytest.mark.parametrize(
    "reduce", [lambda rows: rows, lambda rows: ncd.Moments.from_chunks([rows])]
)
def test_rare_events_that_coincide_are_not_significant(reduce):
    tables = [np.random.default_rng(seed).random((500, 20)) < 0.01 for seed in range(30)]
    assert (
        sum(bool(models.get_significant_skeleton(ncd.learn_dag(reduce(rows)))) for rows in tables)
        <= 3
    )


def test_sachs():
    dag = ncd.learn_dag(datasets.read_csv("tables/sachs/observational.csv"))
    truth = datasets.load_true_dag("sachs")
    assert set(dag) == set(truth)
    assert models.count_skeleton_errors(truth, dag) <= 9
    assert len(models.get_significant_skeleton(dag).edges) >= 5


def test_sachs_with_conditions_as_covariates():
    data = datasets.read_csv("tables/sachs/full.csv")
    data = np.log(data.drop(columns="condition")).assign(condition=data["condition"])
    dag = ncd.learn_dag(data, covariates=["condition"])
    skeleton = datasets.load_true_dag("sachs").to_undirected()
    assert "condition" not in dag
    assert sum(not skeleton.has_edge(*edge) for edge in dag.edges) <= 2


@pytest.mark.parametrize("learner", [ncd.learn_dag, ncd.mle_dag])
@pytest.mark.parametrize("path", ["light_tunnel/data_38_with_constants.csv", "arth800/data.csv"])
def test_degenerate_real_tables_run(path, learner):
    data = datasets.read_csv(f"tables/{path}")
    dag = learner(data)
    assert list(dag) == list(data)
    assert nx.is_directed_acyclic_graph(dag)
    assert dag.edges
    assert set(data.columns[data.nunique() == 1]) <= set(nx.isolates(dag))


@pytest.mark.parametrize("seed", range(12))
def test_columns_that_all_but_determine_each_other_give_a_dag(seed):
    rows = simulate_table(70, 30, seed, degree=5, weights=(2, 5))[1]
    assert nx.is_directed_acyclic_graph(ncd.learn_dag(rows))
    assert 0 <= ncd.linkage_test(rows, nx.Graph([(0, 1)])).pvalue <= 1


def test_two_variables_get_no_direction():
    dag = ncd.learn_dag(ncd.sample_dag(nx.DiGraph([("x", "y")]), 1000, seed=0))
    assert [reason for *_, reason in dag.edges(data="oriented_by")] == ["nothing"]
    assert dag.graph["noise"] == "unequal"


def test_a_higher_penalty_gives_fewer_edges_and_more_restarts_no_worse_a_fit():
    rows = simulate_table(40, 300, 0, degree=6, **UNEQUAL)[1]
    counts = [len(ncd.learn_dag(rows, penalty=penalty).edges) for penalty in (3, 12, 100, 1e6)]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 0
    costs = [compute_score(ncd.learn_dag(rows, penalty=12, restarts=r), 12) for r in (0, 1, 5)]
    assert costs[0] + 1e-3 >= costs[1] >= costs[2] - 1e-3


@pytest.mark.parametrize(
    "options",
    [{"noise": "same"}, {"penalty": -1}, {"penalty": "2"}, {"restarts": 1.5}, {"seed": "a"}],
)
def test_invalid_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ncd.learn_dag(simulate_table(4, 50, 0)[1], **options)


@pytest.mark.parametrize("seed", [1006, 1033, 1093, 1153])
def test_the_search_reaches_the_optimum_under_its_final_penalty(seed):
    frame, tiers = simulate_confounding(0.8, 0.8, seed)
    dag = ncd.learn_dag(frame)
    penalty = dag.graph["penalty"]
    expected = ncd.learn_dag(frame, tiers=tiers, penalty=penalty)
    assert compute_score(dag, penalty) <= compute_score(expected, penalty) + 1e-6
