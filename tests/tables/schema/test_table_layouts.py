import io
import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tscomplete_cli.errors import UsageError
from tscomplete_cli.pipeline.evaluate import align_values
from tscomplete_cli.tables.file_formats import resolve_output_format
from tscomplete_cli.tables.fill_log import FillLog, build_keys, read_fill_log
from tscomplete_cli.tables.generated_tables import write_generated_table
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_arrow_table
from tscomplete_cli.tables.writers.arrow_writer import ArrowWriter
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.table_changes import TableChanges

TIMES = [datetime(2031, 5, 8) + timedelta(hours=hour) for hour in range(12)]


def build_long_csv(order, absent=(), header="time,site,kind,lat,value\n"):
    """Return a long table of two sites and two variables, each a distinct linear ramp."""
    cells = [(t, s, k) for t in range(12) for s in range(2) for k in range(2)]
    return header + "".join(
        f"{TIMES[t]},{'NS'[s]},{('heat', 'rain')[k]},5{s}.5,{(t + s, f'{t / 4:.2f}')[k]}\n"
        for t, s, k in sorted(cells, key=order)
        if (t, s, k) not in absent
    )


ORDERS = {
    "by time": lambda c: c,
    "newest first": lambda c: (-c[0], *c[1:]),
    "by series": lambda c: (*c[1:], c[0]),
    "by series, newest first": lambda c: (*c[1:], -c[0]),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_added_rows_keep_the_order_ids_and_precision_of_a_long_table(read, fill, order):
    table = read(build_long_csv(order, absent={(3, 0, 0), (3, 0, 1), (4, 0, 0), (7, 1, 1)}))
    assert sorted(table.panel.names) == ["N/heat", "N/rain", "S/heat", "S/rain"]
    assert table.description["other_columns"] == {"lat": "coordinate"}
    assert fill(table, add_rows=True) == build_long_csv(order)


def test_rows_added_to_a_shuffled_table_come_last(read, fill):
    def hash_cell(cell):
        return hash(cell) % 97

    text = build_long_csv(hash_cell, absent={(3, 0, 0)})
    assert fill(read(text), add_rows=True) == text + f"{TIMES[3]},N,heat,50.5,3\n"


def test_names_select_series(read):
    table = read(build_long_csv(ORDERS["by time"]))
    selected = {name: table.catalog.select_series(name).tolist() for name in ("value", "S", "rain", "N/rain")}
    assert selected == {"value": [0, 1, 2, 3], "S": [2, 3], "rain": [1, 3], "N/rain": [1]}
    with pytest.raises(UsageError, match="'lat' is not a series: it was taken as coordinate"):
        table.catalog.select_series("lat")
    reduced_table = read(build_long_csv(ORDERS["by time"]), exclude=("S", "lat"))
    assert np.isnan(reduced_table.panel.values).all(axis=1).tolist() == [False, False, True, True]


@pytest.mark.parametrize("name", ["sensor", "who"])
@pytest.mark.parametrize("lags", [(0, 0, 0), (0, 7, 11), (0, 300, 450)])
@pytest.mark.parametrize("labels", [("a", "b", "c"), (7, 8, 9)])
def test_sensors_with_distinct_timestamps_are_separate_series(read, name, lags, labels):
    rng = np.random.default_rng(1)
    jitter = rng.integers(-3, 4, (50, 3)) * any(lags)
    text = f"time,{name},v\n" + "".join(
        f"{1_900_000_800 + 900 * t + lags[s] + jitter[t, s]},{labels[s]},{t + s / 10}\n"
        for t in range(50)
        for s in range(3)
    )
    for series, values in enumerate(read(text).panel.values):
        observed_steps = np.flatnonzero(~np.isnan(values))
        np.testing.assert_array_equal(values[observed_steps], np.arange(50) + series / 10)
        assert np.ptp(observed_steps) == 49


def test_other_columns_of_a_wide_table_are_not_series(read):
    rng = np.random.default_rng(0)
    text = "n,time,updated,site_no,lat,lon,temp,temp_qc,weather,NO,ramp,meter,set,air_quality\n"
    for index, time in enumerate(TIMES):
        text += (
            f"{index},{time},{1_935_964_800 + 3601 * index},0042,50.1,8.2,{rng.normal():.2f},"
            f"{'' if index == 3 else index % 2},{rng.choice(['sun', 'rain'])},{rng.integers(9)},{index},"
            f"{1_500_000_000 + 3600 * index},21,{rng.random():.2f}\n"
        )
    table = read(text)
    assert table.panel.names == ["temp", "NO", "ramp", "meter", "set", "air_quality"]
    assert table.description["other_columns"] == {
        "n": "row counter",
        "updated": "time stamp",
        "site_no": "id",
        "lat": "coordinate",
        "lon": "coordinate",
        "temp_qc": "flag",
        "weather": "label",
    }


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ("2001,2002,2003,2005", "1y"),
        ("2001 [YR2001],2002 [YR2002],2003 [YR2003],2005 [YR2005]", "1y"),
        ("X2001,X2002,X2003,X2005", "1y"),
        ("2001-01 ,2001-02 ,2001-03 ,2001-05 ", "1mo"),
        ("2001Q1,2001Q2,2001Q3,2002Q1", "3mo"),
        ("1/29/20,1/30/20,1/31/20,2/2/20", "1d"),
        ("20310501,20310502,20310503,20310505", "1d"),
        ("1935964800,1935968400,1935972000,1935979200", "1h"),
        ("08:00,09:00,10:00,12:00", "1h"),
    ],
)
def test_series_in_rows(read, fill, times, step):
    text = f"Source,ours\n\nPlace,Code,Lat,{times},\n"
    text += "A,01,5.5,1,..,3,5,\nB,02,,0.5,1.0,,2.5,\n\nEnd,,,,,,,\n"
    table = read(text)
    assert (table.panel.names[:2], table.description["step"]) == (["A", "B"], step)
    assert fill(table) == text.replace("..", "2").replace("1.0,,", "1.0,1.5,")


