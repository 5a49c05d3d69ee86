"""Runs the `complete` pipeline on a NumPy array or an Arrow table."""

import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tscomplete_cli import FillWarning
from tscomplete_cli.blas import limit_blas_threads
from tscomplete_cli.errors import InputError, TscompleteError, UsageError, escape_unprintable
from tscomplete_cli.options import get_options, to_flag
from tscomplete_cli.pipeline.complete import CompletionResult, complete_table
from tscomplete_cli.pipeline.diagnostics import collect_warnings
from tscomplete_cli.pipeline.options import COMPLETION_OPTION_CLASSES, CompletionOptions
from tscomplete_cli.pipeline.output_validation import check_output_paths, open_outputs
from tscomplete_cli.pipeline.outputs import build_table_changes, enforce_limits, stage_auxiliary_files
from tscomplete_cli.tables.arrays import to_arrow, to_numpy
from tscomplete_cli.tables.reader import read_arrow_table
from tscomplete_cli.tables.writers.arrow_writer import ArrowWriter

KEYWORDS = {name: option for name, option in get_options(*COMPLETION_OPTION_CLASSES).items() if not option.is_cli_only}
_TABLE_ONLY_KEYWORDS = ("time", "id", "time_format", "tz", "step", "add_rows", "flags")
_STEP_COLUMN = "step"
_QUOTED_TEXT_PATTERN = r"""(?<!\w)(?:'.*?'|".*?")(?!\w)"""


def complete_data(data: Any, keywords: Mapping[str, Any], *, intervals: bool) -> tuple[Any, CompletionResult]:
    """Return `data` filled, and the pipeline's result. Errors and warnings name keywords instead of flags."""
    if not isinstance(data, np.ndarray | pa.Table):
        raise TypeError(
            f"data must be a NumPy array or an Arrow table, got {type(data).__name__}; "
            "pyarrow.table(frame) converts a data frame"
        )
    if unknown_names := sorted(keywords.keys() - KEYWORDS.keys()):
        raise TypeError(f"complete() got an unexpected keyword argument {unknown_names[0]!r}")
    user_texts = list(getattr(data, "column_names", ()))
    try:
        values = {
            name: KEYWORDS[name].parse_value(name, value) for name, value in keywords.items() if value is not None
        }
        for value in values.values():
            user_texts += map(str, value if isinstance(value, tuple) else [value])
        filled, result = (_complete_array if isinstance(data, np.ndarray) else _complete_arrow)(data, values, intervals)
    except TscompleteError as error:
        error.args = (_translate_flags(str(error), user_texts),)
        raise
    for message in collect_warnings(result):
        warnings.warn(escape_unprintable(_translate_flags(message, user_texts)), FillWarning, stacklevel=3)
    return filled, result


def _translate_flags(message: str, user_texts: Iterable[str]) -> str:
    """Replace each flag in `message` with its keyword.

    The caller's text is preserved: `user_texts`, quoted text, and a value that directly follows a flag.
    """
    keyword_by_flag = {to_flag(name): name for name in KEYWORDS}
    literals = sorted((text for text in user_texts if "--" in text and text.strip("-")), key=len, reverse=True)
    flag_pattern = rf"(?<![^\s(])(?P<flag>{'|'.join(keyword_by_flag)})(?![\w-])(?P<value> --\S+|)"
    pattern = "|".join([_QUOTED_TEXT_PATTERN, *map(re.escape, literals), flag_pattern])
    return re.sub(
        pattern, lambda match: keyword_by_flag[match["flag"]] + match["value"] if match["flag"] else match[0], message
    )


def _complete_arrow(table: pa.Table, values: Mapping[str, Any], intervals: bool) -> tuple[Any, CompletionResult]:
    options = CompletionOptions.from_flags(values)
    check_output_paths(options, {})
    with open_outputs(options) as outputs:
        with limit_blas_threads():
            read = partial(read_arrow_table, table, options.read_options)
            result = complete_table(read, options, intervals=intervals)
        enforce_limits(result, outputs)
        filled = ArrowWriter(build_table_changes(result)).build_table()
        stage_auxiliary_files(result, outputs)
        outputs.commit()
    return filled, result


def _complete_array(array: NDArray[Any], values: Mapping[str, Any], intervals: bool) -> tuple[Any, CompletionResult]:
    """Fill `array` as a table with a step column, so that both input types give the same results."""
    for name in filter(values.get, _TABLE_ONLY_KEYWORDS):
        raise UsageError(f"{name} requires an Arrow table; an array has no time or label columns")
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "fiu":
        raise InputError(f"data must be a nonempty real array of 1 or 2 dimensions, got {array.dtype} {array.shape}")
    floats = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    series = np.ma.filled(floats, np.nan).reshape(len(array), -1).T
    table = pa.Table.from_arrays(
        [to_arrow(np.arange(len(array))), *map(to_arrow, series)], [_STEP_COLUMN, *map(str, range(len(series)))]
    )
    table, result = _complete_arrow(table, {**values, "time": _STEP_COLUMN}, intervals)
    columns = [to_numpy(column, np.nan) for column in table.columns[1:]]
    return np.stack(columns, axis=1).reshape(array.shape), result
