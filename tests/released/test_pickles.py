"""Objects that release c3dd987 pickled (format version 1) load with all fields and still work."""

import dataclasses
import pickle
from pathlib import Path

import networkx as nx
import pytest

import nx_community_dag as ncd


@pytest.fixture
def objects():
    return pickle.loads((Path(__file__).parent / "c3dd987" / "objects.pickle").read_bytes())


@pytest.mark.parametrize(
    ("name", "node_count", "edge_count", "expected_modularity"),
    [("compact_weighted", 34, 78, 0.29144881), ("compact_directed", 30, 165, 0.00161616)],
)
def test_compact_graphs_work(objects, name, node_count, edge_count, expected_modularity):
    graph = objects[name]
    halves = [set(range(node_count // 2)), set(range(node_count // 2, node_count))]
    assert (len(graph), graph.number_of_edges()) == (node_count, edge_count)
    for G in (graph, graph.to_networkx()):
        assert nx.community.modularity(G, halves) == pytest.approx(expected_modularity, abs=1e-8)
    assert nx.community.is_partition(graph.to_networkx(), ncd.sbm_communities(graph, 2, seed=0))


@pytest.mark.parametrize(
    ("name", "covariates"), [("moments", None), ("moments_covariates", ["batch"])]
)
def test_moments_give_the_chain(objects, name, covariates):
    for moments in (objects[name], ncd.Moments.from_chunks([objects[name]] * 2)):
        dag = ncd.learn_dag(moments, covariates=covariates)
        assert set(map(frozenset, dag.edges)) == set(map(frozenset, ["ab", "bc", "cd"]))


def test_results_keep_their_values(objects):
    linkage, pathway = objects["linkage_test"], objects["pathway_test"]
    assert (linkage.pvalue, linkage.df) == (pytest.approx(0.8160244), 1)
    assert set(linkage.null) == set(linkage.alternative) == set("abcd")
    assert pathway.pvalue == 1
    assert all(status for _, _, status in pathway.links.edges(data="status"))
    assert objects["selection"].params["penalty"] == pytest.approx(23.0455858)
    assert objects["total_effect"].interval == pytest.approx((0, 1.3004921))
    assert objects["block_model_test"].pvalue == pytest.approx(0.2210452)
    assert len(ncd.sample_dag(objects["dag"], 5, seed=0)["d"]) == 5


def test_every_field_has_a_value_and_is_pickled_again(objects):
    for stored in filter(dataclasses.is_dataclass, objects.values()):
        assert all(hasattr(stored, field.name) for field in dataclasses.fields(stored))
        assert repr(pickle.loads(pickle.dumps(stored))) == repr(stored)
