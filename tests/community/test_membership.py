"""Probabilities, goodness of fit, block graphs, matching and simulation."""

import itertools
import random

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from networkx.algorithms.community.quality import NotAPartition
from scipy import stats

import nx_community_dag as ncd

from .. import datasets
from .block_cases import (
    DIRECTIONS,
    measure_calibration,
    sample_arbitrary_graph,
    sample_arbitrary_partition,
    sample_block_model,
    sample_planted_partition,
    sample_weakly_weighted,
)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sample_planted_partition(6000, 2, 6, 0.2, 0),
        lambda: sample_planted_partition(6000, 5, 10, 0.4, 0),
        lambda: sample_planted_partition(6000, 3, 10, 0.95, 0),
        lambda: sample_block_model(6000, DIRECTIONS["cycle"], 4, 0, directed=True),
        lambda: sample_weakly_weighted(4000, 0),
    ],
    ids=["sparse", "five blocks", "disassortative", "directed", "weighted"],
)
def test_of_the_nodes_given_80_percent_as_many_are_correct(make):
    case = make()
    G, truth = case.graph, case.truth
    top, correct = measure_calibration(G, truth, ncd.sbm_communities(G, len(truth), seed=0))
    near = abs(top - 0.8) < 0.1
    assert near.sum() > 400
    assert correct[near].mean() == pytest.approx(top[near].mean(), abs=0.05)
    assert correct.mean() == pytest.approx(top.mean(), abs=0.02)


def test_probabilities_are_about_the_communities_given():
    """Refitting freely would spend the spare blocks on splitting the two large ones."""
    G, truth = datasets.load_labelled_graph("polblogs")
    singletons = [{node} for node in sorted(G, key=G.degree)[:8]]
    groups = [group.difference(*singletons) for group in truth] + singletons
    probabilities = ncd.community_probabilities(G, groups)
    kept = [
        np.argmax(probabilities[node]) == position
        for position, group in enumerate(groups)
        for node in group
    ]
    assert np.mean(kept) > 0.9


def test_a_misassigned_node_has_low_confidence():
    G = nx.barbell_graph(10, 0)
    G.nodes[3]["name"] = "three"
    annotated = ncd.annotate_communities(G, iter([range(1, 10), [0, *range(10, 20)]]))
    assert annotated.nodes[0] == {"community": 1, "confidence": pytest.approx(0, abs=0.01)}
    certain = pytest.approx(1, abs=0.01)
    assert annotated.nodes[3] == {"name": "three", "community": 0, "confidence": certain}
    assert G.nodes[0] == {}


def test_an_isolated_node_has_the_prior_and_an_empty_block_probability_zero():
    G = nx.disjoint_union_all([nx.complete_graph(30), nx.complete_graph(10), nx.empty_graph(1)])
    probabilities = ncd.community_probabilities(G, [{40, *range(30)}, set(), set(range(30, 40))])
    assert probabilities[40] == pytest.approx((0.75, 0, 0.25), abs=0.02)


@pytest.mark.parametrize("degree_corrected", [True, False])
def test_a_correct_model_has_uniform_pvalues(degree_corrected):
    pvalues = []
    for seed in range(80):
        case = sample_planted_partition(450, 3, 20, 0.25, seed, heavy_tailed=degree_corrected)
        options = {"degree_corrected": degree_corrected, "seed": seed}
        pvalues.append(ncd.block_model_test(case.graph, case.truth, **options).pvalue)
    assert stats.binomtest(sum(p < 0.05 for p in pvalues), 80, 0.05).pvalue > 0.01
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize("between", [0.25, 0.95])
def test_a_block_too_few_is_rejected(between):
    rejected = 0
    for seed in range(4):
        G = sample_planted_partition(1200, 3, 20, between, seed).graph
        result = ncd.sbm_communities(G, 2, seed=seed)
        rejected += ncd.block_model_test(G, result, seed=seed).pvalue < 0.05
    assert rejected == 4


