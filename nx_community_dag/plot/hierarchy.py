"""A graph on a circle, with its edges bundled along a hierarchy of communities."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection, PatchCollection
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Wedge
lazy from scipy.interpolate import BSpline

from ..graph.compact import CompactGraph
from ..graph.convert import AnyGraph
from ..graph.operations import renumber_labels
from ..graph.partition import Communities, find_first_members, read_groups, to_labels
from ..runtime.labels import is_labelled
from ..runtime.types import Array
from ..runtime.validation import check_count, check_ordered
from ._drawing.arguments import read_node_labels
from ._drawing.canvas import GRAY, POINTS_PER_INCH, get_or_create_axes, measure_axes
from ._drawing.labels import MAX_LABELLED_NODES, PLAIN_TEXT, format_label, measure_text
from ._drawing.partition import (
    MAX_LEGEND_COMMUNITIES,
    EdgeSample,
    Partition,
    add_caption,
    add_community_legend,
    compute_absolute_degrees,
    draw_negative_edges,
    get_edges,
    order_blocks,
    read_partition,
    read_plot_graph,
    sample_edges,
    sum_blocks,
)

_MAX_EDGES = 10_000
_MAX_VECTOR_EDGES = 2000
_MAX_DRAWN_BLOCKS = 300  # a level with more blocks has no ring and no tree nodes
_MAX_ARCS = 3000  # further arcs of a ring would be narrower than a pixel
_BUNDLING_STRENGTH = 0.88
_CURVE_POINTS = 25
_GAP_FRACTION = 0.1
_MIN_RING_FONT_SIZE = 4
# Radial lengths, in radii of the circle of nodes.
_RING_START, _RING_WIDTH, _OUTER_RING_STEP = 1.03, 0.075, 0.025


def plot_hierarchy(
    G: AnyGraph,
    levels: Iterable[Communities],
    *,
    weight: str | None = "weight",
    level: int | None = None,
    names: Sequence[object] | Mapping[Any, object] | None = None,
    colors: Sequence[Any] | Mapping[Any, Any] | None = None,
    labels: Mapping[Any, object] | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the nodes on a circle, with the edges bundled along a hierarchy of communities.

    The hierarchy is the tree inside the circle, and an edge follows the path in the tree between
    its ends, so a thick bundle joins two blocks with many edges between them. An edge's colour is
    a gradient between those of its two communities; in a directed graph it is the source's.
    Above 10,000 edges a random sample is drawn.

    Parameters
    ----------
    G, weight, ax
        As in `plot_communities`.
    levels : iterable of partitions
        Nested partitions, finest first, as from `build_community_hierarchy` or
        ``nx.community.louvain_partitions``. For one partition, pass ``[communities]``.
    level : int, optional
        The index in `levels` of the partition that has colours and names. By default the finest one
        with at most 20 communities, or else the coarsest that has more than one.
    names, colors : list or mapping, optional
        As in `plot_communities`, for the communities of that level.
    labels : mapping of node to text, or node attribute name, optional
        The nodes to label. By default all, in a graph of up to 150 nodes.

    Examples
    --------
    >>> G = nx.ring_of_cliques(4, 5)
    >>> cliques = [set(range(start, start + 5)) for start in range(0, 20, 5)]
    >>> ax = ncd.plot_hierarchy(G, [cliques, [set(range(10)), set(range(10, 20))]], level=1)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['0: 10 nodes', '1: 10 nodes']
    """
    graph, adjacency = read_plot_graph(G, weight)
    partitions, level_labels = _read_levels(G, graph, levels)
    if level is None:
        counts = np.array([labels.max() + 1 for labels in level_labels])
        coarsest = max(int((counts > 1).sum()) - 1, 0)
        level = min(int(np.count_nonzero(counts > MAX_LEGEND_COMMUNITIES)), coarsest)
    level = check_count("level", level, 0, len(partitions) - 1)
    partition = read_partition(G, graph, partitions[level], names, colors)
    if labels is None:
        labels = {node: node for node in graph} if len(graph) <= MAX_LABELLED_NODES else {}
    texts = {
        graph.index[node]: format_label(text)
        for node, text in read_node_labels(labels, G).items()
        if node in graph
    }
    tree = _drop_redundant_levels(level_labels)
    degrees = compute_absolute_degrees(adjacency)
    angles, node_angle = _compute_angles(adjacency.to_scipy(), tree, degrees)
    points = _compute_tree_points(tree, angles)
    all_edges = get_edges(adjacency, graph.is_directed())
    edges = sample_edges(all_edges, _MAX_EDGES)

    label_width = max((measure_text(text, 1)[0] for text in texts.values()), default=0)
    inches = 6 + 2 * 7 * label_width / POINTS_PER_INCH  # for labels of about 7 points
    ax = get_or_create_axes(ax, inches + 1.4, inches)
    notes = [(Line2D([], [], color=GRAY), "edge in source's colour")] * graph.is_directed()
    add_community_legend(ax, partition, edges, "s" * len(partition.sizes), notes)
    add_caption(ax, all_edges, edges, partition)
    ax.set(xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
    half_size = measure_axes(ax).min() / 2
    colored_count = np.count_nonzero(partition.sizes)
    outer_levels = [x for x in tree if x.max() + 1 < min(colored_count, _MAX_DRAWN_BLOCKS)]
    label_radius = _RING_START + _RING_WIDTH + _OUTER_RING_STEP * (len(outer_levels) + 1)
    font_size = float(np.clip(0.55 * half_size * node_angle, 5.5, 9))
    points_per_unit = (
        max(half_size - 1.06 * font_size * label_width, 0.4 * half_size) / label_radius
    )
    limit = half_size / points_per_unit
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit))

    _draw_edges(ax, edges, tree, points, partition, graph.is_directed())
    _draw_tree(ax, tree, points)
    diameter = np.clip(0.9 * node_angle * points_per_unit, 1, 7)
    if len(graph) <= _MAX_VECTOR_EDGES:
        areas = (diameter * (0.5 + 0.5 * np.sqrt(degrees / (degrees.max() or 1)))) ** 2
        fills = partition.colors[partition.labels]
        ax.scatter(points[0].real, points[0].imag, areas, fills, linewidths=0, zorder=3)
    _draw_rings(ax, partition, outer_levels, angles, node_angle)
    _label_ring(ax, partition, angles, node_angle, points_per_unit)
    min_angle = 1.05 * font_size / (label_radius * points_per_unit)
    by_degree = sorted(texts, key=lambda index: (-degrees[index], index))
    _label_nodes(ax, [(texts[i], angles[i]) for i in by_degree], label_radius, min_angle, font_size)
    return ax