@pytest.mark.parametrize(
    ("days", "step"), [("45000;45000,25;45000,5;45000,75", "6h"), ("45000;45007;45014;45021", "1w")]
)
def test_serial_dates_in_the_header_are_times(read, fill, days, step):
    text = f"Place;{days}\nA;1;;3;5\nB;0,5;1,0;;2,0\n;;;;\n;;;;\n"
    table = read(text)
    assert (table.panel.names, table.description["step"]) == (["A", "B"], step)
    assert fill(table) == text.replace("1;;3", "1;2;3").replace("0;;2", "0;1,5;2")


def test_numbered_columns_are_times_only_if_labels_name_the_rows(read):
    body = "a,1,2,3\nb,4,,6\n"
    assert read("item,d_1,d_2,d_3\n" + body).panel.names == ["a", "b"]
    assert read("item,0,1,2\n" + body).panel.names == ["a", "b"]
    assert read("s1,s2,s3\n1.5,2,3\n4.2,,6\n").panel.names == ["s1", "s2", "s3"]


def test_flags_mark_fills_and_are_not_added_twice(read, fill):
    first_output = fill(read("t,a,=b\n,m,s\n0,1,1\n1,,2\n3,4,4\n"), flags=True, add_rows=True)
    assert first_output == "t,a,=b,a_filled,'=b_filled\n,m,s,,\n0,1,1,0,0\n1,2,2,1,0\n2,3,3,1,1\n3,4,4,0,0\n"
    assert fill(read(first_output + "4,,5,0,0\n"), flags=True) == first_output + "4,4,5,1,0\n"


@pytest.mark.parametrize(
    "text",
    [
        "time,load [kW],a,a,response_time\n0,1,5,1,7\n1,,,,\n3,4,2,4,1\n",
        "site,2031-05-01,2031-05-02,2031-05-03\nA,1,,3\nB,4,5,\n",
        "RECORD,Year,date,x\n"
        + "".join(f"{day},2031,2031-05-{day:02},{day / 2}\n" for day in range(1, 20) if day != 7),
    ],
)
def test_the_output_is_read_as_the_same_series(read, fill, text):
    first_output = fill(read(text), flags=True, add_rows=True)
    assert read(first_output).panel.names == read(text).panel.names
    assert fill(read(first_output), flags=True, add_rows=True) == first_output


def test_a_column_is_a_calendar_field_only_if_its_values_match(read):
    rain = np.random.default_rng(0).integers(0, 90, 12)
    lines = (f"2031-{index:02}-01,{index},{'' if index == 4 else rain[index - 1]}\n" for index in range(1, 13))
    table = read("date,month,mm\n" + "".join(lines))
    assert (table.panel.names, table.description["other_columns"]) == (["mm"], {"month": "time stamp"})


