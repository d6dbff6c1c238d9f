"""The block-model methods: accuracy, and in the parts named `speed_*`, time.

BLOCKS_SCALE=0.02 shrinks the large inputs of the speed parts, for a quick trial. `speed_graph_tool`
needs NCD_GRAPH_TOOL_PYTHON to name an interpreter that has graph-tool, from conda-forge.
"""

import os
import random
import warnings
from collections import Counter
from functools import partial

import igraph
import networkit
import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans, SpectralClustering, SpectralCoclustering
from sklearn.metrics import adjusted_mutual_info_score
lazy import leidenalg

import nx_community_dag as ncd
from nx_community_dag.graph.partition import to_labels, to_sets

from .. import datasets
from ..community.block_cases import (
    DIRECTIONS,
    BlockCase,
    add_lognormal_weights,
    add_random_directions,
    compute_ami,
    count_errors,
    count_errors_from_truth,
    load_informed_graph,
    measure_calibration,
    sample_bipartite,
    sample_block_model,
    sample_layers,
    sample_planted_partition,
    sample_signed,
    sample_weakly_weighted,
)
from .harness import Benchmark, ExternalBaseline, print_header, print_row

SCALE = float(os.environ.get("BLOCKS_SCALE", 1))
LFR_KINDS = [(1000, 0.6, 10, 50), (1000, 0.6, 20, 100), (5000, 0.7, 10, 50), (5000, 0.7, 20, 100)]
LABELLED = [
    *("polblogs", "football", "dolphins", "polbooks", "ukfaculty", "adjnoun", "email_eu_core"),
    *("cora", "wiki", "school_day1", "as_internet"),
    *("polblogs_directed", "ukfaculty_directed", "email_eu_core_directed"),
]


def run_score_plus(A, k, seed):
    """Jin, Ke and Luo's SCORE+, with both of its constants at 0.1."""
    degrees = A.sum(axis=1)
    scale = sp.diags_array((degrees + 0.1 * degrees.max()) ** -0.5)
    start = np.random.default_rng(seed).random(len(degrees))
    values, vectors = eigsh(scale @ A @ scale, k + 1, v0=start)
    order = np.argsort(-np.abs(values))
    values, vectors = values[order], vectors[:, order]
    count = k + (1 - abs(values[k] / values[k - 1]) <= 0.1)
    points = (vectors * values)[:, :count]
    # The first eigenvector is zero outside one component. Nodes there are left at the origin.
    first = np.where(np.abs(points[:, :1]) > 1e-12, points[:, :1], np.inf)
    limit = np.log(len(degrees))
    ratios = np.clip(points[:, 1:] / first, -limit, limit)
    return KMeans(k, n_init=10 if k < 100 else 1, random_state=seed).fit_predict(ratios)


def run_scikit_learn(A, k, seed=0):
    A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)
    options = {"eigen_solver": "lobpcg", "assign_labels": "cluster_qr", "random_state": seed}
    with warnings.catch_warnings(action="ignore"):
        return SpectralClustering(k, affinity="precomputed", **options).fit_predict(A)


def run_leiden(A, k, seed):
    """Modularity, iterated until stable. It is not told `k`."""
    edges = sp.triu(A).tocoo()
    igraph.set_random_number_generator(random.Random(seed))
    graph = igraph.Graph(A.shape[0], np.column_stack([edges.row, edges.col]))
    return np.array(graph.community_leiden("modularity", edges.data, n_iterations=-1).membership)


def bench_labelled():
    """Means over five seeds. The baselines get the weights, with the two directions added up."""
    baselines = {"SCORE+": run_score_plus, "scikit-learn": run_scikit_learn, "Leiden": run_leiden}
    print_header("graph", "nodes", "k", "ours", *baselines)
    table = []
    for name in LABELLED:
        G, truth = datasets.load_labelled_graph(name)
        nodes, k = list(G), len(truth)
        index = {node: position for position, node in enumerate(nodes)}
        A = nx.to_scipy_sparse_array(G, dtype=float)
        A = A + A.T if G.is_directed() else A
        seeds = range(5 if k < 100 else 1)
        runs = [[to_labels(index, ncd.sbm_communities(G, k, seed=s))[0] for s in seeds]]
        runs += [[baseline(A, k, s) for s in seeds] for baseline in baselines.values()]
        known = to_labels(index, truth)[0]
        ami = [np.mean([adjusted_mutual_info_score(known, z) for z in run]) for run in runs]
        error_counts = [
            np.mean([count_errors(truth, to_sets(nodes, z)) for z in run]) for run in runs
        ]
        print_row(
            name, len(G), k, *(f"{a:.3f} ({w:.0f})" for a, w in zip(ami, error_counts, strict=True))
        )
        table.append(ami)
    print_row("mean", "", "", *(f"{a:.3f}" for a in np.mean(table, axis=0)))


