"""The eigensolver, k-means and belief propagation against independent implementations."""

import os
import subprocess
import sys
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
from scipy.special import logsumexp, softmax
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import nx_community_dag as ncd
from nx_community_dag.community._blockmodel import belief_propagation
from nx_community_dag.community._blockmodel.merge_split import move_nodes
from nx_community_dag.community._blockmodel.objective import compute_saving
from nx_community_dag.community._blockmodel.problem import Problem
from nx_community_dag.community._blockmodel.typed_graph import aggregate_blocks, sum_blocks
from nx_community_dag.community._linalg import kmeans
from nx_community_dag.community._linalg.embedding import PRECISE, compute_embedding
from nx_community_dag.community._linalg.kmeans import run_kmeans, run_lloyd

from .block_cases import (
    DIRECTIONS,
    add_lognormal_weights,
    add_random_directions,
    sample_block_model,
    sample_planted_partition,
)


@pytest.mark.parametrize(("k", "between"), [(3, 0.2), (3, 0.98), (20, 0.1)])
def test_eigenpairs_agree_with_lapack(k, between):
    case = sample_planted_partition(600, k, 20, between, 0, heavy_tailed=False)
    spectrum = compute_embedding(
        case.graph.adjacency_for(None), None, k, np.random.default_rng(0), PRECISE
    )
    values, vectors = np.linalg.eigh(case.matrix.toarray())
    top = np.argsort(-abs(values))[:k]
    np.testing.assert_allclose(spectrum.values[:k], values[top], rtol=1e-4)
    assert scipy.linalg.subspace_angles(spectrum.vectors[:, :k], vectors[:, top]).max() < 0.01


@pytest.mark.parametrize("between", [0.15, 0.98])
def test_the_count_is_that_of_the_bethe_hessians_negative_eigenvalues(between):
    case = sample_planted_partition(600, 3, 14, between, 0, heavy_tailed=False)
    A = case.matrix.toarray()
    degrees = A.sum(axis=1)
    r = np.sqrt(degrees @ degrees / degrees.sum() - 1)
    diagonal = np.diag(r * r - 1 + degrees)
    values = [scipy.linalg.eigvalsh(diagonal - sign * r * A, diagonal) for sign in (1, -1)]
    negative = np.count_nonzero(np.array(values) < -2 * 600 ** (-2 / 3))  # the documented margin
    assert ncd.estimate_num_communities(case.graph, method="bethe_hessian", seed=0) == negative == 3


@pytest.mark.parametrize(("n", "k"), [(500, 4), (5000, 25)])
def test_kmeans_is_as_tight_as_scikit_learns(n, k):
    points = make_blobs(n, 6, centers=k, cluster_std=2, random_state=0)[0]
    labels = run_kmeans(points, k, np.random.default_rng(0), 4)
    cost = sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(k))
    assert cost <= 1.02 * KMeans(k, n_init=4, random_state=0).fit(points).inertia_


def test_kmeans_stops_at_convergence_when_each_call_is_one_iteration(monkeypatch):
    points = make_blobs(300, 3, centers=3, random_state=0)[0]
    expected = run_lloyd(points, points[:3].copy())
    rounds = mock.Mock(wraps=kmeans._run_lloyd_iterations)
    monkeypatch.setattr(kmeans, "_run_lloyd_iterations", rounds)
    monkeypatch.setattr(kmeans, "_OPERATIONS_PER_CALL", 1)
    assert (run_lloyd(points, points[:3].copy()) == expected).all()
    assert 1 < rounds.call_count < 20


def test_lloyds_iteration_agrees_with_scikit_learn():
    points = make_blobs(300, 3, centers=4, random_state=0)[0]
    expected = KMeans(4, init=points[:4], tol=0).fit_predict(points)
    assert (run_lloyd(points, points[:4].copy()) == expected).all()


def run_dense_belief_propagation(graph, rates, labels):
    """Return the marginals at fixed `rates`, with a message for each entry and block."""
    n, k = len(labels), len(rates.prior)
    excess = rates.excess if rates.excess.shape[2] > 1 else rates.excess * np.eye(k)
    tables = rates.base[:, None, None] + excess
    rows = np.repeat(np.arange(n), np.diff(graph.indptr))
    reverse_entries = np.lexsort((rows, graph.indices))
    own, offered = (graph.totals[..., sides].reshape(n, -1) for sides in ([1, 2], [2, 1]))
    marginals = np.eye(k)[labels]
    messages = marginals[rows]
    for _ in range(80):
        terms = np.log(np.einsum("es,esr->er", messages[reverse_entries], tables[graph.channels]))
        others = offered.T @ marginals - offered[:, :, None] * marginals[:, None]
        field = rates.log_prior - np.einsum("ic,ics,csr->ir", own, others, tables)
        np.add.at(field, rows, terms)
        marginals = 0.85 * marginals + 0.15 * softmax(field, axis=1)
        messages = (messages + softmax(field[rows] - terms, axis=1)) / 2
    return softmax(field, axis=1)