def test_ids_that_differ_only_in_case_get_a_warning(read):
    table = read(build_long_csv(ORDERS["by time"]).replace("rain", "Rain", 1))
    assert table.warnings == ["'Rain' and 'rain' in 'kind' were taken for different ids"]


def test_an_alternating_label_is_not_an_id(read):
    lines = (f"{time},{('home', 'work')[index // 3 % 2]},{index}\n" for index, time in enumerate(TIMES))
    assert read("time,location,x\n" + "".join(lines)).panel.names == ["x"]


def test_text_series_in_a_long_table_are_unchanged(read, fill):
    lines = (f"heat,{index},{time}\nlamp,{('on', 'off')[index % 2]},{time}\n" for index, time in enumerate(TIMES))
    text = "entity,state,time\n" + "".join(lines)
    assert fill(read(text.replace("heat,5,", "heat,unavailable,"))) == text


def test_the_index_of_a_shuffled_frame_is_not_a_series(read):
    frame = pd.read_csv(io.StringIO(build_long_csv(ORDERS["by time"]))).sample(frac=1, random_state=0)
    for saved in (frame.to_csv(), pa.Table.from_pandas(frame)):
        assert sorted(read(saved).panel.names) == ["N/heat", "N/rain", "S/heat", "S/rain"]


def test_date_like_names_do_not_transpose_a_table_with_a_time_column(read):
    text = "time,2001-1,2001-2,2002-1\n" + "".join(f"{time},1,2,3\n" for time in TIMES)
    assert read(text).panel.names == ["2001-1", "2001-2", "2002-1"]


def test_an_unsupported_output_format_is_rejected():
    with pytest.raises(UsageError, match=r"cannot write \.xlsx files"):
        resolve_output_format(Path("filled.xlsx"))


def test_observations_can_be_replaced(read, written):
    table = read("t,a\n0,1.5\n1,2.5\n2,3.5\n3,4.5\n")
    text = written(table, np.array([[9, 8, np.nan, 4.5]]), replace_observations=True)
    assert text == "t,a\n0,9.0\n1,8.0\n2,3.5\n3,4.5\n"


def build_typed_table(rows=range(5), gap=2):
    def build_ramp(data_type, convert=float):
        return pa.array([None if index == gap else convert(index * 2) for index in rows], data_type)

    columns = {
        "when": pa.array([TIMES[index] for index in rows], pa.timestamp("ms", "Asia/Tokyo")),
        "site": pa.array(["north"] * len(rows)).dictionary_encode(),
        "single": build_ramp(pa.float32(), lambda value: value + 0.1),
        "small": build_ramp(pa.uint8(), int),
        "money": build_ramp(pa.decimal128(6, 2), lambda value: Decimal(value) / 8),
        "text": build_ramp(pa.large_string(), str),
        "on": pa.array([True] * len(rows)),
    }
    return pa.table(columns, metadata={"origin": "test"})


def test_parquet_keeps_its_schema_and_metadata(read, fill):
    assert fill(read(build_typed_table())).equals(build_typed_table(gap=None), check_metadata=True)
    added = fill(read(build_typed_table(rows=(0, 1, 3, 4))), add_rows=True, flags=True)
    assert added.select(range(7)).to_pylist() == build_typed_table(gap=None).to_pylist()
    assert added["small_filled"].to_pylist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("data_type", [pa.string_view(), pa.dictionary(pa.int8(), pa.string()), pa.uuid()])
