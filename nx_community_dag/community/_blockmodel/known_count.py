"""The search for a given number of blocks."""

import math

import numpy as np

from ...runtime.types import Array
from .._modularity.multilevel import run_v_cycle
from .._modularity.quality import build_modularity_graph
from .belief_propagation import Posterior
from .edge_types import Score
from .merge_split import (
    MIN_BLOCK_SIZE,
    merge_to_count,
    move_nodes,
)
from .objective import compute_label_cost
from .preprocessing import fill_blocks
from .search import PROBE_COUNT, Fit, Search, get_saving
from .starts import Embedding, cluster_strengths, embed_graph, find_consensus, merge_general_blocks

_MAX_SPECTRAL_BLOCKS = 64  # a spectral start costs nodes times k squared
_MIN_RETAINED_SAVING = 0.9  # of the best assortative fit, by a refinement of it
_MIN_GENERAL_GAIN = 3  # nats by which the general model must be shorter to refine a partition


class KnownCountSearch(Search):
    """Fits exactly `k` blocks."""

    def run(self, k: int, max_restarts: int = 8) -> Fit:
        """Return the best fit under the model that `structure` selects, for ``1 < k < n``."""
        count = k if k <= _MAX_SPECTRAL_BLOCKS else PROBE_COUNT
        embeddings = embed_graph(self.data, count, self.rng, self.update_progress)
        fit = self._fit_assortative(embeddings, k, max_restarts)
        if general := self._fit_general(embeddings, k, fit):
            return general
        assert fit.posterior is not None
        retained_count = np.sum(np.bincount(fit.posterior.labels) >= MIN_BLOCK_SIZE)
        if fit.saving > 0 and 2 * retained_count <= k <= embeddings[-1].outlier_count:
            # One rate between all blocks cannot describe those that the spectrum shows.
            labels = cluster_strengths(self.data, k, self.rng)
            return fit._replace(labels=fill_blocks(labels, k, self.data.degrees))
        return fit

    def _fit_general(self, embeddings: list[Embedding], k: int, assortative: Fit) -> Fit | None:
        """Return the general fit, or None if `structure` selects the `assortative` one."""
        is_spectral, supported = k <= _MAX_SPECTRAL_BLOCKS, embeddings[-1].outlier_count >= k
        if self.structure == "assortative" or k > self.max_general_blocks:
            return None
        if not is_spectral:
            if self.structure == "auto" and not embeddings[0].is_disassortative(k):
                return None
            embeddings = embed_graph(self.data, k, self.rng, self.update_progress)
        starts = self._find_general_starts(embeddings, assortative.labels, k)
        if self.structure == "general":
            return self._select_exact(starts, True, -math.inf, supported)
        target = assortative.saving * (1 if supported else 2)
        general = self._select_exact(starts, True, target, supported)
        if general is None or general.posterior is None or general.saving <= assortative.saving:
            return None
        # Blocks within the sides of a bipartite graph have at most k outlying eigenvalues, and a
        # contrast is counted with one more.
        if embeddings[-1].outlier_count > k + 1 and self._prefers_coclusters(assortative, general):
            return None
        # Where the graph shows k blocks, the general model may refine assortative ones. Where it
        # shows fewer, that model would spend the others on degrees and roles.
        retained = general.posterior.assortative_saving > _MIN_RETAINED_SAVING * assortative.saving
        if (supported and retained) or self._prefers_general(assortative, general):
            return general
        return None

    def _fit_assortative(self, embeddings: list[Embedding], k: int, max_restarts: int) -> Fit:
        """Return the assortative fit, which depends on how many blocks the spectrum shows."""
        is_spectral, outlier_count = k <= _MAX_SPECTRAL_BLOCKS, embeddings[0].outlier_count
        outlier_count //= 1 + embeddings[0].is_mirrored
        is_coarse, supported = is_spectral and k < outlier_count, embeddings[-1].outlier_count >= k
        # The most informed start is first, so that its saving may rule out the others.
        starts = [self._cluster(e, k, False) for e in reversed(embeddings) if is_spectral]
        optima = []
        if not is_spectral or is_coarse or (self.data.is_small and outlier_count < k):
            restart_count = min(max_restarts, (8 if is_coarse else 4) if self.data.is_small else 2)
            uniform_prior = is_spectral and outlier_count < k
            optima = self._merge_modules(k, uniform_prior, is_coarse, restart_count)
            if is_coarse and len(optima) > 2:
                # Finer blocks can be grouped in many ways. The best optimum is then hardly more
                # accurate than the others, whereas their consensus is.
                consensus = find_consensus([*optima, *starts], k, self.rng)
                starts = [fill_blocks(consensus, k, self.data.degrees)]
            else:
                starts = [optima[0], *(s for s in starts if not is_same_optimum(s, optima[0], k))]
                # The best optimum pads the blocks that the graph does not clearly support.
                balanced = max(optima, key=_count_large_blocks)
                if uniform_prior and balanced is not optima[0]:
                    starts.append(balanced)
        fit = self._select_exact(starts, False, -math.inf, supported)
        assert fit is not None
        if is_coarse and len(optima) == 1:
            # The sizes of unions of blocks are no prior for a node, so only its edges count.
            return fit._replace(labels=self._move_nodes(fit.labels))
        return fit

    def _find_general_starts(
        self, embeddings: list[Embedding], labels: Array, k: int
    ) -> list[Array]:
        """Return the starts of the general model, given the assortative `labels`."""
        starts = [self._cluster(e, k, True) for e in self._select_general(embeddings, k)]
        # Weights and directions that no eigenvector shows can still decide which blocks to merge.
        finer_count = min(embeddings[-1].outlier_count, 2 * k)
        if k < finer_count <= _MAX_SPECTRAL_BLOCKS and (starts or len(self.data.models) > 1):
            finer = self._cluster(embeddings[-1], finer_count, True)
            starts.append(merge_general_blocks(self.data.select_model(finer, True).graph, finer, k))
        if self.structure == "general" or (
            embeddings[0].outlier_count == k
            and self._score(labels, True) > self._score(labels, False) + _MIN_GENERAL_GAIN
        ):
            starts.append(labels)
        return starts

    def _select_exact(
        self, starts: list[Array], general: bool, target: float, supported: bool
    ) -> Fit | None:
        """Return the best fit with all blocks of its start, or None if none can reach `target`.

        If the blocks are not all `supported`, the shortest description pads the surplus ones. The
        fit with the most substantial blocks is then preferred, of those that save half as much.
        """
        fits: list[tuple[int, Fit]] = []
        for start in starts:
            if (fit := self._propagate(start, general, target)).posterior is None:
                continue
            labels = restore_emptied_blocks(start, fit.posterior)
            is_complete = np.array_equal(labels, fit.labels)
            if not (is_complete or general):
                labels = max(map(self._move_nodes, (labels, start)), key=self._rank_unsupported)
            if supported:
                rank = int(is_complete)
                target = max(target, fit.saving) if rank else target
            else:
                is_padded = np.bincount(labels).min() < MIN_BLOCK_SIZE
                rank = 2 * _count_substantial_blocks(fit.posterior) - int(is_padded)
            fits.append((rank, fit._replace(labels=labels)))
        if not fits:
            return None
        best = max(fit.saving for _, fit in fits)
        eligible = [(rank, fit) for rank, fit in fits if fit.saving >= min(best, best / 2)]
        return max(eligible, key=lambda pair: (pair[0], pair[1].saving))[1]

    def _move_nodes(self, labels: Array) -> Array:
        """Return `labels` after greedy moves that disregard the block sizes."""
        graph = self.data.select_model(labels).graph
        return move_nodes(
            graph, labels, self.rng, min_block_size=MIN_BLOCK_SIZE, uniform_prior=True
        )

    def _rank_unsupported(self, labels: Array) -> tuple[bool, float]:
        """Return whether no block is padding, and the saving without the label cost."""
        sizes = np.bincount(labels)
        saving = self._score(labels, False) + compute_label_cost(sizes)
        return bool(sizes.min() >= MIN_BLOCK_SIZE), saving

    def _merge_modules(
        self, k: int, uniform_prior: bool, is_coarse: bool, restart_count: int
    ) -> list[Array]:
        """Return the `k` blocks that merging reaches from several finer partitions, best first.

        If two restarts agree, only the best one is returned. If `is_coarse`, the restarts are
        for a consensus, and so do not grow finer.
        """
        quality, resolution = build_modularity_graph(self.data.positive_adjacency, False, 1), 1.0
        scores: list[Score] = []
        while len(scores) < restart_count:
            modules = run_v_cycle(quality._replace(scale=quality.scale * resolution), self.rng)
            # Small components are modules at any resolution, but cannot stand for a block.
            volumes = np.bincount(modules, self.data.degrees)
            large_count = int(np.count_nonzero(volumes > volumes.sum() / (10 * k)))
            self.update_progress()
            if large_count < k and 3 * len(volumes) < self.node_count and resolution < 4 * k:
                resolution *= min(max(1.5, k / max(large_count, 1)), 8)
                continue
            modules = fill_blocks(modules, max(k, len(volumes)), self.data.degrees)
            graph = self.data.select_model(modules).graph
            # Once two restarts disagree, another order of merges diversifies the optima.
            by_size = is_coarse and len(scores) >= 2
            labels = merge_to_count(graph, modules, k, uniform_prior, self.rng, by_size)
            scores.append(self.data.score_partition(labels))
            if any(is_same_optimum(score.labels, labels, k) for score in scores[:-1]):
                return [max(scores, key=get_saving).labels]
            resolution *= 1 if is_coarse else 1.25
        return [score.labels for score in sorted(scores, key=get_saving, reverse=True)]


