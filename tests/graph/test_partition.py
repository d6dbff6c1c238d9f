"""The forms in which a partition can be passed."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import nx_community_dag as ncd
from nx_community_dag.graph.partition import read_groups

EXPECTED_LABELS = {"a": 1, "b": 0, "c": 1}


@pytest.mark.parametrize(
    "communities",
    [
        [{"b"}, {"a", "c"}],
        {"a": "y", "b": "x", "c": "y", "d": None},
        pd.Series({"c": 7.0, "a": 7.0, "b": -1.0, "d": np.nan}),
        pd.Series(pd.Categorical(["high", "low", "high"], ["low", "mid", "high"]), list("abc")),
    ],
)
def test_every_form_gives_the_same_labels(communities):
    assert ncd.get_labels(communities) == EXPECTED_LABELS


def test_a_string_names_a_node_attribute():
    G = nx.karate_club_graph()
    assert [len(group) for group in read_groups("club", G)] == [17, 17]
    with pytest.raises(ValueError, match=r"'clubs'.*\['club'\]"):
        read_groups("clubs", G)
    with pytest.raises(TypeError, match="NetworkX graph"):
        read_groups("club", ncd.from_networkx(G))


@pytest.mark.parametrize(
    ("communities", "message"),
    [
        ([{"a"}, {"a"}], "'a' is in two"),
        ({0: {"a"}, 1: {"b"}}, "pass a list"),
        ({frozenset("a"), frozenset("b")}, "not a set"),
        (np.array([0, 1, 0]), "sets of nodes"),
        (pd.Series([0, 1], ["a", "a"]), "'a' are repeated"),
    ],
)
def test_ambiguous_partitions_are_rejected(communities, message):
    with pytest.raises((TypeError, ValueError, nx.NetworkXError), match=message):
        ncd.get_labels(communities)