def test_uneven_degrees_reject_only_the_plain_model():
    case = sample_planted_partition(1500, 2, 20, 0.2, 0)
    plain, corrected = (
        ncd.block_model_test(case.graph, case.truth, degree_corrected=flag, seed=0)
        for flag in (False, True)
    )
    assert plain.pvalue < 0.01 < corrected.pvalue
    assert corrected.pvalue == pytest.approx(stats.norm.sf(corrected.statistic))
    assert len(repr(plain)) < 60


@pytest.mark.parametrize("weight", ["weight", None])
def test_block_graph_agrees_with_counting_edge_by_edge(weight):
    for seed in range(60):
        G = sample_arbitrary_graph(seed)
        groups = sample_arbitrary_partition(G, seed)
        position = {node: i for i, group in enumerate(groups) for node in group}
        expected = nx.empty_graph(len(groups), nx.DiGraph if G.is_directed() else nx.Graph)
        for u, v, data in G.edges(data=True):
            if amount := data.get(weight, 1):
                before = expected.get_edge_data(position[u], position[v], {"weight": 0})["weight"]
                expected.add_edge(position[u], position[v], weight=before + amount)
        blocks = ncd.block_graph(G, groups, weight=weight)
        assert type(blocks) is type(expected)
        assert dict(blocks.nodes(data="size")) == dict(enumerate(map(len, groups)))
        assert blocks.number_of_edges() == expected.number_of_edges()
        pair = tuple if G.is_directed() else frozenset
        for r, s, total in expected.edges(data="weight"):
            pairs = {pair((u, v)) for u in groups[r] for v in groups[s] if u != v}
            both = {"weight": total, "density": total / max(len(pairs), 1)}
            assert blocks[r][s] == pytest.approx(both, rel=1e-9, abs=0)


def test_matching_agrees_with_trying_every_permutation():
    for seed in range(150):
        nodes, rng = range(random.Random(seed).randint(1, 14)), random.Random(seed)
        first, second = ([set() for _ in range(rng.randint(1, 5))] for _ in "12")
        for node, groups in itertools.product(nodes, (first, second)):
            rng.choice(groups).add(node)
        orders = itertools.permutations(second + [set()] * (len(first) - len(second)))
        best = max(
            sum(map(len, map(set.intersection, first, order, strict=False))) for order in orders
        )
        assert ncd.partition_accuracy(first, second) == pytest.approx(best / len(nodes))
        aligned = ncd.align_communities(first, second)
        assert sorted(map(sorted, filter(None, aligned))) == sorted(
            map(sorted, filter(None, second))
        )
        assert sum(map(len, map(set.intersection, first, aligned, strict=False))) == best


def test_alignment_takes_partitions_of_different_nodes():
    assert ncd.align_communities([["a"], [1, 2]], [[9], [2, 7], ["a"]]) == [{"a"}, {2, 7}, {9}]
    assert ncd.align_communities([{1, 2}, {3, 4}, {5, 6}], [{1, 2}, {5, 6}])[1:] == [set(), {5, 6}]
    assert ncd.align_communities([], []) == []


def test_partitions_are_compared_on_their_common_nodes():
    assert ncd.partition_accuracy([], []) == 1
    assert ncd.partition_accuracy([{1, 2}, {3}], [{1, 2}, {4}]) == 1
    assert ncd.partition_accuracy({1: "a", 2: "a", 3: "b", 5: "b"}, [{1, 2, 3, 4}]) == 2 / 3
    for compare in (ncd.partition_accuracy, ncd.align_communities):
        with pytest.raises(ValueError, match="no node in common"):
            compare([{1}], [{2}])
        with pytest.raises(NotAPartition, match="node 1"):
            compare([{1}], [{1}, {1, 2}])


def test_annotation_without_a_copy_changes_the_graph_itself():
    G = nx.karate_club_graph()
    expected = ncd.annotate_communities(G, "club")
    assert ncd.annotate_communities(G, "club", copy=False) is G
    assert nx.utils.graphs_equal(G, expected)
    probabilities = ncd.community_probabilities(G, "club")
    for node, data in G.nodes.items():
        assert data["confidence"] == pytest.approx(probabilities[node][data["community"]])
    with pytest.raises(TypeError, match="read-only"):
        ncd.annotate_communities(ncd.from_networkx(G), [set(G)], copy=False)


