"""`learn_lagged_dag`, `summarize_lags` and `build_lagged_table`."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import nx_community_dag as ncd
from nx_community_dag.dag.temporal import build_lagged_table

from .latent_temporal_cases import (
    NULL_KINDS,
    build_lagged_system,
    has_false_null_edge,
    list_significant_pairs,
)

X0, X1, X2, Y0, Y1, Y2, Z0, Z1, Z2 = ((name, lag) for name in "xyz" for lag in range(3))
SYSTEM = nx.DiGraph(max_lag=1)
SYSTEM.add_weighted_edges_from([(X1, X0, 0.6), (X1, Y0, 0.7), (Y0, Z0, 0.8), (Z1, Z0, 0.4)])
SYSTEM_PAIRS = set(map(frozenset, SYSTEM.edges))
DATA = pd.DataFrame(ncd.sample_dag(SYSTEM, 1000, seed=0))


def test_edges_have_least_squares_weights_and_their_reasons():
    dag = ncd.learn_lagged_dag(DATA)
    reasons = {(X1, X0): "time", (X1, Y0): "time", (Z1, Z0): "time", (Y0, Z0): "structure"}
    assert nx.get_edge_attributes(dag, "oriented_by") == reasons
    design = np.column_stack([DATA.y[1:], DATA.z[:-1], np.ones(999)])
    actual = dag[Y0][Z0]["weight"], dag[Z1][Z0]["weight"], dag.nodes[Z0]["intercept"]
    assert actual == pytest.approx(np.linalg.lstsq(design, DATA.z[1:])[0])
    assert (dag.graph["max_lag"], dag.graph["n_samples"], dag.graph["detrended"]) == (1, 999, False)
    assert dag.nodes[X1] == {}


def test_autoregressive_systems_are_recovered():
    error_count = 0
    for seed in range(6):
        system = build_lagged_system(12, seed)
        dag = ncd.learn_lagged_dag(ncd.sample_dag(system, 1000, seed=seed), 2)
        error_count += ncd.structural_hamming_distance(dag.to_undirected(), system.to_undirected())
        assert dag.graph["model_checks"] == "passed"
    assert error_count <= 4


@pytest.mark.parametrize("seed", [0, 2])
def test_the_spectral_peak_of_a_feedback_loop_is_not_a_season(seed):
    system = build_lagged_system(30, seed)
    dag = ncd.learn_lagged_dag(ncd.sample_dag(system, 1000, seed=seed), 2)
    assert not dag.graph["detrended"]
    assert ncd.structural_hamming_distance(dag, system) <= 2


@pytest.mark.parametrize("kind", NULL_KINDS)
def test_unrelated_series_have_no_significant_edge(kind):
    assert sum(has_false_null_edge(kind, seed) for seed in range(4)) <= 1


def test_an_effect_beyond_max_lag_is_not_attributed_to_a_shorter_lag():
    system = nx.DiGraph(max_lag=2)
    system.add_weighted_edges_from([(X1, X0, 0.9), (X2, Y0, 0.8)])
    dag = ncd.learn_lagged_dag(ncd.sample_dag(system, 1000, seed=0))
    assert dag.has_edge(X1, Y0)
    assert list_significant_pairs(dag) == {frozenset({X1, X0})}


def test_a_trend_and_a_season_do_not_bias_the_weights():
    times = np.arange(1000)
    dag = ncd.learn_lagged_dag(DATA.add(times / 100 + 3 * np.sin(times / 2), axis=0))
    assert dag.graph["detrended"]
    assert list_significant_pairs(dag) == SYSTEM_PAIRS
    assert dag[X1][Y0]["weight"] == pytest.approx(0.7, abs=0.08)


def test_interleaved_series_with_different_means_are_separated():
    subjects = np.arange(1000) // 200
    stacked = DATA.add(3.0 * subjects, axis=0).assign(subject=subjects)
    interleaved = stacked.iloc[np.argsort(np.arange(1000) % 200, kind="stable")]
    dag = ncd.learn_lagged_dag(interleaved, series_column="subject")
    assert nx.utils.graphs_equal(dag, ncd.learn_lagged_dag(stacked, series_column="subject"))
    assert (dag.graph["n_samples"], dag.graph["series_intercepts"]) == (995, True)
    assert list_significant_pairs(dag) == SYSTEM_PAIRS


def test_the_lagged_table_keeps_empty_rows_and_series_boundaries():
    data = {"x": [1, 2, np.nan, 8, 5, 60, 20, 90], "run": list("aaaaabbb")}
    table = build_lagged_table(data, series_column="run")
    np.testing.assert_array_equal(table[X0], [2, np.nan, 8, 5, 20, 90])
    np.testing.assert_array_equal(table[X1], [1, 2, np.nan, 8, 60, 20])


def test_empty_rows_do_not_shift_time():
    data = pd.DataFrame(ncd.sample_dag(nx.DiGraph([(X2, Y0)], max_lag=2), 1500, seed=0))
    data[np.random.default_rng(0).random(1500) < 0.15] = np.nan
    assert list_significant_pairs(ncd.learn_lagged_dag(data, 2)) == {frozenset({X2, Y0})}


@pytest.mark.parametrize(
    ("sample_options", "options", "relation"),
    [
        ({"missing": 0.1}, {}, "linear"),
        ({"categorical": {"y": 3}, "missing": 0.05}, {"relations": "linear"}, "categorical"),
        ({"curves": {(X1, Y0): "square"}}, {}, "nonlinear"),
        ({"noise": "uniform"}, {"noise": "non_gaussian"}, "linear"),
        (
            {"intervention_targets": {"control": [], "set": ["y"]}},
            {"intervention_targets": {"set": ["y"]}, "environment_column": "condition"},
            "linear",
        ),
    ],
)
def test_kinds_of_data_combine_with_lags(sample_options, options, relation):
    dag = ncd.learn_lagged_dag(ncd.sample_dag(SYSTEM, 1500, seed=0, **sample_options), **options)
    assert list_significant_pairs(dag) == SYSTEM_PAIRS
    assert dag[X1][Y0]["relation"] == relation


def test_a_covariate_enters_at_every_lag():
    data = ncd.sample_dag(nx.DiGraph([(X1, Y0), (X1, Z0)], max_lag=1), 500, seed=0)
    dag = ncd.learn_lagged_dag(data, covariates=["x"])
    assert (set(dag), list(dag.edges)) == ({Y0, Y1, Z0, Z1}, [])


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({"forbidden": [("x", "y")]}, [(X1, X0)], [(X1, Y0), (X0, Y0)]),
        ({"forbidden": [(X1, Y0)]}, [(X1, X0)], [(X1, Y0)]),
        ({"required": [("z", "x")]}, [(Z0, X0), (Z1, X0)], []),
        ({"required": iter([(Y1, "y")])}, [(Y1, Y0)], []),
        ({"candidates": [("x", "x"), ("y", "z")]}, [(X1, X0), (Y0, Z0)], [(Z1, Z0), (X1, Y0)]),
        ({"tiers": [{"y"}, {"x"}]}, [(X1, X0)], [(X1, Y0), (X0, Y0)]),
        ({"tiers": {Y0: 0, X0: 1}}, [(X1, Y0)], [(X0, Y0)]),
        ({"tiers": [{"x", "y"}], "within_tiers": False}, [(X1, X0)], [(X1, Y0), (X0, Y0)]),
    ],
)
def test_knowledge_applies_to_names_and_to_nodes(options, present, absent):
    edges = set(ncd.learn_lagged_dag(DATA, **options).edges)
    assert edges.issuperset(present)
    assert edges.isdisjoint(absent)


def test_the_lagged_table_serves_the_other_functions():
    dag, table = ncd.learn_lagged_dag(DATA), build_lagged_table(DATA)
    fitted = ncd.fit_dag(dag, table, autocorrelation=False)
    assert fitted[X1][Y0]["weight"] == pytest.approx(dag[X1][Y0]["weight"])
    unrolled = [((u, lag + s), (v, s)) for (u, lag), (v, _) in dag.edges for s in range(2)]
    longer_table = build_lagged_table(DATA, 2)
    effect = ncd.total_effect(longer_table, X1, Z0, dag=unrolled, autocorrelation=False)
    assert effect.interval[0] < 0.7 * 0.8 < effect.interval[1]
    dag.add_edges_from(itertools.combinations([X1, Y1, Z1], 2))
    assert not ncd.diagnose_dag(dag, table, autocorrelation=False).rejected_independences


def test_the_summary_has_cycles_and_the_most_significant_lag():
    dag = nx.DiGraph([(X1, X0), (Y1, X0)], max_lag=2)
    dag.add_edges_from(
        [(X1, Y0, {"pvalue": 0.2, "weight": 1}), (X2, Y0, {"pvalue": 0.01, "weight": 2})]
    )
    summary = ncd.summarize_lags(dag)
    assert set(summary.edges) == {("x", "x"), ("y", "x"), ("x", "y")}
    assert summary["x"]["y"] == {"pvalue": 0.01, "weight": 2, "lag": 2, "lags": "1, 2"}
    assert "lag" not in dag[X2][Y0]
    with pytest.raises(ValueError, match="not its summary"):
        ncd.summarize_lags(summary)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (DATA, {"max_lag": 0}, ValueError, "max_lag must be at least 1"),
        (DATA, {"max_lag": 998}, ValueError, "too few rows: 2 have"),
        (np.tile(DATA, 10), {"max_lag": 500}, ValueError, "the limits are"),
        (DATA, {"series_column": "run"}, ValueError, "series_column is 'run'"),
        (DATA.assign(run=[np.nan] + [1] * 999), {"series_column": "run"}, ValueError, "missing"),
        (DATA.assign(year=range(1000)), {}, ValueError, "'year' are constant or change"),
        (
            DATA.set_index(pd.date_range("2020", periods=1000)[::-1]),
            {},
            ValueError,
            "sort the rows",
        ),
        (DATA, {"noise": "equal"}, ValueError, "not defined with lags"),
        (DATA, {"autocorrelation": False}, TypeError, "takes no autocorrelation"),
        (DATA, {"maxlag": 2}, TypeError, "unexpected options 'maxlag'"),
        (DATA, {"required": [(X0, Y1)]}, ValueError, "edges end at lag 0"),
        (DATA, {"forbidden": [(X2, Y0)]}, ValueError, "not found"),
        (DATA, {"tiers": [{X1}, {Y0}]}, ValueError, "time already orders"),
        (ncd.Moments.from_covariance(np.eye(2), 50), {}, TypeError, "Moments do not"),
    ],
)
def test_invalid_input_is_rejected(data, options, error, message):
    with pytest.raises(error, match=message):
        ncd.learn_lagged_dag(data, **options)
