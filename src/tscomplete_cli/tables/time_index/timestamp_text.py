"""Formatting of typed time columns as text, without Arrow's zone database."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_SECOND
from tscomplete_cli.tables.options import is_time_zone
from tscomplete_cli.tables.time_index.pandas_periods import decode_periods
from tscomplete_cli.tables.time_index.zone_rules import format_offset, get_offsets

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def format_as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `strings.to_text(column)`, but with offsets from `zoneinfo`, and periods as their start times.

    A zoned timestamp has Arrow's format: `2031-10-26 02:00:00+0100`, with `Z` for UTC and for an unknown zone.
    """
    column = arrays.to_storage_type(decode_periods(column))
    zone_name = getattr(column.type, "tz", None)
    if not zone_name:
        return strings.to_text(column)
    zone_name = zone_name if is_time_zone(zone_name) else "UTC"
    timestamps = arrays.combine_chunks(column)
    ticks = arrays.to_numpy(timestamps.view(pa.int64()))
    valid_mask = arrays.to_numpy(pc.is_valid(timestamps))
    ticks_per_second = _TICKS_PER_SECOND[column.type.unit]
    offsets = get_offsets(ticks // ticks_per_second * float(MICROSECONDS_PER_SECOND), zone_name)
    local_ticks = ticks + (offsets // MICROSECONDS_PER_SECOND).astype(np.int64) * ticks_per_second
    local_times = arrays.to_arrow(local_ticks).view(pa.timestamp(column.type.unit))
    distinct_offsets, offset_index = np.unique(offsets, return_inverse=True)
    suffixes = arrays.from_strings(["Z"] if zone_name == "UTC" else map(format_offset, distinct_offsets.tolist()))
    texts = strings.join_texts(strings.to_text(local_times), arrays.take_elements(suffixes, offset_index))
    return arrays.select_where(~valid_mask, strings.to_scalar(""), texts)
