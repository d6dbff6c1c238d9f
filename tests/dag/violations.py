"""Simulated tables that violate the linear Gaussian model, each with its true DAG."""

from functools import partial

import networkx as nx
import numpy as np
from scipy.signal import lfilter

import nx_community_dag as ncd


def propagate_noise(truth, noise, link=lambda values: values):
    """Return rows from the equations of `truth`, with `link` applied to each parent."""
    rows = noise.copy()
    for node in nx.topological_sort(truth):
        for parent, _, weight in truth.in_edges(node, data="weight"):
            rows[:, node] += weight * link(rows[:, parent])
    return rows


def standardize(rows):
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def sample_gaussian(truth, noise, rng):
    return propagate_noise(truth, noise)


def sample_autoregressive(truth, noise, rng, coefficient):
    return propagate_noise(truth, lfilter([1], [1, -coefficient], noise, axis=0))


def sample_mixed_autoregressive(truth, noise, rng):
    coefficients = rng.choice([0, 0.5, 0.9, 1], len(truth))
    series = [
        lfilter([1], [1, -c], column) for c, column in zip(coefficients, noise.T, strict=True)
    ]
    return propagate_noise(truth, np.column_stack(series))


def sample_trend(truth, noise, rng):
    trend = standardize(np.linspace(0, 1, len(noise)) ** rng.uniform(0.5, 3))
    return propagate_noise(truth, noise) + np.outer(trend, rng.normal(0, 2, len(truth)))


def sample_season(truth, noise, rng):
    phase = 2 * np.pi * np.arange(len(noise))[:, None] / rng.choice([7, 12, 24, 52, 365.25])
    season = np.sin(phase + rng.uniform(0, 1, len(truth))) * rng.normal(0, 2, len(truth))
    return propagate_noise(truth, noise + season)


def sample_periodic_pattern(truth, noise, rng):
    pattern = np.resize(rng.normal(size=rng.choice([4, 7, 12, 24])), len(noise))
    return propagate_noise(truth, noise) + np.outer(pattern, rng.normal(size=len(truth)))


def sample_outlying_cells(truth, noise, rng):
    rows = propagate_noise(truth, noise)
    errors = rng.choice([-1, 1], rows.shape) * 10 ** rng.uniform(0.7, 3, rows.shape)
    return rows + (rng.random(rows.shape) < 0.01) * errors * rows.std(axis=0)


def sample_totals_row(truth, noise, rng):
    rows = propagate_noise(truth, noise) + rng.choice([0, 10])
    return np.vstack([rows, rows.sum(axis=0)])


def sample_shared_scale(truth, noise, rng):
    return propagate_noise(truth, noise * rng.lognormal(0, 0.7, (len(noise), 1)))


def sample_lognormal_columns(truth, noise, rng):
    return np.exp(standardize(propagate_noise(truth, noise)) * rng.uniform(0.5, 2, len(truth)))


def sample_some_lognormal_columns(truth, noise, rng):
    rows = standardize(propagate_noise(truth, noise))
    return np.where(rng.random(len(truth)) < 0.3, np.exp(rows), rows)


def sample_exponential_noise(truth, noise, rng):
    return propagate_noise(truth, rng.exponential(noise.std(axis=0), noise.shape))


def sample_lognormal_noise(truth, noise, rng):
    return propagate_noise(truth, np.exp(noise))


def sample_saturating(truth, noise, rng):
    return propagate_noise(truth, noise, lambda values: 2 * np.tanh(2 * values))


def sample_skew_behind_covariate(truth, noise, rng):
    batch = np.arange(len(noise)) % 8
    rows = propagate_noise(truth, standardize(rng.lognormal(0, 1.5, noise.shape)))
    rows += 5 * rng.normal(size=(8, len(truth)))[batch]
    return dict(enumerate(rows.T)) | {"batch": batch.astype(str)}


def sample_sorted(truth, noise, rng):
    rows = propagate_noise(truth, noise)
    return rows[rows[:, rng.integers(len(truth))].argsort()]


def sample_sorted_by_omitted_key(truth, noise, rng):
    rows = propagate_noise(truth, noise)
    return rows[standardize(rows)[:, :3].sum(axis=1).argsort()]


VIOLATIONS = {
    "none": sample_gaussian,
    "AR(0.8) noise": partial(sample_autoregressive, coefficient=0.8),
    "random-walk noise": partial(sample_autoregressive, coefficient=1),
    "mixed autoregressive noise": sample_mixed_autoregressive,
    "shared trend": sample_trend,
    "shared season": sample_season,
    "shared periodic pattern": sample_periodic_pattern,
    "1% outlying cells": sample_outlying_cells,
    "totals row": sample_totals_row,
    "noise scale shared by a row": sample_shared_scale,
    "log-normal columns": sample_lognormal_columns,
    "30% of columns log-normal": sample_some_lognormal_columns,
    "exponential noise": sample_exponential_noise,
    "log-normal noise": sample_lognormal_noise,
    "saturating relations": sample_saturating,
    "skew behind a covariate": sample_skew_behind_covariate,
    "sorted rows": sample_sorted,
    "rows sorted by an omitted key": sample_sorted_by_omitted_key,
}


def simulate_violation(name, node_count, row_count, seed, degree=1.5):
    """Return a random DAG, data from it with the named violation, and options for a learner."""
    rng = np.random.default_rng([seed, 1])
    truth = ncd.random_dag(node_count, degree=degree, weights=(0.3, 1), seed=seed)
    noise = rng.normal(size=(row_count, node_count)) * 2 ** rng.uniform(-0.5, 0.5, node_count)
    data = VIOLATIONS[name](truth, noise, rng)
    return truth, data, {"covariates": ["batch"]} if isinstance(data, dict) else {}
