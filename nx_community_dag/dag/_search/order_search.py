"""The search over orders, in kernel calls short enough to interrupt."""

import math
from typing import Any

import networkx as nx
import numpy as np

from ...runtime.parallel import raise_if_cancelled, split_range
from ...runtime.types import Array, ProgressCallback
from .._data.constraints import ACTIVE, FORBIDDEN, PENALIZED, REQUIRED, UNPENALIZED, EdgeConstraints
from .._data.standardized import StandardizedData
from .._model.cycles import break_cycles
from .._model.sweep import make_tableau
from .block_score import BlockScore, make_block_family
from .gaussian_score import GaussianScore
from .order_kernels import improve_order, order_greedily, refit_nodes
from .screening import find_reversal_candidates, screen_pairs
from .search_arrays import (
    OPERATION_COUNT,
    QUEUE_LENGTH,
    CandidateNeighbors,
    OrderState,
    SearchArrays,
    Worklist,
)

UNUSED_RNG_STATE = np.zeros(1, np.uint64)  # for a search without perturbations
_MAX_UNSCREENED_NODES = 64  # up to this many variables, every pair is a candidate
_MAX_UNSCREENED_BLOCKS = 12  # the same under the block score, which costs more for each pair
_CACHE_SLOTS_PER_PAIR, _MAX_CACHE_SLOTS = 200, 1 << 21
_KERNEL_BUDGET = 5_000_000  # operations between checks for cancellation
_MAX_PARENTS = 500
_MAX_ROUNDS = 8
# The default operation budgets of the perturbations.
_SMALL_GRAPH_BUDGET, _BASE_BUDGET, _BUDGET_PER_PAIR = 60_000_000, 12_000_000, 50


