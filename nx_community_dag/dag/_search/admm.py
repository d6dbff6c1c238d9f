"""The convex problem of one DC step, solved by ADMM.

The primal variable carries the squared loss, and the consensus variable the L1 penalty and the
constraints. All matrices are [child, parent], in standard units.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel
from ...runtime.parallel import map_threads, run_interruptibly, split_range
from ...runtime.types import Array, ProgressCallback
from .._data.constraints import FORBIDDEN, UNPENALIZED, EdgeConstraints
from .._data.standardized import StandardizedData
from .._model.cycles import find_cycle_closing_edges, find_short_cycles

_RELAXATION = 1.7
_CHECK_INTERVAL = 10  # iterations between searches for violated constraints, and changes of rho
_PROJECTION_SWEEPS = 4  # over the cycles' multipliers, in one iteration


class _Matrices(NamedTuple):
    correlation: Array
    inverse: Array  # of the correlation matrix plus rho
    right_side: Array
    primal: Array
    consensus: Array
    dual: Array  # scaled by 1 / rho, as are the next two
    penalty: Array
    multiplier_sums: Array  # the cycles' multipliers, summed by entry
    upper_bound: Array  # on the magnitude of the consensus variable
    residuals: Array  # (2, p) squared primal and dual residuals, by child


class _Cycles(NamedTuple):
    indptr: Array
    flat_indices: Array
    multipliers: Array


class ConvexStep:
    """Solves the problem for one active set after another, each from the last one's solution."""

    def __init__(
        self,
        standardized: StandardizedData,
        constraints: EdgeConstraints,
        tau: float,
        mu: float,
        rho: float | None,
    ) -> None:
        """`mu` and `rho` are against the unaveraged loss in the data's units."""
        p, std = len(standardized.names), standardized.std
        self.std, self.edge_status = std, constraints.edge_status
        self.thresholds = tau * std / std[:, None]  # tau in standard units
        self.l1_weights = mu / standardized.row_count / std / std[:, None]
        eigenvalues, self.eigenvectors = run_interruptibly(np.linalg.eigh, standardized.correlation)
        self.eigenvalues = np.maximum(eigenvalues, 0)
        self.matrices = _Matrices._make(
            [standardized.correlation, *np.zeros((8, p, p)), np.zeros((2, p))]
        )
        self.cycles = _Cycles(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0))
        self.rho = 1.0
        self._rescale_rho(
            1.0 if rho is None else rho / standardized.row_count / float(np.mean(std**2))
        )

    @property
    def weight_ratios(self) -> Array:
        """The magnitudes of the solution's weights, divided by tau."""
        return np.asarray(np.abs(self.matrices.consensus) / self.thresholds)

    def find_binding_pairs(self) -> Array:
        """Return the (2, m) parents and children whose acyclicity constraints bind."""
        binding = (self.weight_ratios > 1 - 1e-9) | (
            self.matrices.multiplier_sums > 1e-9 * self.thresholds
        )
        return np.array(np.nonzero(binding))[::-1]

    def solve(
        self, edges: Array, tol: float, max_iter: int, update_progress: ProgressCallback
    ) -> bool:
        """Solve with the acyclic `edges` active, and return whether the solver converged."""
        matrices, p = self.matrices, len(self.std)
        active = self._set_active_edges(edges)
        chunks = split_range(p, p * p / 200, max_chunks=8)
        imposed: dict[tuple[int, ...], None] = {}

        def update_primal(rows: slice) -> None:
            np.matmul(matrices.right_side[rows], matrices.inverse, out=matrices.primal[rows])
            _apply_relaxation(matrices, rows.start, rows.stop)

        for iteration in range(1, max_iter + 1):
            map_threads(update_primal, chunks)
            excess = _project_cycle_constraints(matrices, self.cycles, self.thresholds, self.std)
            map_threads(
                lambda rows: _soft_threshold(matrices, self.rho, rows.start, rows.stop), chunks
            )
            if iteration % _CHECK_INTERVAL and iteration < max_iter:
                continue
            update_progress()
            primal, dual = np.sqrt(matrices.residuals.sum(axis=1)) / p
            violated = [
                c
                for c in find_short_cycles(self.weight_ratios, active, 100 * tol)
                if c not in imposed
            ]
            if not violated and max(primal, dual) < tol and excess < 100 * tol:
                return True
            if violated:
                imposed.update(dict.fromkeys(violated))
                self._impose_cycles(list(imposed))
            residual_ratio = np.sqrt((primal + 1e-3 * tol) / (dual + 1e-3 * tol))
            if not 0.5 < residual_ratio < 2:
                self._rescale_rho(float(np.clip(residual_ratio, 0.1, 10)))
        return False

    def _set_active_edges(self, edges: Array) -> Array:
        matrices = self.matrices
        active = np.zeros(matrices.upper_bound.shape, np.bool_)
        active[edges[1], edges[0]] = True
        matrices.upper_bound[:] = np.where(
            active, np.inf, self.thresholds * ~find_cycle_closing_edges(active)
        )
        matrices.penalty[:] = self.l1_weights / self.rho * ~active
        if self.edge_status.size:
            (
                matrices.upper_bound[self.edge_status == FORBIDDEN],
                matrices.penalty[self.edge_status >= UNPENALIZED],
            ) = 0, 0
        matrices.multiplier_sums[:] = 0
        self.cycles = _Cycles(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0))
        return active

    def _impose_cycles(self, cycles: list[tuple[int, ...]]) -> None:
        """Constrain these cycles, which begin with those constrained so far."""
        multipliers = np.zeros(len(cycles))
        multipliers[: len(self.cycles.multipliers)] = self.cycles.multipliers
        flat_indices = np.array([flat_index for cycle in cycles for flat_index in cycle], np.int64)
        self.cycles = _Cycles(np.cumsum([0, *map(len, cycles)]), flat_indices, multipliers)

    def _rescale_rho(self, factor: float) -> None:
        matrices = self.matrices
        factor = float(np.clip(self.rho * factor, 1e-8, 1e4)) / self.rho
        self.rho *= factor
        for scaled in (
            matrices.dual,
            matrices.penalty,
            matrices.multiplier_sums,
            self.cycles.multipliers,
        ):
            scaled /= factor
        np.matmul(
            self.eigenvectors / (self.eigenvalues + self.rho),
            self.eigenvectors.T,
            out=matrices.inverse,
        )
        matrices.right_side[:] = matrices.correlation + self.rho * (
            matrices.consensus - matrices.dual
        )


