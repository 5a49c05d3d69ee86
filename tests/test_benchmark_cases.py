"""The holdout masks and the error metric of the accuracy benchmark."""

import numpy as np
import pyarrow as pa
import pytest
from cases import Case, extract_values, load_cases, load_panels, sample_runs

STEP_COUNT = 2000


@pytest.fixture
def table():
    first, second, sparse = np.random.default_rng(0).normal(size=(3, STEP_COUNT))
    sparse[::2] = np.nan
    constant, empty = np.full(STEP_COUNT, 0.1), np.full(STEP_COUNT, np.nan)
    return pa.table([np.arange(STEP_COUNT), first, second, sparse, constant, empty], list("tabcde"))


@pytest.mark.parametrize(("pattern", "fraction"), [("points", 0.3), ("outages", 0.2), ("blackouts", 0.1)])
def test_masks_cover_the_documented_fraction_of_varying_observations(table, pattern, fraction):
    mask = Case.from_table("panel", pattern, table).holdout_mask
    assert mask[:, :2].mean() == pytest.approx(fraction, abs=0.02)
    assert np.array_equal(mask[:, 0], mask[:, 1]) == (pattern == "blackouts")
    assert not mask[::2, 2].any()
    assert not mask[:, 3:].any()
    assert np.array_equal(mask, Case.from_table("panel", pattern, table).holdout_mask)


@pytest.mark.parametrize(("step_count", "max_length"), [(10, 1), (400, 20), (20_000, 200)])
def test_runs_are_interior_and_bounded(step_count, max_length):
    mask = sample_runs(step_count, 0.2, np.random.default_rng(0))
    starts, ends = np.flatnonzero(np.diff(mask)).reshape(-1, 2).T
    assert mask.shape == (step_count,)
    assert not mask[[0, -1]].any()
    assert (ends - starts).sum() == step_count // 5
    assert max_length / 2 <= (ends - starts).max() <= max_length


def test_rmse_is_standardized_and_scores_unfilled_cells_as_the_mean():
    true_values = np.array([[-1.0, -10], [1, 10], [-1, -10], [1, 10]])
    holdout_mask = np.array([[1, 0], [0, 1], [0, 0], [0, 0]], bool)
    case = Case("panel", "points", pa.table({}), true_values, holdout_mask)
    predictions = np.full((4, 2), 99.0)
    predictions[holdout_mask] = [0, 80]
    assert case.compute_rmse(predictions) == pytest.approx(np.sqrt((1**2 + 7**2) / 2))
    assert case.compute_rmse(case.training_values) == pytest.approx(4 / 3)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_training_tables_omit_exactly_the_held_out_values(table, tmp_path, suffix):
    case = Case.from_table("panel", "outages", table)
    case.write_training_table(tmp_path / f"training{suffix}")
    expected = np.where(case.holdout_mask, np.nan, extract_values(table))
    np.testing.assert_array_equal(extract_values(load_panels(tmp_path)["training"]), expected)
    assert [case.pattern for case in load_cases(tmp_path)] == ["points", "outages", "blackouts"]
