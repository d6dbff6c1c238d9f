import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import kstest

import nx_community_dag as ncd

from . import models
from .models import UNEQUAL, simulate_table

CHAIN = ncd.sample_dag(nx.DiGraph([("a", "b"), ("b", "c")]), 500, seed=0)
NOISE = np.random.default_rng(0).normal(size=(200, 4))
both_models = pytest.mark.parametrize("shape", [{}, UNEQUAL], ids=["equal", "unequal"])


@both_models
@pytest.mark.parametrize("count", [1, 20])
def test_null_pvalues_are_uniform(shape, count):
    cases = [simulate_table(14, 400, seed, **shape) for seed in range(120)]
    pvalues = [
        ncd.linkage_test(rows, models.sample_absent_edges(truth, count, seed)).pvalue
        for seed, (truth, rows) in enumerate(cases)
    ]
    assert kstest(pvalues, "uniform").pvalue > 0.01
    assert min(pvalues) > 1e-6


@both_models
@pytest.mark.parametrize("learner", [ncd.learn_dag, ncd.mle_dag])
def test_a_true_link_is_found_and_its_reverse_is_not(shape, learner):
    reversed_pvalues = []
    for seed in range(25):
        truth, rows = simulate_table(14, 500, seed, **shape)
        u, v = next(iter(truth.edges))
        assert ncd.linkage_test(rows, nx.Graph([(u, v)]), learner=learner).pvalue < 0.05
        reversed_pvalues.append(ncd.linkage_test(rows, [(v, u)], learner=learner).pvalue)
    assert np.mean(np.array(reversed_pvalues) < 0.05) <= 0.08


def test_only_the_drop_null_confirms_a_direction_that_is_open():
    search, drop = (ncd.linkage_test(CHAIN, [("b", "a")], null=null) for null in ("search", "drop"))
    assert search.pvalue > 0.5 > 1e-9 > drop.pvalue
    assert search.null.has_edge("a", "b")
    assert drop.alternative.edges - drop.null.edges == {("b", "a")}


def test_edges_into_one_child_get_the_f_test():
    rows = NOISE[:15]
    test = ncd.linkage_test(rows, [(0, 3), (1, 3), (2, 3)], penalty=100)
    fit = sm.OLS(rows[:, 3], sm.add_constant(rows[:, :3])).fit()
    assert (test.df, test.pvalue) == (3, pytest.approx(fit.f_pvalue))


@pytest.mark.parametrize("options", [{"noise": "equal"}, {"tiers": [{"a"}, {"c"}]}])
def test_an_untestable_edge(options):
    test = ncd.linkage_test(CHAIN, [("c", "a")], **options)
    assert (test.statistic, test.df, test.pvalue) == (0, 0, 1)


def test_edges_that_close_a_cycle_together_are_split():
    test = ncd.linkage_test(NOISE, nx.cycle_graph(3, nx.DiGraph))
    assert test.df in (1, 2)
    assert nx.is_directed_acyclic_graph(test.alternative)
    single = ncd.linkage_test(NOISE, [(0, 1)]).pvalue
    assert ncd.linkage_test(NOISE, nx.Graph([(0, 1)])).pvalue == pytest.approx(min(2 * single, 1))


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([], {}, "empty"),
        ([("a", "z")], {}, "'z'"),
        ([("a", "a")], {}, "self-loops"),
        ([("a", "b")], {"required": [("a", "b")]}, "'a', 'b'.*required"),
        ([("a", "b")], {"null": "none"}, "null"),
    ],
)
def test_invalid_hypotheses_are_rejected(edges, options, message):
    with pytest.raises(ValueError, match=message):
        ncd.linkage_test(CHAIN, edges, **options)


@pytest.mark.parametrize(("middle", "low", "high"), [(0.8, 0.9, 1), (0, 0, 0.15)])
def test_a_path_is_supported_only_if_whole(middle, low, high):
    rejected = []
    for seed in range(20):
        truth, path = models.add_path(models.make_model(14, seed), [0.8, middle, 0.8], seed)
        rows = models.sample_rows(truth, 500, seed)[1]
        rejected.append(ncd.pathway_test(rows, path, noise="equal").pvalue < 0.05)
    assert low <= np.mean(rejected) <= high


