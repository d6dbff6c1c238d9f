"""CompactGraph, and the two ways to make one."""

import pickle
from decimal import Decimal
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import nx_community_dag as ncd
from nx_community_dag.graph import compact

from ..backend.cases import GRAPH_TYPES, find_communities, make_random_graph

KARATE = nx.to_scipy_sparse_array(nx.karate_club_graph())


def to_dense(graph, weight="weight"):
    return graph.adjacency_for(weight).to_scipy().toarray()


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
@pytest.mark.parametrize("weight", [None, "weight", "cost"])
def test_conversion_keeps_nodes_and_weights(graph_type, weight):
    G = make_random_graph(graph_type, 0)
    graph = ncd.from_networkx(G, weight=weight)
    assert list(graph) == list(G)
    assert "n0" in graph
    assert "n99" not in graph
    for method in ("number_of_nodes", "number_of_edges", "is_directed", "is_multigraph"):
        assert getattr(graph, method)() == getattr(G, method)()
    expected = nx.to_numpy_array(G, weight=weight)
    np.testing.assert_allclose(to_dense(graph, weight), expected)
    np.testing.assert_allclose(to_dense(graph, None), nx.to_numpy_array(G, weight=None))
    back = graph.to_networkx()
    np.testing.assert_allclose(nx.to_numpy_array(back, weight=weight or "weight"), expected)


@pytest.mark.parametrize(
    "nodes", [[3, 0, 2, 1], [5, -1, 0, 2], [10**30, 1, 2, 3], [True, 0, 2.0, "3"], np.arange(4)]
)
def test_results_contain_the_users_own_nodes(nodes):
    G = nx.path_graph(nodes)
    graph = ncd.from_networkx(G)
    assert np.array_equal(to_dense(graph), nx.to_numpy_array(G))
    nodes = set().union(*find_communities("louvain_communities", graph))
    assert {(type(node), node) for node in nodes} == {(type(node), node) for node in G}


@pytest.mark.parametrize("graph_type", [nx.DiGraph, nx.MultiDiGraph])
def test_an_undirected_view_of_opposite_edges_has_the_weights_that_its_edges_report(graph_type):
    view = make_random_graph(graph_type, 0).to_undirected(as_view=True)
    np.testing.assert_allclose(to_dense(ncd.from_networkx(view)), nx.to_numpy_array(view))


VIEWS = {
    "few nodes": lambda G: G.subgraph(list(G)[:12]),
    "induced": lambda G: nx.induced_subgraph(G, list(G)[5:]),
    "some edges": lambda G: G.edge_subgraph(list(G.edges)[::3]),
    "restricted": lambda G: nx.restricted_view(G, list(G)[:3], list(G.edges)[::2]),
    "one way": lambda G: nx.subgraph_view(G, filter_edge=lambda u, v, *key: u < v),
    "no edges": lambda G: nx.subgraph_view(G, filter_edge=lambda *edge: False),
    "directed": lambda G: G.to_directed(as_view=True),
}


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_and_any_view_of_it_are_read_as_their_copies(graph_type, name):
    outer = VIEWS[name](nx.relabel_nodes(make_random_graph(graph_type, 0), str))
    for view in (outer, *(make(outer) for make in VIEWS.values())):
        graph = ncd.from_networkx(view)
        for weight in ("weight", None):
            expected = nx.to_numpy_array(view.copy(), list(graph), weight=weight)
            np.testing.assert_allclose(to_dense(graph, weight), expected)


@pytest.mark.parametrize("edge_count", [1, 1024, 1025])
def test_named_nodes_are_looked_up_across_batches(edge_count):
    G = nx.relabel_nodes(nx.gnm_random_graph(60, edge_count, seed=0, directed=True), str)
    assert np.array_equal(to_dense(ncd.from_networkx(G)), nx.to_numpy_array(G))


