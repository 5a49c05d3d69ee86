"""Compare the imputation error of tscomplete with that of pandas, scikit-learn and statsmodels.

Holds out observations of each panel in three patterns, and prints each method's RMSE on them, in
units of each series' standard deviation. The ratio is the RMSE of tscomplete divided by the lowest
RMSE of any peer on that case. Requires the `benchmark` extra.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from cases import UNROUNDED_FLAGS, Case, extract_values, load_cases
from harness import add_panels_argument, create_parser, print_row, print_table, run_tscomplete
from peers import PEERS, run_peer


def score_tscomplete(case: Case) -> float:
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "input.parquet"), Path(directory, "output.parquet")
        case.write_training_table(source)
        run_tscomplete("complete", source, "-o", output, *UNROUNDED_FLAGS)
        return case.compute_rmse(extract_values(pq.read_table(output)))


def score_peer(name: str, case: Case) -> float:
    """Return the RMSE of a peer, or NaN if it cannot fit the case."""
    try:
        return case.compute_rmse(run_peer(name, case.training_values))
    except (ValueError, MemoryError) as error:
        print(f"{name} failed on {case.panel_name}, {case.pattern}: {error}", file=sys.stderr)
        return np.nan


def main() -> None:
    parser = create_parser(__doc__)
    add_panels_argument(parser)
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=PEERS,
        default=list(PEERS),
        help="default: all; DynamicFactorMQ is slow above about 40 series",
    )
    arguments = parser.parse_args()
    print_table(["Panel", "Pattern", "tscomplete", *arguments.peers, "Ratio"])
    ratios = []
    for case in load_cases(arguments.panels):
        rmse = score_tscomplete(case)
        peer_rmses = [score_peer(name, case) for name in arguments.peers]
        ratios.append(rmse / np.nanmin(peer_rmses))
        errors = [f"{error:.3f}" for error in (rmse, *peer_rmses)]
        print_row([case.panel_name, case.pattern, *errors, f"{ratios[-1]:.2f}"])
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.3f}")
    print(f"tscomplete has the lowest RMSE in {np.less(ratios, 1).sum()} of {len(ratios)} cases.")


if __name__ == "__main__":
    main()
