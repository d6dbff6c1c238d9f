import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import nx_community_dag as ncd
from nx_community_dag.graph.layout import COMMUNITY_COLORS, compute_node_styles

from .artists import find_overlaps, get_collection, get_legend_texts, get_texts, to_hex_colors

BARBELL, HALVES = nx.barbell_graph(3, 0), [{0, 1, 2}, {3, 4, 5}]


def plot_one_level(G, communities, **options):
    return ncd.plot_hierarchy(G, [communities], **options)


COMMUNITY_PLOTS = [ncd.plot_blocks, ncd.plot_communities, plot_one_level]


def get_fills_by_x(ax):
    nodes = get_collection(ax, PathCollection)
    return to_hex_colors(nodes.get_facecolor()[np.argsort(nodes.get_offsets()[:, 0])])


def plot_in_a_row(communities, G=BARBELL, **options):
    return ncd.plot_communities(G, communities, pos={node: (node, 0) for node in G}, **options)


def make_nested_blocks():
    """Return a graph of 8 shuffled blocks, in which blocks of equal parity are related."""
    indices = np.arange(8)
    rates = np.where((indices[:, None] - indices) % 2, 0.002, 0.04) + 0.4 * np.eye(8)
    G = nx.stochastic_block_model([25] * 8, rates, seed=0)
    return G, G.graph["partition"]


def test_a_random_partition_is_mixed_and_the_planted_one_is_not():
    G, planted = make_nested_blocks()
    shuffled = list(np.random.default_rng(0).permutation(200).reshape(8, 25))
    agreements, offsets = [], []
    for communities in (planted, shuffled):
        ax = ncd.plot_communities(G, communities)
        nodes = get_collection(ax, PathCollection)
        offsets.append(nodes.get_offsets())
        nearest = KDTree(offsets[-1]).query(offsets[-1], 2)[1][:, 1]
        colors = np.array(to_hex_colors(nodes.get_facecolor()))
        agreements.append(np.mean(colors == colors[nearest]))
        coverage = nx.community.partition_quality(G, list(map(set, communities)))[0]
        assert (
            ax.get_xlabel() == f"{coverage:.0%} of edges are within communities (12% if shuffled)"
        )
        assert len(ax.texts) == (8 if communities is planted else 0)
    assert agreements[0] > 0.9
    assert agreements[1] < 0.25
    assert np.array_equal(*offsets)


def test_node_styles_match_the_plot_and_no_nodes_or_labels_overlap():
    G = nx.les_miserables_graph()
    communities = nx.community.louvain_communities(G, seed=0)
    ax = ncd.plot_communities(G, communities)
    nodes = get_collection(ax, PathCollection)
    drawn = zip(*nodes.get_offsets().T.tolist(), to_hex_colors(nodes.get_facecolor()), strict=True)
    assert set(drawn) == set(compute_node_styles(G, communities).values())
    assert len(get_collection(ax, LineCollection).get_segments()) == G.number_of_edges()
    assert len(ax.texts) >= 0.9 * len(G)
    assert not find_overlaps(ax.texts)
    points = ax.transData.transform(nodes.get_offsets()) * 72 / ax.figure.dpi
    assert pdist(points).min() > np.sqrt(nodes.get_sizes().max())


def test_twenty_communities_have_distinct_colors():
    assert len(COMMUNITY_COLORS) == 20
    assert pdist(to_rgba_array(COMMUNITY_COLORS)).min() > 0.2
    fills = get_fills_by_x(plot_in_a_row([{node} for node in range(20)], nx.path_graph(20)))
    assert fills == list(COMMUNITY_COLORS)


@pytest.mark.parametrize(
    "communities",
    [[{5}, set(), {0, 1, 2, 3, 4}], {5: 0} | dict.fromkeys(range(5), 2)],
    ids=["sets", "labels"],
)
def test_color_follows_the_index_in_an_aligned_partition(communities):
    ax = plot_in_a_row(communities)
    assert get_fills_by_x(ax) == [COMMUNITY_COLORS[2]] * 5 + [COMMUNITY_COLORS[0]]
    assert get_legend_texts(ax) == ["0: 1 node", "2: 5 nodes"]


def test_labelled_input_is_matched_by_label():
    communities = pd.Series(list("bbbaaa"), index=[5, 4, 3, 2, 1, 0])
    confidence = pd.Series([0.0, 1, 1, 1, 1, 1], index=[5, 4, 3, 2, 1, 0])
    ax = plot_in_a_row(
        communities,
        names={"b": "right"},
        colors={"a": "red"},
        confidence=confidence,
        labels={4: "x"},
    )
    assert get_fills_by_x(ax) == ["#FF0000"] * 3 + [COMMUNITY_COLORS[1]] * 2 + ["#FFFFFF"]
    assert get_legend_texts(ax)[:2] == ["a: 3 nodes", "right: 3 nodes"]
    assert get_texts(ax.texts) == ["x"]


