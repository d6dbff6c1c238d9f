"""Layers and signs as a category of each pair of adjacent nodes.

A pair stays one edge, so that layers that repeat each other do not count as independent evidence.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency, CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.structure import read_layers
from ...runtime.types import Array
from .._linalg.embedding import ROUGH, build_double_cover, compute_embedding
from .._linalg.kmeans import run_kmeans
from .preprocessing import normalize_weights

_MAX_SEPARATE_LAYERS = 8
_LAYER_GROUP_COUNT = 3  # of more layers than that
_MAX_PATTERNS = 12
_MIN_PATTERN_PAIRS = 20  # fewer pairs cannot pay for rates of their own
_MAX_COUNT = 3  # of the layers of one group that contain a pair; more are not distinguished
_SIGNATURE_DIMENSION = 12
_PRODUCT_BUDGET = 20_000_000  # matrix entries times products, in the eigensolver


class LayeredArcs(NamedTuple):
    """The entries of all layers' adjacency matrices, without self-loops or zero weights."""

    rows: Array
    columns: Array
    weights: Array  # of mean magnitude 1 in each layer
    layers: Array

    def sum_magnitudes(self, node_count: int) -> Adjacency:
        """Return the total absolute weight of each arc."""
        entries = (np.abs(self.weights), (self.rows, self.columns))
        return Adjacency.from_scipy(sp.csr_array(entries, shape=(node_count, node_count)))


def read_layered_arcs(
    G: AnyGraph, weight: str | None, compress_weights: bool, signed: bool, layer: str | None
) -> tuple[CompactGraph, LayeredArcs]:
    """Return the graph and its arcs. The unit of the weights may differ between layers."""
    if layer is None:
        graph, adjacency = read_graph(G, weight, signed=signed)
        layers = {None: adjacency}
    else:
        graph, layers = read_layers(G, weight, layer, signed=signed)
    parts = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32))]
    for label in sorted(layers, key=repr):
        rows, weights = layers[label].get_row_indices(), layers[label].get_weights()
        if (used := (rows != layers[label].indices) & (weights != 0)).any():
            weights = weights[used]
            weights = np.copysign(normalize_weights(np.abs(weights), compress_weights), weights)
            indices = np.full(len(weights), len(parts) - 1, np.int32)
            parts.append((rows[used], layers[label].indices[used], weights, indices))
    return graph, LayeredArcs(*map(np.concatenate, zip(*parts, strict=True)))


def classify_pairs(arcs: LayeredArcs, node_count: int, directed: bool) -> tuple[Array, Array]:
    """Return the category and the net sign of each entry of the symmetric adjacency.

    The category is the pattern of layers and signs in which the pair occurs. Rare patterns are
    pooled by their net sign and their number of layers.
    """
    if directed:
        reverse = arcs._replace(rows=arcs.columns, columns=arcs.rows)
        arcs = LayeredArcs(*map(np.concatenate, zip(arcs, reverse, strict=True)))
    groups, max_count = arcs.layers, 1
    if groups.max() >= _MAX_SEPARATE_LAYERS:
        groups, max_count = _group_layers(arcs, node_count)[groups], _MAX_COUNT
    keys = arcs.rows.astype(np.int64) * node_count + arcs.columns
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    is_negative = arcs.weights[order] < 0
    digits = 2 * groups[order] + is_negative
    patterns, layer_counts = np.zeros((2, len(starts)), np.int64)
    for digit in np.flatnonzero(np.bincount(digits)):
        counts = np.minimum(np.add.reduceat(digits == digit, starts, dtype=np.int32), max_count)
        patterns = patterns * (max_count + 1) + counts
        layer_counts += counts
    signs = np.sign(np.add.reduceat(1 - 2 * is_negative, starts)).astype(np.int8)
    # That a pair is missing from a layer says nothing if one of its nodes is.
    is_partial = _find_partial_nodes(arcs.rows, groups, node_count)
    first = order[starts]
    patterns = 2 * patterns + (is_partial[arcs.rows[first]] | is_partial[arcs.columns[first]])
    frequencies = np.bincount(patterns)
    frequent = np.argsort(-frequencies, kind="stable")[:_MAX_PATTERNS]
    is_frequent = np.isin(patterns, frequent[frequencies[frequent] >= 2 * _MIN_PATTERN_PAIRS])
    pools = 3 * (np.minimum(layer_counts, 3) - 1) + signs + 1
    return np.where(is_frequent, 9 + patterns, pools), signs


def _find_partial_nodes(rows: Array, groups: Array, node_count: int) -> Array:
    """Whether each node has no entry in some group of layers, although it should have many."""
    group_count = int(groups.max()) + 1
    flat_indices = rows * np.int64(group_count) + groups
    counts = np.bincount(flat_indices, minlength=node_count * group_count).reshape(node_count, -1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / len(rows))
    return np.asarray(((counts == 0) & (expected > math.log(counts.size) + 3)).any(axis=1))


def _group_layers(arcs: LayeredArcs, node_count: int) -> Array:
    """Cluster the layers by their projection on the singular vectors of all layers side by side.

    Those are the eigenvectors of the sum of the squared adjacency matrices, in which opposed layers
    do not cancel.
    """
    rng = np.random.default_rng(0)
    keys = arcs.layers.astype(np.int64) * node_count + arcs.columns
    _, columns, degrees = np.unique(keys, return_inverse=True, return_counts=True)
    signs = np.sign(arcs.weights)
    unfolded = sp.csr_array((signs, (arcs.rows, columns)), shape=(node_count, len(degrees)))
    # A column with one entry adds only to the diagonal of the square.
    cover = build_double_cover(unfolded[:, degrees > 1])
    if not len(cover.indices):
        return np.zeros(arcs.layers.max() + 1, np.int32)
    node_degrees = np.diff(cover.indptr).astype(np.float64)
    tolerance = ROUGH._replace(max_products=min(max(_PRODUCT_BUDGET // len(cover.indices), 10), 70))
    spectrum = compute_embedding(cover, node_degrees, _SIGNATURE_DIMENSION, rng, tolerance)
    vectors = spectrum.vectors[:node_count, spectrum.values > 0]
    vectors = vectors.T / np.sqrt(np.bincount(arcs.rows, minlength=node_count))
    upper = arcs.rows < arcs.columns
    rows, columns, layers, signs = (a[upper] for a in (arcs.rows, arcs.columns, arcs.layers, signs))
    signatures = np.column_stack(
        [np.bincount(layers, signs * v[rows] * v[columns]) for v in np.ascontiguousarray(vectors)]
    )
    sizes = np.bincount(arcs.layers).astype(np.float64)
    signatures /= sizes[:, None]
    signatures /= max(np.abs(signatures).max(), 1e-300)
    return run_kmeans(signatures.astype(np.float32), _LAYER_GROUP_COUNT, rng, 4, sizes)
