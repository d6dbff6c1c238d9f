"""The block-model estimators on graphs whose blocks are known."""

import tracemalloc
from functools import partial

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_mutual_info_score

import nx_community_dag as ncd
from nx_community_dag.graph.partition import to_labels

from .. import datasets
from .block_cases import (
    DIRECTIONS,
    add_lognormal_weights,
    add_random_directions,
    add_weights,
    compute_optimal_error_rate,
    count_errors,
    count_errors_from_truth,
    sample_block_model,
    sample_planted_partition,
)

METHODS = ["description_length", "bethe_hessian", "cv"]


@pytest.fixture(scope="module")
def polblogs():
    G, truth = datasets.load_labelled_graph("polblogs")
    return ncd.from_networkx(G), truth


def count_fit_errors(case, method=ncd.sbm_communities, **options):
    return count_errors(case.truth, method(case.graph, len(case.truth), seed=0, **options))


@pytest.mark.parametrize(("degree_corrected", "reference"), [(True, 64), (False, 437)])
def test_plain_spectral_clustering_matches_splitspectral(polblogs, degree_corrected, reference):
    G, truth = polblogs
    options = {"degree_corrected": degree_corrected, "regularization": None, "seed": 0}
    assert count_errors(truth, ncd.spectral_communities(G, 2, **options)) == reference


@pytest.mark.parametrize("regularization", [None, "auto"])
def test_self_cross_is_as_good_as_splitspectral(polblogs, regularization):
    G, truth = polblogs
    start = ncd.spectral_communities(G, 2, regularization=regularization, seed=0)
    assert count_errors(truth, ncd.cross_cluster(G, start)) <= 59


@pytest.mark.parametrize(("folds", "max_errors"), [(2, 112), (10, 68)])
def test_cross_clustering_is_as_good_as_splitspectral(polblogs, folds, max_errors):
    G, truth = polblogs
    fit = partial(ncd.cross_communities, G, 2, folds=folds, regularization=None)
    assert np.mean([count_errors(truth, fit(seed=seed)) for seed in range(5)]) <= max_errors


@pytest.mark.parametrize(("name", "max_errors"), [("polblogs", 58), ("adjnoun", 15)])
def test_few_nodes_of_real_graphs_are_misassigned(name, max_errors):
    G, truth = datasets.load_labelled_graph(name)
    assert (
        max(count_errors(truth, ncd.sbm_communities(G, 2, seed=seed)) for seed in range(5))
        <= max_errors
    )


@pytest.mark.parametrize("name", ["cora", "wiki"])
def test_citation_graphs_are_split_better_than_by_modularity(name):
    G, truth = datasets.load_labelled_graph(name)
    index = {node: position for position, node in enumerate(G)}

    def compute_mean_score(find_communities):
        results = [to_labels(index, find_communities(seed=seed))[0] for seed in range(5)]
        return np.mean([adjusted_mutual_info_score(to_labels(index, truth)[0], z) for z in results])

    louvain = partial(nx.community.louvain_communities, G, backend="community_dag")
    assert compute_mean_score(partial(ncd.sbm_communities, G, len(truth))) > compute_mean_score(
        louvain
    )


@pytest.mark.parametrize(
    ("k", "degree", "between"),
    [(4, 6, 0.25), (20, 20, 0.5), (3, 10, 0.95)],
    ids=["sparse", "many blocks", "disassortative"],
)
def test_errors_are_those_of_belief_propagation_from_the_truth(k, degree, between):
    case = sample_planted_partition(6000, k, degree, between, 0)
    error_count = count_fit_errors(case)
    assert error_count <= 1.05 * count_errors_from_truth(case)
    assert error_count < count_fit_errors(case, ncd.spectral_communities)


def test_errors_are_those_that_density_evolution_predicts():
    case = sample_planted_partition(40_000, 2, 6, 0.2, 0, heavy_tailed=False)
    assert count_fit_errors(case) / 40_000 == pytest.approx(
        compute_optimal_error_rate(6, 0.2), abs=0.01
    )


def test_both_sides_of_a_bipartite_graph_are_split():
    case = sample_block_model(1200, np.kron([[0, 1], [1, 0]], [[5, 1], [1, 5]]), 20, 0)
    assert count_fit_errors(case) < 12
    assert ncd.estimate_num_communities(case.graph, seed=0) == 4


def test_without_degree_correction_a_core_is_separated_from_its_periphery():
    case = sample_block_model(1000, [[16, 4], [4, 1]], 25, 0, heavy_tailed=False)
    assert count_fit_errors(case, degree_corrected=False) < 10
    assert count_fit_errors(case) > 300


