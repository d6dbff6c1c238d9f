import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.path import Path
from matplotlib.text import Text
from scipy.spatial.distance import pdist

import nx_community_dag as ncd
from nx_community_dag.plot._drawing.canvas import NEGATIVE_COLOR, POSITIVE_COLOR
from nx_community_dag.plot._drawing.dag_edges import (
    HIGHLIGHT_COLOR,
    NOT_SIGNIFICANT_COLOR,
    UNSIGNED_COLOR,
)

from .. import datasets
from .artists import find_overlaps, get_collection, get_legend_texts, get_texts, to_hex_colors

DAG_PLOTS = [ncd.plot_dag, ncd.plot_weights]


def get_boxes(ax, dag):
    return {node: box.get_bbox() for node, box in zip(dag, ax.patches, strict=True)}


def get_marks(ax, dag):
    """Return the sorted (node, mark) of all drawn marks."""
    boxes = get_boxes(ax, dag)
    return sorted(
        (node, "arrow" if len(path.vertices) == 4 else "circle")
        for path in get_collection(ax, PolyCollection).get_paths()
        for node, box in boxes.items()
        if path.intersects_bbox(box.padded(2.5))
    )


def assert_readable(dag, **options):
    """All labels are drawn, edges cross no box, and each has its own arrowhead at its target."""
    ax = ncd.plot_dag(dag, **options)
    assert get_texts(ax.texts)[: len(dag)] == list(map(str, dag))
    assert not find_overlaps(ax.patches)
    boxes = get_boxes(ax, dag)
    tips = np.array([head.vertices[0] for head in get_collection(ax, PolyCollection).get_paths()])
    assert pdist(tips).min() > 3
    curves = get_collection(ax, LineCollection).get_segments()
    for (u, v), curve, tip in zip(dag.edges, curves, tips, strict=True):
        assert boxes[u].padded(3).contains(*curve[0])
        assert boxes[v].padded(3).contains(*tip)
        assert not any(Path(curve).intersects_bbox(b.padded(-0.1), False) for b in boxes.values())
    if nx.is_directed_acyclic_graph(dag) and not options:
        assert all(boxes[u].x1 < boxes[v].x0 for u, v in dag.edges)
    return ax


def test_edges_show_strength_sign_orientation_and_significance():
    dag = nx.DiGraph()
    dag.add_edge("a", "x", weight=0.1, weight_standardized=0.9, oriented=True, pvalue=0.01)
    dag.add_edge("b", "x", weight=-50.0, weight_standardized=-0.2, oriented=False)
    dag.add_edge("c", "y", weight=1.0, weight_standardized=0.9, pvalue=1.0, qvalue=0.01)
    ax = ncd.plot_dag(dag)
    lines = get_collection(ax, LineCollection)
    expected = [POSITIVE_COLOR, NEGATIVE_COLOR, NOT_SIGNIFICANT_COLOR]
    assert to_hex_colors(lines.get_colors()) == expected
    assert lines.get_linewidths()[0] > 2 * max(lines.get_linewidths()[1:])
    assert [dashes is not None for _, dashes in lines.get_linestyles()] == [False, True, True]
    assert get_marks(ax, dag) == [("x", "arrow"), ("y", "arrow")]
    entries = {"not oriented", "not significant (p > 0.05)", "standardised weight ±0.9"}
    assert entries <= set(get_legend_texts(ax))
    for options, indices in [({"significance": "qvalue"}, []), ({"alpha": 0.001}, [0, 2])]:
        colors = get_collection(ncd.plot_dag(dag, **options), LineCollection).get_colors()
        assert [i for i, c in enumerate(to_hex_colors(colors)) if c == expected[2]] == indices


def test_categorical_and_nonlinear_edges_have_a_strength_and_no_sign():
    dag, linear_fit = nx.DiGraph(), {"weight": 9.0, "stderr": 1.0}
    dag.add_edge("a", "x", weight=0.5, partial_r2=0.25, relation="categorical")
    dag.add_edge(
        "b", "x", **linear_fit, weight_standardized=0.0, partial_r2=0.25, relation="nonlinear"
    )
    dag.add_edge("c", "x", **linear_fit, weight_standardized=0.5, relation="categorical")
    lines = get_collection(ncd.plot_dag(dag), LineCollection)
    assert to_hex_colors(lines.get_colors()) == [UNSIGNED_COLOR, UNSIGNED_COLOR, POSITIVE_COLOR]
    assert np.ptp(lines.get_linewidths()) == 0
    cells = get_collection(ncd.plot_weights(dag), PolyCollection).get_array()
    assert cells.tolist() == [None, None, 0.5]


