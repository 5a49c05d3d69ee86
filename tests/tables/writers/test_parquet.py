"""Parquet input keeps its schema and storage layout in Parquet output."""

import struct
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_arrow_table, read_table
from tscomplete_cli.tables.sources.arrow_table import ArrowTable
from tscomplete_cli.tables.sources.parquet_source import WkbType
from tscomplete_cli.tables.sources.raw_table import CellType
from tscomplete_cli.tables.writers.arrow_writer import ArrowWriter
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import check_output_format, write_changed_table

HOURS = [hour for hour in range(12) if hour != 4]


@pytest.mark.parametrize(
    ("add_rows", "expected_steps", "expected_flags"),
    [(False, [1, 2, 5], [0, 1, 0]), (True, [1, 2, 3, 5], [0, 1, 1, 0])],
)
def test_removed_rows_are_omitted(add_rows, expected_steps, expected_flags):
    table = read_arrow_table(pa.table({"t": [0, 1, 2, 4, 5], "x": [0, 1, None, 4, 5]}), ReadOptions())
    options = {"flags": True, "insertion_mask": table.absent_mask if add_rows else None}
    table = replace(table, superseded_rows=np.array([0, 3]))
    changes = TableChanges(table, np.arange(6.0)[None], infer_number_format(table), **options)
    output = ArrowWriter(changes).build_table()
    expected = {"t": expected_steps, "x": expected_steps, "x_filled": expected_flags}
    assert output.to_pydict() == expected


def test_unregistered_period_type_is_a_time_column():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq":"M"}'}
    table = pa.table([[700, 701]], pa.schema([pa.field("month", pa.int64(), metadata=metadata)]))
    raw_table = ArrowTable.from_loader(lambda: table)
    assert raw_table.column_types.tolist() == [CellType.TIME]
    assert raw_table.get_column(0).type.freq == "M"
    assert raw_table.get_column(0).to_pylist() == [700, 701]


@pytest.fixture
def complete_file(tmp_path):
    """Fill `input.parquet` by linear interpolation, and return the path of the output."""

    def complete_file(output_format="parquet", *, add_rows=False, flags=False):
        table = read_table(tmp_path / "input.parquet", ReadOptions())
        check_output_format(table, output_format)
        values = table.panel.values.copy()
        for series in values:
            observed = np.flatnonzero(~np.isnan(series))
            series[:] = np.interp(np.arange(len(series)), observed, series[observed])
        path = tmp_path / f"output.{output_format}"
        with path.open("wb") as sink:
            insertion_mask = table.absent_mask if add_rows else None
            changes = TableChanges(table, values, infer_number_format(table), insertion_mask, flags=flags)
            write_changed_table(changes, sink, output_format)
        return path

    return complete_file


@pytest.fixture
def input_path(tmp_path):
    return tmp_path / "input.parquet"


def build_table(**columns):
    """Twelve hours, with no row for hour 4 and a gap at hour 8. Each keyword is one more column."""
    times = [datetime(2031, 5, 8, hour) for hour in HOURS]
    return pa.table({"time": times, "x": [None if h == 8 else h / 2 for h in HOURS], **columns})


def write_with_duckdb(path, expressions):
    with duckdb.connect() as connection:
        connection.register("panel", build_table())
        connection.sql(f"COPY (SELECT *, {expressions} FROM panel) TO '{path}'")


def list_row_groups(path):
    metadata = pq.read_metadata(path)
    return [metadata.row_group(index) for index in range(metadata.num_row_groups)]


def test_int96_values_are_exact(input_path, complete_file):
    extremes = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1, 12), None] * 4
    table = build_table(
        valid_to=extremes[:11],
        received=pa.array([(hour - 5) * 10**17 + 1 for hour in HOURS], pa.timestamp("ns")),
        history=[[{"until": value}] for value in extremes[:11]],
    )
    pq.write_table(table, input_path, use_deprecated_int96_timestamps=True, store_schema=False)
    path = complete_file()
    assert pq.read_metadata(path).schema.equals(pq.read_metadata(input_path).schema)
    assert pq.read_table(path)["received"].equals(table["received"])
    output = pq.read_table(path, coerce_int96_timestamp_unit="us").drop_columns(["x", "received"])
    assert output.to_pydict() == table.drop_columns(["x", "received"]).to_pydict()


