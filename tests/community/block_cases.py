"""Graphs with known blocks, and small arbitrary ones, for the block-model tests and benchmarks."""

import random
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import adjusted_mutual_info_score

import nx_community_dag as ncd
from nx_community_dag.community._blockmodel.belief_propagation import propagate_beliefs
from nx_community_dag.community._blockmodel.problem import Problem
from nx_community_dag.community.generators import sample_edges
from nx_community_dag.graph.partition import to_labels, to_sets

from .. import datasets

# Relative rates of edges from block to block. Without direction, all but the last show no blocks.
DIRECTIONS = {
    "cycle": [[1, 1.8, 0.2], [0.2, 1, 1.8], [1.8, 0.2, 1]],
    "flow": [[1, 1.9], [0.1, 1]],
    "one way": [[0, 1], [0, 0]],
}


class BlockCase(NamedTuple):
    matrix: sp.csr_array
    labels: np.ndarray
    directed: bool = False

    @property
    def graph(self):
        return ncd.from_scipy_sparse_array(self.matrix, directed=self.directed, signed=True)

    @property
    def truth(self):
        return to_sets(range(len(self.labels)), self.labels)


def sample_block_model(n, relative_rates, degree, seed, *, heavy_tailed=True, directed=False):
    """Sample equal blocks with edges in proportion to `relative_rates`, and Pareto degrees."""
    rng = np.random.default_rng(seed)
    relative_rates = np.asarray(relative_rates, float)
    labels = rng.permutation(n) % len(relative_rates)
    theta = 1 + rng.pareto(2.0, n) if heavy_tailed else np.ones(n)
    rates = relative_rates / relative_rates.mean() * degree / n
    endpoints = sample_edges(labels, rates, theta / theta.mean(), directed, rng).astype(np.int32)
    matrix = sp.csr_array((np.ones(endpoints.shape[1]), tuple(endpoints)), shape=(n, n))
    return BlockCase(matrix if directed else matrix + matrix.T, labels, directed)


def sample_planted_partition(n, k, degree, between, seed, *, heavy_tailed=True):
    """`between` is the fraction of edges that join different blocks."""
    relative_rates = np.where(np.eye(k), 1 - between, between / max(k - 1, 1))
    return sample_block_model(n, relative_rates, degree, seed, heavy_tailed=heavy_tailed)


def add_weights(case, draw):
    """`draw(inside)` gives the weights of the edges, given which of them lie inside a block."""
    edges = sp.triu(case.matrix).tocoo()
    edges.data = np.asarray(draw(case.labels[edges.row] == case.labels[edges.col]), float)
    return case._replace(matrix=(edges + edges.T).tocsr())


def add_lognormal_weights(case, shift, rng):
    """The log of a weight is higher by `shift` inside a block."""
    return add_weights(case, lambda inside: rng.lognormal(shift * inside, 0.7))


def add_random_directions(case, rng):
    edges = sp.triu(case.matrix).tocoo()
    endpoints = rng.permuted(np.array(edges.coords), axis=0)
    return BlockCase(
        sp.csr_array((edges.data, tuple(endpoints)), shape=edges.shape), case.labels, True
    )


def sample_weakly_weighted(n, seed):
    """Three blocks that show a little in the edges and a little in their weights."""
    rng = np.random.default_rng(seed)
    case = sample_planted_partition(n, 3, 12, 0.45, seed, heavy_tailed=False)
    return add_lognormal_weights(case, 0.5, rng)


def sample_signed(n, k, degree, noise, seed, *, directed=False):
    """Random edges, positive inside blocks and negative between; a fraction `noise` is negated."""
    case = sample_block_model(
        n, np.ones((k, k)), degree, seed, heavy_tailed=False, directed=directed
    )
    edges, rng = (
        (case.matrix if directed else sp.triu(case.matrix)).tocoo(),
        np.random.default_rng(seed + 1),
    )
    is_inner = case.labels[edges.row] == case.labels[edges.col]
    edges.data = np.where(is_inner != (rng.random(edges.nnz) < noise), 1.0, -1.0)
    return case._replace(matrix=(edges if directed else edges + edges.T).tocsr())


def sample_layers(n, contrasts, degree, seed):
    """Two blocks, with the rate ``1 + contrast`` inside and ``1 - contrast`` between in a layer."""
    rng, tables = np.random.default_rng(seed), []
    labels = rng.permutation(n) % 2
    for layer, contrast in enumerate(contrasts):
        rates = (1 + contrast * (2 * np.eye(2) - 1)) * degree / n
        source, target = sample_edges(labels, rates, np.ones(n), False, rng)
        tables.append(pd.DataFrame({"source": source, "target": target, "layer": layer}))
    return ncd.from_edge_table(pd.concat(tables), layer="layer"), to_sets(range(n), labels)


def sample_bipartite(row_count, column_count, relative_rates, row_degree, seed):
    """Return a bipartite graph and its blocks, which are those of the rows and then the columns."""
    rng, rates = np.random.default_rng(seed), np.asarray(relative_rates, float)
    rates *= row_degree / column_count / rates.mean()
    rows, columns = rates.shape
    labels = np.r_[np.arange(row_count) % rows, rows + np.arange(column_count) % columns]
    p = np.block([[np.zeros((rows, rows)), rates], [rates.T, np.zeros((columns, columns))]])
    endpoints = np.sort(sample_edges(labels, p, np.ones(len(labels)), False, rng), axis=0)
    entries = (np.ones(endpoints.shape[1]), (endpoints[0], endpoints[1] - row_count))
    G = ncd.from_biadjacency_matrix(sp.csr_array(entries, shape=(row_count, column_count)))
    return G, to_sets(G.nodes, labels)


