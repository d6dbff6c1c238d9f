"""The options of `sample_dag`: the kinds of variables, their conditions, and what is observed."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from ...runtime.labels import is_labelled, read_mapping
from ...runtime.types import Array, Node
from ...runtime.validation import (
    check_choice,
    check_count,
    check_number,
    check_ordered,
    check_unique,
    format_items,
)
from .equations import CURVES, Curve


def check_names(option: str, names: Iterable[Any], variables: Collection[Any]) -> None:
    """Raise `ValueError` unless each of `names` is among `variables`."""
    if unknown := [name for name in names if name not in variables]:
        raise ValueError(f"{option} contains {format_items(unknown)}, not found in dag")


def read_names(option: str, value: Any, variables: Collection[Node]) -> list[Node]:
    """Return `value`, which is None, one variable or several, as a list."""
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    if is_single or (isinstance(value, tuple) and value in variables):
        value = [] if value is None else [value]
    check_names(option, names := list(value), variables)
    return names


def read_option_mapping(option: str, value: Any, keys: Collection[Any] | None) -> dict[Any, Any]:
    """Return the mapping `value`, or an empty one for None. Its keys must be among any `keys`."""
    if value is None:
        return {}
    if not is_labelled(value):
        raise TypeError(f"{option} must be a mapping, not {value!r}")
    mapping = dict(read_mapping(option, value))
    check_names(option, mapping, mapping if keys is None else keys)
    return mapping


def read_levels(categorical: Any, variables: Collection[Node]) -> dict[Node, list[Any]]:
    """Return the labels of each categorical variable."""
    labels = {}
    for node, levels in read_option_mapping("categorical", categorical, variables).items():
        description = f"the levels of {node!r}"
        check_ordered(description, levels)
        if isinstance(levels, str) or not isinstance(levels, Iterable):
            levels = [f"level_{index}" for index in range(check_count(description, levels, 2))]
        labels[node] = list(levels)
        check_unique(description, labels[node])
        if len(labels[node]) < 2 or not all(isinstance(label, str) for label in labels[node]):
            raise ValueError(f"{description} must be two or more strings, not {labels[node]!r}")
    return labels


def read_curves(curves: Any, dag: nx.DiGraph) -> dict[tuple[Node, Node], Curve]:
    """Return the function of each curved edge."""
    functions = read_option_mapping("curves", curves, set(dag.edges()))
    for edge, curve in functions.items():
        if not callable(curve):
            check_choice(f"the curve of {edge!r}, unless it is a function,", curve, CURVES)
            functions[edge] = CURVES[curve]
    return functions


def check_reproducible(dag: nx.DiGraph, has_noise: bool, curves: Collection[Any]) -> None:
    """Raise `ValueError` if `dag` was learned with a part of its model that it does not store."""
    if dag.graph.get("noise") == "non_gaussian" and not has_noise:
        raise ValueError(
            "dag was learned with noise='non_gaussian', and does not store the noise distribution; "
            "choose one with noise="
        )
    if nodes := [node for node, values in dag.nodes.items() if "level_count" in values]:
        raise ValueError(
            f"nodes {format_items(nodes)} were learned as categorical, and dag does not store "
            "the probabilities of their levels. To simulate its structure, pass "
            "nx.DiGraph(list(dag.edges)) with categorical=, ordinal= or boolean="
        )
    relations = dag.edges(data="relation")
    if edges := [
        (u, v) for u, v, kind in relations if kind == "nonlinear" and (u, v) not in curves
    ]:
        raise ValueError(
            f"edges {format_items(edges)} are nonlinear, and dag stores only their linear fit; "
            "give their functions in curves=, or learn it with relations='linear'"
        )


def assign_conditions(
    targets: Any, variables: Collection[Node], row_count: int
) -> tuple[Array, dict[Node, Array]]:
    """Return each row's condition, in equal consecutive blocks, and the rows of each target."""
    names_by_condition = read_option_mapping("intervention_targets", targets, None)
    if not 0 < len(names_by_condition) <= row_count:
        raise ValueError(
            f"intervention_targets must have between 1 and n={row_count} conditions, not "
            f"{len(names_by_condition)}"
        )
    codes = np.arange(row_count) * len(names_by_condition) // row_count
    is_intervened: dict[Node, Array] = {}
    for code, names in enumerate(names_by_condition.values()):
        for name in read_names("intervention_targets", names, variables):
            is_intervened[name] = is_intervened.get(name, False) | (codes == code)
    return np.fromiter(names_by_condition, object)[codes], is_intervened


def compute_rank_fractions(values: Array) -> Array:
    """Return each value's midrank, as a fraction strictly between 0 and 1."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[codes] / len(values))


def read_missing_fractions(
    missing: Any, missing_given: Node | None, variables: Collection[Node]
) -> dict[Node, float]:
    """Return the expected fraction of missing values of each incomplete variable."""
    if missing_given is not None:
        check_names("missing_given", [missing_given], variables)
    if not is_labelled(missing):
        fraction = check_number("missing", missing)
        missing = {node: fraction for node in variables if node != missing_given}
    fractions = {
        node: check_number(f"the missing fraction of {node!r}", fraction)
        for node, fraction in read_option_mapping("missing", missing, variables).items()
    }
    maximum = 1 if missing_given is None else 0.5
    if (largest := max(fractions.values(), default=0)) > maximum:
        raise ValueError(
            f"missing must be at most {maximum} with missing_given={missing_given!r}, not {largest}"
        )
    if fractions.get(missing_given):
        raise ValueError(
            f"missing contains missing_given={missing_given!r}, which must be complete"
        )
    return {node: fraction for node, fraction in fractions.items() if fraction}


def remove_values(
    columns: dict[Node, Array],
    fractions: Mapping[Node, float],
    risk: Array,
    rng: np.random.Generator,
) -> None:
    """Replace values by NaN, or labels by None, with the probability ``fraction * risk``."""
    for node in filter(fractions.__contains__, list(columns)):
        column, is_missing = columns[node], rng.random(len(risk)) < fractions[node] * risk
        placeholder: Any = None if column.dtype == object else np.nan
        columns[node] = np.where(is_missing, placeholder, column)
