"""Modularity optimisation and label propagation."""
