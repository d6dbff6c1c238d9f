"""The passes over the stored attribute values."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import kernel
from ...runtime.types import Array


class Counts(NamedTuple):
    """The attribute counts of the nodes, in CSR form."""

    indptr: Array  # int64
    columns: Array  # int32
    values: Array  # float64
    expected: Array  # float64: the mean of each stored value without blocks


@kernel
def add_block_counts(counts: Counts, support: Array, marginals: Array, totals: Array) -> None:
    """Add each node's counts to the (columns, k) `totals`, skipping any further column."""
    for node in range(len(support)):
        for slot in range(support.shape[1]):
            block, probability = np.uint32(support[node, slot]), marginals[node, slot]
            if probability == 0:
                break
            for entry in range(np.uint64(counts.indptr[node]), np.uint64(counts.indptr[node + 1])):
                column = np.uint32(counts.columns[entry])
                if column < len(totals):
                    totals[column, block] += probability * counts.values[entry]


@kernel
def remove_own_counts(
    counts: Counts,
    shapes: Array,
    rates: Array,
    support: Array,
    marginals: Array,
    corrections: Array,
) -> None:
    """Write the change of each node's score in its `support` if its own counts are left out.

    `shapes` and `rates` are the (columns, k) parameters of the gamma posteriors.
    """
    for node in range(len(support)):
        for slot in range(support.shape[1]):
            block, probability = np.uint32(support[node, slot]), marginals[node, slot]
            if probability == 0:
                break
            total, product = 0.0, 1.0
            for entry in range(np.uint64(counts.indptr[node]), np.uint64(counts.indptr[node + 1])):
                column, value = np.uint32(counts.columns[entry]), counts.values[entry]
                if column < len(shapes):
                    shape, rate = shapes[column, block], rates[column, block]
                    ratio = max(shape - probability * value, 0.01) * rate
                    ratio /= max(rate - probability * counts.expected[entry], 0.01) * shape
                    if value == 1 and 1e-100 < product < 1e100:
                        product *= ratio
                    else:
                        total += value * math.log(ratio)
            corrections[node, slot] = total + math.log(product)
