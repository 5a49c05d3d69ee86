"""Running the residual model on a whole panel: one ensemble per partition and time window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model.partitioning import TimeWindow, partition_series, split_time_windows
from tscomplete_cli.model.prediction import ModelInput, Prediction, PredictionOptions
from tscomplete_cli.model.residual.ensemble import FittedEnsemble, apply_ensemble, fit_ensemble, predict_ensemble
from tscomplete_cli.model.residual.hyperparameters import MAX_ACCURATE_CELLS, ResidualConfig
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks

# Judgements that bound memory.
_MIN_PARTITION_SIZE, _MAX_PARTITION_SIZE = 16, 1024
_MAX_CONCURRENT_CELLS = 8_000_000  # Summed over all threads.

type ProgressCallback = Callable[[float], None]
type WindowTask = tuple[TimeWindow, Generator]


@dataclass(frozen=True)
class Partition:
    """Series that are modeled jointly. Once fitted, it has one of `ensembles` for each of `windows`."""

    series: Ints
    """Ascending rows of the trend."""
    config: ResidualConfig
    windows: tuple[TimeWindow, ...] = ()
    ensembles: tuple[FittedEnsemble, ...] = ()

    def select_series(self, keep_mask: Mask) -> Partition:
        """Return the partition restricted by `keep_mask`, which has one entry per row of the trend."""
        indices = np.flatnonzero(keep_mask[self.series])
        ensembles = tuple(ensemble.select_series(indices) for ensemble in self.ensembles)
        return replace(self, series=self.series[indices], ensembles=ensembles)


def fit_partitions(data: ModelInput) -> tuple[Partition, ...]:
    """Partition the nonconstant series of `data`, and fit an ensemble to every time window of each partition."""
    return tuple(_map_partitions(partial(_fit_partition, data), data, _create_partitions(data)))


def impute_partitions(result: Prediction, data: ModelInput, progress: ProgressCallback) -> None:
    """Overwrite the series of `data` in `result` with their predictions, fitting each ensemble as it is needed."""
    partitions, is_constant = _create_partitions(data), np.ones(data.rows.size, bool)
    for partition in partitions:
        is_constant[partition.series] = False
    levels = np.fmin.reduce(data.values[data.rows[is_constant]], axis=1, keepdims=True)
    result.set_rows(data.rows[is_constant], Prediction(levels, (levels, levels), np.zeros(len(levels))))
    cell_count = (data.rows.size - len(levels)) * data.values.shape[1]
    completed_cells: list[float] = []  # `append` is atomic across threads, and `+=` is not.

    def report_cells(count: float) -> None:
        completed_cells.append(count)
        progress(sum(completed_cells) / cell_count)

    predict_partitions(result, data, partitions, report_cells)


def predict_partitions(
    result: Prediction, data: ModelInput, partitions: list[Partition], report_cells: ProgressCallback = lambda _: None
) -> None:
    """Overwrite the series of `partitions` in `result`. A partition without ensembles is fitted to `data`."""
    predictions = _map_partitions(partial(_predict_partition, data, report_cells), data, partitions)
    for partition in partitions:
        # A loop variable would keep each prediction in memory while the next is computed.
        result.set_rows(data.rows[partition.series], next(predictions))


def _compute_partition_size(step_count: int) -> int:
    return int(np.clip(MAX_ACCURATE_CELLS // step_count, _MIN_PARTITION_SIZE, _MAX_PARTITION_SIZE))


def _create_partitions(data: ModelInput) -> list[Partition]:
    """Group the nonconstant series by the correlation of their residuals, which excludes shared seasonality."""
    values, rows, step_count = data.values, data.rows, data.values.shape[1]
    is_varying = np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)
    series = np.flatnonzero(is_varying[rows])
    batches = (series[block] for block in iter_blocks(series.size, step_count))
    residuals = (values[rows[batch]] - data.evaluate_trend(batch) for batch in batches)
    parts = partition_series(residuals, series.size, _compute_partition_size(step_count))
    config = ResidualConfig.from_trend(data.trend, data.grid, series.size)
    return [Partition(series[part], config) for part in parts if part.size]


def _map_partitions[Result](
    run_task: Callable[[tuple[Partition, Generator]], Result], data: ModelInput, partitions: list[Partition]
) -> Iterator[Result]:
    step_count, rngs = data.values.shape[1], np.random.default_rng(data.options.seed).spawn(len(partitions))
    max_workers = _MAX_CONCURRENT_CELLS // (_compute_partition_size(step_count) * step_count)
    return map_blocks(run_task, zip(partitions, rngs, strict=True), max_workers)


def _map_windows[Result](
    run_task: Callable[[Floats, WindowTask], Result], data: ModelInput, partition: Partition, rng: Generator
) -> tuple[tuple[TimeWindow, ...], tuple[Result, ...]]:
    """Return the time windows of `partition`, and the results of `run_task` on the partition's observations."""
    observations = data.values[data.rows[partition.series]]
    if partition.config.has_fixed_trend:
        observations -= data.evaluate_trend(partition.series)
    windows = split_time_windows(observations, partition.config.min_window_length)
    max_workers = _MAX_CONCURRENT_CELLS // max(observations[:, window.input_steps].size for window in windows)
    tasks = zip(windows, rng.spawn(len(windows)), strict=True)
    return tuple(windows), tuple(map_blocks(partial(run_task, observations), tasks, max_workers))


