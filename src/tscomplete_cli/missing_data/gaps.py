"""Run-length encoding, linear interpolation and random sampling of gaps.

Masks and `values` have shape (series_count, step_count). A set of runs is three arrays of shape (run_count,): `series`
(the series index), `starts` and `lengths`. The constants are judgements.
"""

from itertools import pairwise

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask

MIN_OBSERVATIONS = 3
"""A series with fewer observations is not filled."""

_MIN_OUTAGE_LENGTH = 2
_MAX_OUTAGE_LENGTH = 200
_COMMON_CAUSE_Z_SCORE = 4
"""Gaps have a common cause if the number that start at one step is this many Poisson deviations above the mean."""


def count_by_series(mask: Mask) -> Ints:
    """Count the true cells of each series. `np.count_nonzero` is several times slower along an axis."""
    return np.asarray(np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.intp))


def find_runs(mask: Mask) -> tuple[Ints, Ints, Ints]:
    """Return the series index, start and length of each run of true cells, in the order of `mask.nonzero()`."""
    row_length = mask.shape[1] + 1
    transitions = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    series, starts = np.divmod(transitions[::2], row_length)
    return series, starts, transitions[1::2] - transitions[::2]


def build_run_mask(shape: tuple[int, ...], series: Ints, starts: Ints, lengths: Ints) -> Mask:
    """Return the mask of the runs, which may overlap: the inverse of `find_runs`."""
    mask = np.zeros(shape, dtype=bool)
    mask.reshape(-1)[expand_runs(series * shape[1] + starts, lengths)] = True
    return mask


def expand_runs(starts: Ints, lengths: Ints) -> Ints:
    """Return every index in the runs: [4, 5, 9] for starts [4, 9] and lengths [2, 1]."""
    return np.repeat(starts, lengths) + get_run_offsets(lengths)


