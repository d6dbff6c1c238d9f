"""Plain-text labels, and their positions without overlap."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.patheffects import withStroke
lazy from matplotlib.textpath import text_to_path

from ...runtime.types import Array

PLAIN_TEXT: frozendict[str, Any] = frozendict(parse_math=False, usetex=False)
MAX_LABELLED_NODES = 150
_MAX_LABEL_LENGTH = 30
_DIRECTIONS = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)])


def format_label(value: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Return `value` as one line, with an ellipsis in the middle if it exceeds `max_length`."""
    text, half = " ".join(str(value).split()), max_length // 2
    return text if len(text) <= max_length else f"{text[: half - 1]}…{text[-half:]}"


def measure_text(text: str, font_size: float) -> Array:
    """Return the width and height of `text` in points."""
    font, lines = FontProperties(size=font_size), text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return np.array([width, 1.2 * font_size * len(lines)])


def count_overlaps(boxes: Array, others: Array) -> Array:
    """Return how many of `others` each of `boxes` overlaps. A row is (x0, y0, x1, y1)."""
    overlaps = (boxes[:, None, :2] < others[:, 2:]) & (others[:, :2] < boxes[:, None, 2:])
    return np.asarray(overlaps.all(axis=2).sum(axis=1))


def make_boxes(centers: Array, half_sizes: Array) -> Array:
    """Return an (x0, y0, x1, y1) row for each of `centers`."""
    return np.hstack([centers - half_sizes, centers + half_sizes])


class LabelLayer:
    """Adds labels inside the limits of `ax` that overlap neither each other nor `obstacles`."""

    def __init__(self, ax: Axes, points_per_unit: float, obstacles: Array | None = None) -> None:
        self.ax, self.points_per_unit = ax, points_per_unit
        self.occupied = np.empty((0, 4)) if obstacles is None else obstacles
        self.limits = np.sort([ax.get_xlim(), ax.get_ylim()]).T

    def add_beside(
        self, text: str, font_size: float, point: Array, radius: float, markers: Array
    ) -> bool:
        """Add `text` next to the marker at `point`, over the fewest of the boxes `markers`."""
        half_size = self._get_half_size(text, font_size, 0.5)
        offsets = _DIRECTIONS * (half_size + radius / np.hypot(*_DIRECTIONS.T)[:, None])
        costs = count_overlaps(make_boxes(point + offsets, 0.9 * half_size), markers)
        return self.add(text, font_size, point + offsets[np.argsort(costs, kind="stable")])

    def add(self, text: str, font_size: float, centers: Array, **style: Any) -> bool:
        """Add `text` at the first free one of `centers`, and return whether there was one."""
        padding = 0.35 * font_size if "bbox" in style else 0.5
        boxes = make_boxes(centers, self._get_half_size(text, font_size, padding))
        is_free = count_overlaps(boxes, self.occupied) == 0
        is_free &= ((boxes[:, :2] >= self.limits[0]) & (boxes[:, 2:] <= self.limits[1])).all(axis=1)
        if not is_free.any():
            return False
        index = is_free.argmax()
        self.occupied = np.vstack([self.occupied, boxes[index]])
        style = {"ha": "center", "va": "center", "in_layout": False, "zorder": 5, **style}
        if "bbox" not in style:
            style["path_effects"] = [withStroke(linewidth=1.8, foreground="white")]
        x, y = centers[index]
        self.ax.text(x, y, text, size=font_size, **PLAIN_TEXT, **style)
        return True

    def _get_half_size(self, text: str, font_size: float, padding: float) -> Array:
        # Hinting makes rendered text up to 6% wider than its outline.
        return (measure_text(text, font_size) * (0.53, 0.5) + padding) / self.points_per_unit
