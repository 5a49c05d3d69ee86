import numpy as np
import pytest
from faults import FAULT_FRACTION, FAULT_LENGTHS, compute_hampel_scores, inject_faults


def test_exactly_the_changed_observations_are_labelled():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3000, 10)) < 0.01, np.nan, rng.poisson(2, (3000, 10)))
    faulty, kinds = inject_faults(values, rng)
    assert np.array_equal(np.isnan(faulty), np.isnan(values))
    assert np.array_equal(kinds != "", (faulty != values) & ~np.isnan(values))
    assert (faulty[kinds == "dropout"] == 0).all()
    for kind, (_, max_length) in FAULT_LENGTHS.items():
        assert 0 <= (kinds == kind).sum() - FAULT_FRACTION * np.isfinite(values).sum() < max_length


def test_hampel_score_skips_gaps():
    scores = compute_hampel_scores(np.array([[1, 2, 3, np.nan, 20, 5, 6, 7]]).T, half_width=3)
    # The window has a median of 5 and a median absolute deviation of 2.
    assert scores[3:5, 0] == pytest.approx([0, 15 / (1.4826 * 2)])
