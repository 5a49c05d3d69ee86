"""Panels with a known trend, for the tests of the paper's estimator."""

import numpy as np

from tscomplete_cli.model.trend.estimation import estimate_trend
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Grid
from tscomplete_cli.theory.options import Simulation
from tscomplete_cli.theory.simulation import generate_panel


def simulate_panel(**settings):
    settings = Simulation(**settings)
    return generate_panel(settings, Grid.from_step_count(settings.steps))


def sample_observations(trend, noise_scale, observed_fraction, rng):
    values = trend + noise_scale * rng.standard_normal(trend.shape)
    return np.where(rng.random(trend.shape) < observed_fraction, values, np.nan)


def fit_low_rank_trend(values, *, remove_drift=False, grid=None, **options):
    grid = grid or Grid.from_step_count(values.shape[1])
    return estimate_trend(values, grid, TrendOptions(**options), remove_drift=remove_drift, seed=0)


def evaluate_all_series(trend):
    return trend.evaluate_series(slice(None))


def compute_trend_mse(trend, truth):
    return np.mean((evaluate_all_series(trend) - truth) ** 2)
