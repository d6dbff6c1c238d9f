"""The positions of a DAG's nodes and the curves of its edges, in points with y downwards."""

from typing import NamedTuple

import numpy as np

from ...runtime.types import Array
from .labels import count_overlaps, make_boxes
from .layers import LayeredLayout, compute_layered_layout

# Lengths in points, before the drawing is scaled to fit its axes.
MARK_SIZE = 7.0
_ROW_HEIGHT, _ROW_GAP, _COLUMN_GAP, _TAIL_SPACING, _LOOP_HEIGHT = 29.0, 11.0, 38.0, 3.0, 15.0
_MIN_GIVEN_SIZE = (330.0, 230.0)
_BENDS = (0, 0.12, -0.12, 0.25, -0.25, 0.4, -0.4, 0.6, -0.6, 0.9, -0.9)


class Geometry(NamedTuple):
    """A drawing of width and height `size`."""

    centers: Array  # (n, 2)
    half_sizes: Array  # (n, 2)
    curves: list[Array]  # from each edge's source to its target
    size: Array

    def transform(self, scale: float, offset: Array) -> Geometry:
        """Return the drawing scaled by `scale`, then moved by `offset`."""
        curves = [curve * scale + offset for curve in self.curves]
        return Geometry(
            self.centers * scale + offset, self.half_sizes * scale, curves, self.size * scale
        )


def compute_layered_geometry(
    pairs: Array,
    has_mark: Array,
    columns: Array,
    box_sizes: Array,
    label_size: Array,
    *,
    pack: bool,
) -> Geometry:
    """Return boxes of at least `box_sizes` in `columns`, and curves that pass between the boxes.

    `has_mark` is (m, 2), like `pairs`. `label_size` is the space that an edge label needs.
    """
    node_count, is_loop = len(columns), pairs[:, 0] == pairs[:, 1]
    # Each end of an edge has a port on a side of its node: 2 * node on the left, + 1 on the right.
    sides = 2 * pairs + (columns[pairs] < columns[pairs[:, ::-1]])
    tail_counts = np.bincount(sides[~has_mark], minlength=2 * node_count)
    tail_spacings = np.minimum(_TAIL_SPACING, 30 / np.maximum(tail_counts[sides], 1))
    spacings = np.where(has_mark, MARK_SIZE, tail_spacings) * ~is_loop[:, None]
    side_lengths = np.bincount(sides.ravel(), spacings.ravel(), 2 * node_count)
    heights = np.maximum(side_lengths.reshape(-1, 2).max(axis=1) + 3, box_sizes[:, 1])
    widths, rows = box_sizes[:, 0], heights + _ROW_GAP
    rows[pairs[is_loop, 0]] += 2 * _LOOP_HEIGHT - 8
    layout = compute_layered_layout(pairs, columns, rows / _ROW_HEIGHT, dummies=True, pack=pack)
    row_height = _ROW_HEIGHT + 1.5 * label_size[1]
    column_widths = np.zeros(layout.columns.max() + 1)
    np.maximum.at(column_widths, layout.columns[:node_count], widths)
    gap = _COLUMN_GAP + min(1.5 * layout.height, 70) + 2.5 * label_size[0]
    x = np.cumsum(column_widths + gap) - gap - column_widths / 2 + 3
    points = np.column_stack([x[layout.columns], layout.y * row_height])
    half_sizes = np.column_stack([widths, heights]) / 2
    port_y = points[pairs, 1] + _assign_ports(layout, sides, spacings)
    curves = []
    for pair, route, end_y, marked in zip(pairs, layout.routes, port_y, has_mark, strict=True):
        if pair[0] == pair[1]:
            curves.append(_make_loop(points[pair[0]], half_sizes[pair[0]], 1))
            continue
        step = 1 if route[0] == pair[0] else -1
        # A curve is level within each column, so it cannot cross a box above or below its own.
        y, reach = points[route, 1], column_widths[layout.columns[route]] / 2
        y[[0, -1]] = end_y[::step]
        reach[[0, -1]] += MARK_SIZE * marked[::step]
        exits = np.column_stack([points[route, 0] + reach, y])
        entries = np.column_stack([points[route, 0] - reach, y])
        start = (points[route[0], 0] + half_sizes[route[0], 0], y[0])
        end = (points[route[-1], 0] - half_sizes[route[-1], 0], y[-1])
        slopes = map(_make_s_curve, exits[:-1], entries[1:], strict=True)
        curves.append(np.vstack([start, *slopes, end])[::step])
    size = np.array([x[-1] + column_widths[-1] / 2 + 3, layout.height * row_height])
    return Geometry(points[:node_count], half_sizes, curves, size)


