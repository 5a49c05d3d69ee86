"""A cell such as `<0.5` is a number whose value is the bound, and whose text is preserved."""

import numpy as np
import pyarrow as pa
import pytest

from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.parsed_table import read_batch
from tscomplete_cli.tables.schema.inference import infer_schema
from tscomplete_cli.tables.sources.arrow_table import ArrowTable
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler


def build_csv(*cells):
    return "t;x\n" + "".join(f"{step};{cell}\n" for step, cell in enumerate(cells))


def parse_numbers(text, **options):
    raw_table = CsvTable.from_bytes(text.encode(), ReadOptions(), BadRowHandler(should_skip=False))
    return read_batch(raw_table, infer_schema(raw_table, ReadOptions(**options))).numbers


@pytest.mark.parametrize(
    ("cell", "bound", "censoring"),
    [
        ("<0.5", 0.5, -1),
        ("> 100", 100, 1),
        ("≤5", 5, -1),
        ("≥ 5", 5, 1),
        ("<=2", 2, -1),
        ("<0,5", 0.5, -1),
        ("ND<0.5", 0.5, -1),
        (" n.d. <1e-3", 0.001, -1),
        ("<-40", -40, -1),
        (">2,419.6", 2419.6, 1),
    ],
)
def test_a_censored_cell_has_its_bound_and_keeps_its_text(read, fill, cell, bound, censoring):
    numbers = parse_numbers(build_csv(7, "", 7, cell))
    assert (numbers.values[0, 3], numbers.censoring.tolist()) == (bound, [[0, 0, 0, censoring]])
    lines = fill(read(build_csv(7, "", 7, cell))).splitlines()
    assert (float(lines[2][2:].replace(",", ".")), lines[4]) == (7, f"3;{cell}")


@pytest.mark.parametrize("cell", ["<0.5 mg/L", "<0.5"])
def test_a_bound_may_have_the_unit_of_its_series(read, fill, cell):
    cells = [cell, cell, cell, "1.5 mg/L", "", "2.5 mg/L"]
    assert fill(read(build_csv(*cells))) == build_csv(*cells[:4], "2.0 mg/L", cells[5])


def test_a_column_of_only_censored_cells_is_a_series(read, fill):
    text = "t,x,lead_qc\n0,1,<1\n1,2,\n2,3,<1\n3,4,<1\n"
    assert fill(read(text)) == text.replace("2,\n", "2,1\n")


def test_a_repeated_bound_is_not_a_sentinel_value(read):
    cells = [f"{20 + np.sin(step):.2f}" for step in range(30)]
    assert read(build_csv(*cells, ">999", ">999")).observations[0, -1] == 999


@pytest.mark.parametrize(
    ("token", "missing", "censoring"),
    [("0.5", [False, True, False], [-1, 0, 0]), ("<0.5", [True, False, False], [0] * 3)],
)
def test_a_token_distinguishes_a_bound_from_an_exact_number(token, missing, censoring):
    numbers = parse_numbers(build_csv("<0.5", "0.5", "2.5"), na=(token,))
    assert (numbers.missing_mask[0].tolist(), numbers.censoring[0].tolist()) == (missing, censoring)


def test_censoring_follows_series_in_rows():
    numbers = parse_numbers("well,2029,2030,2031\nA,<1,2,3\nB,4,5,>9\n")
    assert numbers.censoring.tolist() == [[-1, 0, 0], [0, 0, 1]]


def test_a_typed_text_column_may_be_censored():
    raw_table = ArrowTable.from_loader(lambda: pa.table({"note": ["a", "b", "c"], "x": ["<1", "2", None]}))
    numbers = read_batch(raw_table, infer_schema(raw_table, ReadOptions())).numbers
    assert (numbers.censoring.tolist(), numbers.censoring.dtype) == ([[-1, 0, 0]], np.int8)