def test_columns_follow_tiers_whatever_the_edges():
    dag = nx.DiGraph([("treatment", "outcome"), ("baseline", "late"), ("late", "later")])
    dag.add_edges_from([("later", "free"), ("free", "outcome"), ("outcome", "contradiction")])
    dag.add_node("isolated")
    tiers = {"baseline": 0, "late": 0, "later": 0, "contradiction": 0}
    tiers |= {"treatment": 2, "isolated": 2, "outcome": 7}
    nx.set_node_attributes(dag, tiers, "tier")
    ax = ncd.plot_dag(dag)
    boxes = get_boxes(ax, dag)
    assert all(boxes[u].x1 < boxes[v].x0 for u in tiers for v in tiers if tiers[u] < tiers[v])
    assert get_texts(ax.texts)[len(dag) :] == ["tier 0", "tier 2", "tier 7"]
    assert get_legend_texts(ax) == ["no tier"]
    assert get_marks(ax, dag) == sorted((target, "arrow") for _, target in dag.edges)


def test_columns_follow_lags():
    dag = nx.DiGraph([(("a", 2), ("b", 0)), (("b", 0), ("a", 0))], max_lag=2)
    dag.add_nodes_from([("a", 1), ("b", 1), ("b", 2)])
    ax = ncd.plot_dag(dag)
    boxes = get_boxes(ax, dag)
    assert all(boxes[u].x1 < boxes[v].x0 for u in dag for v in dag if u[1] > v[1])
    assert get_texts(ax.texts)[:2] == ["a[t-2]", "b[t]"]
    assert get_texts(ax.texts)[len(dag) :] == ["t-2", "t-1", "t"]


@pytest.mark.parametrize("has_positions", [False, True])
def test_a_summary_graph_has_cycles_and_loops(has_positions):
    graph = nx.DiGraph(["aa", "ab", "bc", "cb", "cd", "da", "dd"])
    nx.set_edge_attributes(graph, True, "oriented")
    assert_readable(graph, pos=nx.circular_layout(graph) if has_positions else None)


def test_a_pag_has_its_marks_and_a_cpdag_one_line_for_each_edge():
    pag = nx.DiGraph()
    pag.add_edge("a", "b", source_mark="circle", target_mark="arrow")
    pag.add_edge("c", "d", source_mark="arrow", target_mark="arrow")
    pag.add_edge("e", "f", source_mark="tail", target_mark="circle")
    expected = [("a", "circle"), ("b", "arrow"), ("c", "arrow"), ("d", "arrow"), ("f", "circle")]
    assert get_marks(ncd.plot_dag(pag), pag) == expected
    ax = ncd.plot_dag(ncd.cpdag(nx.path_graph(3, nx.DiGraph)))
    assert len(get_collection(ax, LineCollection).get_segments()) == 2
    assert get_legend_texts(ax) == ["not oriented"]


def test_given_positions_keep_their_order_and_edges_avoid_boxes():
    dag = nx.DiGraph([(0, 1), (0, 2), (0, 3), (3, 2)])
    pos = {3: (0, 1), 2: (2, 0), 1: (1, 0), 0: (0, 0)}
    ax = assert_readable(dag, pos=pos)
    x, y = ax.transData.transform([text.get_position() for text in ax.texts]).T
    assert x[0] == x[3] < x[1] < x[2]
    assert y[0] == y[1] == y[2] < y[3]


def test_labels_and_edge_labels_do_not_overlap():
    dag = ncd.random_dag(12, degree=3, seed=0)
    nx.set_node_attributes(dag, {1: 0, 2: 0, 3: 1}, "collinear_group")
    ax = ncd.plot_dag(dag, labels={0: "two\nlines", 99: "absent"}, edge_labels="weight")
    texts = dict(zip(dag, get_texts(ax.texts), strict=False))
    assert [texts[node] for node in range(4)] == ["two\nlines", "1 [A]", "2 [A]", "3"]
    expected = sorted(float(f"{weight:.2g}") for *_, weight in dag.edges(data="weight"))
    assert sorted(map(float, get_texts(ax.texts)[len(dag) :])) == expected
    assert not find_overlaps([*ax.patches, *ax.texts[len(dag) :]])


