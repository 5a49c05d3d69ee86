"""The `inspect` pipeline: describes the format, gaps and anomalies of a table, without filling it."""

from collections import defaultdict
from typing import Any

import numpy as np

from tscomplete_cli import __version__
from tscomplete_cli.missing_data.gap_histogram import GapHistogram, build_gap_histogram, list_length_bins
from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, count_by_series
from tscomplete_cli.model.constraints.inference import infer_constraints
from tscomplete_cli.model.constraints.panel_constraints import PanelConstraints
from tscomplete_cli.model.trend.basis_selection import detect_panel_periods
from tscomplete_cli.panel import Floats, Grid, Mask
from tscomplete_cli.pipeline.model_setup import build_imputation_config
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.screening import screen_table
from tscomplete_cli.quality.cell_status import BAD, UNSCHEDULED, CellStatus, StatusArray, select_cells
from tscomplete_cli.quality.sentinels import count_sentinels
from tscomplete_cli.tables.table import Table


@np.errstate(over="ignore", invalid="ignore")  # The range from -1e308 to 1e308 is infinite.
def inspect_table(table: Table, options: CompletionOptions) -> dict[str, Any]:
    """Return the description of `table`. docs/checking.md lists the fields."""
    values, grid = table.panel.values, table.panel.grid
    step_count = values.shape[1]
    config = build_imputation_config(table, options.model_options)
    screening = screen_table(table, options, config)
    missing_mask, excluded_mask = select_cells(screening.status, CellStatus.MISSING), screening.find_excluded_cells()
    inlier_values = np.where(excluded_mask, np.nan, values) if excluded_mask.any() else values
    constraints = infer_constraints(inlier_values, grid, config.constraints)
    histogram = build_gap_histogram(missing_mask)
    gap_counts, cell_counts = histogram.gap_counts.sum(axis=0), histogram.cell_counts.sum(axis=0)
    first, last = table.format_times(np.array([0, len(table.alignment.timestamps) - 1]))
    return {
        "version": __version__,
        "input": table.description,
        "steps": step_count,
        "first": first,
        "last": last,
        "cells": values.size,
        "missing": cell_counts.sum(),
        "absent": np.count_nonzero(table.absent_mask & missing_mask),
        "gaps": gap_counts.sum(),
        "empty_steps": np.count_nonzero(missing_mask.all(axis=0)),
        "by_length": [
            {"length": name, "gaps": gap_counts[index], "missing": cell_counts[index]}
            for index, name in enumerate(list_length_bins(step_count))
            if gap_counts[index]
        ],
        "periods": _describe_periods(
            inlier_values, count_by_series(~np.isnan(inlier_values)) >= MIN_OBSERVATIONS, grid
        ),
        "series": _describe_series(table, screening.status, constraints, histogram),
        "warnings": table.warnings,
    }


def _describe_periods(values: Floats, usable_mask: Mask, grid: Grid) -> list[dict[str, Any]]:
    if not usable_mask.any():
        return []
    periods = detect_panel_periods(values if usable_mask.all() else values[usable_mask], grid)
    return [{"steps": period, "length": grid.format_steps(period)} for period in periods]


def _describe_series(
    table: Table, status: StatusArray, constraints: PanelConstraints, histogram: GapHistogram
) -> list[dict[str, Any]]:
    values = table.panel.values
    sentinels = defaultdict(list)
    for series, value, count in count_sentinels(values, select_cells(status, CellStatus.SENTINEL)):
        sentinels[series].append({"value": value, "count": count})
    bad_observations = _list_bad_observations(table, status)
    missing_counts, gap_counts = histogram.cell_counts.sum(axis=1), histogram.gap_counts.sum(axis=1)
    observation_counts = count_by_series(~np.isnan(values))
    unscheduled_counts = {code.name.lower(): count_by_series(select_cells(status, code)) for code in UNSCHEDULED}
    minimums, maximums = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return [
        {
            "name": name,
            "readings": observation_counts[index],
            "missing": missing_counts[index],
            "unscheduled": {reason: counts[index] for reason, counts in unscheduled_counts.items() if counts[index]},
            "gaps": gap_counts[index],
            "longest_gap": histogram.max_lengths[index],
            "min": minimums[index],
            "max": maximums[index],
            "codes": sentinels[index],
            "wild": _summarize_observations(bad_observations[index], CellStatus.OUTLIER),
            "stuck": _summarize_observations(bad_observations[index], CellStatus.STUCK),
            "bad": bad_observations[index],
            "rules": constraints.describe_series(index),
        }
        for index, name in enumerate(table.panel.names)
    ]


def _list_bad_observations(table: Table, status: StatusArray) -> defaultdict[int, list[dict[str, Any]]]:
    """Return the time, value and reason of each bad observation, by series."""
    series, steps = cells = select_cells(status, *BAD).nonzero()
    times, observations = table.format_cell_times(series, steps) if series.size else [], defaultdict(list)
    values, codes = table.panel.values[cells].tolist(), status[cells].tolist()
    for index, time, value, code in zip(series.tolist(), times, values, codes, strict=True):
        observations[index].append({"time": time, "value": value, "reason": CellStatus(code).reason})
    return observations


def _summarize_observations(observations: list[dict[str, Any]], code: CellStatus) -> dict[str, Any] | None:
    """Return the count and the first of the `observations` with the status `code`, or None if there is none."""
    matches = [observation for observation in observations if observation["reason"] == code.reason]
    return {"count": len(matches), "time": matches[0]["time"], "value": matches[0]["value"]} if matches else None
