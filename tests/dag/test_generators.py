"""`sample_dag`, against the distributions that its options state."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nx_community_dag as ncd

CHAIN = nx.DiGraph(["ab", "bc"])
X0, X1, Y0 = ("x", 0), ("x", 1), ("y", 0)


def test_a_seed_gives_the_released_values():
    dag = ncd.random_dag(4, seed=0)
    dag.nodes[1].update(intercept=2, noise_variance=3)
    assert [column[1] for column in ncd.sample_dag(dag, 2, seed=0).values()] == [
        -0.9547425350603085,
        0.4369441379310175,
        -0.7733442325706533,
        -0.34804451137725995,
    ]


@pytest.mark.parametrize(
    ("noise", "distribution"),
    [
        ("uniform", stats.uniform(-(12**0.5), 2 * 12**0.5)),
        ("exponential", stats.expon(-2, 2)),
        ("laplace", stats.laplace(0, 2**0.5)),
    ],
)
def test_the_noise_has_its_distribution_and_variance(noise, distribution):
    dag = CHAIN.copy()
    dag.nodes["b"]["noise_variance"] = 4
    data = ncd.sample_dag(dag, 5000, noise=noise, seed=0)
    assert stats.kstest(data["b"] - data["a"], distribution.cdf).pvalue > 0.01


def test_a_curve_replaces_the_linear_term():
    linear = ncd.sample_dag(CHAIN, 50, seed=0)
    curved = ncd.sample_dag(CHAIN, 50, curves={("a", "b"): "square", ("b", "c"): np.cos}, seed=0)
    assert curved["b"] - curved["a"] ** 2 == pytest.approx(linear["b"] - linear["a"])
    assert curved["c"] - np.cos(curved["b"]) == pytest.approx(linear["c"] - linear["b"])


def test_a_boolean_is_a_probit_and_acts_as_0_or_1():
    data = ncd.sample_dag(CHAIN, 20_000, boolean="b", seed=0)
    assert data["b"].dtype == bool
    assert data["b"][data["a"] > 0].mean() == pytest.approx(0.75, abs=0.015)
    assert np.var(data["c"] - data["b"]) == pytest.approx(1, abs=0.04)


def test_a_rating_coarsens_the_value_that_its_children_see():
    linear, data = (ncd.sample_dag(CHAIN, 100, ordinal=o, seed=0) for o in (None, {"b": 5}))
    assert data["b"].tolist() == (pd.qcut(linear["b"], 5, labels=False) + 1).tolist()
    assert data["c"].tolist() == linear["c"].tolist()


def test_a_categorical_node_separates_its_parent_from_its_child():
    data = ncd.sample_dag(CHAIN, 3000, categorical={"b": ["red", "green", "blue"]}, seed=0)
    assert set(data["b"]) == {"red", "green", "blue"}
    means = pd.DataFrame(data).groupby("b")["c"].mean()
    assert sorted(means) == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], abs=0.1)
    groups = [rows for _, rows in pd.DataFrame(data).groupby("b")]
    assert stats.f_oneway(*(rows.a for rows in groups)).pvalue < 1e-10
    assert min(stats.pearsonr(rows.a, rows.c).pvalue for rows in groups) > 0.01


def test_values_are_missing_at_random_given_a_complete_node():
    options = {"missing": 0.2, "missing_given": "a", "categorical": {"c": 3}}
    data = pd.DataFrame(ncd.sample_dag(CHAIN, 20_000, seed=0, **options))
    assert data.isna().mean().tolist() == pytest.approx([0, 0.2, 0.2], abs=0.01)
    assert data.b[data.a > 0].isna().mean() == pytest.approx(0.3, abs=0.015)


def test_an_intervention_removes_its_targets_parents():
    targets = {"control": [], "set": "b"}
    data = pd.DataFrame(ncd.sample_dag(CHAIN, 10_000, intervention_targets=targets, seed=0))
    covariances = [rows.a.cov(rows.b) for _, rows in data.groupby("condition")]
    assert covariances == pytest.approx([1, 0], abs=0.07)
    assert data.condition.value_counts().tolist() == [5000, 5000]


def test_a_lagged_dag_gives_its_stationary_distribution_on_both_code_paths():
    dag = nx.DiGraph([(X1, X0, {"weight": 0.8}), (X0, Y0)], max_lag=1)
    dag.nodes[X0]["intercept"] = 1
    series = ncd.sample_dag(dag, 20_000, seed=0)["x"]
    assert (series.mean(), series.var()) == pytest.approx((5, 1 / 0.36), rel=0.06)
    linear, curved = (ncd.sample_dag(dag, 20, curves=c, seed=0) for c in ({}, {(X1, X0): np.copy}))
    assert curved["y"] == pytest.approx(linear["y"])


def test_a_learned_lagged_dag_reproduces_its_data():
    dag = nx.DiGraph([(X1, X0, {"weight": 0.5}), (X1, Y0)], max_lag=1)
    dag.nodes[X0].update(intercept=2, noise_variance=4)
    data = pd.DataFrame(ncd.sample_dag(dag, 5000, seed=0))
    sample = pd.DataFrame(ncd.sample_dag(ncd.learn_lagged_dag(data), 5000, seed=1))
    assert [*sample.mean(), *sample.std()] == pytest.approx([*data.mean(), *data.std()], rel=0.07)


@pytest.mark.parametrize(
    ("learner", "sample_options", "options", "message"),
    [
        (ncd.learn_dag, {"curves": {("a", "b"): "square"}}, {}, "are nonlinear"),
        (ncd.learn_dag, {"categorical": {"b": 3}}, {}, "learned as categorical"),
        (ncd.learn_dag, {"noise": "uniform"}, {"noise": "non_gaussian"}, "noise distribution"),
        (ncd.learn_pag, {}, {}, "is a PAG"),
    ],
)
def test_a_learned_graph_without_its_parameters_is_rejected(
    learner, sample_options, options, message
):
    graph = learner(ncd.sample_dag(CHAIN, 500, seed=0, **sample_options), **options)
    with pytest.raises(ValueError, match=message):
        ncd.sample_dag(graph, 10)


@pytest.mark.parametrize(
    ("dag", "options", "error", "message"),
    [
        (CHAIN, {"noise": "normal"}, ValueError, "noise must be one of"),
        (CHAIN, {"curves": {("b", "a"): "tanh"}}, ValueError, "not found in dag"),
        (CHAIN, {"curves": {("a", "b"): np.sum}}, ValueError, "one value for each"),
        (CHAIN, {"curves": {("a", "b"): "abs"}, "categorical": {"a": 3}}, ValueError, "parent is"),
        (CHAIN, {"categorical": ["a"]}, TypeError, "must be a mapping"),
        (CHAIN, {"categorical": {"a": "xyz"}}, TypeError, "must be an integer"),
        (CHAIN, {"categorical": {"a": {"x", "y"}}}, TypeError, "not a set"),
        (CHAIN, {"boolean": "a", "ordinal": {"a": 3}}, ValueError, "must be unique"),
        (CHAIN, {"boolean": "ab"}, ValueError, "not found in dag"),
        (CHAIN, {"missing": 20}, ValueError, "at most 1"),
        (CHAIN, {"missing": {"a": 0.1}, "missing_given": "a"}, ValueError, "must be complete"),
        (CHAIN, {"intervention_targets": {1: "a"}, "environment_column": "b"}, ValueError, "also"),
        (nx.DiGraph([(X1, X0, {"weight": 1.5})], max_lag=1), {}, ValueError, "unstable"),
        (nx.DiGraph([(X0, X1)], max_lag=1), {}, ValueError, "do not end at lag 0"),
    ],
)
def test_invalid_options_are_rejected(dag, options, error, message):
    with pytest.raises(error, match=message):
        ncd.sample_dag(dag, 10, **options)
