"""The graph, the partition and the community styles that the community plots draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.colors import is_color_like, to_rgba_array
lazy from matplotlib.lines import Line2D
lazy from scipy.cluster.hierarchy import leaves_list, linkage

from ...graph.compact import Adjacency, CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.layout import get_community_color
from ...graph.partition import Communities, read_groups, read_node_attribute, to_labels
from ...runtime.labels import group_by_label, is_labelled, read_mapping
from ...runtime.types import Array
from ...runtime.validation import check_ordered, format_items
from .canvas import MARKERS, add_legend, check_matplotlib
from .labels import format_label

MAX_LEGEND_COMMUNITIES = 20
NEGATIVE_EDGE_COLOR = "#B2182B"
_NEGATIVE_EDGE_STYLE = (0, (2.5, 1.5))
_MAX_CLUSTERED_BLOCKS = 300


class Partition(NamedTuple):
    """A partition with a name and a colour for each community, empty ones included."""

    labels: Array
    sizes: Array
    indices: Sequence[int]  # select each community's default colour and marker
    names: list[str]
    colors: Array  # (k, 4)

    def get_largest(self, count: int) -> Array:
        """Return the indices of at most `count` non-empty communities, by decreasing size."""
        return np.argsort(-self.sizes, kind="stable")[: min(count, np.count_nonzero(self.sizes))]


class EdgeSample(NamedTuple):
    """Edges in random order, without self-loops."""

    sources: Array
    targets: Array
    weights: Array

    def scale_widths(self, width: float) -> Array:
        """Return line widths that grow with the root of the weight, `width` at the mean."""
        roots = np.sqrt(np.abs(self.weights))
        return width * np.clip(roots / (roots.mean() if len(roots) else 1), 0.4, 3)


def read_plot_graph(G: AnyGraph, weight: str | None) -> tuple[CompactGraph, Adjacency]:
    """Return a snapshot of `G`, which must have nodes, and its signed adjacency."""
    check_matplotlib()
    graph, adjacency = read_graph(G, weight, signed=True)
    if not len(graph):
        raise ValueError("G has no nodes to draw")
    return graph, adjacency


def read_partition(
    G: AnyGraph, graph: CompactGraph, communities: Communities, names: Any, colors: Any
) -> Partition:
    """Return `communities` with their styles. A partition by labels is named by those labels."""
    if isinstance(communities, str):
        communities = read_node_attribute(G, communities)
    labels, count = to_labels(graph.index, read_groups(communities))
    keys: Sequence[Any] = range(count)
    indices = keys
    if is_labelled(communities):
        keys = list(group_by_label("communities", communities))
        # Labels from `get_labels` keep the colours of the partition that they came from.
        if all(isinstance(key, int | np.integer) and key >= 0 for key in keys):
            indices = keys
    all_names = _override_defaults("names", names, keys, keys)
    all_colors = _override_defaults("colors", colors, keys, list(map(get_community_color, indices)))
    if colors is not None and (invalid := [c for c in all_colors if not is_color_like(c)]):
        raise ValueError(f"colors contains {format_items(invalid)}, which are not colours")
    sizes = np.bincount(labels, minlength=count)
    texts = list(map(format_label, all_names))
    return Partition(labels, sizes, indices, texts, to_rgba_array(all_colors))


def _override_defaults(
    name: str, value: Any, keys: Sequence[Any], defaults: Sequence[Any]
) -> list[Any]:
    """Return a value for each community, from a sequence or from a mapping by `keys`."""
    if value is None:
        return list(defaults)
    if is_labelled(value):
        mapping, valid_keys = read_mapping(name, value), set(keys)
        if unknown := [key for key in mapping if key not in valid_keys]:
            raise ValueError(
                f"{name} has the keys {format_items(unknown)}, but the communities are "
                f"{format_items(keys)}"
            )
        return [mapping.get(key, default) for key, default in zip(keys, defaults, strict=True)]
    if isinstance(value, str):
        raise TypeError(f"{name} must be a list or a mapping, not the string {value!r}")
    check_ordered(name, value)
    if len(values := list(value)) < len(keys):
        raise ValueError(f"{name} has {len(values)} items for {len(keys)} communities")
    return values[: len(keys)]


def get_edges(adjacency: Adjacency, directed: bool) -> tuple[Array, Array, Array]:
    """Return the sources, targets and weights of the edges, without loops and zero weights."""
    rows, columns, weights = adjacency.get_row_indices(), adjacency.indices, adjacency.get_weights()
    is_edge = (rows != columns if directed else rows < columns) & (weights != 0)
    return rows[is_edge], columns[is_edge], weights[is_edge]


def sample_edges(edges: tuple[Array, Array, Array], max_count: int) -> EdgeSample:
    """Return a uniform sample of at most `max_count` of `edges`, the same on every call."""
    sources, targets, weights = edges
    indices = np.random.default_rng(0).choice(len(weights), min(len(weights), max_count), False)
    return EdgeSample(sources[indices], targets[indices], weights[indices])


def add_caption(
    ax: Axes, edges: tuple[Array, Array, Array], sample: EdgeSample, partition: Partition
) -> None:
    """State the fraction of `edges` within communities, and how many edges are drawn."""
    (sources, targets, weights), labels, sizes = edges, partition.labels, partition.sizes
    lines = []
    if (is_positive := weights > 0).any():
        observed = np.mean(labels[sources[is_positive]] == labels[targets[is_positive]])
        expected = (sizes * (sizes - 1)).sum() / (len(labels) * (len(labels) - 1))
        kind = "edges" if is_positive.all() else "positive edges"
        lines.append(
            f"{observed:.0%} of {kind} are within communities ({expected:.0%} if shuffled)"
        )
    if len(sample.weights) < len(weights):
        lines.append(f"{len(sample.weights):,} of {len(weights):,} edges drawn")
    ax.set_xlabel("\n".join(lines), size=8, color="#444444")
    ax.set(xticks=[], yticks=[], frame_on=False)


def compute_absolute_degrees(adjacency: Adjacency) -> Array:
    """Return each node's sum of absolute weights, in its row and in its column."""
    matrix = abs(adjacency.to_scipy())
    return np.asarray(matrix.sum(axis=0) + matrix.sum(axis=1))


