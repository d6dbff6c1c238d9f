"""Invariants of `learn_pag`, `learn_lagged_dag` and `sample_dag` on small tables of mixed kinds."""

import copy
import re

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd
from tests.dag.latent_temporal_cases import get_marks

SEEDS = range(60)
EXPECTED_ERROR = re.compile(
    r"too few rows|fewer than 3 values|constant step|different values|two consecutive"
    r"|exact function|correlated"
)


def draw_table(rng, max_lag):
    """Return a random table, its variables, and options for a learner."""
    p, n = int(rng.integers(1, 6)), int(rng.choice([8, 16, 40, 150]))
    dag = ncd.random_dag(p, degree=3, seed=rng)
    if max_lag:
        dag = nx.relabel_nodes(dag, lambda name: (name, 0))
        dag.add_edges_from((((name, max_lag), (name, 0)) for name in range(p)), weight=0.5)
        dag.graph["max_lag"] = max_lag
    kinds = rng.choice(["numeric", "numeric", "numeric", "categorical", "boolean", "ordinal"], p)
    data = ncd.sample_dag(
        dag,
        n,
        noise=str(rng.choice(["gaussian", "exponential"])),
        categorical=dict.fromkeys(np.flatnonzero(kinds == "categorical").tolist(), 3),
        ordinal=dict.fromkeys(np.flatnonzero(kinds == "ordinal").tolist(), 4),
        boolean=np.flatnonzero(kinds == "boolean").tolist(),
        missing=float(rng.choice([0, 0, 0.15])),
        seed=rng,
    )
    assert all(len(column) == n for column in data.values())
    if rng.random() < 0.2:
        data[int(rng.integers(p))] = np.ones(n)
    options = {"center": bool(rng.random() < 0.9)}
    if rng.random() < 0.3:
        data["batch"] = rng.choice(["a", "b"], n) if rng.random() < 0.5 else rng.normal(size=n)
        options["covariates"] = ["batch"]
    if p > 2 and rng.random() < 0.5:
        options |= {"tiers": [{0}, {1}], "forbidden": [(2, 0)], "required": [(1, 2)]}
    return data, list(range(p)), options


def learn_or_reject(learner, data, **options):
    """Return the graph, or None after a documented error. `data` must stay unchanged."""
    original = copy.deepcopy(data)
    try:
        graph = learner(data, **options)
    except ValueError as error:
        if not EXPECTED_ERROR.search(str(error)):
            raise
        return None
    np.testing.assert_equal(data, original)
    for *_, attributes in graph.edges(data=True):
        assert 0 <= attributes["pvalue"] <= 1
        assert all(type(value) in (float, int, str, bool) for value in attributes.values())
    assert nx.utils.graphs_equal(graph, learner(data, **options))
    return graph


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pag_is_ancestral_and_obeys_the_knowledge(seed):
    data, names, options = draw_table(np.random.default_rng(seed), 0)
    if (pag := learn_or_reject(ncd.learn_pag, data, **options)) is None:
        return
    marks, directed = get_marks(pag), nx.empty_graph(names, nx.DiGraph)
    assert list(pag) == names
    assert len(marks) == 2 * pag.number_of_edges()
    directed.add_edges_from((v, u) for (u, v), mark in marks.items() if mark == "tail")
    assert all(marks[edge] == "arrow" and edge in pag.edges for edge in directed.edges)
    assert not any(nx.has_path(directed, v, u) for (u, v), m in marks.items() if m == "arrow")
    if "tiers" in options:
        assert directed.has_edge(1, 2)
        assert marks.get((0, 1), "arrow") == marks.get((0, 2), "arrow") == "arrow"


@pytest.mark.parametrize("seed", range(40))
def test_a_lagged_dag_ends_at_lag_0_and_obeys_the_knowledge(seed):
    rng, max_lag = np.random.default_rng(seed), 1 + seed % 2
    data, names, options = draw_table(rng, max_lag)
    if rng.random() < 0.5:
        data["run"] = rng.integers(rng.choice([1, 3, len(data[0]) // 5]), size=len(data[0]))
        options["series_column"] = "run"
    if (dag := learn_or_reject(ncd.learn_lagged_dag, data, max_lag=max_lag, **options)) is None:
        return
    assert set(dag) == {(name, lag) for name in names for lag in range(max_lag + 1)}
    assert nx.is_directed_acyclic_graph(dag)
    for (_, lag), (_, target_lag), reason in dag.edges(data="oriented_by"):
        assert target_lag == 0
        assert (reason == "time") == (lag > 0)
    summary = ncd.summarize_lags(dag)
    assert set(summary.edges) == {(u, v) for (u, _), (v, _) in dag.edges}
    if "tiers" in options:
        assert summary.has_edge(1, 2)
        assert summary.edges.keys().isdisjoint([(1, 0), (2, 0)])
