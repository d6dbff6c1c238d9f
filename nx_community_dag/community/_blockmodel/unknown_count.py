"""The search when the number of blocks is unknown."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...graph.operations import renumber_labels
from ...runtime.types import Array
from .._linalg.embedding import PROBE
from .edge_types import Score
from .merge_split import find_small_modules, merge_blocks, split_blocks
from .search import PROBE_COUNT, Fit, Search, get_saving
from .starts import Embedding, embed_graph, merge_general_blocks

_MAX_HIDDEN_NODE_COUNT = 500  # only so small a graph can have blocks that its spectrum hides
_MIN_DOUBLING_GAIN = 1.1  # the factor on the saving that justifies doubling k once more
_MIN_RELATIVE_GAIN = 0.01  # of the saving; after a smaller gain, no more blocks are added


class UnknownCountSearch(Search):
    """Selects the number of blocks too."""

    def run(self) -> Fit:
        """Return the best fit under the model that `structure` selects."""
        embeddings = embed_graph(self.data, PROBE_COUNT, self.rng, self.update_progress, PROBE)
        assortative = self._fit_assortative(embeddings)
        if self.structure == "assortative":
            return assortative
        if self.structure == "auto":
            target = 2 * max(assortative.saving, 0)
            general = self._fit_general(embeddings, target)
            if general.saving <= 0 or not self._prefers_general(assortative, general):
                return assortative
            if not self._prefers_coclusters(assortative, general):
                return general
            assert self.data.sides is not None
            labels = _intersect_partitions(assortative.labels, self.data.sides)
            # With structure at many scales, the general model would also split by degree and role.
            is_multiscale = embeddings[0].outlier_count >= PROBE_COUNT
            if is_multiscale or labels.max() >= self.max_general_blocks:
                return Fit(labels, assortative.saving + self._score(self.data.sides, True))
            return max(general, self._propagate(labels, True), key=get_saving)
        fits = [self._fit_general(embeddings, 0)]
        if assortative.labels.max() < self.max_general_blocks:
            fits.append(self._propagate(assortative.labels, True))
        return max(fits, key=get_saving)

    def _fit_assortative(self, embeddings: list[Embedding]) -> Fit:
        matrix = self.data.symmetric_adjacency.to_scipy()
        component_count, components = connected_components(matrix, connection="strong")
        embedding = embeddings[0 if self.data.categories is None else -1]
        labels = self._minimize_assortative(components, embedding)
        best = self._split_components(self._propagate(labels, False), components)
        split_count = labels.max() + 1 - component_count
        for embedding in embeddings:
            # Near the detectability threshold, no single partition shows the blocks.
            if split_count == 0 or split_count + 1 < embedding.outlier_count < PROBE_COUNT:
                for fit in self._climb_block_count(embedding, False, best.saving):
                    best = max(best, self._split_components(fit, components), key=get_saving)
        return best

    def _fit_general(self, embeddings: list[Embedding], target: float) -> Fit:
        """Return the best general fit. Starts that cannot reach the saving `target` are skipped."""
        best, count = self._propagate(np.zeros(self.node_count, np.int32), True), PROBE_COUNT
        while True:
            previous_saving = best.saving
            for embedding in self._select_general(embeddings, max(2, embeddings[0].outlier_count)):
                best = max(
                    [best, *self._climb_block_count(embedding, True, target)], key=get_saving
                )
            # More eigenvectors are worth their cost only if all were outliers, and of use.
            if (
                min(best.labels.max() + 1, embeddings[-1].outlier_count) <= count
                or best.saving <= max(target, _MIN_DOUBLING_GAIN * previous_saving)
                or 2 * count > self.data.get_max_general_blocks(requested=False)
            ):
                return best
            count = 2 * count + 2
            embeddings = embed_graph(self.data, count, self.rng, self.update_progress)

    def _minimize_assortative(self, components: Array, embedding: Embedding) -> Array:
        """Return the best partition that moves, merges and splits reach from several starts."""
        adjacencies = [self.data.positive_adjacency]
        if self.data.weight_bins is not None:
            adjacencies.insert(0, adjacencies[0].drop_weights())
        # Modularity cannot resolve modules with fewer edges than the root of their total.
        fine = max(math.sqrt(len(adjacencies[0].indices)) / 40, 2)
        if self.data.is_small:
            starts = [self._find_modules(a, r) for r in (1, fine, 3 * fine) for a in adjacencies]
        elif embedding.outlier_count < PROBE_COUNT:
            labels = self._cluster(embedding, max(embedding.outlier_count, 1), False)
            starts = [_intersect_partitions(labels, components)]
        else:
            starts = [find_small_modules(adjacencies[0], fine / 4, self.rng)]
        best = max(
            [self.data.score_partition(components), *map(self._descend, starts)], key=get_saving
        )
        # In a large graph, first test whether splitting the largest blocks is of any use.
        fraction = 1 if self.data.is_small else 1 / 8
        while True:
            adjacency = adjacencies[-1 if len(best.model.graph.edge_counts) > 1 else 0]
            sizes = np.bincount(best.labels)
            order = np.argsort(-sizes, kind="stable")
            selected = np.zeros(len(sizes), np.bool_)
            selected[order] = np.cumsum(sizes[order]) - sizes[order] < fraction * self.node_count
            split = self._descend(split_blocks(adjacency, best.labels, selected, self.rng))
            if split.saving <= best.saving + fraction * _MIN_RELATIVE_GAIN * abs(best.saving):
                return max(best, split, key=get_saving).labels
            best, fraction = split, 1

    def _descend(self, labels: Array) -> Score:
        model = self.data.select_model(labels)
        score = self.data.score_partition(merge_blocks(model.graph, labels, self.rng))
        if score.model is not model:
            score = self.data.score_partition(
                merge_blocks(score.model.graph, score.labels, self.rng)
            )
        self.update_progress()
        return score

    def _climb_block_count(
        self, embedding: Embedding, general: bool, target: float
    ) -> Iterator[Fit]:
        """Yield fits from the number of outlying eigenvalues upwards, while they improve."""
        first, saving = max(embedding.outlier_count, 2), 0.0
        for k in range(first, min(len(embedding.ratios), self.node_count // 2 + 1) + 1):
            # General blocks may outnumber the eigenvalues, as they do with unequal counts on the
            # two sides of a bipartite graph.
            if (
                abs(embedding.ratios[k - 1]) < 1
                and not (general and saving > target)
                and self.node_count > _MAX_HIDDEN_NODE_COUNT
                and self.data.degree_corrected
            ):
                return
            fit = self._propagate(self._cluster(embedding, k, general), general, target)
            if fit.posterior is None:
                return
            if fit.saving > saving or k == first:
                yield fit
            if k == first > 2:
                labels = renumber_labels(fit.labels)
                merged = merge_general_blocks(
                    self.data.select_model(labels, True).graph, labels, None
                )
                if merged.max() + 1 < k:
                    yield (coarser := self._propagate(merged, general))
                    if coarser.saving > max(fit.saving, 0):
                        return
            # Three or more blocks may have no good approximation by two.
            has_outlier = k == first == 2 and abs(embedding.ratios[2 % len(embedding.ratios)]) > 1
            if fit.saving <= max(saving, target / 1.5) and not has_outlier:
                return
            saving = max(fit.saving, 0) * (1 + _MIN_RELATIVE_GAIN)

    def _split_components(self, fit: Fit, components: Array) -> Fit:
        """Return `fit` with no block that spans two components, and the saving that this leaves."""
        labels = renumber_labels(fit.labels)
        split = _intersect_partitions(labels, components)
        if split.max() == labels.max():
            return fit._replace(labels=labels)
        change = self._score(split, False) - self._score(labels, False)
        return fit._replace(labels=split, saving=fit.saving + change)


def _intersect_partitions(labels: Array, others: Array) -> Array:
    if not others.any():
        return labels
    return np.unique(labels.astype(np.int64) * len(labels) + others, return_inverse=True)[1]
