"""Belief propagation, with the rates re-estimated after each sweep."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, expit, gammaln

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .edge_types import BlockData, Model
from .message_passing import Beliefs, NodeTerms, Rates, Sweep, sum_marginals, sweep_messages
from .objective import (
    ASSORTATIVE_SHAPES,
    GENERAL_SHAPES,
    compute_label_cost,
    compute_saving,
    fit_pair_prior,
    fit_rate_prior,
    get_inner_edges,
    get_pair_edges,
    get_volumes,
)
from .typed_graph import BlockStatistics, Total, TypedGraph, draw_node_order, sum_blocks

MAX_SWEEPS = 30
MAX_SUPPORT = 8
_TOLERANCE = 0.05  # of the change of the marginals in a sweep, relative to their uncertainty
_SMALL_NODE_COUNT = 500  # up to here, a fraction of a nat can decide the number of blocks
_OPERATIONS_PER_CALL = 1 << 25
NO_NODE_TERMS = NodeTerms(
    np.empty((0, 0), np.int32), np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int32)
)


class Posterior(NamedTuple):
    """Each node's probability of each block, under the rates that were fitted with them."""

    labels: Array  # (n,) the likeliest block of each node
    support: Array  # (n, slots) the likeliest blocks, in descending order
    marginals: Array  # (n, slots) their probabilities; the remainder follows `prior`
    prior: Array  # (k,)
    saving: float  # as `compute_saving`, but summed over partitions by the Bethe approximation
    assortative_saving: float  # of the same marginals under the assortative model
    edge_evidence: float  # as `compute_edge_evidence`, of the expected statistics

    def to_sparse(self) -> sp.csr_array:
        """Return the (n, k) marginals, without the remainder."""
        n, slot_count = self.support.shape
        arrays = (self.marginals.ravel(), self.support.ravel(), np.arange(n + 1) * slot_count)
        return sp.csr_array(arrays, shape=(n, len(self.prior)))


