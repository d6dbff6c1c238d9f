"""Scores and checks of partitions and covers against NetworkX."""

import networkx as nx
import pytest

import nx_community_dag as ncd

from .cases import GRAPH_TYPES, assert_same_error, make_random_graph, run_backend, run_networkx


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_partition_quality_matches_networkx(graph_type):
    G = make_random_graph(graph_type, 0)
    partition = [set(list(G)[start::3]) for start in range(3)] + [set()]
    expected = run_networkx("partition_quality", G, partition)
    assert nx.community.partition_quality(ncd.from_networkx(G), partition) == expected


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.MultiGraph])
@pytest.mark.parametrize("options", [{}, {"weight": None}, {"weight": "cost", "resolution": -2}])
def test_overlapping_and_bipartite_modularity_match_networkx(graph_type, options):
    G = make_random_graph(graph_type, 0)
    nodes = list(G)
    for name, *arguments in [
        ("overlapping_modularity", [nodes[:25], set(nodes[15:]), nodes[::3], []]),
        ("bipartite_modularity", [nodes[:25], nodes[25:]], nodes[::3]),
        ("bipartite_modularity", [nodes], []),
    ]:
        expected = run_networkx(name, G, *arguments, **options)
        assert run_backend(name, G, *arguments, **options) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["is_partition", "is_cover"])
@pytest.mark.parametrize("communities", [[], [{0, 1}, {2}], [[0, 1], [1, 2]], [{0, 1, 2}, {9}]])
def test_checks_match_networkx_on_a_compact_graph(name, communities):
    G = nx.path_graph(3)
    expected = run_networkx(name, G, communities)
    assert run_backend(name, ncd.from_networkx(G), iter(communities)) is expected


def test_an_incomplete_cover_raises_as_in_networkx():
    assert_same_error(nx.NetworkXError, "overlapping_modularity", nx.path_graph(3), [{0, 1}])


def test_an_unknown_node_is_named():
    G = nx.path_graph(3)
    with pytest.raises(nx.NetworkXError, match="communities contains 9"):
        run_backend("overlapping_modularity", G, [{0, 1, 2}, {9}])
    with pytest.raises(nx.NetworkXError, match="nodes contains 9"):
        run_backend("bipartite_modularity", G, [{0, 1, 2}], [9])
