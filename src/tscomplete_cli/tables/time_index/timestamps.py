"""Parses a column of times, given as text, as an Arrow time type or as numbers, and infers its format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names, digits
from tscomplete_cli.tables.formats.datetime_formats import (
    DATETIME_FORMATS,
    DatetimeFormat,
    TimeFormat,
    add_numeric_time,
    parse_time_format,
)
from tscomplete_cli.tables.formats.datetime_parsing import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ParsedDatetimes,
    get_common_nanoseconds,
)
from tscomplete_cli.tables.formats.number_parsing import ParsedNumbers
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values
from tscomplete_cli.tables.sources.raw_table import CellType, classify_cells, format_for_message
from tscomplete_cli.tables.time_index.compact_dates import is_compact_date_column, measure_sparsity
from tscomplete_cli.tables.time_index.explicit_offsets import ExplicitOffsets
from tscomplete_cli.tables.time_index.leap_seconds import clamp_leap_seconds
from tscomplete_cli.tables.time_index.pandas_periods import decode_periods
from tscomplete_cli.tables.time_index.time_ranges import TimeRanges, infer_range_pattern, resembles_ranges
from tscomplete_cli.tables.time_index.timestamp_text import format_as_text

_SAMPLE_SIZE = 9
_RANGE_SHAPE = r"\d(\D+\d+){2}"
"""Three numbers or more. It spares a column of plain numbers the search for ranges."""
_MICROSECONDS_BY_EPOCH_UNIT = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_EPOCH_RANGE = (3e14, 4.2e15)
"""1979 to 2103, in microseconds. A judgement: smaller numbers are more likely to be counts."""
_UNIX_EPOCH_SERIAL_DATE = 25_569


@dataclass(frozen=True)
class TimeColumn:
    """The distinct times of a table. Each array except `timestamp_index` has one element per distinct time."""

    format: TimeFormat
    timestamp_index: Ints
    """The index of each row's time."""
    labels: pa.Array
    """The cells as the table stores them."""
    timestamps: Floats
    """Microseconds since 1970 if `is_datetime`, in UTC if `is_zone_aware`. NaN for an invalid time."""
    utc_offsets: Floats
    """Local time minus `timestamps`."""
    format_labels: Callable[[Floats, Floats, Ints], pa.Array]
    """Returns labels for new timestamps, given their offsets and the index of an existing time near each."""
    is_datetime: bool = True
    is_zone_aware: bool = False
    time_zone: str | None = None
    columns: tuple[int, ...] = ()
    ambiguity_message: str = ""
    """The error message if the format or a zone abbreviation is ambiguous."""
    ambiguous_abbreviation: str = ""
    """A zone abbreviation whose meaning is assumed. All instants may be off by the same amount."""
    nanoseconds: Ints | None = None
    """The exact time minus `timestamps`; None if all times are whole microseconds."""
    leap_elapsed: Floats | None = None
    """Microseconds since the start of a leap second, or NaN outside one; None if the table has no leap second."""

    @property
    def row_timestamps(self) -> Floats:
        return self.timestamps[self.timestamp_index]

    def format_row_time(self, row: int) -> str:
        label = format_as_text(arrays.take_elements(self.labels, self.timestamp_index[row : row + 1]))
        return format_for_message(label).replace("\\x1f", " ")


def build_row_number_column(ranks: Ints) -> TimeColumn:
    """Return the times 1, 2, … for a table with no time column. `ranks` numbers each group's rows from 0."""
    numbers = np.arange(1.0, ranks.max() + 2)

    def format_labels(timestamps: Floats, *_: object) -> pa.Array:
        return arrays.to_arrow(np.rint(timestamps).astype(np.int64))

    return TimeColumn(TimeFormat("rows"), ranks, format_labels(numbers), numbers, numbers * 0, format_labels, False)


def parse_times(cells: pa.Array, time_format: TimeFormat) -> TimeColumn:
    """Parse `cells` in a format that `infer_times` has found."""
    labels, index = arrays.encode_dictionary(decode_periods(cells))
    if _is_timestamp_type(labels.type):
        return _build_typed_column(labels, index)
    texts = strings.trim_whitespace(labels)
    if time_format.template:
        ranges = TimeRanges.from_texts(texts, time_format.range_pattern) if time_format.range_pattern else None
        format = DatetimeFormat(time_format.name, time_format.template)
        dates = ParsedDatetimes(ranges.starts if ranges else texts, format, time_format.pivot_year)
        return _add_range_ends(_build_text_column(dates, labels, index, time_format), dates, ranges)
    if not time_format.unit:
        raise InputError(f"the time column has type {labels.type}, but the schema has {time_format.name}")
    numbers = ParsedNumbers.from_texts(texts, time_format.decimal_separator)
    return _build_numeric_column(numbers, labels, index, time_format)