def bench_unknown_k():
    """Means over five seeds, with the number of communities in brackets."""
    print_header("graph", "labelled groups", "ours", "Leiden")
    table = []
    for name in [*LABELLED, "bipartite_cstr"]:
        G, truth = datasets.load_labelled_graph(name)
        nodes, A = list(G), nx.to_scipy_sparse_array(G, dtype=float)
        A = A + A.T if G.is_directed() else A
        runs = [[ncd.sbm_communities(G, seed=seed) for seed in range(5)]]
        runs.append([to_sets(nodes, run_leiden(A, None, seed)) for seed in range(5)])
        table.append([np.mean([compute_ami(nodes, truth, c) for c in run]) for run in runs])
        counts = [np.mean(list(map(len, run))) for run in runs]
        print_row(
            name,
            len(truth),
            *(f"{a:.3f} ({c:.0f})" for a, c in zip(table[-1], counts, strict=True)),
        )
    print_row("mean", "", *(f"{a:.3f}" for a in np.mean(table, axis=0)))


def run_signed_spectral(G, k, seed):
    """k-means on the leading eigenvectors of the signed adjacency, scaled by absolute degrees."""
    A = nx.to_numpy_array(G)
    degrees = np.abs(A).sum(axis=1)
    vectors = np.linalg.eigh(A / np.sqrt(np.outer(degrees, degrees)))[1][:, -k:]
    return to_sets(list(G), KMeans(k, n_init=10, random_state=seed).fit_predict(vectors))


def run_coclustering(G, k, seed):
    rows, columns = map(sorted, nx.bipartite.sets(G))
    model = SpectralCoclustering(k, random_state=seed)
    model.fit(nx.bipartite.biadjacency_matrix(G, rows, columns).toarray())
    return to_sets(rows + columns, np.r_[model.row_labels_, model.column_labels_])


def bench_edge_information():
    """Adjusted mutual information on real graphs, as means over ten seeds."""
    print_header("graph", "k", "with k", "without k", "baseline, with k", "baseline")
    for name, baseline_name, baseline in [
        ("signed_sampson", "signed spectral clustering", run_signed_spectral),
        ("signed_stocks_2008", "signed spectral clustering", run_signed_spectral),
        ("multilayer_aucs", "summed layers", ncd.sbm_communities),
        ("multilayer_lazega", "summed layers", ncd.sbm_communities),
        ("multilayer_school", "summed layers", ncd.sbm_communities),
        ("bipartite_cstr", "`SpectralCoclustering`", run_coclustering),
    ]:
        G, truth, options = load_informed_graph(name)
        k = (len(truth),) * 2 if name.startswith("bipartite") else len(truth)
        fits = [partial(ncd.sbm_communities, G, count, **options) for count in (k, None)]
        runs = [[fit(seed=s) for s in range(20, 30)] for fit in fits]
        runs.append([baseline(G, len(truth), seed=s) for s in range(20, 30)])
        scores = [f"{np.mean([compute_ami(G, truth, c) for c in run]):.3f}" for run in runs]
        scores[1] += f" ({np.mean(list(map(len, runs[1]))):.0f})"
        print_row(name, k, *scores, baseline_name)
    print_header("day", "that day alone", "both days, on the same nodes")
    G, truth, options = load_informed_graph("multilayer_school")
    joint = [ncd.sbm_communities(G, len(truth), seed=s, **options) for s in range(20, 30)]
    for day in ("day1", "day2"):
        H = nx.Graph([edge for edge in G.edges(data=True) if edge[2]["layer"] == day])
        present = [group & set(H) for group in truth]
        alone = [ncd.sbm_communities(H, len(truth), seed=s) for s in range(20, 30)]
        scores = [np.mean([compute_ami(G, present, c) for c in run]) for run in (alone, joint)]
        print_row(day, *(f"{score:.3f}" for score in scores))


