"""Weeks, `strftime` codes, leap seconds, nanoseconds and periods, against their references."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tscomplete_cli
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.time_index.pandas_periods import decode_periods, encode_periods
from tscomplete_cli.tables.time_index.timestamps import infer_times

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def build_csv(times, header="time", absent=()):
    lines = (f"{time},{100 + row}\n" for row, time in enumerate(times) if row not in absent)
    return f"{header},x\n" + "".join(lines)


def format_times(time_format, start, step, count):
    return [(start + row * step).strftime(time_format) for row in range(count)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "time_format",
    [
        "%c",
        "%x %X",
        "%D %r",
        "%FT%T.%f",
        "%A %e %B %Y %k:%M:%S",
        "%a %-d %h %y, %l:%M:%S %P",
        "%-m/%-d/%Y %-I:%M:%S %p",
        "%C%y%m%d%H%M%S",
        "%Y%j %R:%S",
        "%G-W%V-%u %T",
        "%g%V%a %T",
        "%Y %U %w %T",
        "%Y %W %A %T",
        "%Y-%m-%d (%j, week %V of %G, %a) %T",
        "%d %b (%m) %Y%t%H:%M:%S %p 100%%",
        "%Ey-%Om-%Od %_H:%M:%S",
        "%^b %d %Y %T",
        "%F %T %z %Z",
        "%F %T%:z",
        "@%s.%f",
        "%F %T.000",
    ],
)
def test_strftime_codes_are_read_and_written(time_format, seed):
    rng = np.random.default_rng(seed)
    new_years = [datetime(year, 1, 1, tzinfo=UTC) for year in rng.integers(1972, 2067, 200)]
    day_ranges = rng.choice([8, 180], 200)
    seconds = rng.integers(-day_ranges * 86400, day_ranges * 86400)
    microseconds = rng.integers(0, 10**6, 200) * ("%f" in time_format)
    is_zoned = "z" in time_format or "%s" in time_format
    zone = ZoneInfo("America/St_Johns") if "z" in time_format else UTC
    times = [
        (start + timedelta(0, int(second), int(microsecond))).astimezone(zone)
        for start, second, microsecond in zip(new_years, seconds, microseconds, strict=True)
    ]
    # The C library computes %s in the system's zone.
    texts = [time.strftime(time_format.replace("%s", str(int(time.timestamp())))) for time in times]
    time_column = infer_times(arrays.from_strings(texts), "time", ReadOptions(time_format=time_format))
    expected = [(time - EPOCH) // timedelta(microseconds=1) for time in times]
    assert time_column.is_zone_aware == is_zoned
    assert time_column.timestamps[time_column.timestamp_index].tolist() == expected
    labels = time_column.format_labels(
        time_column.timestamps, time_column.utc_offsets, np.arange(len(time_column.timestamps))
    )
    assert strings.to_list(arrays.take_elements(labels, time_column.timestamp_index)) == texts


@pytest.mark.parametrize(("time_format", "first_absent"), [("%-d.%m.%Y", "1.06"), ("%b %e %Y", "Jun  1")])
def test_the_flag_decides_padding_that_no_row_shows(read, fill, time_format, first_absent):
    texts = format_times(time_format, date(2031, 5, 10), DAY, 50)
    assert texts[22].startswith(first_absent)
    table = read(build_csv(texts, absent=range(22, 31)), time_format=time_format)
    assert fill(table, add_rows=True) == build_csv(texts)


def test_literal_digits_in_a_format_must_match(read, fill):
    texts = format_times("%F %H:00", datetime(2031, 5, 8), DAY / 24, 30)
    table = read(build_csv(texts, absent={4}), time_format="20%y-%m-%d %H:00")
    assert fill(table, add_rows=True) == build_csv(texts)
    with pytest.raises(InputError, match="line 32: the time '2031-05-09 06:30' cannot be read"):
        read(build_csv([*texts, "2031-05-09 06:30"]), time_format="20%y-%m-%d %H:00")


@pytest.mark.parametrize("time_format", ["%Y-%Q", "%Y-%m-%", "yyyy-MM-dd", "%Y%J"])
def test_an_invalid_format_is_a_usage_error(read, time_format):
    with pytest.raises(UsageError, match="strftime code"):
        read(build_csv(["2031-01-01", "2031-01-02"]), time_format=time_format)


@pytest.mark.parametrize("year", [2020, 2023, 2024, 2026])
@pytest.mark.parametrize(
    ("time_format", "step"),
    [
        ("%G%V", WEEK),
        ("%GW%V", WEEK),
        ("%Y%j", DAY),
        ("%Y-%j", DAY),
        ("%G-W%V-%u", DAY),
        ("%GW%V%u", DAY),
        ("%G-W%V-%uT%H:%M", DAY / 2),
        ("%Y-%jT%H:%M:%SZ", DAY / 2),
        ("%Y%jT%H%M", DAY / 2),
    ],
)
def test_weeks_and_days_of_the_year_cross_the_new_year(read, fill, time_format, step, year):
    texts = format_times(time_format, datetime(year, 12, 28) - 20 * step, step, 60)
    table = read(build_csv(texts, "when", absent=(3, 20, 21, 23, 24)))
    assert fill(table, add_rows=True) == build_csv(texts, "when")


@pytest.mark.parametrize(
    ("header", "time_format", "start"),
    [("week", "%Y%W", date(2024, 9, 2)), ("week", "%Y%U", date(2023, 9, 3)), ("year,week", "%Y,%U", date(2023, 9, 3))],
)
def test_week_53_of_another_numbering_is_read(read, fill, header, time_format, start):
    texts = format_times(time_format, start, WEEK, 40)
    assert any(text.endswith("53") for text in texts)
    assert fill(read(build_csv(texts, header, (3, 18))), add_rows=True) == build_csv(texts, header)


def test_epidemiological_weeks_are_read(read, fill):
    week_counts = {2013: 52, 2014: 53, 2015: 52, 2016: 52}
    texts = [f"{year}{week + 1:02}" for year, count in week_counts.items() for week in range(count)]
    assert fill(read(build_csv(texts, "epiweek", {9})), add_rows=True) == build_csv(texts, "epiweek")


@pytest.mark.parametrize(
    ("header", "numbers", "step"),
    [
        ("week", range(202301, 202313), "1w"),
        ("month", range(202301, 202313), "1mo"),
        ("week", range(202320, 202353), "1w"),
        ("date", range(2023300, 2023366), "1d"),
        ("step", range(202301, 202341), "1"),
        ("time", range(202301, 202356), "1"),
        ("time", range(202301, 202500), "1"),
        ("sample", range(2023001, 2023300), "1"),
        ("time", range(2023001, 2023380), "1"),
        ("time", range(2000001, 2040001, 1000), "1000"),
    ],
)
def test_counts_that_look_like_dates_stay_numbers(read, fill, header, numbers, step):
    table = read(build_csv(numbers, header, absent={5}))
    assert table.description["step"] == step
    assert fill(table, add_rows=True) == build_csv(numbers, header)


@pytest.mark.parametrize(
    ("time_format", "step", "impossible"),
    [
        ("%G%V", WEEK, "202253"),
        ("%G-W%V", WEEK, "2022-W54"),
        ("%G-W%V-%u", DAY, "2022-W53-1"),
        ("%G-W%V-%u", DAY, "2022-W52-8"),
        ("%Y%j", DAY, "2022366"),
        ("%Y%j", DAY, "2023000"),
        ("%Y%m", 30.5 * DAY, "202213"),
    ],
)
def test_an_impossible_time_is_rejected_by_line(read, time_format, step, impossible):
    texts = format_times(time_format, datetime(2022, 12, 15) - 10 * step, step, 40)
    with pytest.raises(InputError, match=f"line 42: the time '{impossible}' cannot be read"):
        read(build_csv([*texts, impossible]))


@pytest.mark.parametrize("fractions", [[""], [".00", ".25", ".50", ".75"]])
@pytest.mark.parametrize(
    ("before", "after", "suffix", "zone_name"),
    [
        ("2016-12-31T23:59", "2017-01-01T00:00", "Z", None),
        ("2016-12-31 23:59", "2017-01-01 00:00", "", None),
        ("2015-07-01 05:29", "2015-07-01 05:30", "", "Asia/Kolkata"),
        ("2015-06-30T19:59", "2015-06-30T20:00", "-04:00", None),
    ],
)
def test_a_leap_second_is_a_separate_step(read, fill, before, after, suffix, zone_name, fractions):
    seconds = [f"{before}:{second}" for second in range(50, 61)]
    seconds += [f"{after}:{second:02}" for second in range(10)]
    texts = [second + fraction + suffix for second in seconds for fraction in fractions]
    leap_row = 10 * len(fractions)
    content = build_csv(texts, absent={2, leap_row - 1, leap_row + len(fractions), len(texts) - 3})
    table = read(content.replace(f",{100 + leap_row}\n", ",\n"), tz=zone_name)
    assert fill(table, add_rows=True) == build_csv(texts)
    assert table.warnings == []
    instants = fill(table, add_rows=True, format="parquet")["time"].cast(pa.int64())
    assert instants.to_pylist() == sorted(instants.to_pylist())
    assert instants[-1].as_py() - instants[0].as_py() == 20e6 - 1e6 / len(fractions)


def test_a_leap_second_is_added_for_a_site_that_lacks_it(read, fill):
    texts = [f"2016-12-31 23:59:{second}" for second in range(55, 61)]
    texts += [f"2017-01-01 00:00:0{second}" for second in range(5)]
    lines = [f"{text},{site},{row}\n" for site in "ab" for row, text in enumerate(texts)]
    table = read("time,site,x\n" + "".join(lines[:16] + lines[17:]))
    assert fill(table, add_rows=True) == "time,site,x\n" + "".join(lines)


@pytest.mark.parametrize("start", [datetime(2031, 5, 8, 9, 50), datetime(2016, 12, 31, 23, 50)])
def test_second_60_in_a_slower_table_is_the_next_minute(read, fill, start):
    texts = format_times("%F %T", start, timedelta(minutes=1), 20)
    texts[10] = texts[9][:-2] + "60"
    assert fill(read(build_csv(texts, absent={4, 11})), add_rows=True) == build_csv(texts)


@pytest.mark.parametrize("suffix", ["", "Z", "+02:00"])
@pytest.mark.parametrize("seed", range(3))
def test_nanoseconds_survive_from_csv_to_parquet(read, fill, seed, suffix):
    rng = np.random.default_rng(seed)
    start = int(rng.integers(-2e9, 4e9)) * 10**9
    ticks = start + np.arange(50) * 10**9 + rng.integers(0, 10**6, 50)
    texts = [f"{tick}{suffix}" for tick in ticks.astype("M8[ns]")]
    times = fill(read(build_csv(texts)), format="parquet")["time"]
    assert times.type.unit == "ns"
    offset = 7200 * 10**9 * (suffix == "+02:00")
    assert times.cast(pa.int64()).to_pylist() == (ticks - offset).tolist()


@pytest.mark.parametrize("fraction", [123456789, 123456123, 999999999, 1])
def test_added_rows_keep_the_nanoseconds_that_all_rows_share(read, fill, fraction):
    ticks = (1_900_000_000 + np.arange(20)) * 10**9 + fraction
    texts = ticks.astype("M8[ns]")
    table = read(build_csv(texts, absent={7}))
    assert fill(table, add_rows=True) == build_csv(texts)
    typed = fill(table, add_rows=True, format="parquet")
    assert typed["time"].cast(pa.int64()).to_pylist() == ticks.tolist()
    assert fill(read(typed.take([0, 1, 2, *range(4, 20)])), add_rows=True).equals(typed)


def test_epochs_keep_their_nanoseconds_in_parquet(read, fill):
    ticks = [(1_900_000_000 + row) * 10**9 + 123_456_700 + row for row in range(20)]
    assert fill(read(build_csv(ticks)), format="parquet")["time"].to_pylist() == ticks
    seconds = [Decimal(tick).scaleb(-9) for tick in ticks]
    assert fill(read(build_csv(seconds)), format="parquet")["time"].to_pylist() == seconds


@pytest.mark.filterwarnings("ignore:Period.* deprecated")
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "2M", "W", "W-SAT", "D", "B", "h", "15min", "s", "ms", "us", "ns"]
)
def test_periods_match_pandas(frequency):
    ordinals = np.random.default_rng(0).integers(-200, 200, 100)
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
    column = pa.array(periods.insert(len(periods), pd.NaT))
    starts = decode_periods(column)
    expected = [period.start_time for period in periods]
    assert [pd.Timestamp(start) for start in starts.to_pylist()[:-1]] == expected
    assert starts.null_count == 1
    assert encode_periods(starts[:-1], column.type).equals(column[:-1])


@pytest.mark.parametrize(("frequency", "step"), [("M", "1mo"), ("Q-NOV", "3mo"), ("h", "1h")])
def test_a_period_index_is_the_time(read, fill, frequency, step):
    frame = pd.DataFrame({"x": np.arange(30.0) * 2.5}, pd.period_range("2031", periods=30, freq=frequency))
    incomplete_table = pa.table(frame.drop(frame.index[[7, 8]]))
    table = read(incomplete_table)
    assert table.description["step"] == step
    pd.testing.assert_frame_equal(fill(table, add_rows=True).to_pandas(), frame)
    completed = tscomplete_cli.complete(incomplete_table, add_rows=True).to_pandas()
    pd.testing.assert_index_equal(completed.index, frame.index)
    assert not completed["x"].isna().any()


def test_periods_in_parquet_are_read_without_pandas(tmp_path):
    frame = pd.DataFrame({"x": np.arange(30.0) * 2.5}, pd.period_range("2031", periods=30, freq="M"))
    pq.write_table(pa.table(frame.drop(frame.index[7])), tmp_path / "in.parquet")
    arguments = ["complete", "in.parquet", "--add-rows", "-o", "out.parquet", "--fills", "fills.csv"]
    subprocess.run([sys.executable, "-m", "tscomplete_cli", *arguments], cwd=tmp_path, check=True)
    pd.testing.assert_index_equal(pd.read_parquet(tmp_path / "out.parquet").index, frame.index)
    assert pd.read_csv(tmp_path / "fills.csv")["time"].tolist() == ["2031-08-01"]


def test_periods_in_parquet_are_written_to_csv_as_dates(tmp_path):
    frame = pd.DataFrame({"x": np.arange(30.0) * 2.5}, pd.period_range("2031", periods=30, freq="M", name="month"))
    pq.write_table(pa.table(frame.drop(frame.index[7])), tmp_path / "in.parquet")
    # In a process that has not imported pandas, the extension type is not registered.
    arguments = ["complete", "in.parquet", "--add-rows", "-o", "out.csv"]
    subprocess.run([sys.executable, "-m", "tscomplete_cli", *arguments], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "out.csv")["month"].tolist() == [f"{month}-01" for month in frame.index]


def test_a_leap_second_is_read_without_a_date(read, fill):
    texts = [f"23:59:{second}" for second in range(50, 61)]
    texts += [f"00:00:0{second}" for second in range(9)]
    assert fill(read(build_csv(texts, absent={5, 11})), add_rows=True) == build_csv(texts)


def test_added_epochs_keep_the_nanoseconds_that_all_rows_share(read, fill):
    ticks = [(1_900_000_000 + row) * 10**9 + 123_456_789 for row in range(20)]
    assert fill(read(build_csv(ticks, absent={5})), add_rows=True) == build_csv(ticks)
