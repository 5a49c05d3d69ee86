"""The colors, size and matplotlib settings of every figure."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style

from tscomplete_cli.labels import shorten_labels

FIGURE_WIDTH = 10  # Inches.
PRIMARY_COLOR, ACCENT_COLOR, MUTED_COLOR = "#27465e", "#d9530e", "#9aa5ad"

_MAX_LABEL_LENGTH = 40  # In characters. A judgement.
_RC_PARAMS = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.hashsalt": "tscomplete",  # Makes the SVG element IDs reproducible.
    "text.parse_math": False,  # A series name may contain dollar signs.
}


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Override the user's matplotlibrc, whose `text.usetex` would pass series names to TeX."""
    with matplotlib.style.context(["default", _RC_PARAMS]):
        yield


def format_series_labels(names: list[str]) -> list[str]:
    """Return printable labels for `names`, eliding the middle of any that is too long."""
    half = _MAX_LABEL_LENGTH // 2
    return [
        name if len(name) <= _MAX_LABEL_LENGTH else f"{name[:half]}…{name[1 - half :]}"
        for name in shorten_labels(names, _MAX_LABEL_LENGTH)
    ]