def test_int96_with_nanoseconds_beyond_2262_is_rejected(input_path, complete_file):
    table = build_table(valid_to=[datetime(9999, 12, 31, 0, 0, 1)] * 11)
    options = {"compression": "none", "use_deprecated_int96_timestamps": True}
    pq.write_table(table, input_path, **options)
    # pyarrow cannot write such a value, so one nanosecond is added to the stored time of day.
    old, new = (struct.pack("<q", nanoseconds) for nanoseconds in (10**9, 10**9 + 1))
    input_path.write_bytes(input_path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="column 'valid_to' has INT96 timestamps"):
        complete_file()
    assert "may be inexact" in read_table(input_path, ReadOptions()).warnings[0]
    assert "9999-12-31 00:00:01" in complete_file("csv").read_text()


@pytest.mark.parametrize(("add_rows", "expected"), [(False, [2, 6, 3]), (True, [2, 7, 3])])
def test_row_groups_are_preserved(input_path, complete_file, add_rows, expected):
    table = build_table()
    with pq.ParquetWriter(input_path, table.schema) as writer:
        for start, end in [(0, 2), (2, 8), (8, 8), (8, 11)]:
            writer.write_table(table[start:end])
    path = complete_file(add_rows=add_rows, flags=True)
    assert [row_group.num_rows for row_group in list_row_groups(path)] == expected
    assert pq.read_table(path)["x"].to_pylist() == [h / 2 for h in range(12) if h != 4 or add_rows]


def test_row_groups_shrink_by_their_removed_rows(input_path, tmp_path):
    pq.write_table(build_table(), input_path, row_group_size=2)
    table = read_table(input_path, ReadOptions())
    table = replace(table, superseded_rows=np.array([0, 1, 4]))
    changes = TableChanges(table, np.arange(12.0)[None] / 2, infer_number_format(table), table.absent_mask)
    with (path := tmp_path / "output.parquet").open("wb") as sink:
        write_changed_table(changes, sink, None)
    assert [row_group.num_rows for row_group in list_row_groups(path)] == [3, 1, 2, 2, 1]
    assert pq.read_table(path)["x"].to_pylist() == [h / 2 for h in (2, 3, 4, 6, 7, 8, 9, 10, 11)]


@pytest.mark.parametrize(
    ("keys", "add_rows", "expected_count"),
    [
        ([("site", "ascending"), ("time", "ascending")], True, 2),
        ([("note", "descending"), ("time", "ascending")], False, 2),
        # The added row has a null note, in the middle of a row group.
        ([("site", "ascending"), ("note", "descending")], True, 1),
        # The fill of the final null equals the value before it.
        ([("y", "ascending")], False, 1),
    ],
)
def test_sorting_columns_are_preserved_while_they_hold(input_path, complete_file, keys, add_rows, expected_count):
    table = build_table(
        tags=[{"a": 1, "b": 2}] * 11,
        site=pa.array(["north"] * 11).dictionary_encode(),
        note=list("kjihgfedcba"),
        y=[hour / 4 for hour in HOURS[:-1]] + [None],
    )
    declared = pq.SortingColumn.from_ordering(table.schema, keys)
    pq.write_table(table, input_path, sorting_columns=declared, row_group_size=6)
    for row_group in list_row_groups(complete_file(add_rows=add_rows)):
        assert row_group.sorting_columns == declared[:expected_count]


def test_sorting_column_is_dropped_if_a_fill_breaks_it(input_path, complete_file):
    table = build_table().sort_by("x")
    pq.write_table(table, input_path, sorting_columns=[pq.SortingColumn(1)])
    assert list_row_groups(complete_file())[0].sorting_columns == ()


@pytest.mark.parametrize("compression", ["lz4", "none", {"time": "zstd", "x": "lz4", "tags.list.element": "gzip"}])
def test_compression_is_preserved_per_column(input_path, complete_file, compression):
    pq.write_table(build_table(tags=[[1]] * 11, on=[True] * 11), input_path, compression=compression)
    expected, actual = (
        [chunk["compression"] for chunk in list_row_groups(path)[0].to_dict()["columns"]]
        for path in (input_path, complete_file(flags=True))
    )
    assert actual == [*expected, expected[0]]


