"""Fitting a model to one panel, and filling any panel of the same series with it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.model import imputation, prediction, preprocessing
from tscomplete_cli.model.constraints.panel_constraints import PanelConstraints
from tscomplete_cli.model.prediction import ModelInput, Prediction, PredictionOptions
from tscomplete_cli.model.residual.panel_prediction import Partition, fit_partitions, predict_partitions
from tscomplete_cli.model.trend.estimation import Trend
from tscomplete_cli.panel import Floats, Grid, Ints, Mask, Panel


@dataclass(frozen=True)
class FittedModel:
    """The parameters of a fit, as read-only copies. It holds no observations and can be pickled."""

    series_names: tuple[str, ...]
    """In the order of `constraints`, `scale_exponents` and `modeled_mask`, which `Preprocessing` defines."""
    grid: Grid
    constraints: PanelConstraints
    scale_exponents: Ints
    modeled_mask: Mask
    trend: Trend
    """One row per modeled series, in the units of the preprocessed panel."""
    trend_rmse: Floats | None
    """Per row of `trend`. None unless the options of the fit requested intervals or a sample."""
    partitions: tuple[Partition, ...]
    """The residual model, which omits constant series. Empty for a trend-only fit."""

    def __post_init__(self) -> None:
        self.__setstate__(deepcopy(vars(self)))

    def __setstate__(self, state: dict[str, object]) -> None:
        _set_read_only(state)
        vars(self).update(state)


def fit_model(panel: Panel, options: imputation.ImputationConfig) -> FittedModel:
    """Fit the constraints, the trend, and an ensemble for every partition and time window of `panel`."""
    if len(set(panel.names)) < len(panel.names):
        raise InputError("a model matches series by name, so the series names must be unique")
    values, training = imputation.preprocess_training_panel(panel.values, panel.grid, options)
    if not training.modeled_mask.any():
        raise InputError("no series has enough observations to fit a model")
    data = imputation.fit_trend(values, training.modeled_mask, panel.grid, options)
    trend_rmse, partitions = prediction.estimate_trend_rmse(data), () if options.trend_only else fit_partitions(data)
    parameters = training.constraints, training.scale_exponents, training.modeled_mask
    return FittedModel(tuple(panel.names), panel.grid, *parameters, data.trend, trend_rmse, partitions)


def predict_missing(model: FittedModel, panel: Panel, options: PredictionOptions) -> Prediction:
    """Fill `panel`, which may have any of the model's series, in any order, on any steps of its grid.

    A series with fewer than MIN_OBSERVATIONS in `panel` is filled by the trend alone. It stays NaN if the model had
    too few observations of it, or if `panel` has none and the series has a `ValueConstraint`, which needs one.
    """
    if options.needs_variance and model.trend_rmse is None:
        raise UsageError("`confidence_level` and `sample` need a model that was fitted with one of them")
    indices, (grid, step_indices) = _match_series(model, panel.names), _align_grid(model.grid, panel.grid)
    is_empty = np.isnan(panel.values).all(axis=1)
    is_predictable = model.modeled_mask[indices] & ~(is_empty & np.isin(indices, list(model.constraints.by_series)))
    exponents = model.scale_exponents[indices]
    constraints = model.constraints.select_series(indices, is_predictable, grid.local_step_index)
    values, applied = preprocessing.preprocess_panel(panel.values, lambda _: constraints, exponents)

    rows = np.full(len(model.series_names), -1)
    rows[indices[is_predictable]] = np.flatnonzero(is_predictable)
    rows = rows[model.modeled_mask]
    data = ModelInput(values, rows, grid, model.trend, options, step_indices)
    result = Prediction.from_buffer(values.copy(), options)
    prediction.predict_from_trend(result, data, np.flatnonzero(rows >= 0), model.trend_rmse)
    has_observations = (rows >= 0) & applied.modeled_mask[rows]
    partitions = (part.select_series(has_observations) for part in model.partitions)
    predict_partitions(result, data, [part for part in partitions if part.series.size])

    applied = replace(applied, modeled_mask=is_predictable)
    preprocessing.restore_data_units(result, applied, panel.values, denoise=options.denoise)
    if result.rmse is not None:
        preprocessing.scale_series(result.rmse, exponents)
    return result


def _match_series(model: FittedModel, names: list[str]) -> Ints:
    """Return the index in `model.series_names` of each of `names`."""
    unmatched = {name: index for index, name in enumerate(model.series_names)}
    try:
        return np.array([unmatched.pop(name) for name in names], np.intp)
    except KeyError as error:
        cause = "occurs twice in the panel" if error.args[0] in model.series_names else "is not in the model"
        raise InputError(f"series {error} {cause}") from None


def _align_grid(fitted: Grid, grid: Grid) -> tuple[Grid, Ints]:
    """Return `grid` relative to the origin of `fitted`, and its steps' offsets from the first step of `fitted`."""
    for name in ("step_seconds", "open_hours_fraction", "open_days_fraction"):
        if (actual := getattr(grid, name)) != (expected := getattr(fitted, name)):
            raise InputError(f"the panel's {name} must be the model's, {expected}, got {actual}")
    local_steps = grid.local_step_index + (grid.origin - fitted.origin)
    # After a daylight saving transition, a step's offset differs from its local index.
    matches = np.flatnonzero(fitted.local_step_index == local_steps[0])
    first_offset = matches[0] if matches.size else local_steps[0]
    return replace(fitted, local_step_index=local_steps), first_offset + np.arange(local_steps.size)


def _set_read_only(value: object) -> None:
    """Make every array in `value`, its items and its attributes read-only."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            _set_read_only(item)
    elif hasattr(value, "__dict__"):
        _set_read_only(vars(value))
