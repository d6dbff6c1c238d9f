"""A DAG, a PAG or a summary of lags, drawn as boxes and arrows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import networkx as nx
import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Patch

from ..runtime.types import Array, Node
from ._drawing.arguments import (
    index_edge_ends,
    read_plot_dag,
    read_positions,
)
from ._drawing.canvas import POINTS_PER_INCH, add_legend, get_or_create_axes, measure_axes
from ._drawing.dag_arguments import (
    read_edge_styles,
    read_edge_texts,
    read_highlight,
    read_node_texts,
    read_stages,
)
from ._drawing.dag_edges import draw_edges, label_edges
from ._drawing.dag_geometry import (
    Geometry,
    compute_dot_geometry,
    compute_given_geometry,
    compute_layered_geometry,
)
from ._drawing.dag_nodes import (
    FONT_SIZE,
    HEADER_HEIGHT,
    draw_boxes,
    draw_dots,
    draw_stages,
    make_node_legend_entries,
)
from ._drawing.labels import LabelLayer, make_boxes, measure_text
from ._drawing.layers import assign_columns, compute_layered_layout

# Lengths in points, before the drawing is scaled to fit its axes.
_EDGE_FONT_SIZE, _BOX_PADDING = 8, (12, 6)
_MIN_SCALE = 0.5  # below it the labels are illegible, and nodes become dots
_DOT_SCALE = 0.55
_PREFERRED_INCHES, _MAX_INCHES = 11, 32  # a figure exceeds the first only to keep its labels
_MAX_BOXES, _MAX_DUMMY_NODES = 300, 5000


def plot_dag(
    dag: nx.DiGraph,
    *,
    labels: Mapping[Any, object] | str | None = None,
    edge_labels: Mapping[Any, object] | str | None = None,
    pos: Mapping[Any, Any] | str | None = None,
    highlight: Iterable[Any] | Node = None,
    alpha: float = 0.05,
    significance: Literal["pvalue", "qvalue"] = "pvalue",
    ax: Axes | None = None,
) -> Axes:
    """Draw a DAG in columns, with causes, earlier tiers and earlier times to the left.

    An edge's width shows its ``weight_standardized`` (failing that, its ``weight``) and its colour
    the sign. It is dashed, without an arrowhead, where ``oriented`` is false, and dotted and pale
    where it is not significant. The edges of a PAG have their marks. If the labels would be too
    small to read, nodes become dots and only some are labelled: draw a ``dag.subgraph`` for detail.

    Parameters
    ----------
    dag : DiGraph
        A DAG, a PAG or a summary of lags, with or without attributes.
    labels : mapping of node to text, or node attribute name, optional
        Replaces the names of these nodes. The text is kept whole, line breaks included.
    edge_labels : mapping of edge to text, or edge attribute name, optional
        Floats have two significant digits.
    pos : mapping of node to (x, y), or node attribute name, optional
        Replaces the layered layout. The two axes are scaled separately to fit the labels.
    highlight : node, iterable of nodes and edges, or graph, optional
    alpha : float
        An edge is not significant if its `significance` attribute exceeds this.
    significance : "pvalue" or "qvalue"
    ax : Matplotlib axes, optional
        By default those of a new figure, whose size suits the graph.

    Examples
    --------
    >>> truth = nx.DiGraph([("rain", "mud"), ("hose", "mud")])
    >>> ax = ncd.plot_dag(ncd.learn_dag(ncd.sample_dag(truth, 500, seed=0)), labels={"mud": "Mud"})
    >>> sorted(text.get_text() for text in ax.texts)
    ['Mud', 'hose', 'rain']
    """
    dag, edges = read_plot_dag(dag)
    nodes = list(dag)
    styles = read_edge_styles(edges, alpha, significance)
    texts, collinear_count = read_node_texts(dag, labels)
    edge_texts = read_edge_texts(edges, edge_labels)
    is_node_highlighted, is_edge_highlighted = read_highlight(dag, edges, highlight)
    positions = None if pos is None else read_positions(pos, dag, nodes) * (1, -1)
    stages, stage_names = read_stages(dag)
    if positions is not None:
        stage_names = {}
    lacks_stage = np.isnan(stages) & bool(stage_names)
    pairs = index_edge_ends(dag, edges)
    columns = assign_columns(pairs, stages) if positions is None else np.zeros(len(nodes), int)

    geometry = None
    if len(nodes) <= _MAX_BOXES and np.ptp(columns[pairs], axis=1).sum() <= _MAX_DUMMY_NODES:
        box_sizes = np.array([measure_text(text, FONT_SIZE) for text in texts]) + _BOX_PADDING
        label_sizes = [measure_text(text, _EDGE_FONT_SIZE) for text in edge_texts.values()]
        label_size = np.max([(0, 0), *label_sizes], axis=0)
        if positions is None:
            has_mark = np.array([edge.marks for edge in edges], str).reshape(-1, 2) != "tail"
            geometry = compute_layered_geometry(
                pairs, has_mark, columns, box_sizes, label_size, pack=not stage_names
            )
        else:
            geometry = compute_given_geometry(pairs, positions, box_sizes, label_size)
    header = np.array([0, HEADER_HEIGHT * bool(stage_names)])
    node_entries = make_node_legend_entries(collinear_count, bool(lacks_stage.any()))
    entry_count = len(styles.make_legend_entries(1)) + len(node_entries)
    ax = get_or_create_axes(ax, *_choose_figure_size(geometry, header, entry_count))
    ax.set_axis_off()
    _add_legend_below(ax, styles.make_legend_entries(1) + node_entries)  # reserves its space
    size = measure_axes(ax)
    ax.set(xlim=(0, size[0]), ylim=(size[1], 0), aspect="equal")
    size = np.maximum(size - header, 1)

    if geometry and (scale := min(1.0, *size / geometry.size)) >= _MIN_SCALE:
        geometry = geometry.transform(scale, header + (size - geometry.size * scale) / 2)
        draw_boxes(ax, geometry, texts, lacks_stage, is_node_highlighted, scale)
        layer = LabelLayer(ax, 1, make_boxes(geometry.centers, geometry.half_sizes))
    else:
        if positions is None:
            heights, pack = np.ones(len(nodes)), not stage_names
            layout = compute_layered_layout(pairs, columns, heights, dummies=False, pack=pack)
            positions = np.column_stack([layout.columns, layout.y])
        geometry = compute_dot_geometry(pairs, positions, size).transform(1, header)
        scale, layer = _DOT_SCALE, LabelLayer(ax, 1)
        degrees = np.bincount(pairs.ravel(), minlength=len(nodes))
        draw_dots(layer, geometry, texts, degrees, is_node_highlighted)
    draw_stages(layer, geometry, stages, stage_names)
    draw_edges(ax, styles, geometry.curves, is_edge_highlighted, scale)
    font_size, is_loop = max(_EDGE_FONT_SIZE * scale, 5), pairs[:, 0] == pairs[:, 1]
    if edge_texts and (
        count := label_edges(layer, geometry.curves, is_loop, edge_texts, font_size)
    ):
        node_entries.append((Patch(visible=False), f"edge labels omitted: {count}"))
    _add_legend_below(ax, styles.make_legend_entries(scale) + node_entries)
    return ax


def _choose_figure_size(geometry: Geometry | None, header: Array, entry_count: int) -> Array:
    """Return the inches that fit `geometry` and a legend of `entry_count` entries."""
    if geometry:
        inches = geometry.size / POINTS_PER_INCH
        inches *= np.clip(_PREFERRED_INCHES / inches.max(), 1.2 * _MIN_SCALE, 1)
        if inches.max() <= _MAX_INCHES:
            margins = header / POINTS_PER_INCH + (0.2, 0.35 + 0.19 * -(-entry_count // 3))
            return np.asarray(np.maximum(inches, (5.6 if entry_count else 2, 0.5)) + margins)
    return np.array([11.0, 11.0])


def _add_legend_below(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    column_count = int(np.clip(ax.get_window_extent().width / ax.figure.dpi / 1.4, 1, 3))
    add_legend(ax, entries, ncols=column_count, loc="upper center", bbox_to_anchor=(0.5, 0))
