"""The adjacency matrix, sorted by community."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PolyCollection
lazy from matplotlib.colors import ListedColormap, LogNorm, Normalize
lazy from scipy.sparse.csgraph import connected_components

from ..graph.compact import CompactGraph
from ..graph.convert import AnyGraph
from ..graph.partition import Communities, find_first_members
from ..runtime.types import Array
from ._drawing.canvas import (
    get_or_create_axes,
    make_signed_colormap,
    measure_axes,
    set_decimal_log_ticks,
)
from ._drawing.labels import PLAIN_TEXT, measure_text
from ._drawing.partition import (
    Partition,
    compute_absolute_degrees,
    order_blocks,
    read_partition,
    read_plot_graph,
    sum_blocks,
)

_MAX_CELLS = 250
_FONT_SIZE = 8
_STRIP_WIDTH = 0.018  # as a fraction of the axes


def plot_blocks(
    G: AnyGraph,
    communities: Communities,
    *,
    weight: str | None = "weight",
    names: Sequence[object] | Mapping[Any, object] | None = None,
    colors: Sequence[Any] | Mapping[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the adjacency matrix, sorted by community and then by decreasing degree.

    Communities with similar connections are adjacent. A bipartite graph has one side in the rows
    and the other in the columns; the sides come from the node attribute ``bipartite``, or from
    communities that each lie on one side. Above 250 nodes, a cell is a mean over several nodes.

    Parameters
    ----------
    G : NetworkX graph or CompactGraph
        Sources are in the rows. Parallel edges add up, and negative weights are orange.
    communities, names, colors, ax
        As in `plot_communities`.
    weight : str or None
        The edge attribute that sets the shade.

    Examples
    --------
    >>> G = nx.karate_club_graph()
    >>> [text.get_text() for text in ncd.plot_blocks(G, "club").get_yticklabels()]
    ['Mr. Hi', 'Officer']
    """
    graph, adjacency = read_plot_graph(G, weight)
    partition, matrix = read_partition(G, graph, communities, names, colors), adjacency.to_scipy()
    labels, totals = partition.labels, sum_blocks(matrix, partition.labels)
    ranks = np.argsort(order_blocks(totals, np.bincount(labels)))
    is_column = _find_sides(graph, matrix, labels)
    rows = columns = np.lexsort((-compute_absolute_degrees(adjacency), ranks[labels]))
    if is_column is not None:
        rows, columns = rows[~is_column[rows]], columns[is_column[columns]]
        columns = _align_columns(matrix, labels, rows, columns)
    row_means, row_extent = _make_averaging_matrix(rows, len(graph))
    column_means, column_extent = _make_averaging_matrix(columns, len(graph))
    cells = (row_means.T @ matrix @ column_means).toarray()

    aspect = float(np.clip(len(rows) / len(columns), 0.5, 1.5))
    ax = get_or_create_axes(ax, 6.6, 0.6 + 4.9 * aspect)
    quantity = "weight" if len(adjacency.weights) else "edges"
    _draw_cells(ax, cells, (0, column_extent, row_extent, 0), f"{quantity} per pair of nodes")
    suffixes = (" of source", " of target") if graph.is_directed() else ("", "")
    ax.set(ylabel=f"community{suffixes[0]}", xlabel=f"community{suffixes[1]}")
    ax.set(xlim=(0, len(columns)), ylim=(len(rows), 0), xticks=[], yticks=[])
    ax.set_aspect(aspect * len(columns) / len(rows))
    size = measure_axes(ax)
    # The row labels reduce the width, and long column labels the height.
    label_width = max(
        measure_text(partition.names[i], _FONT_SIZE)[0] for i in partition.get_largest(50)
    )
    size *= max(0.4, 1 - (label_width + 15) / size.min())
    _draw_community_axis(ax, "x", labels[columns], partition, size[0], _STRIP_WIDTH / aspect)
    _draw_community_axis(ax, "y", labels[rows], partition, size[1], _STRIP_WIDTH)
    return ax


def _find_sides(graph: CompactGraph, matrix: sp.csr_array, labels: Array) -> Array | None:
    """Return whether each node is a column, if all edges join a row to a column."""
    sources, targets = matrix.nonzero()
    if not len(sources):
        return None
    if graph._sides is not None:
        is_column = graph._sides
    elif (labels[sources] == labels[targets]).any():
        return None
    else:
        is_column = _two_color_blocks(labels[sources], labels[targets], labels)[labels]
    if (is_column[sources] == is_column[targets]).any():
        return None
    if not graph.is_directed():
        return is_column
    # Arcs in both directions between the sides need the square matrix.
    is_one_way = (is_column[targets] == is_column[targets[0]]).all()
    return np.asarray(is_column == is_column[targets[0]]) if is_one_way else None


