"""A schema is plain data, and parsing in batches with it equals parsing at once."""

import pickle
from datetime import UTC, datetime, timedelta
from itertools import batched
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.formats.datetime_parsing import ParsedDatetimes
from tscomplete_cli.tables.formats.number_parsing import NumberParser
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.parsed_table import read_batch
from tscomplete_cli.tables.reader import align_table
from tscomplete_cli.tables.schema.inference import infer_schema
from tscomplete_cli.tables.schema.table_schema import TableSchema
from tscomplete_cli.tables.sources.arrow_table import ArrowTable
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler

TIMES = [datetime(2031, 3, 11, tzinfo=UTC) + timedelta(hours=12 * step) for step in range(6)]
TIME_FORMATTERS = {
    "iso": lambda time: [f"{time:%Y-%m-%d %H:%M}"],
    "day first": lambda time: [f"{time:%d/%m/%Y %H:%M}"],
    "month first": lambda time: [f"{time:%m/%d/%y %I:%M %p}"],
    "offset": lambda time: [time.astimezone(ZoneInfo("Asia/Kolkata")).isoformat()],
    "abbreviation": lambda time: [f"{time.astimezone(ZoneInfo('America/New_York')):%Y-%m-%d %H:%M %Z}"],
    "compact": lambda time: [f"{time:%Y%m%d%H%M}"],
    "epoch": lambda time: [f"{time.timestamp() * 1000:.0f}"],
    "two columns": lambda time: [f"{time:%Y-%m-%d} 00:00", f"{time:%H:%M}"],
}


def load_csv(lines, schema=None, **options):
    data, bad_rows = "".join(lines).encode(), BadRowHandler(should_skip=False)
    if schema:
        return CsvTable.from_schema(data, schema, bad_rows)
    return CsvTable.from_bytes(data, ReadOptions(**options), bad_rows)


def copy_schema(schema):
    """Return the schema after a JSON round trip, and check that it survives pickling too."""
    copy = TableSchema.from_json(schema.to_json())
    assert copy == schema == pickle.loads(pickle.dumps(schema))
    return copy


def collect_cells(parsed_tables):
    """Map each (series name, timestamp) to its value, "missing" or "other"."""
    cells = {}
    for table in parsed_tables:
        values, times = table.numbers.values, table.time_column.row_timestamps
        for (field, row), value in np.ndenumerate(values):
            name = table.catalog.names[table.catalog.group_keys.group_index[row] * len(values) + field]
            status = "missing" if table.numbers.missing_mask[field, row] else "other"
            cells[name, times[row]] = status if np.isnan(value) else value
    return cells


def read_in_batches(header, lines, batch_size=1, **options):
    """Return the schema and the cells, after checking that the batches agree with the whole table."""
    sample = load_csv([header, *lines], **options)
    schema = copy_schema(infer_schema(sample, ReadOptions(**options)))
    expected = collect_cells([read_batch(sample, schema)])
    batches = (load_csv(batch, schema) for batch in batched(lines, batch_size, strict=False))
    assert collect_cells(read_batch(batch, schema) for batch in batches) == expected
    return schema, expected


def generate_rows(shape, seed):
    """Return the column names after the time, rows of (time, ids, values), and the expected cells."""
    values = np.random.default_rng(seed).uniform(-50, 50, (len(TIMES), 2)).round(2).astype(object)
    values[seed % len(TIMES), seed % 2] = None
    expected = {
        (name, time.timestamp() * 1e6): "missing" if value is None else value
        for time, row in zip(TIMES, values, strict=True)
        for name, value in zip("ab", row, strict=True)
    }
    if shape == "wide":
        return ["a", "b"], [(time, [], row) for time, row in zip(TIMES, values, strict=True)], expected
    rows = [(time, ["ab"[index]], [values[step, index]]) for step, time in enumerate(TIMES) for index in range(2)]
    return ["sensor", "value"], rows, expected


@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize("format_name", TIME_FORMATTERS)
@pytest.mark.parametrize(
    ("delimiter", "decimal", "quote", "newline", "batch_size"),
    [(",", ".", "", "\n", 1), (";", ",", "", "\r\n", 1), ("\t", ".", '"', "\n", 4), (", ", ",", '"', "\n", 5)],
)
def test_csv_batches_equal_the_whole_table(shape, format_name, delimiter, decimal, quote, newline, batch_size):
    def format_line(cells):
        return delimiter.join(quote + cell + quote for cell in cells) + newline

    names, rows, expected = generate_rows(shape, seed=len(format_name) + batch_size)
    header = format_line(["date", "time"][: len(TIME_FORMATTERS[format_name](TIMES[0]))] + names)
    lines = [
        format_line(
            [*TIME_FORMATTERS[format_name](time), *ids, *(str(value or "NA").replace(".", decimal) for value in values)]
        )
        for time, ids, values in rows
    ]
    schema, cells = read_in_batches(header, lines, batch_size)
    assert (schema.shape, cells) == (shape, expected)


@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize(
    "convert_time", [lambda time: time, lambda time: int(time.timestamp()), "{:%d/%m/%Y %H:%M}".format]
)
def test_parquet_batches_equal_the_whole_table(tmp_path, shape, batch_size, convert_time):
    names, rows, expected = generate_rows(shape, seed=batch_size)
    columns = zip(*([convert_time(time), *ids, *values] for time, ids, values in rows), strict=True)
    pq.write_table(pa.table(list(columns), ["time", *names]), path := tmp_path / "input.parquet")
    sample = ArrowTable.from_parquet(pa.BufferReader(path.read_bytes()))
    schema = copy_schema(infer_schema(sample, ReadOptions()))
    # Columns match by name, so their order may differ.
    tables = (pa.table(batch).select([2, 1, 0]) for batch in pq.ParquetFile(path).iter_batches(batch_size))
    batches = [ArrowTable.from_loader(lambda table=table: table) for table in tables]
    assert collect_cells(read_batch(batch, schema) for batch in batches) == expected
    assert collect_cells([read_batch(sample, schema)]) == expected


