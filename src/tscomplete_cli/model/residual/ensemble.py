"""Fitting the stacked ensemble to one partition, and predicting with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from tscomplete_cli.missing_data.gaps import sample_holdout_mask
from tscomplete_cli.model.prediction import Prediction, PredictionOptions
from tscomplete_cli.model.residual.base_predictions import BasePredictions, run_base_predictors
from tscomplete_cli.model.residual.error_features import ErrorFeatureBuilder
from tscomplete_cli.model.residual.hyperparameters import MIN_CYCLE_COUNT, ResidualConfig
from tscomplete_cli.model.residual.interval_calibration import IntervalCalibration, fit_calibration
from tscomplete_cli.model.residual.linear_dependencies import LinearDependency, fit_dependencies
from tscomplete_cli.model.residual.stacking import ImputedPanel, fit_weights, stack_predictions
from tscomplete_cli.model.scaling import PowerTransform, fit_power_transform
from tscomplete_cli.panel import Floats, Grid, Ints
from tscomplete_cli.parallel import map_blocks

_HOLDOUT_FRACTION = 0.08  # Of the observations, per validation fold. A judgement.
_VALIDATION_TIME_FRACTION = 0.5  # An estimate, used only to report progress.


@dataclass(frozen=True)
class FittedEnsemble:
    """The parameters of one partition.

    The base predictors have none here: each run estimates their level shifts, clusters, spectra
    and Kronecker factors from the observations that it receives.
    """

    config: ResidualConfig
    transform: PowerTransform
    weights: Floats
    """The stacking weights, of shape (series_count, predictor_count)."""
    dependencies: tuple[LinearDependency, ...]
    calibration: IntervalCalibration | None
    """None unless the options of the fit requested intervals or a sample."""

    def select_series(self, series: Ints) -> FittedEnsemble:
        """Return the ensemble of the ascending indices `series`."""
        dependencies = tuple(d for full in self.dependencies if (d := full.select_series(series)).intercepts.size)
        transform, calibration = self.transform.select_series(series), self.calibration
        calibration = calibration and calibration.select_series(series)
        return FittedEnsemble(self.config, transform, self.weights[series], dependencies, calibration)


def fit_ensemble(
    observations: Floats,
    config: ResidualConfig,
    options: PredictionOptions,
    rng: Generator,
    report_fraction: Callable[[float], None] = lambda _: None,
) -> tuple[FittedEnsemble, ImputedPanel]:
    """Return the fitted ensemble, and the imputation of `observations` that the fit computes.

    1. Each validation fold runs the base predictors with some observations held out.
    2. The holdout errors determine the stacking weights.
    3. A final run uses every observation, starting from the mean of the folds' fills.
    4. The folds validate the linear dependencies and calibrate the intervals of the final run.

    `report_fraction` receives the fraction of the work that each run adds.
    """
    transform, base_folds = fit_power_transform(observations, linear=config.has_fixed_trend), []
    run_fold = partial(_run_validation_fold, observations, transform, config)
    for fold in map_blocks(run_fold, rng.spawn(config.preset.fold_count)):
        base_folds.append(fold)
        report_fraction(_VALIDATION_TIME_FRACTION / config.preset.fold_count)
    weights = fit_weights(base_folds, observations, transform.data_scale.scales)
    folds = [stack_predictions(fold, weights) for fold in base_folds]

    initial, missing_mask = observations.copy(), np.isnan(observations)
    initial[missing_mask] = sum(fold.values[missing_mask] for fold in folds) / len(folds)
    final = run_base_predictors(observations, initial, transform, config, options, rng)
    imputed = stack_predictions(final, weights)
    report_fraction(1 - _VALIDATION_TIME_FRACTION)

    dependencies, folds = fit_dependencies(imputed, folds, transform.data_scale)
    calibration = fit_calibration(imputed, folds, transform, config) if options.needs_variance else None
    return FittedEnsemble(config, transform, weights, dependencies, calibration), imputed


def apply_ensemble(
    model: FittedEnsemble, observations: Floats, trend: Floats, grid: Grid, options: PredictionOptions, rng: Generator
) -> Prediction:
    """Predict `observations`, which has the series of `model`, each with MIN_OBSERVATIONS, on the steps of `grid`.

    `trend` has the same shape and units. It determines the seasonal profile, and `observations` the mean.
    The first run initializes the second, as the validation folds do in `fit_ensemble`.
    """
    transform, config, offsets = model.transform, replace(model.config, grid=grid), np.zeros_like(trend)
    if observations.shape[1] < MIN_CYCLE_COUNT * config.cycle_length and not config.has_fixed_trend:
        # The Kronecker predictors cannot estimate a seasonal profile from so few cycles, so it is subtracted.
        transform, offsets = PowerTransform.from_standardizer(transform.data_scale), trend - trend.mean(axis=1)[:, None]
    observations, trend = observations - offsets, trend + np.nanmean(observations - trend, axis=1)[:, None] - offsets
    # The trend of a positive series can be negative, which is outside the domain of the logarithm.
    minima = np.where(transform.uses_log, np.fmin.reduce(observations, axis=1), -np.inf)
    known_trend = transform.transform(np.maximum(trend, minima[:, None]))
    first = run_base_predictors(observations, None, transform, config, PredictionOptions(), rng, known_trend)
    initial = stack_predictions(first, model.weights).values
    final = run_base_predictors(observations, initial, transform, config, options, rng, known_trend)
    imputed = stack_predictions(final, model.weights)
    imputed = replace(imputed, values=imputed.values + offsets)
    return predict_ensemble(replace(model, config=config, transform=transform), imputed, options)


def predict_ensemble(model: FittedEnsemble, imputed: ImputedPanel, options: PredictionOptions) -> Prediction:
    """Enforce the dependencies on `imputed`, and add the intervals, sampling or denoising that `options` requests.

    `imputed` is the stacked result of a final run with the same `options`.
    """
    transform, config, calibration = model.transform, model.config, model.calibration
    for dependency in model.dependencies:
        imputed = dependency.project_fills(imputed)
    if options.denoise:
        imputed = _denoise_observations(imputed, transform)
    if calibration is None or not options.needs_variance:
        return Prediction(imputed.values)

    features = ErrorFeatureBuilder.from_panel(imputed, transform).build_features(imputed, config)
    interval: tuple[Floats, ...] = ()
    if options.confidence_level is not None:
        half_widths = calibration.compute_half_widths(features, options.confidence_level)
        interval = imputed.shift_fills(-half_widths).values, imputed.shift_fills(half_widths).values
    if options.sample:
        errors = imputed.spectral.sampled_errors[imputed.missing_mask]
        imputed = imputed.shift_fills(calibration.rescale_sample(features, errors))
        for dependency in model.dependencies:
            imputed = dependency.project_fills(imputed)
    return Prediction(imputed.values, interval, calibration.compute_series_rmse(features))


def _run_validation_fold(
    observations: Floats, transform: PowerTransform, config: ResidualConfig, rng: Generator
) -> BasePredictions:
    """Run the base predictors with a holdout mask that imitates the gaps of `observations`."""
    holdout_mask = sample_holdout_mask(np.isnan(observations), _HOLDOUT_FRACTION, rng)
    training_values = np.where(holdout_mask, np.nan, observations)
    return run_base_predictors(training_values, None, transform, config, PredictionOptions(), rng)


def _denoise_observations(imputed: ImputedPanel, transform: PowerTransform) -> ImputedPanel:
    """Subtract the white noise from the transformed observations, keeping each series' total."""
    values, observed_mask = imputed.values.copy(), ~imputed.missing_mask
    series = np.nonzero(observed_mask)[0]
    transformed = (transform.transform(values) - imputed.spectral.white_noise)[observed_mask]
    denoised = transform.inverse_transform(transformed, series)
    # The inverse transform is convex, so removing variance lowers the mean.
    biases = np.bincount(series, values[observed_mask] - denoised) / np.bincount(series)
    values[observed_mask] = denoised + biases[series]
    return replace(imputed, values=values)
