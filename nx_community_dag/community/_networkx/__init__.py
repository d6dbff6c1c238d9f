"""The NetworkX community algorithms that do not optimize modularity."""
