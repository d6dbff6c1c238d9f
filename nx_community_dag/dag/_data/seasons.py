"""The trend and the seasons of series that may also have feedback loops.

A loop gives the spectrum a broad peak, and sinusoids fitted to that would bias the lagged weights.
So a season must stand out from the ordinates beside it.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.legendre import legvander
from scipy.ndimage import median_filter
from scipy.optimize import minimize_scalar
from scipy.special import gammaincc, gammaln

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .projection import Projector
from .time_series import compute_first_autocorrelation
from .transforms import standardize_rows

_MAX_TREND_DEGREE = 12
_MAX_SINUSOIDS = 40
_ROWS_PER_SINUSOID = 20
_MEDIAN_WINDOW = 31  # periodogram ordinates
_SEASON_LEVEL = 0.01
_MAX_CANDIDATES = 4  # lines that may fail their confirmation before the search ends
_LAG_COUNT = 3


def count_trend_terms(row_count: int) -> int:
    """Return the degree of the polynomial trend of a series."""
    return min(_MAX_TREND_DEGREE, math.isqrt(row_count) // 3)


def build_trend_and_seasons(values: Array, innovations: Array) -> Array:
    """Return the (term, row) polynomials and sinusoids of one series, without a constant.

    A strong season shows in one row of `values`. A weak, shared one shows in the `innovations`
    together, whose periodograms are independent and so can be pooled.
    """
    row_count, stacked = values.shape[1], np.vstack([values, innovations])
    design = legvander(np.linspace(-1, 1, row_count), count_trend_terms(row_count)).T
    for _ in range(min(_MAX_SINUSOIDS, row_count // _ROWS_PER_SINUSOID) if len(values) else 0):
        raise_if_cancelled()
        residuals = Projector(design).compute_residuals(stacked)
        for frequency in _generate_spectral_lines(residuals):
            phases = frequency * np.arange(row_count)
            sinusoid = np.array([np.cos(phases), np.sin(phases)])
            if _improves_autoregressions(residuals, sinusoid):
                design = np.vstack([design, sinusoid])
                break
        else:
            break
    return np.asarray(design[1:])


def _combine_scores(scores: Array) -> Array:
    """Return adjusted p-values from the (values and innovations, frequency) -log p-values."""
    of_values, of_innovations = np.split(scores.clip(min=0), 2)
    largest = np.exp(-of_values.max(axis=0)) * len(of_values)
    return np.asarray(
        2 * np.minimum(largest, gammaincc(len(of_values), of_innovations.sum(axis=0)))
    )


def _generate_spectral_lines(residuals: Array) -> Iterator[float]:
    """Yield the angular frequencies of ordinates far above their neighbours, the highest first."""
    coefficients = compute_first_autocorrelation(residuals)[:, None]
    whitened = standardize_rows(residuals[:, 1:] - coefficients * residuals[:, :-1])
    length = scipy.fft.next_fast_len(whitened.shape[1], real=True)
    power = np.abs(scipy.fft.rfft(whitened, length)[:, 1:]) ** 2
    medians = np.array([median_filter(row, _MEDIAN_WINDOW, mode="reflect") for row in power])
    medians += 1e-12
    # The tail of an exponential variable over the median of others
    ratios, first, stop = power / medians, _MEDIAN_WINDOW // 2, _MEDIAN_WINDOW
    scores = gammaln(stop + ratios) - gammaln(first + ratios) - gammaln(stop) + gammaln(first)
    pvalues = _combine_scores(scores) * scores.shape[1]
    times = np.arange(whitened.shape[1]) * 2 * math.pi / length

    def compute_negative_power(offset: float, index: int) -> float:
        phases = (index + 1 + offset) * times
        sums = whitened @ np.array([np.cos(phases), np.sin(phases)]).T
        return -float((sums**2 / medians[:, [index]]).sum())

    for _ in range(_MAX_CANDIDATES):
        if pvalues[index := int(pvalues.argmin())] > _SEASON_LEVEL:
            return
        offset = minimize_scalar(compute_negative_power, bounds=(-0.75, 0.75), args=(index,)).x
        yield float((index + 1 + offset) * times[1])
        pvalues[max(index - 2, 0) : index + 3] = 1


def _improves_autoregressions(residuals: Array, sinusoid: Array) -> bool:
    """Test `sinusoid` given each row's own lags, which explain a loop's peak but not a season."""
    windows = sliding_window_view(residuals, _LAG_COUNT + 1, axis=1).mT  # (row, lag, time)
    terms = np.broadcast_to(sinusoid[:, _LAG_COUNT:], (len(windows), 2, windows.shape[2]))
    stacked = np.concatenate([windows[:, :-1], terms, windows[:, -1:]], axis=1)
    loadings = np.linalg.cholesky(stacked @ stacked.mT + 1e-6 * np.eye(_LAG_COUNT + 3))[:, -1] ** 2
    scores = (
        (windows.shape[2] - _LAG_COUNT) / 2 * np.log(loadings[:, -3:].sum(axis=1) / loadings[:, -1])
    )
    return bool(_combine_scores(scores) * windows.shape[2] / 2 < _SEASON_LEVEL)
