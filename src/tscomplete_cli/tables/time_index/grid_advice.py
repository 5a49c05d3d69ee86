"""The `--step` and `--id` values that error messages suggest. The thresholds are judgements."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tscomplete_cli.durations import format_duration
from tscomplete_cli.panel import Mask
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_SECOND
from tscomplete_cli.tables.limits import MAX_CELLS, MAX_STEPS_PER_ROW
from tscomplete_cli.tables.sources.raw_table import select_outer_columns
from tscomplete_cli.tables.time_index.sampling_grid import COMMON_INTERVALS
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows

_MAX_CELLS_PER_INPUT_CELL, _AFFORDABLE_CELLS = 4, 50_000
"""A suggested step gives the series at most this multiple of the table's cells, or else this many cells."""
_PANEL_SIZE_MARGIN = 4
"""The maximum ratio of the panel's length to the longest lifetime of a group, after groups are overlaid."""


def suggest_step(rows: TimestampedRows, valid_mask: Mask) -> str:
    """Return a round `--step` that is about the median spacing, or longer if the panel would be too costly."""
    times, (field_count, row_count) = rows.time_column.timestamps, rows.values.shape
    time_indices = np.flatnonzero(valid_mask)
    time_indices = time_indices[np.argsort(times[time_indices])]
    ranks = np.full(len(times), -1)
    ranks[time_indices] = np.arange(len(time_indices))
    firsts, lasts = rows.measure_lifetimes(ranks)
    lifetimes = (times[time_indices[lasts]] - times[time_indices[firsts]])[lasts >= 0]
    affordable_steps = max(_MAX_CELLS_PER_INPUT_CELL * row_count, _AFFORDABLE_CELLS / field_count)
    allowed_steps = min(MAX_STEPS_PER_ROW * row_count, MAX_CELLS / field_count) / _PANEL_SIZE_MARGIN
    minimum = max(
        0.9 * rows.measure_median_spacing(valid_mask),
        lifetimes.sum() / affordable_steps,
        lifetimes.max() * len(lifetimes) / max(allowed_steps, affordable_steps),
    )
    round_numbers = (digit * 10 ** np.floor(np.log10(minimum)) for digit in (1, 2, 5, 10))
    common_intervals = COMMON_INTERVALS if rows.time_column.is_datetime else ()
    interval = next(value for value in (*common_intervals, *round_numbers) if minimum <= value <= 10 * minimum)
    return format_interval(interval, is_datetime=rows.time_column.is_datetime)


def format_interval(interval: float, *, is_datetime: bool) -> str:
    return format_duration(interval / MICROSECONDS_PER_SECOND) if is_datetime else f"{interval:.6g}"


def iter_id_candidates(rows: TimestampedRows, max_group_count: float) -> Iterator[tuple[str, TimestampedRows]]:
    """Yield the `--id` flags for one more id column, and the rows in their groups, in order of fewest groups."""
    raw_table, keys = rows.raw_table, rows.catalog.group_keys
    # One column must remain to hold the values.
    excluded = {*rows.time_column.columns, *(rows.catalog.columns.tolist() if len(rows.values) == 1 else ())}
    candidates = []
    for column in [] if raw_table.is_transposed else select_outer_columns(list(range(len(raw_table.column_names)))):
        if column not in excluded and not pa.types.is_nested(raw_table.get_column(column).type):
            group_count = keys.split_by_column(raw_table, column).group_count
            if keys.group_count < group_count <= max_group_count:
                candidates.append((group_count, column))
    for _, column in sorted(candidates):
        split = keys.split_by_column(raw_table, column)
        flags = " ".join(f"--id {shlex.quote(raw_table.column_names[index])}" for index in split.columns)
        yield flags, replace(rows, catalog=replace(rows.catalog, group_keys=split))
