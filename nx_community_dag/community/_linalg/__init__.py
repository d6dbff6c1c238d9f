"""Eigenvectors, spectral embeddings and k-means."""