@kernel
def _apply_relaxation(matrices: _Matrices, start: int, stop: int) -> None:
    """Zero each child's own coefficient, and store the over-relaxed consensus target in `dual`."""
    for child in range(start, stop):
        primal, inverse, consensus, dual = (
            matrices.primal[child],
            matrices.inverse[child],
            matrices.consensus[child],
            matrices.dual[child],
        )
        self_coefficient = primal[child] / inverse[child]
        for parent in range(len(primal)):
            primal[parent] -= self_coefficient * inverse[parent]
            dual[parent] += _RELAXATION * primal[parent] + (1 - _RELAXATION) * consensus[parent]


@inline_subroutine
def _compute_magnitude(matrices: _Matrices, child: int, parent: int) -> float:
    magnitude = (
        abs(matrices.dual[child, parent])
        - matrices.penalty[child, parent]
        - matrices.multiplier_sums[child, parent]
    )
    return float(min(max(magnitude, 0.0), matrices.upper_bound[child, parent]))


@kernel
def _project_cycle_constraints(
    matrices: _Matrices, cycles: _Cycles, thresholds: Array, std: Array
) -> float:
    """Project onto the cycle constraints by dual ascent, and return the last maximum violation."""
    p = len(std)
    for _ in range(_PROJECTION_SWEEPS):
        max_violation = 0.0
        for cycle, multiplier in enumerate(cycles.multipliers):
            excess, curvature = 1.0, 0.0
            for flat_index in cycles.flat_indices[cycles.indptr[cycle] : cycles.indptr[cycle + 1]]:
                child, parent = divmod(flat_index, p)
                excess += (
                    _compute_magnitude(matrices, child, parent) / thresholds[child, parent] - 1
                )
                curvature += 1 / (thresholds[child, parent] * std[child]) ** 2
            change = max(excess / curvature, -multiplier)
            cycles.multipliers[cycle] += change
            max_violation = max(max_violation, abs(change) * curvature)
            for flat_index in cycles.flat_indices[cycles.indptr[cycle] : cycles.indptr[cycle + 1]]:
                child, parent = divmod(flat_index, p)
                matrices.multiplier_sums[child, parent] += change / (
                    thresholds[child, parent] * std[child] ** 2
                )
    return max_violation


@kernel
def _soft_threshold(matrices: _Matrices, rho: float, start: int, stop: int) -> None:
    """Update the consensus and dual variables, and the next primal update's right-hand side."""
    for child in range(start, stop):
        primal_squares = dual_squares = 0.0
        for parent in range(len(matrices.primal)):
            consensus = np.copysign(
                _compute_magnitude(matrices, child, parent), matrices.dual[child, parent]
            )
            primal_squares += (matrices.primal[child, parent] - consensus) ** 2
            dual_squares += (matrices.consensus[child, parent] - consensus) ** 2
            matrices.consensus[child, parent] = consensus
            matrices.dual[child, parent] -= consensus
            proximal_term = rho * (consensus - matrices.dual[child, parent])
            matrices.right_side[child, parent] = matrices.correlation[child, parent] + proximal_term
        matrices.residuals[0, child], matrices.residuals[1, child] = (
            primal_squares,
            dual_squares * rho**2,
        )
