"""Every block-model function on arbitrary small graphs, with its options combined."""

import itertools
import math
import random

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd

from ..community.block_cases import (
    assert_partition,
    sample_arbitrary_graph,
    sample_arbitrary_partition,
)

BATCHES = range(2)


def generate_cases(batch):
    """Yield tiny graphs, and one that is too large for the dense eigensolver, with options."""
    seeds = range(24 * batch, 24 * batch + 24)
    graphs = [*map(sample_arbitrary_graph, seeds), sample_arbitrary_graph(batch + 9, [140])]
    for seed, G in enumerate(graphs, seeds.start):
        rng = random.Random(seed)
        options = {
            "degree_corrected": rng.random() < 0.7,
            "compress_weights": rng.random() < 0.7,
            "weight": rng.choice(["weight", "weight", None]),
        }
        yield G, rng, options, rng.choice(["auto", "auto", "assortative", "general"])


@pytest.mark.parametrize("batch", BATCHES)
def test_any_graph_is_split_into_exactly_k_communities(batch):
    for G, rng, options, structure in generate_cases(batch):
        n = len(G)
        for k in {rng.randint(1, min(n, 12)), rng.choice([min(2, n), max(n - 1, 1), n])}:
            spectral = options | {"regularization": rng.choice(["auto", None, 0]), "seed": rng}
            folds = rng.randint(2, min(max(n, 2), 4))
            assert_partition(G, ncd.spectral_communities(G, k, **spectral), k)
            assert_partition(G, ncd.cross_communities(G, k, folds=folds, **spectral), k)
            assert_partition(
                G, ncd.sbm_communities(G, k, structure=structure, seed=rng, **options), k
            )


@pytest.mark.parametrize("batch", BATCHES)
def test_any_graph_has_a_nested_hierarchy(batch):
    for G, _, options, structure in generate_cases(batch):
        levels = ncd.build_community_hierarchy(G, structure=structure, seed=0, **options)
        assert levels[0] == ncd.sbm_communities(G, structure=structure, seed=0, **options)
        assert all(nx.community.is_partition(G, level) and all(level) for level in levels)
        for finer, coarser in itertools.pairwise(levels):
            assert len(coarser) < len(finer)
            assert all(any(block <= parent for parent in coarser) for block in finer)


@pytest.mark.parametrize("batch", BATCHES)
def test_the_blocks_of_any_graph_are_counted(batch):
    for G, rng, _, _ in generate_cases(batch):
        k = ncd.estimate_num_communities(G, seed=0)
        assert type(k) is int
        assert k == len(ncd.sbm_communities(G, seed=0))
        method = rng.choice(["cv", "bethe_hessian"])
        assert 1 <= ncd.estimate_num_communities(G, method=method, max_k=5, seed=rng) <= 5


@pytest.mark.parametrize("batch", BATCHES)
def test_any_partition_of_any_graph_is_described(batch):
    for G, rng, options, structure in generate_cases(batch):
        groups = sample_arbitrary_partition(G, rng.random(), max_count=12)
        length = ncd.compute_description_length(G, groups, structure=structure, **options)
        assert type(length) is float
        assert length == pytest.approx(
            ncd.compute_description_length(G, groups[::-1], structure=structure, **options)
        )
        probabilities = ncd.community_probabilities(G, groups, structure=structure, **options)
        table = np.array([probabilities[node] for node in G])
        assert table.shape == (len(G), len(groups))
        assert table.min() >= 0
        np.testing.assert_allclose(table.sum(axis=1), 1)
        annotated = ncd.annotate_communities(G, [set(G)], structure=structure, **options)
        assert {value for _, value in annotated.nodes(data="confidence")} == {1}
        test = ncd.block_model_test(
            G, groups, degree_corrected=options["degree_corrected"], seed=rng
        )
        assert math.isfinite(test.statistic)
        assert 0 <= test.pvalue <= 1
        total_weight = ncd.block_graph(G, groups).size("weight")
        assert total_weight == pytest.approx(G.size("weight"), rel=1e-9, abs=0)
        assigned = ncd.cross_cluster(G, groups, **options)
        assert len(assigned) == len(groups)
        assert nx.community.is_partition(G, assigned)
        assert ncd.partition_accuracy(assigned, ncd.align_communities(groups, assigned)) == 1


@pytest.mark.parametrize("seed", range(8))
def test_a_simulated_graph_has_edges_only_where_the_model_allows(seed):
    rng = np.random.default_rng(seed)
    sizes, p = rng.integers(0, 6, 3).tolist(), rng.choice([0, 0.5, 1], (3, 3))
    p = p if seed % 2 else np.minimum(p, p.T)
    theta = rng.choice([0, 1e-300, 1, 1e6], sum(sizes))
    G = ncd.dcsbm_graph(sizes, p, theta=theta, directed=seed % 2, seed=rng)
    assert len(G) == sum(sizes)
    for u, v in G.edges:
        assert u != v
        assert theta[u] * theta[v] * p[G.nodes[u]["block"], G.nodes[v]["block"]] > 0


@pytest.mark.parametrize("batch", BATCHES)
def test_any_graph_is_split_with_signs_layers_and_sides(batch):
    for G, rng, options, structure in generate_cases(batch):
        layer_count = rng.choice([1, 2, 3, 40])
        for *_, attributes in G.edges(data=True):
            weight = attributes.get("weight", 1) * rng.choice([1, 1, -1])
            attributes.update(weight=weight, day=rng.randrange(layer_count))
        options |= {"signed": True, "layer": rng.choice(["day", None]) if G.edges else None}
        k = rng.choice([None, rng.randint(1, min(len(G), 12))])
        result = ncd.sbm_communities(G, k, structure=structure, seed=rng, **options)
        assert nx.community.is_partition(G, result)
        assert k in (None, len(result))
        assert math.isfinite(ncd.compute_description_length(G, result, **options))
        if len(G) < 2 or not nx.is_bipartite(G):
            continue
        sides = nx.bipartite.color(G) if G.edges else {v: i % 2 for i, v in enumerate(G)}
        nx.set_node_attributes(G, sides, "bipartite")
        k = [rng.randint(1, min(list(sides.values()).count(side), 4)) for side in (0, 1)]
        k = [min(k)] * 2 if structure == "assortative" else k
        result = ncd.sbm_communities(G, tuple(k), structure=structure, seed=rng, **options)
        assert_partition(G, result, sum(k))
        block_sides = [{sides[node] for node in block} for block in result]
        assert [block_sides.count({side}) for side in (0, 1)] == k