def _assign_ports(layout: LayeredLayout, sides: Array, spacings: Array) -> Array:
    """Return the (m, 2) vertical offsets of the edges' ends, ordered so that they do not cross."""
    next_nodes = np.array([(route[1], route[-2]) for route in layout.routes], int).reshape(-1, 2)
    next_y = layout.y[np.where(sides % 2, next_nodes[:, :1], next_nodes[:, 1:])]
    order = np.lexsort((next_y.ravel(), sides.ravel()))
    sorted_sides, sorted_spacings = sides.ravel()[order], spacings.ravel()[order]
    lengths = np.bincount(sorted_sides, sorted_spacings)
    offsets = np.empty(len(order))
    side_centers = np.cumsum(lengths) - lengths / 2
    offsets[order] = np.cumsum(sorted_spacings) - sorted_spacings / 2 - side_centers[sorted_sides]
    return offsets.reshape(-1, 2)


def compute_given_geometry(
    pairs: Array, positions: Array, box_sizes: Array, label_size: Array
) -> Geometry | None:
    """Return boxes at `positions`, stretched until they are apart; None if two coincide."""
    positions = _normalize_positions(positions)
    first, second = np.triu_indices(len(positions), 1)
    distances = np.abs(positions[first] - positions[second])
    if not distances.any(axis=1).all():
        return None
    required = (box_sizes[first] + box_sizes[second]) / 2 + 3 * MARK_SIZE + label_size
    # For each aspect ratio, a pair needs to be apart along only one axis.
    shapes = np.array(_MIN_GIVEN_SIZE) * np.array([(1, 1), (1.5, 1), (2.2, 1), (1, 1.5)])
    factors = [1 / (distances * shape / required).max(axis=1).min(initial=1) for shape in shapes]
    extents = shapes * np.array(factors)[:, None]
    extent = extents[extents.prod(axis=1).argmin()] * (np.ptp(positions, axis=0) > 0)
    margin = box_sizes.max(axis=0) / 2 + (10, 2 * _LOOP_HEIGHT)
    centers = margin + positions * extent
    return _route_edges(pairs, centers, box_sizes / 2, extent + 2 * margin, 1, avoid=True)


def compute_dot_geometry(pairs: Array, positions: Array, size: Array) -> Geometry:
    """Return dots at `positions`, stretched to fill `size`, and straight edges."""
    margin = np.minimum(14, size / 4)
    centers = margin + _normalize_positions(positions) * (size - 2 * margin)
    radius = np.clip(0.1 * np.sqrt(size.prod() / len(centers)), 1, 3)
    return _route_edges(pairs, centers, np.full(centers.shape, radius), size, 0.5, avoid=False)


def _normalize_positions(positions: Array) -> Array:
    """Return `positions` scaled to the unit square. A constant coordinate becomes 0.5."""
    extent, offsets = np.ptp(positions, axis=0), positions - positions.min(axis=0)
    return np.asarray(np.divide(offsets, extent, out=np.full(offsets.shape, 0.5), where=extent > 0))


def _route_edges(
    pairs: Array, centers: Array, half_sizes: Array, size: Array, scale: float, *, avoid: bool
) -> Geometry:
    """Return curves between given boxes. With `avoid`, an edge bends around the other boxes."""
    boxes, arcs = make_boxes(centers, half_sizes + scale), set(map(tuple, pairs.tolist()))
    t = np.linspace(0, 1, 200)[:, None]
    curves = []
    for source, target in pairs.tolist():
        if source == target:
            curves.append(_make_loop(centers[source], half_sizes[source], scale))
            continue
        start, chord = centers[source], centers[target] - centers[source]
        others = np.delete(boxes, [source, target], axis=0) if avoid else boxes[:0]
        candidates = []
        # Opposite arcs bend to opposite sides.
        for bend in [b for b in _BENDS if b > 0] if (target, source) in arcs else _BENDS:
            curve = start + t * chord + 2 * t * (1 - t) * bend * chord[::-1] * (1, -1)
            cost = _count_points_inside(curve, others + np.array([-2, -2, 2, 2])).sum()
            cost += np.count_nonzero((curve < 0) | (curve > size))
            candidates.append((cost, curve))
            if not cost:
                break
        curve = min(candidates, key=lambda candidate: candidate[0])[1]
        visible = curve[_count_points_inside(curve, boxes[[source, target]]) == 0]
        curve = visible if len(visible) > 1 else curve
        curves.append(curve[np.linspace(0, len(curve) - 1, 20).round().astype(int)])
    return Geometry(centers, half_sizes, curves, size)


def _count_points_inside(points: Array, boxes: Array) -> Array:
    return count_overlaps(np.hstack([points, points]), boxes)


def _make_loop(center: Array, half_size: Array, scale: float) -> Array:
    """Return a self-loop on the top of a box."""
    angles = np.linspace(-0.25, 1.25, 24) * np.pi
    circle = np.column_stack([np.cos(angles), -np.sin(angles) - np.sqrt(0.5)])
    return np.asarray(center - (0, half_size[1]) + circle * scale * _LOOP_HEIGHT / 1.75)


def _make_s_curve(start: Array, end: Array) -> Array:
    """Return a cubic Bézier curve that is horizontal at both ends."""
    t = np.linspace(0, 1, 20)
    x, y = t * (1.2 - 0.6 * t + 0.4 * t * t), t * t * (3 - 2 * t)
    return np.asarray(start + np.column_stack([x, y]) * (end - start))
