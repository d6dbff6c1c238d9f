"""Serial dependence between rows. Arrays have one row for each variable, in the table's order."""

import math

import numpy as np
import scipy.fft
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc, gammainccinv, ndtr, ndtri
lazy from scipy.ndimage import uniform_filter1d

from ...runtime.types import Array
from .projection import Projector
from .transforms import compute_rms, standardize_rows

_MAX_TREND_DEGREE = 12
_MAX_SINUSOIDS = 40
_MAX_PERIODOGRAM_COLUMNS = 16
_MAX_PERIODOGRAM_ROUNDS = 6
_PADDING = 4  # periodogram ordinates for each Fourier frequency
_SIDELOBE_RATIO = 0.1  # a sinusoid's largest sidelobe has 0.047 of its power
_PROBE_ROWS = 32
_VARIANCE_WINDOW = 25


def find_sorted_variables(values: Array) -> Array:
    """Return whether each variable is monotone, apart from one step such as a totals row."""
    # Nearly every column both rises and falls twice within its first few rows.
    candidates = np.flatnonzero(_count_steps(values[:, :_PROBE_ROWS]).min(axis=0) <= 1)
    steps, is_sorted = _count_steps(values[candidates]), np.zeros(len(values), np.bool_)
    exceptions = steps.min(axis=0)
    is_sorted[candidates] = (exceptions <= 1) & (steps.max(axis=0) > 10 * exceptions)
    return is_sorted


def is_grouped(codes: Array) -> bool:
    """Return whether each level of a nominal variable occupies one range of several rows."""
    range_count = int(np.count_nonzero(np.diff(codes))) + 1
    return 2 * range_count < len(codes) and range_count == len(np.unique(codes))


def _count_steps(values: Array) -> Array:
    """Return the (2, k) numbers of increases and of decreases along each row."""
    later, earlier = values[:, 1:], values[:, :-1]
    return np.array([(later > earlier).sum(axis=1), (later < earlier).sum(axis=1)])


def has_quantile_shaped_trend(values: Array) -> bool:
    """Return whether normal quantiles of the row index explain more variance than a straight line.

    Variables that are related to a sort key follow its quantiles, which are steep at the ends.
    """
    fractions = np.arange(0.5, values.shape[1]) / values.shape[1]
    shapes = standardize_rows(np.array([ndtri(fractions), fractions]))
    covariances = np.array([shapes @ standardize_rows(row[None])[0] for row in values])
    by_quantiles, by_line = (covariances**2).sum(axis=0)
    return bool(by_quantiles > by_line)


def equalize_local_variance(residuals: Array) -> Array:
    """Divide by a moving root mean square, since a sorted table's variance changes along it."""
    variance = uniform_filter1d(residuals**2, _VARIANCE_WINDOW, axis=1)
    return np.asarray(residuals / np.sqrt(variance + 1e-6 * compute_rms(residuals)[:, None] ** 2))


def compute_white_noise_pvalues(residuals: Array) -> Array:
    """Test each variable for serial independence.

    The p-value is the Bonferroni combination of three tests: of the first autocorrelation, of the
    largest autocorrelation (a season) and of the largest periodogram ordinate (a trend or cycle).
    """
    count = residuals.shape[1]
    values = standardize_rows(residuals.astype(np.float32))
    length = scipy.fft.next_fast_len(count, real=True)
    spectrum = scipy.fft.rfft(values, length)
    power = (spectrum.real**2 + spectrum.imag**2) / count
    lag_count = max(count // 4, 1)
    scores = np.abs(scipy.fft.irfft(power, length)[:, 1 : 1 + lag_count]) * math.sqrt(count)
    # The autocorrelations of a rare event count coincidences, so they have a Poisson tail.
    squares = values * values
    kurtosis = np.maximum(np.vecdot(squares, squares).astype(float) / count - 3, 0.1)
    ratios = np.array([scores[:, 0], scores.max(axis=1)]) * kurtosis / math.sqrt(count)
    exponents = ((1 + ratios) * np.log1p(ratios) - ratios) * count / kurtosis**2
    first, largest = 2 * ndtr(-np.sqrt(2 * np.maximum(exponents, 0)))
    pvalues = [
        first,
        largest * lag_count,
        np.exp(-power[:, :-1].max(axis=1).astype(float)) * (length // 2),
    ]
    return np.asarray(np.minimum(len(pvalues) * np.min(pvalues, axis=0), 1))


def compute_drift_pvalues(residuals: Array) -> Array:
    """Return each variable's smallest p-value for excess power in its 2, 8, 32... lowest cosines.

    They are not adjusted for their number, since a missed drift is the worse error.
    """
    power = scipy.fft.dct(standardize_rows(residuals), norm="ortho")[:, 1:] ** 2
    counts = 2 * 4 ** np.arange(max(int(math.log(power.shape[1] / 2, 4)), 1))
    return np.asarray(chdtrc(counts, power.cumsum(axis=1)[:, counts - 1]).min(axis=1))


def compute_first_autocorrelation(residuals: Array) -> Array:
    """Return each variable's autocorrelation at lag 1."""
    products = np.einsum("ij,ij->i", residuals[:, 1:], residuals[:, :-1])
    return np.asarray(products / residuals.shape[1] / compute_rms(residuals) ** 2)


def build_time_basis(values: Array) -> Array:
    """Return a polynomial trend, and sinusoids at the peaks of the pooled periodogram of `values`.

    A trend or season is deterministic, so that lags alone would leave part of it in the residuals.
    """
    count = values.shape[1]
    time = np.linspace(-1, 1, count)
    degree = min(_MAX_TREND_DEGREE, math.isqrt(count) // 3)
    design = legvander(time, degree).T
    values = standardize_rows(values[:: math.ceil(len(values) / _MAX_PERIODOGRAM_COLUMNS)])
    remaining_count = min(_MAX_SINUSOIDS, count // 25)
    for _ in range(_MAX_PERIODOGRAM_ROUNDS):
        frequencies = _find_peaks(Projector(design).compute_residuals(values))[:remaining_count]
        if not len(frequencies):
            break
        phases = np.outer(frequencies, np.arange(count))
        design = np.vstack([design, np.cos(phases), np.sin(phases)])
        remaining_count -= len(frequencies)
    return np.asarray(design)


def _find_peaks(residuals: Array) -> Array:
    """Return the angular frequencies of the significant periodogram peaks, the highest first."""
    variable_count, count = residuals.shape
    coefficients = compute_first_autocorrelation(residuals)[:, None]
    whitened = residuals[:, 1:] - coefficients * residuals[:, :-1]
    whitened = (whitened / compute_rms(whitened)[:, None]).astype(np.float32)
    length = 2 * scipy.fft.next_fast_len(_PADDING * count // 2, real=True)
    power = (np.abs(scipy.fft.rfft(whitened, length)) ** 2).mean(axis=0, dtype=float) / count
    power = np.append(power, power[-2])  # symmetric about the Nyquist frequency
    # The mean of the ordinates of independent white noises has a gamma distribution.
    threshold = gammainccinv(variable_count, 1 / count) / variable_count
    left, center, right = power[:-2], power[1:-1], power[2:]
    is_peak = (center > left) & (center >= right)
    peaks = np.flatnonzero(is_peak & (center > max(threshold, _SIDELOBE_RATIO * center.max())))
    peaks = peaks[np.argsort(-center[peaks], kind="stable")]
    left, center, right = np.sqrt([left[peaks], center[peaks], right[peaks]])
    vertex_offsets = (right - left) / (2 * (2 * center - left - right))
    return np.asarray(2 * np.pi * (peaks + 1 + vertex_offsets) / length)
