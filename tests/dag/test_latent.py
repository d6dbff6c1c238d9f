"""`learn_pag`, and its orientation rules against an enumeration of equivalent ancestral graphs."""

import itertools

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd
from nx_community_dag.dag._inference.pag_rules import TripleKind, orient_skeleton
from nx_community_dag.dag._inference.separation import find_weakest_subset

from .latent_temporal_cases import (
    build_mag,
    get_marks,
    list_significant_pairs,
    simulate_hidden_causes,
)

CONFOUNDED = nx.DiGraph(["ax", "hx", "hy", "by", "yz"])
CONFOUNDED_PAG = {
    ("a", "x"): ("circle", "arrow"),
    ("x", "y"): ("arrow", "arrow"),
    ("b", "y"): ("circle", "arrow"),
    ("y", "z"): ("tail", "arrow"),
}


def sample_confounded(n=3000, **options):
    data = ncd.sample_dag(CONFOUNDED, n, seed=0, **options)
    del data["h"]
    return data


def get_arcs(pag):
    return {(u, v): (a["source_mark"], a["target_mark"]) for u, v, a in pag.edges(data=True)}


def orient_with_oracle(dag, hidden):
    """Apply the rules to the true skeleton. The observed nodes are 0 to k - 1."""

    def classify_triple(u, middle, v):
        is_ancestor = nx.has_path(dag, middle, u) or nx.has_path(dag, middle, v)
        return TripleKind.NON_COLLIDER if is_ancestor else TripleKind.COLLIDER

    pairs = [(u, v) for u, v in build_mag(dag, hidden) if u < v]
    marks = orient_skeleton(pairs, classify_triple, {}, np.full(len(dag) - len(hidden), -1))
    return {(u, v): mark for u in marks for v, mark in marks[u].items()}


def list_separations(dag, observed):
    return [
        nx.is_d_separator(dag, u, v, set(members))
        for u, v in itertools.combinations(observed, 2)
        for size in range(len(observed) - 1)
        for members in itertools.combinations(set(observed) - {u, v}, size)
    ]


def enumerate_invariant_marks(dag, hidden):
    """Return the marks shared by all ancestral graphs with the d-separations of `dag`."""
    observed, mag = sorted(set(dag) - hidden), build_mag(dag, hidden)
    pairs, expected = [(u, v) for u, v in mag if u < v], list_separations(dag, observed)
    triples = [(u, m, v) for u, m in mag for v, w in mag if w == m and u < v and (u, v) not in mag]

    def list_colliders(marks):
        return [marks[u, m] == marks[v, m] == "arrow" for u, m, v in triples]

    invariant, kinds = dict(mag), [("tail", "arrow"), ("arrow", "tail"), ("arrow", "arrow")]
    for ends in itertools.product(kinds, repeat=len(pairs)):
        marks = {(v, u): end[0] for (u, v), end in zip(pairs, ends, strict=True)}
        marks |= {pair: end[1] for pair, end in zip(pairs, ends, strict=True)}
        changed = [pair for pair in marks if invariant[pair] not in ("circle", marks[pair])]
        if not changed or list_colliders(marks) != list_colliders(mag):
            continue
        other = nx.empty_graph(observed, nx.DiGraph)
        other.add_edges_from((v, u) for (u, v), mark in marks.items() if mark == "tail")
        if any(mark == "arrow" and nx.has_path(other, v, u) for (u, v), mark in marks.items()):
            continue
        bidirected = [(u, v) for u, v in pairs if marks[u, v] == marks[v, u]]
        other.add_edges_from((pair, node) for pair in bidirected for node in pair)
        if list_separations(other, observed) == expected:
            invariant |= dict.fromkeys(changed, "circle")
    return invariant


@pytest.mark.parametrize(
    "edges",
    [
        pytest.param([(0, 2), (1, 2), (2, 3)], id="R1"),
        pytest.param([(0, 2), (1, 2), (2, 3), (0, 3)], id="R2 and R4"),
        pytest.param([(3, 0), (3, 1), (0, 2), (1, 2), (3, 2)], id="R3"),
        pytest.param([(0, 1), (1, 3), (-1, 1), (-1, 2), (-2, 2), (-2, 3)], id="R4 collider"),
        pytest.param([(0, 1), (0, 2), (1, 3), (2, 3)], id="R9"),
        pytest.param([(0, 1), (0, 2), (1, 3), (2, 3), (0, 3), (4, 1), (4, 2)], id="R10"),
        *(
            list(nx.relabel_nodes(ncd.random_dag(6, degree=2.3, seed=s), {5: -1}).edges)
            for s in range(12)
        ),
    ],
)
def test_the_rules_give_the_marks_of_all_equivalent_graphs(edges):
    dag = nx.DiGraph(edges)
    dag.add_nodes_from(range(max(dag)))
    hidden = {node for node in dag if node < 0}
    assert orient_with_oracle(dag, hidden) == enumerate_invariant_marks(dag, hidden)


