"""Bisection by a small cut."""

from typing import Any

import networkx as nx
import numpy as np

from ...community._networkx.kernighan_lin import refine_bisection
from ...graph.convert import AnyGraph, read_graph
from ...graph.partition import PartitionError, to_labels, to_sets
from ...runtime.random_state import make_python_random
from ...runtime.types import Node, Seed
from ...runtime.validation import check_count


def kernighan_lin_bisection(
    G: AnyGraph,
    partition: Any = None,
    max_iter: int = 10,
    weight: str | None = "weight",
    seed: Seed = None,
) -> tuple[set[Node], set[Node]]:
    max_iter = check_count("max_iter", max_iter, minimum=0)
    graph, adjacency = read_graph(G, weight, signed=True)
    if partition is None:
        order = list(range(len(graph)))
        make_python_random(seed).shuffle(order)
        sides = np.zeros(len(graph), np.int32)
        sides[order[: len(order) // 2]] = 1
    else:
        try:
            first, second = partition
            sides, _ = to_labels(graph.index, [list(second), list(first)])  # NetworkX swaps them
        except (TypeError, ValueError) as error:
            raise nx.NetworkXError("partition must be two sets") from error
        except PartitionError as error:
            raise nx.NetworkXError("partition invalid") from error
    refine_bisection(adjacency, sides, max_iter)
    first, second = to_sets(graph.nodes, sides, 2)
    return first, second
