"""Tables with random dialects, time formats and shapes, compared with the same data in the default dialect."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tscomplete_cli.pipeline.complete import complete_table
from tscomplete_cli.pipeline.options import CompletionOptions

NAMES = ["oak", "elm", "yew"]
STEP_COUNT = 60
MISSING_TOKENS = ["", "", "NA", "nan", "NULL", "None", "n/a", "Unknown", "-", "#N/A", "-9999"]


def to_epoch_seconds(time):
    return time.replace(tzinfo=UTC).timestamp()


def make_local_formatter(format):
    zone = ZoneInfo("America/Chicago")
    return lambda time: [time.replace(tzinfo=UTC).astimezone(zone).strftime(format)]


def make_formatter(*formats):
    return lambda time: [time.strftime(format) for format in formats]


TIME_FORMATS = [
    (["time"], make_formatter("%Y-%m-%dT%H:%M:%SZ")),
    (["time"], make_formatter("%Y-%m-%d %H:%M:%S.000")),
    (["time"], make_local_formatter("%Y-%m-%d %H:%M%z")),
    (["time"], make_formatter("%d.%m.%Y %H:%M")),
    (["time"], make_formatter("%d/%m/%y %H:%M")),
    (["time"], make_formatter("%m/%d/%Y %I:%M:%S %p")),
    (["time"], make_formatter("%d %b %Y %H:%M")),
    (["time"], make_formatter("%B %d, %Y %I:%M %p")),
    (["time"], make_formatter("%Y%m%d%H%M")),
    (["time"], lambda time: [f"{to_epoch_seconds(time):.0f}"]),
    (["time"], lambda time: [f"{to_epoch_seconds(time):.0f}000"]),
    (["time"], lambda time: [f"{to_epoch_seconds(time):.0f}000000000"]),
    (["Date"], lambda time: [f"{to_epoch_seconds(time) / 86400 + 25569:.8f}"]),
    (["Date", "Time"], make_formatter("%m/%d/%Y", "%H:%M:%S")),
    (["year", "month", "day", "hour", "minute"], make_formatter("%Y", "%m", "%d", "%H", "%M")),
]


class Dialect:
    """The text format of a table. With no `rng`, every choice takes its default."""

    def __init__(self, rng=None):
        def choose_value(*choices):
            return choices[rng.integers(len(choices)) if rng else 0]

        self.shape = choose_value("wide", "wide", "long", "rows")
        self.time_names, self.format_time = choose_value(*TIME_FORMATS[: 11 if self.shape == "rows" else None])
        self.delimiter = choose_value(",", ";", "\t", "|")
        self.separator_map = str.maketrans(choose_value({",": ""}, {}, {",": "", ".": ","}, {",": ".", ".": ","}))
        self.unit = choose_value("", "", " °C", "%")
        self.missing_token = choose_value(*MISSING_TOKENS)
        self.quote_all = choose_value(False, False, True)
        self.field_separator = self.delimiter + choose_value("", "", " ")
        self.newline = choose_value("\n", "\r\n")
        self.row_end = choose_value("", "", self.delimiter)
        self.preamble = choose_value("", "\ufeff") + choose_value(
            "", f"sep={self.delimiter}\n", "Garden report\n\n", "# site: north, east\n# 2031\n"
        )
        self.footer = choose_value("\n", "", "\n\n", "\nSource: the garden\n")
        self.newest_first = choose_value(False, True)
        self.repeats_header = choose_value(False, True) and self.shape != "rows"

    def format_number(self, value):
        return self.missing_token if np.isnan(value) else f"{value:,.2f}".translate(self.separator_map) + self.unit

    def format_line(self, cells):
        cells = [f'"{c}"' if self.quote_all or self.delimiter in c else c for c in cells]
        return self.field_separator.join(cells) + self.row_end

    def format_table(self, times, values):
        order = slice(None, None, -1 if self.newest_first else 1)
        times = [self.format_time(time) for time in times[order]]
        cells = [list(map(self.format_number, series[order])) for series in values]
        if self.shape == "wide":
            header = [*self.time_names, *NAMES]
            rows = [[*time, *row] for time, *row in zip(times, *cells, strict=True)]
        elif self.shape == "long":
            header = [*self.time_names, "tree", "girth"]
            rows = [
                [*time, name, series[index]]
                for index, time in enumerate(times)
                for name, series in zip(NAMES, cells, strict=True)
            ]
        else:
            header = ["tree", *(time for (time,) in times)]
            rows = [[name, *series] for name, series in zip(NAMES, cells, strict=True)]
        rows[20:20] = [header] * self.repeats_header
        text = self.preamble + "\n".join(map(self.format_line, [header, *rows])) + self.footer
        return text.replace("\n", self.newline)


def generate_case(seed):
    """Return a random dialect, timestamps, observations and the generator."""
    rng = np.random.default_rng(seed)
    start = datetime(2031, 1, 13) + timedelta(days=int(rng.choice([0, 3, 59, 120, 280, 334])))
    step = timedelta(minutes=int(rng.choice([10, 15, 60, 180])))
    wave = np.sin(np.arange(STEP_COUNT) / 4) + rng.normal(0, 0.1, (len(NAMES), STEP_COUNT))
    values = (wave * [[3], [5], [300]] + [[0], [20], [1500]]).round(2) + 0.0
    return Dialect(rng), [start + index * step for index in range(STEP_COUNT)], values, rng


@pytest.mark.parametrize("seed", range(40))
def test_a_file_with_no_gap_round_trips_byte_for_byte(read, fill, seed):
    dialect, times, values, _ = generate_case(seed)
    text = dialect.format_table(times, values)
    table = read(text)
    assert table.panel.names == NAMES
    np.testing.assert_array_equal(table.panel.values, values)
    assert fill(table, add_rows=True) == text


@pytest.mark.parametrize("seed", range(100, 140))
def test_a_file_differs_only_in_its_gaps_and_gets_the_fills_of_the_default_dialect(read, written, seed):
    dialect, times, values, rng = generate_case(seed)
    values[rng.random(values.shape) < 0.15] = np.nan
    options = CompletionOptions.from_flags({"period": ("6",), "rank": 1, "trend_only": True})
    actual, reference = (
        complete_table(lambda keep, variant=variant: read(variant.format_table(times, values)), options)
        for variant in (dialect, Dialect())
    )
    assert not np.isnan(reference.imputation.values).any()
    assert written(actual.table, actual.imputation.values) == dialect.format_table(times, reference.imputation.values)


@pytest.mark.parametrize("seed", range(200, 230))
def test_absent_rows_are_inserted_in_the_dialect_of_the_file(read, written, seed):
    dialect, times, values, rng = generate_case(seed)
    dialect.shape, dialect.repeats_header = dialect.shape.replace("rows", "long"), False
    present_steps = np.r_[0, np.flatnonzero(rng.random(STEP_COUNT - 2) < 0.8) + 1, STEP_COUNT - 1]
    table = read(dialect.format_table([times[index] for index in present_steps], values[:, present_steps]))
    assert written(table, values, add_rows=table.absent_mask) == dialect.format_table(times, values)
