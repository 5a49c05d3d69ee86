"""Reproduce Tables 1 to 6 and Figures 1 to 3 of Alquier, Marie and Rosier (2021).

Prints the results of tscomplete beside the paper's, in Markdown, and exits 1 if a claim of
docs/paper.md fails. --figures requires matplotlib.
"""

import json
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cases import extract_values
from harness import create_parser, print_table, run_tscomplete

import tscomplete_cli

SEEDS = range(5)
STEP_COUNTS = (100, 500, 1000)
# The paper's 100 × MSE, by rank and by the distribution of ξ, for each of STEP_COUNTS.
TABLES_1_TO_3 = {
    (2, "gaussian"): (0.0976, 0.0072, 0.0051),
    (2, "uniform"): (0.0758, 0.0061, 0.0037),
    (5, "gaussian"): (0.5376, 0.0220, 0.0098),
    (5, "uniform"): (0.5, 0.0227, 0.0109),
    (9, "gaussian"): (4.978, 0.0704, 0.0333),
    (9, "uniform"): (3.6885, 0.0746, 0.0418),
}
# The paper's minimum and maximum MSE over σ_ε, by the innovation distribution and the basis.
TABLES_4_AND_5 = {
    ("gaussian", "classic"): (0.00015, 0.1416),
    ("gaussian", "periodic"): (0.00004, 0.0228),
    ("uniform", "classic"): (0.00023, 0.41307),
    ("uniform", "periodic"): (0.00004, 0.11252),
}
TABLE_6 = ((10, 0.0394), (9, 0.0222), (9, 0.0235), (10, 0.0313), (9, 0.0226), (9, 0.0273))
TABLE_6_NOISE = {"sigma_eps": 0.5, "sigma_xi": 0.5**0.5, "innovations": "gaussian"}

BASIS_OPTIONS = {"classic": {"basis": "identity"}, "periodic": {"period": 100}}
RANKS = range(1, 11)
SIGMAS = (0.01, 0.2, 0.4, 0.6, 0.8, 1.0)
SIGMA_SWEEP_RANK = 2  # The paper does not state it; its minimum errors are those of Table 1.
SELECTION_RANKS_AND_SCALES = ((9, 1), (3, 1), (14, 1), (9, 0.1), (9, 1000))
SELECTION_SEEDS = range(20)

type ErrorsByBasis = dict[str, list[float]]


class SimulationCase(NamedTuple):
    """Both arrays have shape (step_count, series_count)."""

    observations: np.ndarray
    trend: np.ndarray


def format_flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def simulate_panel(**options: object) -> SimulationCase:
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "panel.parquet"), Path(directory, "trend.parquet")
        run_tscomplete("simulate", "-o", paths[0], "--trend", paths[1], *format_flags(options))
        return SimulationCase._make(extract_values(pq.read_table(path)) for path in paths)


def compute_trend_mse(panel: SimulationCase, **options: Any) -> float:
    """Return the MSE of `complete --trend-only --denoise` against the true trend."""
    fitted = tscomplete_cli.complete(panel.observations, trend_only=True, denoise=True, **options)
    return float(np.mean((fitted - panel.trend) ** 2))


def select_rank(observations: np.ndarray, **options: object) -> int:
    columns = {f"s{index}": series for index, series in enumerate(observations.T)}
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "panel.parquet")
        pq.write_table(pa.table({"time": np.arange(len(observations)), **columns}), source)
        output = run_tscomplete("select-rank", source, "--json", *format_flags(options))
    return json.loads(output)["rank"]


