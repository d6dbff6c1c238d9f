"""Node attributes and known labels."""

import io
import math
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score

import nx_community_dag as ncd

from .. import datasets
from .block_cases import sample_planted_partition
from .node_cases import load_cora, sample_labels, sample_social_network, sample_words


def test_block_graph_separates_signs_and_layers():
    G = nx.MultiGraph()
    G.add_weighted_edges_from([(0, 1, 2), (0, 2, 3), (1, 2, -3)], day="a")
    G.add_weighted_edges_from([(1, 2, -1)], day="b")
    blocks = ncd.block_graph(G, [{0, 1}, {2}], signed=True, layer="day")
    names = ("day", "weight", "density", "positive_weight", "negative_weight")
    assert [(r, s, *map(values.get, names)) for r, s, values in blocks.edges(data=True)] == [
        (0, 0, "a", 2, 2, 2, 0),
        (0, 1, "a", 0, 0, 3, -3),
        (0, 1, "b", -1, -0.5, 0, -1),
    ]
    with pytest.raises(ValueError, match="signed needs method"):
        ncd.estimate_num_communities(G, method="cv", signed=True)


@pytest.fixture(scope="module")
def sparse_case():
    return sample_planted_partition(1500, 3, 5, 0.25, 0)


@pytest.fixture(scope="module")
def clear_case():
    return sample_planted_partition(400, 4, 16, 0.1, 1, heavy_tailed=False)


def compute_error(case, k, **options):
    communities = ncd.sbm_communities(case.graph, k, seed=0, **options)
    return 1 - ncd.partition_accuracy(case.truth, communities)


@pytest.mark.parametrize("k", [3, None])
def test_informative_attributes_remove_errors_and_noise_adds_none(sparse_case, k):
    labels, rng = sparse_case.labels, np.random.default_rng(1)
    error = compute_error(sparse_case, k)
    for noise in (rng.normal(size=(len(labels), 10)), sample_words(labels, 2000, 20, 0, rng)):
        assert compute_error(sparse_case, k, attributes=noise) <= 1.05 * error
    numeric = 1.5 * labels + rng.normal(size=len(labels))
    for signal in (numeric, sample_words(labels, 2000, 30, 0.3, rng)):
        assert compute_error(sparse_case, k, attributes=signal) < 0.75 * error


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("overlap", [0, 0.6])
def test_attributes_of_other_groups_do_not_override_clear_edges(clear_case, k, overlap):
    rng = np.random.default_rng(2)
    others = np.where(rng.random(400) < overlap, clear_case.labels, rng.integers(4, size=400))
    for attributes in (sample_words(others, 500, 60, 0.8, rng), others.astype(str)):
        assert compute_error(clear_case, k, attributes=attributes) < 0.01


def test_attributes_split_blocks_that_have_the_same_edges(clear_case):
    rng = np.random.default_rng(3)
    case = clear_case._replace(labels=2 * clear_case.labels + rng.integers(2, size=400))
    assert compute_error(case, 8, attributes=sample_words(case.labels, 300, 40, 0.7, rng)) < 0.02


@pytest.mark.parametrize("k", [4, None])
def test_words_select_the_groups_that_edges_show_only_weakly(k):
    case = sample_social_network(1200, 4, 30, 0)
    words = sample_words(case.labels, 4000, 30, 0.4, np.random.default_rng(4))
    assert compute_error(case, k, attributes=words) < 0.1 < 0.3 < compute_error(case, k)


def test_cora_with_words():
    G, truth, words = load_cora()
    labels = ncd.get_labels(ncd.sbm_communities(G, 7, attributes=words, seed=0))
    expected = ncd.get_labels(truth)
    assert adjusted_mutual_info_score([expected[v] for v in G], [labels[v] for v in G]) >= 0.52


