"""Experimental conditions, and the variables that each one intervenes on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...runtime.labels import is_labelled, is_missing, read_mapping
from ...runtime.types import Node
from ...runtime.validation import format_items
from ..table import MISSING_LEVEL, Table
from .factors import Factor, check_levels

type InterventionTargets = Mapping[Any, Iterable[Node] | Node]


def add_environments(table: Table, column: Node, targets: Any, covariates: Iterable[Node]) -> Table:
    """Return `table` with `column` as a factor, and the conditions that set each variable."""
    if column not in table.factors:
        table = convert_to_factor(table, column)
    levels = table.factors[column].levels
    if MISSING_LEVEL in levels:
        raise ValueError(
            f"environment_column {column!r} has missing values; give each row a condition"
        )
    if targets is None:
        return table
    if not is_labelled(targets):
        raise TypeError(f"intervention_targets must map conditions to columns, not {targets!r}")
    variables, conditions_by_target = set(table.names) - set(covariates), dict[Node, list[int]]()
    for condition, names in read_mapping("intervention_targets", targets).items():
        labels = [label for label in (str(condition), _format_number(condition)) if label in levels]
        if not labels:
            raise ValueError(
                f"intervention_targets has the condition {condition!r}, but those in column "
                f"{column!r} are {format_items(levels)}"
            )
        is_single = isinstance(names, str) or not isinstance(names, Iterable)
        if is_single or (isinstance(names, tuple) and names in variables):
            names = [] if is_missing(names) else [names]
        for name in names:
            if name not in variables:
                raise ValueError(
                    f"intervention_targets contains {name!r}, not found in the data's nodes"
                )
            conditions_by_target.setdefault(name, []).append(levels.index(labels[0]))
    return replace(table, environment=column, intervened=conditions_by_target)


def convert_to_factor(table: Table, column: Node) -> Table:
    index = table.index_by_name[column]
    values, codes = np.unique(table[column], return_inverse=True)
    levels = tuple(
        MISSING_LEVEL if is_missing(value) else _format_number(value) for value in values.tolist()
    )
    check_levels(column, levels)
    return replace(
        table,
        names=table.names[:index] + table.names[index + 1 :],
        rows=np.delete(table.rows, index, axis=1),
        factors=table.factors | {column: Factor(codes, levels)},
        is_missing=None if table.is_missing is None else np.delete(table.is_missing, index, axis=1),
    )


def _format_number(value: Any) -> str:
    """Return one text for equal numbers, such as 1, 1.0 and True."""
    return (
        repr(float(value)).removesuffix(".0")
        if isinstance(value, int | float | np.number | np.bool_)
        else str(value)
    )