@pytest.mark.parametrize("relative_rates", DIRECTIONS.values(), ids=DIRECTIONS)
@pytest.mark.parametrize("heavy_tailed", [False, True])
def test_blocks_that_differ_in_direction_are_recovered_and_counted(relative_rates, heavy_tailed):
    case = sample_block_model(900, relative_rates, 20, 0, heavy_tailed=heavy_tailed, directed=True)
    assert count_errors(case.truth, ncd.sbm_communities(case.graph, seed=0)) < 18
    assert ncd.estimate_num_communities(case.graph, method="cv", seed=0) == len(relative_rates)


def test_a_directed_bipartite_graph_keeps_its_sides():
    case = sample_block_model(
        1200, np.kron([[0, 1], [0, 0]], [[5, 1], [1, 5]]), 12, 0, directed=True
    )
    assert count_fit_errors(case) < 12


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, inside: 1 + rng.poisson(1 + 4 * inside),
        lambda rng, inside: rng.lognormal(inside, 0.7),
        lambda rng, inside: rng.lognormal(-1 * inside, 0.7),
    ],
    ids=["counts", "heavier inside", "lighter inside"],
)
@pytest.mark.parametrize(("k", "max_errors"), [(2, 8), (4, 40)])
def test_blocks_that_differ_only_in_weights_are_recovered(draw, k, max_errors):
    unweighted = sample_block_model(800, np.ones((k, k)), 35, 0, heavy_tailed=False)
    case = add_weights(unweighted, partial(draw, np.random.default_rng(0)))
    assert count_fit_errors(case) <= max_errors
    assert count_fit_errors(case, weight=None) > 350


@pytest.mark.parametrize("sigma", [0.5, 3])
def test_uninformative_weights_do_not_add_errors(sigma):
    unweighted, rng = sample_planted_partition(1500, 3, 10, 0.25, 0), np.random.default_rng(0)
    case = add_weights(unweighted, lambda inside: rng.lognormal(0, sigma, len(inside)))
    assert count_fit_errors(case) <= count_fit_errors(unweighted)
    has_isolated_nodes = not np.diff(case.matrix.indptr).all()
    assert ncd.estimate_num_communities(case.graph, seed=0) == 3 + has_isolated_nodes


@pytest.mark.parametrize(("k", "degree", "between"), [(3, 12, 0.42), (2, 6, 0.76)])
def test_only_informative_weights_and_directions_count_near_the_threshold(k, degree, between):
    unweighted, rng = (
        sample_planted_partition(2000, k, degree, between, 0, heavy_tailed=False),
        np.random.default_rng(0),
    )
    uninformative, informative = (
        add_lognormal_weights(unweighted, shift, rng) for shift in (0, 0.5)
    )
    assert count_fit_errors(uninformative) <= 1.05 * count_fit_errors(unweighted)
    assert count_fit_errors(add_random_directions(unweighted, rng)) <= 1.05 * count_fit_errors(
        unweighted
    )
    assert count_fit_errors(informative) < 0.7 * count_fit_errors(unweighted)


def test_compression_keeps_large_weights_from_dominating():
    rng = np.random.default_rng(0)
    case = add_weights(
        sample_planted_partition(900, 3, 40, 0.1, 0), lambda i: rng.lognormal(0, 3, len(i))
    )
    assert count_fit_errors(case, ncd.spectral_communities) < 20
    assert count_fit_errors(case, ncd.spectral_communities, compress_weights=False) > 200


@pytest.mark.parametrize("method", METHODS)
def test_k_is_recovered(method):
    kinds = [(2, 0.2), (3, 0.95), (5, 0.3), (8, 0.3), (12, 0.3)] * (1 if method == "cv" else 4)
    correct = 0
    for seed, (k, between) in enumerate(kinds):
        G = sample_planted_partition(600 + 100 * k, k, 25, between, seed).graph
        assert np.diff(G.adjacency_for(None).indptr).all()
        correct += ncd.estimate_num_communities(G, method=method, seed=seed) == k
    assert correct == len(kinds)


