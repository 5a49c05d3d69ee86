"""Per-series statistics of observations, vectorized over a panel of shape (series_count, step_count)."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, count_by_series
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks

_OBSERVATIONS_PER_TRIMMED_VALUE = 50


class PackedObservations:
    """The observations of a block of series, concatenated in `values` without their gaps.

    `series_indices`, `counts` and `offsets` have one element per series: its index in the panel, its observation count,
    and its start in `values`. Series with fewer than MIN_OBSERVATIONS are omitted.
    """

    def __init__(self, block: Floats, first_series: int) -> None:
        observed_mask = ~np.isnan(block)
        counts = count_by_series(observed_mask)
        is_included = counts >= MIN_OBSERVATIONS
        observed_mask[~is_included] = False
        self.series_indices: Ints = first_series + np.flatnonzero(is_included)
        self.counts: Ints = counts[is_included]
        self.offsets: Ints = np.cumsum(self.counts) - self.counts
        self.values: Floats = np.compress(observed_mask.ravel(), block)

    @cached_property
    def differences(self) -> Floats:
        """Each observation minus the previous one, and 0 for the first of a series."""
        differences = np.empty_like(self.values)
        np.subtract(self.values[1:], self.values[:-1], out=differences[1:])
        differences[self.offsets] = 0
        return differences

    def repeat_by_series(self, per_series: Floats) -> Floats:
        """Expand one number per series to one per observation."""
        return np.repeat(per_series, self.counts)

    def count_by_series(self, mask: Mask) -> Ints:
        """Count the true elements of each series in `mask`, which has one per observation."""
        return np.add.reduceat(mask, self.offsets, dtype=np.int32)

    def reduce_by_series(self, operation: np.ufunc, numbers: Floats) -> Floats:
        """Reduce `numbers`, which has one element per observation, to one per series with `operation`."""
        return np.asarray(operation.reduceat(numbers, self.offsets))


def scan_observations[Result](values: Floats, scan: Callable[[PackedObservations], Iterable[Result]]) -> list[Result]:
    """Call `scan` on each block of series, in parallel, and concatenate the results in order."""

    def scan_block(rows: slice) -> list[Result]:
        block = PackedObservations(values[rows], rows.start)
        return list(scan(block)) if block.series_indices.size else []

    return [result for results in map_blocks(scan_block, iter_blocks(*values.shape)) for result in results]


def get_observations(series_values: Floats) -> tuple[Ints, Floats]:
    """Return the step indices and the values of the observations in one series."""
    steps = np.flatnonzero(~np.isnan(series_values))
    return steps, series_values[steps]


def find_constant_runs(observations: Floats) -> tuple[Ints, Ints]:
    """Return the start and length of each run of equal observations, including the runs of length 1."""
    starts = np.flatnonzero(np.concatenate(([True], observations[1:] != observations[:-1])))
    return starts, np.diff(starts, append=observations.size)


def compute_nearest_quantile(numbers: Floats | Ints, fraction: float) -> float:
    """Return the order statistic at round(fraction * (n - 1)). `np.quantile` is ten times slower on small arrays."""
    index = round(fraction * (numbers.size - 1))
    return float(np.partition(numbers, index)[index])


def compute_trimmed_range(values: Floats, max_trim_count: int) -> tuple[Floats, Floats]:
    """Return each series' minimum and maximum after trimming 2% from each end, but at most `max_trim_count` values."""
    sorted_values, counts = np.sort(values), count_by_series(~np.isnan(values))
    trim_counts = np.minimum(counts // _OBSERVATIONS_PER_TRIMMED_VALUE, max_trim_count)
    series = np.arange(len(values))
    return sorted_values[series, trim_counts], sorted_values[series, counts - 1 - trim_counts]


def compute_standard_deviations(values: Floats, excluded_mask: Mask) -> Floats:
    """Return each series' standard deviation without `excluded_mask`, or 0 if fewer than MIN_OBSERVATIONS remain."""
    deviations = np.zeros(len(values))
    for block in iter_blocks(*values.shape):
        packed = PackedObservations(np.where(excluded_mask[block], np.nan, values[block]), block.start)
        # Subtracting the first observation before the mean makes the result exactly 0 for a constant series.
        centered = packed.values - packed.repeat_by_series(packed.values[packed.offsets])
        centered -= packed.repeat_by_series(packed.reduce_by_series(np.add, centered) / packed.counts)
        deviations[packed.series_indices] = np.sqrt(packed.reduce_by_series(np.add, centered**2) / packed.counts)
    return deviations