def test_every_container_of_attributes_gives_one_length(clear_case):
    G, rng = nx.relabel_nodes(clear_case.graph.to_networkx(), str), np.random.default_rng(5)
    truth = dict(zip(G, clear_case.labels.tolist(), strict=True))
    score = partial(ncd.compute_description_length, G, truth)
    numbers = np.where(rng.random(400) < 0.1, np.nan, clear_case.labels + rng.normal(size=400))
    colors = np.array(["a", "b", "b", None])[clear_case.labels]
    frame = pd.DataFrame({"number": numbers, "color": colors}, index=list(G))
    for name in frame:
        nx.set_node_attributes(G, frame[name].dropna().to_dict(), name)
    shuffled = frame.sample(frac=1, random_state=0)
    table = pl.DataFrame({"number": numbers, "color": colors.tolist()})
    words = sample_words(clear_case.labels, 200, 10, 0.9, rng)
    tags = [row.nonzero()[0].repeat(row[row > 0].astype(int)) for row in words.toarray()]
    sparse_frame = pd.DataFrame(words.toarray(), list(G)).astype(pd.SparseDtype(float, 0))
    for expected, *equivalents in (
        [["number", "color"], shuffled, table, frame.to_numpy()],
        ["number", numbers, 1e-9 * numbers, shuffled["number"], shuffled["number"].to_dict()],
        [words, words.toarray(), -3 * words, sparse_frame[::-1]],
        [words, {v: [f"w{tag}" for tag in row] for v, row in zip(G, tags, strict=True)}],
        [words, dict(zip(G, words.toarray(), strict=True))],
    ):
        assert score(attributes=expected) < score() - 50
        for attributes in equivalents:
            assert score(attributes=attributes) == pytest.approx(score(attributes=expected))
    for uninformative in (np.ones(400), list(truth.values())[::-1], {v: v for v in G}, []):
        assert score(attributes=uninformative) == score()


def test_attribute_evidence_matches_numerical_integration():
    G, labels = nx.cycle_graph(60), np.arange(60) // 30
    values = np.repeat(list("abab"), [27, 3, 4, 26])
    counts = pd.crosstab(labels, values).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / 60
    quantiles = (np.arange(20_000) + 0.5) / 20_000
    evidences = [
        sum(
            np.log(stats.poisson.pmf(m, mean * stats.gamma.ppf(quantiles, shape) / shape).mean())
            - stats.poisson.logpmf(m, mean)
            for m, mean in zip(counts.flat, expected.flat, strict=True)
        )
        for shape in (32, 4, 0.5)
    ]
    score = partial(ncd.compute_description_length, G, dict(enumerate(labels)))
    saving = score() - score(attributes=values)
    assert saving == pytest.approx(max(evidences) - 1.5 * math.log(2), abs=0.02)


def test_known_labels_remove_their_own_cost():
    score = partial(
        ncd.compute_description_length, nx.barbell_graph(5, 0), [range(5), range(5, 10)]
    )
    # C(10, 5) / 2 partitions without labels, and C(7, 3) with them
    saving = score() - score(fixed_labels={0: "a", 1: "a", 9: "b"})
    assert saving == pytest.approx(math.log(126 / 35))
    assert score(fixed_labels={0: "a", 9: "a"}) == score(fixed_labels={0: "a", 1: "b"}) == math.inf


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("seed_count", [1, 10])
def test_unlabelled_blocks_are_found(clear_case, k, seed_count):
    known = {v: label for label in (0, 1) for v in sorted(clear_case.truth[label])[:seed_count]}
    assert compute_error(clear_case, k, fixed_labels=known) < 0.01


