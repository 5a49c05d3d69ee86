"""Time zones and their abbreviations, with `zoneinfo` as the reference."""

import zoneinfo
from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.time_index import zone_rules
from tscomplete_cli.tables.time_index.timestamp_text import format_as_text

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNUSUAL_ZONES = [
    "Europe/Dublin",
    "Australia/Lord_Howe",
    "Africa/Casablanca",
    "America/Santiago",
    "Asia/Gaza",
    "Pacific/Apia",
    "America/Boa_Vista",
    "Africa/Freetown",
]


def build_csv(times, header="time", absent=()):
    lines = (f"{time},{100 + row}\n" for row, time in enumerate(times) if row not in absent)
    return f"{header},x\n" + "".join(lines)


def build_times(zone_name, start, count=96, step=HOUR):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [(first + row * step).astimezone(ZoneInfo(zone_name)) for row in range(count)]


def to_microseconds(time):
    return (time - EPOCH) // timedelta(microseconds=1)


def get_instants(table):
    return table["time"].cast(pa.int64()).to_pylist()


def find_change_row(times):
    return next(row for row, time in enumerate(times) if time.tzname() != times[0].tzname())


@pytest.mark.parametrize("seed", range(16))
def test_offsets_and_folds_match_zoneinfo(seed):
    rng = np.random.default_rng(seed)
    name = [*UNUSUAL_ZONES, *rng.choice(sorted(zoneinfo.available_timezones()), 8)][seed]
    zone = ZoneInfo(str(name))
    days = np.arange(-40 * 365, 130 * 365) * 86400e6
    transitions = zone_rules.ZoneRules.from_times(days, str(name)).transitions
    near_transitions = transitions[:, None] + rng.integers(-60, 60, (len(transitions), 6)) * 900e6
    times = np.r_[rng.choice(days, 300), near_transitions.ravel(), transitions, transitions - 1e6]
    times = rng.permutation(times)[:1500]
    utc_times = [EPOCH + timedelta(microseconds=time) for time in times]
    expected = [utc_time.astimezone(zone).utcoffset().total_seconds() * 1e6 for utc_time in utc_times]
    np.testing.assert_array_equal(zone_rules.get_offsets(times, str(name)), expected)
    for fold, instants in enumerate(zone_rules.to_instants(times, str(name))):
        expected = [to_microseconds(utc_time.replace(tzinfo=zone, fold=fold)) for utc_time in utc_times]
        np.testing.assert_array_equal(instants, expected)


def test_zone_lookups_do_not_grow_with_the_row_count(monkeypatch):
    calls, get_zone_state = [], zone_rules.get_zone_state
    monkeypatch.setattr(zone_rules, "get_zone_state", lambda *args: calls.append(1) or get_zone_state(*args))
    offsets = zone_rules.get_offsets(1.9e15 + np.arange(500_000) * 60e6, "Europe/Paris")
    assert set(offsets) == {3600e6, 7200e6}
    assert len(calls) < 200


@pytest.mark.parametrize("time_format", ["%F %R %Z", "%F %R,%Z"])
@pytest.mark.parametrize(
    ("zone_name", "start"),
    [
        ("Asia/Shanghai", "2031-01-06"),
        ("America/Havana", "2031-10-31"),
        ("America/Chicago", "2031-03-07"),
        ("Europe/Dublin", "2031-10-24"),
        ("Europe/London", "2031-03-28"),
        ("Asia/Jerusalem", "2031-03-26"),
        ("Asia/Kolkata", "2031-03-26"),
        ("Asia/Manila", "2031-03-26"),
        ("Asia/Jakarta", "2031-03-26"),
        ("Pacific/Guam", "2031-03-26"),
        ("Africa/Lagos", "2031-03-26"),
        ("America/Santiago", "2031-09-05"),
        ("Europe/Paris", "2040-03-23"),
        ("Australia/Sydney", "2099-04-03"),
    ],
)
def test_the_zone_decides_what_an_abbreviation_means(read, fill, zone_name, start, time_format):
    times = build_times(zone_name, start)
    texts, header = [time.strftime(time_format) for time in times], "time" + ",zone" * ("," in time_format)
    table = read(build_csv(texts, header, absent=range(40, 60)), tz=zone_name)
    assert fill(table, add_rows=True) == build_csv(texts, header)
    assert table.alignment.timestamps.tolist() == list(map(to_microseconds, times))


@pytest.mark.parametrize(
    ("abbreviation", "zone_name", "hours"),
    [
        ("CST", "Asia/Shanghai", 8),
        ("BST", "Asia/Dhaka", 6),
        ("AST", "Asia/Riyadh", 3),
        ("AST", "America/Halifax", -4),
        ("BRT", "America/Sao_Paulo", -3),
        ("CST", "America/Chicago", -6),
        ("CDT", "America/Mexico_City", -5),
        ("EST", "Europe/Paris", -5),
        ("UTC", "Europe/Paris", 0),
    ],
)
def test_a_constant_abbreviation_is_kept_in_summer(read, fill, abbreviation, zone_name, hours):
    texts = [f"2031-07-01 {hour:02}:00 {abbreviation}" for hour in range(20)]
    table = read(build_csv(texts, absent={7}), tz=zone_name)
    assert fill(table, add_rows=True) == build_csv(texts)
    start = datetime(2031, 7, 1, tzinfo=UTC) - hours * HOUR
    expected = [to_microseconds(start + hour * HOUR) for hour in range(20)]
    assert get_instants(fill(table, add_rows=True, format="parquet")) == expected


