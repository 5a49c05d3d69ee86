"""The numbers that each series' cells can represent, given its digits and its column's type."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import digits
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.writers.number_formatting import NumberFormat

_SAMPLE_SIZE = 24
_MIN_EXPRESSED_FRACTION = 0.75
"""Of the sampled observations, since some may be 0.30000000000000004. A judgement."""
_MIN_SIGNIFICANT_DIGITS = 6
"""Kept for the smallest sampled observation of a series that was never rounded."""


@dataclass(frozen=True)
class CellPrecision:
    """What some cells can represent. The first three fields have one entry per cell."""

    decimals: Ints
    mantissa_digits: Ints
    """The significant digits of scientific notation, or 0 for positional notation."""
    type_indices: Ints
    type_limits: Floats
    """A row of `_get_type_limits` for each of the `type_indices`."""

    @property
    def value_range(self) -> tuple[Floats, Floats]:
        return self.type_limits[:, 2][self.type_indices], self.type_limits[:, 3][self.type_indices]

    def select_cells(self, indices: Ints) -> Self:
        by_cell = self.decimals[indices], self.mantissa_digits[indices], self.type_indices[indices]
        return type(self)(*by_cell, self.type_limits)

    def round_values(self, values: Floats) -> Floats:
        """Return the nearest values with the series' digits that the column's type holds."""
        decimals = digits.limit_decimals(values, self.decimals, self.mantissa_digits)
        return self._round_to_floats(digits.round_to_decimals(values, decimals))

    def round_to_type(self, values: Floats) -> Floats:
        """Return the nearest values that the column's type holds, with any number of digits."""
        decimals = self.type_limits[self.type_indices, 0].astype(int)
        rounded = digits.round_to_decimals(values, digits.limit_decimals(values, decimals, 0 * decimals))
        return self._round_to_floats(np.where(decimals < digits.MAX_DECIMALS, rounded, values))

    def compute_spacing(self, values: Floats) -> Floats:
        """Return the distance between the results of `round_values` near each value."""
        spacing = digits.get_powers_of_ten(-digits.limit_decimals(values, self.decimals, self.mantissa_digits))
        for dtype, mask in self._iterate_float_types(2, 4, 8):
            float_spacing = np.maximum(abs(values[mask]), np.finfo(dtype).tiny) * np.finfo(dtype).eps
            spacing[mask] = np.maximum(spacing[mask], float_spacing)
        return spacing

    def convert_through_text(self, values: Floats) -> Floats:
        """Return the values as CSV has them: a float32 is written as 0.1, not 0.10000000149."""
        values = values.copy()
        for dtype, mask in self._iterate_float_types(2, 4):
            texts = strings.to_text(arrays.to_arrow(values[mask].astype(dtype)))
            values[mask] = arrays.to_numpy(arrays.cast_array(texts, pa.float64()))
        return values

    def _round_to_floats(self, values: Floats) -> Floats:
        for dtype, mask in self._iterate_float_types(2, 4):
            with np.errstate(over="ignore"):  # An infinity is clipped to `value_range` later.
                values[mask] = values[mask].astype(dtype)
        return values

    def _iterate_float_types(self, *byte_counts: int) -> Iterator[tuple[np.dtype[Any], Mask]]:
        for byte_count in byte_counts:
            if (has_size := self.type_limits[:, 1] == byte_count).any():
                yield np.dtype(f"f{byte_count}"), has_size[self.type_indices]


