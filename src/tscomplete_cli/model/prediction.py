"""The input and output of a prediction, and the simplest predictor: the trend plus white noise."""

from collections.abc import Callable
from dataclasses import dataclass
lazy import statistics

import numpy as np

from tscomplete_cli.model.trend.estimation import Trend
from tscomplete_cli.panel import Floats, Grid, Ints
from tscomplete_cli.parallel import iter_blocks


@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    confidence_level: float | None = None
    """The coverage of the prediction intervals. None computes no intervals."""
    sample: bool = False
    """Whether to return a posterior sample instead of the mean."""
    denoise: bool = False
    """Whether to predict the observed cells too."""
    seed: int = 0

    @property
    def needs_variance(self) -> bool:
        return self.confidence_level is not None or self.sample


@dataclass(frozen=True)
class ModelInput:
    """A preprocessed panel, aligned with a fitted trend, and what to predict. A series index is a row of the trend."""

    values: Floats
    rows: Ints
    """The row of `values` for each series index, or -1 if the panel lacks that series."""
    grid: Grid
    """The steps of `values`, relative to the origin of the trend's grid."""
    trend: Trend
    options: PredictionOptions
    step_indices: Ints | None = None
    """Each step's offset from the start of the trend's span. None for the panel that the trend was fitted to."""

    def evaluate_trend(self, series: Ints, steps: slice = slice(None)) -> Floats:
        """Return the trend of `series`. `steps` applies only together with `step_indices`."""
        if self.step_indices is None:
            return self.trend.evaluate_series(series)
        return self.trend.evaluate_at(series, self.step_indices[steps], self.grid.local_step_index[steps])

    def split_series(self, series: Ints) -> list[Ints]:
        """Split `series` into batches whose trend fits in the cache."""
        blocks = iter_blocks(series.size, self.values.shape[1], min_block_size=self.trend.basis.min_batch_size)
        return [series[block] for block in blocks]


@dataclass(frozen=True)
class Prediction:
    values: Floats
    """Shape (series_count, step_count)."""
    prediction_interval: tuple[Floats, ...] = ()
    """The lower and upper bounds, each of that shape. Empty without a confidence level."""
    rmse: Floats | None = None
    """The estimated RMSE of each series' fills, before constraints. A counter's is that of its increments."""

    @classmethod
    def from_buffer(cls, observations: Floats, options: PredictionOptions) -> Prediction:
        """Allocate a prediction that overwrites `observations` as `set_rows` is called."""
        if options.confidence_level is None:
            return cls(observations)
        return cls(observations, (observations.copy(), observations.copy()), np.zeros(len(observations)))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.values, *self.prediction_interval

    def map_arrays(self, function: Callable[[Floats], Floats]) -> Prediction:
        return Prediction(function(self.values), tuple(map(function, self.prediction_interval)), self.rmse)

    def set_rows(self, rows: Ints, part: Prediction) -> None:
        for target, source in zip(self.arrays, part.arrays, strict=False):
            target[rows] = source
        if self.rmse is not None:
            self.rmse[rows] = part.rmse


def estimate_trend_rmse(data: ModelInput) -> Floats | None:
    """Return the trend's out-of-sample RMSE for each series of its training `data`, if the options need it.

    This is Akaike's final prediction error: MSE (n + p) / (n − p), for n observations and p parameters per series.
    """
    if not data.options.needs_variance:
        return None
    series_count, rank, errors = data.rows.size, data.trend.rank, []
    p = rank * (series_count + data.trend.basis.size - rank) / series_count
    for series in data.split_series(np.arange(series_count)):
        residuals = data.values[data.rows[series]] - data.evaluate_trend(series)
        n = np.count_nonzero(~np.isnan(residuals), axis=1)
        optimism = (n + p) / np.maximum(n - p, 1)
        errors.append(np.sqrt(np.nanmean(residuals**2, axis=1) * optimism))
    return np.concatenate(errors)


def predict_from_trend(result: Prediction, data: ModelInput, series: Ints, trend_rmse: Floats | None) -> None:
    """Set `series` in `result` to the trend, whose errors are independent Gaussians of deviation `trend_rmse`."""
    options, rng = data.options, np.random.default_rng(data.options.seed)
    for batch in data.split_series(series):
        prediction = Prediction(mean := data.evaluate_trend(batch))
        if trend_rmse is not None and options.needs_variance:
            sigma = trend_rmse[batch, None]
            half_width = sigma * statistics.NormalDist().inv_cdf((1 + (options.confidence_level or 0)) / 2)
            values = mean + sigma * rng.standard_normal(mean.shape) if options.sample else mean
            prediction = Prediction(values, (mean - half_width, mean + half_width), trend_rmse[batch])
        result.set_rows(data.rows[batch], prediction)
