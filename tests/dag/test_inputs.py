import json
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import nx_community_dag as ncd

from . import models
from .models import UNEQUAL, simulate_table

ROWS = simulate_table(12, 300, 3, **UNEQUAL)[1]
FRAME = pd.DataFrame(ROWS, columns=list("abcdefghijkl"))
CALLS = {
    "learn_dag": ncd.learn_dag,
    "mle_dag": ncd.mle_dag,
    "fit_dag": lambda data: ncd.fit_dag([("a", "b")], data),
    "linkage_test": lambda data: ncd.linkage_test(data, [("a", "b")]).alternative,
    "pathway_test": lambda data: ncd.pathway_test(data, ["a", "b"]).links,
    "select_dag": lambda data: ncd.select_dag(data, folds=2, grid=[10, 20]).dag,
    "edge_stability": lambda data: ncd.edge_stability(data, resamples=2),
    "module_graph": lambda data: ncd.module_graph(data, [{"a"}, {"b", "c"}]),
    "total_effect": lambda data: nx.DiGraph(
        [(0, 1, {"low": ncd.total_effect(data, "a", "b").interval[0]})]
    ),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
both_learners = pytest.mark.parametrize("learner", [ncd.learn_dag, ncd.mle_dag])


def assert_same_edges(first, second, rel=1e-6):
    assert set(first.edges) == set(second.edges)
    for u, v, edge in first.edges(data=True):
        for key, value in second[u][v].items():
            assert edge[key] == (pytest.approx(value, rel) if type(value) is float else value)


def to_sample_graph(frame):
    graph = nx.Graph()
    graph.add_nodes_from(
        (name, {"samples": frame[name].to_numpy(), "kind": "gene"}) for name in frame
    )
    return graph


INPUT_FORMS = {
    "polars": pl.DataFrame(FRAME.to_dict("list")),
    "arrow": pa.Table.from_pandas(FRAME),
    "arrow batch": pa.RecordBatch.from_pandas(FRAME),
    "arrow batches": ncd.Moments.from_chunks(pa.Table.from_pandas(FRAME).to_batches(100)),
    "shuffled series": {
        name: FRAME[name].sample(frac=1, random_state=i) for i, name in enumerate(FRAME)
    },
    "shuffled covariance": ncd.Moments.from_covariance(
        FRAME.cov()[::-1], 300, mean=FRAME.mean()[::-1]
    ),
    "mapping": FRAME.to_dict("list"),
    "graph": to_sample_graph(FRAME),
    "nullable": FRAME.astype("Float64"),
    "objects": FRAME.astype(object),
    "empty rows": FRAME.reindex(range(-1, 303)),
    "trailing separator": FRAME.assign(**{"Unnamed: 12": np.nan}),
    "chunks": ncd.Moments.from_chunks([FRAME[:7], FRAME[7:].iloc[:, ::-1]]),
    "covariance": ncd.Moments.from_covariance(FRAME.cov(), 300, mean=FRAME.mean()),
}


@both_learners
@pytest.mark.parametrize("kind", INPUT_FORMS)
def test_every_kind_of_data_gives_one_result_that_every_format_takes(kind, learner, tmp_path):
    dag = learner(INPUT_FORMS[kind])
    assert list(dag) == list(FRAME)
    assert_same_edges(dag, learner(FRAME))
    assert dag.nodes["a"]["intercept"] == pytest.approx(learner(FRAME).nodes["a"]["intercept"])
    for name in ("graphml", "gml", "gexf"):
        getattr(nx, f"write_{name}")(dag, tmp_path / name)
        read = getattr(nx, f"read_{name}")(tmp_path / name)
        for u, v, edge in dag.edges(data=True):
            assert {key: read[u][v][key] for key in edge} == edge
    text = json.dumps(nx.node_link_data(dag), allow_nan=False)
    assert nx.utils.graphs_equal(nx.node_link_graph(json.loads(text)), dag)
    assert not nx.is_d_separator(dag, *next(iter(dag.edges)), set())


def test_node_attributes_carry_over_and_the_input_is_unchanged():
    graph = to_sample_graph(FRAME)
    before = pickle.dumps(dict(graph.nodes))
    assert set(ncd.learn_dag(graph).nodes["a"]) == {"kind", "intercept", "noise_variance"}
    assert pickle.dumps(dict(graph.nodes)) == before


@every_call
def test_narrow_types_and_constant_columns_change_nothing(call):
    clean = (FRAME * 64).round().assign(l=(FRAME["l"] > 0) * 1.0)
    narrow = clean.astype({"a": "int16", "b": "Int64", "c": "float32", "l": bool})
    assert_same_edges(call(narrow.assign(one=1, zero=0.0)), call(clean))


@both_learners
@pytest.mark.parametrize("p", [15, 90])
def test_column_order_does_not_matter(learner, p):
    frame = pd.DataFrame(simulate_table(p, 300, 0, degree=3, **UNEQUAL)[1])
    assert_same_edges(learner(frame), learner(frame.sample(frac=1, axis=1, random_state=0)))


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_units_do_not_matter_with_unequal_noise(scale):
    moved = ROWS * np.geomspace(1, scale, 12) + 1000 * scale * (np.arange(12) > 5)
    first, second = (ncd.learn_dag(rows, noise="unequal") for rows in (ROWS, moved))
    assert nx.get_edge_attributes(first, "pvalue") == pytest.approx(
        nx.get_edge_attributes(second, "pvalue"), rel=1e-4
    )


@every_call
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.assign(c=np.inf), "'c'.*infinite"),
        (FRAME.assign(day=pd.date_range("2020", periods=300)), "'day'"),
        (FRAME.rename(columns={"d": "c"}), "'c'.*repeated"),
        (FRAME.assign(duplicate=FRAME["c"]), "'c', 'duplicate'.*perfectly correlated"),
        (FRAME.assign(total=FRAME["c"] + FRAME["d"]), "'c', 'd', 'total'"),
        (FRAME.assign(c=["1.5"] * 299 + ["#N/V"]), "'c'.*#N/V"),
        (FRAME.corr(), "from_covariance"),
        ({"a": FRAME["a"], "b": FRAME["b"].set_axis(range(1, 301))}, "'b'.*different indexes"),
        (FRAME[:3], "too few rows"),
        (np.zeros((3, 20_001)), "transposed"),
        (FRAME["a"], "2-D"),
    ],
)
def test_invalid_tables_are_rejected_with_the_cause(call, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(data)


@pytest.mark.parametrize("name", ["select_dag", "edge_stability"])
def test_moments_are_rejected_where_rows_are_needed(name):
    with pytest.raises(TypeError, match="needs the rows"):
        CALLS[name](INPUT_FORMS["chunks"])


def test_the_column_limit_of_mle_dag():
    with pytest.raises(ValueError, match="2,000"):
        ncd.mle_dag(np.zeros((5, 2001)))
    with pytest.raises(ValueError, match="2,000"):
        ncd.edge_stability(np.zeros((5, 2001)), learner=ncd.mle_dag)


@both_learners
@pytest.mark.parametrize("data", [{"x": ROWS[:, 0]}, {"x": [1] * 9, "y": [2] * 9}])
def test_fewer_than_two_varying_columns(learner, data):
    dag = learner(data)
    assert (list(dag), list(dag.edges)) == (list(data), [])


def test_chunks_merge_stably_and_keep_their_levels():
    frame = (FRAME + 1e8).assign(site=["x"] * 100 + ["y"] * 200)
    moments = ncd.Moments.from_chunks(
        (frame[i : i + 50] for i in range(0, 300, 50)), covariates=["site"]
    )
    np.testing.assert_allclose(moments.scatter[:12, :12] / 299, FRAME.cov(), atol=1e-6)
    assert_same_edges(
        *(ncd.learn_dag(data, covariates=["site"]) for data in (moments, frame)), rel=1e-4
    )


def test_a_covariate_removes_the_edges_that_a_batch_would_make():
    rng = np.random.default_rng(0)
    batch = rng.integers(4, size=400)
    frame = pd.DataFrame(rng.normal(size=(400, 5)) + batch[:, None])
    assert models.get_significant_skeleton(ncd.learn_dag(frame))
    assert not ncd.learn_dag(frame.assign(batch=batch.astype(str)), covariates="batch").edges


@pytest.mark.parametrize("typo", ["North", "north ", "north."])
def test_levels_that_may_be_misspelt_are_rejected(typo):
    with pytest.raises(ValueError, match="'site' has the levels"):
        ncd.learn_dag(FRAME.assign(site=["north"] * 299 + [typo]), covariates=["site"])


@pytest.mark.parametrize(
    "cov", [[[1, 2], [2, 1]], [[1, 0], [0.5, 1]], [[1, np.nan], [0, 1]], [1, 2]]
)
def test_an_invalid_covariance_matrix_is_rejected(cov):
    with pytest.raises(ValueError, match="cov"):
        ncd.Moments.from_covariance(cov, 100)


def test_a_sparse_matrix_gives_the_dense_result():
    assert_same_edges(ncd.learn_dag(sp.csr_array(ROWS)), ncd.learn_dag(ROWS))


def test_names_that_resemble_attributes_or_are_numpy_integers():
    assert "column_names" in ncd.learn_dag(FRAME.rename(columns={"a": "column_names"}))
    assert list(ncd.learn_dag(ROWS, covariates=np.int64(0))) == list(range(1, 12))


def test_all_linear_dependencies_are_reported_together():
    frame = FRAME.assign(ab=FRAME["a"] + FRAME["b"], cd=FRAME["c"] - FRAME["d"], e2=2 * FRAME["e"])
    with pytest.raises(ValueError, match=r"\['a', 'ab', 'b'\], \['c', 'cd', 'd'\], \['e', 'e2'\]"):
        ncd.learn_dag(frame)


def test_rare_columns_may_coincide():
    rng = np.random.default_rng(0)
    counts = np.hstack([rng.poisson(3, size=(200, 5)), rng.poisson(0.005, size=(200, 60))])
    assert len(ncd.learn_dag(counts)) == 65


def test_a_covariate_with_a_level_for_each_row_is_named():
    with pytest.raises(ValueError, match="'day'"):
        ncd.learn_dag(FRAME.assign(day=pd.date_range("2020", periods=300)), covariates="day")


def test_level_spellings_are_checked_across_chunks():
    with pytest.raises(ValueError, match="'site' has the levels"):
        ncd.Moments.from_chunks([FRAME.assign(site=s) for s in ("x", "X ")], covariates="site")


def test_covariate_memory_does_not_grow_with_rows_times_levels():
    rng, row_count, level_count = np.random.default_rng(0), 50_000, 500
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["x", "y"])
    frame["y"] += frame["x"]
    frame["site"] = pd.Categorical(rng.integers(level_count, size=row_count))
    ncd.learn_dag(frame[:2000], covariates="site")
    tracemalloc.start()
    ncd.learn_dag(frame, covariates="site")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * row_count * level_count / 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ncd.learn_dag(FRAME, center="False"), "center"),
        (lambda: ncd.learn_dag(FRAME, progress="no"), "progress"),
        (lambda: ncd.learn_dag([FRAME["a"], FRAME["b"]]), "list of Series"),
        (lambda: ncd.Moments.from_chunks(FRAME), "one table"),
        (lambda: ncd.Moments.from_covariance(np.eye(2), 9, names={"a", "b"}), "names"),
        (lambda: ncd.Moments.from_covariance(FRAME.cov(), 9, names=FRAME.columns[::-1]), "names"),
        (lambda: ncd.Moments.from_covariance(np.eye(2), 9, mean={"a": 0, "b": 1}), "mean"),
        (lambda: ncd.random_dag(3, weights=(2, 1)), "weights"),
    ],
)
def test_ambiguous_arguments_are_rejected(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
