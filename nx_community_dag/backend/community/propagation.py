"""Label propagation and fluid communities."""

import numbers
import random
from collections.abc import Iterable, Iterator

import networkx as nx
lazy from scipy.sparse.csgraph import connected_components

from ...community._modularity.label_propagation import propagate_labels, propagate_semisynchronously
from ...community._modularity.local_moves import MoveRule
from ...graph.convert import AnyGraph, read_graph
from ...graph.operations import compute_degrees, symmetrize
from ...graph.partition import to_sets
from ...runtime.random_state import make_python_random, make_rng
from ...runtime.types import Node, Seed
from ..validation import check_real
from .results import to_sets_by_first_node
lazy from ...community._networkx.fluid import propagate_fluids


def label_propagation_communities(G: AnyGraph) -> Iterable[set[Node]]:
    graph, adjacency = read_graph(G, None)
    degrees = compute_degrees(adjacency, False).sum(axis=1)
    labels = propagate_semisynchronously(adjacency.drop_weights(), degrees)
    return dict(enumerate(to_sets_by_first_node(graph.nodes, labels))).values()


def asyn_lpa_communities(
    G: AnyGraph, weight: str | None = None, seed: Seed = None
) -> Iterator[set[Node]]:
    graph, adjacency = read_graph(G, weight)
    if weight is None:  # NetworkX counts neighbors here, not parallel edges
        adjacency = adjacency.drop_weights()
    labels = propagate_labels(
        adjacency, graph.is_directed(), MoveRule.KEEP_OR_RANDOM, make_rng(seed)
    )
    return (community for community in to_sets_by_first_node(graph.nodes, labels))


def fast_label_propagation_communities(
    G: AnyGraph, *, weight: str | None = None, seed: Seed = None
) -> Iterator[set[Node]]:
    graph, adjacency = read_graph(G, weight)
    adjacency = symmetrize(adjacency, graph.is_directed())
    labels = propagate_labels(adjacency, False, MoveRule.RANDOM, make_rng(seed))
    return (community for community in to_sets_by_first_node(graph.nodes, labels))


def asyn_fluidc(G: AnyGraph, k: int, max_iter: int = 100, seed: Seed = None) -> Iterator[set[Node]]:
    if not isinstance(k, numbers.Integral):
        raise nx.NetworkXError("k must be an integer.")
    if k <= 0:
        raise nx.NetworkXError("k must be greater than 0.")
    graph, adjacency = read_graph(G, None)
    if not len(graph):
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    if connected_components(adjacency.to_scipy(), connection="strong", return_labels=False) > 1:
        raise nx.NetworkXError("Fluid Communities require connected Graphs.")
    if k > len(graph):
        raise nx.NetworkXError("k cannot be bigger than the number of nodes.")
    if check_real("max_iter", max_iter, finite=False) <= 0:
        raise ValueError(f"{max_iter=} must be greater than 0")
    rng = make_python_random(seed)
    if not isinstance(rng, random.Random):  # NetworkX's wrapper of a RandomState has no randbytes
        rng = random.Random(rng.randrange(1 << 62))
    return iter(to_sets(graph.nodes, propagate_fluids(adjacency, int(k), max_iter, rng)))
