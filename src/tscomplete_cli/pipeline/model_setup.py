"""Converts options to the model's configuration: names to series indices, and files to arrays."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.memory_limits import check_memory
from tscomplete_cli.model.constraints.inference import UserConstraints
from tscomplete_cli.model.imputation import ImputationConfig
from tscomplete_cli.panel import Floats
from tscomplete_cli.pipeline.options import ColumnBounds, ModelOptions
from tscomplete_cli.tables.arrays import to_numpy
from tscomplete_cli.tables.generated_tables import read_generated_table
from tscomplete_cli.tables.table import Table


def build_imputation_config(
    table: Table, model_options: ModelOptions, *, level: float | None = None
) -> ImputationConfig:
    """Return the configuration for `table`. Intervals are computed if the confidence `level` is set."""
    check_memory(*table.panel.values.shape, intervals=level is not None)
    trend = model_options.trend
    if model_options.basis_file:
        trend = replace(trend, basis=_read_basis(model_options.basis_file))
    return ImputationConfig(
        trend=trend,
        constraints=_build_user_constraints(table, model_options),
        trend_only=model_options.trend_only,
        denoise=model_options.denoise,
        sample=model_options.sample,
        confidence_level=level,
        seed=model_options.seed,
    )


def resolve_series_names(table: Table, arguments: tuple[str, ...]) -> list[int]:
    """Return the indices of the series in `arguments`, each split at commas unless it is itself a name."""
    series: list[int] = []
    for text in arguments:
        try:
            series += table.catalog.select_series(text).tolist()
        except UsageError:
            series += [index for name in text.split(",") for index in table.catalog.select_series(name).tolist()]
    return series


def _build_user_constraints(table: Table, model_options: ModelOptions) -> UserConstraints:
    bounds: dict[int, tuple[float, float]] = {}
    # Bounds for a named column override bounds for all columns, in either order.
    for column, low, high in sorted(
        map(ColumnBounds.from_text, model_options.bounds), key=lambda item: bool(item.column)
    ):
        series_indices = range(len(table.panel.names)) if column is None else resolve_series_names(table, (column,))
        bounds |= dict.fromkeys(series_indices, (low, high))
    arguments = {"--angle": model_options.angle, "--hold": model_options.hold, "--cumulative": model_options.cumulative}
    declared = {flag: frozenset(resolve_series_names(table, names)) for flag, names in arguments.items()}
    for first, second in combinations(declared, 2):
        if conflicts := declared[first] & declared[second]:
            raise UsageError(f"{first} and {second} both name '{table.panel.names[min(conflicts)]}'; omit one")
    return UserConstraints(bounds, declared["--angle"], declared["--hold"], declared["--cumulative"])


def _read_basis(path: Path) -> Floats:
    """Return Λ, of shape (function_count, step_count), from a table with one column per function."""
    table = read_generated_table(path)
    if pa.types.is_temporal(table.schema[0].type):
        table = table.remove_column(0)
    try:
        functions = np.array([to_numpy(column.cast(pa.float64()), np.nan) for column in table.columns])
    except pa.ArrowException as error:
        raise InputError(f"--basis {path} must hold numbers only: {error}") from None
    if functions.size == 0 or not np.isfinite(functions).all():
        raise InputError(f"--basis {path} must have a header, and a finite number in every cell")
    return functions
