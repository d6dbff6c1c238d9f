"""The structural equations that `sample_dag` draws from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array, Node
from ...runtime.validation import check_number

type Curve = Callable[[Array], Array]

# Each has mean 0 and variance 1.
NOISE_SAMPLERS: Mapping[str, Callable[[np.random.Generator, Any], Array]] = frozendict(
    gaussian=lambda rng, shape: rng.standard_normal(shape),
    uniform=lambda rng, shape: rng.uniform(-math.sqrt(3), math.sqrt(3), shape),
    exponential=lambda rng, shape: rng.standard_exponential(shape) - 1,
    laplace=lambda rng, shape: rng.laplace(0, math.sqrt(0.5), shape),
)
CURVES: Mapping[str, Curve] = frozendict(square=np.square, tanh=np.tanh, sine=np.sin, abs=np.abs)


class Term(NamedTuple):
    """The effect of one parent: ``weight * curve(value) * loadings``."""

    parent: Node
    lag: int
    weight: float
    curve: Curve | None
    loadings: Array | None  # on the utility of each level of a categorical child


@dataclass
class Equation:
    """A node's terms, and the sum of its intercept and noise in each row."""

    exogenous: Array  # (row,), or (row, level) for a categorical node
    terms: list[Term]
    is_boolean: bool
    is_intervened: Array | None  # by row

    def evaluate(self, columns: Mapping[Node, Array], start: int, stop: int) -> Array:
        """Return the node's values in the rows from `start` to `stop`. Levels are codes."""
        total = self.exogenous[start:stop].copy()
        for parent, lag, weight, curve, loadings in self.terms:
            values = columns[parent][start - lag : stop - lag]
            effects = weight * (values if curve is None else _apply_curve(curve, values, parent))
            if self.is_intervened is not None:
                effects = np.where(self.is_intervened[start:stop], 0, effects)
            total += effects if loadings is None else np.outer(effects, loadings)
        if total.ndim == 2:
            return np.asarray(total.argmax(axis=1), np.float64)
        return (total > 0).astype(np.float64) if self.is_boolean else total

    @property
    def is_linear(self) -> bool:
        """Whether the value is `exogenous` plus a fixed linear combination of the parents."""
        is_continuous = self.exogenous.ndim == 1 and not self.is_boolean
        has_curves = any(term.curve is not None for term in self.terms)
        return is_continuous and not has_curves and self.is_intervened is None


def _apply_curve(curve: Curve, values: Array, parent: Node) -> Array:
    results = np.asarray(curve(values.copy()), np.float64)
    if results.shape != values.shape:
        raise ValueError(
            f"a curve of {parent!r} must return one value for each of its inputs, but it maps the "
            f"shape {values.shape} to {results.shape}"
        )
    return results


def draw_level_scores(level_count: int, rng: np.random.Generator) -> Array:
    """Return equally spaced scores with mean 0 and variance 1, in a random order."""
    scores = rng.permutation(level_count) - (level_count - 1) / 2
    return np.asarray(scores / scores.std())


def scale_noise(noise: Array, attributes: Mapping[str, Any], node: Node) -> Array:
    """Return the standard `noise`, changed in place to the node's variance and intercept."""
    variance = attributes.get("noise_variance", 1)
    noise *= math.sqrt(check_number(f"the noise_variance of {node!r}", variance))
    noise += attributes.get("intercept", 0)
    return noise


def solve_equations(equations: Mapping[Node, Equation], row_count: int) -> dict[Node, Array]:
    """Return the columns of `equations`, which have no lags and are in topological order."""
    columns: dict[Node, Array] = {}
    for node, equation in equations.items():
        columns[node] = equation.evaluate(columns, 0, row_count)
    return columns


def solve_lagged_equations(
    equations: Mapping[Node, Equation], row_count: int, max_lag: int
) -> dict[Node, Array]:
    """Return the columns of `equations`, from `max_lag` initial rows of zeros."""
    values = np.zeros((row_count, len(equations)))
    columns = dict(zip(equations, values.T, strict=True))
    with np.errstate(over="ignore", invalid="ignore"):
        if all(equation.is_linear for equation in equations.values()):
            _run_autoregression(equations, values, max_lag)
        else:
            for time in range(max_lag, row_count):
                raise_if_cancelled()
                for node, equation in equations.items():
                    columns[node][time] = equation.evaluate(columns, time, time + 1)[0]
    if not (np.abs(values) < 1e15).all():  # beyond that, rounding errors exceed unit noise
        raise ValueError(
            "the lagged dag is unstable: its values grow without bound or are not finite. Reduce "
            "the weights of its feedback loops"
        )
    return {node: column.copy() for node, column in columns.items()}


def _run_autoregression(equations: Mapping[Node, Equation], values: Array, max_lag: int) -> None:
    """Fill the (row, node) `values` by one matrix product for each row."""
    p, index = len(equations), {node: i for i, node in enumerate(equations)}
    weights, noise = np.zeros((p, max_lag + 1, p)), np.empty((p, len(values)))
    for child, equation in enumerate(equations.values()):
        noise[child] = equation.exogenous
        for term in equation.terms:
            weights[child, max_lag - term.lag, index[term.parent]] += term.weight
    total_effects = np.linalg.inv(np.eye(p) - weights[:, -1])
    transition = total_effects @ weights[:, :-1].reshape(p, max_lag * p)
    values[max_lag:] = (total_effects @ noise).T[max_lag:]
    for time in range(max_lag, len(values)):
        raise_if_cancelled()
        values[time] += transition @ values[time - max_lag : time].ravel()


def sort_names(dag: nx.DiGraph, is_lagged: bool) -> list[Node]:
    """Return the variables of `dag` in a topological order of the effects within one row."""
    order = list(nx.topological_sort(dag))
    if not is_lagged:
        return order
    current = [name for name, lag in order if not lag]
    return list(dict.fromkeys([*(name for name, _ in dag if (name, 0) not in dag), *current]))
