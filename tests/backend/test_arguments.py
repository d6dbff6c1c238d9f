"""Invalid weights and arguments, and valid input that is passed on to NetworkX."""

import math

import networkx as nx
import pandas as pd
import pytest

import nx_community_dag as ncd
from nx_community_dag.backend.info import SUPPORTED_FUNCTIONS
from nx_community_dag.backend.interface import get_networkx_function

from .cases import call_function, find_communities, get_parameters, run_networkx

HALVES = [set(range(10)), set(range(10, 20))]
WEIGHTED = [name for name in SUPPORTED_FUNCTIONS if "weight" in get_parameters(name)]
SIGNED = ["modularity", "overlapping_modularity", "bipartite_modularity", "kernighan_lin_bisection"]


def make_barbell(weight=1):
    G = nx.barbell_graph(10, 0)
    G[0][1]["weight"] = weight
    return G


def run_by_priority(name, G, **options):
    with nx.config.backend_priority(algos=["community_dag"]):
        return get_networkx_function(name)(G, **options)


@pytest.mark.parametrize("name", WEIGHTED)
@pytest.mark.parametrize("weight", [math.nan, math.inf, "2.5", None])
def test_a_non_finite_or_text_weight_raises_and_names_the_edge(name, weight):
    with pytest.raises(ValueError, match=rf"edge \(0, 1\) has weight {weight!r}"):
        call_function(name, make_barbell(weight))


@pytest.mark.parametrize("name", WEIGHTED)
def test_a_misspelt_weight_raises(name):
    with pytest.raises(ValueError, match=r"'wieght'.*'weight'"):
        call_function(name, make_barbell(), weight="wieght")


@pytest.mark.parametrize("name", [name for name in WEIGHTED if name not in SIGNED])
def test_a_negative_weight_raises_where_the_method_cannot_take_it(name):
    G = make_barbell(-2)
    for graph in (G, ncd.from_networkx(G, signed=True)):
        with pytest.raises(ValueError, match=r"edge \(0, 1\).*non-negative"):
            call_function(name, graph)


@pytest.mark.parametrize("name", SIGNED)
def test_a_negative_weight_is_used_where_the_method_takes_it(name):
    G = make_barbell(-20)
    result, expected = call_function(name, G), call_function(name, G, run_networkx)
    if name == "kernighan_lin_bisection":
        result, expected = (nx.cut_size(G, *sides, "weight") for sides in (result, expected))
    assert result == pytest.approx(expected)


def test_the_potts_model_takes_a_negative_weight():
    G, options = make_barbell(-20), {"metric": "cpm", "resolution": 0.5}
    expected = find_communities("leiden_communities", G, run_networkx, **options)
    assert find_communities("leiden_communities", G, **options) == expected


def test_by_priority_a_negative_weight_goes_to_networkx_and_nan_raises():
    G, name = nx.ring_of_cliques(20, 5), "louvain_communities"
    G[0][1]["weight"] = -2
    assert call_function(name, G, run_by_priority) == call_function(name, G, run_networkx)
    with pytest.raises(ValueError, match="non-negative"):  # the next explicit call is unaffected
        call_function(name, G)
    G[0][1]["weight"] = math.nan
    with pytest.raises(ValueError, match="nan"):
        call_function(name, G, run_by_priority)


@pytest.mark.parametrize("name", ["kernighan_lin_bisection", "edge_betweenness_partition"])
def test_a_weight_function_goes_to_networkx(name):
    G, options = make_barbell(), {"weight": lambda u, v, attributes: 1 + u * v}
    assert call_function(name, G, **options) == call_function(name, G, run_networkx, **options)


NUMERIC_NAMES = {"resolution", "threshold", "theta", "max_level", "max_iter", "cutoff", "best_n"}
NUMERIC_PARAMETERS = [
    (name, parameter)
    for name in SUPPORTED_FUNCTIONS
    for parameter in get_parameters(name)
    if parameter in NUMERIC_NAMES | {"k", "number_of_sets"}
]


@pytest.mark.parametrize(("name", "parameter"), NUMERIC_PARAMETERS)
def test_nan_or_text_for_a_number_raises_and_names_the_parameter(name, parameter):
    for value in (math.nan, "2"):
        with pytest.raises((TypeError, ValueError, nx.NetworkXError), match=f"^{parameter} "):
            call_function(name, make_barbell(), **{parameter: value})


@pytest.mark.parametrize("name", SUPPORTED_FUNCTIONS)
def test_an_unknown_keyword_raises(name):
    with pytest.raises(TypeError, match="resoluton"):
        call_function(name, make_barbell(), resoluton=2)


@pytest.mark.parametrize("name", SUPPORTED_FUNCTIONS)
def test_a_compact_graph_gives_the_result_of_its_source(name):
    G = make_barbell(3)
    result, expected = call_function(name, ncd.from_networkx(G)), call_function(name, G)
    if name == "label_propagation_communities":  # dict values compare by identity
        result, expected = list(result), list(expected)
    assert result == expected


@pytest.mark.parametrize("name", [*SIGNED[:3], "is_partition", "is_cover"])
def test_communities_may_be_a_mapping_a_series_or_a_node_attribute(name):
    G = make_barbell()
    labels = {node: "ab"[node // 10] for node in reversed(range(20))}
    nx.set_node_attributes(G, labels, "group")
    for communities in (labels, pd.Series(labels), "group"):
        assert call_function(name, G, communities=communities) == call_function(name, G)


def test_a_mapping_of_label_to_nodes_raises():
    with pytest.raises(TypeError, match="pass a list"):
        call_function("modularity", make_barbell(), communities=dict(enumerate(HALVES)))


@pytest.mark.parametrize("name", ["modularity", "louvain_communities"])
def test_weights_whose_sum_overflows_raise(name):
    G = nx.path_graph(20)
    nx.set_edge_attributes(G, 1e307, "weight")
    with pytest.raises(ValueError, match="overflows"):
        call_function(name, G)