def test_known_labels_join_blocks(clear_case):
    case = clear_case._replace(labels=clear_case.labels // 2)
    for k in (2, None):
        assert compute_error(case, k, fixed_labels=sample_labels(case.truth, 0.1, 0)) < 0.01


def test_known_labels_of_disassortative_blocks():
    case = sample_planted_partition(600, 3, 14, 0.98, 0, heavy_tailed=False)
    for k in (3, None):
        assert compute_error(case, k, fixed_labels=sample_labels(case.truth, 0.05, 0)) < 0.03


@pytest.mark.parametrize("k", [5, None])
def test_large_graph_with_and_without_an_unlabelled_block(k):
    case = sample_planted_partition(11_000, 5, 20, 0.2, 0, heavy_tailed=False)
    known = sample_labels(case.truth, 0.05, 0)
    for labels in (known, {node: label for node, label in known.items() if label}):
        assert compute_error(case, k, fixed_labels=labels) < 0.001


def test_isolated_nodes_follow_their_attributes_and_labels():
    G = nx.barbell_graph(20, 0)
    G.add_nodes_from([40, 41, 42, 43])
    colors = {node: "red" if node < 20 or node == 40 else "blue" for node in range(41)}
    options = {"attributes": colors, "fixed_labels": {39: "a", 41: "a", 42: "b"}}
    communities = ncd.sbm_communities(G, seed=0, **options)
    assert communities == [{*range(20), 40}, {*range(20, 40), 41}, {42}, {43}]
    probabilities = ncd.community_probabilities(G, communities, **options)
    assert probabilities[40][0] > 0.9
    assert probabilities[41] == probabilities[39] == (0, 1, 0, 0)


def test_isolated_node_stays_on_its_side():
    G = nx.complete_bipartite_graph(20, 20)
    G.add_node(40, bipartite=0)
    colors = {node: "red" if node < 20 else "blue" for node in G}
    expected = [{*range(20), 40}, set(range(20, 40))]
    assert ncd.sbm_communities(G, (1, 1), attributes=colors, seed=0) == expected


@pytest.mark.parametrize("name", ["football", "school_day1"])
def test_unrelated_attributes_leave_the_small_blocks_of_a_real_graph(name):
    (G, truth), rng = datasets.load_labelled_graph(name), np.random.default_rng(7)
    noise, others = rng.normal(size=(len(G), 20)), rng.integers(len(truth), size=len(G))
    for attributes in (noise, noise + 2 * rng.normal(size=(len(truth), 20))[others]):
        communities = ncd.sbm_communities(G, len(truth), attributes=attributes, seed=0)
        assert communities == ncd.sbm_communities(G, len(truth), seed=0)


def test_probabilities_with_attributes_are_calibrated(sparse_case):
    G, labels = sparse_case.graph, sparse_case.labels
    words = sample_words(labels, 1000, 20, 0.25, np.random.default_rng(6))
    communities = ncd.align_communities(
        sparse_case.truth, ncd.sbm_communities(G, 3, attributes=words, seed=0)
    )
    table = np.array(list(ncd.community_probabilities(G, communities, attributes=words).values()))
    assert table.max(axis=1).mean() == pytest.approx(
        np.mean(table.argmax(axis=1) == labels), abs=0.02
    )
    assert table.max(axis=1).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"attributes": "clubs"}, ValueError, "'clubs'.*'club'"),
        ({"attributes": np.ones((33, 2))}, ValueError, "33 rows, but G has 34"),
        ({"attributes": sp.eye_array(35)}, ValueError, "35 rows, but G has 34"),
        ({"attributes": pd.DataFrame({"a": [1]}, ["x"])}, ValueError, "not in G: 'x'"),
        ({"attributes": pd.DataFrame({"a": [1, 2]}, [0, 0])}, ValueError, "unique"),
        ({"attributes": {99: 1}}, ValueError, "not in G: 99"),
        ({"attributes": {0: math.inf}}, ValueError, "infinite"),
        ({"attributes": {0: 1, 1: {2}}}, TypeError, "mixes"),
        ({"attributes": 3}, TypeError, "attributes must be"),
        ({"fixed_labels": {99: "a"}}, ValueError, "not in G: 99"),
        ({"fixed_labels": [0] * 34}, TypeError, "mapping"),
        ({"fixed_labels": "club", "k": 1}, ValueError, "2 labels, but k is 1: 'Mr. Hi'"),
        ({"fixed_labels": "club", "k": 3}, ValueError, "at most 2"),
    ],
)
def test_invalid_node_information(options, error, message):
    with pytest.raises(error, match=message):
        ncd.sbm_communities(nx.karate_club_graph(), **options)


def test_layout_is_written_to_gexf_and_is_off_by_default():
    G, halves = nx.barbell_graph(5, 0), [set(range(5)), set(range(5, 10))]
    assert ncd.annotate_communities(G, halves).nodes[0].keys() == {"community", "confidence"}
    file = io.BytesIO()
    nx.write_gexf(ncd.annotate_communities(G, halves, layout=True), file)
    assert file.getvalue().count(b"<viz:position") == file.getvalue().count(b"<viz:color") == 10
    styles = nx.get_node_attributes(nx.read_gexf(io.BytesIO(file.getvalue()), int), "viz")
    assert styles[0]["color"] == styles[4]["color"] != styles[9]["color"]
    assert len({tuple(style["position"].values()) for style in styles.values()}) == 10


def compute_test_statistic(G, communities):
    return ncd.block_model_test(G, communities, seed=0).statistic


def test_every_form_of_a_partition_is_accepted():
    G = nx.karate_club_graph()
    clubs = nx.get_node_attributes(G, "club")
    sets = [{node for node in G if clubs[node] == club} for club in ("Mr. Hi", "Officer")]
    forms = [clubs, pd.Series(clubs)[::-1], "club"]
    for function in (ncd.community_probabilities, ncd.cross_cluster):
        assert all(function(G, form) == function(G, sets) for form in forms)
    for form in forms:
        assert nx.utils.graphs_equal(ncd.block_graph(G, form), ncd.block_graph(G, sets))
    for function in (ncd.compute_description_length, compute_test_statistic):
        for form in [*forms, set(map(frozenset, sets))]:
            assert function(G, form) == pytest.approx(function(G, sets))
