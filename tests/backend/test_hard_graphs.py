"""Inputs on which other programs hang, divide by zero or lose nodes."""

import itertools
import os
import random
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd

from .cases import (
    GRAPH_TYPES,
    PARTITIONERS,
    find_communities,
    get_parameters,
    is_supported,
    make_random_graph,
    run_backend,
    run_networkx,
)

for_each_partitioner = pytest.mark.parametrize("name", PARTITIONERS)


def assert_partition(G, communities):
    assert all(communities)
    assert nx.community.is_partition(G, communities)


@pytest.fixture(scope="module")
def atlas():
    """Every graph with up to six nodes, and a tenth of those with seven."""
    graphs = nx.graph_atlas_g()
    return [(G, ncd.from_networkx(G)) for G in graphs[:209] + graphs[209::10]]


@for_each_partitioner
def test_graphs_of_the_atlas(name, atlas):
    for seed, (G, compact) in enumerate(atlas):
        assert_partition(G, find_communities(name, compact, seed=seed))


@for_each_partitioner
def test_every_directed_graph_on_three_nodes(name):
    edges = list(itertools.permutations(range(3), 2))
    for seed, kept in enumerate(itertools.product([0, 1], repeat=len(edges))):
        G = nx.DiGraph(itertools.compress(edges, kept))
        G = G if is_supported(name, G) else G.to_undirected()
        assert_partition(G, find_communities(name, G, seed=seed))


@for_each_partitioner
@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3])
def test_rounding_ties_terminate(name, weight):
    for G in (nx.graph_atlas(674), nx.cycle_graph(120), nx.complete_bipartite_graph(60, 60)):
        nx.set_edge_attributes(G, weight, "weight")
        compact = ncd.from_networkx(G)
        for seed in range(10):
            assert_partition(G, find_communities(name, compact, seed=seed))


@for_each_partitioner
@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
@pytest.mark.parametrize(
    "edges", [[], [(0, 0, 1)], [(0, 1, 0), (1, 2, 0)], [(0, 1, 0), (1, 2, 1), (2, 2, 0)]], ids=str
)
def test_no_edges_loops_and_zero_weights(name, graph_type, edges):
    G = graph_type()
    G.add_node("alone")
    G.add_weighted_edges_from(edges)
    G = G if is_supported(name, G) else G.to_undirected()
    communities = find_communities(name, G)
    assert_partition(G, communities)
    assert {"alone"} in communities
    assert -1 <= run_backend("modularity", G, communities) <= 1


@for_each_partitioner
@pytest.mark.parametrize("factor", [2.0**-700, 2.0**700])
def test_huge_and_tiny_weights_change_nothing(name, factor):
    G = make_random_graph(nx.Graph, 0)
    scaled = G.copy()
    for *_, attributes in scaled.edges(data=True):
        attributes["weight"] *= factor
    communities, partitions = find_communities(name, G), find_communities(name, scaled)
    expected = run_networkx("modularity", G, communities)
    if name == "leiden_communities":  # its randomness, theta, is in units of weight
        assert run_backend("modularity", scaled, partitions) == pytest.approx(expected, abs=0.02)
    else:
        assert partitions == communities
        assert run_backend("modularity", scaled, partitions) == pytest.approx(expected)


@for_each_partitioner
def test_nodes_that_cannot_be_compared(name):
    names = [0, "a", (1, 2), frozenset({3}), 2.5, object(), -1, b"x"]
    G = nx.relabel_nodes(nx.barbell_graph(4, 0), dict(enumerate(names)))
    assert_partition(G, find_communities(name, G))


@for_each_partitioner
def test_views_give_the_result_of_their_copies(name):
    G, D = make_random_graph(nx.Graph, 0), make_random_graph(nx.DiGraph, 0)
    for view in (G.subgraph(list(G)[3:]), D.to_undirected(as_view=True), D.reverse(copy=False)):
        copy = type(view)()
        copy.add_nodes_from(view)
        copy.add_edges_from(view.edges(data=True))
        if is_supported(name, view):
            assert find_communities(name, view) == find_communities(name, copy)


@pytest.mark.parametrize("name", [name for name in PARTITIONERS if "seed" in get_parameters(name)])
@pytest.mark.parametrize(
    "make_seed", [int, random.Random, np.random.RandomState, np.random.default_rng]
)
def test_every_type_of_seed_fixes_the_result(name, make_seed):
    G = nx.cycle_graph(300)
    first, again, other = (find_communities(name, G, seed=make_seed(seed)) for seed in (1, 1, 2))
    assert first == again != other


def format_view_results():
    G = make_random_graph(nx.Graph, 0, 400, 3000)
    view = G.subgraph(list(G)[:150])  # lists its string nodes in the order of a set
    return str(
        [list(map(sorted, find_communities(name, view, weight=None))) for name in PARTITIONERS]
    )


def test_the_hash_seed_does_not_change_a_result():
    script = f"from {__name__} import format_view_results; print(format_view_results())"
    settings = os.environ | {"PYTHONHASHSEED": "random"}
    output = subprocess.check_output([sys.executable, "-c", script], env=settings, text=True)
    assert output.strip() == format_view_results()
