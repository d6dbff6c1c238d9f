"""Plots of a DAG's residuals and of the selection of its penalty."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import ndtri
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.figure import Figure

from ..dag._data.blocks import CURVED
from ..dag._data.constraints import to_edge_indices
from ..dag._data.environments import InterventionTargets
from ..dag._data.standardized import StandardizedData, compute_residual_rows, standardize_data
from ..dag._inference.model_checks import compute_block_residuals
from ..dag._search.learners import refit_graph
from ..dag.equivalence import check_dag
from ..dag.export import Edge, get_edge_values
from ..graph.layout import COMMUNITY_COLORS as COLORS
from ..runtime.types import Array, Node
from ..runtime.validation import check_ordered, format_items
from ._drawing.arguments import read_plot_dag
from ._drawing.canvas import (
    GRAY,
    MARKERS,
    add_legend,
    check_matplotlib,
    get_or_create_axes,
    measure_axes,
    set_decimal_log_ticks,
    set_name_ticks,
)
from ._drawing.labels import format_label
lazy from ..dag.selection import Selection

_QUANTILE_COUNT = 101


def plot_residuals(
    dag: nx.DiGraph,
    data: Any,
    *,
    covariates: Iterable[Node] | None = None,
    environment_column: Node | None = None,
    intervention_targets: InterventionTargets | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Check a DAG's noise: is it normal, and is its variance the same at every node?

    The left panel has a curve of residual quantiles for each node, and labels the three that lie
    furthest from the normal line. The right panel has each node's noise variance, with a 95%
    interval adjusted for kurtosis. Constant and nominal columns are omitted.

    Parameters
    ----------
    dag : DiGraph
        With a ``weight`` on every edge, as from `learn_dag` or `fit_dag`.
    data, covariates, environment_column, intervention_targets
        As in `learn_dag`, but not `Moments`. The rows may be new ones: the weights are kept, and
        only intercepts and the effects of covariates are fitted again. With curves, categories,
        missing values or interventions, the whole equations are.
    ax : Matplotlib axes or a pair of them, optional
        One is split in two. By default a new figure is made.

    Examples
    --------
    >>> data = ncd.sample_dag(ncd.random_dag(8, seed=0), 500, seed=0)
    >>> figure = ncd.plot_residuals(ncd.learn_dag(data), data)
    >>> [ax.get_xlabel() for ax in figure.axes]
    ['normal quantile', 'noise variance, with 95% interval']
    """
    dag, edges = read_plot_dag(dag)
    check_dag(dag)
    standardized = standardize_data(
        data,
        covariates,
        True,
        environment_column=environment_column,
        intervention_targets=intervention_targets,
    )
    nodes, residuals = _compute_residuals(dag, edges, standardized)
    parent_counts = np.array([dag.in_degree(node) for node in nodes])
    degrees_of_freedom = np.maximum(standardized.degrees_of_freedom - parent_counts, 1)
    variances = (residuals**2).sum(axis=0) / degrees_of_freedom
    residuals /= residuals.std(axis=0)
    left, right = _get_axes_pair(ax, float(np.clip(1 + len(nodes) / 9, 4, 10)))
    names = list(map(format_label, nodes))
    _draw_quantiles(left, names, residuals)
    log_stderrs = np.sqrt(np.maximum((residuals**4).mean(axis=0) - 1, 0) / len(residuals))
    _draw_variances(right, names, variances, log_stderrs)
    return left.figure.figure  # the first `figure` can be a subfigure