def _read_levels(
    G: AnyGraph, graph: CompactGraph, levels: Iterable[Communities]
) -> tuple[list[Any], list[Array]]:
    """Return the partitions, and their consecutive labels, after checking that they are nested."""
    check_ordered("levels", levels)
    if isinstance(levels, str) or is_labelled(levels):
        raise TypeError("levels must be a list of partitions; for one, pass [communities]")
    partitions, level_labels = [], []
    for communities in levels:
        if isinstance(communities, set | frozenset):
            raise TypeError(
                "levels must be a list of partitions, but it contains a set; for one partition, "
                "pass [communities]"
            )
        groups = read_groups(communities, G)
        has_labels = isinstance(communities, str) or is_labelled(communities)
        partitions.append(communities if has_labels else groups)
        level_labels.append(renumber_labels(to_labels(graph.index, groups)[0]))
    if not partitions:
        raise ValueError("levels must contain at least one partition")
    for index, (fine, coarse) in enumerate(pairwise(level_labels)):
        first_members = find_first_members(fine)[fine]
        if len(invalid := np.flatnonzero(coarse != coarse[first_members])):
            u, v = graph.nodes[first_members[invalid[0]]], graph.nodes[invalid[0]]
            raise ValueError(
                f"levels must be nested, finest first, but the nodes {u!r} and {v!r} share a "
                f"community in levels[{index}] and not in levels[{index + 1}]"
            )
    return partitions, level_labels


def _drop_redundant_levels(level_labels: list[Array]) -> list[Array]:
    """Return the distinct levels that have more than one block, or else the finest level."""
    by_count = {int(labels.max()): labels for labels in level_labels if labels.any()}
    return list(by_count.values()) or level_labels[:1]