@pytest.mark.parametrize("value", [2, 2.0, np.float32(2), np.int8(2), Fraction(2), Decimal(2)])
def test_any_number_is_a_weight_and_a_missing_one_is_one(value):
    G = nx.Graph([(0, 1, {"weight": value}), (1, 2, {})])
    assert to_dense(ncd.from_networkx(G))[1].tolist() == [2, 0, 1]


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "2", None, 1j, [1], 10**400], ids=type)
def test_an_invalid_weight_names_its_edge(graph_type, value):
    G = graph_type([("a", "b", {"weight": 1}), ("b", "c", {"weight": value})])
    with pytest.raises(ValueError, match=r"\('b', 'c'\).*weight=None") as caught:
        ncd.from_networkx(G)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert ncd.from_networkx(G, weight=None).number_of_edges() == 2


def test_from_networkx_rejects_a_matrix_and_a_weight_function():
    with pytest.raises(TypeError, match="from_scipy_sparse_array"):
        ncd.from_networkx(KARATE)
    with pytest.raises(TypeError, match="function"):
        ncd.from_networkx(nx.path_graph(3), weight=lambda u, v, attributes: 1)


def test_naming_a_weight_that_is_not_stored_is_an_error():
    graph = ncd.from_networkx(make_random_graph(nx.Graph, 0), weight="cost")
    with pytest.raises(ValueError, match="weight='cost'"):
        nx.community.louvain_communities(graph)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32])
@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_matrix])
def test_every_sparse_format_gives_the_same_graph(layout, dtype, container):
    graph = ncd.from_scipy_sparse_array(container(KARATE).astype(dtype).asformat(layout))
    assert np.array_equal(to_dense(graph), KARATE.toarray())
    assert graph.number_of_edges() == 78


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.int8, np.float64])
@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_unsorted_duplicate_and_zero_entries(index_type, dtype, layout):
    data, indices = np.array([1, 100, 100, 100, 0, 100, 1], dtype), [2, 1, 1, 0, 2, 0, 0]
    A = sp.csr_array((data, np.array(indices, index_type), np.array([0, 3, 6, 7], index_type)))
    A = A.asformat(layout)
    before = pickle.dumps(A)
    graph = ncd.from_scipy_sparse_array(A)
    assert to_dense(graph).tolist() == [[0, 200, 1], [200, 0, 0], [1, 0, 0]]
    assert graph.number_of_edges() == 2
    assert pickle.dumps(A) == before


def test_an_asymmetric_array_must_be_called_directed():
    for A in ([[0, 1], [0, 0]], [[0, 0], [1, 0]], [[0, 1], [2, 0]]):
        with pytest.raises(ValueError, match=r"'a', 'b'.*directed=True"):
            ncd.from_scipy_sparse_array(sp.csr_array(A), nodes="ab")
        assert to_dense(ncd.from_scipy_sparse_array(sp.csr_array(A), directed=True)).tolist() == A


def test_asymmetry_from_rounding_is_removed():
    A = to_dense(ncd.from_scipy_sparse_array(sp.csr_array([[0, 0.1 + 0.2], [0.3, 0]])))
    assert A[0, 1] == A[1, 0] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("A", "nodes", "error", "message"),
    [
        (np.eye(2), None, TypeError, "sparse"),
        (sp.eye_array(2) * 1j, None, TypeError, "real"),
        (sp.eye_array(2, 3), None, ValueError, "square"),
        (sp.coo_array((2**31, 2**31)), None, ValueError, "at most"),
        (sp.eye_array(2), "abc", ValueError, "3 items"),
        (sp.eye_array(2), "aa", ValueError, "'a' are repeated"),
        (sp.csr_array([[0, -1], [-1, 0]]), "ab", ValueError, r"\('a', 'b'\)"),
        (sp.csr_array([[0, 0], [0, np.nan]]), "ab", ValueError, r"\('b', 'b'\)"),
    ],
)
def test_an_invalid_array_is_rejected(A, nodes, error, message):
    with pytest.raises(error, match=message):
        ncd.from_scipy_sparse_array(A, nodes=nodes)


