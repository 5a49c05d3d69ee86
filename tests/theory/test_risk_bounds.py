import math

import numpy as np
import pytest
from low_rank_data import compute_trend_mse, fit_low_rank_trend, simulate_panel

from tscomplete_cli.errors import UsageError
from tscomplete_cli.theory.constant_estimation import estimate_constants
from tscomplete_cli.theory.risk_bounds import Assumptions, BoundInputs, RiskBounds

SIZES = {"series": 1000, "tau": 100, "rank": 9, "observations": 300_000}
LOG_N_OVER_N = math.log(300_000) / 300_000


def summarize_bounds(**overrides):
    return RiskBounds(BoundInputs(**SIZES | overrides), Assumptions()).build_summary()


def test_constants_with_unit_assumptions():
    assert Assumptions().compute_constants() == {
        "c_6.1": 16,
        "lambda_star": 1 / 16,
        "c_6.4,1": 512,
        "c_6.4,2": 22,
        "c_3.4": 2830,
        "c_pen": 32,
        "c_4.1,1": 11904,
        "c_4.1,2": 198,
    }


@pytest.mark.parametrize("seed", range(20))
def test_c_3_4_matches_the_papers_expanded_form(seed):
    m0, m, v, c, phi, pi = values = 1 + np.random.default_rng(seed).exponential(size=6) ** 3
    maximum = max(4 * max(4 * m0**2, 4 * v, 4 * m**2, 2 * m**2 * phi**2 * pi), 16 * m0 * max(m0, m, c))
    expected = 160 * maximum + 36 * m0 * (v**0.5 + v / (2 * c) + m + 3 * m0) + 72 * m0 * c
    assert Assumptions(*values).compute_constants()["c_3.4"] == pytest.approx(expected)


def test_theorems_at_the_papers_sizes():
    result, rate = summarize_bounds(steps=1000), 9 * 1100 * LOG_N_OVER_N
    assert result["risk_bound"] == pytest.approx(2830 * (rate + math.log(80) / 300_000))
    assert result["selection_bound"] == pytest.approx(
        4 * 11904 * rate + 11904 * math.log(1600) / 300_000 + 198 * 100_000**0.5 / 300_000**2, rel=1e-14
    )
    assert result["practical_estimate"] == pytest.approx(2 * 9 * 1091 / 300_000)
    assert result["gain"]["practical_estimate"] == pytest.approx(1991 / 1091)
    assert result["above_trivial"]
    assert not summarize_bounds(observations=10**10)["above_trivial"]


def test_n_opt_is_within_one_of_the_minimizing_harmonic_count():
    result = summarize_bounds(tau=None, sobolev=(2, 1e6))
    constant = 1e12 / (2 * math.pi) ** 4

    def compute_bound(count):
        return 3 * constant / count**4 + summarize_bounds(tau=2 * count + 1)["risk_bound"]

    n_opt = result["sobolev"]["N_opt"]
    assert n_opt - min(range(5, 200), key=compute_bound) in (0, 1)
    assert result["sobolev"]["risk_bound"] == pytest.approx(compute_bound(n_opt))
    assert result["inputs"]["tau"] == 2 * n_opt + 1


def test_required_observations_are_the_minimum_that_reach_the_target():
    target = summarize_bounds(target=0.01)["target"]
    n = target["observations_proved"]
    assert summarize_bounds(observations=n)["risk_bound"] <= 0.01 < summarize_bounds(observations=n - 1)["risk_bound"]
    assert target["observations_practical"] == 2 * 9 * 1091 * 100


@pytest.mark.parametrize(
    "override",
    [
        {"observations": 999},
        {"alpha": 0},
        {"alpha": 1},
        {"rank": 101},
        {"steps": 99},
        {"steps": 200},
        {"max_rank": 8},
        {"series": 0},
        {"target": 0},
        {"sigma": -1},
        {"observations": 10**400},
    ],
)
def test_invalid_input_error_names_the_flag(override):
    with pytest.raises(UsageError, match="--" + next(iter(override)).replace("_", "-")):
        summarize_bounds(**override)


@pytest.mark.parametrize("override", [{"m0": 0}, {"phi": 0.5}, {"c_pi": 0.9}, {"v_xi": -1}])
def test_invalid_assumption_error_names_the_flag(override):
    with pytest.raises(UsageError, match="--" + next(iter(override)).replace("_", "-")):
        Assumptions(**override)


def test_estimated_constants_match_the_simulation_parameters():
    simulated = simulate_panel(series=200, steps=400, rank=4, sigma_eps=0, sigma_xi=0.2)
    trend = fit_low_rank_trend(simulated.observations, period=(40,))
    estimates = estimate_constants(simulated.observations, trend)
    assert estimates["sigma"] == pytest.approx(0.2, rel=0.02)
    assert estimates["m0"] == pytest.approx(40 * np.abs(simulated.trend).max(), rel=0.05)
    assert compute_trend_mse(trend, simulated.trend) == pytest.approx(0.04 * 4 * 236 / 24_000, rel=0.35)