def infer_times(
    cells: pa.Array,
    name: str,
    options: ReadOptions,
    formats: Sequence[DatetimeFormat] = DATETIME_FORMATS,
    time_code: str = "",
) -> TimeColumn:
    """Parse the cells of column `name` in the best of `formats`, or else as numbers.

    `time_code` is the format code of a time of day that is one number, in the last of several joined columns.
    """
    labels, index = arrays.encode_dictionary(decode_periods(cells))
    if _is_timestamp_type(labels.type):
        return _build_typed_column(labels, index)
    texts = strings.trim_whitespace(labels)
    if options.time_format:
        formats = [] if options.time_format == "%s" else [parse_time_format(options.time_format)]
    if time_code:
        formats = [add_numeric_time(format, time_code) for format in formats]

    def select_candidates(texts: pa.Array) -> list[ParsedDatetimes]:
        if options.time_format:
            return [ParsedDatetimes(texts, format) for format in formats]
        return _select_best_candidates(_parse_candidates(texts, name, formats))

    candidates, range_pattern, ranges = select_candidates(texts), "", None
    is_parsed = any(np.isfinite(dates.local_time).mean() > 0.5 for dates in candidates)
    can_be_range = (
        resembles_ranges(texts) if is_parsed else strings.match_pattern(texts[:_SAMPLE_SIZE], _RANGE_SHAPE).any()
    )
    if can_be_range and (range_pattern := infer_range_pattern(texts, formats)):
        ranges = TimeRanges.from_texts(texts, range_pattern)
        candidates = select_candidates(ranges.starts)
    if not candidates:
        numbers = ParsedNumbers.from_texts(texts, options.decimal)
        separator = "," if numbers.decimal_comma_mask[0] else "."
        time_format = replace(_infer_numeric_format(numbers.values[0], name, options), decimal_separator=separator)
        return _build_numeric_column(numbers, labels, index, time_format)
    dates = candidates[0]
    format_name = dates.format.name if dates.format.has_date else "time of day"
    time_format = TimeFormat(format_name, dates.format.template, dates.pivot_year, abbreviation_zone=options.tz)
    column = _build_text_column(dates, labels, index, replace(time_format, range_pattern=range_pattern))
    column = _add_range_ends(column, dates, ranges)
    return replace(column, ambiguity_message=column.ambiguity_message or _describe_ambiguity(candidates))


def _is_timestamp_type(data_type: pa.DataType) -> bool:
    return pa.types.is_temporal(data_type) and not pa.types.is_time(data_type)


def _parse_candidates(texts: pa.Array, name: str, formats: Sequence[DatetimeFormat]) -> list[ParsedDatetimes]:
    """Parse `texts` in each format that matches a third of a sample. Valid ISO dates need no other format."""
    sample = arrays.take_elements(texts, sample_indices(len(texts), _SAMPLE_SIZE))
    candidates: list[ParsedDatetimes] = []
    for format in formats:
        if strings.match_pattern(sample, format.pattern).mean() >= 1 / 3:
            candidates.append(ParsedDatetimes(texts, format))
            if format is DATETIME_FORMATS[0] and not np.isnan(candidates[0].local_time).any():
                break
    if np.mean(classify_cells(sample) == CellType.NUMBER) > 0.5:
        return [dates for dates in candidates if is_compact_date_column(dates, name)]
    return candidates


def _select_best_candidates(candidates: list[ParsedDatetimes]) -> list[ParsedDatetimes]:
    """Keep those with the most valid times and, of those, a sparsity under 1.5 times the lowest (a judgement)."""
    counts = [np.isfinite(dates.local_time).sum() for dates in candidates]
    candidates = [dates for dates, count in zip(candidates, counts, strict=True) if count == max(counts) > 0]
    if len(candidates) < 2:
        return candidates
    sparsities = [measure_sparsity(dates.local_time) for dates in candidates]
    return [dates for dates, sparsity in zip(candidates, sparsities, strict=True) if sparsity < 1.5 * min(sparsities)]


