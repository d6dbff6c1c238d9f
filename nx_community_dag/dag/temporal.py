"""Causal structure in time series."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from ..runtime.dispatch import dispatchable
from ..runtime.types import Array, Node
from ..runtime.validation import check_count
from ._data.blocks import LINEAR
from ._data.lagged_constraints import read_lagged_constraints
from ._data.lagged_graphs import check_lagged_dag
from ._data.lags import TimeSeries, deflate_shape_moments, read_time_series
from ._data.standardized import standardize_data
from ._data.time_terms import TimeTerms, add_time_terms, select_time_terms
from ._inference.digraph import to_digraph
from ._inference.lagged_tests import run_lagged_tests
from ._model.learned import LearnedDAG
from ._search.curves import select_curves
from ._search.learners import TABLE_OPTIONS, check_option_names, prepare_data
from .learn import learn_dag, search_dag
from .table import read_covariate_names


@dispatchable
def learn_lagged_dag(
    data: Any, max_lag: int = 1, *, series_column: Node | None = None, **options: Any
) -> nx.DiGraph:
    """Learn a DAG of effects within one time step and from up to `max_lag` earlier steps.

    The p-values allow for trends, seasons, different means of the series, and dependence up to
    three steps beyond `max_lag`. The graph is causal only if no common cause is left out.

    Parameters
    ----------
    data : array, frame or mapping
        One row for each time step, in time order and equally spaced. A step without observations
        needs a row of missing values.
    max_lag : int
    series_column : column name, optional
        Separates subjects or runs, whose rows may be interleaved. No lag crosses two series.
    **options
        Those of `learn_dag`, except `autocorrelation` and ``noise="equal"``. In `required`,
        `forbidden`, `candidates`, `unpenalized` and `initial`, a node is ``(name, lag)`` or a name.
        A name means lag 0 as a child, and every lag as a parent. `tiers` of names hold at every
        lag; `tiers` of ``(name, 0)`` order only the effects within one step. `covariates` enter
        at every lag. `restarts` is 1 by default.

    Returns
    -------
    DiGraph
        Its nodes are ``(name, lag)``, and its edges end at lag 0. It has the attributes that
        `learn_dag` gives, with ``oriented_by="time"`` on lagged edges. Only nodes at lag 0 have an
        equation. The graph also has ``max_lag``, and ``detrended`` and ``series_intercepts``:
        whether the equations needed a trend and seasons, and an intercept for each series.

    Examples
    --------
    >>> truth = nx.DiGraph([(("rain", 1), ("river", 0))], max_lag=1)
    >>> dag = ncd.learn_lagged_dag(ncd.sample_dag(truth, 500, seed=0))
    >>> list(dag.edges(data="oriented_by"))
    [(('rain', 1), ('river', 0), 'time')]
    """
    max_lag = check_count("max_lag", max_lag)
    check_option_names("learn_lagged_dag", learn_dag, options)
    if "autocorrelation" in options:
        raise TypeError("learn_lagged_dag models serial dependence, so it takes no autocorrelation")
    if (noise := options.pop("noise", "auto")) == "equal":
        raise ValueError(
            "noise='equal' is not defined with lags: the lagged nodes have no equations, and so no "
            "noise variance"
        )
    series = read_time_series(
        data,
        max_lag,
        series_column,
        read_covariate_names(options.pop("covariates", None)),
        options.pop("environment_column", None),
        options.pop("intervention_targets", None),
    )
    options |= read_lagged_constraints(series.variables, max_lag, options)
    options.setdefault("restarts", 1)  # time fixes most of the order, so more rounds gain little
    options["noise"] = "unequal" if noise == "auto" else noise
    learned = _search_lagged_dag(series, max_lag, None, options)
    terms = select_time_terms(series, max_lag, learned.named_edges)
    if terms.detrended or terms.series_intercepts:
        learned = _search_lagged_dag(series, max_lag, terms, options)
    dag = to_digraph(
        learned, test_edges=functools.partial(run_lagged_tests, series, max_lag, terms.basis)
    )
    dag.graph.update(
        max_lag=max_lag, detrended=terms.detrended, series_intercepts=terms.series_intercepts
    )
    del dag.graph["log_likelihood"]  # it would count each value once for each lag
    has_knowledge = any(map(options.get, ("required", "forbidden", "candidates", "tiers")))
    _relabel_attributes(dag, has_knowledge)
    return dag


def build_lagged_table(
    data: Any,
    max_lag: int = 1,
    *,
    series_column: Node | None = None,
    covariates: Iterable[Node] | None = None,
) -> Mapping[Node, Array]:
    """Return the columns ``(name, lag)``, as `data` for `fit_dag`, `total_effect` and others.

    Pass those functions ``autocorrelation=False``, since the lags model the serial dependence.

    Parameters
    ----------
    data, max_lag, series_column
        As in `learn_lagged_dag`. The first `max_lag` rows of each series appear only as lags.
    covariates : iterable, optional
        Columns whose lags will be named in ``covariates=``. Categorical ones must be listed.

    Returns
    -------
    mapping
        A read-only mapping of ``(name, lag)`` to floats. A categorical variable appears as codes,
        and this package's functions still read it as categorical.

    Examples
    --------
    >>> from nx_community_dag.dag.temporal import build_lagged_table
    >>> build_lagged_table({"x": [3, 1, 4, 1, 5, 9]})["x", 1]
    array([3., 1., 4., 1., 5.])
    """
    max_lag = check_count("max_lag", max_lag)
    series = read_time_series(data, max_lag, series_column, read_covariate_names(covariates))
    return series.shift_columns(max_lag)


def summarize_lags(dag: nx.DiGraph) -> nx.DiGraph:
    """Return the graph on the names of a lagged DAG. It may have cycles and self-loops.

    Parameters
    ----------
    dag : DiGraph
        A result of `learn_lagged_dag`, or any graph of ``(name, lag)`` nodes with ``max_lag``.

    Returns
    -------
    DiGraph
        An edge ``u -> v`` stands for all edges from a lag of `u` to `v`. It has the attributes and
        the ``lag`` of the one with the smallest ``pvalue``, and ``lags``: all their lags as text,
        such as ``"1, 2"``. That p-value is already adjusted for every pair and lag.

    Examples
    --------
    >>> dag = nx.DiGraph([(("x", 1), ("y", 0)), (("x", 2), ("y", 0))], max_lag=2)
    >>> list(ncd.summarize_lags(dag).edges(data="lags"))
    [('x', 'y', '1, 2')]
    """
    check_lagged_dag(dag)
    summary, edges = nx.DiGraph(), dict[tuple[Node, Node], dict[int, Any]]()
    summary.graph.update(dag.graph)
    summary.add_nodes_from(name for name, _ in dag)
    for (source, lag), (target, _), attributes in dag.edges(data=True):
        edges.setdefault((source, target), {})[int(lag)] = attributes
    for pair, by_lag in edges.items():
        *_, lag = min((values.get("pvalue", 1), lag) for lag, values in by_lag.items())
        summary.add_edges_from([(*pair, by_lag[lag])])
        summary.edges[pair].update(lag=lag, lags=", ".join(map(str, sorted(by_lag))))
    return summary


def _search_lagged_dag(
    series: TimeSeries, max_lag: int, terms: TimeTerms | None, options: dict[str, Any]
) -> LearnedDAG:
    """Run the search of `learn_dag` on the lagged table, with `terms` among its covariates."""
    table = series.shift_columns(max_lag)
    covariates = series.list_lagged_covariates(table)
    if terms is not None:
        table, added = add_time_terms(table, series, max_lag, terms)
        covariates += added
    standardized = standardize_data(
        table, covariates, options.get("center", True), autocorrelation=False
    )
    relations, noise = options.get("relations", "auto"), options["noise"]
    standardized = deflate_shape_moments(standardized, series)
    standardized = prepare_data(standardized, relations=relations, noise=noise)
    nodes: tuple[Any, ...] = standardized.names
    exogenous = [index for index, (_, lag) in enumerate(nodes) if lag]
    rows = None if noise == "non_gaussian" else select_curves(standardized, relations).preprocessed
    if rows is not None and rows.curve_status is not None:
        rows.curve_status[exogenous] = LINEAR
        if rows.curve_status.any():
            standardized = standardized.replace_curves(rows.curve_status)
    options = {name: value for name, value in options.items() if name not in TABLE_OPTIONS}
    return search_dag(standardized, exogenous=exogenous, **options)


def _relabel_attributes(dag: nx.DiGraph, has_knowledge: bool) -> None:
    """Credit the order of time with its directions, and drop what describes no equation."""
    for (_, lag), _, attributes in dag.edges(data=True):
        if lag:
            attributes.update(oriented=True, oriented_by="time")
        elif attributes["oriented_by"] == "knowledge" and not has_knowledge:
            attributes["oriented_by"] = "structure"  # it follows from a lagged edge
    groups = nx.get_node_attributes(dag, "collinear_group")
    for (name, lag), attributes in dag.nodes.items():
        for key in ("intercept", "noise_variance") if lag else ():
            attributes.pop(key, None)
        group = attributes.get("collinear_group")
        if group is not None and {other for (other, _), g in groups.items() if g == group} == {
            name
        }:
            del attributes["collinear_group"]  # a persistent series and its own lags
