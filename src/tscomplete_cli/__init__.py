"""Fill the gaps in panels of time series.

>>> import numpy as np, tscomplete_cli
>>> tscomplete_cli.complete(np.array([1, 2, np.nan, 4, 5]))
array([1., 2., 3., 4., 5.])
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from tscomplete_cli.api.keywords import Options
from tscomplete_cli.errors import InputError, LimitExceeded, TscompleteError, UsageError
lazy from tscomplete_cli.api.functions import complete_data
lazy from tscomplete_cli.pipeline.report import build_report
lazy from tscomplete_cli.pipeline.strict_json import to_json_value

# NamedTuple evaluates its annotations, which would resolve a lazy import.
if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

__version__ = "0.1.0"
__all__ = [
    "Details",
    "FillWarning",
    "InputError",
    "LimitExceeded",
    "Options",
    "TscompleteError",
    "UsageError",
    "complete",
    "complete_with_details",
]


class Details[Data: (NDArray[Any], pa.Table)](NamedTuple):
    data: Data
    """The result of `complete`."""
    fills: pa.Table
    """Each fill and its interval, as written by --fills."""
    report: dict[str, Any]
    """The report, as written by --report."""


class FillWarning(UserWarning):
    """A warning about the data or the fills, such as a stuck sensor."""


def complete[Data: (NDArray[Any], pa.Table)](data: Data, **options: Unpack[Options]) -> Data:
    """Return a copy of `data` with its gaps filled, as `tscomplete complete` fills them.

    An Arrow table may be wide or long, and keeps its schema. A NumPy array has shape (step_count,) or
    (step_count, series_count), with NaN where a value is missing. Its columns are named 0, 1, 2, …

    Raises UsageError for an invalid option, InputError for unusable data, and LimitExceeded if a series
    exceeds `max_missing` or `max_error`.
    """
    filled: Data = complete_data(data, options, intervals=False)[0]
    return filled


def complete_with_details[Data: (NDArray[Any], pa.Table)](data: Data, **options: Unpack[Options]) -> Details[Data]:
    """Return the result of `complete`, the table of fills with their intervals, and the report."""
    filled, result = complete_data(data, options, intervals=True)
    return Details(filled, result.fill_log, to_json_value(build_report(result)))
