"""Louvain, Leiden, greedy modularity and label propagation against NetworkX's results."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from networkx.algorithms.community.quality import NotAPartition

import nx_community_dag as ncd
from nx_community_dag.community._modularity import greedy
from nx_community_dag.runtime import parallel

from .. import datasets
from .cases import (
    GRAPH_TYPES,
    PARTITIONERS,
    assert_same_error,
    find_communities,
    make_planted_graph,
    make_random_graph,
    run_backend,
    run_networkx,
    to_frozensets,
)

for_each_graph_type = pytest.mark.parametrize("graph_type", GRAPH_TYPES)
for_each_weight = pytest.mark.parametrize("weight", [None, "weight", "cost"])
KARATE = nx.karate_club_graph()
GREEDY = "greedy_modularity_communities"


@pytest.fixture(scope="module")
def large_graph():
    """Enough edges for the sweeps to run in batches on threads."""
    return make_planted_graph(30_000, 10, 300_000, tail=2.5)


@for_each_graph_type
@for_each_weight
@pytest.mark.parametrize("resolution", [0, 0.5, 1, 3, -1])
def test_modularity_matches_networkx(graph_type, weight, resolution):
    G = make_random_graph(graph_type, 0)
    parts = [set(list(G)[start::3]) for start in range(3)] + [set()]
    expected = run_networkx("modularity", G, parts, weight, resolution)
    assert run_backend("modularity", G, iter(parts), weight, resolution) == pytest.approx(expected)


def test_modularity_takes_any_collections_as_communities():
    G = nx.path_graph("abcd")
    for parts in (["ab", "cd"], [("a",), ["b", "c"], {"d": 1}]):
        assert run_backend("modularity", G, parts) == pytest.approx(
            run_networkx("modularity", G, parts)
        )


@for_each_graph_type
@pytest.mark.parametrize(
    "options",
    [{}, {"resolution": 0.4}, {"resolution": 3}, {"cutoff": 9}, {"best_n": 3}, {"best_n": 1}],
    ids=str,
)
def test_greedy_modularity_matches_networkx(graph_type, options):
    for seed in range(4):
        G = make_random_graph(graph_type, seed)
        result, expected = (
            find_communities(GREEDY, G, run, **options) for run in (run_backend, run_networkx)
        )
        assert to_frozensets(result) == to_frozensets(expected)
        assert list(map(len, result)) == list(map(len, expected))


@pytest.mark.parametrize("options", [{"resolution": -1}, {"best_n": 2}, {"weight": None}], ids=str)
def test_greedy_modularity_on_ties_components_and_negative_resolution(options):
    G = nx.disjoint_union_all([KARATE, nx.complete_graph(4), nx.complete_graph(3)])
    expected = to_frozensets(find_communities(GREEDY, G, run_networkx, **options))
    assert to_frozensets(find_communities(GREEDY, G, **options)) == expected
    assert to_frozensets(find_communities(GREEDY, ncd.from_networkx(G), **options)) == expected


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.DiGraph])
def test_greedy_modularity_with_hubs_matches_networkx(graph_type):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        G = graph_type(nx.barabasi_albert_graph(150, 1 + seed % 3, seed=seed).edges)
        G.add_edges_from((node, 0) for node in range(100, 200))
        nx.set_edge_attributes(G, {edge: rng.uniform(1, 1.01 + seed) for edge in G.edges}, "weight")
        expected = find_communities(GREEDY, G, run_networkx)
        assert to_frozensets(find_communities(GREEDY, G)) == to_frozensets(expected)


def test_greedy_modularity_takes_linearly_many_steps_on_a_star(monkeypatch):
    call_count, merge_best_pairs = itertools.count(), greedy._merge_best_pairs
    monkeypatch.setattr(
        greedy, "_merge_best_pairs", lambda *args: (next(call_count), merge_best_pairs(*args))[1]
    )
    G = nx.star_graph(2 * greedy._STEPS_PER_CALL)
    assert find_communities(GREEDY, G, weight=None) == [set(G)]
    assert next(call_count) <= 5  # two steps for each leaf


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("resolution", [0, 1, 2, -1])
def test_naive_greedy_modularity_matches_networkx(seed, resolution):
    G, name = make_random_graph(nx.Graph, seed, 10, 20), "naive_greedy_modularity_communities"
    expected = find_communities(name, G, run_networkx, resolution=resolution)
    assert find_communities(name, G, resolution=resolution) == expected


def test_label_propagation_with_many_colors_matches_networkx():
    G, name = nx.planted_partition_graph(2, 70, 1, 0.5, seed=0), "label_propagation_communities"
    assert max(nx.greedy_color(G).values()) > 64
    assert find_communities(name, G) == find_communities(name, G, run_networkx)


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.MultiGraph])
def test_label_propagation_matches_networkx(graph_type):
    name = "label_propagation_communities"
    for seed in range(60):
        G = make_random_graph(graph_type, seed, 100, 250)
        assert find_communities(name, G) == find_communities(name, G, run_networkx)


def test_label_propagation_on_threads_matches_networkx(monkeypatch):
    monkeypatch.setattr(parallel, "_MIN_CHUNK_OPERATIONS", 100)
    G = make_planted_graph(2400, 200, 10_000, mixing=0.4).to_networkx()
    name = "label_propagation_communities"
    assert find_communities(name, G) == find_communities(name, G, run_networkx)


def find_unstable_nodes(G, communities, weight, both_directions):
    label = {node: index for index, members in enumerate(communities) for node in members}
    label_weights = {node: Counter() for node in G}
    for u, v, value in G.edges(data=weight, default=1):
        label_weights[u][label[v]] += value
        if both_directions if G.is_directed() else u != v:
            label_weights[v][label[u]] += value
    return [
        u
        for u in G
        if label_weights[u][label[u]] < max(label_weights[u].values(), default=0) - 1e-9
    ]


@for_each_graph_type
@for_each_weight
@pytest.mark.parametrize("name", ["asyn_lpa_communities", "fast_label_propagation_communities"])
def test_random_propagation_leaves_each_node_with_a_most_common_label(name, graph_type, weight):
    for seed in range(5):
        G = counted_graph = make_random_graph(graph_type, seed)
        if name == "asyn_lpa_communities" and weight is None:  # NetworkX counts neighbors here
            counted_graph = nx.DiGraph(G) if G.is_directed() else nx.Graph(G)
        for run in (run_backend, run_networkx):
            communities = find_communities(name, G, run, weight=weight, seed=seed)
            assert not find_unstable_nodes(
                counted_graph, communities, weight, name.startswith("fast")
            )


@pytest.mark.parametrize("name", ["asyn_lpa_communities", "fast_label_propagation_communities"])
def test_propagation_in_batches_leaves_each_node_with_a_most_common_label(name, large_graph):
    labels = np.empty(len(large_graph), int)
    for index, members in enumerate(find_communities(name, large_graph)):
        labels[list(members)] = index
    label_weights = large_graph.adjacency_for(None).to_scipy()
    label_weights = type(label_weights)(
        (label_weights.data, labels[label_weights.indices], label_weights.indptr.copy()),
        label_weights.shape,
    )
    label_weights.sum_duplicates()
    assert np.array_equal(
        label_weights[np.arange(len(large_graph)), labels],
        label_weights.max(axis=1).toarray().ravel(),
    )


@pytest.mark.parametrize("n", [3, 5, 10, 30])
def test_labels_merge_on_a_directed_cycle(n):
    assert find_communities("asyn_lpa_communities", nx.cycle_graph(n, nx.DiGraph)) == [
        set(range(n))
    ]


@for_each_graph_type
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "cost"}, {"resolution": 2}, {"threshold": 0.3}, {"max_level": 1}],
    ids=str,
)
def test_louvain_on_a_small_graph_without_ties_matches_networkx(graph_type, options):
    for seed, name in itertools.product(range(3), ["louvain_communities", "louvain_partitions"]):
        G = make_random_graph(graph_type, seed)
        assert find_communities(name, G, seed=seed, **options) == find_communities(
            name, G, run_networkx, seed=seed, **options
        )


@for_each_graph_type
@pytest.mark.parametrize("name", ["louvain_communities", "leiden_communities"])
@pytest.mark.parametrize("options", [{"weight": None}, {"resolution": 3}], ids=str)
def test_modularity_is_close_to_networkx(name, graph_type, options):
    graphs = [make_random_graph(graph_type, seed, 200, 800) for seed in range(3)]

    def compute_quality(name, run):
        partitions = [find_communities(name, G, run, **options) for G in graphs]
        pairs = zip(graphs, partitions, strict=True)
        return np.mean([run_networkx("modularity", *pair, **options) for pair in pairs])

    assert (
        compute_quality(name, run_backend)
        > compute_quality("louvain_communities", run_networkx) - 0.01
    )


@pytest.mark.parametrize("name", PARTITIONERS)
def test_ring_of_cliques_is_recovered(name):
    cliques = to_frozensets(range(start, start + 8) for start in range(0, 160, 8))
    assert to_frozensets(find_communities(name, nx.ring_of_cliques(20, 8))) == cliques


@pytest.mark.parametrize("name", ["louvain_communities", "leiden_communities"])
def test_large_graph_reaches_the_modularity_of_its_blocks(name, large_graph):
    blocks = [set(range(block, len(large_graph), 10)) for block in range(10)]
    assert (
        run_backend("modularity", large_graph, find_communities(name, large_graph))
        > run_backend("modularity", large_graph, blocks) - 0.003
    )


@pytest.mark.parametrize("method", ["louvain", "leiden"])
def test_levels_are_nested_and_max_level_selects_one(method):
    G = make_random_graph(nx.Graph, 0, 400, 900)
    levels = find_communities(f"{method}_partitions", G)
    assert len(levels) > 2
    for lower, upper in itertools.pairwise(levels):
        assert all(any(part <= whole for whole in upper) for part in lower)
    for count, level in enumerate(levels, 1):
        assert find_communities(f"{method}_communities", G, max_level=count) == level
    assert find_communities(f"{method}_communities", G) == levels[-1]


@for_each_graph_type
@pytest.mark.parametrize(
    "options", [{}, {"resolution": 0.3}, {"metric": "cpm", "resolution": 0.05}, {"theta": 5}]
)
def test_leiden_communities_are_connected_at_every_level(graph_type, options):
    for seed in range(3):
        G = make_random_graph(graph_type, seed, 200, 350)
        undirected = nx.Graph(G)
        for communities in find_communities("leiden_partitions", G, seed=seed, **options):
            assert all(nx.is_connected(undirected.subgraph(members)) for members in communities)


def test_leiden_communities_are_connected_on_a_real_graph():
    G = datasets.load_graph("cora")
    assert all(
        nx.is_connected(G.subgraph(part)) for part in find_communities("leiden_communities", G)
    )


@for_each_graph_type
@pytest.mark.parametrize("resolution", [0.05, 0.5])
def test_potts_quality_is_close_to_networkx(graph_type, resolution):
    graphs = [make_random_graph(graph_type, seed, 80, 400) for seed in range(3)]

    def compute_quality(run):
        options = {"metric": "cpm", "resolution": resolution}
        return sum(
            nx.community.quality.constant_potts_model(
                G, find_communities("leiden_communities", G, run, **options), resolution=resolution
            )
            for G in graphs
        )

    expected = compute_quality(run_networkx)
    assert compute_quality(run_backend) > expected - 0.02 * abs(expected)


@pytest.mark.parametrize("name", [*PARTITIONERS, "louvain_partitions", "leiden_partitions"])
@pytest.mark.parametrize("G", [KARATE, nx.empty_graph(3), nx.Graph()], ids=str)
def test_return_types_match_networkx(name, G):
    result, expected = run_backend(name, G), run_networkx(name, G)
    assert type(result) is type(expected)
    assert set(map(type, result)) == set(map(type, expected))


@pytest.mark.parametrize(
    ("name", "G", "options", "error"),
    [
        ("louvain_communities", KARATE, {"max_level": 0}, ValueError),
        ("louvain_communities", KARATE, {"seed": "text"}, ValueError),
        (GREEDY, KARATE, {"cutoff": 0}, ValueError),
        (GREEDY, KARATE, {"cutoff": 35}, ValueError),
        (GREEDY, KARATE, {"best_n": 0}, ValueError),
        (GREEDY, KARATE, {"best_n": 35}, ValueError),
        (GREEDY, KARATE, {"cutoff": 5, "best_n": 4}, ValueError),
        ("label_propagation_communities", nx.DiGraph([(0, 1)]), {}, nx.NetworkXNotImplemented),
    ],
)
def test_errors_match_networkx(name, G, options, error):
    assert_same_error(error, name, G, **options)


@pytest.mark.parametrize(
    ("parts", "invalid_node"), [([{0, 1}], "2"), ([{0, 1}, {1, 2}], "1"), ([{0, 1, 2, 7}], "7")]
)
def test_modularity_of_an_invalid_partition_names_a_node(parts, invalid_node):
    with pytest.raises(NotAPartition):
        run_networkx("modularity", nx.path_graph(3), parts)
    with pytest.raises(NotAPartition, match=f"node {invalid_node}"):
        run_backend("modularity", nx.path_graph(3), parts)


def test_leiden_rejects_a_level_below_one():
    with pytest.raises(ValueError, match="max_level"):
        run_backend("leiden_communities", KARATE, max_level=0)


def test_leiden_rejects_an_unknown_metric():
    for run in (run_backend, run_networkx):
        with pytest.raises(nx.NetworkXError, match="infomap"):
            run("leiden_communities", KARATE, metric="infomap")


@pytest.mark.parametrize("name", PARTITIONERS)
def test_the_thread_count_does_not_change_a_result(name, large_graph):
    results = []
    for n_jobs in (1, 3):
        with nx.config.backends.community_dag(n_jobs=n_jobs):
            results.append(find_communities(name, KARATE if name == GREEDY else large_graph))
    assert results[0] == results[1]
