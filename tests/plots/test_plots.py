import io
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from tscomplete_cli import plots
from tscomplete_cli.errors import TscompleteError, UsageError
from tscomplete_cli.missing_data.gaps import aggregate_missing_fraction, sample_gap_mask
from tscomplete_cli.plots.criterion import draw_criterion
from tscomplete_cli.plots.fills import draw_fills
from tscomplete_cli.plots.gap_map import MAX_HEAT_MAP_SHAPE, draw_gap_map

TIMESTAMPS = np.datetime64("2031-01-01T00") + np.arange(1000).astype("m8[h]")
SPECIAL_CHARACTER_NAMES = [r"cost $\nocommand$", "温度", "bell\a\x1b[31m", "long" * 100]


def render_figure(figure, name):
    stream = io.BytesIO()
    plots.save_figure(figure, stream, Path(name))
    return stream.getvalue()


def generate_panel(series_count, step_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(series_count, step_count))
    return np.where(sample_gap_mask(values.shape, "outages", 0.2, rng), np.nan, values), values


def draw_example_criterion():
    return draw_criterion([{"rank": k, "risk": 9 / k, "penalty": k, "value": 9 / k + k} for k in range(1, 7)], 3)


def test_unsupported_format_is_rejected():
    plots.validate_plot_path(Path("picture.SVG"))
    with pytest.raises(UsageError, match=r"\.png, \.svg or \.pdf"):
        plots.validate_plot_path(Path("picture.jpg"))


def test_missing_matplotlib_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(TscompleteError, match=r"tscomplete-cli\[plot\]"):
        plots.validate_plot_path(Path("picture.png"))


@pytest.mark.parametrize(("name", "magic_bytes"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_each_format_is_reproducible(name, magic_bytes):
    image = render_figure(draw_example_criterion(), name)
    assert image.startswith(magic_bytes)
    assert image == render_figure(draw_example_criterion(), name)


def test_series_names_are_literal_text_despite_usetex():
    observations, values = generate_panel(4, 1000)
    with matplotlib.rc_context({"text.usetex": True}):
        figures = (
            draw_fills(SPECIAL_CHARACTER_NAMES, TIMESTAMPS, observations, values, values - 1, values + 1),
            draw_gap_map(
                SPECIAL_CHARACTER_NAMES, TIMESTAMPS, *aggregate_missing_fraction(observations, *MAX_HEAT_MAP_SHAPE)
            ),
        )
        for image in (render_figure(figure, "a.svg") for figure in figures):
            assert rb"cost $\nocommand$" in image
            assert b"\x1b" not in image


def test_series_with_the_most_fills_are_drawn():
    observations, values = generate_panel(30, 100)
    observations[17, :60] = np.nan
    figure = draw_fills([f"s{i}" for i in range(30)], np.arange(100), observations, values, None, None)
    assert len(figure.axes) == 6
    assert figure.axes[-1].get_title("left").startswith("s17: ")
    line = figure.axes[-1].lines[1].get_ydata()
    np.testing.assert_array_equal(line[:60], values[17, :60])


@pytest.mark.parametrize("values", [np.ones((1, 1)), np.full((2, 5), np.nan)])
def test_single_cell_and_all_missing_panels_are_drawn(values):
    names, timestamps = list("ab")[: len(values)], TIMESTAMPS[: values.shape[1]]
    assert render_figure(draw_fills(names, timestamps, values, values, values, values), "a.png")
    assert render_figure(
        draw_gap_map(names, timestamps, *aggregate_missing_fraction(values, *MAX_HEAT_MAP_SHAPE)), "a.png"
    )
