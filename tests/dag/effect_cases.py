"""Confounded tables with a known effect, for the tests and the benchmarks."""

import networkx as nx
import numpy as np
import pandas as pd

import nx_community_dag as ncd


def simulate_confounding(effect, confounding, seed, row_count=1000):
    """Return a table in which five columns affect x by `confounding` and y by 0.5, and tiers."""
    confounders = list("abcde")
    truth = nx.DiGraph([("x", "y", {"weight": effect})])
    for node in confounders:
        truth.add_weighted_edges_from([(node, "x", confounding), (node, "y", 0.5)])
    frame = pd.DataFrame(ncd.sample_dag(truth, row_count, seed=seed))
    return frame, [confounders, ["x"], ["y"]]


def measure_coverage(effect, confounding, uses_tiers, seeds):
    """Return the coverage of the 95% interval, and its median width over the full regression's."""
    covered, width_ratios = [], []
    for seed in seeds:
        frame, tiers = simulate_confounding(effect, confounding, seed)
        low, high = ncd.total_effect(frame, "x", "y", tiers=tiers if uses_tiers else None).interval
        covered.append(low <= effect <= high)
        # The full regression's standard error is 1 / sqrt(n), since both noise variances are 1.
        width_ratios.append((high - low) * np.sqrt(len(frame)) / (2 * 1.96))
    return np.mean(covered), np.median(width_ratios)
