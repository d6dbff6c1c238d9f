"""The eigenvectors of largest absolute eigenvalue of a scaled adjacency matrix.

Chebyshev-filtered subspace iteration in single precision. One pass over the edges multiplies
sixteen vectors, and the iteration can stop early, which makes it several times faster here than
ARPACK or LOBPCG. It has no trouble with repeated eigenvalues.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.jit import kernel
from ...runtime.parallel import map_threads, split_range, split_rows
from ...runtime.simd import (
    LANES,
    allocate_aligned,
    broadcast,
    load,
    prefetch,
    round_up_to_lanes,
    store,
)
from ...runtime.types import Array, ProgressCallback

_MAX_DENSE_NODES = 128  # up to here a dense solver is faster
_MAX_GROWTH = 1e3  # of one direction over another in one filter; more exhausts single precision
_MAX_DEGREE = 16


class Spectrum(NamedTuple):
    """Eigenpairs by descending absolute eigenvalue. The last ones are the least accurate."""

    values: Array
    residual_norms: Array  # an eigenvalue lies this close to each value
    vectors: Array
    bulk_edge: float  # the largest eigenvalue to expect if the entries were independent noise


def compute_leading_spectrum(
    adjacency: Adjacency,
    scale: Array,
    count: int,
    rng: np.random.Generator,
    has_converged: Callable[[Array, Array], bool],
    max_products: int,
    update_progress: ProgressCallback,
) -> Spectrum:
    """Return at least `count` eigenpairs (or all) of `diag(scale) @ adjacency @ diag(scale)`.

    Stops when `has_converged(values, residual_norms)`, or after about `max_products` products.
    """
    n, width = adjacency.node_count, round_up_to_lanes(count + max(3, count // 8))
    row_chunks = split_rows(adjacency.indptr)
    entries = np.empty(len(adjacency.indices), np.float32)
    row_squares = np.empty(n)
    map_threads(
        lambda rows: _scale_rows(adjacency, scale, rows.start, rows.stop, entries, row_squares),
        row_chunks,
    )
    bulk_edge = 2 * math.sqrt(row_squares @ row_squares / max(row_squares.sum(), 1e-300))
    if n <= max(_MAX_DENSE_NODES, 2 * width):
        matrix = sp.csr_array(
            (entries, adjacency.indices, adjacency.indptr), shape=(n, n)
        ).toarray()
        values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
        order = np.argsort(-np.abs(values), kind="stable")[:width]
        return Spectrum(values[order], np.zeros(len(order)), vectors[:, order], bulk_edge)

    def multiply(source: Array, factor: float, target: Array, target_factor: float) -> None:
        def multiply_rows(rows: slice) -> None:
            _multiply(
                adjacency, entries, rows.start, rows.stop, source, factor, target, target_factor
            )

        map_threads(multiply_rows, row_chunks)

    block, image = allocate_aligned(n, width), allocate_aligned(n, width)
    row_blocks = split_range(n, width * width / 256, max_chunks=256)
    _fill_randomly(block, row_blocks, rng)
    products = 0
    while True:
        multiply(block, 1.0, image, 0.0)
        values, lengths, rotation = _run_rayleigh_ritz(block, image, row_blocks)
        residual_norms = np.sqrt(np.maximum(lengths**2 - values**2, 0))
        _rotate(block, rotation, row_blocks)
        update_progress()
        if (
            products >= max_products
            or not lengths.any()
            or (products and has_converged(values, residual_norms))
        ):
            return Spectrum(values, residual_norms, block, bulk_edge)
        _rotate(image, rotation, row_blocks)
        # Damp everything within `bound` of zero. A random block gives no estimate of the top.
        bound = float(max(lengths.min(), lengths.max() / 20))
        rate = math.acosh(max(float(lengths.max()) / bound, 1.01)) if products else math.inf
        degree = 2 * int(np.clip(math.log(_MAX_GROWTH) / rate, 2, _MAX_DEGREE) // 2)
        multiply(image, 2 / bound**2, block, -1.0)
        for term in range(3, degree + 1, 2):  # `image` holds the odd terms, `block` the even
            multiply(block, 2 / bound, image, -1 / bound if term == 3 else -1.0)
            multiply(image, 2 / bound, block, -1.0)
        products += degree


def _fill_randomly(block: Array, row_blocks: list[slice], rng: np.random.Generator) -> None:
    def fill(job: tuple[slice, int]) -> None:
        np.random.default_rng(job[1]).random(dtype=np.float32, out=block[job[0]])
        block[job[0]] -= 0.5

    map_threads(fill, zip(row_blocks, rng.integers(1 << 62, size=len(row_blocks)), strict=True))


def _run_rayleigh_ritz(
    block: Array, image: Array, row_blocks: list[slice]
) -> tuple[Array, Array, Array]:
    """Return the Ritz values, the norms of their vectors' images, and the rotation to them."""

    def compute_products(rows: slice) -> Array:
        x, y = block[rows], image[rows]
        return np.array([x.T @ x, x.T @ y, y.T @ y])

    total = np.zeros((3, block.shape[1], block.shape[1]))
    for start in range(0, len(row_blocks), 16):  # a few at a time, as each result can be large
        total += np.sum(
            map_threads(compute_products, row_blocks[start : start + 16]), axis=0, dtype=np.float64
        )
    gram, projected, image_gram = total
    unit = 1 / np.sqrt(np.maximum(gram.diagonal(), 1e-30))
    variances, axes = np.linalg.eigh(gram * unit * unit[:, None])
    basis = unit[:, None] * axes / np.sqrt(np.maximum(variances, 1e-5))
    values, ritz_vectors = np.linalg.eigh(basis.T @ projected @ basis)
    order = np.argsort(-np.abs(values), kind="stable")
    rotation = basis @ ritz_vectors[:, order]
    lengths = np.sqrt(np.maximum((rotation * (image_gram @ rotation)).sum(axis=0), 0))
    return values[order], lengths, rotation.astype(np.float32)


