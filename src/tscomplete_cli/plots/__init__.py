"""Figures, one per module. matplotlib is optional, so importing this package does not load it."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from tscomplete_cli.errors import TscompleteError, UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Omitting the creation date makes the file's bytes reproducible.
_METADATA_BY_FORMAT: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def validate_plot_path(path: Path) -> None:
    """Raise if `path` has an unsupported extension or matplotlib is not installed."""
    if _get_format(path) not in _METADATA_BY_FORMAT:
        raise UsageError(f"--plot must end in .png, .svg or .pdf, got {str(path)!r}")
    if find_spec("matplotlib") is None:
        raise TscompleteError("--plot requires matplotlib; install it, or tscomplete-cli[plot]")


def save_figure(figure: Figure, stream: BinaryIO, path: Path) -> None:
    """Write `figure` to `stream`, in the format given by the extension of `path`."""
    from tscomplete_cli.plots.style import use_plot_style

    image_format = _get_format(path)
    with use_plot_style(), warnings.catch_warnings():
        # Characters that the font lacks are drawn as boxes. The user cannot act on the warning.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(stream, format=image_format, metadata=_METADATA_BY_FORMAT[image_format])


def _get_format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
