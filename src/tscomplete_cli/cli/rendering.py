"""Text tables on standard output. Import this module lazily, because it imports Rich."""

import math
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from tscomplete_cli.labels import shorten_labels

MAX_LISTED_SERIES = 20

_NAME_WIDTH = 20  # The width that remains of 80 columns after the numbers.
_FIXED_POINT_DECIMALS = range(-3, 6)  # Outside this range, scientific notation is shorter.


class PlainConsole(Console):
    """Standard output, with no markup in the text."""

    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # The default exits with status 1.


def build_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Return a table of shortened names in the first column, and right-aligned numbers in the others."""
    table = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 2, 0, 0))
    table.add_column(header[0], overflow="fold")
    for title in header[1:]:
        table.add_column(title, justify="right", no_wrap=True)
    rows = list(rows)
    for name, row in zip(shorten_labels([row[0] for row in rows], _NAME_WIDTH), rows, strict=True):
        table.add_row(name, *row[1:])
    return table


def format_number(number: float, reference: float) -> str:
    """Format `number` with the decimals that give `reference` three significant digits."""
    decimals = 2 - math.floor(math.log10(reference)) if reference else 2
    return f"{number:z.{max(decimals, 0)}f}" if decimals in _FIXED_POINT_DECIMALS else f"{number:.2g}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_omitted_count(console: Console, series_count: int) -> None:
    if series_count > MAX_LISTED_SERIES:
        console.print(f"and {series_count - MAX_LISTED_SERIES:,} more series; --json lists them all")
