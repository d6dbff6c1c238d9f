"""Clique percolation against NetworkX."""

from collections import Counter

import networkx as nx
import pytest

from nx_community_dag.community._networkx import cliques, percolation

from .cases import assert_same_error, make_random_graph, run_backend, run_networkx

NAME = "k_clique_communities"


def assert_matches_networkx(G, k):
    assert Counter(run_backend(NAME, G, k)) == Counter(run_networkx(NAME, G, k))


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.MultiGraph])
@pytest.mark.parametrize("k", [2, 3, 3.5, 4, 5, 6, 10**30])
def test_communities_match_networkx(graph_type, k):
    for seed in range(8):
        assert_matches_networkx(make_random_graph(graph_type, seed, 40, 60 * (seed + 1)), k)


@pytest.mark.parametrize("k", [3, 64, 66, 129, 137, 139])
def test_neighborhoods_of_several_words_match_networkx(k):
    G = nx.complete_graph(140)
    G.remove_edges_from([(0, 1), (70, 139), (5, 6)])
    G.add_edges_from((140 + size, node) for size in (62, 63, 64, 65, 128) for node in range(size))
    assert_matches_networkx(G, k)


def test_the_search_resumes_after_a_full_buffer(monkeypatch):
    monkeypatch.setattr(cliques, "_BUFFER_SIZE", 3)
    monkeypatch.setattr(percolation, "_OPERATIONS_PER_CALL", 1)
    for k in (3, 4, 5):
        assert_matches_networkx(make_random_graph(nx.Graph, 0, 40, 250), k)


@pytest.mark.parametrize("k", [2, 3, 4, 9])
def test_given_cliques_replace_those_of_the_graph(k):
    given = list(nx.find_cliques(nx.karate_club_graph())) * 2
    expected = list(run_networkx(NAME, nx.DiGraph(), k, given))
    assert list(run_backend(NAME, nx.DiGraph(), k, iter(given))) == expected


@pytest.mark.parametrize(
    ("G", "k", "error"),
    [(nx.Graph(), 1, nx.NetworkXError), (nx.DiGraph([(0, 1)]), 2, nx.NetworkXNotImplemented)],
)
def test_errors_match_networkx(G, k, error):
    assert_same_error(error, NAME, G, k)
