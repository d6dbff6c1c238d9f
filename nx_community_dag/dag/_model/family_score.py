"""The score of one family, where a node is a block of columns.

A categorical node is its indicator columns, and a numeric parent may add smooth terms. The score is
minus twice the gain in log-likelihood over having no parents, plus BIC's penalty for every
parameter beyond one an edge. A categorical child's categorical parents are scored by the BDeu
marginal likelihood of their contingency table instead, which includes their interactions.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.types import Array
from .._data.blocks import CURVED, LINEAR, NodeBlocks
from .sweep import SINGULAR

MAX_FAMILY_COLUMNS = 512
MAX_TABLE_CELLS = 1 << 17
_MAX_BIT_SET_CELLS = 256  # a larger table is counted faster row by row
_TABLE_OPERATIONS, _CELL_OPERATIONS = 2_000, 50
INFEASIBLE = 1e12  # the score of a family that exceeds a limit
_PRIOR_ROW_COUNT = 1.0  # BDeu's equivalent sample size
_MIN_PIVOT = 1e-8


class FamilyWorkspace(NamedTuple):
    """One thread's work arrays."""

    columns: Array
    matrix: Array  # the lower triangle of the family's partial correlations
    trial: Array
    cells: Array  # by row: its cell of the contingency table
    counts: Array
    members: Array  # the rows in codes of the child and its counted parents
    masks: Array  # the rows that match the levels of the first parents, as bit sets
    is_curved: Array  # by parent, after scoring
    operation_count: Array


def make_workspace(blocks: NodeBlocks) -> FamilyWorkspace:
    """Allocate the work arrays for any family of `blocks`."""
    size, has_codes = min(blocks.correlations.shape[1], MAX_FAMILY_COLUMNS), len(blocks.codes) > 0
    return FamilyWorkspace(
        np.empty(size, np.int64),
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty(blocks.codes.shape[1], np.uint32),
        np.empty(MAX_TABLE_CELLS * has_codes, np.int32),
        np.empty(MAX_TABLE_CELLS.bit_length(), np.int64),  # every member has two levels or more
        np.empty((_MAX_BIT_SET_CELLS.bit_length(), blocks.level_bits.shape[1]), np.uint64),
        np.zeros(len(blocks.row_set), np.bool_),
        np.zeros(1, np.int64),
    )


@subroutine
def _append_columns(columns: Array, count: int, indptr: Array, node: int) -> int:
    """Append the block `node` of `indptr`, and return the new count, even if over the capacity."""
    for column in range(indptr[node], indptr[node + 1]):
        if count < len(columns):
            columns[count] = column
        count += 1
    return count


@subroutine
def _eliminate_columns(matrix: Array, start: int, stop: int, size: int) -> float:
    """Condition later columns on `start` to `stop`, and return the latter's log-determinant."""
    log_determinant = 0.0
    for pivot in range(start, stop):
        variance = matrix[pivot, pivot]
        log_determinant += math.log(max(variance, SINGULAR))
        if variance > _MIN_PIVOT:
            for row in range(pivot + 1, size):
                factor = matrix[row, pivot] / variance
                for column in range(pivot + 1, row + 1):
                    matrix[row, column] -= factor * matrix[column, pivot]
    return log_determinant


@subroutine
def _compute_log_determinant(
    work: FamilyWorkspace, start: int, stop: int, child_start: int, size: int
) -> float:
    """Return the log-determinant of the child's columns, given also `start` to `stop`."""
    width = stop - start
    count = width + size - child_start
    for row in range(count):
        source_row = start + row if row < width else child_start + row - width
        for column in range(row + 1):
            source_column = start + column if column < width else child_start + column - width
            work.trial[row, column] = work.matrix[source_row, source_column]
    _eliminate_columns(work.trial, 0, width, count)
    return _eliminate_columns(work.trial, width, count, count)