def _compute_angles(matrix: sp.csr_array, tree: list[Array], degrees: Array) -> tuple[Array, float]:
    """Return each node's angle, clockwise from the top, and the angle between adjacent nodes."""
    keys = [-degrees]
    for labels, parent_labels in pairwise([*tree, np.zeros_like(tree[0])]):
        sizes, ranks = np.bincount(labels), np.zeros(labels.max() + 1, int)
        if len(sizes) <= 10 * _MAX_DRAWN_BLOCKS:
            totals, parents = sum_blocks(matrix, labels), parent_labels[find_first_members(labels)]
            for parent in np.flatnonzero(np.bincount(parents) > 2):
                children = np.flatnonzero(parents == parent)
                ranks[children] = np.argsort(order_blocks(totals[children], sizes[children]))
        keys += [labels, ranks[labels]]
    order = np.lexsort(keys)
    # The gap before a node grows with the number of levels at which it starts a block.
    gaps = np.sum([labels[order] != np.roll(labels[order], 1) for labels in tree], axis=0) ** 2.0
    gaps *= min(_GAP_FRACTION / max(gaps.sum(), 1), 0.012) * len(order)
    node_angle = 2 * np.pi / (len(order) + gaps.sum())
    angles = np.empty(len(order))
    angles[order] = np.pi / 2 - node_angle * (np.cumsum(1 + gaps) - (1 + gaps[0]) / 2)
    return angles, float(node_angle)


