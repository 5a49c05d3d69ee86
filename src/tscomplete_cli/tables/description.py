"""Describes how a table was read, for the report, `inspect` and the summary line."""

from typing import Any

from tscomplete_cli.tables.parsed_table import ParsedTable
from tscomplete_cli.tables.time_index.grid_alignment import GridAlignment
from tscomplete_cli.tables.time_index.row_index import RowIndex
from tscomplete_cli.tables.time_index.timestamps import TimeColumn

_MAX_LISTED_NAMES = 3


def describe_table(
    parsed: ParsedTable, times: TimeColumn, alignment: GridAlignment, row_index: RowIndex, skipped: int, averaged: int
) -> dict[str, Any]:
    """Return the `input` object of the JSON report. `skipped` and `averaged` are row counts."""
    schema, source = parsed.schema, parsed.raw_table.source_table
    has_row = row_index.primary_rows != -1
    spans = has_row.shape[1] - has_row.argmax(axis=1) - has_row[:, ::-1].argmax(axis=1)
    absent_counts = (spans - has_row.sum(axis=1))[has_row.any(axis=1)]
    description = {
        **source.describe_format(),
        "shape": schema.shape,
        "rows": source.row_count,
        "series": len(parsed.catalog.names),
        "steps": len(alignment.timestamps),
        "time_columns": list(schema.time_columns),
        "time_style": schema.time_format.name,
        "time_zone": times.time_zone,
        "step": alignment.describe_step(),
        "closed_hours": alignment.grid.open_hours_fraction * alignment.grid.open_days_fraction < 1,
        "id_columns": list(schema.id_columns),
        "other_columns": dict(schema.other_column_roles),
        "decimal_mark": "," if parsed.numbers.decimal_comma_mask.any() else ".",
        "absent_rows": 0 if parsed.raw_table.is_transposed else int(absent_counts.sum()),
        "skipped_rows": skipped,
        "averaged_rows": averaged,
    }
    if parsed.symbol_counts:
        description["missing_symbols"] = dict(parsed.symbol_counts.most_common())
    return description | {"summary": _format_summary(description)}


def _format_summary(description: dict[str, Any]) -> str:
    times, ids = (" + ".join(f"'{name}'" for name in description[key]) for key in ("time_columns", "id_columns"))
    if description["shape"] == "series in rows":
        parts = [f"series in rows, step {description['step']}"]
    elif times:
        style = description["time_style"]
        field_order = f" ({style})" if style in ("day first", "month first") else ""
        parts = [f"time {times}{field_order}, step {description['step']}"]
    else:
        parts = ["no time column, so rows are equal steps"]
    if ids:
        parts.append(f"id {ids}")
    if others := [f"'{name}' ({role})" for name, role in description["other_columns"].items() if role != "blank"]:
        parts.append(f"left alone {_join_first_items(others)}")
    if symbols := [f"'{symbol}' ({count:,})" for symbol, count in description.get("missing_symbols", {}).items()]:
        parts.append(f"{_join_first_items(symbols)} read as missing")
    return ", ".join(parts)


def _join_first_items(items: list[str]) -> str:
    suffix = f" and {len(items) - _MAX_LISTED_NAMES} more" if len(items) > _MAX_LISTED_NAMES else ""
    return ", ".join(items[:_MAX_LISTED_NAMES]) + suffix
