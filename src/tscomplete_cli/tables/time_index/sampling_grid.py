"""Estimation of the regular grid on which a set of timestamps lies.

Times are microseconds since 1970 if `is_datetime`, and otherwise unitless. The thresholds are judgements.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tscomplete_cli import durations
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from tscomplete_cli.tables.order_statistics import compute_lower_quantile

MICROSECONDS_PER_MONTH = durations.SECONDS_PER_MONTH * MICROSECONDS_PER_SECOND
MAX_JITTER = 0.3
"""The maximum distance of a time from its grid point, in steps. 60% of uniformly random times are within it."""
_MAX_OFF_GRID_FRACTION = 0.03
"""The maximum fraction of times that exceed `MAX_JITTER` or fall in the same step as the previous time."""
_MIN_DENSITY = 1 / 50
"""The minimum fraction of steps that have a time."""
_MAX_COUNTED_GAP = 1000
"""The steps of a gap that count toward the density, so that sessions far apart still have a grid."""
_MAX_SCHEDULE_JITTER = 0.05
"""The maximum distance, in steps, of a spacing from a multiple of an interval that few spacings equal."""
_COMMON_SECONDS = (1, 5, 10, 30, 60, 300, 600, 900, 1800, 3600, 21600, 86400, 604800)
COMMON_INTERVALS = (
    *(seconds * MICROSECONDS_PER_SECOND for seconds in _COMMON_SECONDS),
    *(months * MICROSECONDS_PER_MONTH for months in (1, 3, 12)),
)
_ROUND_INTERVAL_UNITS = tuple(seconds * MICROSECONDS_PER_SECOND for seconds in (86400, 3600, 300, 60, 5, 1))


@dataclass(frozen=True)
class SamplingGrid:
    """A piecewise linear map between times and step indices, with slope `interval` outside the anchors.

    A regular grid has one anchor. The grid of a logger that drifts or restarts has one per observed step.
    """

    interval: float
    anchor_times: Floats
    anchor_steps: Floats
    is_local: bool = False
    """Whether the times are local, and not UTC."""

    @classmethod
    def from_times(cls, times: Floats, interval: float) -> SamplingGrid:
        """Return the regular grid with this `interval` that is nearest to `times`.

        The phase is estimated by the circular mean, angle(mean(exp(2 pi i times / interval))). The origin is the time
        with the median residual, rounded to a whole interval, hour, minute or second if that is within the jitter.
        """
        mean_phasor = np.exp(2j * np.pi * (times % interval / interval)).mean()
        origin = times[0] - times[0] % interval + np.angle(mean_phasor) / (2 * np.pi) * interval
        residuals = (times - origin + interval / 2) % interval - interval / 2
        # Using an element of `times` as the origin avoids rounding error when the times are exactly regular.
        origin = times[np.argsort(residuals)[len(residuals) // 2]]
        deviations = abs(residuals - compute_lower_quantile(residuals, 0.5))
        tolerance = compute_lower_quantile(deviations, 0.75) if abs(mean_phasor) > 0.3 else interval
        for unit in (interval, *(seconds * MICROSECONDS_PER_SECOND for seconds in (3600, 60, 1))):
            if unit <= interval and abs(np.rint(origin / unit) * unit - origin) <= tolerance:
                origin = np.rint(origin / unit) * unit
                break
        return cls(interval, np.array([origin]), np.zeros(1))

    @property
    def interval_months(self) -> int:
        """The interval in calendar months, or 0 if it is not a whole number of months."""
        month_count = round(self.interval / MICROSECONDS_PER_MONTH)
        return month_count if abs(self.interval - month_count * MICROSECONDS_PER_MONTH) < 1 else 0

    def to_steps(self, times: Floats) -> Floats:
        """Return the fractional step index of each time."""
        clipped = np.clip(times, self.anchor_times[0], self.anchor_times[-1])
        return np.asarray(np.interp(clipped, self.anchor_times, self.anchor_steps) + (times - clipped) / self.interval)

    def to_times(self, steps: Floats) -> Floats:
        clipped = np.clip(steps, self.anchor_steps[0], self.anchor_steps[-1])
        return np.asarray(np.interp(clipped, self.anchor_steps, self.anchor_times) + (steps - clipped) * self.interval)

    def compute_density(self, times: Floats) -> float:
        """Return the fraction of steps in the span of `times` that have a time. `times` are distinct and ascending."""
        return float(len(times) / (np.minimum(np.diff(times) / self.interval, _MAX_COUNTED_GAP).sum() + 1))

    def matches_times(self, times: Floats) -> bool:
        """Return whether nearly all of the distinct, ascending `times` are on this grid, each in a different step."""
        positions = self.to_steps(times)
        steps = np.rint(positions)
        off_grid_mask = (abs(positions - steps) > MAX_JITTER) | (np.diff(steps, prepend=np.inf) == 0)
        # Any times match a short enough interval, so require a minimum density or long runs of consecutive steps.
        is_dense = np.mean(np.diff(steps) == 1) > 0.9 or self.compute_density(times) >= _MIN_DENSITY
        return _is_off_grid_count_tolerable(off_grid_mask) and bool(is_dense)


def _is_off_grid_count_tolerable(off_grid_mask: Mask) -> bool:
    return bool(off_grid_mask.sum() <= _MAX_OFF_GRID_FRACTION * len(off_grid_mask) + (len(off_grid_mask) >= 20))


def fit_sampling_grid(times: Floats, *, is_datetime: bool) -> SamplingGrid | None:
    """Return a grid that matches the distinct, ascending `times`, or None if none does."""
    if len(times) < 2:
        return SamplingGrid(MICROSECONDS_PER_DAY if is_datetime else 1, times, np.zeros(1))
    spacings = np.diff(times)
    grid = _fit_first_candidate(times, spacings, is_datetime)
    if not is_datetime or (grid and not _may_match_by_chance(grid, spacings)):
        return grid
    return _fit_common_divisor(times, spacings) or grid


def _may_match_by_chance(grid: SamplingGrid, spacings: Floats) -> bool:
    """A daily schedule has so few phases that some unusual interval is within `MAX_JITTER` of them all."""
    if grid.interval in COMMON_INTERVALS or grid.interval_months:
        return False
    step_counts = spacings / grid.interval
    return bool(np.mean(np.rint(step_counts) == 1) < 0.5 and not _are_near_integers(step_counts))


def _fit_common_divisor(times: Floats, spacings: Floats) -> SamplingGrid | None:
    """Return the longest common interval that divides the spacings, as of a schedule or of several sampling rates."""
    for interval in reversed(COMMON_INTERVALS):
        # Irregular timestamps are also whole seconds or minutes apart.
        is_plausible = interval > 60 * MICROSECONDS_PER_SECOND or _is_locally_regular(spacings / interval)
        is_divisor = is_plausible and _are_near_integers(spacings / interval)
        if is_divisor and (grid := SamplingGrid.from_times(times, interval)).matches_times(times):
            return grid
    return None


def _are_near_integers(step_counts: Floats) -> bool:
    return _is_off_grid_count_tolerable(abs(step_counts - np.fmax(np.rint(step_counts), 1)) > _MAX_SCHEDULE_JITTER)


def _is_locally_regular(step_counts: Floats) -> bool:
    """Return whether most spacings repeat the previous one, as they do on both sides of a change of interval."""
    return bool(np.count_nonzero(abs(np.diff(step_counts)) < _MAX_SCHEDULE_JITTER) > 0.7 * len(step_counts))


def _fit_first_candidate(times: Floats, spacings: Floats, is_datetime: bool) -> SamplingGrid | None:
    for candidate in _list_candidate_intervals(spacings, is_datetime):
        for interval in _refine_interval(candidate, spacings, is_datetime):
            if (grid := SamplingGrid.from_times(times, interval)).matches_times(times):
                return grid
        mean_interval = _estimate_mean_interval(candidate, spacings)
        if drifting_grid := _fit_drifting_grid(times, _round_interval(mean_interval, is_datetime)):
            return drifting_grid
    return None


def _list_candidate_intervals(spacings: Floats, is_datetime: bool) -> list[float]:
    """Return the 50%, 25% and 10% quantiles of `spacings`, then their greatest common divisor if it is large enough.

    A quantile that divides every spacing comes first, unless the spacings are months, whose lengths vary.
    """
    candidates = [compute_lower_quantile(spacings, fraction) for fraction in (0.5, 0.25, 0.1)]
    if (spacings % 1 == 0).all() and spacings.max() < 2**62:
        divisor = float(np.gcd.reduce(spacings.astype(np.int64)))
        # Irregular timestamps are also whole seconds or minutes apart, so such a divisor needs a higher density.
        min_density = 1 / 3 if is_datetime and divisor <= 60 * MICROSECONDS_PER_SECOND else _MIN_DENSITY
        if divisor >= min_density * spacings.mean():
            candidates.append(divisor)
    exact_divisors = [candidate for candidate in candidates[:3] if not (spacings % candidate).any()]
    is_monthly = is_datetime and candidates[2] > 27 * MICROSECONDS_PER_DAY
    return list(dict.fromkeys(candidates if is_monthly else exact_divisors + candidates))


def _refine_interval(candidate: float, spacings: Floats, is_datetime: bool) -> Iterator[float]:
    """Yield the intervals near `candidate` in order of priority: months, itself, the rounded mean, the mean.

    Months are skipped if every spacing is a multiple of a `candidate` of 30 days or of whole weeks.
    """
    month_count = round(candidate / MICROSECONDS_PER_MONTH) if is_datetime else 0
    is_near_months = month_count and abs(candidate - month_count * MICROSECONDS_PER_MONTH) < 3.5 * MICROSECONDS_PER_DAY
    is_whole_weeks = candidate % (7 * MICROSECONDS_PER_DAY) == 0 and len(spacings) > 2
    is_day_count = is_whole_weeks or candidate in (28 * MICROSECONDS_PER_DAY, 30 * MICROSECONDS_PER_DAY)
    if is_near_months and (not is_day_count or (spacings % candidate).any()):
        yield month_count * MICROSECONDS_PER_MONTH
    if (exact_fraction := np.mean(spacings % candidate == 0)) > 0.7:
        yield candidate
    if exact_fraction > 1 - _MAX_OFF_GRID_FRACTION and _is_locally_regular(spacings / candidate):
        return  # A restart has shifted the phase. A slightly different interval would only hide that.
    mean_interval = _estimate_mean_interval(candidate, spacings)
    yield _round_interval(mean_interval, is_datetime)
    yield mean_interval


def _estimate_mean_interval(candidate: float, spacings: Floats) -> float:
    """Return sum(spacings) / sum(step counts) over the spacings of 1 to 3 steps. Jitter cancels in consecutive ones."""
    step_counts = np.rint(spacings / candidate)
    is_short = (step_counts >= 1) & (step_counts <= 3)
    return float(spacings[is_short].sum() / step_counts[is_short].sum()) if is_short.any() else candidate


def _round_interval(interval: float, is_datetime: bool) -> float:
    """Round `interval` to the coarsest time unit, or else to 1 or 2 significant digits, that changes it by under 2%."""
    units = _ROUND_INTERVAL_UNITS if is_datetime else ()
    candidates: list[float] = [round(interval / unit) * unit for unit in units]
    candidates += [float(f"{interval:.{digits}g}") for digits in (1, 2)]
    return next((float(candidate) for candidate in candidates if abs(candidate / interval - 1) < 0.02), interval)


def _fit_drifting_grid(times: Floats, interval: float) -> SamplingGrid | None:
    """Return a grid anchored at every time, or None if the times are not locally regular.

    The spacings must be near multiples of `interval`, and over 60% of them must be one `interval`, unless the
    sampling interval changes.
    """
    spacings = np.diff(times) / interval
    step_counts = np.rint(spacings)
    # After a gap of more than 3 steps, a logger may restart at any phase.
    off_grid_mask = (abs(spacings - step_counts) > MAX_JITTER * 2 / 3) & (step_counts <= 3) | (step_counts == 0)
    is_dense = np.minimum(step_counts, _MAX_COUNTED_GAP).mean() * _MIN_DENSITY <= 1
    is_regular = np.mean(step_counts == 1) > 0.6 or (is_dense and _is_locally_regular(spacings))
    if not _is_off_grid_count_tolerable(off_grid_mask) or not is_regular:
        return None
    steps, first_indices = np.unique(np.r_[0, np.cumsum(step_counts)], return_index=True)
    return SamplingGrid(interval, times[first_indices], steps)
