"""Starts of the search from the known labels of some nodes. -1 is an unknown label."""

import math

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array

_MAX_DIFFUSION_STEPS = 15
_DIFFUSION_BUDGET = 20_000_000  # multiplications; further steps are only taken to reach all nodes
_LABELS_PER_PASS = 32
_MISASSIGNED_FRACTION = 0.1  # the labelled nodes of a further block, relative to a labelled one


def diffuse_labels(adjacency: Adjacency, fixed: Array) -> Array:
    """Return each node's label by Poisson learning: random walks from centred point sources."""
    matrix = adjacency.drop_weights().to_scipy().astype(np.float32)
    n, seeds = len(fixed), np.flatnonzero(fixed >= 0)
    scale = 1 / np.maximum(np.diff(adjacency.indptr), 1).astype(np.float32)[:, None]
    fractions = np.bincount(fixed[seeds]) / len(seeds)
    step_count, reached = 1, fixed >= 0
    while step_count < _MAX_DIFFUSION_STEPS and (
        step_count * matrix.nnz * len(fractions) < _DIFFUSION_BUDGET or reached.mean() < 0.9
    ):
        reached |= matrix @ reached.astype(np.float32) > 0
        step_count += 1
    # The most frequent label comes first, and so wins the nodes that no walk reaches.
    order = np.argsort(-fractions, kind="stable")
    labels, max_potentials = np.zeros(n, np.int32), np.full(n, -np.inf)
    for first in range(0, len(order), _LABELS_PER_PASS):
        batch = order[first : first + _LABELS_PER_PASS]
        sources = (fixed[seeds, None] == batch) - fractions[batch]
        potentials: Array = np.zeros((n, len(batch)), np.float32)
        for step in range(step_count):
            raise_if_cancelled()
            potentials = matrix @ potentials if step else potentials
            potentials[seeds] += sources
            potentials *= scale
        best = potentials.argmax(axis=1)
        values = potentials[np.arange(n), best]
        labels = np.where(values > max_potentials, batch[best], labels)
        max_potentials = np.maximum(values, max_potentials)
    return np.where(fixed >= 0, fixed, labels)


def score_unlabelled_modules(modules: Array, fixed: Array) -> Array:
    """Return each module's log-likelihood ratio for lying outside all labelled blocks."""
    sizes, counts = np.bincount(modules), np.bincount(modules, fixed >= 0)
    expected = sizes * np.mean(fixed >= 0)
    ratios = expected * (1 - _MISASSIGNED_FRACTION) + counts * math.log(_MISASSIGNED_FRACTION)
    return np.where(counts < sizes, ratios, -np.inf)


def find_majority_labels(modules: Array, fixed: Array) -> Array:
    """Return the most frequent known label in each module, or -1."""
    seeds = np.flatnonzero(fixed >= 0)
    shape = (modules.max() + 1, fixed.max() + 1)
    overlap = sp.csr_array((np.ones(len(seeds)), (modules[seeds], fixed[seeds])), shape)
    return np.where(np.diff(overlap.indptr) > 0, overlap.argmax(axis=1), -1)


def select_further_modules(modules: Array, fixed: Array, count: int | None) -> Array:
    """Return the `count` modules that most likely have no known label, or all that likely do.

    The prior odds are Good and Turing's: the labelled modules whose label no other module has,
    against the rest. So if each label spans many modules, so probably do the unlabelled ones.
    """
    scores = score_unlabelled_modules(modules, fixed)
    if count is not None:
        return np.argsort(-scores, kind="stable")[: min(count, np.isfinite(scores).sum())]
    majorities = find_majority_labels(modules, fixed)
    frequencies = np.bincount(majorities[(majorities >= 0) & (scores <= 0)], minlength=1)
    singleton_count = np.count_nonzero(frequencies == 1)
    log_odds = math.log((singleton_count + 0.5) / (frequencies.sum() - singleton_count + 0.5))
    return np.flatnonzero((scores > 0) & (scores + log_odds > 0))
