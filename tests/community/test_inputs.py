"""What every block-model function does with degenerate, tiny and bad input."""

import copy
import json
import math
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from networkx.algorithms.community.quality import NotAPartition

import nx_community_dag as ncd

from .block_cases import add_weights, assert_partition, sample_planted_partition

FINDERS = ["sbm_communities", "spectral_communities", "cross_communities"]
DESCRIBERS = [
    "compute_description_length",
    "community_probabilities",
    "annotate_communities",
    "block_graph",
    "block_model_test",
]
WITHOUT_K = ["estimate_num_communities", "build_community_hierarchy"]
FUNCTIONS = [*FINDERS, *WITHOUT_K, "cross_cluster", *DESCRIBERS]
WEIGHTED = [name for name in FUNCTIONS if name != "block_model_test"]
SEEDED = [*FINDERS, *WITHOUT_K, "block_model_test"]


def call_function(name, G, communities=None, **options):
    """Run any function on `G`, with two blocks by default, and return something comparable."""
    nodes = list(G)
    if communities is None:
        communities = [set(nodes[: len(nodes) // 2]), set(nodes[len(nodes) // 2 :])]
    if name in SEEDED:
        options.setdefault("seed", 0)
    arguments = [len(communities)] if name in FINDERS else [communities]
    result = getattr(ncd, name)(G, *arguments[: name not in WITHOUT_K], **options)
    return copy_graph_data(result) if isinstance(result, nx.Graph) else result


def copy_graph_data(G):
    return copy.deepcopy((G.graph, dict(G.nodes(data=True)), nx.to_dict_of_dicts(G)))


@pytest.mark.parametrize("name", FINDERS)
@pytest.mark.parametrize(
    "G",
    [
        nx.graph_atlas(674),
        nx.hypercube_graph(8),
        nx.grid_2d_graph(12, 12, True),
        nx.paley_graph(13),
    ],
    ids=["atlas", "hypercube", "torus", "paley"],
)
def test_very_regular_graphs(name, G):
    options = {"folds": 5} if name == "cross_communities" else {}
    assert_partition(G, getattr(ncd, name)(G, 3, seed=0, **options), 3)


@pytest.mark.parametrize("name", FINDERS)
@pytest.mark.parametrize("size", [12, 60])
def test_separate_cliques_are_found_beside_isolated_nodes(name, size):
    G = nx.caveman_graph(4, size)
    cliques = set(map(frozenset, nx.connected_components(G)))
    G.add_nodes_from("abc")
    result = getattr(ncd, name)(G, 4, seed=0)
    assert {frozenset(community - set("abc")) for community in result} == cliques


def test_no_edges_and_no_nodes():
    assert ncd.sbm_communities(nx.empty_graph(5)) == [set(range(5))]
    G = nx.Graph()
    assert ncd.sbm_communities(G) == ncd.cross_cluster(G, []) == []
    assert [getattr(ncd, name)(G, 2) for name in FINDERS] == [[], [], []]
    assert ncd.estimate_num_communities(G) == ncd.estimate_num_communities(G, method="cv") == 0
    assert ncd.community_probabilities(G, []) == {}
    assert len(ncd.block_graph(G, [])) == len(ncd.annotate_communities(G, [])) == 0
    assert ncd.block_model_test(G, []).pvalue == 1


@pytest.mark.parametrize("name", WEIGHTED)
@pytest.mark.parametrize("bad", [-1, math.nan, math.inf, "3", None])
def test_a_bad_weight_is_named_and_can_be_ignored(name, bad):
    G = nx.barbell_graph(6, 0)
    G.edges[2, 3]["weight"] = bad
    with pytest.raises(ValueError, match=r"edge \(2, 3\).*weight=None"):
        call_function(name, G)
    ignored = call_function(name, G, weight=None)
    if name != "annotate_communities":  # its copy keeps the weight
        assert ignored == call_function(name, nx.barbell_graph(6, 0))


@pytest.mark.parametrize("name", FINDERS)
@pytest.mark.parametrize(
    ("k", "error"),
    [(0, ValueError), (-1, ValueError), (13, ValueError), (2.5, TypeError), (True, TypeError)],
)
def test_a_bad_k_is_named(name, k, error):
    with pytest.raises(error, match=r"^k must"):
        getattr(ncd, name)(nx.path_graph(12), k)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("cross_communities", "folds", 1),
        ("cross_communities", "folds", 13),
        ("cross_communities", "folds", 2.5),
        ("cross_communities", "initial", "louvain"),
        ("cross_communities", "regularization", "none"),
        ("spectral_communities", "regularization", -1),
        ("spectral_communities", "regularization", math.nan),
        ("estimate_num_communities", "method", "bic"),
        ("estimate_num_communities", "max_k", 0),
        ("sbm_communities", "seed", "one"),
        ("sbm_communities", "structure", "planted"),
        ("annotate_communities", "copy", "False"),
        *((name, "compress_weights", "no") for name in WEIGHTED if name != "block_graph"),
        *(
            (name, "degree_corrected", "False")
            for name in FUNCTIONS
            if name not in ("block_graph", "estimate_num_communities")
        ),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises((ValueError, TypeError), match=f"^{option} must"):
        call_function(name, nx.path_graph(12), **{option: value})


@pytest.mark.parametrize("name", DESCRIBERS)
@pytest.mark.parametrize(
    ("communities", "node_text"),
    [
        (["ab", "c"], "'ab'"),
        ([{"a"}, {"b"}], "'c'"),
        ([{*"ab"}, {*"bc"}], "'b'"),
        ([{*"abcd"}], "'d'"),
    ],
)
def test_communities_that_are_not_a_partition(name, communities, node_text):
    with pytest.raises(NotAPartition, match=node_text):
        call_function(name, nx.path_graph("abc"), communities)


@pytest.mark.parametrize("name", FINDERS)
@pytest.mark.parametrize(("n", "k"), [(5000, 2001), (1_000_000, 201)])
def test_too_many_blocks_are_rejected(name, n, k):
    G = ncd.from_scipy_sparse_array(sp.csr_array((n, n)))
    with pytest.raises(ValueError, match=f"limit for {n:,} nodes is {k - 1:,}"):
        getattr(ncd, name)(G, k, **({"structure": "general"} if name == "sbm_communities" else {}))


def test_too_many_communities_are_rejected():
    with pytest.raises(ValueError, match="at most 2,000 blocks"):
        ncd.cross_cluster(nx.path_graph(2001), [{node} for node in range(2001)])


def test_edge_types_lower_the_limit_of_the_general_model():
    G = nx.path_graph(1500)
    G.edges[0, 1]["weight"] = 2
    with pytest.raises(ValueError, match="at most 1,414"):
        ncd.sbm_communities(G, 1450, structure="general")


def sample_weighted_graph(n=150):
    rng = np.random.default_rng(0)
    case = add_weights(
        sample_planted_partition(n, 2, 8, 0.2, 0), lambda inside: rng.poisson(2 + 2 * inside) + 1
    )
    return nx.from_scipy_sparse_array(case.matrix), case.truth


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_backend_keyword_and_a_compact_graph_change_nothing_nor_is_the_input_changed(name):
    G, truth = sample_weighted_graph()
    G.add_edge(0, 0, weight=2.0)
    before = copy_graph_data(G), copy.deepcopy(truth)
    result = call_function(name, G, truth)
    assert call_function(name, G, truth, backend="community_dag") == result
    compact = ncd.from_networkx(G)
    assert call_function(name, compact, truth) == result
    assert (copy_graph_data(G), truth) == before
    assert nx.utils.graphs_equal(compact.to_networkx(), G)


@pytest.mark.parametrize("name", [*FINDERS, "community_probabilities", "cross_cluster"])
@pytest.mark.parametrize("compress", [True, False])
def test_the_unit_of_weights_changes_nothing(name, compress):
    G, truth = sample_weighted_graph()
    result = call_function(name, G, truth, compress_weights=compress)
    for factor in (1e-30, 7e40):
        scaled = ncd.from_scipy_sparse_array(nx.to_scipy_sparse_array(G) * factor)
        assert call_function(name, scaled, truth, compress_weights=compress) == result


@pytest.mark.parametrize("name", FINDERS)
def test_parallel_edges_add_up_and_zero_weights_are_no_edges(name):
    G, _ = sample_weighted_graph()
    multi = nx.empty_graph(G, nx.MultiGraph)
    multi.add_edges_from(
        (u, v) for u, v, count in G.edges(data="weight") for _ in range(int(count))
    )
    assert (
        call_function(name, multi)
        == call_function(name, multi, weight=None)
        == call_function(name, G)
    )
    multi.add_edges_from(nx.cycle_graph(G).edges, weight=0)
    assert call_function(name, multi) == call_function(name, G)


@pytest.mark.parametrize("name", FINDERS)
def test_a_view_is_read_as_its_copy(name):
    G, _ = sample_weighted_graph()
    view = nx.restricted_view(G, range(20), [])
    assert call_function(name, view) == call_function(name, view.copy())


@pytest.mark.parametrize("kind", [sp.csc_array, sp.coo_matrix, sp.lil_array, sp.csr_matrix])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_any_sparse_format_with_shuffled_and_repeated_entries(kind, index):
    A = sample_planted_partition(200, 2, 6, 0.3, 0).matrix.tocoo()
    order = np.random.default_rng(0).permutation(2 * A.nnz) % A.nnz
    halves = sp.coo_array((A.data[order] / 2, np.array(A.coords, index)[:, order]), A.shape)
    first, second = map(ncd.from_scipy_sparse_array, (A, kind(halves)))
    assert ncd.sbm_communities(first, 2, seed=0) == ncd.sbm_communities(second, 2, seed=0)


@pytest.mark.parametrize("name", WEIGHTED)
@pytest.mark.parametrize("backend", [None, "community_dag"])
def test_an_edit_between_two_calls_is_seen(name, backend):
    G = nx.complete_graph(40)
    nx.set_edge_attributes(G, 1, "weight")
    groups = [{1, *range(0, 40, 2)}, set(range(3, 40, 2))]
    before = call_function(name, G, groups, backend=backend)
    for u, v in G.edges:
        G[u][v]["weight"] = (u + v + 1) % 2  # NetworkX's cache survives this
    assert (
        before
        != call_function(name, G, groups, backend=backend)
        == call_function(name, G.copy(), groups)
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_another_attribute_of_a_compact_graph_is_an_error(name):
    G = ncd.from_networkx(nx.karate_club_graph())
    if name in WEIGHTED:
        with pytest.raises(ValueError, match="'length'"):
            call_function(name, G, weight="length")
    with pytest.raises(TypeError, match="must be a NetworkX graph"):
        call_function(name, [[0, 1], [1, 0]], [{0}, {1}])


@pytest.mark.parametrize(
    "make", [np.int64, random.Random, np.random.RandomState, np.random.default_rng]
)
def test_each_kind_of_seed_fixes_the_result(make):
    G = nx.gnm_random_graph(150, 500, seed=0)
    first, again, other = (ncd.sbm_communities(G, 5, seed=make(seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "name", [*FINDERS, "community_probabilities", "cross_cluster", "block_model_test"]
)
def test_the_number_of_threads_changes_nothing(name):
    case = sample_planted_partition(10_000, 3, 14, 0.1, 0)  # enough edges for several chunks
    options = {"folds": 2} if name == "cross_communities" else {}
    results = []
    for threads in (1, 3):
        with nx.config.backends.community_dag(n_jobs=threads):
            results.append(call_function(name, case.graph, case.truth, **options))
    assert results[0] == results[1]


def test_calls_from_eight_threads_give_the_serial_results():
    G, truth = sample_weighted_graph()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda name: call_function(name, G, truth), FUNCTIONS))
    assert together == [call_function(name, G, truth) for name in FUNCTIONS]


_HASH_SCRIPT = """
import networkx as nx, nx_community_dag as ncd
G = nx.les_miserables_graph()
G = G.subgraph(list(G)[:25])  # a small view lists its nodes in the order of a set
found = ncd.sbm_communities(G, 3, seed=0)
inner = lambda H, k: ncd.spectral_communities(H, k, seed=0)
for each in found, ncd.cross_communities(G, 5, initial=inner, seed=0), ncd.cross_cluster(G, found):
    print([sorted(community) for community in each])
print(ncd.community_probabilities(G, found), ncd.block_model_test(G, found, seed=0))
"""


def test_the_hash_seed_changes_nothing(capsys):
    other = {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    command = [sys.executable, "-c", _HASH_SCRIPT]
    printed = subprocess.check_output(command, env=os.environ | other, text=True)
    exec(_HASH_SCRIPT, {})
    assert "Valjean" in printed
    assert printed == capsys.readouterr().out


@pytest.mark.parametrize("name", [*SEEDED, "community_probabilities"])
def test_only_a_progress_bar_that_was_asked_for_prints(name, capsys):
    call_function(name, nx.karate_club_graph())
    assert capsys.readouterr() == ("", "")
    call_function(name, nx.karate_club_graph(), progress=True)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["annotate_communities", "block_graph"])
def test_attributes_are_plain_and_survive_files(name, tmp_path):
    G = nx.les_miserables_graph()
    result = getattr(ncd, name)(G, ncd.sbm_communities(G, 4, seed=0))
    attributes = [*result.nodes.values(), *result.edges.values()]
    assert {type(value) for data in attributes for value in data.values()} == {int, float}
    json.dumps(nx.node_link_data(result), allow_nan=False)
    for file_format in ("graphml", "gml", "gexf"):
        getattr(nx, f"write_{file_format}")(result, tmp_path / "graph")
        read = getattr(nx, f"read_{file_format}")(tmp_path / "graph")
        for node, data in result.nodes.items():
            assert data.items() <= read.nodes[str(node)].items()


@pytest.mark.parametrize("name", [*DESCRIBERS, "cross_cluster"])
def test_a_partition_may_be_a_mapping_or_an_attribute_name(name):
    G = nx.karate_club_graph()
    clubs = dict(G.nodes(data="club"))
    sets = [{node for node in G if clubs[node] == club} for club in ("Mr. Hi", "Officer")]
    assert (
        call_function(name, G, "club")
        == call_function(name, G, clubs)
        == call_function(name, G, sets)
    )


def test_a_string_is_not_read_as_a_sequence_of_nodes():
    with pytest.raises(TypeError, match=r"^nodes must"):
        ncd.cross_cluster(nx.path_graph("abcd"), [{"a"}, {"d"}], "bc")