def _get_angle_ranges(labels: Array, angles: Array) -> tuple[Array, Array]:
    """Return the minimum and the maximum angle of each label."""
    low, high = np.full((2, labels.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(low, labels, angles)
    np.maximum.at(high, labels, angles)
    return low, high


def _compute_tree_points(tree: list[Array], angles: Array) -> Array:
    """Return complex positions (levels + 2, n): each node, its ancestors, and the root."""
    radii = np.linspace(1, 0, len(tree) + 2)[1:-1] ** 0.65
    ancestors = [
        radius * np.exp(1j * np.mean(_get_angle_ranges(labels, angles), axis=0))[labels]
        for radius, labels in zip(radii, tree, strict=True)
    ]
    return np.array([np.exp(1j * angles), *ancestors, np.zeros(len(angles))])


def _compute_curves(edges: EdgeSample, tree: list[Array], points: Array) -> Array:
    """Return complex B-splines (edges, `_CURVE_POINTS`) along the paths in the tree."""
    heights = np.sum([labels[edges.sources] != labels[edges.targets] for labels in tree], axis=0)
    curves = np.empty((len(heights), _CURVE_POINTS), complex)
    for height in np.unique(heights):
        selection = heights == height
        ascent = points[: height + 2, edges.sources[selection]]
        descent = points[height::-1, edges.targets[selection]]
        if height:  # through the common ancestor, all bundles between its children would merge
            ascent[-1] = 0.35 * ascent[-1] + 0.65 * (ascent[-2] + descent[0]) / 2
        else:  # a short edge within a block stays near the circle
            middle, length = (ascent[0] + descent[0]) / 2, np.abs(ascent[0] - descent[0])
            ascent[1] = middle + (ascent[1] - middle) * np.clip(3 * length, 0.3, 1)
        controls = np.vstack([ascent, descent])
        chord = np.linspace(controls[0], controls[-1], len(controls))
        controls = _BUNDLING_STRENGTH * controls + (1 - _BUNDLING_STRENGTH) * chord
        degree = min(3, len(controls) - 1)
        knots = np.pad(np.linspace(0, 1, len(controls) - degree + 1), degree, "edge")
        curves[selection] = BSpline(knots, controls, degree)(np.linspace(0, 1, _CURVE_POINTS)).T
    return curves


def _to_xy(points: Array) -> Any:
    return np.stack([points.real, points.imag], axis=-1)


def _draw_edges(
    ax: Axes,
    edges: EdgeSample,
    tree: list[Array],
    points: Array,
    partition: Partition,
    directed: bool,
) -> None:
    curves, count = _to_xy(_compute_curves(edges, tree, points)), len(edges.weights)
    is_negative = edges.weights < 0
    widths = edges.scale_widths(0.9 if count <= 500 else 0.55)
    style = {"alpha": np.clip(12 / np.sqrt(count + 1), 0.1, 0.7), "zorder": 1}
    style["rasterized"] = count > _MAX_VECTOR_EDGES
    draw_negative_edges(ax, curves[is_negative], widths[is_negative], **style)
    # A line has one colour, so a gradient is a sequence of segments.
    segment_count = 1 if directed else 8 if count <= _MAX_VECTOR_EDGES else 3
    step = (_CURVE_POINTS - 1) // segment_count
    indices = step * np.arange(segment_count)[:, None] + np.arange(step + 1)
    fractions = np.linspace(0, 1, segment_count)[:, None]
    source_colors, target_colors = (
        0.9 * partition.colors[partition.labels[ends[~is_negative]], None, :3]
        for ends in (edges.sources, edges.targets)
    )
    colors = (1 - fractions) * source_colors + fractions * target_colors
    lines = LineCollection(curves[~is_negative][:, indices].reshape(-1, step + 1, 2), **style)
    lines.set(color=colors.reshape(-1, 3), linewidth=widths[~is_negative].repeat(segment_count))
    ax.add_collection(lines, autolim=False)


def _draw_tree(ax: Axes, tree: list[Array], points: Array) -> None:
    """Draw each block as a square, with a line to its parent."""
    if not tree[0].any():
        return
    style: dict[str, Any] = {"marker": "s", "c": "white", "edgecolors": "#333333", "zorder": 4}
    for height, labels in enumerate(tree, 1):
        if labels.max() < _MAX_DRAWN_BLOCKS:
            branches = _to_xy(points[height : height + 2, find_first_members(labels)].T)
            ax.add_collection(
                LineCollection(branches, color="#333333", linewidth=0.5, alpha=0.55, zorder=2),
                autolim=False,
            )
            area = np.clip(300 / len(branches), 3, 18)
            ax.scatter(branches[:, 0, 0], branches[:, 0, 1], area, linewidths=0.6, **style)
    ax.scatter(0, 0, 24, linewidths=0.6, **style)


def _draw_rings(
    ax: Axes, partition: Partition, outer_levels: list[Array], angles: Array, node_angle: float
) -> None:
    """Draw a ring in the communities' colours, and a thin grey one for each coarser level."""
    outer_radius = _RING_START + _RING_WIDTH
    colors = partition.colors[partition.sizes > 0]
    rings: list[tuple[Array, float, float, Any]] = [
        (renumber_labels(partition.labels), outer_radius, _RING_WIDTH, colors)
    ]
    for index, labels in enumerate(outer_levels, 1):
        rings.append((labels, outer_radius + index * _OUTER_RING_STEP, 0.01, "#555555"))
    for labels, radius, width, color in rings:
        low, high = _get_angle_ranges(labels, angles)
        ranges = np.degrees([low - node_angle / 2, high + node_angle / 2]).T
        largest = np.argsort(low - high, kind="stable")[:_MAX_ARCS]
        wedges = [Wedge((0, 0), radius, start, end, width=width) for start, end in ranges[largest]]
        fills = color if isinstance(color, str) else color[largest]
        ax.add_collection(PatchCollection(wedges, facecolor=fills, linewidth=0), autolim=False)


def _label_ring(
    ax: Axes, partition: Partition, angles: Array, node_angle: float, points_per_unit: float
) -> None:
    """Write each community's name along its arc, which identifies it without colour."""
    low, high = _get_angle_ranges(partition.labels, angles)
    radius = _RING_START + _RING_WIDTH / 2
    font_size = min(8, 0.75 * _RING_WIDTH * points_per_unit)
    if font_size < _MIN_RING_FONT_SIZE:
        return
    for index in partition.get_largest(100):
        text, angle = partition.names[index], (low[index] + high[index]) / 2
        length = min(high[index] - low[index] + node_angle, 0.45) * radius * points_per_unit
        while len(text) > 3 and measure_text(text, font_size)[0] > length:
            text = text[:-2] + "…"
        if measure_text(text, font_size)[0] <= length:
            is_dark = partition.colors[index, :3] @ (0.3, 0.59, 0.11) < 0.55
            x, y = _to_xy(radius * np.exp(1j * angle))
            rotation = np.degrees(angle) - np.copysign(90, np.sin(angle))
            rotation *= len(text) > 2 or font_size < 7  # a rotated 6 looks like a 9
            style: dict[str, Any] = {
                "ha": "center",
                "va": "center_baseline",
                "rotation_mode": "anchor",
            }
            color = "white" if is_dark else "black"
            ax.text(
                x, y, text, size=font_size, color=color, rotation=rotation, **style, **PLAIN_TEXT
            )


def _label_nodes(
    ax: Axes, labels: list[tuple[str, float]], radius: float, min_angle: float, font_size: float
) -> None:
    """Write (text, angle) labels radially, except those within `min_angle` of an earlier one."""
    directions = np.empty(0, complex)
    for text, angle in labels:
        direction = np.exp(1j * angle)
        if (np.abs(directions - direction) >= min_angle).all():
            directions, is_left = np.append(directions, direction), direction.real < 0
            x, y = _to_xy(radius * direction)
            style = {"ha": "right" if is_left else "left", "va": "center", **PLAIN_TEXT}
            label = ax.text(x, y, text, size=font_size, rotation_mode="anchor", **style)
            label.set(rotation=np.degrees(angle) + 180 * is_left, in_layout=False)