def test_confidence_on_a_real_graph_allows_for_other_optima():
    G, truth = datasets.load_labelled_graph("cora")
    top, correct = measure_calibration(G, truth, ncd.sbm_communities(G, 7, seed=0))
    assert top.mean() == pytest.approx(correct.mean(), abs=0.1)


def test_theta_is_matched_by_label():
    options = {"sizes": [3], "p": [[1]], "seed": 0}
    assert list(ncd.dcsbm_graph(theta=pd.Series([0, 1, 1], [2, 1, 0]), **options).edges) == [(0, 1)]
    with pytest.raises(ValueError, match="labels of theta"):
        ncd.dcsbm_graph(theta={1: 1, 2: 1, 3: 1}, **options)
    with pytest.raises(TypeError, match="order of sizes"):
        ncd.dcsbm_graph({2, 3}, np.eye(2))


def test_accuracy_of_many_singletons_needs_no_square_table():
    singletons = [{node} for node in range(50_000)]
    assert ncd.partition_accuracy(singletons, singletons[::-1]) == 1


@pytest.mark.parametrize("directed", [False, True])
def test_each_pair_is_adjacent_with_the_stated_probability(directed):
    p = np.array([[0.5, 0.1], [0.3 if directed else 0.1, 0.2]])
    theta, blocks = np.array([0, 0.6, 1, 1.9, 3, 0.4, 1.1, 1.5]), [0] * 5 + [1] * 3
    probabilities = np.minimum(1, np.outer(theta, theta) * p[np.ix_(blocks, blocks)]) * (
        1 - np.eye(8)
    )
    runs, options = 600, {"theta": theta, "directed": directed}
    graphs = [ncd.dcsbm_graph([5, 3], p, seed=seed, **options) for seed in range(runs)]
    counts = sum(map(nx.to_numpy_array, graphs))
    assert (
        abs(counts - runs * probabilities)
        <= 4 * np.sqrt(runs * probabilities * (1 - probabilities))
    ).all()
    assert dict(graphs[0].nodes(data="block")) == dict(enumerate(blocks))
    assert nx.utils.graphs_equal(graphs[0], ncd.dcsbm_graph([5, 3], p, seed=0, **options))


def test_a_large_sparse_graph_has_the_expected_number_of_edges():
    G = ncd.dcsbm_graph([50_000, 0, 50_000], np.full((3, 3), 2e-6), seed=0)
    assert G.number_of_edges() == pytest.approx(10_000, abs=400)
    assert {type(end) for edge in G.edges for end in edge} == {int}


@pytest.mark.parametrize(("sizes", "p", "theta"), [([], [], None), ([3], [[1]], [0, 0, 0])])
def test_simulation_without_edges(sizes, p, theta):
    G = ncd.dcsbm_graph(sizes, p, theta=theta)
    assert (len(G), G.number_of_edges()) == (sum(sizes), 0)


@pytest.mark.parametrize(
    ("sizes", "p", "theta", "message"),
    [
        ([2, -1], np.eye(2), None, "sizes"),
        ([2, 2], [[0.5]], None, "2 by 2"),
        ([2, 2], [[0.5, 0.1], [0.1]], None, "2 by 2"),
        ([2], [[1.5]], None, "probabilities"),
        ([2], [[np.nan]], None, "probabilities"),
        ([2, 2], [[0.5, 0.1], [0.2, 0.5]], None, "symmetric"),
        ([2], [[0.5]], [1], "theta"),
        ([2], [[0.5]], [1, -1], "theta"),
        ([2], [[0.5]], ["a", "b"], "theta"),
    ],
)
def test_a_bad_model_is_rejected(sizes, p, theta, message):
    with pytest.raises(ValueError, match=message):
        ncd.dcsbm_graph(sizes, p, theta=theta)


def test_the_fit_of_thousands_of_communities_is_tested():
    G = nx.ring_of_cliques(5000, 10)
    cliques = [set(range(start, start + 10)) for start in range(0, len(G), 10)]
    pairs = [first | second for first, second in itertools.batched(cliques, 2, strict=True)]
    assert ncd.block_model_test(G, pairs, seed=0).pvalue < 0.01
