"""Partitions that satisfy the known labels and the given numbers of blocks."""

import numpy as np

from ...graph.operations import renumber_labels
from ...runtime.types import Array
from ..metrics import match_labels
from .preprocessing import fill_blocks


def renumber_known_labels(fixed: Array) -> Array:
    """Like `renumber_labels`, but -1 stays -1."""
    return renumber_labels(np.append(fixed + 1, 0))[:-1] - 1


def constrain_labels(labels: Array, fixed: Array, parts: list[tuple[Array, int]]) -> Array:
    """Return `labels` with the `fixed` ones imposed, and each part's count of blocks in use.

    `parts` are arrays of nodes, each with its block count. A block stays empty only if the part
    has too few unlabelled nodes.
    """
    result, offset = np.zeros(len(labels), np.int32), 0
    for nodes, count in parts:
        known = renumber_known_labels(fixed[nodes])
        blocks, is_free = renumber_labels(labels[nodes]), known < 0
        if blocks.max() >= count:  # the smallest blocks join the largest
            ranks = np.argsort(np.argsort(-np.bincount(blocks), kind="stable"))[blocks]
            blocks = np.where(ranks < count, ranks, 0)
        if not is_free.all():
            blocks = np.where(is_free, blocks, match_labels(blocks, known, count)[known])
        empty = np.flatnonzero(np.bincount(blocks, minlength=count) == 0)
        if len(empty):
            # Only unlabelled nodes may move, and a labelled block needs to keep none of them.
            free = np.flatnonzero(is_free)
            unlabelled = np.setdiff1d(np.arange(count), blocks[~is_free])
            if len(free) >= count:
                blocks[free] = _fill_empty_blocks(blocks[free], empty)
            else:
                blocks[free[: len(unlabelled)]] = unlabelled[: len(free)]
        result[nodes], offset = offset + blocks, offset + count
    return result


def _fill_empty_blocks(labels: Array, empty: Array) -> Array:
    """Return `labels` with the `empty` blocks in use. Other blocks without a node stay so."""
    used = np.union1d(labels, empty)
    return np.asarray(used[fill_blocks(np.searchsorted(used, labels), len(used), labels)])
