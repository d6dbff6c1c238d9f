"""Louvain and Leiden."""

import numbers
from collections import deque
from collections.abc import Iterator
from itertools import islice

import networkx as nx

from ...community._modularity.multilevel import generate_leiden_levels, generate_louvain_levels
from ...community._modularity.quality import build_modularity_graph, build_potts_graph
from ...graph.compact import CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.operations import compute_degrees
from ...graph.partition import to_sets
from ...runtime.random_state import make_python_random, make_rng
from ...runtime.types import Array, Node, Seed
from ...runtime.validation import check_number
from ..validation import UnsupportedInputError, check_real


def louvain_communities(
    G: AnyGraph,
    weight: str | None = "weight",
    resolution: float = 1,
    threshold: float = 0.0000001,
    max_level: int | None = None,
    seed: Seed = None,
) -> list[set[Node]]:
    return _select_level(*_run_louvain(G, weight, resolution, threshold, seed), max_level)


def louvain_partitions(
    G: AnyGraph,
    weight: str | None = "weight",
    resolution: float = 1,
    threshold: float = 0.0000001,
    seed: Seed = None,
) -> Iterator[list[set[Node]]]:
    graph, levels = _run_louvain(G, weight, resolution, threshold, seed)
    return (to_sets(graph.nodes, labels) for labels in levels)


def leiden_communities(
    G: AnyGraph,
    *,
    weight: str | None = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: Seed = None,
    metric: str = "cpm",
    theta: float = 0.01,
) -> list[set[Node]]:
    return _select_level(*_run_leiden(G, weight, resolution, seed, metric, theta), max_level)


def leiden_partitions(
    G: AnyGraph,
    *,
    weight: str | None = "weight",
    metric: str = "cpm",
    resolution: float = 1,
    seed: Seed = None,
    theta: float = 0.01,
) -> Iterator[list[set[Node]]]:
    graph, levels = _run_leiden(G, weight, resolution, seed, metric, theta)
    return (to_sets(graph.nodes, labels) for labels in levels)


def _run_louvain(
    G: AnyGraph, weight: str | None, resolution: float, threshold: float, seed: Seed
) -> tuple[CompactGraph, Iterator[Array]]:
    resolution = check_real("resolution", resolution)
    threshold = check_real("threshold", threshold, finite=False)
    graph, adjacency = read_graph(G, weight)
    level = build_modularity_graph(adjacency, graph.is_directed(), resolution)
    min_gain = threshold * float(compute_degrees(adjacency, graph.is_directed())[:, 0].sum())
    return graph, generate_louvain_levels(level, min_gain, make_python_random(seed))


def _run_leiden(
    G: AnyGraph, weight: str | None, resolution: float, seed: Seed, metric: str, theta: float
) -> tuple[CompactGraph, Iterator[Array]]:
    if metric not in ("cpm", "modularity"):
        raise nx.NetworkXError(f"metric must be 'cpm' or 'modularity', not {metric!r}")
    resolution, theta = check_real("resolution", resolution), check_number("theta", theta)
    graph, adjacency = read_graph(G, weight, signed=metric == "cpm")
    if adjacency.weights.min(initial=0) < 0:  # the Potts model allows them, but our kernels do not
        raise UnsupportedInputError
    build_graph = build_potts_graph if metric == "cpm" else build_modularity_graph
    level = build_graph(adjacency, graph.is_directed(), resolution)
    return graph, generate_leiden_levels(level, theta, make_rng(seed))


def _select_level(
    graph: CompactGraph, levels: Iterator[Array], max_level: int | None
) -> list[set[Node]]:
    if max_level is not None and not (isinstance(max_level, numbers.Integral) and max_level > 0):
        raise ValueError("max_level argument must be a positive integer or None")
    return to_sets(graph.nodes, deque(islice(levels, max_level), maxlen=1)[0])
