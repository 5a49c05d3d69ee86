"""Compare the detection of injected sensor faults by tscomplete with that by a Hampel filter.

Injects spikes, dropouts and stuck runs into each panel, and prints the precision, recall and F1 of the replaced
cells. "False" is the number of untouched observations replaced, per 1,000. Exits 1 unless, on every panel, tscomplete
has a higher F1 than the Hampel filter and "False" is below 1. Requires the `benchmark` extra.
"""

import sys
import warnings
import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cases import extract_values, load_panels
from faults import FAULT_LENGTHS, compute_hampel_scores, inject_faults
from harness import add_panels_argument, create_parser, print_row, print_table

from tscomplete_cli import FillWarning, complete_with_details

REASONS = ("outlier", "stuck", "sentinel")
HAMPEL_HALF_WIDTH, HAMPEL_THRESHOLD = 3, 3
TUNED_HALF_WIDTHS, TUNED_THRESHOLDS = (3, 5, 12, 25), (3, 4, 6, 10, 20)
MAX_FALSE_PER_THOUSAND = 1


class DetectionScores(NamedTuple):
    precision: float
    recall: float
    f1: float
    false_per_thousand: float

    @classmethod
    def from_masks(cls, detected_mask: np.ndarray, fault_mask: np.ndarray, observation_count: int) -> DetectionScores:
        true_count, detected_count = (detected_mask & fault_mask).sum(), detected_mask.sum()
        fault_count = fault_mask.sum()
        return cls(
            true_count / max(detected_count, 1),
            true_count / fault_count,
            2 * true_count / (detected_count + fault_count),
            1000 * (detected_count - true_count) / (observation_count - fault_count),
        )


def find_replaced_cells(table: pa.Table, values: np.ndarray) -> np.ndarray:
    """Return the mask of the cells that tscomplete replaces in `table`, once `values` are its series."""
    columns = [pa.array(series, from_pandas=True) for series in values.T]
    with warnings.catch_warnings(action="ignore", category=FillWarning):
        details = complete_with_details(pa.table([table[0], *columns], table.column_names), replace=",".join(REASONS))
    replaced = details.fills.filter(pc.is_in(details.fills["reason"], pa.array(REASONS)))
    steps = pc.index_in(replaced["time"], table[0]).to_numpy()
    series = pc.index_in(replaced["series"], pa.array(table.column_names[1:])).to_numpy()
    mask = np.zeros(values.shape, dtype=bool)
    mask[steps, series] = True
    return mask


def main() -> int:
    parser = create_parser(__doc__)
    add_panels_argument(parser)
    arguments = parser.parse_args()
    metrics = ["Precision", "Recall", "F1", "False"]
    recalls = [f"Recall: {kind}" for kind in FAULT_LENGTHS]
    print_table(["Panel", *metrics, *recalls, *(f"Hampel: {name}" for name in metrics), "Tuned Hampel: F1"])
    failed_panels = []
    for panel_name, table in load_panels(arguments.panels).items():
        values, kinds = inject_faults(extract_values(table), np.random.default_rng(zlib.crc32(panel_name.encode())))
        fault_mask, observation_count = kinds != "", np.count_nonzero(~np.isnan(values))
        replaced_mask = find_replaced_cells(table, values)
        scores = DetectionScores.from_masks(replaced_mask, fault_mask, observation_count)
        hampel_scores = {}
        for half_width in TUNED_HALF_WIDTHS:
            deviations = compute_hampel_scores(values, half_width)
            for threshold in TUNED_THRESHOLDS:
                result = DetectionScores.from_masks(deviations > threshold, fault_mask, observation_count)
                hampel_scores[half_width, threshold] = result
        baseline = hampel_scores[HAMPEL_HALF_WIDTH, HAMPEL_THRESHOLD]
        tuned_f1 = max(result.f1 for result in hampel_scores.values())
        kind_recalls = [replaced_mask[kinds == kind].mean() for kind in FAULT_LENGTHS]
        print_row([panel_name, *(f"{number:.2f}" for number in (*scores, *kind_recalls, *baseline, tuned_f1))])
        if scores.f1 <= baseline.f1 or scores.false_per_thousand >= MAX_FALSE_PER_THOUSAND:
            failed_panels.append(panel_name)
    print(f"\nPanels that miss a target: {', '.join(failed_panels) or 'none'}")
    return int(bool(failed_panels))


if __name__ == "__main__":
    sys.exit(main())
