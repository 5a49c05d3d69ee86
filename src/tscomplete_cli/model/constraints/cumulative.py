"""Cumulative counters. The model predicts their increments, which are scaled to the known total of each gap."""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.missing_data.observations import compute_nearest_quantile, get_observations
from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Ints, Mask

_MIN_INCREMENTS = 10  # A symmetric random walk has this many consecutive increases with probability 1 / 1024.

# The remaining constants are judgements.
_MIN_INCREMENTS_PER_RESET, _MIN_INCREMENTS_PER_CORRECTION = 3, 50
# A reset falls below this fraction of the previous value, or by this multiple of the largest increment.
# The decreases of a price index do neither.
_MAX_RESET_FRACTION, _RESET_INCREMENT_RATIO = 0.5, 20
_MIN_PERIODIC_RESETS = 3
# A fraction of the total, added to each increment so that a gap with no predicted increment is interpolated linearly.
_UNIFORM_INCREMENT_FRACTION = 1e-13
_ERROR_GROWTH_EXPONENT = 0.75  # Between 0.5 for independent errors of the increments and 1 for equal ones.


@dataclass(frozen=True)
class CumulativeCounter(ValueConstraint):
    sign: int
    """1 for a nondecreasing series, and -1 for a nonincreasing one."""
    has_resets: bool = False
    wrap_value: float = np.inf
    """The value at which the counter wraps around, or infinity if its resets are not at its maximum."""
    reset_schedule: tuple[int, int] | None = None
    """For periodic resets: the local index of a step that follows one, and their period."""
    scheduled_reset_steps: Ints | None = None
    """The first step of `row` after each reset of `reset_schedule`, observed or not."""
    max_correction: float = 0.0
    """The largest change against `sign` that is not a reset. A gap across one keeps the value before it."""

    def describe_constraint(self) -> str:
        if self.has_resets:
            return "a meter that rises between resets"
        return "only rises" if self.sign > 0 else "only falls"

    def move_to_steps(self, local_steps: Ints) -> CumulativeCounter:
        if self.reset_schedule is None:
            return self
        cycles = (local_steps - self.reset_schedule[0]) // self.reset_schedule[1]
        return replace(self, scheduled_reset_steps=1 + np.flatnonzero(np.diff(cycles) > 0))

    def transform(self, row: Floats) -> Floats:
        """Return the increment per step since the previous observation, with NaN across a reset or correction."""
        steps, observations = get_observations(row)
        increments, intervals = self.sign * np.diff(observations), np.diff(steps)
        keep_mask = ~self._find_resets(steps, observations)[1:-1] & (increments >= 0)
        # The mean increment across a gap understates the variance, so it is used only if single steps are rare.
        if np.count_nonzero(keep_mask & (intervals == 1)) >= _MIN_INCREMENTS:
            keep_mask &= intervals == 1
        transformed = np.full_like(row, np.nan)
        transformed[steps[1:][keep_mask]] = (increments / intervals)[keep_mask]
        return transformed

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        """Return y[l] + (y[r] − y[l]) (S[t] − S[l]) / (S[r] − S[l]) at each missing step t.

        y is `row`, l and r are the observed steps around t, and S is the cumulative sum of max(`fitted`, 0). In a
        gap at an edge the increments are not scaled. A gap that contains a reset stays NaN.
        """
        steps, observations = get_observations(row)
        missing_steps, left, right = _find_neighbor_steps(row)
        increments = np.fmax(fitted, 0, dtype=np.float64)
        S = np.cumsum(increments + _UNIFORM_INCREMENT_FRACTION * (increments.sum() or 1))
        scales = np.full(missing_steps.size, float(self.sign))
        np.divide(row[right] - row[left], S[right] - S[left], out=scales, where=left < right)
        filled = row.copy()
        filled[missing_steps] = row[left] + (S[missing_steps] - S[left]) * scales
        has_reset = self._find_resets(steps, observations) | self._predict_wraps(S, steps, observations)
        next_observation = missing_steps - np.arange(missing_steps.size)
        filled[missing_steps[has_reset[next_observation]]] = np.nan
        return self._clip_to_neighbors(filled, row)

    def compute_range(self, fills: Floats, row: Floats) -> tuple[Floats, Floats]:
        """Limit each fill by the observations around its gap, and by the previous fill."""
        missing_steps, low, high = self._compute_signed_range(row)
        previous = np.where(missing_steps > 0, self.sign * fills[missing_steps - 1], np.nan)
        low = np.where((low < previous) & (previous <= high), previous, low)
        limits = np.full((2, row.size), np.nan)
        limits[:, missing_steps] = self.sign * np.array([low, high])[:: self.sign]
        return limits[0], limits[1]

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        """Scale the half width by a power of a b / (a + b), as in a Brownian bridge between distances a and b."""
        missing_steps, left, right = _find_neighbor_steps(row)
        half_widths = np.nan_to_num(bound - fitted)[missing_steps]
        a, b = np.abs(missing_steps - left), np.abs(right - missing_steps)
        distances = np.where(left < right, a * b / (a + b), a)
        result = self.constrain_values(fitted, row)
        result[missing_steps] += half_widths * distances**_ERROR_GROWTH_EXPONENT
        return self._clip_to_neighbors(result, row)

    def _clip_to_neighbors(self, filled: Floats, row: Floats) -> Floats:
        missing_steps, low, high = self._compute_signed_range(row)
        filled[missing_steps] = self.sign * np.clip(self.sign * filled[missing_steps], low, high)
        return filled

    def _compute_signed_range(self, row: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the missing steps, and the lower and upper limits of `sign` times their values."""
        missing_steps, left, right = _find_neighbor_steps(row)
        low = np.where(left < missing_steps, self.sign * row[left], -np.inf)
        high = np.where(right > missing_steps, self.sign * row[right], self.wrap_value)
        return missing_steps, low, np.maximum(low, high)

    def _find_resets(self, steps: Ints, observations: Floats) -> Mask:
        """Return whether a reset occurs just before each of the n observations, or after the last: shape (n + 1,)."""
        reversals = -self.sign * np.diff(observations)
        is_reset = reversals > self.max_correction
        if self.has_resets:
            is_reset |= (reversals > 0) & (observations[1:] < _MAX_RESET_FRACTION * observations[:-1])
        has_reset: Mask = np.pad(is_reset, 1)
        if self.scheduled_reset_steps is not None:
            has_reset[np.searchsorted(steps, self.scheduled_reset_steps)] = True
        return has_reset

    def _predict_wraps(self, totals: Floats, steps: Ints, observations: Floats) -> Mask:
        """Return a mask like that of `_find_resets`, for wraparounds implied by the predicted cumulative `totals`."""
        if self.wrap_value == np.inf:
            return np.zeros(steps.size + 1, bool)
        predicted = np.diff(np.r_[totals[0], totals[steps], totals[-1]])
        # Before the first observation, a start from zero has a tolerance of one increment.
        leading = observations[0] + predicted[0] / max(steps[0], 1)
        interior = np.diff(observations) + self.wrap_value / 2
        return np.asarray(predicted > np.r_[leading, interior, self.wrap_value - observations[-1]])


def _find_neighbor_steps(row: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the missing steps, and the observed steps before and after each. At an edge these two are equal."""
    steps, missing_steps = np.flatnonzero(~np.isnan(row)), np.flatnonzero(np.isnan(row))
    next_observation = missing_steps - np.arange(missing_steps.size)
    return missing_steps, steps.take(next_observation - 1, mode="clip"), steps.take(next_observation, mode="clip")


def find_counter_candidates(increase_counts: Ints, decrease_counts: Ints) -> Mask:
    is_increasing = increase_counts >= np.maximum(_MIN_INCREMENTS, _MIN_INCREMENTS_PER_RESET * decrease_counts)
    is_decreasing = decrease_counts >= np.maximum(_MIN_INCREMENTS, _MIN_INCREMENTS_PER_CORRECTION * increase_counts)
    return np.asarray(is_increasing | is_decreasing)


def detect_counter(steps: Ints, observations: Floats, local_steps: Ints) -> CumulativeCounter | None:
    """Return a counter if `observations` are monotonic except at resets, and at rare and small corrections."""
    counter = build_counter(steps, observations, local_steps)
    changes, intervals = counter.sign * np.diff(observations), np.diff(steps)
    if counter.max_correction > 0:
        is_correction = (changes < 0) & (changes >= -counter.max_correction)
        increments = (changes / intervals)[changes > 0]
        is_rare = increments.size >= _MIN_INCREMENTS_PER_CORRECTION * np.count_nonzero(is_correction)
        if not is_rare or counter.max_correction > compute_nearest_quantile(increments, 0.5):
            return None
    # A series that always resets from the same value, such as the hour of the day, is periodic and not a counter.
    if counter.reset_schedule and np.ptp(observations[:-1][(changes < 0) & (intervals == 1)]) == 0:
        return None
    return counter


def build_counter(steps: Ints, observations: Floats, local_steps: Ints) -> CumulativeCounter:
    """Return the counter in the direction of most changes. Each opposite change is a reset or a correction.

    Only a nonnegative, rising counter has resets.
    """
    changes, intervals = np.diff(observations), np.diff(steps)
    sign = 1 if np.count_nonzero(changes > 0) >= np.count_nonzero(changes < 0) else -1
    reversals = np.flatnonzero(sign * changes < 0)
    sizes, before, max_increment = abs(changes[reversals]), observations[reversals], (changes / intervals).max()
    is_reset = observations[reversals + 1] < _MAX_RESET_FRACTION * before
    is_reset |= sizes > _RESET_INCREMENT_RATIO * max_increment
    if sign < 0 or observations.min() < 0 or not is_reset.any():
        return CumulativeCounter(sign, max_correction=float(sizes.max(initial=0)))
    is_adjacent = intervals[reversals] == 1
    if schedule := _infer_reset_schedule(local_steps[steps[reversals[is_adjacent & is_reset] + 1]]):
        # Across a gap a scheduled reset can be a small decrease, because the counter has increased since.
        is_reset |= ~is_adjacent
    wraps_at_maximum = observations.max() <= before[is_reset].max() + max_increment
    wrap_value = float(observations.max()) if wraps_at_maximum else np.inf
    max_correction = float(sizes[~is_reset].max(initial=0))
    return CumulativeCounter(1, True, wrap_value, schedule, max_correction=max_correction).move_to_steps(local_steps)


def _infer_reset_schedule(reset_steps: Ints) -> tuple[int, int] | None:
    """Return the first of `reset_steps` and their shortest interval, if every interval is a multiple of it."""
    if reset_steps.size < _MIN_PERIODIC_RESETS:
        return None
    intervals = np.diff(reset_steps)
    period = int(intervals.min())
    return None if period <= _MIN_INCREMENTS_PER_RESET or (intervals % period).any() else (int(reset_steps[0]), period)
