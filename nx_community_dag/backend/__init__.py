"""The entry points of the NetworkX backend, and the functions that NetworkX dispatches to it."""
