"""Signed edges, layers, and blocks on each side of a bipartite graph."""

import random
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd
from nx_community_dag.community._blockmodel.problem import Problem

from .block_cases import (
    compute_ami,
    count_errors,
    load_informed_graph,
    sample_bipartite,
    sample_layers,
    sample_planted_partition,
    sample_signed,
)


def count_fit_errors(G, truth, k, **options):
    return count_errors(truth, ncd.sbm_communities(G, k, seed=0, **options))


@pytest.mark.parametrize("k", [3, None])
@pytest.mark.parametrize("directed", [False, True])
def test_blocks_that_differ_only_in_signs_are_recovered(k, directed):
    case = sample_signed(600, 3, 16 // (1 + directed), 0.1, 0, directed=directed)
    assert count_fit_errors(case.graph, case.truth, k, signed=True) < 20


@pytest.mark.parametrize("k", [20, None])
def test_many_signed_blocks_are_recovered(k):
    case = sample_signed(1000, 20, 200, 0.02, 0)
    assert count_fit_errors(case.graph, case.truth, k, signed=True) < 20


def test_enemies_alone_reveal_two_camps():
    case = sample_planted_partition(400, 2, 12, 0.95, 0, heavy_tailed=False)
    G = ncd.from_scipy_sparse_array(-case.matrix, signed=True)
    assert count_fit_errors(G, case.truth, None, signed=True) < 5


def test_random_signs_give_one_block():
    case = sample_signed(600, 1, 12, 0.4, 0)
    assert len(ncd.sbm_communities(case.graph, signed=True, seed=0)) == 1


def test_positive_weights_or_a_single_layer_change_nothing():
    G = nx.les_miserables_graph()
    nx.set_edge_attributes(G, "novel", "source")
    expected = ncd.sbm_communities(G, seed=0)
    assert ncd.sbm_communities(G, signed=True, layer="source", seed=0) == expected
    assert ncd.compute_description_length(
        G, expected, signed=True, layer="source"
    ) == pytest.approx(ncd.compute_description_length(G, expected))


@pytest.mark.parametrize("k", [2, None])
def test_opposed_layers_that_are_each_too_sparse_are_recovered_together(k):
    # Each layer has a signal-to-noise ratio of 0.9, and 1 is the detectability threshold.
    layers, truth = sample_layers(3000, [0.3, -0.3], 10, 0)
    assert count_fit_errors(layers, truth, k, layer="layer") < 550
    assert count_fit_errors(layers, truth, 2) > 1300


@pytest.mark.parametrize(("n", "degree"), [(200, 4), (1000, 1)])
def test_many_opposed_layers_are_recovered(n, degree):
    G, truth = sample_layers(n, [0.6, -0.6] * 15, degree, 0)
    assert count_fit_errors(G, truth, 2, layer="layer") < n / 100


def test_opposed_layers_near_the_threshold_of_a_large_graph_are_recovered():
    G, truth = sample_layers(11_000, [0.3, -0.3], 10, 0)
    assert count_fit_errors(G, truth, 2, layer="layer") < 2000


def test_layers_that_point_in_opposite_directions_are_recovered():
    G = nx.MultiDiGraph()
    for layer, p in enumerate([[[5, 9], [1, 5]], [[5, 1], [9, 5]]]):
        H = ncd.dcsbm_graph([200, 200], np.array(p) / 200, directed=True, seed=layer)
        G.add_edges_from(H.edges, layer=layer)
    assert count_fit_errors(G, [set(range(200)), set(range(200, 400))], 2, layer="layer") < 10


def test_noisy_layers_do_not_hide_an_informative_one():
    G, truth = sample_layers(1000, [0.7, 0, 0, 0], 8, 0)
    assert count_fit_errors(G, truth, None, layer="layer") < 40
    assert count_fit_errors(G, truth, 2) > 200


def test_copies_of_a_random_graph_are_no_evidence_of_blocks():
    edges = nx.gnm_random_graph(400, 1600, seed=0).edges
    G = nx.MultiGraph([(u, v, {"day": day}) for u, v in edges for day in range(4)])
    assert len(ncd.sbm_communities(G, layer="day", seed=0)) == 1


def test_the_order_of_edges_and_the_unit_of_a_layer_change_nothing():
    rng = random.Random(0)
    edges = list(sample_layers(150, [0.5, -0.4, 0.2], 6, 0)[0].to_networkx().edges(data="layer"))
    edges = [(u, v, layer, rng.choice([-1, 1, 2, 5])) for u, v, layer in edges]
    results = []
    for unit in (1, 1024):
        rng.shuffle(edges)
        G = nx.MultiGraph(
            [(u, v, {"layer": i, "weight": weight * unit**i}) for u, v, i, weight in edges]
        )
        results.append(ncd.sbm_communities(G, 2, signed=True, layer="layer", seed=0))
    assert results[0] == results[1]


def test_a_subsample_keeps_the_category_of_each_pair():
    case = sample_signed(100, 2, 10, 0.2, 0)
    data = Problem(case.graph, "auto", True, "weight", True, signed=True).data
    subsample = data.subsample_edges(0.5, np.random.default_rng(0))
    entries = subsample.symmetric_adjacency
    assert 400 < len(entries.indices) < 600
    expected = case.matrix[entries.get_row_indices(), entries.indices]
    np.testing.assert_array_equal(subsample.signs, expected)
    np.testing.assert_array_equal(subsample.categories, expected > 0)


def test_the_memory_of_a_fit_does_not_grow_with_the_number_of_layers():
    def measure_peak_memory(layer_count):
        G, _ = sample_layers(2000, [0.8] * layer_count, 20 / layer_count, 0)
        tracemalloc.start()
        try:
            ncd.sbm_communities(G, 2, layer="layer", seed=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_memory(200) < 1.5 * measure_peak_memory(10)


@pytest.mark.parametrize(
    "rates",
    [[[6, 1], [1, 6]], [[1, 6], [6, 1], [6, 6]], [[6, 1, 3], [1, 6, 3]], [[1]]],
    ids=["paired", "3 by 2", "2 by 3", "sides only"],
)
def test_the_blocks_of_each_side_are_recovered(rates):
    G, truth = sample_bipartite(600, 900, rates, 50, 0)
    assert count_fit_errors(G, truth, np.shape(rates)) < 90
    assert count_fit_errors(G, truth, len(truth)) < 90
    assert count_fit_errors(G, truth, None) < 90


def test_k_communities_of_a_bipartite_graph_span_both_sides_if_it_shows_that_many():
    G, truth = sample_bipartite(400, 600, 1 + 8 * np.eye(4), 25, 0)
    coclusters = [truth[block] | truth[4 + block] for block in range(4)]
    assert count_fit_errors(G, coclusters, 4) < 20


@pytest.mark.parametrize("directed", [False, True])
def test_signs_layers_weights_and_sides_combine(directed):
    rng, G = random.Random(0), nx.MultiDiGraph() if directed else nx.MultiGraph()
    for u, v in nx.complete_bipartite_graph(20, 20).edges:
        G.add_edge(u, v, weight=rng.uniform(1, 2) * (-1) ** (u + v), day=rng.randrange(3))
    result = ncd.sbm_communities(G, (2, 2), signed=True, layer="day", seed=0)
    expected = {frozenset(range(start, start + 19, 2)) for start in (0, 1, 20, 21)}
    assert set(map(frozenset, result)) == expected


@pytest.mark.parametrize(
    ("G", "k", "options", "error", "message"),
    [
        (nx.cycle_graph(5), (2, 2), {}, ValueError, "not bipartite"),
        (nx.Graph([(0, 1), (2, 3)]), (1, 1), {}, ValueError, "disconnected"),
        (nx.Graph(), (1, 1), {}, ValueError, "no nodes"),
        (nx.path_graph(5), (2, 3), {}, ValueError, r"k\[1\] must be between 1 and 2"),
        (nx.path_graph(5), (0, 1), {}, ValueError, r"k\[0\] must be between 1 and 3"),
        (nx.path_graph(5), (1, 1, 1), {}, ValueError, "row_count, column_count"),
        (nx.path_graph(5), (1.5, 1), {}, TypeError, "integer"),
        (nx.path_graph(5), {1, 2}, {}, TypeError, "integer"),
        (nx.path_graph(5), (2, 1), {"structure": "assortative"}, ValueError, "equal counts"),
        (nx.path_graph(5), 2, {"signed": "no"}, TypeError, "signed"),
        (nx.path_graph(5), 2, {"layer": "day"}, ValueError, "day"),
    ],
)
def test_invalid_options_are_refused(G, k, options, error, message):
    with pytest.raises(error, match=message):
        ncd.sbm_communities(G, k, **options)


@pytest.mark.parametrize(
    ("name", "k", "baseline"),
    [
        ("signed_stocks_2008", 10, 0.44),
        ("multilayer_school", 11, 0.92),
        ("bipartite_cstr", 4, 0.775),
        ("bipartite_cstr", (4, 4), 0.775),
    ],
)
def test_real_graphs_are_split_as_well_as_by_the_best_baseline(name, k, baseline):
    G, truth, options = load_informed_graph(name)
    assert compute_ami(G, truth, ncd.sbm_communities(G, k, seed=0, **options)) > baseline
