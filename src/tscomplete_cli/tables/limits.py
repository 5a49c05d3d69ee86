"""Size limits on the input, which docs/files.md lists. Except for MAX_BYTES, the values are judgements."""

from tscomplete_cli.errors import InputError

MAX_BYTES = 2_000_000_000
"""Applies to text, and to any piped or gzipped input. Byte offsets then fit an int32."""
MAX_COMPRESSION_RATIO = 500
"""Applies to gzip. Numeric tables compress by a factor of 3 to 50, and one repeated byte by 1,000."""
MAX_LINE_BYTES = 64 << 20
MAX_LINES = 100_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000
"""Applies both to the file and to the panel of shape (series_count, step_count)."""
MAX_STEPS_PER_ROW = 1000
"""The maximum ratio of panel size to file size, for a panel of more than a million cells."""


def check_line_length(byte_count: int) -> None:
    if byte_count > MAX_LINE_BYTES:
        raise InputError(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")


def check_line_count(count: int) -> None:
    if count > MAX_LINES:
        raise InputError(f"the text is over the limit of {MAX_LINES:,} lines; use Parquet")


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"the table is over the limit of {MAX_COLUMNS:,} columns")


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"the table is over the limit of {MAX_CELLS:,} cells; split it")
