"""Tests, orientations and the annotated result."""
