"""The form of a lagged DAG."""

import numbers

import networkx as nx

from ...runtime.validation import check_count, format_items
from ..equivalence import check_dag


def check_lagged_dag(dag: nx.DiGraph) -> int:
    """Return ``max_lag``, if the nodes of `dag` are ``(name, lag)`` and its edges end at lag 0."""
    if not isinstance(dag, nx.DiGraph) or dag.is_multigraph():
        raise TypeError(f"dag must be a NetworkX DiGraph, not {type(dag).__name__}")
    if "max_lag" not in dag.graph:
        raise ValueError("dag has no graph attribute 'max_lag', so it is not a lagged DAG")
    max_lag = check_count("the max_lag of dag", dag.graph["max_lag"])
    if invalid := [
        node
        for node in dag
        if not (isinstance(node, tuple) and len(node) == 2)
        or not (isinstance(node[1], numbers.Integral) and 0 <= int(node[1]) <= max_lag)
    ]:
        raise ValueError(
            f"nodes {format_items(invalid)} are not (name, lag) with a lag from 0 to "
            f"max_lag={max_lag}. Pass the lagged DAG, not its summary"
        )
    if invalid := [(source, target) for source, target in dag.edges if target[1]]:
        raise ValueError(f"edges {format_items(invalid)} do not end at lag 0")
    check_dag(dag)
    return max_lag
