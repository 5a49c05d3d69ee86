"""CSV dialects. «input→output» marks a missing cell and its expected fill; all other bytes must be preserved."""

import csv
import gzip
import io
import json
import re

import numpy as np
import pytest

from tscomplete_cli import parallel
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.tables import limits, strings
from tscomplete_cli.tables.sources.csv_tokenizer import tokenize_csv

ROWS = "2031-05-01,1.5,10\n2031-05-02,«→2.5»,20\n2031-05-03,3.5,«→30»\n2031-05-04,4.5,40\n"
PLAIN = "time,a,b\n" + ROWS
EXPECTED = [[1.5, np.nan, 3.5, 4.5], [10, 20, np.nan, 40]]


def get_input(marked):
    return re.sub("«(.*?)→.*?»", r"\1", marked)


def get_expected(marked):
    return re.sub("«.*?→(.*?)»", r"\1", marked)


EQUIVALENT_TABLES = {
    "plain": PLAIN,
    "crlf and bom": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "doubled cr": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "decimal comma": PLAIN.replace(",", ";").replace(".", ","),
    "decimal comma and tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": "Report, May\n\nSite,North\nExported,2031-06-01\n" + PLAIN,
    "padded titles": "Report,,\n2031-06-01,,\n,,\n" + PLAIN,
    "comments": "# a, b, c\n# 1,2,3\n" + PLAIN + "# end\n",
    "commented header": "# " + PLAIN,
    "units": "time,a,b\nUTC,°C,m/s\n" + ROWS,
    "group names": "When,Values,\n" + PLAIN,
    "logger header": '"TOA5","Hut","CR1"\n"time","a","b"\n"TS","C","V"\n"","Avg","Smp"\n' + ROWS,
    "heights": "time,a,b\nheight,2,10\n" + ROWS,
    "wider table above": "lat,lon,height,zone\n52.5,13.4,38,GMT\n\n" + PLAIN,
    "metadata table of equal width": "station,lat,lon\nHut,52.5,13.4\n\n" + PLAIN,
    "metadata table with more names": "id,lat,lon,height,zone\n7,52.5,13.4,38,GMT\n\n\ntime,a,b,\n"
    + ROWS.replace("\n", ",,,\n"),
    "spaces": PLAIN.replace(",", " "),
    "repeated header": PLAIN.replace("2031-05-03", "time,a,b\n2031-05-03"),
    "blank lines": "\n" + PLAIN.replace("2031-05-03", "\n  \n,,\n2031-05-03") + "\n,,\n",
    "log message": PLAIN.replace("2031-05-03", "logger restarted\n2031-05-03"),
    "total": PLAIN + "Total,9.5,70\n",
    "footer": PLAIN + "\n(4 rows)\nSource: a survey, 2031\n",
    "fence": f"```csv\n{PLAIN}```\n",
    "trailing delimiter": PLAIN.replace("\n", ",\n"),
    "trailing delimiter in rows": "time,a,b\n" + ROWS.replace("\n", ",\n"),
    "trailing delimiter in header": "time,a,b,\n" + ROWS,
    "row names of R": '"time","a","b"\n' + re.sub(r"(?m)^(.{9}(.))", r'"\2",\1', ROWS),
    "index of pandas": ",time,a,b\n" + re.sub(r"(?m)^(.{9}(.))", r"\2,\1", ROWS),
    "remarks": PLAIN.replace("b\n", "b,note\n").replace("0\n", '0,"x,\ny"\n').replace("»\n", '»,12" pipe\n'),
    "truncated last line": PLAIN + "2031-05-05,5",
    "truncated in a quote": PLAIN + '2031-05-05,5.5,"5',
    "database shell": "    time    | a | b\n------------+---+---\n" + ROWS.replace(",", "|") + "(4 rows)\n",
}