def test_confidence_takes_the_probability_of_the_own_community():
    ax = plot_in_a_row(HALVES, colors=["k", "k"], confidence=dict.fromkeys(BARBELL, (0.8, 0.2)))
    assert get_fills_by_x(ax) == ["#333333"] * 3 + ["#CCCCCC"] * 3


def test_negative_edges_are_dashed_and_arrowheads_are_at_targets():
    G = nx.DiGraph([(0, 1, {"weight": 2}), (2, 1, {"weight": -1})])
    ax = plot_in_a_row([{0, 1}, {2}], G)
    positive, negative = (each for each in ax.collections if type(each) is LineCollection)
    assert positive.get_segments()[0].tolist() == [[0, 0], [1, 0]]
    assert negative.get_segments()[0].tolist() == [[2, 0], [1, 0]]
    assert negative.get_linestyle()[0][1] is not None
    tips = [path.vertices[0, 0] for path in get_collection(ax, PolyCollection).get_paths()]
    assert tips == pytest.approx([1, 1], abs=0.1)


def test_many_communities_and_edges_are_truncated_with_a_note():
    G = nx.ring_of_cliques(30, 40)
    ax = ncd.plot_communities(G, [range(start, start + 40) for start in range(0, 1200, 40)])
    assert get_legend_texts(ax)[-1] == "and 10 more"
    assert ax.get_xlabel().endswith("20,000 of 23,430 edges drawn")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"names": "ab"}, TypeError, "names must be a list"),
        ({"names": {"a", "b"}}, TypeError, "order of names"),
        ({"names": ["a"]}, ValueError, "1 items for 2"),
        ({"names": {2: "a"}}, ValueError, "keys 2"),
        ({"colors": ["red", "bleu"]}, ValueError, "'bleu'"),
        ({"pos": np.zeros((6, 2))}, TypeError, "pos must be a mapping"),
        ({"pos": {0: (0, 0)}}, ValueError, "nodes 1, 2"),
        ({"pos": dict.fromkeys(BARBELL, (0, np.nan))}, ValueError, "finite"),
        ({"pos": dict.fromkeys(BARBELL, ("1", "2"))}, ValueError, "finite"),
        ({"confidence": dict.fromkeys(BARBELL, 90)}, ValueError, "from 0 to 1"),
        ({"confidence": dict.fromkeys(BARBELL, (0.2, 0.3, 0.5))}, ValueError, "2 of them"),
        ({"confidence": "confidense"}, ValueError, "'confidense'"),
        ({"labels": {"0": "a"}}, ValueError, "keys of labels"),
        ({"weight": "wieght"}, ValueError, "'wieght'"),
    ],
)
def test_invalid_options_are_rejected_before_a_figure_exists(options, error, message):
    with pytest.raises(error, match=message):
        ncd.plot_communities(BARBELL, HALVES, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("plot", COMMUNITY_PLOTS)
def test_invalid_partitions_are_rejected(plot):
    with pytest.raises(nx.community.quality.NotAPartition, match="node 2"):
        plot(nx.path_graph(3), [{0, 1}])
    with pytest.raises(ValueError, match="no nodes"):
        plot(nx.Graph(), [])


def test_blocks_are_sorted_by_degree_with_sources_in_rows():
    G = nx.DiGraph([("c", "b", {"weight": 2}), ("c", "a", {"weight": -3})])
    ax = ncd.plot_blocks(G, [{"a"}, set(), {"b", "c"}])
    assert ax.images[0].get_array().filled(0).tolist() == [[0, 2, -3], [0, 0, 0], [0, 0, 0]]
    assert get_texts(ax.get_xticklabels()) == ["2", "0"]
    lightness = ax.images[0].to_rgba(np.array([-3, -0.1, 0.1, 3]))[:, :3] @ (0.3, 0.59, 0.11)
    assert lightness[:2].min() > lightness[2:].max()


def test_related_blocks_are_adjacent():
    G, blocks = make_nested_blocks()
    parities = [int(text) % 2 for text in get_texts(ncd.plot_blocks(G, blocks).get_yticklabels())]
    assert parities in ([0] * 4 + [1] * 4, [1] * 4 + [0] * 4)


def test_blocks_of_a_large_graph_show_densities():
    G = ncd.dcsbm_graph([1200, 800], [[0.02, 0.002], [0.002, 0.05]], seed=0)
    cells = ncd.plot_blocks(G, "block").images[0].get_array().filled(0)
    assert cells.shape == (250, 250)
    means = [cells[:150, :150].mean(), cells[:150, 150:].mean(), cells[150:, 150:].mean()]
    assert means == pytest.approx([0.02, 0.002, 0.05], rel=0.1)


def test_a_bipartite_graph_is_rectangular():
    edges = [(0, 5), (0, 6), (1, 2), (1, 3), (1, 4)]
    G = nx.empty_graph(7)
    G.add_edges_from(edges)
    one_sided, two_sided = [{2, 3, 4}, {0}, {5, 6}, {1}], [{1, 2, 3, 4}, {0, 5, 6}]

    def get_shape(graph, communities):
        cells = ncd.plot_blocks(graph, communities).images[0].get_array()
        assert cells.sum() == graph.number_of_edges() * (
            2 if cells.shape == (7, 7) and not graph.is_directed() else 1
        )
        return cells.shape

    assert get_shape(ncd.from_networkx(G), one_sided) == (2, 5)
    assert get_shape(G, two_sided) == (7, 7)
    assert get_shape(nx.DiGraph(edges).reverse(), one_sided) == (5, 2)
    assert get_shape(G.to_directed(), one_sided) == (7, 7)
    nx.set_node_attributes(G, {node: int(node < 2) for node in G}, "bipartite")
    assert get_shape(G, two_sided) == (5, 2)
    G.add_edge(0, 1)
    assert get_shape(G, two_sided) == (7, 7)


def test_long_block_names_do_not_overlap():
    G = nx.path_graph(300)
    blocks = np.split(np.arange(300), np.arange(2, 17) ** 2)
    ax = ncd.plot_blocks(G, blocks, names=[f"the community number {i}" for i in range(16)])
    assert not find_overlaps(ax.get_xticklabels())
    assert not find_overlaps(ax.get_yticklabels())


def test_hierarchy_has_contiguous_blocks_and_curves_that_join_the_nodes():
    G = nx.karate_club_graph()
    levels = list(nx.community.louvain_partitions(G, seed=0))
    ax = ncd.plot_hierarchy(G, iter(levels), labels={node: f"n{node}" for node in G})
    directions = {
        int(text.get_text()[1:]): np.sign(complex(*text.get_position()))
        for text in ax.texts
        if text.get_text().startswith("n")
    }
    order = sorted(G, key=lambda node: np.angle(directions[node] * 1j))
    for community in itertools.chain(*levels):
        is_member = np.isin(order, list(community))
        assert np.count_nonzero(is_member != np.roll(is_member, 1)) == 2

    def find_node(point):
        (node,) = (v for v in G if abs(directions[v] - complex(*point)) < 1e-9)
        return node

    curves = np.reshape(ax.collections[0].get_segments(), (G.number_of_edges(), -1, 2))
    ends = {frozenset([find_node(curve[0]), find_node(curve[-1])]) for curve in curves}
    assert ends == set(map(frozenset, G.edges))


def test_edges_between_two_blocks_are_bundled():
    G = nx.complete_bipartite_graph(8, 8)
    ax = ncd.plot_hierarchy(G, ["bipartite"])
    curves = np.reshape(ax.collections[0].get_segments(), (64, -1, 2))
    middles, chord_middles = curves[:, curves.shape[1] // 2], (curves[:, 0] + curves[:, -1]) / 2
    assert pdist(middles).max() < 0.25 * pdist(chord_middles).max()


def test_hierarchy_colors_the_finest_level_of_at_most_twenty_communities():
    G = nx.path_graph(48)
    levels = [np.arange(48).reshape(count, -1) for count in (24, 12, 3, 1)]
    assert len(get_legend_texts(ncd.plot_hierarchy(G, levels))) == 12
    assert len(get_legend_texts(ncd.plot_hierarchy(G, levels[::3]))) == 21
    ax = ncd.plot_hierarchy(G, levels, level=2, names=list("abc"))
    assert get_legend_texts(ax) == ["a: 16 nodes", "b: 16 nodes", "c: 16 nodes"]


@pytest.mark.parametrize(
    ("levels", "options", "error", "message"),
    [
        ([[set(BARBELL)], HALVES], {}, ValueError, r"nodes 0 and 3 .* levels\[0\]"),
        (HALVES, {}, TypeError, r"pass \[communities\]"),
        ("block", {}, TypeError, r"pass \[communities\]"),
        ([], {}, ValueError, "at least one"),
        ([HALVES], {"level": 1}, ValueError, "level must be"),
    ],
)
def test_invalid_levels_are_rejected(levels, options, error, message):
    with pytest.raises(error, match=message):
        ncd.plot_hierarchy(BARBELL, levels, **options)


def test_hierarchy_labels_all_of_150_nodes_within_the_axes():
    G = nx.path_graph([f"a rather long name {i}" for i in range(150)])
    ax = ncd.plot_hierarchy(G, [np.reshape(list(G), (10, -1)).tolist()])
    ax.figure.draw_without_rendering()
    assert set(get_texts(ax.texts)) >= set(G)
    limits = ax.get_window_extent().padded(2)
    assert all(limits.count_contains(t.get_window_extent().corners()) == 4 for t in ax.texts)
