"""Graphs of every type, and the dispatched calls with one result format."""

import functools
import inspect
import random

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import nx_community_dag as ncd
from nx_community_dag.backend.interface import get_networkx_function

GRAPH_TYPES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
PARTITIONERS = [
    "louvain_communities",
    "leiden_communities",
    "label_propagation_communities",
    "asyn_lpa_communities",
    "fast_label_propagation_communities",
    "greedy_modularity_communities",
]


@functools.cache
def get_parameters(name):
    return inspect.signature(get_networkx_function(name)).parameters


def run_backend(name, G, *args, **options):
    return get_networkx_function(name)(G, *args, **options, backend="community_dag")


def run_networkx(name, G, *args, **options):
    return get_networkx_function(name)(G, *args, **options, backend="networkx")


def find_communities(name, G, run=run_backend, **options):
    """Return the communities as a list, with seed 0, weights and modularity where they apply."""
    all_options = {"seed": 0, "weight": "weight", "metric": "modularity", **options}
    return list(
        run(name, G, **{key: all_options[key] for key in all_options.keys() & get_parameters(name)})
    )


def call_function(name, G, run=run_backend, **options):
    """Call any supported function with its required arguments, and exhaust an iterator."""
    nodes = list(G)
    halves = [set(nodes[: len(G) // 2]), set(nodes[len(G) // 2 :])]
    defaults = {"communities": halves, "partition": halves, "nodes": nodes[::2]}
    defaults |= {"number_of_sets": 2, "k": 3, "weight": "weight", "metric": "modularity", "seed": 0}
    defaults = {key: defaults[key] for key in defaults.keys() & get_parameters(name)}
    result = run(name, G, **defaults | options)
    return list(result) if hasattr(result, "__next__") else result


def assert_same_error(error, name, G, *args, **options):
    """Assert that both implementations raise `error` with one message."""
    messages = []
    for run in (run_backend, run_networkx):
        with pytest.raises(error) as raised:
            list(run(name, G, *args, **options))
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def is_supported(name, G):
    """Return whether NetworkX passes a graph of this type to a backend."""
    if name == "naive_greedy_modularity_communities":
        return not (G.is_directed() or G.is_multigraph())
    return not (name == "label_propagation_communities" and G.is_directed())


def to_frozensets(communities):
    return set(map(frozenset, communities))


def make_random_graph(graph_type, seed, nodes=40, edges=120):
    """Return four weak blocks of string nodes, with self-loops, parallel edges and real weights."""
    rng = random.Random(seed)
    G = graph_type()
    G.add_nodes_from(f"n{node}" for node in rng.sample(range(nodes + 2), nodes + 2))
    for _ in range(edges):
        u = rng.randrange(nodes)
        v = rng.randrange(u % 4, nodes, 4) if rng.random() < 0.8 else rng.randrange(nodes)
        G.add_edge(f"n{u}", f"n{v}", weight=rng.uniform(0.1, 3), cost=rng.uniform(0.1, 3))
    return G


def make_planted_graph(nodes, blocks, edges, *, mixing=0.3, tail=None, directed=False, seed=0):
    """Return a `CompactGraph` with node `i` in block `i % blocks`. `tail` is a Pareto exponent."""
    rng = np.random.default_rng(seed)
    size = nodes // blocks
    propensities = 1 + rng.pareto(tail, size) if tail else np.ones(size)
    ranks = rng.choice(size, (2, edges), p=propensities / propensities.sum())
    source_blocks = rng.integers(blocks, size=edges)
    target_blocks = np.where(
        rng.random(edges) < mixing, rng.integers(blocks, size=edges), source_blocks
    )
    ends = ranks * blocks + np.array([source_blocks, target_blocks])
    ends = ends[:, ends[0] != ends[1]]
    A = sp.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(nodes, nodes))
    return ncd.from_scipy_sparse_array((A if directed else A + A.T) > 0, directed=directed)