class OrderSearch:
    """An order of the variables with each one's parents, and the steps that improve them."""

    search: SearchArrays

    def __init__(
        self,
        standardized: StandardizedData,
        constraints: EdgeConstraints,
        edge_penalty: float,
        update_progress: ProgressCallback,
    ) -> None:
        """The local score is that of the data's blocks or, without them, the linear Gaussian."""
        blocks = standardized.blocks
        self.standardized, self.constraints, self.blocks = standardized, constraints, blocks
        self.update_progress = update_progress
        self.p = p = len(standardized.names)
        degrees_of_freedom, penalties = standardized.degrees_of_freedom, np.zeros(REQUIRED + 1)
        max_unpenalized = int((constraints.edge_status >= UNPENALIZED).sum(axis=1).max(initial=0))
        if max_unpenalized > degrees_of_freedom - 2:
            raise ValueError(
                f"too few rows: {standardized.row_count} cannot fit the {max_unpenalized} "
                "required or unpenalized parents of one variable"
            )
        max_parents = max(1, min(p - 1, (degrees_of_freedom - 1) // 3, _MAX_PARENTS))
        max_parents = min(max_parents, degrees_of_freedom - 2 - max_unpenalized)
        penalties[[PENALIZED, ACTIVE]] = edge_penalty
        self._capacity = max_parents + max_unpenalized
        self.score: Any
        if blocks is None:
            row_count, std = float(standardized.row_count), standardized.std
            self.score = GaussianScore(row_count, np.empty(0), penalties, max_parents, std, 0.0)
            self._families = [self._make_family(0), self._make_family(0)]
        else:
            keys = np.random.default_rng(0).integers(1, 1 << 64, (2, p), np.uint64)
            self.score = BlockScore(blocks, np.empty(0), penalties, max_parents, keys)
            current = make_block_family(
                blocks, min(_CACHE_SLOTS_PER_PAIR * p * p, _MAX_CACHE_SLOTS)
            )
            cache: dict[str, Any] = {
                "cached_keys": current.cached_keys,
                "cached_scores": current.cached_scores,
            }
            self._families = [current, make_block_family(blocks, 1)._replace(**cache)]
        self._is_screened = p > (
            _MAX_UNSCREENED_NODES if blocks is None else _MAX_UNSCREENED_BLOCKS
        )
        self._order, self._rank = np.arange(p), np.full(p, p)
        self._unpenalized_edges = np.array(np.nonzero(constraints.edge_status >= UNPENALIZED))[::-1]
        self._screened_scores, self._remaining_budget = np.full(p, np.nan), math.inf
        self._rebuild_candidates(self._unpenalized_edges, np.empty((2, 0), np.int64))

    @property
    def edges(self) -> Array:
        """The (2, m) parents and children."""
        return np.array(np.divmod(self._keys[self.search.state.parent], self.p))[::-1]

    @property
    def total_score(self) -> float:
        return float(self.search.state.scores.sum())

    @property
    def edge_penalty(self) -> float:
        return float(self.score.penalties[PENALIZED])

    @property
    def equal(self) -> bool:
        """Whether the score takes all noise variances as equal."""
        return len(self.score.precisions) > 0

    def start(self, edges: Array | None) -> None:
        """Select candidate neighbors, and start from `edges` or, if None, from a greedy order."""
        if self._is_screened:
            pairs = self._screen_pairs(np.arange(self.p))
        else:
            pairs = np.array(np.triu_indices(self.p, 1))
        included = [pairs, self._unpenalized_edges, *([] if edges is None else [edges])]
        self._rebuild_candidates(np.hstack(included), self.edges)
        if edges is None:
            self.start_greedily()
        else:
            self.start_from(edges)

    def restrict(self, pairs: Array, edges: Array) -> None:
        """Make `edges` the active edges, and restrict the candidates to them and `pairs`."""
        self._rebuild_candidates(np.hstack([pairs, edges, self._unpenalized_edges]), edges)
        candidates, parent = self.search.candidates, self.search.state.parent
        candidates.status[
            (parent | parent[candidates.reverse_entry]) & (candidates.status == PENALIZED)
        ] = ACTIVE

    def start_greedily(self) -> None:
        """Order the variables by how well the earlier ones explain them."""
        self._rank[:] = self.p
        self.search.state.parent[:] = False
        self._refit_nodes()
        variances = self.score.precisions if self.equal else np.ones(self.p)
        keys = np.empty((3, self.p))
        keys[:2] = 2 * np.maximum(self.constraints.tier, 0), variances / variances.max()
        keys[2] = keys[0] + keys[1]
        for ranks in split_range(self.p, self.p / 100):
            raise_if_cancelled()
            order_greedily(self.search, keys, ranks.start, ranks.stop)
        self._sort_topologically(np.empty((2, 0), np.int64))
        self._refit_nodes()

    def start_from(self, edges: Array) -> None:
        """Start from the allowed ones among the acyclic `edges`, which must be candidates."""
        edges = edges[:, self.constraints.get_status(edges[1], edges[0]) != FORBIDDEN]
        self._rank[self._order] = np.arange(self.p)
        self._sort_topologically(edges)
        self.search.state.parent[:] = np.isin(self._keys, edges[1] * self.p + edges[0])
        self._refit_nodes()

    def rescore(
        self,
        *,
        edge_penalty: float | None = None,
        active_penalty: float | None = None,
        min_weight: float | None = None,
        noise_variance: float | None = None,
    ) -> None:
        """Change the penalties or the minimum weight, or assume one common noise variance."""
        if edge_penalty is not None:
            self.score.penalties[[PENALIZED, ACTIVE]] = edge_penalty
        if active_penalty is not None:
            self.score.penalties[ACTIVE] = active_penalty
        if min_weight is not None:
            self.score = self.score._replace(min_weight=min_weight)
        if noise_variance is not None:
            precisions = self.standardized.row_count * self.standardized.std**2 / noise_variance
            self.score = self.score._replace(precisions=precisions)
        self.search = self.search._replace(score=self.score)
        self._screened_scores[:] = np.nan

    def descend(self, perturbation_count: int, rng_state: Array) -> None:
        """Refit, reinsert nodes until the score is locally optimal, then try perturbations."""
        self._refit_nodes()
        best_state = OrderState(*(array.copy() for array in self.search.state))
        while True:
            perturbation_count = improve_order(
                self.search, best_state, perturbation_count, _KERNEL_BUDGET, rng_state
            )
            self._remaining_budget -= int(self.search.worklist.counts[OPERATION_COUNT])
            perturbation_count *= self._remaining_budget > 0
            raise_if_cancelled()
            self.update_progress()
            if not perturbation_count and not self.search.worklist.counts[QUEUE_LENGTH]:
                return

    def optimize(self, perturbation_count: int, rng_state: Array) -> None:
        """Alternate `descend` with expanding the candidates, until screening finds no new pair."""
        for attempt in range(_MAX_ROUNDS):
            self.descend(0 if attempt else perturbation_count, rng_state)
            if not (self._is_screened and self._expand_candidates()):
                break

    def perturb(self, round_count: int | None, rng_state: Array) -> None:
        """Run `round_count` rounds of p perturbations; if None, until stalled or over budget."""
        if round_count is not None:
            for _ in range(round_count):
                self.optimize(self.p, rng_state)
            return
        is_small = self.p <= _MAX_UNSCREENED_NODES
        perturbation_count = min(self.p, _MAX_UNSCREENED_NODES + self.p // 10)
        operation_budget = _BASE_BUDGET + _BUDGET_PER_PAIR * min(self.p, 2500) ** 2
        self._remaining_budget = _SMALL_GRAPH_BUDGET if is_small else operation_budget
        max_stalled_iterations = remaining_iterations = 4 if is_small else 1
        while remaining_iterations and self._remaining_budget > 0:
            previous_score = self.total_score
            self.optimize(perturbation_count, rng_state)
            has_improved = self.total_score < previous_score - 1e-3
            remaining_iterations = (
                max_stalled_iterations if has_improved else remaining_iterations - 1
            )

    def _make_family(self, extra_capacity: int) -> Any:
        if self.blocks is None:
            return make_tableau(self.standardized.correlation, self._capacity + extra_capacity)
        return make_block_family(self.blocks, 8 * self.p + 1)

    def _screen_pairs(self, nodes: Array) -> Array:
        cost = 2 if self.blocks is None else 200 + self.blocks.codes.shape[1] // 4
        status = self.constraints.edge_status
        return screen_pairs(self.search, self._make_family, status, nodes, cost)

    def _expand_candidates(self) -> bool:
        """Screen the nodes whose score has changed, and return whether any pair was added."""
        scores = self.search.state.scores
        stale = np.flatnonzero(~(np.abs(scores - self._screened_scores) < 1e-6))
        self._screened_scores = scores.copy()
        pairs = self._screen_pairs(stale)
        pairs = np.hstack([pairs, find_reversal_candidates(self.edges, self.p)])
        pairs = pairs[:, ~self._contains_keys(pairs[0] * self.p + pairs[1])]
        if pairs.size:
            self._rebuild_candidates(np.hstack([pairs, np.divmod(self._keys, self.p)]), self.edges)
        return bool(pairs.size)

    def _contains_keys(self, keys: Array) -> Array:
        return np.asarray(np.append(self._keys, -1)[np.searchsorted(self._keys, keys)] == keys)

    def _sort_topologically(self, edges: Array) -> None:
        """Change the order minimally to agree with the constraints and, if possible, `edges`."""
        order_edges = self.constraints.build_order_edges()
        node_count = max(self.p, int(order_edges.max(initial=0)) + 1)
        if order_edges.size:
            strengths = np.repeat([0, 1], [edges.shape[1], order_edges.shape[1]])
            edges = break_cycles(np.hstack([edges, order_edges]), strengths, node_count)
        ranks = np.pad(self._rank, (0, node_count - self.p), constant_values=-1)
        if (ranks[edges[0]] > ranks[edges[1]]).any():
            graph = nx.empty_graph(node_count, nx.DiGraph)
            graph.add_edges_from(edges.T.tolist())
            order = nx.lexicographical_topological_sort(graph, ranks.item)
            self._order[:] = [node for node in order if node < self.p]
            self._rank[self._order] = np.arange(self.p)

    def _refit_nodes(self) -> None:
        for chunk in split_range(self.p, len(self._keys) / max(self.p, 1) / 10):
            raise_if_cancelled()
            refit_nodes(self.search, self._order[chunk].copy())

    def _rebuild_candidates(self, pairs: Array, edges: Array) -> None:
        p = self.p
        keys = np.sort([pairs[0] * p + pairs[1], pairs[1] * p + pairs[0]], axis=None)
        self._keys = keys = keys[np.diff(keys, prepend=-1) > 0]
        nodes, neighbors = np.divmod(keys, p)
        indptr = np.searchsorted(nodes, np.arange(p + 1))
        reverse_entry = np.argsort(neighbors, kind="stable")
        candidates = CandidateNeighbors(
            indptr,
            neighbors,
            reverse_entry,
            self.constraints.get_status(nodes, neighbors),
            self.constraints.tier,
        )
        parent, improves_score = np.zeros((2, len(keys)), np.bool_)
        parent[np.searchsorted(keys, edges[1] * p + edges[0])] = True
        queue, changed = np.empty((2, p + 1), np.int64)
        queued, is_changed = np.zeros((2, p), np.bool_)
        worklist = Worklist(
            queue, queued, changed, is_changed, np.zeros(4, np.int64), np.full(p, -1)
        )
        state = OrderState(self._order, self._rank, np.zeros(p), parent, improves_score)
        self.search = SearchArrays(self.score, candidates, state, worklist, *self._families)
