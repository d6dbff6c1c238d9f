"""Edge tables, biadjacency matrices, layers and sides, against NetworkX's own readers."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import nx_community_dag as ncd
from nx_community_dag.graph.structure import find_sides, read_layers

FRAME_TYPES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"source": object}),
    "categories": lambda frame: frame.astype({"source": "category", "day": "category"}),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame.astype({"target": "category"})),
    "arrow": pa.RecordBatch.from_pandas,
}


def make_edge_frame(seed):
    """Return edges with self-loops, repeated rows and zero weights."""
    rng = np.random.default_rng(seed)
    sources, targets = rng.choice(list("abcdefg"), (2, 30))
    minutes, days = rng.integers(5, size=30) / 10, rng.integers(3, size=30)
    return pd.DataFrame({"source": sources, "target": targets, "minutes": minutes, "day": days})


def to_dense(adjacency):
    return adjacency.to_scipy().toarray()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("frame_type", FRAME_TYPES)
def test_an_edge_table_gives_networkxs_multigraph(frame_type, directed):
    frame = make_edge_frame(len(frame_type))
    graph_type = nx.MultiDiGraph if directed else nx.MultiGraph
    expected = nx.from_pandas_edgelist(frame, edge_attr=True, create_using=graph_type)
    table = FRAME_TYPES[frame_type](frame)
    graph = ncd.from_edge_table(table, weight="minutes", layer="day", directed=directed)
    assert list(graph) == list(expected)
    assert graph.number_of_edges() == len(frame)
    for name, column in [("weight", "minutes"), ("minutes", "minutes"), (None, None)]:
        matrix = to_dense(graph.adjacency_for(name))
        np.testing.assert_allclose(matrix, nx.to_numpy_array(expected, weight=column))
        assert directed or (matrix == matrix.T).all()
    for source in (pickle.loads(pickle.dumps(graph)), expected, graph.to_networkx()):
        layers = read_layers(source, "minutes", "day")[1]
        assert list(layers) == [0, 1, 2]
        for day, adjacency in layers.items():
            others = [
                (u, v, key) for u, v, key, d in expected.edges(keys=True, data="day") if d != day
            ]
            view = nx.restricted_view(expected, [], others).copy()
            np.testing.assert_allclose(
                to_dense(adjacency), nx.to_numpy_array(view, weight="minutes")
            )


def test_an_empty_table_and_integer_nodes():
    assert len(ncd.from_edge_table(make_edge_frame(0)[:0], weight="minutes", layer="day")) == 0
    graph = ncd.from_edge_table(pd.DataFrame([[5, 7], [7, 2]]), 0, 1)
    assert [(type(node), node) for node in graph] == [(int, 5), (int, 7), (int, 2)]
    assert not graph.is_multigraph()


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"weight": "w"}, "weight='w'.*'source', 'target'"),
        ({}, {"target": "source"}, "unique"),
        ({"target": ["b", None]}, {}, "'target'.*missing.*row 1"),
        ({"source": [1, 2], "target": [2, np.nan]}, {}, "'target'.*missing"),
        ({"source": [1, 2], "target": ["2", "x"]}, {}, "'2' as text"),
        ({"w": ["1,5", "2"]}, {"weight": "w"}, "'w'.*'1,5'"),
        ({"w": [1, np.nan]}, {"weight": "w"}, r"\('b', 'c'\).*nan"),
        ({"w": [1, -1]}, {"weight": "w"}, "signed=True"),
        ({"day": ["x", None]}, {"layer": "day"}, "'day'.*missing"),
    ],
)
def test_an_invalid_edge_table_is_rejected(columns, options, message, convert):
    frame = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]} | columns)
    with pytest.raises(ValueError, match=message):
        ncd.from_edge_table(convert(frame), **options)


@pytest.mark.parametrize(
    ("edges", "message"),
    [([(0, 1, {"kind": "x"})], r"'day'.*\['kind'\]"), ([(0, 1, {"day": 1}), (1, 2)], r"\(1, 2\)")],
)
def test_a_missing_layer_attribute_is_rejected(edges, message):
    with pytest.raises(ValueError, match=message):
        ncd.from_networkx(nx.Graph(edges), layer="day")


@pytest.mark.parametrize("convert", [np.array, sp.csc_array, sp.coo_matrix, pd.DataFrame, list])
def test_a_biadjacency_matrix_gives_networkxs_graph(convert):
    matrix = np.random.default_rng(0).integers(3, size=(4, 6))
    expected = nx.bipartite.from_biadjacency_matrix(sp.csr_array(matrix))
    assert nx.utils.graphs_equal(
        ncd.from_biadjacency_matrix(convert(matrix)).to_networkx(), expected
    )


def test_a_frames_labels_are_the_nodes():
    frame = pd.DataFrame([[1, 0], [0, 2]], index=["ann", "bob"], columns=["x", "y"])
    assert list(ncd.from_biadjacency_matrix(frame).to_networkx().edges) == [
        ("ann", "x"),
        ("bob", "y"),
    ]
    with pytest.raises(ValueError, match="row_order reorders"):
        ncd.from_biadjacency_matrix(frame, row_order=["bob", "ann"])
    with pytest.raises(ValueError, match="'x' are repeated"):
        ncd.from_biadjacency_matrix(frame, row_order=["x", "z"])


def test_sides_come_from_the_attribute_or_the_two_colouring():
    G = nx.path_graph(4)
    assert find_sides(ncd.from_networkx(G)).tolist() == [0, 1, 0, 1]
    G.add_node(4)
    with pytest.raises(ValueError, match="disconnected"):
        find_sides(ncd.from_networkx(G))
    nx.set_node_attributes(G, dict(enumerate([1, 0, 1, 0, 0])), "bipartite")
    assert find_sides(ncd.from_networkx(G)).tolist() == [1, 0, 1, 0, 0]
    with pytest.raises(ValueError, match="not bipartite"):
        find_sides(ncd.from_networkx(nx.cycle_graph(3)))
