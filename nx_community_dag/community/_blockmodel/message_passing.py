"""One sweep of belief propagation with sparse marginals.

A node keeps the probabilities of its few likeliest blocks, its support. The remaining probability
is spread over all blocks in proportion to the prior. Under assortative rates a sweep therefore
takes time linear in the edges, whatever the number of blocks.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.simd import prefetch
from ...runtime.types import Array
from .typed_graph import TypedGraph


class Rates(NamedTuple):
    """The rate from a neighbour's block `s` to a node's block `r` is ``base + excess[s, r]``.

    Assortative rates store only the diagonal of `excess`, as a single column.
    """

    base: Array  # (channels,)
    excess: Array  # (channels, k, 1 or k)
    prior: Array  # (k,) the fraction of the nodes in each block
    log_prior: Array  # (k,)
    prior_entropy: float
    min_probability: float  # a less likely block leaves the support


class Beliefs(NamedTuple):
    """Marginals and messages. The messages of a node share its support."""

    states: Array  # (n,) int32: the block of a node that is certain, else minus its support size
    support: Array  # (n, slots) int32, likeliest first
    marginals: Array  # (n, slots), zero in unused slots
    messages: Array  # (entries, slots) float32, from the row's node; unused if it is certain
    reverse_entries: Array  # (entries,) int32: the same edge in the other endpoint's row


class NodeTerms(NamedTuple):
    """What a node's own data say about its block. Without such data the arrays have no rows."""

    blocks: Array  # (n, width) int32: distinct blocks, or -1
    values: Array  # (n, width) their log-likelihood ratios; that of any other block is 0
    edge_scores: Array  # (n, width) output: their unnormalised log posteriors without `values`
    fixed: Array  # (n,) int32: the node's known block, else -1


class Sweep(NamedTuple):
    """The accumulators and scratch space of a sweep."""

    field: Array  # (channels, k) expected edges per unit of exposure, less those without blocks
    counts: Array  # expected entries, in the shape of `Rates.excess`
    sums: Array  # (3,) entropy plus edge log-likelihood, change of the marginals, uncertainty
    products: Array  # (k,) of the incoming factors; zero between nodes
    scores: Array  # (k,) the logarithms that were moved out of `products`
    candidates: Array  # (k + 1,) int32
    slots: Array  # (k,) int32: the slot of each block in the current support, else -1
    factors: Array  # (k,)
    incoming: Array  # (slots,) the current message
    incoming_blocks: Array  # (slots,) int32


@inline_subroutine
def _read_message(
    graph: TypedGraph, beliefs: Beliefs, sweep: Sweep, entry: int
) -> tuple[int, float]:
    """Copy the message into `sweep`, and return its support size and its total probability."""
    neighbor = np.uint32(graph.indices[entry])
    state = beliefs.states[neighbor]
    if state >= 0:
        sweep.incoming_blocks[0], sweep.incoming[0] = state, 1.0
        return 1, 1.0
    total, reverse_entry = 0.0, np.uint32(beliefs.reverse_entries[entry])
    for slot in range(-state):
        sweep.incoming_blocks[slot] = beliefs.support[neighbor, slot]
        sweep.incoming[slot] = beliefs.messages[reverse_entry, slot]
        total += sweep.incoming[slot]
    return -state, min(total, 1.0)


@inline_subroutine
def _prefetch_message(graph: TypedGraph, beliefs: Beliefs, entry: int) -> None:
    upcoming = np.uint64(np.minimum(np.int64(entry) + 16, len(graph.indices) - 1))
    neighbor = graph.indices[upcoming]
    width = beliefs.support.shape[1] * (beliefs.states[np.uint32(neighbor)] < 0)
    prefetch(beliefs.messages, beliefs.reverse_entries[upcoming] * width)
    prefetch(beliefs.support, neighbor * width)


@inline_subroutine
def _multiply_factor(sweep: Sweep, block: int | np.uint32, factor: float) -> None:
    product = sweep.products[block] * max(factor, 1e-12)
    if not 1e-100 < product < 1e100:
        sweep.scores[block] += math.log(product)
        product = 1.0
    sweep.products[block] = product


@subroutine
def _shift_field(
    graph: TypedGraph, rates: Rates, beliefs: Beliefs, sweep: Sweep, node: int, sign: float
) -> None:
    """Add the node's contribution to the external field (`sign` 1) or remove it (`sign` -1)."""
    width = rates.excess.shape[2]
    for slot in range(max(1, -beliefs.states[node])):
        block = np.uint32(beliefs.support[node, slot])
        first = block if width == 1 else np.uint32(0)
        for channel in range(len(rates.base)):
            exposure = graph.totals[node, channel >> 1, 2 - (channel & 1)]
            exposure *= sign * beliefs.marginals[node, slot]
            for column in range(np.uint64(width)):
                sweep.field[channel, first + column] += (
                    exposure * rates.excess[channel, block, column]
                )