@pytest.mark.parametrize("add_rows", [False, True])
def test_duckdb_types_are_preserved(input_path, complete_file, add_rows):
    write_with_duckdb(
        input_path,
        """'12:00:00+00'::TIMETZ AS opens, '{"a": 1}'::JSON AS constant, uuid() AS token,
        json_object('hour', hour(time)) AS varying, x::DECIMAL(4, 1) AS narrow,
        x::DECIMAL(12, 1) AS medium, x::DECIMAL(30, 20) AS wide, (2 * x)::INTEGER AS count,
        [1, 2] AS list, MAP {'a': 1} AS map, {'a': 1} AS struct, 'POINT(1 1)'::GEOMETRY AS point""",
    )
    path = complete_file(add_rows=add_rows)
    with duckdb.connect() as connection:
        expected, actual = (connection.read_parquet(str(file_path)) for file_path in (input_path, path))
        assert actual.types == expected.types
        assert expected.filter("x IS NOT NULL").except_(actual).fetchall() == []
        rows = actual.select("constant, narrow, medium, wide, count").fetchall()
    hours = range(12) if add_rows else HOURS
    assert rows == [('{"a": 1}', hour / 2, hour / 2, hour / 2, hour) for hour in hours]
    physical_types = {leaf.name: leaf.physical_type for leaf in pq.read_metadata(path).schema}
    assert (physical_types["narrow"], physical_types["medium"]) == ("INT32", "INT64")


def test_geometry_logical_type_is_preserved(input_path, complete_file):
    point = struct.pack("<BIdd", 1, 1, 2.5, 3.5)
    data_type = WkbType(pa.binary(), b'{"edges": "spherical"}')
    table = build_table(point=data_type.wrap_array(pa.array([point] * 11)))
    pq.write_table(table, input_path, store_schema=False)
    path = complete_file(add_rows=True)
    assert pq.read_metadata(path).schema.column(2).logical_type.type == "GEOGRAPHY"
    assert pq.read_table(path)["point"].to_pylist() == [point] * 12
    assert point.hex() in complete_file("csv").read_text()


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["{}"] * 11, pa.string_view()).cast(pa.json_(pa.string_view())),
        pa.array([1] * 11, pa.int8()).cast(pa.bool8()),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((11, 2))),
        pa.array([{"a": 1}] * 11, pa.struct([pa.field("a", pa.int8(), nullable=False)])),
        pa.array([Decimal("1.5")] * 11, pa.decimal32(5, 1)),
        pa.array([1.5] * 11, pa.float16()),
        pa.array([[1]] * 11, pa.list_(pa.int8())),
        pa.array([[str(hour)] for hour in HOURS], pa.list_(pa.string_view())),
        pa.nulls(11),
    ],
    ids=lambda column: str(column.type),
)
def test_arrow_types_are_preserved_with_added_rows(input_path, complete_file, column):
    pq.write_table(build_table(other=column), input_path, use_compliant_nested_type=False)
    path = complete_file(add_rows=True)
    assert pq.read_metadata(path).schema.equals(pq.read_metadata(input_path).schema)
    output = pq.read_table(path)["other"]
    assert output.type == column.type
    assert output[:4].to_pylist() + output[5:].to_pylist() == column.to_pylist()


@pytest.mark.parametrize(
    ("expressions", "input_type", "csv_cell"),
    [
        ("INTERVAL '14 months 2 days 3.5 seconds' AS other", "Interval", "P14M2DT3.500S"),
        ("'12:00:00+00'::TIMETZ AS opens, TIME '13:00' AS other", "Time", "13:00:00"),
        ("1::VARIANT AS other", "Variant", None),
        ("{'a': 1, 'b': 2} AS first, {'a': 1, 'b': [INTERVAL 1 DAY]} AS other", "Interval", None),
    ],
)
def test_unwritable_type_is_rejected_with_a_working_hint(input_path, complete_file, expressions, input_type, csv_cell):
    write_with_duckdb(input_path, expressions)
    with pytest.raises(InputError, match=f"column 'other' would change from {input_type}") as error:
        complete_file()
    assert ("write CSV" in str(error.value)) == (csv_cell is not None)
    if csv_cell:
        assert csv_cell in complete_file("csv").read_text()
    else:
        with pytest.raises(InputError, match="CSV cannot hold column"):
            complete_file("csv")
    write_with_duckdb(input_path, expressions.replace(" AS other", "::VARCHAR AS other"))
    assert pq.read_table(complete_file())["x"].null_count == 0