@pytest.mark.parametrize(
    ("relative_rates", "general", "directed"),
    [
        (np.eye(3) * 8 + 1, False, False),
        (1.05 - np.eye(3), True, False),
        (DIRECTIONS["cycle"], True, True),
    ],
    ids=["assortative", "general", "directed"],
)
def test_marginals_agree_with_dense_belief_propagation(
    relative_rates, general, directed, monkeypatch
):
    case = sample_block_model(
        210, relative_rates, 5 if directed else 7, 0, heavy_tailed=False, directed=directed
    )
    problem = Problem(case.graph, "auto", False, None, True)
    labels = case.labels[problem.connected]
    graph = problem.data.select_model(labels, general).graph
    rates = belief_propagation._estimate_rates(sum_blocks(graph, labels, general))
    monkeypatch.setattr(belief_propagation, "_estimate_rates", lambda _: rates)
    rng = np.random.default_rng(0)
    marginals = belief_propagation.propagate_beliefs(problem.data, labels, general, rng).to_sparse()
    expected = run_dense_belief_propagation(graph, rates, labels)
    assert np.count_nonzero(expected.max(axis=1) < 0.9) > 10
    assert abs(marginals.toarray() - expected).mean() < 0.005


def test_the_summed_saving_agrees_with_enumeration_of_the_uncertain_nodes():
    """Three nodes between two cliques can each be in either block."""
    G = nx.disjoint_union(nx.complete_graph(15), nx.complete_graph(15))
    G.add_edges_from((30 + i, 15 * side + i) for i in range(3) for side in range(2))
    data = Problem(G, "auto", True, None, True).data
    partitions = [np.array([0] * 15 + [1] * 15 + list(rest)) for rest in np.ndindex(2, 2, 2)]
    expected = logsumexp([data.score_partition(labels).saving for labels in partitions])
    rng = np.random.default_rng(0)
    posterior = belief_propagation.propagate_beliefs(data, partitions[0], False, rng)
    assert posterior.saving == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("general", [False, True])
def test_aggregation_preserves_the_objective(general):
    rng = np.random.default_rng(0)
    case = add_lognormal_weights(sample_planted_partition(120, 3, 12, 0.2, 0), 1, rng)
    problem = Problem(add_random_directions(case, rng).graph, "auto", True, "weight", True)
    labels = case.labels[problem.connected]
    parts = 4 * labels + np.arange(len(labels)) % 4
    for graph, _ in problem.data.models:
        coarse = sum_blocks(aggregate_blocks(graph, parts), np.arange(12) // 4, general)
        assert compute_saving(coarse) == pytest.approx(
            compute_saving(sum_blocks(graph, labels, general))
        )


def test_no_single_move_shortens_the_description_after_node_moves():
    case = sample_planted_partition(90, 3, 10, 0.3, 0, heavy_tailed=False)
    data, rng = Problem(case.graph, "auto", True, None, True).data, np.random.default_rng(0)
    labels = move_nodes(data.models[0].graph, case.labels, rng)
    saving = data.score_partition(labels).saving
    assert saving > data.score_partition(case.labels).saving
    for node, block in np.ndindex(90, 3):
        moved = np.where(np.arange(90) == node, block, labels)
        assert data.score_partition(moved).saving <= saving + 0.1


_BOUNDS_SCRIPT = """
import numba, numpy as np, pytest
from nx_community_dag.runtime.simd import load, store
copy_vector = numba.njit(lambda array, source, target: store(array, target, load(array, source)))
array = np.zeros(32, np.float32)
copy_vector(array, 0, 16)
for offsets in [(17, 0), (0, 17), (-1, 0)]:
    with pytest.raises(IndexError):
        copy_vector(array, *offsets)
"""


def test_vector_loads_and_stores_honour_the_bounds_check():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    assert subprocess.run([sys.executable, "-c", _BOUNDS_SCRIPT], env=environment).returncode == 0