@subroutine
def _collect_messages(
    graph: TypedGraph, rates: Rates, beliefs: Beliefs, sweep: Sweep, node: int
) -> int:
    """Multiply the factors of the node's edges, and return the number of candidate blocks."""
    k, width = rates.excess.shape[1:]
    candidate_count = k if width > 1 or k <= len(sweep.incoming) else 0
    for index in range(candidate_count):
        sweep.candidates[index], sweep.products[index] = index, 1.0
    for entry in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
        _prefetch_message(graph, beliefs, entry)
        channel, state = (
            np.uint16(graph.channels[entry]),
            beliefs.states[np.uint32(graph.indices[entry])],
        )
        if width == 1 and state >= 0:
            block = np.uint32(state)
            sweep.candidates[np.uint32(candidate_count)] = block
            is_new = sweep.products[block] == 0
            candidate_count += is_new
            sweep.products[block] += is_new
            _multiply_factor(
                sweep, block, 1 + rates.excess[channel, block, 0] / rates.base[channel]
            )
            continue
        size, total = _read_message(graph, beliefs, sweep, entry)
        if width == 1:
            scale = 1 / (1 - total + total * rates.base[channel])
            for slot in range(size):
                block = np.uint32(sweep.incoming_blocks[slot])
                if sweep.products[block] == 0:
                    sweep.candidates[candidate_count], sweep.products[block] = block, 1.0
                    candidate_count += 1
                excess = sweep.incoming[slot] * rates.excess[channel, block, 0]
                _multiply_factor(sweep, block, 1 + excess * scale)
        else:
            for target in range(np.uint64(k)):
                factor = 1.0
                for slot in range(size):
                    source = np.uint32(sweep.incoming_blocks[slot])
                    factor += sweep.incoming[slot] * rates.excess[channel, source, target]
                _multiply_factor(sweep, target, factor)
    return int(candidate_count)


@subroutine
def _score_candidates(
    graph: TypedGraph, rates: Rates, terms: NodeTerms, sweep: Sweep, node: int, count: int
) -> tuple[int, float]:
    """Complete the candidates' log posteriors, and leave their non-edge parts in `products`.

    Returns the number of candidates, and the prior probability of the other admissible blocks.
    """
    width, fixed = terms.blocks.shape[1], terms.fixed[node] if len(terms.fixed) else -1
    for slot in range(width + (fixed >= 0)):
        listed = terms.blocks[node, slot] if slot < width else fixed
        if listed >= 0 and sweep.products[listed] == 0:
            sweep.candidates[count], sweep.products[listed] = listed, 1.0
            count += 1
    remainder = 1.0
    for index in range(count):
        block = np.uint32(sweep.candidates[index])
        remainder -= rates.prior[block]
        node_term = rates.log_prior[block]
        for channel in range(len(rates.base)):
            exposure = graph.totals[node, channel >> 1, 1 + (channel & 1)]
            node_term -= exposure * sweep.field[channel, block]
        sweep.scores[block] += math.log(sweep.products[block]) + node_term
        sweep.products[block] = node_term
    for slot in range(width):
        listed = terms.blocks[node, slot]
        if listed >= 0:
            terms.edge_scores[node, slot] = sweep.scores[listed]
            sweep.scores[listed] += terms.values[node, slot]
            sweep.products[listed] += terms.values[node, slot]
    if fixed >= 0:
        remainder = 0.0
        for index in range(count):
            if sweep.candidates[index] != fixed:
                sweep.scores[sweep.candidates[index]] = -math.inf
    return count, remainder


@subroutine
def _update_marginal(
    rates: Rates, beliefs: Beliefs, sweep: Sweep, node: int, count: int, remainder: float
) -> float:
    """Set the node's marginal from `count` candidates, and return the probability outside it."""
    max_score = log_remainder = math.log(remainder) if remainder > 1e-9 else -math.inf
    for index in range(count):
        max_score = max(max_score, sweep.scores[np.uint32(sweep.candidates[index])])
    normalizer = math.exp(log_remainder - max_score)
    for index in range(count):
        block = np.uint32(sweep.candidates[index])
        difference = sweep.scores[block] - max_score
        sweep.scores[block] = math.exp(difference) if difference > -30 else 0.0
        normalizer += sweep.scores[block]
    previous_block, previous = beliefs.support[node, 0], beliefs.marginals[node, 0]
    sweep.sums[1] += abs(sweep.scores[previous_block] / normalizer - previous)
    sweep.sums[0] += math.log(normalizer) + max_score
    size, outside, last_node_term = 0, 1.0, 0.0
    for slot in range(len(sweep.incoming)):
        beliefs.marginals[node, slot] = 0
    while size < min(count, len(sweep.incoming)):
        best = sweep.candidates[0]
        for index in range(1, count):
            block = sweep.candidates[index]
            best = block if sweep.scores[np.uint32(block)] > sweep.scores[np.uint32(best)] else best
        probability = sweep.scores[best] / normalizer
        if size and probability < rates.min_probability:
            break
        beliefs.support[node, size], beliefs.marginals[node, size] = best, probability
        sweep.sums[0] -= probability * sweep.products[best]
        sweep.scores[best], last_node_term = -1.0, sweep.products[best]
        outside -= probability
        size += 1
    for index in range(count):
        block = np.uint32(sweep.candidates[index])
        sweep.scores[block] = sweep.products[block] = 0
    outside = max(outside, 0.0)
    sweep.sums[2] += 1 - beliefs.marginals[node, 0]
    beliefs.states[node] = -max(size, 1)
    if size == 1 and outside < rates.min_probability:
        beliefs.states[node] = beliefs.support[node, 0]
        # Condition on that block, so that the entropy and the counts stay consistent.
        sweep.sums[0] += math.log(beliefs.marginals[node, 0]) - outside * last_node_term
        beliefs.marginals[node, 0], outside = 1.0, 0.0
    sweep.sums[0] += outside * rates.prior_entropy
    return outside


