"""Least-squares fits, edge penalties and graph algorithms on index arrays."""
