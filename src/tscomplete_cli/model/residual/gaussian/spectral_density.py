"""Estimating the power spectrum of each series from its periodogram."""

from functools import lru_cache

import numpy as np

from tscomplete_cli.panel import Floats, Ints

# All of these are judgements.
_BIN_GROWTH, _MIN_BIN_WIDTH = 1.6, 6
_NOISE_EIGENVALUE = 1.5  # Principal components of the log spectra below this are discarded.
_PEAK_WINDOW = 15  # In frequencies.
_NOISE_VARIANCE_RATIO = 0.12  # Log variance after smoothing, over mean(|Δ log|)² before it.
_POWER_FLOOR = 1e-9  # For a series of unit variance. Less is float32 rounding error.


def estimate_spectra(periodograms: Floats) -> Floats:
    """Return a smooth spectrum per series times a peak profile that all series share.

    The argument and the result have shape (series_count, frequency_count).
    """
    power = periodograms + np.float32(_POWER_FLOOR)
    peaks = _estimate_shared_peaks((power / _smooth_periodograms(power)).mean(axis=0), len(power))
    return _smooth_periodograms(power / peaks) * peaks


@lru_cache(maxsize=8)
def build_geometric_edges(frequency_count: int, growth: float, min_width: int) -> Ints:
    """Return bin edges from 0 to `frequency_count` that grow by the factor `growth`.

    A last bin that would have less than half of its width is merged with the previous one.
    """
    edges = [0]
    while edges[-1] < frequency_count:
        edges.append(max(edges[-1] + min_width, int(edges[-1] * growth)))
    if len(edges) > 2 and 2 * (frequency_count - edges[-2]) < edges[-1] - edges[-2]:
        del edges[-2]
    return np.minimum(edges, frequency_count)


def _smooth_periodograms(power: Floats) -> Floats:
    """Average `power` in bins, shrink across series, and interpolate on log-log axes."""
    edges = build_geometric_edges(power.shape[1], _BIN_GROWTH, _MIN_BIN_WIDTH)
    widths = np.diff(edges)
    binned = np.add.reduceat(power, edges[:-1], axis=1) / widths
    logs = _shrink_log_spectra(np.log(binned), widths) if len(power) > 2 else np.log(binned)
    # The mean of a logarithm is biased low, so restore the mean power of each bin.
    logs += np.log((binned / np.exp(logs)).mean(axis=0))
    return np.asarray(np.exp(logs.astype(np.float32) @ _build_interpolation_matrix(power.shape[1])))


def _shrink_log_spectra(logs: Floats, widths: Ints) -> Floats:
    """Return series effect + bin effect + shrunk principal components of the remainder.

    `logs` has shape (series_count, bin_count). Scaled by √`widths`, its sampling noise has a
    variance near 1. A component of eigenvalue λ is multiplied by max(1 − _NOISE_EIGENVALUE / λ, 0).
    """
    additive = np.average(logs, axis=1, weights=widths, keepdims=True)
    additive = additive + (logs - additive).mean(axis=0)
    remainder = (logs - additive) * np.sqrt(widths)
    eigenvalues, V = np.linalg.eigh(remainder.T @ remainder / len(remainder))
    shrinkage = 1 - _NOISE_EIGENVALUE / np.maximum(eigenvalues, _NOISE_EIGENVALUE)
    return np.asarray(additive + remainder @ (V * shrinkage) @ V.T / np.sqrt(widths))


@lru_cache(maxsize=2)
def _build_interpolation_matrix(frequency_count: int) -> Floats:
    """Return the (bin_count, frequency_count) matrix of linear interpolation in log frequency."""
    edges = build_geometric_edges(frequency_count, _BIN_GROWTH, _MIN_BIN_WIDTH)
    x, centers = np.log(np.arange(frequency_count) + 0.5), np.log((edges[:-1] + edges[1:]) / 2)
    return np.array([np.interp(x, centers, row) for row in np.eye(centers.size)], np.float32)


def _estimate_shared_peaks(ratios: Floats, series_count: int) -> Floats:
    """Smooth `ratios` except at spectral lines, which far exceed the local background.

    `ratios` has shape (frequency_count,): periodogram over smooth spectrum, averaged over series.
    """
    local_means = _smooth_uniformly(ratios, _PEAK_WINDOW)
    smoothed = np.sqrt((ratios + _smooth_uniformly(ratios, 3)) / 2 * local_means)
    # Shrink toward 1 by the noise fraction, estimated from differences of adjacent frequencies.
    noise_variance = _NOISE_VARIANCE_RATIO * np.abs(np.diff(np.log(ratios))).mean() ** 2
    smoothed **= np.maximum(1 - noise_variance / (np.log(smoothed).var() + _POWER_FLOOR), 0)
    background = _smooth_uniformly(np.minimum(ratios, 3 * local_means), _PEAK_WINDOW)
    is_line = ratios > background * (2 + 8 / np.sqrt(series_count))
    return np.where(is_line, ratios, smoothed).astype(np.float32)


def _smooth_uniformly(vector: Floats, width: int) -> Floats:
    """Return the centered moving average of `vector`, reflected at both ends."""
    radius = min(width // 2, vector.size // 4)
    padded = np.concatenate([vector[radius:0:-1], vector, vector[-2 : -radius - 2 : -1]])
    return np.convolve(padded, np.full(2 * radius + 1, 1 / (2 * radius + 1)), "valid")
