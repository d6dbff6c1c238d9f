"""Detection of two blocks that differ in their nodes' out-degree fractions.

A model with separate out- and in-degrees attributes such blocks to the degrees.
"""

import math

import numpy as np
from scipy.special import betaln, logsumexp

from ...graph.compact import Adjacency
from ...graph.operations import compute_degrees
from ...runtime.types import Array

_EM_ITERATIONS = 60


def has_senders_and_receivers(adjacency: Adjacency) -> bool:
    """Whether, by BIC, the fractions take two values, and not one, three or a continuous range."""
    degrees, node_counts = np.unique(compute_degrees(adjacency, True), axis=0, return_counts=True)
    penalty = math.log(adjacency.node_count)  # of one more fraction and its frequency
    one, two, three = (_fit_mixture(degrees, node_counts, k) - penalty * k for k in (1, 2, 3))
    return two > max(one, three) and two > _fit_beta_binomial(degrees, node_counts) - penalty


def _fit_mixture(degrees: Array, node_counts: Array, k: int) -> float:
    """Return the log-likelihood of `k` binomials. `node_counts` weights the rows of `degrees`."""
    fractions, frequencies = (np.arange(k) + 1) / (k + 1), np.ones(k) / k
    for _ in range(_EM_ITERATIONS):
        joint = degrees @ np.log([fractions, 1 - fractions]) + np.log(frequencies)
        marginal = logsumexp(joint, axis=1)
        members = np.exp(joint - marginal[:, None]) * node_counts[:, None]
        out, into = degrees.T @ members + 0.5
        fractions = out / (out + into)
        frequencies = (members.sum(axis=0) + 1e-9) / node_counts.sum()
    return float(node_counts @ marginal)


def _fit_beta_binomial(degrees: Array, node_counts: Array) -> float:
    """Return the log-likelihood of fractions from the best beta distribution with their mean."""
    totals = node_counts @ degrees
    shapes = np.geomspace(0.01, 1e4, 80)[:, None] * totals / totals.sum()
    return float(max(node_counts @ (betaln(*(degrees + s).T) - betaln(*s)) for s in shapes))
