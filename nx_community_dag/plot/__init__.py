"""Plots, which need Matplotlib only once they are called."""
