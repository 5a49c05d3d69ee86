"""The constraints of a whole panel, applied to the model's input and enforced on its output."""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model.constraints.circular import CircularVariable
from tscomplete_cli.model.constraints.cumulative import CumulativeCounter
from tscomplete_cli.model.constraints.value_constraint import ValueConstraint
from tscomplete_cli.panel import Floats, Ints, Mask


@dataclass(frozen=True)
class PanelConstraints:
    """In every method `values` is the untransformed panel, and `fitted` is the prediction for `transform(values)`."""

    lower_bounds: Floats
    upper_bounds: Floats
    """Shape (series_count,), infinite where there is no bound. They are enforced last."""
    by_series: frozendict[int, tuple[ValueConstraint, ...]]
    """The other constraints of the series that have any, in the order in which they are enforced."""
    is_mostly_monotonic: Mask
    """Whether each series is a counter, or seldom changes in one of the two directions."""

    def select_series(self, series: Ints, keep_mask: Mask, local_steps: Ints) -> PanelConstraints:
        """Return the constraints for `series` on `local_steps`, with only the bounds where `keep_mask` is false."""
        by_series = frozendict(
            (row, tuple(constraint.move_to_steps(local_steps) for constraint in self.by_series[index]))
            for row, index in enumerate(series.tolist())
            if keep_mask[row] and index in self.by_series
        )
        bounds = self.lower_bounds[series], self.upper_bounds[series]
        return PanelConstraints(*bounds, by_series, self.is_mostly_monotonic[series])

    def transform(self, values: Floats) -> Floats:
        """Return the model's input, which is `values` itself if no constraint transforms its series."""
        result = values
        for series, (constraint, *_) in self.by_series.items():
            if (transformed := constraint.transform(row := values[series])) is not row:
                result = values.copy() if result is values else result
                result[series] = transformed
        return result

    def constrain_values(self, fitted: Floats, values: Floats) -> Floats:
        """Convert `fitted` to constrained data units, in place. A gap across a counter's reset becomes NaN."""
        for series, constraints in self.by_series.items():
            for constraint in constraints:
                fitted[series] = constraint.constrain_values(fitted[series], values[series])
        return np.clip(fitted, self.lower_bounds[:, None], self.upper_bounds[:, None], out=fitted)

    def constrain_intervals(self, fitted: Floats, lower: Floats, upper: Floats, values: Floats) -> None:
        """Convert `lower` and `upper` in place, so that they contain the constrained `fitted`, which is not changed."""
        for series, constraints in self.by_series.items():
            row, fills = values[series], fitted[series]
            for constraint in constraints:
                low, high = (constraint.constrain_interval_bound(b[series], fills, row) for b in (lower, upper))
                fills = constraint.constrain_values(fills.copy(), row)
                lower[series], upper[series] = np.minimum(low, fills), np.maximum(high, fills)
        for bound in (lower, upper):
            np.clip(bound, self.lower_bounds[:, None], self.upper_bounds[:, None], out=bound)

    def compute_ranges(self, fills: Floats, values: Floats, mask: Mask, block: slice) -> tuple[Floats, Floats]:
        """Return the minimum and maximum permitted value of each cell of `mask`, in row-major order.

        `fills` is the filled panel in data units, and `mask` covers the series in `block`.
        """
        counts = count_by_series(mask)
        low, high = (bounds[block].repeat(counts) for bounds in (self.lower_bounds, self.upper_bounds))
        stops = np.cumsum(counts)
        for index in np.flatnonzero(counts).tolist():
            series, cells = block.start + index, slice(stops[index] - counts[index], stops[index])
            for constraint in self.by_series.get(series, ()):
                series_range = constraint.compute_range(fills[series], values[series])
                for limits, series_limits in zip((low, high), series_range, strict=True):
                    bounded = series_limits[mask[index]].clip(self.lower_bounds[series], self.upper_bounds[series])
                    np.copyto(limits[cells], bounded, where=~np.isnan(bounded))
        return low, high

    def get_circular_periods(self) -> Floats:
        """Return the period of each circular series, and 0 for the others."""
        return np.array([c.period if isinstance(c, CircularVariable) else 0.0 for c in self._list_first_constraints()])

    def find_resetting_counters(self) -> Mask:
        return np.array([isinstance(c, CumulativeCounter) and c.has_resets for c in self._list_first_constraints()])

    def describe_series(self, series: int) -> list[str]:
        """Return the report's text for each constraint and finite bound of `series`."""
        bounds = {"at least": self.lower_bounds[series], "at most": self.upper_bounds[series]}
        descriptions = [constraint.describe_constraint() for constraint in self.by_series.get(series, ())]
        return descriptions + [f"{label} {bound:.12g}" for label, bound in bounds.items() if np.isfinite(bound)]

    def _list_first_constraints(self) -> list[ValueConstraint | None]:
        return [self.by_series.get(series, (None,))[0] for series in range(self.lower_bounds.size)]
