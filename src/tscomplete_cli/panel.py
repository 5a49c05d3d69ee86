"""Series on a regular time grid: all that reading tables and modelling them have in common.

Every two-dimensional array in the package is series × steps, with NaN for a gap.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tscomplete_cli.durations import SECONDS_PER_DAY, SECONDS_PER_WEEK, format_duration, parse_duration
from tscomplete_cli.errors import UsageError

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """The steps of a panel, oldest first, without those that are absent in every cycle."""

    local_step_index: Ints
    """Each step's place on the local clock, so that its phase in a period is `clock % period`.

    It counts 0, 1, 2, … except where daylight saving repeats or skips an hour.
    """
    calendar_periods: tuple[float, ...] = ()
    """The calendar's periods (day, week, year) that are longer than a step, in steps, ascending."""
    step_seconds: float | None = None
    """The length of a step. None where the times are plain numbers, or there are none."""
    open_hours_fraction: float = 1.0
    """The share of an open day that has steps."""
    open_days_fraction: float = 1.0
    """The share of the week's days that have steps."""
    origin: int = 0
    """The absolute index of local step 0: steps since 1970, or since 0 for times that are plain numbers.

    `origin + local_step_index` is the same for the same time in any table with this step and these open hours.
    """

    @classmethod
    def from_step_count(cls, steps: int) -> Grid:
        """Equal steps with no calendar."""
        return cls(np.arange(steps))

    def convert_to_steps(self, length: str | float) -> float:
        """A number of steps or a duration such as "1d", in steps, net of closed hours."""
        amount, unit = parse_duration(length)
        if unit is None:
            return amount
        if self.step_seconds is None:
            raise UsageError(
                f"'{length}' is a duration, but the table has no calendar times; "
                "give a number of steps, or say how its times are written with --time-format"
            )
        seconds = amount * unit
        # Rounded, so that a day of 18 steps is not 17.999999999999996.
        return round(seconds * self._get_open_fraction(seconds) / self.step_seconds, 9)

    def format_steps(self, steps: float) -> str:
        """The inverse of `convert_to_steps`, for people: "1d", or "24 steps" without a calendar."""
        if self.step_seconds is None:
            return f"{steps:g} step{'' if steps == 1 else 's'}"
        for least in (SECONDS_PER_WEEK, SECONDS_PER_DAY, 0):
            seconds = steps * self.step_seconds / self._get_open_fraction(least)
            if round(seconds, 3) >= least:
                break
        return format_duration(seconds)

    def _get_open_fraction(self, seconds: float) -> float:
        """Nights fall out of a day or more, and weekends out of a week or more."""
        hours = self.open_hours_fraction if seconds >= SECONDS_PER_DAY else 1.0
        return hours * (self.open_days_fraction if seconds >= SECONDS_PER_WEEK else 1.0)


@dataclass(frozen=True)
class Panel:
    values: Floats
    """float64, series × steps."""
    names: list[str]
    grid: Grid
