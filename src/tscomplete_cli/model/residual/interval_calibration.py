"""Prediction intervals: the spectral model's standard errors, calibrated on the holdout errors.

The model accounts for the depth in a gap and for missing correlated series, even in gaps longer
than any holdout gap, but it assumes constant variance and no misspecification. A gamma regression
corrects both. For a cell of series j with features x,

    E|error| = model-based E|error| · exp(xᵀ β) · f_j.

A score is an absolute holdout error over this prediction. Quantiles of the scores set the widths.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.model.residual.error_features import PRIOR_COEFFICIENTS, ErrorFeatureBuilder, ErrorFeatures
from tscomplete_cli.model.residual.hyperparameters import ResidualConfig
from tscomplete_cli.model.residual.stacking import ImputedPanel
from tscomplete_cli.model.scaling import PowerTransform
from tscomplete_cli.panel import Floats, Ints

# All of these are judgements.
_MAE_OVER_RMSE = 0.75  # Between the Gaussian ratio, 0.80, and the Laplace ratio, 0.71.
_COEFFICIENT_PSEUDOCOUNT, _SERIES_PSEUDOCOUNT = 10.0, 5.0  # Prior strengths of β and f, in errors.
_REGRESSION_ITERATIONS = 4
_MAX_REGRESSION_SCORE = 6  # Bounds the influence of one error on the regression.
_MAX_LOG_FACTOR = 5
_MAX_RMS_SCORE = 10  # Bounds the influence of one error on the standard errors of all series.
_PRIOR_SCORE_COUNT = 12
_MIN_TAIL_SCORES = 5  # A quantile with fewer scores above it is extrapolated.
_DEPTH_EXPONENT = 0.15  # The growth of the error with depth, beyond the holdout depths.
_MAX_HOLDOUT_CELLS = 200_000  # Per fold.
_SAMPLE_PSEUDOCOUNT = 100  # Shrinks the estimated scale of a small sample toward 1.


@dataclass(frozen=True)
class IntervalCalibration:
    """The fitted error model of one partition. Its public methods return data units."""

    scales: Floats
    """The standard deviation of each series."""
    coefficients: Floats
    series_factors: Floats
    """β, of shape (feature_count,), and f, of shape (series_count,)."""
    max_holdout_depth: int
    scores: Floats
    """Ascending."""
    effective_score_count: float
    """The number of independent scores, given that errors within a gap are correlated."""

    def select_series(self, series: Ints) -> IntervalCalibration:
        return replace(self, scales=self.scales[series], series_factors=self.series_factors[series])

    def compute_half_widths(self, features: ErrorFeatures, level: float) -> Floats:
        """Return the half width of each cell's interval at the confidence `level`.

        Beyond the highest reliable empirical quantile, the tail is that of a Laplace error.
        """
        count = self.scores.size
        # Undercoverage is the worse error, so add half of the standard error of the coverage.
        level += min(np.sqrt(level * (1 - level) / self.effective_score_count) / 2, (1 - level) / 4)
        empirical_level = min(level, 1 - _MIN_TAIL_SCORES / count)
        score = np.interp(empirical_level * (count + 1) - 1, np.arange(count), self.scores)
        widths = self._predict_mae(features) * score * np.log1p(-level) / np.log1p(-empirical_level)
        return np.asarray(widths * self.scales[features.series])

    def rescale_sample(self, features: ErrorFeatures, sampled_errors: Floats) -> Floats:
        """Return the transformed `sampled_errors` with each cell's calibrated standard error."""
        z = sampled_errors / features.model_errors
        rms = np.sqrt((z @ z + _SAMPLE_PSEUDOCOUNT) / (z.size + _SAMPLE_PSEUDOCOUNT))
        return np.asarray(z / rms * self._predict_rmse(features) * self.scales[features.series])

    def compute_series_rmse(self, features: ErrorFeatures) -> Floats:
        """Return the expected RMSE of each series' fills, of shape (series_count,)."""
        counts = np.maximum(np.bincount(features.series, minlength=len(self.scales)), 1)
        totals = np.bincount(features.series, self._predict_rmse(features) ** 2, len(self.scales))
        return np.asarray(np.sqrt(totals / counts) * self.scales)

    def _predict_mae(self, features: ErrorFeatures) -> Floats:
        """Return E|error| of each cell, in standard deviations of its series."""
        factors = _compute_factors(features.design, self.coefficients)
        factors = factors * self.series_factors[features.series]
        factors *= np.maximum(features.depths / self.max_holdout_depth, 1) ** _DEPTH_EXPONENT
        return np.asarray(_MAE_OVER_RMSE * features.model_errors * features.slopes * factors)

    def _predict_rmse(self, features: ErrorFeatures) -> Floats:
        """Return the standard error of each cell, in standard deviations of its series."""
        rms_score = np.sqrt(np.mean(self.scores.clip(0, _MAX_RMS_SCORE) ** 2))
        return np.asarray(self._predict_mae(features) * rms_score)


