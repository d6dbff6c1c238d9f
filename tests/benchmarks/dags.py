"""Speed of the DAG functions, against flopsearch, dagma and clrdag's recorded times."""

from functools import cache, partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl

import nx_community_dag as ncd
from tests import datasets
from tests.dag import models
from tests.dag.models import UNEQUAL, simulate_table

from .harness import Benchmark, ExternalBaseline, measure, print_header, print_row

# Seconds that clrdag took on two cores of another machine.
CLRDAG_SECONDS = {
    "slides": 5.3,
    "readme": 3.9,
    "random-p30": 0.69,
    "random-p50": 1.3,
    "hub-p100": 14,
    "random-p100": 15,
    "random-p250": 405,
}


def make_flopsearch_baseline(tables, restarts):
    statement = f"result = [flopsearch.flop(rows, 2.0, restarts={restarts}) for rows in tables]"
    return ExternalBaseline("import flopsearch", statement, {"tables": tables})


def make_dagma_baseline(tables):
    statement = "result = [DagmaLinear('l2').fit(rows, lambda1=0.02) for rows in tables]"
    return ExternalBaseline("from dagma.linear import DagmaLinear", statement, {"tables": tables})


BASELINES = {
    "flopsearch": partial(make_flopsearch_baseline, restarts=0),
    "flopsearch, 20 restarts": partial(make_flopsearch_baseline, restarts=20),
    "dagma": make_dagma_baseline,
}


def make_search_benchmark(task, cases, *baseline_names):
    """Each program learns all of `cases`, which are true DAGs with their rows."""
    truths, tables = map(list, zip(*cases, strict=True))

    def format_errors(results):
        counts = list(
            map(models.count_skeleton_errors, truths, map(nx.DiGraph, results), strict=True)
        )
        return f"{np.mean(counts):.1f} skeleton errors"

    return Benchmark(
        f"{task} ({len(cases)})",
        lambda: [ncd.learn_dag(rows) for rows in tables],
        {name: BASELINES[name](tables) for name in baseline_names},
        format_errors,
    )


def simulate_standardized(p, n, count, **shape):
    seeds = range(100, 100 + count)
    return [simulate_table(p, n, seed, True, **UNEQUAL, **shape) for seed in seeds]


def bench_search():
    single, restarted = "flopsearch", "flopsearch, 20 restarts"
    sachs = datasets.read_csv("tables/sachs/observational.csv")
    truth = nx.relabel_nodes(datasets.load_true_dag("sachs"), sachs.columns.get_loc)
    yield make_search_benchmark("Sachs", [(truth, sachs.to_numpy())], restarted)
    for name in ("ecoli70", "magic-niab"):
        cases = [models.sample_network(name, 1000, seed, True) for seed in range(100, 110)]
        yield make_search_benchmark(f"`{name}`", cases, restarted)
    cases = simulate_standardized(50, 1000, 4, degree=8)
    yield make_search_benchmark("p = 50, degree 8", cases, restarted)
    yield make_search_benchmark("p = 50, equal noise", [simulate_table(50, 1000, 100)], "dagma")
    cases = simulate_standardized(100, 1000, 4, degree=4)
    yield make_search_benchmark("p = 100, degree 4", cases, single, restarted)
    cases = simulate_standardized(500, 1000, 2, degree=4, kind="scale_free")
    yield make_search_benchmark("p = 500, scale-free", cases, single)
    cases = simulate_standardized(1000, 2000, 1, degree=4)
    yield make_search_benchmark("p = 1,000, degree 4", cases, single)


def bench_wide():
    ((truth, rows),) = simulate_standardized(10_000, 2000, 1)

    def format_errors(dag):
        is_graph = isinstance(dag, nx.Graph)
        return f"{models.count_skeleton_errors(truth, dag)} skeleton errors" if is_graph else ""

    def learn_on_one_thread():
        with nx.config.backends.community_dag(n_jobs=1):
            return ncd.learn_dag(rows)

    baselines = {
        "ours, one thread": learn_on_one_thread,
        "NumPy's Gram matrix alone": lambda: rows.T @ rows,
    }
    yield Benchmark("p = 10,000, n = 2,000", lambda: ncd.learn_dag(rows), baselines, format_errors)


