"""Linear dependencies between columns: exact, up to rounding, or approximate."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from ...runtime.parallel import run_interruptibly
from ...runtime.types import Array, Node
from ...runtime.validation import format_items

ROUNDING_VARIANCE = 1e-12  # a fraction of variance at the level of rounding error
_MAX_INLINE_COLUMNS = 500  # a smaller factorization is not worth a thread
_MAX_DECIMALS = 6
_PROBE_ROWS = 200  # rows that show to how many decimals a column was rounded
_MIN_STD_IN_STEPS = 2.0  # a coarser column is a count or a rating, whose sums have a small range


def check_linear_dependencies(
    correlation: Array,
    names: Sequence[Node],
    duplicates: Array,
    is_checked: Array,
    max_rank: int,
    rounded_sums: Sequence[Array] = (),
) -> None:
    """Raise one `ValueError` that names all dependencies among the columns.

    `duplicates` is (2, m) perfectly correlated columns. Larger dependencies are checked among the
    columns in `is_checked`, if the rows could give `correlation` full rank, which is at most
    `max_rank`. `rounded_sums` are groups from `find_rounded_sums`.
    """
    columns = np.flatnonzero(is_checked)
    if 2 < len(columns) <= max_rank:
        matrix = correlation if is_checked.all() else correlation[np.ix_(columns, columns)]
        is_quick = len(matrix) <= _MAX_INLINE_COLUMNS
        dependent_groups = (
            find_dependent_groups(matrix)
            if is_quick
            else run_interruptibly(find_dependent_groups, matrix)
        )
        groups = [columns[group] for group in dependent_groups]
        groups += list(duplicates.T[~is_checked[duplicates].all(axis=0)])
    else:
        groups = list(duplicates.T)

    def format_groups(groups: Sequence[Array]) -> str:
        named = [sorted((names[index] for index in group), key=str) for group in groups]
        return format_items(sorted(named, key=str), 50)

    exact, causes = {frozenset(group.tolist()) for group in groups}, []
    if groups:
        causes.append(
            f"in each of the column groups {format_groups(groups)}, one column is perfectly "
            "correlated with another or is a linear combination of the others"
        )
    if sums := [group for group in rounded_sums if frozenset(group.tolist()) not in exact]:
        causes.append(
            f"each of the column groups {format_groups(sums)} has a constant sum up to rounding, "
            "as percentages do"
        )
    if causes:
        raise ValueError(f"{'; '.join(causes)}; drop one column from each group")


def find_rounded_sums(rows: Array, columns: Array, correlation: Array, std: Array) -> list[Array]:
    """Return the groups of variables whose unweighted sum is constant up to their rounding.

    Variable i is ``rows[:, columns[i]]``, and has `correlation` and `std`.
    """
    probe, steps = rows[:: len(rows) // _PROBE_ROWS + 1, columns], np.zeros(len(columns))
    for decimals in range(_MAX_DECIMALS, -1, -1):
        scaled = probe * 10.0**decimals
        # The tolerance admits decimals that were stored as float32.
        tolerance = np.minimum(2e-7 * np.abs(scaled), 0.1) + 1e-9
        steps[(np.abs(scaled - scaled.round()) <= tolerance).all(axis=0)] = 10.0**-decimals
        if decimals == _MAX_DECIMALS and not steps.any():
            return []
    rounded = np.flatnonzero((steps > 0) & (std > _MIN_STD_IN_STEPS * steps))
    if not 2 <= len(rounded) <= len(rows) // 2:
        return []
    matrix = correlation[np.ix_(rounded, rounded)] + ROUNDING_VARIANCE * np.eye(len(rounded))
    precision = run_interruptibly(np.linalg.inv, matrix) / np.outer(std[rounded], std[rounded])
    # A row of the precision matrix over its diagonal entry holds minus the regression weights.
    is_member = np.abs(precision / precision.diagonal()[:, None] - 1) < 0.25
    groups = [rounded[mask] for mask in np.unique(is_member[is_member.sum(axis=1) > 1], axis=0)]
    return [
        group
        for group in groups
        if np.ptp(rows[:, columns[group]].sum(axis=1)) <= 1.001 * steps[group].sum()
    ]


def find_dependent_groups(
    correlation: Array, max_variance: float = ROUNDING_VARIANCE, min_weight: float = 1e-5
) -> list[Array]:
    """Return each column with at most `max_variance` given others, with those of `min_weight`."""
    try:
        pivots = scipy.linalg.cholesky(correlation.T, check_finite=False).diagonal()
        if pivots.min() ** 2 > max_variance:
            return []
    except np.linalg.LinAlgError:
        pass
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(correlation, tol=max_variance)
    weights = scipy.linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    return [
        np.append(order[:rank][np.abs(column_weights) > min_weight], column)
        - 1  # LAPACK counts from 1
        for column, column_weights in zip(order[rank:], weights.T, strict=True)
    ]
