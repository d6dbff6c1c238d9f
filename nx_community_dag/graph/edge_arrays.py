"""Arrays of endpoints as adjacencies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..runtime.labels import group_by_label
from ..runtime.types import Array
from .compact import Adjacency, Layer, check_entry_count

MAX_LAYERS = 1_000


def build_adjacency(node_count: int, endpoints: Array, weights: Array, directed: bool) -> Adjacency:
    """Return the adjacency of the (2, m) `endpoints`, with parallel edges summed.

    Empty `weights` are all 1. An edge of weight 0 keeps its entry.
    """
    sources, targets = endpoints
    values = weights if len(weights) else np.ones(len(sources))
    if not directed:
        is_reversed = sources != targets
        check_entry_count(len(sources) + int(is_reversed.sum()))
        # Both directions then sum their parallel edges in one order, so rounding is symmetric.
        lower, upper = np.minimum(sources, targets), np.maximum(sources, targets)
        sources, targets = (
            np.append(lower, upper[is_reversed]),
            np.append(upper, lower[is_reversed]),
        )
        values = np.append(values, values[is_reversed])
    shape = (node_count, node_count)
    # Two counting sorts, by column and then by row, are faster than sorting each row.
    by_column = sp.csr_array(
        (values, targets, np.arange(len(values) + 1)), (len(values), node_count)
    ).tocsc()
    matrix = sp.csc_array(
        (by_column.data, sources[by_column.indices], by_column.indptr), shape
    ).tocsr()
    matrix.sum_duplicates()
    return Adjacency.from_scipy(matrix)


def build_layers(
    node_count: int,
    endpoints: Array,
    weights: Array,
    directed: bool,
    codes: Array,
    labels: Sequence[Any],
) -> dict[Any, Layer]:
    """Return the edges with each of `labels`, sorted by label. `codes` are indices into them."""
    if len(labels) > MAX_LAYERS:
        raise ValueError(f"layer has {len(labels):,} different values; the limit is {MAX_LAYERS:,}")
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    layers = {}
    for label, (code,) in group_by_label("layer", dict(enumerate(labels))).items():
        edges = groups[code]  # type: ignore[call-overload]
        counts = build_adjacency(node_count, endpoints[:, edges], np.empty(0), directed)
        weighted = counts
        if len(weights):
            weighted = build_adjacency(node_count, endpoints[:, edges], weights[edges], directed)
        layers[label] = Layer(weighted, counts.weights)
    return layers
