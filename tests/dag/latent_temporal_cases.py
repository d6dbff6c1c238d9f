"""Simulated systems with hidden causes or lags, and their true graphs."""

import itertools

import networkx as nx
import numpy as np

import nx_community_dag as ncd


def build_mag(dag, hidden):
    """Return the maximal ancestral graph on the observed nodes, as {(u, v): the mark at v}."""
    ancestors, marks = {node: nx.ancestors(dag, node) for node in dag}, {}
    for u, v in itertools.combinations([node for node in dag if node not in hidden], 2):
        if not nx.is_d_separator(dag, u, v, (ancestors[u] | ancestors[v]) - {u, v, *hidden}):
            marks[u, v] = "tail" if v in ancestors[u] else "arrow"
            marks[v, u] = "tail" if u in ancestors[v] else "arrow"
    return marks


def get_marks(pag):
    """Return the marks of a result of `learn_pag`, as {(u, v): the mark at v}."""
    sources = {(v, u): mark for u, v, mark in pag.edges(data="source_mark")}
    return sources | nx.get_edge_attributes(pag, "target_mark")


def simulate_hidden_causes(seed, p=30, hidden_count=4, n=2000, weights=(0.7, 1.0), **options):
    """Return a DAG of mean degree 3, some hidden common causes, and the other columns."""
    dag, rng = ncd.random_dag(p, degree=3, weights=weights, seed=seed), np.random.default_rng(seed)
    nx.set_node_attributes(dag, dict(enumerate(rng.uniform(0.5, 1.5, p))), "noise_variance")
    common_causes = [node for node in dag if dag.out_degree(node) > 1]
    hidden = set(rng.permutation(common_causes)[:hidden_count].tolist())
    columns = ncd.sample_dag(dag, n, seed=seed + 10_000, **options)
    return dag, hidden, {node: columns[node] for node in dag if node not in hidden}


def build_lagged_system(p, seed, max_lag=2):
    """Return a stable lagged DAG with p autoregressive edges and 1.5 p others, 30% at lag 0."""
    rng = np.random.default_rng(seed)
    dag = nx.DiGraph(max_lag=max_lag)
    for name in range(p):
        dag.add_node((name, 0), noise_variance=rng.uniform(0.5, 1.5))
        dag.add_edge((name, 1), (name, 0), weight=rng.uniform(0.3, 0.8))
    order = rng.permutation(p).tolist()
    while dag.number_of_edges() < p + 3 * p // 2:
        u, v = rng.choice(p, 2, replace=False).tolist()
        lag = 0 if rng.random() < 0.3 else int(rng.integers(1, max_lag + 1))
        u, v = (u, v) if lag else sorted((u, v), key=order.index)
        dag.add_edge((u, lag), (v, 0), weight=rng.uniform(0.2, 0.5) * rng.choice([-1, 1]))
    weights = np.zeros((max_lag + 1, p, p))
    for (u, lag), (v, _), weight in dag.edges(data="weight"):
        weights[lag, v, u] = weight
    companion = np.eye(p * max_lag, k=-p)
    companion[:p] = np.linalg.solve(np.eye(p) - weights[0], np.hstack(weights[1:]))
    # Scaling lag k by c^k scales every eigenvalue by c.
    factor = min(1, 0.95 / np.abs(np.linalg.eigvals(companion)).max())
    for (_, lag), _, attributes in dag.edges(data=True):
        attributes["weight"] *= factor**lag
    return dag


def list_significant_pairs(graph):
    """Return the adjacencies with ``pvalue < 0.05``."""
    return {frozenset((u, v)) for u, v, pvalue in graph.edges(data="pvalue") if pvalue < 0.05}


def simulate_null_series(kind, seed, p=6, n=500):
    """Return columns with no effect on each other, their `series_column`, and their own lags."""
    rng, times = np.random.default_rng(seed), np.arange(n)[:, None]
    noise = rng.standard_normal((n + 100, p))
    loadings, column, own_lags = rng.uniform(0.5, 1.5, p), {}, {1}

    def filter_noise(*coefficients):
        values = noise.copy()
        for time in range(len(coefficients), len(values)):
            values[time] += coefficients @ values[time - len(coefficients) : time][::-1]
        return values[100:]

    match kind:
        case "AR(1)":
            values = filter_noise(0.8)
        case "AR(3)":
            values = filter_noise(0.3, -0.4, 0.6)
        case "moving average":
            values = noise[100:] + 0.9 * noise[99:-1]
        case "random walks":
            values = noise[100:].cumsum(axis=0)
        case "shared trend":
            values, own_lags = noise[100:] + 5 * loadings * (times / n) ** 2, set()
        case "weak shared trend":
            values, own_lags = noise[100:] + loadings * times / n, set()
        case "shared season":
            values = filter_noise(0.5) + 2 * np.sin(2 * np.pi * times / 12 + loadings)
        case "shared weekday":
            values, own_lags = noise[100:] + 2 * loadings * (times % 7 > 4), set()
        case "shared volatility":
            values, own_lags = noise[100:] * np.exp(filter_noise(0.9)[::-1, :1] / 4), set()
        case "AR(3), 10% missing":
            values = np.where(rng.random((n, p)) < 0.1, np.nan, filter_noise(0.3, -0.4, 0.6))
        case "booleans with a season":
            values, own_lags = noise[100:] + np.sin(2 * np.pi * times / 24) > 0, set()
        case "subjects of 10 rows" | "subjects of 100 rows":
            column = {"subject": times[:, 0] // int(kind.split()[2])}
            means = rng.standard_normal(n)[column["subject"], None] * loadings
            values, own_lags = noise[100:] + means, set()
    return dict(enumerate(values.T)) | column, next(iter(column), None), own_lags


NULL_KINDS = (
    "AR(1)",
    "AR(3)",
    "moving average",
    "random walks",
    "shared trend",
    "weak shared trend",
    "shared season",
    "shared weekday",
    "shared volatility",
    "AR(3), 10% missing",
    "booleans with a season",
    "subjects of 10 rows",
    "subjects of 100 rows",
)


def has_false_null_edge(kind, seed):
    """Return whether the DAG learned from `simulate_null_series` has a significant false edge."""
    data, series_column, own_lags = simulate_null_series(kind, seed)
    dag = ncd.learn_lagged_dag(data, series_column=series_column)
    true_pairs = {frozenset({(name, lag), (name, 0)}) for name in data for lag in own_lags}
    return bool(list_significant_pairs(dag) - true_pairs)
