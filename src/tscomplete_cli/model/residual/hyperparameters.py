"""The settings that all partitions of a panel share: trend basis, cycle and iteration limits."""

import math
from dataclasses import dataclass, replace

from tscomplete_cli.model.trend.basis import Basis
from tscomplete_cli.model.trend.estimation import Trend
from tscomplete_cli.panel import Grid

# These and the two presets are judgements.
MAX_ACCURATE_CELLS = 2_000_000  # The largest panel for ACCURATE_PRESET, and the target partition size.
MIN_CYCLE_COUNT = 3
_DEFAULT_CYCLE_LENGTH = 12.0
_MIN_WINDOW_LENGTH, _MIN_CYCLES_PER_WINDOW = 60_000, 16


@dataclass(frozen=True)
class IterationLimits:
    """The iteration counts of one run of the base predictors. A round is one EM iteration."""

    warm_up_rounds: int
    """Rounds of the Kronecker model that initialize the spectral model."""
    spectral_rounds: int
    kronecker_rounds: int
    solver_iterations: int
    """Conjugate gradient iterations per round of the spectral model."""

    def adjust_for_sparsity(self, missing_fraction: float) -> IterationLimits:
        """Return more rounds if over half of the cells are missing, where EM converges slowly."""
        factor = 1 + math.log2(max(missing_fraction / (1 - missing_fraction), 1)) / 2
        spectral, kronecker = self.spectral_rounds * factor, self.kronecker_rounds * factor**0.5
        return replace(self, spectral_rounds=round(spectral), kronecker_rounds=round(kronecker))


@dataclass(frozen=True)
class SolverPreset:
    """A trade-off between accuracy and time."""

    fold_count: int
    fold_limits: IterationLimits
    final_limits: IterationLimits
    uses_local_kronecker: bool


ACCURATE_PRESET = SolverPreset(2, IterationLimits(1, 2, 2, 6), IterationLimits(0, 3, 3, 7), True)
FAST_PRESET = SolverPreset(1, IterationLimits(0, 1, 1, 5), IterationLimits(0, 2, 2, 5), False)


@dataclass(frozen=True)
class ResidualConfig:
    """The hyperparameters of the residual model on one time grid."""

    grid: Grid
    basis: Basis
    rank: int
    has_fixed_trend: bool
    """If true, the caller subtracts the trend. Otherwise each run refits it on transformed data."""
    cycle_length: float
    """The period, in steps, by which the Kronecker predictors reshape the time axis."""
    preset: SolverPreset

    @classmethod
    def from_trend(cls, trend: Trend, grid: Grid, series_count: int) -> ResidualConfig:
        is_small = series_count * len(grid.local_step_index) <= MAX_ACCURATE_CELLS
        preset = ACCURATE_PRESET if is_small else FAST_PRESET
        cycle_length = _choose_cycle_length(grid, trend.periods)
        return cls(grid, trend.basis, trend.rank, trend.options.as_published, cycle_length, preset)

    @property
    def periods(self) -> tuple[float, ...]:
        return (*self.basis.periods, self.cycle_length)

    @property
    def min_window_length(self) -> int:
        """The fewest steps to fit the trend on. A nonperiodic basis needs the whole panel."""
        is_periodic = self.basis.periods or self.basis.name == "constant"
        basis_steps = 0 if is_periodic else self.basis.step_count
        return max(_MIN_WINDOW_LENGTH, basis_steps, int(_MIN_CYCLES_PER_WINDOW * max(self.periods)))

    def slice_steps(self, steps: slice) -> ResidualConfig:
        """Return the configuration for the time window `steps`."""
        local_steps = self.grid.local_step_index[steps]
        if local_steps.size == self.grid.local_step_index.size:
            return self
        return replace(self, grid=replace(self.grid, local_step_index=local_steps), basis=self.basis.slice_steps(steps))


def _choose_cycle_length(grid: Grid, periods: tuple[float, ...]) -> float:
    """Return the shortest of `periods`, or a calendar period that divides the longest if shorter.

    A day is preferred to a week because the panel contains more repetitions of it.
    """
    longest = max(periods, default=0)
    divisors = [p for p in (*grid.calendar_periods, longest / 7) if p > 1 and p % 1 == 0 == longest % p]
    length = min([*periods, *divisors[:1]]) if periods else _DEFAULT_CYCLE_LENGTH
    return length if MIN_CYCLE_COUNT * length <= len(grid.local_step_index) else _DEFAULT_CYCLE_LENGTH
