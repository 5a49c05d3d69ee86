"""Censored cells such as `<0.5` do not set the format of fills, and are never written as plain numbers."""

import numpy as np
import pytest

from tscomplete_cli.errors import InputError

WIDE = "t,x,y\n1,1,2.5\n2,,<0.5\n3,3,1.5\n"
LONG = "t,site,y\n1,a,1\n1,b,2.5\n2,a,\n2,b,<0.5\n3,a,3\n3,b,1.5\n"
TRANSPOSED = "site,2031-01-01,2031-01-02,2031-01-03\nx,1,,3\ny,2.5,<0.5,1.5\n"


def test_fills_have_the_format_of_uncensored_cells(read, fill):
    text = 't,x\n1,<0.5\n2,"2.0 mg"\n3,{}\n4,"4.0 mg"\n5,>90\n'
    assert fill(read(text.format(""))) == text.format('"3.0 mg"')


@pytest.mark.parametrize(
    ("text", "options", "line"), [(WIDE, {}, 3), (LONG, {}, 5), (LONG, {"exclude": ("b",)}, 5), (TRANSPOSED, {}, 3)]
)
def test_parquet_rejects_an_unchanged_censored_cell(read, fill, text, options, line):
    with pytest.raises(InputError, match=f"line {line}: Parquet cannot hold '<0.5' .* --replace censored, .* CSV"):
        fill(read(text, **options), format="parquet")


@pytest.mark.parametrize(("text", "column", "row"), [(WIDE, "y", 1), (LONG, "y", 3), (TRANSPOSED, "2031-01-02", 1)])
def test_parquet_holds_a_replaced_censored_cell(read, written, text, column, row):
    table = read(text)
    values = np.where(table.censoring, 0.2, np.nan)
    assert written(table, values, format="parquet", replace_observations=True)[column][row].as_py() == 0.2


def test_parquet_has_null_for_a_censored_cell_that_means_missing(read, written):
    table = read(WIDE, na=("<0.5",))
    assert written(table, table.panel.values, format="parquet")["y"].to_pylist() == [2.5, None, 1.5]
