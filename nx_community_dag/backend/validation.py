"""Argument checks that the dispatched functions share."""

import math
import numbers
from typing import Any

import networkx as nx

from ..graph.convert import AnyGraph


class UnsupportedInputError(Exception):
    """Valid input that only NetworkX's own implementation handles. The call is passed on to it."""


def check_real(name: str, value: Any, *, finite: bool = True) -> float:
    """Return `value` as a float, if it is a number of any sign. NaN is never accepted."""
    if not isinstance(value, numbers.Number):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)  # type: ignore[arg-type]
    if math.isnan(number) or (finite and math.isinf(number)):
        raise ValueError(f"{name} must be {'finite' if finite else 'a number'}, not {value}")
    return number


def check_undirected(G: AnyGraph) -> None:
    """Raise what NetworkX does for a directed graph, where only a callee of its function checks."""
    if G.is_directed():
        raise nx.NetworkXNotImplemented("not implemented for directed type")
