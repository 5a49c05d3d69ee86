from collections import defaultdict

import numpy as np
import pytest

from tscomplete_cli import parallel
from tscomplete_cli.evaluation.baselines import fill_forward, fill_seasonal_mean
from tscomplete_cli.evaluation.metrics import ErrorAccumulator, EvaluationRound
from tscomplete_cli.missing_data import observations
from tscomplete_cli.missing_data.gap_histogram import assign_length_bins, build_gap_histogram, list_length_bins
from tscomplete_cli.missing_data.gaps import find_runs, interpolate_linear, sample_gap_mask

NAN = np.nan


def test_fill_forward_repeats_previous_observation():
    actual = fill_forward(np.array([[NAN, 1, NAN, NAN, 4, NAN], [NAN] * 6]))
    np.testing.assert_array_equal(actual, [[1, 1, 1, 1, 4, 4], [NAN] * 6])


def test_seasonal_mean_falls_back_to_series_mean():
    values = np.array([[1, 10, NAN, 3, NAN, NAN, NAN, 30, NAN], [NAN] * 9])
    expected = [[1, 10, 11, 3, 20, 11, 2, 30, 11], [NAN] * 9]
    np.testing.assert_array_equal(fill_seasonal_mean(values, np.arange(9) % 3), expected)


@pytest.mark.parametrize(
    ("start", "length", "name"),
    [(5, 1, "1"), (5, 2, "2"), (5, 4, "3-4"), (5, 5, "5-8"), (1, 98, "65-128"), (0, 1, "edge"), (97, 3, "edge")],
)
def test_gap_is_assigned_to_length_bin(start, length, name):
    assert list_length_bins(100)[assign_length_bins(np.array([start]), np.array([length]), 100)[0]] == name


def test_gap_histogram_counts_gaps_and_cells():
    histogram = build_gap_histogram(np.array([[1, 0, 1, 1, 0, 1, 1, 0], [0] * 8], dtype=bool))
    assert histogram.gap_counts.tolist() == [[0, 2, 0, 0, 1], [0] * 5]
    assert histogram.cell_counts.tolist() == [[0, 4, 0, 0, 1], [0] * 5]
    assert histogram.max_lengths.tolist() == [2, 0]


def test_standard_deviations_ignore_excluded_cells():
    values = np.array([[1e12 + 1, 1e12 + 3, 9, 1e12 + 5], [0.1] * 4, [NAN] * 4])
    deviations = observations.compute_standard_deviations(values, excluded_mask=values == 9)
    assert deviations.tolist() == [pytest.approx(np.std([1, 3, 5])), 0, 0]


def accumulate_errors(training_values, truth, fills, half_width=1.0, period=0.0):
    accumulator, (series, steps) = ErrorAccumulator(*training_values.shape), training_values.shape
    phase, periods = np.arange(steps) % 7, np.full(series, period)
    accumulator.add_round(
        EvaluationRound(training_values, truth, fills, fills - half_width, fills + half_width, phase, periods)
    )
    return accumulator


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_loop_over_gaps(seed, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_CELL_COUNT", 400)
    rng = np.random.default_rng(seed)
    truth, fills = rng.normal(size=(2, 5, 200))
    training_values = np.where(sample_gap_mask(truth.shape, "outages", 0.4, rng), NAN, truth)
    truth[np.isnan(training_values) & (rng.random(truth.shape) < 0.3)] = NAN
    units, gaps = rng.uniform(1, 5, 5), defaultdict(list)
    for series, start, length in zip(*find_runs(np.isnan(training_values)), strict=True):
        for method, method_fills in (("tscomplete", fills), ("linear", interpolate_linear(training_values))):
            error = (method_fills - truth)[series, start : start + length] / units[series]
            if not np.isnan(error).all():
                gaps[method].append(error[~np.isnan(error)])

    accumulator = accumulate_errors(training_values, truth, fills)
    metrics = accumulator.compute_metrics(np.ones_like(accumulator.cell_counts), units, None)
    for method, errors in gaps.items():
        error = np.concatenate(errors)
        assert metrics[method]["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
        assert metrics[method]["mae"] == pytest.approx(np.abs(error).mean())
        assert metrics[method]["bias"] == pytest.approx(error.mean())
        assert metrics[method]["total_error"] == pytest.approx(np.mean([abs(gap.sum()) for gap in errors]))
    absolute_errors = np.abs(fills - truth)[np.isnan(training_values) & ~np.isnan(truth)]
    assert metrics["tscomplete"]["coverage"] == pytest.approx(np.mean(absolute_errors <= 1))


def test_circular_error_is_wrapped():
    training_values, truth, fills = (np.array([[350, middle, 10.0]]) for middle in (NAN, 359, 2))
    accumulator = accumulate_errors(training_values, truth, fills, half_width=5, period=360)
    metrics = accumulator.compute_metrics(np.ones_like(accumulator.cell_counts), np.ones(1), None)["tscomplete"]
    assert (metrics["bias"], metrics["coverage"]) == (3, 1)


def test_raking_weights_match_target_marginals():
    accumulator = ErrorAccumulator(2, 8)
    accumulator.cell_counts[:] = [[5, 20, 1, 0, 0], [30, 2, 9, 0, 0]]
    target_counts = np.array([[10, 10, 0, 20, 0], [40, 10, 10, 0, 0]])
    weighted = accumulator.compute_raking_weights(target_counts) * accumulator.cell_counts
    assert weighted.sum(axis=1) == pytest.approx([40, 60])
    assert weighted.sum(axis=0) == pytest.approx([50, 20, 30, 0, 0], rel=0.01)