class TablePrecision:
    """Combines the digits of each series with the type of each column."""

    def __init__(self, table: Table, number_format: NumberFormat) -> None:
        self._table, self._number_format, types = table, number_format, table.value_types
        index_by_type = {data_type: index for index, data_type in enumerate(dict.fromkeys(types))}
        self._type_indices = np.array([index_by_type[data_type] for data_type in types])
        self._type_limits = np.array(list(map(_get_type_limits, index_by_type)), float)

    def may_have_integer_cells(self, series: slice) -> bool:
        """Return whether any of `series`, or the type of any column, has no decimals."""
        return bool((self._number_format.value_decimals[series] == 0).any() or (self._type_limits[:, 0] == 0).any())

    def locate_cells(self, series_indices: Ints, steps: Ints) -> CellPrecision:
        types = self._type_indices[self._table.get_column_indices(series_indices, steps)]
        type_decimals = self._type_limits[:, 0].astype(int)[types]
        decimals = np.minimum(self._number_format.value_decimals[series_indices], type_decimals)
        mantissa_digits = self._number_format.mantissa_digits[series_indices] * (type_decimals == digits.MAX_DECIMALS)
        return CellPrecision(decimals, mantissa_digits, types, self._type_limits)


def _get_type_limits(data_type: pa.DataType) -> tuple[int, int, float, float]:
    """Return the most decimals, the bytes of a float, the minimum and the maximum."""
    if pa.types.is_integer(data_type):
        limits = np.iinfo(str(data_type))
        return 0, 8, limits.min, np.floor(np.nextafter(limits.max + 1.0, 0))
    if pa.types.is_decimal(data_type):
        nines = "9" * min(data_type.precision, digits.MAX_SIGNIFICANT_DIGITS)
        maximum = float(f"0.{nines}e{data_type.precision - data_type.scale}")
        return data_type.scale, 8, -maximum, maximum
    byte_count = data_type.byte_width if pa.types.is_floating(data_type) else 8
    maximum = float(np.finfo(f"f{byte_count}").max)
    return digits.MAX_DECIMALS, byte_count, -maximum, maximum


def infer_decimals(values: Floats) -> Ints:
    """Return the fewest decimals that express each series' observations: 0 if all are integers."""
    has_fractions, samples = np.zeros(len(values), bool), np.empty((len(values), _SAMPLE_SIZE))

    def sample_fractional_values(block: slice) -> None:
        block_values = values[block]
        with np.errstate(invalid="ignore"):  # A Parquet file may hold signaling NaNs.
            indices = np.flatnonzero(abs(block_values - np.rint(block_values)) > 0)
        bounds = np.searchsorted(indices, np.arange(len(block_values) + 1) * block_values.shape[1])
        counts = np.diff(bounds)
        series = np.flatnonzero(counts)
        sample_index = bounds[series, None] + counts[series, None] * np.arange(_SAMPLE_SIZE) // _SAMPLE_SIZE
        has_fractions[block][series], samples[block][series] = True, block_values.ravel()[indices[sample_index]]

    run_blocks(sample_fractional_values, iter_blocks(*values.shape))
    decimals = np.zeros(len(values), int)
    decimals[has_fractions] = _count_decimals(samples[has_fractions])
    return decimals


def _count_decimals(samples: Floats) -> Ints:
    """`samples` has shape (series_count, sample_size), and holds no integer."""
    magnitudes = abs(samples)
    is_float32 = (samples.astype(np.float32) == samples).all(axis=1, keepdims=True)
    # Halves and quarters are exact as float32 too, and they are exact in few decimals.
    is_float32 &= (samples * 64 % 1 > 0).any(axis=1, keepdims=True)
    tolerance = magnitudes * np.where(is_float32, 2.0**-24, 2.0**-51)
    largest, smallest = (digits.compute_exponents(extreme.reduce(magnitudes, 1)) for extreme in (np.fmax, np.fmin))
    decimals: Ints = np.maximum(digits.MAX_SIGNIFICANT_DIGITS - largest, _MIN_SIGNIFICANT_DIGITS - smallest) - 1
    for digit_count in reversed(range(1, digits.MAX_SIGNIFICANT_DIGITS)):
        candidate = np.maximum(digit_count - 1 - largest, 0)
        scale = digits.get_powers_of_ten(candidate)[:, None]
        is_expressed = abs(np.rint(samples * scale) / scale - samples) <= tolerance
        is_enough = is_expressed.mean(axis=1) >= _MIN_EXPRESSED_FRACTION
        decimals[is_enough] = candidate[is_enough]
    return decimals
