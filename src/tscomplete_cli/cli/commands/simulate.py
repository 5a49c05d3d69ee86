"""`tscomplete simulate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tscomplete_cli.cli.command import Command
from tscomplete_cli.options import build_options, get_options, select_options
from tscomplete_cli.pipeline.options import OutputOptions, SimulationOutputOptions
from tscomplete_cli.theory.options import Simulation
lazy from tscomplete_cli.pipeline.simulate import write_simulation


def run_simulate(values: Mapping[str, Any]) -> None:
    """Write a panel sampled from the paper's model.

    The trend is U V Λ, with standard normal U and V. Each series has AR(1) noise ε, and each
    observation has an error ξ. The defaults are the settings of the paper's section 5.
    """
    write_simulation(
        build_options(Simulation, values),
        build_options(SimulationOutputOptions, values),
        build_options(OutputOptions, values),
    )


COMMAND = Command(
    run_simulate,
    options=select_options(OutputOptions, "output", "format")
    | get_options(Simulation, SimulationOutputOptions)
    | {"decimals": replace(get_options(OutputOptions)["decimals"], help="Decimals of every number (default: all).")},
    examples=(
        "tscomplete simulate --trend trend.csv | tscomplete complete -o filled.csv",
        "tscomplete simulate --series 8 --step 1h --period 1d --pattern outages",
    ),
    takes_input=False,
)
