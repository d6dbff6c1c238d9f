"""Attributes and known labels on arbitrary small graphs, combined with all other options."""

import itertools
import math
import random

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import nx_community_dag as ncd

from ..community.block_cases import assert_partition, sample_arbitrary_graph


def sample_attributes(G, rng):
    n, generator = len(G), np.random.default_rng(rng.randrange(1000))
    groups = np.arange(n) * rng.randint(1, 4) // max(n, 1)
    topics = generator.random((4, 40)) < 0.3
    return rng.choice(
        [
            None,
            {node: rng.choice(["a", "b", None, 3]) for node in G if rng.random() < 0.8},
            {node: set(rng.sample(range(30), rng.randint(0, 4))) for node in G},
            groups[:, None] + np.where(generator.random((n, 6)) < 0.2, np.nan, 0.0),
            groups[:, None] + generator.normal(size=(n, 30)),
            sp.csr_array(topics[groups] * generator.poisson(2, (n, 40))),
            sp.csr_array((n, 10**9)),
        ]
    )


def sample_options(G, rng):
    signed, layer = rng.random() < 0.3, rng.choice([None, None, "day"])
    for *_, values in G.edges(data=True):
        values["day"] = rng.randrange(3)
        if signed and rng.random() < 0.4:
            values["weight"] = -values.get("weight", 1)
    return {
        "signed": signed,
        "layer": layer if G.number_of_edges() else None,
        "degree_corrected": rng.random() < 0.7,
        "structure": rng.choice(["auto", "auto", "assortative", "general"]),
        "attributes": sample_attributes(G, rng),
    }


def sample_fixed_labels(nodes, names, rng):
    fraction = rng.choice([0, 0.1, 0.3, 1])
    return {node: rng.choice(names) for node in nodes if rng.random() < fraction}


def sample_block_count(nodes, known, rng):
    label_count = len(set(known.values()))
    return max(1, label_count + min(rng.choice([0, 1, 3, 99]), len(nodes) - len(known)))


def assert_labels_hold(communities, known):
    labels = ncd.get_labels(communities)
    for u, v in itertools.combinations(known, 2):
        assert (labels[u] == labels[v]) == (known[u] == known[v])


@pytest.mark.parametrize("batch", [0])
def test_every_function_respects_the_known_labels(batch):
    for seed in range(24 * batch, 24 * batch + 24):
        G, rng = sample_arbitrary_graph(seed), random.Random(seed)
        known = sample_fixed_labels(G, "abcd"[: rng.randint(1, 4)], rng)
        options = sample_options(G, rng) | {"fixed_labels": known}
        k = sample_block_count(G, known, rng)
        levels = ncd.build_community_hierarchy(G, seed=0, **options)
        assert levels[0] == ncd.sbm_communities(G, seed=0, **options)
        for finer, coarser in itertools.pairwise(levels):
            assert nx.community.is_partition(G, coarser)
            assert all(any(block <= parent for parent in coarser) for block in finer)
        communities = ncd.sbm_communities(G, k, seed=0, **options)
        assert_partition(G, communities, k)
        for partition in (levels[0], communities):
            assert all(partition)
            assert_labels_hold(partition, known)
            assert math.isfinite(ncd.compute_description_length(G, partition, **options))
        partition = rng.choice([levels[0], communities])
        labels = ncd.get_labels(partition)
        for node, row in ncd.community_probabilities(G, partition, **options).items():
            assert min(row) >= 0
            assert sum(row) == pytest.approx(1)
            assert node not in known or row[labels[node]] == 1


def test_a_pair_of_counts_keeps_the_sides_apart():
    for seed in range(100, 120):
        rng = random.Random(seed)
        G = nx.bipartite.random_graph(
            rng.randint(1, 20), rng.randint(1, 20), rng.random() ** 2, seed
        )
        sides = [[node for node in G if G.nodes[node]["bipartite"] == side] for side in (0, 1)]
        labels = [
            sample_fixed_labels(*pair, rng) for pair in zip(sides, ["ab", "xyz"], strict=True)
        ]
        k = tuple(sample_block_count(*pair, rng) for pair in zip(sides, labels, strict=True))
        options = sample_options(G, rng) | {"structure": "auto", "seed": 0}
        communities = ncd.sbm_communities(G, k, fixed_labels=labels[0] | labels[1], **options)
        assert_partition(G, communities, sum(k))
        assert_labels_hold(communities, labels[0] | labels[1])
        assert tuple(sum(block <= set(side) for block in communities) for side in sides) == k


def test_empty_graph():
    options = {"attributes": np.empty((0, 3)), "fixed_labels": {}}
    assert ncd.sbm_communities(nx.Graph(), **options) == []
    assert ncd.estimate_num_communities(nx.Graph(), **options) == 0
    assert ncd.compute_description_length(nx.Graph(), [], **options) == 0
    assert ncd.community_probabilities(nx.Graph(), [], **options) == {}
