"""The model-based standard error of each fill, and the features that predict its miscalibration."""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs, get_run_offsets
from tscomplete_cli.model.partitioning import compute_normalized_affinity
from tscomplete_cli.model.residual.hyperparameters import ResidualConfig
from tscomplete_cli.model.residual.stacking import ImputedPanel
from tscomplete_cli.model.scaling import PowerTransform
from tscomplete_cli.panel import Floats, Ints, Mask

# All of these are judgements.
PRIOR_COEFFICIENTS = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0.4, 0, 0.4])
"""The prior effect of each feature on the log error: nonzero only for the two volatilities."""
_VOLATILITY_HALF_WIDTH = 24  # Steps on each side of a gap.
_VOLATILITY_PSEUDOCOUNT = 3
_MAX_KRIGING_GAIN = 20  # Bounds the variance reduction by a second observation on a smooth series.


@dataclass(frozen=True)
class GapPositions:
    """The position of each missing cell within its gap. Every field has shape (cell_count,)."""

    series: Ints
    steps: Ints
    left: Ints
    right: Ints
    """The distances to the steps just before and just after the gap."""
    has_left: Mask
    has_right: Mask
    """Whether those steps are inside the panel, and therefore observed."""

    @classmethod
    def from_mask(cls, missing_mask: Mask, subset: Ints | slice = slice(None)) -> GapPositions:
        """Locate the missing cells that `subset` selects from their row-major list."""
        step_count, lengths = missing_mask.shape[1], find_runs(missing_mask)[2]
        series, steps = np.divmod(np.flatnonzero(missing_mask)[subset], step_count)
        left = get_run_offsets(lengths)[subset] + 1
        right = lengths.repeat(lengths)[subset] - left + 1
        return cls(series, steps, left, right, left <= steps, steps + right < step_count)

    @property
    def depths(self) -> Ints:
        """The distance to the nearest observation of the same series."""
        nearest = np.minimum(self.left, self.right)
        return np.select([~self.has_left, ~self.has_right], [self.right, self.left], nearest)


@dataclass(frozen=True)
class ErrorFeatures:
    """Every field has one row per missing cell."""

    series: Ints
    depths: Ints
    """The distance to the nearest observation."""
    model_errors: Floats
    """The standard error under the spectral model, in transformed units."""
    slopes: Floats
    """The factor from transformed units to standard deviations of the series."""
    design: Floats
    """Shape (cell_count, 11). `ErrorFeatureBuilder.build_features` lists the columns."""


