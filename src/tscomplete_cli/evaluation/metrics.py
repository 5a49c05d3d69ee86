"""Error metrics of fills against true values, accumulated by series and by gap length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tscomplete_cli.evaluation.baselines import fill_forward, fill_seasonal_mean
from tscomplete_cli.missing_data.gap_histogram import assign_length_bins, list_length_bins
from tscomplete_cli.missing_data.gaps import find_runs, interpolate_linear
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks

METHOD_NAMES = ("tscomplete", "linear", "last_value", "seasonal_mean")

_RAKING_ITERATIONS = 10
_MIN_WEIGHT = 1e-9
"""Added to each raking target, so that a series or bin with no real gap has a negligible but nonzero weight."""


@dataclass(frozen=True)
class EvaluationRound:
    """The input, result and true values of one completion. Matrices have shape (series_count, step_count)."""

    training_values: Floats
    true_values: Floats
    """A cell is scored if it is NaN in `training_values`, and not NaN here or in `filled_values`."""
    filled_values: Floats
    lower: Floats
    upper: Floats
    phase: Ints
    """Shape (step_count,): the phase of each step, for the seasonal mean."""
    circular_periods: Floats
    """Shape (series_count,): the period of a circular series, such as 360, and 0 for any other."""


class ErrorAccumulator:
    """Sums over scored cells, of shape (series_count, bin_count). The error sums have a leading axis of methods."""

    def __init__(self, series_count: int, step_count: int) -> None:
        self.step_count, self.length_bins = step_count, list_length_bins(step_count)
        shape = series_count, len(self.length_bins)
        self.cell_counts, self.gap_counts, self.covered_counts, self.width_sums = np.zeros((4, *shape))
        self.squared_error_sums, self.absolute_error_sums = np.zeros((2, len(METHOD_NAMES), *shape))
        self.signed_error_sums, self.gap_total_error_sums = np.zeros((2, len(METHOD_NAMES), *shape))

    def add_round(self, evaluation: EvaluationRound) -> None:
        for block in iter_blocks(*evaluation.training_values.shape):
            self._add_block(evaluation, block)

    def _add_block(self, evaluation: EvaluationRound, block: slice) -> None:
        missing_mask = np.isnan(evaluation.training_values[block])
        series, starts, lengths = find_runs(missing_mask)
        scored_mask = missing_mask & ~np.isnan(evaluation.true_values[block] + evaluation.filled_values[block])
        gap_index = np.repeat(np.arange(lengths.size), lengths)[scored_mask[missing_mask]]
        indices = series + block.start, assign_length_bins(starts, lengths, self.step_count)

        def sum_by_gap(per_cell: Floats | Mask | None = None) -> Floats:
            return np.bincount(gap_index, per_cell, minlength=lengths.size).astype(float)

        truth = evaluation.true_values[block][scored_mask]
        lower, upper = evaluation.lower[block][scored_mask], evaluation.upper[block][scored_mask]
        periods = evaluation.circular_periods[block][series[gap_index]]
        method_fills = [fills[scored_mask] for fills in _iter_method_fills(evaluation, block)]
        errors = [_wrap_circular_error(fills - truth, periods) for fills in method_fills]
        # An interval around a circular fill is compared with the equivalent true value that is nearest to the fill.
        truth = np.where(periods > 0, method_fills[0] - errors[0], truth)
        np.add.at(self.cell_counts, indices, sum_by_gap())
        np.add.at(self.gap_counts, indices, sum_by_gap() > 0)
        np.add.at(self.covered_counts, indices, sum_by_gap((lower <= truth) & (truth <= upper)))
        np.add.at(self.width_sums, indices, sum_by_gap(upper - lower))
        for method, error in enumerate(errors):
            np.add.at(self.squared_error_sums[method], indices, sum_by_gap(error**2))
            np.add.at(self.absolute_error_sums[method], indices, sum_by_gap(np.abs(error)))
            np.add.at(self.signed_error_sums[method], indices, sum_by_gap(error))
            np.add.at(self.gap_total_error_sums[method], indices, np.abs(sum_by_gap(error)))

    def compute_raking_weights(self, target_counts: Ints) -> Floats:
        """Return weights w such that w * cell_counts has the row and column sums of `target_counts`.

        All have shape (series_count, bin_count), and the method is iterative proportional fitting. It corrects two
        biases: holdout gaps merge with real gaps and get longer, and every series has them, even one with no real gap.
        """
        is_scored = self.cell_counts.any(axis=0)
        # A bin with no scored cell passes its target to the nearest shorter bin that has one, or else to the first.
        substitute_bins = np.maximum.accumulate(np.where(is_scored, np.arange(is_scored.size), is_scored.argmax()))
        bin_targets = np.bincount(substitute_bins, target_counts.sum(axis=0), is_scored.size) + _MIN_WEIGHT
        series_targets = target_counts.sum(axis=1, keepdims=True) + _MIN_WEIGHT
        weights = np.ones_like(self.cell_counts)
        for _ in range(_RAKING_ITERATIONS):
            for axis, targets in ((0, bin_targets), (1, series_targets)):
                totals = (weights * self.cell_counts).sum(axis=axis, keepdims=True)
                weights *= targets / np.where(totals > 0, totals, targets)
        return weights

    def compute_metrics(self, weights: Floats, units: Floats, axis: int | None) -> dict[str, dict[str, Floats]]:
        """Return each method's weighted metrics, reduced over series (`axis` 0), length bins (1) or both (None).

        `weights` has shape (series_count, bin_count). Errors are divided by `units`, of shape (series_count,).
        `total_error` is the mean over gaps of the absolute sum of errors in the gap.
        """
        scales = units[:, None]

        def compute_mean(sums: Floats, counts: Floats = self.cell_counts) -> Floats:
            with np.errstate(invalid="ignore"):
                return np.asarray((weights * sums).sum(axis) / (weights * counts).sum(axis))

        metrics = {
            method: {
                "rmse": np.sqrt(compute_mean(self.squared_error_sums[index] / scales**2)),
                "mae": compute_mean(self.absolute_error_sums[index] / scales),
                "bias": compute_mean(self.signed_error_sums[index] / scales),
                "total_error": compute_mean(self.gap_total_error_sums[index] / scales, self.gap_counts),
            }
            for index, method in enumerate(METHOD_NAMES)
        }
        metrics[METHOD_NAMES[0]] |= {
            "coverage": compute_mean(self.covered_counts),
            "width": compute_mean(self.width_sums / scales),
        }
        return metrics


def _iter_method_fills(evaluation: EvaluationRound, block: slice) -> Iterator[Floats]:
    """Yield the filled values of each method, in the order of METHOD_NAMES."""
    training_values = evaluation.training_values[block]
    yield evaluation.filled_values[block]
    yield interpolate_linear(training_values)
    yield fill_forward(training_values)
    yield fill_seasonal_mean(training_values, evaluation.phase)


def _wrap_circular_error(errors: Floats, periods: Floats) -> Floats:
    """Return errors - periods * round(errors / periods) where the period is positive, and `errors` elsewhere."""
    cycles = np.divide(errors, periods, out=np.zeros_like(errors), where=periods > 0)
    return np.asarray(errors - periods * np.round(cycles))
