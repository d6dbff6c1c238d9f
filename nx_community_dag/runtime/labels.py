"""Mappings and pandas Series whose values are labels."""

from collections.abc import Hashable, Mapping
from typing import Any

from .types import Node
from .validation import check_unique


def is_labelled(value: object) -> bool:
    """Return whether `value` is a mapping or a pandas Series."""
    return isinstance(value, Mapping) or (hasattr(value, "items") and hasattr(value, "dtype"))


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas.NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def read_mapping(name: str, labelled: Any) -> dict[Node, Any]:
    """Return a mapping or a Series as a dict. A Series must have a unique index."""
    check_unique(f"the index of {name}", labelled.keys())
    return dict(labelled.items())


def group_by_label(name: str, labelled: Any) -> dict[Any, list[Node]]:
    """Return the keys with each label, without those whose label is missing.

    The labels are in category order for a categorical Series, else sorted if they are comparable.
    """
    groups: dict[Any, list[Node]] = {}
    for key, label in read_mapping(name, labelled).items():
        if isinstance(label, frozenset) or not isinstance(label, Hashable):
            raise TypeError(
                f"{name} must map each node to one label, but it maps {key!r} to a "
                f"{type(label).__name__}; if its values are sets of nodes, pass a list of them"
            )
        if not is_missing(label):
            groups.setdefault(label, []).append(key)
    categories = getattr(getattr(labelled, "dtype", None), "categories", None)
    try:
        labels = sorted(groups, key=None if categories is None else categories.get_loc)
    except TypeError:
        return groups
    return {label: groups[label] for label in labels}
