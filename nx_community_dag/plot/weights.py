"""The weights of a DAG as a heat map."""

import networkx as nx
import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PolyCollection

from ..dag.export import format_node, get_strengths
from ..runtime.validation import check_flag
from ._drawing.arguments import index_edge_ends, read_plot_dag
from ._drawing.canvas import (
    GRAY,
    get_or_create_axes,
    make_signed_colormap,
    measure_axes,
    set_name_ticks,
)
from ._drawing.labels import format_label, measure_text
from ._drawing.layers import rank_nodes

_MIN_ANNOTATED_CELL_WIDTH = 22  # points


def plot_weights(dag: nx.DiGraph, *, standardized: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the weights as a heat map, with a row for each parent and a column for each child.

    Nodes are in causal order, isolated ones last, so the edges of a DAG lie above the diagonal. An
    edge without a signed weight is grey. In a large graph cells are enlarged to stay visible, and
    not all nodes are labelled.

    Parameters
    ----------
    dag : DiGraph
        A DAG, a PAG or a summary of lags, with or without attributes.
    standardized : bool
        Show ``weight_standardized``, if every edge has it, instead of ``weight``.
    ax : Matplotlib axes, optional
        By default those of a new figure.

    Examples
    --------
    >>> ax = ncd.plot_weights(nx.DiGraph([("price", "demand", {"weight": -0.8})]))
    >>> [text.get_text() for text in ax.texts]
    ['-0.8']
    """
    dag, edges = read_plot_dag(dag)
    nodes = list(dag)
    strengths = get_strengths(edges, standardized=check_flag("standardized", standardized))
    node_count, pairs = len(nodes), index_edge_ends(dag, edges)
    is_isolated = np.bincount(pairs.ravel(), minlength=node_count) == 0
    node_order = np.lexsort((rank_nodes(pairs, np.zeros(node_count)), is_isolated))
    inches = float(np.clip(3 + node_count / 7, 5.5, 11))
    ax = get_or_create_axes(ax, inches + 1.2, inches)
    order = np.argsort(np.abs(strengths.values))  # where cells overlap, the strongest is on top
    cells = np.argsort(node_order)[pairs[order, ::-1]]
    values, limit = strengths.values[order], strengths.max_magnitude
    signed_values = np.where(strengths.is_signed[order], values, np.nan)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * max(1, node_count / 150) / 2
    squares = PolyCollection(list(cells[:, None] + corners), edgecolor=GRAY, linewidth=0.3)
    colormap = make_signed_colormap().with_extremes(bad="#BBBBBB")
    squares.set(array=np.ma.masked_invalid(signed_values), cmap=colormap, clim=(-limit, limit))
    ax.add_collection(squares)
    if not np.isnan(signed_values).all():
        ax.figure.colorbar(squares, ax=ax, label=strengths.label, shrink=0.8)
    ax.axline((0, 0), slope=1, color=GRAY, linewidth=0.5)
    ax.set(xlim=(-0.5, node_count - 0.5), ylim=(node_count - 0.5, -0.5), aspect="equal")
    ax.set(xlabel="child", ylabel="parent", axisbelow=True)
    ax.grid(color="#EEEEEE", linewidth=0.6)
    names = [format_label(format_node(dag, nodes[index])) for index in node_order]
    length = 0.85 * measure_axes(ax).min()  # the tick labels will shrink the axes
    set_name_ticks(ax.xaxis, names, length, rotation=90)
    set_name_ticks(ax.yaxis, names, length)
    if (cell_width := measure_axes(ax).min() / node_count) >= _MIN_ANNOTATED_CELL_WIDTH:
        for (x, y), value, signed_value in zip(cells, values, signed_values, strict=True):
            text, color = f"{value:.2g}", "white" if signed_value > 0.3 * limit else "black"
            if np.isfinite(value) and measure_text(text, 7)[0] < cell_width:
                ax.text(x, y, text, color=color, size=7, ha="center", va="center")
    return ax