@pytest.mark.parametrize(
    ("lines", "expected_time", "expected_value"),
    [
        (["03/04/2031;1\n", "03/13/2031;2\n"], "2031-03-04", 1),
        (["03/04/2031;1\n", "13/04/2031;2\n"], "2031-04-03", 1),
        (["2031-03-04;1.234\n", "2031-03-05;2,5\n"], "2031-03-04", 1234),
        (["2031-03-04;1,234\n", "2031-03-05;2.5\n"], "2031-03-04", 1234),
        (["31.12.68;1\n", "01.01.69;2\n"], "1968-12-31", 1),
        (["2031-03-04;1\n", "2031-03-04 01:00+02:00;2\n"], "2031-03-03T22:00", 1),
    ],
)
def test_the_schema_decides_a_row_that_is_ambiguous_alone(lines, expected_time, expected_value):
    _, cells = read_in_batches("time;x\n", lines)
    assert cells["x", np.datetime64(expected_time, "us").astype(float)] == expected_value


def test_tokens_and_exclusions_apply_to_batches_that_lack_their_series():
    lines = [f"{time},{name},{value}\n" for time, value in enumerate([5, "off", -9999, 7], 1) for name in "abc"]
    options = {"na": ("a=5", "OFF"), "keep_value": ("b=-9999",), "exclude": ("c",)}
    _, cells = read_in_batches("time,sensor,value\n", lines, **options)
    assert [[cells[name, time] for time in (1, 2, 3, 4)] for name in "abc"] == [
        ["missing", "missing", "missing", 7],
        [5, "missing", -9999, 7],
        ["other"] * 4,
    ]


def test_series_in_rows_are_read_one_series_at_a_time():
    lines = ["Peru;1,5;;3\n", "Chad;4;5;6\n", "Laos;7;8;9,5\n"]
    schema, cells = read_in_batches("country;2029;2030;2031\n", lines, exclude=("Chad",))
    assert schema.shape == "series in rows"
    assert list(cells.values()) == [1.5, "missing", 3, 7, 8, 9.5]


def test_a_batch_skips_headers_and_comments_and_rejects_malformed_lines():
    lines = ["time,x\n", "2031-01-01,1\n", "2031-01-02,2\n"]
    schema = infer_schema(load_csv(lines), ReadOptions())
    parsed = read_batch(load_csv([*lines[:2], "# restart, ok\n", "\n", lines[0], lines[2]], schema), schema)
    assert align_table(parsed, BadRowHandler(should_skip=False), lenient=False).panel.values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="line 2 has 3 fields where the other rows have 2"):
        load_csv([lines[1], "2031-01-03,3,4\n"], schema)
    with pytest.raises(InputError, match="line 1 has a quote that is never closed"):
        load_csv(['2031-01-03,"3\n'], schema)
    with pytest.raises(InputError, match="no column 'x'"):
        read_batch(load_csv(["time,y\n", *lines[1:]]), schema)


def test_a_whole_file_is_parsed_once(read, monkeypatch):
    calls = []
    for target_class, name in (NumberParser, "parse_block"), (ParsedDatetimes, "__init__"):
        original = getattr(target_class, name)
        monkeypatch.setattr(target_class, name, lambda *args, call=original: calls.append(len(args[1])) or call(*args))
    read("time,x,y\n" + "".join(f"2031-01-{day:02},{day}.5,{day}.25\n" for day in range(1, 21)))
    assert [cell_count for cell_count in calls if cell_count > 1] == [20, 40]


def generate_times(step, count, is_open=lambda time: True):
    times = (datetime(2031, 3, 3, 0, 30) + index * step for index in range(count))
    return [time.isoformat() for time in times if is_open(time)]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (generate_times(timedelta(hours=1), 100), {}),
        (
            generate_times(timedelta(hours=1), 1000, lambda time: (time.day, time.hour) != (30, 2)),
            {"tz": "Europe/Paris"},
        ),
        (generate_times(timedelta(weeks=1), 100), {}),
        (generate_times(timedelta(days=1), 200, lambda time: time.weekday() < 5), {}),
        (generate_times(timedelta(hours=1), 2000, lambda time: time.weekday() < 5 and 9 <= time.hour < 17), {}),
        ([f"{year}-{month:02}-28" for year in range(1960, 1990) for month in (2, 5, 8, 11)], {}),
        ([f"{index / 10 + 0.07:.2f}" for index in range(-30, 70)], {}),
    ],
)
def test_a_time_has_the_same_absolute_step_in_two_files(read, times, options):
    def read_absolute_steps(start):
        grid = read("time,x\n" + "".join(f"{time},1\n" for time in times[start:]), **options).panel.grid
        return (grid.origin + grid.local_step_index)[start - len(times) :].tolist()

    for start in (1, 13, len(times) * 2 // 3):
        assert read_absolute_steps(start) == read_absolute_steps(0)[start:]


@pytest.mark.parametrize(
    ("times", "expected"),
    [(["1970-01-02 03:00", "1970-01-02 04:00"], 27), (["1971-02", "1971-03", "1971-04"], 13), (["-10", "-5", "0"], -2)],
)
def test_the_origin_counts_steps_from_1970_or_from_zero(read, times, expected):
    assert read("time,x\n" + "".join(f"{time},1\n" for time in times)).panel.grid.origin == expected