def bench_edge_simulations():
    """Error rates, as means over five graphs. "Without" omits the option, or has one integer k."""

    def sample_signs(*arguments):
        case = sample_signed(*arguments)
        unsigned = case._replace(matrix=case.matrix.maximum(0)).graph
        return case.graph, case.truth, len(case.truth), {"signed": True}, unsigned

    def sample_contrasts(*arguments):
        G, truth = sample_layers(*arguments)
        return G, truth, 2, {"layer": "layer"}, G

    def sample_sides(rates, seed):
        G, truth = sample_bipartite(600, 900, rates, 30, seed)
        return G, truth, np.shape(rates), {}, G

    print_header("graph", "with k", "without k", "without the option")
    for name, sample in {
        "3 blocks, 10% of the signs wrong": partial(sample_signs, 2000, 3, 14, 0.1),
        "2 opposed layers": partial(sample_contrasts, 3000, [0.3, -0.3], 10),
        "30 opposed layers": partial(sample_contrasts, 1000, [0.5, -0.5] * 15, 1),
        "1 informative layer of 4": partial(sample_contrasts, 1000, [0.7, 0, 0, 0], 8),
        "3 by 2 blocks": partial(sample_sides, [[1, 6], [6, 1], [6, 6]]),
    }.items():
        error_rates = []
        for seed in range(20, 25):
            G, truth, k, options, plain = sample(seed)
            results = [ncd.sbm_communities(G, count, seed=seed, **options) for count in (k, None)]
            results.append(ncd.sbm_communities(plain, len(truth), seed=seed))
            error_rates.append([count_errors(truth, result) / len(G) for result in results])
        print_row(name, *(f"{rate:.3f}" for rate in np.mean(error_rates, axis=0)))


def sample_lfr(node_count, mixing, min_size, max_size, seed):
    networkit.setNumberOfThreads(1)
    networkit.setSeed(seed, False)
    generator = networkit.generators.LFRGenerator(node_count)
    generator.generatePowerlawDegreeSequence(20, 50, -2)
    generator.generatePowerlawCommunitySizeSequence(min_size, max_size, -1)
    generator.setMu(mixing)
    generator.run()
    edges = np.array(list(generator.getGraph().iterEdges()))
    A = sp.csr_array((np.ones(len(edges)), edges.T), shape=(node_count, node_count))
    return BlockCase(A + A.T, np.array(generator.getPartition().getVector()))


def run_infomap(A, k, seed):
    igraph.set_random_number_generator(random.Random(seed))
    return np.array(build_igraph(A).community_infomap(trials=1).membership)


def build_igraph(A):
    return igraph.Graph(A.shape[0], np.column_stack(sp.triu(A).tocoo().coords))


def bench_lfr():
    """Adjusted mutual information without `k`, as means over five graphs."""
    print_header("nodes", "mixing", "sizes", "ours", "Leiden", "Infomap")
    for n, mixing, *sizes in LFR_KINDS:
        scores = []
        for seed in range(100, 105):
            case, nodes = sample_lfr(n, mixing, *sizes, seed), range(n)
            results = [ncd.sbm_communities(case.graph, seed=seed)]
            results += [
                to_sets(nodes, run(case.matrix, None, seed)) for run in (run_leiden, run_infomap)
            ]
            scores.append([compute_ami(nodes, case.truth, result) for result in results])
        print_row(
            f"{n:,}", mixing, "{} to {}".format(*sizes), *(f"{s:.3f}" for s in np.mean(scores, 0))
        )


