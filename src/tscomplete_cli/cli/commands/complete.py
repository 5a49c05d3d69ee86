"""`tscomplete complete`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tscomplete_cli.cli.command import QUIET_OPTION, Command, prepare_input
from tscomplete_cli.cli.console import print_status, print_warnings, show_progress
from tscomplete_cli.options import get_options
from tscomplete_cli.pipeline.options import COMPLETION_OPTION_CLASSES, CompletionOptions
from tscomplete_cli.pipeline.output_validation import open_command_outputs
from tscomplete_cli.tables.file_formats import select_table_format
lazy from tscomplete_cli.pipeline.complete import complete_table
lazy from tscomplete_cli.pipeline.diagnostics import collect_warnings
lazy from tscomplete_cli.pipeline.outputs import enforce_limits, write_table
lazy from tscomplete_cli.pipeline.report import format_summary
lazy from tscomplete_cli.tables.reader import read_table


def run_complete(values: Mapping[str, Any]) -> None:
    """Fill the gaps and write the table.

    INPUT is CSV, TSV or Parquet, plain or gzipped. If it is omitted or -, standard input is read.
    Only the gaps change, and no option is required.
    """
    options, source, quiet = CompletionOptions.from_flags(values), prepare_input(values), "quiet" in values
    output_format = select_table_format(source, options.output_options.output, options.output_options.format)
    with open_command_outputs(options, source) as outputs:
        with show_progress("Filling", quiet=quiet) as progress:
            read = partial(read_table, source, options.read_options)
            result = complete_table(read, options, progress, output_format=output_format)
        enforce_limits(result, outputs)
        write_table(result, outputs)
    print_warnings(collect_warnings(result))
    if not quiet:
        print_status(format_summary(result))


COMMAND = Command(
    run_complete,
    options=get_options(*COMPLETION_OPTION_CLASSES) | QUIET_OPTION,
    examples=(
        "tscomplete complete sensors.csv -o filled.csv",
        "cat sensors.csv | tscomplete complete --period 1d --report run.json",
        "tscomplete complete sensors.csv --max-gap 6h --fills fills.csv -o filled.csv",
    ),
)
