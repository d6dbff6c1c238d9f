"""The lines, end marks, labels and legend entries of a DAG's edges."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.lines import Line2D

from ...dag.export import Edge, Strengths
from ...runtime.types import Array
from .canvas import NEGATIVE_COLOR, POSITIVE_COLOR
from .dag_geometry import MARK_SIZE
from .labels import LabelLayer

UNSIGNED_COLOR, NOT_SIGNIFICANT_COLOR, HIGHLIGHT_COLOR = "#6E6E6E", "#A8A8A8", "#FFE873"
_DASHED, _DOTTED = (0, (3.2, 1.6)), (0, (1, 1.8))
_NOT_SIGNIFICANT_WIDTH = 1.0
_CIRCLE = 0.42 * (1 + np.exp(1j * np.linspace(0, 2 * np.pi, 20)))
# Complex outlines in units of MARK_SIZE, with the node at 0 and the edge along the real axis.
_MARK_OUTLINES = frozendict(arrow=np.array([0, 1 + 0.45j, 1 - 0.45j]), circle=_CIRCLE)


class EdgeStyles(NamedTuple):
    """What determines the appearance of each of `edges`."""

    edges: Sequence[Edge]
    strengths: Strengths
    is_significant: Array
    significance_label: str

    def get_colors(self) -> list[str]:
        """Return each edge's colour."""
        signs = np.nan_to_num(self.strengths.values) * self.strengths.is_signed
        conditions = [~self.is_significant, signs > 0, signs < 0]
        choices = [NOT_SIGNIFICANT_COLOR, POSITIVE_COLOR, NEGATIVE_COLOR]
        return list(map(str, np.select(conditions, choices, UNSIGNED_COLOR)))

    def get_widths(self) -> Array:
        """Return each edge's line width at scale 1."""
        widths = _get_line_width(self.strengths.values / self.strengths.max_magnitude)
        return np.where(self.is_significant, widths, _NOT_SIGNIFICANT_WIDTH)

    def get_line_styles(self) -> list[Any]:
        """Return each edge's dash pattern."""
        return [
            _DOTTED if not is_significant else _DASHED if _is_undirected(edge) else "solid"
            for edge, is_significant in zip(self.edges, self.is_significant, strict=True)
        ]

    def make_legend_entries(self, scale: float) -> list[tuple[Artist, str]]:
        """Return an entry for each style that some edge has."""
        colors, marks = set(self.get_colors()), {m for edge in self.edges for m in edge.marks}
        has_weights = not np.isnan(self.strengths.values[self.is_significant]).all()
        dotted = {"color": NOT_SIGNIFICANT_COLOR, "linestyle": _DOTTED}
        circle = {"marker": "o", "mfc": "white", "markevery": [0], "markersize": 5}
        entries: list[tuple[bool, str, Mapping[str, Any]]] = [
            (POSITIVE_COLOR in colors, "positive", {"color": POSITIVE_COLOR}),
            (NEGATIVE_COLOR in colors, "negative", {"color": NEGATIVE_COLOR}),
            (has_weights and UNSIGNED_COLOR in colors, "no sign", {"color": UNSIGNED_COLOR}),
            (any(map(_is_undirected, self.edges)), "not oriented", {"linestyle": _DASHED}),
            (NOT_SIGNIFICANT_COLOR in colors, self.significance_label, dotted),
            ("circle" in marks, "arrowhead or tail", circle),
        ]
        for fraction in (1, 0.25):
            label = f"{self.strengths.label} ±{fraction * self.strengths.max_magnitude:.2g}"
            entries.append((has_weights, label, {"linewidth": _get_line_width(fraction) * scale}))
        return [
            (Line2D([], [], **{"color": "#333333", **style}), label)
            for is_used, label, style in entries
            if is_used
        ]


def _is_undirected(edge: Edge) -> bool:
    return edge.marks == ("tail", "tail") and not edge.has_marks