def bench_mle():
    print_header("case", "seconds", "clrdag's over ours", "wrong entries", "clrdag's")
    for name, recorded in CLRDAG_SECONDS.items():
        data, truth, reference = models.load_reference_case(name)
        dag, seconds, _ = measure(partial(ncd.mle_dag, data, tau=0.3, mu=1, rho=1.2, center=False))
        wrong = [models.count_wrong_entries(truth, dag) for dag in (dag, reference)]
        print_row(f"`{name}`", f"{seconds:.2g}", f"{recorded / seconds:.0f}", *wrong)


def bench_calls():
    def bind_learned_dag(function):
        learn = cache(lambda truth: ncd.learn_dag(tables[truth]))
        return lambda truth, data: function(learn(truth), data)

    calls = {
        "`learn_dag`": lambda truth, data: ncd.learn_dag(data),
        "`mle_dag`": lambda truth, data: ncd.mle_dag(data),
        "`learn_pag`": lambda truth, data: ncd.learn_pag(data),
        "`learn_lagged_dag`, 1 lag": lambda truth, data: ncd.learn_lagged_dag(data, 1),
        "`fit_dag`": ncd.fit_dag,
        "`linkage_test`": lambda truth, data: ncd.linkage_test(data, list(truth.edges)[:1]),
        "`pathway_test`, 2 links": lambda truth, data: ncd.pathway_test(data, list(truth)[:3]),
        "`module_graph`, 3 modules": lambda truth, data: ncd.module_graph(
            data, [list(truth)[start::3] for start in range(3)]
        ),
        "`select_dag`": lambda truth, data: ncd.select_dag(data),
        "`edge_stability`": lambda truth, data: ncd.edge_stability(data),
        "`total_effect`": lambda truth, data: ncd.total_effect(data, *next(iter(truth.edges))),
        "`diagnose_dag`": bind_learned_dag(ncd.diagnose_dag),
        "`to_edge_table`": bind_learned_dag(lambda dag, data: ncd.to_edge_table(dag)),
        "`to_dagitty`": bind_learned_dag(lambda dag, data: ncd.to_dagitty(dag)),
        "`cpdag`": lambda truth, data: ncd.cpdag(truth),
        "`find_adjustment_set`": lambda truth, data: ncd.find_adjustment_set(
            truth, *next(iter(truth.edges))
        ),
    }
    cases = [simulate_table(p, n, 100, **UNEQUAL) for p, n in [(11, 853), (100, 1000)]]
    tables = {
        nx.relabel_nodes(truth, str): pd.DataFrame(rows).rename(columns=str)
        for truth, rows in cases
    }
    print_header("call", "p = 11, n = 853", "p = 100, n = 1,000", "in `learn_dag` calls")
    unit = None
    for name, call in calls.items():
        for case in tables.items():
            call(*case)  # loads the compiled kernels
        seconds = [measure(partial(call, *case))[1] for case in tables.items()]
        unit = unit or seconds[1]
        print_row(name, *(f"{value:.2g}" for value in seconds), f"{seconds[1] / unit:.2g}")


def bench_inputs():
    print_header("`learn_dag` from", "p = 11, n = 853", "p = 100, n = 100,000")
    arrays = [simulate_table(p, n, 100, **UNEQUAL)[1] for p, n in [(11, 853), (100, 100_000)]]
    for name, convert in {
        "an array": np.asarray,
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
        "`Moments`": lambda rows: ncd.Moments.from_chunks([rows]),
    }.items():
        runs = [measure(partial(ncd.learn_dag, convert(rows))) for rows in arrays]
        print_row(name, *(f"{seconds:.2g}" for _, seconds, _ in runs))


def bench_large():
    truth, rows = simulate_table(50, 100_000, 100)
    wide = simulate_table(1000, 1000, 100)[1]
    print_header("call", "seconds", "peak MB")
    for name, call in {
        "`learn_dag`, 100,000 rows by 50": partial(ncd.learn_dag, rows),
        "`learn_dag`, 1,000,000 rows by 50": partial(
            ncd.learn_dag, simulate_table(50, 1_000_000, 100)[1]
        ),
        "`from_chunks` and `learn_dag`, 5,000,000 rows by 50, with drawing them": lambda: (
            ncd.learn_dag(
                ncd.Moments.from_chunks(ncd.sample_dag(truth, 100_000, seed=s) for s in range(50))
            )
        ),
        "`mle_dag`, p = 1,000": partial(ncd.mle_dag, wide),
    }.items():
        _, seconds, peak = measure(call)
        print_row(name, f"{seconds:.2g}", f"{peak:.0f}")
