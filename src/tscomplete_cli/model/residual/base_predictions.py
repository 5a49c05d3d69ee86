"""One run of all base predictors on a partition: transform, detrend, cluster and predict."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tscomplete_cli.missing_data.observations import compute_trimmed_range
from tscomplete_cli.model.partitioning import SeriesCluster, cluster_series
from tscomplete_cli.model.prediction import PredictionOptions
from tscomplete_cli.model.residual.gaussian.kronecker_model import impute_kronecker
from tscomplete_cli.model.residual.gaussian.spectral_model import fit_spectral_model
from tscomplete_cli.model.residual.hyperparameters import ResidualConfig
from tscomplete_cli.model.residual.initialization import initialize_missing_values
from tscomplete_cli.model.residual.level_shifts import estimate_level_shifts
from tscomplete_cli.model.residual.predictors import select_predictors
from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, PartitionData
from tscomplete_cli.model.scaling import PowerTransform
from tscomplete_cli.model.trend.estimation import estimate_trend
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.parallel import map_blocks

_MAX_OVERSHOOT, _SMOOTHNESS_EXPONENT = 0.5, 8  # Judgements. See `_compute_fill_bounds`.


class SpectralOutputs(NamedTuple):
    """What the spectral model provides besides its fills, in transformed units.

    Each array has one row per series, and no columns unless the prediction options need it.
    """

    error_variances: Floats
    """The mean posterior variance of each series' missing cells. Always present."""
    autocovariances: Floats
    """Shape (series_count, 2, lag_count): conditional on the other series, and marginal."""
    sampled_errors: Floats
    """A joint posterior sample minus the posterior mean."""
    white_noise: Floats
    """The estimated measurement noise of each cell."""


@dataclass(frozen=True)
class BasePredictions:
    """The result of one run."""

    predictors: list[BasePredictor]
    observations: Floats
    missing_mask: Mask
    fills: Floats
    """Shape (predictor_count, missing_count), in data units."""
    residuals: Floats
    """The transformed data minus the trend, with the initial values at the missing cells."""
    spectral: SpectralOutputs


def run_base_predictors(
    observations: Floats,
    initial_values: Floats | None,
    transform: PowerTransform,
    config: ResidualConfig,
    options: PredictionOptions,
    rng: Generator,
    known_trend: Floats | None = None,
) -> BasePredictions:
    """Predict the missing cells of `observations` with every base predictor.

    A final run passes `initial_values`: the observations completed by earlier runs, in data units.
    Without them, the run initializes the gaps itself and has the iteration limits of a fold.
    A transformed `known_trend` is shifted to the mean of the data. Without one, the trend is refitted.
    """
    missing_mask, transformed = np.isnan(observations), transform.transform(observations)
    initial = transformed if initial_values is None else transform.transform(initial_values)
    trend = _refit_trend(initial, config, known_trend)
    if (shifts := estimate_level_shifts(transformed - trend)) is not None:
        trend = _refit_trend(initial - shifts, config, known_trend) + shifts
    residuals, limits = initial - trend, config.preset.final_limits
    if initial_values is None:
        residuals, limits = initialize_missing_values(residuals), config.preset.fold_limits
    limits = limits.adjust_for_sparsity(np.count_nonzero(missing_mask) / missing_mask.size)
    supported = transformed if known_trend is None else np.where(missing_mask, trend, transformed)
    bounds = _compute_fill_bounds(supported, residuals + trend)
    partition = PartitionData(
        config, limits, transform, observations, missing_mask, transformed, trend, residuals, bounds
    )

    predictors, clusters = select_predictors(config.preset), cluster_series(residuals)
    tasks = zip(clusters, rng.spawn(len(clusters)), strict=True)
    results = list(map_blocks(partial(_predict_cluster, partition, predictors, options), tasks))
    series = np.flatnonzero(missing_mask) // missing_mask.shape[1]
    fills = np.empty((len(predictors), series.size))
    for cluster, (cluster_fills, _) in zip(clusters, results, strict=True):
        fills[:, np.isin(series, cluster.members)] = cluster_fills
    order = np.argsort(np.concatenate([cluster.members for cluster in clusters]))
    fields = zip(*(outputs for _, outputs in results), strict=True)
    spectral = SpectralOutputs(*(np.concatenate(field)[order] for field in fields))
    return BasePredictions(predictors, observations, missing_mask, fills, residuals, spectral)


def _predict_cluster(
    partition: PartitionData,
    predictors: list[BasePredictor],
    options: PredictionOptions,
    task: tuple[SeriesCluster, Generator],
) -> tuple[Floats, SpectralOutputs]:
    """Return the (predictor_count, missing_count) fills and spectral outputs of the members."""
    (members, inputs), rng = task
    config, limits = partition.config, partition.limits
    missing_mask, residuals = partition.missing_mask[inputs], partition.residuals[inputs]
    if rounds := limits.warm_up_rounds:
        trend, cycle, phase = (partition.trend[inputs], config.cycle_length, config.grid.local_step_index[0])
        residuals = impute_kronecker(residuals + trend, missing_mask, cycle, int(phase), rounds)
        residuals -= trend
    model = fit_spectral_model(residuals, missing_mask, config.periods, limits, rng)
    cluster = ClusterData.from_spectral_model(partition, members, inputs, model)

    fills: dict[type[BasePredictor], Floats] = {}
    for predictor in predictors:
        fills[type(predictor)] = predictor.predict(cluster, fills)
    bounds = (partition.transform.inverse_transform(b[members], members) for b in partition.bounds)
    lower, upper = (bound.repeat(cluster.missing_counts) for bound in bounds)

    omitted = np.empty((inputs.size, 0))
    outputs = (
        cluster.series_variances,
        model.compute_autocovariances() if options.needs_variance else omitted,
        model.sample_errors(rng) if options.sample else omitted,
        model.estimate_white_noise() if options.denoise else omitted,
    )
    spectral = SpectralOutputs(*(output[: members.size] for output in outputs))
    return np.clip(list(fills.values()), lower, upper), spectral


def _refit_trend(transformed: Floats, config: ResidualConfig, known_trend: Floats | None) -> Floats:
    """Return the trend of `transformed`, which may have NaN, for the configured basis and rank."""
    if config.has_fixed_trend:
        return np.zeros_like(transformed)
    if known_trend is not None:
        return np.asarray(known_trend + np.nanmean(transformed - known_trend, axis=1, keepdims=True))
    values = transformed.astype(float)
    options = TrendOptions(rank=min(config.rank, len(values)))
    trend = estimate_trend(values, config.grid, options, remove_drift=True, seed=0, basis=config.basis)
    return trend.evaluate_series(slice(None)).astype(np.float32)


def _compute_fill_bounds(observations: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return each series' lower and upper bound on its fills, of shape (series_count,).

    With s = (1 − mean(Δ²) / (2 variance))^_SMOOTHNESS_EXPONENT of the completed `values`, a bound
    moves linearly from the second most extreme observation at s = 0 (white noise) to
    _MAX_OVERSHOOT times the range beyond the most extreme one at s = 1 (a smooth curve).
    """
    minima, maxima = np.fmin.reduce(observations, axis=1), np.fmax.reduce(observations, axis=1)
    low, high = compute_trimmed_range(observations, 1)
    roughness = (np.diff(values) ** 2).mean(axis=1) / (2 * values.var(axis=1) + 1e-12)
    s = np.clip(1 - roughness, 0, 1) ** _SMOOTHNESS_EXPONENT
    overshoot = _MAX_OVERSHOOT * (maxima - minima)
    return low - s * (low - minima + overshoot), high + s * (maxima - high + overshoot)
