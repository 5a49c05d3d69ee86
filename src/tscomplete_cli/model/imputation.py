"""Fitting a panel and filling it in one pass: preprocessing, the trend, then the residual model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model import prediction
from tscomplete_cli.model.constraints.inference import UserConstraints, infer_constraints
from tscomplete_cli.model.prediction import ModelInput, Prediction, PredictionOptions
from tscomplete_cli.model.preprocessing import Preprocessing, preprocess_panel, restore_data_units, scale_series
from tscomplete_cli.model.standardization import Standardizer
from tscomplete_cli.model.trend.estimation import Trend, estimate_trend
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.parallel import iter_blocks
lazy from tscomplete_cli.model.residual.panel_prediction import impute_partitions

# Judgements. See `_has_mixed_scales`.
_MIXED_SCALE_RATIO, _MIN_RANGE_OBSERVATIONS, _MAX_RANGE_EXCESS = 10, 20, 0.25


@dataclass(frozen=True, kw_only=True)
class ImputationConfig(PredictionOptions):
    """The options of a fit, and of the predictions that it must support."""

    trend: TrendOptions = field(default_factory=TrendOptions)
    constraints: UserConstraints = field(default_factory=UserConstraints)
    trend_only: bool = False


@dataclass(frozen=True)
class ImputationResult(Preprocessing):
    values: Floats
    """The observations and the fills. NaN in an unmodeled, unconstrained series, and across a counter's reset."""
    lower: Floats | None
    upper: Floats | None
    relative_rmse: Floats | None
    """The estimated RMSE of each series' fills over its standard deviation. None without intervals."""
    trend: Trend | None
    """The trend of the modeled series. The residual model refits it unless `trend.options.as_published`."""
    stage_seconds: dict[str, float]


def impute_panel(
    values: Floats,
    grid: Grid,
    options: ImputationConfig,
    progress: Callable[[float], None] | None = None,
    excluded_mask: Mask | None = None,
) -> ImputationResult:
    """Fit the model to `values` (series_count, step_count) and fill its NaN. `progress` receives a fraction.

    This runs the stages of `fit_model` and `predict_missing`, but takes the fills from the last run of each
    ensemble's fit and then discards the ensemble. It fits no ensemble to a time window that has no gap.
    The fit ignores the observations in `excluded_mask`, or by default those of `find_outliers`.
    """
    start_time = time.perf_counter()
    transformed, preprocessing = preprocess_training_panel(values, grid, options, excluded_mask)
    trend_start_time, modeled_mask = time.perf_counter(), preprocessing.modeled_mask
    data = fit_trend(transformed, modeled_mask, grid, options) if modeled_mask.any() else None
    residual_start_time = time.perf_counter()

    result, scales = Prediction.from_buffer(transformed, options), np.ones(len(values))
    if data and result.rmse is not None:
        scales[data.rows] = Standardizer.from_values(_select_rows(transformed, modeled_mask)).divisors
    if data and options.trend_only:
        prediction.predict_from_trend(result, data, np.arange(data.rows.size), prediction.estimate_trend_rmse(data))
    elif data:
        impute_partitions(result, data, progress or (lambda _: None))
    restore_data_units(result, preprocessing, values, denoise=options.denoise)

    durations = np.diff([start_time, trend_start_time, residual_start_time, time.perf_counter()]).tolist()
    lower, upper = result.prediction_interval or (None, None)
    return ImputationResult(
        **vars(preprocessing),
        values=result.values,
        lower=lower,
        upper=upper,
        relative_rmse=None if result.rmse is None else result.rmse / scales,
        trend=_scale_trend(data.trend, preprocessing.scale_exponents[data.rows]) if data else None,
        stage_seconds=dict(zip(("rules", "trend", "residual"), durations, strict=True)),
    )


def select_trend(values: Floats, grid: Grid, options: ImputationConfig, excluded_mask: Mask | None = None) -> Trend:
    """Return the trend that `impute_panel` fits. At least one series must have enough observations."""
    transformed, preprocessing = preprocess_training_panel(values, grid, options, excluded_mask)
    return fit_trend(transformed, preprocessing.modeled_mask, grid, options).trend


def preprocess_training_panel(
    values: Floats, grid: Grid, options: ImputationConfig, excluded_mask: Mask | None = None
) -> tuple[Floats, Preprocessing]:
    get_constraints = partial(infer_constraints, grid=grid, user_constraints=options.constraints)
    return preprocess_panel(values, get_constraints, excluded_mask=excluded_mask)


def fit_trend(transformed: Floats, modeled_mask: Mask, grid: Grid, options: ImputationConfig) -> ModelInput:
    """Fit the trend of the series in `modeled_mask`, and return it aligned with `transformed`."""
    values = _select_rows(transformed, modeled_mask)
    estimate = partial(estimate_trend, values, grid, remove_drift=not options.trend_only, seed=options.seed)
    trend = estimate(options.trend)
    if options.trend.as_published and not options.trend.constrained and _has_mixed_scales(values, trend):
        trend = estimate(replace(options.trend, has_mixed_scales=True))
    return ModelInput(transformed, np.flatnonzero(modeled_mask), grid, trend, options)


def _select_rows(values: Floats, mask: Mask) -> Floats:
    """Return `values[mask]`, without a copy if that is every row."""
    return values if mask.all() else values[mask]


def _has_mixed_scales(values: Floats, trend: Trend) -> bool:
    """Return whether `trend` exceeds the range of a small series by over _MAX_RANGE_EXCESS times that range.

    A series is small if its standard deviation is under the panel's root mean square over _MIXED_SCALE_RATIO.
    """
    standardizer = Standardizer.from_values(values)
    panel_scale = np.sqrt(np.mean(standardizer.centers**2 + standardizer.scales**2))
    is_small = _MIXED_SCALE_RATIO * standardizer.scales < panel_scale
    series = np.flatnonzero(is_small & (count_by_series(~np.isnan(values)) >= _MIN_RANGE_OBSERVATIONS))
    for block in iter_blocks(series.size, values.shape[1]):
        observations, fitted = values[series[block]], trend.evaluate_series(series[block])
        minima, maxima = np.fmin.reduce(observations, axis=1), np.fmax.reduce(observations, axis=1)
        excess = np.maximum(fitted.max(axis=1) - maxima, minima - fitted.min(axis=1))
        if (excess > _MAX_RANGE_EXCESS * (maxima - minima)).any():
            return True
    return False


def _scale_trend(trend: Trend, exponents: Ints) -> Trend:
    scaled = replace(trend, intercepts=trend.intercepts.copy(), loadings=trend.loadings.copy())
    scale_series(scaled.intercepts, exponents)
    scale_series(scaled.loadings, exponents)
    return scaled