def test_uuid_is_canonical_text_in_csv(input_path, complete_file):
    token = "123e4567-e89b-12d3-a456-426614174000"
    write_with_duckdb(input_path, f"'{token}'::UUID AS token")
    assert complete_file("csv").read_text().splitlines()[1] == f"2031-05-08 00:00:00,0,{token}"


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("flags", [False, True])
def test_footer_metadata_is_preserved_unless_stale(input_path, complete_file, store_schema, flags):
    spark_key, table = b"org.apache.spark.sql.parquet.row.metadata", build_table()
    with pq.ParquetWriter(input_path, table.schema, store_schema=store_schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"origin": "test", spark_key: "{}"})
    metadata = pq.read_metadata(complete_file(flags=flags)).metadata
    assert metadata[b"origin"] == b"test"
    assert (spark_key in metadata) == (not flags)
    assert (b"ARROW:schema" in metadata) == store_schema


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pd.RangeIndex(2), ["0", "1", "0_filled", "1_filled"]),
        (pd.Index([1.5, 7], name="depth"), ["1.5", "7.0", "1.5_filled", "7.0_filled"]),
        (
            pd.MultiIndex.from_tuples([("a", "x"), ("b", "y")], names=["site", "sensor"]),
            [("a", "x"), ("b", "y"), ("a", "x_filled"), ("b", "y_filled")],
        ),
        (pd.MultiIndex.from_tuples([(1, 5), (2, 6)]), [(1, "5"), (2, "6"), (1, "5_filled"), (2, "6_filled")]),
    ],
)
def test_pandas_reads_flags_of_any_column_labels(input_path, complete_file, labels, expected):
    frame = build_table(y=[hour / 4 for hour in HOURS]).to_pandas().set_index("time")
    frame.set_axis(labels, axis="columns").to_parquet(input_path)
    path = complete_file(add_rows=True, flags=True)
    output = pd.read_parquet(path)
    assert (list(output.columns), output.columns.names) == (expected, labels.names)
    assert np.flatnonzero(output[expected[2]]).tolist() == [4, 8]
    path.replace(input_path)
    pd.testing.assert_frame_equal(pd.read_parquet(complete_file(add_rows=True, flags=True)), output)


def test_range_index_extends_over_added_rows(input_path, complete_file):
    build_table().to_pandas().set_axis(pd.RangeIndex(10, 32, 2, name="row")).to_parquet(input_path)
    output = pd.read_parquet(complete_file(add_rows=True, flags=True))
    pd.testing.assert_index_equal(output.index, pd.RangeIndex(10, 34, 2, name="row"), exact=True)


@pytest.mark.parametrize(
    ("data_type", "value"),
    [
        (pa.decimal32(9, 2), Decimal("0.35")),
        (pa.decimal128(6, 2), Decimal("-9999.99")),
        (pa.decimal128(38, 18), Decimal("0.1")),
        (pa.decimal128(38, 18), Decimal("12345.678901234567")),
        (pa.decimal128(38, 30), Decimal("1.2345e-7")),
        (pa.decimal256(60, 2), Decimal("1.1e40")),
        (pa.float16(), 65504.0),
        (pa.float16(), 2.0**-24),
        (pa.uint64(), 2**64 - 2048),
        (pa.int64(), -(2**63)),
    ],
)
def test_numbers_are_read_and_written_exactly(data_type, value):
    column = pa.array([value, None, value], data_type)
    table = read_arrow_table(pa.table({"time": build_table()["time"][:3], "x": column}), ReadOptions())
    assert table.panel.values[0, 0] == float(value)
    changes = TableChanges(table, np.full((1, 3), float(value)), infer_number_format(table))
    assert ArrowWriter(changes).build_table()["x"].to_pylist() == [value] * 3
