"""The figure of `select-rank`: the rank selection criterion."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from tscomplete_cli.plots.style import ACCENT_COLOR, FIGURE_WIDTH, MUTED_COLOR, PRIMARY_COLOR, use_plot_style

# Above this ratio of maximum to minimum, the y axis is logarithmic. A judgement.
_LOG_SCALE_RATIO = 20


@use_plot_style()
def draw_criterion(criterion: Sequence[Mapping[str, float]], rank: int) -> Figure:
    """Plot the risk, the penalty and their sum by rank, and the sum near the selected `rank`."""
    ranks, risks, penalties, values = (
        [row[field] for row in criterion] for field in ("rank", "risk", "penalty", "value")
    )
    figure = Figure(figsize=(FIGURE_WIDTH, 4))
    overview, detail = figure.subplots(1, 2)
    overview.plot(ranks, risks, ".--", color=MUTED_COLOR, label="risk")
    overview.plot(ranks, penalties, ".:", color=MUTED_COLOR, label="penalty")
    overview.plot(ranks, values, ".-", color=PRIMARY_COLOR, label="criterion = risk + penalty")
    overview.set_title("Every rank tried")
    if max(values) > _LOG_SCALE_RATIO * min(values) > 0:
        overview.set_yscale("log")
        # The default tick labels are mathtext, which the style disables.
        overview.yaxis.set_major_formatter("{x:g}")
        overview.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))

    # The detail omits low ranks whose values would more than double its vertical range.
    selected = ranks.index(rank)
    max_value = 2 * max(values[selected:]) - values[selected]
    indices = [i for i in range(len(ranks)) if i >= selected or values[i] <= max_value]
    detail.plot([ranks[i] for i in indices], [values[i] for i in indices], ".-", color=PRIMARY_COLOR)
    detail.set_title("The criterion near its minimum")
    for axes in (overview, detail):
        axes.plot(rank, values[selected], "o", color=ACCENT_COLOR, ms=8, label=f"chosen: rank {rank}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("rank")
    overview.legend()
    return figure
