"""Following the advice in a message about a file's layout or cells gives the expected output."""

import bz2
import gzip
import lzma
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli.errors import TscompleteError
from tscomplete_cli.tables.sources import byte_stream, csv_table

CYCLE = ["20.5", "21.5", "22.5", "23.5", "24.5", "25.5", "26.5", "27.5"]
CELLS = CYCLE * 6
"""A trend of period 8 reproduces each cell exactly."""


def build_csv(replacements=(), cells=CELLS, other_cells=CELLS):
    """Return a table with the columns t, x and y. `replacements` maps rows to their text in x."""
    rows = enumerate(zip(cells, other_cells, strict=True))
    text = "t;x;y\n" + "".join(f"{row};{dict(replacements).get(row, x)};{y}\n" for row, (x, y) in rows)
    return text.encode(errors="surrogateescape")


@pytest.fixture
def complete(run_in_process):
    """Return a function that runs `complete` on some bytes, and returns the bytes of its output."""

    def complete_bytes(data, *arguments):
        Path("input").write_bytes(data)
        run_in_process("input", "-o", "output", "--period", 8, "--rank", 2, "--trend-only", *arguments)
        return Path("output").read_bytes()

    return complete_bytes


@pytest.fixture
def get_message(complete):
    def run_until_error(data, *arguments):
        with pytest.raises(TscompleteError) as error:
            complete(data, *arguments)
        return str(error.value)

    return run_until_error


@pytest.fixture
def follow_advice(complete, get_message):
    """Return a function that reruns a rejected input with each use of `flag` in the message, as a shell splits it."""

    def rerun_with_flag(data, flag, *arguments):
        message = get_message(data, *arguments)
        advice = re.findall(rf"{flag} (?:(?:'[^']*'|\\')+|[^\s,;]+)", message)
        assert advice, message
        return complete(data, *arguments, *shlex.split(" ".join(advice)))

    return rerun_with_flag


@pytest.mark.parametrize(
    "texts",
    [
        ["Err"],
        ["Err", "No data", "err", "inf", "1e999"],
        ["can't read", "-x", "$HOME", "a,b"],
        ["code=7", "y=off"],
        ["d\udce9faut", "bell\a"],
    ],
    ids=["one", "several", "shell syntax", "equals sign", "unprintable"],
)
def test_one_message_resolves_every_non_numeric_text(follow_advice, texts):
    data = build_csv({3 + 9 * index: text for index, text in enumerate(texts)})
    assert follow_advice(data, "--na") == build_csv()
    assert follow_advice(data, "--keep-value") == data


def test_the_texts_of_all_columns_are_listed(follow_advice):
    assert follow_advice(build_csv({3: "Err"}, other_cells=[*CELLS[:9], "Off", *CELLS[10:]]), "--na") == build_csv()


@pytest.mark.parametrize("flag", ["--exclude", "--bad-rows"])
@pytest.mark.parametrize("texts", [["long " * 20], [f"fault {chr(65 + index)}{index}" for index in range(40)]])
def test_texts_that_cannot_be_listed_are_copied(follow_advice, flag, texts):
    cells, with_gap = CYCLE * 20, [*CYCLE, "", *CYCLE[1:], *CYCLE * 18]
    replacements = {10 + 3 * index: text for index, text in enumerate(texts)}
    assert follow_advice(build_csv(replacements, cells, with_gap), flag, "--rank", 1) == build_csv(
        replacements, cells, cells
    )


def test_one_message_resolves_every_sentinel_value(follow_advice):
    data = build_csv({3: "-999", 12: "-999", 21: "999.9", 30: "999.9"}, other_cells=["-200", "-200", *CELLS[2:]])
    assert follow_advice(data, "--na") == build_csv()
    assert follow_advice(data, "--keep-value") == data


def test_a_sentinel_value_stays_where_it_is_an_ordinary_observation(get_message, follow_advice):
    pressures = [f"{float(cell) + 977.4:.1f}" for cell in CELLS]
    data = build_csv({3: "999.9", 12: "999.9"}, other_cells=pressures)
    assert "--na 'x=999.9' if" in get_message(data)
    assert follow_advice(data, "--na") == build_csv(other_cells=pressures)


def test_a_float32_sentinel_value_is_named_exactly(follow_advice):
    values = np.array(CELLS, np.float32)
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table({"x": np.where(np.isin(range(48), (3, 12)), np.float32(-999.9), values), "y": values}), sink
    )
    output = follow_advice(sink.getvalue().to_pybytes(), "--na")
    assert pq.read_table(pa.BufferReader(output))["x"].to_pylist() == values.tolist()


