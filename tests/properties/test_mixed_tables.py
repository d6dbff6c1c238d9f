"""Every table function on arbitrary small tables that combine all kinds of column."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import nx_community_dag as ncd


def make_mixed_table(rng):
    """Return a frame whose first two columns are numeric, and options that describe it."""
    column_count, row_count = rng.choice([3, 5, 15]), rng.choice([25, 70, 300])
    frame = pd.DataFrame(
        ncd.sample_dag(ncd.random_dag(column_count, degree=3, seed=rng), row_count, seed=rng)
    )
    for name in frame.columns[2:]:
        column, level_count = frame[name], rng.choice([2, 3, 9])
        codes = pd.qcut(column, level_count, labels=False)
        frame[name] = [
            column**2,
            codes,
            column > column.quantile(rng.choice([0.5, 0.97])),
            codes.map(dict(enumerate("qwertyuio"))).astype("category"),
            pd.Categorical(codes, ordered=True),
            pd.Categorical(["only"] * row_count),
        ][rng.integers(6)]
    is_missing = rng.random(frame.shape) < rng.choice([0, 0, 0.1, 0.5])
    frame = frame.convert_dtypes().mask(is_missing)
    options = {
        "relations": rng.choice(["auto", "linear", "additive" if row_count > 50 else "auto"])
    }
    if rng.random() < 0.4:
        frame["arm"] = np.arange(row_count) % 3
        targets = {arm: rng.choice(column_count, 2).tolist() for arm in range(rng.integers(4))}
        options |= {"environment_column": "arm", "intervention_targets": targets}
    if rng.random() < 0.3:
        frame["site"] = rng.choice(["a", "b", None], row_count)
        options["covariates"] = "site"
    return frame, options


@pytest.mark.parametrize("seed", range(40))
def test_learning_and_fitting_give_finite_attributes(seed):
    rng = np.random.default_rng(seed)
    frame, options = make_mixed_table(rng)
    search_options = [{}, {"penalty": 0}, {"required": [(2, 0)]}, {"tiers": [[2], [1]]}][seed % 4]
    dag = ncd.learn_dag(frame, **options, **search_options)
    assert nx.is_directed_acyclic_graph(dag)
    assert dag.edges >= set(search_options.get("required", ()))
    for graph in (dag, ncd.fit_dag([(2, 0), (0, 1)], frame, **options)):
        for *_, edge in graph.edges(data=True):
            assert np.isfinite([edge["weight"], edge.get("stderr", 0)]).all()
            assert all(0 <= edge[name] <= 1 for name in ("pvalue", "qvalue", "partial_r2"))
        assert len(ncd.to_edge_table(graph)) == len(graph.edges)


@pytest.mark.parametrize("seed", range(40, 60))
def test_tests_and_resampling_give_valid_results(seed):
    frame, options = make_mixed_table(np.random.default_rng(seed))
    assert 0 <= ncd.linkage_test(frame, [(2, 0), (1, 2)], **options).pvalue <= 1
    assert 0 <= ncd.module_graph(frame, [[0], [1, 2]], **options)[0][1]["pvalue"] <= 1
    assert len(ncd.diagnose_dag([(2, 0)], frame, **options).to_frame()) >= 3
    assert all(
        0 < f <= 1
        for *_, f in ncd.edge_stability(frame, resamples=2, **options).edges(data="frequency")
    )
    selection = ncd.select_dag(frame, grid=[5, 50], folds=2, **options)
    assert np.isfinite([row["score"] for row in selection.scores]).all()
    if not {1, 2} & {
        node for nodes in options.get("intervention_targets", {}).values() for node in nodes
    }:
        effect = ncd.total_effect(frame, 0, 1, dag=[(2, 0), (2, 1), (0, 1)], **options)
        assert effect.interval[0] <= effect.estimate <= effect.interval[1]
