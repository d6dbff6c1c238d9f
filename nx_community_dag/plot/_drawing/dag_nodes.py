"""The boxes or dots of a DAG's nodes, and the titles of its tiers or times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import FancyBboxPatch, Patch

from ...runtime.types import Array
from .dag_edges import HIGHLIGHT_COLOR
from .dag_geometry import Geometry
from .labels import PLAIN_TEXT, LabelLayer, make_boxes

FONT_SIZE, HEADER_HEIGHT = 10, 20  # points
_MAX_LABELLED_DOTS, _MAX_LABELLED_HIGHLIGHTS = 30, 300
_BOX_STYLE: frozendict[str, Any] = frozendict(
    facecolor="#F1F3F5", edgecolor="#444444", linewidth=0.7, zorder=3
)
_NO_STAGE_STYLE: frozendict[str, Any] = frozendict(facecolor="white", linestyle=":")
_HIGHLIGHT_STYLE: frozendict[str, Any] = frozendict(
    facecolor=HIGHLIGHT_COLOR, edgecolor="black", linewidth=1.6
)


def make_node_legend_entries(collinear_count: int, lacks_stage: bool) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    if lacks_stage:
        entries.append((Patch(**_BOX_STYLE | _NO_STAGE_STYLE), "no tier"))
    if collinear_count:
        entries.append((Patch(**_BOX_STYLE), "[A] collinear group"))
    return entries


def draw_boxes(
    ax: Axes,
    geometry: Geometry,
    texts: Sequence[str],
    lacks_stage: Array,
    is_highlighted: Array,
    scale: float,
) -> None:
    shape = f"round,pad=0,rounding_size={4 * scale}"
    for index, (center, half_size) in enumerate(zip(*geometry[:2], strict=True)):
        style: dict[str, Any] = dict(_BOX_STYLE)
        style |= _NO_STAGE_STYLE if lacks_stage[index] else {}
        style |= _HIGHLIGHT_STYLE if is_highlighted[index] else {}
        (x, y), (width, height) = center, 2 * half_size
        ax.add_artist(FancyBboxPatch(center - half_size, width, height, shape, **style))
        alignment = {"ha": "center", "va": "center", "zorder": 4, **PLAIN_TEXT}
        ax.text(x, y, texts[index], size=FONT_SIZE * scale, **alignment)


def draw_dots(
    layer: LabelLayer,
    geometry: Geometry,
    texts: Sequence[str],
    degrees: Array,
    is_highlighted: Array,
) -> None:
    """Draw nodes as dots, and label the highlighted ones and those of highest degree."""
    centers, radius = geometry.centers, geometry.half_sizes.max()
    layer.ax.scatter(centers[:, 0], centers[:, 1], (2 * radius) ** 2, "#333333", lw=0, zorder=3)
    order = np.lexsort((-degrees, ~is_highlighted))
    candidates = order[: _MAX_LABELLED_DOTS + min(is_highlighted.sum(), _MAX_LABELLED_HIGHLIGHTS)]
    markers = make_boxes(centers[candidates], np.array(radius + 2))
    is_marked = is_highlighted.copy()
    for index in candidates:
        is_marked[index] |= layer.add_beside(texts[index], 8, centers[index], radius + 2, markers)
    fills = np.where(is_highlighted[is_marked], HIGHLIGHT_COLOR, "white").tolist()
    x, y = centers[is_marked].T
    layer.ax.scatter(x, y, (2 * radius + 3) ** 2, fills, edgecolors="black", zorder=3)


def draw_stages(
    layer: LabelLayer, geometry: Geometry, stages: Array, names: Mapping[float, str]
) -> None:
    """Draw a title and a rule above the columns of each tier or time."""
    boxes = make_boxes(geometry.centers, geometry.half_sizes)
    top = min([boxes[:, 1].min(), *(curve[:, 1].min() for curve in geometry.curves)])
    y = max(top - 8, HEADER_HEIGHT - 4)
    for stage, name in sorted(names.items()):
        left, right = boxes[stages == stage, 0].min(), boxes[stages == stage, 2].max()
        layer.ax.plot([left, right], [y, y], color="#444444", linewidth=0.8)
        offsets = np.array([(0, 0), (6, 0), (-6, 0), (12, 0), (-12, 0)])
        layer.add(
            name, 9, np.add(offsets, ((left + right) / 2, y - 8)), style="italic", color="#333333"
        )
