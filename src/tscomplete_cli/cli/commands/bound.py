"""`tscomplete bound`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tscomplete_cli.cli.command import JSON_OPTION, Command, prepare_input
from tscomplete_cli.cli.console import print_json, print_warnings
from tscomplete_cli.errors import UsageError
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.options import get_options, select_options, to_flag
from tscomplete_cli.pipeline.bound import compute_bounds_from_flags, compute_bounds_from_table
from tscomplete_cli.pipeline.options import ModelOptions
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.theory.risk_bounds import Assumptions, BoundInputs

_TABLE_OPTIONS = (
    select_options(TrendOptions, "period", "fourier", "basis", "select", "penalty")
    | select_options(ModelOptions, "seed")
    | get_options(ReadOptions)
)


def run_bound(values: Mapping[str, Any]) -> None:
    """Evaluate the paper's bounds on the trend's error.

    Pass the sizes as options, or pass a table from which they are counted or estimated. An option
    overrides the table's value. The input, model and estimator options require a table.
    """
    if "input" in values or not values.keys() & {"series", "tau", "observations"}:
        result = compute_bounds_from_table(prepare_input(values), values)
    elif unused_names := [name for name in _TABLE_OPTIONS if name in values]:
        raise UsageError(f"{to_flag(unused_names[0])} requires an input table; name one, or omit the option")
    else:
        result = compute_bounds_from_flags(values)
    print_warnings(result["warnings"])
    if "json" in values:
        print_json(result)
    else:
        print("\n".join(_format_bounds(result)))


def _format_bounds(result: Mapping[str, Any]) -> Iterator[str]:
    inputs = result["inputs"]
    yield f"Mean squared error of the trend, with probability over {1 - inputs['alpha']:.10g}"
    yield _format_row("Theorem 3.4", result["risk_bound"], "the rank is known; no bias term")
    yield _format_row("Theorem 4.1", result["selection_bound"], "the rank is selected")
    yield _format_row("trivial bound", result["trivial_bound"], "4 m0²")
    yield _format_row("practical estimate", result["practical_estimate"], "σ² k (d + τ − k) / n, no bound")
    if result["above_trivial"]:
        yield "The proved bound is above the trivial one, so it is vacuous at these sizes."
    if gain := result["gain"]:
        yield "\nGain over τ = T, classic matrix completion"
        yield _format_row("Theorem 3.4", gain["risk_bound"], "times")
        yield _format_row("practical estimate", gain["practical_estimate"], "times")
    if sobolev := result["sobolev"]:
        yield "\nSobolev trend, β = {:g} and L = {:g}".format(*inputs["sobolev"])
        yield _format_row("c_β,L", sobolev["c_beta_L"], "L² / (2π)^2β")
        yield _format_row("c_1", sobolev["c_1"], "the constant of the rate")
        yield _format_row("N_opt", sobolev["N_opt"], f"harmonics, so τ = {sobolev['tau']}")
        yield _format_row("bound at N_opt", sobolev["risk_bound"], f"bias {sobolev['bias']:.4g} included")
        yield _format_row("rate", sobolev["rate"], "(k log(n) / n)^(2β / (2β + 1))")
    if target := result["target"]:
        yield f"\nObservations required for an error of {target['error']:g}"
        yield _format_row("Theorem 3.4", target["observations_proved"])
        yield _format_row("practical estimate", target["observations_practical"])
    yield "\nConstants of the proofs"
    yield from (_format_row(name, value) for name, value in result["constants"].items())
    yield "\nInputs"
    for name, source in result["sources"].items():
        if name not in ("sobolev", "target"):
            yield _format_row(to_flag(name), inputs[name], source)
    if result["sources"]["m0"] == "estimated":
        yield "Equation (3) requires m0 ≥ τ max|T⁰|, which is far above the trend's own maximum."


def _format_row(name: str, value: float, note: str = "") -> str:
    number = f"{value:,}" if isinstance(value, int) and value < 10**12 else f"{value:.6g}"
    return f"  {name:<19}{number:>15}  {note}".rstrip()


COMMAND = Command(
    run_bound,
    # An estimate from a table overrides the default of a field, so the help omits those defaults.
    options={name: replace(option, default=None) for name, option in get_options(BoundInputs, Assumptions).items()}
    | JSON_OPTION
    | _TABLE_OPTIONS,
    examples=(
        "tscomplete bound --series 1000 --tau 100 --rank 9 --observations 300000",
        "tscomplete bound sensors.csv --period 1d --target 0.001",
    ),
)
