"""The order in which NetworkX returns communities."""

from collections.abc import Sequence

from ...graph.operations import renumber_labels
from ...graph.partition import find_first_members, to_sets
from ...runtime.types import Array, Node


def to_sets_by_first_node(nodes: Sequence[Node], labels: Array) -> list[set[Node]]:
    """Return the non-empty set of nodes with each label, in the order of their first nodes."""
    return to_sets(nodes, renumber_labels(find_first_members(labels)[labels]))
