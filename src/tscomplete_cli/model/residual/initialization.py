"""Initial values for EM. A few rounds correct them in a short gap, but not in a long one."""

import numpy as np

from tscomplete_cli.missing_data.gaps import build_run_mask, expand_runs, find_runs, get_run_offsets, interpolate_linear
from tscomplete_cli.missing_data.observations import compute_trimmed_range
from tscomplete_cli.panel import Floats, Ints, Mask

# All of these are judgements.
_CLIPPED_EXTREMES = 3  # Observations at each end of a series' range.
_DRIFT_SEGMENTS = 8
_HALF_DRIFT_T_STATISTIC = 3.5  # A drift with this t statistic is extrapolated at half its slope.
_LONG_GAP_FRACTION, _MIN_LONG_GAP = 0.15, 24
_MAX_REGRESSORS, _MIN_REGRESSION_STEPS = 16, 24
_RELATIVE_RIDGE = 0.02
_MAX_LOSS_RATIO = 0.7  # The validation loss of an accepted regression over that of a constant.


def initialize_missing_values(residuals: Floats) -> Floats:
    """Return `residuals` with every NaN replaced.

    Gaps are interpolated linearly. A gap at an edge follows a significant drift, and a long gap
    follows a regression on other series if that passes validation.
    """
    missing_mask, step_count = np.isnan(residuals), residuals.shape[1]
    series, starts, lengths = find_runs(missing_mask)
    values = interpolate_linear(residuals)
    # EM would reinforce a line that starts at an isolated spike, so the endpoints are clipped. A
    # persistent series is exempt, since it can stay near its extreme.
    low, high = compute_trimmed_range(residuals, _CLIPPED_EXTREMES)
    clipped = interpolate_linear(residuals.clip(low[:, None], high[:, None]))
    values += (clipped - values) * missing_mask * (1 - estimate_persistence(values))[:, None]
    is_edge = (starts == 0) | (starts + lengths == step_count)
    edge_indices = expand_runs(series[is_edge] * step_count + starts[is_edge], lengths[is_edge])
    values.reshape(-1)[edge_indices] += _estimate_edge_drift(values, series[is_edge], starts[is_edge], lengths[is_edge])
    is_long = lengths >= max(_LONG_GAP_FRACTION * step_count, _MIN_LONG_GAP)
    long_gap_mask = build_run_mask(missing_mask.shape, series[is_long], starts[is_long], lengths[is_long])
    for row in np.flatnonzero(long_gap_mask.any(axis=1)).tolist():
        fitted = _regress_on_other_series(values, row, ~missing_mask[row], long_gap_mask)
        if fitted is not None:
            errors = interpolate_linear(residuals[[row]] - fitted)[0]
            errors[long_gap_mask[row]] *= estimate_persistence(errors[None, ~long_gap_mask[row]])
            values[row] = fitted + errors
    return values


def estimate_persistence(values: Floats) -> Floats:
    """Return each series' autocorrelation at a tenth of its length, clipped to [0, 1].

    It is 1 − mean((x[t + lag] − x[t])²) / (2 variance): high for a random walk or a ramp, and near
    0 for a series that reverts quickly to its mean.
    """
    lag = max(1, values.shape[1] // 10)
    variogram = np.mean((values[:, lag:] - values[:, :-lag]) ** 2, axis=1)
    return np.asarray(np.clip(1 - variogram / (2 * values.var(axis=1) + 1e-12), 0, 1))


def _estimate_edge_drift(values: Floats, series: Ints, starts: Ints, lengths: Ints) -> Floats:
    """Return the offset to add to each cell of the given edge gaps, of shape (lengths.sum(),).

    The observed range of a series is divided into segments. With t the t statistic of their mean
    increment, the slope is shrunk by t⁴ / (t⁴ + _HALF_DRIFT_T_STATISTIC⁴).
    """
    (series_count, step_count), is_leading = values.shape, starts == 0
    first = np.bincount(series, lengths * is_leading, series_count).astype(np.intp)[series]
    trailing = np.bincount(series, lengths * ~is_leading, series_count).astype(np.intp)[series]
    last = step_count - 1 - trailing
    knots = np.linspace(first, last, _DRIFT_SEGMENTS + 1).round().astype(np.intp)
    increments = np.diff(values[series, knots], axis=0).astype(float)
    mean, variance = increments.mean(axis=0), increments.var(axis=0, ddof=1) / _DRIFT_SEGMENTS
    shrinkage = mean**4 / (mean**4 + (_HALF_DRIFT_T_STATISTIC**2 * variance) ** 2 + 1e-300)
    # A decaying drift continues at its rate in the two segments nearest to the gap.
    nearest = np.where(is_leading, increments[:2].mean(axis=0), increments[-2:].mean(axis=0))
    increment = np.clip(nearest, np.minimum(mean, 0), np.maximum(mean, 0))
    slopes = shrinkage * increment * _DRIFT_SEGMENTS / np.maximum(last - first, 1)
    distances = get_run_offsets(lengths) + np.where(is_leading, -lengths, 1).repeat(lengths)
    return np.asarray(slopes.repeat(lengths) * distances)


def _regress_on_other_series(values: Floats, row: int, observed_mask: Mask, long_gap_mask: Mask) -> Floats | None:
    """Return a prediction of series `row` at every step, or None if it fails validation.

    The regressors X are series that cover most of its long gaps, chosen by the correlation of first
    differences. Random walks correlate spuriously, so a fit to each half of the observations y
    (`observed_mask`, of shape (step_count,)) must beat a constant on the other half.
    """
    candidates = np.flatnonzero(long_gap_mask[:, long_gap_mask[row]].mean(axis=1) < 0.5)
    steps = np.flatnonzero(observed_mask)
    if candidates.size == 0 or steps.size < _MIN_REGRESSION_STEPS:
        return None
    y, X = values[row, steps], values[np.ix_(candidates, steps)]
    dX = np.diff(X)
    similarities = np.abs(dX @ np.diff(y)) / (np.linalg.norm(dX, axis=1) + 1e-20)
    selected = np.argsort(-similarities)[: min(_MAX_REGRESSORS, steps.size // 12)]
    X, halves = X[selected], np.array_split(np.arange(steps.size), 2)
    loss = baseline_loss = 0.0
    for train, test in (halves, halves[::-1]):
        loss += float(np.sum((y[test] - _predict_ridge(X[:, train], y[train], X[:, test])) ** 2))
        nearest = y[train[-1 if train[0] < test[0] else 0]]
        baseline_loss += min(float(np.sum((y[test] - c) ** 2)) for c in (nearest, y[train].mean()))
    is_valid = loss < _MAX_LOSS_RATIO * baseline_loss
    return _predict_ridge(X, y, values[candidates[selected]]) if is_valid else None


def _predict_ridge(X: Floats, y: Floats, X_new: Floats) -> Floats:
    """Fit y ≈ a + bᵀ X by ridge regression and return a + bᵀ X_new. Rows of X are regressors."""
    means = X.mean(axis=1, keepdims=True)
    centered = (X - means).astype(float)
    gram = centered @ centered.T
    gram += np.diag(_RELATIVE_RIDGE * np.diag(gram) + 1e-12)
    return np.asarray(y.mean() + np.linalg.solve(gram, centered @ y) @ (X_new - means))