def sample_heterogeneous_digraph():
    """No blocks, but nodes differ a little in how much they send and how much they receive."""
    rng = np.random.default_rng(0)
    propensities = rng.lognormal(0, 0.3, (2, 1000))
    endpoints = [rng.choice(1000, 8000, p=row / row.sum()) for row in propensities]
    A = sp.csr_array((np.ones(8000, bool), endpoints), shape=(1000, 1000))
    return ncd.from_scipy_sparse_array(A, directed=True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: nx.k_core(nx.gnm_random_graph(1000, 1500, seed=0), 2),
        lambda: nx.gnm_random_graph(500, 4000, seed=0, directed=True),
        lambda: nx.gnp_random_graph(150, 0.7, seed=0),
        lambda: nx.barabasi_albert_graph(1000, 3, seed=0),
        lambda: nx.random_regular_graph(3, 1000, seed=0),
        lambda: nx.k_core(sample_planted_partition(2000, 1, 10, 0, 0).graph.to_networkx(), 1),
        sample_heterogeneous_digraph,
    ],
    ids=["sparse", "directed", "dense", "preferential", "regular", "heavy tails", "uneven"],
)
def test_a_random_graph_has_one_block(make, method):
    assert ncd.estimate_num_communities(make(), method=method, seed=0) == 1


def test_cross_validation_follows_small_gains_to_many_blocks():
    G = datasets.load_graph("football")
    assert 9 <= ncd.estimate_num_communities(G, method="cv", seed=0) <= 13


def test_the_karate_club_splits_into_its_two_factions():
    G = nx.karate_club_graph()
    clubs = nx.utils.groups(dict(G.nodes(data="club"))).values()
    result = ncd.sbm_communities(G, seed=0)
    assert len(result) == 2
    assert count_errors(clubs, result) <= 2


@pytest.mark.parametrize("method", METHODS)
def test_max_k_bounds_the_count(method):
    G = nx.ring_of_cliques(6, 20)
    counts = [ncd.estimate_num_communities(G, method=method, max_k=m, seed=0) for m in (1, 4, 50)]
    assert counts == [1, 4, 6]


def test_more_blocks_than_one_batch_of_eigenvectors_are_counted():
    assert (
        ncd.estimate_num_communities(nx.ring_of_cliques(40, 10), method="bethe_hessian", seed=0)
        == 40
    )


@pytest.mark.parametrize("folds", [2, 10, 40])
@pytest.mark.parametrize("degree_corrected", [True, False])
def test_folds_merge_on_a_disassortative_graph(folds, degree_corrected):
    case = sample_planted_partition(400, 3, 40, 0.98, 0, heavy_tailed=False)
    options = {"folds": folds, "degree_corrected": degree_corrected}
    assert count_fit_errors(case, ncd.cross_communities, **options) <= 2


def test_initial_gets_the_graph_without_each_fold():
    G = nx.relabel_nodes(ncd.dcsbm_graph([30, 30], [[0.5, 0.02], [0.02, 0.5]], seed=0), str)
    nx.set_edge_attributes(G, 2.5, "weight")
    held_out = []

    def by_attribute(subgraph, k):
        assert type(subgraph) is nx.Graph
        assert nx.utils.graphs_equal(subgraph, G.subgraph(subgraph))
        held_out.append(set(G) - set(subgraph))
        groups = nx.utils.groups(dict(subgraph.nodes(data="block")))
        return [groups[(block + len(held_out)) % k] for block in range(k)]  # in a changing order

    result = ncd.cross_communities(G, 2, folds=4, initial=by_attribute, seed=0)
    assert nx.community.is_partition(G, held_out)
    assert list(map(len, held_out)) == [15] * 4
    assert count_errors(nx.utils.groups(dict(G.nodes(data="block"))).values(), result) == 0


def test_initial_may_not_return_too_many_communities():
    with pytest.raises(ValueError, match=r"initial returned 9 communities, but .* 2"):
        ncd.cross_communities(nx.path_graph(10), 2, initial=lambda H, k: [{v} for v in H])


@pytest.mark.parametrize("between", [0.1, 0.98])
def test_cross_cluster_keeps_the_order_of_a_partial_reference(between):
    case = sample_planted_partition(600, 3, 60, between, 0, heavy_tailed=False)
    seen, rest = set(range(400)), set(range(400, 600))
    truth = case.truth[::-1]
    result = ncd.cross_cluster(case.graph, [block & seen for block in truth], iter(rest))
    assert result == [block & rest for block in truth]


def test_the_memory_of_cross_clustering_is_linear_in_edges():
    def measure_peak_memory(n):
        G = sample_planted_partition(n, 2, 20, 0.1, 0, heavy_tailed=False).graph
        tracemalloc.start()
        try:
            with nx.config.backends.community_dag(n_jobs=1):
                ncd.cross_communities(G, 2, folds=2, seed=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_memory(300)  # loads the kernels
    assert measure_peak_memory(12_000) < 5 * measure_peak_memory(3000)


def test_hundreds_of_blocks_are_merged_from_finer_modules():
    G, truth = datasets.load_labelled_graph("as_internet")
    assert count_errors(truth, ncd.sbm_communities(G, len(truth), seed=0)) < 11_000
