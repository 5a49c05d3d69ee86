"""Messages and progress on standard error, and JSON on standard output."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

lazy from rich.console import Console
lazy from rich.progress import Progress

from tscomplete_cli.errors import escape_unprintable
lazy from tscomplete_cli.pipeline.strict_json import to_json

_ANSI_RED, _ANSI_YELLOW = 31, 33


def print_status(message: str, *, prefix: str = "") -> None:
    # A closed or full standard error must not fail the job, nor redirect the message to standard output.
    if sys.stderr is not None:
        with suppress(OSError):
            print(prefix + escape_unprintable(message), file=sys.stderr, flush=True)


def print_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        print_status(message, prefix=_format_prefix("warning", _ANSI_YELLOW))


def print_error(message: str) -> None:
    print_status(message, prefix=_format_prefix("error", _ANSI_RED))


def print_json(document: object) -> None:
    sys.stdout.write(to_json(document))


@contextmanager
def show_progress(label: str, *, quiet: bool) -> Iterator[Callable[[float], None] | None]:
    """Yield a callback that takes the completed fraction, or None if `quiet` or not on a terminal."""
    if quiet or not _is_terminal():
        yield None
        return
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(label, total=1)
    try:
        # If the refresh thread cannot start, the bar is drawn once and the run continues.
        with suppress(RuntimeError):
            bar.start()
        yield lambda fraction: bar.update(task, completed=fraction)
    finally:
        bar.stop()


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _format_prefix(label: str, color: int) -> str:
    return f"\x1b[{color}m{label}:\x1b[0m " if _is_terminal() and not os.environ.get("NO_COLOR") else f"{label}: "
