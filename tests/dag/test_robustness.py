"""Findings on tables that violate the linear Gaussian model."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import nx_community_dag as ncd
from tests import datasets

from . import models
from .models import UNEQUAL, get_oriented_edges, get_significant_skeleton, simulate_table
from .violations import VIOLATIONS, propagate_noise, simulate_violation

COLLIDER = nx.DiGraph([(0, 2, {"weight": 0.8}), (1, 2, {"weight": 0.8}), (2, 3, {"weight": 0.8})])


def sample_noise(row_count, column_count, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, column_count))


def count_true_and_false_edges(truth, edges):
    true_count = sum(truth.has_edge(u, v) or truth.has_edge(v, u) for u, v in edges)
    return true_count, len(edges) - true_count


@pytest.mark.parametrize("name", VIOLATIONS)
def test_pvalues_are_valid_and_keep_most_true_edges(name):
    counts = []
    for seed in range(12):
        truth, data, options = simulate_violation(name, 12, 500, seed)
        dag = ncd.learn_dag(data, restarts=0, **options)
        counts.append(count_true_and_false_edges(truth, get_significant_skeleton(dag).edges))
    true_counts, false_counts = np.array(counts).T
    assert np.count_nonzero(false_counts) <= 2
    assert true_counts.mean() >= 0.6 * len(truth.edges)


def test_sorting_a_table_changes_nothing():
    rows = simulate_table(12, 500, 0, **UNEQUAL)[1]
    expected, dag = ncd.learn_dag(rows), ncd.learn_dag(rows[rows[:, 3].argsort()])
    assert dag.graph["model_checks"] == "passed"
    assert dag.edges == expected.edges
    for u, v, pvalue in dag.edges(data="pvalue"):
        assert pvalue == pytest.approx(expected[u][v]["pvalue"])


def test_small_consecutive_batches_are_not_serial_dependence():
    frame = pd.DataFrame(propagate_noise(COLLIDER, sample_noise(600, 4)))
    frame["subject"] = (np.arange(600) // 2).astype(str)
    assert ncd.learn_dag(frame, covariates=["subject"]).graph["model_checks"] == "passed"


def test_autocorrelation_false_declares_the_rows_independent():
    walks = sample_noise(500, 8).cumsum(axis=0)
    assert not get_significant_skeleton(ncd.learn_dag(walks))
    assert get_significant_skeleton(ncd.learn_dag(walks, autocorrelation=False))


@pytest.mark.parametrize("value", [True, "False", None, 0])
def test_invalid_autocorrelation_is_rejected(value):
    with pytest.raises(ValueError, match="autocorrelation"):
        ncd.learn_dag(sample_noise(50, 3), autocorrelation=value)


def test_weights_are_those_of_the_table_as_it_is():
    rows = propagate_noise(COLLIDER, sample_noise(500, 4))
    rows[7, 2] = 999
    dag = ncd.learn_dag(rows)
    assert set(get_significant_skeleton(dag).edges) == {(0, 2), (2, 1), (2, 3)}
    assert dag[2][3]["weight"] == pytest.approx(np.polyfit(rows[:, 2], rows[:, 3], 1)[0])


def test_near_copies_share_a_group_and_its_edges():
    columns = dict(enumerate(propagate_noise(COLLIDER, sample_noise(1000, 4)).T))
    columns["copy"] = (2.54 * columns[2]).round(1)
    dag = ncd.learn_dag(columns)
    assert nx.get_node_attributes(dag, "collinear_group") == {2: 0, "copy": 0}
    merged = nx.relabel_nodes(get_significant_skeleton(dag), {"copy": 2})
    assert set(merged[2]) - {2} == {0, 1, 3}
    assert not get_oriented_edges(dag)
    tiered = ncd.learn_dag(columns, tiers=[{0, 1, 2, "copy"}, {3}])
    assert {v for _, v in get_oriented_edges(tiered)} == {3}
    fitted = ncd.fit_dag([(2, 3), ("copy", 3)], columns)
    assert fitted["copy"][3]["pvalue"] < 1e-9 < fitted["copy"][3]["pvalue_raw"]


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rounded_percentages_are_rejected_with_exact_dependencies(decimals):
    amounts = np.random.default_rng(0).gamma(5, size=(500, 4))
    frame = pd.DataFrame(100 * amounts / amounts.sum(axis=1, keepdims=True), columns=list("abcd"))
    frame = frame.assign(e=10 * sample_noise(500, 1)[:, 0]).round(decimals)
    with pytest.raises(
        ValueError, match=r"\['e', 'f'\].*\['a', 'b', 'c', 'd'\] has a constant sum"
    ):
        ncd.learn_dag(frame.assign(f=np.pi * frame["e"]))
    assert ncd.learn_dag(frame.drop(columns="d")).edges


def test_moments_report_that_the_checks_did_not_run():
    rows = sample_noise(100, 3)
    assert ncd.learn_dag(ncd.Moments.from_chunks([rows])).graph["model_checks"] == "unavailable"


@pytest.mark.parametrize("transform", [np.exp, np.round, np.abs, np.sinh, np.tanh])
def test_non_normal_noise_alone_keeps_directions(transform):
    dag = ncd.learn_dag(propagate_noise(COLLIDER, transform(sample_noise(2000, 4, seed=1))))
    assert set(get_oriented_edges(dag)) == set(COLLIDER.edges)


def test_noise_that_depends_on_a_parent_withdraws_directions():
    noise = sample_noise(2000, 4)
    noise[:, 2] *= np.exp(noise[:, 0] / 2)
    rows = propagate_noise(COLLIDER, noise)
    assert not get_oriented_edges(ncd.learn_dag(rows))
    assert ncd.linkage_test(rows, [(0, 2)]).pvalue == 1
    assert ncd.linkage_test(rows, nx.Graph([(0, 2)])).pvalue < 1e-9
    assert ncd.linkage_test(rows, [(0, 2)], tiers=[{0}, {2}]).pvalue < 1e-9


def test_only_stated_equal_variances_orient():
    truth = nx.path_graph(12, nx.DiGraph)
    data = ncd.sample_dag(truth, 1000, seed=0)
    selected = ncd.select_dag(data, criterion="ebic").dag
    for dag in (ncd.learn_dag(data), selected):
        assert (dag.graph["noise"], dag.edges, get_oriented_edges(dag)) == (
            "equal",
            truth.edges,
            [],
        )
    assert len(get_oriented_edges(ncd.learn_dag(data, noise="equal"))) == 11
    assert ncd.linkage_test(data, [(0, 1)]).pvalue > 0.5
    assert ncd.linkage_test(data, [(0, 1)], noise="equal").pvalue < 1e-9


def test_stated_equal_variances_orient_a_triangle_whose_paths_cancel():
    truth = nx.DiGraph([(0, 1), (1, 2), (0, 2, {"weight": -1})])
    dag = ncd.learn_dag(ncd.sample_dag(truth, 2000, seed=0), noise="equal")
    assert set(get_oriented_edges(dag)) == set(truth.edges)


def test_a_confounded_edge_is_not_oriented():
    marked_count = 0
    for seed in range(20):
        a, b, c, d, hidden = sample_noise(2000, 5, seed).T
        dag = ncd.learn_dag({"a": a, "b": b + 0.8 * a + hidden, "c": c + 0.8 * d + hidden, "d": d})
        marked_count += len(get_oriented_edges(dag.subgraph("bc")))
    assert marked_count <= 1


@pytest.mark.parametrize("name", ["ecoli70", "magic-niab"])
def test_qvalues_hold_the_false_discovery_rate_with_more_power(name):
    counts = np.zeros((2, 2))
    for seed in range(6):
        truth, rows = models.sample_network(name, 1000, seed)
        dag = ncd.learn_dag(rows)
        for row, attribute in enumerate(["pvalue", "qvalue"]):
            kept = [(u, v) for u, v, value in dag.edges(data=attribute) if value < 0.05]
            counts[row] += count_true_and_false_edges(truth, kept)
    assert counts[1, 1] <= 0.05 * counts[1].sum()
    assert counts[1, 0] >= 1.15 * counts[0, 0]


@pytest.mark.parametrize(
    "run_test",
    [
        lambda rows: ncd.fit_dag([(0, 1)], rows)[0][1]["pvalue"],
        lambda rows: ncd.linkage_test(rows, nx.Graph([(0, 1)])).pvalue,
        lambda rows: ncd.linkage_test(rows, [(0, 1)], learner=ncd.mle_dag, null="drop").pvalue,
        lambda rows: ncd.pathway_test(rows, [0, 1], directed=False).pvalue,
        lambda rows: ncd.module_graph(rows, [{0}, {1, 2}], tiers=[{0}, {1, 2}])[0][1]["pvalue_raw"],
    ],
    ids=["fit_dag", "linkage_test", "mle_dag", "pathway_test", "module_graph"],
)
def test_named_hypotheses_are_protected(run_test):
    tables = [sample_noise(300, 3, seed) for seed in range(24)]
    tables = [rows.cumsum(axis=0) for rows in tables[:12]] + [
        rows * np.exp(sample_noise(300, 1, 100 + seed)) for seed, rows in enumerate(tables[12:])
    ]
    assert sum(run_test(rows) < 0.05 for rows in tables) <= 4
    assert run_test(tables[-1] + tables[-1][:, [0]] * [0, 1, 0]) < 1e-6


def test_robust_false_gives_the_published_gaussian_test():
    rows = sample_noise(200, 2).cumsum(axis=0)
    options = {"learner": ncd.mle_dag, "null": "drop", "center": False, "tau": 10, "mu": 1e6}
    test = ncd.linkage_test(rows, [(0, 1)], robust=False, **options)
    explained = (rows[:, 0] @ rows[:, 1]) ** 2 / (rows[:, 0] @ rows[:, 0])
    assert test.statistic == pytest.approx(rows.size * explained / (rows**2).sum())
    assert test.pvalue == pytest.approx(chi2.sf(test.statistic, 1))
    assert ncd.linkage_test(rows, [(0, 1)], **options).statistic == pytest.approx(test.statistic)


@pytest.mark.parametrize(
    ("name", "file_name", "relations", "min_true", "max_false"),
    [
        ("sachs", "observational.csv", "auto", 7, 1),
        ("light_tunnel", "data.csv", "linear", 20, 5),
        pytest.param(
            *("light_tunnel", "data.csv", "auto", 20, 5),
            marks=pytest.mark.xfail(reason="6 false edges with curves", raises=AssertionError),
        ),
    ],
)
def test_significant_edges_of_real_tables(name, file_name, relations, min_true, max_false):
    dag = ncd.learn_dag(datasets.read_csv(f"tables/{name}/{file_name}"), relations=relations)
    edges = get_significant_skeleton(dag).edges
    true_count, false_count = count_true_and_false_edges(datasets.load_true_dag(name), edges)
    assert true_count >= min_true
    assert false_count <= max_false


def test_directions_of_real_tables():
    marked = get_oriented_edges(ncd.learn_dag(datasets.read_csv("tables/latency/data.csv.gz")))
    assert len(marked) >= 7
    assert set(marked) <= set(datasets.load_true_dag("latency").edges)
    names = ["airfoil", "auto_mpg", "forest_fires", "nhefs", "pima", "wine_red"]
    assert sum(models.count_marks_across_tiers(name)[1] for name in names) <= 3


@pytest.mark.parametrize("name", ["noise scale shared by a row", "skew behind a covariate"])
@pytest.mark.parametrize("seed", [5067, 5207, 5301, 5381])
def test_a_named_link_is_not_confirmed_by_edges_that_the_search_reversed(name, seed):
    truth, data, options = simulate_violation(name, 12, 500, seed)
    link = nx.Graph(models.sample_absent_edges(truth, 1, seed))
    assert ncd.linkage_test(data, link, **options).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        *(("skew behind a covariate", seed) for seed in (7042, 7060, 7095)),
        *(("shared periodic pattern", seed) for seed in (7003, 7050, 7165)),
    ],
)
def test_reversed_curves_and_weak_seasons_give_no_false_edge(name, seed):
    truth, data, options = simulate_violation(name, 30, 500, seed)
    edges = get_significant_skeleton(ncd.learn_dag(data, **options)).edges
    assert all(truth.to_undirected().has_edge(*edge) for edge in edges)
