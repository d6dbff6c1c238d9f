"""Accuracy and speed on tables with missing values, categories, curves and interventions."""

from functools import partial

import networkx as nx
import numpy as np

import nx_community_dag as ncd
from tests import datasets
from tests.dag import table_cases
from tests.dag.models import count_skeleton_errors

from .harness import Benchmark, ExternalBaseline, print_header, print_row
from .pvalues import format_percent, repeat_runs

_BOSS = """
fits = [andrey.boss(codes, score_func="local_score_BDeu") for codes in tables]
result = lambda: [np.asarray(fit.structure.to_numpy()) != 0 for fit in fits]
"""
_MIIC_SETUP = """
import numpy as np, pandas as pd, pyagrum
frames = [pd.DataFrame(codes).astype(str).rename(columns=str) for codes in tables]
"""
_MIIC = """
learners = [pyagrum.BNLearner(frame) for frame in frames]
graphs = [learner.useMIIC().learnDAG() for learner in learners]
result = lambda: [list(graph.arcs()) for graph in graphs]
"""
_DIRECT_LINGAM = "result = [lingam.DirectLiNGAM().fit(rows).adjacency_matrix_.T for rows in tables]"


def _count_findings(simulate, options, seed):
    truth, frame, *table_options = simulate(seed)
    dag = ncd.learn_dag(frame, **options, **dict(*table_options))
    return [*table_cases.measure_findings([(truth, dag)]), len(truth.edges)]


def bench_kinds():
    kinds = ["missing at random", "ratings", "non-monotone", "non-monotone, missing"]
    cases = {kind: (partial(table_cases.simulate_kind, kind), {}) for kind in kinds}
    cases["categorical"] = table_cases.simulate_categories, {}
    cases["half numeric"] = partial(table_cases.simulate_categories, numeric_fraction=0.5), {}
    cases["interventions"] = table_cases.simulate_interventions, {}
    for noise in ("uniform", "exponential", "normal"):
        simulate = partial(table_cases.simulate_kind, noise)
        cases[f'{noise} noise, `noise="non_gaussian"`'] = simulate, {"noise": "non_gaussian"}
    print_header("table", "runs with a false edge", "true edges kept", "marked right", "backwards")
    for name, (simulate, options) in cases.items():
        runs = repeat_runs(partial(_count_findings, simulate, options))
        fractions = np.average(runs[:, 1:4], axis=0, weights=runs[:, 4])
        print_row(name, *map(format_percent, [runs[:, 0].mean(), *fractions]))


def bench_categorical():
    names = ["child", "alarm", "insurance"]
    frames = [datasets.read_csv(f"tables/{name}/data.csv.gz") for name in names]
    truths = [
        nx.relabel_nodes(datasets.load_true_dag(name), frame.columns.get_loc)
        for name, frame in zip(names, frames, strict=True)
    ]
    frames = [frame.set_axis(range(frame.shape[1]), axis=1) for frame in frames]
    inputs = {"tables": [frame.apply(lambda c: c.factorize()[0]).to_numpy() for frame in frames]}

    def format_errors(results):
        counts = map(count_skeleton_errors, truths, map(nx.DiGraph, results), strict=True)
        return f"{sum(counts)} skeleton errors"

    baselines = {
        "BOSS with BDeu": ExternalBaseline("import andrey, numpy as np", _BOSS, inputs),
        "MIIC": ExternalBaseline(_MIIC_SETUP, _MIIC, inputs),
    }
    task = "`child`, `alarm` and `insurance`"
    yield Benchmark(task, lambda: list(map(ncd.learn_dag, frames)), baselines, format_errors)


def _make_non_gaussian_benchmark(variable_count, table_count):
    cases = [
        table_cases.simulate_kind("uniform", seed, variable_count)
        for seed in range(100, 100 + table_count)
    ]
    tables = [frame.to_numpy() for _, frame in cases]

    def format_directions(results):
        pairs = list(zip(cases, map(nx.DiGraph, results), strict=True))
        right_count = sum(len(truth.edges & dag.edges) for (truth, _), dag in pairs)
        wrong_count = sum(len(dag.edges) for _, dag in pairs) - right_count
        return f"{right_count} arrows right, {wrong_count} wrong"

    return Benchmark(
        f"uniform noise, p = {variable_count} ({table_count})",
        lambda: [ncd.learn_dag(rows, noise="non_gaussian") for rows in tables],
        {"DirectLiNGAM": ExternalBaseline("import lingam", _DIRECT_LINGAM, {"tables": tables})},
        format_directions,
    )


def bench_non_gaussian():
    yield _make_non_gaussian_benchmark(12, 5)
    yield _make_non_gaussian_benchmark(30, 2)


def bench_large():
    truth, frame = table_cases.simulate_categories(1, 100, 100_000, degree=2, numeric_fraction=0.5)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    yield Benchmark(
        "100 mixed columns, 100,000 rows, 10% missing",
        partial(ncd.learn_dag, frame),
        accuracy=lambda dag: f"{count_skeleton_errors(truth, dag)} skeleton errors",
    )
