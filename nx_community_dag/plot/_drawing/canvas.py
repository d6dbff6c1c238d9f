"""Figures, axes, legends and ticks."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib import colormaps
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import Colormap, ListedColormap
lazy from matplotlib.ticker import LogLocator, NullFormatter

from ...runtime.types import Array
from .labels import PLAIN_TEXT

# The two signs differ in lightness as well as in hue, so that they stay distinct in grey.
POSITIVE_COLOR, NEGATIVE_COLOR, GRAY = "#0B4A8B", "#EE8A12", "#8C8C8C"
POINTS_PER_INCH = 72
MARKERS = "osD^vP<"  # coprime to the number of colours, so that pairs of the two repeat late


def check_matplotlib() -> None:
    """Raise an `ImportError` that names the extra if Matplotlib is not installed."""
    try:
        importlib.import_module("matplotlib")
    except ImportError as error:
        raise ImportError(
            "plots need Matplotlib, which the extra 'plot' installs: "
            "pip install 'nx-community-dag[plot]'"
        ) from error


def get_or_create_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or the axes of a new figure of `width` by `height` inches."""
    if ax is None:
        return plt.subplots(figsize=(width, height), layout="compressed")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax


def measure_axes(ax: Axes) -> Array:
    """Return the width and height of `ax` in points, after the layout of its figure."""
    figure: Any = ax.get_figure(root=True)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    ax.apply_aspect()
    return np.asarray(ax.get_window_extent().size * POINTS_PER_INCH / figure.dpi)


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> None:
    """Add a legend of (handle, label) entries, with the labels as plain text."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        legend = ax.legend(handles, labels, **{"frameon": False, "fontsize": 8, **options})
        for text in legend.get_texts():
            text.set(**PLAIN_TEXT)


def make_signed_colormap() -> Colormap:
    """Return a diverging map whose negative half is lighter than its positive half, for grey."""
    negative = colormaps["Oranges"](np.linspace(0.42, 0.1, 128))
    return ListedColormap(np.vstack([negative, colormaps["Blues"](np.linspace(0.48, 1, 128))]))


def set_name_ticks(axis: Any, names: Sequence[str], length: float, **style: Any) -> None:
    """Label the positions 0, 1, 2 and so on, or as many as fit on an axis of `length` points."""
    size = float(np.clip(0.8 * length / max(len(names), 1), 5.5, 10))
    step = max(1, int(np.ceil(1.1 * size * len(names) / length)))
    indices = range(0, len(names), step)
    if step > 1:
        axis.set_label_text(f"{axis.get_label_text()} (one in {indices.step} labelled)")
    axis.set_ticks(indices, [names[i] for i in indices], size=size, **PLAIN_TEXT, **style)


def set_decimal_log_ticks(axis: Any) -> None:
    """Label a logarithmic axis in decimals, at 1, 2 and 5 if it spans under three decades."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
