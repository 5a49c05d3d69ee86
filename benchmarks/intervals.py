"""Check the prediction intervals, and the error estimate of `evaluate`, on held-out observations.

Errors and widths are in units of each series' standard deviation. The baseline is linear
interpolation with an oracle interval: for each series, the narrowest that covers 90% of its
held-out cells. By default `evaluate` estimates the error over all gaps of a table. If a panel has
gaps of its own, whose true error is unknown, `evaluate` is given --pattern instead.

Exits 1 unless the 90% intervals of every case cover 85% to 95% of its held-out cells (or more,
where most observations have one value) and are narrower than the baseline's, and the estimate is
within 20% of the true RMSE in 9 cases of 10. Requires the `benchmark` extra.
"""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from cases import UNROUNDED_FLAGS, Case, extract_values, load_cases
from harness import add_panels_argument, create_parser, print_row, print_table, run_tscomplete
from peers import interpolate_linear

PATTERNS = ("points", "outages")
CONFIDENCE_LEVEL = 0.9
MIN_COVERAGE, MAX_COVERAGE = 0.85, 0.95
ESTIMATE_TOLERANCE, MIN_ACCURATE_FRACTION = 0.2, 0.9


@dataclass(frozen=True)
class IntervalScores:
    coverage: float
    width: float
    baseline_width: float
    has_majority_value: bool

    @property
    def failures(self) -> list[str]:
        checks = {
            "undercoverage": self.coverage < MIN_COVERAGE,
            "overcoverage": self.coverage > MAX_COVERAGE and not self.has_majority_value,
            "wider than the baseline": self.width >= self.baseline_width,
        }
        return [failure for failure, has_failed in checks.items() if has_failed]


def predict_intervals(case: Case, source: Path) -> np.ndarray:
    """Return the fills, lower and upper bounds: shape (3, step_count, series_count), else NaN."""
    output, fills_path = source.with_stem("output"), source.with_stem("fills")
    interval_flags = ("--fills", fills_path, "--level", CONFIDENCE_LEVEL)
    run_tscomplete("complete", source, "-o", output, *interval_flags, *UNROUNDED_FLAGS)
    fill_mask = np.isnan(case.training_values) & ~np.isnan(extract_values(pq.read_table(output)))
    fills = pq.read_table(fills_path)
    # --fills is sorted by series and then by time.
    series_indices, step_indices = fill_mask.T.nonzero()
    predictions = np.full((3, *fill_mask.shape), np.nan)
    predictions[:, step_indices, series_indices] = [fills[name].to_numpy() for name in ("value", "lower", "upper")]
    return predictions


def score_intervals(case: Case, lower: np.ndarray, upper: np.ndarray) -> IntervalScores:
    scored_mask = case.holdout_mask & ~np.isnan(lower)
    series_indices, true_values = scored_mask.nonzero()[1], case.true_values[scored_mask]
    scales = case.standard_deviations[series_indices]
    baseline_errors = np.abs(interpolate_linear(case.training_values)[scored_mask] - true_values)
    half_widths = np.empty(len(true_values))
    for series_index in np.unique(series_indices):
        is_in_series = series_indices == series_index
        half_widths[is_in_series] = np.quantile(baseline_errors[is_in_series], CONFIDENCE_LEVEL, method="inverted_cdf")
    return IntervalScores(
        coverage=np.mean((lower[scored_mask] <= true_values) & (true_values <= upper[scored_mask])),
        width=np.mean((upper - lower)[scored_mask] / scales),
        baseline_width=np.mean(2 * half_widths / scales),
        has_majority_value=has_majority_value(case.true_values),
    )


def has_majority_value(values: np.ndarray) -> bool:
    """Whether more than half of the observations equal the mode of their series."""
    observations = [series[~np.isnan(series)] for series in values.T]
    mode_count = sum(np.unique_counts(series).counts.max(initial=0) for series in observations)
    return mode_count > sum(map(len, observations)) / 2


def estimate_rmse(case: Case, source: Path) -> float:
    pattern_flags = ["--pattern", case.pattern] if np.isnan(case.true_values).any() else []
    output = run_tscomplete("evaluate", source, "--json", *pattern_flags, *UNROUNDED_FLAGS)
    return json.loads(output)["methods"]["tscomplete"]["rmse"]


def main() -> int:
    parser = create_parser(__doc__)
    add_panels_argument(parser)
    parser.add_argument("--intervals-only", action="store_true", help="do not run evaluate")
    arguments = parser.parse_args()
    measures = ["Coverage", "Width", "Baseline width", "Estimated / true RMSE"]
    print_table(["Panel", "Pattern", *measures, "Failures"])
    is_calibrated, is_accurate = [], []
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "input.parquet")
        for case in load_cases(arguments.panels, PATTERNS):
            case.write_training_table(source)
            fills, lower, upper = predict_intervals(case, source)
            scores, ratio = score_intervals(case, lower, upper), np.nan
            is_calibrated.append(not scores.failures)
            if not arguments.intervals_only:
                ratio = estimate_rmse(case, source) / case.compute_rmse(fills)
                is_accurate.append(abs(ratio - 1) <= ESTIMATE_TOLERANCE)
            figures = [scores.coverage, scores.width, scores.baseline_width, ratio]
            cells = [f"{figure:.3f}" for figure in figures]
            print_row([case.panel_name, case.pattern, *cells, ", ".join(scores.failures)])
    case_count, accurate_count = len(is_calibrated), sum(is_accurate)
    print(f"\nThe intervals pass in {sum(is_calibrated)} of {case_count} cases.")
    if is_accurate:
        print(f"The estimate is within {ESTIMATE_TOLERANCE:.0%} in {accurate_count} cases.")
    return int(not all(is_calibrated) or accurate_count < MIN_ACCURATE_FRACTION * len(is_accurate))


if __name__ == "__main__":
    sys.exit(main())
