"""Partitions as lists of sets, as mappings and as arrays of labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import networkx as nx
import numpy as np
from networkx.algorithms.community.quality import NotAPartition

from ..runtime.labels import group_by_label, is_labelled
from ..runtime.types import Array, Node
from ..runtime.validation import check_ordered, format_items

# Sets of nodes, a mapping or Series of node to label, or the name of a node attribute.
type Communities = Iterable[Iterable[Node]] | Mapping[Any, Any] | str


class PartitionError(NotAPartition):  # type: ignore[misc]
    """NetworkX's `NotAPartition`, with a message that names the invalid node."""

    def __init__(self, message: str) -> None:
        nx.NetworkXError.__init__(self, message)


def get_labels(communities: Communities) -> dict[Node, int]:
    """Return the index of each node's community, as ``{node: index}``.

    Parameters
    ----------
    communities : list of sets, or mapping or Series of node to label
        Labels are indexed in sorted order, or in category order for a categorical Series.

    Examples
    --------
    >>> ncd.get_labels([{"a"}, set(), {"b"}])
    {'a': 0, 'b': 2}
    """
    labels: dict[Node, int] = {}
    for index, group in enumerate(read_groups(communities)):
        for node in group:
            if labels.setdefault(node, index) != index:
                raise PartitionError(f"communities is not a partition: {node!r} is in two of them")
    return labels


def to_sets(nodes: Sequence[Node], labels: Array, k: int = 0) -> list[set[Node]]:
    """Return the set of nodes with each label, for at least `k` labels. Label -1 is omitted."""
    sizes = np.bincount(labels + 1, minlength=k + 1).tolist()
    keys = labels.astype(np.int16) if len(sizes) < 2**15 else labels  # int16 has a radix sort
    order = np.argsort(keys, kind="stable")[sizes[0] :].tolist()
    members = iter(order) if isinstance(nodes, range) else map(nodes.__getitem__, order)
    return [set(islice(members, size)) for size in sizes[1:]]


def to_sets_by_size(nodes: Sequence[Node], labels: Array) -> list[set[Node]]:
    """Return the non-empty sets by decreasing size, with ties in the order of their first node."""
    sizes = np.bincount(labels)
    sets = to_sets(nodes, labels)
    order = np.lexsort((find_first_members(labels), -sizes))
    return [sets[label] for label in order if sizes[label]]


def find_first_members(labels: Array) -> Array:
    """Return the index of the first node with each label."""
    first_members = np.full(labels.max(initial=-1) + 1, len(labels))
    np.minimum.at(first_members, labels, np.arange(len(labels)))
    return first_members


def to_labels(
    index: Mapping[Node, int], communities: Communities, *, partial: bool = False
) -> tuple[Array, int]:
    """Return each node's community index, and the community count.

    With `partial`, a node that is in no community has the label -1.
    """
    groups = read_groups(communities)
    try:
        members = np.fromiter(map(index.__getitem__, chain.from_iterable(groups)), np.int64)
    except KeyError as error:
        raise PartitionError(
            f"communities is not a partition: node {error.args[0]!r} is not in the graph"
        ) from None
    counts = np.bincount(members, minlength=len(index))
    invalid = np.flatnonzero(counts > 1 if partial else counts != 1)
    if len(invalid):
        node = next(islice(index, invalid[0], None))
        reason = "appears more than once" if counts[invalid[0]] else "is in none of them"
        raise PartitionError(f"communities is not a partition: node {node!r} {reason}")
    labels = np.full(len(index), -1, np.int32)
    labels[members] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return labels, len(groups)


def read_groups(communities: Any, G: object = None, *, ordered: bool = True) -> list[list[Node]]:
    """Return `communities` as lists of nodes. A string names a node attribute of `G`.

    If `ordered`, the caller's result depends on the communities' order, so a set is rejected.
    """
    if isinstance(communities, str):
        communities = read_node_attribute(G, communities)
    if is_labelled(communities):
        return list(group_by_label("communities", communities).values())
    if ordered:
        check_ordered("communities", communities)
    groups = list(communities)
    for group in groups:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise PartitionError(
                "communities must be sets of nodes or a mapping of node to label, but it "
                f"contains {group!r}"
            )
    return list(map(list, groups))


def read_node_attribute(G: object, name: Any) -> dict[Node, Any]:
    """Return the attribute `name` of those nodes of `G` that have it. At least one must."""
    if not isinstance(G, nx.Graph):
        raise TypeError(
            f"{name!r} can name a node attribute only with a NetworkX graph; pass a mapping of "
            "node to value"
        )
    if not (values := nx.get_node_attributes(G, name)) and len(G):
        names = dict.fromkeys(chain.from_iterable(G.nodes.values()))
        raise ValueError(
            f"no node has the attribute {name!r}; the node attributes are [{format_items(names)}]"
        )
    return dict(values)
