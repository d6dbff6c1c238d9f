"""The table of supported functions. Every `import networkx` runs this, so it must stay light."""

from typing import NamedTuple


class FunctionInfo(NamedTuple):
    """When the backend takes a call by priority, and what `help()` says about it."""

    # Below this size NetworkX is about as fast, according to the
    # function's row of `python -m tests.benchmarks networkx_calls break_even`.
    min_nodes: float
    docs: str
    has_progress: bool = False


_NEVER = float("inf")
_SAME = "Gives NetworkX's result."
_SAME_SCORE = "Gives NetworkX's result, up to rounding."
_SAME_REMOVALS = "Equally central edges may be removed in another order."
_SAME_MERGES = "Merges whose gains are equal up to rounding may be made in another order."
_OWN_RNG = "The result for a seed differs from NetworkX's, and is the same on any thread count."
_LOUVAIN = f"On large graphs, after a node moves only its neighbors are revisited.\n{_OWN_RNG}"
_LEIDEN = f"Every community is connected.\n{_OWN_RNG}"
_PROGRESS = frozendict(
    {"progress : bool or None": "Whether to show a progress bar; by default only on a terminal."}
)

SUPPORTED_FUNCTIONS = frozendict(
    louvain_communities=FunctionInfo(50, _LOUVAIN),
    louvain_partitions=FunctionInfo(50, _LOUVAIN),
    leiden_communities=FunctionInfo(100, _LEIDEN),
    leiden_partitions=FunctionInfo(100, _LEIDEN),
    greedy_modularity_communities=FunctionInfo(100, _SAME_MERGES, has_progress=True),
    naive_greedy_modularity_communities=FunctionInfo(12, _SAME_MERGES, has_progress=True),
    label_propagation_communities=FunctionInfo(200, _SAME),
    asyn_lpa_communities=FunctionInfo(
        150, f"On a directed graph it stops after 10,000 sweeps plus one for each node.\n{_OWN_RNG}"
    ),
    fast_label_propagation_communities=FunctionInfo(250, _OWN_RNG),
    asyn_fluidc=FunctionInfo(
        50, "An integer seed gives NetworkX's communities if neighbors are stored in node order."
    ),
    girvan_newman=FunctionInfo(30, _SAME_REMOVALS, has_progress=True),
    edge_betweenness_partition=FunctionInfo(30, _SAME_REMOVALS, has_progress=True),
    edge_current_flow_betweenness_partition=FunctionInfo(12, _SAME_REMOVALS, has_progress=True),
    k_clique_communities=FunctionInfo(
        400, "Gives NetworkX's communities, in another order.", has_progress=True
    ),
    kernighan_lin_bisection=FunctionInfo(
        200, "Among equally good moves it takes the node whose cost changed last."
    ),
    modularity=FunctionInfo(2000, _SAME_SCORE),
    overlapping_modularity=FunctionInfo(2000, _SAME_SCORE),
    bipartite_modularity=FunctionInfo(2000, _SAME_SCORE),
    partition_quality=FunctionInfo(_NEVER, _SAME),
    is_partition=FunctionInfo(_NEVER, _SAME),
    is_cover=FunctionInfo(_NEVER, _SAME),
)


def get_info() -> dict[str, object]:
    """The `networkx.backend_info` entry point."""
    return {
        "backend_name": "community_dag",
        "project": "nx-community-dag",
        "package": "nx_community_dag",
        "short_summary": "Community detection in Numba, block models and causal DAGs.",
        "default_config": {"n_jobs": None},
        "functions": {
            name: {
                "additional_docs": info.docs,
                "additional_parameters": dict(_PROGRESS) if info.has_progress else {},
            }
            for name, info in SUPPORTED_FUNCTIONS.items()
        },
    }
