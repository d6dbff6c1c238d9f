"""NetworkX's community functions: this backend against NetworKit, igraph and NetworkX.

The accuracy column is modularity unless a part says otherwise. CALLS_SCALE=0.01 shrinks the large
inputs, for a smoke test.
"""

import math
import os
import time
from functools import partial

import igraph
import networkit as nk
import networkx as nx
import numpy as np
import scipy.sparse as sp

import nx_community_dag as ncd
from nx_community_dag.backend.info import SUPPORTED_FUNCTIONS
from nx_community_dag.graph.partition import to_sets
from nx_community_dag.runtime.parallel import get_thread_count

from .. import datasets
from ..backend.cases import (
    PARTITIONERS,
    call_function,
    find_communities,
    make_planted_graph,
    run_backend,
    run_networkx,
)
from .harness import Benchmark, print_header, print_row

SCALE = float(os.environ.get("CALLS_SCALE", 1))
GREEDY = "greedy_modularity_communities"
PROPAGATION = [name for name in PARTITIONERS if "lpa" in name or "propagation" in name]
PARALLEL = [name for name in PARTITIONERS if name != GREEDY]
nk.setNumberOfThreads(get_thread_count())


def generate_large_graphs(scale=SCALE):
    node_count, edge_count = int(100_000 * scale), int(1_000_000 * scale)
    yield "12 blocks, heavy tails", make_planted_graph(node_count, 12, edge_count, tail=2)
    yield "200 blocks", make_planted_graph(node_count, 200, edge_count)
    A = nx.to_scipy_sparse_array(datasets.load_graph("slashdot"), weight=None)
    node_count = int(A.shape[0] * min(scale, 1))
    yield "slashdot", ncd.from_scipy_sparse_array(A[:node_count, :node_count])


def to_unweighted_graph(graph):
    G = nx.empty_graph(len(graph))
    G.add_edges_from(graph.to_networkx().edges)
    return G


def generate_connected_graphs(*names):
    """Yield the largest component of each real graph, then of a simulated one, as `nx.Graph`."""
    graphs = {name: datasets.load_graph(name) for name in names}
    simulated = make_planted_graph(int(20_000 * SCALE), 10, int(200_000 * SCALE), tail=2.5)
    for label, G in (graphs | {"10 blocks": to_unweighted_graph(simulated)}).items():
        G = G.subgraph(max(nx.connected_components(G), key=len)).copy()
        yield f"{label}, {G.number_of_edges():,} edges", G


def to_baseline_graphs(graph):
    edges = sp.triu(graph.adjacency_for(None).to_scipy(), format="coo")
    endpoints = (edges.row.astype(np.uint64), edges.col.astype(np.uint64))
    return (
        nk.GraphFromCoo(endpoints, n=len(graph)),
        igraph.Graph(len(graph), np.column_stack([edges.row, edges.col])),
    )


def run_networkit(method, graph):
    return method(graph).run().getPartition().getVector()


def format_modularity(graph, result):
    """`result` is a list of sets, or a baseline's list of labels."""
    if not isinstance(result[0], set | frozenset):
        result = to_sets(list(graph), np.array(result))
    return f"{run_backend('modularity', graph, result, weight=None):.4f}"


def make_benchmark(name, label, graph, baselines):
    call = partial(find_communities, name, graph, weight=None)
    return Benchmark(f"{name}, {label}", call, baselines, partial(format_modularity, graph))


def compare_with_networkx(name, label, G, accuracy, **options):
    ours, baseline = (
        partial(find_communities, name, G, run, **options) for run in (run_backend, run_networkx)
    )
    return Benchmark(f"{name}, {label}", ours, {"NetworkX": baseline}, accuracy)


def bench_louvain():
    """From a CompactGraph. Here and in the next three, a baseline starts from its own type."""
    for label, graph in generate_large_graphs():
        plm = partial(run_networkit, nk.community.PLM, to_baseline_graphs(graph)[0])
        yield make_benchmark("louvain_communities", label, graph, {"NetworKit PLM": plm})


