"""Asynchronous fluid communities (Parés et al.), with the random choices that NetworkX makes."""

import random
from typing import NamedTuple

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.jit import inline_subroutine, kernel
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array

_TIE_TOLERANCE = 1e-4  # NetworkX's: total densities that differ by less are equal


class _RandomWords(NamedTuple):
    """Consecutive 32-bit outputs of a `random.Random`."""

    words: Array
    cursor: Array  # (1,) the number consumed


class _Fluids(NamedTuple):
    labels: Array  # (n,) -1 until a community reaches the node
    sizes: Array  # (k,) the density of a community is the reciprocal
    counts: Array  # (k,) members in the neighborhood of the current node; zero between nodes
    candidates: Array  # (k + 1,) the communities with a non-zero count


def propagate_fluids(adjacency: Adjacency, k: int, max_iter: float, rng: random.Random) -> Array:
    """Return the label of each node, or -1 for one that `max_iter` sweeps did not reach."""
    node_count = adjacency.node_count
    source = _RandomWords(np.empty(0, np.uint32), np.zeros(1, np.int64))
    order, labels = np.empty(node_count, np.int32), np.full(node_count, -1, np.int32)
    source = _refill_words(source, node_count, rng)
    _draw_permutation(source, order)
    labels[order[:k]] = np.arange(k)
    fluids = _Fluids(labels, np.ones(k, int), np.zeros(k, int), np.empty(k + 1, np.int32))
    sweep_count, changed = 0, True
    while changed and sweep_count < max_iter:
        raise_if_cancelled()
        source = _refill_words(source, node_count, rng)
        _draw_permutation(source, order)
        changed = _update_labels(adjacency, order, fluids, source)
        sweep_count += 1
    return labels


def _refill_words(source: _RandomWords, node_count: int, rng: random.Random) -> _RandomWords:
    # A sweep draws at most two indices for each node, at no more than two words each on average.
    unused = source.words[source.cursor[0] :]
    count = 6 * node_count + 256 - len(unused)
    words = np.frombuffer(rng.randbytes(4 * count), "<u4")
    return _RandomWords(np.concatenate([unused, words]), np.zeros(1, np.int64))


@inline_subroutine
def _draw_index(source: _RandomWords, bound: int) -> int:
    """Return what `random.Random.randrange(bound)` would: rejection sampling on the high bits."""
    bit_count = 1
    while bound >> bit_count:
        bit_count += 1
    index = bound
    while index >= bound:
        index = int(np.int64(source.words[source.cursor[0] % len(source.words)])) >> 32 - bit_count
        source.cursor[0] += 1
    return index


@kernel
def _draw_permutation(source: _RandomWords, order: Array) -> None:
    for index in range(len(order)):
        order[index] = index
    for index in range(len(order) - 1, 0, -1):
        other = _draw_index(source, index + 1)
        order[index], order[other] = order[other], order[index]


@kernel
def _update_labels(
    adjacency: Adjacency, order: Array, fluids: _Fluids, source: _RandomWords
) -> bool:
    """Give each node the label with the highest total density around it. Return if any changed."""
    labels, sizes, counts, candidates = fluids
    changed = False
    for node in order:
        current, candidate_count = labels[node], 0
        if current >= 0:
            candidates[0], counts[current], candidate_count = current, 1, 1
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            label = labels[adjacency.indices[entry]]
            if label >= 0:
                candidates[candidate_count] = label
                candidate_count += counts[label] == 0
                counts[label] += 1
        max_density, tie_count = 0.0, 0
        for index in range(candidate_count):
            max_density = max(max_density, counts[candidates[index]] / sizes[candidates[index]])
        for index in range(candidate_count):
            label = candidates[tie_count] = candidates[index]
            tie_count += max_density - counts[label] / sizes[label] < _TIE_TOLERANCE
            counts[label] = 0
        if tie_count and candidates[0] != current:
            labels[node] = candidates[_draw_index(source, tie_count)]
            sizes[labels[node]] += 1
            if current >= 0:
                sizes[current] -= 1
            changed = True
    return changed
