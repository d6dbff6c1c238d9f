"""Inspection of what a plot drew."""

import itertools

from matplotlib.colors import to_hex


def get_collection(ax, kind):
    (collection,) = (each for each in ax.collections if type(each) is kind)
    return collection


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def get_legend_texts(ax):
    return get_texts(ax.get_legend().get_texts())


def to_hex_colors(colors):
    return [to_hex(color).upper() for color in colors]


def find_overlaps(artists):
    artists[0].figure.draw_without_rendering()
    boxes = [(artist, artist.get_window_extent().padded(-0.5)) for artist in artists]
    return [
        (a, b) for (a, box), (b, other) in itertools.combinations(boxes, 2) if box.overlaps(other)
    ]
