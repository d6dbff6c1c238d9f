"""How NetworkX finds, chooses and documents the backend."""

import copy
import inspect
import os
import pickle
import pydoc
import subprocess
import sys

import networkx as nx
import pytest

import nx_community_dag as ncd
from nx_community_dag.backend import community, interface
from nx_community_dag.backend.info import SUPPORTED_FUNCTIONS

from .cases import (
    PARTITIONERS,
    find_communities,
    get_parameters,
    is_supported,
    run_backend,
    run_networkx,
    to_frozensets,
)

HALVES = [set(range(5)), set(range(5, 10))]


def test_networkxs_own_suite_passes(tmp_path):
    settings = {"NETWORKX_TEST_BACKEND": "community_dag", "NETWORKX_FALLBACK_TO_NX": "True"}
    command = [sys.executable, "-m", "pytest", "-q", "--doctest-modules", "--pyargs"]
    command += ["networkx.algorithms.community", "networkx.algorithms.bipartite.community"]
    command += ["networkx.algorithms.bipartite.tests.test_community"]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "xfailed" in run.stdout  # the backend was in use
    assert len(interface._EXPECTED_FAILURES) <= 4


@pytest.mark.parametrize("name", SUPPORTED_FUNCTIONS)
def test_signatures_match_networkx(name):
    actual = inspect.signature(getattr(community, name)).parameters
    expected = [
        parameter
        for parameter in get_parameters(name).values()
        if parameter.name not in ("backend", "backend_kwargs")
    ]
    if SUPPORTED_FUNCTIONS[name].has_progress:
        expected.append(inspect.Parameter("progress", inspect.Parameter.KEYWORD_ONLY, default=None))
    assert [
        parameter.replace(annotation=parameter.empty) for parameter in actual.values()
    ] == expected


@pytest.mark.parametrize("name", SUPPORTED_FUNCTIONS)
def test_help_shows_the_backend_and_its_differences(name):
    text = pydoc.render_doc(interface.get_networkx_function(name))
    assert "community_dag : " in text
    assert all(line in text for line in SUPPORTED_FUNCTIONS[name].docs.splitlines())


def test_networkx_alone_imports_no_numerical_library_even_for_a_declined_call():
    script = """
import sys, networkx as nx
assert nx.config.backend_priority.algos == ["community_dag"]
nx.community.louvain_communities(nx.path_graph(3))
print(*{"numba", "pytest", "scipy", "sklearn"} & sys.modules.keys())
"""
    settings = os.environ | {"NETWORKX_BACKEND_PRIORITY": "community_dag"}
    assert not subprocess.check_output([sys.executable, "-c", script], env=settings).strip()


@pytest.fixture
def dispatched_names(monkeypatch):
    """With the backend first in priority, the names of the calls that reach it."""
    names, dispatch_call = [], interface._dispatch_call

    def record_call(name, *args, **kwargs):
        names.append(name)
        return dispatch_call(name, *args, **kwargs)

    monkeypatch.setattr(interface, "_dispatch_call", record_call)
    with nx.config.backend_priority(algos=["community_dag"]):
        yield names


def run_by_priority(name, G, **options):
    return getattr(nx.community, name)(G=G, **options)


@pytest.mark.parametrize("name", PARTITIONERS)
def test_priority_dispatches_large_graphs_and_declines_tiny_or_empty_ones(name, dispatched_names):
    assert find_communities(name, nx.path_graph(2), run_by_priority) == [{0, 1}]
    assert not dispatched_names
    assert len(find_communities(name, nx.empty_graph(1000), run_by_priority)) == 1000
    assert not dispatched_names
    assert len(find_communities(name, nx.ring_of_cliques(200, 5), run_by_priority)) > 1
    assert dispatched_names == [name]


def test_priority_ignores_other_functions(dispatched_names):
    assert nx.shortest_path_length(nx.path_graph(2000), 0, 5) == 5
    assert not dispatched_names


