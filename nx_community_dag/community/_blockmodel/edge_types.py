"""Weights, directions and categories as edge types, and the models that use or ignore each."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from ...graph.compact import Adjacency
from ...graph.operations import renumber_labels, symmetrize
from ...runtime.types import Array
from .._linalg.embedding import build_double_cover
from .objective import compute_saving
from .preprocessing import MAX_BLOCKS, get_max_block_count, select_entries
from .typed_graph import TypedGraph, build_totals, find_reverse_entries, sum_blocks

_MAX_SMALL_ENTRY_COUNT = 200_000  # up to here, further starts of a search take milliseconds
_MAX_AUTO_GENERAL_BLOCKS = 200
_MAX_WEIGHT_BINS = 8
_MAX_TYPES = 12  # of categories times weight bins, unless that leaves under two bins
_CONCENTRATIONS = np.geomspace(0.1, 1e6, 22)


class Model(NamedTuple):
    """One choice of edge types and degree parameters."""

    graph: TypedGraph
    penalty: float  # its description length for a single block, less that of the best model


class Score(NamedTuple):
    """The model that describes a partition best."""

    labels: Array
    saving: float
    model: Model


class BlockData:
    """A graph without self-loops or isolated nodes, and the models that may describe it.

    A pair of adjacent nodes is one edge, so that reciprocal arcs are not counted as independent.
    `categories` and `signs` are those of `classify_pairs`, and are None where they say nothing.
    """

    def __init__(
        self,
        adjacency: Adjacency,
        directed: bool,
        degree_corrected: bool,
        categories: Array | None = None,
        signs: Array | None = None,
    ) -> None:
        self.adjacency, self.directed, self.degree_corrected = adjacency, directed, degree_corrected
        self.symmetric_adjacency = symmetrize(adjacency, directed)
        self.degrees = np.diff(self.symmetric_adjacency.indptr).astype(np.float64)
        self.is_small = self.degrees.sum() <= _MAX_SMALL_ENTRY_COUNT
        weights = self.symmetric_adjacency.weights
        varying = len(adjacency.weights) and len(weights) and np.ptp(weights)
        self.weight_bins = _bin_weights(weights) if varying else None
        self.directions = self._classify_directions() if directed else None
        self._multiplicities = np.ones(len(self.symmetric_adjacency.indices), np.int32)
        binnings = [np.zeros(len(self._multiplicities), np.int16)]
        binnings += [] if self.weight_bins is None else [self.weight_bins]
        self.signs = signs if signs is not None and (signs < 1).any() else None
        self.categories = None
        if categories is not None and np.ptp(categories):
            self.categories = renumber_labels(categories).astype(np.int16)
            binnings = self._combine_categories(binnings, self.categories)
        self.models = [self._build_models(2 * bins, int(bins.max()) + 1)[0] for bins in binnings]
        if self.directions is not None:
            for bins in binnings:
                type_count = 2 * int(bins.max()) + 2
                self.models += self._build_models(4 * bins + self.directions, type_count, True)

    def subsample_edges(self, fraction: float, rng: np.random.Generator) -> BlockData | None:
        """Return a random `fraction` of the adjacent pairs, or None if none is left."""
        entries = self.symmetric_adjacency.drop_weights().to_scipy()
        pairs = sp.triu(entries, format="csr")
        pairs.data = (rng.random(pairs.nnz) < fraction).astype(np.float64)
        pairs = pairs + pairs.T
        if not (matrix := self.adjacency.to_scipy() * pairs).nnz:
            return None
        kept = Adjacency.from_scipy(entries + pairs).get_weights() > 1
        arrays = (None if a is None else a[kept] for a in (self.categories, self.signs))
        adjacency = Adjacency.from_scipy(matrix)
        return BlockData(adjacency, self.directed, self.degree_corrected, *arrays)

    @cached_property
    def positive_adjacency(self) -> Adjacency:
        """The symmetric adjacency without its negative edges, unless there are no others."""
        if self.signs is None or self.signs.max() < 1:
            return self.symmetric_adjacency
        return select_entries(self.symmetric_adjacency, self.signs > 0)

    def get_max_general_blocks(self, requested: bool) -> int:
        """Return the block limit of the general model, which is lower unless it is `requested`."""
        type_count = max(len(model.graph.edge_counts) for model in self.models)
        limit = int(MAX_BLOCKS / math.sqrt(type_count)) if requested else _MAX_AUTO_GENERAL_BLOCKS
        return min(limit, get_max_block_count(len(self.degrees)))

    @cached_property
    def reverse_entries(self) -> Array:
        """For each entry, the index of the same edge in the other endpoint's row."""
        graph = self.models[0].graph
        reverse_entries = np.empty(len(graph.indices), np.int32)
        find_reverse_entries(graph, graph.indptr.astype(np.int32), reverse_entries)
        return reverse_entries

    @cached_property
    def sides(self) -> Array | None:
        """Labels 0 and 1 such that every edge joins both, or None if the graph is not bipartite."""
        cover = build_double_cover(self.symmetric_adjacency.drop_weights().to_scipy()).to_scipy()
        first, second = np.split(connected_components(cover, connection="strong")[1], 2)
        return None if (first == second).any() else (first > second).astype(np.int32)

    def score_partition(self, labels: Array, general: bool = False) -> Score:
        """Return the best model for `labels`, which must use every value up to their maximum."""
        savings = [
            compute_saving(sum_blocks(graph, labels, general)) - penalty
            for graph, penalty in self.models
        ]
        return Score(labels, max(savings), self.models[int(np.argmax(savings))])

    def select_model(self, labels: Array, general: bool = False) -> Model:
        """Return the best model for `labels`, without scoring them if there is only one."""
        if len(self.models) == 1:
            return self.models[0]
        return self.score_partition(labels, general).model

    def compute_single_block_length(self) -> float:
        """Return the cost of the edges' endpoints, which is all that degree correction changes."""
        n, endpoint_count = len(self.degrees), self.degrees.sum()
        edge_count = endpoint_count / 2
        length = (
            endpoint_count * math.log(n) - math.lgamma(edge_count + 1) - edge_count * math.log(2)
        )
        if self.degree_corrected:
            length -= _fit_concentration(self.degrees[None], np.full(n, 1 / n))[1]
        return float(length)

    def _combine_categories(self, binnings: list[Array], categories: Array) -> list[Array]:
        """Return the `binnings` by sign only, and by category. No model ignores the signs."""
        max_types = _MAX_TYPES * (3 if self.is_small else 1)

        def combine(groups: Array, bins: Array) -> Array:
            # Coarser bins keep the number of types, and so the memory per node, bounded.
            bin_count = min(int(bins.max()) + 1, max(2, max_types // (int(groups.max()) + 1)))
            coarse = bins * bin_count // (bins.max() + 1)
            return renumber_labels(groups * bin_count + coarse).astype(np.int16)

        signs = binnings[0] if self.signs is None else renumber_labels(self.signs + 1)
        groupings = [categories] if signs.max() == categories.max() else [signs, categories]
        return [combine(groups, bins) for groups in groupings for bins in binnings]

    def _classify_directions(self) -> Array | None:
        """Return 0 for a reciprocal edge, 2 for an outgoing one and 3 for an incoming one.

        Returns None if all edges are reciprocal.
        """
        arcs = self.adjacency.drop_weights().to_scipy()
        codes = Adjacency.from_scipy(2 * arcs + 3 * arcs.T).weights
        return (codes % 5).astype(np.int16) if (codes != 5).any() else None

    def _build_models(
        self, channels: Array, type_count: int, directed: bool = False
    ) -> list[Model]:
        """Return the model of these edge types; if `directed`, with and without in-degrees.

        Only a model with one degree per node can attribute to blocks that some nodes send edges and
        others receive them.
        """
        adjacency, n = self.symmetric_adjacency, len(self.degrees)
        symmetric = np.arange(type_count) % 2 == 0 if directed else np.ones(type_count, np.bool_)
        counts: Array = self.degrees[:, None, None]
        if type_count > 1:
            flat_indices = adjacency.get_row_indices() * np.int64(2 * type_count) + channels
            counts = np.bincount(flat_indices, minlength=2 * n * type_count).reshape(n, -1, 2)
        edge_counts = counts.sum(axis=(0, 2)) / 2
        exposures = np.ones((n, type_count))
        if self.degree_corrected:
            exposures = self.degrees[:, None] * _estimate_proportions(counts.sum(axis=2))[0]

        def build_model(out_fractions: Array | float, penalty: float) -> Model:
            out = exposures * np.where(symmetric, 0.5, out_fractions)
            totals = build_totals(out, exposures - out, edge_counts)
            arrays = (adjacency.indptr, adjacency.indices, channels, self._multiplicities)
            return Model(TypedGraph(*arrays, totals, np.ones(n), edge_counts, symmetric), penalty)

        if directed and self.degree_corrected:
            fractions, saving = _estimate_proportions(counts[:, ~symmetric].sum(axis=1))
            if saving > 0:
                return [build_model(fractions[:, :1], 0.0), build_model(0.5, saving)]
        return [build_model(0.5, 0.0)]


def _estimate_proportions(counts: Array) -> tuple[Array, float]:
    """Return the rows' posterior mean proportions, and the log Bayes factor that they differ."""
    proportions = counts.sum(axis=0) / counts.sum()
    if np.count_nonzero(proportions) < 2:
        return proportions[None], 0.0
    used = proportions > 0
    concentration, saving = _fit_concentration(counts[:, used], proportions[used])
    if saving == 0:
        return proportions[None], 0.0
    posterior = counts + concentration * proportions
    return posterior / posterior.sum(axis=1, keepdims=True), saving


def _bin_weights(weights: Array) -> Array:
    """Return each weight's bin. The bin count grows with the cube root of the edges."""
    bin_count = int(np.clip((len(weights) / 2) ** (1 / 3) / 2, 2, _MAX_WEIGHT_BINS))
    values, counts = np.unique(weights, return_counts=True)
    mid_ranks = (np.cumsum(counts) - counts / 2) / len(weights)
    # Ranks alone would miss a gap between strong and weak edges, and values alone would leave most
    # bins to a few outliers.
    positions = (mid_ranks + (values - values[0]) / np.ptp(values)) / 2
    bins = (positions * bin_count).astype(np.int32)
    thresholds = values[1:][np.diff(bins) > 0]
    return np.searchsorted(thresholds, weights, side="right").astype(np.int16)


def _fit_concentration(counts: Array, proportions: Array) -> tuple[float, float]:
    """Fit a Dirichlet-multinomial distribution with mean `proportions` to the rows of `counts`.

    Returns its concentration, and its log Bayes factor against the multinomial if that is positive.
    """

    def sum_log_rising_factorials(values: Array, starts: Array) -> Array:
        frequencies = np.bincount(values.astype(np.int64).ravel())
        distinct = np.flatnonzero(frequencies)
        terms = gammaln(starts[:, None] + distinct) - gammaln(starts[:, None])
        return np.asarray((terms - distinct * np.log(starts[:, None])) @ frequencies[distinct])

    concentrations = _CONCENTRATIONS * len(proportions)
    evidence = -sum_log_rising_factorials(counts.sum(axis=1), concentrations)
    for proportion in np.unique(proportions):
        columns = counts[:, proportions == proportion]
        evidence += sum_log_rising_factorials(columns, concentrations * proportion)
    saving = float(evidence.max()) - math.log(len(concentrations))
    return float(concentrations[evidence.argmax()]), max(saving, 0.0)