@dataclass(frozen=True)
class ErrorFeatureBuilder:
    """The second moments of a partition. Index 0 of axis 1 is conditional, and 1 is marginal."""

    transform: PowerTransform
    variances: Floats
    """Shape (series_count, 2)."""
    autocorrelations: Floats
    """Shape (series_count, 2, lag_count)."""
    affinity: Floats
    """Shape (series_count, series_count), with rows that sum to at most 1."""

    @classmethod
    def from_panel(cls, panel: ImputedPanel, transform: PowerTransform) -> ErrorFeatureBuilder:
        covariances = panel.spectral.autocovariances
        # The running minimum ignores seasonal peaks, so that the error grows with the depth.
        correlations = np.minimum.accumulate(covariances / covariances[:, :, :1], axis=2)
        affinity = compute_normalized_affinity(panel.residuals)
        return cls(transform, covariances[:, :, 0].copy(), correlations.clip(0, 1 - 1e-9), affinity)

    def build_features(
        self, panel: ImputedPanel, config: ResidualConfig, subset: Ints | slice = slice(None)
    ) -> ErrorFeatures:
        """Return the features of the missing cells that `subset` selects from those of `panel`.

        The log standard error is conditional + isolation³ (marginal − conditional), where isolation
        is the affinity-weighted fraction of the other series that are missing at the same step.
        Correlated series are redundant, so little is lost until nearly all of them are missing.

        The columns of the design are: 1; marginal − conditional; the log standard error relative to
        the marginal deviation; isolation; log depth; depth = 1; the standardized fill; its square;
        local volatility; local volatility × log depth; and volatility at the same phase.
        """
        positions = GapPositions.from_mask(panel.missing_mask, subset)
        series, steps, depths = positions.series, positions.steps, positions.depths
        conditional, marginal = (self._compute_log_error(positions, index) for index in (0, 1))
        isolation = (self.affinity @ panel.missing_mask.astype(np.float32))[series, steps]
        log_errors = conditional + isolation**3 * (marginal - conditional)

        fills, scale = panel.values[series, steps], self.transform.data_scale
        slopes = self.transform.compute_inverse_slope(fills, series) / scale.scales[series]
        z = np.clip((fills - scale.centers[series]) / scale.scales[series], -2, 3) / 2
        phases = (config.grid.local_step_index % config.cycle_length).astype(np.intp)
        local, seasonal = _compute_volatilities(panel, phases, positions)
        log_depths = np.log(depths) / 2
        relative = log_errors - np.log(self.variances[series, 1]) / 2
        gap_columns = marginal - conditional, relative, isolation, log_depths, depths == 1
        value_columns = z, z**2, local, local * log_depths, seasonal
        design = np.array([np.ones(series.size), *gap_columns, *value_columns], np.float32).T
        return ErrorFeatures(series, depths, np.exp(log_errors), slopes, design)

    def _compute_log_error(self, positions: GapPositions, moment_index: int) -> Floats:
        """Return the log standard error of kriging from the two observations that bound the gap.

        If a cell has correlations a and b with them, and they have c with each other, the fraction
        of its variance that remains is 1 − (a² + b² − 2 a b c) / (1 − c²).
        """
        by_lag, series = self.autocorrelations[:, moment_index], positions.series
        lags = positions.left, positions.right, positions.left + positions.right
        a, b, c = (by_lag[series, np.minimum(lag, by_lag.shape[1] - 1)] for lag in lags)
        a, b = a * positions.has_left, b * positions.has_right
        c *= positions.has_left & positions.has_right
        fraction = 1 - (a**2 + b**2 - 2 * a * b * c) / (1 - c**2)
        fraction = np.maximum(fraction, (1 - np.maximum(a, b)) / _MAX_KRIGING_GAIN)
        return np.asarray(np.log(fraction * self.variances[series, moment_index]) / 2)


def _compute_volatilities(panel: ImputedPanel, phases: Ints, positions: GapPositions) -> tuple[Floats, Floats]:
    """Return each cell's log volatility around its gap, and at its phase of the cycle.

    Volatility is the mean |Δ residual| between consecutive observations, relative to the series'
    mean and shrunk toward 1. `phases` has shape (step_count,).
    """
    (series_count, step_count), series = panel.values.shape, positions.series
    is_pair = np.zeros(panel.values.shape, dtype=bool)
    is_pair[:, 1:] = ~(panel.missing_mask[:, 1:] | panel.missing_mask[:, :-1])
    sizes = np.abs(np.diff(panel.residuals, prepend=panel.residuals[:, :1])) * is_pair
    sizes /= (sizes.sum(axis=1) / np.maximum(is_pair.sum(axis=1), 1) + 1e-20)[:, None]

    def compute_log_mean(totals: Floats | Ints, counts: Floats | Ints) -> Floats:
        return np.log((totals + _VOLATILITY_PSEUDOCOUNT) / (counts + _VOLATILITY_PSEUDOCOUNT))

    starts = np.maximum(positions.steps - positions.left - _VOLATILITY_HALF_WIDTH, 0)
    stops = np.minimum(positions.steps + positions.right + _VOLATILITY_HALF_WIDTH, step_count)
    starts, stops = starts + series * step_count, stops + series * step_count
    cumulative = (np.append(0, np.cumsum(terms, dtype=float)) for terms in (sizes, is_pair))
    local = compute_log_mean(*(sums[stops] - sums[starts] for sums in cumulative))
    phase_count = int(phases.max()) + 1
    bins = (phase_count * np.arange(series_count)[:, None] + phases).ravel()
    seasonal = compute_log_mean(*(np.bincount(bins, terms.ravel()) for terms in (sizes, is_pair)))
    return local, seasonal[series * phase_count + phases[positions.steps]]
