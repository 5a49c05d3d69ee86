"""`tscomplete select-rank`."""

from collections.abc import Mapping
from typing import Any

lazy from rich.table import Table

from tscomplete_cli.cli.command import JSON_OPTION, Command, prepare_input
from tscomplete_cli.cli.console import print_json, print_warnings
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.options import get_options, select_options
from tscomplete_cli.pipeline.options import CompletionOptions, ModelOptions, OutputOptions
from tscomplete_cli.tables.options import ReadOptions
lazy from tscomplete_cli.cli.rendering import PlainConsole
lazy from tscomplete_cli.pipeline.select_rank import select_rank

_PENALTY_SOURCES = {"slope": "by the slope heuristic", "fixed": "fixed"}


def run_select_rank(values: Mapping[str, Any]) -> None:
    """Show the criterion for each rank, and the selected rank.

    The criterion is the risk r_n plus the penalty c k (d + τ) log(n) / n. With the same options,
    complete selects the same rank.
    """
    options = CompletionOptions.from_flags(values)
    result = select_rank(prepare_input(values), options)
    print_warnings(result["warnings"])
    (print_json if "json" in values else _print_criterion)(result)


def _print_criterion(result: Mapping[str, Any]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in ("rank", "risk", "penalty", "criterion", ""):
        table.add_column(title, justify="right")
    for score in result["criterion"]:
        is_selected = score["rank"] == result["rank"]
        numbers = (f"{score[name]:#.5g}" for name in ("risk", "penalty", "value"))
        table.add_row(str(score["rank"]), *numbers, "<- chosen" * is_selected, style="bold" * is_selected)
    console = PlainConsole()
    console.print(table)
    periods = " and ".join(result["period_lengths"])
    basis = f"{result['basis']}{f' over {periods}' if periods else ''}, τ = {result['tau']}"
    console.print(f"\nRank {result['rank']}. Basis: {basis}, from the {result['basis_chosen_by']}.")
    if (constant := result["penalty_constant"]) is None:
        console.print("The criterion is the error on held-out observations.")
    else:
        console.print(f"Penalty constant: {constant:.4g}, {_PENALTY_SOURCES[result['penalty_chosen_by']]}.")
    if result["basis"] == "constant":
        console.print("No period was detected. For other bases, try --trend-only or --basis identity.")


COMMAND = Command(
    run_select_rank,
    options=get_options(ReadOptions, TrendOptions, exclude={"rank"})
    | select_options(ModelOptions, "seed", "trend_only")
    | JSON_OPTION
    | select_options(OutputOptions, "plot"),
    examples=(
        "tscomplete select-rank sensors.csv --period 1d",
        "tscomplete simulate | tscomplete select-rank --select fixed --json",
    ),
)
