"""Simulated tables of each kind, with their true DAGs, for the tests and the benchmarks."""

import networkx as nx
import numpy as np
import pandas as pd

import nx_community_dag as ncd

from .models import UNEQUAL, get_oriented_edges, get_significant_skeleton, make_model

CURVES = [
    lambda x: x**2 - 1,
    lambda x: 2 * np.abs(x) - 1.6,
    lambda x: 1.5 * np.cos(2 * x),
    lambda x: 1.5 * np.sin(2 * x),
]
NOISES = {
    "normal": lambda rng, count: rng.normal(size=count),
    "uniform": lambda rng, count: rng.uniform(-(3**0.5), 3**0.5, count),
    "exponential": lambda rng, count: rng.exponential(size=count) - 1,
}


def sample_equations(truth, row_count, rng, *, noise="normal", curves=None, targets=()):
    """Return a frame from the equations of `truth`, in which `targets` ignore their parents."""
    frame = {}
    for node in nx.topological_sort(truth):
        values = NOISES[noise](rng, row_count) * truth.nodes[node]["noise_variance"] ** 0.5
        for parent, _, weight in () if node in targets else truth.in_edges(node, data="weight"):
            cause = frame[parent]
            if curves:
                cause = curves[rng.integers(len(curves))]((cause - cause.mean()) / cause.std())
            values += weight * cause
        frame[node] = values
    return pd.DataFrame(frame)[list(truth)]


def simulate_kind(kind, seed, variable_count=12, row_count=1000):
    """Return a true DAG of mean degree 1.5, and a table of this `kind` from it."""
    truth, rng = (
        make_model(variable_count, seed, degree=1.5, **UNEQUAL),
        np.random.default_rng(seed),
    )
    curves = CURVES if kind in ("non-monotone", "non-monotone, missing") else None
    row_count = 5 * row_count if kind == "ratings" else row_count
    noise = kind if kind in NOISES else "normal"
    frame = sample_equations(truth, row_count, rng, noise=noise, curves=curves)
    scores = (frame - frame.mean()) / frame.std()
    if kind == "ratings":
        return truth, scores.apply(lambda column: np.digitize(column, [-1.5, -0.5, 0.5, 1.5]) + 1)
    if kind == "missing at random":
        # Two complete columns decide which of the others' values are missing.
        drivers = scores.to_numpy()[:, np.arange(variable_count) % 2]
        probabilities = 0.48 / (1 + np.exp(-2 * drivers)) * (np.arange(variable_count) > 1)
        return truth, frame.mask(rng.random(frame.shape) < probabilities)
    if kind.endswith(("missing", "missing completely at random")):
        return truth, frame.mask(rng.random(frame.shape) < 0.2)
    return truth, frame


def simulate_categories(seed, variable_count=12, row_count=1000, *, degree=1.5, numeric_fraction=0):
    """Return a DAG, and text columns from random probability tables, with some numeric columns."""
    truth = ncd.random_dag(variable_count, degree=degree, seed=seed)
    rng, effects, frame = np.random.default_rng(seed), {}, {}
    for node in nx.topological_sort(truth):
        level_count = 1 if rng.random() < numeric_fraction else rng.integers(2, 5)
        logits, cells = np.zeros((row_count, level_count)), np.zeros(row_count, int)
        for parent in truth.pred[node]:
            if effects[parent].dtype.kind == "f":
                logits += np.outer(
                    effects[parent], rng.permutation(np.linspace(0.8, -0.8, level_count))
                )
            else:
                logits += 1.2 * rng.normal(size=(4, level_count))[effects[parent]]
                cells = 4 * cells + effects[parent]
        if level_count == 1:
            frame[node] = logits[:, 0] + rng.normal(size=row_count)
            effects[node] = (frame[node] - frame[node].mean()) / frame[node].std()
        else:
            if not numeric_fraction:  # interactions
                logits += 0.7 * rng.normal(size=(cells.max() + 1, level_count))[cells]
            effects[node] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            frame[node] = np.array(["red", "green", "blue", "grey"])[effects[node]]
    return truth, pd.DataFrame(frame)[list(truth)]


def simulate_interventions(seed, variable_count=15, row_count=300):
    """Return a DAG, a table in which every second variable is set in turn, and its options."""
    truth, rng = make_model(variable_count, seed, **UNEQUAL), np.random.default_rng(seed)
    targets = {"control": []} | {f"do {node}": [node] for node in range(0, variable_count, 2)}
    frames = [
        sample_equations(truth, row_count, rng, targets=nodes).assign(condition=name)
        for name, nodes in targets.items()
    ]
    options = {"environment_column": "condition", "intervention_targets": targets}
    return truth, pd.concat(frames, ignore_index=True), options


def measure_findings(runs):
    """Summarise (true DAG, learned DAG) pairs.

    Returns the fraction of runs with a false significant edge, and the fractions of the true edges
    that are significant, marked correctly and marked backwards.
    """
    totals, run_count, edge_count = np.zeros(4), 0, 0
    for truth, dag in runs:
        is_true = [truth.to_undirected().has_edge(*e) for e in get_significant_skeleton(dag).edges]
        marked = get_oriented_edges(dag)
        right, backwards = (sum(truth.has_edge(*e[::sign]) for e in marked) for sign in (1, -1))
        totals += not all(is_true), sum(is_true), right, backwards
        run_count, edge_count = run_count + 1, edge_count + len(truth.edges)
    return totals / [run_count, edge_count, edge_count, edge_count]
