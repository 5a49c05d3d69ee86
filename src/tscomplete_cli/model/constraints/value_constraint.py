"""The interface of a constraint on one series."""

from abc import ABC, abstractmethod

import numpy as np

from tscomplete_cli.panel import Floats, Ints


class ValueConstraint(ABC):
    """Arrays have shape (step_count,). `row` is the series, with NaN where missing and at least one observation.

    `fitted` is the model's prediction for `transform(row)`.
    """

    @abstractmethod
    def describe_constraint(self) -> str:
        """Return the text for reports."""

    @abstractmethod
    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        """Return `fitted` in data units with the constraint enforced. `fitted` may be overwritten."""

    def transform(self, row: Floats) -> Floats:
        """Return the model's input. A constraint that does not return `row` itself is its series' only one."""
        return row

    def constrain_interval_bound(self, bound: Floats, fitted: Floats, row: Floats) -> Floats:
        """Apply the constraint to one `bound` of the prediction interval around `fitted`."""
        return self.constrain_values(bound, row)

    def compute_range(self, fills: Floats, row: Floats) -> tuple[Floats, Floats]:
        """Return each step's lower and upper limit, or NaN for none, given `fills` in data units.

        By default a step is limited only where `constrain_values` sets it regardless of the prediction.
        """
        fixed_values = self.constrain_values(np.full_like(row, np.nan), row)
        return fixed_values, fixed_values

    def move_to_steps(self, local_steps: Ints) -> ValueConstraint:
        """Return the constraint for a `row` on `local_steps`, which are relative to the fitted grid's origin."""
        return self
