import pickle

import dask.array
import dask.dataframe
import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client

import nx_community_dag as ncd

from . import models
from .models import simulate_table

TRUTH, ROWS = simulate_table(15, 400, 0)


@pytest.mark.parametrize("learner", [ncd.learn_dag, ncd.mle_dag])
@pytest.mark.parametrize("criterion", ["cv", "aic", "bic", "ebic"])
def test_selection_takes_the_best_score_and_keeps_the_true_edges(learner, criterion):
    chosen = ncd.select_dag(ROWS, learner=learner, criterion=criterion)
    best = min(chosen.scores, key=lambda row: row["score"])
    assert chosen.params.items() <= best.items()
    assert best["edges"] == len(chosen.dag.edges)
    assert TRUTH.edges <= chosen.dag.edges
    assert pickle.loads(pickle.dumps(chosen)).scores == chosen.scores


def test_leave_one_out_scores_agree_with_brute_force():
    rows, deviances = ROWS[:12, :2], []
    for left in range(12):
        dag = ncd.fit_dag([(0, 1)], np.delete(rows, left, axis=0))
        error = rows[left] - rows[left] @ nx.to_numpy_array(dag)
        error -= [value for _, value in dag.nodes(data="intercept")]
        variance = np.array([value for _, value in dag.nodes(data="noise_variance")])
        # The intercept is refitted with the held-out row, which shrinks its error.
        deviances.append(sum(np.log(2 * np.pi * variance) + error**2 * 11 / 12 / variance))
    chosen = ncd.select_dag(rows, grid=[5], folds=12, required=[(0, 1)])
    assert chosen.scores[0]["score"] == pytest.approx(np.mean(deviances))


@pytest.mark.parametrize(
    "options", [{"grid": {"tau": [1]}}, {"grid": []}, {"criterion": "r2"}, {"folds": 1}]
)
def test_invalid_tuning_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ncd.select_dag(ROWS, **options)


def test_true_edges_are_stable_and_others_are_not():
    stability = ncd.edge_stability(ROWS, resamples=30, noise="equal")
    assert {
        (u, v) for u, v, f in stability.edges(data="frequency_oriented") if f > 0.8
    } == TRUTH.edges
    for u, v, edge in stability.edges(data=True):
        assert edge["frequency_oriented"] <= edge["frequency"] == stability[v][u]["frequency"]


def test_knowledge_given_as_an_iterator_applies_in_every_fit():
    assert not ncd.edge_stability(ROWS, resamples=4, forbidden=np.ndindex(15, 15)).edges


def test_the_multiprocessing_backend_gives_the_local_results():
    expected = list(ncd.edge_stability(ROWS, resamples=2).edges(data=True))
    with joblib.parallel_config(backend="multiprocessing"):
        assert list(ncd.edge_stability(ROWS, resamples=2).edges(data=True)) == expected


def compute_resampled_results():
    stability = ncd.edge_stability(ROWS, resamples=4, learner=ncd.mle_dag)
    return list(stability.edges(data=True)), ncd.select_dag(ROWS, folds=2).scores


def test_a_dask_cluster_gives_the_local_results():
    frame = pd.DataFrame(ROWS).add_prefix("x")
    expected = compute_resampled_results()
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        with joblib.parallel_config(backend="dask"):
            assert compute_resampled_results() == expected
        tables = dask.dataframe.from_pandas(frame, 11), dask.array.from_array(ROWS, (70, 4))
        for moments in map(ncd.Moments.from_dask, tables):
            np.testing.assert_allclose(moments.scatter / 399, frame.cov())
    assert models.count_wrong_entries(ncd.learn_dag(ROWS), ncd.learn_dag(moments)) == 0
