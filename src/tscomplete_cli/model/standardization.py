"""Standardization of series that have missing values."""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks


@dataclass(frozen=True)
class Standardizer:
    """The map y → (y − center) / scale of each series. Both fields have shape (series_count,)."""

    centers: Floats
    scales: Floats
    """0 for a series that equals its center at every observation."""

    @classmethod
    def from_values(cls, values: Floats, *, centered: bool = True, shared_scale: bool = False) -> Standardizer:
        """Choose the map that gives `values` (series_count, step_count) a mean square of 1.

        The center is each series' mean, or 0 if centering is off. A shared scale is the root mean
        square of the series' own scales, and preserves their relative magnitudes.
        """
        moments = map_blocks(lambda rows: _compute_moments(values[rows]), iter_blocks(*values.shape))
        center, scale = map(np.concatenate, zip(*moments, strict=True))
        if not centered:
            center, scale = np.zeros_like(center), np.hypot(center, scale)
        if shared_scale:
            scale = np.full_like(scale, np.hypot.reduce(scale) / np.sqrt(len(scale)))
        return cls(center, scale)

    @property
    def divisors(self) -> Floats:
        """`scales`, with 1 for a constant series."""
        return np.where(self.scales > 0, self.scales, 1)

    def select_series(self, series: Ints | Mask | slice) -> Standardizer:
        return Standardizer(self.centers[series], self.scales[series])

    def standardize_values(self, values: Floats) -> Floats:
        """Return the z-scores of `values`, which has shape (series_count, step_count)."""
        return (values - self.centers[:, None]) / self.divisors[:, None]


def split_missing(values: Floats) -> tuple[Floats, Floats]:
    """Return `values` with 0 for NaN, and an indicator: 1.0 where observed, 0.0 where missing."""
    # Several times faster than np.where, which mispredicts branches on a random mask.
    return np.fmax(values, 0) + np.fmin(values, 0), (values == values).astype(float)


def _compute_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of each row, ignoring NaN.

    Rows are first mapped to [0, 1], which avoids overflow, and cancellation under a large offset.
    """
    minimum = np.fmin.reduce(values, axis=1).astype(float)
    value_range = np.fmax.reduce(values, axis=1) - minimum
    normalized = values - minimum[:, None]
    normalized /= np.where(value_range > 0, value_range, 1)[:, None]
    counts = values.shape[1] - count_by_series(np.isnan(values))
    np.fmax(normalized, 0, out=normalized)  # Replaces NaN by 0.
    mean = normalized.sum(axis=1) / counts
    variance = np.vecdot(normalized, normalized) / counts - mean**2
    return minimum + value_range * mean, value_range * np.sqrt(np.maximum(variance, 0))
