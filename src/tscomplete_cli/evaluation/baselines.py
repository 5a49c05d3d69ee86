"""Baseline imputation methods. `values` has shape (series_count, step_count), with NaN where missing."""

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs, get_boundary_values
from tscomplete_cli.panel import Floats, Ints


def fill_forward(values: Floats) -> Floats:
    """Fill each gap with the preceding observation, and a leading gap with the first observation."""
    missing_mask = np.isnan(values)
    series, starts, lengths = find_runs(missing_mask)
    result = values.copy()
    result[missing_mask] = np.repeat(get_boundary_values(values, series, starts, lengths)[0], lengths)
    return result


def fill_seasonal_mean(values: Floats, phase: Ints) -> Floats:
    """Fill each cell with its series' mean at the same phase, or with the series' mean if that phase has no data.

    `phase` has shape (step_count,) and holds non-negative integers.
    """
    observed_mask = ~np.isnan(values)
    shape = len(values), phase.max() + 1
    bin_indices = (np.arange(shape[0])[:, None] * shape[1] + phase)[observed_mask]
    sums = np.bincount(bin_indices, values[observed_mask], minlength=shape[0] * shape[1]).reshape(shape)
    counts = np.bincount(bin_indices, minlength=sums.size).reshape(shape)
    with np.errstate(invalid="ignore"):
        series_means = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
        means = np.where(counts > 0, sums / counts, series_means)
    return np.where(observed_mask, values, means[:, phase])