@pytest.mark.parametrize(
    ("highlight", "nodes", "edge_count"),
    [
        ("ab", ["ab"], 0),
        (["a", ("b", "ab")], ["a"], 1),
        (("a", "b"), ["a", "b"], 1),
        (nx.DiGraph([("b", "ab")]), ["b", "ab"], 1),
    ],
)
def test_highlight_takes_nodes_and_edges(highlight, nodes, edge_count):
    dag = nx.DiGraph([("a", "b"), ("b", "ab")])
    ax = ncd.plot_dag(dag, highlight=highlight)
    fills = to_hex_colors(box.get_facecolor() for box in ax.patches)
    assert [node for node, fill in zip(dag, fills, strict=True) if fill == HIGHLIGHT_COLOR] == nodes
    lines = [each for each in ax.collections if type(each) is LineCollection]
    assert sum(len(each.get_segments()) for each in lines) == 2 + edge_count


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": ["x", "y"]}, TypeError, "labels must be a mapping"),
        ({"labels": "title"}, ValueError, "'title'"),
        ({"edge_labels": "wieght"}, ValueError, "'wieght'.*'weight'"),
        ({"edge_labels": {("b", "a"): 1}}, ValueError, "keys of edge_labels"),
        ({"edge_labels": True}, TypeError, "edge_labels must be"),
        ({"highlight": "ab"}, ValueError, "'ab'"),
        ({"highlight": [("b", "a")]}, ValueError, "highlight contains"),
        ({"highlight": {"a": False}}, TypeError, "mapping"),
        ({"pos": {"a": (0, 0)}}, ValueError, "'b'"),
        ({"alpha": 5}, ValueError, "alpha"),
        ({"significance": "p"}, ValueError, "significance"),
        ({"significance": "qvalue"}, ValueError, "no edge"),
    ],
)
def test_invalid_options_are_rejected_before_a_figure_exists(options, error, message):
    with pytest.raises(error, match=message):
        ncd.plot_dag(nx.DiGraph([("a", "b", {"weight": 1})]), **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("kind", ["random", "hub", "scale_free"])
def test_a_dag_is_readable(kind):
    dag = ncd.random_dag(25, degree=3, kind=kind, seed=0)
    assert_readable(nx.relabel_nodes(dag, lambda node: "x" * (node % 9) + str(node)))


def test_the_figure_grows_to_keep_the_labels_of_a_deep_or_wide_dag():
    assert_readable(nx.path_graph(35, nx.DiGraph))
    assert_readable(nx.DiGraph((0, child) for child in range(1, 80)))


def test_a_real_dag_without_attributes_is_readable():
    assert_readable(datasets.load_true_dag("sachs"))


def test_a_large_dag_has_all_edges_and_some_labels():
    dag = ncd.random_dag(400, seed=0)
    ax = ncd.plot_dag(dag)
    assert len(get_collection(ax, PolyCollection).get_paths()) == dag.number_of_edges()
    assert str(max(dag, key=dag.degree)) in get_texts(ax.texts)
    assert not find_overlaps(ax.texts)
    assert not find_overlaps(ncd.plot_weights(dag).get_yticklabels())


@pytest.mark.parametrize(("standardized", "expected"), [(True, -0.5), (False, -4)])
def test_weights_have_parents_in_rows_on_a_scale_centred_on_zero(standardized, expected):
    dag = nx.DiGraph()
    dag.add_nodes_from(["isolated", "child"])
    dag.add_edge("parent", "child", weight=-4, weight_standardized=-0.5)
    ax = ncd.plot_weights(dag, standardized=standardized)
    cells = get_collection(ax, PolyCollection)
    assert get_texts(ax.get_yticklabels()) == ["parent", "child", "isolated"]
    assert cells.get_paths()[0].vertices[:4].mean(axis=0).tolist() == [1, 0]
    assert cells.get_array().tolist() == [expected]
    assert cells.get_clim() == (expected, -expected)


@pytest.mark.parametrize("plot", DAG_PLOTS)
@pytest.mark.parametrize(
    "edges", [[], [(0, 1)], [(0, 1, {"weight": 0})], [(0, 1), (1, 2, {"weight": -1})]], ids=str
)
def test_dag_plots_without_edges_or_weights(plot, edges):
    dag = nx.DiGraph(edges)
    dag.add_node("isolated")
    ax = plot(dag)
    ax.figure.canvas.draw()
    assert set(map(str, dag)) <= set(get_texts(ax.findobj(Text)))


@pytest.mark.parametrize("plot", DAG_PLOTS)
@pytest.mark.parametrize(
    ("dag", "error", "message"),
    [
        (nx.path_graph(2), TypeError, "DiGraph"),
        (nx.DiGraph(), ValueError, "no nodes"),
        (nx.MultiDiGraph([(0, 1)]), TypeError, "MultiDiGraph"),
        (nx.DiGraph([(0, 1, {"weight": "big"})]), ValueError, r"\(0, 1\).*'big'"),
        (nx.DiGraph([(0, 1, {"weight": np.inf})]), ValueError, r"\(0, 1\).*inf"),
    ],
)
def test_dag_plots_reject_invalid_graphs(plot, dag, error, message):
    with pytest.raises(error, match=message):
        plot(dag)