def propagate_beliefs(
    data: BlockData,
    labels: Array,
    general: bool,
    rng: np.random.Generator,
    max_sweeps: int = MAX_SWEEPS,
    model: Model | None = None,
    update_terms: Callable[[Beliefs, Array], NodeTerms] = lambda beliefs, prior: NO_NODE_TERMS,
) -> Posterior:
    """Return the posterior that is reached from `labels`, which must have no empty block.

    `update_terms` is called before each sweep. The savings do not include its terms.
    """
    graph, penalty = model or data.select_model(labels, general)
    n, k = len(labels), int(labels.max()) + 1
    slot_count = min(k, MAX_SUPPORT)
    beliefs = Beliefs(
        states=labels.astype(np.int32),
        support=np.zeros((n, slot_count), np.int32),
        marginals=np.zeros((n, slot_count)),
        messages=np.empty((len(graph.indices), slot_count), np.float32),
        reverse_entries=data.reverse_entries,
    )
    beliefs.support[:, 0], beliefs.marginals[:, 0] = labels, 1
    statistics = sum_blocks(graph, labels, general)
    order = draw_node_order(n, rng)
    operations = (
        (len(graph.indices) + n * len(graph.edge_counts)) * slot_count * (k if general else 1)
    )
    chunks = np.array_split(order, operations // _OPERATIONS_PER_CALL + 1)
    tolerance = _TOLERANCE if n > _SMALL_NODE_COUNT else _TOLERANCE / 4
    history = []
    for _ in range(max_sweeps):
        rates = _estimate_rates(statistics)
        sweep = _start_sweep(rates, statistics, slot_count)
        terms = update_terms(beliefs, rates.prior)
        for chunk in chunks:
            raise_if_cancelled()
            sweep_messages(graph, rates, terms, beliefs, sweep, chunk)
        statistics = _compute_expected_statistics(graph, beliefs, rates, sweep, general)
        log_normalizer, change, uncertainty = sweep.sums
        if change <= tolerance * (uncertainty + n / 200):
            break
        # Without blocks to find, the messages may fluctuate indefinitely.
        history.append(sweep.sums[1:])
        if len(history) > 4 and np.allclose(
            history[-1], history[-4], rtol=0, atol=uncertainty / 100
        ):
            break
    # Each edge has two entries, and those outside `counts` have the base rate.
    log_likelihood = (sweep.counts * np.log1p(rates.excess / rates.base[:, None, None])).sum() / 2
    log_likelihood += graph.edge_counts @ np.log(rates.base[::2])
    entropy = float(log_normalizer - log_likelihood)
    # The label cost is that of an unlabelled partition, but uncertain marginals already sum over
    # the permutations of the labels.
    entropy -= math.lgamma(k + 1) * min(uncertainty / max(n - statistics.sizes.max(), 1e-9), 1)
    saving = assortative_saving = compute_saving(statistics) + entropy - penalty
    evidence = saving - entropy + penalty + compute_label_cost(statistics.sizes)
    if general:
        assortative_saving = (
            compute_saving(statistics._replace(pair_counts=None)) + entropy - penalty
        )
    prior = statistics.sizes / n
    labels = beliefs.support[:, 0].copy()
    return Posterior(
        labels, beliefs.support, beliefs.marginals, prior, saving, assortative_saving, evidence
    )


def _estimate_rates(statistics: BlockStatistics) -> Rates:
    inner, expected = get_inner_edges(statistics.totals)
    type_count, k = inner.shape
    general = statistics.pair_counts is not None
    shapes = GENERAL_SHAPES if general else ASSORTATIVE_SHAPES
    inner_rates = fit_rate_prior(inner, expected, shapes).estimate_rates(inner, expected)
    if general:
        base = np.ones(type_count)
        table = fit_pair_prior(statistics).estimate_rates(*get_pair_edges(statistics))
        table[:, :: k + 1] = inner_rates
        table = table.reshape(type_count, k, k)
        table = np.stack([table.swapaxes(1, 2), table], axis=1).reshape(-1, k, k)
    else:
        between = np.maximum(statistics.edge_counts - [inner.sum(axis=1), expected.sum(axis=1)], 0)
        base = (between[0] + 1) / (between[1] + 1)
        table = inner_rates.repeat(2, axis=0)[:, :, None]
    base = base.repeat(2)
    prior = _estimate_prior(statistics.sizes)
    # A block that leaves the support must be unlikely even without the node's strongest edge.
    contrast = min(table.min(), base.min()) / max(table.max(), base.max())
    excess = np.ascontiguousarray(table - base[:, None, None])
    min_probability = float(np.clip(0.02 * contrast, 1e-7, 2e-3))
    return Rates(base, excess, prior, np.log(prior), float(entr(prior).sum()), min_probability)


def _estimate_prior(sizes: Array) -> Array:
    """Return the blocks' prior probabilities, averaged over equal and freely varying ones.

    Free probabilities alone reinforce chance differences in size, up to a collapse.
    """
    n, k = sizes.sum(), len(sizes)
    log_odds_free = gammaln(sizes + 1).sum() + gammaln(k) - gammaln(n + k) + n * math.log(k)
    weight = expit(log_odds_free)
    return np.asarray(weight * (sizes + 1e-3) / (n + 1e-3 * k) + (1 - weight) / k)


def _start_sweep(rates: Rates, statistics: BlockStatistics, slot_count: int) -> Sweep:
    volumes, k = get_volumes(statistics), len(rates.prior)
    if statistics.pair_counts is None:
        field = volumes * rates.excess[..., 0]
    else:
        field = (volumes[:, None] @ rates.excess)[:, 0]
    field += ((rates.base - 1) * volumes.sum(axis=1))[:, None]
    return Sweep(
        field=np.ascontiguousarray(field),
        counts=np.zeros(rates.excess.shape),
        sums=np.zeros(3),
        products=np.zeros(k),
        scores=np.zeros(k),
        candidates=np.zeros(k + 1, np.int32),
        slots=np.full(k, -1, np.int32),
        factors=np.zeros(k),
        incoming=np.zeros(slot_count),
        incoming_blocks=np.zeros(slot_count, np.int32),
    )


def _compute_expected_statistics(
    graph: TypedGraph, beliefs: Beliefs, rates: Rates, sweep: Sweep, general: bool
) -> BlockStatistics:
    k, type_count = len(rates.prior), len(graph.edge_counts)
    sums = np.zeros((k + 1, type_count, len(Total)))
    sizes = np.zeros(k + 1)
    sum_marginals(graph, beliefs, sums, sizes)
    totals = sums[:k] + rates.prior[:, None, None] * sums[k]
    outgoing, incoming = sweep.counts[::2], sweep.counts[1::2]
    pair_counts = None
    if general:
        pair_counts = (outgoing.swapaxes(1, 2) + incoming) / 2
        symmetrized = (pair_counts + pair_counts.swapaxes(1, 2)) / 2
        pair_counts = np.where(graph.symmetric[:, None, None], symmetrized, pair_counts)
        # The edges of the remainder are spread as they would be without blocks.
        missing = np.maximum(graph.edge_counts - pair_counts.sum(axis=(1, 2)), 0)
        pair_counts += missing[:, None, None] * np.outer(rates.prior, rates.prior)
        totals[..., Total.INNER] = pair_counts.diagonal(axis1=1, axis2=2).T
    else:
        totals[..., Total.INNER] = (outgoing + incoming)[..., 0].T / 2
    sizes = sizes[:k] + rates.prior * sizes[k]
    return BlockStatistics(sizes, totals, graph.edge_counts, graph.symmetric, pair_counts)
