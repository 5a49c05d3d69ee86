"""Time formats and sampling grids, from the text of a table to its written output."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tscomplete_cli.durations import format_duration, parse_duration
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.panel import Grid

START = datetime(2031, 5, 8)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PARIS = ZoneInfo("Europe/Paris")


def build_csv(times, header="time", absent=(), values=None):
    """Return a CSV table with a linear series at `times`, without the rows in `absent`."""
    values = values or range(100, 100 + len(times))
    lines = (
        f"{time},{value}\n"
        for index, (time, value) in enumerate(zip(times, values, strict=True))
        if index not in absent
    )
    return f"{header},x\n" + "".join(lines)


def format_times(format, count=200, step=HOUR, start=START):
    format_time = format if callable(format) else lambda time: time.strftime(format)
    return [format_time(start + index * step) for index in range(count)]


def format_months(count, format_month, month_step=1):
    return [format_month(2031 + index * month_step // 12, index * month_step % 12 + 1) for index in range(count)]


def to_epoch_seconds(time):
    return int(time.replace(tzinfo=UTC).timestamp())


def format_paris_times(format, month=10, count=100, step=HOUR):
    start = datetime(2031, month, 24 if month == 10 else 28, tzinfo=UTC)
    return format_times(lambda time: time.astimezone(PARIS).strftime(format), count, step, start)


TIME_COLUMNS = {
    "iso": ("time", format_times("%Y-%m-%dT%H:%M:%SZ"), "1h"),
    "fractions": ("time", format_times("%Y-%m-%d %H:%M:%S.%f", step=timedelta(milliseconds=250)), "250ms"),
    "offsets": ("time", format_paris_times("%Y-%m-%d %H:%M%z"), "1h"),
    "days with offsets": ("time", format_times("%Y-%m-%dT%H:%M%z", 300, DAY, START.replace(tzinfo=PARIS)), "1d"),
    "zone column": ("time,zone", format_paris_times("%Y-%m-%d %H:%M,%Z"), "1h"),
    "repeated hour": ("time", format_paris_times("%Y-%m-%d %H:%M"), "1h"),
    "repeated quarter hours": ("time", format_paris_times("%d.%m.%Y %H:%M", count=300, step=HOUR / 4), "15min"),
    "day first": ("time", format_times("%d/%m/%Y %H:%M"), "1h"),
    "day first by continuity": ("time", format_times("%d/%m/%Y %H:%M", 70), "1h"),
    "month first by continuity": ("time", format_times("%m/%d/%y %H:%M", 70), "1h"),
    "twelve hours": (
        "time",
        format_times(lambda t: f"{t.month}/{t.day}/{t.year} {(t.hour - 1) % 12 + 1}:00 {t:%p}"),
        "1h",
    ),
    "two-digit years": ("date", format_times("%d-%m-%y", 60, DAY), "1d"),
    "month names": ("date", format_times("%d-%b-%Y", 60, DAY), "1d"),
    "long month names": ("date", format_times('"%A, %B %d, %Y"', 200, DAY), "1d"),
    "mail": ("date", format_times('"%a, %d %b %Y %H:%M:%S GMT"'), "1h"),
    "date command": ("date", format_times("%a %b %d %H:%M:%S UTC %Y"), "1h"),
    "two columns": ("Date,Time", format_times("%d/%m/%Y,%H.%M.%S"), "1h"),
    "time before date": ("Time,Date", format_times("%I:%M %p,%Y-%m-%d"), "1h"),
    "date and hour": ("date,hour", format_times(lambda t: f"{t:%Y-%m-%d},{t.hour}"), "1h"),
    "compact date and time": ("date,time", format_times("%Y%m%d,%H%M"), "1h"),
    "four columns": ("year,month,day,hour", format_times(lambda t: f"{t.year},{t.month},{t.day},{t.hour}"), "1h"),
    "start and end": ("from,to", format_times(lambda t: f"{t:%Y%m%d%H%M},{t + HOUR:%Y%m%d%H%M}"), "1h"),
    "compact hours": ("MESS", format_times("%Y%m%d%H"), "1h"),
    "compact days": ("d", format_times("%Y%m%d", 60, DAY), "1d"),
    "time of day": ("time", format_times("%H:%M:%S", 60), "1h"),
    "epoch": ("when", format_times(to_epoch_seconds), "1h"),
    "epoch like a date": ("time", list(range(2031050800, 2031050900)), "1s"),
    "milliseconds": ("when", format_times(lambda t: to_epoch_seconds(t) * 10**3), "1h"),
    "nanoseconds": ("when", format_times(lambda t: to_epoch_seconds(t) * 10**9), "1h"),
    "serial": ("Date", [f"{47976 + index / 24:.6f}" for index in range(99)], "1h"),
    "newest first": ("time", format_times("%Y-%m-%d %H:%M")[::-1], "1h"),
    "weeks": ("date", format_times("%Y-%m-%d", 60, 7 * DAY), "1w"),
    "iso weeks": ("week", format_times("%G-W%V", 120, 7 * DAY), "1w"),
    "four weeks": ("date", format_times("%Y-%m-%d", 60, 28 * DAY), "4w"),
    "months": ("month", format_months(60, lambda y, m: f"{y}-{m:02}"), "1mo"),
    "named months": ("month", format_months(60, lambda y, m: f"{datetime(y, m, 1):%b-%y}"), "1mo"),
    "month starts": ("date", format_months(60, lambda y, m: f"{m}/1/{y}"), "1mo"),
    "month ends": ("date", format_months(60, lambda y, m: f"{datetime(y, m, 1) - DAY:%Y-%m-%d}"), "1mo"),
    "year and month": ("Year,Month", format_months(60, lambda y, m: f"{y},{m}"), "1mo"),
    "quarters": ("period", format_months(60, lambda y, m: f"{y}-Q{m // 3 + 1}", 3), "3mo"),
    "year and quarter": ("year,quarter", format_months(60, lambda y, m: f"{y},{m // 3 + 1}", 3), "3mo"),
    "years": ("Year", list(range(1950, 2010)), "1y"),
    "year starts": ("date", [f"{year}-01-01" for year in range(1950, 2010)], "1y"),
    "year and day": ("YEAR,DOY", format_times(lambda t: f"{t.year},{int(f'{t:%j}')}", 400, DAY), "1d"),
    "year and week": ("year,week", format_times("%G,%V", 120, 7 * DAY), "1w"),
    "five short names": ("YYYY,MM,DD,hh,mm", format_times("%Y,%m,%d,%H,%M", step=HOUR / 2), "30min"),
    "hour ending": ("Date,Hour Ending", format_times(lambda t: f"{t:%F},{t.hour + 1}", start=START + 3 * HOUR), "1h"),
    "few days, separate time column": ("Date,Time", format_times("%d/%m/%Y,%H:%M", 60), "1h"),
    "offset column": ("time,utc_offset", format_paris_times("%Y-%m-%d %H:%M,%z", 3), "1h"),
    "named zone column": ("time,tz", format_paris_times("%Y-%m-%d %H:%M,Europe/Paris", 3), "1h"),
    "browser": ("time", format_times("%a %b %d %Y %T GMT+0200 (Summer Time)"), "1h"),
    "elapsed hours": ("elapsed", [f"{hour}:00:00" for hour in range(60)], "1h"),
    "through 1969": ("month", format_months(60, lambda y, m: f"{datetime(y - 65, m, 1):%b-%y}"), "1mo"),
    "plain numbers": ("depth", list(range(0, 300, 5)), "5"),
    "tenths": ("t", [f"{index / 10:.1f}" for index in range(60)], "0.1"),
}


@pytest.mark.parametrize(("header", "times", "step"), TIME_COLUMNS.values(), ids=TIME_COLUMNS)
def test_absent_rows_are_found_and_written_in_the_format_of_the_time_column(read, fill, header, times, step):
    absent = (3, 20, 21, 37)
    table = read(build_csv(times, header, absent))
    assert table.description["step"] == step
    assert table.panel.values.shape == (1, len(times))
    assert table.description["absent_rows"] == len(absent)
    assert fill(table, add_rows=True) == build_csv(times, header)


@pytest.mark.parametrize("month", [3, 10])
@pytest.mark.parametrize("format", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%z"])
def test_a_daily_cycle_follows_local_time(read, fill, month, format):
    times = format_paris_times(format, month)
    table = read(build_csv(times, absent=(5, 70)), tz="Europe/Paris")
    hours = np.array([int(time[11:13]) for time in times])
    np.testing.assert_array_equal((table.panel.grid.local_step_index + hours[0]) % 24, hours)
    assert fill(table, add_rows=True) == build_csv(times)


def test_a_zone_gives_utc_times_a_local_step_index(read):
    times = format_times("%Y-%m-%dT%H:%MZ", 100, start=datetime(2031, 10, 24))
    assert read(build_csv(times), tz="Europe/Paris").panel.grid.local_step_index[-1] == 98


def test_jitter_drift_and_restarts_keep_one_step_per_row(read):
    rng = np.random.default_rng(0)
    grid_times = to_epoch_seconds(START) + np.arange(500) * 60
    for times in (
        grid_times + rng.integers(-12, 13, 500),
        grid_times + np.cumsum(rng.integers(0, 3, 500)),
        grid_times + 27 * (np.arange(500) > 250),
    ):
        table = read(build_csv(times.tolist()))
        np.testing.assert_array_equal(table.panel.values[0], np.arange(100, 600))


def test_nights_and_weekends_are_not_gaps(read):
    times = [t for t in format_times(lambda t: t, 24 * 28) if t.weekday() < 5 and 9 <= t.hour < 17]
    table = read(build_csv(times, absent=(30,)))
    grid = table.panel.grid
    assert table.panel.values.shape == (1, 160)
    np.testing.assert_array_equal(grid.local_step_index, np.arange(160))
    assert grid.calendar_periods[:2] == (8, 40)
    assert [grid.convert_to_steps(length) for length in ("2h", "1d", "1w", "7")] == [2, 8, 40, 7]
    assert [grid.format_steps(steps) for steps in (2, 8, 40)] == ["2h", "1d", "1w"]


def test_a_holiday_among_business_days_is_a_gap(read):
    times = [t.date() for t in format_times(lambda t: t, 28, DAY) if t.weekday() < 5]
    table = read(build_csv(times, absent=(9,)))
    assert (table.panel.values.shape, table.absent_mask.sum(), table.panel.grid.calendar_periods[0]) == ((1, 20), 1, 5)


@pytest.mark.parametrize("seed", range(20))
def test_rows_absent_at_random_do_not_imply_a_business_calendar(read, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(50, 500))
    absent = set(np.flatnonzero(rng.random(count) < rng.uniform(0.05, 0.7))) - {0, count - 1}
    assert read(build_csv(format_times(str, count), absent=absent)).panel.values.shape == (1, count)


def test_an_empty_row_between_observations_is_not_filled(read, fill):
    text = "time,x,note\n" + "".join(
        f"{time},{'' if index == 5 else index},\n{time + HOUR / 8},,door\n"
        for index, time in enumerate(format_times(lambda t: t, 12))
    )
    assert fill(read(text)) == text.replace("05:00:00,,", "05:00:00,5,")


def test_columns_with_separate_timestamps_share_one_grid(read):
    lines = (
        f"{time},{index},\n{time + timedelta(seconds=2)},,{-index}\n"
        for index, time in enumerate(format_times(lambda t: t, 60))
    )
    values = read("time,a,b\n" + "".join(lines)).panel.values
    np.testing.assert_array_equal(values, [np.arange(60), -np.arange(60)])


@pytest.mark.parametrize("sites", ["A", "AB"])
def test_a_daily_table_may_have_other_times_of_day(read, sites):
    lines = (
        f"{date},{site},{index},{index * 7 % 24}:{index:02}\n"
        for index, date in enumerate(format_times("%F", 30, DAY))
        for site in sites
    )
    table = read("date,site,gust,time of gust\n" + "".join(lines))
    np.testing.assert_array_equal(table.panel.values, [np.arange(30)] * len(sites))


def test_an_hour_is_repeated_every_autumn(read):
    start = datetime(2031, 10, 1, tzinfo=UTC)
    times = format_times(lambda time: f"{time.astimezone(PARIS):%F %R}", 10_000, start=start)
    values = read(build_csv(times)).panel.values[0]
    np.testing.assert_array_equal(values[~np.isnan(values)], np.arange(100, 10_100))
    assert np.isnan(values).sum() == 1  # With no zone, the hour that spring skips is a gap.


def test_empty_rows_on_the_grid_are_gaps(read):
    table = read(build_csv(format_times(str, 9), values=[1, "", 3, "", 5, "", 7, "", 9]))
    assert table.present_mask.tolist() == [[True] * 9]


def test_repeated_rows_with_equal_values_get_equal_fills(read, fill):
    text = "t,a,b\n0,1,1\n1,,2\n1,,2\n2,3,\n2,3,3\n3,,\n3,,\n4,5,5\n"
    assert fill(read(text)) == "t,a,b\n0,1,1\n1,2,2\n1,2,2\n2,3,3\n2,3,3\n3,4,4\n3,4,4\n4,5,5\n"


def test_times_on_no_grid_need_a_step_and_are_averaged(read):
    seconds = np.cumsum(np.random.default_rng(0).integers(1, 600, 200))
    text = build_csv((to_epoch_seconds(START) + seconds).tolist())
    with pytest.raises(InputError, match="no regular grid; give one, such as --step 5min"):
        read(text)
    hours = np.floor(seconds / 3600 + 0.5).astype(int)
    means = np.bincount(hours, np.arange(100, 300)) / np.bincount(hours)
    np.testing.assert_allclose(read(text, step="1h").panel.values[0], means)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["1970-01-01 00:00:00", *format_times(str, 50)], "line 2: the time '1970-01-01 00:00:00' is far"),
        ([*format_times("%F", 3000, DAY), "2099-01-01"], "line 3002: the time '2099-01-01' is far"),
        ([*format_times(to_epoch_seconds, 50), 0], "line 52: the time '0' is far"),
        ([*format_times(str, 9, start=datetime(2000, 1, 1)), *format_times(str, 50)], "line 2: .* is far"),
        (["2031-02-27", "2031-02-28", "2031-02-29", "2031-03-01"], "line 4: .*'2031-02-29' cannot"),
        (["2031-02-27", "", "2031-02-28", "2031-03-01"], "line 3: the time '' cannot be read"),
        (format_times("%d/%m/%Y", 12, DAY, datetime(2031, 1, 1)), "--time-format %d/%m/%Y or %m/%d/%Y"),
        (["2031-05-01", "2031-05-02", "2031-05-02", "2031-05-03"], "line 4 repeats .* of line 3"),
        (["2031-05-01", "2031-05-02"] * 9, "--id"),
        (format_times("%Y年%m月%d日", 9, DAY), "--time-format"),
    ],
)
def test_bad_times_are_rejected_by_line(read, times, message):
    with pytest.raises(InputError, match=message):
        read(build_csv(times))


@pytest.mark.parametrize("format", ["%Y年%m月%d日", "%Y/%j", "%d/%m/%Y", "%m/%d/%Y"])
def test_a_format_can_be_given(read, fill, format):
    times = format_times(format, 9, DAY, datetime(2031, 1, 1))
    table = read(build_csv(times, "when", absent=(4,)), time_format=format)
    assert fill(table, add_rows=True) == build_csv(times, "when")


def test_a_skipped_hour_cannot_have_an_observation(read):
    with pytest.raises(InputError, match=r"line 4: .* does not exist in Europe/Paris"):
        read(build_csv(format_times(str, 9, start=datetime(2031, 3, 30))), tz="Europe/Paris")


def test_a_grid_far_larger_than_the_file_is_rejected(read):
    with pytest.raises(InputError, match="over the limit; give a longer --step"):
        read(build_csv(format_times(str, 50, DAY)), step="1s")


@pytest.mark.parametrize("text", ["30s", "90min", "36h", "1d", "2w", "3mo", "1y", "250ms"])
def test_durations_are_formatted_as_they_are_parsed(text):
    amount, unit = parse_duration(text)
    assert format_duration(amount * unit) == text


@pytest.mark.parametrize("text", ["", "-1", "1M", "nan", "1 fortnight", "1d"])
def test_a_grid_without_timestamps_accepts_only_step_counts(text):
    with pytest.raises(UsageError):
        Grid.from_step_count(5).convert_to_steps(text)
