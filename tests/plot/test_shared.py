"""Behaviour that all plots share."""

import io
import subprocess
import sys

import matplotlib.pyplot as plt
import networkx as nx
import pytest
from matplotlib.text import Text

import nx_community_dag as ncd

from .artists import get_texts

WITHOUT_MATPLOTLIB = """
import sys
sys.modules["matplotlib"] = None
import networkx as nx, nx_community_dag as ncd
from nx_community_dag.graph.layout import compute_node_styles

G = nx.DiGraph([(0, 1)])
print(compute_node_styles(G, [{0}, {1}])[1][2])
for name, *arguments in [
    ("blocks", [{0, 1}]), ("communities", [{0, 1}]), ("hierarchy", [[{0, 1}]]),
    ("dag",), ("weights",), ("residuals", None), ("selection",),
]:
    try:
        getattr(ncd, f"plot_{name}")(G, *arguments)
    except ImportError as error:
        print(error)
"""


def test_without_matplotlib_the_layout_works_and_each_plot_names_the_extra():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_MATPLOTLIB], text=True)
    assert output.startswith("#E69F00\n")
    assert output.count("pip install 'nx-community-dag[plot]'") == 7


def test_user_text_is_not_parsed_as_math():
    names = [r"$\bad{$", "$ in, $ out", "_hidden"]
    dag, singletons = nx.path_graph(names, nx.DiGraph), [{name} for name in names]
    nx.set_edge_attributes(dag, 1.0, "weight")
    for result in (
        ncd.plot_communities(dag, singletons, names=names),
        ncd.plot_blocks(dag, singletons, names=names),
        ncd.plot_hierarchy(dag, [singletons], names=names),
        ncd.plot_dag(dag, edge_labels=dict.fromkeys(dag.edges, names[0])),
        ncd.plot_weights(dag),
        ncd.plot_residuals(dag, ncd.sample_dag(dag, 50, seed=0)),
    ):
        result.figure.savefig(io.BytesIO(), format="svg")
        texts = result.figure.findobj(Text)
        assert set(get_texts(texts)) >= set(names)
        assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())


def test_plots_draw_on_the_given_axes():
    dag = ncd.random_dag(6, seed=0)
    figure, axes = plt.subplots(2, 5, figsize=(18, 8))
    for plot, arguments, ax in [
        (ncd.plot_blocks, [[set(dag)]], axes[0, 0]),
        (ncd.plot_communities, [[set(dag)]], axes[0, 1]),
        (ncd.plot_hierarchy, [[[set(dag)]]], axes[0, 2]),
        (ncd.plot_dag, [], axes[0, 3]),
        (ncd.plot_weights, [], axes[0, 4]),
    ]:
        assert plot(dag, *arguments, ax=ax) is ax
        with pytest.raises(TypeError, match="ax must be one"):
            plot(dag, *arguments, ax=axes)
    data = ncd.sample_dag(dag, 50, seed=0)
    assert ncd.plot_residuals(dag, data, ax=axes[1, :2]) is figure
    assert ncd.plot_residuals(dag, data, ax=axes[1, 2]) is figure
    assert [ax.get_xlabel() for ax in figure.axes].count("normal quantile") == 2
    assert plt.get_fignums() == [figure.number]
