"""Format selection from file names and --format."""

from pathlib import Path

import pytest

from tscomplete_cli.errors import UsageError
from tscomplete_cli.tables.file_formats import resolve_output_format, select_table_format


@pytest.mark.parametrize(
    ("source", "output", "flag", "expected"),
    [
        ("in.csv", "out.TSV.gz", None, "tsv"),
        ("in.csv", "out.parquet", "parquet", "parquet"),
        ("in.tsv", "out.csv", None, "csv_without_tabs"),
        (None, "out.csv.gz", None, "csv_without_tabs"),
        ("in.tsv", None, "csv", "csv_without_tabs"),
        ("in.csv.gz", "out.csv", None, "csv"),
        ("in.tsv", "out.txt", None, "csv"),
        ("in.tsv", "sub/../in.tsv", None, "csv"),
        ("in.dat", "in.dat", "csv", "csv"),
        ("in.csv", "out.dat", "parquet", "parquet"),
        *[("in.tsv", name, None, None) for name in (None, "out", "a.tmp", "x.dat", "/dev/stdout")],
    ],
)
def test_names_and_flag_select_the_table_format(source, output, flag, expected):
    assert select_table_format(source and Path(source), output and Path(output), flag) == expected


@pytest.mark.parametrize("name", ["x.jsonl", "x.ndjson.gz", "x.ARROW", "x.h5", "x.csv.lz4"])
@pytest.mark.parametrize("flag", [None, "csv"])
def test_unsupported_formats_are_rejected(name, flag):
    with pytest.raises(UsageError, match=r"cannot write \.\w+ files"):
        resolve_output_format(Path(name), flag)


@pytest.mark.parametrize(("name", "flag"), [("x.csv", "parquet"), ("x.parquet", "csv"), ("x.tsv.gz", "csv")])
def test_a_flag_that_contradicts_the_name_is_rejected(name, flag):
    with pytest.raises(UsageError, match=f"--format {flag} contradicts"):
        resolve_output_format(Path(name), flag)


def test_a_tsv_name_gives_tabs(tscomplete, tmp_path):
    (tmp_path / "in.csv").write_text("t,a\n0,5\n1,\n2,5\n3,5\n")
    tscomplete("complete", "in.csv", "-o", "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "t\ta\n0\t5\n1\t5\n2\t5\n3\t5\n"
