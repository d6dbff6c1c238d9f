"""Modularity and the constant Potts model, as the quality of a `QualityGraph`."""

import math

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...graph.operations import compute_degrees, get_loop_weights, symmetrize
from ...runtime.jit import kernel
from ...runtime.types import Array
from .kernels import QualityGraph, get_weight


def build_modularity_graph(adjacency: Adjacency, directed: bool, resolution: float) -> QualityGraph:
    """Return the graph under modularity, whose quality is then in units of edge weight."""
    degrees, unit = _rescale_degrees(compute_degrees(adjacency, directed))
    total = float(degrees[:, 0].sum())
    scale = float(resolution) / total * unit if total else 0.0
    return QualityGraph(symmetrize(adjacency, directed), degrees, scale)


def build_potts_graph(adjacency: Adjacency, directed: bool, resolution: float) -> QualityGraph:
    """Return the graph under the constant Potts model."""
    scale = float(resolution if directed else resolution / 2)
    return QualityGraph(symmetrize(adjacency, directed), np.ones((adjacency.node_count, 2)), scale)


def compute_singleton_quality(level: QualityGraph) -> float:
    """Return the quality of the singleton partition, up to a constant shared by all levels."""
    cut_weight = (level.adjacency.sum_rows().sum() - get_loop_weights(level.adjacency).sum()) / 2
    return -float(cut_weight) - level.scale * float(level.node_weights.prod(axis=1).sum())


def compute_modularity(
    adjacency: Adjacency,
    directed: bool,
    labels: Array,
    resolution: float,
    degrees: Array | None = None,
) -> float:
    """Return the modularity of a partition, or 0 if the total weight is 0.

    `degrees` replaces the (n, 2) out- and in-degrees of the null model.
    """
    degrees, unit = _rescale_degrees(
        compute_degrees(adjacency, directed) if degrees is None else degrees
    )
    total = degrees[:, 0].sum()
    if total == 0:
        return 0.0
    internal_degrees = np.empty(adjacency.node_count)
    _sum_internal_weights(adjacency, labels, internal_degrees)
    if not directed:
        internal_degrees = (internal_degrees + get_loop_weights(adjacency)) / 2
    out_degrees, in_degrees = (np.bincount(labels, column) for column in degrees.T)
    expected = resolution * out_degrees * in_degrees * (1 / total**2)
    return float((np.bincount(labels, internal_degrees) / unit / total - expected).sum())


def compute_overlapping_modularity(
    adjacency: Adjacency, membership: sp.csr_array, resolution: float
) -> float:
    """Return the modularity of a cover of an undirected graph, or 0 if the total weight is 0.

    `membership` is boolean, nodes by communities. A node belongs equally to each of its own.
    """
    degrees = 2 * compute_degrees(adjacency, False)[:, 0]
    if (total := degrees.sum()) == 0:
        return 0.0
    fractions = sp.diags_array(1 / membership.sum(axis=1)) @ membership
    matrix = adjacency.to_scipy() + sp.diags_array(get_loop_weights(adjacency))
    internal_weight = (matrix @ fractions).multiply(fractions).sum()
    return float(
        internal_weight / total - resolution * (((degrees / total) @ fractions) ** 2).sum()
    )


def _rescale_degrees(degrees: Array) -> tuple[Array, float]:
    """Return `degrees` in a unit that keeps their products finite, and that unit.

    It is a power of two, which adds no rounding error.
    """
    with np.errstate(over="ignore"):
        total = degrees[:, 0].sum()
    if not math.isfinite(total):
        raise ValueError("the sum of the edge weights overflows; divide them by a constant")
    unit = math.ldexp(0.5, math.frexp(total)[1])
    return degrees / unit, unit


@kernel
def _sum_internal_weights(adjacency: Adjacency, labels: Array, internal_degrees: Array) -> None:
    for node in range(len(labels)):
        total = 0.0
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            is_internal = labels[np.uint32(adjacency.indices[np.uint64(entry)])] == labels[node]
            total += get_weight(adjacency, entry) * is_internal
        internal_degrees[node] = total
