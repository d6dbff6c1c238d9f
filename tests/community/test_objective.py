"""The description length, the partitions that minimise it, and their hierarchy."""

import math
import random

import networkx as nx
import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.neighbors import kneighbors_graph

import nx_community_dag as ncd

from .. import datasets
from .block_cases import count_errors, sample_block_model, sample_planted_partition

SAME_GROUP = np.kron(np.eye(2), np.ones((2, 2))) > 0  # four blocks form two groups


def make_partition(block_count, block_size):
    return [set(range(i * block_size, (i + 1) * block_size)) for i in range(block_count)]


def freeze_partition(communities):
    return frozenset(map(frozenset, communities))


def integrate_rate(count, expected, shape, mean):
    """Return the log Bayes factor of a Poisson rate with a gamma prior, by quadrature."""
    prior = stats.gamma(shape, scale=mean / shape)
    peak = (count + shape) / (expected + shape / mean)
    width = 12 * peak / math.sqrt(count + shape)
    rates = np.linspace(max(peak - width, 1e-9), peak + width, 4001)
    logs = prior.logpdf(rates) + count * np.log(rates) - expected * (rates - 1)
    return logs.max() + math.log(integrate.simpson(np.exp(logs - logs.max()), x=rates))


def test_the_saving_agrees_with_the_documented_formula():
    G = nx.karate_club_graph()
    blocks = list(nx.utils.groups(dict(G.nodes(data="club"))).values())
    n, m, k = 34, 78, 2

    def sum_degree_products(nodes):
        return sum(G.degree(u) * G.degree(v) for u in nodes for v in nodes if u < v)

    counts = [G.subgraph(block).number_of_edges() for block in blocks]
    expected = [m * sum_degree_products(block) / sum_degree_products(G) for block in blocks]
    mean = (sum(counts) + 1) / (sum(expected) + 1)
    evidence = max(
        sum(integrate_rate(*pair, shape, mean) for pair in zip(counts, expected, strict=True))
        + math.log(1 / (shape * k) + 1 / sum(counts)) / 2
        for shape in (1, 8, 64, 512, 1e6)
    )
    evidence += integrate_rate(m - sum(counts), m - sum(expected), 1, 1) - integrate_rate(
        m, m, 1, 1
    )
    label_cost = math.log(k * math.comb(n - 1, k - 1) * math.comb(n, 17) / math.factorial(k))
    single, double = (
        ncd.compute_description_length(G, partition, structure="assortative", weight=None)
        for partition in ([set(G)], blocks)
    )
    assert single - double == pytest.approx(evidence - label_cost, abs=1e-4)


@pytest.mark.parametrize("heavy_tailed", [False, True])
@pytest.mark.parametrize("between", [0.1, 0.98])
def test_lengths_are_comparable_across_models(heavy_tailed, between):
    case = sample_planted_partition(600, 3, 20, between, 0, heavy_tailed=heavy_tailed)

    def compute_length(communities=case.truth, **options):
        return ncd.compute_description_length(case.graph, communities, **options)

    single = compute_length([range(600)])
    assert single == compute_length([range(600)], structure="general")
    assert compute_length() < single < compute_length([{node} for node in range(600)])
    advantage = compute_length(degree_corrected=False) - compute_length()
    assert advantage > 100 if heavy_tailed else advantage < 5
    assert compute_length() == compute_length(
        structure="general" if between > 0.5 else "assortative"
    )
    assert (compute_length(structure="assortative") > single) == (between > 0.5)


@pytest.mark.parametrize("name", ["football", "cora", "school_day1", "email_eu_core_directed"])
def test_the_search_beats_leiden_on_the_objective(name):
    G = datasets.load_graph(name)
    leiden = nx.community.leiden_communities(
        G.to_undirected(), metric="modularity", seed=0, backend="community_dag"
    )
    ours = ncd.sbm_communities(G, seed=0)
    assert ncd.compute_description_length(G, ours) < ncd.compute_description_length(G, leiden)


@pytest.mark.parametrize("name", ["polblogs", "dolphins", "adjnoun"])
def test_real_graphs_with_two_groups(name):
    assert ncd.estimate_num_communities(datasets.load_graph(name), seed=0) == 2


@pytest.mark.parametrize("n", [30, 300])
def test_a_random_tree_has_one_block(n):
    assert ncd.sbm_communities(nx.random_labeled_tree(n, seed=0), seed=0) == [set(range(n))]


@pytest.mark.parametrize(("count", "k"), [(150, None), (2500, None), (2500, 2500)])
def test_every_clique_of_a_ring_is_a_block(count, k):
    communities = ncd.sbm_communities(nx.ring_of_cliques(count, 5), k, seed=0)
    assert communities == make_partition(count, 5)


def test_a_large_graph_with_many_blocks():
    case = sample_planted_partition(11_000, 55, 20, 0.3, 0, heavy_tailed=False)
    assert count_errors(case.truth, ncd.sbm_communities(case.graph, seed=0)) < 10


@pytest.mark.parametrize(("name", "k"), [("bipartite_cstr", 4), ("email_eu_core", 42)])
def test_no_block_of_a_real_graph_is_a_singleton(name, k):
    assert min(map(len, ncd.sbm_communities(datasets.load_graph(name), k, seed=0))) > 1


