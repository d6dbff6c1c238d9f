"""The search when nodes have attributes or known labels."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graph.operations import renumber_labels
from ...runtime.types import Array, ProgressCallback
from .._modularity.multilevel import run_v_cycle
from .._modularity.quality import build_modularity_graph
from ..metrics import match_labels
from .attribute_starts import (
    cluster_points,
    embed_attributes,
    has_residual_assortativity,
    smooth_points,
)
from .attributes import AttributeTable, to_marginals
from .belief_propagation import MAX_SWEEPS, Posterior, propagate_beliefs
from .known_count import restore_emptied_blocks
from .label_constraints import constrain_labels, renumber_known_labels
from .label_starts import (
    diffuse_labels,
    find_majority_labels,
    score_unlabelled_modules,
    select_further_modules,
)
from .merge_split import move_nodes
from .node_terms import MAX_DENSE_BLOCKS, NodeTermEstimator
from .problem import BlockCount, Problem

_MIN_RETAINED_EDGE_EVIDENCE = 0.9  # by a partition that attributes refine
_MIN_RETAINED_ATTRIBUTE_EVIDENCE = 0.85  # by a partition that edges refine
_MIN_RELATIVE_SAVING = 0.9  # of the best fit, by one that is averaged with it
_LEADING_WEIGHT = 4.0  # of the attributes, where the edges are shown to violate the block model
_MIN_SEED_COUNT = 20  # of each label, for diffusion to be the only start on a large graph
_MAX_THOROUGH_ENTRY_COUNT = 1_200_000  # up to here, attributes give several starts
_MAX_STALLED_COUNTS = 2
_MIN_RELATIVE_GAIN = 0.02  # of the attributes' evidence, by a further block
_AUTO_DIMENSION = 16  # the number of blocks for which attributes are embedded if k is unknown


class NodeFit(NamedTuple):
    """A partition, its saving with the attribute term, and the posterior that it comes from."""

    labels: Array
    saving: float
    attribute_evidence: float
    general: bool
    weight: float | None  # of the attributes
    posterior: Posterior


class NodeSearch:
    """Fits the connected nodes of `problem`, from starts of the edges, labels and attributes.

    `fixed` contains each node's known label or -1, and `k` is that of `Problem.find_labels`.
    """

    def __init__(
        self,
        problem: Problem,
        attributes: AttributeTable | None,
        fixed: Array,
        k: BlockCount | None,
        rng: np.random.Generator,
        update_progress: ProgressCallback = lambda: None,
    ) -> None:
        assert problem.data is not None
        self.problem, self.data, self.attributes, self.k = problem, problem.data, attributes, k
        self.rng, self.update_progress = rng, update_progress
        self.is_fixed, self.fixed = fixed >= 0, renumber_known_labels(fixed)
        self._is_thorough = self.data.degrees.sum() <= _MAX_THOROUGH_ENTRY_COUNT
        self._considers_general = problem.structure == "auto"
        self.label_count = int(self.fixed.max()) + 1
        # The nodes of each side, and their number of blocks.
        self.parts = [(np.arange(len(fixed)), k)] if isinstance(k, int) else []
        if isinstance(k, tuple):
            sides = problem.sides[problem.connected]
            self.parts = [(np.flatnonzero(sides == side), k[side]) for side in (0, 1)]
        self.parts = [(nodes, min(count, len(nodes))) for nodes, count in self.parts]

    def run(self) -> Array:
        """Return each node's block."""
        if self.is_fixed.all() and self.k is None:
            return self.fixed
        if not self.label_count:
            return self._fit_attributes()
        best = self._fit_labels()
        if self.attributes is None or (candidate := self._fit_led_by_attributes(best)) is None:
            return best.labels
        errors, candidate_errors = map(self._count_label_errors, (best, candidate))
        if candidate_errors < errors - 2 * math.sqrt(errors) or (
            candidate_errors <= errors + 1 and self._is_preferred(candidate, best)
        ):
            return candidate.labels
        return best.labels

    def refine(self, start: Array, weight: float | None = None, general: bool = False) -> NodeFit:
        """Run belief propagation from `start`, in whose blocks the labelled nodes stay."""
        start = renumber_labels(start)
        k, general = int(start.max()) + 1, general or self._is_general(start)
        posterior = self.propagate(start, general, weight)
        labels, evidence = posterior.labels, 0.0
        if self.attributes is not None:
            profiles = self.attributes.fit_profiles(posterior.support, posterior.marginals, k)
            evidence = profiles.log_bayes_factor
        if isinstance(self.k, tuple):
            block_sides = np.bincount(start, self.problem.sides[self.problem.connected]) > 0
            labels = np.where(block_sides[labels] == block_sides[start], labels, start)
        if self.k is not None:
            labels = restore_emptied_blocks(start, posterior._replace(labels=labels))
        self.update_progress()
        return NodeFit(
            renumber_labels(labels),
            posterior.saving + evidence,
            evidence,
            general,
            weight,
            posterior,
        )

    def propagate(
        self, start: Array, general: bool, weight: float | None = None, max_sweeps: int = MAX_SWEEPS
    ) -> Posterior:
        """Return the posterior with the node terms."""
        terms = NodeTermEstimator(self.attributes, np.where(self.is_fixed, start, -1), weight)
        return propagate_beliefs(self.data, start, general, self.rng, max_sweeps, None, terms)

    @cached_property
    def _modules(self) -> Array:
        return self._find_edge_blocks(self.k)

    def _find_edge_blocks(self, k: BlockCount | None) -> Array:
        labels = self.problem.find_labels(k, self.rng, self.update_progress)
        return renumber_labels(labels[self.problem.connected])

    @cached_property
    def _has_enough_labels(self) -> bool:
        """Whether the graph is large, and each of its blocks has many labelled nodes."""
        if self.data.is_small or np.bincount(self.fixed[self.is_fixed]).min() < _MIN_SEED_COUNT:
            return False
        if self.k is not None:
            return self.k == self.label_count
        quality = build_modularity_graph(self.data.positive_adjacency, False, 1.0)
        modules = renumber_labels(run_v_cycle(quality, self.rng))
        return bool(score_unlabelled_modules(modules, self.fixed).max() <= 0)

    @cached_property
    def _diffused_labels(self) -> Array:
        return diffuse_labels(self.data.positive_adjacency, self.fixed)

    @cached_property
    def _embeddings(self) -> list[Array]:
        assert self.attributes is not None
        k = sum(count for _, count in self.parts) or _AUTO_DIMENSION
        dimension, hop_counts = (4 * k + 16, (0, 1, 3, 8)) if self._is_thorough else (k + 6, (1,))
        points = embed_attributes(self.attributes, dimension, self.rng)
        return smooth_points(self.data.positive_adjacency, points, hop_counts)

    def _is_general(self, labels: Array) -> bool:
        if labels.max() >= self.data.get_max_general_blocks(requested=True):
            return False
        if isinstance(self.k, tuple) or self.problem.structure == "general":
            return True
        return self._considers_general and self.problem.select_structure(labels)[0]

    def _start_from_labels(self) -> Array:
        if self._has_enough_labels:  # greedy moves save the slowest sweeps of belief propagation
            model = self.data.select_model(self._diffused_labels)
            labels = move_nodes(model.graph, self._diffused_labels, self.rng, uniform_prior=True)
            return self._constrain(labels, self.label_count)
        if self.k == self.label_count:
            return self._diffused_labels
        labels = self._add_further_blocks(self._diffused_labels)
        return self._constrain(labels, int(labels.max()) + 1)

    def _start_from_modules(self) -> Array:
        if self.k is not None:
            return self._constrain(self._modules, 0)
        majorities = find_majority_labels(self._modules, self.fixed)[self._modules]
        labels = np.where(self.is_fixed | (majorities < 0), self._diffused_labels, majorities)
        return self._add_further_blocks(labels)

    def _add_further_blocks(self, labels: Array) -> Array:
        count = self.parts[0][1] - self.label_count if self.parts else None
        modules = self._modules
        further = select_further_modules(modules, self.fixed, count)
        if (
            count
            and (scores := score_unlabelled_modules(modules, self.fixed)[further]).min(initial=1)
            < 0
        ):
            # The unlabelled blocks may be smaller than those that the edges give for this `k`.
            finer = self._find_edge_blocks(None)
            others = select_further_modules(finer, self.fixed, count)
            other_scores = score_unlabelled_modules(finer, self.fixed)[others]
            if len(others) == count and other_scores.sum() > scores.sum():
                modules, further = finer, others
        blocks = np.full(modules.max() + 1, -1)
        blocks[further] = self.label_count + np.arange(len(further))
        blocks = blocks[modules]
        return np.where((blocks >= 0) & ~self.is_fixed, blocks, labels)

    def _constrain(self, labels: Array, default_count: int) -> Array:
        """Return `labels` with the known labels imposed, and the given blocks on each side."""
        return constrain_labels(
            labels, self.fixed, self.parts or [(np.arange(len(labels)), default_count)]
        )

    def _count_label_errors(self, fit: NodeFit) -> int:
        """Count the labelled nodes that would leave their block if they were free to."""
        terms = NodeTermEstimator(self.attributes, np.full(len(self.fixed), -1), fit.weight)
        posterior = propagate_beliefs(self.data, fit.labels, fit.general, self.rng, 1, None, terms)
        return int(np.count_nonzero((posterior.labels != fit.labels)[self.is_fixed]))

    def _fit_labels(self) -> NodeFit:
        """Return the fit from the diffused labels, unless the edges' own blocks are better."""
        if isinstance(self.k, tuple):
            return self.refine(self._start_from_modules())
        diffused = self.refine(self._start_from_labels())
        if diffused.saving > 0 and self._has_enough_labels:
            return diffused
        matched = self.refine(self._start_from_modules())
        if matched.saving <= diffused.saving:
            return diffused
        # A shorter description is not enough if the edges follow other groups than the labels.
        modules, known = self._modules[self.is_fixed], self.fixed[self.is_fixed]
        partners = match_labels(modules, known, max(modules.max() + 1, self.label_count))
        error_count = np.count_nonzero(partners[known] != modules)
        if matched.saving > 2 * diffused.saving or error_count <= self._count_label_errors(
            diffused
        ):
            return matched
        return diffused

    def _fit_attributes(self) -> Array:
        if self.attributes is None:
            return self._modules
        best = self.refine(self._modules)
        candidate = self._fit_led_by_attributes(best)
        if candidate is not None and self._is_preferred(candidate, best):
            return candidate.labels
        return best.labels if best.attribute_evidence else self._modules

    def _fit_led_by_attributes(self, reference: NodeFit) -> NodeFit | None:
        """Return the best fit that starts from clusters of the attributes, if any is of use."""
        assert self.attributes is not None
        k = int(reference.labels.max()) + 1
        # From a rough start, the general model would split assortative blocks by degree and role.
        self._considers_general &= reference.general or reference.saving <= 0
        if self.k is None and not self.label_count:
            starts = self._climb_block_count()
        else:
            starts = [self._constrain(start, k) for start in self._cluster_attributes(k)]
        if not self._is_thorough and (self.k is None or _has_clear_blocks(reference.posterior)):
            starts = [s for s in starts if self._has_residual_groups(*to_marginals(s), reference)]
        evidences = np.array([self.attributes.compute_evidence(start) for start in starts])
        if not evidences.any():
            return None
        consensus = starts[0]
        if len(starts) > 1:
            fits = [self.refine(start, 1.0) for start in starts]
            consensus = self._constrain(_average_fits(fits), int(consensus.max()) + 1)
        fit = self.refine(consensus)
        min_evidence = _MIN_RETAINED_ATTRIBUTE_EVIDENCE * evidences.max()
        if fit.attribute_evidence >= min_evidence:
            return fit
        # Only the general model can keep apart blocks that have the same edges.
        if self.k is not None and self.problem.structure == "auto" and not fit.general:
            general = self.refine(starts[int(evidences.argmax())], 1.0, general=True)
            if general.attribute_evidence >= min_evidence and _retains_edges(general, reference):
                return general
        # Edges that also have other blocks pull the fit away from the groups that both show.
        fits = [
            self.refine(start, _LEADING_WEIGHT)
            for start in starts
            if self._has_residual_groups(*to_marginals(start), fit)
        ]
        if fits:
            return max(fits, key=_weigh_attributes)
        unweighted = self.refine(consensus, 1.0)
        return unweighted if self._is_preferred(unweighted, reference) else fit

    def _cluster_attributes(self, k: int) -> list[Array]:
        assert self.attributes is not None
        if not 1 < k <= min(MAX_DENSE_BLOCKS, len(self.fixed) - 1):
            return []
        starts, spherical = [], bool(self.attributes.is_tag.any())
        parts = self.parts or [(np.arange(len(self.fixed)), k)]
        for points in self._embeddings:
            labels = np.zeros(len(points), np.int32)
            for nodes, count in parts:
                labels[nodes] = cluster_points(points[nodes], count, spherical, self.rng)
            starts.append(constrain_labels(labels, np.full(len(labels), -1), parts))
        return starts

    def _climb_block_count(self) -> list[Array]:
        """Return the clusterings of the attributes at the `k` of the shortest description."""
        assert self.attributes is not None
        best: list[Array] = []
        k, max_saving, stalled_count = 2, 0.0, 0
        while stalled_count < _MAX_STALLED_COUNTS and (starts := self._cluster_attributes(k)):
            saving = max(
                min(self.data.score_partition(start).saving, 0)
                + self.attributes.compute_evidence(start)
                for start in starts
            )
            stalled_count += 1
            if saving > max_saving + _MIN_RELATIVE_GAIN * abs(max_saving) or not best:
                best, max_saving, stalled_count = starts, saving, 0
            k += 1 + k // 12
            self.update_progress()
        return best

    def _is_preferred(self, fit: NodeFit, reference: NodeFit) -> bool:
        """Whether `fit`, which attributes lead, is better and overrides no clear `reference`."""
        posterior = fit.posterior
        if fit.attribute_evidence <= reference.attribute_evidence:
            return False
        if (self.k is not None and fit.saving > reference.saving) and (
            reference.saving <= 0 or _retains_edges(fit, reference)
        ):
            return True
        return (
            fit.saving > 0
            and _weigh_attributes(fit) > _weigh_attributes(reference)
            and self._has_residual_groups(posterior.support, posterior.marginals, reference)
        )

    def _has_residual_groups(self, support: Array, marginals: Array, fit: NodeFit) -> bool:
        """Whether the blocks that attributes alone predict explain edges that `fit` does not."""
        assert self.attributes is not None
        profiles = self.attributes.fit_profiles(support, marginals, int(support.max()) + 1)
        groups = self.attributes.score_blocks(profiles, support, marginals, True).argmax(axis=1)
        return has_residual_assortativity(self.data.positive_adjacency, groups, fit.labels)


