"""Circular variables, such as wind direction, which are unwrapped before fitting."""

import math
from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.observations import PackedObservations, compute_nearest_quantile, get_observations
from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Ints, Mask

_PERIOD_DEGREES, _PERIOD_RADIANS = 360.0, math.tau
_PERIOD_TOLERANCE_FACTOR = 1.001  # 2π may have been rounded to 6.284.
_COMPASS_POINT_TOLERANCE = 0.05  # In sixteenths of the period: 22.5° may have been rounded to 23.
_MIN_COMPASS_POINTS = 8  # Distinct values of the coarsest wind vane. This excludes counts from 0 to 6.

# The remaining constants are judgements. Jumps are absolute differences, as fractions of the period.
_MIN_WRAPAROUND_FRACTION = 3 / 4  # The smallest jump that can be a wraparound.
_MIN_MEAN_COSINE = 0.5  # Of the jumps. Below it, consecutive angles are too weakly related to unwrap.
_HALF_PERIOD_TOLERANCE = 1 / 12  # A jump this close to 1/2 is large in both directions.
_TYPICAL_STEP_RATIO = 3  # A typical jump is at most this multiple of the 90th percentile.
_SMOOTH_STEP_FRACTION = 1 / 6  # If typical jumps are below this, one wraparound is sufficient evidence.
_MAX_RANDOM_WRAPAROUNDS = 3  # Otherwise this many are attributed to noise.
_MAX_FRACTION_AT_MINIMUM = 0.3  # Of the observations. This excludes rain.
_MIN_RADIAN_OBSERVATIONS = 100  # Z-scores have a similar range, so a short series of them can resemble radians.
_MIN_BOUNDARY_VALUES, _MAX_BOUNDARY_VALUES = 2, 20  # Distinct values examined on each side of the wraparound.


@dataclass(frozen=True)
class CircularVariable(ValueConstraint):
    lower_bound: float
    period: float

    @classmethod
    def from_minimum(cls, minimum: float, period: float) -> CircularVariable:
        """Return the range that starts at 0, or the one centered on 0 if `minimum` is negative."""
        return cls(-period / 2 if minimum < 0 else 0.0, period)

    def describe_constraint(self) -> str:
        return f"a direction from {self.lower_bound:.3g} to {self.lower_bound + self.period:.3g}"

    def transform(self, row: Floats) -> Floats:
        (steps, observations), unwrapped = get_observations(row), row.copy()
        unwrapped[steps] = np.unwrap(observations, period=self.period)
        return unwrapped

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        return (fitted - self.lower_bound) % self.period + self.lower_bound

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        # The bound is not wrapped, so that the interval contains its fill.
        return self.constrain_values(fitted, row) + np.clip(bound - fitted, -self.period / 2, self.period / 2)

    def compute_range(self, fills: Floats, row: Floats) -> tuple[Floats, Floats]:
        return np.full_like(row, self.lower_bound), np.full_like(row, self.lower_bound + self.period)


def find_circular_candidates(block: PackedObservations, minima: Floats, maxima: Floats) -> Mask:
    in_radians = _matches_circular_range(minima, maxima, _PERIOD_RADIANS) & (block.counts >= _MIN_RADIAN_OBSERVATIONS)
    if in_radians.any():
        in_radians &= block.count_by_series(block.values != np.rint(block.values)) > 0
    return in_radians | _matches_circular_range(minima, maxima, _PERIOD_DEGREES)


def _matches_circular_range(minimum: Floats | float, maximum: Floats | float, period: float) -> Mask:
    """Return whether the range lies within [0, period] or [−period / 2, period / 2], and covers most of it."""
    extent = np.where(minimum < 0, 2 * np.maximum(maximum, -minimum), maximum)
    is_wide = maximum - minimum > _MIN_WRAPAROUND_FRACTION * period
    return np.asarray((extent <= period * _PERIOD_TOLERANCE_FACTOR) & is_wide)


def detect_circular_variable(steps: Ints, observations: Floats) -> CircularVariable | None:
    minimum, maximum = float(observations.min()), float(observations.max())
    for period in (_PERIOD_DEGREES, _PERIOD_RADIANS):
        if _matches_circular_range(minimum, maximum, period) and _has_wraparounds(steps, observations, period):
            return CircularVariable.from_minimum(minimum, period)
    return None


def build_circular_variable(steps: Ints, observations: Floats) -> CircularVariable:
    """Return the constraint of a series that the user declared circular: in degrees, unless radians are detected."""
    detected = detect_circular_variable(steps, observations)
    return detected or CircularVariable.from_minimum(float(observations.min()), _PERIOD_DEGREES)


def _has_wraparounds(steps: Ints, observations: Floats, period: float) -> bool:
    """Return whether most of the largest jumps are of typical size when taken modulo `period`."""
    jumps, intervals = np.abs(np.diff(observations)) / period, np.diff(steps)
    is_small = jumps < 1 / 2
    if jumps.max() <= _MIN_WRAPAROUND_FRACTION or not is_small.any():
        return False
    if np.cos(math.tau * jumps).mean() < _MIN_MEAN_COSINE:
        return False
    typical_jump = _TYPICAL_STEP_RATIO * compute_nearest_quantile(jumps[is_small] / intervals[is_small], 0.9)
    # Across a long gap any series can traverse its range, so the threshold grows with the interval.
    is_large = (jumps > _MIN_WRAPAROUND_FRACTION) & (jumps > min(typical_jump, _MIN_WRAPAROUND_FRACTION) * intervals)
    wraparound_count = np.count_nonzero(is_large & (1 - jumps <= typical_jump * intervals))
    median_interval = compute_nearest_quantile(intervals, 0.5)
    is_ambiguous = (np.abs(jumps - 1 / 2) < _HALF_PERIOD_TOLERANCE) & (intervals <= median_interval)
    random_count = 0 if typical_jump * median_interval < _SMOOTH_STEP_FRACTION else _MAX_RANDOM_WRAPAROUNDS
    if wraparound_count <= max(2 * np.count_nonzero(is_ambiguous) + random_count, np.count_nonzero(is_large) / 2):
        return False
    return _is_dense_at_wraparound(observations, period, int(intervals[is_large].min()))


def _is_dense_at_wraparound(observations: Floats, period: float, min_interval: int) -> bool:
    """Return whether the spacing of the distinct values across the wraparound is like that on each side of it.

    This excludes heavy-tailed and two-state series. `min_interval` is the fewest steps that a wraparound took.
    """
    distinct = np.unique(observations)
    lowest = distinct[distinct <= distinct[0] + period / 4][:_MAX_BOUNDARY_VALUES]
    highest = distinct[distinct >= distinct[-1] - period / 4][-_MAX_BOUNDARY_VALUES:]
    if distinct.size < _MIN_COMPASS_POINTS or min(lowest.size, highest.size) < _MIN_BOUNDARY_VALUES:
        return False
    points = distinct * (2 * _MIN_COMPASS_POINTS / period)
    has_compass_points = np.abs(points - np.rint(points)).max() < _COMPASS_POINT_TOLERANCE
    if not has_compass_points and np.mean(observations == distinct[0]) > _MAX_FRACTION_AT_MINIMUM:
        return False
    spacing = min(np.diff(lowest).max(), np.diff(highest).max())
    return bool(period - np.ptp(distinct) <= _TYPICAL_STEP_RATIO * spacing * min_interval)