def get_run_offsets(lengths: Ints) -> Ints:
    """Return each cell's offset within its run: [0, 1, 0, 1, 2] for lengths [2, 3]."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def get_boundary_values(values: Floats, series: Ints, starts: Ints, lengths: Ints) -> tuple[Floats, Floats]:
    """Return the observations before and after each gap. For an edge gap, both are its one adjacent observation."""
    last_step = values.shape[1] - 1
    before = values[series, np.maximum(starts - 1, 0)]
    after = values[series, np.minimum(starts + lengths, last_step)]
    return np.where(np.isnan(before), after, before), np.where(np.isnan(after), before, after)


def interpolate_linear(values: Floats) -> Floats:
    """Return a copy of `values` with gaps interpolated linearly and edge gaps constant. An empty series stays NaN."""
    missing_mask = np.isnan(values)
    series, starts, lengths = find_runs(missing_mask)
    before, after = get_boundary_values(values, series, starts, lengths)
    slopes = ((after - before) / (lengths + 1)).astype(values.dtype)
    fills = np.repeat(slopes, lengths)
    fills *= get_run_offsets(lengths) + 1
    fills += np.repeat(before, lengths)
    result = np.array(values, order="C")
    result.reshape(-1)[np.flatnonzero(missing_mask)] = fills
    return result


def aggregate_missing_fraction(values: Floats, max_rows: int, max_columns: int) -> tuple[Floats, Ints, Ints]:
    """Split `values` into at most `max_rows` by `max_columns` blocks.

    Return the missing fraction of each block, and the first series index and first step index of the blocks.
    """
    series_bounds = np.unique(np.arange(max_rows + 1) * values.shape[0] // max_rows)
    step_bounds = np.unique(np.arange(max_columns + 1) * values.shape[1] // max_columns)
    bands = (values[start:stop] for start, stop in pairwise(series_bounds))
    counts = np.array([np.add.reduceat(np.isnan(band).sum(axis=0), step_bounds[:-1]) for band in bands])
    return counts / np.outer(np.diff(series_bounds), np.diff(step_bounds)), series_bounds[:-1], step_bounds[:-1]


def sample_gap_mask(shape: tuple[int, ...], pattern: str, fraction: float, rng: np.random.Generator) -> Mask:
    """Return a random mask of about `fraction` of the cells.

    `pattern` is "points" for independent cells, "outages" for runs in one series, or "blackouts" for runs in all.
    """
    series_count, step_count = shape
    if pattern == "points":
        return rng.random(shape, dtype=np.float32) < fraction
    if pattern == "outages":
        return _sample_outages(shape, step_count // 10, fraction, rng)
    return np.repeat(_sample_outages((1, step_count), step_count // 40, fraction, rng), series_count, axis=0)


def _sample_outages(shape: tuple[int, ...], max_length: int, fraction: float, rng: np.random.Generator) -> Mask:
    """Return a mask of disjoint runs of log-uniform length that cover round(fraction * step_count) cells per series."""
    series_count, step_count = shape
    missing_count = round(fraction * step_count)
    max_length = min(max(max_length, 2 * _MIN_OUTAGE_LENGTH), _MAX_OUTAGE_LENGTH)
    # Sample about twice the expected number of runs, plus a margin. The surplus runs get a length of 0.
    run_count = int(2 * missing_count * np.log(max_length) / max_length) + 16
    samples = np.exp(rng.uniform(np.log(_MIN_OUTAGE_LENGTH), np.log(max_length + 1), (series_count, run_count)))
    ends = np.minimum(np.cumsum(samples.astype(int), axis=1), missing_count)
    lengths = np.diff(ends, axis=1, prepend=0)
    observed_before = rng.integers(step_count - missing_count + 1, size=lengths.shape)
    starts = np.sort(np.where(lengths > 0, observed_before, step_count), axis=1) + ends - lengths
    series = np.repeat(np.arange(series_count), run_count)
    return build_run_mask(shape, series, starts.ravel(), lengths.ravel())


def sample_holdout_mask(missing_mask: Mask, fraction: float, rng: np.random.Generator) -> Mask:
    """Return a mask of about `fraction` of each series' observations, in gaps like those of `missing_mask`.

    Interior gaps are copied to other steps, and edge gaps are extended. A series with no gap uses the gaps of a random
    donor series, and a panel with no gap gets points and outages.
    """
    observation_counts = count_by_series(~missing_mask)
    is_complete = observation_counts == missing_mask.shape[1]
    incomplete_series = np.flatnonzero((observation_counts > 0) & ~is_complete)
    if incomplete_series.size == 0:
        holdout_mask = sample_gap_mask(missing_mask.shape, "points", fraction / 2, rng)
        holdout_mask |= sample_gap_mask(missing_mask.shape, "outages", fraction / 2, rng)
    else:
        template = missing_mask.copy()
        donors = rng.choice(incomplete_series, size=is_complete.sum())
        # Reversed in time, so that a series and its donor are not missing at the same steps.
        template[is_complete] = missing_mask[donors, ::-1]
        holdout_mask = _replicate_gaps(template, fraction, observation_counts, rng)
    return limit_removed_observations(holdout_mask, ~missing_mask)


def limit_removed_observations(holdout_mask: Mask, observed_mask: Mask) -> Mask:
    """Return the observed cells of `holdout_mask`, except in series that would keep fewer than MIN_OBSERVATIONS."""
    holdout_mask = holdout_mask & observed_mask
    holdout_mask[count_by_series(observed_mask & ~holdout_mask) < MIN_OBSERVATIONS] = False
    return holdout_mask


def _replicate_gaps(template: Mask, fraction: float, observation_counts: Ints, rng: np.random.Generator) -> Mask:
    """Return randomly shifted copies of the runs of `template`, covering about `fraction` of the observations."""
    step_count = template.shape[1]
    series, starts, lengths = find_runs(template)
    missing_counts = template.sum(axis=1)[series]
    is_leading, is_trailing = starts == 0, starts + lengths == step_count
    edge, interior = is_leading ^ is_trailing, ~(is_leading | is_trailing)

    # An edge gap is extended by its proportion of the series' holdout. A donor's is placed at the edge itself.
    extensions = np.ceil(fraction * (step_count - missing_counts[edge]) * lengths[edge] / missing_counts[edge])
    extensions = np.minimum(extensions.astype(int), lengths[edge])
    adjacent_starts = np.where(is_leading[edge], lengths[edge], starts[edge] - extensions)
    outer_starts = np.where(is_leading[edge], 0, step_count - extensions)
    edge_series: Ints = series[edge]
    is_complete: Mask = observation_counts[edge_series] == step_count
    edge_starts = np.where(is_complete, outer_starts, adjacent_starts)
    edge_mask = build_run_mask(template.shape, edge_series, edge_starts, extensions)

    series, starts, lengths = series[interior], starts[interior], lengths[interior]
    # A gap far longer than the holdout is shortened, since its copy count would otherwise usually round to 0.
    copy_lengths = np.minimum(lengths, np.ceil(min(2 * fraction, 0.5) * observation_counts[series]).astype(int))
    expected_counts = fraction * step_count / missing_counts[interior] * lengths / copy_lengths
    copy_counts = (expected_counts + _sample_rounding_offsets(starts, step_count, rng)).astype(int)
    # The nth copy has the same shift in every series, so simultaneous gaps stay simultaneous.
    shifts = rng.integers(1, max(step_count, 2), size=copy_counts.max(initial=0))
    series, starts, lengths = (np.repeat(array, copy_counts) for array in (series, starts, copy_lengths))
    starts = np.minimum((starts + shifts[get_run_offsets(copy_counts)]) % step_count, step_count - lengths)
    return edge_mask | build_run_mask(template.shape, series, starts, lengths)


def _sample_rounding_offsets(starts: Ints, step_count: int, rng: np.random.Generator) -> Floats:
    """Return a number in [0, 1) per gap for stochastic rounding. Gaps with a common cause get the same number."""
    start_counts = np.bincount(starts, minlength=step_count)
    has_common_cause = start_counts > start_counts.mean() + _COMMON_CAUSE_Z_SCORE * np.sqrt(start_counts.mean())
    return np.where(has_common_cause[starts], rng.random(step_count)[starts], rng.random(starts.size))
