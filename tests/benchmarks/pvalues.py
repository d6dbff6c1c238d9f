"""Error rates and power of the p-values, directions and intervals. NCD_RUNS sets the runs a row."""

import os
from functools import partial
from itertools import product

import joblib
import networkx as nx
import numpy as np

import nx_community_dag as ncd
from tests import datasets
from tests.dag import models
from tests.dag.effect_cases import measure_coverage
from tests.dag.models import UNEQUAL, simulate_table
from tests.dag.violations import VIOLATIONS, simulate_violation

from .harness import print_header, print_row

RUNS = int(os.environ.get("NCD_RUNS", 200))
FIRST_SEED = 1000  # the tests use lower seeds
NEARLY = {"weights": (0.3, 1), "variances": (0.9, 1.1)}


def _run_on_one_thread(run, seed):
    with nx.config.backends.community_dag(n_jobs=1):
        return run(seed)


def repeat_runs(run, runs=RUNS):
    jobs = (
        joblib.delayed(_run_on_one_thread)(run, seed)
        for seed in range(FIRST_SEED, FIRST_SEED + runs)
    )
    return np.array(joblib.Parallel(-1)(jobs))


def format_percent(fraction):
    return f"{100 * fraction:.1f}%" if np.isfinite(fraction) else ""


GRAPHS = {
    "pure noise, p = 30": partial(simulate_table, 30, 1000, degree=0),
    "Sachs columns shuffled apart": models.shuffle_sachs,
    "equal noise, p = 50": partial(simulate_table, 50, 1000),
    "equal noise, hub, p = 250, n = 200": partial(simulate_table, 250, 200, kind="hub"),
    "equal noise, scale-free, p = 100, degree 4": partial(
        simulate_table, 100, 1000, kind="scale_free", degree=4
    ),
    "equal noise, standardised, p = 50": partial(simulate_table, 50, 1000, standardise=True),
    "nearly equal noise, p = 30": partial(simulate_table, 30, 1000, **NEARLY),
    "unequal noise, p = 30": partial(simulate_table, 30, 1000, **UNEQUAL),
    "unequal noise, p = 30, degree 4": partial(simulate_table, 30, 1000, degree=4, **UNEQUAL),
    "unequal noise, scale-free, p = 100, degree 4": partial(
        simulate_table, 100, 1000, kind="scale_free", degree=4, **UNEQUAL
    ),
    "`ecoli70`": partial(models.sample_network, "ecoli70", 1000),
    "`magic-niab`": partial(models.sample_network, "magic-niab", 1000),
}


def _count_kept(truth, dag, attribute):
    """Return the numbers of true and of false edges whose `attribute` is below 0.05."""
    skeleton = truth.to_undirected(as_view=True)
    kept = [skeleton.has_edge(u, v) for u, v, value in dag.edges(data=attribute) if value < 0.05]
    return sum(kept), len(kept) - sum(kept)


def _count_marks(truth, dag):
    """Return the numbers of edges marked as oriented, and of those that are backwards."""
    marked = models.get_oriented_edges(dag)
    return len(marked), sum(truth.has_edge(v, u) for u, v in marked)


def _score_graph(simulate, options, seed):
    truth, rows = simulate(seed)
    dag = ncd.learn_dag(rows, **options)
    (true_count, false_count), by_qvalue = (
        _count_kept(truth, dag, a) for a in ("pvalue", "qvalue")
    )
    rates = [false_count > 0, by_qvalue[1] / max(sum(by_qvalue), 1)]
    counts = [true_count, by_qvalue[0], len(truth.edges), len(dag.edges)]
    return *rates, *counts, *_count_marks(truth, dag)


def bench_edges():
    print_header(
        "data",
        "runs with a false edge",
        "true edges kept",
        "`qvalue`: false discovery rate",
        "`qvalue`: true edges kept",
        "marked `oriented`",
        "of those, backwards",
    )
    cases = [(name, simulate, {}) for name, simulate in GRAPHS.items()]
    stated = '`noise="equal"`, p = 50', GRAPHS["equal noise, p = 50"], {"noise": "equal"}
    for name, simulate, options in [*cases, stated]:
        means = repeat_runs(partial(_score_graph, simulate, options)).mean(axis=0)
        error_rate, discovery_rate, kept, kept_by_q, true_count, edge_count, marked, backwards = (
            means
        )
        rates = [error_rate, np.nan, discovery_rate, np.nan, np.nan, np.nan]
        if true_count:
            rates[1], rates[3] = kept / true_count, kept_by_q / true_count
            rates[4:] = marked / edge_count, backwards / max(marked, 1e-9)
        print_row(name, *map(format_percent, rates))