def _describe_ambiguity(candidates: list[ParsedDatetimes]) -> str:
    """Return an error message if day first and month first are both valid and give different intervals."""
    best, *others = candidates
    for other in others if best.format.ambiguous_alternative else ():
        intervals, other_intervals = (np.diff(find_distinct_values(dates.local_time)) for dates in (best, other))
        is_same_grid = len(intervals) == len(other_intervals) and np.allclose(intervals, other_intervals, 0.01)
        if other.format.ambiguous_alternative and not is_same_grid:
            example = format_for_message(best.texts[int(np.nanargmax(best.local_time)) :][:1]).replace("\\x1f", " ")
            hint = " or ".join(_adapt_format(dates.format.ambiguous_alternative, example) for dates in (best, other))
            return f"{example} may have the day or the month first, and no date settles it; give --time-format {hint}"
    return ""


def _adapt_format(strftime_format: str, example: str) -> str:
    """Give `strftime_format` the separator and the year length of the date `example`. A comma joins columns."""
    date = re.search(r"\d+([-/. ])\d+[-/. ](\d+)", example)
    assert date
    return strftime_format.replace("/", date[1].replace(" ", ",")).replace("Y", "Y" if len(date[2]) == 4 else "y")


def _infer_numeric_format(values: Floats, name: str, options: ReadOptions) -> TimeFormat:
    """Choose by the median: an epoch unit that puts it in `_EPOCH_RANGE`, spreadsheet days, or plain numbers."""
    values = values[np.isfinite(values)]
    median = compute_lower_quantile(values, 0.5) if len(values) else 0.0
    for unit_name, unit in _MICROSECONDS_BY_EPOCH_UNIT.items():
        if _EPOCH_RANGE[0] < median * unit < _EPOCH_RANGE[1]:
            return TimeFormat(f"epoch {unit_name}", unit=unit)
    if options.time_format == "%s":
        return TimeFormat("epoch seconds", unit=MICROSECONDS_PER_SECOND)
    has_date_name = "date" in name.lower() or (column_names.is_time_name(name) and (values % 1).any())
    minimum, maximum = column_names.SERIAL_DATE_RANGE
    if minimum < median < maximum and has_date_name and values.min() > median / 2:
        return TimeFormat("spreadsheet days", unit=MICROSECONDS_PER_DAY, epoch=_UNIX_EPOCH_SERIAL_DATE)
    return TimeFormat("numbers", unit=1)


def _build_text_column(dates: ParsedDatetimes, labels: pa.Array, index: Ints, time_format: TimeFormat) -> TimeColumn:
    if not dates.format.has_date:
        return _build_time_of_day_column(dates, labels, index, time_format)
    explicit = ExplicitOffsets(dates, time_format)
    local_times, leap_elapsed = clamp_leap_seconds(dates.local_time, dates.second_60_mask)
    return TimeColumn(
        replace(time_format, zone_labels=tuple(sorted(explicit.labels)), default_offset=explicit.default_offset),
        index,
        labels,
        local_times - explicit.completed_offsets,
        np.nan_to_num(explicit.completed_offsets),
        explicit.format_labels,
        is_zone_aware=explicit.default_offset is not None,
        ambiguity_message=explicit.error_message,
        ambiguous_abbreviation=explicit.ambiguous_abbreviation,
        nanoseconds=dates.nanoseconds,
        leap_elapsed=leap_elapsed,
    )


def _add_range_ends(column: TimeColumn, starts: ParsedDatetimes, ranges: TimeRanges | None) -> TimeColumn:
    """Return `column`, whose times are the `starts` of any `ranges`, with new labels that are whole ranges."""
    if ranges is None:
        return column

    def format_labels(timestamps: Floats, offsets: Floats, neighbors: Ints) -> pa.Array:
        ends = ranges.format_ends(starts, column.format, timestamps, offsets, neighbors)
        return strings.join_texts(column.format_labels(timestamps, offsets, neighbors), ends)

    return replace(column, format_labels=format_labels)


