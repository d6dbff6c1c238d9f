"""Tuning a learner over a grid."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import networkx as nx
import numpy as np
from scipy.sparse import csr_array, eye_array

from ..runtime.dispatch import dispatchable
from ..runtime.parallel import map_fits
from ..runtime.random_state import make_rng
from ..runtime.types import Array, Seed
from ..runtime.validation import check_choice, check_count, check_number, format_items
from ._data.standardized import StandardizedData, get_table, resample_data
from ._search.learners import Learner, get_tuning_options, refit_graph, split_options
from .learn import learn_dag

type Point = dict[str, float]
type Grid = Mapping[str, Iterable[float]] | Iterable[Mapping[str, float] | float]

# The default grid, as multiples of the learner's own choice.
_MULTIPLES = {"penalty": 2 ** np.arange(-1.5, 2.5, 0.5), "tau": (0.7, 1, 2), "mu": (0.5, 1, 2, 4)}


@dataclass(frozen=True)
class Selection:
    """The result of `select_dag`.

    Attributes
    ----------
    dag : DiGraph
        Learned from all rows with the best parameters.
    params : dict
    criterion : str
    scores : list of dicts
        For each point of the grid: its parameters, ``score`` (lower is better), ``stderr`` (over
        the folds, else 0) and ``edges``. ``pandas.DataFrame`` takes it.
    """

    dag: nx.DiGraph = field(repr=False)
    params: Point
    criterion: str
    scores: list[dict[str, Any]] = field(repr=False)


@dispatchable
def select_dag(
    data: Any,
    *,
    learner: Learner = learn_dag,
    grid: Grid | None = None,
    criterion: Literal["cv", "aic", "bic", "ebic"] = "cv",
    folds: int = 5,
    seed: Seed = 0,
    progress: bool | None = None,
    **options: Any,
) -> Selection:
    """Choose `learn_dag`'s ``penalty``, or `mle_dag`'s ``tau`` and ``mu``.

    The grid is run from the sparsest graph to the densest, each fit starting from the last. The
    noise model is chosen once, on all rows.

    Parameters
    ----------
    data, seed, progress
        As in `learn_dag`. Cross-validation needs rows.
    learner, **options
        As in `linkage_test`.
    grid : dict of lists, list of dicts, or list of penalties, optional
        By default, multiples of the learner's own choice of each parameter not in `options`.
    criterion : "cv", "aic", "bic" or "ebic"
        Minus twice the log-likelihood: of a held-out row, or of all rows plus 2, ``log n`` or
        ``log n + 2 log p`` for each edge parameter.
    folds : int

    Returns
    -------
    Selection

    Examples
    --------
    >>> truth = ncd.random_dag(15, seed=0)
    >>> data = ncd.sample_dag(truth, 500, seed=0)
    >>> ncd.select_dag(data, grid={"penalty": [1, 15, 1000]}, criterion="ebic")
    Selection(params={'penalty': 15.0}, criterion='ebic')
    """
    check_choice("criterion", criterion, ["cv", "aic", "bic", "ebic"])
    standardized, options = split_options(data, learner, options)
    parts: list[Array | None] = [None]
    if criterion == "cv":
        get_table(standardized, "cross-validation")
        fold = make_rng(seed).permutation(standardized.row_count) % check_count(
            "folds", folds, 2, standardized.row_count
        )
        parts += [np.flatnonzero(fold != held_out) for held_out in range(folds)]
    tuning = get_tuning_options(learner(standardized, **options))
    points = _read_grid(grid, tuning, options)

    def fit_fold(rows: Array | None) -> list[Any]:
        if rows is None:
            return list(_fit_grid(standardized, learner, options | tuning, points))
        train = resample_data(standardized, rows)
        dags = _fit_grid(train, learner, options | tuning, points)
        if standardized.search_data.blocks is not None:
            return [_compute_block_deviance(dag, rows, standardized) for dag in dags]
        return [_compute_held_out_deviance(dag, train, standardized) for dag in dags]

    dags, *deviances = map_fits(fit_fold, parts, "select_dag", progress)
    edges = np.array([dag.number_of_edges() for dag in dags])
    if criterion == "cv":
        scores, errors = (
            np.mean(deviances, axis=0),
            np.std(deviances, axis=0) / math.sqrt(folds - 1),
        )
    else:
        bic = math.log(standardized.row_count)
        penalties = {
            "aic": 2,
            "bic": bic,
            "ebic": bic + 2 * math.log(max(len(standardized.names), 1)),
        }
        # With categories or curves, the likelihood is that of the values that the search reads.
        data = standardized if standardized.search_data.blocks is None else standardized.search_data
        scores = np.array(
            [
                penalties[criterion] * fitted.parameter_counts.sum()
                - 2 * fitted.compute_log_likelihood(dag.graph["noise"] == "equal")
                for dag, fitted in ((dag, refit_graph(dag, data)) for dag in dags)
            ]
        )
        errors = np.zeros(len(dags))
    best = int(np.argmin(scores))
    rows = zip(points, scores.tolist(), errors.tolist(), edges.tolist(), strict=True)
    table = [point | {"score": s, "stderr": e, "edges": m} for point, s, e, m in rows]
    return Selection(dags[best], points[best], criterion, table)


def _read_grid(grid: Grid | None, tuning: dict[str, Any], options: dict[str, Any]) -> list[Point]:
    """Return the grid's points, from the strongest penalty to the weakest."""
    names = [name for name in tuning if name in _MULTIPLES and options.get(name) is None]
    if grid is None:
        grid = {name: tuning[name] * np.array(_MULTIPLES[name]) for name in names}
    if isinstance(grid, Mapping):
        axes = [np.ravel(np.array(values, object)) for values in grid.values()]
        grid = [dict(zip(grid, values, strict=True)) for values in product(*axes)]
    given = [point if isinstance(point, Mapping) else {"penalty": point} for point in grid]
    if unknown := {name for point in given for name in point}.difference(names):
        raise ValueError(f"grid names {format_items(unknown)}, but only {names} are left to tune")
    if not given or not all(given):
        raise ValueError("there is nothing to tune: grid is empty, or the options fix everything")
    points = [{name: check_number(name, point[name]) for name in point} for point in given]
    return sorted(points, key=lambda point: -math.prod(point.values()))


