"""Detection of observations that contradict the model's cross-validated prediction.

1. Each observation is predicted without its fold. The observations with large errors are the candidates.
2. A fault also spoils the predictions of adjacent steps and related series. So all candidates are held out together and
   predicted again, and only those whose error persists are kept.
3. Each error is divided by the scale of comparable errors, and compared with the extrapolated tail of its series.

Arrays have shape (series_count, step_count) unless noted. The constants are judgements, checked with
benchmarks/anomalies.py.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.ndimage import percentile_filter

from tscomplete_cli.missing_data.gaps import count_by_series, limit_removed_observations
from tscomplete_cli.missing_data.observations import compute_nearest_quantile, find_constant_runs, get_observations
from tscomplete_cli.model.constraints.circular import CircularVariable
from tscomplete_cli.model.imputation import ImputationConfig, impute_panel
from tscomplete_cli.panel import Floats, Grid, Ints, Mask, Panel

_FOLD_COUNT = 3
_MIN_REFERENCE_COUNT = 30
"""A series with fewer changes of value is not tested, since the tail of its errors is unknown."""

_SCALE_PERCENTILE = 75
_TIME_WINDOW_LENGTH = 25
_MIN_BIN_SIZE, _BIN_COUNT = 101, 10
_MIN_CYCLE_COUNT = 8
_MIN_SERIES_PER_STEP = 5

_CANDIDATE_SCORE = 3
_MIN_OUTLIER_SCORE = 5
_BODY_QUANTILE, _TAIL_QUANTILE = 0.8, 0.95
_TAIL_EXPONENT, _SMALL_SAMPLE_CORRECTION = 2, 50
_MIN_PERSISTENT_FRACTION = 0.5
"""The fraction of a candidate's first error that must remain when all candidates are held out."""
_MIN_PROMINENCE_FRACTION = 0.5
"""The fraction of its error by which an outlier must differ from both adjacent observations."""
_SLOPE_QUANTILE = 0.95


@np.errstate(over="ignore", invalid="ignore")  # An error from -1e308 to 1e308 is infinite.
def find_unexpected_observations(panel: Panel, options: ImputationConfig) -> Mask:
    """Return the mask of the observations that are wrong for their time, even if they are ordinary for their series.

    Observations already known to be bad must be NaN in `panel`. The cost is _FOLD_COUNT + 1 fits with `options`.
    """
    values, grid = panel.values, panel.grid
    options = replace(options, confidence_level=None, sample=False, denoise=False)
    # Repeated values and minimums, such as nights and dry periods, are easy to predict and would understate the errors.
    change_mask = _find_changes(values)
    reference_mask = change_mask & (values > np.fmin.reduce(values, axis=1, keepdims=True))
    if count_by_series(reference_mask).max(initial=0) < _MIN_REFERENCE_COUNT:
        return np.zeros(values.shape, dtype=bool)

    folds = _assign_folds(change_mask, np.random.default_rng(options.seed))
    predictions = np.full(values.shape, np.nan)
    for fold in range(_FOLD_COUNT):
        predictions = _predict_held_out(predictions, panel, folds == fold, options)
    first_errors = values - predictions
    candidate_mask = np.abs(_compute_scores(values, first_errors, predictions, reference_mask, grid)) > _CANDIDATE_SCORE
    if not candidate_mask.any():
        return candidate_mask

    errors = values - _predict_held_out(predictions, panel, candidate_mask, options)
    is_persistent = errors * np.sign(first_errors) > _MIN_PERSISTENT_FRACTION * np.abs(first_errors)
    scores = _compute_scores(values, errors, predictions, reference_mask, grid)
    mask, step_scales = candidate_mask & is_persistent, _estimate_step_scales(scores, reference_mask)
    for series in np.flatnonzero(mask.any(axis=1)):
        references, adjusted_scores = scores[series, reference_mask[series]], scores[series] / step_scales
        lower, upper = -_compute_threshold(-references), _compute_threshold(references)
        mask[series] &= (adjusted_scores < lower) | (adjusted_scores > upper)
        mask[series] = _find_prominent_runs(values[series], errors[series], mask[series])
    return np.asarray(mask)


def _find_changes(values: Floats) -> Mask:
    """Mark the observations that differ from the previous observation of their series."""
    mask = np.zeros(values.shape, dtype=bool)
    for series_mask, series_values in zip(mask, values, strict=True):
        steps, observations = get_observations(series_values)
        series_mask[steps[1:]] = observations[1:] != observations[:-1]
    return mask


def _assign_folds(change_mask: Mask, rng: np.random.Generator) -> Ints:
    """Return the fold of each cell: a random sequence in time, without repeats, plus an offset per series.

    Adjacent steps are then in different folds, and a series is always predicted from the same other series, so that its
    errors are comparable. A run of equal values has the fold of its start, since a dropout must be held out whole.
    """
    series_count, step_count = change_mask.shape
    step_folds = np.cumsum(rng.integers(1, _FOLD_COUNT, step_count)) % _FOLD_COUNT
    # Each consecutive group of series has every offset once.
    offsets = rng.permuted(np.tile(np.arange(_FOLD_COUNT), (series_count, 1)), axis=1).ravel()[:series_count]
    run_starts = np.maximum.accumulate(change_mask * np.arange(step_count), axis=1)
    folds = (step_folds[run_starts] + offsets[:, None]) % _FOLD_COUNT
    return np.asarray(folds, dtype=np.int8)


