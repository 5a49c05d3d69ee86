"""Reads a whole table: infers its schema, parses its rows, and aligns them to a grid."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints, Mask, Panel
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.tables.cell_locator import CellLocator
from tscomplete_cli.tables.description import describe_table
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.parsed_table import ParsedTable, read_batch
from tscomplete_cli.tables.previous_fills import find_previous_fills, find_superseded_rows
from tscomplete_cli.tables.schema.cell_validation import CellValidator
from tscomplete_cli.tables.schema.inference import infer_schema
from tscomplete_cli.tables.schema.quality_columns import describe_unused_columns
from tscomplete_cli.tables.sources.arrow_table import ArrowTable
from tscomplete_cli.tables.sources.byte_stream import load_source
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.time_index.grid_alignment import align_to_grid
from tscomplete_cli.tables.time_index.row_index import RowIndex, merge_shared_steps
from tscomplete_cli.tables.time_index.time_zones import apply_time_zone
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows
from tscomplete_cli.tables.writers.precision import infer_decimals


def read_table(source: Path | None, options: ReadOptions, *, lenient: bool = False, keep: Path | None = None) -> Table:
    """Read a file, or standard input if `source` is None. See `align_table` for the keywords."""
    data, bad_rows = load_source(source, options.encoding), BadRowHandler(options.bad_rows == "skip")
    raw = CsvTable.from_bytes(data, options, bad_rows) if isinstance(data, bytes) else ArrowTable.from_parquet(data)
    return align_table(read_batch(raw, infer_schema(raw, options)), bad_rows, options.step, keep, lenient=lenient)


def read_arrow_table(table: pa.Table, options: ReadOptions, *, keep: Path | None = None) -> Table:
    raw_table = ArrowTable.from_loader(lambda: table)
    parsed_table = read_batch(raw_table, infer_schema(raw_table, options))
    return align_table(parsed_table, BadRowHandler(options.bad_rows == "skip"), options.step, keep, lenient=False)


def align_table(
    parsed: ParsedTable, bad_rows: BadRowHandler, step: str | None = None, keep: Path | None = None, *, lenient: bool
) -> Table:
    """Validate the series and build their panel, on a grid of `step` or of the inferred sampling interval.

    A cell is missing if it holds a fill that the log `keep` lists, or if it is invalid and `lenient` is set.
    To avoid a copy, this takes ownership of the arrays of `parsed.numbers` and modifies them.
    """
    raw_table, catalog, numbers = parsed.raw_table, parsed.catalog, parsed.numbers
    validator = CellValidator(parsed, lenient=lenient)
    bad_row_mask = validator.validate_cells(bad_rows)
    has_observation = _find_observed_rows(numbers.values)
    if not has_observation.any():
        raise InputError("the table has no observations: every cell of its series is a gap")
    time_column = apply_time_zone(parsed.time_column, parsed.schema.time_zone, catalog.group_keys.group_index)
    rows = TimestampedRows(raw_table, time_column, catalog, has_observation, numbers.values)
    alignment = align_to_grid(rows, step if time_column.columns else None, len(catalog.names), bad_rows)
    row_index = RowIndex.from_alignment(rows, alignment, bad_row_mask)
    previous_fills = None
    superseded_rows: Ints = np.arange(0)
    if keep is not None and keep.exists():
        locator = CellLocator(catalog, time_column, alignment, row_index)
        previous_fills = find_previous_fills(keep, locator, raw_table, numbers.values)
        numbers.mark_missing(slice(None), previous_fills.held_mask)
        rows = replace(rows, has_observation=_find_observed_rows(numbers.values))
        steps = np.where(bad_row_mask, -1, alignment.step_index[time_column.timestamp_index])
        superseded_rows = find_superseded_rows(previous_fills, rows.group_index, steps, rows.has_observation)
        bad_row_mask[superseded_rows] = True
        row_index = RowIndex.from_alignment(rows, alignment, bad_row_mask)
    quality_warnings = list(describe_unused_columns(raw_table, parsed.schema, numbers.values))
    # The mean of the rows in a step would hide a sentinel value from detection on the panel.
    sentinel_mask = validator.find_sentinel_cells() if row_index.find_rows_sharing_steps().size else None
    raw_table.source_table.release_memory()
    values = row_index.gather_to_panel(numbers.values, np.nan)
    decimals = infer_decimals(values)
    averaged_count = merge_shared_steps(values, row_index, rows, alignment, None if step else bad_rows)
    warnings = [*raw_table.warnings, *catalog.collect_warnings(), *bad_rows.collect_warnings(), *alignment.warnings]
    if averaged_count and not step:
        warnings.append(f"{averaged_count:,} of the rows share a step with another; the fit uses their mean")
    return Table(
        catalog,
        time_column,
        alignment,
        row_index,
        panel=Panel(values, catalog.names, alignment.grid),
        schema=parsed.schema,
        raw_table=raw_table,
        observations=values,
        missing_mask=numbers.missing_mask,
        keep_mask=row_index.gather_marks(parsed.keep_mask),
        invalid_mask=row_index.gather_marks(parsed.invalid_mask),
        sentinel_mask=row_index.gather_marks(sentinel_mask),
        censoring=row_index.gather_marks(numbers.censoring),
        decimal_comma_mask=numbers.decimal_comma_mask,
        decimals=decimals,
        previous_fills=previous_fills,
        superseded_rows=superseded_rows,
        description=describe_table(parsed, time_column, alignment, row_index, bad_rows.skipped_count, averaged_count),
        warnings=warnings + quality_warnings,
    )


def _find_observed_rows(values: Floats) -> Mask:
    has_observation = np.zeros(values.shape[1], bool)
    for fields in iter_blocks(*values.shape):
        has_observation |= ~np.isnan(values[fields]).all(axis=0)
    return has_observation