@pytest.mark.parametrize("n", [0, 3])
def test_graphs_without_edges(n):
    empty = sp.csr_array((n, n))
    for graph in (ncd.from_scipy_sparse_array(empty), ncd.from_networkx(nx.empty_graph(n))):
        assert repr(graph) == f"<CompactGraph: undirected, {n} nodes, 0 edges>"
        assert find_communities("louvain_communities", graph) == [{node} for node in range(n)]


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_pickling_keeps_the_graph(graph_type):
    graph = ncd.from_networkx(make_random_graph(graph_type, 0))
    restored = pickle.loads(pickle.dumps(graph))
    assert repr(restored) == repr(graph)
    assert find_communities("louvain_communities", restored) == find_communities(
        "louvain_communities", graph
    )


def test_it_is_a_read_only_snapshot():
    G, A = nx.karate_club_graph(), KARATE.astype(float)
    graphs = [ncd.from_networkx(G), ncd.from_scipy_sparse_array(A)]
    G.clear()
    A.data[:] = A.indices[:] = 0
    for graph in graphs:
        find_communities("leiden_communities", graph)
        find_communities("greedy_modularity_communities", graph)
        assert np.array_equal(to_dense(graph), KARATE.toarray())
        with pytest.raises(AttributeError):
            graph.nodes = ()
        with pytest.raises(AttributeError):
            graph.add_edge(0, 1)


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_an_unknown_weight_attribute_is_rejected(graph_type):
    G = graph_type([(0, 1, {"strength": 2}), (1, 2, {})])
    with pytest.raises(ValueError, match=r"'strenght'.*\['strength'\]"):
        ncd.from_networkx(G, weight="strenght")
    assert to_dense(ncd.from_networkx(G)).max() == 1


def test_negative_weights_need_signed():
    G = nx.Graph([("a", "b", {"weight": -2})])
    with pytest.raises(ValueError, match="signed=True"):
        ncd.from_networkx(G)
    matrix = nx.to_scipy_sparse_array(G)
    for graph in (
        ncd.from_networkx(G, signed=True),
        ncd.from_scipy_sparse_array(matrix, nodes="ab", signed=True),
    ):
        assert to_dense(graph)[0, 1] == -2
        with pytest.raises(ValueError, match=r"'a', 'b'.*signed=True"):
            ncd.spectral_communities(graph, 2)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("index", [3, -1, 10**8])
@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "lil"])
def test_an_index_out_of_range_is_rejected(layout, index, directed):
    A = sp.csr_array(np.eye(3, dtype=np.int8)).asformat(layout)
    if layout == "lil":
        A.rows[0][0] = index
    else:
        (A.col if layout == "coo" else A.indices)[0] = index
    with pytest.raises(ValueError, match="A is not a valid sparse array"):
        ncd.from_scipy_sparse_array(A, directed=directed)


@pytest.mark.parametrize("indptr", [[0, 10**6, 0, 0], [0, 10**6, 2, 3], [0, -5, 2, 3]])
def test_an_invalid_indptr_is_rejected(indptr):
    A = sp.csr_array(np.eye(3))
    A.indptr[:] = indptr
    with pytest.raises(ValueError, match="A is not a valid sparse array"):
        ncd.from_scipy_sparse_array(A)


@pytest.mark.parametrize("entry_count", [2**31 + 10, 2**32 + 10])
def test_to_scipy_raises_before_indptr_overflows(entry_count):
    indices, weights = np.broadcast_to(np.int32(0), entry_count), np.broadcast_to(2.0, entry_count)
    with pytest.raises(ValueError, match="entries"):
        compact.Adjacency(np.array([0, 5, entry_count]), indices, weights).to_scipy()


def test_from_networkx_enforces_the_entry_limit(monkeypatch):
    monkeypatch.setattr(compact, "MAX_ENTRIES", 50)
    with pytest.raises(ValueError, match="entries"):
        ncd.from_networkx(nx.complete_graph(10))


@pytest.mark.parametrize(
    "options", [{"nodes": {"a", "b"}}, {"directed": "False"}, {"signed": "no"}]
)
def test_ambiguous_arguments_are_rejected(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        ncd.from_scipy_sparse_array(sp.eye_array(2), **options)
