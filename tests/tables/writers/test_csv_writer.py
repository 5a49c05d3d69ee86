"""Row removal and delimiter conversion in the text writer."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from tscomplete_cli import parallel
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import write_changed_table

HEADER = "time,a"
ROWS = ["2031-05-01,1", "2031-05-02,", "2031-05-03,3", "2031-05-05,5", "2031-05-06,"]


@pytest.fixture(params=[2, parallel.BLOCK_CELL_COUNT], autouse=True)
def _set_block_size(request, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_CELL_COUNT", request.param)


def write_without_rows(table, removed_rows, **options):
    table = replace(table, superseded_rows=np.array(removed_rows, int))
    changes = TableChanges(table, np.arange(1.0, 7)[None], infer_number_format(table), **options)
    sink = io.BytesIO()
    write_changed_table(changes, sink, None)
    return sink.getvalue().decode()


@pytest.mark.parametrize("removed_rows", [[], [0], [1], [2, 3], [4], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("ending", ["", "\r\n", "\r\n# end"])
@pytest.mark.parametrize("flags", [False, True])
@pytest.mark.parametrize("add_rows", [False, True])
def test_removed_rows_are_omitted(read, removed_rows, ending, flags, add_rows):
    table = read("\r\n".join([HEADER, *ROWS]) + ending)
    days = [day for row, day in enumerate([1, 2, 3, 5, 6]) if row not in removed_rows]
    lines = [HEADER + ",a_filled" * flags] + [
        f"2031-05-0{day},{day}" + f",{1 - day % 2}" * flags for day in sorted(days + [4] * add_rows)
    ]
    # Only the last line of the input lacks a line end; every other line keeps its own.
    expected = "\r\n".join(lines) + (ending or "\r\n" * (4 in removed_rows))
    options = {"flags": flags, "insertion_mask": table.absent_mask if add_rows else None}
    assert write_without_rows(table, removed_rows, **options) == expected


def test_existing_flags_of_removed_rows_are_omitted(read):
    table = read(HEADER + ",a_filled\n" + "".join(f"{row},0\n" for row in ROWS))
    assert write_without_rows(table, [1, 2], flags=True) == (
        "time,a,a_filled\n2031-05-01,1,0\n2031-05-05,5,0\n2031-05-06,6,1\n"
    )


@pytest.mark.parametrize(
    ("text", "output_format", "expected"),
    [
        ("t,a\n0,1\n1,\n2,3", "tsv", "t\ta\n0\t1\n1\t2\n2\t3"),
        ("\ufefft,a\r\n0,1\r\n1,\r\n2,3\r\n", "tsv", "\ufefft\ta\r\n0\t1\r\n1\t2\r\n2\t3\r\n"),
        ("sep=;\nt;a\n0;1,5\n1;\n2;3,5\n", "tsv", "sep=\t\nt\ta\n0\t1,5\n1\t2,5\n2\t3,5\n"),
        ('"sep=;"\nt;a\n0;1\n1;\n2;3\n', "tsv", '"sep=\t"\nt\ta\n0\t1\n1\t2\n2\t3\n'),
        ('t, "a, b"\n0, 1\n1, \n2, 3\n', "tsv", "t\t a, b\n0\t 1\n1\t 2\n2\t 3\n"),
        ("t\ta\n0\t1\n1\t\n2\t3\n", "csv", "t\ta\n0\t1\n1\t2\n2\t3\n"),
        ("t;a\n0;1\n1;\n2;3\n", "csv_without_tabs", "t;a\n0;1\n1;2\n2;3\n"),
        ("t\ta\n0\t1,5\n1\t\n2\t3,5\n", "csv_without_tabs", "t;a\n0;1,5\n1;2,5\n2;3,5\n"),
        (
            '# x, y\n"t"\ta, b\n0\t1,000.5\n1\t\n2\t3,000.5\n',
            "csv_without_tabs",
            '# x, y\n"t","a, b"\n0,"1,000.5"\n1,"2,000.5"\n2,"3,000.5"\n',
        ),
    ],
)
def test_the_output_format_selects_the_delimiter(read, fill, text, output_format, expected):
    assert fill(read(text), format=output_format) == expected


@pytest.mark.parametrize(
    ("delimiter", "output_format", "output_delimiter"),
    [(",", "tsv", "\t"), (";", "tsv", "\t"), ("\t", "csv_without_tabs", ",")],
)
def test_conversion_preserves_every_cell(read, fill, delimiter, output_format, output_delimiter):
    notes = ["a,b", "a\tb", "a;b", '12" pipe', "two\r\nlines", '{"a": 1, "b": 2}', "", "#1, #2"]
    rows = [[f"2031-05-1{day}", day if day % 3 else "", note] for day, note in enumerate(notes, 1)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["time", "a", "note"], *rows[:3], *rows[4:]])
    table = read(text.getvalue(), delimiter=delimiter)
    original = fill(table, flags=True, add_rows=True)
    converted = fill(table, flags=True, add_rows=True, format=output_format)
    expected = list(csv.reader(io.StringIO(original), delimiter=delimiter))
    assert [row[1] for row in expected] == list("a12345678")
    assert list(csv.reader(io.StringIO(converted), delimiter=output_delimiter)) == expected
