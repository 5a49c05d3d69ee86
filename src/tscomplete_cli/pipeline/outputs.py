"""Writes the output files of `complete`."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError, LimitExceeded, escape_unprintable
from tscomplete_cli.files.transaction import OutputTransaction
from tscomplete_cli.options import STANDARD_OUTPUT
from tscomplete_cli.pipeline.complete import CompletionResult
from tscomplete_cli.pipeline.diagnostics import list_exceeded_limits
from tscomplete_cli.pipeline.fill_log import build_input_log
from tscomplete_cli.pipeline.output_validation import FACTOR_FILE_NAMES, get_input_log_destination, stage_figure
from tscomplete_cli.pipeline.report import build_report
from tscomplete_cli.pipeline.strict_json import to_json
from tscomplete_cli.tables.arrays import from_strings, to_arrow
from tscomplete_cli.tables.file_formats import resolve_output_format
from tscomplete_cli.tables.generated_tables import write_generated_table
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import write_changed_table
lazy from tscomplete_cli.plots.fills import draw_fills


def enforce_limits(result: CompletionResult, outputs: OutputTransaction) -> None:
    """If a limit is exceeded, write only the report and raise LimitExceeded."""
    if exceeded := list_exceeded_limits(result):
        _stage_report(result, outputs)
        outputs.commit()
        raise LimitExceeded("; ".join([*exceeded, "the table was not written"]))


def write_table(result: CompletionResult, outputs: OutputTransaction) -> None:
    """Stage the table and the other files, and commit them with the table last.

    In this order a full disk changes nothing, and no table holds a fill that its --fills file does not list.
    """
    output_options, start_time = result.options.output_options, perf_counter()
    try:
        with outputs.open_atomic_writer(output_options.output, is_table=True) as sink:
            write_changed_table(build_table_changes(result), sink, result.output_format)
    except BrokenPipeError:
        # The table's reader, such as `head`, has closed the pipe. The files are still written.
        stage_auxiliary_files(result, outputs)
        outputs.commit()
        raise
    stage_seconds = result.stage_seconds | {"write": perf_counter() - start_time}
    stage_auxiliary_files(replace(result, stage_seconds=stage_seconds), outputs)
    outputs.commit()


def stage_auxiliary_files(result: CompletionResult, outputs: OutputTransaction) -> None:
    """Stage every file but the table, in the order of their renames."""
    output_options = result.options.output_options
    if output_options.factors:
        _stage_factors(result, output_options.factors, outputs)
    if output_options.plot:
        panel, imputation = result.table.panel, result.imputation
        arrays = panel.values, imputation.values, imputation.lower, imputation.upper
        figure = draw_fills(panel.names, result.table.time_axis, *arrays, originals=result.screening.observations)
        stage_figure(figure, output_options.plot, outputs)
    _stage_report(result, outputs)
    if output_options.fills:
        _stage_input_log(result, output_options.fills, outputs)
        _stage_table(result.fill_log, output_options.fills, resolve_output_format(output_options.fills), outputs)


def build_table_changes(result: CompletionResult) -> TableChanges:
    return TableChanges(
        result.table,
        result.imputation.values,
        result.number_format,
        result.selection.insertion_mask,
        flags=result.options.output_options.flags,
        replace_observations=result.options.model_options.denoise,
        replace_mask=result.screening.replace_mask,
    )


def _get_file_path(path: Path) -> Path | None:
    """Return None for standard output, as a transaction expects."""
    return None if path == STANDARD_OUTPUT else path


def _stage_table(table: pa.Table, path: Path, format: str | None, outputs: OutputTransaction) -> None:
    with outputs.open_atomic_writer(_get_file_path(path)) as sink:
        write_generated_table(table, sink, format)


def _stage_input_log(result: CompletionResult, fills_path: Path, outputs: OutputTransaction) -> None:
    """List the fills that the input holds, before the new log replaces the old one."""
    if (path := get_input_log_destination(result.options)) is None:
        return
    if (log := build_input_log(result.table)) is None:
        outputs.stage_deletion(path)
    else:
        _stage_table(log.to_arrow(result.table.locator), path, resolve_output_format(fills_path), outputs)


def _stage_report(result: CompletionResult, outputs: OutputTransaction) -> None:
    if path := result.options.output_options.report:
        with outputs.open_atomic_writer(_get_file_path(path)) as sink:
            sink.write(to_json(build_report(result)).encode())


def _stage_factors(result: CompletionResult, directory: Path, outputs: OutputTransaction) -> None:
    """Stage U, with a row per modeled series, and V, with a row per basis function."""
    trend = result.imputation.trend
    if trend is None:
        raise InputError("no series has enough observations for a trend, so --factors cannot be written")
    loadings, profiles = trend.exported_factors
    names = [
        escape_unprintable(result.table.panel.names[index]) for index in np.flatnonzero(result.imputation.modeled_mask)
    ]
    u_labels = {"series": from_strings(names).cast(pa.string()), "level": to_arrow(trend.intercepts)}
    v_labels = {"function": to_arrow(np.arange(profiles.shape[1]))}
    outputs.create_directory(directory)
    for name, labels, factors in zip(FACTOR_FILE_NAMES, (u_labels, v_labels), (loadings.T, profiles), strict=True):
        columns = {f"factor_{number}": to_arrow(factor) for number, factor in enumerate(factors, 1)}
        table = pa.Table.from_arrays([*labels.values(), *columns.values()], [*labels, *columns])
        _stage_table(table, directory / name, "csv", outputs)
