"""Girvan-Newman and the two betweenness partitions against NetworkX."""

import itertools

import networkx as nx
import pytest

import nx_community_dag as ncd
from nx_community_dag.community._networkx import divisive
from nx_community_dag.runtime import parallel

from .cases import GRAPH_TYPES, make_random_graph, run_backend, run_networkx

BETWEENNESS, CURRENT_FLOW = "edge_betweenness_partition", "edge_current_flow_betweenness_partition"


def find_first_central_edge(G):
    """NetworkX's criterion, with ties resolved by node order and not by rounding."""
    scores, index = nx.edge_betweenness_centrality(G), {node: i for i, node in enumerate(G)}
    threshold = max(scores.values()) * (1 - 1e-10)
    tied_edges = (edge for edge, score in scores.items() if score >= threshold)
    return min(tied_edges, key=lambda edge: sorted(map(index.get, edge[:2])))


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_the_whole_dendrogram_matches_networkx(graph_type):
    for seed in range(3):
        G = make_random_graph(graph_type, seed, 20, 50)
        result = list(run_backend("girvan_newman", G))
        G.remove_edges_from(list(nx.selfloop_edges(G)))  # NetworkX fails on a multigraph's
        assert result == list(run_networkx("girvan_newman", G, find_first_central_edge))


def test_the_dendrogram_is_the_same_in_chunks_on_threads(monkeypatch):
    G = nx.karate_club_graph()
    expected = list(run_networkx("girvan_newman", G, find_first_central_edge))
    monkeypatch.setattr(parallel, "_MIN_CHUNK_OPERATIONS", 50)
    monkeypatch.setattr(divisive, "_OPERATIONS_PER_CALL", 300)
    with nx.config.backends.community_dag(n_jobs=3):
        assert list(run_backend("girvan_newman", G)) == expected


@pytest.mark.parametrize("G", [nx.Graph(), nx.empty_graph(3), nx.Graph([(0, 0)])], ids=str)
def test_girvan_newman_without_removable_edges_matches_networkx(G):
    assert list(run_backend("girvan_newman", G)) == list(run_networkx("girvan_newman", G))


def test_a_custom_criterion_works_on_a_compact_graph():
    graph = ncd.from_networkx(nx.path_graph(4))
    levels = nx.community.girvan_newman(graph, lambda G: max(G.edges))
    assert next(levels) == ({0, 1, 2}, {3})


def test_modifying_a_level_does_not_affect_the_next():
    levels = run_backend("girvan_newman", nx.path_graph(4))
    for community in next(levels):
        community.clear()
    assert next(levels) == ({0}, {1}, {2, 3})


@pytest.mark.parametrize("weight", [None, "weight"])
def test_scores_are_proportional_to_networkx_centralities(weight):
    G = nx.karate_club_graph()
    for removal_type, centrality in [
        (divisive.EdgeRemoval, nx.edge_betweenness_centrality),
        (divisive.CurrentFlowEdgeRemoval, nx.edge_current_flow_betweenness_centrality),
    ]:
        removal = removal_type(ncd.from_networkx(G).adjacency_for(weight))
        removal._find_most_central_edge()
        expected = centrality(G, normalized=False, weight=weight)
        expected = [
            expected.get((u, v), expected.get((v, u))) for u, v in removal.endpoints.tolist()
        ]
        assert removal.scores == pytest.approx([2 * score for score in expected])


@pytest.mark.parametrize("name", [BETWEENNESS, CURRENT_FLOW])
@pytest.mark.parametrize("set_count", [1, 2, 4, 22])
def test_weighted_partitions_match_networkx(name, set_count):
    for seed in range(3):
        G = make_random_graph(nx.Graph, seed, 20, 70)
        expected = run_networkx(name, G, set_count, weight="cost")
        assert run_backend(name, G, set_count, weight="cost") == expected


@pytest.mark.parametrize("weight", [None, "weight"])
def test_parallel_edges_and_zero_weights_match_networkx(weight):
    G = nx.barbell_graph(4, 1)
    G.add_edge(0, 1, weight=0)
    multigraph = nx.MultiGraph(G)
    multigraph.add_edges_from([(3, 4)] * 2, weight=5)
    for graph in (G, multigraph):
        expected = run_networkx(BETWEENNESS, graph, 2, weight=weight)
        assert run_backend(BETWEENNESS, graph, 2, weight=weight) == expected


@pytest.mark.parametrize("name", [BETWEENNESS, CURRENT_FLOW])
def test_a_directed_graph_is_rejected_as_in_networkx(name):
    for run in (run_backend, run_networkx):
        with pytest.raises(nx.NetworkXNotImplemented, match="directed"):
            run(name, nx.path_graph(4, nx.DiGraph), 2)


def test_current_flow_rejects_a_component_above_its_size_limit():
    with pytest.raises(ValueError, match="at most 10,000 nodes"):
        run_backend(CURRENT_FLOW, nx.path_graph(divisive.MAX_CURRENT_FLOW_NODES + 1), 2)


def test_overflowing_path_counts_raise():
    layers = itertools.batched(range(3 * 660), 3, strict=True)
    edges = itertools.starmap(itertools.product, itertools.pairwise(layers))
    with pytest.raises(OverflowError, match="shortest paths"):
        run_backend(BETWEENNESS, nx.Graph(itertools.chain.from_iterable(edges)), 2)
