"""Write the figures of the README and the tutorial: `python docs/make_picture.py`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tscomplete_cli
from tscomplete_cli.plots.style import ACCENT_COLOR, FIGURE_WIDTH, MUTED_COLOR, PRIMARY_COLOR, use_plot_style

ROOT = Path(__file__).parent.parent
SENSORS_PATH = ROOT / "examples/data/sensors.csv"
FIGURE_DIRECTORY = ROOT / "docs/figures"
STEPS_PER_DAY = 24
HOLDOUT_STEPS = {"outside_c": slice(60, 132), "load_kw": slice(200, 272)}


def write_comparison_figure(path):
    """Hold out three days of two series, and plot their fills with the true values and linear interpolation."""
    table = np.genfromtxt(SENSORS_PATH, delimiter=",", names=True)
    names = table.dtype.names[1:]
    true_values = np.column_stack([table[name] for name in names])
    training_values = true_values.copy()
    for name, steps in HOLDOUT_STEPS.items():
        training_values[steps, names.index(name)] = np.nan
    filled = tscomplete_cli.complete(training_values)
    days = np.arange(len(true_values)) / STEPS_PER_DAY

    with use_plot_style():
        figure = Figure(figsize=(FIGURE_WIDTH, 3.8))
        for axes, (name, steps) in zip(figure.subplots(2), HOLDOUT_STEPS.items(), strict=True):
            column, neighbors = names.index(name), [steps.start - 1, steps.stop]
            axes.plot(days, training_values[:, column], color=PRIMARY_COLOR, linewidth=1, label="observations")
            axes.plot(days[steps], true_values[steps, column], ".", color=PRIMARY_COLOR, ms=3, label="held-out values")
            axes.plot(days[steps], filled[steps, column], color=ACCENT_COLOR, label="tscomplete")
            axes.plot(days[neighbors], filled[neighbors, column], "--", color=MUTED_COLOR, label="linear interpolation")
            axes.set_title(name)
        axes.set_xlabel("days")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4)
        figure.savefig(path, dpi=100)


def write_tutorial_figure(path):
    """Write the plot of the tutorial's `complete` command."""
    command = [sys.executable, "-m", "tscomplete_cli", "complete", SENSORS_PATH, "--plot", path]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    write_comparison_figure(FIGURE_DIRECTORY / "fill.png")
    write_tutorial_figure(FIGURE_DIRECTORY / "tutorial.png")