def _two_color_blocks(source_blocks: Array, target_blocks: Array, labels: Array) -> Array:
    """Return a two-colouring of the block graph if it has one, else some improper colouring.

    In each component the block with the first node is False.
    """
    count = labels.max() + 1
    blocks = sp.csr_array(
        (np.ones(len(source_blocks)), (source_blocks, target_blocks)), shape=(count, count)
    )
    # In the bipartite double cover, the two copies of a bipartite component are disconnected.
    cover = sp.block_array([[None, blocks], [blocks, None]])
    components = connected_components(cover, directed=False)[1].reshape(2, count)
    first_nodes = np.full(2 * count, len(labels))
    np.minimum.at(first_nodes, components[0], find_first_members(labels))
    return np.asarray(first_nodes[components[0]] > first_nodes[components[1]])


def _align_columns(matrix: sp.csr_array, labels: Array, rows: Array, columns: Array) -> Array:
    """Return `columns` with their blocks sorted by the mean row of their edges."""
    biadjacency, column_labels = abs(matrix[rows][:, columns]), labels[columns]
    row_sums = np.bincount(column_labels, np.arange(len(rows)) @ biadjacency)
    totals = np.bincount(column_labels, biadjacency.sum(axis=0))
    mean_rows = np.divide(row_sums, totals, out=np.full(len(totals), np.inf), where=totals > 0)
    return columns[np.lexsort((column_labels, mean_rows[column_labels]))]


def _make_averaging_matrix(nodes: Array, node_count: int) -> tuple[sp.csr_array, int]:
    """Return the matrix that averages consecutive `nodes` into cells, and the cells' extent."""
    nodes_per_cell = -(-len(nodes) // _MAX_CELLS)
    cells = np.arange(len(nodes)) // nodes_per_cell
    shape = (node_count, int(cells[-1]) + 1)
    means = sp.csr_array((1 / np.bincount(cells)[cells], (nodes, cells)), shape=shape)
    return means, shape[1] * nodes_per_cell


def _draw_cells(ax: Axes, cells: Array, extent: tuple[int, int, int, int], label: str) -> None:
    """Draw zero as white, and every other value in a clearly different shade."""
    magnitudes = np.abs(cells[cells != 0]) if cells.any() else np.ones(1)
    low, high = magnitudes.min(), magnitudes.max()
    # Clipping the densest cells keeps hubs from compressing the scale of the blocks.
    limit = np.quantile(magnitudes, 0.995) if len(magnitudes) > 2000 else high
    is_signed = (cells < 0).any()
    norm: Normalize
    if is_signed:
        colormap, norm = make_signed_colormap(), Normalize(-limit, limit)
    else:
        colormap = ListedColormap(colormaps["Blues"](np.linspace(0.18, 1, 256)))
        norm = LogNorm(low, limit) if limit > 10 * np.median(magnitudes) else Normalize(0, limit)
    masked = np.ma.masked_equal(cells, 0)
    image = ax.imshow(masked, colormap, norm, extent=extent, interpolation="none")
    if low < high or is_signed:
        extend = "neither" if limit == high else "both" if is_signed else "max"
        colorbar = ax.figure.colorbar(image, ax=ax, shrink=0.7, aspect=25, extend=extend)
        colorbar.set_label(label, size=9)
        colorbar.ax.tick_params(labelsize=_FONT_SIZE)
        if isinstance(norm, LogNorm):
            set_decimal_log_ticks(colorbar.ax.yaxis)


def _draw_community_axis(
    ax: Axes, name: str, labels: Array, partition: Partition, length: float, strip_width: float
) -> None:
    """Draw boundaries, a colour strip and names for sorted `labels`, along `length` points."""
    is_x = name == "x"
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    ends, blocks = np.append(starts[1:], len(labels)), labels[starts]
    is_visible = ends - starts >= len(labels) / 100
    boundaries = np.union1d(starts[is_visible], ends[is_visible])
    transform = ax.get_xaxis_transform() if is_x else ax.get_yaxis_transform()
    draw_lines = ax.vlines if is_x else ax.hlines
    draw_lines(boundaries, 0, 1, colors="black", linewidth=0.5, alpha=0.6, transform=transform)
    across = np.tile([0, 0, -strip_width, -strip_width], (len(starts), 1))
    corners: Any = np.stack([np.column_stack([starts, ends, ends, starts]), across], axis=2)
    strip = PolyCollection(corners if is_x else corners[..., ::-1], transform=transform)
    strip.set(facecolor=partition.colors[blocks], linewidth=0, clip_on=False, in_layout=False)
    ax.add_collection(strip, autolim=False)

    centers, points_per_node = (starts + ends) / 2, length / len(labels)
    shown: list[int] = []
    for index in np.argsort(starts - ends, kind="stable")[:100]:
        if (np.abs(centers[shown] - centers[index]) * points_per_node >= 1.2 * _FONT_SIZE).all():
            shown.append(index)
    shown.sort()
    texts = [partition.names[block] for block in blocks[shown]]
    widths = np.array([measure_text(text, _FONT_SIZE)[0] + 3 for text in texts])
    is_crowded = (np.diff(centers[shown]) * points_per_node < (widths[1:] + widths[:-1]) / 2).any()
    axis = ax.xaxis if is_x else ax.yaxis
    axis.set_ticks(centers[shown], texts, rotation=90 * (is_x and is_crowded), **PLAIN_TEXT)
    axis.set_tick_params(length=0, pad=9, labelsize=_FONT_SIZE)
    axis.label.set_fontsize(9)
