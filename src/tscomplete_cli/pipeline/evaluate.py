"""The `evaluate` pipeline: fills cells whose true values are known, and measures the error."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from tscomplete_cli import __version__
from tscomplete_cli.errors import InputError
from tscomplete_cli.evaluation.metrics import ErrorAccumulator, EvaluationRound
from tscomplete_cli.missing_data.gap_histogram import build_gap_histogram
from tscomplete_cli.missing_data.gaps import limit_removed_observations, sample_gap_mask, sample_holdout_mask
from tscomplete_cli.missing_data.observations import compute_standard_deviations
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.pipeline.complete import complete_table
from tscomplete_cli.pipeline.fill_selection import select_fills
from tscomplete_cli.pipeline.magnitude_limit import check_magnitude
from tscomplete_cli.pipeline.model_setup import build_imputation_config
from tscomplete_cli.pipeline.options import CompletionOptions, HoldoutOptions
from tscomplete_cli.pipeline.screening import Screening, screen_table
from tscomplete_cli.quality.cell_status import CellStatus, select_cells
from tscomplete_cli.quality.outliers import find_outliers
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.cell_locator import find_texts
from tscomplete_cli.tables.reader import read_table
from tscomplete_cli.tables.table import Table

HOLDOUT_FRACTION = 0.1
"""The fraction of observations held out per round. A larger one would overstate the error of the real run."""

# Errors in long gaps have high variance, so rounds repeat until they cover this many cells (a judgement).
_TARGET_CELL_COUNT = 2_000_000
_MAX_ROUNDS = 8
_UNTESTED_WARNING_FRACTION = 0.1

ProgressCallback = Callable[[float], None]


@dataclass(frozen=True)
class _Evaluator:
    table: Table
    screening: Screening
    options: CompletionOptions
    true_values: Floats
    errors: ErrorAccumulator

    def run_round(self, holdout_mask: Mask, progress: ProgressCallback | None) -> float:
        """Fill and score the table without `holdout_mask`, and return the period of the seasonal mean baseline."""
        training_table, screening = (
            self.table.mask_observations(holdout_mask),
            self.screening.hold_out_cells(holdout_mask),
        )
        imputation = complete_table(
            lambda keep: training_table, self.options, progress, intervals=True, screening=screening
        ).imputation
        assert imputation.lower is not None
        assert imputation.upper is not None
        grid = training_table.panel.grid
        period = max(imputation.trend.periods if imputation.trend else (), default=1)
        phase = (grid.local_step_index % period).astype(int)
        values, circular_periods = training_table.panel.values, imputation.constraints.get_circular_periods()
        self.errors.add_round(
            EvaluationRound(
                values, self.true_values, imputation.values, imputation.lower, imputation.upper, phase, circular_periods
            )
        )
        return period


def evaluate_table(
    table: Table, options: CompletionOptions, holdout_options: HoldoutOptions, progress: ProgressCallback | None = None
) -> dict[str, Any]:
    """Return the errors of `complete` with `options`. docs/checking.md lists the fields."""
    # Cells in absent rows are scored like other missing cells.
    options = replace(options, selection_options=replace(options.selection_options, add_rows=True))
    values = table.panel.values
    true_values = _read_true_values(table, options, holdout_options.truth) if holdout_options.truth else values
    check_magnitude(true_values, table.panel.names, "evaluate")
    screening = screen_table(table, options, build_imputation_config(table, options.model_options))
    missing_counts = build_gap_histogram(select_fills(table, screening, options).fill_mask).cell_counts
    evaluator = _Evaluator(table, screening, options, true_values, ErrorAccumulator(*values.shape))
    if holdout_options.truth:
        periods = [evaluator.run_round(np.zeros(values.shape, bool), progress)]
    else:
        periods = _run_holdout_rounds(evaluator, holdout_options.pattern, progress)
    if not evaluator.errors.cell_counts.any():
        raise InputError(
            f"{holdout_options.truth} has no observation in any gap that is filled; pass the complete table"
            if holdout_options.truth
            else "too few observations for a holdout; use a longer table, or --truth"
        )
    imitates_gaps = missing_counts.any() and not (holdout_options.truth or holdout_options.pattern)
    return {
        "version": __version__,
        "input": table.description,
        "hidden": "truth"
        if holdout_options.truth
        else holdout_options.pattern or ("own" if imitates_gaps else "mixed"),
        "rounds": len(periods),
        "level": options.output_options.level,
        "seasonal_period": max(periods, key=periods.count),
        **_summarize_errors(
            evaluator,
            missing_counts,
            evaluator.errors.compute_raking_weights(missing_counts) if imitates_gaps else np.ones(missing_counts.shape),
        ),
        "warnings": [
            *table.warnings,
            *(_describe_untested_gaps(evaluator.errors, missing_counts) if imitates_gaps else ()),
        ],
    }


def _read_true_values(table: Table, options: CompletionOptions, path: Path) -> Floats:
    truth = align_values(table, read_table(path, options.read_options))
    np.copyto(truth, table.panel.values, where=~np.isnan(table.panel.values))
    return truth


def _run_holdout_rounds(evaluator: _Evaluator, pattern: str | None, progress: ProgressCallback | None) -> list[float]:
    values = evaluator.table.panel.values
    missing_mask = select_cells(evaluator.screening.status, CellStatus.MISSING)
    # Bad observations are not held out: they are unpredictable, and one would dominate the RMSE.
    inlier_mask = select_cells(evaluator.screening.status, CellStatus.OBSERVED)
    rng = np.random.default_rng(evaluator.options.model_options.seed)
    round_count = min(-(-_TARGET_CELL_COUNT // values.size), _MAX_ROUNDS)
    periods = []
    for round_index in range(round_count):
        if pattern:
            holdout_mask = sample_gap_mask(missing_mask.shape, pattern, HOLDOUT_FRACTION, rng)
        else:
            holdout_mask = sample_holdout_mask(missing_mask, HOLDOUT_FRACTION, rng)
        if (holdout_mask := limit_removed_observations(holdout_mask, inlier_mask)).any():
            periods.append(evaluator.run_round(holdout_mask, _scale_progress(progress, round_index, round_count)))
    return periods


def _scale_progress(progress: ProgressCallback | None, round_index: int, round_count: int) -> ProgressCallback | None:
    return None if progress is None else lambda fraction: progress((round_index + fraction) / round_count)


def _summarize_errors(evaluator: _Evaluator, missing_counts: Ints, weights: Floats) -> dict[str, Any]:
    errors = evaluator.errors
    excluded_mask = find_outliers(evaluator.true_values) | evaluator.screening.find_excluded_cells()
    deviations = compute_standard_deviations(evaluator.true_values, excluded_mask)
    is_varying = deviations > 0
    scales = np.where(is_varying, deviations, 1)
    # Every method fills a constant series exactly, so it is excluded from the pooled metrics.
    pooled_weights = weights * is_varying[:, None] if errors.cell_counts[is_varying].any() else weights
    by_length, by_series = (
        errors.compute_metrics(pooled_weights, scales, 0),
        errors.compute_metrics(weights, scales**0, 1),
    )
    cell_counts = (errors.cell_counts * (pooled_weights > 0)).sum(axis=0).astype(int)
    return {
        "cells": cell_counts.sum(),
        "methods": _select_metrics(errors.compute_metrics(pooled_weights, scales, None), ()),
        "by_length": [
            {
                "length": errors.length_bins[index],
                "missing": missing_counts[:, index].sum(),
                "cells": cell_counts[index],
                "methods": _select_metrics(by_length, index),
            }
            for index in np.flatnonzero(cell_counts)
        ],
        "series": [
            {
                "name": evaluator.table.panel.names[index],
                "spread": deviations[index],
                "missing": missing_counts[index].sum(),
                "cells": int(errors.cell_counts[index].sum()),
                "methods": _select_metrics(by_series, index),
            }
            for index in np.flatnonzero(errors.cell_counts.any(axis=1))
        ],
    }


def _describe_untested_gaps(errors: ErrorAccumulator, missing_counts: Ints) -> Iterator[str]:
    """Yield a warning if many missing cells are in gaps longer than any held-out gap."""
    longest_bin = np.flatnonzero(errors.cell_counts[:, :-1].any(axis=0)).max(initial=0)
    long_edges = missing_counts[:, -1][missing_counts[:, -1] > HOLDOUT_FRACTION * errors.step_count]
    fraction = (missing_counts[:, longest_bin + 1 : -1].sum() + long_edges.sum()) / missing_counts.sum()
    if fraction > _UNTESTED_WARNING_FRACTION:
        yield (
            f"{fraction:.0%} of the missing cells are in gaps longer than any that could be held out; "
            "the error there may be larger"
        )


def _select_metrics(metrics_by_method: dict[str, dict[str, Floats]], index: Any) -> dict[str, dict[str, float]]:
    return {
        method: {name: float(values[index]) for name, values in metrics.items()}
        for method, metrics in metrics_by_method.items()
    }


def align_values(table: Table, other: Table) -> Floats:
    """Return the observations of `other` on the series and steps of `table`, with NaN where it has none."""
    series = find_texts(arrays.from_strings(table.panel.names), arrays.from_strings(other.panel.names))
    target, source = table.alignment, other.alignment
    steps = np.searchsorted(source.timestamps[:-1], target.timestamps - target.interval / 2)
    is_matched = abs(source.timestamps[steps] - target.timestamps) < min(target.interval, source.interval) / 2
    if not (series >= 0).any() or not is_matched.any():
        raise InputError(f"the two tables have no {'time' if (series >= 0).any() else 'series'} in common")
    values, indices = np.full(table.panel.values.shape, np.nan), np.arange(len(series))
    # Each table may overlay its groups in its own way, so series with the same two offsets share a mapping.
    target_offsets = target.get_group_offsets(indices // len(table.catalog.columns))
    source_offsets = source.get_group_offsets(series // len(other.catalog.columns))
    offset_pairs = np.column_stack(np.broadcast_arrays(indices, target_offsets, source_offsets))[series >= 0]
    for (target_offset, source_offset), pairs in groupby(offset_pairs.tolist(), itemgetter(1, 2)):
        target_series, timeline_steps = [pair[0] for pair in pairs], np.arange(values.shape[1]) + target_offset
        source_steps = steps.take(timeline_steps, mode="clip") - source_offset
        is_shared = is_matched.take(timeline_steps, mode="clip") & (source_steps >= 0)
        is_shared &= source_steps < other.panel.values.shape[1]
        source_values = other.panel.values[np.ix_(series[target_series], source_steps[is_shared])]
        values[np.ix_(target_series, is_shared)] = source_values
    return values
