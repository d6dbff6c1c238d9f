"""The kernels of Louvain, Leiden and label propagation.

Each visits a node in three loops: gather the neighbors' labels, sum the weights by label, then
read and clear the sums. A repeated label reads 0 the second time, so no loop has a data-dependent
branch. That is why the best label is kept as a float, which LLVM selects without a branch.
Indices are cast to unsigned types, which Numba does not check for wraparound.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.jit import inline_subroutine, kernel
from ...runtime.random_state import draw_integer
from ...runtime.simd import prefetch
from ...runtime.types import Array

_TOLERANCE = 1e-12  # a smaller relative gain is a tie, or two nodes could swap indefinitely
_TIE_UNIT = 2.0**-51  # tie-break keys perturb a sum in its last digits, by this fraction each
_MAX_CACHED_NODES = 1 << 18  # above this, the arrays by node outgrow a typical CPU cache
NOISE_SIZE = 2048  # of the table of Gumbel variates


class MoveRule(IntEnum):
    """How a node selects its community. All but the first are tie-breaks of label propagation."""

    BEST_GAIN = 0
    KEEP_OR_LARGEST = 1
    KEEP_OR_RANDOM = 2
    RANDOM = 3


class QualityGraph(NamedTuple):
    """A graph on which a community's quality is its internal weight less `scale * out * in`."""

    adjacency: Adjacency  # symmetric
    node_weights: Array  # (n, 2): the out- and in-degree under modularity, 1 under CPM
    scale: float


class Clustering(NamedTuple):
    """A mutable partition."""

    labels: Array  # (n,) int32
    community_weights: Array  # (n, 2): the sum of the node weights in each community


class NeighborWeights(NamedTuple):
    """One thread's buffers."""

    sums: Array  # (n,) the weight from a node to each community; all zero between nodes
    labels: Array  # (n,) uint32: the community of each neighbor
    rng_state: Array


@inline_subroutine
def prefetch_rows(adjacency: Adjacency, nodes: Array, index: int) -> None:
    """Start loading the rows of the nodes that follow `nodes[index]`."""
    if index + 12 < len(nodes):
        prefetch(adjacency.indptr, nodes[np.uint64(index + 12)])
        start = adjacency.indptr[np.uint32(nodes[np.uint64(index + 6)])]
        prefetch(adjacency.indices, start)
        prefetch(adjacency.indices, start + 16)
        if len(adjacency.weights):
            prefetch(adjacency.weights, start)
            prefetch(adjacency.weights, start + 8)


@inline_subroutine
def _prefetch_neighbors(
    adjacency: Adjacency, nodes: Array, index: int, labels: Array, sums: Array, totals: Array
) -> None:
    """As `prefetch_rows`. In a large graph, also load the labels and then what they index."""
    prefetch_rows(adjacency, nodes, index)
    if len(labels) > _MAX_CACHED_NODES and index + 2 < len(nodes):
        node = np.uint32(nodes[np.uint64(index + 2)])
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            prefetch(labels, adjacency.indices[np.uint64(entry)])
        node = np.uint32(nodes[np.uint64(index + 1)])
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            label = labels[np.uint32(adjacency.indices[np.uint64(entry)])]
            prefetch(sums, label)
            prefetch(totals, 2 * label)


@inline_subroutine
def get_weight(adjacency: Adjacency, entry: int) -> float:
    """Return the weight of an entry."""
    return float(adjacency.weights[np.uint64(entry)]) if len(adjacency.weights) else 1.0


@inline_subroutine
def _get_scaled_weights(level: QualityGraph, node: Any) -> tuple[float, float]:
    return level.scale * level.node_weights[node, 0], level.scale * level.node_weights[node, 1]


@inline_subroutine
def _move_node(level: QualityGraph, clustering: Clustering, node: Any, target: Any) -> None:
    source = np.uint32(clustering.labels[node])
    for direction in range(2):
        clustering.community_weights[source, direction] -= level.node_weights[node, direction]
        clustering.community_weights[target, direction] += level.node_weights[node, direction]
    clustering.labels[node] = target


