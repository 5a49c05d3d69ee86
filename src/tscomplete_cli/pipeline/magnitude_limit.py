"""Rejects observations that are too large for a command that reports in the units of the data."""

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats

MAX_MAGNITUDE = 1e150
"""The sum of 10 million squared differences of such values is finite in float64."""


def check_magnitude(values: Floats, names: list[str], command: str, limit: float = MAX_MAGNITUDE) -> None:
    """Raise InputError if an absolute value exceeds `limit`. `values` has one row for each of `names`."""
    magnitudes = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    if (large_series := np.flatnonzero(magnitudes > limit)).size:
        index = int(large_series[0])
        value = float(values[index, np.nanargmax(abs(values[index]))])
        raise InputError(
            f"series '{names[index]}' has the value {value}, and {command} supports magnitudes up to {limit:g}; "
            "rescale the series, omit it with --exclude, or pass --na if the value means missing"
        )