def plot_selection(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw the scores of `select_dag` over its grid, and mark the choice.

    The parameter with the most values runs along the axis, and each setting of the others has a
    line. Bars are one standard error of cross-validation. With one line, the top axis counts edges.

    Parameters
    ----------
    selection : Selection
        The result of `select_dag`.
    ax : Matplotlib axes, optional
        By default those of a new figure.

    Examples
    --------
    >>> data = ncd.sample_dag(ncd.random_dag(8, seed=0), 500, seed=0)
    >>> ncd.plot_selection(ncd.select_dag(data, criterion="bic")).get_xlabel()
    'penalty'
    """
    check_matplotlib()
    if not isinstance(selection, Selection):
        raise TypeError(f"selection must be a result of select_dag, not {type(selection).__name__}")
    params = selection.params
    x_name = max(params, key=lambda name: len({row.get(name) for row in selection.scores}))
    if any(x_name not in row for row in selection.scores):
        raise ValueError(f"only some points of the grid set {x_name!r}, so they share no axis")
    scores = sorted(selection.scores, key=lambda row: row[x_name])
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in scores:
        lines.setdefault(_format_parameters(row, x_name), []).append(row)
    ax = get_or_create_axes(ax, 7.5, 4.8)
    sizes = np.linspace(4, 10, len(lines))[::-1]  # decreasing, so that equal lines stay visible
    for label, size, color, marker in zip(sorted(lines), sizes, cycle(COLORS), cycle(MARKERS)):
        x, y, stderrs = ([row[key] for row in lines[label]] for key in (x_name, "score", "stderr"))
        bars = stderrs if any(stderrs) else None
        ax.errorbar(x, y, bars, color=color, marker=marker, markersize=size, capsize=2, label=label)
    best = next(row for row in scores if params.items() <= row.items())
    label = f"selected: {_format_parameters(params)} ({best['edges']} edges)"
    ax.plot(best[x_name], best["score"], "ko", markersize=16, fillstyle="none", label=label)
    if 0 < 8 * scores[0][x_name] <= scores[-1][x_name]:
        ax.set_xscale("log")
        set_decimal_log_ticks(ax.xaxis)
    criterion = selection.criterion
    y_name = "cross-validation score" if criterion == "cv" else criterion.upper()
    ax.set(xlabel=x_name, ylabel=f"{y_name} (lower is better)")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False, fontsize=9)
    if len(lines) == 1:
        _add_edge_count_axis(ax, {row[x_name]: row["edges"] for row in scores})
    return ax


def _compute_residuals(
    dag: nx.DiGraph, edges: Sequence[Edge], standardized: StandardizedData
) -> tuple[list[Node], Array]:
    """Return the nodes that are not constant, and a column of residuals for each."""
    rows = compute_residual_rows(standardized, "plot_residuals")
    variables, index = set(standardized.nodes), standardized.index_by_name
    if unknown := [node for node in dag if node not in variables]:
        raise ValueError(f"the nodes {format_items(unknown)} of dag are not variables of data")
    weights = dict(zip(dag.edges(), get_edge_values(edges, "weight"), strict=True))
    if unweighted := [edge for edge, weight in weights.items() if np.isnan(weight)]:
        raise ValueError(
            f"the edges {format_items(unweighted)} have no weight; fit_dag(dag, data) adds them"
        )
    if not (nodes := [node for node in dag if node in index]):
        raise ValueError("every node of dag is constant in data")
    curves = [(u, v) for u, v, relation in dag.edges(data="relation") if relation == "nonlinear"]
    if curves or standardized.blocks is not None:
        return _refit_residuals(dag, nodes, curves, standardized)
    residuals = rows[:, [index[node] for node in nodes]]
    for column, child in zip(residuals.T, nodes, strict=True):
        for parent in filter(index.__contains__, dag.pred[child]):
            column -= weights[parent, child] * rows[:, index[parent]]
    if deterministic := [nodes[i] for i in np.flatnonzero(~residuals.any(axis=0))]:
        raise ValueError(f"the residuals of the nodes {format_items(deterministic)} are all zero")
    return nodes, residuals


def _refit_residuals(
    dag: nx.DiGraph, nodes: list[Node], curves: list[tuple[Node, Node]], data: StandardizedData
) -> tuple[list[Node], Array]:
    """Return the nodes with one column, and their residuals with these `curves`."""
    if curves:
        status = np.zeros(data.correlation.shape, np.int8)
        status[*to_edge_indices(curves, data)[::-1]] = CURVED
        data = data.replace_curves(status)
    fitted, index = refit_graph(dag, data.search_data), data.index_by_name
    if not (nodes := [node for node in nodes if fitted.widths[index[node]] == 1]):
        raise ValueError("every node of dag is nominal or constant, so there are no residuals")
    assert data.preprocessed is not None
    return nodes, compute_block_residuals(fitted, data.preprocessed)[[index[n] for n in nodes]].T


def _get_axes_pair(ax: Any, height: float) -> Sequence[Axes]:
    """Return the two axes in `ax`, or the two halves of one."""
    if np.iterable(ax):
        check_ordered("ax", ax)
        if len(pair := list(ax)) != 2 or not all(isinstance(item, Axes) for item in pair):
            raise ValueError(f"ax must be one Axes or two, not {format_items(pair)}")
        return pair
    ax = get_or_create_axes(ax, 10, height)
    figure, subplot_spec = ax.figure, ax.get_subplotspec()
    if subplot_spec is None:
        raise ValueError("ax is not part of a grid and cannot be split: pass a pair of axes")
    ax.remove()
    return [figure.add_subplot(half) for half in subplot_spec.subgridspec(1, 2)]


def _draw_quantiles(ax: Axes, names: Sequence[str], residuals: Array) -> None:
    row_count = len(residuals)
    normal = ndtri((np.arange(row_count) + 0.5) / row_count)
    grid = np.linspace(normal[0], normal[-1], _QUANTILE_COUNT)
    ranks = np.unique(np.searchsorted(normal, grid).clip(max=row_count - 1))
    quantiles = np.sort(residuals, axis=0)
    distances = ((quantiles - normal[:, None]) ** 2).mean(axis=0)
    curves = [np.column_stack([normal[ranks], column]) for column in quantiles[ranks].T]
    alpha = max(0.05, min(0.6, 2 / np.sqrt(len(names))))
    ax.add_collection(LineCollection(curves, color=GRAY, alpha=alpha, linewidth=1))
    diagonal = ax.axline((0, 0), slope=1, color="black", linewidth=1, linestyle=":", zorder=3)
    entries: list[tuple[Any, str]] = [(diagonal, "normal noise")]
    for index, color, style in zip(np.argsort(-distances), COLORS, ("-", "--", "-."), strict=False):
        entries.append((ax.plot(*curves[index].T, color=color, linestyle=style)[0], names[index]))
    add_legend(ax, entries, loc="upper left", fontsize=9)
    ax.set(xlabel="normal quantile", ylabel="residual quantile, in standard deviations")


def _draw_variances(ax: Axes, names: Sequence[str], variances: Array, log_stderrs: Array) -> None:
    order = np.argsort(variances)
    values, factors = variances[order], np.exp(ndtri(0.975) * log_stderrs[order])
    rows = np.arange(len(names))
    ax.hlines(rows, values / factors, values * factors, color=COLORS[4], linewidth=1.2)
    ax.plot(values, rows, "o", color=COLORS[0], markersize=4 if len(names) <= 100 else 1.5)
    ax.axvline(np.median(values), color="black", linewidth=1, linestyle=":", label="median")
    ax.legend(loc="upper left", fontsize=9)
    ax.set(xlabel="noise variance, with 95% interval", ylabel="node", ylim=(-0.7, len(names) - 0.3))
    if values[-1] > 10 * values[0]:
        ax.set_xscale("log")
    else:
        ax.set_xlim(left=0)
    set_name_ticks(ax.yaxis, [names[index] for index in order], measure_axes(ax)[1])


def _format_parameters(row: dict[str, Any], *omitted: str) -> str:
    names = [name for name in row if name not in ("score", "stderr", "edges", *omitted)]
    return ", ".join(f"{name} = {row[name]:.3g}" for name in names)


def _add_edge_count_axis(ax: Axes, edge_counts: dict[float, int]) -> None:
    """Add a top axis with the edge count of each point that is far enough from the previous one."""
    coordinates = ax.xaxis.get_transform().transform(list(edge_counts))
    ticks, previous = [], -np.inf
    for x, coordinate in zip(edge_counts, coordinates, strict=True):
        if coordinate - previous >= 0.06 * np.ptp(coordinates):
            ticks.append(x)
            previous = coordinate
    top_axis = ax.secondary_xaxis("top")
    top_axis.set_xticks(ticks, [str(edge_counts[x]) for x in ticks])
    top_axis.set_xlabel("edges")
    top_axis.tick_params(which="minor", top=False, labeltop=False)
