"""Graphs as arrays: NetworkX and SciPy in, partitions out."""
