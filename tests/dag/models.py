"""Simulated tables with their true DAGs, for the tests and the benchmarks."""

import networkx as nx
import numpy as np

import nx_community_dag as ncd
from tests import datasets

UNEQUAL = {"weights": (0.3, 1), "variances": (0.5, 2)}


def sample_rows(truth, n, seed, standardise=False):
    """The DAG with its nodes numbered, and `n` rows from it."""
    truth = nx.convert_node_labels_to_integers(truth)
    rows = np.column_stack(list(ncd.sample_dag(truth, n, seed=seed + 10**6).values()))
    return truth, (rows - rows.mean(axis=0)) / rows.std(axis=0) if standardise else rows


def make_model(p, seed, variances=(1, 1), **shape):
    truth = ncd.random_dag(p, seed=seed, **shape)
    noise = np.exp(np.random.default_rng(seed).uniform(*np.log(variances), p))
    nx.set_node_attributes(truth, dict(enumerate(noise.tolist())), "noise_variance")
    return truth


def simulate_table(p, n, seed, standardise=False, **shape):
    return sample_rows(make_model(p, seed, **shape), n, seed, standardise)


def sample_network(name, n, seed, standardise=False):
    return sample_rows(datasets.load_true_dag(name), n, seed, standardise)


def shuffle_sachs(seed):
    rows = datasets.read_csv("tables/sachs/observational.csv").to_numpy()
    return nx.empty_graph(11, nx.DiGraph), np.random.default_rng(seed).permuted(rows, axis=0)


def load_reference_case(name):
    """A table that clrdag was run on, its true DAG, and clrdag's estimate."""
    data = datasets.read_csv(f"clrdag/{name}/data.csv")
    graphs = [nx.empty_graph(data.columns, nx.DiGraph) for _ in range(2)]
    for graph, part in zip(graphs, ["truth", "estimate"], strict=True):
        graph.add_weighted_edges_from(
            datasets.read_csv(f"clrdag/{name}/{part}.csv").values.tolist()
        )
    return data, *graphs


def count_skeleton_errors(truth, dag):
    return ncd.structural_hamming_distance(truth.to_undirected(), dag.to_undirected())


def count_wrong_entries(truth, dag):
    """Cells of the adjacency matrix that differ, so that a reversed edge counts twice."""
    return len(truth.edges ^ dag.edges)


def get_significant_skeleton(dag):
    """The skeleton of the edges with a p-value below 0.05."""
    return nx.Graph([(u, v) for u, v, pvalue in dag.edges(data="pvalue") if pvalue < 0.05])


def get_oriented_edges(dag):
    return [(u, v) for u, v, oriented in dag.edges(data="oriented") if oriented]


def sample_absent_edges(truth, count, seed):
    """Random unjoined pairs that close no cycle with `truth`, even together."""
    rng = np.random.default_rng(seed)
    order = list(nx.lexicographical_topological_sort(truth, rng.permutation(len(truth)).item))
    edges = {}
    while len(edges) < count:
        u, v = (order[index] for index in np.sort(rng.choice(len(order), 2, replace=False)))
        if not truth.has_edge(u, v):
            edges[u, v] = None
    return list(edges)


def add_path(truth, weights, seed):
    """`truth` with a path of these weights between unjoined nodes (0 leaves an edge out)."""
    rng, order = np.random.default_rng(seed), list(nx.topological_sort(truth))
    path = [order[index] for index in np.sort(rng.choice(len(order), len(weights) + 1, False))]
    for u, v, weight in zip(path, path[1:], weights, strict=False):
        truth.remove_edges_from([(u, v)])
        truth.add_weighted_edges_from([(u, v, weight)] if weight else [])
    return truth, path


def count_marks_across_tiers(name):
    """Return the numbers of marks that agree with and contradict a table's withheld tiers."""
    frame = datasets.read_csv(f"tables/{name}/data.csv{'.gz' * (name == 'adult')}")
    frame = frame.select_dtypes("number").loc[:, lambda columns: columns.isna().mean() < 0.1]
    tiers = datasets.read_csv(f"tables/{name}/tiers.csv", index_col="node")["tier"]
    marked = get_oriented_edges(ncd.learn_dag(frame.dropna()))
    steps = np.array([tiers[v] - tiers[u] for u, v in marked if u in tiers and v in tiers])
    return int((steps > 0).sum()), int((steps < 0).sum())
