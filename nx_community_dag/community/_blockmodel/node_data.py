"""Node attributes and known labels, read from the user's containers and matched by node."""

import numbers
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...graph.compact import CompactGraph
from ...graph.partition import read_node_attribute
from ...runtime.labels import group_by_label, is_labelled, is_missing, read_mapping
from ...runtime.series import read_frame
from ...runtime.types import Array, Node
from ...runtime.validation import check_unique, copy_sparse_array, format_items
from .attribute_encoding import encode_attributes
from .attributes import AttributeTable

# Names of node attributes, a frame, Series or mapping by node, or a matrix in node order.
type Attributes = Any
type FixedLabels = Mapping[Any, Any] | str | None


def read_fixed_labels(
    fixed_labels: FixedLabels, G: object, graph: CompactGraph
) -> tuple[Array, list[Any]]:
    """Return each node's index into the distinct labels, or -1, and those labels."""
    if isinstance(fixed_labels, str):
        fixed_labels = read_node_attribute(G, fixed_labels)
    if fixed_labels is not None and not is_labelled(fixed_labels):
        raise TypeError(
            "fixed_labels must be a mapping or Series of node to label, or the name of a node "
            f"attribute, not a {type(fixed_labels).__name__}"
        )
    groups = {} if fixed_labels is None else group_by_label("fixed_labels", fixed_labels)
    fixed = np.full(len(graph), -1, np.int32)
    members = [node for group in groups.values() for node in group]
    sizes = np.fromiter(map(len, groups.values()), np.int64)
    fixed[_get_node_indices("fixed_labels", members, graph)] = np.arange(len(groups)).repeat(sizes)
    return fixed, list(groups)


def read_attributes(
    attributes: Attributes, G: object, graph: CompactGraph, order: Array
) -> AttributeTable | None:
    """Return the attributes of the nodes in `order`, or None if no attribute varies."""
    if attributes is None:
        return None
    n = len(graph)
    if isinstance(attributes, str):
        attributes = [attributes]
    if isinstance(attributes, list | tuple | set | frozenset) and all(
        isinstance(name, str) for name in attributes
    ):
        check_unique("the names in attributes", attributes)
        columns = [(name, read_node_attribute(G, name)) for name in sorted(attributes)]
        parts = [_read_labelled(name, values, graph) for name, values in columns]
    elif sp.issparse(attributes):
        matrix = copy_sparse_array("attributes", attributes.reshape(attributes.shape[0], -1))
        parts = [_check_row_count(matrix, n)]
    elif is_labelled(attributes) and not hasattr(attributes, "columns"):
        parts = [_read_labelled("attributes", read_mapping("attributes", attributes), graph)]
    elif (frame := read_frame(attributes)) is not None:
        if frame.implementation.is_pandas():
            parts = list(_read_pandas_frame(attributes, graph))
        else:  # it has no index, so it is a matrix in node order
            _check_row_count(frame, n)
            parts = [
                _encode_categories(column.to_list(), np.arange(n), n)
                if not column.dtype.is_numeric() and not column.dtype.is_nested()
                else _read_values(column.name, column.to_list(), np.arange(n), n)
                for column in frame.iter_columns()
            ]
    else:
        parts = list(_read_array(attributes, n))
    if any(np.isinf(part.data if sp.issparse(part) else part).any() for part in parts):
        raise ValueError("attributes contains an infinite value; use NaN for a missing one")
    return encode_attributes([part[order] for part in parts])


def _get_node_indices(name: str, nodes: Collection[Node], graph: CompactGraph) -> Array:
    index = graph.index
    if unknown := [node for node in nodes if node not in index]:
        raise ValueError(f"{name} contains nodes that are not in G: {format_items(unknown)}")
    return np.fromiter(map(index.__getitem__, nodes), np.int64, len(nodes))


def _check_row_count[T](matrix: T, node_count: int) -> T:
    if (row_count := matrix.shape[0]) != node_count:  # type: ignore[attr-defined]
        raise ValueError(f"attributes has {row_count:,} rows, but G has {node_count:,} nodes")
    return matrix


def _read_array(attributes: Any, node_count: int) -> Iterator[Any]:
    is_array = isinstance(attributes, np.ndarray)
    array = attributes if is_array else np.array(attributes, object)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufOUS":
        raise TypeError(
            "attributes must be names of node attributes, a frame, Series or mapping indexed by "
            f"node, or a matrix of real numbers or text in node order, not {attributes!r:.80}"
        )
    _check_row_count(array, node_count)
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind in "biuf":
        yield np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
    else:
        for index, values in enumerate(array.T.tolist()):
            yield _read_values(index, values, np.arange(node_count), node_count)


