import numpy as np
import pytest
from low_rank_data import simulate_panel

from tscomplete_cli.errors import UsageError
from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.theory.simulation import filter_ar1


def test_defaults_match_the_paper():
    simulated = simulate_panel()
    assert simulated.complete_values.shape == (1000, 1000)
    assert np.linalg.matrix_rank(simulated.trend[:50]) == 9
    np.testing.assert_allclose(simulated.trend[:, 100:], simulated.trend[:, :-100], atol=1e-12)
    assert simulated.trend.var() == pytest.approx(9, rel=0.15)
    assert simulated.missing_mask.mean() == pytest.approx(0.7, abs=0.005)


@pytest.mark.parametrize("coefficient", [0, 0.5, -0.8, 0.999])
def test_ar1_filter_matches_its_recursion(coefficient):
    innovations = np.random.default_rng(0).normal(size=300)
    expected = [innovations[0] / np.sqrt(1 - coefficient**2)]
    for innovation in innovations[1:]:
        expected.append(coefficient * expected[-1] + innovation)
    np.testing.assert_allclose(filter_ar1(innovations[None], coefficient)[0], expected)


@pytest.mark.parametrize("distribution", ["uniform", "gaussian"])
def test_each_noise_term_has_the_requested_distribution(distribution):
    eps_only = simulate_panel(series=100, sigma_eps=2, sigma_xi=0, innovations=distribution, ar=0.7)
    xi_only = simulate_panel(series=100, sigma_eps=0, sigma_xi=2, noise=distribution)
    np.testing.assert_array_equal(eps_only.trend, xi_only.trend)
    eps, xi = eps_only.complete_values - eps_only.trend, xi_only.complete_values - xi_only.trend
    innovations = (eps[:, 1:] - 0.7 * eps[:, :-1]) / 2
    assert (innovations.var(), xi.var()) == pytest.approx((1 / 3, 4), rel=0.02)
    assert (np.abs(innovations).max() <= 1) == (np.abs(xi).max() <= 12**0.5) == (distribution == "uniform")


@pytest.mark.parametrize("pattern", ["outages", "blackouts"])
def test_block_patterns_produce_long_gaps(pattern):
    missing_mask = simulate_panel(series=20, pattern=pattern, observed=0.8).missing_mask
    assert missing_mask.mean() == pytest.approx(0.2, abs=0.01)
    assert find_runs(missing_mask)[2].mean() > 5
    assert (missing_mask == missing_mask[0]).all() == (pattern == "blackouts")


@pytest.mark.parametrize(
    "override",
    [
        {"series": 0},
        {"steps": 1},
        {"rank": 101},
        {"period": (2000,)},
        {"fourier": 501},
        {"ar": 1},
        {"sigma_xi": -1},
        {"innovations": "cauchy"},
        {"observed": 30},
        {"pattern": "holes"},
        {"seed": -1},
    ],
)
def test_invalid_option_error_names_the_flag(override):
    with pytest.raises(UsageError, match="--" + next(iter(override)).replace("_", "-")):
        simulate_panel(**override)
