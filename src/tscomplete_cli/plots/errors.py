"""The figure of `evaluate`: error and interval coverage by gap length."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from tscomplete_cli.plots.style import ACCENT_COLOR, FIGURE_WIDTH, MUTED_COLOR, PRIMARY_COLOR, use_plot_style

_LINE_STYLES = ((ACCENT_COLOR, "o-"), (PRIMARY_COLOR, "s--"), (MUTED_COLOR, "^--"), (PRIMARY_COLOR, "x:"))


@use_plot_style()
def draw_errors(
    length_labels: Sequence[str],
    rmse_by_method: Mapping[str, Sequence[float]],
    coverage: Sequence[float],
    confidence_level: float,
) -> Figure:
    """Plot the RMSE of four methods, tscomplete first, above the coverage of its intervals.

    Every sequence has one value per gap length class in `length_labels`.
    """
    figure = Figure(figsize=(FIGURE_WIDTH, 5.5))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    for (method, rmse), (color, style) in zip(rmse_by_method.items(), _LINE_STYLES, strict=True):
        top.plot(length_labels, rmse, style, color=color, label=method, clip_on=False)
    top.set(title="RMSE, in units of each series' standard deviation", ylim=0)
    top.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(_LINE_STYLES), borderaxespad=0)
    bottom.axhline(confidence_level, color=MUTED_COLOR, lw=1)
    bottom.plot(length_labels, coverage, "o-", color=ACCENT_COLOR, clip_on=False)
    bottom.set(
        title=f"Fraction of true values inside the {100 * confidence_level:g}% intervals",
        xlabel="length of the gap, in steps",
        ylim=(max(min(*coverage, confidence_level) - 0.1, 0), 1),
    )
    return figure
