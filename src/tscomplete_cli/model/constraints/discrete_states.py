"""Piecewise constant series: set points, forward-filled values and stuck sensors."""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs, get_boundary_values, get_run_offsets
from tscomplete_cli.missing_data.observations import compute_nearest_quantile, find_constant_runs, get_observations
from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.quality.stuck_values import find_stuck_runs

# Judgements.
_MAX_STATES = 12
_MIN_DWELL_LENGTH = 3  # The median run length outside the most frequent state. This excludes sparse counts.
_MAX_STATE_BIAS = 0.2  # A fraction of the expected number of fills in the rarer of two states.


@dataclass(frozen=True)
class DiscreteStates(ValueConstraint):
    """Each fill is the nearest of the ascending `states`."""

    states: Floats
    min_dwell_steps: float
    """A shorter gap takes only the states at its boundaries. Infinite for a monotonic series."""

    def describe_constraint(self) -> str:
        return "only at " + ", ".join(f"{state:.12g}" for state in self.states)

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        missing_steps, lengths, before, after = find_gap_boundaries(row)
        fills = fitted[missing_steps]
        nearest = np.where(np.abs(fills - before) <= np.abs(fills - after), before, after)
        if self.min_dwell_steps == np.inf:
            # A gap has one transition, after as many steps as have fills nearer to the state before it.
            before_counts = np.add.reduceat(nearest == before, np.cumsum(lengths) - lengths, dtype=int)
            nearest = np.where(get_run_offsets(lengths) < before_counts.repeat(lengths), before, after)
        is_short = lengths.repeat(lengths) < self.min_dwell_steps
        if self.states.size == 2:
            fills[~is_short] = self._preserve_state_total(fills[~is_short])
        fitted[missing_steps] = np.where(is_short, nearest, fills)
        return self._round_to_states(fitted)

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        return self._round_to_states(bound)

    def compute_range(self, fills: Floats, row: Floats) -> tuple[Floats, Floats]:
        nearest = self.constrain_values(fills.copy(), row)
        return nearest, nearest

    def _round_to_states(self, values: Floats) -> Floats:
        return self.states[np.searchsorted((self.states[1:] + self.states[:-1]) / 2, values)]

    def _preserve_state_total(self, fills: Floats) -> Floats:
        """Return `fills`, unless rounding them to the nearer of two states would bias their total.

        In that case the largest fills take the high state, as many as preserve the total. Unlike a carry in time
        order, this does not alternate between the states.
        """
        low, high = self.states
        probabilities = (fills - low) / (high - low)
        high_count = np.clip(np.rint(probabilities.sum()), 0, fills.size)
        bias = abs(np.count_nonzero(probabilities > 0.5) - high_count)
        tolerance = max(self.min_dwell_steps, _MAX_STATE_BIAS * min(high_count, fills.size - high_count))
        if np.isnan(bias) or bias <= tolerance:
            return fills
        states = np.full_like(fills, low)
        states[np.argsort(-fills, kind="stable")[: int(high_count)]] = high
        return states


class ForwardFill(ValueConstraint):
    """Each fill is the previous observation, or the first one in a leading gap."""

    def describe_constraint(self) -> str:
        return "holds its last reading"

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        (missing_steps, _, before, _), filled = find_gap_boundaries(row), row.copy()
        filled[missing_steps] = before
        return filled

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        return bound


class StuckRuns(ValueConstraint):
    """A gap inside a stuck run takes the value of that run."""

    def describe_constraint(self) -> str:
        return "constant where it is stuck"

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        steps, observations = get_observations(row)
        for start, length in zip(*find_stuck_runs(observations), strict=True):
            fitted[steps[start] : steps[start + length - 1] + 1] = observations[start]
        return fitted

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        """Keep the model's interval, since a stuck sensor does not determine the measured quantity."""
        return bound


def find_discrete_candidates(change_counts: Ints, observation_counts: Ints) -> Mask:
    return (change_counts + 1) * _MIN_DWELL_LENGTH <= observation_counts


def detect_discrete_states(steps: Ints, observations: Floats) -> DiscreteStates | None:
    """Return the constraint of a series that has at most _MAX_STATES distinct values, in runs."""
    starts, lengths = find_constant_runs(observations)
    states, run_states = np.unique(observations[starts], return_inverse=True)
    if states.size > _MAX_STATES:
        return None
    is_minority = run_states != np.bincount(run_states, lengths).argmax()
    if is_minority.any() and compute_nearest_quantile(lengths[is_minority], 0.5) < _MIN_DWELL_LENGTH:
        return None
    if (np.diff(run_states) > 0).all() or (np.diff(run_states) < 0).all():
        return DiscreteStates(states, np.inf)  # A counter with few increments, such as a rain gauge's total.
    dwell_steps = steps[starts + lengths - 1] - steps[starts] + 1
    # The first and last runs are truncated by the ends of the panel.
    uncensored = dwell_steps[1:-1] if dwell_steps.size > 2 else dwell_steps
    return DiscreteStates(states, compute_nearest_quantile(uncensored, 0.1))


def find_gap_boundaries(row: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the missing steps, the length of each gap, and the observations before and after each missing step."""
    series, starts, lengths = find_runs(np.isnan(row)[None])
    before, after = get_boundary_values(row[None], series, starts, lengths)
    return np.flatnonzero(np.isnan(row)), lengths, before.repeat(lengths), after.repeat(lengths)
