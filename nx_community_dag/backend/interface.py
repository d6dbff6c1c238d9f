"""The object behind the `networkx.backends` entry point."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import networkx as nx
lazy import pytest

from . import community
from .info import SUPPORTED_FUNCTIONS
lazy from ..graph.compact import CompactGraph
lazy from ..graph.convert import WeightError, WeightFunctionError
lazy from ..runtime.dispatch import IMPLEMENTATIONS
lazy from ..runtime.progress import announce_compilation
lazy from .validation import UnsupportedInputError

# NetworkX's tests that expect the exact partition that its own random numbers produce.
_EXPECTED_FAILURES = frozendict(
    {
        "networkx.algorithms.community.louvain.louvain_communities": (
            "prints one of the Petersen graph's many equally good partitions"
        ),
        "test_expected_stable_across_code_changes_cpm": "pins the partition for two seeds",
        "test_cpm_node_weights_on_G": "pins the levels for one seed",
        "test_weights_matter[modularity]": "pins the number of levels for one seed",
    }
)


class _DispatchState(threading.local):
    # NetworkX calls `should_run` only when it selects a backend by priority, and looks the
    # function up next. It has no other way to tell us that the user did not pass `backend=`.
    selected_by_priority = False


_dispatch_state = _DispatchState()


class Backend:
    """Passes NetworkX graphs unconverted to functions that read them again on every call.

    NetworkX's own cache of converted graphs survives edits, so it would give stale results.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in SUPPORTED_FUNCTIONS:
            by_priority = _dispatch_state.selected_by_priority
            _dispatch_state.selected_by_priority = False
            return functools.partial(_dispatch_call, name, by_priority)
        if name.startswith("community_dag_") and name in IMPLEMENTATIONS:
            return IMPLEMENTATIONS[name]
        raise AttributeError(f"the backend community_dag has no attribute {name!r}")

    def convert_from_nx(self, G: nx.Graph, **_: Any) -> nx.Graph:
        # NetworkX caches the return value in the dict that this detaches from the graph.
        cache = getattr(G, "__networkx_cache__", None) or {}
        cache.get("backends", {}).pop("community_dag", None)
        return G

    def convert_to_nx(self, result: Any, **_: Any) -> Any:
        return result.to_networkx() if isinstance(result, CompactGraph) else result

    def should_run(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
        if name not in SUPPORTED_FUNCTIONS:
            return True
        G = args[0] if args else kwargs["G"]
        if "progress" not in kwargs and (
            len(G) < SUPPORTED_FUNCTIONS[name].min_nodes or nx.is_empty(G)
        ):
            return "NetworkX is as fast on this graph"
        _dispatch_state.selected_by_priority = True
        return True

    def on_start_tests(self, items: list[Any]) -> None:
        for item in items:
            if item.name in _EXPECTED_FAILURES:
                item.add_marker(pytest.mark.xfail(reason=_EXPECTED_FAILURES[item.name]))


def get_networkx_function(name: str) -> Any:
    """Return the NetworkX function that dispatches under `name`."""
    return (
        nx.bipartite.modularity if name == "bipartite_modularity" else getattr(nx.community, name)
    )


def _dispatch_call(name: str, by_priority: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Run our implementation of `name`, or NetworkX's for valid input that ours does not take."""
    try:
        with announce_compilation(kwargs.get("progress")):
            return getattr(community, name)(*args, **kwargs)
    except WeightError as error:
        # A script that merely sets the backend priority keeps NetworkX's use of negative weights.
        if not (error.is_negative and by_priority):
            raise
    except WeightFunctionError, UnsupportedInputError:
        pass
    kwargs.pop("progress", None)
    return get_networkx_function(name)(*args, **kwargs, backend="networkx")


backend = Backend()