def sum_blocks(matrix: sp.csr_array, labels: Array) -> sp.csr_array:
    """Return the symmetric matrix of the positive weight between each pair of labels."""
    membership = sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    totals = membership.T @ (matrix.maximum(0) @ membership)
    return sp.csr_array(totals + totals.T)


def order_blocks(profiles: sp.csr_array, sizes: Array) -> Array:
    """Return an order of the rows of `profiles` in which similar rows are adjacent.

    It is the optimal leaf order of average linkage under the Hellinger distance. The blocks beyond
    the `_MAX_CLUSTERED_BLOCKS` largest, and those without edges, follow by decreasing size.
    """
    has_edges = profiles.sum(axis=1) > 0
    order = np.lexsort((-sizes, ~has_edges))
    count = min(int(has_edges.sum()), _MAX_CLUSTERED_BLOCKS)
    if count > 2:
        rows = profiles[order[:count]]
        roots = sp.csr_array(rows / rows.sum(axis=1)[:, None]).sqrt()
        distances = np.sqrt((1 - (roots @ roots.T).toarray()).clip(min=0))
        tree = linkage(distances[np.triu_indices(count, 1)], "average", optimal_ordering=True)
        leaves = leaves_list(tree)
        order[:count] = order[leaves if leaves[0] < leaves[-1] else leaves[::-1]]
    return order


def draw_negative_edges(ax: Axes, curves: Any, widths: Array, **style: Any) -> None:
    """Draw `curves`, if there are any, as dashed red lines."""
    if len(curves):
        lines = LineCollection(curves, color=NEGATIVE_EDGE_COLOR, linewidths=widths, **style)
        lines.set_linestyle(_NEGATIVE_EDGE_STYLE)
        ax.add_collection(lines, autolim=False)


def get_marker(index: int) -> str:
    """Return the marker shape of the community at `index`."""
    return MARKERS[index % len(MARKERS)]


def add_community_legend(
    ax: Axes,
    partition: Partition,
    edges: EdgeSample,
    markers: Sequence[str],
    extra_entries: Sequence[tuple[Artist, str]] = (),
) -> None:
    """List the largest communities in index order, to the right of `ax`."""
    indices = np.sort(partition.get_largest(MAX_LEGEND_COMMUNITIES))
    entries: list[tuple[Artist, str]] = []
    for index in indices:
        size = int(partition.sizes[index])
        label = f"{partition.names[index]}: {size:,} node{'s' * (size > 1)}"
        entries.append((make_marker_handle(markers[index], partition.colors[index]), label))
    if omitted_count := np.count_nonzero(partition.sizes) - len(indices):
        entries.append((Line2D([], [], linestyle=""), f"and {omitted_count:,} more"))
    if (edges.weights < 0).any():
        line = Line2D([], [], color=NEGATIVE_EDGE_COLOR, linestyle=_NEGATIVE_EDGE_STYLE, lw=1)
        entries.append((line, "negative edge"))
    options = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handletextpad": 0.3}
    add_legend(ax, [*entries, *extra_entries], title="community", title_fontsize=9, **options)


def make_marker_handle(marker: str, color: Any) -> Line2D:
    """Return a legend handle that shows one node."""
    return Line2D([], [], marker=marker, color=color, mec="#333333", mew=0.4, linestyle="")