def test_the_status_of_links():
    data = CHAIN | {"d": 2**0.5 * np.sin(np.arange(500))}

    def get_statuses(path, **options):
        return [
            s for *_, s in ncd.pathway_test(data, list(path), **options).links.edges(data="status")
        ]

    assert get_statuses("abcd", noise="equal") == ["supported", "supported", "no link found"]
    assert get_statuses("ba", noise="equal") == ["linked, direction reversed"]
    assert get_statuses("ab") == ["linked, direction unresolved"]
    assert ncd.pathway_test(data, ["a", "b", "c"], directed=False).pvalue < 1e-9
    once, twice = (
        ncd.pathway_test(data, list("bcd"), directed=False, breakpoints=d) for d in (1, 2)
    )
    assert twice.pvalue == pytest.approx(once.pvalue**2)


@pytest.mark.parametrize("path", [["a"], ["a", "z"], ["a", "b", "a"], {"a", "b"}])
def test_invalid_paths_are_rejected(path):
    with pytest.raises((TypeError, ValueError), match="path"):
        ncd.pathway_test(CHAIN, path)


def test_a_path_may_be_nodes_edges_or_a_graph():
    forms = ["a", "b", "c"], [("a", "b"), ("b", "c")], nx.path_graph("abc")
    assert len({ncd.pathway_test(CHAIN, path, directed=False).pvalue for path in forms}) == 1


def test_module_graph_finds_the_one_driver():
    truth = nx.disjoint_union_all([ncd.random_dag(5, seed=seed) for seed in range(3)])
    truth.add_edge(2, 11)
    modules = [set(range(start, start + 5)) for start in (0, 5, 10)]
    drives = ncd.module_graph(ncd.sample_dag(truth, 1000, seed=0), modules)
    assert len(drives.edges) == 6
    assert [(i, j) for i, j, pvalue in drives.edges(data="pvalue") if pvalue < 0.05] == [(0, 2)]
    with pytest.raises(nx.community.quality.NotAPartition, match="'b'"):
        ncd.module_graph(CHAIN, [{"a", "b"}, {"b"}])


def test_module_graph_finds_one_edge_under_unequal_noise():
    for seed in range(4):
        truth = nx.disjoint_union_all([models.make_model(8, seed + i, **UNEQUAL) for i in range(3)])
        child = max(range(16, 24), key=truth.in_degree)
        truth.add_edge(2, child, weight=0.6)
        modules = [range(start, start + 8) for start in (0, 8, 16)]
        drives = ncd.module_graph(ncd.sample_dag(truth, 1000, seed=seed), modules)
        assert [(i, j) for i, j, pvalue in drives.edges(data="pvalue") if pvalue < 0.01] == [(0, 2)]


def test_module_graph_finds_many_weak_edges():
    rows = np.random.default_rng(0).normal(size=(1000, 12))
    rows[:, 6:] += 0.05 * rows[:, :6].sum(axis=1, keepdims=True)
    modules = [range(6), range(6, 12)]
    assert ncd.module_graph(rows, modules, tiers=modules)[0][1]["pvalue"] < 1e-4


def test_module_graph_runs_one_search_for_each_pair_at_most():
    calls = []

    def learn_and_record(data, **options):
        calls.append(options)
        return ncd.learn_dag(data, **options)

    rows, modules = simulate_table(12, 500, 0, **UNEQUAL)[1], np.array_split(range(12), 3)
    wrapped = ncd.module_graph(rows, modules, learner=learn_and_record)
    assert len(calls) <= 7
    assert list(wrapped.edges(data=True)) == list(ncd.module_graph(rows, modules).edges(data=True))


@pytest.mark.parametrize(
    ("options", "statuses"),
    [
        ({"tiers": [{"c"}, {"b"}, {"a"}]}, ["ruled out by tiers"] * 2),
        ({"tiers": [{"c"}, {"a"}]}, ["ruled out by tiers"] * 2),
        ({"forbidden": [("a", "b")]}, ["ruled out by knowledge", "linked, direction unresolved"]),
    ],
)
def test_a_path_against_the_knowledge_is_named(options, statuses):
    test = ncd.pathway_test(CHAIN, ["a", "b", "c"], **options)
    assert (test.pvalue, [status for *_, status in test.links.edges(data="status")]) == (
        1,
        statuses,
    )
