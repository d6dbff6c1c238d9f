"""A graph drawn as nodes and edges, coloured by community."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.colors import to_rgba
lazy from matplotlib.markers import MarkerStyle
lazy from matplotlib.transforms import Affine2D

from ..graph.convert import AnyGraph
from ..graph.layout import compute_layout
from ..graph.partition import Communities
from ..runtime.types import Array, Node
from ._drawing.arguments import read_node_labels, read_node_values, read_positions
from ._drawing.canvas import get_or_create_axes, measure_axes
from ._drawing.labels import MAX_LABELLED_NODES, LabelLayer, format_label, make_boxes
from ._drawing.partition import (
    MAX_LEGEND_COMMUNITIES,
    NEGATIVE_EDGE_COLOR,
    EdgeSample,
    Partition,
    add_caption,
    add_community_legend,
    compute_absolute_degrees,
    draw_negative_edges,
    get_edges,
    get_marker,
    make_marker_handle,
    read_partition,
    read_plot_graph,
    sample_edges,
)

_MAX_EDGES = 20_000
_MAX_ARROWS = 1000
_MAX_VECTOR_ITEMS = 5000  # more nodes or edges are rasterised, and more nodes are all circles


def plot_communities(
    G: AnyGraph,
    communities: Communities,
    *,
    weight: str | None = "weight",
    pos: Mapping[Any, Any] | str | None = None,
    names: Sequence[object] | Mapping[Any, object] | None = None,
    colors: Sequence[Any] | Mapping[Any, Any] | None = None,
    confidence: Mapping[Any, Any] | str | None = None,
    labels: Mapping[Any, object] | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the graph, with a colour and a marker for each community and node size by degree.

    The layout depends on the graph alone, so a partition that does not follow the edges looks
    mixed, and two partitions of one graph can be compared node by node. Colour and marker follow
    the community's index. Above 20,000 edges a random sample is drawn.

    Parameters
    ----------
    G : NetworkX graph or CompactGraph
        Parallel edges add up. Negative edges are dashed.
    communities : list of sets, mapping or Series of node to label, or node attribute name
        A partition of the nodes.
    weight : str or None
        The edge attribute that sets attraction, line width and degree.
    pos : mapping of node to (x, y), or node attribute name, optional
        By default a force-directed layout.
    names, colors : list or mapping, optional
        A name or a Matplotlib colour for each community. A mapping may cover some of them; its keys
        are indices, or the labels if `communities` has labels.
    confidence : mapping by node, or node attribute name, optional
        A number from 0 to 1 for each node, or the result of `community_probabilities`. A node's
        fill fades to white as it falls.
    labels : mapping of node to text, or node attribute name, optional
        The nodes to label. By default all, in a graph of up to 150 nodes. A label that would
        overlap that of a node of higher degree is omitted.
    ax : Matplotlib axes, optional
        By default those of a new figure.

    Examples
    --------
    >>> G = nx.barbell_graph(5, 0)
    >>> ax = ncd.plot_communities(G, [set(range(5)), set(range(5, 10))], names=["left", "right"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['left: 5 nodes', 'right: 5 nodes']
    """
    graph, adjacency = read_plot_graph(G, weight)
    partition, node_count = read_partition(G, graph, communities, names, colors), len(graph)
    is_small = node_count <= MAX_LABELLED_NODES
    if labels is None:
        labels = {node: node for node in graph} if is_small else {}
    texts = read_node_labels(labels, G)
    opacities = np.ones(node_count)
    if confidence is not None:
        opacities = _read_confidence(confidence, G, graph.nodes, partition)
    if pos is None:
        positions, spacing = compute_layout(adjacency), 1.0
    else:
        positions = read_positions(pos, G, graph.nodes)
        spacing = (np.ptp(positions, axis=0).max() or 1) / (2.5 * np.sqrt(node_count))
    all_edges = get_edges(adjacency, graph.is_directed())
    edges = sample_edges(all_edges, _MAX_EDGES)
    has_shapes = node_count <= _MAX_VECTOR_ITEMS
    markers = [get_marker(index) if has_shapes else "o" for index in partition.indices]

    width = 5.4 if node_count <= 40 else 7.4 if is_small else 6.4
    extent = np.ptp(positions, axis=0) + spacing
    legend_height = 1.2 + 0.18 * len(partition.get_largest(MAX_LEGEND_COMMUNITIES))
    height = max(width * np.clip(extent[1] / extent[0], 0.6, 1) + 0.3, legend_height)
    ax = get_or_create_axes(ax, width + 1.5, height)
    legend_entries = [
        (make_marker_handle("o", str(1 - 0.8 * value)), f"confidence {value:g}")
        for value in ((1, 0.5) if confidence is not None else ())
    ]
    add_community_legend(ax, partition, edges, markers, legend_entries)
    add_caption(ax, all_edges, edges, partition)
    points_per_unit = _fit_limits(ax, positions, spacing)

    degrees = compute_absolute_degrees(adjacency)
    mean_diameter = np.clip(spacing * points_per_unit * (0.33 if is_small else 0.95), 1.3, 11)
    diameters = mean_diameter * np.minimum(
        0.6 + 0.4 * np.sqrt(degrees / (degrees.mean() or 1)), 1.8
    )
    radii = diameters / 2 / points_per_unit
    has_arrows = graph.is_directed() and len(edges.weights) <= _MAX_ARROWS
    _draw_edges(ax, edges, positions, partition, radii if has_arrows else None)
    _draw_nodes(ax, positions, partition, markers, diameters, opacities)
    layer = LabelLayer(ax, points_per_unit)
    if not is_small:
        _label_communities(layer, positions, partition)
    indices = np.array([graph.index[node] for node in texts if node in graph], int)
    marker_boxes = make_boxes(positions[indices], radii[indices, None])
    font_size = float(
        np.clip(0.24 * spacing * points_per_unit, 6.5, 9 if node_count <= 40 else 7.5)
    )
    for index in indices[np.lexsort((indices, -degrees[indices]))]:
        text = format_label(texts[graph.nodes[index]])
        layer.add_beside(text, font_size, positions[index], radii[index], marker_boxes)
    return ax


