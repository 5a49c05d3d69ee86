"""Checks and reserves the output paths of a run, before any input is read. This module does not import NumPy."""

import os
import stat
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

lazy from matplotlib.figure import Figure

from tscomplete_cli import plots
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.files.transaction import OutputTransaction, check_writable, is_stream, open_transaction
from tscomplete_cli.options import STANDARD_OUTPUT
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.tables.file_formats import get_input_log_path

FACTOR_FILE_NAMES = ("U.csv", "V.csv")

STDIN_DESCRIPTOR, STDOUT_DESCRIPTOR = 0, 1
# An output may replace only the input that it is a newer version of.
_REPLACEABLE_INPUT_BY_OUTPUT = {"the output": "the input", "--fills": "--keep"}


def open_outputs(options: CompletionOptions, *inputs: Path | int | None) -> AbstractContextManager[OutputTransaction]:
    """Open the transaction for the output files of `options`, which derive from `inputs` and --keep."""
    output_options = options.output_options
    paths = [output_options.report, output_options.fills, output_options.plot]
    paths = [output_options.output, *(path for path in paths if path != STANDARD_OUTPUT)]
    paths.append(get_input_log_destination(options))
    if output_options.factors:
        paths += [output_options.factors, *(output_options.factors / name for name in FACTOR_FILE_NAMES)]
    return open_transaction(paths, [*inputs, options.selection_options.keep])


def get_input_log_destination(options: CompletionOptions) -> Path | None:
    """Return where an incremental run lists the fills of its input, or None for another run."""
    fills = options.output_options.fills
    if options.selection_options.keep is None or fills is None or fills == STANDARD_OUTPUT or is_stream(fills):
        return None
    return get_input_log_path(fills)


def open_command_outputs(
    options: CompletionOptions, source: Path | None, *other_inputs: Path | None
) -> AbstractContextManager[OutputTransaction]:
    """Check the paths of a command that reads `source`, or standard input if None, and open its transaction."""
    input_file, output = source or STDIN_DESCRIPTOR, options.output_options.output
    check_writable(output)
    check_output_paths(options, {"the input": input_file, "the output": output or STDOUT_DESCRIPTOR})
    return open_outputs(options, input_file, *other_inputs)


def stage_figure(figure: Figure, path: Path, outputs: OutputTransaction) -> None:
    with outputs.open_atomic_writer(path) as sink:
        plots.save_figure(figure, sink, path)


def check_output_paths(options: CompletionOptions, tables: Mapping[str, Path | int]) -> None:
    """Reject a file that cannot be written, or that has two roles."""
    output_options = options.output_options
    if output_options.plot:
        plots.validate_plot_path(output_options.plot)
    written_paths = {"--report": output_options.report, "--fills": output_options.fills, "--plot": output_options.plot}
    if directory := output_options.factors:
        _check_factors_directory(directory)
        written_paths["--factors"] = directory
        written_paths |= {f"{name} of --factors": directory / name for name in FACTOR_FILE_NAMES if directory.is_dir()}
    read_paths = {"--keep": options.selection_options.keep, "--basis": options.model_options.basis_file}
    check_distinct_files({**read_paths, **tables, **written_paths})
    for path in written_paths.values():
        if path not in (STANDARD_OUTPUT, directory):
            check_writable(path)


def check_distinct_files(files_by_role: Mapping[str, Path | int | None]) -> None:
    """Reject a file that has two roles in `files_by_role`, which lists inputs first. An int is a descriptor."""
    roles: dict[Hashable, str] = {}
    for role, file in files_by_role.items():
        if file is None or (identity := _get_file_identity(file)) is None:
            continue
        if identity in roles and roles[identity] != _REPLACEABLE_INPUT_BY_OUTPUT.get(role):
            raise UsageError(f"{role} and {roles[identity]} are the same file; change one of them")
        roles[identity] = role


def _check_factors_directory(directory: Path) -> None:
    if not directory.exists():
        check_writable(directory)
    elif not directory.is_dir():
        raise InputError(f"--factors must be a directory, but {directory} is a file")


def _get_file_identity(file: Path | int) -> Hashable:
    """Return a key that is equal for all names of one file, or None for a shareable one such as a terminal."""
    try:
        status = os.stat(STDOUT_DESCRIPTOR if file == STANDARD_OUTPUT else file)
    except OSError:
        return None if isinstance(file, int) else os.path.realpath(file)
    return None if stat.S_ISCHR(status.st_mode) else (status.st_dev, status.st_ino)
