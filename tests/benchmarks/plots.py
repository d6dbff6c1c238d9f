"""The time to draw a figure and save it as PNG."""

import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import scipy.sparse as sp

import nx_community_dag as ncd

from .harness import measure, print_header, print_row

mpl.use("agg")


def print_timing(plot, description, *arguments):
    def draw_and_save():
        figure = plot(*arguments).figure
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    _, seconds, peak = measure(draw_and_save)
    print_row(f"`{plot.__name__}`", description, f"{seconds:.2g}", f"{peak:.0f}")


def make_planted_graph(node_count, block_count=20, mean_degree=20, mixing=0.3):
    """Return a graph with equal blocks, and two levels: the blocks and groups of four."""
    rng, size = np.random.default_rng(0), node_count // block_count
    sources, others = rng.integers(node_count, size=(2, node_count * mean_degree // 2))
    targets = np.where(
        rng.random(len(others)) < mixing, others, sources // size * size + others % size
    )
    matrix = sp.coo_array((np.ones(len(sources)), (sources, targets)), (node_count, node_count))
    levels = [
        np.arange(node_count).reshape(k, -1).tolist() for k in (block_count, block_count // 4)
    ]
    return ncd.from_scipy_sparse_array((matrix + matrix.T) > 0), levels


def bench_communities(node_counts=(1000, 100_000)):
    ncd.plot_communities(nx.karate_club_graph(), "club")  # loads Matplotlib and the kernel
    print_header("plot", "input", "seconds", "peak MB")
    for node_count in node_counts:
        compact, levels = make_planted_graph(node_count)
        for G in (compact, compact.to_networkx()):
            size = f"{type(G).__name__}, {node_count:,} nodes, {G.number_of_edges():,} edges"
            print_timing(ncd.plot_communities, size, G, levels[0])
            print_timing(ncd.plot_blocks, size, G, levels[0])
            print_timing(ncd.plot_hierarchy, size, G, levels)


def bench_dags(node_counts=(10, 100, 1000, 10_000)):
    ncd.plot_dag(ncd.random_dag(3, seed=0))  # loads Matplotlib
    print_header("plot", "input", "seconds", "peak MB")
    for node_count in node_counts:
        dag = ncd.random_dag(node_count, seed=0)
        for plot in (ncd.plot_dag, ncd.plot_weights):
            print_timing(plot, f"{node_count:,} nodes, {dag.number_of_edges():,} edges", dag)