def _read_confidence(
    confidence: Any, G: AnyGraph, nodes: Sequence[Node], partition: Partition
) -> Array:
    """Return the probability of each node's own community."""
    values, count = read_node_values("confidence", confidence, G, nodes), len(partition.sizes)
    for index, (node, value) in enumerate(zip(nodes, values, strict=True)):
        if isinstance(value, tuple | list | np.ndarray) and len(value) == count:
            values[index] = value[partition.labels[index]]
        if not (isinstance(values[index], numbers.Real) and 0 <= values[index] <= 1):
            raise ValueError(
                f"confidence must be a number from 0 to 1, or {count} of them, but for {node!r} "
                f"it is {value!r}"
            )
    return np.array(values, float)


def _fit_limits(ax: Axes, positions: Array, spacing: float) -> float:
    """Set equal-aspect limits that fill `ax` and contain `positions`. Return points per unit."""
    size, extent = measure_axes(ax), np.ptp(positions, axis=0) + spacing
    margins = np.minimum((44, 14), 0.2 * size)  # for the labels of the outermost nodes
    points_per_unit = float(((size - margins) / extent).min())
    center = positions.min(axis=0) + np.ptp(positions, axis=0) / 2
    x0, y0, x1, y1 = make_boxes(center, size / 2 / points_per_unit)
    ax.set(xlim=(x0, x1), ylim=(y0, y1), aspect="equal")
    return points_per_unit


def _draw_edges(
    ax: Axes, edges: EdgeSample, positions: Array, partition: Partition, radii: Array | None
) -> None:
    """Draw edges within a community in its colour. `radii` of the nodes adds arrowheads."""
    count, is_negative = len(edges.weights), edges.weights < 0
    source_labels = partition.labels[edges.sources]
    colors = partition.colors[source_labels] * 0.85
    colors[source_labels != partition.labels[edges.targets]] = to_rgba("#777777")
    colors[is_negative] = to_rgba(NEGATIVE_EDGE_COLOR)
    colors[:, 3] = alpha = np.clip(11 / np.sqrt(count + 1), 0.06, 0.6)
    widths = edges.scale_widths(0.8 if count <= 500 else 0.45)
    starts, ends = positions[edges.sources], positions[edges.targets]
    segments: Any = np.stack([starts, ends], axis=1)
    rasterized = count > _MAX_VECTOR_ITEMS
    lines = LineCollection(segments[~is_negative], colors=colors[~is_negative], zorder=1)
    lines.set(linewidth=widths[~is_negative], rasterized=rasterized)
    ax.add_collection(lines, autolim=False)
    style = {"alpha": 0.7 * alpha, "rasterized": rasterized, "zorder": 0.9}
    draw_negative_edges(ax, segments[is_negative], widths[is_negative], **style)
    if radii is not None and count:
        directions = np.sign((ends - starts) @ np.array([1, 1j]))
        shape = np.array([0, 1 + 0.35j, 1 - 0.35j]) * 0.7 * radii.max()
        corners = -directions[:, None] * (radii[edges.targets, None] + shape)
        heads: Any = ends[:, None] + np.stack([corners.real, corners.imag], axis=2)
        ax.add_collection(PolyCollection(heads, color=colors, linewidth=0), autolim=False)


def _draw_nodes(
    ax: Axes,
    positions: Array,
    partition: Partition,
    markers: Sequence[str],
    diameters: Array,
    opacities: Array,
) -> None:
    # A random order keeps one community from covering another that it is mixed with.
    order = np.random.default_rng(0).permutation(len(positions))
    labels = partition.labels[order]
    fills = 1 - opacities[order, None] * (1 - partition.colors[labels, :3])
    x, y = positions[order].T
    nodes = ax.scatter(x, y, diameters[order] ** 2, fills, linewidths=0, zorder=3)
    if len(positions) > _MAX_VECTOR_ITEMS:
        nodes.set_rasterized(True)
        return
    styles = {marker: MarkerStyle(marker) for marker in set(markers)}
    paths = {
        marker: style.get_path().transformed(
            style.get_transform() + Affine2D().scale(0.85 if marker in "sD" else 1)
        )
        for marker, style in styles.items()
    }
    nodes.set_paths([paths[markers[label]] for label in labels])
    nodes.set(edgecolor="#333333", linewidth=min(0.5, diameters.max() / 30))


def _label_communities(layer: LabelLayer, positions: Array, partition: Partition) -> None:
    """Write each large community's name at its median, if its nodes predominate there."""
    for index in partition.get_largest(MAX_LEGEND_COMMUNITIES):
        is_member = partition.labels == index
        center = np.median(positions[is_member], axis=0)
        count = max(partition.sizes[index] // 5, 1)
        nearest = np.argpartition(np.hypot(*(positions - center).T), count - 1)[:count]
        if is_member[nearest].mean() >= (1 + is_member.mean()) / 2:
            box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "#555555", "lw": 0.4}
            offsets = np.array([(0, 0), (0, 1), (0, -1)]) * 15 / layer.points_per_unit
            layer.add(partition.names[index], 8, center + offsets, bbox=box | {"alpha": 0.9})
