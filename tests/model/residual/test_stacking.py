"""The stacking weights: the simplex solver, and the strength of the shrinkage."""

from itertools import combinations

import numpy as np
import pytest

from tscomplete_cli.model.residual.stacking import estimate_weights, solve_on_simplex


def estimate_first_weight(errors, series, labels):
    """Return the weight of predictor 0 in series 0, for two predictors and gaps of length 1."""
    gaps = np.array([series, np.ones_like(series), labels])
    return estimate_weights(errors, gaps, np.full(2, 0.5), np.ones(series.max() + 1))[0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_simplex_solver_matches_an_exhaustive_search_of_the_faces(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(4, 4)) @ rng.normal(size=(4, 30)) + rng.normal(size=30)
    gram, target = errors @ errors.T / 30 + np.eye(4), rng.dirichlet(np.ones(4))

    def compute_loss(weights):
        return weights @ gram @ weights - 2 * target @ weights

    candidates = []
    for face in (list(f) for size in range(1, 5) for f in combinations(range(4), size)):
        ones = np.ones((len(face), 1))
        system = np.block([[gram[np.ix_(face, face)], ones], [ones.T, 0]])
        candidates.append(np.zeros(4))
        candidates[-1][face] = np.linalg.solve(system, np.append(target[face], 1))[:-1]
    expected_loss = min(compute_loss(w) for w in candidates if w.min() >= 0)
    weights = solve_on_simplex(gram[None], target[None])[0]
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert compute_loss(weights) == pytest.approx(expected_loss, abs=1e-3)


def test_weights_are_optimal_with_many_gaps_and_near_the_prior_with_few():
    rng = np.random.default_rng(0)

    def sample_weight(gap_count):
        errors = rng.normal(size=(2, gap_count)) * [[1], [2]]
        return estimate_first_weight(errors, np.zeros(gap_count, int), np.arange(gap_count))

    assert sample_weight(5000) == pytest.approx(0.8, abs=0.03)
    assert np.mean([sample_weight(2) for _ in range(50)]) < 0.68


def test_the_gaps_of_one_blackout_count_as_one_sample():
    rng = np.random.default_rng(0)
    errors = np.repeat(rng.normal(size=(2, 6)) * [[1], [3]], 80, axis=1)
    blackout_indices, series = np.divmod(np.arange(480), 80)
    independent_weight = estimate_first_weight(errors, series, np.arange(480))
    assert 0.5 < estimate_first_weight(errors, series, blackout_indices) < independent_weight - 0.1
