"""The search for a given number of blocks on each side of a bipartite graph."""

import numpy as np

from ...graph.operations import renumber_labels
from ...runtime.types import Array
from .._linalg.embedding import cluster_rows
from .known_count import KnownCountSearch, is_same_optimum
from .preprocessing import fill_blocks
from .search import get_saving
from .starts import Embedding, embed_graph


class BipartiteSearch(KnownCountSearch):
    """Fits blocks that each lie within one side."""

    def run_sides(self, sides: Array, counts: tuple[int, int]) -> Array:
        """Return labels with ``counts[side]`` blocks on each side, those of side 0 first."""
        k = sum(counts)
        if k == 2:
            return sides.astype(np.int32)
        starts, assortative_saving = [], 0.0
        if counts[0] == counts[1] and self.structure != "general":
            search = KnownCountSearch(self.data, "assortative", self.rng, self.update_progress)
            assortative = search.run(counts[0])
            assortative_saving = assortative.saving
            starts.append(self._restrict(assortative.labels + counts[0] * sides, sides, counts))
            if self.structure == "assortative" or k > self.max_general_blocks:
                return starts[0]
        embeddings = embed_graph(self.data, 2 * max(counts), self.rng, self.update_progress)
        spectral = [self._cluster_sides(embedding, sides, counts) for embedding in embeddings]
        distinct = [s for s in spectral if not any(is_same_optimum(s, t, k) for t in starts)]
        fits = [(self._propagate(start, True), start) for start in [*starts, *distinct]]
        general, start = max(fits, key=lambda pair: get_saving(pair[0]))
        gain = general.saving - self._score(sides.astype(np.int32), True)
        if starts and 2 * assortative_saving > max(gain, 0):
            return starts[0]
        # Belief propagation may empty a block that the graph does not support.
        labels = np.where((general.labels >= counts[0]) == sides, general.labels, start)
        return self._restrict(labels, sides, counts)

    def _cluster_sides(self, embedding: Embedding, sides: Array, counts: tuple[int, int]) -> Array:
        """Return k-means clusters of each side. Each eigenvector has a mirror image."""
        columns = slice(max(2 * min(counts), np.count_nonzero(np.abs(embedding.ratios) > 1)))
        points = embedding.vectors[:, columns] * np.abs(embedding.ratios[columns], dtype=np.float32)
        labels, spherical = np.zeros(len(sides), np.int32), self.data.degree_corrected
        for side, count in enumerate(counts):
            nodes = sides == side
            degrees = self.data.degrees[nodes]
            clusters = cluster_rows(points[nodes], degrees, count, self.rng, spherical, 4, True)
            labels[nodes] = side * counts[0] + renumber_labels(clusters)
        return self._restrict(labels, sides, counts)

    def _restrict(self, labels: Array, sides: Array, counts: tuple[int, int]) -> Array:
        return fill_side_blocks(labels, sides, counts, self.data.degrees)


def fill_side_blocks(labels: Array, sides: Array, counts: tuple[int, int], degrees: Array) -> Array:
    """Return `labels` with every block of each side in use, and -1 as its side's largest block."""
    labels = labels.astype(np.int32)
    for side, count in enumerate(counts):
        nodes, offset = sides == side, side * counts[0]
        blocks = labels[nodes] - offset
        blocks[blocks < 0] = np.bincount(blocks[blocks >= 0], minlength=1).argmax()
        labels[nodes] = offset + fill_blocks(blocks, count, degrees[nodes])
    return labels