def _build_time_of_day_column(
    dates: ParsedDatetimes, labels: pa.Array, index: Ints, time_format: TimeFormat
) -> TimeColumn:
    """A new day starts wherever the time changes by more than 12 hours from one row to the next."""
    leap_mask = (dates.second_60_mask & (dates.local_time // MICROSECONDS_PER_SECOND == 24 * 3600))[index]
    leap_elapsed = np.where(leap_mask, dates.local_time[index] - MICROSECONDS_PER_DAY, np.nan)
    times = np.where(leap_mask, MICROSECONDS_PER_DAY - 1, dates.local_time[index])
    valid_mask = np.isfinite(times)
    if times[valid_mask].max(initial=0) <= MICROSECONDS_PER_DAY:
        times[valid_mask] = np.unwrap(times[valid_mask], period=MICROSECONDS_PER_DAY)
    # The times of a leap second share one microsecond, so a fraction of it distinguishes them.
    keys = times + np.nan_to_num(leap_elapsed) / MICROSECONDS_PER_SECOND
    _, rows, timestamp_index = np.unique(keys, return_index=True, return_inverse=True)

    def format_labels(timestamps: Floats, _: Floats, neighbors: Ints) -> pa.Array:
        text_index = index[rows[neighbors]]
        zones = {group: arrays.take_elements(texts, text_index) for group, texts in dates.zone_fields.items()}
        return dates.format_times(timestamps, np.zeros(len(timestamps)), zones)

    labels = arrays.take_elements(labels, index[rows])
    column = TimeColumn(time_format, timestamp_index, labels, times[rows], np.zeros(len(rows)), format_labels)
    return replace(column, leap_elapsed=leap_elapsed[rows]) if leap_mask.any() else column


def _build_typed_column(labels: pa.Array, index: Ints) -> TimeColumn:
    zone = getattr(labels.type, "tz", None)
    microsecond_type = pa.duration("us") if pa.types.is_duration(labels.type) else pa.timestamp("us", zone)
    nanoseconds = None
    if getattr(labels.type, "unit", None) == "ns":
        # The cast to microseconds truncates toward zero, as `fmod` does.
        nanoseconds = np.fmod(arrays.to_numpy(labels.view(pa.int64())), 1000).astype(np.int16)

    def format_labels(timestamps: Floats, offsets: Floats, _: Ints) -> pa.Array:
        ticks = np.rint(timestamps if zone else timestamps + offsets).astype(np.int64)
        if nanoseconds is not None:
            return arrays.to_arrow(ticks * 1000 + get_common_nanoseconds(nanoseconds)).view(labels.type)
        return arrays.cast_array(arrays.to_arrow(ticks).view(microsecond_type), labels.type, safe=False)

    times = arrays.to_microseconds(arrays.cast_array(labels, microsecond_type, safe=False))
    time_format = TimeFormat(str(labels.type))
    return TimeColumn(time_format, index, labels, times, np.zeros(len(times)), format_labels, True, bool(zone), zone)


def _build_numeric_column(numbers: ParsedNumbers, labels: pa.Array, index: Ints, time_format: TimeFormat) -> TimeColumn:
    texts, unit, epoch = strings.trim_whitespace(labels), time_format.unit, time_format.epoch
    times = (np.where(np.isfinite(numbers.values[0]), numbers.values[0], np.nan) - epoch) * unit
    if epoch:
        times = np.rint(times / MICROSECONDS_PER_SECOND) * MICROSECONDS_PER_SECOND
    is_datetime, is_utc, nanoseconds = time_format.name != "numbers", time_format.name.startswith("epoch"), None
    # Epoch nanoseconds have more digits than a float, so they are split as integers.
    if unit < 1 and strings.match_pattern(texts, r"^[1-8]?\d{18}$").all():
        ticks = arrays.to_numpy(arrays.cast_array(texts.view(pa.string()), pa.int64()))
        times, nanoseconds = (ticks // 1000).astype(float), ticks % 1000

    def format_labels(timestamps: Floats, offsets: Floats, _: Ints) -> pa.Array:
        if unit < 1:
            ticks = np.rint(timestamps).astype(np.int64) * 1000 + get_common_nanoseconds(nanoseconds)
            return strings.to_text(arrays.to_arrow(ticks))
        values = (timestamps if is_utc else timestamps + offsets) / unit + epoch
        decimals = np.full(len(values), digits.count_max_decimals(texts))
        return digits.format_fixed(values, decimals, np.full(len(values), ord(time_format.decimal_separator)))

    return TimeColumn(time_format, index, labels, times, np.zeros(len(times)), format_labels, is_datetime, is_utc)
