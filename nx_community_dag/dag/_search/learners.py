"""Helpers for the functions that run a learner many times."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import networkx as nx

from ...runtime.types import Node
from ...runtime.validation import check_choice, format_items
from .._data.constraints import to_edge_indices
from .._data.standardized import StandardizedData, get_table, standardize_data
from .._model.fitted import NOISE_MODELS, FittedDAG
from .._model.learned import SelectedNoise
from .curves import RELATIONS, select_curves

# `learn_dag`, `mle_dag`, or a function that passes its arguments on to one of them.
type Learner = Callable[..., nx.DiGraph]

TABLE_OPTIONS = (
    "covariates",
    "center",
    "autocorrelation",
    "relations",
    "environment_column",
    "intervention_targets",
)


def prepare_data(
    data: Any,
    *,
    relations: str = "auto",
    noise: str = "auto",
    covariates: Iterable[Node] | None = None,
    center: bool = True,
    **options: Any,
) -> StandardizedData:
    """Return `data` standardized, with the curves that `relations` and `noise` allow."""
    check_choice("relations", relations, RELATIONS)
    check_choice("noise", noise, NOISE_MODELS)
    standardized = standardize_data(data, covariates, center, **options)
    table, is_stated = standardized.table, noise in ("equal", "non_gaussian")
    if is_stated and table is not None and (table.nominal or table.intervened):
        cause = f"the categorical columns {format_items(sorted(table.nominal, key=str))}"
        raise ValueError(
            f"noise={noise!r} is not defined with {cause if table.nominal else 'interventions'}"
        )
    if noise == "non_gaussian":
        get_table(standardized, "noise='non_gaussian'")
        if relations == "additive":
            raise ValueError(
                "noise='non_gaussian' assumes linear relations, but relations='additive'"
            )
    if isinstance(data, StandardizedData) or (noise == "non_gaussian" and relations == "auto"):
        return standardized
    return select_curves(standardized, relations)


def split_options(
    data: Any, learner: Learner, options: dict[str, Any]
) -> tuple[StandardizedData, dict[str, Any]]:
    """Return `data` prepared as `learner` and `options` require, and the remaining options."""
    # The first of many fits would exhaust an iterator such as `zip(causes, effects)`.
    remaining: dict[str, Any] = {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
    }
    table_options = {name: remaining.pop(name) for name in TABLE_OPTIONS if name in remaining}
    table_options |= getattr(learner, "table_options", {})
    return prepare_data(data, noise=remaining.get("noise", "auto"), **table_options), remaining


def check_option_names(caller: str, learner: Learner, options: Iterable[str]) -> None:
    """Raise `TypeError` unless each of `options` is a parameter of `learner`."""
    parameters = inspect.signature(learner).parameters
    if unknown := [name for name in options if name not in parameters]:
        raise TypeError(f"{caller} got the unexpected options {format_items(unknown)}")


def get_tuning_options(dag: nx.DiGraph) -> dict[str, Any]:
    """Return the options with which the learner of `dag` fits the same model again."""
    names = ("tau", "mu") if "tau" in dag.graph else ("noise", "penalty")
    options = {name: dag.graph[name] for name in names}
    if options.get("noise") == "equal" and not dag.graph["equal_noise_assumed"]:
        options["noise"] = SelectedNoise.EQUAL
    return options


def refit_graph(dag: nx.DiGraph, standardized: StandardizedData) -> FittedDAG:
    """Return the edges of `dag`, fitted to `standardized`."""
    return FittedDAG(standardized, to_edge_indices(dag.edges(), standardized))