@inline_subroutine
def _gather_labels(
    adjacency: Adjacency, labels: Array, node: Any, gathered: Array
) -> tuple[int, int, float]:
    """Write the labels of the neighbors of `node` to `gathered`.

    Return their number, how many equal its own label, and the weight of its self-loop.
    """
    start, current = adjacency.indptr[node], labels[node]
    degree, internal_count, loop_index = adjacency.indptr[node + 1] - start, 0, -1
    for index in range(degree):
        neighbor = np.uint32(adjacency.indices[np.uint64(start + index)])
        label = gathered[index] = labels[neighbor]
        internal_count += label == current
        loop_index = index if neighbor == node else loop_index
    loop_weight = get_weight(adjacency, start + loop_index) if loop_index >= 0 else 0.0
    return degree, internal_count, loop_weight


@inline_subroutine
def _sum_by_label(adjacency: Adjacency, node: Any, neighbors: NeighborWeights) -> None:
    start = adjacency.indptr[node]
    for index in range(adjacency.indptr[node + 1] - start):
        neighbors.sums[neighbors.labels[index]] += get_weight(adjacency, start + index)


@inline_subroutine
def _pop_sum(neighbors: NeighborWeights, label: Any) -> float:
    total = float(neighbors.sums[label])
    neighbors.sums[label] = 0
    return total


@inline_subroutine
def _select_best_gain(
    level: QualityGraph, clustering: Clustering, node: Any, neighbors: NeighborWeights
) -> Any:
    """Return the community of `node` or of a neighbor that gives the highest quality."""
    adjacency, (labels, totals) = level.adjacency, clustering
    current, (out_weight, in_weight) = np.uint32(labels[node]), _get_scaled_weights(level, node)
    degree, internal_count, loop_weight = _gather_labels(adjacency, labels, node, neighbors.labels)
    expected = out_weight * totals[current, 1] + in_weight * totals[current, 0]
    # The self-loop and the node's own term of `expected` move with the node.
    offset = 2 * out_weight * level.node_weights[node, 1] - expected - loop_weight
    is_unweighted = not len(adjacency.weights)
    if is_unweighted and level.scale >= 0 and internal_count + offset >= degree - internal_count:
        return current
    _sum_by_label(adjacency, node, neighbors)
    internal_weight = _pop_sum(neighbors, current)
    best = float(current)
    max_gain = internal_weight + offset + _TOLERANCE * (internal_weight + abs(expected))
    for index in range(degree):
        label = neighbors.labels[index]
        weight = _pop_sum(neighbors, label)
        gain = weight - (out_weight * totals[label, 1] + in_weight * totals[label, 0])
        gain = gain if weight > 0 else -math.inf
        best = float(label) if gain > max_gain else best
        max_gain = gain if gain > max_gain else max_gain
    return np.uint32(best)


@inline_subroutine
def _select_most_common(
    adjacency: Adjacency, labels: Array, node: Any, rule: int, neighbors: NeighborWeights
) -> Any:
    """Return the label with the most weight among the neighbors, with ties broken by `rule`."""
    current = np.uint32(labels[node])
    degree, internal_count, _ = _gather_labels(adjacency, labels, node, neighbors.labels)
    if not len(adjacency.weights) and 2 * internal_count > degree:
        return current
    _sum_by_label(adjacency, node, neighbors)
    best, max_key, noise = float(current), 0.0, neighbors.rng_state[0]
    if rule != MoveRule.RANDOM:  # `current` gets a higher tie-break key than any other label
        max_key = _pop_sum(neighbors, current) * (1 + (len(labels) + 2**19) * _TIE_UNIT)
    for index in range(degree):
        label = neighbors.labels[index]
        noise = noise * np.uint64(6364136223846793005) + np.uint64(1)  # linear congruential
        tie_key = label if rule == MoveRule.KEEP_OR_LARGEST else np.uint32(noise >> np.uint64(46))
        key = _pop_sum(neighbors, label) * (1 + tie_key * _TIE_UNIT)
        best = float(label) if key > max_key else best
        max_key = key if key > max_key else max_key
    neighbors.rng_state[0] = noise
    return np.uint32(best)


