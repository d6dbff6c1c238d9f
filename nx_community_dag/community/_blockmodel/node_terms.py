"""The node terms of belief propagation, re-estimated between its sweeps."""

import numpy as np

from ...runtime.types import Array
from .attributes import AttributeTable
from .belief_propagation import NO_NODE_TERMS
from .message_passing import Beliefs, NodeTerms

MAX_DENSE_BLOCKS = 64  # with more, attributes only choose among a node's likeliest blocks
_WEIGHTS = np.array([1, 0.7, 0.5, 0.35, 0.25, 0.12, 0.06, 0.03, 0.01, 0.003, 0])
_MAX_WEIGHT_LOSS = 2  # nats; a smaller loss of likelihood is no reason to lower the weight
_MAX_CALIBRATION_SIZE = 40_000  # nodes times blocks


class NodeTermEstimator:
    """Estimates the attributes' log-likelihood ratios from the current marginals.

    Parameters
    ----------
    fixed : array
        Each node's known block, else -1.
    weight : float or None
        The factor of the ratios. None selects the one, up to 1, at which they best predict what
        edges and known labels say. Attributes that are correlated, or that follow other groups,
        then cannot outweigh the edges.
    """

    def __init__(
        self, attributes: AttributeTable | None, fixed: Array, weight: float | None
    ) -> None:
        self.attributes, self.weight = attributes, weight
        self.terms = NO_NODE_TERMS._replace(fixed=fixed.astype(np.int32))
        self._sweep_count = 0

    def __call__(self, beliefs: Beliefs, prior: Array) -> NodeTerms:
        """Return the terms of the next sweep."""
        self._sweep_count += 1
        if self.attributes is None or (self._sweep_count > 3 and self._sweep_count % 2 == 0):
            return self.terms
        support, marginals, k = beliefs.support, beliefs.marginals, len(prior)
        profiles = self.attributes.fit_profiles(support, marginals, k)
        dense = k <= MAX_DENSE_BLOCKS
        if profiles.log_bayes_factor == 0 or (not dense and self._sweep_count == 1):
            self.terms = NO_NODE_TERMS._replace(fixed=self.terms.fixed)
            return self.terms
        scores = self.attributes.score_blocks(profiles, support, marginals, dense)
        if dense:
            blocks = np.tile(np.arange(k, dtype=np.int32), (len(support), 1))
        else:
            blocks = np.where(marginals > 0, support, np.int32(-1))
        scores *= self.weight or self._fit_weight(beliefs, prior, blocks, scores)
        self.terms = NodeTerms(blocks, scores, np.zeros(scores.shape), self.terms.fixed)
        return self.terms

    def _fit_weight(self, beliefs: Beliefs, prior: Array, blocks: Array, scores: Array) -> float:
        """Return the weight of greatest likelihood for the model ``P(block | attributes)``."""
        rows = slice(None, None, scores.size // _MAX_CALIBRATION_SIZE + 1)
        blocks, scores, fixed = blocks[rows], scores[rows], self.terms.fixed[rows, None]
        if self.terms.blocks.shape[1] == len(prior):
            log_posteriors = self.terms.edge_scores[rows]
        else:
            marginals = _look_up(blocks, beliefs.support[rows], beliefs.marginals[rows])
            with np.errstate(divide="ignore"):
                log_posteriors = np.log(marginals)
            if self.terms.blocks.size:
                log_posteriors -= _look_up(blocks, self.terms.blocks[rows], self.terms.values[rows])
        log_posteriors = np.where(fixed >= 0, np.where(blocks == fixed, 0, -np.inf), log_posteriors)
        priors = np.where(blocks >= 0, prior[blocks], 0)
        log_priors = np.log(np.column_stack([priors, 1 - priors.sum(axis=1)]).clip(1e-300))
        padded = np.column_stack([scores, np.zeros(len(scores))])  # for all other blocks
        log_posteriors, scores, log_priors, padded = (
            np.ascontiguousarray(table.T) for table in (log_posteriors, scores, log_priors, padded)
        )
        likelihoods = np.array(
            [
                _sum_log_normalizers(log_posteriors + weight * scores)
                - _sum_log_normalizers(log_priors + weight * padded)
                for weight in _WEIGHTS
            ]
        )
        return float(_WEIGHTS[(likelihoods >= likelihoods.max() - _MAX_WEIGHT_LOSS).argmax()])


def _look_up(blocks: Array, keys: Array, values: Array) -> Array:
    """Return the `values` of `blocks`, by the `keys` in the same row, or 0."""
    return np.asarray(((blocks[:, :, None] == keys[:, None]) * values[:, None]).sum(axis=2))


def _sum_log_normalizers(scores: Array) -> float:
    offsets = scores.max(axis=0)
    return float(
        np.log(np.exp(np.maximum(scores - offsets, -50)).sum(axis=0)).sum() + offsets.sum()
    )
