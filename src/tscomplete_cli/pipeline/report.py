"""The one-line summary and the JSON report of a run. docs/report.md lists the fields."""

from typing import Any

import numpy as np

from tscomplete_cli import __version__
from tscomplete_cli.panel import Ints
from tscomplete_cli.pipeline.complete import CompletionResult
from tscomplete_cli.pipeline.diagnostics import collect_warnings, format_series_names, list_exceeded_limits
from tscomplete_cli.pipeline.fill_selection import UNFILLED_REASONS
from tscomplete_cli.quality.cell_status import BAD, CellStatus


def format_summary(result: CompletionResult) -> str:
    """Return one line with the filled and unfilled counts, the selected trend and the input format."""
    parts = (
        _describe_filled_cells(result),
        _describe_unfilled_cells(result),
        _describe_trend(result),
        result.table.description["summary"],
    )
    return "; ".join(filter(None, parts))


def _describe_filled_cells(result: CompletionResult) -> str:
    missing_count, series_count = result.selection.missing_counts.sum(), len(result.fill_counts)
    filled = f"filled {result.fill_counts.sum():,} of {missing_count:,} missing cells" if missing_count else "no gaps"
    replaced = ", ".join(f"{counts.sum():,} {reason}" for reason, counts in result.replaced_counts.items())
    parts = (
        f"{filled} in {series_count:,} series",
        replaced and f"including bad observations ({replaced})",
        result.reused_count and f"{result.reused_count:,} as before",
    )
    return ", ".join(str(part) for part in parts if part)


def _describe_unfilled_cells(result: CompletionResult) -> str:
    reasons = [
        f"{counts.sum():,} " + UNFILLED_REASONS[reason].format(series=format_series_names(result, counts > 0))
        for reason, counts in result.selection.unfilled_counts.items()
        if counts.any()
    ]
    return f"left {', '.join(reasons)}" if reasons else ""


def _describe_trend(result: CompletionResult) -> str:
    if (trend := result.imputation.trend) is None:
        return ""
    periods = " and ".join(map(result.table.panel.grid.format_steps, trend.periods))
    return f"rank {trend.rank}" + (f", period {periods}" if periods else "")


def build_report(result: CompletionResult) -> dict[str, Any]:
    imputation, selection = result.imputation, result.selection
    bad_counts = {code: result.screening.count_cells(code) for code in BAD}
    return {
        "version": __version__,
        **(imputation.trend.build_report() if imputation.trend else {"rank": None, "criterion": []}),
        "seed": result.options.model_options.seed,
        "level": None if imputation.lower is None else result.options.output_options.level,
        "input": result.table.description,
        "cells": {
            "total": selection.fill_mask.size,
            "missing": selection.missing_counts.sum(),
            "filled": result.fill_counts.sum(),
            "kept": result.reused_count,
            "bad": {code.reason: counts.sum() for code, counts in bad_counts.items()},
            "replaced": {code.reason: np.sum(result.replaced_counts.get(code.reason, 0)) for code in BAD},
            "left": {reason: counts.sum() for reason, counts in selection.unfilled_counts.items()},
        },
        "warnings": collect_warnings(result),
        "limits_exceeded": list_exceeded_limits(result),
        "seconds": {stage: round(seconds, 3) for stage, seconds in result.stage_seconds.items()},
        "series": [_build_series_report(result, index, bad_counts) for index in range(len(selection.missing_counts))],
    }


def _build_series_report(result: CompletionResult, index: int, bad_counts: dict[CellStatus, Ints]) -> dict[str, Any]:
    imputation, selection = result.imputation, result.selection
    return {
        "name": result.table.panel.names[index],
        "missing": selection.missing_counts[index],
        "filled": result.fill_counts[index],
        "left": {reason: counts[index] for reason, counts in selection.unfilled_counts.items() if counts[index]},
        "error": None if imputation.relative_rmse is None else imputation.relative_rmse[index],
        "rules": imputation.constraints.describe_series(index),
        "wild": bad_counts[CellStatus.OUTLIER][index],
        "stuck": bad_counts[CellStatus.STUCK][index],
        "bad": {code.reason: counts[index] for code, counts in bad_counts.items() if counts[index]},
        "replaced": {reason: counts[index] for reason, counts in result.replaced_counts.items() if counts[index]},
    }