@pytest.mark.parametrize(
    ("label", "zone_name", "message"),
    [
        (" CST", "Europe/Paris", "'CST' has several meanings, and Europe/Paris does not use it"),
        (",IST", "UTC", "'IST' has several meanings, and UTC does not use it"),
        (" AST", "Europe/Moscow", "'AST' has several meanings"),
        (" WIB", None, "'WIB' is not known; give the --tz"),
    ],
)
def test_an_unresolved_abbreviation_is_rejected(read, label, zone_name, message):
    texts = [f"2031-07-01 {hour:02}:00{label}" for hour in range(20)]
    with pytest.raises(InputError, match=message):
        read(build_csv(texts, "time" + ",zone" * ("," in label)), tz=zone_name)


def test_an_unknown_word_after_one_time_is_a_bad_row(read):
    texts = [f"{time:%F %R}" for time in build_times("UTC", "2031-07-01")]
    texts[5] += " reset"
    with pytest.raises(InputError, match=r"line 7: .* cannot be read"):
        read(build_csv(texts))
    assert read(build_csv(texts), bad_rows="skip").panel.values.shape == (1, 96)


@pytest.mark.parametrize(("zone_name", "start"), [("Europe/Dublin", "2031-03-28"), ("Asia/Jerusalem", "2031-03-26")])
def test_the_other_abbreviation_decides_without_a_zone(read, fill, zone_name, start):
    times = build_times(zone_name, start)
    table = read(build_csv(f"{time:%F %R %Z}" for time in times))
    assert get_instants(fill(table, format="parquet")) == list(map(to_microseconds, times))


def test_a_single_ambiguous_abbreviation_needs_a_zone_only_for_parquet(read, fill):
    texts = [f"2031-07-01 {hour:02}:00 CST" for hour in range(20)]
    table = read(build_csv(texts, absent={7}))
    assert fill(table, add_rows=True) == build_csv(texts)
    with pytest.raises(InputError, match=r"'CST' has several meanings.*give the --tz"):
        fill(table, format="parquet")


def test_a_column_of_zone_names_decides_an_abbreviation(read, fill):
    times = build_times("Asia/Shanghai", "2031-01-06")
    table = read(build_csv((f"{time:%F %R %Z},Asia/Shanghai" for time in times), "time,tz"))
    assert get_instants(fill(table, format="parquet")) == list(map(to_microseconds, times))


@pytest.mark.parametrize("has_zone_option", [True, False])
@pytest.mark.parametrize("time_format", ["%FT%T%:z", "%F %R %Z", "%F %T %z %Z", "%F %R GMT%z (%Z)"])
@pytest.mark.parametrize("start", ["2031-03-28", "2044-10-28"])
def test_added_rows_take_the_offset_of_their_timestamp(read, fill, start, time_format, has_zone_option):
    times = build_times("Europe/Paris", start)
    texts, change = [time.strftime(time_format) for time in times], find_change_row(times)
    content = build_csv(texts, absent=range(change - 4, change + 5))
    table = read(content, tz="Europe/Paris" if has_zone_option else None)
    assert fill(table, add_rows=True) == build_csv(texts)


@pytest.mark.parametrize("zone_option", ["America/New_York", None])
def test_added_days_take_the_offset_of_their_date(read, fill, zone_option):
    start = datetime(2031, 2, 20, tzinfo=ZoneInfo("America/New_York"))
    texts = [(start + day * DAY).isoformat() for day in range(40)]
    table = read(build_csv(texts, absent=range(15, 22)), tz=zone_option)
    assert fill(table, add_rows=True) == build_csv(texts)