def _fit_grid(
    standardized: StandardizedData, learner: Learner, options: dict[str, Any], points: list[Point]
) -> Iterator[nx.DiGraph]:
    for point in points:
        dag = learner(standardized, **options | point)
        options = options | {"initial": dag}
        yield dag


def _compute_held_out_deviance(
    dag: nx.DiGraph, train: StandardizedData, standardized: StandardizedData
) -> float:
    """Return minus twice the mean log-likelihood of the rows of `standardized` not in `train`.

    Their squared errors are those of all rows minus those of the training rows.
    """
    fit, p = refit_graph(dag, train), len(train.names)
    indices = np.array([standardized.index_by_name[name] for name in train.names], np.int64)
    errors = eye_array(p) - csr_array((fit.weights, (fit.children, fit.parents)), shape=(p, p))
    errors = csr_array(errors * standardized.std[indices])
    totals = errors.multiply(errors @ standardized.correlation[np.ix_(indices, indices)]).sum(
        axis=1
    )
    squares = (standardized.row_count * totals - fit.rss) / (
        standardized.row_count - train.row_count
    )
    variances = np.array([dag.nodes[name]["noise_variance"] for name in train.names])
    return float(np.sum(np.log(2 * np.pi * variances) + squares / variances))


def _compute_block_deviance(dag: nx.DiGraph, train: Array, standardized: StandardizedData) -> float:
    """Return the same for nodes that are blocks of columns, fitted to the rows in `train`."""
    rows, fitted = standardized.preprocessed, refit_graph(dag, standardized.search_data)
    assert rows is not None
    # The first block of rows is a sample of at most 10,000, which bounds the cost.
    block, is_train = (
        rows.load_block(0),
        np.isin(np.arange(rows.row_count), train)[rows.block_slices[0]],
    )
    columns, deviance = block.compute_search_values(rows.uses_scores, rows.layout)[0], 0.0
    for node, (regressors, responses, _) in enumerate(fitted.families):
        is_used = (
            np.ones_like(is_train) if block.is_intervened is None else ~block.is_intervened[node]
        )
        fit, test = is_used & is_train, is_used & ~is_train
        x, y = columns[regressors].T, columns[responses].T
        errors = y - x @ np.linalg.lstsq(x[fit], y[fit], rcond=1e-8)[0]
        covariance = errors[fit].T @ errors[fit] / max(fit.sum() - len(regressors), 1)
        covariance += np.diag(1e-6 * y.var(axis=0) + 1e-100)
        squares = np.vecdot(errors[test], np.linalg.solve(covariance, errors[test].T).T)
        deviance += (np.linalg.slogdet(2 * np.pi * covariance)[1] + squares).sum()
    return float(deviance / max(int((~is_train).sum()), 1))
