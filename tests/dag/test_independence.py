"""The robust independence test and the model checks, against their null distributions."""

import itertools

import numpy as np
import pytest
from scipy import stats

from nx_community_dag.dag._data import preprocessing
from nx_community_dag.dag._data.normality import compute_normality_pvalues
from nx_community_dag.dag._data.preprocessing import CHECK_LEVEL
from nx_community_dag.dag._data.standardized import standardize_data
from nx_community_dag.dag._data.time_series import compute_white_noise_pvalues
from nx_community_dag.dag._data.transforms import compute_ranks
from nx_community_dag.dag._inference.edge_tests import compute_qvalues
from nx_community_dag.dag._inference.independence import Query, compute_independence_pvalues
from nx_community_dag.dag._inference.model_checks import CheckedDAG
from nx_community_dag.dag._model.fitted import FittedDAG

NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(0, 1, shape),
    "uniform": lambda rng, shape: rng.random(shape),
}


def compute_pair_pvalues(cause, effects):
    """Test every pair of columns of `effects` given `cause`."""
    data = standardize_data(dict(enumerate(effects.T)) | {"cause": cause}, None, True)
    index = data.index_by_name
    pairs = itertools.combinations(range(effects.shape[1]), 2)
    queries = [Query(index[u], index[v], (index["cause"],)) for u, v in pairs]
    return compute_independence_pvalues(data.preprocessed, queries)


@pytest.mark.parametrize(
    "make_effects",
    [
        lambda cause, noise: cause + noise,
        lambda cause, noise: np.tanh(3 * cause) + noise / 3,
        lambda cause, noise: cause**2 + noise,
        lambda cause, noise: np.exp(cause) * noise,
        lambda cause, noise: 5 * cause + np.exp(1.5 * noise),
    ],
    ids=["linear", "saturating", "quadratic", "heteroscedastic", "skewed"],
)
def test_null_pvalues_are_not_too_small(make_effects):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=400)
    pvalues = compute_pair_pvalues(cause, make_effects(cause[:, None], rng.normal(size=(400, 45))))
    assert np.mean(pvalues < 0.05) < 0.07
    assert np.mean(pvalues < 0.005) < 0.012
    assert pvalues.min() * len(pvalues) > 0.01


def test_rare_events_hold_the_family_wise_level():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=400)
    pvalues = compute_pair_pvalues(cause, (cause[:, None] + rng.normal(size=(400, 45)) > 2.5) * 1.0)
    assert pvalues.min() * len(pvalues) > 0.05


def test_blocks_of_rows_are_combined_without_losing_power(monkeypatch):
    rng = np.random.default_rng(0)
    cause, effects = rng.normal(size=4000), rng.normal(size=(4000, 20))
    effects[:, 1] += 0.1 * effects[:, 0]
    whole = compute_pair_pvalues(cause, effects)
    monkeypatch.setattr(preprocessing, "_MAX_BLOCK_ROWS", 1000)
    split = compute_pair_pvalues(cause, effects)
    assert split[0] < 1e-6
    np.testing.assert_allclose(stats.norm.isf(split / 2), stats.norm.isf(whole / 2), atol=0.5)


def check_pairs(causes, effects):
    """Return the checks of the regression of each column of `effects` on that of `causes`."""
    count = causes.shape[1]
    data = standardize_data(np.hstack([causes, effects]), None, True)
    edges = np.array([data.index_by_name[name] for name in range(2 * count)]).reshape(2, count)
    return [pvalues[edges[1]] for pvalues in CheckedDAG(data, FittedDAG(data, edges)).checks]


@pytest.mark.parametrize("name", NOISES)
def test_checks_hold_their_level_for_any_noise_distribution(name):
    causes, noise = NOISES[name](np.random.default_rng(0), (2, 500, 200))
    linearity, independence, normality = check_pairs(causes, causes + noise)
    for pvalues in (linearity, independence):
        assert 0.005 <= np.mean(pvalues < 0.05) <= 0.1
        assert pvalues.min() > 1e-5
    assert (np.median(normality) > 0.1) == (name == "normal")


def test_checks_detect_curves_changing_variances_and_reversed_edges():
    rng = np.random.default_rng(0)
    causes, noise = rng.normal(size=(2, 500, 5))
    assert check_pairs(causes, np.tanh(2 * causes) + noise / 3)[0].max() < CHECK_LEVEL
    linearity, independence, _ = check_pairs(causes, causes + np.exp(causes / 2) * noise)
    assert independence.max() < CHECK_LEVEL < linearity.min()
    causes, noise = rng.random((2, 500, 5))
    assert check_pairs(causes + noise, causes)[1].max() < CHECK_LEVEL


@pytest.mark.parametrize("row_count", [20, 100, 5000])
def test_normality_pvalues_agree_with_scipy(row_count):
    values = np.random.default_rng(0).standard_t(15, (row_count, 30))
    expected = np.minimum(stats.skewtest(values).pvalue, stats.kurtosistest(values).pvalue)
    pvalues = compute_normality_pvalues(stats.skew(values), stats.kurtosis(values), row_count)
    np.testing.assert_allclose(pvalues, np.minimum(2 * expected, 1), rtol=1e-6)


def test_white_noise_test_holds_its_level_and_detects_a_weak_season():
    noise = np.random.default_rng(0).normal(size=(1000, 487))
    assert 0.015 < np.mean(compute_white_noise_pvalues(noise) < 0.05) < 0.06
    season = 0.6 * np.sin(np.arange(487) * np.pi / 2)  # no autocorrelation at lag 1
    assert np.mean(compute_white_noise_pvalues(noise + season) < 0.001) > 0.95


def test_ranks_agree_with_scipy():
    values = np.random.default_rng(0).integers(9, size=(5, 30))
    np.testing.assert_array_equal(compute_ranks(values), 2 * stats.rankdata(values, axis=1) - 2)


def test_qvalues_agree_with_scipy():
    pvalues = np.random.default_rng(0).random(20) ** 8
    expected = stats.false_discovery_control(np.append(pvalues, np.ones(80)))[:20]
    np.testing.assert_allclose(compute_qvalues(pvalues, 100), expected)
