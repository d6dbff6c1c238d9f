"""Spectral embeddings of the regularised adjacency matrix, and their clustering."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.types import Array, ProgressCallback
from .eigensolver import Spectrum, compute_leading_spectrum
from .kmeans import normalize_rows, run_kmeans


class SolverTolerance(NamedTuple):
    """The stopping rule of the eigensolver."""

    residual: float  # relative to the eigenvalue
    iterations: int  # in which that must hold; further ones converge the rows of smallest norm
    max_products: int
    gap: float = math.inf  # eigenvalues after a drop by this factor need not converge


PROBE = SolverTolerance(0.1, 1, 70, gap=1.25)
ROUGH = SolverTolerance(0.1, 1, 70)
PRECISE = SolverTolerance(0.003, 3, 250)


def compute_embedding(
    adjacency: Adjacency,
    degrees: Array | None,
    count: int,
    rng: np.random.Generator,
    tolerance: SolverTolerance,
    *,
    regularization: float = 1.0,
    update_progress: ProgressCallback = lambda: None,
) -> Spectrum:
    """Return the spectrum of `adjacency`, scaled on both sides by any regularised `degrees`."""
    if degrees is None:
        scale = np.ones(adjacency.node_count)
    else:
        scale = 1 / np.sqrt(np.maximum(degrees + regularization * degrees.mean(), 1e-300))
        scale *= compute_hub_damping(adjacency)
    converged_iterations = 0

    def has_converged(values: Array, residual_norms: Array) -> bool:
        nonlocal converged_iterations
        pending = residual_norms[:count] > tolerance.residual * np.abs(values[:count])
        first = int(pending.argmax())
        converged_iterations += not pending.any() or bool(
            first > 1
            and abs(values[first - 1]) / tolerance.gap
            > np.hypot(values, residual_norms)[first:].max()
        )
        return converged_iterations >= tolerance.iterations

    return compute_leading_spectrum(
        adjacency, scale, count + 1, rng, has_converged, tolerance.max_products, update_progress
    )


def compute_hub_damping(adjacency: Adjacency) -> Array:
    """Return a factor that shrinks nodes of higher degree than the root of the number of edges.

    A block model can expect several edges between two such hubs. As they have at most one, they
    cause an outlying eigenvalue that is not due to a block.
    """
    degrees = np.maximum(np.diff(adjacency.indptr), 1)
    return np.asarray(np.minimum(1, np.sqrt(len(adjacency.indices) / 2) / degrees))


def build_double_cover(matrix: sp.csr_array) -> Adjacency:
    """Return the bipartite graph of rows and columns, whose eigenvectors are singular vectors."""
    return Adjacency.from_scipy(sp.block_array([[None, matrix], [matrix.T, None]], format="csr"))


def extract_singular_pairs(cover: Spectrum) -> Spectrum:
    """Return the positive half of a double cover's spectrum, which is symmetric about zero."""
    half = np.argsort(-cover.values, kind="stable")[: len(cover.values) // 2]
    return Spectrum(
        cover.values[half], cover.residual_norms[half], cover.vectors[:, half], cover.bulk_edge
    )


def cluster_rows(
    points: Array,
    degrees: Array,
    k: int,
    rng: np.random.Generator,
    spherical: bool,
    start_count: int,
    by_degree: bool = False,
) -> Array:
    """Return k-means labels. If `spherical`, isolated nodes join the largest cluster.

    `by_degree` fits the centres mostly to nodes of high degree, whose points are the least noisy.
    """
    if not spherical:
        return run_kmeans(points, k, rng, start_count)
    connected = slice(None) if degrees.all() else degrees > 0
    weights = np.minimum(degrees[connected], 3 * degrees[connected].mean()) if by_degree else None
    clusters = run_kmeans(normalize_rows(points[connected]), k, rng, start_count, weights)
    labels = np.full(len(points), np.bincount(clusters).argmax(), np.int32)
    labels[connected] = clusters
    return labels
