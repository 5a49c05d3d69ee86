"""Space-aligned columns, and rows with more or fewer trailing fields. «input→output» marks a cell and its fill."""

import re

import numpy as np
import pytest

from tscomplete_cli import parallel
from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.parsed_table import read_batch
from tscomplete_cli.tables.schema.inference import infer_schema
from tscomplete_cli.tables.schema.table_schema import TableSchema
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler

EXPECTED = [[1.5, np.nan, 3.5, 4.5, 5.5], [10, 20, np.nan, np.nan, 50]]
ALIGNED_ROWS = """\
2031-05-01    1.5    10
2031-05-02 «   ---→   2.5»    20
2031-05-03    3.5 «-9999→   30»
2031-05-04    4.5 «  NaN→   40»
2031-05-05    5.5    50
"""
ALIGNED = "time            a     b\n" + ALIGNED_ROWS
BLANK_CELLS = """\
time            a     b
2031-05-01    1.5    10
2031-05-02 «      →   2.5»    20
2031-05-03    3.5«→    30»
2031-05-04    4.5«  →    40»
2031-05-05    5.5    50
"""
SHORT_ROWS = "2031-05-01,1.5,10\n2031-05-02,«→2.5»,20\n2031-05-03,3.5«→,30»\n2031-05-04,4.5«→,40»\n2031-05-05,5.5,50\n"
FULL_ROWS = SHORT_ROWS.replace("«→,", ",«→")
LAYOUTS = {
    "aligned": ALIGNED,
    "aligned, crlf and bom": "\ufeff" + ALIGNED.replace("\n", "\r\n"),
    "aligned, indented, with trailing spaces": re.sub(r"(?m)^(.+)$", r"  \1  ", ALIGNED),
    "aligned, with prose and units": "Site 7, 25 m high\nNo data: ---\ntime a b\n             degC    mm\n"
    + ALIGNED_ROWS,
    "aligned, with a rule": "time a b\n-----------------------\n" + ALIGNED_ROWS,
    "aligned, commented header": "# " + ALIGNED,
    "aligned, quoted": '"time"   "a"   "b"\n' + re.sub(r"(?m)^(\S+)", r'"\1 00:00"', ALIGNED_ROWS),
    "aligned, a space in the time": "time  a  b\n"
    + re.sub(r"(?m)^(\S+)", r"\1 00:00 ", ALIGNED_ROWS).replace(" «-", "  «-"),
    "aligned, footnotes and remarks": ALIGNED.replace("50\n", "50#  Not final\n"),
    "aligned, blank cells": BLANK_CELLS,
    "short rows": "time,a,b\n" + SHORT_ROWS,
    "short rows, crlf": ("time,a,b\n" + SHORT_ROWS).replace("\n", "\r\n"),
    "short rows, no header": SHORT_ROWS,
    "long rows": "time,a,b\n" + FULL_ROWS.replace("10\n", "10,,,\n").replace("40»\n", "40»,\n"),
    "long header": "time,a,b,,,\n" + FULL_ROWS,
    "short header": "time,a,b\n" + FULL_ROWS.replace("\n", ",,,\n"),
    "short rows without a remark": "time,a,b,note\n" + SHORT_ROWS.replace("10\n", "10,new\n"),
    "one row without its remark": "time,a,b,note\n"
    + FULL_ROWS.replace("\n", ",\n").replace("20,", "20").replace("10,", "10,new"),
}


def get_input(marked):
    return re.sub("«(.*?)→.*?»", r"\1", marked)


def get_expected(marked):
    return re.sub("«.*?→(.*?)»", r"\1", marked)