@subroutine
def _score_regression(
    blocks: NodeBlocks, work: FamilyWorkspace, child: int, parents: Array, count: int
) -> float:
    """Score the Gaussian regression of `child` on those parents that its table does not include."""
    indptr, smooth_indptr = blocks.indptr, blocks.smooth_indptr
    size = counted_size = counted_count = 0
    for is_counted in (True, False):
        for index in range(count):
            parent = parents[index]
            if is_counted == (blocks.code_index[child] >= 0 and blocks.code_index[parent] >= 0):
                size = _append_columns(work.columns, size, indptr, parent)
                counted_count += is_counted
        counted_size = size if is_counted else counted_size
    if counted_count == count:
        return 0.0
    linear_size = size
    for index in range(count):
        if blocks.curve_status[child, parents[index]] != LINEAR:
            size = _append_columns(work.columns, size, smooth_indptr, parents[index])
    child_start, size = size, _append_columns(work.columns, size, indptr, child)
    row_count = blocks.row_counts[blocks.row_set[child]]
    if size > len(work.columns) or linear_size + size - child_start >= row_count:
        return INFEASIBLE
    correlation = blocks.correlations[blocks.row_set[child]]
    for row in range(size):
        for column in range(row + 1):
            work.matrix[row, column] = correlation[work.columns[row], work.columns[column]]
    work.operation_count[0] += size * size * (linear_size + 8)
    _eliminate_columns(work.matrix, 0, counted_size, size)
    initial = _compute_log_determinant(work, 0, 0, child_start, size)
    _eliminate_columns(work.matrix, counted_size, linear_size, size)
    parameter_count = (linear_size - counted_size) * (size - child_start) - count + counted_count
    score = _select_curves(blocks, work, child, parents[:count], linear_size, child_start, size)
    return float(score - row_count * initial + parameter_count * math.log(row_count))


@subroutine
def _select_curves(
    blocks: NodeBlocks,
    work: FamilyWorkspace,
    child: int,
    parents: Array,
    start: int,
    child_start: int,
    size: int,
) -> float:
    """Add each parent's smooth terms, from `start` on, if they lower the score; return that."""
    row_count, used_size = blocks.row_counts[blocks.row_set[child]], start
    deviance = row_count * _compute_log_determinant(work, 0, 0, child_start, size)
    total_penalty = 0.0
    for index, parent in enumerate(parents):
        status = blocks.curve_status[child, parent]
        term_count = blocks.smooth_indptr[parent + 1] - blocks.smooth_indptr[parent]
        if status != LINEAR and term_count:
            stop = start + term_count
            curved = row_count * _compute_log_determinant(work, start, stop, child_start, size)
            penalty = term_count * (size - child_start) * math.log(row_count)
            is_preferred = status == CURVED or curved + penalty < deviance
            if is_preferred and 2 * (used_size + term_count) < row_count:
                _eliminate_columns(work.matrix, start, stop, size)
                deviance, work.is_curved[index] = curved, True
                total_penalty += penalty
                used_size += term_count
            start = stop
    return float(deviance + total_penalty)


@subroutine
def _compute_log_evidence(counts: Array, cell_count: int, level_count: int) -> float:
    """Return the BDeu log marginal likelihood of a flat (configuration, level) table."""
    cell_prior = _PRIOR_ROW_COUNT / cell_count
    row_prior = cell_prior * level_count
    cell_constant, row_constant, total = math.lgamma(cell_prior), math.lgamma(row_prior), 0.0
    for start in range(0, cell_count, level_count):
        row_total = 0
        for cell in range(start, start + level_count):
            if counts[cell]:
                row_total += counts[cell]
                total += math.lgamma(cell_prior + counts[cell]) - cell_constant
        if row_total:
            total -= math.lgamma(row_prior + row_total) - row_constant
    return total


