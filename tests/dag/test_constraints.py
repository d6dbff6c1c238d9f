import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import nx_community_dag as ncd
from tests import datasets

from .models import UNEQUAL, simulate_table

pytestmark = pytest.mark.parametrize("learner", [ncd.learn_dag, ncd.mle_dag])
CHAIN = ncd.sample_dag(nx.DiGraph([("a", "b"), ("b", "c")]), 500, seed=0)


@pytest.mark.parametrize("seed", range(40))
def test_any_knowledge_is_obeyed(learner, seed):
    rng = np.random.default_rng(seed)
    p, n = int(rng.choice([3, 6, 14, 70])), int(rng.choice([40, 300]))
    rows = simulate_table(p, n, seed, degree=3, **(UNEQUAL if seed % 2 else {}))[1]
    rows[:, 0] *= seed % 5 > 0
    tiers = {node: int(rng.integers(3)) for node in range(p) if rng.random() < seed % 3 / 2}
    within = {tier: bool(rng.integers(2)) for tier in sorted(set(tiers.values()))}
    pairs = list(itertools.permutations(range(p), 2))

    def sample_edges(edges, fraction):
        return [edge for edge in edges if rng.random() < fraction]

    forbidden, candidates = (
        sample_edges(pairs, 0.2),
        sample_edges(pairs, 0.7) if seed % 4 == 0 else None,
    )
    allowed = set(pairs if candidates is None else candidates).difference(forbidden) - {
        (u, v) for u in tiers for v in tiers if tiers[u] >= tiers[v] + within[tiers[v]]
    }
    required = sample_edges(sorted((u, v) for u, v in allowed if u < v), 1 / p)
    paths = nx.transitive_closure_dag(nx.DiGraph(required)).edges
    required *= all(tiers.get(u, 0) <= tiers.get(v, 3) for u, v in paths)
    dag = learner(
        rows,
        required=required,
        forbidden=forbidden,
        candidates=candidates,
        unpenalized=sample_edges(pairs, 0.5 / p),
        tiers=tiers,
        within_tiers=list(within.values()),
        initial=ncd.random_dag(p, seed=seed) if seed % 3 == 0 else None,
    )
    assert nx.is_directed_acyclic_graph(dag)
    assert set(required) <= set(dag.edges) <= allowed
    varying = dag.subgraph(np.flatnonzero(rows.any(axis=0)).tolist())
    paths = nx.transitive_closure_dag(nx.DiGraph(varying)).edges
    assert all(tiers.get(u, 0) <= tiers.get(v, 3) for u, v in paths)
    assert all(dag.edges[edge]["oriented_by"] == "knowledge" for edge in required)


def test_forbidding_a_true_edge_reverses_it(learner):
    dag = learner(CHAIN, forbidden=[("a", "b")])
    assert dag["b"]["a"]["oriented_by"] == "knowledge"


def test_a_known_direction_orients_the_next(learner):
    dag = learner(CHAIN, tiers=[{"a"}, {"b", "c"}])
    assert list(dag.edges(data="oriented")) == [("a", "b", True), ("b", "c", True)]


def test_undirected_candidates_allow_both_directions(learner):
    dag = learner(CHAIN, candidates=nx.Graph([("c", "a")]), forbidden=[("c", "a")])
    assert list(dag.edges) == [("a", "c")]


def test_an_unpenalized_edge_enters_however_weak(learner):
    assert learner(CHAIN, unpenalized=[("a", "c")]).has_edge("a", "c")


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"forbidden": [("a", "z")]}, "'z'"),
        ({"tiers": [{"z"}]}, "'z'"),
        ({"tiers": [{"a"}, {"a"}]}, "'a' is in two"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a', 'b'.*forbidden"),
        ({"required": [("a", "b")], "tiers": [{"b"}, {"a"}]}, "'a', 'b'.*tiers"),
        ({"required": [("a", "b")], "candidates": []}, "'a', 'b'.*candidates"),
        ({"required": ("a", "b")}, "list of pairs"),
        ({"tiers": [{"a"}], "within_tiers": [True, False]}, "within_tiers"),
        ({"required": [{"a", "b"}]}, "required"),
        ({"required": [("a", "b"), ("b", "c")], "tiers": [{"c"}, {"a"}]}, "'a', 'c'.*tiers"),
        ({"tiers": {frozenset("a"), frozenset("b")}}, "tiers.*not a set"),
        ({"tiers": {"a": "early", "b": "middle", "c": "late"}}, "tiers is ambiguous"),
        ({"tiers": {0: ["a"], 1: ["b"]}}, "tiers must map"),
        ({"tiers": {"a": 1, "b": 2}, "within_tiers": {0: True, 1: True}}, "within_tiers"),
        ({"tiers": [{"a"}], "within_tiers": "False"}, "within_tiers"),
        ({"initial": [("a", "b"), ("b", "a")]}, "initial.*cycle"),
    ],
)
def test_invalid_constraints_are_rejected(learner, knowledge, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learner(CHAIN, **knowledge)


@pytest.mark.parametrize("name", ["airfoil", "auto_mpg", "wine_red"])
def test_published_tiers(learner, name):
    table = datasets.read_csv(f"tables/{name}/tiers.csv")
    tiers = table.set_index("node")["tier"]
    within = ~table.groupby("tier")["no_edges_within_tier"].first().astype(bool)
    dag = learner(datasets.read_csv(f"tables/{name}/data.csv"), tiers=tiers, within_tiers=within)
    listed = dag.subgraph(tiers.index).edges
    assert listed
    assert all(tiers[u] < tiers[v] + within[tiers[v]] for u, v in listed)


def test_ordered_categorical_tiers_keep_their_order(learner):
    levels = ["early", "middle", "late"]
    tiers = pd.Series(pd.Categorical(levels, levels, ordered=True), index=["a", "b", "c"])
    dag = learner(CHAIN, tiers=tiers)
    assert list(dag.edges) == [("a", "b"), ("b", "c")]
    assert dict(dag.nodes(data="tier")) == {"a": 0, "b": 1, "c": 2}


def test_within_tiers_is_matched_by_tier_label(learner):
    dag = learner(CHAIN, tiers={"a": 5, "b": 5, "c": 7}, within_tiers={7: False, 5: True})
    assert dag.to_undirected().has_edge("a", "b")


def test_no_path_through_an_unlisted_node_violates_the_tiers(learner):
    assert not nx.has_path(learner(CHAIN, tiers=[{"c"}, {"a"}]), "a", "c")