@pytest.mark.parametrize("marked", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_a_dialect_gives_the_same_panel_and_keeps_its_bytes(read, fill, marked):
    table = read(get_input(marked))
    np.testing.assert_array_equal(table.panel.values, EXPECTED)
    assert table.panel.names == ["a", "b"]
    assert fill(table) == get_expected(marked)


def build_csv(*cells, delimiter=","):
    return f"t{delimiter}x\n" + "".join(f"{t}{delimiter}{c}\n" for t, c in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "delimiter", "first_value"),
    [
        (["14.30", "«→14.40»", "14.50"], ",", 14.3),
        (["14.3", "«NA→14.42»", "14.54"], ",", 14.3),
        (["1.0", "«nan→2.0»", "3.0"], ",", 1),
        (["-0.25", "«#N/A→0.00»", "0.25"], ",", -0.25),
        (["-0.75", "«-9999→-0.50»", "-0.25"], ",", -0.75),
        (['"1.5"', '«""→"2.5"»', '"3.5"'], ",", 1.5),
        (['"1,5"', '«→"2,5"»', '"3,5"'], ",", 1.5),
        (['"1,500"', '«→"1,200"»', "900"], ",", 1500),
        (["1.500", "«-→1.200»", "900"], ";", 1500),
        (["1.500,5", "«→1.200,5»", "900,5"], ";", 1500.5),
        (["1 500,5", "«→1 200,5»", "900,5"], ";", 1500.5),
        (["1'500.5", "«→1'200.5»", "900.5"], ";", 1500.5),
        (["1,125", "«→2,125»", "3,125"], ";", 1.125),
        (["1.125", "«→2.125»", "3.125"], ";", 1.125),
        (["14.8 °C", "«UNAVAILABLE→15.0 °C»", "15.2 °C"], ",", 14.8),
        (["1.5 deg C", "«→2.5 deg C»", "3.5 deg C"], ",", 1.5),
        (["1.500", "«→1.200»", "900"], "\t", 1500),
        (["1.125", "«→1.563»", "2.001", "2"], "\t", 1.125),
        (["0,125", "«→450,063»", "900,001", "900"], "\t", 0.125),
        (["+1.5", "«: c→2.5»", "+3.5"], ",", 1.5),
        (["(1.50)", "«→0.50»", "2.50"], ",", -1.5),
        (["3.5-", "«→-2.5»", "1.5-"], ",", -3.5),
        (["10%", "«→20%»", "30%"], ",", 10),
        (["$1.50", "«→$2.50»", "$3.50"], ",", 1.5),
        (["−1.5", "«—→0.5»", "2.5"], ",", -1.5),
        ([" 1.5", "« → 2.5»", " 3.5"], ",", 1.5),
        (["1.5 p", "«:→2.5»", "3.5"], "\t", 1.5),
        (["1.50e-09", "«→2.50e-09»", "3.50e-09"], ",", 1.5e-9),
        (["1e+20", "«→2.0e+20»", "3e+20"], ",", 1e20),
        (["1000000000000.25", "«→1000000000000.50»", "1000000000000.75"], ",", 1e12 + 0.25),
    ],
)
def test_a_fill_has_the_number_format_of_its_column(read, fill, cells, delimiter, first_value):
    marked = build_csv(*cells, delimiter=delimiter)
    table = read(get_input(marked))
    assert table.panel.values[0, 0] == first_value
    assert fill(table) == get_expected(marked)


def test_decimals_can_be_given(read, fill):
    assert fill(read(build_csv(1, "", 2)), decimals=3) == build_csv(1, "1.500", 2)
    assert fill(read(build_csv(1, "", 2, delimiter=";")), decimals=1) == build_csv(1, "1,5", 2, delimiter=";")


@pytest.mark.parametrize(
    "marked",
    [
        ROWS,
        "2031-05-01,«NA→2»\n2031-05-02,2\n2031-05-03,2\n2031-05-04,2\n",
        "x\n1\n«→2»\n3\n\n",
        'x\n1\n«""→2»\n3\n',
        "t;x\n0,5;1,5\n1,0;«→2,5»\n1,5;3,5\n",
        "t,tags,x\n0,a1;b2,1\n1,a1;b2,«→2»\n2,a1;b2,3\n",
        "1.5,7.1\n«→2.5»,«→5.1»\n3.5,3.1\n",
        "a,b,c\n1,2,3\n«→2»,«→4»,«→6»\n3,6,9\n",
        ",0,1,2\n0,1.5,2.5,7\n1,«→2.5»,3.5,4\n2,3.5,«→3.5»,1\n",
        "0,1,2\n1.5,2.5,7\n«→2.5»,3.5,4\n3.5,«→3.5»,1\n",
        "time,101,102,103\n0,«→5»,2,3\n1,5,2,3\n2,5,2,3\n",
        "time,a\n2031-05-01,«→2»\n2031-05-02,2\n2031-05-03,2\n2031-05-04,«→2»",
    ],
)
def test_headers_are_distinguished_from_rows(read, fill, marked):
    assert fill(read(get_input(marked))) == get_expected(marked)


