"""A layered layout of a directed graph on the nodes 0 to n - 1, from left to right."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
import scipy.sparse as sp
lazy from scipy.optimize import isotonic_regression, linprog

from ...runtime.types import Array

_SWEEP_COUNT = 16
_DUMMY_HEIGHT = 0.27
_COLUMNS_PER_ROW = 0.25  # gives packed components an aspect ratio near 1


class LayeredLayout(NamedTuple):
    """Nodes from index n on are dummy nodes, where a long edge crosses a column."""

    columns: Array
    y: Array  # downwards, in heights of a plain node
    routes: list[list[int]]  # each edge's nodes from left to right
    height: float


def assign_columns(pairs: Array, stages: Array) -> Array:
    """Return columns that minimise the total length of the (m, 2) edges `pairs`.

    Each stage (a tier or a time; NaN for none) lies left of the next. Edges point to the right,
    except those that close a cycle or contradict the stages.
    """
    node_count, has_stage = len(stages), ~np.isnan(stages)
    values, stage_indices = np.unique(stages[has_stage], return_inverse=True)
    # A separator node between consecutive stages replaces the constraints between all their pairs.
    members, separators = np.flatnonzero(has_stage), node_count + stage_indices
    before, after = (
        np.column_stack([members, separators + 1]),
        np.column_stack([separators, members]),
    )
    keys = np.concatenate([np.full(node_count, -1.0), np.arange(len(values) + 1) - 0.5])
    keys[members] = stage_indices
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    constraints = np.vstack([pairs, before, after])
    if not len(constraints):
        return np.zeros(node_count, int)
    ranks = rank_nodes(constraints, keys)
    is_backward = ranks[constraints[:, 0]] > ranks[constraints[:, 1]]
    constraints[is_backward] = constraints[is_backward, ::-1]
    count = len(constraints)
    differences = sp.csr_array(
        (np.tile([1.0, -1.0], count), (np.arange(count).repeat(2), constraints.ravel())),
        shape=(count, len(keys)),
    )
    min_lengths = np.repeat([1.0, 0.0], [count - len(after), len(after)])
    costs = 1e-3 / len(keys) - differences[: len(pairs)].sum(axis=0)
    # Difference constraints are totally unimodular, so the simplex solution is integral.
    solution = linprog(costs, differences, -min_lengths, method="highs-ds").x
    return np.asarray(np.rint(solution[:node_count]), int)


def rank_nodes(pairs: Array, keys: Array) -> Array:
    """Return topological ranks. Within a cycle, nodes sort by `keys`, then in reverse postorder."""
    graph = nx.empty_graph(len(keys), nx.DiGraph)
    graph.add_edges_from(pairs.tolist())
    condensed, postorder = nx.condensation(graph), np.argsort(list(nx.dfs_postorder_nodes(graph)))
    order = [
        node
        for component in nx.topological_sort(condensed)
        for node in sorted(
            condensed.nodes[component]["members"], key=lambda node: (keys[node], -postorder[node])
        )
    ]
    return np.argsort(order)


def compute_layered_layout(
    pairs: Array, columns: Array, heights: Array, *, dummies: bool, pack: bool
) -> LayeredLayout:
    """Return the layout. With `pack`, components move to other columns to fill a rectangle."""
    all_columns, routes = columns.tolist(), []
    for pair in pairs.tolist():
        left, right = sorted(pair, key=all_columns.__getitem__)
        crossed = range(all_columns[left] + 1, all_columns[right]) if dummies else range(0)
        routes.append([left, *range(len(all_columns), len(all_columns) + len(crossed)), right])
        all_columns += crossed
    graph = nx.empty_graph(len(all_columns), nx.DiGraph)
    graph.add_edges_from((u, v) for route in routes for u, v in pairwise(route) if u != v)
    heights = np.pad(heights, (0, len(graph) - len(heights)), constant_values=_DUMMY_HEIGHT)
    order = list(nx.dfs_preorder_nodes(graph.to_undirected(as_view=True)))
    components = [order]
    if pack:
        ranks = np.argsort(order)
        unordered = sorted(nx.weakly_connected_components(graph), key=len, reverse=True)
        components = [sorted(component, key=ranks.__getitem__) for component in unordered]
    y, x = np.zeros(len(graph)), np.array(all_columns)
    for nodes in components:
        y[nodes] = _arrange_component(graph, nodes, all_columns, heights)
        y[nodes] -= (y[nodes] - heights[nodes] / 2).min()
        x[nodes] -= x[nodes].min()
    sizes = np.array([(x[c].max() + 1, (y[c] + heights[c] / 2).max()) for c in components])
    for nodes, (left, top) in zip(components, _pack_components(sizes), strict=True):
        x[nodes] += int(left)
        y[nodes] += top
    return LayeredLayout(x, y, routes, float((y + heights / 2).max()))


def _arrange_component(
    graph: nx.DiGraph, nodes: list[int], columns: Sequence[int], heights: Array
) -> list[float]:
    """Return the y of `nodes` by barycentre sweeps over the columns."""
    by_column: dict[int, list[int]] = {}
    for node in nodes:
        by_column.setdefault(columns[node], []).append(node)
    layers = [layer for _, layer in sorted(by_column.items())]
    y = dict.fromkeys(nodes, 0.0)

    def align_layer(layer: list[int], *adjacencies: Mapping[int, Mapping[int, object]]) -> None:
        neighbor_y = {u: [y[v] for adjacency in adjacencies for v in adjacency[u]] for u in layer}
        targets = {u: sum(ys) / len(ys) if ys else y[u] for u, ys in neighbor_y.items()}
        layer.sort(key=targets.__getitem__)
        stacked = np.cumsum(heights[layer]) - heights[layer] / 2
        # The least-squares positions that keep the order and do not overlap.
        offsets = isotonic_regression([targets[node] for node in layer] - stacked).x
        y.update(zip(layer, (stacked + offsets).tolist(), strict=True))

    for sweep in range(_SWEEP_COUNT if len(nodes) > 1 else 0):
        is_forward = sweep % 2 == 0
        previous = [graph.pred if is_forward else graph.succ]
        for layer in layers if is_forward else reversed(layers):
            align_layer(
                layer, *(previous if sweep < _SWEEP_COUNT // 2 else [graph.pred, graph.succ])
            )
    return list(y.values())


def _pack_components(sizes: Array) -> Array:
    """Return the top left corners of rectangles of `sizes`, packed in rows."""
    width = max(sizes[:, 0].max(), np.sqrt(sizes[1:].prod(axis=1).sum() * _COLUMNS_PER_ROW))
    corners, left, top, bottom = [], 0.0, 0.0, 0.0
    for component_width, component_height in sizes:
        if left + component_width > width:
            left, top = 0.0, bottom + 0.1
        corners.append((left, top))
        left, bottom = left + component_width, max(bottom, top + component_height)
    return np.array(corners)
