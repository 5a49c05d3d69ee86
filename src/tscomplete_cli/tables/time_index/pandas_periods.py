"""Columns of pandas' `pandas.period` extension type, whose values count periods from 1970."""

import json
import re
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.month_names import ENGLISH_MONTH_NUMBERS

PERIOD_EXTENSION_NAME = "pandas.period"
_MONTHS_PER_PERIOD = {"Y": 12, "Q": 3, "M": 1}
_NUMPY_UNITS = {"B": "D", "D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_ARROW_UNITS = {"h": "s", "m": "s", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
"""By NumPy unit, that of the Arrow timestamp. Longer periods are dates."""
_ALIASES_BEFORE_PANDAS_2_2 = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEK_ENDS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FIRST_DAY_OF_WEEK_ZERO = -10
"""Period 0 of W-SUN starts on Monday 22 December 1969."""
_EPOCH_DATE = np.datetime64("1970-01-01")


class PeriodType(pa.ExtensionType):  # type: ignore[misc]
    """Period ordinals of frequency `freq`. It is not registered, since pandas registers its own."""

    def __init__(self, freq: str) -> None:
        self.freq = freq
        super().__init__(pa.int64(), PERIOD_EXTENSION_NAME)

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps({"freq": self.freq}).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Self:
        return cls(json.loads(serialized)["freq"])


def is_period(data_type: pa.DataType) -> bool:
    return getattr(data_type, "extension_name", None) == PERIOD_EXTENSION_NAME


def restore_period_type(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Return `column` as an extension array if the metadata of `field` declares periods.

    Arrow reads an unregistered extension type as its storage type, and keeps its name and parameters in the metadata.
    """
    metadata = field.metadata or {}
    is_declared = metadata.get(b"ARROW:extension:name") == PERIOD_EXTENSION_NAME.encode()
    if not is_declared or column.type != pa.int64():
        return column
    parameters = metadata[b"ARROW:extension:metadata"]
    return PeriodType.__arrow_ext_deserialize__(column.type, parameters).wrap_array(column)


def decode_periods(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return the start of each period, as a date or a timestamp. Other columns pass through."""
    if not is_period(column.type):
        return column
    storage = arrays.combine_chunks(column).storage
    ordinals, valid_mask = arrays.to_numpy(storage), arrays.to_numpy(pc.is_valid(storage))
    frequency, unit, length, origin = _parse_frequency(column.type)
    ticks = ordinals * length + origin
    starts = np.busday_offset(_EPOCH_DATE, ordinals) if frequency == "B" else ticks.astype(f"M8[{unit}]")
    if arrow_unit := _ARROW_UNITS.get(unit):
        ticks = starts.astype(f"M8[{arrow_unit}]").view(np.int64)
        return arrays.to_arrow(ticks, valid_mask).view(pa.timestamp(arrow_unit))
    return arrays.to_arrow(starts.astype("M8[D]").astype(np.int32), valid_mask).view(pa.date32())


def encode_periods(times: pa.Array, period_type: pa.DataType) -> pa.Array:
    """Return the period that contains each date, timestamp or ISO text. `times` must have no nulls."""
    frequency, unit, length, origin = _parse_frequency(period_type)
    arrow_unit = _ARROW_UNITS.get(unit, "s")
    times = strings.to_utf8(times) if strings.is_text_type(times.type) else times
    timestamps = arrays.cast_array(times, pa.timestamp(arrow_unit), safe=False)
    starts = arrays.to_numpy(timestamps.view(pa.int64())).astype(f"M8[{arrow_unit}]").astype(f"M8[{unit}]")
    ordinals = np.busday_count(_EPOCH_DATE, starts) if frequency == "B" else (starts.view(np.int64) - origin) // length
    return pa.ExtensionArray.from_storage(period_type, arrays.to_arrow(ordinals))


def _parse_frequency(period_type: pa.DataType) -> tuple[str, str, int, int]:
    """Return the frequency and a NumPy unit, length and origin: period n starts at origin + n * length.

    That holds for all but business days, "B". The multiple in `2Q-NOV` does not change what an ordinal counts.
    """
    text = json.loads(period_type.__arrow_ext_serialize__())["freq"]
    frequency, _, anchor = re.sub(r"^\d+", "", text).partition("-")
    frequency = _ALIASES_BEFORE_PANDAS_2_2.get(frequency, frequency)
    if frequency in _MONTHS_PER_PERIOD:
        return frequency, "M", _MONTHS_PER_PERIOD[frequency], ENGLISH_MONTH_NUMBERS[anchor.lower() or "dec"] - 12
    if frequency == "W":
        return frequency, "D", 7, _FIRST_DAY_OF_WEEK_ZERO + _WEEK_ENDS.index(anchor or "SUN")
    if frequency not in _NUMPY_UNITS:
        raise InputError(f"the pandas period frequency '{text}' is not known; convert it with to_timestamp()")
    return frequency, _NUMPY_UNITS[frequency], 1, 0
