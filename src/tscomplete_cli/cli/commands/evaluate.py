"""`tscomplete evaluate`."""

from collections.abc import Mapping
from typing import Any

from tscomplete_cli.cli.command import JSON_OPTION, QUIET_OPTION, Command, prepare_input
from tscomplete_cli.cli.console import print_json, print_warnings, show_progress
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.options import build_options, get_options, select_options
from tscomplete_cli.pipeline.options import (
    CompletionOptions,
    HoldoutOptions,
    ModelOptions,
    OutputOptions,
    SelectionOptions,
)
from tscomplete_cli.pipeline.output_validation import open_command_outputs, stage_figure
from tscomplete_cli.tables.options import ReadOptions
lazy from tscomplete_cli.cli import rendering
lazy from tscomplete_cli.pipeline.evaluate import evaluate_table
lazy from tscomplete_cli.plots.errors import draw_errors
lazy from tscomplete_cli.tables.reader import read_table

_METHOD_LABELS = {
    "tscomplete": "tscomplete",
    "linear": "linear interpolation",
    "last_value": "last value",
    "seasonal_mean": "seasonal mean",
}
_METRIC_LABELS = {"rmse": "RMSE", "mae": "MAE", "bias": "bias", "total_error": "gap\ntotal"}
_COMPARISON_HEADER = (*_METRIC_LABELS.values(), "covers", "linear\nRMSE", "last\nRMSE", "season\nRMSE")
_PATTERN_LABELS = {"own": "gaps like the file's own", "mixed": "points and outages"}


def run_evaluate(values: Mapping[str, Any]) -> None:
    """Compare the error of the fills with that of baselines.

    It holds out observations and runs `complete` without them, so pass the options that you will
    pass to `complete`.
    """
    options, holdout_options = CompletionOptions.from_flags(values), build_options(HoldoutOptions, values)
    source = prepare_input(values)
    with open_command_outputs(options, source, holdout_options.truth) as outputs:
        with show_progress("Evaluating", quiet="quiet" in values) as progress:
            result = evaluate_table(read_table(source, options.read_options), options, holdout_options, progress)
        if path := options.output_options.plot:
            lengths, scores = ([row[key] for row in result["by_length"]] for key in ("length", "methods"))
            errors = {label: [row[method]["rmse"] for row in scores] for method, label in _METHOD_LABELS.items()}
            coverage = [row["tscomplete"]["coverage"] for row in scores]
            stage_figure(draw_errors(lengths, errors, coverage, result["level"]), path, outputs)
        outputs.commit()
    print_warnings(result["warnings"])
    (print_json if "json" in values else _print_evaluation)(result)


def _print_evaluation(result: Mapping[str, Any]) -> None:
    console, methods = rendering.PlainConsole(), result["methods"]
    console.print(_describe_holdout(result))
    model_metrics = methods["tscomplete"]
    baseline = min(list(_METHOD_LABELS)[1:], key=lambda method: methods[method]["rmse"])
    if baseline_rmse := methods[baseline]["rmse"]:
        ratio = model_metrics["rmse"] / baseline_rmse
        console.print(f"RMSE is {ratio:.2f} times that of the best baseline, {_METHOD_LABELS[baseline]}.")
    console.print(f"{100 * result['level']:g}% intervals covered {model_metrics['coverage']:.0%} of the true values.")

    console.print("\nOverall, in units of each series' standard deviation", style="bold")
    rows = ([label, *_format_metrics(methods[name], model_metrics["rmse"])] for name, label in _METHOD_LABELS.items())
    header = ["method", *(label.replace("\n", " ") for label in _METRIC_LABELS.values())]
    console.print(rendering.build_table(header, rows))

    console.print("\nBy length of gap, in the same units", style="bold")
    rows = ([row["length"], f"{row['cells']:,}", *_format_comparison(row)] for row in result["by_length"])
    console.print(rendering.build_table(["steps", "cells", *_COMPARISON_HEADER], rows))

    series = result["series"]
    if is_truncated := len(series) > rendering.MAX_LISTED_SERIES:
        series = sorted(series, key=lambda row: -row["methods"]["tscomplete"]["rmse"] / (row["spread"] or 1))
    console.print("\nBy series, in their own units" + ", largest relative error first" * is_truncated, style="bold")
    rows = ([row["name"], *_format_comparison(row)] for row in series[: rendering.MAX_LISTED_SERIES])
    console.print(rendering.build_table(["series", *_COMPARISON_HEADER], rows))
    rendering.print_omitted_count(console, len(series))


def _describe_holdout(result: Mapping[str, Any]) -> str:
    if (pattern := result["hidden"]) == "truth":
        return f"Scored {result['cells']:,} fills against the true values."
    rounds = f" over {result['rounds']} rounds" * (result["rounds"] > 1)
    return f"Scored {result['cells']:,} observations, held out in {_PATTERN_LABELS.get(pattern, pattern)}{rounds}."


def _format_metrics(metrics: Mapping[str, float], reference: float) -> list[str]:
    return [rendering.format_number(metrics[name], reference) for name in _METRIC_LABELS]


def _format_comparison(row: Mapping[str, Any]) -> list[str]:
    metrics, *baselines = row["methods"].values()
    baseline_errors = [rendering.format_number(baseline["rmse"], metrics["rmse"]) for baseline in baselines]
    return [*_format_metrics(metrics, metrics["rmse"]), f"{metrics['coverage']:.0%}", *baseline_errors]


COMMAND = Command(
    run_evaluate,
    options=get_options(HoldoutOptions, ReadOptions, TrendOptions)
    | get_options(SelectionOptions, ModelOptions, exclude={"add_rows", "keep", "replace", "sample", "denoise"})
    | JSON_OPTION
    | select_options(OutputOptions, "level", "plot", "decimals")
    | QUIET_OPTION,
    examples=(
        "tscomplete evaluate sensors.csv",
        "tscomplete evaluate sensors.csv --pattern outages --plot errors.png",
        "tscomplete evaluate gappy.csv --truth full.csv --json",
    ),
)
