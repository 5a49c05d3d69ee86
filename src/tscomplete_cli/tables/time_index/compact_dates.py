"""Whether a column of numbers holds dates without separators, such as 20231231 or 202352."""

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, ParsedDatetimes
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values

_MIN_VALID_FRACTION = 0.9
"""A judgement."""


def is_compact_date_column(dates: ParsedDatetimes, column_name: str) -> bool:
    """Numbers are dates only if nearly all are valid ones, since some epoch times and counts are valid by chance."""
    years = 1970 + dates.local_time / (365.2425 * MICROSECONDS_PER_DAY)
    valid_fraction = float(np.mean((years > column_names.MIN_YEAR) & (years < column_names.MAX_YEAR)))
    is_mostly_valid = valid_fraction > _MIN_VALID_FRACTION
    if dates.format.name == "years":
        year_words = {"date", *column_names.CALENDAR_FIELD_NAMES["Y"]}
        return is_mostly_valid and not year_words.isdisjoint(column_names.split_words(column_name))
    if not (is_mostly_valid or valid_fraction >= 1 - 1 / max(len(years), 5)):
        return False
    if dates.format.name == "months":
        return not column_names.is_week_name(column_name)
    if dates.format.name in ("weeks", "days of the year"):
        return _has_calendar_evidence(dates, column_name, is_all_valid=valid_fraction == 1)
    return True


def measure_sparsity(times: Floats) -> float:
    """Return the mean interval over the median: 1 on a full grid, and more with absent steps."""
    intervals = np.diff(find_distinct_values(times))
    return float(intervals.mean() / compute_lower_quantile(intervals, 0.5)) if len(intervals) else 1


def _has_calendar_evidence(dates: ParsedDatetimes, column_name: str, *, is_all_valid: bool) -> bool:
    """A count can run from 202301 to 202352, so the name or a new year must show a calendar."""
    is_weekly = dates.format.name == "weeks"
    if is_weekly and column_names.is_week_name(column_name):
        return True
    valid_index = np.flatnonzero(np.isfinite(dates.local_time))
    texts = arrays.take_elements(dates.texts, valid_index)
    if not strings.match_pattern(texts, r"^\d+$").all():
        return True
    numbers = arrays.to_numpy(arrays.cast_array(texts.view(pa.string()), pa.float64()))
    sparsity = measure_sparsity(dates.local_time)
    # Months with a few invalid values also parse as weeks, with 40 weeks of each year absent.
    if is_weekly and sparsity > 1.5 and np.mean(numbers % 100 <= 12) > _MIN_VALID_FRACTION:
        return False
    skips_at_new_year = sparsity < 0.99 * measure_sparsity(numbers)
    return skips_at_new_year or (is_all_valid and column_names.is_date_name(column_name))
