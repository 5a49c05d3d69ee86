"""Cells that hold a range of times, such as `13.01.2031 00:00 - 01:00`. The time of a row is the start of its range."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_formats import RANGE_END_FORMAT, DatetimeFormat, TimeFormat
from tscomplete_cli.tables.formats.datetime_parsing import (
    MICROSECONDS_PER_DAY,
    ParsedDatetimes,
    get_month_index,
    get_month_start,
)
from tscomplete_cli.tables.order_statistics import compute_lower_quantile
from tscomplete_cli.tables.time_index.explicit_offsets import ExplicitOffsets

_SEPARATOR_PATTERN = r"\s?(?:--?|/|~|\xe2\x80[\x93\x94]|\x96)\s?|\s[a-z\x80-\xff]{1,5}\s"
"""A dash in UTF-8 or Windows-1252, the solidus of ISO 8601, or a short word such as `to` or `bis`."""
_SAMPLE_SIZE = 30
_MICROSECONDS_PER_MONTH = 30.44 * MICROSECONDS_PER_DAY


class TimeRanges(NamedTuple):
    """The parts of each text. All are empty for a text that is not a range."""

    starts: pa.Array
    separators: pa.Array
    ends: pa.Array
    remarks: pa.Array

    @classmethod
    def from_texts(cls, texts: pa.Array, range_pattern: str) -> Self:
        return cls(*strings.extract_groups(texts, range_pattern))

    def format_ends(
        self, starts: ParsedDatetimes, time_format: TimeFormat, instants: Floats, offsets: Floats, neighbors: Ints
    ) -> pa.Array:
        """Return the text after the start of each new range. The arrays are those of `TimeColumn.format_labels`."""
        ends, durations = self.parse_ends(starts)
        valid_indices = np.flatnonzero(np.isfinite(durations))
        example, duration = valid_indices[0], compute_lower_quantile(durations[valid_indices], 0.5)
        end_instants = instants + duration
        months, month_count = (
            get_month_index(starts.local_time[valid_indices]),
            round(duration / _MICROSECONDS_PER_MONTH),
        )
        if month_count and np.array_equal(get_month_start(months), starts.local_time[valid_indices]):
            # The range ends at the start of a later month, or a fixed time before that.
            remainder = ends.local_time[example] - get_month_start(months + month_count)[0]
            end_instants = get_month_start(get_month_index(instants + offsets) + month_count) + remainder - offsets
        texts = ExplicitOffsets(ends, time_format).format_labels(end_instants, offsets, neighbors)
        separator, remark = (strings.to_list(part[example:][:1])[0] for part in (self.separators, self.remarks))
        return strings.join_texts(separator, texts, remark)

    def parse_ends(self, starts: ParsedDatetimes) -> tuple[ParsedDatetimes, Floats]:
        """Return the ends, in the format of the starts or as a time of day, and the duration of each range."""
        ends = ParsedDatetimes(self.ends, starts.format, starts.pivot_year)
        if not np.isfinite(ends.local_time).any() and starts.has_time_of_day:
            ends = ParsedDatetimes(self.ends, RANGE_END_FORMAT)
        durations = ends.local_time - starts.local_time
        return ends, durations if ends.format.has_date else durations % MICROSECONDS_PER_DAY


def resembles_ranges(texts: pa.Array) -> bool:
    """Whether distinct `texts` that parse as single times may be ranges. A UTC offset varies less than an end does."""
    sample = texts[:_SAMPLE_SIZE]
    (ends,) = strings.extract_groups(sample, r"(?:\d:|\x1f)\d\d?\s?-(?P<end>\d\d?(?::\d\d){0,2})$")
    return len(arrays.encode_dictionary(ends)[0]) > 2 or bool(strings.match_pattern(sample, r"\d\s-\s\d").any())


def infer_range_pattern(texts: pa.Array, formats: Sequence[DatetimeFormat]) -> str:
    """Return the pattern that splits `texts` into `TimeRanges`, or an empty string if they are not ranges.

    In most of a sample, the start must have one of `formats`, and the duration must be within 12% of the median, as
    those of months are.
    """
    sample = texts[:_SAMPLE_SIZE]
    for format in formats:
        start, time_of_day = format.ungrouped_pattern, RANGE_END_FORMAT.ungrouped_pattern
        end = rf"(?P<end>{start}|{time_of_day})(?P<remark>\s?[(\[].*|)"
        pattern = f"(?i)^(?P<start>{start})(?P<separator>{_SEPARATOR_PATTERN}){end}$"
        if strings.match_pattern(sample, pattern).mean() > 0.5:
            ranges = TimeRanges.from_texts(sample, pattern)
            _, durations = ranges.parse_ends(ParsedDatetimes(ranges.starts, format))
            median = compute_lower_quantile(np.nan_to_num(durations), 0.5)
            if np.mean(abs(durations - median) < 0.12 * median) > 0.5:
                return pattern
    return ""
