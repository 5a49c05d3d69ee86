"""The `select-rank` pipeline: fits the trend as `complete` does, and reports the rank selection criterion."""

from pathlib import Path
from typing import Any

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS
from tscomplete_cli.model.imputation import select_trend
from tscomplete_cli.pipeline.model_setup import build_imputation_config
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.output_validation import open_command_outputs, stage_figure
from tscomplete_cli.pipeline.screening import screen_table
from tscomplete_cli.tables.reader import read_table
lazy from tscomplete_cli.plots.criterion import draw_criterion


def select_rank(source: Path | None, options: CompletionOptions) -> dict[str, Any]:
    with open_command_outputs(options, source) as outputs:
        table = read_table(source, options.read_options)
        grid = table.panel.grid
        if not (np.isfinite(table.panel.values).sum(axis=1) >= MIN_OBSERVATIONS).any():
            raise InputError(f"no series has {MIN_OBSERVATIONS} observations, so no rank can be selected")
        config = build_imputation_config(table, options.model_options)
        excluded_mask = screen_table(table, options, config).find_excluded_cells()
        trend = select_trend(table.panel.values, grid, config, excluded_mask)
        if path := options.output_options.plot:
            stage_figure(draw_criterion(trend.criterion, trend.rank), path, outputs)
        outputs.commit()
    return trend.build_report() | {
        "period_lengths": [grid.format_steps(period) for period in trend.periods],
        "warnings": [*table.warnings, *trend.warnings],
    }