def bench_collapse():
    """Fits with `k` given, of 125 graphs a row, against belief propagation from the truth.

    A fit has collapsed if a block has under a fifth of its true size.
    """
    print_header("blocks", "collapsed", "errors", "from the truth")
    kinds = {
        "assortative": (lambda k: 1 + (1.5 * k + 1) * np.eye(k), False),
        "disassortative": (lambda k: 1.05 - np.eye(min(k, 3)), False),
        "bipartite": (lambda k: np.kron([[0, 1], [1, 0]], 1 + 2 * k * np.eye(k // 2 + 1)), False),
        "directed": (lambda k: 1 + 2 * k * np.roll(np.eye(k), 1, axis=1), True),
    }
    for name, (build_rates, directed) in kinds.items():
        totals = np.zeros(3, int)
        for seed in range(1000, 1125):
            rng = np.random.default_rng(seed)
            rates, n = build_rates(int(rng.integers(2, 6))), int(rng.integers(200, 800))
            degree, k = rng.uniform(10, 20) / (1 + directed), len(rates)
            case = sample_block_model(
                n, rates, degree, seed, heavy_tailed=seed % 2, directed=directed
            )
            result = ncd.sbm_communities(case.graph, k, seed=seed)
            errors = count_errors(case.truth, result), count_errors_from_truth(case)
            totals += [5 * k * len(result[-1]) < n, *errors]
        print_row(name, *totals)


def bench_brier():
    """The mean squared error of each node's confidence, with `k` given, over two seeds."""
    print_header("graph", "Brier score", "mean confidence", "correct")
    table = []
    for name in [name for name in LABELLED if name != "as_internet"]:
        G, truth = datasets.load_labelled_graph(name)
        true_labels, runs = ncd.get_labels(truth), []
        for seed in (10, 11):
            result = ncd.align_communities(truth, ncd.sbm_communities(G, len(truth), seed=seed))
            nodes = ncd.annotate_communities(G, result).nodes
            runs += [(nodes[v]["confidence"], nodes[v]["community"] == true_labels[v]) for v in G]
        confidence, correct = np.transpose(runs)
        table.append([np.mean((confidence - correct) ** 2), confidence.mean(), correct.mean()])
        print_row(name, *(f"{value:.3f}" for value in table[-1]))
    print_row("mean", *(f"{value:.3f}" for value in np.mean(table, axis=0)))


def bench_polblogs():
    G, truth = datasets.load_labelled_graph("polblogs")
    G = ncd.from_networkx(G)

    def run_self_cross(G, k, **options):
        return ncd.cross_cluster(G, ncd.spectral_communities(G, k, **options))

    print_header("method", "splitSpectral", "regularization=None", "default")
    for name, reference, method in [
        ("spectral", 437, partial(ncd.spectral_communities, degree_corrected=False)),
        ("spherical spectral", 64, ncd.spectral_communities),
        ("2 folds", "105 (88 to 124)", partial(ncd.cross_communities, folds=2)),
        ("10 folds", "66 (62 to 71)", ncd.cross_communities),
        ("self-cross", 59, run_self_cross),
    ]:
        cells = []
        for regularization in (None, "auto"):
            fit = partial(method, G, 2, regularization=regularization)
            error_counts = [count_errors(truth, fit(seed=seed)) for seed in range(20)]
            spread = (
                f" ({min(error_counts)} to {max(error_counts)})" if np.ptp(error_counts) else ""
            )
            cells.append(f"{np.mean(error_counts):.0f}{spread}")
        print_row(name, reference, *cells)


def bench_simulations():
    """Error rates, as means over three graphs."""
    print_header("nodes", "k", "mean degree", "between", "spectral", "ours", "from the truth")
    for n, k, degree, between in [
        (100_000, 10, 20, 0.4),
        (100_000, 4, 6, 0.25),
        (30_000, 30, 20, 0.5),
        (20_000, 3, 10, 0.95),
    ]:
        error_counts = np.zeros(3)
        for seed in range(3):
            case = sample_planted_partition(n, k, degree, between, seed)
            methods = (ncd.spectral_communities, ncd.sbm_communities)
            error_counts[:2] += [
                count_errors(case.truth, fit(case.graph, k, seed=seed)) for fit in methods
            ]
            error_counts[2] += count_errors_from_truth(case)
        print_row(f"{n:,}", k, degree, between, *(f"{w / (3 * n):.4f}" for w in error_counts))


def bench_threshold():
    """Error rates near the detectability threshold, with and without weights or directions."""
    print_header(
        "nodes", "unweighted", "random directions", "random weights", "informative weights"
    )
    kinds = [(2, 6, 0.26), (2, 6, 0.76), (3, 12, 0.42), (2, 12, 0.32), (4, 14, 0.48)]
    for n in (60, 150, 400, 2000):
        error_counts = np.zeros(4)
        for seed, (k, degree, between) in enumerate(kinds * 8):
            rng = np.random.default_rng(seed)
            unweighted = sample_planted_partition(
                n, k, degree, between, seed, heavy_tailed=bool(seed % 2)
            )
            cases = [unweighted, add_random_directions(unweighted, rng)]
            cases += [add_lognormal_weights(unweighted, shift, rng) for shift in (0, 0.5)]
            error_counts += [
                count_errors(c.truth, ncd.sbm_communities(c.graph, k, seed=seed)) for c in cases
            ]
        print_row(f"{n:,}", *(f"{w / (40 * n):.3f}" for w in error_counts))


def bench_number():
    """How often each method finds `k`, in 10 graphs a row. Isolated nodes are removed."""
    methods = ("description_length", "bethe_hessian", "cv")
    print_header("nodes", "k", "mean degree", "between", "degrees", *methods)
    for n, k, degree, between, heavy_tailed in [
        (2000, 1, 10, 0, False),
        (2000, 1, 10, 0, True),
        (2000, 2, 15, 0.2, True),
        (2000, 5, 20, 0.3, True),
        (3000, 12, 25, 0.3, True),
        (2000, 3, 20, 0.95, True),
        (2000, 4, 6, 0.2, True),
        (150, 3, 12, 0.15, False),
        (45, 3, 8, 0.1, False),
    ]:
        correct = Counter()
        for seed in range(10):
            G = sample_planted_partition(
                n, k, degree, between, seed, heavy_tailed=heavy_tailed
            ).graph
            G = nx.k_core(G.to_networkx(), 1)
            for method in methods:
                correct[method] += ncd.estimate_num_communities(G, method=method, seed=seed) == k
        tails = "heavy-tailed" if heavy_tailed else "even"
        print_row(f"{n:,}", k, degree, between, tails, *(correct[method] for method in methods))
    print_header("graph", "labelled groups", *methods)
    for name in LABELLED[:10]:
        G, truth = datasets.load_labelled_graph(name)
        result = (ncd.estimate_num_communities(G, method=method, seed=0) for method in methods)
        print_row(name, len(truth), *result)


def bench_fit():
    """Rejections at the 5% level in 200 graphs a row."""
    columns = ("true blocks", "fitted blocks", "one block too few")
    print_header("nodes", "k", "mean degree", "degrees", *columns)
    for n, k, degree, between, heavy_tailed in [
        (2000, 3, 20, 0.25, True),
        (2000, 6, 30, 0.3, True),
        (2000, 3, 20, 0.95, True),
        (2000, 3, 8, 0.2, True),
        (300, 3, 30, 0.2, False),
        (90, 3, 12, 0.15, False),
    ]:
        rejected = np.zeros(3)
        for seed in range(200):
            case = sample_planted_partition(n, k, degree, between, seed, heavy_tailed=heavy_tailed)
            G = case.graph
            fits = [ncd.sbm_communities(G, count, seed=seed) for count in (k, k - 1)]
            tests = (ncd.block_model_test(G, blocks, seed=seed) for blocks in (case.truth, *fits))
            rejected += [test.pvalue < 0.05 for test in tests]
        kind = ("heavy-tailed" if heavy_tailed else "even") + (", disassortative" * (between > 0.9))
        print_row(f"{n:,}", k, degree, kind, *(f"{r / 200:.1%}" for r in rejected))


def bench_calibration():
    """The fraction of nodes that are correct (and their number), by their highest probability."""
    bins = [(0.5, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1)]
    print_header("graph", *(f"{low} to {high}" for low, high in bins))
    simulated = {
        "simulated, 2 blocks": sample_planted_partition(20_000, 2, 6, 0.2, 0),
        "simulated, 5 blocks": sample_planted_partition(20_000, 5, 10, 0.4, 0),
        "simulated, disassortative": sample_planted_partition(20_000, 3, 10, 0.95, 0),
        "simulated, directed": sample_block_model(20_000, DIRECTIONS["cycle"], 4, 0, directed=True),
        "simulated, weighted": sample_weakly_weighted(20_000, 0),
    }
    cases = {name: (case.graph, case.truth) for name, case in simulated.items()}
    cases |= {
        name: datasets.load_labelled_graph(name) for name in ("polblogs", "cora", "email_eu_core")
    }
    for name, (G, truth) in cases.items():
        top, correct = measure_calibration(G, truth, ncd.sbm_communities(G, len(truth), seed=0))
        groups = [correct[(low < top) & (top <= high)] for low, high in bins]
        print_row(name, *(f"{g.mean():.1%} ({len(g):,})" if len(g) else "" for g in groups))


def _sample_large(n, k, degree=20):
    return sample_planted_partition(max(int(n * SCALE), 100 * k), k, degree, 0.4, 0)


def _format_size(case):
    return f"{len(case.labels):,} nodes, {case.matrix.nnz // 2:,} edges, k = {len(case.truth)}"


def _format_error_rate(truth, result):
    result = result if isinstance(result, list) else to_sets(range(len(result)), np.array(result))
    return f"{1 - ncd.partition_accuracy(truth, result):.2%} errors"


def _from_array(A, k):
    return ncd.sbm_communities(ncd.from_scipy_sparse_array(A), k, seed=0)


def _build_array_benchmark(case, baseline=True, name="array"):
    A, k = case.matrix, len(case.truth)
    baselines = {"scikit-learn": partial(run_scikit_learn, A, k)} if baseline else {}
    accuracy = partial(_format_error_rate, case.truth)
    return Benchmark(
        f"{name}, {_format_size(case)}", partial(_from_array, A, k), baselines, accuracy
    )


def _build_graph_benchmark(task, G, truth):
    def baseline():
        return to_sets(list(G), run_scikit_learn(nx.to_scipy_sparse_array(G), len(truth)))

    ours = partial(ncd.sbm_communities, G, len(truth), seed=0)
    return Benchmark(task, ours, {"scikit-learn": baseline}, partial(_format_error_rate, truth))


def _sample_many_blocks(node_count, k):
    """Sample equal blocks of mean degree 20, with 30% of the edges drawn without regard to them."""
    size, k = node_count // k, max(int(k * SCALE), 2)
    rng, n = np.random.default_rng(0), size * k
    labels, sources = rng.permutation(n) % k, rng.integers(n, size=10 * n)
    members = np.argsort(labels).reshape(k, size)
    inner = members[labels[sources], rng.integers(size, size=10 * n)]
    targets = np.where(rng.random(10 * n) < 0.3, rng.integers(n, size=10 * n), inner)
    A = sp.csr_array((sources != targets, (sources, targets)), shape=(n, n))
    return BlockCase((A + A.T).astype(float), labels)


def _build_unknown_k_benchmark(case, baselines):
    ours, accuracy = (
        partial(ncd.sbm_communities, case.graph, seed=0),
        partial(_format_error_rate, case.truth),
    )
    return Benchmark(f"CompactGraph, k unknown, {_format_size(case)}", ours, baselines, accuracy)


def bench_speed_unknown_k():
    def run_igraph(graph, iteration_count):
        return np.array(
            graph.community_leiden("modularity", n_iterations=iteration_count).membership
        )

    for n, k in [(20_000, 100), (50_000, 500), (100_000, 2500)]:
        case = _sample_many_blocks(n, k)
        graph = build_igraph(case.matrix)
        baselines = {
            "igraph Leiden, 2 iterations": partial(run_igraph, graph, 2),
            "igraph Leiden, until stable": partial(run_igraph, graph, -1),
        }
        yield _build_unknown_k_benchmark(case, baselines)
    grid = ncd.from_networkx(nx.grid_2d_graph(100, 100))
    ours = partial(ncd.sbm_communities, grid, seed=0)
    yield Benchmark(
        "100 by 100 grid, k unknown", ours, accuracy=lambda result: f"k = {len(result)}"
    )


def _build_leidenalg_baseline(table, node_count, column):
    """Optimise the modularity of each value of `column` jointly. Negative edges count against."""
    groups = dict(iter(table.groupby(column)))
    graphs = [igraph.Graph(node_count, g[["source", "target"]].to_numpy()) for g in groups.values()]
    layer_weights = list(groups) if column == "sign" else [1] * len(groups)

    def run_leidenalg():
        partitions = list(map(leidenalg.ModularityVertexPartition, graphs))
        optimiser = leidenalg.Optimiser()
        optimiser.set_rng_seed(0)
        optimiser.optimise_partition_multiplex(partitions, layer_weights, n_iterations=2)
        return np.array(partitions[0].membership)

    return run_leidenalg


def _build_option_benchmark(column):
    """A million edges in 8 blocks, with a `column` of signs or of layers."""
    case, rng = _sample_large(100_000, 8), np.random.default_rng(0)
    source, target = sp.triu(case.matrix).tocoo().coords
    is_positive = (case.labels[source] == case.labels[target]) != (rng.random(len(source)) < 0.1)
    table = pd.DataFrame({"source": source, "target": target, "sign": 2 * is_positive - 1})
    table["layer"] = rng.integers(3, size=len(table))
    options = {"signed": True} if column == "sign" else {"layer": column}
    G = ncd.from_edge_table(table, weight="sign" if column == "sign" else None, **options)
    baselines = {"plain fit": partial(ncd.sbm_communities, case.graph, seed=0)}
    baselines["leidenalg"] = _build_leidenalg_baseline(table, len(case.labels), column)
    ours = partial(ncd.sbm_communities, G, seed=0, **options)
    task = f"{column}s, k unknown, {_format_size(case)}"
    return Benchmark(task, ours, baselines, partial(_format_error_rate, case.truth))


def bench_speed_signed():
    yield _build_option_benchmark("sign")


def bench_speed_layers():
    yield _build_option_benchmark("layer")


def bench_speed_sides():
    n = max(int(50_000 * SCALE), 800)
    G, truth = sample_bipartite(n, n, 1 + 12 * np.eye(8), 20, 0)
    plain = partial(ncd.sbm_communities, _sample_large(100_000, 8).graph, 8, seed=0)
    yield Benchmark(
        f"k=(8, 8), {len(G):,} nodes, {G.number_of_edges():,} edges",
        partial(ncd.sbm_communities, G, (8, 8), seed=0),
        {"plain fit of as many edges, k = 8": plain},
        lambda result: _format_error_rate(truth, result) if len(result) == 16 else "",
    )


def bench_speed_graph_tool():
    setup = "import graph_tool.all as gt\ngt.seed_rng(1)\ng = gt.Graph(edges, directed=False)"
    statement = "state = gt.minimize_blockmodel_dl(g, state=gt.PPBlockState)"
    setup += "\nresult = lambda: tuple(map(int, state.get_blocks().a))"
    for case in (sample_lfr(*LFR_KINDS[3], seed=0), _sample_many_blocks(20_000, 100)):
        edges = np.column_stack(sp.triu(case.matrix).tocoo().coords).tolist()
        baseline = ExternalBaseline(setup, statement, {"edges": edges}, "NCD_GRAPH_TOOL_PYTHON")
        yield _build_unknown_k_benchmark(case, {"graph-tool": baseline})


def bench_speed_labelled():
    for name in ("football", "polblogs", "cora"):
        G, truth = datasets.load_labelled_graph(name)
        A = nx.to_scipy_sparse_array(G, dtype=float)
        index = {node: position for position, node in enumerate(G)}
        yield _build_array_benchmark(BlockCase(A, to_labels(index, truth)[0]), name=name)


def bench_speed_annotate():
    case = _sample_large(100_000, 8)
    G = case.graph.to_networkx()
    baselines = {
        "community_probabilities": partial(ncd.community_probabilities, G, case.truth),
        "copy=True": partial(ncd.annotate_communities, G, case.truth),
    }
    ours = partial(ncd.annotate_communities, G, case.truth, copy=False)
    yield Benchmark(f"annotate_communities, copy=False, {_format_size(case)}", ours, baselines)


def bench_speed_array():
    yield _build_array_benchmark(_sample_large(100_000, 8))
    yield _build_array_benchmark(_sample_large(60_000, 30))


def bench_speed_million():
    """Also the memory for ten million edges."""
    yield _build_array_benchmark(_sample_large(1_000_000, 8))


def bench_speed_graph():
    case = _sample_large(100_000, 8)
    weights = np.random.default_rng(0).lognormal(0, 0.5, case.matrix.nnz // 2).tolist()
    for name in (int, str):
        G = nx.empty_graph(map(name, range(len(case.labels))))
        nodes, edges = list(G), sp.triu(case.matrix).tocoo()
        G.add_edges_from((nodes[u], nodes[v]) for u, v in zip(*edges.coords, strict=True))
        truth, task = (
            to_sets(nodes, case.labels),
            f"nx.Graph, {name.__name__} nodes, {_format_size(case)}",
        )
        yield _build_graph_benchmark(task, G, truth)
        nx.set_edge_attributes(G, dict(zip(G.edges, weights, strict=True)), "weight")
        yield _build_graph_benchmark(f"weighted {task}", G, truth)
    G = nx.karate_club_graph()
    clubs = nx.utils.groups(dict(G.nodes(data="club")))
    yield _build_graph_benchmark("nx.Graph, karate club", G, list(clubs.values()))


def bench_speed_scaling():
    for n in (10_000, 100_000, 1_000_000):
        yield _build_array_benchmark(_sample_large(n, 8), baseline=False)


def bench_speed_directed():
    for n in (300, max(int(100_000 * SCALE), 600)):
        case = sample_block_model(n, DIRECTIONS["cycle"], 10, 0, directed=True)
        task = f"directed CompactGraph, {n:,} nodes, {case.matrix.nnz:,} edges, k = 3"
        ours = partial(ncd.sbm_communities, case.graph, 3, seed=0)
        yield Benchmark(task, ours, accuracy=partial(_format_error_rate, case.truth))


def bench_speed_threads():
    def run_on_threads(threads, call_function):
        with nx.config.backends.community_dag(n_jobs=threads):
            return call_function()

    for n in (100_000, 1_000_000):
        benchmark = _build_array_benchmark(_sample_large(n, 8), baseline=False)
        one, two = (partial(run_on_threads, threads, benchmark.ours) for threads in (1, 2))
        yield Benchmark(
            f"two threads, {benchmark.task}", two, {"one thread": one}, benchmark.accuracy
        )


def bench_speed_cross():
    case = _sample_large(100_000, 8)
    G = case.graph

    def run_ten_fits():
        return [ncd.spectral_communities(G, 8, seed=seed) for seed in range(10)][-1]

    yield Benchmark(
        f"cross_communities, 10 folds, {_format_size(case)}",
        lambda: ncd.cross_communities(G, 8, seed=0),
        {"10 spectral fits": run_ten_fits},
        partial(_format_error_rate, case.truth),
    )


def bench_speed_others():
    """Every other call, on a `CompactGraph`."""
    for case in (sample_planted_partition(200, 4, 12, 0.2, 0), _sample_large(100_000, 8)):
        G, truth, k = case.graph, case.truth, len(case.truth)
        result = ncd.sbm_communities(G, k, seed=0)
        p = np.where(np.eye(k), 0.6 * k, 0.4) * case.matrix.nnz / len(G) ** 2
        for call_function in [
            partial(ncd.sbm_communities, G, seed=0),
            partial(ncd.spectral_communities, G, k, seed=0),
            partial(ncd.cross_communities, G, k, seed=0),
            partial(ncd.cross_cluster, G, result),
            partial(ncd.estimate_num_communities, G, seed=0),
            partial(ncd.estimate_num_communities, G, method="cv", seed=0),
            partial(ncd.community_probabilities, G, result),
            partial(ncd.annotate_communities, G, result),
            partial(ncd.compute_description_length, G, result),
            partial(ncd.build_community_hierarchy, G, seed=0),
            partial(ncd.block_graph, G, result),
            partial(ncd.block_model_test, G, result, seed=0),
            partial(ncd.align_communities, truth, result),
            partial(ncd.partition_accuracy, truth, result),
            partial(ncd.dcsbm_graph, list(map(len, truth)), p, seed=0),
        ]:
            name = call_function.func.__name__.removeprefix("community_dag_")
            yield Benchmark(
                f"{name} {call_function.keywords.get('method', '')}".strip()
                + f", {_format_size(case)}",
                call_function,
            )