def bench_leiden():
    for label, graph in generate_large_graphs():
        g = to_baseline_graphs(graph)[1]
        baselines = {"igraph Leiden": lambda g=g: g.community_leiden("modularity").membership}
        yield make_benchmark("leiden_communities", label, graph, baselines)


def bench_propagation():
    for label, graph in generate_large_graphs():
        plp = partial(run_networkit, nk.community.PLP, to_baseline_graphs(graph)[0])
        for name in PROPAGATION:
            yield make_benchmark(name, label, graph, {"NetworKit PLP": plp})


def bench_greedy():
    """A fifth of the size, since igraph's time grows much faster than the graph."""
    for label, graph in generate_large_graphs(SCALE / 5):
        g = to_baseline_graphs(graph)[1]
        baselines = {"igraph": lambda g=g: g.community_fastgreedy().as_clustering().membership}
        yield make_benchmark(GREEDY, label, graph, baselines)


def bench_greedy_star():
    """A quadratic method would take 100 times as long on the larger star."""
    small, large = (ncd.from_networkx(nx.star_graph(int(n * SCALE))) for n in (20_000, 200_000))
    baselines = {"ten times the leaves": partial(find_communities, GREEDY, large)}
    yield Benchmark(
        f"star, {len(small):,} nodes", partial(find_communities, GREEDY, small), baselines
    )


def format_max_modularity(G, dendrogram):
    if isinstance(dendrogram, igraph.VertexDendrogram):
        return format_modularity(G, dendrogram.as_clustering().membership)
    return f"{max(run_backend('modularity', G, level, weight=None) for level in dendrogram):.4f}"


def bench_girvan_newman():
    """The whole dendrogram from an nx.Graph, with the modularity of its best level."""
    simulated = make_planted_graph(int(200 * SCALE) + 40, 8, int(1500 * SCALE) + 100)
    graphs = {name: datasets.load_graph(name) for name in ("dolphins", "polbooks", "football")}
    for label, G in (graphs | {"8 blocks": to_unweighted_graph(simulated)}).items():
        accuracy = partial(format_max_modularity, G)
        benchmark = compare_with_networkx("girvan_newman", label, G, accuracy)
        benchmark.baselines["igraph"] = igraph.Graph.from_networkx(G).community_edge_betweenness
        if G.number_of_edges() > 1000:  # NetworkX would take about a minute
            del benchmark.baselines["NetworkX"]
        yield benchmark


def bench_betweenness_partitions():
    G = datasets.load_graph("football")
    for name in ("edge_betweenness_partition", "edge_current_flow_betweenness_partition"):
        accuracy = partial(format_modularity, G)
        yield compare_with_networkx(name, "football", G, accuracy, number_of_sets=4)


def bench_cliques():
    """From an nx.Graph, as in the next two, with the number of communities."""
    for label, G in generate_connected_graphs("cora", "wiki"):
        for k in (3, 4):
            yield compare_with_networkx("k_clique_communities", f"{label}, k = {k}", G, len, k=k)


def bench_bisection():
    """The accuracy column is the cut size."""
    for label, G in generate_connected_graphs("cora", "polblogs", "as_internet"):
        name = "kernighan_lin_bisection"
        yield compare_with_networkx(name, label, G, lambda sides, G=G: nx.cut_size(G, *sides))


def bench_fluid():
    for label, G in generate_connected_graphs("cora", "polblogs", "as_internet"):
        yield compare_with_networkx("asyn_fluidc", label, G, partial(format_modularity, G), k=10)


def run_on_one_thread(call):
    with nx.config.backends.community_dag(n_jobs=1):
        return call()


def bench_threads():
    for label, graph in generate_large_graphs():
        for name in PARALLEL:
            benchmark = make_benchmark(name, label, graph, {})
            benchmark.baselines["one thread"] = partial(run_on_one_thread, benchmark.ours)
            yield benchmark


