"""Invariants of the p-values, directions and diagnoses on arbitrary small tables."""

import contextlib
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import nx_community_dag as ncd

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INPUT_ERRORS = "too few rows|drop one column|exact function|linear combination"


def sample_column(rng, row_count, earlier):
    noise, time = rng.normal(size=row_count), np.arange(row_count)
    parent = earlier[rng.integers(len(earlier))] if earlier else noise[::-1]
    parent = (parent - parent.mean()) / (parent.std() or 1)
    candidates = [
        noise + parent,
        noise + parent,
        np.exp(2 * (noise + parent.clip(-3, 3))),
        parent + 0.01 * noise,
        (noise + parent > 0) * 1.0,
        (noise > 2) * 1.0,
        (noise + parent).round(),
        noise.cumsum(),
        time * 1.0,
        np.sin(time * rng.uniform(0, 3)),
        np.where(time == rng.integers(row_count), 1e6, noise),
        np.full(row_count, 0.1),
        1e9 + noise,
        1e-30 * (noise + parent),
    ]
    return candidates[rng.integers(len(candidates))]


def sample_case(seed):
    """Return a frame, its variables, and options for every function that reads it."""
    rng = np.random.default_rng(seed)
    row_count, columns = rng.choice([4, 7, 12, 21, 40, 150]), []
    for _ in range(rng.integers(2, 8)):
        columns.append(sample_column(rng, row_count, columns))
    frame = pd.DataFrame(dict(zip("abcdefg", columns, strict=False)))
    nodes, covariates = list(frame), []
    if rng.random() < 0.3:
        frame["batch"] = np.sort(rng.choice(list("xyz"), row_count))
        covariates.append("batch")
    if rng.random() < 0.3:
        frame["age"] = sample_column(rng, row_count, columns)
        covariates.append("age")
    options = {
        "covariates": covariates,
        "center": bool(rng.random() < 0.8),
        "autocorrelation": "auto" if rng.random() < 0.8 else False,
    }
    return frame, nodes, options


@contextlib.contextmanager
def allow_input_errors():
    try:
        yield
    except ValueError as error:
        if not any(text in str(error) for text in INPUT_ERRORS.split("|")):
            raise


def check_attributes(dag):
    assert nx.is_directed_acyclic_graph(dag)
    assert dag.graph["model_checks"] in ("passed", "failed")
    for u, v, edge in dag.edges(data=True):
        assert {type(value) for value in edge.values()} <= {float, bool, str}
        assert 0 <= edge["pvalue"] <= 1
        assert 0 <= edge["qvalue"] <= 1
        assert edge["oriented"] == (edge["oriented_by"] != "nothing")
        if "collinear_group" in dag.nodes[u] | dag.nodes[v]:
            assert edge["oriented_by"] in ("nothing", "knowledge")


@pytest.mark.parametrize("seed", range(120))
def test_learned_fitted_and_diagnosed_graphs_agree(seed):
    frame, nodes, options = sample_case(seed)
    original = frame.copy()
    with allow_input_errors():
        noise = ["auto", "equal", "unequal"][seed % 3]
        dag = ncd.learn_dag(frame, noise=noise, restarts=0, **options)
        check_attributes(dag)
        assert all(edge["qvalue"] <= edge["pvalue"] for *_, edge in dag.edges(data=True))
        fitted = ncd.fit_dag(dag, frame, **options)
        check_attributes(fitted)
        assert list(fitted.edges(data="weight")) == list(dag.edges(data="weight"))
        diagnosis = ncd.diagnose_dag(dag, frame, **options)
        assert diagnosis.model_checks == dag.graph["model_checks"]
        assert set(diagnosis.unoriented_edges) == {
            e for e in dag.edges if not dag.edges[e]["oriented"]
        }
        assert list(diagnosis.to_frame().index) == nodes
        assert repr(pickle.loads(pickle.dumps(diagnosis))) == repr(diagnosis)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(200, 248))
def test_hypothesis_tests_return_probabilities(seed):
    frame, nodes, options = sample_case(seed)
    options |= {"null": "drop" if seed % 5 == 0 else "search", "robust": seed % 7 > 0}
    options |= {"learner": ncd.mle_dag, "max_iter": 20} if seed % 8 == 0 else {"restarts": 0}
    if seed % 3 == 0:
        options["tiers"] = [nodes[-1:], nodes[:1]]
    with allow_input_errors():
        test = ncd.linkage_test(frame, [(u, nodes[-1]) for u in nodes[:-1]], **options)
        assert 0 <= test.pvalue <= 1
        assert test.statistic >= 0
        assert nx.is_directed_acyclic_graph(test.alternative)
        assert 0 <= ncd.pathway_test(frame, nodes[:3], **options).pvalue <= 1
        modules = ncd.module_graph(frame, [nodes[::2], nodes[1::2]], **options)
        assert len(modules.edges) == 2
        for *_, edge in modules.edges(data=True):
            assert 0 <= edge["pvalue_raw"] <= edge["pvalue"] <= 1
