"""Which gaps are filled."""

from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest

import tscomplete_cli
from tscomplete_cli import UsageError
from tscomplete_cli.model.imputation import ImputationConfig
from tscomplete_cli.pipeline.fill_selection import select_fills
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.screening import screen_table
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_arrow_table

pytestmark = pytest.mark.filterwarnings("ignore::tscomplete_cli.FillWarning")

START = np.datetime64("2024-05-06T00", "s")


def build_long_table(**series):
    """Build a table from a pattern per series: `x` is an observation, `_` an empty cell and ` ` no row."""
    rng = np.random.default_rng(0)
    rows = [
        (START + np.timedelta64(step, "h"), name, None if symbol == "_" else round(rng.normal(20), 2))
        for name, pattern in series.items()
        for step, symbol in enumerate(pattern)
        if symbol != " "
    ]
    times, names, values = zip(*rows, strict=True)
    return pa.table({"time": np.array(times), "site": names, "level": values})


def format_patterns(table):
    symbols_by_series = {}
    for row in table.to_pylist():
        step = (np.datetime64(row["time"], "s") - START).astype(int) // 3600
        symbols_by_series.setdefault(row["site"], {})[step] = "_" if row["level"] is None else "x"
    return {
        name: "".join(symbols.get(step, " ") for step in range(max(symbols) + 1))
        for name, symbols in symbols_by_series.items()
    }


BEFORE = " _xx_x__ x  xx_"
FULL = "x" * 17


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, " xxxxxxx x  xxx"),
        ({"edges": "none"}, " _xxxxxx x  xx_"),
        ({"edges": "start"}, " xxxxxxx x  xx_"),
        ({"edges": "end"}, " _xxxxxx x  xxx"),
        ({"max_gap": 2}, " xxxxx__ x  xx_"),
        ({"max_gap": "179min"}, " xxxxx__ x  xx_"),
        ({"max_gap": "3h"}, " xxxxxxx x  xxx"),
        ({"max_gap": 0}, BEFORE),
        ({"columns": "b"}, BEFORE),
        ({"columns": "b", "add_rows": True}, BEFORE),
        ({"columns": "b,a"}, " xxxxxxx x  xxx"),
        ({"add_rows": True}, " xxxxxxxxxxxxxx"),
        ({"add_rows": True, "edges": "both"}, FULL),
        ({"add_rows": True, "edges": "end"}, " _xxxxxxxxxxxxxxx"),
        ({"add_rows": True, "edges": "none"}, " _xxxxxxxxxxxx_"),
        ({"add_rows": True, "max_gap": 2}, " xxxxx___xxxxx_"),
    ],
)
def test_what_is_filled_and_that_a_second_run_changes_nothing(options, expected):
    once = tscomplete_cli.complete(build_long_table(a=BEFORE, b=FULL), **options)
    assert format_patterns(once) == {"a": expected, "b": FULL}
    assert tscomplete_cli.complete(once, **options).equals(once)


def select_table_fills(table, options):
    return select_fills(table, screen_table(table, options, ImputationConfig()), options)


def classify_missing_cells(pattern, options):
    """Return "filled", or the reason for not filling, for each missing cell of `pattern`."""
    outcomes, start, observed_span = [], 0, len(pattern.strip("_ "))
    for is_observed, symbols in groupby(pattern, "x".__eq__):
        symbols = list(symbols)
        side = "start" if start == 0 else "end" if start + len(symbols) == len(pattern) else None
        edge_length = len("".join(symbols).lstrip() if side == "start" else "".join(symbols).rstrip())
        for step, symbol in enumerate(symbols * (not is_observed), start):
            is_outside_rows = not pattern[: step + 1].strip() or not pattern[step:].strip()
            if pattern.count("x") < 3:
                outcomes.append("too_few_readings")
            elif is_outside_rows if options.edges is None else side and options.edges not in ("both", side):
                outcomes.append("edge")
            elif options.edges is None and side and edge_length > observed_span:
                outcomes.append("long_edge")
            elif options.max_gap and len(symbols) > int(options.max_gap):
                outcomes.append("too_long")
            else:
                outcomes.append("absent_row" if symbol == " " and not options.add_rows else "filled")
        start += len(symbols)
    return outcomes


@pytest.mark.parametrize("seed", range(30))
def test_the_selection_matches_a_naive_reference(seed):
    rng = np.random.default_rng(seed)
    series = {"full": FULL} | {
        name: "".join(rng.choice(list("x_ "), len(FULL), p=[fraction, (1 - fraction) / 2, (1 - fraction) / 2]))
        for name, fraction in {"a": 0.7, "b": 0.4, "c": 0.15}.items()
    }
    flags = {
        "max_gap": rng.choice([None, "1", "3"]),
        "edges": rng.choice([None, "both", "start", "end", "none"]),
        "add_rows": rng.random() < 0.5,
    }
    options = CompletionOptions.from_flags(flags)
    table = read_arrow_table(build_long_table(**series), ReadOptions())
    selection = select_table_fills(table, options)
    for name, pattern in series.items():
        (index,), outcomes = (
            table.catalog.select_series(name),
            classify_missing_cells(pattern, options.selection_options),
        )
        gaps = np.isnan(table.panel.values[index])
        assert selection.fill_mask[index, gaps].tolist() == [outcome == "filled" for outcome in outcomes]
        assert all(counts[index] == outcomes.count(reason) for reason, counts in selection.unfilled_counts.items())


def test_excluding_cells_leaves_the_original_selection_unchanged():
    table = read_arrow_table(build_long_table(a="xx_xx", b="xxxxx"), ReadOptions())
    original = select_table_fills(table, CompletionOptions.from_flags({}))
    reduced = original.exclude_cells(original.fill_mask, "edge")
    assert (original.fill_mask.sum(), original.unfilled_counts["edge"].sum()) == (1, 0)
    assert (reduced.fill_mask.sum(), reduced.unfilled_counts["edge"].sum()) == (0, 1)


def test_a_name_with_a_comma_is_one_column():
    table = build_long_table(**{"a,b": "xx_xx", "a": "xx_xx", "b": "xx_xx"})
    filled = tscomplete_cli.complete(table, columns="a,b")
    assert format_patterns(filled) == {"a,b": "xxxxx", "a": "xx_xx", "b": "xx_xx"}


def test_a_mistyped_column_is_rejected_with_the_right_name():
    with pytest.raises(UsageError, match="north"):
        tscomplete_cli.complete(build_long_table(north="xx_xx", b="xxxxx"), columns="nroth")
