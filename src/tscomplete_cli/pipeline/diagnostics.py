"""The warnings of a run, and the limits that it exceeds."""

from collections.abc import Iterator

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series, find_runs
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.pipeline.complete import CompletionResult
from tscomplete_cli.quality.cell_status import UNSCHEDULED, CellStatus, select_cells

_MAX_LISTED_NAMES = 3
# An edge is long if it exceeds this fraction of the steps, clipped to this range. The values are a judgement.
_LONG_EDGE_FRACTION, _MIN_LONG_EDGE_STEPS, _MAX_LONG_EDGE_STEPS = 0.1, 3, 48
_LONG_GAP_FRACTION = 0.5
"""An interior gap is very long if it exceeds this fraction of its series' observation count. A judgement."""
_BAD_OBSERVATION_WARNINGS = {
    CellStatus.SENTINEL: "a sentinel value repeats",
    CellStatus.OUT_OF_BOUNDS: "a value is outside --bounds",
    CellStatus.STUCK: "a sensor seems stuck",
}


def collect_warnings(result: CompletionResult) -> list[str]:
    messages = (_describe_absent_rows(result), *_describe_long_gaps(result), *_describe_bad_observations(result))
    trend = result.imputation.trend
    return [*result.table.warnings, *(trend.warnings if trend else ()), *filter(None, messages)]


def list_exceeded_limits(result: CompletionResult) -> list[str]:
    """Return a message for each limit that the worst series exceeds."""
    limits, selection, names = result.options.limit_options, result.selection, result.table.panel.names
    exceeded = []
    if limits.max_missing is not None:
        worst_index, fraction = _find_worst_series(_compute_missing_fractions(result), selection.series_mask)
        if fraction > limits.max_missing:
            exceeded.append(
                f"'{names[worst_index]}' lacks {fraction:.1%} of its values, over --max-missing {limits.max_missing:g}"
            )
    if limits.max_error is not None and result.imputation.relative_rmse is not None:
        worst_index, error = _find_worst_series(result.imputation.relative_rmse, result.fill_counts > 0)
        if error > limits.max_error:
            exceeded.append(
                f"the fills of '{names[worst_index]}' have an estimated error of {error:.3g} times its "
                f"standard deviation, over --max-error {limits.max_error:g}"
            )
    return exceeded


def _find_worst_series(scores: Floats, series_mask: Mask) -> tuple[int, float]:
    scores = np.where(series_mask & ~np.isnan(scores), scores, 0)
    return int(scores.argmax()), float(scores.max())


def _compute_missing_fractions(result: CompletionResult) -> Floats:
    """Return the missing fraction of each series' scheduled cells since its first observation, or 1 if it has none."""
    observed_mask = ~np.isnan(result.table.panel.values)
    has_started = np.arange(observed_mask.shape[1]) >= observed_mask.argmax(axis=1)[:, None]
    expected_mask = has_started & ~select_cells(result.screening.status, CellStatus.PADDING, *UNSCHEDULED)
    return np.asarray(count_by_series(expected_mask & ~observed_mask) / np.maximum(count_by_series(expected_mask), 1))


def _describe_absent_rows(result: CompletionResult) -> str | None:
    row_count, unfilled_counts = result.selection.absent_row_count, result.selection.unfilled_counts["absent_row"]
    if result.options.selection_options.add_rows or not (row_count and unfilled_counts.any()):
        return None
    return f"{row_count:,} {'row is' if row_count == 1 else 'rows are'} absent; --add-rows writes them"


def _describe_long_gaps(result: CompletionResult) -> Iterator[str]:
    """Yield a warning each for long edges and long interior gaps that were filled, and for series that have stopped."""
    values, status = result.table.panel.values, result.screening.status
    empty_mask, step_count = np.isnan(values), values.shape[1]
    limit = int(np.clip(step_count * _LONG_EDGE_FRACTION, _MIN_LONG_EDGE_STEPS, _MAX_LONG_EDGE_STEPS))
    # Rows: the filled cells of the longest edge and of the longest interior gap, and the unfilled trailing gap.
    lengths = np.zeros((3, len(values)), int)
    for series, start, stop in _list_long_runs(empty_mask, limit):
        fill_count = np.count_nonzero(result.selection.fill_mask[series, start:stop])
        kind = int(start > 0 and stop < step_count)
        lengths[kind, series] = max(lengths[kind, series], fill_count)
        if start > 0 and stop == step_count and not fill_count and result.selection.series_mask[series]:
            lengths[2, series] = np.count_nonzero(select_cells(status[series, start:], CellStatus.MISSING))
    edge_lengths, interior_lengths, stopped_lengths = lengths
    if (is_long := edge_lengths > limit).any():
        yield (
            f"a long edge, of up to {edge_lengths.max():,} steps, was filled in "
            f"{format_series_names(result, is_long)}; --edges or --max-gap leaves it empty"
        )
    interior_limits = np.maximum(_LONG_GAP_FRACTION * count_by_series(~empty_mask), _MAX_LONG_EDGE_STEPS)
    if (is_long := interior_lengths > interior_limits).any():
        yield (
            f"a very long gap, of up to {interior_lengths[is_long].max():,} steps, was filled in "
            f"{format_series_names(result, is_long)}; --max-gap leaves it empty"
        )
    if (has_stopped := stopped_lengths > limit).any():
        yield (
            f"{format_series_names(result, has_stopped)} stopped reporting, "
            f"and missed up to {stopped_lengths.max():,} observations since"
        )


def _list_long_runs(mask: Mask, limit: int) -> list[list[int]]:
    """Return the series, start and stop of each run of over `limit` true cells."""
    series, starts, lengths = find_runs(mask)
    runs: list[list[int]] = np.column_stack((series, starts, starts + lengths))[lengths > limit].tolist()
    return runs


def _describe_bad_observations(result: CompletionResult) -> Iterator[str]:
    """Yield a warning for each kind of bad observation that stays in the table, with the first of them."""
    screening = result.screening
    for code, description in _BAD_OBSERVATION_WARNINGS.items():
        mask = select_cells(screening.status, code) & ~result.selection.fill_mask
        if not (counts := count_by_series(mask)).any():
            continue
        series = np.flatnonzero(counts)[:1]
        step = mask[series].argmax(axis=1)
        value, (time,) = screening.observations[series, step][0], result.table.format_cell_times(series, step)
        is_requested = code.reason in result.options.selection_options.replaced_reasons
        advice = "their cells are not filled" if is_requested else f"to replace them, give --replace {code.reason}"
        yield (
            f"{description} in {format_series_names(result, counts > 0)}: the fit ignores {counts.sum():,} "
            f"observation{'s' * int(counts.sum() > 1)}, the first {value:.12g} at {time}; {advice}"
        )


def format_series_names(result: CompletionResult, series_mask: Mask) -> str:
    """Return the first few quoted names of the series in `series_mask`, and the count of the rest."""
    series = np.flatnonzero(series_mask)
    listed_names = ", ".join(f"'{result.table.panel.names[index]}'" for index in series[:_MAX_LISTED_NAMES])
    omitted_count = len(series) - _MAX_LISTED_NAMES
    return f"{listed_names} and {omitted_count:,} more" if omitted_count > 0 else listed_names
