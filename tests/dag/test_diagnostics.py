import math

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import nx_community_dag as ncd

from .models import UNEQUAL, simulate_table

A, B, C, D, E = np.random.default_rng(0).normal(size=(5, 1000))
CHECKS = ["linearity", "noise_independence", "normality", "serial_independence"]


def test_a_true_gaussian_graph_passes():
    truth, rows = simulate_table(15, 1000, 0, **UNEQUAL)
    diagnosis = ncd.diagnose_dag(truth, rows)
    assert diagnosis.model_checks == "passed"
    assert diagnosis.rejected_independences == diagnosis.near_deterministic_groups == []
    assert "Failed" not in str(diagnosis)
    frame = diagnosis.to_frame()
    assert (list(frame.index), list(frame)) == (list(range(15)), [*CHECKS, "outlier_count"])
    assert frame["linearity"].isna().tolist() == [not truth.pred[node] for node in range(15)]
    equivalence_class = ncd.cpdag(truth)
    assert {(u, v) for u, v in truth.edges if equivalence_class.has_edge(v, u)} == {
        edge
        for edge, reason in diagnosis.unoriented_edges.items()
        if reason == "Markov equivalence"
    }


@pytest.mark.parametrize(
    ("effect", "check"),
    [
        (A**2 + B, "linearity"),
        (A + np.exp(A / 2) * B, "noise_independence"),
        (A + np.abs(B), "normality"),
        (A + lfilter([1], [1, -0.5], B), "serial_independence"),
    ],
    ids=CHECKS,
)
def test_each_violation_fails_its_check(effect, check):
    diagnosis = ncd.diagnose_dag([("x", "y")], {"x": A, "y": effect, "z": C})
    assert diagnosis.nodes["y"][check] < 1e-6
    assert f"Failed {check}: 'y'\n" in str(diagnosis)


def test_outliers_are_counted():
    diagnosis = ncd.diagnose_dag([("x", "y")], {"x": A, "y": np.append([99, -50], (A + B)[2:])})
    assert diagnosis.to_frame()["outlier_count"].tolist() == [0, 2]
    assert "Outliers in: 'y'" in str(diagnosis)


def test_a_missing_edge_is_rejected_by_the_t_test():
    data = {"a": A, "b": A + B, "c": 0.2 * A + (A + B) + C}
    ((u, v, conditioning_set, pvalue),) = ncd.diagnose_dag(
        [("a", "b"), ("b", "c")], data
    ).rejected_independences
    fit = sm.OLS(data["c"], sm.add_constant(np.column_stack([data["a"], data["b"]]))).fit()
    assert (u, v, conditioning_set) == ("a", "c", ("b",))
    assert pvalue == pytest.approx(fit.pvalues[1])


def test_curved_relations_reject_no_true_independence():
    data = {"a": A, "b": np.tanh(3 * A) + B / 4, "c": np.tanh(3 * A) + C / 4}
    diagnosis = ncd.diagnose_dag([("a", "b"), ("a", "c")], data)
    assert diagnosis.rejected_independences == []
    diagnosis = ncd.diagnose_dag([("a", "b"), ("a", "c")], data, relations="linear")
    assert diagnosis.rejected_independences == []
    assert set(diagnosis.unoriented_edges.values()) == {"dependent noise"}


def test_near_deterministic_groups():
    data = {"a": A, "b": B, "sum": A + B + C / 50, "d": D, "copy": D + E / 50}
    diagnosis = ncd.diagnose_dag([("d", "copy")], data)
    assert diagnosis.near_deterministic_groups == [["d", "copy"], ["a", "b", "sum"]]
    assert diagnosis.unoriented_edges == {("d", "copy"): "near-copy"}


def test_a_hidden_common_cause_is_named():
    data = {"a": A, "b": A + B + E, "c": D + C + E, "d": D}
    reasons = ncd.diagnose_dag(ncd.learn_dag(data), data).unoriented_edges
    assert reasons.get(("b", "c"), reasons.get(("c", "b"))) == "confounded"


def test_moments_get_only_the_checks_that_need_no_rows():
    diagnosis = ncd.diagnose_dag([], ncd.Moments.from_chunks([{"a": A, "b": A + B}]))
    assert diagnosis.model_checks == "unavailable"
    assert all(math.isnan(diagnosis.nodes["a"][check]) for check in CHECKS)
    assert len(diagnosis.rejected_independences) == 1


@pytest.mark.parametrize(
    ("dag", "options", "message"),
    [
        ([("a", "z")], {}, "'z'"),
        ([("a", "b"), ("b", "a")], {}, "cycle"),
        (nx.Graph([("a", "b")]), {}, "directed"),
        ([], {"alpha": 2}, "alpha"),
    ],
)
def test_invalid_arguments_are_rejected(dag, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ncd.diagnose_dag(dag, {"a": A, "b": B}, **options)