@subroutine
def _send_messages(
    graph: TypedGraph, rates: Rates, beliefs: Beliefs, sweep: Sweep, node: int, outside: float
) -> None:
    """Write the node's cavity marginals, and add its edges to the expected counts."""
    width, own_size = rates.excess.shape[2], max(1, -beliefs.states[node])
    for slot in range(own_size):
        sweep.slots[beliefs.support[node, slot]] = slot
    product, factors, own_state = 1.0, sweep.factors, beliefs.states[node]
    for entry in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
        if not 1e-100 < product < 1e100:
            sweep.sums[0] += math.log(product) / 2
            product = 1.0
        channel, state = (
            np.uint16(graph.channels[entry]),
            beliefs.states[np.uint32(graph.indices[entry])],
        )
        base = rates.base[channel]
        if min(state, own_state) >= 0:  # both endpoints are certain
            column, is_stored = (
                np.uint32(own_state * (width > 1)),
                (width > 1) | (state == own_state),
            )
            sweep.counts[channel, np.uint32(state), column] += is_stored
            product *= (
                base * base / (base + is_stored * rates.excess[channel, np.uint32(state), column])
            )
            continue
        size, total = _read_message(graph, beliefs, sweep, entry)
        background = 1 - total + total * base
        normalizer = outside / background
        for own in range(own_size):
            block, factor = np.uint32(beliefs.support[node, own]), background
            column = block if width > 1 else np.uint32(0)
            for slot in range(size):
                source = np.uint32(sweep.incoming_blocks[slot])
                probability = sweep.incoming[slot] * ((width > 1) | (source == block))
                factor += probability * rates.excess[channel, source, column]
            factors[own] = beliefs.marginals[node, own] / max(factor, 1e-12 * background)
            normalizer += factors[own]
        for slot in range(size):
            source = np.uint32(sweep.incoming_blocks[slot])
            first = 0 if width > 1 else sweep.slots[source]
            for own in range(max(first, 0), own_size if width > 1 else first + 1):
                column = np.uint32(beliefs.support[node, own] if width > 1 else 0)
                rate = base + rates.excess[channel, source, column]
                sweep.counts[channel, source, column] += sweep.incoming[slot] * rate * factors[own]
        if own_state < 0:
            for own in range(own_size):
                beliefs.messages[entry, own] = factors[own] / normalizer
        # The factors were relative to `background`, and each endpoint takes half of the edge term.
        product *= normalizer * background * background
    sweep.sums[0] += math.log(product) / 2
    for slot in range(own_size):
        sweep.slots[beliefs.support[node, slot]] = -1


@kernel
def sweep_messages(
    graph: TypedGraph, rates: Rates, terms: NodeTerms, beliefs: Beliefs, sweep: Sweep, order: Array
) -> None:
    """Update the marginal and the outgoing messages of each node in `order`."""
    for node in order:
        _shift_field(graph, rates, beliefs, sweep, node, -1.0)
        count = _collect_messages(graph, rates, beliefs, sweep, node)
        count, remainder = _score_candidates(graph, rates, terms, sweep, node, count)
        outside = _update_marginal(rates, beliefs, sweep, node, count, remainder)
        _shift_field(graph, rates, beliefs, sweep, node, 1.0)
        _send_messages(graph, rates, beliefs, sweep, node, outside)


@kernel
def sum_marginals(graph: TypedGraph, beliefs: Beliefs, totals: Array, sizes: Array) -> None:
    """Add each block's expected totals and size. The last row takes the remainder."""
    for node in range(len(beliefs.states)):
        support_size, remainder = max(1, -beliefs.states[node]), 1.0
        for slot in range(support_size + 1):
            block, probability = len(sizes) - 1, max(remainder, 0.0)
            if slot < support_size:
                block, probability = beliefs.support[node, slot], beliefs.marginals[node, slot]
            remainder -= probability
            sizes[block] += probability
            for t in range(totals.shape[1]):
                totals[block, t, 1] += probability * graph.totals[node, t, 1]
                totals[block, t, 2] += probability * graph.totals[node, t, 2]
                totals[block, t, 3] += probability * probability * graph.totals[node, t, 3]
