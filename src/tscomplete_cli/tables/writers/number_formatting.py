"""The text format of each series' numbers, inferred from a few of its observations."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import digits
from tscomplete_cli.tables.formats.number_parsing import (
    CURRENCY_PATTERN,
    DIGITS_PATTERN,
    EXPONENT_PATTERN,
    THOUSANDS_SEPARATOR_PATTERN,
)
from tscomplete_cli.tables.generated_tables import quote_fields
from tscomplete_cli.tables.table import Table

_CELL_PATTERN = (
    rf'(?s)^(?P<prefix>[\s"]*)(?:[-+(]|−)?(?P<currency>{CURRENCY_PATTERN}|)[-(]?(?P<digits>{DIGITS_PATTERN})'
    rf"(?P<exponent>{EXPONENT_PATTERN}|)[-)]?(?P<suffix>.*)$"
)
_GROUPING_PATTERN = rf"^\d+(?P<separator>[{{1}}]|{THOUSANDS_SEPARATOR_PATTERN})\d"
_MAX_PADDED_DECIMALS = 12
_EXAMPLE_COUNT = 3
_NOT_A_NUMBER = 1 << 30


@dataclass(frozen=True)
class NumberFormat:
    """Each field has one entry per series."""

    prefixes: pa.Array
    """Spaces, a quote, a currency."""
    suffixes: pa.Array
    """A unit, a quote."""
    decimals: Ints
    value_decimals: Ints
    """`decimals` without the zeros that only pad the observations, and so add no precision to the fills."""
    mantissa_digits: Ints
    """The significant digits of scientific notation, or 0 for positional notation."""
    decimal_separators: Ints
    thousands_separators: pa.Array
    delimiter: str
    """A cell that contains it is quoted."""

    def format_values(self, values: Floats, series_indices: Ints) -> pa.Array:
        """Return the cells that hold exactly these values. NaN gives an empty cell."""
        is_empty = np.isnan(values)
        texts = digits.format_numbers(
            np.where(is_empty, 0, values),
            self.decimals[series_indices],
            self.mantissa_digits[series_indices],
            self.decimal_separators[series_indices],
        )
        distinct, separator_indices = arrays.encode_dictionary(self.thousands_separators)
        separators = distinct.to_pylist()
        for index, separator in enumerate(separators):
            if separator:
                grouped = digits.insert_thousands_separators(texts, separator)
                texts = arrays.select_where(separator_indices[series_indices] == index, grouped, texts)
        if ord(self.delimiter) in self.decimal_separators or self.delimiter.encode() in separators:
            is_unquoted = ~strings.match_pattern(self.prefixes, '"')[series_indices]
            texts = arrays.select_where(is_unquoted, quote_fields(texts, self.delimiter), texts)
        if strings.get_lengths(self.prefixes).any() or strings.get_lengths(self.suffixes).any():
            prefixes = arrays.take_elements(self.prefixes, series_indices)
            texts = strings.join_texts(prefixes, texts, arrays.take_elements(self.suffixes, series_indices))
        return arrays.select_where(is_empty, strings.to_scalar(""), texts) if is_empty.any() else texts


def infer_number_format(table: Table, given_decimals: int | None = None) -> NumberFormat:
    """Return what the largest, first and last observation of each series have in common.

    `given_decimals` replaces the notation and the number of decimals that they show.
    """
    dialect, series_count = table.schema.dialect, len(table.observations)
    groups, fields = np.divmod(np.arange(series_count), len(table.catalog.columns))
    steps = _find_example_steps(table.observations, table.censoring)
    rows = table.row_index.primary_rows[groups[:, None], steps].clip(0)
    columns = table.catalog.columns[fields].repeat(_EXAMPLE_COUNT)
    type_indices = table.get_column_indices(np.arange(series_count).repeat(_EXAMPLE_COUNT), steps.ravel())
    is_text = np.array(list(map(strings.is_text_type, table.value_types)))[type_indices]
    empty_texts = arrays.build_binary_array(b"", np.zeros(is_text.size + 1, int))
    raw_texts = table.raw_table.get_raw_texts(columns[is_text], rows.ravel()[is_text])
    examples = digits.replace_texts(empty_texts, is_text, raw_texts)
    padding, currency, number, exponent, suffix = strings.extract_groups(examples, _CELL_PATTERN)
    prefix, uses_comma = strings.join_texts(padding, currency), table.decimal_comma_mask[fields]

    def measure_lengths(texts: pa.Array, not_a_number: int = _NOT_A_NUMBER) -> Ints:
        lengths = np.where(strings.get_lengths(number) > 0, strings.get_lengths(texts), not_a_number)
        return lengths.reshape(series_count, _EXAMPLE_COUNT)

    def extract_from_number(pattern: str) -> pa.Array:
        """{0} in the pattern is the series' decimal separator, and {1} is the other one."""
        comma, point = (strings.extract_groups(number, pattern.format(*pair))[0] for pair in (",.", ".,"))
        return arrays.select_where(uses_comma.repeat(_EXAMPLE_COUNT), comma, point)

    if given_decimals is None:
        fractions = extract_from_number(r"[{0}](?P<decimals>\d*)$")
        padded_decimals = measure_lengths(fractions).min(axis=1) % _NOT_A_NUMBER
        decimals = np.maximum(table.decimals, padded_decimals.clip(max=_MAX_PADDED_DECIMALS))
        is_scientific = measure_lengths(exponent).min(axis=1) % _NOT_A_NUMBER > 0
        # The longest mantissa counts, since %g drops trailing zeros.
        mantissa_digits = 1 + measure_lengths(fractions, 0).max(axis=1)
        mantissa_digits = is_scientific * mantissa_digits.clip(2, digits.MAX_SIGNIFICANT_DIGITS)
    else:
        decimals, mantissa_digits = np.full((2, series_count), [[given_decimals], [0]])
    largest = np.arange(series_count) * _EXAMPLE_COUNT
    shortest = largest + measure_lengths(strings.join_texts(prefix, suffix)).argmin(axis=1)
    return NumberFormat(
        arrays.take_elements(prefix, shortest),
        arrays.take_elements(suffix, shortest),
        decimals,
        table.decimals if given_decimals is None else decimals,
        mantissa_digits,
        np.where(uses_comma, ord(","), ord(".")),
        arrays.take_elements(extract_from_number(_GROUPING_PATTERN), largest),
        dialect.delimiter if dialect else "\0",
    )


def _find_example_steps(values: Floats, censoring: Ints | None) -> Ints:
    """Return the steps of the largest, first and last uncensored observation: shape (series_count, 3)."""
    steps = np.empty((len(values), _EXAMPLE_COUNT), int)
    for block in iter_blocks(*values.shape):
        magnitudes = np.fmax(abs(values[block]), -1)
        if censoring is not None:
            magnitudes[censoring[block] != 0] = -1
        observed_mask = magnitudes >= 0
        last = values.shape[1] - 1 - observed_mask[:, ::-1].argmax(axis=1)
        steps[block] = np.c_[magnitudes.argmax(axis=1), observed_mask.argmax(axis=1), last]
    return steps
