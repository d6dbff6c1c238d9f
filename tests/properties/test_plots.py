"""The plots and the exports, with their options combined, on small and degenerate graphs."""

import copy
import itertools
import random

import networkx as nx
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import nx_community_dag as ncd
from nx_community_dag.graph.layout import compute_node_styles

MARKS = ["tail", "arrow", "circle"]


def make_axes(rng):
    figure = Figure(figsize=rng.choice([(2, 2), (7, 5)]), dpi=30)
    FigureCanvasAgg(figure)
    return figure.add_subplot()


def sample_options(rng, **options):
    return {name: value for name, value in options.items() if rng.random() < 0.5}


def sample_positions(rng, G):
    return {node: (rng.randrange(3), rng.choice([0, 0, 1e6])) for node in G}


def make_partitioned_graph(seed):
    """Return a graph of any type, and two nested levels that can have empty communities."""
    rng = random.Random(seed)
    G = rng.choice([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])()
    nodes = [rng.choice([i, f"${i}", (i, 0)]) for i in range(rng.choice([1, 2, 3, 6, 12]))]
    G.add_nodes_from(nodes)
    weights = rng.choice([[1], [0], [0, 1e-9, 1e9], [-1, 1], [-2]])
    for _ in range(rng.randrange(3 * len(nodes))):
        G.add_edge(*rng.choices(nodes, k=2), weight=rng.choice(weights), layer=rng.choice("ab"))
    fine = [set() for _ in range(rng.randint(1, 6))]
    for node in nodes:
        rng.choice(fine).add(node)
    return G, [fine, [set().union(*pair) for pair in itertools.batched(fine, 2, strict=False)]]


def make_result_graph(seed):
    """Return a DAG, a lagged DAG, a PAG or a summary of lags, with arbitrary attributes."""
    rng, kind = random.Random(seed), ["dag", "lagged", "pag", "summary"][seed % 4]
    graph, count = nx.DiGraph(), rng.choice([1, 2, 4, 8])
    if kind == "lagged":
        graph.graph["max_lag"] = 2
    for i in rng.sample(range(count), count):
        node = (f"x{i}", rng.randrange(3)) if kind == "lagged" else rng.choice([i, f'"${i}'])
        graph.add_node(node, **sample_options(rng, tier=rng.randrange(3), collinear_group=i % 2))
    pairs = (
        itertools.product(graph, graph) if kind == "summary" else itertools.combinations(graph, 2)
    )
    for u, v in list(pairs):
        if rng.random() < 0.4:
            attributes = sample_options(
                rng,
                weight_standardized=rng.uniform(-1, 1),
                stderr=rng.random(),
                pvalue=rng.choice([0.0, 1.0]),
                partial_r2=rng.random(),
                relation=rng.choice(["linear", "nonlinear", "categorical"]),
            )
            if kind == "pag":
                attributes |= {"source_mark": rng.choice(MARKS), "target_mark": rng.choice(MARKS)}
            else:
                attributes["oriented"] = rng.random() < 0.6
            graph.add_edge(u, v, weight=rng.gauss(), **attributes)
    return graph


@pytest.mark.parametrize("seed", range(25))
def test_the_layout_is_finite_reproducible_and_separates_nodes(seed):
    G, (communities, _) = make_partitioned_graph(seed)
    styles = compute_node_styles(G, communities)
    assert list(styles) == list(G)
    assert pdist([style[:2] for style in styles.values()]).min(initial=1) > 0.85
    if seed < 5:
        assert compute_node_styles(G, communities) == styles


@pytest.mark.parametrize("seed", range(15))
def test_community_plots(seed):
    G, levels = make_partitioned_graph(seed)
    rng, original, communities = random.Random(seed), copy.deepcopy(G), levels[0]
    graph = ncd.from_networkx(G, signed=True) if seed % 3 == 0 else G
    options = sample_options(rng, names=list("$bcdef"), colors={0: "red"}, weight=None)
    labels = sample_options(rng, labels={next(iter(G)): "$"})
    extra = sample_options(rng, pos=sample_positions(rng, G), confidence=dict.fromkeys(G, 0.5))
    legend_plots = [
        ncd.plot_communities(graph, communities, ax=make_axes(rng), **options, **labels, **extra),
        ncd.plot_hierarchy(graph, levels, level=0, ax=make_axes(rng), **options, **labels),
    ]
    for ax in legend_plots:
        ax.figure.canvas.draw()
        entries = [text.get_text() for text in ax.get_legend().get_texts()]
        sizes = [int(entry.split()[1]) for entry in entries if " node" in entry]
        assert sizes == [len(community) for community in communities if community]
    ax = ncd.plot_blocks(graph, communities, ax=make_axes(rng), **options)
    ax.figure.canvas.draw()
    cells = ax.images[0].get_array().filled(0)
    total = np.abs(nx.to_numpy_array(G, weight=options.get("weight", "weight"))).sum()
    is_half = cells.shape != (len(G), len(G)) and not G.is_directed()
    assert np.abs(cells).sum() * (1 + is_half) == pytest.approx(total)
    assert nx.utils.graphs_equal(G, original)


@pytest.mark.parametrize("seed", range(16))
def test_dag_plots(seed):
    graph, rng = make_result_graph(seed), random.Random(seed)
    original, node = copy.deepcopy(graph), next(iter(graph))
    options = sample_options(
        rng,
        labels={node: rng.choice(["", "$\n$"])},
        edge_labels="weight",
        pos=sample_positions(rng, graph),
        highlight=[node],
        alpha=0.5,
    )
    ax = ncd.plot_dag(graph, ax=make_axes(rng), **options)
    ax.figure.canvas.draw()
    curves = [
        c for each in ax.collections if type(each) is LineCollection for c in each.get_paths()
    ]
    assert len(curves) == graph.number_of_edges()
    assert all(np.isfinite(curve.vertices).all() for curve in curves)
    ax = ncd.plot_weights(graph, standardized=seed % 3 > 0, ax=make_axes(rng))
    assert len(ax.collections[0].get_paths()) == graph.number_of_edges()
    assert nx.utils.graphs_equal(graph, original)


@pytest.mark.parametrize("seed", range(60))
def test_exports_agree(seed):
    graph = make_result_graph(seed)
    original = copy.deepcopy(graph)
    table, pdag, text = ncd.to_edge_table(graph), ncd.to_pdag(graph), ncd.to_dagitty(graph)
    rows = list(zip(table["source"], table["target"], table["oriented"], strict=True))
    assert sorted(map(str, graph.edges)) == sorted(str((u, v)) for u, v, _ in rows)
    assert set(pdag.edges) == set(graph.edges) | {(v, u) for u, v, oriented in rows if not oriented}
    assert len(text.splitlines()) == 2 + len(graph) + len(table)
    assert text.count(" -> ") == table["oriented"].sum()
    assert sorted(ncd.to_dagitty(pdag).splitlines()) == sorted(text.splitlines())
    assert nx.utils.graphs_equal(ncd.to_pdag(pdag), pdag)
    assert nx.utils.graphs_equal(graph, original)