@pytest.mark.parametrize("marked", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("block_size", [2, 1000])
def test_only_the_gaps_of_a_layout_change(read, fill, written, monkeypatch, marked, block_size):
    monkeypatch.setattr(parallel, "BLOCK_CELL_COUNT", block_size)
    table = read(get_input(marked))
    np.testing.assert_array_equal(table.panel.values, EXPECTED)
    assert written(table, table.panel.values) == get_input(marked)
    assert fill(table) == get_expected(marked)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("output_format", [None, "tsv", "parquet"])
def test_flags_and_added_rows_stay_in_their_columns(read, fill, name, output_format):
    # A remark becomes extra fields, which a TSV file may not have.
    marked = LAYOUTS[name].replace("  Not final", "") if output_format == "tsv" else LAYOUTS[name]
    source = read(get_input(marked).replace("05-05", "05-06"))
    output = read(fill(source, flags=True, add_rows=True, format=output_format))
    np.testing.assert_array_equal(output.panel.values[0], [1.5, 2.5, 3.5, 4.5, 5, 5.5])
    if source.source_table.has_header:
        assert output.panel.names == ["a", "b"]
        flags = output.source_table.parse_numbers(
            np.array(output.source_table.find_columns(["a_filled", "b_filled"])), ()
        )
        assert flags.values.tolist() == [[0, 1, 0, 0, 1, 0], [0, 0, 1, 1, 1, 0]]


@pytest.mark.parametrize("name", ["aligned", "aligned, blank cells", "aligned, quoted", "short rows", "long rows"])
def test_each_line_is_read_alone_with_the_schema(name):
    text, bad_rows = get_input(LAYOUTS[name]).encode(), BadRowHandler(should_skip=False)
    inferred = infer_schema(CsvTable.from_bytes(text, ReadOptions(), bad_rows), ReadOptions())
    schema = TableSchema.from_json(inferred.to_json())
    assert schema == inferred
    batches = [read_batch(CsvTable.from_schema(line, schema, bad_rows), schema) for line in text.splitlines()[1:]]
    np.testing.assert_array_equal(np.hstack([batch.numbers.values for batch in batches]), EXPECTED)


def test_a_short_row_gets_delimiters_only_up_to_its_last_fill(read, written):
    text = "t,a,b,c\n0,1,1,1\n1,2\n2,3\n3,4,4,4\n"
    values = np.array([[1, 2, 3, 4], [1, 2, np.nan, 4], [1, np.nan, 3, 4]])
    assert written(read(text), values) == "t,a,b,c\n0,1,1,1\n1,2,2\n2,3,,3\n3,4,4,4\n"


def test_a_column_that_starts_late_may_be_absent_from_most_rows(read):
    text = "t,a,b\n" + "".join(f"{step},{step}{f',{step}' * (step > 26)}\n" for step in range(30))
    np.testing.assert_array_equal(read(text).panel.values[1], [np.nan] * 27 + [27, 28, 29])


def test_an_unfilled_cell_of_an_added_aligned_row_keeps_its_column(read, written):
    table = read("t    a    b\n0  1.5  1.5\n1  2.5  2.5\n3  4.5  4.5\n")
    values = np.array([[1.5, 2.5, np.nan, 4.5], [1.5, 2.5, 3.5, 4.5]])
    assert written(table, values, add_rows=table.absent_mask).splitlines()[3] == "2  NaN  3.5"


def test_aligned_numbers_may_have_decimal_commas(read, fill):
    marked = "t     a     b\n0   1,5   1,5\n1   «  -→2,5»   2,5\n2   3,5   3,5\n3   4,5   4,5\n"
    assert fill(read(get_input(marked))) == get_expected(marked)


def test_single_spaces_with_empty_fields_are_delimiters(read, fill):
    assert fill(read("t a b\n0 1 10\n1  20\n2 3 \n3 4 40\n")) == "t a b\n0 1 10\n1 2 20\n2 3 30\n3 4 40\n"


@pytest.mark.parametrize("cells", [("1 500.5", "1 400.5", "1 300.5"), ("3 m2", "2 m2", "1 m2")])
def test_a_space_within_the_only_column_is_no_delimiter(read, fill, cells):
    assert fill(read(f"x\n{cells[0]}\nNA\n{cells[2]}\n")) == "\n".join(["x", *cells, ""])


DECIMAL_ROWS = "".join(f"{step},1.25,2.25\n" for step in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,a,b\n0,1,\n1,2\n2,1,2\n3,2\n4,1,2\n5,1,2\n", "line 3 has 2 fields"),
        (f"t,a,b\n{DECIMAL_ROWS}30,1.2\n31,1\n32,1.25,2.25\n", "line 32 has 2 fields"),
        ("t a b\n0 1.5 100\n1 200\n2 13.25 3\n3 4 4\n", "line 3 has 2 fields"),
        ("t    a    b\n0  1.5  1.5\n1    2.5\n2  3.5  3.5\n3  4.5  4.5\n", "line 3 has 2 fields"),
        ("t    a    b\n0  1.5  1.5\n1  2.5  2.5  7\n2  3.5  3.5\n3  4.5  4.5\n", "line 3 has 4 fields"),
    ],
    ids=["isolated", "truncated", "not fixed-width", "across columns", "extra number"],
)
def test_a_row_whose_fields_are_ambiguous_is_rejected_or_copied(read, written, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
    table = read(text, bad_rows="skip")
    assert written(table, table.panel.values) == text
