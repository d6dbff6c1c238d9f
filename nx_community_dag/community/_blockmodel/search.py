"""The steps that the searches for the shortest description share."""

import math
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from ...graph.compact import Adjacency
from ...graph.operations import renumber_labels
from ...runtime.types import Array, ProgressCallback
from .._modularity.multilevel import run_v_cycle
from .._modularity.quality import build_modularity_graph
from .belief_propagation import Posterior, propagate_beliefs
from .edge_types import BlockData
from .objective import compute_label_cost, prefers_general
from .preprocessing import fill_blocks
from .starts import Embedding, cluster_embedding

type Structure = Literal["auto", "assortative", "general"]

PROBE_COUNT = 12  # eigenvalues that one block of SIMD lanes yields
_PROBE_SWEEPS = 2  # on a large graph, these decide whether a general fit may reach its target
_MIN_PROBE_FRACTION = 0.9
get_saving = attrgetter("saving")


class Fit(NamedTuple):
    """A partition, its saving over a single block, and the posterior that it comes from."""

    labels: Array
    saving: float
    posterior: Posterior | None = None


class Search:
    """The state of a search: modularity and spectral starts, refined by belief propagation."""

    def __init__(
        self,
        data: BlockData,
        structure: Structure,
        rng: np.random.Generator,
        update_progress: ProgressCallback = lambda: None,
    ) -> None:
        self.data, self.structure, self.rng = data, structure, rng
        self.update_progress = update_progress
        self.node_count = len(data.degrees)
        self.max_general_blocks = data.get_max_general_blocks(structure == "general")

    def _select_general(self, embeddings: list[Embedding], k: int) -> list[Embedding]:
        """Return the embeddings that may show blocks that the assortative model cannot."""
        if self.structure == "general" or not self.data.degree_corrected:
            return embeddings
        return embeddings[not embeddings[0].is_disassortative(k) :]

    def _find_modules(self, adjacency: Adjacency, resolution: float) -> Array:
        return run_v_cycle(build_modularity_graph(adjacency, False, resolution), self.rng)

    def _cluster(self, embedding: Embedding, k: int, general: bool) -> Array:
        labels = cluster_embedding(self.data, embedding, k, general, self.rng)
        return fill_blocks(labels, k, self.data.degrees)

    def _score(self, labels: Array, general: bool) -> float:
        return self.data.score_partition(labels, general).saving

    def _prefers_general(self, assortative: Fit, general: Fit) -> bool:
        """Apply `prefers_general` to the sums over partitions and, if it saves, to the partition.

        The assortative search optimises the latter, so the sums alone would favour the other model.
        """
        if not prefers_general(assortative.saving, general.saving):
            return False
        saving = self._score(renumber_labels(assortative.labels), False)
        return saving <= 0 or prefers_general(
            saving, self._score(renumber_labels(general.labels), True)
        )

    def _prefers_coclusters(self, assortative: Fit, general: Fit) -> bool:
        """Whether the graph is bipartite, and the rule of one half fails beyond its two sides."""
        if assortative.saving <= 0 or self.data.sides is None:
            return False
        side_saving = max(self._score(self.data.sides, True), 0)
        return not prefers_general(assortative.saving, general.saving - side_saving)

    def _propagate(self, start: Array, general: bool, target: float = -math.inf) -> Fit:
        """Run belief propagation, unless `start` would miss `target` even with free labels."""
        if not start.any():
            return Fit(start, 0.0)
        if target > 0:
            _, saving, model = self.data.score_partition(start, general)
            if saving + compute_label_cost(np.bincount(start)) < target:
                return Fit(start, saving)
            if general and not self.data.is_small:
                probe = propagate_beliefs(self.data, start, True, self.rng, _PROBE_SWEEPS, model)
                if 0 < probe.saving < _MIN_PROBE_FRACTION * target:
                    return Fit(start, saving)
        else:
            model = self.data.select_model(start, general)
        posterior = propagate_beliefs(self.data, start, general, self.rng, model=model)
        labels = posterior.labels
        # A poor start can hide that weights or directions are informative.
        is_complete = np.bincount(labels, minlength=start.max() + 1).all()
        if is_complete and (refitted := self.data.select_model(labels, general)) is not model:
            rerun = propagate_beliefs(self.data, labels, general, self.rng, model=refitted)
            posterior = max(posterior, rerun, key=get_saving)
        self.update_progress()
        return Fit(posterior.labels, posterior.saving, posterior)