@pytest.mark.parametrize("time_format", ["%FT%T%:z", "%F %R %Z", "%F %T %z %Z"])
def test_an_offset_that_no_row_has_is_written_in_the_same_style(read, fill, time_format):
    zone = ZoneInfo("Europe/Paris")
    months = [datetime(2031 + row // 12, row % 12 + 1, 1, tzinfo=zone) for row in range(15)]
    texts = [month.strftime(time_format) for month in months]
    table = read(build_csv(texts, absent=range(3, 10)), tz="Europe/Paris")
    assert fill(table, add_rows=True) == build_csv(texts)


@pytest.mark.parametrize("suffix", ["Z", "+00:00", "+01:00"])
def test_a_fixed_offset_stays_fixed_across_a_change(read, fill, suffix):
    texts = [f"{time:%FT%T}{suffix}" for time in build_times("UTC", "2031-03-28")]
    table = read(build_csv(texts, absent=range(40, 60)), tz="Europe/London")
    assert fill(table, add_rows=True) == build_csv(texts)


@pytest.mark.parametrize("time_format", ["%F %R", "%FT%R%z"])
def test_a_second_time_column_follows_the_zone(read, fill, time_format):
    times = [time.strftime(time_format) for time in build_times("Europe/Paris", "2031-03-28")]
    texts = [f"{start},{end}" for start, end in pairwise(times)]
    table = read(build_csv(texts, "start,end", absent=range(45, 53)), tz="Europe/Paris")
    assert fill(table, add_rows=True) == build_csv(texts, "start,end")


def test_each_site_keeps_its_local_offset(read, fill):
    lines = [
        f"{time.isoformat()},{site},{100 + row}\n"
        for site, zone_name in (("a", "Europe/Paris"), ("b", "America/New_York"))
        for row, time in enumerate(build_times(zone_name, "2031-03-28"))
    ]
    present = [line for row, line in enumerate(lines) if row not in {*range(46, 52), 110, 145}]
    table = read("time,site,x\n" + "".join(present))
    assert fill(table, add_rows=True) == "time,site,x\n" + "".join(lines)


def test_each_site_keeps_its_local_midnight(read, fill):
    lines = [
        f"{datetime(2031, 3, 1, tzinfo=ZoneInfo(zone_name)) + day * DAY},{site},{day}\n"
        for site, zone_name in (("a", "Europe/Paris"), ("b", "America/New_York"))
        for day in range(40)
    ]
    present = [line for row, line in enumerate(lines) if row not in {5, 29, 30, 31, 48, 49, 50}]
    table = read("time,site,x\n" + "".join(present))
    assert fill(table, add_rows=True) == "time,site,x\n" + "".join(lines)


@pytest.mark.parametrize("absent", [(), (5,), (6,), (5, 6, 7)])
@pytest.mark.parametrize(
    ("zone_name", "start"), [("America/Santiago", date(2031, 9, 1)), ("America/Havana", date(2031, 10, 27))]
)
def test_a_date_is_read_when_its_midnight_is_skipped_or_repeated(read, fill, zone_name, start, absent):
    dates = [start + day * DAY for day in range(20)]
    table = read(build_csv(dates, absent=absent), tz=zone_name)
    assert fill(table, add_rows=True) == build_csv(dates)
    midnights = [datetime.combine(day, datetime.min.time(), ZoneInfo(zone_name)) for day in dates]
    actual = get_instants(fill(table, add_rows=True, format="parquet"))
    assert actual == list(map(to_microseconds, midnights))


def test_a_skipped_time_or_date_is_never_added(read, fill):
    dates = [date(2011, 12, 20) + day * DAY for day in range(20)]
    content = build_csv(dates, absent={dates.index(date(2011, 12, 30))})
    assert fill(read(content, tz="Pacific/Apia"), add_rows=True) == content
    texts = [f"{date(2031, 3, 20) + day * DAY} 02:30" for day in range(20)]
    table = read(build_csv(texts, absent={10}), tz="Europe/Paris")
    assert fill(table, add_rows=True) == build_csv(texts).replace("03-30 02:30", "03-30 03:30")


@pytest.fixture
def private_zone(tmp_path):
    """A copy of Europe/Paris under a name that only `zoneinfo` can find, and Arrow cannot."""
    (tmp_path / "Private").mkdir()
    rules = files("tzdata.zoneinfo").joinpath("Europe", "Paris").read_bytes()
    (tmp_path / "Private" / "Paris").write_bytes(rules)
    zoneinfo.reset_tzpath([tmp_path])
    yield "Private/Paris"
    zoneinfo.reset_tzpath()
    ZoneInfo.clear_cache(only_keys=["Private/Paris"])


def test_the_system_zone_database_is_not_used(read, fill, private_zone):
    times = build_times("Europe/Paris", "2040-10-26")
    instants = list(map(to_microseconds, times))
    table = read(build_csv((f"{time:%F %R}" for time in times), absent={9}), tz=private_zone)
    typed = fill(table, add_rows=True, format="parquet")
    assert get_instants(typed) == instants
    table = read(typed.take([*range(20), *range(21, 96)]))
    assert table.panel.grid.local_step_index[-1] == 94
    assert get_instants(fill(table, add_rows=True)) == instants
    expected = [f"{time:%F %T.%f%z}".encode() for time in times]
    assert format_as_text(typed["time"]).to_pylist() == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize(
    ("zone_name", "expected"),
    [
        ("UTC", "1970-01-01 00:00:00{}Z"),
        ("-03:30", "1969-12-31 20:30:00{}-0330"),
        ("Asia/Kolkata", "1970-01-01 05:30:00{}+0530"),
    ],
)
def test_zoned_timestamps_are_formatted_as_arrow_does(unit, zone_name, expected):
    fraction = {"s": "", "ms": ".000", "us": ".000000", "ns": ".000000000"}[unit]
    actual = format_as_text(pa.array([0, None], pa.timestamp(unit, zone_name)))
    assert actual.to_pylist() == [expected.format(fraction).encode(), b""]
