"""Finds the time columns: a date or its fields, a time of day, and a zone. The thresholds are judgements."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.formats.datetime_formats import (
    COLUMN_SEPARATOR,
    DATETIME_FORMATS,
    NUMERIC_OFFSET_PATTERN,
    YEAR_LAST_COLUMN_FORMATS,
    DatetimeFormat,
    build_multicolumn_formats,
    parse_time_format,
)
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY
from tscomplete_cli.tables.options import ReadOptions, is_time_zone
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values
from tscomplete_cli.tables.schema.time_fields import DATE_FIELD_CODES, TimeFieldFinder
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable, select_outer_columns
from tscomplete_cli.tables.time_index.explicit_offsets import KNOWN_OFFSETS, find_zone_of_pair, list_abbreviations
from tscomplete_cli.tables.time_index.pandas_periods import decode_periods
from tscomplete_cli.tables.time_index.timestamp_text import format_as_text
from tscomplete_cli.tables.time_index.timestamps import TimeColumn, infer_times


def infer_time_column(raw_table: RawTable, options: ReadOptions, ignored: set[int]) -> TimeColumn | None:
    """Parse the columns that --time names, or else the most likely one. Return None if there is none."""
    if options.time == "none" and "none" not in raw_table.column_names:
        return None
    candidates = select_outer_columns([c for c in range(len(raw_table.column_names)) if c not in ignored])
    finder = TimeFieldFinder(raw_table, options)
    if options.time is not None:
        columns, formats = _arrange_named_columns(finder, raw_table.resolve_columns([options.time]))
        return _parse_time_columns(finder, columns, options, candidates, formats)
    typed_columns = [c for c in np.flatnonzero(raw_table.column_types == CellType.TIME).tolist() if c not in ignored]
    best = _select_datetime_column(finder, select_outer_columns(typed_columns))
    # In order of preference: a date, the fields of a date, numeric times, and a time of day.
    if best is not None and not _is_time_of_day(finder, best):
        return _parse_time_columns(finder, [best], options, candidates)
    field_columns, codes = finder.find_date_fields(candidates)
    other_names = (raw_table.column_names[c] for c in candidates if c not in field_columns)
    if field_columns and ("Y" in codes or not any(map(column_names.is_strict_time_name, other_names))):
        return _parse_time_columns(finder, field_columns, options, candidates, build_multicolumn_formats(codes))
    for column in sorted(candidates, key=lambda c: not column_names.is_strict_time_name(raw_table.column_names[c])):
        if len(candidates) > 1 and _is_time_column(finder, column, options, is_first=column == candidates[0]):
            time_column = _parse_time_columns(finder, [column], options, candidates)
            # A table of one day has a constant date, and may have its time of day as HHMM.
            is_time_of_day = typed_columns and finder.infer_time_code([typed_columns[0], column]) in ("Q", "O")
            if time_column.is_datetime or (best is None and not is_time_of_day):
                return time_column
    return _parse_time_columns(finder, [best or typed_columns[0]], options, candidates) if typed_columns else None


def _arrange_named_columns(finder: TimeFieldFinder, columns: list[int]) -> tuple[list[int], list[DatetimeFormat]]:
    """Return the columns of --time in the order in which they are joined, and their possible formats.

    With --time-format the order is the given one. Otherwise fields are identified as they are without --time, or else
    are in order from the year down, or have a four-digit year third.
    """
    if len(columns) == 1 or finder.options.time_format:
        return columns, DATETIME_FORMATS
    columns = sorted(columns, key=lambda column: _is_time_of_day(finder, column))
    fields, codes = finder.find_date_fields(columns)
    if len(fields) == len(columns) or codes in ("Ymd", "Yj"):
        return fields + [column for column in columns if column not in fields], build_multicolumn_formats(codes)
    field_formats = chain.from_iterable(map(build_multicolumn_formats, DATE_FIELD_CODES))
    return columns, [*DATETIME_FORMATS, *YEAR_LAST_COLUMN_FORMATS, *field_formats]


def _select_datetime_column(finder: TimeFieldFinder, columns: list[int]) -> int | None:
    """Return the first with at least half the highest distinct count, preferring varying dates with no audit name."""
    raw_table = finder.raw_table
    varying = [c for c in columns if len(set(finder.sample_texts(c))) > 1 or raw_table.row_count == 1]
    dated = [c for c in columns if not _is_time_of_day(finder, c)]
    preferred = [c for c in dated if c in varying and not column_names.is_audit_time_name(raw_table.column_names[c])]
    candidates = preferred or [c for c in dated if c in varying] or (varying and dated) or varying
    if len(candidates) < 2:
        return next(iter(candidates), None)
    counts = [len(arrays.encode_dictionary(decode_periods(raw_table.get_column(column)))[0]) for column in candidates]
    return next(c for c, count in zip(candidates, counts, strict=True) if count >= max(counts) / 2)


def _is_time_of_day(finder: TimeFieldFinder, column: int) -> bool:
    is_time = finder.raw_table.column_types[column] == CellType.TIME
    if not is_time or not finder.matches_most_cells(column, r"^\d\d?(:|\.\d\d\.)\d\d(\b|[ap])"):
        return False
    # 08.05.31 may be a date too. A time of day has a colon, or a 00 that is invalid in a date.
    return any(re.match(r"\d\d?:|00|\d\d?\.00\.", text) for text in finder.sample_texts(column))


def _is_time_column(finder: TimeFieldFinder, column: int, options: ReadOptions, *, is_first: bool) -> bool:
    """Whether a column whose `CellType` is not TIME holds the times."""
    raw_table = finder.raw_table
    name, cell_type = raw_table.column_names[column], raw_table.column_types[column]
    if cell_type in (CellType.EMPTY, CellType.TIME):
        return False
    if cell_type == CellType.OTHER:
        return bool(pa.types.is_duration(raw_table.get_column(column).type))
    if column_names.is_strict_time_name(name):
        return True
    if options.time_format and options.time_format != "%s":
        return finder.matches_most_cells(column, parse_time_format(options.time_format).pattern)
    has_time_name = column_names.is_elapsed_time_name(name)
    is_numeric = cell_type == CellType.NUMBER or finder.matches_most_cells(column, r"^\d{4}-\d{3}$")
    if not is_numeric or not (is_first or has_time_name or re.match(r"\d{8}", finder.sample_texts(column)[0])):
        return False
    return _is_plausible_time_axis(infer_times(raw_table.get_column(column), name, options), name, is_first=is_first)


def _is_plausible_time_axis(time_column: TimeColumn, name: str, *, is_first: bool) -> bool:
    """Whether numbers are regular or ordered enough for times. Less is required if they are named so or are dates."""
    has_time_name = column_names.is_elapsed_time_name(name)
    times = time_column.row_timestamps
    differences, intervals = np.diff(times), np.diff(find_distinct_values(time_column.timestamps))
    if np.isnan(times).mean() > (0.1 if has_time_name else 0) or not len(intervals):
        return False
    tolerance = 0.2 if time_column.is_datetime else 1e-6
    is_regular = np.mean(abs(intervals / compute_lower_quantile(intervals, 0.5) - 1) < tolerance) > 0.7
    is_ordered = max((differences > 0).sum(), (differences < 0).sum()) > 0.9 * np.count_nonzero(differences)
    if time_column.is_datetime:
        has_repeats = len(intervals) < len(differences) / 1.5
        return bool(has_time_name or (is_regular and (is_first or is_ordered or has_repeats)))
    if has_time_name:
        # T is usually a temperature, and an hour or a month alone is cyclic.
        is_cyclic = name == "T" or not set("mVdHM").isdisjoint(column_names.match_calendar_fields(name))
        return bool((is_ordered and len(intervals) > 0.9 * len(differences)) or (is_regular and not is_cyclic))
    return bool(is_first and is_regular and is_ordered and len(intervals) == len(differences) > 1)


def _parse_time_columns(
    finder: TimeFieldFinder,
    columns: list[int],
    options: ReadOptions,
    candidates: list[int],
    formats: Sequence[DatetimeFormat] = DATETIME_FORMATS,
) -> TimeColumn:
    """Parse `columns`, together with any of `candidates` that hold their time of day or their zone."""
    raw_table = finder.raw_table
    others = [column for column in candidates if column not in columns]
    time_column = _parse_joined_columns(finder, columns, options, formats)
    if time_column.is_datetime:
        has_time_of_day = bool(np.nansum((time_column.timestamps + time_column.utc_offsets) % MICROSECONDS_PER_DAY))
        extra_columns = [] if has_time_of_day else _find_time_of_day_columns(finder, others, time_column, formats)
        has_time_of_day |= bool(extra_columns)
        named_zone = _find_named_zone(finder, others, columns) if has_time_of_day and not options.tz else None
        if named_zone:
            options = replace(options, tz=named_zone)
        if has_time_of_day and not time_column.is_zone_aware:
            abbreviations = list_abbreviations(time_column.timestamps, options.tz)
            extra_columns += [c for c in others if _is_zone_column(finder, c, abbreviations)][:1]
        if extra_columns or named_zone:
            time_column = _parse_joined_columns(finder, columns + extra_columns, options, formats)
        # Times that are written in UTC stay in UTC, even if a column names a zone.
        if named_zone and (not time_column.is_zone_aware or time_column.utc_offsets.any()):
            time_column = replace(time_column, time_zone=named_zone)
    check_times_parsed(raw_table, time_column)
    return time_column


def check_times_parsed(raw_table: RawTable, time_column: TimeColumn) -> None:
    name = raw_table.column_names[time_column.columns[0]]
    if time_column.ambiguity_message:
        raise InputError(f"column '{name}': {time_column.ambiguity_message}")
    invalid_mask = np.isnan(time_column.timestamps)
    if (~invalid_mask).sum() <= 2 and invalid_mask[time_column.timestamp_index].mean() > 0.5:
        row = int(invalid_mask[time_column.timestamp_index].argmax())
        hint = "give its --time-format, name other columns with --time, or number the rows with --time none"
        if len(raw_table.column_names) == 1:
            hint = "it is the only column, so check --delimiter"
        location, text = raw_table.describe_row(row), time_column.format_row_time(row)
        raise InputError(f"{location}: cannot read {text} in column '{name}' as a time; {hint}")


def _find_time_of_day_columns(
    finder: TimeFieldFinder, candidates: list[int], dates: TimeColumn, formats: Sequence[DatetimeFormat]
) -> list[int]:
    """Search only if dates repeat, and only by name or position: a daily table may have the time of sunrise."""
    raw_table, date_columns = finder.raw_table, list(dates.columns)
    if len(dates.timestamps) == raw_table.row_count:
        return []
    named = [c for c in candidates if column_names.is_strict_time_name(raw_table.column_names[c])]
    named_hours = [c for c in candidates if "H" in finder.get_named_codes(c)]
    adjacent = [c for c in candidates if abs(c - dates.columns[-1]) <= 2]
    unnamed = [c for c in adjacent if c == dates.columns[-1] + 1 and not raw_table.has_column_name(c)]
    all_columns = sorted(date_columns + candidates)
    return (
        [c for c in named + adjacent if _is_time_of_day(finder, c)][:1]
        or finder.find_named_fields(candidates, "HMS")
        or [c for c in named if finder.matches_most_cells(c, r"^(\d{1,6}|\d\d?[.,]\d+)$")][:1]
        or [c for c in named + named_hours if finder.matches_most_cells(c, r"^\d\d?\s?-\s?\d\d?$")][:1]
        or finder.find_counting_fields(date_columns, formats, all_columns)[len(date_columns) :]
        or [c for c in unnamed if _is_hour_column(raw_table, c)]
    )


def _is_hour_column(raw_table: RawTable, column: int) -> bool:
    cells, _ = arrays.encode_dictionary(raw_table.get_column(column))
    return len(cells) == 24 and bool(strings.match_pattern(strings.trim_whitespace(cells), r"^[012]?\d$").all())


def _is_zone_column(finder: TimeFieldFinder, column: int, abbreviations: Iterable[str]) -> bool:
    """Whether it holds cells such as EDT or +02:00. A numeric +0200 also requires a zone's column name."""
    raw_table = finder.raw_table
    name, cell_type = raw_table.column_names[column], raw_table.column_types[column]
    pattern = f"^({'|'.join([NUMERIC_OFFSET_PATTERN, *map(re.escape, abbreviations)])})$"
    is_candidate = bool(cell_type == CellType.TEXT or column_names.is_zone_name(name))
    return is_candidate and finder.matches_most_cells(column, pattern)