def test_surplus_blocks_are_not_padding():
    assert min(map(len, ncd.sbm_communities(nx.gnm_random_graph(300, 1500, 0), 4, seed=0))) > 20
    edges = datasets.read_csv("graphs/signed_sampson/edges.csv")
    G = nx.from_pandas_edgelist(edges[edges.weight > 0], edge_attr="weight")
    assert min(map(len, ncd.sbm_communities(G, 4, seed=0))) > 1


def test_the_classes_of_a_school_are_separated():
    G, truth = datasets.load_labelled_graph("school_day1")
    teachers = min(truth, key=len)
    assert count_errors(truth, ncd.sbm_communities(G, 10, seed=0)) <= len(teachers)


def test_a_directed_chain_of_blocks():
    G = nx.stochastic_block_model([30] * 4, 0.004 + 0.246 * np.eye(4, k=1), directed=True, seed=1)
    assert ncd.partition_accuracy(make_partition(4, 30), ncd.sbm_communities(G, seed=0)) > 0.97


def test_reciprocal_arcs_are_not_double_evidence():
    G = nx.gnm_random_graph(200, 800, seed=0)
    assert ncd.sbm_communities(G.to_directed(), seed=0) == [set(G)]


def test_core_and_periphery_without_degree_correction():
    G = nx.stochastic_block_model([40, 160], [[0.5, 0.08], [0.08, 0.01]], seed=0)
    assert list(map(len, ncd.sbm_communities(G, degree_corrected=False, seed=0))) == [157, 40, 3]


def test_structure_selects_the_model():
    case = sample_block_model(
        400, np.kron([[0, 1], [1, 0]], [[8, 1], [1, 8]]), 20, 0, heavy_tailed=False
    )
    counts = [
        len(ncd.sbm_communities(case.graph, structure=s, seed=0))
        for s in ("assortative", "general", "auto")
    ]
    assert counts == [2, 4, 4]


def test_no_community_spans_two_components():
    large = nx.planted_partition_graph(2, 200, 0.06, 0.01, seed=0)
    G = nx.disjoint_union_all([large] + [nx.complete_graph(8)] * 10 + [nx.path_graph(2)] * 20)
    G.add_nodes_from(range(-5, 0))
    communities = ncd.sbm_communities(G, seed=0)
    assert len(communities) == 33
    assert communities[-1] == set(range(-5, 0))
    assert ncd.partition_accuracy(make_partition(2, 200), communities[:2]) > 0.95
    assert ncd.sbm_communities(nx.caveman_graph(5, 3), seed=0) == make_partition(5, 3)


def test_the_modules_of_a_correlation_graph():
    rng = np.random.default_rng(0)
    samples = np.repeat(rng.normal(size=(200, 10)), 10, axis=1) + rng.normal(size=(200, 100))
    G = nx.from_numpy_array(np.abs(np.corrcoef(samples.T)))
    assert ncd.sbm_communities(G, seed=0) == make_partition(10, 10)


def test_insertion_order_changes_nothing_and_equivalent_leaves_stay_together():
    source = nx.les_miserables_graph()
    expected = ncd.sbm_communities(source, seed=0)
    for seed in range(3):
        G = nx.empty_graph(random.Random(seed).sample(list(source), len(source)))
        G.add_edges_from(source.edges(data=True))
        assert ncd.sbm_communities(G, seed=0) == expected
    leaves = {node for node in source["Myriel"] if source.degree(node, weight="weight") == 1}
    assert any(leaves <= community for community in expected)


@pytest.mark.parametrize("seed", range(3))
def test_weights_and_directions_decide_which_blocks_merge(seed):
    rng = np.random.default_rng(seed)
    weighted = ncd.dcsbm_graph([100] * 4, 0.02 + 0.01 * SAME_GROUP + 0.17 * np.eye(4), seed=seed)
    for u, v, data in weighted.edges(data=True):
        data["weight"] = rng.lognormal(0, 0.3) * (1 if u // 200 == v // 200 else 3)
    p = np.where(SAME_GROUP, 0.01 + 0.09 * np.eye(4), 0.02 * np.triu(np.ones((4, 4))))
    for G in (weighted, ncd.dcsbm_graph([100] * 4, p, directed=True, seed=seed)):
        assert count_errors(make_partition(2, 200), ncd.sbm_communities(G, 2, seed=0)) < 10


def test_both_levels_of_a_two_level_graph():
    p = 0.002 + 0.03 * np.kron(np.eye(4), np.ones((4, 4))) + 0.4 * np.eye(16)
    levels = ncd.build_community_hierarchy(ncd.dcsbm_graph([40] * 16, p, seed=0), seed=0)
    assert levels == [make_partition(16, 40), make_partition(4, 160)]


def test_a_flat_graph_has_one_level():
    G = nx.planted_partition_graph(12, 30, 0.5, 0.02, seed=0)
    assert ncd.build_community_hierarchy(G, seed=0) == [make_partition(12, 30)]


def test_the_clusters_of_a_nearest_neighbor_graph_are_a_level():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(200, 2)) + 8 * index for index in range(3)])
    G = nx.from_scipy_sparse_array(kneighbors_graph(points, 10))
    G.add_edges_from([(0, 200), (200, 400)])
    levels = ncd.build_community_hierarchy(G, seed=0)
    assert freeze_partition(make_partition(3, 200)) in map(freeze_partition, levels)