def bench_scaling():
    """The mean degree and the number of blocks stay fixed."""
    sizes = [int(edge_count * SCALE) for edge_count in (10**6, 10**7)]
    small, large = (make_planted_graph(size // 10, 12, size, tail=2) for size in sizes)
    for name in PARALLEL:
        ours, baseline = (partial(find_communities, name, graph) for graph in (small, large))
        yield Benchmark(f"{name}, {sizes[0]:,} edges", ours, {"ten times the edges": baseline})


def bench_from_networkx():
    """Louvain with its default arguments from an nx.Graph, including everyone's conversion."""
    for label, graph in generate_large_graphs():
        G = to_unweighted_graph(graph)
        baselines = {
            "NetworKit PLM": lambda G=G: run_networkit(nk.community.PLM, nk.nxadapter.nx2nk(G)),
            "igraph": lambda G=G: igraph.Graph.from_networkx(G).community_multilevel().membership,
            "NetworkX": partial(find_communities, "louvain_communities", G, run_networkx),
        }
        call = partial(find_communities, "louvain_communities", G)
        yield Benchmark(label, call, baselines, partial(format_modularity, graph))


def bench_small():
    """From an nx.Graph, against NetworkX."""
    graphs = {"karate": nx.karate_club_graph()}
    graphs |= {name: datasets.load_graph(name) for name in ("football", "polblogs")}
    for label, G in graphs.items():
        for name in PARTITIONERS:
            yield compare_with_networkx(name, label, G, partial(format_modularity, G), weight=None)


def bench_inputs():
    """Every function through each type of input. "ours" starts from a CompactGraph."""
    graphs = {}
    for edge_count in (2000, 200_000):
        size = max(int(edge_count * SCALE), 500)
        G = to_unweighted_graph(make_planted_graph(size // 10, 10, size))
        G = G.subgraph(max(nx.connected_components(G), key=len)).copy()
        graphs[edge_count] = ncd.from_networkx(G), G, nx.relabel_nodes(G, str)
    for name in SUPPORTED_FUNCTIONS:
        inputs = graphs[2000 if "betweenness" in name or name == "girvan_newman" else 200_000]
        ours, *calls = (partial(call_function, name, graph) for graph in inputs)
        baselines = dict(zip(["nx.Graph, int nodes", "nx.Graph, str nodes"], calls, strict=True))
        yield Benchmark(f"{name}, {inputs[0].number_of_edges():,} edges", ours, baselines)


def measure_cpu_seconds(call):
    """Return the minimum of three means, each over at least 10 ms."""
    means = []
    for _ in range(3):
        start, count = time.process_time(), 0
        while (elapsed := time.process_time() - start) < 0.01:
            call()
            count += 1
        means.append(elapsed / count)
    return min(means)


def measure_speedup(name, G):
    """Return NetworkX's CPU time over ours."""
    if name == "asyn_fluidc":
        G = nx.compose(G, nx.path_graph(G))
    baseline, ours = (partial(call_function, name, G, run) for run in (run_networkx, run_backend))
    ours()  # loads the compiled kernels
    return measure_cpu_seconds(baseline) / measure_cpu_seconds(ours)


def add_names_and_weights(G):
    nx.set_edge_attributes(G, {edge: 1 + sum(edge) % 3 for edge in G.edges}, "weight")
    return nx.relabel_nodes(G, str)


def bench_break_even():
    """The first of three consecutive sizes at which we are faster, and the speedup at the last.

    `min_nodes` in backend/info.py is based on these sizes.
    """
    families = {
        "degree 1": lambda n: nx.gnm_random_graph(n, n // 2, seed=0),
        "degree 4": lambda n: nx.gnm_random_graph(n, 2 * n, seed=0),
        "degree 4, str nodes, weights": lambda n: add_names_and_weights(families["degree 4"](n)),
        "degree 20": lambda n: nx.gnm_random_graph(n, 10 * n, seed=0),
    }
    print_header("call", *families)
    for name in SUPPORTED_FUNCTIONS:
        print_row(name, *(find_break_even(name, make_graph) for make_graph in families.values()))


def find_break_even(name, make_graph):
    faster_sizes = []
    for node_count in (math.ceil(4 * 2 ** (step / 2)) for step in range(21)):
        speedup = measure_speedup(name, make_graph(node_count))
        faster_sizes = [*faster_sizes, node_count] if speedup > 1 else []
        if len(faster_sizes) == 3:
            return f"{faster_sizes[0]} ({speedup:.1f})"
    return f"over {node_count} ({speedup:.1f})"
