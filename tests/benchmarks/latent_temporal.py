"""`learn_pag` against causal-learn's FCI, and `learn_lagged_dag` against tigramite's PCMCI+."""

from collections import Counter

import networkx as nx
import numpy as np

import nx_community_dag as ncd
from tests.dag.latent_temporal_cases import (
    NULL_KINDS,
    build_lagged_system,
    build_mag,
    get_marks,
    has_false_null_edge,
    list_significant_pairs,
    simulate_hidden_causes,
)

from .harness import Benchmark, ExternalBaseline, print_header, print_row

PAG_SEED, LAG_SEED = 2000, 1000  # lower seeds were used in development
_FCI_SETUP = """
import numpy as np
from causallearn.search.ConstraintBased.FCI import fci
tables = [(list(table), np.array(list(table.values())).T) for table in tables]
MARKS = {-1: "tail", 1: "arrow", 2: "circle"}
def result():
    return [
        {(names[u], names[v]): MARKS[matrix[v, u]] for v, u in np.argwhere(matrix).tolist()}
        for (names, _), matrix in zip(tables, matrices)
    ]
"""
_FCI = "matrices = [fci(rows, alpha=0.01, show_progress=False)[0].graph for _, rows in tables]"
_PCMCI_SETUP = """
import numpy as np
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI
searches = [PCMCI(DataFrame(np.array(rows)), ParCorr()) for rows in tables]
def result():
    return [
        {
            ((u, lag), (v, 0)): graph[u, v, lag] == "-->"
            for u, v, lag in np.argwhere((graph != "") & (graph != "<--")).tolist()
        }
        for graph in graphs
    ]
"""
_PCMCI = "graphs = [s.run_pcmciplus(tau_max=2, pc_alpha=0.01)['graph'] for s in searches]"


def _count_marks(dag, hidden, marks):
    true_marks, counts = build_mag(dag, hidden), Counter()
    for (u, v), mark in marks.items():
        counts["true" if (u, v) in true_marks else "false"] += 0.5
        if mark == "arrow":
            counts["wrong arrowheads" if nx.has_path(dag, v, u) else "right arrowheads"] += 1
        if (marks[v, u], mark) == ("tail", "arrow"):
            counts["ancestral" if nx.has_path(dag, u, v) else "not ancestral"] += 1
    return counts


def _format_counts(counts, run_count):
    directed_count = counts["ancestral"] + counts["not ancestral"]
    arrowhead_count = counts["right arrowheads"] + counts["wrong arrowheads"]
    return (
        f"{counts['ancestral'] / run_count:.1f} ancestral directed edges "
        f"({counts['ancestral'] / max(directed_count, 1):.0%}); "
        f"{counts['right arrowheads'] / max(arrowhead_count, 1):.0%} of arrowheads right; "
        f"{counts['true'] / run_count:.1f} true and "
        f"{counts['false'] / run_count:.1f} false adjacencies"
    )


def _compare_with_fci(weights, run_count):
    seeds = range(PAG_SEED, PAG_SEED + run_count)
    cases = [simulate_hidden_causes(seed, weights=weights) for seed in seeds]
    tables = [{name: column.tolist() for name, column in data.items()} for *_, data in cases]

    def format_accuracy(results):
        counts = (
            _count_marks(*case[:2], marks) for case, marks in zip(cases, results, strict=True)
        )
        return _format_counts(sum(counts, Counter()), run_count)

    return Benchmark(
        f"4 of 30 hidden, weights {weights[0]} to {weights[1]} ({run_count})",
        lambda: [get_marks(ncd.learn_pag(data)) for *_, data in cases],
        {"causal-learn FCI": ExternalBaseline(_FCI_SETUP, _FCI, {"tables": tables})},
        format_accuracy,
    )


def bench_pag():
    for weights in (0.7, 1.0), (0.3, 0.9):
        yield _compare_with_fci(weights, 20)


def bench_pag_level():
    print_header("data", "runs", "with a significant false edge", "marks")
    for task, run_count, options in (
        ("Gaussian, weights 0.7 to 1", 100, {}),
        ("Gaussian, weights 0.3 to 0.9", 100, {"weights": (0.3, 0.9)}),
        ("exponential noise", 20, {"weights": (0.3, 0.9), "noise": "exponential"}),
    ):
        counts = Counter()
        for seed in range(PAG_SEED, PAG_SEED + run_count):
            dag, hidden, data = simulate_hidden_causes(seed, **options)
            pag = ncd.learn_pag(data)
            counts += _count_marks(dag, hidden, get_marks(pag))
            true_pairs = set(map(frozenset, build_mag(dag, hidden)))
            counts["failures"] += bool(list_significant_pairs(pag) - true_pairs)
        failure_rate = f"{counts['failures'] / run_count:.1%}"
        print_row(task, run_count, failure_rate, _format_counts(counts, run_count))


def _compare_with_pcmci(p, run_count):
    seeds = range(LAG_SEED, LAG_SEED + run_count)
    systems = {seed: build_lagged_system(p, seed) for seed in seeds}
    tables = [
        np.column_stack(list(ncd.sample_dag(dag, 1000, seed=seed).values()))
        for seed, dag in systems.items()
    ]

    def format_accuracy(results):
        counts = np.zeros(3)
        for dag, edges in zip(systems.values(), results, strict=True):
            expected, actual = set(map(frozenset, dag.edges)), set(map(frozenset, edges))
            reversed_count = sum(
                dag.has_edge(v, u) for (u, v), oriented in edges.items() if oriented
            )
            counts += len(actual - expected), len(expected - actual), reversed_count
        return "{:.1f} false, {:.1f} missed, {:.1f} reversed".format(*counts / run_count)

    inputs = {"tables": [rows.tolist() for rows in tables]}
    return Benchmark(
        f"{p} series, 1,000 rows, 2 lags ({run_count})",
        lambda: [nx.get_edge_attributes(ncd.learn_lagged_dag(t, 2), "oriented") for t in tables],
        {"tigramite PCMCI+": ExternalBaseline(_PCMCI_SETUP, _PCMCI, inputs)},
        format_accuracy,
    )


def bench_lags():
    yield _compare_with_pcmci(12, 8)
    yield _compare_with_pcmci(30, 3)


def bench_lags_large():
    """PCMCI+ takes minutes here."""
    yield _compare_with_pcmci(100, 1)


def bench_lags_level():
    print_header("data", "runs", "with a significant false edge", "true edges significant")
    seeds = range(LAG_SEED, LAG_SEED + 100)
    for task, true_lag in (
        ("12 series, 2 lags", 2),
        ("the same, with effects at lags 3 and 4", 4),
    ):
        failures, powers = [], []
        for seed in seeds:
            system = build_lagged_system(12, seed, true_lag)
            dag = ncd.learn_lagged_dag(ncd.sample_dag(system, 1000, seed=seed), 2)
            expected = {frozenset(edge) for edge in system.edges if edge[0][1] <= 2}
            failures.append(bool(list_significant_pairs(dag) - expected))
            powers.append(len(list_significant_pairs(dag) & expected) / len(expected))
        print_row(task, len(seeds), f"{np.mean(failures):.0%}", f"{np.mean(powers):.0%}")


def bench_lags_null():
    print_header("6 unrelated series, 500 rows", "runs", "with a significant false edge")
    seeds = range(LAG_SEED, LAG_SEED + 100)
    for kind in NULL_KINDS:
        print_row(kind, len(seeds), f"{np.mean([has_false_null_edge(kind, s) for s in seeds]):.0%}")