def _has_clear_blocks(posterior: Posterior) -> bool:
    """Whether no block is nearly empty, and the members of each are mostly certain."""
    n, k = len(posterior.labels), len(posterior.prior)
    certain = np.bincount(posterior.labels, posterior.marginals[:, 0], k)
    return bool((certain > np.maximum(0.75 * n * posterior.prior, n / (20 * k))).all())


def _retains_edges(fit: NodeFit, reference: NodeFit) -> bool:
    min_evidence = _MIN_RETAINED_EDGE_EVIDENCE * reference.posterior.edge_evidence
    return fit.posterior.edge_evidence >= min_evidence


def _weigh_attributes(fit: NodeFit) -> float:
    return fit.posterior.saving + _LEADING_WEIGHT * fit.attribute_evidence


def _average_fits(fits: list[NodeFit]) -> Array:
    """Return each node's likeliest block, averaged over those of `fits` that are nearly best."""
    best = max(fits, key=lambda fit: fit.saving)
    k, total = len(best.posterior.prior), best.posterior.to_sparse().toarray()
    for fit in fits:
        if fit is not best and fit.saving >= _MIN_RELATIVE_SAVING * best.saving:
            partners = match_labels(best.posterior.labels, fit.posterior.labels, k)
            total[:, partners] += fit.posterior.to_sparse().toarray()
    return np.asarray(total.argmax(axis=1))
