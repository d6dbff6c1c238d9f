"""The table functions with their options combined, on arbitrary small and degenerate tables."""

import itertools

import networkx as nx
import numpy as np
import pytest

import nx_community_dag as ncd


def make_table(rng):
    """Return a mapping with dense dependencies, and at times constant, rare or binary columns."""
    column_count, row_count = rng.choice([2, 3, 5, 16, 70]), rng.choice([12, 30, 200])
    truth = ncd.random_dag(column_count, degree=rng.choice([0, 2, 6]), seed=rng)
    table = ncd.sample_dag(truth, row_count, seed=rng)
    for name in list(table)[2:]:
        forms = [np.ones(row_count), np.arange(row_count) == rng.integers(3), *[table[name]] * 8]
        table[name] = forms[rng.integers(len(forms))]
    return table


def make_constraints(rng, nodes):
    """Return consistent constraints that follow one random order, and a start that need not."""
    order = rng.permutation(nodes).tolist()
    forward = list(itertools.combinations(order, 2))

    def sample_pairs(pairs, count):
        return [pairs[index] for index in rng.integers(len(pairs), size=rng.integers(count + 1))]

    required = sample_pairs(forward, 3)
    options = {
        "required": required,
        "forbidden": [(v, u) for u, v in sample_pairs(forward, 20)],
        "candidates": required + sample_pairs(forward, 100),
        "unpenalized": sample_pairs(list(itertools.permutations(order, 2)), 3),
        "tiers": [[node for node in tier if rng.random() < 0.7] for tier in (order[:1], order[1:])],
        "initial": ncd.random_dag(len(nodes), degree=rng.choice([2, 20]), seed=rng),
        "center": False,
    }
    return {name: value for name, value in options.items() if rng.random() < 0.5}


@pytest.mark.parametrize("seed", range(40))
def test_learners_obey_any_constraints(seed):
    rng = np.random.default_rng(seed)
    table = make_table(rng)
    options = make_constraints(rng, list(table))
    search_options = {"penalty": [None, 0, 3][seed % 3], "noise": rng.choice(["equal", "auto"])}
    for dag in (ncd.learn_dag(table, **options, **search_options), ncd.mle_dag(table, **options)):
        assert list(dag) == list(table)
        assert nx.is_directed_acyclic_graph(dag)
        assert set(options.get("required", ())) <= dag.edges
        assert dag.edges <= set(options.get("candidates", dag.edges))
        assert not dag.edges & options.get("forbidden", ())
        assert all(0 <= pvalue <= 1 for *_, pvalue in dag.edges(data="pvalue"))


@pytest.mark.parametrize("seed", range(15))
def test_resampling_and_effects_accept_any_constraints(seed):
    rng = np.random.default_rng(seed)
    table = make_table(rng)
    options = make_constraints(rng, list(table))
    stability = ncd.edge_stability(table, resamples=2, **options)
    assert {frequency for *_, frequency in stability.edges(data="frequency")} <= {0.5, 1}
    selection = ncd.select_dag(table, grid=[2, 20], folds=3, **options)
    assert selection.params["penalty"] in (2, 20)
    effect = ncd.total_effect(table, 0, 1, resamples=[None, 2][seed % 2], **options)
    assert effect.interval[0] <= effect.estimate <= effect.interval[1]
    assert 0 <= effect.pvalue <= 1


@pytest.mark.parametrize("initial_count", [11, 12, 13])
def test_initial_and_required_parents_fit_in_the_tableau(initial_count):
    initial = [(parent, 15) for parent in range(initial_count)]
    required = [(parent, 15) for parent in range(initial_count, 15)]
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(30, 16))
        rows[:, 15] = rows[:, :initial_count].sum(axis=1) + 0.1 * rng.normal(size=30)
        assert set(required) <= ncd.learn_dag(rows, initial=initial, required=required).edges


@pytest.mark.parametrize("options", [{"penalty": 0}, {"unpenalized": [(0, 1), (0, 2), (1, 2)]}])
def test_a_linkage_test_in_a_complete_graph_has_no_duplicate_edge(options):
    for seed in range(20):
        data = ncd.sample_dag(ncd.random_dag(3, degree=2, seed=seed), 200, seed=seed)
        test = ncd.linkage_test(data, [(1, 0), (2, 0)], **options)
        assert nx.is_directed_acyclic_graph(test.alternative)
        assert 0 <= test.pvalue <= 1


@pytest.mark.parametrize("seed", range(10))
def test_moments_of_any_chunks_are_those_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack(list(make_table(rng).values()))
    chunks = np.split(rows, np.sort(rng.integers(len(rows), size=3)))
    moments = ncd.Moments.from_chunks(chunks)
    np.testing.assert_allclose(moments.scatter / (len(rows) - 1), np.cov(rows.T), atol=1e-8)
    dag = ncd.random_dag(rows.shape[1], seed=seed)
    assert ncd.structural_hamming_distance(dag.to_undirected(), ncd.cpdag(dag).to_undirected()) == 0