def _read_pandas_frame(frame: Any, graph: CompactGraph) -> Iterator[Any]:
    nodes, n = frame.index.tolist(), len(graph)
    check_unique("the index of attributes", nodes)
    rows = _get_node_indices("the index of attributes", nodes, graph)
    is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], np.bool_)
    is_sparse = np.array([getattr(dtype, "fill_value", 1) == 0 for dtype in frame.dtypes], np.bool_)
    if (is_sparse := is_sparse & is_numeric).any():
        entries = frame.iloc[:, is_sparse].sparse.to_coo()
        coordinates = (rows[entries.row], entries.col)
        yield sp.csr_array((entries.data.astype(np.float64), coordinates), (n, entries.shape[1]))
    dense = frame.iloc[:, is_numeric & ~is_sparse]
    matrix = np.full((n, dense.shape[1]), np.nan)
    matrix[rows] = dense.to_numpy(np.float64, na_value=np.nan)
    yield matrix
    for name, column in frame.iloc[:, ~is_numeric].items():
        if column.dtype.kind in "mM":  # times are ordered, not categories
            yield _read_values(name, column.rank().tolist(), rows, n)
        elif hasattr(column.dtype, "categories"):
            yield _encode_categories(column.tolist(), rows, n)
        else:
            yield _read_values(name, column.tolist(), rows, n)


def _read_labelled(name: str, values: dict[Node, Any], graph: CompactGraph) -> Any:
    rows = _get_node_indices("attributes", values, graph)
    return _read_values(name, list(values.values()), rows, len(graph))


def _read_values(name: object, values: list[Any], rows: Array, node_count: int) -> Any:
    """Return one attribute as a float matrix, a sparse matrix of tags, or integer categories."""
    is_present = [isinstance(value, Collection) or not is_missing(value) for value in values]
    rows, values = rows[is_present], [v for v, keep in zip(values, is_present, strict=True) if keep]
    types = set(map(type, values))
    is_collection = {issubclass(t, Collection) and not issubclass(t, str | bytes) for t in types}
    if len(is_collection) > 1:
        raise TypeError(f"the attribute {name!r} mixes single values with collections")
    if True in is_collection and not _are_vectors(values):
        return _count_tags(name, values, rows, node_count)
    if True in is_collection or all(issubclass(t, numbers.Real | np.bool_) for t in types):
        width = len(values[0]) if True in is_collection else 1
        matrix = np.full((node_count, width), np.nan)
        matrix[rows] = np.array(values, np.float64).reshape(len(rows), width)
        return matrix
    if not all(issubclass(t, Hashable) for t in types):
        raise TypeError(f"the attribute {name!r} has values that are not hashable")
    return _encode_categories(values, rows, node_count)


def _are_vectors(values: list[Any]) -> bool:
    """Whether `values` are sequences of numbers, all of one length."""
    if not all(isinstance(value, list | tuple | np.ndarray) for value in values):
        return False
    if len(set(map(len, values))) > 1:
        return False
    array = np.array(values, object) if not isinstance(values[0], np.ndarray) else np.array(values)
    return array.ndim == 2 and (
        array.dtype.kind in "biuf"
        or all(issubclass(t, numbers.Real | np.bool_) for t in set(map(type, array.flat)))
    )


def _index_values(values: Collection[Any]) -> dict[Any, int]:
    """Index the distinct values in an order that depends on neither hashes nor insertion."""
    distinct = sorted(set(values), key=repr)
    return {value: index for index, value in enumerate(v for v in distinct if not is_missing(v))}


def _encode_categories(values: list[Any], rows: Array, node_count: int) -> Array:
    index, codes = _index_values(values), np.full(node_count, -1)
    codes[rows] = [index.get(value, -1) for value in values]
    return codes


def _count_tags(name: object, values: list[Any], rows: Array, node_count: int) -> sp.csr_array:
    """Return the count of each tag at each node. A mapping gives the counts itself."""
    try:
        counters = [value if isinstance(value, Mapping) else Counter(value) for value in values]
        counts = np.array([count for counter in counters for count in counter.values()], np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"the attribute {name!r} must contain hashable tags, or mappings of tag to count: "
            f"{error}"
        ) from None
    tags = [tag for counter in counters for tag in counter]
    index = _index_values(tags)
    columns = np.array([index.get(tag, -1) for tag in tags], np.int64)
    rows, kept = rows.repeat(list(map(len, counters))), columns >= 0
    return sp.csr_array((counts[kept], (rows[kept], columns[kept])), (node_count, len(index)))
