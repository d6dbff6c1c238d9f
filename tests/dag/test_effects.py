"""total_effect and find_adjustment_set, against statsmodels, brute force and simulation."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import nx_community_dag as ncd
from tests import datasets

from .effect_cases import measure_coverage, simulate_confounding
from .models import UNEQUAL, simulate_table


def fit_ols(frame, source, target, adjusted, **options):
    design = sm.add_constant(frame[[source, *adjusted]].astype(float))
    return sm.OLS(frame[target].astype(float), design).fit(**options)


@pytest.mark.parametrize("uses_tiers", [True, False])
@pytest.mark.parametrize(
    ("effect", "confounding"), [(0, 0.08), (0.03, 0), (0.03, 0.8), (0.1, 0.15), (0.8, 0.08)]
)
def test_intervals_cover_with_weak_effects_and_confounders(effect, confounding, uses_tiers):
    coverage, width_ratio = measure_coverage(effect, confounding, uses_tiers, range(30))
    assert coverage >= 26 / 30
    assert 0.99 < width_ratio < (1.2 if uses_tiers else np.inf)


@pytest.mark.parametrize("is_given", [True, False])
def test_intervals_cover_the_total_effect_in_random_graphs(is_given):
    covered_count = 0
    for seed in range(30):
        truth, rows = simulate_table(6, 400, seed, **UNEQUAL)
        source, target = list(nx.transitive_closure_dag(truth).edges)[seed % 5]
        low, high = ncd.total_effect(rows, source, target, dag=truth if is_given else None).interval
        expected = np.linalg.inv(np.eye(6) - nx.to_numpy_array(truth))[source, target]
        covered_count += low <= expected <= high
    assert covered_count >= 26


def test_the_estimate_is_the_regression_on_all_earlier_tiers():
    frame, tiers = simulate_confounding(0.03, 0.05, 0)
    effect = ncd.total_effect(frame, "x", "y", tiers=tiers)
    fits = [fit_ols(frame, "x", "y", tiers[0], cov_type=name) for name in ("nonrobust", "HC1")]
    assert (set(effect.adjustment_set), effect.identified) == (set(tiers[0]), True)
    assert effect.estimate == pytest.approx(fits[0].params["x"])
    assert effect.stderr == pytest.approx(max(fit.bse["x"] for fit in fits))
    from_moments = ncd.total_effect(ncd.Moments.from_chunks([frame]), "x", "y", tiers=tiers)
    assert from_moments.interval == pytest.approx(tuple(fits[0].conf_int().loc["x"]))
    assert from_moments.pvalue == pytest.approx(fits[0].pvalues["x"])


def test_nhefs_agrees_with_statsmodels():
    frame = datasets.read_csv("tables/nhefs/data.csv").dropna()
    tiers = datasets.read_csv("tables/nhefs/tiers.csv").set_index("node")["tier"]
    baseline, outcomes = (
        tiers.index[mask] for mask in (tiers < tiers["qsmk"], tiers > tiers["qsmk"])
    )
    assert len(outcomes) == 4
    for outcome in outcomes:
        effect = ncd.total_effect(frame, "qsmk", outcome, tiers=tiers)
        fit = fit_ols(frame, "qsmk", outcome, baseline)
        assert effect.estimate == pytest.approx(fit.params["qsmk"])
        assert 1 <= effect.stderr / fit.bse["qsmk"] + 1e-9 < 1.2


def test_serial_dependence_widens_the_interval():
    covered_count = 0
    for seed in range(40):
        frame = (
            pd.DataFrame(np.random.default_rng(seed).normal(size=(600, 2))).ewm(alpha=0.2).mean()
        )
        low, high = ncd.total_effect(frame[100:], 0, 1, dag=[(0, 1)]).interval
        covered_count += low < 0 < high
    assert covered_count >= 34


@pytest.mark.parametrize("resamples", [None, 3])
def test_an_unknown_direction_widens_the_interval(resamples):
    data = ncd.sample_dag(nx.DiGraph([("x", "y")]), 1000, seed=0)
    effect = ncd.total_effect(data, "x", "y", resamples=resamples)
    assert effect.interval == (0, pytest.approx(1, abs=0.15))
    assert (effect.identified, effect.pvalue) == (False, 1)
    ordered = ncd.total_effect(data, "x", "y", resamples=resamples, tiers=[{"x"}, {"y"}])
    assert ordered.interval[0] > 0.8
    assert ncd.total_effect(data, "y", "x", tiers=[{"x"}, {"y"}]).interval == (0, 0)


def test_a_v_structure_identifies_the_effect():
    truth = nx.DiGraph([("a", "x"), ("b", "x"), ("x", "y")])
    effect = ncd.total_effect(ncd.sample_dag(truth, 3000, seed=0), "x", "y")
    assert effect.identified
    assert 0.9 < effect.interval[0] < 1 < effect.interval[1] < 1.1
    reverse = ncd.total_effect(ncd.sample_dag(truth, 3000, seed=0), "y", "x")
    assert (reverse.interval, reverse.identified) == ((0, 0), True)


def is_valid_adjustment(dag, source, target, adjusted):
    """The adjustment criterion: no forbidden node, and d-separation without the causal paths."""
    mediators = nx.descendants(dag, source) & {target, *nx.ancestors(dag, target)}
    forbidden = mediators.union(*(nx.descendants(dag, node) for node in mediators))
    backdoor = nx.restricted_view(dag, [], [(source, node) for node in mediators])
    return not adjusted & forbidden and nx.is_d_separator(backdoor, source, target, adjusted)


@pytest.mark.parametrize("seed", range(25))
def test_an_adjustment_set_is_valid_for_every_direction_of_unoriented_edges(seed):
    rng, dag = np.random.default_rng(seed), ncd.random_dag(6, degree=2.5, seed=seed)
    unoriented = [edge for edge in dag.edges if rng.random() < 0.3]
    nx.set_edge_attributes(dag, dict.fromkeys(unoriented, False), "oriented")
    alternatives = [
        nx.DiGraph({node: [] for node in dag})
        for _ in itertools.product([1, -1], repeat=len(unoriented))
    ]
    for graph, signs in zip(
        alternatives, itertools.product([1, -1], repeat=len(unoriented)), strict=True
    ):
        graph.add_edges_from(dag.edges - set(unoriented))
        graph.add_edges_from(edge[::sign] for edge, sign in zip(unoriented, signs, strict=True))
    alternatives, results = list(filter(nx.is_directed_acyclic_graph, alternatives)), []
    for source, target in itertools.permutations(dag, 2):
        try:
            results.append(adjusted := ncd.find_adjustment_set(dag, source, target))
        except ValueError:
            assert unoriented or dag.has_edge(target, source)
            continue
        assert all(is_valid_adjustment(graph, source, target, adjusted) for graph in alternatives)
    assert results or len(unoriented) > 2


@pytest.mark.parametrize("seed", range(5))
def test_the_adjustment_set_has_the_smallest_variance(seed):
    dag = ncd.random_dag(6, degree=3, seed=seed)
    effects = np.linalg.inv(np.eye(6) - nx.to_numpy_array(dag))

    def compute_variance(source, target, adjusted):
        columns = [target, source, *adjusted]
        covariance = (effects.T @ effects)[np.ix_(columns, columns)]
        return np.linalg.inv(covariance[1:, 1:])[0, 0] / np.linalg.inv(covariance)[0, 0]

    for source, target in nx.transitive_closure_dag(dag).edges:
        others = set(dag) - {source, target}
        subsets = [set(s) for size in range(5) for s in itertools.combinations(others, size)]
        valid = [s for s in subsets if is_valid_adjustment(dag, source, target, s)]
        assert compute_variance(
            source, target, ncd.find_adjustment_set(dag, source, target)
        ) == pytest.approx(min(compute_variance(source, target, s) for s in valid))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("y", "x")], "parent"),
        ([("x", "y", {"oriented": False})], "unoriented"),
        ([("x", "z")], "'y'"),
    ],
)
def test_the_error_says_why_there_is_no_adjustment_set(edges, message):
    with pytest.raises(ValueError, match=message):
        ncd.find_adjustment_set(nx.DiGraph(edges), "x", "y")
