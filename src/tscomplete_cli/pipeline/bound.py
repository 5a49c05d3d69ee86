"""The `bound` pipeline: collects the inputs of the theorems from options or a table, with the source of each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.options import build_options, to_flag
from tscomplete_cli.pipeline.options import ModelOptions
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.theory.risk_bounds import MAX_INPUT, Assumptions, BoundInputs, RiskBounds
lazy from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS
lazy from tscomplete_cli.model.trend.estimation import estimate_trend
lazy from tscomplete_cli.pipeline.magnitude_limit import check_magnitude
lazy from tscomplete_cli.pipeline.model_setup import build_imputation_config
lazy from tscomplete_cli.tables.reader import read_table
lazy from tscomplete_cli.theory.constant_estimation import count_sizes, estimate_constants

_REQUIRED_SIZES = ("series", "tau", "rank", "observations")


def compute_bounds_from_flags(overrides: Mapping[str, Any]) -> dict[str, Any]:
    required_names = [name for name in _REQUIRED_SIZES if not (name == "tau" and "sobolev" in overrides)]
    if missing_names := [to_flag(name) for name in required_names if name not in overrides]:
        raise UsageError(f"bound requires {', '.join(missing_names)}, or an input table to estimate from")
    return _summarize_bounds({"given": overrides}) | {"warnings": []}


def compute_bounds_from_table(source: Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Estimate the inputs from the table at `source`. Each of `overrides` replaces its estimate."""
    # With --rank, --max-rank is only the k* of Theorem 4.1.
    model_options = ModelOptions.from_flags({**overrides, "max_rank": None} if "rank" in overrides else overrides)
    read_options = build_options(ReadOptions, overrides)
    build_options(Assumptions, overrides)  # Rejects an invalid value before the table is read.

    table = read_table(source, read_options)
    values = table.panel.values
    check_magnitude(values, table.panel.names, "bound", MAX_INPUT)
    values = values[np.isfinite(values).sum(axis=1) >= MIN_OBSERVATIONS]
    if not len(values):
        raise InputError(f"no series has {MIN_OBSERVATIONS} observations, so nothing can be estimated")
    options = build_imputation_config(table, model_options).trend
    trend = estimate_trend(values, table.panel.grid, options, remove_drift=False, seed=model_options.seed)
    summary = _summarize_bounds(
        {"counted": count_sizes(values), "estimated": estimate_constants(values, trend), "given": overrides}
    )
    return summary | {"warnings": [*table.warnings, *trend.warnings]}


def _summarize_bounds(inputs_by_source: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Evaluate the bounds. A later source overrides an earlier one."""
    inputs = {name: value for source_inputs in inputs_by_source.values() for name, value in source_inputs.items()}
    sources = {name: source for source, source_inputs in inputs_by_source.items() for name in source_inputs}
    summary = RiskBounds(build_options(BoundInputs, inputs), build_options(Assumptions, inputs)).build_summary()
    defined_names = [name for name, value in summary["inputs"].items() if value is not None]
    return summary | {"sources": {name: sources.get(name, "assumed") for name in defined_names}}
