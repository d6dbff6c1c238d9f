"""k-means for embeddings: fitted on a sample, with every start inside one kernel.

scikit-learn's costs a millisecond a start before any work, and its sums depend on the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import kernel, subroutine
from ...runtime.parallel import map_threads, raise_if_cancelled, split_range
from ...runtime.random_state import draw_uniform, make_rng_state
from ...runtime.types import Array

_MAX_ITERATIONS = 50
_MAX_RELOCATIONS = 10
_OPERATIONS_PER_CALL = 1 << 30


class _Fit(NamedTuple):
    points: Array  # (dimensions, n), so that loops over points vectorise
    centres: Array  # (k, dimensions)
    labels: Array  # (n,)
    nearest: Array  # (n,) squared distance to the nearest centre
    distances: Array  # (n,) scratch
    sizes: Array  # (k,)
    rng_state: Array


def run_kmeans(
    points: Array, k: int, rng: np.random.Generator, start_count: int, weights: Array | None = None
) -> Array:
    """Return a label below `k` for each row, from the best of several greedy k-means++ runs.

    Where there are many rows, centres are fitted to a sample drawn with these `weights`.
    """
    sample, max_sample_size = points, max(3000, 50 * k)
    if len(points) > max_sample_size:
        cumulative = np.cumsum(np.ones(len(points)) if weights is None else weights)
        positions = (np.arange(max_sample_size) + rng.random(max_sample_size)) * (
            cumulative[-1] / max_sample_size
        )
        sample = points[np.searchsorted(cumulative[:-1], positions)]
    columns = np.ascontiguousarray(sample.T, np.float32)
    rng_states = [make_rng_state(rng) for _ in range(start_count)]

    def run_starts(chunk: slice) -> _Fit:
        return min(
            (_run_start(columns, k, rng_state) for rng_state in rng_states[chunk]), key=_get_inertia
        )

    fits = map_threads(run_starts, split_range(start_count, columns.size * k / 4))
    return find_nearest_centres(points, _relocate_centres(min(fits, key=_get_inertia)))


def find_nearest_centres(points: Array, centres: Array) -> Array:
    """Return the index of the centre closest to each row."""
    offsets = (centres**2).sum(axis=1) / 2

    def assign(rows: slice) -> Array:
        return np.asarray((points[rows] @ centres.T - offsets).argmax(axis=1), np.int32)

    return np.concatenate(map_threads(assign, split_range(len(points), len(centres) / 2)))


def run_lloyd(points: Array, centres: Array) -> Array:
    """Return the labels to which k-means converges from `centres`, which keep their indices."""
    fit = _allocate_fit(
        np.ascontiguousarray(points.T, np.float32), len(centres), np.zeros(1, np.uint64)
    )
    fit.centres[:] = centres
    _iterate_lloyd(fit)
    return fit.labels


def normalize_rows(points: Array) -> Array:
    """Return the rows at unit length. A row that is zero up to rounding becomes zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    lengths[lengths <= 1e-9 * lengths.max(initial=0)] = np.inf
    return np.asarray(points / lengths[:, None])


def _allocate_fit(columns: Array, k: int, rng_state: Array) -> _Fit:
    dimensions, n = columns.shape
    nearest, distances = np.full((2, n), np.finfo(np.float32).max, np.float32)
    centres = np.empty((k, dimensions), np.float32)
    return _Fit(columns, centres, np.zeros(n, np.int32), nearest, distances, np.empty(k), rng_state)