def test_a_truncated_number_is_not_used(read, fill):
    text = build_csv(*[f"{20 + t / 100:.2f}" for t in range(30)]) + "30,2"
    table = read(text)
    assert table.panel.values.shape == (1, 30)
    assert "line 32 is cut short" in table.warnings[0]
    assert fill(table) == text


@pytest.mark.parametrize("prefix_length", [2, 6, 9])
def test_a_truncated_timestamp_is_not_used(read, fill, prefix_length):
    text = "x,time\n" + "".join(f"{day / 2},2031-05-{day:02}\n" for day in range(1, 31))
    text += "7.5," + "2031-05-31"[:prefix_length]
    table = read(text)
    assert (table.panel.values.shape, table.description["cut_last_line"]) == ((1, 30), True)
    assert fill(table) == text


def test_dated_metadata_above_the_table_is_not_data(read, fill):
    metadata = "installed,height,depth\n2030-01-01,52,13\n\n"
    rows = "".join(f"2031-05-{day:02},{'«→5»' if day == 5 else day},1\n" for day in range(1, 21))
    table = read(get_input(marked := f"{metadata}date,a,b\n{rows}"))
    assert (table.panel.names, table.panel.values.shape, fill(table)) == (["a", "b"], (2, 20), get_expected(marked))


def test_a_note_after_the_first_rows_does_not_start_a_table(read):
    rows = [f"2031-05-{day:02},{day},1\n" for day in range(1, 31)]
    table = read("".join(["date,a,b\n", rows[0], "\nlogger moved,checked,ok\n", *rows[1:]]))
    assert (table.panel.names, table.panel.values.shape) == (["a", "b"], (2, 30))


def test_the_description_counts_the_symbols_that_were_read_as_missing(read):
    text = "t,a,b,note\n0,-,1,-\n1,2,-9999,x\n2, - ,NA,y\n3,..,,z\n4,5,5,z\n5,6,6,z\n"
    description = read(text).description
    assert description["missing_symbols"] == {"-": 2, "..": 1, "-9999": 1}
    assert description["summary"].endswith("'-' (2), '..' (1), '-9999' (1) read as missing")
    assert read(text, keep_value=("-", "-9999")).description["missing_symbols"] == {"..": 1}
    assert read("place,2029,2030,2031\nA,1,:,3\n").description["missing_symbols"] == {":": 1}
    assert "missing" not in read(get_input(PLAIN)).description["summary"]


def test_names_are_printable_and_distinct_and_their_bytes_are_preserved(read, fill):
    text = b"t,\xb0C,a,a,\x1b[2J\n0,1,1,1,1\n1,2,2,2,2\n"
    table = read(text)
    assert table.panel.names == ["\\xb0C", "a", "a (2)", "\\x1b[2J"]
    assert fill(table).encode(errors="surrogateescape") == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252", "utf-8-sig"])
def test_an_encoding_is_kept(read, fill, encoding):
    marked = PLAIN.replace("a", "é")
    table = read(get_input(marked).encode(encoding), encoding=encoding)
    assert table.panel.names[0] == "é"
    assert fill(table).encode(errors="surrogateescape") == get_expected(marked).encode(encoding)


def test_gzip_is_decompressed(read, fill):
    assert fill(read(gzip.compress(get_input(PLAIN).encode()))) == get_expected(PLAIN)


