"""The process: standard streams, signals and exit codes."""

import gc
import io
import os
import signal
import sys
from types import FrameType
from typing import BinaryIO, NoReturn, cast

# Lazy, so that the signal handlers are installed before these slow imports run.
lazy import typer

from tscomplete_cli.cli.console import print_error
from tscomplete_cli.errors import TscompleteError
from tscomplete_cli.files.standard_output import StandardOutputWriter
from tscomplete_cli.memory_limits import OUT_OF_MEMORY_HINT, configure_allocator
lazy from tscomplete_cli.cli.app import run_command

# Importing NumPy and Arrow allocates many objects and no garbage, so frequent collections only cost time.
_ALLOCATIONS_PER_COLLECTION = 200_000
# Arrow has no exception type for this failure, and its readers need at least one thread.
_ARROW_THREAD_FAILURE = "Failed to launch worker thread"
_STDERR_DESCRIPTOR = 2


class _SignalReceived(BaseException):
    """Unwinds the stack after a signal, so that temporary files are removed."""


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit the process."""
    # The model runs its own threads, and BLAS threads would compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow allocates with mimalloc, but its unused jemalloc starts a thread, and warns if it fails.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    _configure_standard_streams()
    configure_allocator()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        # A signal that the parent ignores, as nohup does, stays ignored.
        if number and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _handle_signal)
    try:
        exit_code = _run_and_report_errors(sys.argv[1:])
    except _SignalReceived as received:
        _exit_with_signal(*received.args)
    # Every file is closed, and interpreter shutdown would add a tenth to the time of a small job.
    os._exit(exit_code)


def _configure_standard_streams() -> None:
    """Make every failed write to standard output raise, and reserve closed standard descriptors."""
    # An output file that received descriptor 1 or 2 would also receive the messages of libraries.
    # The placeholder is a directory, since a write to it fails even through /dev/stdout.
    if os.name == "posix":
        descriptor = 0
        while descriptor <= _STDERR_DESCRIPTOR:
            descriptor = os.open("/dev", os.O_RDONLY)
        os.close(descriptor)
    stdout = sys.stdout
    sys.stdout = io.TextIOWrapper(
        cast(BinaryIO, StandardOutputWriter(stdout)),
        encoding=stdout.encoding if stdout else "utf-8",
        errors=stdout.errors if stdout else None,
        write_through=True,
    )


def _run_and_report_errors(args: list[str]) -> int:
    """Run a command and return its exit code. An expected failure is printed as one line."""
    try:
        run_command(args)
    except Exception as error:
        if (message := _describe_error(error)) is None:
            raise
        print_error(message)
        return getattr(error, "exit_code", 1)
    return 0


def _describe_error(error: Exception) -> str | None:
    """Return the message for an expected `error`, or None for a bug."""
    match error:
        case _ if _ARROW_THREAD_FAILURE in str(error):
            return "cannot start a thread to read the table; raise the limit on processes or memory"
        case TscompleteError():
            return str(error)
        case typer.TyperException():
            return error.format_message()
        case OSError():
            return (f"{error.filename}: " if error.filename else "") + str(error.strerror or error)
        case MemoryError():
            return f"out of memory; {OUT_OF_MEMORY_HINT}"
    return None


def _handle_signal(number: int, _frame: FrameType | None) -> None:
    # A second signal terminates the process without waiting for the cleanup.
    signal.signal(number, signal.SIG_DFL)
    raise _SignalReceived(number)


def _exit_with_signal(number: int) -> NoReturn:
    """Terminate by the signal itself, because a shell stops its enclosing loop only in that case."""
    print_error(f"stopped by {signal.Signals(number).name}")
    signal.raise_signal(number)
    os._exit(128 + number)