@kernel
def move_nodes(
    level: QualityGraph,
    clustering: Clustering,
    nodes: Array,
    neighbors: NeighborWeights,
    targets: Array,
) -> None:
    """Move each of `nodes` by gain or, if `targets` is not empty, only write its target there."""
    for index in range(len(nodes)):
        _prefetch_neighbors(
            level.adjacency,
            nodes,
            index,
            clustering.labels,
            neighbors.sums,
            clustering.community_weights,
        )
        node = np.uint32(nodes[index])
        target = _select_best_gain(level, clustering, node, neighbors)
        if len(targets):
            targets[index] = target
        elif target != clustering.labels[node]:
            _move_node(level, clustering, node, target)


@kernel
def relabel_nodes(
    adjacency: Adjacency,
    labels: Array,
    nodes: Array,
    rule: int,
    neighbors: NeighborWeights,
    targets: Array,
) -> None:
    """As `move_nodes`, for label propagation."""
    for index in range(len(nodes)):
        _prefetch_neighbors(adjacency, nodes, index, labels, neighbors.sums, neighbors.sums)
        node = np.uint32(nodes[index])
        target = _select_most_common(adjacency, labels, node, rule, neighbors)
        if len(targets):
            targets[index] = target
        else:
            labels[node] = target


@kernel
def commit_moves(level: QualityGraph, clustering: Clustering, nodes: Array, targets: Array) -> None:
    """Move `nodes` to their `targets`, unless an earlier move has emptied the target."""
    totals = clustering.community_weights
    for index in range(len(nodes)):
        node, target = np.uint32(nodes[index]), np.uint32(targets[index])
        if target != clustering.labels[node] and totals[target, 0] + totals[target, 1] > 0:
            _move_node(level, clustering, node, target)


@inline_subroutine
def _activate_row(adjacency: Adjacency, labels: Array, node: Any, active: Array) -> None:
    label = labels[node]
    for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
        neighbor = np.uint32(adjacency.indices[np.uint64(entry)])
        active[neighbor if labels[neighbor] != label else np.uint32(len(labels))] = True


@kernel
def activate_neighbors(adjacency: Adjacency, labels: Array, moved: Array, active: Array) -> None:
    """Set `active` for the neighbors of `moved` in other communities. Its last item is a dummy."""
    for index in range(len(moved)):
        prefetch_rows(adjacency, moved, index)
        _activate_row(adjacency, labels, np.uint32(moved[index]), active)


@kernel
def relabel_active_nodes(
    adjacency: Adjacency,
    labels: Array,
    nodes: Array,
    active: Array,
    neighbors: NeighborWeights,
    deactivate: bool,
) -> int:
    """Relabel the `active` ones of `nodes` in place, and return how many changed.

    With `deactivate`, a node stays inactive until a neighbor takes a different label.
    """
    change_count = 0
    for index in range(len(nodes)):
        node = np.uint32(nodes[index])
        if active[node]:
            _prefetch_neighbors(adjacency, nodes, index, labels, neighbors.sums, neighbors.sums)
            label = _select_most_common(
                adjacency, labels, node, MoveRule.KEEP_OR_LARGEST.value, neighbors
            )
            active[node] = not deactivate
            if label != labels[node]:
                labels[node] = label
                change_count += 1
                if deactivate:
                    _activate_row(adjacency, labels, node, active)
    return change_count


