"""A graph whose nodes may have attributes and known labels."""

import copy
import math

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, softmax

from ...graph.operations import renumber_labels
from ...runtime.types import Array, ProgressCallback
from ...runtime.validation import format_items
from .attribute_starts import cluster_points, embed_attributes
from .attributes import to_marginals
from .belief_propagation import MAX_SUPPORT, Posterior
from .edge_types import BlockData
from .ensemble import average_marginals
from .known_count import KnownCountSearch
from .label_constraints import constrain_labels
from .node_data import Attributes, FixedLabels, read_attributes, read_fixed_labels
from .node_search import NodeSearch
from .node_terms import MAX_DENSE_BLOCKS
from .problem import BlockCount, Problem


class NodeProblem:
    """A `Problem` with the terms of its nodes. Without any, its results are those of the edges.

    Attributes
    ----------
    fixed : array
        Each node's index into `label_names`, or -1.
    attributes : AttributeTable or None
        Of the connected nodes, followed by the `isolated` ones.
    """

    def __init__(self, problem: Problem, attributes: Attributes, fixed_labels: FixedLabels) -> None:
        self.problem, self.connected = problem, problem.connected
        is_isolated = np.ones(len(problem.graph), np.bool_)
        is_isolated[self.connected] = False
        self.isolated = problem.order[is_isolated[problem.order]]
        order = np.concatenate([self.connected, self.isolated])
        self.attributes = read_attributes(attributes, problem.source, problem.graph, order)
        self.fixed, self.label_names = read_fixed_labels(
            fixed_labels, problem.source, problem.graph
        )
        self.connected_attributes = self.attributes and self.attributes.select_nodes(
            np.arange(len(self.connected))
        )

    def find_labels(
        self, k: BlockCount | None, rng: np.random.Generator, update_progress: ProgressCallback
    ) -> Array:
        """Return each node's block. If `k` is None, an isolated node may have the label -1."""
        problem, connected = self.problem, self.connected
        if (self.attributes is None and not self.label_names) or not len(self.fixed):
            return problem.find_labels(k, rng, update_progress)
        parts = self._split_sides(k)
        labels = np.full(len(self.fixed), -1, np.int32)
        if problem.data is not None and k != 1:
            arguments = (self.connected_attributes, self.fixed[connected], k, rng, update_progress)
            labels[connected] = NodeSearch(problem, *arguments).run()
        elif self.attributes is not None and isinstance(k, int) and 1 < k <= MAX_DENSE_BLOCKS:
            points = embed_attributes(self.attributes, k, rng)
            labels[self.isolated] = cluster_points(
                points, k, bool(self.attributes.is_tag.any()), rng
            )
        if (probabilities := self._predict_isolated(labels, isinstance(k, tuple))) is not None:
            is_predicted = np.diff(probabilities.indptr) > 0
            labels[self.isolated[is_predicted]] = probabilities.argmax(axis=1)[is_predicted]
        if k is None:
            return self._add_labelled_isolated(labels)
        for nodes, _ in parts:
            blocks = labels[nodes]
            labels[nodes[blocks < 0]] = np.bincount(blocks[blocks >= 0], minlength=1).argmax()
        return constrain_labels(self._add_labelled_isolated(labels, False), self.fixed, parts)

    def compute_description_length(self, labels: Array) -> float:
        """Return the length of the edges and labels, less the attributes' log Bayes factor."""
        if self._find_violated_label(labels) is not None:
            return math.inf
        if (data := self.problem.data) is None:
            return 0.0
        blocks = renumber_labels(labels[self.connected])
        length = data.compute_single_block_length() - self.problem.select_structure(blocks)[1]
        if self.connected_attributes is not None:
            length -= self.connected_attributes.compute_evidence(blocks)
        return length - _compute_known_label_cost(blocks, self.fixed[self.connected] >= 0)

    def compute_marginals(
        self, labels: Array, k: int, update_progress: ProgressCallback
    ) -> sp.csr_array:
        """Return the (n, k) probabilities, less a part of each row that follows the block sizes."""
        if (index := self._find_violated_label(labels)) is not None:
            raise ValueError(
                f"communities contradicts fixed_labels: the nodes with the label "
                f"{self.label_names[index]!r} are not in one community without other labels"
            )
        seeds = np.flatnonzero(self.fixed >= 0)
        parts = [(np.ones(len(seeds)), seeds, labels[seeds])]
        used, blocks = np.unique(labels[self.connected], return_inverse=True)
        if self.problem.data is not None and len(used) > 1:
            table = self._average_marginals(self.problem.data, blocks, update_progress).tocoo()
            parts.append((table.data, self.connected[table.row], used[table.col]))
        known = np.full(len(labels), -1)
        known[self.connected] = labels[self.connected]
        if (probabilities := self._predict_isolated(known, False)) is not None:
            table = probabilities.tocoo()
            parts.append((table.data, self.isolated[table.row], table.col))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        kept = (self.fixed[rows] < 0) | (np.arange(len(rows)) < len(seeds))
        return sp.csr_array((values[kept], (rows[kept], columns[kept])), (len(labels), k))

    def _average_marginals(
        self, data: BlockData, blocks: Array, update_progress: ProgressCallback
    ) -> sp.csr_array:
        general, k = self.problem.select_structure(blocks)[0], int(blocks.max()) + 1
        attributes, fixed = self.connected_attributes, self.fixed[self.connected]
        if attributes is not None and not attributes.compute_evidence(blocks):
            attributes = None
        has_terms = attributes is not None or (fixed >= 0).any()

        def start_search(edges: BlockData, rng: np.random.Generator) -> NodeSearch:
            problem = copy.copy(self.problem)
            problem.data, problem.structure = edges, "general" if general else "assortative"
            return NodeSearch(problem, attributes, fixed, k, rng)

        def propagate(start: Array, rng: np.random.Generator, max_sweeps: int) -> Posterior:
            return start_search(data, rng).propagate(start, general, max_sweeps=max_sweeps)

        def refit(edges: BlockData, rng: np.random.Generator) -> tuple[Array, Posterior]:
            search = start_search(edges, rng)
            if has_terms:
                labels = search.run()
                return labels, search.propagate(labels, general, max_sweeps=1)
            fit = KnownCountSearch(edges, search.problem.structure, rng).run(k, max_restarts=1)
            assert fit.posterior is not None
            return fit.labels, fit.posterior

        return average_marginals(data, blocks, propagate, refit, update_progress)

    def _split_sides(self, k: BlockCount | None) -> list[tuple[Array, int]]:
        """Return each side's nodes and block count, after checking the labels against them."""
        if k is None:
            return []
        order = self.problem.order
        parts = [(order, k, "k")] if isinstance(k, int) else []
        if isinstance(k, tuple):
            parts = [(order[self.problem.sides[order] == s], k[s], f"k[{s}]") for s in (0, 1)]
        indices = [np.setdiff1d(self.fixed[nodes], -1) for nodes, _, _ in parts]
        if len(parts) > 1 and len(shared := np.intersect1d(indices[0], indices[1])):
            raise ValueError(
                f"with a pair as k a block lies within one side, but the fixed_labels "
                f"{self._format_labels(shared)} occur on both sides"
            )
        for (nodes, count, name), used in zip(parts, indices, strict=True):
            if len(used) > count:
                raise ValueError(
                    f"fixed_labels has {len(used):,} labels, but {name} is {count:,}: "
                    f"{self._format_labels(used)}"
                )
            if count > (limit := len(used) + np.count_nonzero(self.fixed[nodes] < 0)):
                raise ValueError(
                    f"{name} is {count:,}, but fixed_labels leaves at most {limit:,} communities"
                )
        return [(nodes, count) for nodes, count, _ in parts]

    def _format_labels(self, indices: Array) -> str:
        return format_items([self.label_names[index] for index in indices.tolist()])

    def _find_violated_label(self, labels: Array) -> int | None:
        """Return the index of a label that is in two blocks, or in one with another label."""
        seeds = np.flatnonzero(self.fixed >= 0)
        pairs = np.unique(self.fixed[seeds].astype(np.int64) << 32 | labels[seeds])
        known, blocks = pairs >> 32, pairs & (1 << 32) - 1
        is_violated = (np.bincount(known)[known] > 1) | (np.bincount(blocks)[blocks] > 1)
        return int(known[is_violated][0]) if is_violated.any() else None

    def _add_labelled_isolated(self, labels: Array, add_blocks: bool = True) -> Array:
        """Move isolated nodes to their label's block. A label without one may get a new block."""
        blocks = np.arange(len(self.label_names)) + labels.max() + 1
        blocks = blocks if add_blocks else np.full(len(blocks), -1)
        seeds = self.connected[self.fixed[self.connected] >= 0]
        blocks[self.fixed[seeds]] = labels[seeds]
        targets = np.append(blocks, -1)[self.fixed]
        return np.where(targets >= 0, targets, labels)

    def _predict_isolated(self, labels: Array, by_side: bool) -> sp.csr_array | None:
        """Return the isolated nodes' likeliest blocks, given the `labels` of the connected ones.

        A node without attributes has an empty row. Returns None if attributes are uninformative.
        """
        blocks = labels[self.connected]
        if self.attributes is None or not len(self.isolated) or blocks.max(initial=0) < 1:
            return None
        sizes = np.bincount(blocks)
        padded = np.append(blocks, np.full(len(self.isolated), -1))
        profiles = self.attributes.fit_profiles(*to_marginals(padded), len(sizes))
        if not profiles.log_bayes_factor:
            return None
        matrix, tables = self.attributes.matrix[len(blocks) :], []
        log_sizes = np.log(sizes, out=np.full(len(sizes), -np.inf), where=sizes > 0)
        for rows, scores in self.attributes.generate_scores(profiles, matrix):
            if by_side:
                block_sides = np.bincount(blocks, self.problem.sides[self.connected]) > 0
                scores[self.problem.sides[self.isolated[rows], None] != block_sides] = -np.inf
            table = softmax(scores + log_sizes, axis=1)
            table[np.diff(matrix.indptr)[rows] == 0] = 0
            if len(sizes) > MAX_SUPPORT:
                unlikely = np.argpartition(table, -MAX_SUPPORT, axis=1)[:, :-MAX_SUPPORT]
                np.put_along_axis(table, unlikely, 0, axis=1)
            tables.append(sp.csr_array(table))
        return sp.csr_array(sp.vstack(tables, "csr"))


def _compute_known_label_cost(blocks: Array, is_known: Array) -> float:
    """Return the part of the label cost that known labels make unnecessary.

    Only the other nodes must be assigned, but the labelled blocks are no longer interchangeable.
    """
    sizes, free_sizes = np.bincount(blocks), np.bincount(blocks, ~is_known)
    orderings = gammaln(len(sizes) + 1) - gammaln(np.count_nonzero(free_sizes == sizes) + 1)
    full, free = (gammaln(s.sum() + 1) - gammaln(s + 1).sum() for s in (sizes, free_sizes))
    return float(full - free - orderings)
