"""Steps that have no row in any cycle, such as nights and weekends, and the grid without them."""

import numpy as np

from tscomplete_cli.durations import SECONDS_PER_DAY, SECONDS_PER_WEEK, SECONDS_PER_YEAR
from tscomplete_cli.panel import Grid, Ints, Mask

_SIGNIFICANCE_LEVEL = 0.01
"""The maximum probability that randomly absent rows leave some phase empty. A judgement."""
_MIN_ADJACENT_FRACTION = 0.25
"""Of the steps with a row, those that precede another. Below it, a `--step` is finer than the rows. A judgement."""


def infer_business_calendar(
    observed_mask: Mask, local_steps: Ints, seconds: float | None, first_step: int, *, is_step_given: bool
) -> tuple[Mask, Grid]:
    """Return which steps are open, and their grid.

    `local_steps` counts steps of `seconds` in local time from 0, and `first_step` is the absolute index of step 0.
    If a given step is finer than the rows, as for a log of changes, every step is open.
    """
    if seconds is None:
        return np.ones(len(observed_mask), bool), Grid(local_steps, origin=first_step)
    day, week, year = (length / seconds for length in (SECONDS_PER_DAY, SECONDS_PER_WEEK, SECONDS_PER_YEAR))
    is_open = np.ones(1, bool)
    open_fractions = []
    adjacent_fraction = np.count_nonzero(observed_mask[1:] & observed_mask[:-1]) / np.count_nonzero(observed_mask)
    can_close = not is_step_given or adjacent_fraction >= _MIN_ADJACENT_FRACTION
    for period in (day, week, year if week < 1 else 0):
        if can_close and period > 1.5 and abs(period - round(period)) < 1e-6 and period < len(observed_mask):
            is_open = _find_open_phases(observed_mask, local_steps, np.resize(is_open, round(period)))
        open_fractions.append(float(is_open.mean()))
    open_mask = is_open[local_steps % len(is_open)]
    # The open steps are counted up to each kept step, and up to the last step before absolute step 0.
    cycles, phases = np.divmod(np.r_[local_steps[open_mask], -first_step - 1], len(is_open))
    open_counts = cycles * is_open.sum() + np.cumsum(is_open)[phases]
    origin = int(open_counts[0] - open_counts[-1]) - 1
    hours_fraction, total_fraction = open_fractions[0], open_fractions[-1]
    lengths = [round(length, 9) for length in (day * hours_fraction, week * total_fraction, year * total_fraction)]
    if lengths[0] > 1 and abs((open_days := total_fraction / hours_fraction * 7) - round(open_days)) > 1e-6:
        lengths = lengths[1:]  # With a half day in the week, a day is not a period in steps.
    periods = tuple(length for length in lengths if length > 1)
    open_steps, days_fraction = open_counts[:-1] - open_counts[0], total_fraction / hours_fraction
    return open_mask, Grid(open_steps, periods, seconds, hours_fraction, days_fraction, origin)


def _find_open_phases(observed_mask: Mask, local_steps: Ints, is_open: Mask) -> Mask:
    """Close each run of phases that never has a row, unless chance or an outage explains it."""
    period = len(is_open)
    step_counts = np.bincount(local_steps % period, minlength=period)
    row_counts = np.bincount(local_steps % period, observed_mask, period)
    phases = np.flatnonzero(is_open & (step_counts > 0))
    phases = np.roll(phases, -int(np.argmax(row_counts[phases] > 0)))
    step_counts, row_counts = step_counts[phases], row_counts[phases]
    starts, ends = np.flatnonzero(np.diff(row_counts == 0, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return is_open
    # An open phase has one row by definition, so only its other rows estimate the probability of absence.
    trials, successes = (step_counts[row_counts > 0] - 1).sum(), (row_counts[row_counts > 0] - 1).sum()
    absence_rate = 1 - (successes + 0.5) / (trials + 1)
    cycle_counts = np.minimum(step_counts[starts], step_counts[ends - 1])
    # Adjacent rows tend to be absent together, so a run counts as at most 3 independent phases.
    is_significant = len(phases) * absence_rate ** (cycle_counts * np.minimum(ends - starts, 3)) < _SIGNIFICANCE_LEVEL
    # Outages that happen to overlap in phase do not also begin and end together.
    is_mostly_present = row_counts / step_counts > 0.5
    has_sharp_edges = is_mostly_present[starts - 1] & is_mostly_present[ends % len(phases)]
    is_closed = is_significant & (cycle_counts >= 2) & (has_sharp_edges | (cycle_counts >= 4))
    edges = np.zeros(len(phases) + 1, int)
    edges[starts[is_closed]], edges[ends[is_closed]] = 1, -1
    is_open = is_open.copy()
    is_open[phases[np.cumsum(edges)[:-1] > 0]] = False
    return is_open
