"""Exact conversions between Arrow decimals and float64.

Arrow's own casts are not exact: decimal 0.35 becomes 0.35000000000000003, and float 0.1 becomes
0.100000000000000006 at scale 18. Conversion through text is exact but slower, so it is used only
for values with more than 15 digits, which is the most that float64 always preserves.
"""

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats
from tscomplete_cli.tables import arrays

_MAX_EXACT_DIGITS = 15


def to_floats(decimals: pa.Array) -> Floats:
    """Return the nearest float64 to each decimal, with NaN for null."""
    scale = decimals.type.scale
    values = arrays.to_numpy(arrays.cast_array(decimals, pa.float64(), safe=False), np.nan)
    if 0 <= scale <= _MAX_EXACT_DIGITS and not (abs(values) >= 10.0 ** (_MAX_EXACT_DIGITS - scale)).any():
        return values.round(scale)
    return arrays.to_numpy(arrays.cast_array(arrays.cast_array(decimals, pa.string()), pa.float64()), np.nan)


def from_floats(values: Floats, data_type: pa.DataType) -> pa.Array:
    """Return the decimals with the digits of `repr(value)`, rounded to scale. NaN becomes null."""
    decimals = arrays.cast_array(arrays.to_nullable_arrow(values), data_type, safe=False)
    is_long = abs(values) >= 10.0 ** (_MAX_EXACT_DIGITS - data_type.scale)
    if not is_long.any():
        return decimals
    digits = arrays.cast_array(arrays.to_arrow(values, is_long), pa.string())
    return arrays.select_where(is_long, arrays.cast_array(digits, data_type, safe=False), decimals)
