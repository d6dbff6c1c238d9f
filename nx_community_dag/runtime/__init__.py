"""Compilation, threads, seeds, progress and parameter checks."""