class _HoldoutErrors(NamedTuple):
    """One row per holdout cell. Errors are absolute, in standard deviations of the series."""

    series: Ints
    gap_indices: Ints
    depths: Ints
    design: Floats
    model_errors: Floats
    errors: Floats


def fit_calibration(
    run: ImputedPanel, folds: list[ImputedPanel], transform: PowerTransform, config: ResidualConfig
) -> IntervalCalibration:
    """Calibrate the second moments of the final `run` on the holdout errors of `folds`."""
    builder, scales = ErrorFeatureBuilder.from_panel(run, transform), transform.data_scale.scales
    parts, gap_count = [], 0
    for fold in folds:
        holdout_mask = fold.missing_mask & ~run.missing_mask
        lengths = find_runs(holdout_mask)[2]
        subset = slice(None, None, 1 + int(lengths.sum()) // _MAX_HOLDOUT_CELLS)
        indices = np.flatnonzero(holdout_mask[fold.missing_mask])[subset]
        cells = builder.build_features(fold, config, indices)
        errors = np.abs(fold.values[holdout_mask] - run.values[holdout_mask])[subset]
        errors /= scales[cells.series]
        gap_indices = gap_count + np.arange(lengths.size).repeat(lengths)[subset]
        model_errors = _MAE_OVER_RMSE * cells.model_errors * cells.slopes
        parts.append((cells.series, gap_indices, cells.depths, cells.design, model_errors, errors))
        gap_count += lengths.size
    holdout = _HoldoutErrors(*map(np.concatenate, zip(*parts, strict=True)))

    beta, f, scores = _fit_gamma_regression(holdout, len(scales))
    # Quantiles of an absolute Laplace error regularize the scores when there are few or none.
    prior_scores = -np.log((np.arange(_PRIOR_SCORE_COUNT) + 0.5) / _PRIOR_SCORE_COUNT)
    scores, max_depth = np.sort(np.append(scores, prior_scores)), int(holdout.depths.max(initial=1))
    gap_sizes = np.bincount(holdout.gap_indices)[holdout.gap_indices]
    effective_count = _PRIOR_SCORE_COUNT + gap_sizes.size**2 / max(int(gap_sizes.sum()), 1)
    return IntervalCalibration(scales, beta, f, max_depth, scores, effective_count)


def _compute_factors(design: Floats, coefficients: Floats) -> Floats:
    """Return exp(X β), with the exponent clipped."""
    return np.asarray(np.exp(np.clip(design @ coefficients, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)))


def _fit_gamma_regression(holdout: _HoldoutErrors, count: int) -> tuple[Floats, Floats, Floats]:
    """Return β, f for `count` series, and the score of each holdout cell.

    Each iteration takes a Fisher scoring step in β and solves for f. A score uses f estimated
    without the cell's own gap, since the real gaps do not contribute to f either.
    """
    series, gap_indices, _, X, model_errors, errors = holdout
    # Errors within a gap are correlated, so a gap of n cells has a total weight of √n.
    weights = np.bincount(gap_indices)[gap_indices] ** -0.5
    ridge = np.append(1, np.full(X.shape[1] - 1, _COEFFICIENT_PSEUDOCOUNT))
    information = (X.T * weights) @ X + np.diag(ridge)
    beta, f = PRIOR_COEFFICIENTS, np.ones(count)
    counts = np.bincount(series, weights, count) + _SERIES_PSEUDOCOUNT
    fitted = model_errors * _compute_factors(X, beta)
    for _ in range(_REGRESSION_ITERATIONS):
        residuals = np.minimum(errors / (fitted * f[series]), _MAX_REGRESSION_SCORE) - 1
        gradient = (weights * residuals) @ X - ridge * (beta - PRIOR_COEFFICIENTS)
        beta = beta + np.linalg.solve(information, gradient)
        fitted = model_errors * _compute_factors(X, beta)
        max_scores = _MAX_REGRESSION_SCORE * f[series]
        scores = (errors / fitted).clip(max=max_scores)
        ratios = weights * scores
        totals = np.bincount(series, ratios, count) + _SERIES_PSEUDOCOUNT
        f = totals / counts
    gap_totals, gap_counts = (np.bincount(gap_indices, x)[gap_indices] for x in (ratios, weights))
    predicted = fitted * (totals[series] - gap_totals) / (counts[series] - gap_counts)
    return beta, f, errors / predicted
