"""The `complete` pipeline: reads a table, selects its gaps and computes their fills."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model.imputation import ImputationResult, impute_panel
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.pipeline.fill_log import build_fill_log, restore_unselected_fills, select_reusable_fills
from tscomplete_cli.pipeline.fill_selection import FillSelection, select_fills
from tscomplete_cli.pipeline.model_setup import build_imputation_config
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.postprocessing import postprocess_prediction
from tscomplete_cli.pipeline.screening import Screening, screen_table
from tscomplete_cli.quality.cell_status import BAD, select_cells
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.writers.number_formatting import NumberFormat, infer_number_format
from tscomplete_cli.tables.writers.precision import TablePrecision
from tscomplete_cli.tables.writers.table_writer import check_output_format

IN_MEMORY = "arrow"
"""The output format of a table that is returned or scored, and not written."""


@dataclass(frozen=True)
class CompletionResult:
    options: CompletionOptions
    table: Table
    """Its panel has NaN in the cells of `screening.replace_mask`."""
    screening: Screening
    selection: FillSelection
    """Its `fill_mask` marks the cells that were filled."""
    imputation: ImputationResult
    """Its `values` are postprocessed for writing, with NaN in the cells that stay unfilled."""
    number_format: NumberFormat
    output_format: str | None
    """None means the format of the input."""
    reused_count: int
    """The number of fills that are reused from the previous run."""
    stage_seconds: dict[str, float]

    @cached_property
    def fill_counts(self) -> Ints:
        """The number of fills in each series."""
        return count_by_series(self.selection.fill_mask)

    @cached_property
    def replaced_counts(self) -> dict[str, Ints]:
        """For each reason that has any, the number of replaced observations in each series."""
        if self.screening.replace_mask is None:
            return {}
        status, fill_mask = self.screening.status, self.selection.fill_mask
        counts = {code.reason: count_by_series(select_cells(status, code) & fill_mask) for code in BAD}
        return {reason: series_counts for reason, series_counts in counts.items() if series_counts.any()}

    @cached_property
    def fill_log(self) -> pa.Table:
        level = self.options.output_options.level
        log = build_fill_log(self.table, self.screening, self.selection, self.imputation, level)
        return log.to_arrow(self.table.locator)


def complete_table(
    read: Callable[..., Table],
    options: CompletionOptions,
    progress: Callable[[float], None] | None = None,
    *,
    intervals: bool = False,
    output_format: str | None = IN_MEMORY,
    screening: Screening | None = None,
) -> CompletionResult:
    """Fill the table that `read(keep=...)` returns.

    `intervals` computes intervals even if no option needs them. A given `screening` replaces that of the table.
    """
    start_time, output_options = perf_counter(), options.output_options
    table = read(keep=options.selection_options.keep)
    if output_format != IN_MEMORY:
        check_output_format(table, output_format)
    level = output_options.level if intervals or options.needs_intervals else None
    config = build_imputation_config(table, options.model_options, level=level)
    number_format = infer_number_format(table, output_options.decimals)
    screening = screening or screen_table(table, options, config)
    if screening.replace_mask is not None:
        table = table.mask_observations(screening.replace_mask)
    selection = select_fills(table, screening, options)
    seconds = {"read": perf_counter() - start_time}

    imputation = impute_panel(table.panel.values, table.panel.grid, config, progress, screening.find_excluded_cells())
    selection = _exclude_unfilled_cells(imputation, table, selection)
    is_reused = postprocess_prediction(
        imputation,
        table.panel,
        _find_output_cells(table, selection, imputation, denoise=config.denoise),
        select_reusable_fills(table, selection.fill_mask, output_options.level),
        TablePrecision(table, number_format),
        through_text=output_format not in (None, "parquet", IN_MEMORY),
        cell_limits=screening.censoring_limits,
    )
    restore_unselected_fills(imputation.values, table, selection.series_mask)
    reused_count = int(is_reused.sum())
    return CompletionResult(
        options,
        table,
        screening,
        selection,
        imputation,
        number_format,
        output_format,
        reused_count,
        seconds | imputation.stage_seconds,
    )


def _exclude_unfilled_cells(imputation: ImputationResult, table: Table, selection: FillSelection) -> FillSelection:
    """Return `selection` without the gaps across a counter reset. Any other non-finite fill is an error."""
    unfilled_mask = selection.fill_mask & ~np.isfinite(imputation.values)
    if (failed_mask := unfilled_mask.any(axis=1) & ~imputation.constraints.find_resetting_counters()).any():
        raise InputError(
            f"the fit of '{table.panel.names[failed_mask.argmax()]}' overflowed; "
            "rescale its observations, or omit it with --exclude"
        )
    return selection.exclude_cells(unfilled_mask, "meter_reset")


def _find_output_cells(table: Table, selection: FillSelection, imputation: ImputationResult, *, denoise: bool) -> Mask:
    """Return the cells whose written value is not an observation as it was read."""
    observations = table.panel.values
    averaged_mask = table.find_averaged_cells()
    mask = selection.fill_mask if averaged_mask is None else selection.fill_mask | averaged_mask
    if denoise:
        is_replaced = ~np.isnan(observations) & np.isfinite(imputation.values) & (imputation.values != observations)
        mask = mask | is_replaced & selection.series_mask[:, None]
    return mask
