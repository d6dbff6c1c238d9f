"""Attributes and known labels: accuracy, and in the parts named `speed_*`, time.

BLOCKS_SCALE=0.02 shrinks the inputs of the speed parts, for a quick trial.
"""

import os
from functools import partial

import networkx as nx
import numpy as np
from networkx.algorithms import node_classification
from sklearn.metrics import adjusted_mutual_info_score

import nx_community_dag as ncd

from .. import datasets
from ..community.block_cases import sample_planted_partition
from ..community.node_cases import (
    compute_label_accuracy,
    load_cora,
    sample_labels,
    sample_social_network,
    sample_words,
)
from .harness import Benchmark, print_header, print_row

SCALE = float(os.environ.get("BLOCKS_SCALE", 1))
CLASSIFIERS = (
    node_classification.harmonic_function,
    node_classification.local_and_global_consistency,
)
SEEDS = range(100, 105)


def compute_mutual_information(truth, communities):
    expected, labels = ncd.get_labels(truth), ncd.get_labels(communities)
    return adjusted_mutual_info_score(list(expected.values()), [labels[v] for v in expected])


def classify_nodes(classifier, G, known):
    """The communities of a NetworkX classifier, given the attribute "label" of the `known`."""
    return dict(zip(G, classifier(G), strict=True)) | known


def sample_attributes(kind, labels, rng):
    n, k = len(labels), labels.max() + 1
    others = rng.integers(k, size=n)
    match kind:
        case "20 numeric columns of noise":
            return rng.normal(size=(n, 20))
        case "words that are noise":
            return sample_words(labels, 5000, 30, 0, rng)
        case "one numeric column":
            return 1.5 * labels + rng.normal(size=n)
        case "one category, 60% correct":
            return np.where(rng.random(n) < 0.4, labels, others).astype(str)
        case "words":
            return sample_words(labels, 5000, 30, 0.25, rng)
        case "words of other groups":
            return sample_words(others, 5000, 50, 0.6, rng)
        case "words of groups that overlap by 73%":
            return sample_words(np.where(rng.random(n) < 0.6, labels, others), 5000, 50, 0.6, rng)


def bench_simulations():
    kinds = ["20 numeric columns of noise", "words that are noise", "one numeric column"]
    kinds += ["one category, 60% correct", "words", "words of other groups"]
    kinds += ["words of groups that overlap by 73%"]
    cases = [sample_planted_partition(3000, 3, 5, 0.25, seed) for seed in SEEDS]
    print_header("attributes", "with k", "without k")
    for kind in [None, *kinds]:
        errors = []
        for seed, case in zip(SEEDS, cases, strict=True):
            attributes = sample_attributes(kind, case.labels, np.random.default_rng(seed + 10))
            fit = partial(ncd.sbm_communities, case.graph, attributes=attributes, seed=seed)
            errors.append([1 - ncd.partition_accuracy(case.truth, fit(k)) for k in (3, None)])
        print_row(kind or "none", *(f"{error:.3f}" for error in np.mean(errors, axis=0)))


def bench_words():
    def generate_social_networks(n, degree):
        for seed in SEEDS[:2]:
            case, rng = sample_social_network(n, 6, degree, seed), np.random.default_rng(seed + 10)
            yield case.graph, case.truth, sample_words(case.labels, 12_000, 30, 0.3, rng)

    print_header("graph", "edges, with k", "and words", "edges, without k", "and words")
    for name, cases in {
        "cora": [load_cora()] * 5,
        "simulated, 3,000 nodes of degree 30": generate_social_networks(3000, 30),
        "simulated, 6,000 nodes of degree 60": generate_social_networks(6000, 60),
    }.items():
        scores = [
            [
                compute_mutual_information(
                    truth, ncd.sbm_communities(G, k, attributes=x, seed=seed)
                )
                for k in (len(truth), None)
                for x in (None, words)
            ]
            for seed, (G, truth, words) in zip(SEEDS, cases, strict=False)
        ]
        print_row(name, *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


def bench_known_labels():
    print_header("graph", "k labels", "k groups", "without k", "harmonic", "consistency")
    table = []
    for name in ("cora", "email_eu_core", "polblogs", "wiki"):
        accuracies = []
        G, truth = datasets.load_labelled_graph(name)
        for seed in range(100, 120):
            known, labelled = sample_labels(truth, 0.05, seed), G.copy()
            nx.set_node_attributes(labelled, known, "label")
            results = [
                ncd.sbm_communities(G, k, fixed_labels=known, seed=seed)
                for k in (len(set(known.values())), len(truth), None)
            ]
            results += [classify_nodes(classifier, labelled, known) for classifier in CLASSIFIERS]
            accuracies.append([compute_label_accuracy(truth, r, known) for r in results])
        table.append(np.mean(accuracies, axis=0))
        print_row(name, *(f"{accuracy:.3f}" for accuracy in table[-1]))
    print_row("mean", *(f"{accuracy:.3f}" for accuracy in np.mean(table, axis=0)))


def sample_large_case():
    case = sample_planted_partition(int(100_000 * SCALE), 10, 20, 0.4, 0)
    return case, case.graph.to_networkx(), sample_labels(case.truth, 0.05, 0)


def bench_speed_options():
    """A million edges. The plain fit is the baseline, so "times ours" should be at least 1/3."""
    (case, G, known), rng = sample_large_case(), np.random.default_rng(1)
    options = {
        "one numeric attribute": {"attributes": case.labels + rng.normal(size=len(G))},
        "10 words a node of 12,000": {
            "attributes": sample_words(case.labels, 12_000, 10, 0.4, rng)
        },
        "5% of the labels": {"fixed_labels": known},
    }
    for k in (10, None):
        fit = partial(ncd.sbm_communities, G, k, seed=0)
        for name, option in options.items():
            yield Benchmark(
                f"{name}, k={k}",
                partial(fit, **option),
                {"plain fit": fit},
                lambda result: f"{ncd.partition_accuracy(case.truth, result):.4f}",
            )


def bench_speed_known_labels():
    case, G, known = sample_large_case()
    nx.set_node_attributes(G, known, "label")
    for k in (10, None):
        yield Benchmark(
            f"5% of the labels, a million edges, k={k}",
            partial(ncd.sbm_communities, G, k, fixed_labels="label", seed=0),
            {f.__name__: partial(classify_nodes, f, G, known) for f in CLASSIFIERS},
            lambda result: f"{compute_label_accuracy(case.truth, result, known):.4f}",
        )