@kernel
def compact_labels(clustering: Clustering, new_labels: Array) -> None:
    """Renumber the non-empty communities from 0, in order. `new_labels` starts as n zeros."""
    labels, totals = clustering
    for label in labels:
        new_labels[np.uint32(label)] = 1
    count = 0
    for label in range(len(labels)):
        if label < len(totals):
            totals[count, 0], totals[count, 1] = totals[label, 0], totals[label, 1]
        new_labels[label], count = count, count + new_labels[label]
    for node in range(len(labels)):
        labels[node] = new_labels[np.uint32(labels[node])]


@kernel
def merge_singletons(
    level: QualityGraph,
    labels: Array,
    parts: Clustering,
    is_singleton: Array,
    noise: Array,
    nodes: Array,
    neighbors: NeighborWeights,
) -> None:
    """Merge each singleton into the part of its community with the highest gain plus `noise`.

    Only parts of positive gain qualify. With `theta` times Gumbel variates as `noise`, their odds
    are `exp(gain / theta)`.
    """
    adjacency, totals = level.adjacency, parts.community_weights
    for index in range(len(nodes)):
        _prefetch_neighbors(adjacency, nodes, index, parts.labels, neighbors.sums, totals)
        node = np.uint32(nodes[index])
        if not is_singleton[node]:
            continue
        start, community = adjacency.indptr[node], labels[node]
        degree = adjacency.indptr[node + 1] - start
        for slot in range(degree):
            neighbor = np.uint32(adjacency.indices[np.uint64(start + slot)])
            part = np.uint32(parts.labels[neighbor])
            neighbors.labels[slot] = part if labels[neighbor] == community else node
        _sum_by_label(adjacency, node, neighbors)
        neighbors.sums[node] = 0  # the self-loop, and the edges that leave the community
        out_weight, in_weight = _get_scaled_weights(level, node)
        noise_offset = draw_integer(neighbors.rng_state, NOISE_SIZE)
        best, max_key = float(node), -math.inf
        for slot in range(degree):
            part = neighbors.labels[slot]
            weight = _pop_sum(neighbors, part)
            gain = weight - (out_weight * totals[part, 1] + in_weight * totals[part, 0])
            key = gain + noise[np.uint32((noise_offset + slot) % NOISE_SIZE)]
            key = key if min(gain, weight) > 0 else -math.inf
            best = float(part) if key > max_key else best
            max_key = key if key > max_key else max_key
        if best != node:
            is_singleton[node] = is_singleton[np.uint32(best)] = False
            _move_node(level, parts, node, np.uint32(best))


@kernel
def sort_by_label(labels: Array, cursors: Array, members: Array) -> None:
    """Counting sort: `cursors` starts as the index in `members` of each label's first node."""
    for node in range(len(labels)):
        members[cursors[labels[node]]] = node
        cursors[labels[node]] += 1


@kernel
def merge_rows(
    adjacency: Adjacency,
    labels: Array,
    members: Array,
    bounds: Array,
    neighbors: NeighborWeights,
    merged: Adjacency,
) -> None:
    """Write one row for each range of `members`. `merged.indptr` receives the row lengths.

    `merged.indices` also buffers the gathered labels, so it must fit all entries of the members.
    """
    entry_count = 0
    for row in range(len(bounds) - 1):
        start = stop = entry_count
        for index in range(bounds[row], bounds[row + 1]):
            _prefetch_neighbors(adjacency, members, index, labels, neighbors.sums, neighbors.sums)
            node = np.uint32(members[np.uint64(index)])
            for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
                label = np.uint32(labels[np.uint32(adjacency.indices[np.uint64(entry)])])
                merged.indices[np.uint64(stop)] = label
                neighbors.sums[label] += get_weight(adjacency, entry)
                stop += 1
        if stop > start:
            neighbors.sums[labels[members[bounds[row]]]] = 0
        for entry in range(start, stop):
            label = np.uint32(merged.indices[np.uint64(entry)])
            weight = merged.weights[np.uint64(entry_count)] = _pop_sum(neighbors, label)
            merged.indices[np.uint64(entry_count)] = label
            entry_count += weight > 0
        merged.indptr[row] = entry_count - start