def _get_line_width(fraction: Any) -> Any:
    return 0.7 + 2.1 * np.nan_to_num(np.abs(fraction), nan=0.2)


def draw_edges(
    ax: Axes, styles: EdgeStyles, curves: Sequence[Array], is_highlighted: Array, scale: float
) -> None:
    """Draw the lines and their end marks."""
    colors, widths, mark_size = styles.get_colors(), styles.get_widths() * scale, MARK_SIZE * scale
    lines, outlines, mark_colors, mark_fills = [], [], [], []
    for edge, curve, color in zip(styles.edges, curves, colors, strict=True):
        points = curve @ np.array([1, 1j])
        for mark in edge.marks:
            if mark != "tail":
                tip, points = points[0], _trim_curve(points, 0.84 * mark_size)
                outlines.append(tip + np.sign(points[0] - tip) * mark_size * _MARK_OUTLINES[mark])
                mark_colors.append(color)
                mark_fills.append(color if mark == "arrow" else "white")
            points = points[::-1]
        lines.append(np.column_stack([points.real, points.imag]))
    if is_highlighted.any():
        halos = LineCollection(list(compress(curves, is_highlighted)))
        halos.set(color=HIGHLIGHT_COLOR, linewidth=widths[is_highlighted] + 6 * scale, zorder=0.9)
        ax.add_collection(halos, autolim=False)
    if lines:
        collection = LineCollection(lines, colors=colors, linewidths=widths, zorder=1)
        alpha = float(np.clip(18 / np.sqrt(len(lines)), 0.15, 1))
        collection.set(linestyle=styles.get_line_styles(), alpha=alpha)
        ax.add_collection(collection, autolim=False)
    if outlines:
        marks = PolyCollection([np.column_stack([z.real, z.imag]) for z in outlines], zorder=2)
        line_widths = [scale * (fill == "white") for fill in mark_fills]
        marks.set(facecolor=mark_fills, edgecolor=mark_colors, linewidth=line_widths)
        ax.add_collection(marks, autolim=False)


def _get_arc_lengths(points: Array) -> Array:
    return np.cumulative_sum(np.abs(np.diff(points)), include_initial=True)


def _trim_curve(points: Array, length: float) -> Array:
    """Return the complex polyline `points` without its first `length`, or at most half of it."""
    arc_lengths = _get_arc_lengths(points)
    length = min(length, arc_lengths[-1] / 2)
    return np.append(np.interp(length, arc_lengths, points), points[arc_lengths > length])


def label_edges(
    layer: LabelLayer,
    curves: Sequence[Array],
    is_loop: Array,
    texts: Mapping[int, str],
    font_size: float,
) -> int:
    """Write each text on its edge, away from other edges. Return how many found no space."""
    fractions = 0.5 + np.linspace(-0.42, 0.42, 29)
    samples = []
    for curve in curves:
        arc_lengths = _get_arc_lengths(points := curve @ np.array([1, 1j]))
        samples.append(np.interp(fractions * arc_lengths[-1], arc_lengths, points))
    all_samples, omitted_count = np.array(samples), 0
    all_samples[is_loop] -= 0.8j * font_size  # a label would hide the whole loop
    # Short edges have the fewest candidate positions, so they choose first.
    for index in sorted(
        texts, key=lambda index: abs(all_samples[index][-1] - all_samples[index][0])
    ):
        offsets = all_samples[index][:, None] - np.delete(all_samples, index, axis=0).ravel()
        clearances = np.hypot(offsets.real / 2, offsets.imag).min(axis=1, initial=font_size)
        costs = np.abs(fractions - 0.5) - 2 * clearances / font_size
        candidates = all_samples[index][np.argsort(costs)]
        centers = np.column_stack([candidates.real, candidates.imag])
        # Without an outline, a dash of the edge would read as a minus sign.
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "#BBBBBB", "lw": 0.5}
        omitted_count += not layer.add(texts[index], font_size, centers, bbox=box)
    return omitted_count
