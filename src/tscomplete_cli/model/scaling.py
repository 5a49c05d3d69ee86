"""Per-series power transforms that make the data closer to Gaussian with constant variance."""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.model.standardization import Standardizer
from tscomplete_cli.panel import Floats, Ints, Mask

# All of these are judgements.
_SQRT_OFFSET = 0.1  # A fraction of the mean. It bounds the slope of the square root at 0.
_MAX_SAMPLED_PAIRS = 1000
# The identity or the logarithm replaces the square root below this ratio of dispersions.
_IDENTITY_THRESHOLD, _LOG_THRESHOLD = 0.7, 0.85
# exp amplifies noise, so the logarithm also requires mean(Δ²) / variance of the log series to be
# below _MAX_LOG_ROUGHNESS + _RAMP_ROUGHNESS / step_count². A straight line has 12 / step_count².
_MAX_LOG_ROUGHNESS, _RAMP_ROUGHNESS = 0.003, 24


@dataclass(frozen=True)
class PowerTransform:
    """z = (g(x) − μ) / σ, where g(x) is √(x + offset), log x or x, depending on the series.

    Every array has shape (series_count,).
    """

    uses_sqrt: Mask
    uses_log: Mask
    offsets: Floats
    power_scale: Standardizer
    """μ and σ: the mean and standard deviation of g(x)."""
    data_scale: Standardizer
    """The mean and standard deviation of x."""

    @classmethod
    def from_standardizer(cls, scale: Standardizer) -> PowerTransform:
        """Return the transform with g(x) = x."""
        all_false = np.zeros(scale.centers.size, dtype=bool)
        return cls(all_false, all_false, np.zeros(scale.centers.size), scale, scale)

    def select_series(self, series: Ints) -> PowerTransform:
        scales = self.power_scale.select_series(series), self.data_scale.select_series(series)
        return PowerTransform(self.uses_sqrt[series], self.uses_log[series], self.offsets[series], *scales)

    def transform(self, values: Floats) -> Floats:
        """Return z in float32 for `values` of shape (series_count, step_count)."""
        z = _apply_power(values, self.uses_sqrt, self.uses_log, self.offsets)
        z -= self.power_scale.centers[:, None]
        z /= self.power_scale.scales[:, None]
        return z.astype(np.float32)

    def inverse_transform(self, z: Floats, series: Ints, variance: Floats | float = 0.0) -> Floats:
        """Return x for cells with transformed mean `z`, `variance` and series indices `series`.

        The arguments have shape (cell_count,). The square root is inverted without bias, as
        (σ z + μ)² + σ² variance − offset. The logarithm has no such correction.
        """
        sigma = self.power_scale.scales[series]
        values = z * sigma + self.power_scale.centers[series]
        if self.uses_log.any():
            np.exp(values, out=values, where=self.uses_log[series])
        if self.uses_sqrt.any():
            uses_sqrt = self.uses_sqrt[series]
            squares = np.maximum(values * uses_sqrt, 0) ** 2 + variance * (sigma * uses_sqrt) ** 2
            values = np.where(uses_sqrt, squares - self.offsets[series], values)
        return np.asarray(values)

    def compute_inverse_slope(self, values: Floats, series: Ints) -> Floats:
        """Return dx/dz at x = `values`. Both arguments have shape (cell_count,)."""
        slopes = [2 * np.sqrt(np.maximum(values, 0) + self.offsets[series]), np.abs(values)]
        slope = np.select([self.uses_sqrt[series], self.uses_log[series]], slopes, 1)
        return np.asarray(slope * self.power_scale.scales[series])


def fit_power_transform(observations: Floats, *, linear: bool = False) -> PowerTransform:
    """Choose g for each series of `observations`, which has NaN at the missing cells.

    A nonnegative series takes the square root, unless its first differences are clearly less
    dispersed under the identity or the logarithm. Any other series takes the identity, as all do if `linear`.
    """
    data_scale, step_count = _fit_standardizer(observations), observations.shape[1]
    if linear:
        return PowerTransform.from_standardizer(data_scale)
    minima, means = np.fmin.reduce(observations, axis=1), data_scale.centers
    steps = np.arange(0, step_count - 1, -(-step_count // _MAX_SAMPLED_PAIRS))
    with np.errstate(all="ignore"):
        pairs = np.array([observations[:, steps], observations[:, steps + 1]]) / means[:, None]
        logs, shifted = np.log(pairs), pairs + _SQRT_OFFSET
        baseline = _compute_dispersion(2 * np.sqrt(shifted), shifted[0] ** -0.5)
        prefers_identity = _compute_dispersion(pairs, 1.0) < _IDENTITY_THRESHOLD * baseline
        prefers_log = _compute_dispersion(logs, 1 / pairs[0]) < _LOG_THRESHOLD * baseline
        log_variance = _compute_finite_mean((logs[0] - _compute_finite_mean(logs[0])) ** 2)
        roughness = _compute_finite_mean((logs[1] - logs[0]) ** 2) / log_variance
    is_smooth = roughness[:, 0] < _MAX_LOG_ROUGHNESS + _RAMP_ROUGHNESS / step_count**2
    uses_log = (minima > 0) & prefers_log & is_smooth & ~prefers_identity
    uses_sqrt = (minima >= 0) & (means > 0) & ~uses_log & ~prefers_identity
    offsets = _SQRT_OFFSET * means * uses_sqrt
    power_scale = _fit_standardizer(_apply_power(observations, uses_sqrt, uses_log, offsets))
    return PowerTransform(uses_sqrt, uses_log, offsets, power_scale, data_scale)


def _fit_standardizer(observations: Floats) -> Standardizer:
    """Return each series' mean and standard deviation. A constant series gets a deviation of 1."""
    scale = Standardizer.from_values(observations)
    return Standardizer(scale.centers, scale.divisors)


def _compute_dispersion(pairs: Floats, jacobian: Floats | float) -> Floats:
    """Return the mean absolute deviation of Δg(x) over the geometric mean of g′(x), per series.

    `pairs` is g(x) at consecutive steps, of shape (2, series_count, pair_count), and `jacobian` is
    g′(x). As in the Box-Cox likelihood, the division makes different g comparable.
    """
    differences = pairs[1] - pairs[0]
    # Adding 0 * differences excludes the pairs that have a missing value.
    mean_jacobian = np.exp(_compute_finite_mean(np.log(jacobian) + 0 * differences))
    deviations = np.abs(differences - _compute_finite_mean(differences))
    return np.asarray((_compute_finite_mean(deviations) / mean_jacobian)[:, 0])


def _compute_finite_mean(values: Floats) -> Floats:
    """Return the mean of each row's finite entries, with shape (row_count, 1)."""
    is_finite = np.isfinite(values)
    return np.asarray(np.where(is_finite, values, 0).sum(axis=1) / is_finite.sum(axis=1))[:, None]


def _apply_power(values: Floats, uses_sqrt: Mask, uses_log: Mask, offsets: Floats) -> Floats:
    """Return g(`values`) as a new array, clipping the argument to the domain of g."""
    result = values + offsets[:, None]
    result[uses_sqrt] = np.sqrt(np.maximum(result[uses_sqrt], 0))
    positive = result[uses_log].clip(min=np.finfo(float).tiny)
    result[uses_log] = np.log(positive)
    return result
