"""Series that saturate at a floor or a ceiling: solar power, rain, sparse counts, humidity."""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Grid, Ints, Mask

# The count at a limit over the count at the nearest other value. Rounding a smooth peak gives at most 2.4.
_POINT_MASS_RATIO = 3

# The remaining constants are judgements.
MIN_SATURATED_COUNT = 4
_MIN_SATURATED_RUNS, _MIN_SATURATED_FRACTION = 3, 0.02
_MIN_CYCLES = 2
_MAX_TRANSITION_RATIO, _EVIDENCE_PER_TRANSITION_RATIO = 0.6, 50  # See `_detect_seasonal_floor`.
_MIN_EXPECTED_TRANSITIONS = 5
_MIN_NEIGHBOR_CYCLES = 5  # Observations at the same phase, on each side of a gap.
_MIN_ZERO_INFLATION_FRACTION = 0.3


def is_saturated_at(limit: float, steps: Ints, observations: Floats) -> bool:
    """Return whether `limit`, the minimum or maximum of `observations`, is a point mass and not a smooth extremum."""
    is_at_limit = observations == limit
    count = np.count_nonzero(is_at_limit)
    if np.count_nonzero(np.diff(steps[is_at_limit]) == 1) < 2 or count == observations.size:
        return False
    distances = np.abs(observations[~is_at_limit] - limit)
    is_point_mass = count > _POINT_MASS_RATIO * np.count_nonzero(distances == distances.min())
    run_count = np.count_nonzero(is_at_limit[1:] > is_at_limit[:-1]) + is_at_limit[0]
    is_frequent = run_count >= _MIN_SATURATED_RUNS and count >= _MIN_SATURATED_FRACTION * observations.size
    return bool(is_point_mass or is_frequent)


@dataclass(frozen=True)
class PhaseIndex:
    """Each step's phase in a calendar period, and the stable order that sorts the steps by phase."""

    period: int
    phases: Ints
    sort_order: Ints

    @classmethod
    def from_steps(cls, local_steps: Ints, period: int) -> PhaseIndex:
        return cls(period, phases := local_steps % period, np.argsort(phases, kind="stable"))


def build_phase_indices(grid: Grid) -> list[PhaseIndex]:
    """Index the calendar periods that are a whole number of steps and occur at least _MIN_CYCLES times."""
    periods = (p for p in grid.calendar_periods if p % 1 == 0 and _MIN_CYCLES * p <= grid.local_step_index.size)
    return [PhaseIndex.from_steps(grid.local_step_index, int(period)) for period in periods]


@dataclass(frozen=True)
class SeasonalFloor(ValueConstraint):
    """A missing cell equals `floor` if the observations at its phase in the neighboring cycles all do."""

    floor: float
    phase_index: PhaseIndex
    min_evidence_count: int
    """The minimum number of those observations."""

    def describe_constraint(self) -> str:
        return f"{self.floor:.12g} at the same times every {self.phase_index.period} steps"

    def move_to_steps(self, local_steps: Ints) -> SeasonalFloor:
        return replace(self, phase_index=PhaseIndex.from_steps(local_steps, self.phase_index.period))

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        index, by_phase = self.phase_index, row[self.phase_index.sort_order]
        missing_mask = np.isnan(by_phase)
        missing_steps = index.sort_order[missing_mask]
        phases, counts = index.phases[missing_steps], np.bincount(index.phases[~np.isnan(row)], minlength=index.period)
        stops = np.cumsum(counts)
        next_observation = np.flatnonzero(missing_mask) - np.arange(missing_steps.size)
        # The phases at the floor shift with the season, so the window widens with the number of missing cycles.
        half_widths = np.bincount(next_observation)[next_observation]
        half_widths += max(_MIN_NEIGHBOR_CYCLES, self.min_evidence_count)
        start = np.maximum(next_observation - half_widths, (stops - counts)[phases])
        stop = np.minimum(next_observation + half_widths, stops[phases])
        above_counts = np.concatenate(([0], np.cumsum(by_phase[~missing_mask] != self.floor)))
        is_at_floor: Mask = (stop - start >= self.min_evidence_count) & (above_counts[stop] == above_counts[start])
        fitted[missing_steps[is_at_floor]] = self.floor
        return fitted


@dataclass(frozen=True)
class ZeroInflation(ValueConstraint):
    """Fills below `floor` are set to it. So are the smallest fills above it, so that the total is unchanged."""

    floor: float

    def describe_constraint(self) -> str:
        return f"often exactly {self.floor:.12g}"

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        missing_steps = np.flatnonzero(np.isnan(row))
        excess = fitted[missing_steps] - self.floor
        ascending = np.sort(excess)
        if count := np.count_nonzero(np.cumsum(ascending) <= 0):
            fitted[missing_steps[excess <= ascending[count - 1]]] = self.floor
        return fitted

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        return bound


def detect_floor_constraints(floor: float, row: Floats, phase_indices: list[PhaseIndex]) -> list[ValueConstraint]:
    """Return the constraints of a series that saturates at `floor`.

    A longer period is added only if its seasonal floor is more regular than that of every shorter one.
    """
    constraints: list[ValueConstraint] = []
    min_count = np.inf
    for index in phase_indices:
        if min_count > 1 and (count := _detect_seasonal_floor(floor, row, index)) and count < min_count:
            constraints.append(SeasonalFloor(floor, index, count))
            min_count = count
    is_inflated = np.mean(row[~np.isnan(row)] == floor) >= _MIN_ZERO_INFLATION_FRACTION
    return [*constraints, ZeroInflation(floor)] if is_inflated else constraints


def _detect_seasonal_floor(floor: float, row: Floats, index: PhaseIndex) -> int | None:
    """Return the `min_evidence_count` of a seasonal floor, or None if the times at `floor` are not periodic.

    A transition is a change between `floor` and a higher value at one phase of consecutive cycles. The transition
    ratio is their count over its expectation if each cycle were shuffled: near 0 for solar power, and 1 for rain.
    """
    steps = index.sort_order[~np.isnan(row[index.sort_order])]
    is_above, is_same_phase = row[steps] != floor, np.diff(index.phases[steps]) == 0
    # The expectation is per cycle, so that one long run at the floor does not appear periodic.
    counts, above_counts = np.bincount(steps // index.period), np.bincount(steps // index.period, is_above)
    expected = 2 * np.sum(above_counts * (1 - above_counts / np.maximum(counts, 1))) * is_same_phase.mean()
    transition_count = np.count_nonzero(is_same_phase & np.diff(is_above))
    if expected < _MIN_EXPECTED_TRANSITIONS or transition_count > _MAX_TRANSITION_RATIO * expected:
        return None
    return max(1, round(float(_EVIDENCE_PER_TRANSITION_RATIO * transition_count / expected)))
