"""Attributes and known labels of simulated and real graphs, for tests and benchmarks."""

import numpy as np
import scipy.sparse as sp

import nx_community_dag as ncd

from .. import datasets
from .block_cases import sample_planted_partition


def sample_words(labels, column_count, length, topical_fraction, rng):
    """Zipf-distributed words, a `topical_fraction` of them from the node's group's vocabulary."""
    rows = np.arange(len(labels)).repeat(1 + rng.poisson(length - 1, len(labels)))
    frequencies = 1 / (10 + np.arange(column_count))
    ranks = rng.choice(column_count, len(rows), p=frequencies / frequencies.sum())
    vocabularies = np.array([rng.permutation(column_count) for _ in range(labels.max() + 2)])
    topics = np.where(rng.random(len(rows)) < topical_fraction, labels[rows], -1)
    entries = (np.ones(len(rows)), (rows, vocabularies[topics, ranks]))
    return sp.csr_array(entries, (len(labels), column_count))


def sample_social_network(n, k, degree, seed):
    """Edges that follow `k` interests weakly and other circles strongly. Returns the interests."""
    interests = sample_planted_partition(n, k, degree / 2, 0.65, seed)
    rng = np.random.default_rng(seed + 1000)
    circles = sample_planted_partition(n, 2 * k, degree / 2, 0.2, seed + 2000)
    # Two fifths of the nodes are in a circle of their own interest.
    keys = np.where(rng.random(n) < 0.4, interests.labels, rng.integers(k, size=n)) + rng.random(n)
    order = np.argsort(circles.labels, kind="stable")[np.argsort(np.argsort(keys))]
    return interests._replace(matrix=(interests.matrix + circles.matrix[order][:, order]).sign())


def sample_labels(truth, fraction, seed):
    """The known labels of a random `fraction` of the nodes."""
    labels = sorted(ncd.get_labels(truth).items())
    chosen = np.random.default_rng(seed).permutation(len(labels))[: round(fraction * len(labels))]
    return dict(labels[index] for index in chosen)


def compute_label_accuracy(truth, communities, known):
    """The fraction of the other nodes whose community contains known nodes of their true label."""
    true_labels, blocks = ncd.get_labels(truth), ncd.get_labels(communities)
    names = {blocks[node]: label for node, label in known.items()}
    return np.mean([names.get(blocks[v]) == true_labels[v] for v in blocks if v not in known])


def load_cora():
    """The graph, its subjects, and its words as a matrix in node order."""
    G, truth = datasets.load_labelled_graph("cora")
    pairs = datasets.read_csv("graphs/cora/words.csv.gz")
    words = sp.csr_array((np.ones(len(pairs)), (pairs["node"], pairs["word"])))
    return G, truth, words[list(G)]
