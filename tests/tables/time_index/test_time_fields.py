"""Times in several columns and ranges of times, from the text of a table to its written output."""

import csv
import io
import math
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.csv
import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.parsed_table import read_batch
from tscomplete_cli.tables.schema.table_schema import TableSchema
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler

START = datetime(2031, 12, 30)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
GERMAN_MONTHS = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
FRENCH_MONTHS = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."
ABSENT_ROWS = (3, 23, 24, 25, 47, 48)


def format_times(time_format, step, count=200, start=START):
    format_time = time_format if callable(time_format) else lambda time: time.strftime(time_format)
    return [format_time(start + row * step) for row in range(count)]


def format_ranges(start_format, end_format, step=HOUR, duration=None):
    return format_times(lambda time: f"{time:{start_format}}{time + (duration or step):{end_format}}", step)


def format_months(format_month):
    return [format_month(datetime(2031 + row // 12, row % 12 + 1, 1)) for row in range(72)]


def format_period_end(time):
    """Return the day of the year and HHMM, with midnight as 2400 of the day before."""
    start = time - MINUTE
    return f"{start:%Y,%-j},{int(f'{time:%H%M}') or 2400}"


def build_csv(header, times, absent=()):
    lines = (f"{time},{100 + row}\n" for row, time in enumerate(times) if row not in absent)
    return f"{header},x\n" + "".join(lines)


TIME_COLUMNS = {
    "short names": ("Yr,Mn,Dy", format_times("%Y,%m,%d", DAY), "1d"),
    "other language": ("anno,mese,giorno,ora", format_times("%Y,%-m,%-d,%-H", HOUR), "1h"),
    "unknown names, day first": ("dia,mes,ano", format_times("%-d,%-m,%Y", DAY), "1d"),
    "unknown names, month first": ("a,b,c,h,n", format_times("%m,%d,%Y,%H,%M", 30 * MINUTE), "30min"),
    "unknown names, months": ("vuosi,kk", format_months(lambda t: f"{t:%Y,%-m}"), "1mo"),
    "unknown name of the hour": ("date,uur", format_times("%F,%-H", HOUR), "1h"),
    "two-digit years": ("YY,MM,DD,hh", format_times("%y,%m,%d,%H", HOUR, start=datetime(1999, 12, 28)), "1h"),
    "one-digit years": ("year,month", format_months(lambda t: f"{t.year - 2025},{t.month}"), "1mo"),
    "decimal hours": (
        "Year,DoY,Hour",
        format_times(lambda t: f"{t:%Y,%-j},{t.hour + t.minute / 60:g}", HOUR / 4),
        "15min",
    ),
    "rounded hours": ("date,hour", format_times(lambda t: f"{t:%F},{t.hour + t.minute / 60:.3f}", HOUR / 3), "20min"),
    "hours with one decimal": (
        "date,time",
        format_times(lambda t: f"{t:%F},{t.hour + t.minute / 60}", HOUR / 2),
        "30min",
    ),
    "hours, a point, minutes": ("date,hour", format_times("%F,%-H.%M", HOUR / 2), "30min"),
    "decimal days": ("Year,DOY", format_times(lambda t: f"{t:%Y},{int(f'{t:%j}') + t.hour / 24:g}", 3 * HOUR), "3h"),
    "HHMM": ("Year,DOY,HHMM", format_times(lambda t: f"{t:%Y,%-j},{int(f'{t:%H%M}')}", HOUR / 2), "30min"),
    "HHMM to 2400": ("Year_RTM,Day_RTM,Hour_Minute_RTM", format_times(format_period_end, HOUR), "1h"),
    "HHMM after a date": ("date,time", format_times(lambda t: f"{t:%d.%m.%Y},{int(f'{t:%H%M}')}", HOUR / 2), "30min"),
    "HHMM after a compact date": ("date,hrmn", format_times(lambda t: f"{t:%Y%m%d},{t.hour * 100}", HOUR), "1h"),
    "HHMM with no year": ("doy,b", format_times(lambda t: f"1,{int(f'{t:%H%M}')}", MINUTE), "1min"),
    "HHMM on one date": ("date,time", format_times(lambda t: f"{t:%F},{int(f'{t:%H%M}')}", MINUTE), "1min"),
    "half hours": (
        "date,period",
        format_times(lambda t: f"{t:%F},{t.hour * 2 + t.minute // 30 + 1}", HOUR / 2),
        "30min",
    ),
    "quarter hours": ("date,time", format_times(lambda t: f"{t:%F},{t.hour * 4 + t.minute // 15}", HOUR / 4), "15min"),
    "HHMMSS": ("date,time", format_times(lambda t: f"{t:%F},{int(f'{t:%H%M%S}')}", 7.5 * MINUTE), "450s"),
    "minutes of the day": ("date,minutes", format_times(lambda t: f"{t:%F},{t.hour * 60}", HOUR), "1h"),
    "seconds of the day": ("date,time", format_times(lambda t: f"{t:%F},{t.hour * 3600}", HOUR), "1h"),
    "a and p": ("Date,Time", format_times(lambda t: f"{t:%d/%m/%y,%-I:%M%P}"[:-1], HOUR), "1h"),
    "unnamed year, month name": (",", format_months(lambda t: f"{t:%Y,%B}"), "1mo"),
    "month name before year": ("period,fy", format_months(lambda t: f"{t:%b,%Y}".upper()), "1mo"),
    "German months": ("Jahr,Monat", format_months(lambda t: f"{t.year},{GERMAN_MONTHS.split()[t.month - 1]}"), "1mo"),
    "French months": ("an,mois", format_months(lambda t: f"{t.year},{FRENCH_MONTHS.split()[t.month - 1]}"), "1mo"),
    "prefixed months": ("year,period", format_months(lambda t: f"{t:%Y,M%m}"), "1mo"),
    "range": ("Period", format_ranges("%d.%m.%Y %H:%M", " - %d.%m.%Y %H:%M"), "1h"),
    "range with a word": ("Zeitraum", format_ranges("%d.%m.%y %H:%M", " bis %d.%m.%y %H:%M"), "1h"),
    "range with a remark": ("MTU", format_ranges("%d/%m/%Y %T", " - %d/%m/%Y %T (UTC)"), "1h"),
    "range to a time of day": ("time", format_ranges("%F %R", " \N{EN DASH} %R", HOUR / 2), "30min"),
    "range like an offset": ("time", format_ranges("%F %R", "-%R"), "1h"),
    "range to 24:00": ("time", [text.replace("-00:00", "-24:00") for text in format_ranges("%F %R", "-%R")], "1h"),
    "range beside a date": ("date,slot", format_ranges("%F,%R", "-%R", HOUR / 4), "15min"),
    "range of hours": ("date,Hours", format_ranges("%F,%H", " - %H"), "1h"),
    "ISO interval": ("time", format_ranges("%FT%RZ", "/%FT%RZ"), "1h"),
    "range of days": ("week", format_ranges("%d.%m.%y", " - %d.%m.%y", 7 * DAY, 6 * DAY), "1w"),
    "range of a month": ("m", format_months(lambda t: f"{t:%F}/{(t + 32 * DAY).replace(day=1) - DAY:%F}"), "1mo"),
}
all_time_columns = pytest.mark.parametrize(("header", "times", "step"), TIME_COLUMNS.values(), ids=TIME_COLUMNS)


@all_time_columns
def test_added_rows_have_the_format_of_the_time_columns(read, fill, header, times, step):
    table = read(build_csv(header, times, ABSENT_ROWS))
    assert (table.description["step"], table.panel.values.shape) == (step, (1, len(times)))
    assert fill(table, add_rows=True) == build_csv(header, times)


@all_time_columns
def test_a_batch_of_one_row_has_the_time_that_it_has_in_the_table(read, header, times, step):
    table = read(build_csv(header, times))
    schema = TableSchema.from_json(table.schema.to_json())
    for row in (0, 1, 24, 49):
        batch = CsvTable.from_bytes(
            build_csv(header, times[row : row + 1]).encode(), ReadOptions(), BadRowHandler(False)
        )
        assert read_batch(batch, schema).time_column.row_timestamps.tolist() == [table.time_column.row_timestamps[row]]


@pytest.mark.parametrize(
    "name", ["short names", "decimal hours", "HHMM to 2400", "German months", "range beside a date"]
)
def test_fills_are_logged_and_kept(run_in_process, name):
    header, times, _ = TIME_COLUMNS[name]
    values = [f"{50 + 20 * math.sin(row / 4):.2f}" for row in range(len(times))]
    lines = [f"{time},{'' if row == 9 else values[row]}\n" for row, time in enumerate(times) if row != 24]
    Path("in.csv").write_text(f"{header},x\n" + "".join(lines), "utf-8")
    run_in_process("in.csv", "--add-rows", "-o", "first.csv", "--fills", "fills.csv")
    fills = list(csv.DictReader(Path("fills.csv").read_text("utf-8").splitlines()))
    assert [fill["time"] for fill in fills] == [times[row].replace(",", " ") for row in (9, 24)]
    Path("fills.csv").write_text(Path("fills.csv").read_text("utf-8").replace(fills[1]["value"], "51.23", 1), "utf-8")
    run_in_process("in.csv", "--add-rows", "-o", "second.csv", "--keep", "fills.csv")
    assert Path("second.csv").read_text("utf-8").splitlines()[25] == f"{times[24]},51.23"


@pytest.mark.parametrize("name", ["short names", "decimal hours", "HHMM", "German months", "range"])
def test_typed_columns_are_read_and_extended(read, fill, name):
    header, times, _ = TIME_COLUMNS[name]
    complete, incomplete = (
        pyarrow.csv.read_csv(io.BytesIO(build_csv(header, times, absent).encode())) for absent in ((), ABSENT_ROWS)
    )
    assert fill(read(incomplete), add_rows=True).equals(complete)


@pytest.mark.parametrize(
    ("header", "times", "options"),
    [
        ("a,b,c", format_times("%Y,%m,%d", DAY, 20, datetime(2031, 5, 1)), {"time": "a,b,c"}),
        ("c,a,b", format_times("%d,%Y,%m", DAY), {"time": "a,b,c"}),
        ("day,month,year", format_times("%d,%m,%Y", DAY), {"time": "day,month,year"}),
        ("a,b", format_times("%R,%F", HOUR), {"time": "a,b"}),
        ("a,b,c", TIME_COLUMNS["decimal hours"][1], {"time": "a,b,c"}),
        ("a,b,c", TIME_COLUMNS["HHMM"][1], {"time": "a,b,c", "time_format": "%Y %j %H%M"}),
        ("a,b,c", TIME_COLUMNS["decimal hours"][1], {"time": "a,b,c", "time_format": "%Y,%j,%H"}),
        ("a,b,c", format_times("%d,%m,%y", DAY), {"time": "a,b,c", "time_format": "%d %m %y"}),
    ],
)
def test_the_time_option_names_several_columns(read, fill, header, times, options):
    assert fill(read(build_csv(header, times, {3, 8}), **options), add_rows=True) == build_csv(header, times)


def test_a_file_with_no_header_has_date_fields(read, fill):
    times = format_times("%y,%m,%d,%H", HOUR)
    complete, incomplete = (build_csv("", times, absent).partition("\n")[2] for absent in ((), ABSENT_ROWS))
    assert fill(read(incomplete), add_rows=True) == complete


def test_the_name_of_a_month_that_no_row_has_is_in_the_language_of_the_others(read, fill):
    header, times, _ = TIME_COLUMNS["German months"]
    assert fill(read(build_csv(header, times[:14], {2, 9})), add_rows=True) == build_csv(header, times[:14])


def test_month_names_keep_the_encoding_of_the_file(read, fill):
    header, times, _ = TIME_COLUMNS["German months"]
    output = fill(read(build_csv(header, times, {14}).encode("latin-1")), add_rows=True)
    assert output.encode(errors="surrogateescape") == build_csv(header, times).encode("latin-1")


@pytest.mark.parametrize(
    ("header", "count"), [("year,plot", 12), ("year,plot", 4), ("year,state", 52), ("date,plot", 24)]
)
@pytest.mark.parametrize("seed", range(3))
def test_numbered_subjects_are_not_a_calendar_field(read, header, count, seed):
    levels = np.random.default_rng(seed).normal(50, 10, count)
    levels = np.sort(levels) if seed == 0 else levels
    times = range(2001, 2021) if "year" in header else format_times("%F", DAY, 20)
    lines = (f"{time},{n + 1},{levels[n] + row / 7:.2f}\n" for row, time in enumerate(times) for n in range(count))
    assert read(f"{header},x\n" + "".join(lines)).panel.values.shape == (count, 20)


@pytest.mark.parametrize(("name", "values"), [("month", range(1, 13)), ("hour", range(24))])
def test_a_numbered_subject_is_not_a_year_or_a_day(read, name, values):
    times = [f"{subject},{value}" for subject in range(1, 20) for value in values]
    assert "patient" not in read(build_csv(f"patient,{name}", times)).schema.time_columns


def test_depths_that_look_like_hours_are_ids(read):
    lines = (
        f"{day},{depth},{depth / 7 + row:.2f}\n"
        for row, day in enumerate(format_times("%F", DAY, 20))
        for depth in range(0, 2400, 100)
    )
    assert read("date,depth,x\n" + "".join(lines)).panel.values.shape == (24, 20)


def test_fields_between_named_ones_need_no_row_order(read):
    header, times, _ = TIME_COLUMNS["short names"]
    lines = np.random.default_rng(0).permutation(build_csv(header, times).splitlines(keepends=True)[1:])
    np.testing.assert_array_equal(read(f"{header},x\n" + "".join(lines)).panel.values, [np.arange(100, 300)])


def test_a_timestamp_takes_priority_over_fields_with_no_year(read):
    times = format_times(lambda t: f"{t:%-d,%-H},{t.timestamp():.0f}", HOUR, start=datetime(2031, 5, 1, tzinfo=UTC))
    assert read(build_csv("day,hour,timestamp", times)).schema.time_columns == ("timestamp",)


def test_small_integers_after_the_fields_are_a_series(read):
    times = format_times(lambda t: f"{t:%Y,%m,%d,%H},{10 + t.hour // 4}", HOUR)
    assert read(build_csv("a,b,c,d,temp", times)).panel.names == ["temp", "x"]


@pytest.mark.parametrize(
    ("name", "cell"), [("HHMM", "2032,1,1275"), ("decimal hours", "2032,1,99"), ("range", "01.01.2032 00:00 - ")]
)
def test_one_invalid_time_is_rejected_by_line(read, name, cell):
    header, times, _ = TIME_COLUMNS[name]
    with pytest.raises(InputError, match=r"line 102: the time .* cannot be read"):
        read(build_csv(header, [*times[:100], cell, *times[101:]]))


def test_negative_offsets_of_several_sites_are_not_ranges(read):
    lines = (
        f"{day}T00:00-0{hours}:00,site {hours},{day[-2:]}.5\n" for day in format_times("%F", DAY, 9) for hours in "568"
    )
    assert read("time,site,x\n" + "".join(lines), step="1d").time_column.is_zone_aware


@pytest.mark.parametrize(("header", "remark"), [("MTU", " (CET/CEST)"), ("Zeit (MEZ/MESZ)", "")])
def test_the_row_of_a_skipped_hour_stays_empty(read, fill, header, remark):
    times = format_times(lambda t: f"{t:%d.%m.%Y %R} - {t + HOUR:%d.%m.%Y %R}{remark}", HOUR, 72, datetime(2031, 3, 29))
    expected = build_csv(header, times).replace(f"{times[26]},126", f"{times[26]},")
    table = read(expected.replace(f"{times[40]},140", f"{times[40]},"))
    assert table.panel.values.shape == (1, 71)
    assert fill(table, add_rows=True) == expected


def test_the_ranges_of_a_repeated_hour_are_separate_steps(read, fill):
    instants = format_times(
        lambda t: t.astimezone(ZoneInfo("Europe/Paris")), HOUR, 72, datetime(2031, 10, 25, tzinfo=UTC)
    )
    times = [f"{time:%F %R} - {time + HOUR:%F %R} (CET/CEST)" for time in instants]
    assert fill(read(build_csv("MTU", times, {5, 26})), add_rows=True) == build_csv("MTU", times)


def test_a_range_is_text_in_parquet(read, fill):
    header, times, _ = TIME_COLUMNS["range"]
    output = fill(read(build_csv(header, times, ABSENT_ROWS)), add_rows=True, format="parquet")
    assert output[header].to_pylist() == times


def test_a_skipped_row_with_an_invalid_hour_does_not_affect_added_rows(read, fill):
    times = [*format_times("%F %R", HOUR), "2032-01-07 99:00"]
    table = read(build_csv("time", times, ABSENT_ROWS), bad_rows="skip")
    assert fill(table, add_rows=True) == build_csv("time", times)


@pytest.mark.parametrize(
    ("header", "time_format", "step"),
    [
        ("94255,2018,1000", "%-j,%-H%M", 10 * MINUTE),
        ("0,0,0,0,7", "%Y,%m,%d,%H", HOUR),
        ("1,2,3,4000,5", "%Y,%m,%d,%H", HOUR),
    ],
)
def test_a_numeric_first_line_with_no_valid_time_is_a_header(read, fill, header, time_format, step):
    times = format_times(time_format, step, 400, datetime(2031, 3, 1))
    lines = [f"{header}\n", *(f"{time},{100 + row}\n" for row, time in enumerate(times))]
    table = read("".join([*lines[:51], f"{times[50]},\n", *lines[52:]]))
    assert table.panel.values.shape == (1, 400)
    assert fill(table) == "".join(lines)


def test_a_first_line_with_a_valid_time_or_a_missing_cell_is_a_row(read):
    first, *others = (f"{time},{row % 7},2.5\n" for row, time in enumerate(format_times("%Y,%m,%d,%H", HOUR)))
    assert read("".join([first, *others])).panel.values.shape == (2, 200)
    with pytest.raises(InputError, match=r"line 1: the time .* cannot be read; .*--time,"):
        read("".join(["2031,12,32,00,,2.5\n", *others]))
