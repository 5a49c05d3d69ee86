"""Distinct values and quantiles. `np.unique` and `np.quantile` import `numpy.ma`, which slows a small job."""

import numpy as np

from tscomplete_cli.panel import Floats, Ints


def find_distinct_values(values: Floats) -> Floats:
    """Return the distinct values in ascending order, without NaN."""
    sorted_values = np.sort(values[~np.isnan(values)])
    return np.concatenate([sorted_values[:1], sorted_values[1:][sorted_values[1:] != sorted_values[:-1]]])


def compute_lower_quantile(values: Floats, fraction: float) -> float:
    """Return the order statistic at floor(fraction * (n - 1)), like `np.quantile(method="lower")`."""
    index = int(fraction * (len(values) - 1))
    return float(np.partition(values, index)[index])


def count_distinct(keys: Ints) -> int:
    """Count the distinct non-negative integers in `keys`: by sorting if they are sparse, otherwise with a mask."""
    if keys.max(initial=0) > 8 * len(keys):
        return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))
    is_present = np.zeros(keys.max(initial=0) + 1, bool)
    is_present[keys] = True
    return int(np.count_nonzero(is_present))
