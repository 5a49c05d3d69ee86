"""`tscomplete inspect`."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

lazy from rich.console import Console
lazy from rich.table import Table

from tscomplete_cli.cli.command import JSON_OPTION, Command, prepare_input
from tscomplete_cli.cli.console import print_json, print_warnings
from tscomplete_cli.errors import escape_unprintable
from tscomplete_cli.options import get_options, select_options
from tscomplete_cli.pipeline.options import CompletionOptions, ModelOptions, OutputOptions, SelectionOptions
from tscomplete_cli.pipeline.output_validation import open_command_outputs, stage_figure
from tscomplete_cli.tables.options import ReadOptions
lazy from tscomplete_cli.cli.rendering import (
    MAX_LISTED_SERIES,
    PlainConsole,
    build_table,
    format_count,
    print_omitted_count,
)
lazy from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, aggregate_missing_fraction
lazy from tscomplete_cli.panel import Floats
lazy from tscomplete_cli.pipeline.inspect import inspect_table
lazy from tscomplete_cli.plots.gap_map import MAX_HEAT_MAP_SHAPE, draw_gap_map
lazy from tscomplete_cli.tables.reader import read_table

_SHADES, _ASCII_SHADES = "·░▒▓█", ".:+%#"
_MAX_LISTED_ITEMS = 6
_BAD_OBSERVATION_NOUNS = {
    "outlier": "outlier",
    "stuck": "stuck observation",
    "out-of-bounds": "out-of-bounds observation",
    "invalid": "invalid observation",
    "censored": "censored observation",
}
_UNSCHEDULED_TEXTS = {
    "unmarked": "without its one mark",
    "unsampled": "between its samples",
    "unobserved_phase": "at times when it is never observed",
}


def run_inspect(values: Mapping[str, Any]) -> None:
    """Show how a table is parsed, and where its gaps are.

    It also lists likely periods, and the bad observations that `complete` finds with the same
    options. A value that `complete` would reject counts as missing here, with a warning.
    """
    options, source = CompletionOptions.from_flags(values), prepare_input(values)
    with open_command_outputs(options, source) as outputs:
        table = read_table(source, options.read_options, lenient=True)
        result = inspect_table(table, options)
        if path := options.output_options.plot:
            heat_map = aggregate_missing_fraction(table.panel.values, *MAX_HEAT_MAP_SHAPE)
            stage_figure(draw_gap_map(table.panel.names, table.time_axis, *heat_map), path, outputs)
        outputs.commit()
    if "json" in values:
        print_json(result)
    else:
        console = PlainConsole()
        _print_input_description(console, result)
        _print_gap_lengths(console, result)
        _print_gap_map(console, result, table.panel.values)
        _print_anomalies(console, result)
    print_warnings(result["warnings"])


def _print_input_description(console: Console, result: Mapping[str, Any]) -> None:
    properties = {name: value for name, value in result["input"].items() if name != "summary" and value}
    if properties["time_style"] == "rows":
        properties["time_style"] = "no time column, so rows are equal steps"
    properties["span"] = f"{result['first']} to {result['last']}"
    properties["likely periods"] = [period["length"] for period in result["periods"]] or "none"
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in properties.items():
        grid.add_row(name.replace("_", " "), escape_unprintable(_format_property(value)))
    console.print("Input", style="bold")
    console.print(grid)


def _format_property(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name} ({_format_property(item)})" for name, item in value.items()]
    if isinstance(value, list | tuple):
        omitted_count = len(value) - _MAX_LISTED_ITEMS
        return ", ".join(map(str, value[:_MAX_LISTED_ITEMS])) + f" and {omitted_count:,} more" * (omitted_count > 0)
    return "yes" if value is True else str(value)


def _print_gap_lengths(console: Console, result: Mapping[str, Any]) -> None:
    console.print("\nGaps" if result["missing"] else "\nNo gaps", style="bold")
    if not result["missing"]:
        return
    console.print(
        f"{result['missing']:,} of {result['cells']:,} cells are missing "
        f"({result['missing'] / result['cells']:.1%}), in {format_count(result['gaps'], 'gap')}."
    )
    if result["absent"]:
        console.print(f"Absent rows hold {result['absent']:,} of them; --add-rows writes these.")
    if result["empty_steps"] and len(result["series"]) > 1:
        console.print(f"No series has an observation at {format_count(result['empty_steps'], 'step')}.")
    rows = ([row["length"], f"{row['gaps']:,}", f"{row['missing']:,}"] for row in result["by_length"])
    console.print(build_table(["steps", "gaps", "cells"], rows))


def _print_gap_map(console: Console, result: Mapping[str, Any], values: Floats) -> None:
    shades = _ASCII_SHADES if console.options.ascii_only else _SHADES

    def format_shades(series_values: Floats) -> str:
        # The first shade means that nothing is missing, and the last that everything is.
        fractions = aggregate_missing_fraction(series_values, 1, console.width * 2 // 5)[0][0]
        return "".join(shades[(fraction > 0) + int(fraction * (len(shades) - 2))] for fraction in fractions)

    def format_row(index: int, series: Mapping[str, Any]) -> list[str]:
        counts = f"{series['missing'] / result['steps']:.1%}", f"{series['gaps']:,}", f"{series['longest_gap']:,}"
        return [series["name"], *counts, format_shades(values[index : index + 1])]

    listed = list(enumerate(result["series"]))
    if is_truncated := len(listed) > MAX_LISTED_SERIES:
        listed.sort(key=lambda item: -item[1]["missing"])
    console.print("\nBy series" + ", most missing first" * is_truncated, style="bold")
    header = ["series", "missing", "gaps", "longest", f"{shades[0]} observed  {shades[-1]} missing"]
    table = build_table(header, (format_row(*item) for item in listed[:MAX_LISTED_SERIES]))
    if is_truncated:
        fraction = f"{result['missing'] / result['cells']:.1%}"
        table.add_row(f"all {len(listed):,}", fraction, "", "", format_shades(values), style="bold")
    console.print(table)
    print_omitted_count(console, len(listed))


def _print_anomalies(console: Console, result: Mapping[str, Any]) -> None:
    anomalies = [(series["name"], notes) for series in result["series"] if (notes := list(_describe_anomalies(series)))]
    if anomalies:
        console.print("\nAnomalies", style="bold")
    for name, notes in anomalies[:MAX_LISTED_SERIES]:
        for note in notes:
            console.print(escape_unprintable(f"{name}: {note}"))
    print_omitted_count(console, len(anomalies))


def _describe_anomalies(series: Mapping[str, Any]) -> Iterator[str]:
    if series["readings"] < MIN_OBSERVATIONS:
        yield f"{format_count(series['readings'], 'observation')}, too few to fill it"
    for reason, count in series["unscheduled"].items():
        yield f"{format_count(count, 'cell')} {_UNSCHEDULED_TEXTS[reason]}; they stay empty without --upsample"
    for sentinel in series["codes"]:
        time = next(item["time"] for item in series["bad"] if item["value"] == sentinel["value"])
        yield (
            f"{sentinel['value']:.12g} occurs {sentinel['count']:,} times, far from the other observations, "
            f"first at {time}; if it means missing, pass --na COLUMN={sentinel['value']:.12g}"
        )
    for reason, noun in _BAD_OBSERVATION_NOUNS.items():
        if observations := [item for item in series["bad"] if item["reason"] == reason]:
            # A run of one value is listed once.
            firsts = (next(run) for _, run in groupby(observations, itemgetter("value")))
            examples = _format_property([f"{item['value']:.12g} at {item['time']}" for item in firsts])
            yield f"{format_count(len(observations), noun)}: {examples}"


COMMAND = Command(
    run_inspect,
    options=get_options(ReadOptions)
    | select_options(SelectionOptions, "upsample", "replace")
    | select_options(ModelOptions, "bounds", "hold")
    | JSON_OPTION
    | select_options(OutputOptions, "plot"),
    examples=(
        "tscomplete inspect sensors.csv",
        "tscomplete inspect sensors.csv --plot gaps.png",
        "tscomplete inspect sensors.csv --json",
    ),
)
