"""Membership probabilities that allow for uncertainty in the fit, by averaging over refits."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ...runtime.parallel import map_threads
from ...runtime.types import Array, ProgressCallback
from .belief_propagation import MAX_SWEEPS, Posterior
from .edge_types import BlockData

_EDGE_FRACTION = 0.8  # kept for each refit
_MAX_REFITS = 10
_ENTRY_BUDGET = 2_000_000  # of all refits together, beyond the first
_MIN_RELATIVE_SAVING = 0.8  # below this, a refit has missed blocks and is not another optimum
_MIN_AGREEMENT = 0.98  # from here on, two partitions count as the same optimum


def average_marginals(
    data: BlockData,
    labels: Array,
    propagate: Callable[[Array, np.random.Generator, int], Posterior],
    fit_subsample: Callable[[BlockData, np.random.Generator], tuple[Array, Posterior]],
    update_progress: ProgressCallback,
) -> sp.csr_array:
    """Return each node's probability of each block of `labels`, less a part that follows the prior.

    Where the model holds, each refit returns, on all edges, to one fixed point, whose marginals are
    calibrated. Elsewhere they reach different optima, and a node is certain only if these agree.
    ``propagate(start, rng, max_sweeps)`` runs belief propagation on all edges.
    """
    rng, k = np.random.default_rng(0), int(labels.max()) + 1
    reference = propagate(labels, rng, MAX_SWEEPS)
    # Marginals about these blocks give them no less probability than they expect to.
    own = (reference.marginals * (reference.support == labels[:, None])).sum(axis=1)
    if np.mean((reference.marginals**2).sum(axis=1) - own) > 1 - _MIN_AGREEMENT:
        reference = propagate(labels, rng, 1)

    def refit(refit_rng: np.random.Generator) -> tuple[sp.csr_array, float]:
        subsample = data.subsample_edges(_EDGE_FRACTION, refit_rng)
        if subsample is None or k == len(labels):
            return reference.to_sparse(), 1.0
        start, subsample_posterior = fit_subsample(subsample, refit_rng)
        posterior = propagate(start, refit_rng, MAX_SWEEPS)
        update_progress()
        if reference.saving > 0 and posterior.saving < _MIN_RELATIVE_SAVING * reference.saving:
            return reference.to_sparse(), 1.0
        table, agreement = _translate_marginals(posterior, reference)
        if agreement < _MIN_AGREEMENT:
            table = _translate_marginals(subsample_posterior, reference)[0]
        return table, agreement

    refit_count = min(_MAX_REFITS, 1 + _ENTRY_BUDGET // len(data.symmetric_adjacency.indices))
    rngs = rng.spawn(refit_count)
    first_count = (refit_count + 2) // 3
    refits = map_threads(refit, rngs[:first_count])
    if min(agreement for _, agreement in refits) < _MIN_AGREEMENT:
        refits += map_threads(refit, rngs[first_count:])
    return sum((table for table, _ in refits), reference.to_sparse()) / (len(refits) + 1)


def _translate_marginals(posterior: Posterior, reference: Posterior) -> tuple[sp.csr_array, float]:
    """Return the marginals over the blocks of `reference`, and the agreement of the two fits.

    Each block of `posterior` stands for the blocks of `reference` in proportion to their overlap.
    A node counts by the margins of its two labels, so that a near tie is not a disagreement.
    """
    weights = np.full(len(reference.labels), 1e-9)
    weights += _compute_margins(posterior) * _compute_margins(reference)
    shape = (len(posterior.prior), len(reference.prior))
    overlap = sp.csr_array((weights, (posterior.labels, reference.labels)), shape=shape)
    translation = sp.diags_array(1 / np.maximum(overlap.sum(axis=1), 1e-300)) @ overlap
    agreement = min(overlap.max(axis=axis).sum() for axis in (0, 1)) / weights.sum()
    return posterior.to_sparse() @ translation, float(agreement)


def _compute_margins(posterior: Posterior) -> Array:
    """Return the difference between each node's two highest probabilities."""
    return np.asarray(posterior.marginals[:, 0] - posterior.marginals[:, 1:2].sum(axis=1))
