"""Directions from non-normal noise in a linear model.

Of two equivalent regressions, the causal one has the residuals of lower entropy. Negentropy is
approximated from two moments, as in Hyvärinen and Smith's pairwise likelihood ratios.
"""

import math

import numpy as np

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, REQUIRED, EdgeConstraints
from .._data.projection import Projector
from .._data.standardized import StandardizedData
from .._data.transforms import standardize_rows
from .._model.cycles import break_cycles
from .._model.fitted import FittedDAG

# Under normal noise the statistic is below a chi-squared with 4 degrees of freedom, of which this
# is the 99.7% quantile.
NON_GAUSSIAN_MARGIN = 16.0
_MAX_PASSES = 100
_MAX_BLOCKS = 3


def _compute_contrasts(values: Array) -> Array:
    """Return an even and an odd function of `values` that outliers affect little."""
    return np.array([np.logaddexp(values, -values), values * np.exp(-(values**2) / 2)])


def _integrate_contrasts() -> tuple[Array, Array]:
    """Return the contrasts' means under a normal, and their variances given mean and variance."""
    points, weights = np.polynomial.hermite_e.hermegauss(100)
    weights /= math.sqrt(2 * math.pi)
    contrasts, polynomials = (
        _compute_contrasts(points),
        np.array([points**0, points, (points**2 - 1) / math.sqrt(2)]),
    )
    projections = (contrasts * weights) @ polynomials.T
    return projections[:, 0], contrasts**2 @ weights - (projections**2).sum(axis=1)


_NORMAL_MEANS, _NORMAL_VARIANCES = _integrate_contrasts()


def load_linear_values(standardized: StandardizedData) -> Array:
    """Return the (p, n) search values, but never normal scores, which would hide the noise."""
    rows = standardized.preprocessed
    if rows is None:
        raise TypeError("noise='non_gaussian' needs the rows of the data, and robust=True")
    indices = range(min(len(rows.block_slices), _MAX_BLOCKS))
    return np.hstack([rows.load_block(index).compute_search_values(False)[0] for index in indices])


def compute_direction_statistic(values: Array, parent: int, child: int, others: set[int]) -> float:
    """Return twice the log-likelihood ratio of an edge to its reverse, given `others`."""
    design = standardize_rows(values[sorted(others)])
    x, y = standardize_rows(Projector(design).compute_residuals(values[[parent, child]]))
    correlation = x @ y / len(x)
    terms = standardize_rows(np.array([x, y - correlation * x, y, x - correlation * y]))
    deviations = _compute_contrasts(terms).mean(axis=2).T - _NORMAL_MEANS
    return float(len(x) * (deviations**2 / _NORMAL_VARIANCES).sum(axis=1) @ [1, 1, -1, -1])


def compute_direction_statistics(fitted: FittedDAG, values: Array) -> Array:
    """Return each edge's statistic given the parents of both of its endpoints."""
    statistics = []
    for u, v in fitted.edges.T.tolist():
        raise_if_cancelled()
        others = {*fitted.get_parents(u).tolist(), *fitted.get_parents(v).tolist()} - {u}
        statistics.append(compute_direction_statistic(values, u, v, others))
    return np.array(statistics)


def reorient_edges(fitted: FittedDAG, values: Array, constraints: EdgeConstraints) -> Array:
    """Reverse covered edges, which keeps the equivalence class, while the likelihood increases."""
    edges, p = fitted.edges, len(values)
    parents = [set(fitted.get_parents(node).tolist()) for node in range(p)]
    order_edges, statistics = constraints.build_order_edges(), dict[object, float]()
    for _ in range(_MAX_PASSES):
        is_free = constraints.get_status(edges[0], edges[1]) != FORBIDDEN
        is_free &= constraints.get_status(edges[1], edges[0]) != REQUIRED
        has_changed = False
        for index in np.flatnonzero(is_free):
            raise_if_cancelled()
            u, v = edges[:, index].tolist()
            if parents[v] != parents[u] | {u}:
                continue
            if (key := (u, v, frozenset(parents[u]))) not in statistics:
                statistics[key] = compute_direction_statistic(values, u, v, parents[u])
            if statistics[key] < 0:
                edges[:, index] = v, u
                if order_edges.size and _has_cycle(np.hstack([edges, order_edges])):
                    edges[:, index] = u, v
                    continue
                parents[v].remove(u)
                parents[u].add(v)
                has_changed = True
        if not has_changed:
            break
    return edges


def _has_cycle(edges: Array) -> bool:
    kept = break_cycles(edges, np.zeros(edges.shape[1]), int(edges.max()) + 1)
    return kept.shape != edges.shape
