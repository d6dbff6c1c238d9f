"""Kernighan-Lin bisection and fluid communities against NetworkX."""

import random

import networkx as nx
import numpy as np
import pytest

from .cases import (
    assert_same_error,
    make_planted_graph,
    make_random_graph,
    run_backend,
    run_networkx,
    to_frozensets,
)

BISECTION, FLUID = "kernighan_lin_bisection", "asyn_fluidc"


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.MultiGraph])
@pytest.mark.parametrize("max_iter", [0, 1, 10])
def test_bisection_without_ties_matches_networkx(graph_type, max_iter):
    for seed in range(6):
        G = make_random_graph(graph_type, seed, 41, 300)
        G.remove_nodes_from(list(nx.isolates(G)))
        nodes = list(G)
        for partition in (None, (nodes[:10], set(nodes[10:]))):
            options = {"partition": partition, "max_iter": max_iter, "weight": "cost", "seed": seed}
            assert run_backend(BISECTION, G, **options) == run_networkx(BISECTION, G, **options)


def test_unweighted_cuts_are_as_small_as_in_networkx():
    G = nx.grid_2d_graph(16, 16)
    cut_sizes = [
        sum(nx.cut_size(G, *run(BISECTION, G, seed=seed)) for seed in range(10))
        for run in (run_backend, run_networkx)
    ]
    assert cut_sizes[0] <= cut_sizes[1]


def test_bisection_with_an_empty_side_returns_it():
    assert run_backend(BISECTION, nx.Graph()) == (set(), set())
    assert run_backend(BISECTION, nx.path_graph(2), ([0, 1], [])) == (set(), {0, 1})


@pytest.mark.parametrize("partition", [5, [{0}], [{0}, {1}, {2}], [{0}, {1}], [{0, 1}, {1, 2}]])
def test_an_invalid_partition_raises_as_in_networkx(partition):
    assert_same_error(nx.NetworkXError, BISECTION, nx.path_graph(3), partition)


@pytest.mark.parametrize(("k", "max_iter"), [(1, 1), (2, 100), (7, 2), (7, 100), (120, 100)])
def test_fluid_communities_match_networkx_for_a_seed(k, max_iter):
    for seed in range(5):
        G = make_planted_graph(120, 4, 700, seed=seed).to_networkx()  # neighbors in node order
        G.add_edge(119, 119)
        expected = to_frozensets(run_networkx(FLUID, G, k, max_iter, seed))
        assert to_frozensets(run_backend(FLUID, G, k, max_iter, seed)) == expected


@pytest.mark.parametrize("make_seed", [random.Random, np.random.RandomState, np.random.default_rng])
def test_every_type_of_seed_fixes_the_fluid_communities(make_seed):
    G = nx.grid_2d_graph(8, 8)
    first, again, other = (list(run_backend(FLUID, G, 4, seed=make_seed(s))) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("G", "arguments", "error"),
    [
        (nx.path_graph(3), [2.0], nx.NetworkXError),
        (nx.path_graph(3), [0], nx.NetworkXError),
        (nx.path_graph(3), [4], nx.NetworkXError),
        (nx.path_graph(3), [2, 0], ValueError),
        (nx.empty_graph(3), [2], nx.NetworkXError),
        (nx.Graph(), [1], nx.NetworkXPointlessConcept),
    ],
)
def test_fluid_errors_match_networkx(G, arguments, error):
    assert_same_error(error, FLUID, G, *arguments)