def is_same_optimum(labels: Array, others: Array, k: int) -> bool:
    """Whether two partitions into `k` blocks agree on 98% of the nodes."""
    pairs, overlaps = np.unique(labels.astype(np.int64) * k + others, return_counts=True)
    best_overlaps = np.zeros((2, k), np.int64)
    for row, blocks in zip(best_overlaps, np.divmod(pairs, k), strict=True):
        np.maximum.at(row, blocks, overlaps)
    return bool(best_overlaps.sum(axis=1).min() >= 0.98 * len(labels))


def _count_large_blocks(labels: Array) -> int:
    """Count the blocks with a quarter of the mean size."""
    sizes = np.bincount(labels)
    return int(np.count_nonzero(4 * sizes >= sizes.mean()))


def _count_substantial_blocks(posterior: Posterior) -> int:
    """Count the blocks with a quarter of the mean size, whose members are mostly certain."""
    k, labels = len(posterior.prior), posterior.labels
    sizes = np.bincount(labels, minlength=k)
    confidence = np.bincount(labels, posterior.marginals[:, 0], k)
    return int(np.count_nonzero((4 * k * sizes >= len(labels)) & (confidence > 0.75 * sizes)))


def restore_emptied_blocks(start: Array, posterior: Posterior) -> Array:
    """Return the posterior's labels, with each nearly empty block given back its nodes of `start`.

    Belief propagation empties the blocks that the graph does not support.
    """
    min_sizes = np.maximum(posterior.prior * len(start) / 5, MIN_BLOCK_SIZE)
    labels, restored = posterior.labels, np.zeros(len(min_sizes), np.bool_)
    while (emptied := (np.bincount(labels, minlength=len(restored)) < min_sizes) & ~restored).any():
        restored |= emptied
        labels = np.where(restored[start], start, labels)
    return labels