def _run_start(columns: Array, k: int, rng_state: Array) -> _Fit:
    fit = _allocate_fit(columns, k, rng_state)
    trial_count = 2 + int(2 * math.log(k))
    stride = max(1, _OPERATIONS_PER_CALL // (trial_count * columns.size))
    for first in range(0, k, stride):
        raise_if_cancelled()
        _seed_centres(fit, first, min(first + stride, k), trial_count)
    _iterate_lloyd(fit)
    return fit


def _get_inertia(fit: _Fit) -> float:
    return float(fit.nearest.sum())


def _relocate_centres(fit: _Fit) -> Array:
    """Return the centres after relocating the most redundant one, while the inertia falls.

    With many clusters, a run often ends with two centres in one of them and none in another.
    """
    k = len(fit.centres)
    for _ in range(min(k // 4, _MAX_RELOCATIONS)):
        centres, inertia = fit.centres.copy(), _get_inertia(fit)
        products, sizes = centres @ centres.T, fit.sizes + 1e-9
        squared_distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        np.fill_diagonal(squared_distances, np.inf)
        redundant = (squared_distances.min(axis=1) * sizes).argmin()
        fit.centres[redundant] = centres[-1]
        _run_lloyd_iterations(fit._replace(centres=fit.centres[:-1]), 1, math.inf)
        _seed_centres(fit, k - 1, k, min(4 * k, 200))
        _iterate_lloyd(fit)
        if _get_inertia(fit) > inertia * (1 - 0.02 / k):
            return centres
    return fit.centres


def _iterate_lloyd(fit: _Fit) -> None:
    stride = min(
        _MAX_ITERATIONS, max(1, _OPERATIONS_PER_CALL // (fit.points.size * len(fit.centres)))
    )
    inertia = math.inf
    for _ in range(0, _MAX_ITERATIONS, stride):
        raise_if_cancelled()
        if _run_lloyd_iterations(fit, stride, inertia):
            return
        inertia = float(fit.nearest.sum(dtype=np.float64))


@subroutine
def _compute_distances(fit: _Fit, centre: int) -> None:
    distances = fit.distances
    for i in range(len(distances)):
        distances[i] = 0
    for axis in range(len(fit.points)):
        coordinate = fit.centres[centre, axis]
        for i in range(len(distances)):
            difference = fit.points[axis, i] - coordinate
            distances[i] += difference * difference


@subroutine
def _try_point(fit: _Fit, centre: int, point: int) -> None:
    for axis in range(len(fit.points)):
        fit.centres[centre, axis] = fit.points[axis, point]
    _compute_distances(fit, centre)


@kernel
def _seed_centres(fit: _Fit, first: int, stop: int, trial_count: int) -> None:
    """Sample points by squared distance, and keep the one that lowers the inertia most."""
    n = len(fit.nearest)
    for centre in range(first, stop):
        total = 0.0
        for i in range(n):
            total += fit.nearest[i]
        best, min_inertia = n - 1, math.inf
        for _ in range(trial_count if centre else 1):
            point, remainder = n - 1, draw_uniform(fit.rng_state) * total
            while point > 0 and remainder >= fit.nearest[point]:
                remainder -= fit.nearest[point]
                point -= 1
            _try_point(fit, centre, point)
            inertia = 0.0
            for i in range(n):
                inertia += min(fit.nearest[i], fit.distances[i])
            if inertia < min_inertia:
                best, min_inertia = point, inertia
        _try_point(fit, centre, best)
        for i in range(n):
            fit.nearest[i] = min(fit.nearest[i], fit.distances[i])


@kernel
def _run_lloyd_iterations(fit: _Fit, iteration_count: int, previous: float) -> bool:
    """Run up to `iteration_count` iterations, and return whether the inertia has converged.

    `previous` is the inertia of the preceding iteration.
    """
    n, k = len(fit.labels), len(fit.centres)
    for _ in range(iteration_count):
        for centre in range(k):
            _compute_distances(fit, centre)
            fit.sizes[centre] = 0
            for i in range(n):
                closer = (centre == 0) | (fit.distances[i] < fit.nearest[i])
                fit.labels[i] = centre if closer else fit.labels[i]
                fit.nearest[i] = fit.distances[i] if closer else fit.nearest[i]
        inertia = 0.0
        for i in range(n):
            inertia += fit.nearest[i]
        if inertia >= previous * (1 - 1e-5):
            return True
        previous = inertia
        for i in range(n):
            fit.sizes[fit.labels[i]] += 1
        for axis in range(len(fit.points)):
            for centre in range(k):
                if fit.sizes[centre]:
                    fit.centres[centre, axis] = 0
            for i in range(n):
                centre = fit.labels[i]
                fit.centres[centre, axis] += fit.points[axis, i] / fit.sizes[centre]
    return False