def test_a_cell_with_another_unit_is_filled_or_its_series_is_excluded(get_message, follow_advice):
    cells = [f"{cell} W" for cell in CELLS]
    data = build_csv({3: "1.2 kW", 12: "7 V"}, cells)
    assert follow_advice(data, "--na") == build_csv(cells=cells)
    assert follow_advice(data, "--exclude", "--rank", 1) == data
    assert "--na" not in get_message(build_csv({3: "20.5"}, cells))


def test_mixed_decimal_separators_are_passed_through(get_message, follow_advice):
    assert "--decimal" not in get_message(build_csv({3: "23,5"}))
    assert follow_advice(build_csv({3: "23,5", 12: ""}), "--bad-rows") == build_csv({3: "23,5"})


def test_a_decimal_separator_that_the_sample_lacks_is_named(follow_advice, monkeypatch):
    monkeypatch.setattr(csv_table, "sample_indices", lambda count, size: np.arange(3))
    cells = ["20", "21", "22", "23", "24,5", "25", "26", "27"] * 6
    data, expected = (build_csv(gaps, cells, cells).replace(b";", b"\t") for gaps in ({12: ""}, {}))
    assert follow_advice(data, "--decimal") == expected


@pytest.mark.parametrize("line", [b"3;23.5", b"3;23.5;23.5;7", b'3;"23.5;23.5'])
def test_a_malformed_line_is_passed_through(follow_advice, line):
    data, expected = (build_csv(gaps).replace(b"\n3;23.5;23.5\n", b"\n" + line + b"\n") for gaps in ({12: ""}, {}))
    assert follow_advice(data, "--bad-rows") == expected


@pytest.mark.parametrize("byte_order_mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_advised_encoding_preserves_the_bytes(follow_advice, byte_order_mark, encoding):
    data, expected = ((byte_order_mark + build_csv(gaps).decode()).encode(encoding) for gaps in ({12: ""}, {}))
    assert follow_advice(data, "--encoding") == expected


def test_a_delimiter_that_is_not_detected_is_named(follow_advice):
    data, expected = (build_csv(gaps).replace(b";", b"~") for gaps in ({12: ""}, {}))
    assert follow_advice(data, "--delimiter") == expected


def test_a_wrong_delimiter_can_be_corrected(complete, get_message):
    data, expected = (build_csv(gaps).replace(b"t;x", b"t;x, in cm") for gaps in ({12: ""}, {}))
    assert get_message(data, "--delimiter", ",").endswith("--delimiter")
    assert complete(data, "--delimiter", ";") == expected


def test_a_column_with_another_role_becomes_a_series(follow_advice):
    rows = [f"2031-05-{day:02},{'' if day == 5 else 3}\n" for day in range(1, 25)]
    data = "".join(["date,pump_status\n", *rows]).encode()
    assert follow_advice(data, "--columns", "--rank", 1) == data.replace(b",\n", b",3\n")


def test_an_option_applies_to_a_column_once_it_is_a_series(complete, get_message):
    data, expected = (build_csv(gaps, ["3"] * 48).replace(b"t;x", b"t;x_status") for gaps in ({12: ""}, {}))
    assert get_message(data, "--hold", "x_status").endswith("name it in --columns")
    assert complete(data, "--hold", "x_status", "--columns", "x_status", "--rank", 1) == expected
    assert get_message(build_csv(), "--hold", "x", "--exclude", "x").endswith("remove it from --exclude")


@pytest.mark.parametrize("flag", ["--columns", "--exclude"])
def test_the_suggested_name_is_accepted(complete, get_message, flag):
    data = build_csv({12: ""}).replace(b"t;x", b"t;Level")
    name = re.search("did you mean '(.*?)'", get_message(data, flag, "levl"))[1]
    assert complete(data, flag, name, "--rank", 1) == (data if flag == "--exclude" else data.replace(b";;", b";24.5;"))


def test_two_tables_are_filled_separately(complete, get_message):
    first, second = build_csv({12: ""}), build_csv({3: ""}).replace(b"x;y", b"y;x")
    line_number = int(re.match(r"line (\d+) .* fill the two tables separately", get_message(first + second))[1])
    lines = (first + second).splitlines(keepends=True)
    assert complete(b"".join(lines[: line_number - 1])) == build_csv()
    assert complete(b"".join(lines[line_number - 1 :])) == build_csv().replace(b"x;y", b"y;x")


@pytest.mark.parametrize(("codec", "command"), [(lzma, "xzcat"), (bz2, "bzcat"), (gzip, "gunzip")])
def test_a_compressed_input_is_accepted_once_decompressed(complete, get_message, monkeypatch, codec, command):
    monkeypatch.setattr(byte_stream, "_MIN_DECOMPRESSION_LIMIT", 0)
    monkeypatch.setattr(byte_stream, "MAX_COMPRESSION_RATIO", 1)
    compressed = codec.compress(build_csv({12: ""}))
    assert get_message(compressed).endswith(f"pipe it through {command}")
    assert complete(codec.decompress(compressed)) == build_csv()