def check_known_rank() -> bool:
    """Print Tables 1 to 3, and return whether every Gaussian draw has the documented margin."""
    rows, has_margin = [], True
    for (rank, noise), published_errors in TABLES_1_TO_3.items():
        cells = []
        for step_count, published_error in zip(STEP_COUNTS, published_errors, strict=True):
            panels = (simulate_panel(steps=step_count, rank=rank, noise=noise, seed=seed) for seed in SEEDS)
            errors = [100 * compute_trend_mse(panel, period=step_count // 10, rank=rank) for panel in panels]
            mean = np.mean(errors)
            cells.append(f"{mean:.2g} / {published_error} ({published_error / mean:.0f}×)")
            if noise == "gaussian":
                margin = 2 if (rank, step_count) == (9, 100) else 20
                has_margin &= max(errors) <= published_error / margin
        rows.append([rank, noise, *cells])
    print("\nTables 1 to 3: 100 × MSE, tscomplete / paper\n")
    print_table(["k", "ξ", *(f"T = {step_count}" for step_count in STEP_COUNTS)], rows)
    return has_margin


def compare_bases(simulations: Iterable[dict[str, Any]]) -> ErrorsByBasis:
    errors: ErrorsByBasis = {basis: [] for basis in BASIS_OPTIONS}
    for simulation in simulations:
        panel = simulate_panel(**simulation)
        for basis, options in BASIS_OPTIONS.items():
            errors[basis].append(compute_trend_mse(panel, rank=simulation["rank"], **options))
    return errors


def check_periodic_basis(figure_directory: Path | None) -> bool:
    """Print Tables 4 and 5, and return whether the periodic basis always has the lower error."""
    rank_sweep = compare_bases({"rank": rank, "innovations": "gaussian"} for rank in RANKS)
    sigma_sweeps = {
        innovations: compare_bases(
            {"rank": SIGMA_SWEEP_RANK, "innovations": innovations, "sigma_eps": sigma} for sigma in SIGMAS
        )
        for innovations in ("gaussian", "uniform")
    }
    rows = []
    for (innovations, basis), (minimum, maximum) in TABLES_4_AND_5.items():
        errors = sigma_sweeps[innovations][basis]
        cells = f"{min(errors):.2g} / {minimum:g}", f"{max(errors):.2g} / {maximum:g}"
        rows.append([innovations, basis, *cells])
    print("\nTables 4 and 5: tscomplete / paper\n")
    print_table(["Innovations", "Basis", "Minimum MSE", "Maximum MSE"], rows)
    if figure_directory:
        plot_sweeps(rank_sweep, sigma_sweeps, figure_directory)
    sweeps = rank_sweep, *sigma_sweeps.values()
    return all(np.less(sweep["periodic"], sweep["classic"]).all() for sweep in sweeps)


def print_table_6() -> None:
    panels = [simulate_panel(seed=seed, **TABLE_6_NOISE) for seed in range(len(TABLE_6))]
    rows = [["Paper", *(f"{rank} ({error})" for rank, error in TABLE_6)]]
    for method in ("fixed", "slope"):
        ranks = [select_rank(panel.observations, period=100, select=method) for panel in panels]
        errors = [compute_trend_mse(panel, period=100, select=method) for panel in panels]
        cells = [f"{rank} ({error:.4f})" for rank, error in zip(ranks, errors, strict=True)]
        rows.append([f"`--select {method}`", *cells])
    print("\nTable 6: selected rank (MSE)\n")
    print_table(["Draw", *map(str, range(1, len(panels) + 1))], rows)


def check_rank_selection() -> bool:
    """Return whether default options select the true rank in all but one draw of each setting."""
    correct_counts = []
    for rank, scale in SELECTION_RANKS_AND_SCALES:
        panels = (simulate_panel(rank=rank, seed=seed, **TABLE_6_NOISE) for seed in SELECTION_SEEDS)
        selected_ranks = [select_rank(scale * panel.observations) for panel in panels]
        correct_counts.append(selected_ranks.count(rank))
    print("\nRank selection with default options\n")
    print_table(
        ["True rank, scale", *(f"{rank}, × {scale}" for rank, scale in SELECTION_RANKS_AND_SCALES)],
        [[f"Correct, of {len(SELECTION_SEEDS)} draws", *correct_counts]],
    )
    return min(correct_counts) >= len(SELECTION_SEEDS) - 1


def plot_sweeps(rank_sweep: ErrorsByBasis, sigma_sweeps: dict[str, ErrorsByBasis], output_directory: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3), layout="constrained")
    subplots = [
        ("Figure 1: by rank", "k", RANKS, rank_sweep),
        ("Figure 2: Gaussian innovations", "σ_ε", SIGMAS, sigma_sweeps["gaussian"]),
        ("Figure 3: uniform innovations", "σ_ε", SIGMAS, sigma_sweeps["uniform"]),
    ]
    for axes, (title, label, x_values, errors) in zip(figure.subplots(1, 3), subplots, strict=True):
        axes.plot(x_values, errors["classic"], "o:", markersize=4, label="--basis identity")
        axes.plot(x_values, errors["periodic"], "o-", markersize=4, label="--period 100")
        axes.set(title=title, xlabel=label, ylabel="MSE", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / "paper.png", dpi=110)


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--figures", type=Path, metavar="DIRECTORY", help="write paper.png here")
    arguments = parser.parse_args()
    # Long gaps at the edges are expected in these simulations.
    warnings.simplefilter("ignore", tscomplete_cli.FillWarning)
    claims = {
        "errors of Tables 1 to 3": check_known_rank(),
        "lower error with the periodic basis": check_periodic_basis(arguments.figures),
    }
    print_table_6()
    claims["rank selection"] = check_rank_selection()
    for claim, is_met in claims.items():
        if not is_met:
            print(f"claim not met: {claim}", file=sys.stderr)
    return int(not all(claims.values()))


if __name__ == "__main__":
    sys.exit(main())
