"""Autocorrelated series, for the tests of the residual model."""

import numpy as np


def simulate_ar1(rng, series_count, step_count, autocorrelation):
    """Return independent stationary AR(1) series of variance 1, with shape (series_count, step_count)."""
    values = rng.normal(size=(series_count, step_count))
    for step in range(1, step_count):
        values[:, step] = autocorrelation * values[:, step - 1] + np.sqrt(1 - autocorrelation**2) * values[:, step]
    return values


def simulate_sensors(rng, series_count=6, step_count=1200):
    """Return the sum of a cycle of 24 steps, a common AR(1) factor, an AR(1) per series and white noise."""
    cycle = np.sin(2 * np.pi * np.arange(step_count) / 24 + rng.uniform(0, 2, (series_count, 1)))
    common = rng.uniform(0.5, 1.5, (series_count, 1)) * simulate_ar1(rng, 1, step_count, 0.95)
    signal = cycle + common + 0.4 * simulate_ar1(rng, series_count, step_count, 0.9)
    return signal + 0.15 * simulate_ar1(rng, series_count, step_count, 0)