def _rotate(block: Array, rotation: Array, row_blocks: list[slice]) -> None:
    map_threads(lambda rows: np.copyto(block[rows], block[rows] @ rotation), row_blocks)


@kernel
def _scale_rows(
    adjacency: Adjacency, scale: Array, start: int, stop: int, entries: Array, row_squares: Array
) -> None:
    """Write the scaled `entries`, and each row's sum of their squares to `row_squares`."""
    for row in range(start, stop):
        squares = 0.0
        for entry in range(adjacency.indptr[row], adjacency.indptr[row + 1]):
            value = adjacency.weights[np.uint64(entry)] if len(adjacency.weights) else 1.0
            value *= scale[row] * scale[np.uint32(adjacency.indices[np.uint64(entry)])]
            entries[np.uint64(entry)] = value
            squares += value * value
        row_squares[row] = squares


@kernel
def _multiply(
    adjacency: Adjacency,
    entries: Array,
    start: int,
    stop: int,
    source: Array,
    factor: float,
    target: Array,
    target_factor: float,
) -> None:
    """`target = factor * matrix @ source + target_factor * target` in rows `start` to `stop`."""
    width, last_entry = source.shape[1], len(entries) - 1
    for row in range(start, stop):
        for column in range(0, width, LANES):
            total = broadcast(0)
            for entry in range(adjacency.indptr[row], adjacency.indptr[row + 1]):
                prefetch(
                    source,
                    adjacency.indices[np.uint64(min(entry + 32, last_entry))] * width + column,
                )
                vector = load(source, adjacency.indices[np.uint64(entry)] * width + column)
                total = total + vector * entries[np.uint64(entry)]
            offset = row * width + column
            store(target, offset, total * factor + load(target, offset) * target_factor)
