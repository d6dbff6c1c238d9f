"""Every dispatched function, with random options, on small and degenerate graphs."""

import copy
import random

import networkx as nx
import pytest

import nx_community_dag as ncd
from nx_community_dag.runtime import parallel

from ..backend.cases import (
    GRAPH_TYPES,
    PARTITIONERS,
    get_parameters,
    is_supported,
    run_backend,
    run_networkx,
    to_frozensets,
)

UNDIRECTED_TYPES = [nx.Graph, nx.MultiGraph]


def generate_cases(graph_types, count=120):
    """Yield a generator and a graph, and check afterwards that the graph was not modified."""
    for seed in range(count):
        rng = random.Random(seed)
        node_count = rng.choice([0, 1, 2, 3, 5, 9, 17])
        G = nx.empty_graph(rng.sample(range(40), node_count), rng.choice(graph_types))
        weights = rng.choice([[1], [1, 2, 3], [0, 1], [0], [1e-9, 0.1, 1e3]])
        for _ in range(rng.choice([0, 1, 2, 8]) * node_count):
            G.add_edge(*rng.choices(list(G), k=2), weight=rng.choice(weights))
        original = copy.deepcopy(G)
        yield rng, G
        assert nx.utils.graphs_equal(G, original)


def draw_options(rng, name):
    choices = {
        "weight": [None, "weight"],
        "resolution": [0, 0.3, 1, 5, -1],
        "threshold": [0, 1e-7, 0.5],
        "max_level": [None, 1, 2],
        "metric": ["cpm", "modularity"],
        "theta": [0, 0.01, 10],
        "max_iter": [1, 10],
        "seed": range(100),
    }
    return {
        key: rng.choice(values) for key, values in choices.items() if key in get_parameters(name)
    }


def draw_partition(rng, G, count):
    labels = {node: rng.randrange(count) for node in G}
    return [{node for node in G if labels[node] == label} for label in range(count)]


def assert_partition(G, communities):
    assert all(communities)
    assert sorted(node for community in communities for node in community) == sorted(G)


@pytest.mark.parametrize(
    "name",
    [
        *PARTITIONERS,
        "louvain_partitions",
        "leiden_partitions",
        "naive_greedy_modularity_communities",
    ],
)
def test_partitioners_return_one_partition_for_a_seed(name):
    for rng, G in generate_cases(GRAPH_TYPES):
        options = draw_options(rng, name)
        if "greedy" in name:  # a negative resolution goes to NetworkX
            options["resolution"] = abs(options["resolution"])
        if name == "greedy_modularity_communities" and len(G):
            options["cutoff"], options["best_n"] = sorted(rng.choices(range(1, len(G) + 1), k=2))
        if is_supported(name, G):
            result = list(run_backend(name, G, **options))
            assert result == list(run_backend(name, ncd.from_networkx(G), **options))
            for communities in result if name.endswith("partitions") else [result]:
                assert_partition(G, communities)


@pytest.mark.parametrize("name", PARTITIONERS)
def test_partitioners_return_a_partition_in_batches(name, monkeypatch):
    monkeypatch.setattr(parallel, "_MIN_CHUNK_OPERATIONS", 20)
    for seed in range(6):
        rng, G = random.Random(seed), nx.gnm_random_graph(900, 500 * (seed + 1), seed=seed)
        G.add_weighted_edges_from((0, node, seed % 3) for node in range(0, 900, 2))
        options = draw_options(rng, name) | ({"resolution": 1} if "greedy" in name else {})
        assert_partition(G, list(run_backend(name, G, **options)))


def test_girvan_newman_splits_one_community_at_each_level():
    for _, G in generate_cases(GRAPH_TYPES):
        previous = list(nx.connected_components(G.to_undirected()))
        for level in run_backend("girvan_newman", G):
            assert_partition(G, level)
            assert len(to_frozensets(level) - to_frozensets(previous)) == (2 if G.size() else 0)
            previous = level
        assert len(previous) == len(G)


@pytest.mark.parametrize(
    "name", ["edge_betweenness_partition", "edge_current_flow_betweenness_partition"]
)
def test_betweenness_partitions_have_the_requested_connected_sets(name):
    for rng, G in generate_cases([nx.Graph]):
        has_zero_weight = any(weight == 0 for *_, weight in G.edges(data="weight"))
        if len(G) > 1:
            count, weight = rng.randint(2, len(G)), None if has_zero_weight else "weight"
            communities = run_backend(name, G, count, weight=weight)
            assert_partition(G, communities)
            assert len(communities) == max(count, nx.number_connected_components(G))
            assert all(nx.is_connected(G.subgraph(nodes)) for nodes in communities)


def test_clique_communities_match_networkx():
    for rng, G in generate_cases(UNDIRECTED_TYPES):
        name, k = "k_clique_communities", rng.randint(2, 6)
        assert to_frozensets(run_backend(name, G, k)) == to_frozensets(run_networkx(name, G, k))


def test_bisection_keeps_the_sizes_and_does_not_raise_the_cut():
    name = "kernighan_lin_bisection"
    for rng, G in generate_cases(UNDIRECTED_TYPES):
        initial, options = draw_partition(rng, G, 2), draw_options(rng, name)
        second, first = run_backend(name, G, initial, **options)
        assert (len(first), first | second) == (len(initial[0]), set(G))
        cut, initial_cut = (
            nx.cut_size(G, side, weight=options["weight"]) for side in (first, initial[0])
        )
        assert cut <= initial_cut + 1e-9


def test_fluid_communities_are_k_disjoint_sets():
    for rng, G in generate_cases([nx.Graph]):
        if len(G) and nx.is_connected(G):
            k = rng.randint(1, len(G))
            communities = list(run_backend("asyn_fluidc", G, k, seed=rng))
            assert len(communities) == k
            assert_partition(G, communities)


def test_scores_match_networkx():
    for rng, G in generate_cases(GRAPH_TYPES):
        partition = draw_partition(rng, G, 3)
        cover = partition + draw_partition(rng, G, 2)[:1]
        calls = [("modularity", partition), ("is_partition", cover), ("is_cover", cover[1:])]
        if len(G) > 1 and G.size():
            calls += [("partition_quality", partition)]
        if not G.is_directed():
            calls += [
                ("overlapping_modularity", cover),
                ("bipartite_modularity", partition, cover[3]),
            ]
        for name, *arguments in calls:
            options = draw_options(rng, name)
            expected = run_networkx(name, G, *arguments, **options)
            assert run_backend(name, G, *arguments, **options) == pytest.approx(expected, abs=1e-9)
