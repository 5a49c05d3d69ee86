"""Inferring each series' constraints from its observations.

Vectorized tests on the whole panel select candidate series, and only those are examined individually.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS
from tscomplete_cli.missing_data.observations import PackedObservations, get_observations, scan_observations
from tscomplete_cli.model.constraints import category_codes, circular, cumulative, discrete_states, saturation
from tscomplete_cli.model.constraints.panel_constraints import PanelConstraints
from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.quality.stuck_values import find_stuck_candidates, find_stuck_runs

_UNBOUNDED = (-np.inf, np.inf)
# Judgements. If under this fraction of the series have a constant sign, a sign bound needs this many observations.
_RARE_SIGN_FRACTION, _MIN_SIGN_OBSERVATIONS = 0.05, 100
_RARE_DIRECTION_FRACTION = 0.1  # The ratio of changes in the rarer direction to those in the other. A judgement.


@dataclass(frozen=True)
class UserConstraints:
    """The constraints that the user specified, by series index."""

    bounds: Mapping[int, tuple[float, float]] = frozendict()
    """A finite bound replaces the inferred one. Two infinite bounds disable inference for the series."""
    circular_series: frozenset[int] = frozenset()
    forward_filled_series: frozenset[int] = frozenset()
    cumulative_series: frozenset[int] = frozenset()


class _ConstraintCandidates(NamedTuple):
    """The constraints that the vectorized tests do not exclude for one series."""

    circular: bool
    cumulative: bool
    discrete: bool
    categorical: bool
    stuck: bool
    floor: bool
    ceiling: bool


def infer_constraints(values: Floats, grid: Grid, user_constraints: UserConstraints) -> PanelConstraints:
    """Return the constraints inferred from `values` (series_count, step_count), overridden by the user's."""
    summary, flags = np.zeros((4, len(values))), np.zeros((len(values), len(_ConstraintCandidates._fields)), bool)
    for indices, block_summary, block_flags in scan_observations(values, _scan_block):
        summary[:, indices], flags[indices] = block_summary, block_flags
    (minima, maxima, counts), is_monotonic = summary[:3], summary[3] > 0
    lower, upper = _infer_sign_bounds(minima, maxima, counts)
    phase_indices = saturation.build_phase_indices(grid)
    by_series: dict[int, tuple[ValueConstraint, ...]] = {}

    def set_exclusive_constraint(series: int, constraint: ValueConstraint) -> None:
        by_series[series] = (constraint,)
        is_monotonic[series] |= isinstance(constraint, cumulative.CumulativeCounter)
        if isinstance(constraint, circular.CircularVariable):
            lower[series], upper[series] = _UNBOUNDED

    for series in np.flatnonzero(flags.any(axis=1)).tolist():
        candidate, (steps, observations) = _ConstraintCandidates(*flags[series]), get_observations(values[series])
        if exclusive := (
            (candidate.discrete and discrete_states.detect_discrete_states(steps, observations))
            or (candidate.circular and circular.detect_circular_variable(steps, observations))
            or (candidate.cumulative and cumulative.detect_counter(steps, observations, grid.local_step_index))
            or (candidate.categorical and category_codes.detect_category_codes(observations))
        ):
            set_exclusive_constraint(series, exclusive)
            continue
        constraints: list[ValueConstraint] = []
        if candidate.ceiling and saturation.is_saturated_at(maxima[series], steps, observations):
            upper[series] = maxima[series]
        if candidate.floor and saturation.is_saturated_at(minima[series], steps, observations):
            lower[series] = minima[series]
            constraints += saturation.detect_floor_constraints(float(minima[series]), values[series], phase_indices)
        if candidate.stuck and find_stuck_runs(observations)[0].size:
            constraints.append(discrete_states.StuckRuns())
        if constraints:
            by_series[series] = tuple(constraints)

    for series, bounds in user_constraints.bounds.items():
        if bounds == _UNBOUNDED:
            by_series.pop(series, None)
            lower[series], upper[series] = _UNBOUNDED
    for series, constraint in _build_declared_constraints(values, grid, user_constraints):
        set_exclusive_constraint(series, constraint)
    for series, (low, high) in user_constraints.bounds.items():
        # An inferred bound that conflicts with the specified opposite bound is moved to it.
        lower[series] = low if low > -np.inf else min(lower[series], high)
        upper[series] = high if high < np.inf else max(upper[series], low)
    return PanelConstraints(lower, upper, frozendict(by_series), is_monotonic)


def _build_declared_constraints(
    values: Floats, grid: Grid, declared: UserConstraints
) -> Iterable[tuple[int, ValueConstraint]]:
    """Yield each declared series that has enough observations, with its constraint. A forward fill needs one."""
    for series in declared.circular_series | declared.forward_filled_series | declared.cumulative_series:
        steps, observations = get_observations(values[series])
        if series in declared.forward_filled_series and observations.size:
            yield series, discrete_states.ForwardFill()
        elif series in declared.cumulative_series and observations.size >= MIN_OBSERVATIONS:
            yield series, cumulative.build_counter(steps, observations, grid.local_step_index)
        elif observations.size >= MIN_OBSERVATIONS:
            yield series, circular.build_circular_variable(steps, observations)


def _scan_block(block: PackedObservations) -> Iterable[tuple[Ints, Floats, Mask]]:
    """Yield the indices of the block's n series, their summary (4, n) and their `_ConstraintCandidates` (n, 7).

    The rows of the summary are the minima, the maxima, the observation counts and `is_mostly_monotonic`.
    """
    minima, maxima = (block.reduce_by_series(ufunc, block.values) for ufunc in (np.minimum, np.maximum))
    increases, decreases = block.count_by_series(block.differences > 0), block.count_by_series(block.differences < 0)
    is_monotonic = np.minimum(increases, decreases) <= _RARE_DIRECTION_FRACTION * np.maximum(increases, decreases)
    limit_counts = (block.count_by_series(block.values == block.repeat_by_series(x)) for x in (minima, maxima))
    flags = [
        circular.find_circular_candidates(block, minima, maxima),
        cumulative.find_counter_candidates(increases, decreases),
        discrete_states.find_discrete_candidates(increases + decreases, block.counts),
        category_codes.find_category_candidates(block),
        find_stuck_candidates(block),
        *(count >= saturation.MIN_SATURATED_COUNT for count in limit_counts),
    ]
    yield block.series_indices, np.array([minima, maxima, block.counts, is_monotonic]), np.column_stack(flags)


def _infer_sign_bounds(minima: Floats, maxima: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return lower and upper bounds: 0 for a series that does not change sign, and otherwise infinite."""
    has_one_sign = (counts > 0) & ((minima >= 0) | (maxima <= 0))
    if np.count_nonzero(has_one_sign) < _RARE_SIGN_FRACTION * np.count_nonzero(counts):
        has_one_sign &= (counts >= _MIN_SIGN_OBSERVATIONS) | (minima == 0) | (maxima == 0)
    return np.where(has_one_sign & (minima >= 0), 0, -np.inf), np.where(has_one_sign & (minima < 0), 0, np.inf)