def _score_violation(name, node_count, seed):
    truth, data, options = simulate_violation(name, node_count, 500, seed)
    true_count, false_count = _count_kept(truth, ncd.learn_dag(data, **options), "pvalue")
    return false_count > 0, true_count / len(truth.edges)


def bench_violations():
    titles = ["runs with a false edge", "true edges kept"]
    print_header("violation", *(f"p = {p}: {title}" for p in (12, 30) for title in titles))
    for name in VIOLATIONS:
        small = repeat_runs(partial(_score_violation, name, 12)).mean(axis=0)
        large = repeat_runs(partial(_score_violation, name, 30), RUNS // 2).mean(axis=0)
        print_row(name, *map(format_percent, [*small, *large]))


def bench_real():
    print_header("table", "true edges kept", "false edges kept", "marked", "of those, backwards")
    for name, file_name in [
        ("sachs", "observational.csv"),
        ("light_tunnel", "data.csv"),
        ("latency", "data.csv.gz"),
        ("syntren_1", "data.csv"),
    ]:
        truth = datasets.load_true_dag(name)
        dag = ncd.learn_dag(datasets.read_csv(f"tables/{name}/{file_name}"))
        true_count, false_count = _count_kept(truth, dag, "pvalue")
        kept = f"{true_count} of {len(truth.edges)}"
        print_row(f"`{name}`", kept, false_count, *_count_marks(truth, dag))
    print_header("table", "marks that agree with the tiers", "marks against them")
    for path in sorted(datasets.DATA_DIRECTORY.glob("tables/*/tiers.csv")):
        print_row(f"`{path.parent.name}`", *models.count_marks_across_tiers(path.parent.name))


def _test_absent_edges(p, n, count, shape, seed, graph=nx.DiGraph, **options):
    truth, rows = simulate_table(p, n, seed, **shape)
    return ncd.linkage_test(
        rows, graph(models.sample_absent_edges(truth, count, seed)), **options
    ).pvalue


def _test_true_edge(shape, graph, reverse, seed):
    truth, rows = simulate_table(30, 500, seed, **shape)
    edge = list(truth.edges)[seed % len(truth.edges)]
    return ncd.linkage_test(rows, graph([edge[::-1] if reverse else edge])).pvalue


def _test_path(weights, shape, seed, graph=None, **options):
    truth, path = models.add_path(models.make_model(30, seed, **shape), weights, seed)
    rows = models.sample_rows(truth, 500, seed)[1]
    return (
        ncd.linkage_test(rows, graph([path]), **options)
        if graph
        else ncd.pathway_test(rows, path, **options)
    ).pvalue


def _test_violation(name, seed):
    truth, data, options = simulate_violation(name, 12, 500, seed)
    edges = nx.Graph(models.sample_absent_edges(truth, 1, seed))
    return ncd.linkage_test(data, edges, **options).pvalue


def _test_modules(is_reversed, seed):
    """Test from the first of two modules to the second, between which three edges run."""
    rng = np.random.default_rng(seed)
    truth = nx.disjoint_union_all([models.make_model(10, seed + i, **UNEQUAL) for i in (0, 10**5)])
    truth.add_edges_from((rng.integers(10, size=(3, 2)) + np.array([0, 10])).tolist(), weight=0.5)
    drives = ncd.module_graph(ncd.sample_dag(truth, 500, seed=seed), [range(10), range(10, 20)])
    return drives.edges[(1, 0) if is_reversed else (0, 1)]["pvalue_raw"]


HYPOTHESES = {
    "one absent edge, random, p = 250, n = 200": partial(
        _test_absent_edges, 250, 200, 1, {"degree": 1}
    ),
    "one absent edge, hub, p = 250, n = 200": partial(
        _test_absent_edges, 250, 200, 1, {"kind": "hub"}
    ),
    "one absent edge, `mle_dag`, p = 50": partial(
        _test_absent_edges, 50, 500, 1, {}, learner=ncd.mle_dag
    ),
    "one absent edge, unequal noise": partial(_test_absent_edges, 30, 500, 1, UNEQUAL),
    "one absent link, undirected, unequal noise": partial(
        _test_absent_edges, 30, 500, 1, UNEQUAL, graph=nx.Graph
    ),
    "80 absent edges, p = 50": partial(_test_absent_edges, 50, 500, 80, {}),
    "80 absent edges, p = 50, unequal noise": partial(_test_absent_edges, 50, 500, 80, UNEQUAL),
    "reverse of a true edge": partial(_test_true_edge, {}, nx.DiGraph, True),
    "reverse of a true edge, unequal noise": partial(_test_true_edge, UNEQUAL, nx.DiGraph, True),
    "reverse of a true edge, nearly equal noise": partial(
        _test_true_edge, NEARLY, nx.DiGraph, True
    ),
    'path with one of three edges missing, `noise="equal"`': partial(
        _test_path, [0.8, 0, 0.8], {}, noise="equal"
    ),
    **{
        f"one absent link, p = 12, {name}": partial(_test_violation, name)
        for name in ("random-walk noise", "noise scale shared by a row", "saturating relations")
    },
    "`module_graph`, reverse of three edges, p = 20": partial(_test_modules, True),
    "`module_graph`, three edges, p = 20 (true)": partial(_test_modules, False),
    'whole path of three weights 0.8, `noise="equal"` (true)': partial(
        _test_path, [0.8] * 3, {}, noise="equal"
    ),
    "true link, undirected, unequal noise (true)": partial(
        _test_true_edge, UNEQUAL, nx.Graph, False
    ),
}


def bench_tests():
    print_header("hypothesis", "rejected at 5%", "at 1%", "smallest p-value")
    for name, run in HYPOTHESES.items():
        pvalues = repeat_runs(run)
        print_row(
            name,
            *(format_percent(np.mean(pvalues < a)) for a in (0.05, 0.01)),
            f"{pvalues.min():.0e}",
        )


def bench_power():
    weights = [0.05, 0.1, 0.15, 0.2, 0.4, 0.8]
    print_header("weight", *weights)
    for name, shape, graph in [
        ('`noise="equal"`, directed', {}, nx.DiGraph),
        ("unequal noise, directed", UNEQUAL, nx.DiGraph),
        ("unequal noise, undirected", UNEQUAL, nx.Graph),
    ]:
        test = partial(_test_path, graph=graph, noise="auto" if shape else "equal")
        runs = [repeat_runs(partial(test, [weight], shape), RUNS // 2) for weight in weights]
        print_row(name, *(format_percent(np.mean(pvalues < 0.05)) for pvalues in runs))


def _measure_coverage(shape, given, seed):
    truth, rows = simulate_table(12, 500, seed, **shape)
    effects = np.linalg.inv(np.eye(12) - nx.to_numpy_array(truth))
    pairs = list(nx.transitive_closure_dag(truth).edges)
    source, target = pairs[seed % len(pairs)]
    low, high = ncd.total_effect(rows, source, target, dag=truth if given else None).interval
    return low <= effects[source, target] <= high, not low <= 0 <= high


def bench_effects():
    print_header("graph", "covers the effect", "excludes 0")
    for name, shape, given in [
        ("given", UNEQUAL, True),
        ("learned, equal noise", {}, False),
        ("learned, unequal noise", UNEQUAL, False),
    ]:
        print_row(
            name,
            *map(format_percent, repeat_runs(partial(_measure_coverage, shape, given)).mean(0)),
        )


def _measure_confounded_coverage(effect, confounding, uses_tiers, seed):
    return measure_coverage(effect, confounding, uses_tiers, [seed])[0]


def bench_confounding():
    strengths = [0, 0.04, 0.08, 0.15, 0.8]
    print_header("effect", "tiers", *strengths)
    for effect, uses_tiers in product([0, 0.1, 0.8], [True, False]):
        runs = [
            repeat_runs(partial(_measure_confounded_coverage, effect, c, uses_tiers))
            for c in strengths
        ]
        print_row(effect, "yes" if uses_tiers else "no", *map(format_percent, np.mean(runs, 1)))
