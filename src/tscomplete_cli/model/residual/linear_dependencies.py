"""Exact linear dependencies between series: a total and its parts, or one sensor in two units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.model.residual.error_features import GapPositions
from tscomplete_cli.model.residual.stacking import ImputedPanel
from tscomplete_cli.model.standardization import Standardizer
from tscomplete_cli.panel import Floats, Ints, Mask

# All of these are judgements. Variances are those of standardized series.
_MIN_EXTRA_STEPS = 8  # Complete steps beyond twice the series count, to exclude chance fits.
_MAX_SAMPLED_STEPS = 2000
_EXACT_VARIANCE = 1e-4  # The largest residual variance of an equation. Rounding leaves some.
_EXACT_DIFFERENCE_RATIO = 1e-2  # The same for first differences, relative to independent series.
_TOLERANCE_FACTOR = 20  # An approximate equation has larger residuals in volatile periods.
_MIN_SERIES_VARIANCE = 0.1
_MAX_EQUATIONS = 24
_MIN_CORRELATION, _THRESHOLD_GROWTH = 0.25, 1.15  # For the partial correlation of candidates.
_DEPTH_EXPONENT = 0.5  # The error variance of a fill grows with this power of its depth in a gap.
_MAX_LOSS_RATIO = 1.2  # The largest accepted holdout loss with a dependency over that without it.
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class LinearDependency:
    """R z = c at every step, where z holds the series `members`, standardized by `scale`."""

    members: Ints
    scale: Standardizer
    """The mean and standard deviation of each member."""
    coefficients: Floats
    """R, of shape (equation_count, member_count)."""
    intercepts: Floats
    tolerances: Floats
    """c, and the variance S of each equation's residual. Both have shape (equation_count,)."""

    def select_series(self, series: Ints) -> LinearDependency:
        """Reindex to the ascending `series`, keeping the equations in which other series have no weight."""
        is_selected = np.isin(self.members, series)
        keep_mask = np.square(self.coefficients[:, ~is_selected]).sum(axis=1) < _EXACT_VARIANCE
        members, scale = np.searchsorted(series, self.members[is_selected]), self.scale.select_series(is_selected)
        R = self.coefficients[np.ix_(keep_mask, is_selected)]
        return LinearDependency(members, scale, R, self.intercepts[keep_mask], self.tolerances[keep_mask])

    def project_fills(self, panel: ImputedPanel) -> ImputedPanel:
        """Return a copy of `panel` whose fills satisfy the equations.

        At each step z changes by −V Rᵀ (R V Rᵀ + S)⁻¹ (R z − c), where the diagonal V is the error
        variance of each fill, and 0 at observations.
        """
        members, R, values = self.members, self.coefficients, panel.values.copy()
        missing_mask = panel.missing_mask[members]
        positions, V = GapPositions.from_mask(missing_mask), np.zeros(missing_mask.shape)
        variances = panel.spectral.error_variances[members] + _EXACT_VARIANCE
        V[missing_mask] = variances[positions.series] * positions.depths**_DEPTH_EXPONENT
        gap_steps = np.flatnonzero(missing_mask.any(axis=0))
        for steps in np.array_split(gap_steps, 1 + gap_steps.size * R.size // _BATCH_CELLS):
            z = self.scale.standardize_values(values[np.ix_(members, steps)])
            errors, RV = (R @ z).T - self.intercepts, R * V[:, steps].T[:, None]
            multipliers = np.linalg.solve(RV @ R.T + np.diag(self.tolerances), errors[:, :, None])
            corrections = (RV * multipliers).sum(axis=1).T
            values[np.ix_(members, steps)] -= corrections * self.scale.scales[:, None]
        return replace(panel, values=values)


def fit_dependencies(
    panel: ImputedPanel, folds: list[ImputedPanel], scale: Standardizer
) -> tuple[tuple[LinearDependency, ...], list[ImputedPanel]]:
    """Return the dependencies of `panel` that pass validation, and `folds` projected onto them.

    Validation rejects equations that hold only at the complete steps, such as those of one night.
    """
    accepted = []
    for members in _find_candidate_sets(panel, scale):
        if dependency := _fit_dependency(panel, scale.select_series(members), members):
            projected = [dependency.project_fills(fold) for fold in folds]
            loss = _compute_holdout_loss(projected, panel, dependency)
            if loss <= _MAX_LOSS_RATIO * _compute_holdout_loss(folds, panel, dependency):
                accepted.append(dependency)
                folds = projected
    return tuple(accepted), folds


def _compute_holdout_loss(folds: list[ImputedPanel], panel: ImputedPanel, dependency: LinearDependency) -> float:
    """Return the standardized squared error of `folds` at the members' observations in `panel`."""
    members, scales = dependency.members, dependency.scale.scales[:, None]
    observations = np.where(panel.missing_mask[members], np.nan, panel.values[members])
    return sum(float(np.nansum(((f.values[members] - observations) / scales) ** 2)) for f in folds)


def _sample_complete_steps(missing_mask: Mask) -> Ints:
    """Return a sample of the steps at which every series is observed, or none if too few are."""
    steps = np.flatnonzero(~missing_mask.any(axis=0))
    has_enough = steps.size >= 2 * len(missing_mask) + _MIN_EXTRA_STEPS
    return steps[:: -(-steps.size // _MAX_SAMPLED_STEPS)] if has_enough else steps[:0]


def _fit_dependency(panel: ImputedPanel, scale: Standardizer, members: Ints) -> LinearDependency | None:
    """Return the near-null eigenvectors R of the covariance of `members` at complete steps."""
    steps = _sample_complete_steps(panel.missing_mask[members])
    z = scale.standardize_values(panel.values[np.ix_(members, steps)])
    means = z.mean(axis=1)
    z -= means[:, None]
    # Adding to the diagonal excludes a series that is nearly constant at these steps.
    is_constant = z.var(axis=1) < _MIN_SERIES_VARIANCE
    variances, eigenvectors = np.linalg.eigh(z @ z.T / steps.size + np.diag(is_constant))
    is_null = variances < _EXACT_VARIANCE
    R, variances = eigenvectors.T[is_null], variances[is_null]
    # Smooth series are nearly collinear by chance, so the first differences must satisfy R too.
    dz = np.diff(z)
    is_exact = (R @ dz).var(axis=1) < _EXACT_DIFFERENCE_RATIO * (R**2 @ dz.var(axis=1))
    if not 0 < is_exact.sum() <= _MAX_EQUATIONS:
        return None
    tolerances = _TOLERANCE_FACTOR * variances[is_exact].clip(1e-14)
    return LinearDependency(members, scale, R[is_exact], R[is_exact] @ means, tolerances)


def _find_candidate_sets(panel: ImputedPanel, scale: Standardizer) -> list[Ints]:
    """Return sets of two or more series that have enough complete steps to test for a dependency.

    If the whole partition has too few, series are grouped by the partial correlation of the filled
    values, which is ±1 within a dependency except for the errors of the fills.
    """
    series_count, step_count = panel.values.shape
    series = np.arange(series_count)
    steps = np.arange(0, step_count, -(-step_count // _MAX_SAMPLED_STEPS))
    if series_count > 1 and _sample_complete_steps(panel.missing_mask).size:
        return [series]
    if series_count == 1 or steps.size < 2 * series_count:
        return []
    covariance = np.cov(scale.standardize_values(panel.values.take(steps, axis=1)))
    precision = np.linalg.inv(covariance + _EXACT_VARIANCE * np.eye(series_count))
    norms = np.sqrt(np.diag(precision))
    correlations = np.abs(precision) / np.outer(norms, norms)
    return list(_find_components(series, correlations, _MIN_CORRELATION, panel.missing_mask))


def _find_components(series: Ints, correlations: Floats, threshold: float, missing_mask: Mask) -> Iterator[Ints]:
    """Yield the connected components of the graph `correlations` > `threshold` on `series`.

    A component with too few complete steps is split again at a higher threshold.
    """
    sources, targets = np.nonzero(correlations[np.ix_(series, series)] > threshold)
    labels = np.arange(series.size)
    while (labels[sources] != labels[targets]).any():
        np.minimum.at(labels, sources, labels[targets])
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members, next_threshold = series[labels == label], threshold * _THRESHOLD_GROWTH
        if _sample_complete_steps(missing_mask[members]).size:
            yield members
        else:
            yield from _find_components(members, correlations, next_threshold, missing_mask)