SINE_CELLS = [f"{20 + np.sin(t):.2f}" for t in range(30)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("time,a,b\n", "header and no rows"),
        ("time,a\n2031-05-01,x\n2031-05-02,y\n", "no column holds numbers"),
        ("time,a\n2031-05-01,\n2031-05-02,\n", "no observations"),
        ("t,a,b\n0,1,2\n1,1\n2,1,2\n3,1,2\n", "line 3 has 2 fields where the other rows have 3"),
        ("t,a,b\n0,1\n1,1,2\n2,1,2\n3,1,2\n", "line 2 has 2 fields"),
        ("t,a,b\n0,1,2\n1,1,2\n2,1,2\n3,1,2,3\n", "line 5 has 4 fields"),
        ("time,a\n2031-05-01,1,5\n2031-05-02,2,5\n", "the header on line 1 has 2"),
        ('t,a\n0,1\n1,"2\n2,3\n3,4\n', "line 3 has a quote that is never closed"),
        ("t,a,b\n0,1,2\n1,1,2\nt,b,a\n2,2,1\n3,2,1\n", "line 4 is a header with other columns"),
        (build_csv(1, 2, "inf", 4), "line 4: 'inf' in 'x' is infinite"),
        (build_csv(1, 2, "1e999", 4), "line 4: '1e999' in 'x' is infinite"),
        (build_csv(1, 2, "Err", 4), "line 4: 'Err' in 'x' is not a number; give --na 'Err'"),
        (build_csv(*["Err"] * 60, *SINE_CELLS), "'Err' in 'x' is not a number"),
        ("x\n1\nErr\n3\n4\n", "line 3: 'Err' in 'x' is not a number"),
        ("t~x~y\n2031-05-01~1.5~7\n2031-05-02~2.5~7\n", "check.* --delimiter"),
        (build_csv(1, 2, "(1)", 4), r"'\(1\)' in 'x' is not a number"),
        (build_csv("950 W", "900 W", "1.2 kW"), "line 4: '1.2 kW' in 'x' has another unit"),
        (build_csv("1,5", "2,5", "3.5", delimiter=";"), "'3.5' in 'x' has another decimal separator"),
        (build_csv(*SINE_CELLS, -200, -200), "line 32: '-200' in 'x' repeats.*--na -200"),
        (build_csv(*SINE_CELLS, 999.9, 999.9), "--na 999.9"),
        (build_csv(*SINE_CELLS, -999, -999, -888, -888), "--na -999"),
        (build_csv(*range(600, 2000, 50), -200, -200), "--na -200"),
        ("t,a\n".encode("utf-16"), "--encoding"),
        (b"PK\x03\x04...", "save the sheet as CSV"),
        (gzip.compress(b"t,a\n0,1\n", mtime=0)[:-6], "gzip input is damaged"),
        (gzip.compress(b"\n" * 30_000_000, mtime=0), "over 500 times its size"),
        (b"PAR1\0\0\0\0 and no more", "Parquet file is damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_rejected_with_location_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "cells",
    [
        [*SINE_CELLS, 0, 0, 0],
        [*SINE_CELLS, 1e6],
        [0, 0, 1, 0, 0, 12, 0, 12, 1],
        [99, 99, 99.9, 100, 100],
        [0, 100, 100, 0, 0, 100],
        [*range(60, 100), 99, 99],
    ],
)
def test_zeros_peaks_and_switches_are_observations(read, cells):
    np.testing.assert_array_equal(read(build_csv(*cells)).panel.values[0], np.array(cells, float))


def test_na_and_keep_value_resolve_ambiguous_cells(read, fill):
    text = "t,a,b\n0,1,0\n1,Err,-9999\n2,3,0\n3,0,Err\n4,5,1\n"
    table = read(text, na=("a=err", "a=0"), keep_value=("Err", "-9999"))
    assert np.isnan(table.panel.values[0]).tolist() == [False, True, False, True, False]
    table = read(text, na=("a=err", "a=0"), keep_value=("b=Err", "-9999"))
    assert fill(table) == "t,a,b\n0,1,0\n1,2,-9999\n2,3,0\n3,4,Err\n4,5,1\n"
    assert table.present_mask.sum() == 9
    with pytest.raises(UsageError, match="no series is named 'aa'; did you mean 'a'"):
        read(text, na=("aa=0",))


@pytest.mark.parametrize("token", ["\\E(", "défaut", "a.*"])
def test_any_text_can_be_a_missing_token(read, fill, token):
    assert fill(read(build_csv(1, token, 3, 4), na=(token.upper(),))) == build_csv(1, 2, 3, 4)


def test_lenient_mode_warns_instead_of_rejecting(read):
    table = read(build_csv(*SINE_CELLS, "Err", "Err", "Off"), lenient=True)
    assert np.isnan(table.panel.values).sum() == 3
    assert ["'Err'" in table.warnings[0], "'Off'" in table.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    "options", [{"lenient": True}, {"bad_rows": "skip"}, {"replace": ("stuck,sentinel",)}, {"replace": ("all",)}]
)
def test_accepted_sentinel_values_stay_in_place(read, options):
    table = read(build_csv(*SINE_CELLS, -200, -200), **options)
    assert (table.observations[0, -2:].tolist(), table.warnings) == ([-200, -200], [])


def test_replacing_other_reasons_still_rejects_sentinel_values(read):
    with pytest.raises(InputError, match="--na -200"):
        read(build_csv(*SINE_CELLS, -200, -200), replace=("outlier",))


def test_bad_rows_can_pass_through(read, fill):
    bad_rows = '2031-05-02,1\n1970-01-01,1,1\n2031-13-01,1,\n2031-05-01,7,7\n2031-05-04,Err,\n2031,"\n'
    marked = PLAIN.replace("2031-05-03", bad_rows + "2031-05-03")
    table = read(get_input(marked), bad_rows="skip")
    np.testing.assert_array_equal(table.panel.values, EXPECTED)
    assert table.description["skipped_rows"] == 6
    assert fill(table) == get_expected(marked)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_CELLS", "10 cells"),
        ("MAX_COLUMNS", "10 columns"),
        ("MAX_LINES", "10 lines"),
        ("MAX_LINE_BYTES", "a line is"),
    ],
)
def test_limits_are_enforced(read, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(InputError, match=message):
        read(("1," * 20 + "\n") * 20)


@pytest.mark.parametrize("marked", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_output_is_independent_of_the_block_size(read, fill, monkeypatch, marked):
    options = {"flags": True, "add_rows": True}
    text = get_input(marked).replace("05-04", "05-06")
    expected = fill(read(text), **options)
    monkeypatch.setattr(parallel, "BLOCK_CELL_COUNT", 2)
    assert fill(read(text), **options) == expected


@pytest.mark.parametrize("seed", range(100))
def test_cells_are_those_of_the_csv_module(seed, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_CELL_COUNT", 1 + seed % 20)
    text = "".join(np.random.default_rng(seed).choice([*'aa,,""\n', "\r\n"], 30)) + "\n"
    field_index = tokenize_csv(text.encode(), b",")
    lines = [
        strings.to_list(field_index.get_line_fields(line)) for line in range(len(field_index.line_first_fields) - 1)
    ]
    expected = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
    assert lines[: field_index.unclosed_quote_line] == expected[: field_index.unclosed_quote_line]
    assert len(field_index.texts) == len(field_index.field_offsets) - 1


def make_random_cells(seed):
    """Return 6 rows of 3 cells, dense in the characters that affect quoting."""
    rng = np.random.default_rng(seed)
    tokens = ["a", " ", ",", '"', ', "', '", ', ',"', "\t", ";", "\n", "\r\n"]
    return [["".join(rng.choice(tokens, rng.integers(5))) for _ in range(3)] for _ in range(6)]


def split_rows(text, delimiter=","):
    cells = tokenize_csv(text.encode(), delimiter.encode())
    assert cells.unclosed_quote_line is None
    return [strings.to_list(cells.get_line_fields(line)) for line in range(len(cells.line_first_fields) - 1)]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_output_of_the_csv_module_round_trips(quoting, delimiter):
    for seed in range(100):
        rows, text = make_random_cells(seed), io.StringIO(newline="")
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        assert split_rows(text.getvalue(), delimiter) == rows, seed


def test_padded_quotes_match_skipinitialspace():
    for seed in range(100):
        quoted = [['"' + c.replace('"', '""') + '"' for c in r] for r in make_random_cells(seed)]
        text = "".join(", ".join(row) + "\n" for row in quoted)
        expected = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        # The padding stays in the cell, as it does where there are no quotes.
        assert split_rows(text) == [[a, f" {b}", f" {c}"] for a, b, c in expected], seed


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("note", [{"a": 1, "b": 2}, {"tags": ["x1", "y2", "z3"], "at": [1, 2, 3]}])
def test_json_in_a_cell_is_preserved(read, fill, delimiter, note):
    note, text = json.dumps(note), io.StringIO()
    rows = [[f"2031-05-0{day}", note, value] for day, value in enumerate([1, "", 3, 4], 1)]
    csv.writer(text, delimiter=delimiter).writerows([["time", "note", "a"], *rows])
    output = fill(read(text.getvalue()), format="parquet")
    assert output["note"].to_pylist() == [note] * 4
    assert output["a"].to_pylist() == [1, 2, 3, 4]