def load_informed_graph(name):
    """Return a signed, multilayer or bipartite graph, its known groups, and its model options."""
    edges, labels = (datasets.read_csv(f"graphs/{name}/{part}.csv") for part in ("edges", "labels"))
    options = {"signed": name.startswith("signed"), "layer": "layer" if "layer" in edges else None}
    G = nx.from_pandas_edgelist(
        edges,
        edge_attr=True,
        create_using=nx.MultiDiGraph if name == "multilayer_lazega" else nx.MultiGraph,
    )
    return G, [set(group["node"].tolist()) for _, group in labels.groupby("label")], options


def compute_ami(nodes, truth, communities):
    """Return the adjusted mutual information on the nodes of `truth`."""
    index = {node: position for position, node in enumerate(nodes)}
    known, labels = (to_labels(index, groups, partial=True)[0] for groups in (truth, communities))
    return adjusted_mutual_info_score(known[known >= 0], labels[known >= 0])


def count_errors(truth, communities):
    return round((1 - ncd.partition_accuracy(truth, communities)) * sum(map(len, truth)))


def count_errors_from_truth(case):
    """Return the errors of belief propagation from the true labels, which bound any method's."""
    problem = Problem(case.graph, "general", True, "weight", True)
    labels = np.full(len(case.labels), -1)
    start, rng = case.labels[problem.connected], np.random.default_rng(0)
    labels[problem.connected] = propagate_beliefs(problem.data, start, True, rng).labels
    labels[labels < 0] = np.bincount(labels[labels >= 0]).argmax()
    return count_errors(case.truth, to_sets(range(len(labels)), labels))


def compute_optimal_error_rate(degree, between):
    """Return the lowest error rate for two equal blocks: belief propagation on a random tree."""
    rng, size = np.random.default_rng(0), 30_000
    probabilities = np.ones(size)  # half the log-odds that a node gives its true block
    for _ in range(20):
        parents = np.repeat(np.arange(size), rng.poisson(degree, size))
        children = rng.choice(probabilities, len(parents)) * np.where(
            rng.random(len(parents)) < between, -1, 1
        )
        probabilities = np.bincount(
            parents, np.arctanh((1 - 2 * between) * np.tanh(children)), size
        )
    return np.mean((1 - np.sign(probabilities)) / 2)


def measure_calibration(G, truth, communities, **options):
    """Return each node's highest probability, and whether that block is the true one."""
    result = ncd.community_probabilities(G, ncd.align_communities(truth, communities), **options)
    table = np.array([result[node] for group in truth for node in group])
    labels = np.repeat(np.arange(len(truth)), list(map(len, truth)))
    return table.max(axis=1), table.argmax(axis=1) == labels


_SHAPES = [
    lambda n, rng: nx.star_graph(n - 1),
    lambda n, rng: nx.complete_graph(n),
    lambda n, rng: nx.cycle_graph(n),
    lambda n, rng: nx.path_graph(n),
    lambda n, rng: nx.empty_graph(n),
    lambda n, rng: nx.complete_bipartite_graph(n // 3, n - n // 3),
    lambda n, rng: nx.caveman_graph(max(1, n // 3), rng.choice([2, 3])),
    lambda n, rng: nx.disjoint_union(nx.path_graph(2), nx.empty_graph(n)),
    lambda n, rng: nx.disjoint_union(nx.wheel_graph(n // 2 + 1), nx.empty_graph(n // 2)),
    lambda n, rng: nx.random_labeled_tree(n, seed=rng),
    lambda n, rng: nx.gnp_random_graph(n, rng.random(), seed=rng),
    lambda n, rng: nx.gnp_random_graph(n, 1.5 / n, seed=rng),
]
_WEIGHTS = [
    lambda rng: {},
    lambda rng: {},
    lambda rng: {"weight": 0},
    lambda rng: {"weight": rng.randrange(3)},
    lambda rng: {"weight": rng.lognormvariate(0, 3)},
    lambda rng: {"weight": 10.0 ** rng.choice([-200, 0, 200])},
    lambda rng: {"weight": 5} if rng.random() < 0.2 else {},
]


def sample_arbitrary_graph(seed, sizes=(1, 2, 3, 4, 5, 6, 8, 12, 20)):
    """Sample a graph of any shape and class, with self-loops, extreme weights and mixed nodes."""
    rng = random.Random(seed)
    shape = _SHAPES[seed % len(_SHAPES)](rng.choice(sizes), rng)
    G = rng.choice([nx.Graph, nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])()
    kinds = [int, str, lambda v: (v, "x"), lambda v: frozenset([v]), lambda v: v + 0.5]
    name = {v: rng.choice(kinds)(v) for v in shape}
    edges = list(shape.edges)
    if rng.random() < 0.3:
        edges += [(v, v) for v in shape if rng.random() < 0.3]
    if rng.random() < 0.4:
        edges += [(v, u) for u, v in edges if rng.random() < 0.5]
    weights = rng.choice(_WEIGHTS)
    G.add_nodes_from(name.values())
    G.add_edges_from((name[u], name[v], weights(rng)) for u, v in edges)
    return G


def sample_arbitrary_partition(G, seed, max_count=20):
    rng = random.Random(seed)
    groups = [set() for _ in range(rng.randint(1, min(len(G), max_count)))]
    for node in G:
        rng.choice(groups).add(node)
    return groups


def assert_partition(G, communities, k=None):
    sizes = list(map(len, communities))
    assert nx.community.is_partition(G, communities)
    assert all(type(community) is set for community in communities)
    assert sizes == sorted(sizes, reverse=True)
    assert all(sizes)
    assert k in (None, len(communities))
