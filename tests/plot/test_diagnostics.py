import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import LineCollection

import nx_community_dag as ncd

from .artists import get_collection, get_texts


@pytest.fixture
def batches():
    rng = np.random.default_rng(0)
    batch = rng.choice(["x", "y", "z"], 400)
    cause = rng.normal(size=400) + 5 * (batch == "y")
    effect = 2 * cause + 3 * rng.exponential(size=400) - 9 * (batch == "z")
    return {"cause": cause, "effect": effect, "fixed": np.ones(400), "batch": batch}


def test_residuals_match_the_fit_and_label_the_skewed_node(batches):
    edges = [("cause", "effect")]
    dag = ncd.fit_dag(edges, batches, covariates=["batch"], noise="unequal")
    left, right = ncd.plot_residuals(dag, batches, covariates=["batch"]).axes
    assert get_texts(left.get_legend().get_texts()) == ["normal noise", "effect", "cause"]
    assert get_texts(right.get_yticklabels()) == ["cause", "effect"]
    fitted = [dag.nodes[node]["noise_variance"] for node in ("cause", "effect")]
    assert right.lines[0].get_xdata() == pytest.approx(fitted, rel=0.02)


def test_variance_intervals_cover_the_truth():
    data = np.random.default_rng(0).laplace(scale=0.5**0.5, size=(1000, 300))
    right = ncd.plot_residuals(nx.empty_graph(300, nx.DiGraph), data).axes[1]
    covered = [
        low < 1 < high
        for (low, _), (high, _) in get_collection(right, LineCollection).get_segments()
    ]
    assert 0.91 < np.mean(covered) < 0.99


def test_residuals_reject_invalid_input(batches):
    dag = nx.DiGraph([("cause", "effect")])
    with pytest.raises(TypeError, match="plot_residuals needs the rows"):
        ncd.plot_residuals(dag, ncd.Moments.from_covariance(np.eye(2), 50, names=list(dag)))
    with pytest.raises(ValueError, match="fit_dag"):
        ncd.plot_residuals(dag, batches, covariates=["batch"])
    with pytest.raises(ValueError, match="cycle"):
        ncd.plot_residuals(nx.cycle_graph(list(dag), nx.DiGraph), batches, covariates=["batch"])
    with pytest.raises(ValueError, match="'other'"):
        ncd.plot_residuals(nx.DiGraph([("cause", "other")]), batches, covariates=["batch"])


def test_selection_of_a_penalty_marks_the_best_point_and_counts_edges():
    data = ncd.sample_dag(ncd.random_dag(6, seed=0), 100, seed=0)
    selection = ncd.select_dag(data, grid={"penalty": [100.0, 1.0, 10.0]})
    ax = ncd.plot_selection(selection)
    rows = sorted(selection.scores, key=lambda row: row["penalty"])
    line, _, (bars,) = ax.containers[0]
    assert line.get_xydata().tolist() == [[row["penalty"], row["score"]] for row in rows]
    half_lengths = [np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()]
    assert half_lengths == pytest.approx([row["stderr"] for row in rows])
    assert list(ax.lines[-1].get_xdata()) == [selection.params["penalty"]]
    assert get_texts(ax.child_axes[0].get_xticklabels()) == [str(row["edges"]) for row in rows]


def test_selection_of_two_parameters_has_a_line_for_each_setting():
    data = ncd.sample_dag(ncd.random_dag(6, seed=0), 100, seed=0)
    grid = {"tau": [0.2, 0.4], "mu": [1.0, 2.0, 4.0]}
    ax = ncd.plot_selection(ncd.select_dag(data, learner=ncd.mle_dag, grid=grid, criterion="bic"))
    assert {"tau = 0.2", "tau = 0.4"} < set(get_texts(ax.get_legend().get_texts()))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mu", "BIC (lower is better)")
    with pytest.raises(TypeError, match="select_dag"):
        ncd.plot_selection(nx.DiGraph())
