"""The data of the block model: a graph whose edges have types, at any level of aggregation."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...runtime.jit import kernel
from ...runtime.simd import prefetch
from ...runtime.types import Array

_MAX_RUN_LENGTH = 64


class Total(IntEnum):
    """The quantities that add up over the nodes of a block, for each edge type.

    Without blocks, ``OUT[i] * IN[j]`` edges are expected from node `i` to node `j`.
    """

    INNER = 0  # the number of edges inside
    OUT = 1
    IN = 2
    SELF = 3  # the part of OUT * IN that would be self-loops


class TypedGraph(NamedTuple):
    """A graph in CSR form with each edge in the rows of both endpoints.

    Each edge type has its own rates, and so is one term of the objective. A node may stand for a
    block of a finer graph.
    """

    indptr: Array  # int64
    indices: Array  # int32
    channels: Array  # int16: twice the edge type, plus 1 if the edge points to the row's node
    multiplicities: Array  # int32
    totals: Array  # (n, types, len(Total))
    sizes: Array  # (n,) float64: the number of original nodes
    edge_counts: Array  # (types,) float64, inner edges included
    symmetric: Array  # (types,) bool: whether the type is undirected


class BlockStatistics(NamedTuple):
    """The sufficient statistics of a partition, or their expectations."""

    sizes: Array  # (k,)
    totals: Array  # (k, types, len(Total))
    edge_counts: Array  # (types,)
    symmetric: Array  # (types,)
    pair_counts: Array | None  # (types, k, k), general model only; undirected edges count half


def build_totals(out: Array, into: Array, edge_counts: Array) -> Array:
    """Return the totals of single nodes whose (n, types) exposures are proportional to these."""
    pair_totals = out.sum(axis=0) * into.sum(axis=0) - (out * into).sum(axis=0)
    scale = np.sqrt(edge_counts / np.maximum(pair_totals, 1e-12))
    out, into = out * scale, into * scale
    return np.stack([np.zeros_like(out), out, into, out * into], axis=2)


def draw_node_order(node_count: int, rng: np.random.Generator) -> Array:
    """Return the nodes in random order; if they are many, in runs that are adjacent in memory."""
    run_length = min(node_count // 1024 + 1, _MAX_RUN_LENGTH)
    starts = rng.permutation(node_count // run_length + 1) * run_length
    order = starts[:, None] + np.arange(run_length)
    return np.asarray(order[order < node_count], np.int32)


def aggregate_blocks(graph: TypedGraph, labels: Array) -> TypedGraph:
    """Return the graph whose nodes are the blocks of `labels`, which must have no empty block."""
    statistics, labels = sum_blocks(graph, labels), labels.astype(np.int32, copy=False)
    k, key_count = len(statistics.sizes), 2 * len(graph.edge_counts) * len(statistics.sizes)
    capacity = min(len(graph.indices), key_count * k) + 1
    blocks = graph._replace(
        indptr=np.zeros(k + 1, np.int64),
        indices=np.empty(capacity, np.int32),
        channels=np.empty(capacity, np.int16),
        multiplicities=np.empty(capacity, np.int32),
        totals=statistics.totals,
        sizes=statistics.sizes,
    )
    # 16-bit keys have a radix sort.
    members = np.argsort(labels.astype(np.uint16) if k < 2**16 else labels, kind="stable")
    _aggregate_rows(graph, labels, blocks, members, *np.zeros((2, key_count + 1), np.int32))
    used = slice(blocks.indptr[-1])
    return blocks._replace(
        indices=blocks.indices[used],
        channels=blocks.channels[used],
        multiplicities=blocks.multiplicities[used],
    )


def sum_blocks(graph: TypedGraph, labels: Array, count_pairs: bool = False) -> BlockStatistics:
    """Return the statistics of the blocks of `labels`, which must be non-negative."""
    k, type_count = int(labels.max()) + 1, len(graph.edge_counts)
    totals = np.zeros((k, type_count, len(Total)))
    entries = np.zeros((2 * type_count, k, k if count_pairs else 0))
    _add_blocks(graph, labels.astype(np.int32, copy=False), totals, entries)
    pair_counts = None
    if count_pairs:
        pair_counts = entries[::2] / (1 + graph.symmetric[:, None, None])
        pair_counts[:, np.arange(k), np.arange(k)] = totals[..., Total.INNER].T
    sizes = np.bincount(labels, graph.sizes)
    return BlockStatistics(sizes, totals, graph.edge_counts, graph.symmetric, pair_counts)


@kernel
def _add_blocks(graph: TypedGraph, labels: Array, totals: Array, entries: Array) -> None:
    """Add up the blocks' `totals` and, unless it is empty, the (channels, k, k) `entries`."""
    for node in range(len(labels)):
        block, inner = np.uint32(labels[node]), 0
        for entry in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
            other, channel = (
                np.uint32(labels[np.uint32(graph.indices[entry])]),
                graph.channels[entry],
            )
            if totals.shape[1] == 1:
                inner += graph.multiplicities[entry] * (other == block)
            else:
                totals[block, channel >> 1, 0] += graph.multiplicities[entry] * (other == block) / 2
            if entries.shape[2]:
                entries[channel, block, other] += graph.multiplicities[entry]
        totals[block, 0, 0] += inner / 2
        for edge_type in range(totals.shape[1]):
            for total in range(totals.shape[2]):
                totals[block, edge_type, total] += graph.totals[node, edge_type, total]


@kernel
def _aggregate_rows(
    graph: TypedGraph, labels: Array, blocks: TypedGraph, members: Array, sums: Array, keys: Array
) -> None:
    """Fill the rows of `blocks` from `members`, the nodes in order of their labels.

    `sums` (zero) and `keys` have an element for each block and channel, and one more.
    """
    channel_count, key_count, entry_count = 2 * graph.totals.shape[1], 0, 0
    for index, node in enumerate(members):
        upcoming = graph.indptr[members[min(index + 4, len(members) - 1)]]
        prefetch(graph.indices, upcoming)
        prefetch(graph.channels, upcoming)
        prefetch(graph.multiplicities, upcoming)
        for entry in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
            other = labels[np.uint32(graph.indices[entry])]
            key = np.uint64(other * channel_count + graph.channels[entry])
            keys[np.uint64(key_count)] = key
            key_count += sums[key] == 0
            sums[key] += graph.multiplicities[entry]
        if index + 1 == len(members) or labels[members[index + 1]] != labels[node]:
            for position in range(key_count):
                key = np.uint64(keys[position])
                other = np.uint32(key) // np.uint32(channel_count)
                blocks.indices[entry_count] = other
                blocks.channels[entry_count] = keys[position] - other * channel_count
                blocks.multiplicities[entry_count], sums[key] = sums[key], 0
                entry_count += other != labels[node]
            blocks.indptr[labels[node] + 1], key_count = entry_count, 0


@kernel
def find_reverse_entries(graph: TypedGraph, cursors: Array, reverse_entries: Array) -> None:
    """Match the two entries of each edge, given sorted rows and `cursors` at their starts."""
    for entry in range(len(reverse_entries)):
        neighbor = np.uint32(graph.indices[entry])
        reverse_entries[entry] = cursors[neighbor]
        cursors[neighbor] += 1
