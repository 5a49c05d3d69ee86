from itertools import groupby

import numpy as np
import pytest

from tscomplete_cli.missing_data.gaps import (
    MIN_OBSERVATIONS,
    aggregate_missing_fraction,
    build_run_mask,
    find_runs,
    interpolate_linear,
    sample_gap_mask,
    sample_holdout_mask,
)


def generate_random_mask(seed):
    rng = np.random.default_rng(seed)
    return rng.random((rng.integers(1, 6), rng.integers(1, 40))) < rng.random()


@pytest.mark.parametrize("seed", range(30))
def test_find_runs_matches_groupby(seed):
    mask, expected = generate_random_mask(seed), []
    for series, row in enumerate(mask):
        for is_set, cells in groupby(range(len(row)), key=row.__getitem__):
            steps = list(cells)
            expected += [(series, steps[0], len(steps))] if is_set else []
    assert list(zip(*find_runs(mask), strict=True)) == expected
    assert np.array_equal(build_run_mask(mask.shape, *find_runs(mask)), mask)


@pytest.mark.parametrize("seed", range(30))
def test_interpolate_linear_matches_numpy_interp(seed):
    missing_mask = generate_random_mask(seed)
    values = np.where(missing_mask, np.nan, np.random.default_rng(seed).normal(size=missing_mask.shape))
    steps = np.arange(values.shape[1])
    expected = [
        np.interp(steps, steps[~gap], row[~gap]) if not gap.all() else row
        for row, gap in zip(values, missing_mask, strict=True)
    ]
    actual = interpolate_linear(np.asfortranarray(values, dtype=np.float32))
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("pattern", ["points", "outages", "blackouts"])
@pytest.mark.parametrize("fraction", [0, 0.05, 0.3, 0.97, 1])
def test_gap_mask_covers_requested_fraction(pattern, fraction):
    gaps = sample_gap_mask((20, 1000), pattern, fraction, np.random.default_rng(0))
    assert gaps.mean() == pytest.approx(fraction, abs=0.01)


def test_outages_are_independent_and_blackouts_simultaneous():
    rng = np.random.default_rng(0)
    outages, blackouts = (sample_gap_mask((50, 2000), pattern, 0.2, rng) for pattern in ("outages", "blackouts"))
    assert find_runs(outages)[2].mean() > 10
    assert not outages.all(axis=0).any()
    assert outages[:, :1000].mean() == pytest.approx(0.2, abs=0.03)
    assert (blackouts == blackouts[0]).all()


@pytest.mark.parametrize("pattern", ["points", "outages", "blackouts"])
def test_holdout_mask_matches_distribution_of_real_gaps(pattern):
    rng = np.random.default_rng(1)
    missing_mask = sample_gap_mask((40, 8000), pattern, 0.1, rng)
    holdout_mask = sample_holdout_mask(missing_mask, 0.1, rng)
    assert holdout_mask.sum() / (~missing_mask).sum() == pytest.approx(0.1, abs=0.03)
    assert find_runs(holdout_mask)[2].mean() == pytest.approx(find_runs(missing_mask)[2].mean(), rel=0.3)
    simultaneous_fraction = holdout_mask.all(axis=0).sum() / holdout_mask.any(axis=0).sum()
    assert simultaneous_fraction == (1 if pattern == "blackouts" else 0)


def test_holdout_mask_extends_leading_gap():
    missing_mask = np.zeros((1, 1000), dtype=bool)
    missing_mask[0, :400] = True
    holdout_mask = sample_holdout_mask(missing_mask, 0.1, np.random.default_rng(0))
    assert np.flatnonzero(holdout_mask).tolist() == list(range(400, 460))


def test_holdout_mask_includes_series_without_gaps():
    rng = np.random.default_rng(0)
    missing_mask = np.zeros((4, 2000), dtype=bool)
    assert sample_holdout_mask(missing_mask, 0.1, rng).any(axis=1).all()
    missing_mask[0] = rng.random(2000) < 0.05
    assert sample_holdout_mask(missing_mask, 0.1, rng).any(axis=1).all()


@pytest.mark.parametrize("seed", range(60))
def test_holdout_mask_covers_only_observations_and_leaves_minimum_count(seed):
    missing_mask = generate_random_mask(seed)
    holdout_mask = sample_holdout_mask(missing_mask, 0.4, np.random.default_rng(seed))
    assert not (holdout_mask & missing_mask).any()
    assert ((~missing_mask & ~holdout_mask).sum(axis=1)[holdout_mask.any(axis=1)] >= MIN_OBSERVATIONS).all()


def test_aggregate_missing_fraction_counts_every_cell():
    values = np.array([[np.nan, 0, 0, np.nan, np.nan], [0, 0, 0, 0, np.nan], [0] * 5])
    fractions, first_series, first_step = aggregate_missing_fraction(values, 10, 2)
    np.testing.assert_allclose(fractions, [[1 / 2, 2 / 3], [0, 1 / 3], [0, 0]])
    assert (first_series.tolist(), first_step.tolist()) == ([0, 1, 2], [0, 2])
