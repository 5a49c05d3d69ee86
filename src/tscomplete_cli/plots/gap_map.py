"""The figure of `inspect`: a heat map of the missing values."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.plots.style import ACCENT_COLOR, FIGURE_WIDTH, PRIMARY_COLOR, format_series_labels, use_plot_style

# These limits are judgements.
MAX_HEAT_MAP_SHAPE = (600, 800)  # The maximum rows and columns of the heat map, about its size in pixels.
_MAX_LABELS = 40
_MIN_INTENSITY = 0.25  # Of a bin with any missing cell, so that a single one is visible.
_COLORMAP = LinearSegmentedColormap.from_list("gaps", ["#eef1f3", ACCENT_COLOR])


@use_plot_style()
def draw_gap_map(
    names: list[str], timestamps: NDArray[Any], missing_fractions: Floats, series_starts: Ints, step_starts: Ints
) -> Figure:
    """Plot the missing fraction by series and time, above its mean over all series.

    `missing_fractions` is the binned panel, shape (len(series_starts), len(step_starts)). Those two
    arrays hold the first series index and the first step index of each bin. `timestamps` has shape
    (step_count,), or one row per series; a bin then lies at the times of its first series.
    """
    is_datetime = timestamps.dtype.kind == "M"
    x = np.asarray(date2num(timestamps) if is_datetime else timestamps, dtype=float)  # type: ignore[no-untyped-call]
    x = x[series_starts] if x.ndim > 1 else x[None]
    spacings = np.diff(x)
    step = np.median(spacings[spacings > 0]) if spacings.any() else 1
    x_edges = np.c_[x[:, step_starts], x[:, -1] + step] - step / 2
    y_edges = np.append(series_starts, len(names)) - 0.5

    height = np.clip(0.25 * len(names), 1.2, 7)
    figure = Figure(figsize=(FIGURE_WIDTH, height + 2))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(height, 1))
    intensity = _MIN_INTENSITY * (missing_fractions > 0) + (1 - _MIN_INTENSITY) * missing_fractions
    for edges, bins in zip(x_edges, np.split(np.arange(len(intensity)), len(x_edges)), strict=True):
        bin_edges = y_edges[bins[0] : bins[-1] + 2]
        top.pcolormesh(edges, bin_edges, intensity[bins], cmap=_COLORMAP, vmin=0, vmax=1, rasterized=True)
    ticks = range(0, len(names), math.ceil(len(names) / _MAX_LABELS))
    top.set_yticks(ticks, format_series_labels([names[index] for index in ticks]))
    top.invert_yaxis()
    top.set_title(f"Gaps, in orange: {len(names):,} series over {x.shape[1]:,} steps")

    mean_fractions, mean_edges = _average_over_series(missing_fractions, x_edges, np.diff(y_edges))
    bottom.stairs(mean_fractions, mean_edges, fill=True, color=PRIMARY_COLOR)
    bottom.set(title="Fraction of the series missing", ylim=(0, mean_fractions.max() or 1))
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    if is_datetime:
        bottom.xaxis_date()
    return figure


def _average_over_series(missing_fractions: Floats, x_edges: Floats, series_counts: Floats) -> tuple[Floats, Floats]:
    """Return the mean missing fraction of the series that exist in each time bin, and the edges of those bins."""
    if len(x_edges) == 1:
        return np.average(missing_fractions, axis=0, weights=series_counts), x_edges[0]
    centers, weights = (x_edges[:, 1:] + x_edges[:, :-1]) / 2, np.diff(x_edges) * series_counts[:, None]
    totals, edges = np.histogram(centers, MAX_HEAT_MAP_SHAPE[1], weights=weights)
    missing_totals = np.histogram(centers, edges, weights=weights * missing_fractions)[0]
    return missing_totals / np.where(totals > 0, totals, 1), edges
