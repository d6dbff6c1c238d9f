"""NetworkX's community functions, with its signatures, return types and errors."""

# ruff: noqa: F401  (`interface` looks these names up)
lazy from .bisection import kernighan_lin_bisection
lazy from .cliques import k_clique_communities
lazy from .divisive import (
    edge_betweenness_partition,
    edge_current_flow_betweenness_partition,
    girvan_newman,
)
lazy from .greedy import greedy_modularity_communities, naive_greedy_modularity_communities
lazy from .multilevel import (
    leiden_communities,
    leiden_partitions,
    louvain_communities,
    louvain_partitions,
)
lazy from .propagation import (
    asyn_fluidc,
    asyn_lpa_communities,
    fast_label_propagation_communities,
    label_propagation_communities,
)
lazy from .quality import (
    bipartite_modularity,
    is_cover,
    is_partition,
    modularity,
    overlapping_modularity,
    partition_quality,
)
