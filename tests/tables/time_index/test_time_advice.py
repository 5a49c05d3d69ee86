"""The advice in each error message about times gives the right output when it is followed."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tscomplete_cli
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.tables.time_index.pandas_periods import PeriodType

START = datetime(2031, 1, 1)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
ABSENT_ROW = 4


def format_times(time_format, step=DAY, count=12):
    return [(START + row * step).strftime(time_format) for row in range(count)]


def build_csv(header, times, absent=None):
    """The series is constant, so the right fill is known exactly."""
    return f"{header},x\n" + "".join(f"{time},7.5\n" for row, time in enumerate(times) if row != absent)


@pytest.fixture
def follow_advice(run_in_process):
    """Run on `content`, find `advice` in the error, and return the output of a second run with the flag that it names.

    The groups of `advice` are the flag and, if the message gives one, its value. Otherwise `value` is the user's.
    """

    def run_twice(content, advice, *value, options=(), output="out.csv"):
        if isinstance(content, pa.Table):
            pq.write_table(content, "input")
        else:
            Path("input").write_text(content, "utf-8")
        arguments = ["input", "--add-rows", "-o", output, *options]
        with pytest.raises((InputError, UsageError)) as error:
            run_in_process(*arguments)
        match = re.search(advice, str(error.value))
        assert match, error.value
        assert not Path(output).exists()
        run_in_process(*arguments, *match.groups(), *value)
        return pq.read_table(output) if output.endswith(".parquet") else Path(output).read_text("utf-8")

    return run_twice


@pytest.mark.parametrize("advice", [r"give (--time-format) (\S+) or", r"give (--time-format) \S+ or (\S+)$"])
@pytest.mark.parametrize(
    ("header", "time_format"),
    [
        ("date", "%d/%m/%Y"),
        ("date", "%-d-%-m-%Y"),
        ("date", "%d/%m/%y 09:30"),
        ("date", "%d-%m-%Y 09:30:00 PM"),
        ("date", "%d/%m/%Y 09:30-0500"),
        ("date", "%d/%m/%Y 00:00 - %d/%m/%Y 23:59"),
    ],
)
def test_either_format_resolves_an_ambiguous_date(follow_advice, header, time_format, advice):
    times = format_times(time_format)
    assert follow_advice(build_csv(header, times, ABSENT_ROW), advice) == build_csv(header, times)


def test_the_suggested_format_accepts_a_weekday(follow_advice):
    times = format_times("%a %d/%m/%Y")
    output = follow_advice(build_csv("date", times, ABSENT_ROW), r"give (--time-format) (\S+) or")
    assert output == build_csv("date", times)


@pytest.mark.parametrize(
    ("header", "time_format", "value"),
    [
        ("time", "%Y年%m月%d日", "%Y年%m月%d日"),
        ("date", "%d_%m_%Y", "%d_%m_%Y"),
        ("date,time", "%Y年%m月%d日,%H:%M", "%Y年%m月%d日"),
        ("date,time", "%Y年%m月%d日,%H:%M", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_a_format_reads_an_unreadable_time(follow_advice, header, time_format, value):
    times = format_times(time_format, 6 * HOUR if "%H" in time_format else DAY)
    output = follow_advice(build_csv(header, times, ABSENT_ROW), "give its (--time-format)", value)
    assert output == build_csv(header, times)


def test_the_suggested_format_joins_several_columns(follow_advice):
    times = format_times("%d,%m,%Y")
    content, options = build_csv("a,b,c", times, ABSENT_ROW), ["--time", "a,b,c"]
    assert follow_advice(content, r"give (--time-format) (\S+) or", options=options) == build_csv("a,b,c", times)


def test_other_columns_replace_an_unreadable_time(follow_advice):
    times = format_times("morning,%Y,%m,%d")
    output = follow_advice(build_csv("time,a,b,c", times, ABSENT_ROW), "name other columns with (--time)", "a,b,c")
    assert output == build_csv("time,a,b,c", times)


def test_row_numbers_replace_an_unreadable_time(follow_advice):
    expected = build_csv("time", [f"visit {letter}" for letter in "abcdefgh"])
    assert follow_advice(expected.replace("d,7.5", "d,"), "number the rows with (--time) (none)") == expected


def test_a_delimiter_splits_the_only_column(follow_advice):
    complete, incomplete = (build_csv("time", format_times("%F"), row).replace(",", "!") for row in (None, ABSENT_ROW))
    assert follow_advice(incomplete, "needs (--delimiter) '!'", "!") == complete


@pytest.mark.parametrize(
    ("pattern", "time_format"), [("dd/MM/yyyy", "%d/%m/%Y"), ("yyyy-mm-dd hh:mm:ss", "%F %T"), ("dmy", "%d/%m/%Y")]
)
def test_a_pattern_of_another_language_is_translated(follow_advice, pattern, time_format):
    times = format_times(time_format)
    advice, options = "(--time-format) .* try one like '(.*)'", ["--time-format", pattern]
    assert follow_advice(build_csv("date", times, ABSENT_ROW), advice, options=options) == build_csv("date", times)


@pytest.mark.parametrize(
    ("abbreviation", "options", "zone_name", "hours"),
    [("WIB", [], "Asia/Jakarta", 7), ("CST", ["--tz", "Europe/Paris"], "Asia/Shanghai", 8)],
)
def test_a_zone_resolves_an_abbreviation(follow_advice, abbreviation, options, zone_name, hours):
    content = build_csv("time", format_times(f"%F %R {abbreviation}", HOUR), ABSENT_ROW)
    output = follow_advice(content, "give the (--tz)", zone_name, options=options, output="out.parquet")
    assert output["time"].to_pylist() == [START.replace(tzinfo=UTC) + (row - hours) * HOUR for row in range(12)]


@pytest.mark.parametrize("options", [[], ["--tz", "Europe/Paris"]])
def test_a_format_reads_an_abbreviation_that_no_zone_has(follow_advice, options):
    times = format_times("%F %R LOCAL", HOUR)
    content, advice = build_csv("time", times, ABSENT_ROW), "or a (--time-format) that has it as literal text"
    assert follow_advice(content, advice, "%Y-%m-%d %H:%M LOCAL", options=options) == build_csv("time", times)


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_a_zone_replaces_the_unknown_zone_of_a_typed_column(follow_advice, output):
    seconds = [1_900_000_800 + row * 3600 for row in range(12)]
    times = pa.array(seconds, pa.timestamp("s", "Romance Standard Time")).cast(
        pa.timestamp("ms", "Romance Standard Time")
    )
    table = pa.table({"time": times, "x": [7.5] * 12}).take([row for row in range(12) if row != ABSENT_ROW])
    result = follow_advice(table, "name one with (--tz)", "Europe/Paris", output=output)
    if output.endswith(".csv"):
        assert result == build_csv("time", [f"{datetime.fromtimestamp(second, UTC):%F %T}Z" for second in seconds])
    else:
        assert result["time"].combine_chunks().equals(times)


def test_timestamps_replace_periods_of_an_unknown_frequency(run_in_process):
    frame = pd.DataFrame({"x": 7.5}, pd.period_range("2031", periods=12, freq="M", name="time"))
    table = pa.table({"time": PeriodType("SM").wrap_array(pa.array(frame.index.asi8)), "x": frame["x"].tolist()})
    with pytest.raises(InputError, match=re.escape("convert it with to_timestamp()")):
        tscomplete_cli.complete(table)
    frame.drop(frame.index[ABSENT_ROW]).to_timestamp().to_parquet("input")
    run_in_process("input", "--add-rows", "-o", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame.to_timestamp(), check_freq=False)