@inline_subroutine
def _count_bits(word: np.uint64) -> np.uint64:
    """Return the population count. LLVM compiles this idiom to one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@subroutine
def _count_by_bits(blocks: NodeBlocks, work: FamilyWorkspace, size: int, cell_count: int) -> None:
    """Fill `counts` for the first `size` of `members`, by intersecting their levels' bit sets."""
    bits, first_level, members = blocks.level_bits, blocks.first_level, work.members
    level_count = first_level[members[0] + 1] - first_level[members[0]]
    for word in range(bits.shape[1]):
        work.masks[0, word] = ~np.uint64(0)
    for start in range(0, cell_count, level_count):
        stride = cell_count
        for depth in range(1, size):
            first = first_level[members[depth]]
            parent_levels = first_level[members[depth] + 1] - first
            stride //= parent_levels
            if start % stride == 0:  # this parent's level has changed
                source, target = work.masks[depth - 1], work.masks[depth]
                level_bits = bits[first + start // stride % parent_levels]
                for word in range(len(target)):
                    target[word] = source[word] & level_bits[word]
        mask = work.masks[size - 1]
        for level in range(level_count):
            level_bits, total = bits[first_level[members[0]] + level], np.uint64(0)
            for word in range(len(mask)):
                total += _count_bits(mask[word] & level_bits[word])
            work.counts[start + level] = total


@subroutine
def _count_by_rows(blocks: NodeBlocks, work: FamilyWorkspace, size: int, cell_count: int) -> None:
    """Fill `counts` for the first `size` of `members`, in one pass over the rows for each."""
    cells, stride = work.cells, 1
    for row in range(len(cells)):
        cells[row] = 0
    for member in work.members[:size]:
        codes, factor = blocks.codes[member], np.uint32(stride)
        for row in range(len(cells)):
            cells[row] += factor * codes[row]
        stride *= blocks.first_level[member + 1] - blocks.first_level[member]
    for cell in range(cell_count):
        work.counts[cell] = 0
    for row in range(len(cells)):
        work.counts[cells[row]] += 1


@subroutine
def _score_table(
    blocks: NodeBlocks, work: FamilyWorkspace, child: int, parents: Array, count: int
) -> float:
    """Score the contingency table of a categorical `child` and its categorical parents."""
    counts, row_count, size = work.counts, len(work.cells), 1
    cell_count = level_count = blocks.indptr[child + 1] - blocks.indptr[child] + 1
    work.members[0] = blocks.code_index[child]
    for parent in parents[:count]:
        if blocks.code_index[parent] >= 0:
            cell_count *= blocks.indptr[parent + 1] - blocks.indptr[parent] + 1
            if cell_count > len(counts):
                return INFEASIBLE
            work.members[size] = blocks.code_index[parent]
            size += 1
    if size == 1:
        return 0.0
    # The count ignores the rows, so that a long table gets as many perturbations as a short one.
    work.operation_count[0] += _TABLE_OPERATIONS + _CELL_OPERATIONS * cell_count
    if cell_count <= _MAX_BIT_SET_CELLS:
        _count_by_bits(blocks, work, size, cell_count)
    else:
        _count_by_rows(blocks, work, size, cell_count)
    gain = _compute_log_evidence(counts, cell_count, level_count)
    for start in range(level_count, cell_count, level_count):
        for level in range(level_count):
            counts[level] += counts[start + level]
    gain -= _compute_log_evidence(counts, level_count, level_count)
    # The edge penalty includes BIC's for one parameter, which the evidence has already charged.
    return -2 * gain - (size - 1) * math.log(row_count)


@subroutine
def score_family(
    blocks: NodeBlocks, work: FamilyWorkspace, child: int, parents: Array, count: int
) -> float:
    """Return the score of `child` given the first `count` of `parents`, and set `is_curved`."""
    for index in range(count):
        work.is_curved[index] = False
    score = _score_regression(blocks, work, child, parents, count)
    if blocks.code_index[child] >= 0:
        score += _score_table(blocks, work, child, parents, count)
    return score


@kernel
def evaluate_family(blocks: NodeBlocks, work: FamilyWorkspace, child: int, parents: Array) -> float:
    """Return `score_family` to a Python caller."""
    return score_family(blocks, work, child, parents, len(parents))
