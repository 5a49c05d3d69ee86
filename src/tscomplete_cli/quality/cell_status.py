"""The status of each cell of a panel: whether an empty cell is a gap, and whether an observation is good.

A status array has dtype uint8 and the panel's shape. Every count, reason and warning derives from it.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tscomplete_cli.missing_data.gaps import limit_removed_observations
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.quality.outliers import find_outliers
from tscomplete_cli.quality.sentinels import find_sentinels
from tscomplete_cli.quality.structural_missingness import (
    find_unmarked_cells,
    find_unobserved_phases,
    find_unsampled_cells,
)
from tscomplete_cli.quality.stuck_values import find_stuck_repeats

type StatusArray = NDArray[np.uint8]


class CellStatus(IntEnum):
    OBSERVED = 0
    MISSING = 1
    PADDING = 2
    """A cell of a compacted panel that stands for no cell of the table."""
    UNMARKED = 3
    """Empty, in a series that holds one mark or nothing."""
    UNSAMPLED = 4
    """Between the samples of a series whose sampling interval is longer than the step."""
    UNOBSERVED_PHASE = 5
    """At a time of the day, week or year at which the series is never observed."""
    OUTLIER = 6
    STUCK = 7
    SENTINEL = 8
    OUT_OF_BOUNDS = 9
    INVALID = 10
    CENSORED = 11

    @property
    def reason(self) -> str:
        """The name in --replace and in the `reason` column of --fills."""
        return self.name.lower().replace("_", "-")


UNSCHEDULED = (CellStatus.UNMARKED, CellStatus.UNSAMPLED, CellStatus.UNOBSERVED_PHASE)
"""The empty cells that were never meant to be observed."""
BAD = tuple(status for status in CellStatus if status >= CellStatus.OUTLIER)
EXCLUDED_FROM_FIT = (CellStatus.OUTLIER, CellStatus.SENTINEL, CellStatus.OUT_OF_BOUNDS, CellStatus.INVALID)
"""The model uses a censored observation at its bound, and a stuck run for the gaps inside it."""


def select_cells(status: StatusArray, *statuses: CellStatus) -> Mask:
    """Return the mask of the cells that have any of `statuses`."""
    mask = np.zeros(status.shape, bool)
    for code in statuses:
        mask |= status == code.value
    return mask


def mark_observations(status: StatusArray, mask: Mask, code: CellStatus) -> None:
    """Set `code` in the cells of `mask` that are still OBSERVED, so that an earlier reason takes precedence."""
    if mask.any():
        status[mask & select_cells(status, CellStatus.OBSERVED)] = code


def detect_bad_observations(status: StatusArray, values: Floats, exempt_mask: Mask) -> None:
    """Mark the sentinels, outliers and stuck values among the OBSERVED cells outside `exempt_mask`.

    Each detector sees only the observations that have no status yet, since a sentinel hides a smaller outlier.
    """
    detectors = (
        (CellStatus.SENTINEL, find_sentinels),
        (CellStatus.OUTLIER, find_outliers),
        (CellStatus.STUCK, find_stuck_repeats),
    )
    for code, find_cells in detectors:
        bad_mask = status >= min(BAD).value
        if (mask := find_cells(np.where(bad_mask, np.nan, values) if bad_mask.any() else values)).any():
            observed_mask = select_cells(status, CellStatus.OBSERVED)
            status[limit_removed_observations(mask & ~exempt_mask, observed_mask)] = code


def find_unscheduled_cells(
    values: Floats, absent_mask: Mask, grid: Grid, month_indices: Ints | None
) -> Iterator[tuple[CellStatus, int, Mask]]:
    """Yield a status of UNSCHEDULED, a series and its steps. See `find_unsampled_cells` for the parameters."""
    observed_mask = ~np.isnan(values)
    if observed_mask.all():
        return iter(())

    def attach_status(code: CellStatus, found: Iterable[tuple[int, Mask]]) -> Iterator[tuple[CellStatus, int, Mask]]:
        return ((code, series, mask) for series, mask in found)

    return chain(
        attach_status(CellStatus.UNSAMPLED, find_unsampled_cells(observed_mask, absent_mask, grid, month_indices)),
        attach_status(CellStatus.UNMARKED, find_unmarked_cells(values)),
        attach_status(CellStatus.UNOBSERVED_PHASE, find_unobserved_phases(observed_mask, grid)),
    )