def _predict_held_out(predictions: Floats, panel: Panel, holdout_mask: Mask, options: ImputationConfig) -> Floats:
    """Return `predictions` with those of the observations in `holdout_mask` replaced, by a fit without them."""
    holdout_mask = limit_removed_observations(holdout_mask, ~np.isnan(panel.values))
    result = impute_panel(np.where(holdout_mask, np.nan, panel.values), panel.grid, options)
    predictions = np.where(holdout_mask, result.values, predictions)
    for series, (constraint, *_) in result.constraints.by_series.items():
        if isinstance(constraint, CircularVariable):
            # A prediction of 1° for 359° is unwrapped to 361°.
            turns = np.rint((panel.values[series] - predictions[series]) / constraint.period)
            predictions[series] += turns * constraint.period
    return predictions


def _compute_scores(values: Floats, errors: Floats, levels: Floats, reference_mask: Mask, grid: Grid) -> Floats:
    """Return each error divided by the scale of comparable errors, or NaN in a series with too few changes.

    The scale is that of the errors at similar predicted `levels`. It is raised where the errors are larger at the same
    phase of the shortest calendar period, or at nearby steps. Only the errors under `reference_mask` are references.
    """
    scores, steps = np.full(values.shape, np.nan), np.arange(values.shape[1])
    periods = [period for period in grid.calendar_periods[:1] if _MIN_CYCLE_COUNT * period <= steps.size]
    for series, (series_errors, series_levels) in enumerate(zip(errors, levels, strict=True)):
        is_reference = reference_mask[series] & np.isfinite(series_errors) & np.isfinite(series_levels)
        reference_count = int(np.count_nonzero(is_reference))
        if reference_count < _MIN_REFERENCE_COUNT:
            continue
        bin_size = max(_MIN_BIN_SIZE, reference_count // _BIN_COUNT)
        # An error within the resolution is rounding, however exact the other predictions are.
        distinct_values = np.unique(values[series, is_reference])
        resolution = np.diff(distinct_values).min(initial=np.inf)
        scaled = series_errors / _estimate_scales(series_errors, is_reference, series_levels, bin_size).clip(
            min=resolution
        )
        for period in periods:
            scaled /= _estimate_scales(scaled, is_reference, grid.local_step_index % period, bin_size).clip(min=1)
        scores[series] = scaled / _estimate_scales(scaled, is_reference, steps, _TIME_WINDOW_LENGTH).clip(min=1)
    return scores


def _estimate_scales(errors: Floats, is_reference: Mask, keys: Floats | Ints, window_length: int) -> Floats:
    """Return the _SCALE_PERCENTILE of the `window_length` absolute reference errors nearest to each of `keys`.

    The arrays have shape (step_count,).
    """
    reference_keys, magnitudes = keys[is_reference], np.abs(errors[is_reference])
    order = np.argsort(reference_keys, kind="stable")
    scales = percentile_filter(magnitudes[order], _SCALE_PERCENTILE, min(window_length, order.size))
    sorted_keys = reference_keys[order]
    interpolated: Floats = np.interp(keys, sorted_keys, scales)
    return interpolated


def _estimate_step_scales(scores: Floats, reference_mask: Mask) -> Floats:
    """Return the median absolute reference score of each step, at least 1, with shape (step_count,).

    It is large at an event that is common to the series, such as a holiday.
    """
    magnitudes = np.sort(np.where(reference_mask, np.abs(scores), np.nan), axis=0)
    counts = np.count_nonzero(~np.isnan(magnitudes), axis=0)
    medians = magnitudes[counts // 2, np.arange(counts.size)]
    return np.where(counts >= _MIN_SERIES_PER_STEP, medians.clip(min=1), 1)


def _compute_threshold(reference_scores: Floats) -> float:
    """Return the score above which a positive error is an outlier: at least _MIN_OUTLIER_SCORE.

    With `body` and `tail` two quantiles of the n positive `reference_scores`, it is tail · (tail / body)^exponent for
    exponent = _TAIL_EXPONENT + _SMALL_SAMPLE_CORRECTION / n. This extrapolates a Pareto tail, so rain keeps its peaks.
    """
    positive_scores = reference_scores[reference_scores > 0]
    if positive_scores.size == 0:
        return _MIN_OUTLIER_SCORE
    body, tail = (compute_nearest_quantile(positive_scores, level) for level in (_BODY_QUANTILE, _TAIL_QUANTILE))
    exponent = _TAIL_EXPONENT + _SMALL_SAMPLE_CORRECTION / positive_scores.size
    return max(_MIN_OUTLIER_SCORE, float(tail * np.power(tail / body, exponent)))


def _find_prominent_runs(values: Floats, errors: Floats, mask: Mask) -> Mask:
    """Return the constant runs of one series that are at least half in `mask` and stand out from both adjacent runs.

    A level shift or the onset of a flood is unexpected too, but the series stays at the new level. The tolerance for
    the slope of the series is the smaller _SLOPE_QUANTILE of its rises and its falls, so it is 0 for a counter.
    """
    steps, observations = get_observations(values)
    starts, lengths = find_constant_runs(observations)
    jumps = np.diff(observations[starts])
    run_errors = np.add.reduceat(np.nan_to_num(errors[steps]), starts) / lengths
    signs = np.sign(run_errors)
    prominences = np.fmin(signs * np.append(np.nan, jumps), -signs * np.append(jumps, np.nan))
    rise, fall = (compute_nearest_quantile(sign * jumps, _SLOPE_QUANTILE) for sign in (1, -1))
    tolerance = max(min(rise, fall), 0)
    is_prominent = prominences + tolerance > _MIN_PROMINENCE_FRACTION * np.abs(run_errors)
    marked_counts = np.add.reduceat(mask[steps], starts, dtype=int)
    is_outlier = is_prominent & (2 * marked_counts >= lengths)
    result = np.zeros(values.size, dtype=bool)
    result[steps] = np.repeat(is_outlier, lengths)
    return result