def test_ids_keep_their_type_in_added_rows(data_type):
    def build_long_table(rows):
        ids = pa.array([16 * "ab"[row % 2] for row in rows])
        ids = ids.cast(pa.binary(16)) if data_type == pa.uuid() else ids
        return pa.table({"time": [TIMES[row // 2] for row in rows], "id": ids.cast(data_type), "x": rows})

    table = read_arrow_table(build_long_table([row for row in range(24) if row != 7]), ReadOptions())
    changes = TableChanges(table, np.arange(24.0).reshape(12, 2).T, infer_number_format(table), table.absent_mask)
    filled = ArrowWriter(changes).build_table()
    assert filled.schema == build_long_table([0]).schema
    assert filled.to_pylist() == build_long_table(list(range(24))).to_pylist()


def test_a_dataframe_round_trips_with_its_index(read, fill):
    index = pd.date_range("2031-10-25", periods=60, freq="h", tz="Europe/Oslo")
    frame = pd.DataFrame({"a": np.arange(60) / 2, "b": pd.array(range(60), "Int32")}, index)
    table = read(pa.Table.from_pandas(frame.drop(index[[5, 27]])))
    assert table.panel.grid.local_step_index[-1] == 58
    pd.testing.assert_frame_equal(fill(table, add_rows=True).to_pandas(), frame, check_freq=False)


def test_formats_are_converted(read, fill):
    cells = {2: "1,5", 3: "-9999", 5: "4,5"}
    text = "time;code;x\n"
    text += "".join(f"2031-05-08T0{hour}:00+02:00;007;{x}\n" for hour, x in cells.items())
    table = fill(read(text), format="parquet", add_rows=True)
    assert table.schema.types == [pa.timestamp("us", "UTC"), pa.string(), pa.float64()]
    lines = [f"2031-05-08 0{index}:00:00Z,007,{index + 1.5}\n" for index in range(4)]
    assert fill(read(table), format="csv") == "time,code,x\n" + "".join(lines)


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("typed", [False, True])
def test_the_fill_log_round_trips(read, tmp_path, format, typed):
    text = build_long_csv(ORDERS["by time"], absent={(3, 0, 0)}).replace("N,", "=N,")
    table = read(build_typed_table(rows=(0, 1, 3, 4)) if typed else text)
    series, steps = np.nonzero(np.ones(table.panel.values.shape))
    path = tmp_path / f"cells.{format}"
    locator, ones = table.locator, np.ones(series.size, int)
    keys = locator.get_label_indices(series, steps), series, build_keys(locator, series)
    with path.open("wb") as sink:
        write_generated_table(
            FillLog(*keys, *[ones / 2] * 4, *[ones] * 3, ones / 2, ones).to_arrow(locator), sink, format
        )
    log, _ = read_fill_log(path, locator)
    np.testing.assert_array_equal(log.series_indices, series)
    np.testing.assert_array_equal(locator.get_steps(log.label_indices), steps)


def test_another_table_is_aligned_by_name_and_time(read):
    table = read("t,a,b\n1,1,1\n2,,2\n3,3,3\n")
    values = align_values(table, read("t,c,a\n2,0,7\n3,0,8\n4,0,9\n"))
    np.testing.assert_array_equal(values, [[np.nan, 7, 8], [np.nan] * 3])


def test_an_arrow_table_is_not_changed_by_being_filled():
    source = pa.table({"x": [1.0, None, 3.0]})
    table = read_arrow_table(source, ReadOptions())
    changes = TableChanges(table, np.array([[1.0, 2, 3]]), infer_number_format(table))
    assert ArrowWriter(changes).build_table()["x"].to_pylist() == [1, 2, 3]
    assert source["x"].null_count == 1


def test_a_small_job_imports_nothing_slow(tmp_path):
    (tmp_path / "a").write_text(build_long_csv(ORDERS["by time"]).replace(",3\n", ",\n"))
    script = """
import sys, pathlib, numpy
from tscomplete_cli.tables.reader import read_table
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import write_changed_table
table = read_table(pathlib.Path("a"), ReadOptions())
changes = TableChanges(table, numpy.nan_to_num(table.panel.values), infer_number_format(table))
write_changed_table(changes, sys.stdout.buffer, None)
sys.exit(" ".join({"numpy.ma"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_pandas_is_never_imported(tmp_path):
    (tmp_path / "a").write_text(build_long_csv(ORDERS["by time"], absent={(3, 0, 0)}))
    script = """
import sys, pathlib, numpy
from tscomplete_cli.tables.reader import read_table
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import write_changed_table
for source, target, format in ("a", "b", "parquet"), ("b", "c", "csv"), ("c", "d", "csv"):
    table = read_table(pathlib.Path(source), ReadOptions(tz="Europe/Oslo"))
    with open(target, "wb") as sink:
        values = numpy.nan_to_num(table.panel.values)
        changes = TableChanges(table, values, infer_number_format(table), table.absent_mask, flags=True)
        write_changed_table(changes, sink, format)
    table.locator.find_labels(table.locator.labels)
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