def _find_named_zone(finder: TimeFieldFinder, candidates: list[int], time_columns: list[int]) -> str | None:
    """Return the zone that a column names in every sampled row, such as Europe/Paris.

    Failing that, the name or the cells of a time column may state a pair of abbreviations, such as CET/CEST.
    """
    raw_table = finder.raw_table
    for column in candidates:
        name, cell_type = raw_table.column_names[column], raw_table.column_types[column]
        if cell_type == CellType.TEXT and column_names.is_zone_name(name):
            zone, *others = set(finder.sample_texts(column)) - {""} or {""}
            # EST and CET name zones too, but in a column they are abbreviations.
            if not others and zone.upper() not in KNOWN_OFFSETS and is_time_zone(zone):
                return zone
    texts = (f"{raw_table.column_names[column]} {finder.sample_texts(column)[0]}" for column in time_columns)
    return find_zone_of_pair(" ".join(texts))


def _parse_joined_columns(
    finder: TimeFieldFinder, columns: list[int], options: ReadOptions, formats: Sequence[DatetimeFormat]
) -> TimeColumn:
    raw_table = finder.raw_table
    is_next_text = not columns[1:] or raw_table.column_types[columns[1]] == CellType.TEXT
    strips_midnight = not is_next_text and not _is_zone_column(finder, columns[1], ())
    cells = join_time_cells(raw_table, columns, strips_midnight=strips_midnight)
    time_column = infer_times(
        cells, raw_table.column_names[columns[0]], options, formats, finder.infer_time_code(columns)
    )
    time_format = replace(time_column.format, strips_midnight=strips_midnight)
    return replace(time_column, format=time_format, columns=tuple(columns))


def join_time_cells(raw_table: RawTable, columns: list[int], *, strips_midnight: bool) -> pa.Array:
    """Return a single time column unchanged, and several as text joined by `COLUMN_SEPARATOR`."""
    if len(columns) == 1:
        return raw_table.get_column(columns[0])
    parts = [strings.trim_whitespace(format_as_text(raw_table.get_column(column))) for column in columns]
    if strips_midnight:
        dates, index = arrays.encode_dictionary(parts[0])
        parts[0] = arrays.take_elements(strings.replace_pattern(dates, r"[ T]00:00(:00(\.0+)?)?$", ""), index)
    return strings.join_texts(*parts, separator=COLUMN_SEPARATOR)