def _fit_partition(data: ModelInput, task: tuple[Partition, Generator]) -> Partition:
    partition, rng = task
    windows, ensembles = _map_windows(partial(_fit_window, partition.config, data.options), data, partition, rng)
    return replace(partition, windows=windows, ensembles=ensembles)


def _fit_window(config: ResidualConfig, options: PredictionOptions, values: Floats, task: WindowTask) -> FittedEnsemble:
    (steps, _), rng = task
    ensemble, _ = fit_ensemble(np.ascontiguousarray(values[:, steps]), config.slice_steps(steps), options, rng)
    return replace(ensemble, config=config)  # The basis of a window can be large, and prediction does not use it.


def _predict_partition(
    data: ModelInput, report_cells: ProgressCallback, task: tuple[Partition, Generator]
) -> Prediction:
    """Predict each time window and concatenate them. The MSE is their mean, weighted by their missing counts."""
    partition, rng = task
    _, results = _map_windows(partial(_predict_window, data, partition, report_cells), data, partition, rng)
    parts, missing_counts = zip(*results, strict=True)
    prediction: Prediction = parts[0]
    if len(parts) > 1:
        values, *interval = map(np.hstack, zip(*(part.arrays for part in parts), strict=True))
        weights = np.sqrt(np.array(missing_counts) / np.maximum(np.sum(missing_counts, axis=0), 1))
        rmse = np.hypot.reduce(np.array([part.rmse for part in parts]) * weights) if interval else None
        prediction = Prediction(values, tuple(interval), rmse)
    if partition.config.has_fixed_trend:
        return prediction.map_arrays(partial(np.add, data.evaluate_trend(partition.series)))
    return prediction


def _predict_window(
    data: ModelInput, partition: Partition, report_cells: ProgressCallback, values: Floats, task: WindowTask
) -> tuple[Prediction, Ints]:
    """Return the prediction for one window's output steps, and each series' missing count there."""
    (input_steps, output_steps), rng = task
    observations, options = np.ascontiguousarray(values[:, input_steps]), data.options
    missing_counts = count_by_series(np.isnan(observations[:, output_steps]))

    def report_fraction(fraction: float) -> None:
        report_cells(fraction * observations[:, output_steps].size)

    if not (options.denoise or missing_counts.any()):
        prediction = Prediction.from_buffer(observations, options)
        report_fraction(1)
    elif data.step_indices is None:
        config = partition.config.slice_steps(input_steps)
        prediction = predict_ensemble(*fit_ensemble(observations, config, options, rng, report_fraction), options)
    else:
        # Use the ensemble of the last fitted window that starts before the middle of this one.
        starts = [window.input_steps.start for window in partition.windows[1:]]
        ensemble = partition.ensembles[np.searchsorted(starts, data.step_indices[input_steps].mean())]
        grid = replace(data.grid, local_step_index=data.grid.local_step_index[input_steps])
        trend = data.evaluate_trend(partition.series, input_steps)
        prediction = apply_ensemble(ensemble, observations, trend, grid, options, rng)
    return prediction.map_arrays(lambda array: array[:, output_steps]), missing_counts
