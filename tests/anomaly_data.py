"""Fault-free series for the tests of the anomaly detectors."""

import numpy as np

STEPS = np.arange(1200)


def generate_temperatures(seed=0):
    return 15 + 5 * np.sin(STEPS * np.pi / 12) + np.random.default_rng(seed).normal(0, 0.3, 1200)


def generate_valid_panel(seed):
    """Return fault-free series that resemble faulty ones: level shifts, heavy tails, saturation, set points."""
    rng = np.random.default_rng(seed)
    smoothed_noise = np.convolve(rng.normal(size=1205), np.ones(6) / 6**0.5, "valid")
    panel = np.array(
        [
            generate_temperatures(seed),
            generate_temperatures(seed).round() // 3,
            generate_temperatures(seed) + 100 * (STEPS > 700),
            generate_temperatures(seed) + 100 * (STEPS > 1190),
            (4 * (smoothed_noise - 1.3).clip(0) ** 1.6).round(1),
            rng.lognormal(size=1200),
            rng.poisson(0.1, 1200),
            rng.normal(size=1200).cumsum(),
            np.sin(STEPS * np.pi / 144).clip(0) * rng.uniform(600, 800, 1200),
            (6 * generate_temperatures(seed)).clip(None, 100),
            np.exp(STEPS / 60),
            np.where(STEPS // 100 % 2, 21, 16),
            np.full(1200, 7),
        ]
    )
    panel[rng.random(panel.shape) < 0.1] = np.nan
    panel[:, 300:360] = np.nan
    return panel


def find_flagged_steps(detector, row):
    return np.flatnonzero(detector(np.array([row], dtype=float))).tolist()
