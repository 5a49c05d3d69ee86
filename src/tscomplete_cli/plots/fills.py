"""The figure of `complete`: observations, fills and prediction intervals."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.plots.style import ACCENT_COLOR, FIGURE_WIDTH, PRIMARY_COLOR, format_series_labels, use_plot_style

# Judgements: beyond these limits, individual fills are not legible.
_MAX_SERIES = 6
_MAX_STEPS = 600
_MAX_JUMP_STEPS = 10 * _MAX_STEPS


@use_plot_style()
def draw_fills(
    names: list[str],
    timestamps: NDArray[Any],
    observations: Floats,
    values: Floats,
    lower: Floats | None,
    upper: Floats | None,
    originals: Floats | None = None,
) -> Figure:
    """Plot the series that have the most fills, each in its own time window.

    The arrays have shape (series_count, step_count), or (step_count,) for shared `timestamps`. A fill is
    a cell that is NaN in `observations` but not in `values`; `lower` and `upper` are its interval. It is a
    replacement if `originals` has a value there.
    """
    fill_mask = np.isnan(observations) & ~np.isnan(values)
    counts = np.count_nonzero(fill_mask, axis=1)
    most_filled = np.argsort(-counts, kind="stable")[:_MAX_SERIES]
    if counts.any():
        has_fills = counts[most_filled] > 0
        most_filled = most_filled[has_fills]
    selected = np.sort(most_filled)
    figure = Figure(figsize=(FIGURE_WIDTH, 1 + 1.6 * selected.size))
    subplots = figure.subplots(selected.size, squeeze=False)[:, 0]
    labels = format_series_labels([names[index] for index in selected])
    for axes, index, label in zip(subplots, selected, labels, strict=True):
        times = np.broadcast_to(timestamps, values.shape)[index]
        window = _select_window(fill_mask[index], ~np.isnan(observations[index]))
        cells = index, _select_session(window, times, fill_mask[index])
        interval = None if lower is None or upper is None else (lower[cells], upper[cells])
        _draw_series(axes, times[cells[1]], observations[cells], values[cells], interval)
        if originals is not None:
            _draw_replaced(axes, times[cells[1]], np.where(fill_mask[cells], originals[cells], np.nan))
        axes.set_title(f"{label}: {counts[index]:,} filled")
    title = f"{counts.sum():,} fills in {np.count_nonzero(counts):,} of {len(names):,} series"
    if np.count_nonzero(counts) > selected.size:
        title += f"; the {selected.size} with the most"
    if values.shape[1] > _MAX_STEPS:
        title += f"; {_MAX_STEPS} of {values.shape[1]:,} steps"
    figure.suptitle(title, x=0.01, ha="left")
    handles = {
        label: handle for axes in subplots for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=len(handles))
    return figure


def _select_window(fill_mask: Mask, observed_mask: Mask) -> slice:
    """Return the window that maximizes fill_count × observation_count².

    The maximum is at one third filled, which leaves enough observations to compare the fills with.
    """
    width = min(_MAX_STEPS, fill_mask.size)
    fills, observations = (np.cumsum(np.append(0, mask)) for mask in (fill_mask, observed_mask))
    scores = (fills[width:] - fills[:-width]) * (observations[width:] - observations[:-width]) ** 2
    start = int(scores.argmax())
    return slice(start, start + width)


def _select_session(window: slice, times: NDArray[Any], fill_mask: Mask) -> slice:
    """Split `window` where `times` jump over an omitted period, and return the part with the most fills."""
    spacings = np.diff(times[window]).astype(float)
    if not spacings.any():
        return window
    jumps = window.start + 1 + np.flatnonzero(spacings > _MAX_JUMP_STEPS * np.median(spacings[spacings > 0]))
    sessions = starmap(slice, pairwise([window.start, *jumps.tolist(), window.stop]))
    return max(sessions, key=lambda session: np.count_nonzero(fill_mask[session]))


def _draw_replaced(axes: Axes, x: NDArray[Any], originals: Floats) -> None:
    """Mark the replaced observations. One that is off the scale is drawn at the border, to keep the fills legible."""
    if not np.isnan(originals).all():
        low, high = axes.set_ylim(axes.get_ylim())
        axes.plot(x, originals.clip(low, high), "x", color="dimgray", ms=4, clip_on=False, label="replaced")


def _draw_series(
    axes: Axes, x: NDArray[Any], observations: Floats, values: Floats, interval: tuple[Floats, Floats] | None
) -> None:
    observed_mask = ~np.isnan(observations)
    fill_mask = ~observed_mask & ~np.isnan(values)
    # The line and the interval extend to the adjacent observations, so a single fill is visible.
    line_mask = fill_mask | np.append(fill_mask[1:], False) | np.append(False, fill_mask[:-1])
    line = np.where(line_mask, np.where(observed_mask, observations, values), np.nan)
    axes.plot(x, observations, ".-", color=PRIMARY_COLOR, lw=0.8, ms=2, label="observation", zorder=3)
    axes.plot(x, line, ".-", color=ACCENT_COLOR, lw=0.9, ms=3, markevery=list(fill_mask), label="fill")
    if interval is not None:
        lower, upper = (np.where(fill_mask, bound, line) for bound in interval)
        axes.fill_between(x, lower, upper, color=ACCENT_COLOR, alpha=0.22, lw=0, label="interval")
    axes.margins(x=0.01)
