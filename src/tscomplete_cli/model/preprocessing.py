"""The map from a panel to the model's input, and from the model's output back to the panel's units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, count_by_series, limit_removed_observations
from tscomplete_cli.model.constraints.panel_constraints import PanelConstraints
from tscomplete_cli.model.prediction import Prediction
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.quality.outliers import find_outliers
from tscomplete_cli.quality.stuck_values import find_uninformative_values

_MAX_EXPONENT = 400  # For magnitudes within 2^±400, a sum of squares over any panel is a normal float64.


@dataclass(frozen=True)
class Preprocessing:
    """What `preprocess_panel` found and applied. Arrays other than `inlier_values` have shape (series_count,)."""

    inlier_values: Floats
    """The observations. Outliers are NaN in every series of `constraints.by_series`."""
    constraints: PanelConstraints
    scale_exponents: Ints
    """Each series of the model's input has been divided by 2 to this power."""
    modeled_mask: Mask
    """The series that have enough observations to fit."""


@np.errstate(over="ignore", invalid="ignore")  # The difference from -1e308 to 1e308 is infinite.
def preprocess_panel(
    values: Floats,
    get_constraints: Callable[[Floats], PanelConstraints],
    exponents: Ints | None = None,
    excluded_mask: Mask | None = None,
) -> tuple[Floats, Preprocessing]:
    """Return a copy of `values` without outliers or stuck values, transformed by the constraints, and scaled.

    `get_constraints` receives `values` without outliers. By default `exponents` are the smallest that bring each
    series within 2^±_MAX_EXPONENT. Scaling by a power of two is exact. `excluded_mask` gives the outliers, if
    the caller has already screened `values`.
    """
    outlier_mask = find_outliers(values) if excluded_mask is None else excluded_mask
    outlier_mask = limit_removed_observations(outlier_mask, ~np.isnan(values))
    inlier_values = values.copy()
    inlier_values[outlier_mask] = np.nan
    constraints = get_constraints(inlier_values)
    transformed = constraints.transform(inlier_values)
    # Only the series of `by_series` read `inlier_values`, so a second copy is seldom needed.
    if not outlier_mask[list(constraints.by_series)].any():
        inlier_values = values
    elif transformed is inlier_values:
        inlier_values = inlier_values.copy()
    observed_mask = ~np.isnan(transformed)
    stuck_mask = limit_removed_observations(find_uninformative_values(transformed), observed_mask)
    transformed[stuck_mask] = np.nan
    if exponents is None:
        magnitudes = np.fmax(np.fmax.reduce(transformed, axis=1), -np.fmin.reduce(transformed, axis=1))
        powers = np.frexp(magnitudes)[1]
        exponents = powers - powers.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
    scale_series(transformed, -exponents)
    modeled_mask = count_by_series(observed_mask) >= MIN_OBSERVATIONS
    return transformed, Preprocessing(inlier_values, constraints, exponents, modeled_mask)


@np.errstate(over="ignore")
def restore_data_units(result: Prediction, applied: Preprocessing, values: Floats, *, denoise: bool) -> None:
    """Invert `preprocess_panel(values)` on `result`, in place, and enforce the constraints.

    Observations are copied from `values`, except in modeled series if `denoise` is set. An unmodeled series is
    filled only if it has a `ValueConstraint`, and its interval is then the range of its observations.
    """
    for array in result.arrays:
        scale_series(array, applied.scale_exponents)
    result.values[~applied.modeled_mask] = np.nan
    is_constrained = np.zeros(len(values), bool)
    is_constrained[list(applied.constraints.by_series)] = True
    if result.prediction_interval:
        lower, upper = result.prediction_interval
        applied.constraints.constrain_intervals(result.values, lower, upper, applied.inlier_values)
        unmodeled = np.flatnonzero(is_constrained & ~applied.modeled_mask)
        lower[unmodeled] = np.fmin.reduce(values[unmodeled], axis=1, keepdims=True)
        upper[unmodeled] = np.fmax.reduce(values[unmodeled], axis=1, keepdims=True)
    applied.constraints.constrain_values(result.values, applied.inlier_values)

    def restore_observations(rows: slice) -> None:
        is_modeled, keep_mask = applied.modeled_mask[rows], ~np.isnan(values[rows])
        keep_mask[is_modeled & denoise] = False
        keep_mask[~is_modeled & ~is_constrained[rows]] = True
        result.values[rows] = np.where(keep_mask, values[rows], result.values[rows])

    run_blocks(restore_observations, iter_blocks(*values.shape))


@np.errstate(over="ignore")
def scale_series(values: Floats, exponents: Ints) -> None:
    """Multiply row i of `values` by 2^exponents[i], in place. An overflow is clipped to a finite value."""
    rows = np.flatnonzero(exponents)
    scaled = np.ldexp(values[rows].T, exponents[rows]).T
    values[rows] = scaled.clip(-np.finfo(float).max, np.finfo(float).max)