@pytest.mark.parametrize("name", PARTITIONERS)
@pytest.mark.parametrize("G", [nx.karate_club_graph(), nx.gn_graph(50, seed=0)], ids=str)
def test_a_compact_graph_needs_no_backend_argument(name, G):
    if is_supported(name, G):
        assert find_communities(name, ncd.from_networkx(G), run_by_priority) == find_communities(
            name, G
        )
    else:
        with pytest.raises(nx.NetworkXNotImplemented):
            find_communities(name, ncd.from_networkx(G), run_by_priority)


def test_an_unknown_attribute_raises_attribute_error():
    assert not hasattr(interface.backend, "community_dag_unknown_function")
    assert not hasattr(interface.backend, "shortest_path")


def test_progress_is_accepted_by_priority_on_a_small_graph(dispatched_names, capsys):
    nx.community.edge_betweenness_partition(nx.path_graph(4), 2, progress=True)
    assert dispatched_names == ["edge_betweenness_partition"]
    assert "edge removal" in capsys.readouterr().err


def test_a_compact_graph_gets_networkxs_defaults():
    G = nx.karate_club_graph()
    compact = ncd.from_networkx(G)
    assert nx.community.leiden_communities(compact, seed=0) == run_backend(
        "leiden_communities", G, seed=0
    )


def test_a_compact_graph_falls_back_to_networkx_on_request():
    compact = ncd.from_networkx(nx.path_graph(4))
    with pytest.raises(NotImplementedError, match="shortest_path_length"):
        nx.shortest_path_length(compact, 0, 3)
    with nx.config(fallback_to_nx=True):
        assert nx.shortest_path_length(compact, 0, 3) == 3


EDITS = {
    "item": lambda G: G[4][5].__setitem__("weight", 50),
    "edge view": lambda G: G.edges[4, 5].update(weight=50),
    "helper": lambda G: nx.set_edge_attributes(G, {(4, 5): 50}, "weight"),
    "new edge": lambda G: G.add_edge(0, 9, weight=50),
    "removed edge": lambda G: G.remove_edge(4, 5),
}
ACCESSORS = {
    "graph": lambda G: (G, G),
    "view": lambda G: (G, G.subgraph(range(10))),
    "deep copy": lambda G: (copy.deepcopy(G),) * 2,
    "pickle": lambda G: (pickle.loads(pickle.dumps(G)),) * 2,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("accessor", ACCESSORS)
def test_a_second_call_sees_an_edit_without_a_warning(edit, accessor):
    G = nx.barbell_graph(5, 0)
    before = run_backend("modularity", G, HALVES)
    edited, accessed = ACCESSORS[accessor](G)
    assert run_backend("modularity", accessed, HALVES) == before
    EDITS[edit](edited)
    assert run_backend("modularity", accessed, HALVES) == pytest.approx(
        run_networkx("modularity", accessed, HALVES)
    )
    assert run_backend("modularity", accessed, HALVES) != before


@pytest.mark.parametrize("weights", [(None, "weight", None), ("weight", None, "weight")])
def test_weighted_and_unweighted_calls_in_any_order(weights):
    G = nx.cycle_graph(10)
    nx.set_edge_attributes(G, {(4, 5): 9, (0, 9): 9}, "weight")
    for weight in weights:
        expected = run_networkx("modularity", G, HALVES, weight)
        assert run_backend("modularity", G, HALVES, weight) == pytest.approx(expected)


def test_a_corrected_weight_is_read_and_nothing_stays_on_the_graph():
    G = nx.barbell_graph(5, 0)
    G[4][5]["weight"] = -1
    assert run_backend("modularity", G, HALVES) == run_networkx("modularity", G, HALVES)
    G[4][5]["weight"] = 1
    assert to_frozensets(find_communities("leiden_communities", G)) == to_frozensets(HALVES)
    assert "community_dag" not in G.__networkx_cache__["backends"]
