"""Least-squares residuals on a fixed design. Arrays have one row for each variable."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ...runtime.types import Array

_RANK_TOLERANCE = 1e-9  # a residual variance below this fraction counts as zero


class Projector:
    """The regression on `dense` regressors, in standard units, and on sparse `indicators`.

    A regressor that is zero, or a linear combination of the others, does not count towards `rank`.
    """

    def __init__(self, dense: Array, indicators: csr_array | None = None) -> None:
        self._dense, gram = dense, dense @ dense.T
        self._indicators = indicators if indicators is not None and indicators.nnz else None
        if self._indicators is not None:
            cross, counts = self._indicators @ dense.T, self._indicators @ self._indicators.T
            gram = np.block([[gram, cross.T], [cross, counts.toarray()]])
        tolerance, self.rank = _RANK_TOLERANCE * dense.shape[1], 0
        if gram.diagonal().max(initial=0) > tolerance:
            factor, pivots, self.rank, _ = lapack.dpstrf(gram, tol=tolerance)
            self._factor = np.asfortranarray(factor[: self.rank, : self.rank])
            self._pivots = pivots[: self.rank] - 1  # LAPACK counts from 1

    def compute_residuals(self, values: Array) -> Array:
        """Return the residuals of each row of `values`."""
        if not self.rank or not len(values):
            return values.copy()
        products, dense_count = self._dense @ values.T, len(self._dense)
        if self._indicators is not None:
            products = np.vstack([products, self._indicators @ values.T])
        coefficients = np.zeros_like(products)
        coefficients[self._pivots] = lapack.dpotrs(self._factor, products[self._pivots])[0]
        residuals = values - coefficients[:dense_count].T @ self._dense
        if self._indicators is not None:
            residuals -= coefficients[dense_count:].T @ self._indicators
        return np.asarray(residuals)

    def compute_leverages(self) -> Array:
        """Return the diagonal of the hat matrix. The design must have no indicators."""
        if not self.rank:
            return np.zeros(self._dense.shape[1])
        inverse = np.triu(lapack.dtrtri(self._factor)[0])
        basis = inverse.T @ self._dense[self._pivots]
        return np.asarray(np.einsum("ij,ij->j", basis, basis))