def test_the_subset_search_matches_direct_inversion():
    correlation = np.corrcoef(np.random.default_rng(0).standard_normal((7, 12)))

    def compute_dependence(members):
        precision = np.linalg.inv(correlation[np.ix_(*[[0, 1, *members]] * 2)])
        return precision[0, 1] ** 2 / precision[0, 0] / precision[1, 1]

    subsets = [{6, *s} for size in range(5) for s in itertools.combinations(range(2, 6), size)]
    expected = min(subsets, key=compute_dependence)
    assert find_weakest_subset(correlation, 0, 1, [2, 3, 4, 5], [6]) == expected


@pytest.mark.parametrize(
    "options", [{}, {"missing": 0.1}, {"curves": {("y", "z"): "tanh"}}, {"categorical": {"a": 3}}]
)
def test_a_hidden_cause_gives_a_bidirected_edge(options):
    pag = ncd.learn_pag(sample_confounded(**options))
    assert get_arcs(pag) == CONFOUNDED_PAG
    assert len(list_significant_pairs(pag)) == 4


def test_moments_give_the_pag_of_their_rows():
    data = sample_confounded()
    moments = ncd.Moments.from_covariance(np.cov(list(data.values())), 3000, names=list(data))
    assert get_arcs(ncd.learn_pag(moments)) == CONFOUNDED_PAG


def test_a_covariate_is_no_hidden_cause():
    pag = ncd.learn_pag(ncd.sample_dag(CONFOUNDED, 2000, seed=0), covariates=["h"])
    assert set(map(frozenset, pag.edges)) == {frozenset(pair) for pair in ("ax", "by", "yz")}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {("a", "b"): ("circle", "circle"), ("b", "c"): ("circle", "circle")}),
        (
            {"tiers": [{"a"}, {"b"}]},
            {("a", "b"): ("circle", "arrow"), ("b", "c"): ("tail", "arrow")},
        ),
        (
            {"forbidden": [("b", "c")]},
            {("c", "b"): ("circle", "arrow"), ("b", "a"): ("tail", "arrow")},
        ),
        (
            {"required": [("a", "b")]},
            {("a", "b"): ("tail", "arrow"), ("b", "c"): ("tail", "arrow")},
        ),
    ],
)
def test_knowledge_sets_marks_that_the_rules_propagate(options, expected):
    data = ncd.sample_dag(nx.DiGraph(["ab", "bc"]), 1000, seed=0)
    assert get_arcs(ncd.learn_pag(data, **options)) == expected


def test_directed_edges_are_ancestral_and_significant_edges_are_true():
    is_ancestral, failure_count = [], 0
    for seed in range(12):
        dag, hidden, data = simulate_hidden_causes(seed)
        pag = ncd.learn_pag(data)
        is_ancestral += [
            nx.has_path(dag, v, u) for (u, v), m in get_marks(pag).items() if m == "tail"
        ]
        true_pairs = set(map(frozenset, build_mag(dag, hidden)))
        failure_count += bool(list_significant_pairs(pag) - true_pairs)
    assert np.mean(is_ancestral) >= 0.9
    assert sum(is_ancestral) >= 105  # FCI finds about nine in a run
    assert failure_count <= 2


def test_the_exports_keep_the_marks():
    pag = ncd.learn_pag(sample_confounded())
    assert '"x" <-> "y"' in ncd.to_dagitty(pag)
    assert ncd.to_pdag(pag)["y"]["x"]["target_mark"] == "arrow"
    assert len(ncd.to_edge_table(pag)["source_mark"]) == 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"noise": "equal"}, ValueError, "independent noise"),
        ({"noise": "non_gaussian"}, ValueError, "independent noise"),
        ({"noise": "normal"}, ValueError, "noise must be"),
        ({"intervention_targets": {1: "x"}}, ValueError, "different PAGs"),
        ({"teirs": []}, TypeError, "unexpected options 'teirs'"),
    ],
)
def test_unsupported_options_are_rejected(options, error, message):
    with pytest.raises(error, match=message):
        ncd.learn_pag(sample_confounded(50), **options)
