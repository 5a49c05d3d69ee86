"""Columns that describe the quality of the observations in their row, and the --invalid-if rules that use them."""

from collections.abc import Collection, Iterator

import numpy as np

from tscomplete_cli.errors import UsageError, escape_unprintable
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.column_names import FLAG_COLUMN_SUFFIX, is_flag_name
from tscomplete_cli.tables.formats.number_parsing import parse_plain_number
from tscomplete_cli.tables.options import build_unknown_name_error, split_column_prefix
from tscomplete_cli.tables.schema.table_schema import InvalidRule, TableSchema
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable


def parse_invalid_rule(text: str, column_names: Collection[str]) -> InvalidRule:
    """Parse `[SERIES:]COLUMN=VALUE`. Each part may itself contain a colon or an equals sign."""
    for start in (0, *(index + 1 for index, character in enumerate(text) if character == ":")):
        column, value = split_column_prefix(text[start:], column_names)
        if column is not None and column in column_names:
            return text[: start - 1] if start else None, column, value
    if "=" not in text:
        raise UsageError(f"--invalid-if must be [SERIES:]COLUMN=VALUE, such as status=fault, got {text!r}")
    raise build_unknown_name_error("column", text.partition("=")[0].rpartition(":")[2], column_names)


def find_matching_rows(raw_table: RawTable, column_name: str, value: str) -> Mask:
    """Return the rows in which a column holds `value`. A number matches by value, and other text ignoring case."""
    (column,) = raw_table.find_columns([column_name])
    texts, text_index = arrays.encode_dictionary(raw_table.get_column_texts(column, np.arange(raw_table.row_count)))
    token, number = escape_unprintable(value.strip()).casefold(), parse_plain_number(value)
    cells = (escape_unprintable(text.strip()) for text in strings.to_list(texts))
    is_match = np.array([cell.casefold() == token or parse_plain_number(cell) == number for cell in cells], bool)
    return np.asarray(is_match[text_index])


def describe_unused_columns(raw_table: RawTable, schema: TableSchema, values: Floats) -> Iterator[str]:
    """Yield a warning if a quality column varies and no rule uses it. `values` has shape (field_count, row_count)."""
    used_names = {column for _, column, _ in schema.invalid_rules}
    names = [
        name
        for name, role in schema.other_column_roles
        if role in ("flag", "label") and is_flag_name(name)
        if name not in used_names and not name.endswith(FLAG_COLUMN_SUFFIX)
    ]
    if not names or raw_table.is_transposed:
        return
    # A column that only says why a cell is empty is constant in the rows that have the usual number of observations.
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    rows = np.flatnonzero(counts >= max(np.median(counts), 1))
    varying_names = [
        name
        for name, column in zip(names, raw_table.find_columns(names), strict=True)
        if raw_table.column_types[column] != CellType.OTHER or raw_table.data_types[column] == "bool"
        if len(arrays.encode_dictionary(raw_table.get_column_texts(column, rows))[0]) > 1
    ]
    if varying_names:
        others = f" and {len(varying_names) - 1:,} more" * (len(varying_names) > 1)
        yield (
            f"the quality column '{varying_names[0]}'{others} went unused; --invalid-if [SERIES:]COLUMN=VALUE "
            "marks observations as invalid, and --exclude ignores a column"
        )
