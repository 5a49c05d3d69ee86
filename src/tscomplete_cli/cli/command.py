"""The definition of a subcommand, and the options that only the command line has."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from tscomplete_cli.errors import UsageError
from tscomplete_cli.options import BOOLEAN, HelpGroup, Option

JSON_OPTION = {"json": Option(HelpGroup.WRITING, "", BOOLEAN, "Print JSON instead of text.")}
QUIET_OPTION = {"quiet": Option(HelpGroup.WRITING, "", BOOLEAN, "Print only warnings and errors.", short_flag="-q")}


@dataclass(frozen=True)
class Command:
    run: Callable[[Mapping[str, Any]], None]
    """Receives the values on the command line by option name, and INPUT as "input". Its docstring is the help."""
    options: Mapping[str, Option]
    examples: tuple[str, ...]
    takes_input: bool = True


def prepare_input(values: Mapping[str, Any]) -> Path | None:
    """Prepare to read the input table, and return its path, or None for standard input."""
    if "input" not in values and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no input table; name a file, or pipe one to standard input")
    # Arrow's CSV reader aborts the process if its signal-handling thread cannot start.
    pa.enable_signal_handlers(False)
    return None if values.get("input", "-") == "-" else Path(values["input"])
