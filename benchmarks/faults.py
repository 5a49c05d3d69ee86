"""Sensor faults to inject into a panel, and the Hampel filter that is the baseline for detecting them.

Arrays have shape (step_count, series_count), with NaN where a value is missing.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FAULT_FRACTION = 0.003
"""The fraction of the observations that each kind of fault changes."""
FAULT_LENGTHS = {"spike": (1, 1), "dropout": (1, 7), "stuck": (10, 40)}
SPIKE_STANDARD_DEVIATIONS = (1, 5)
MAD_TO_STANDARD_DEVIATION = 1.4826


def inject_faults(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of `values` with faults, and the name of the fault in each changed cell, else "".

    A spike adds or subtracts some standard deviations of its series, a dropout writes 0, and a stuck run repeats the
    observation before it. Faults neither overlap nor touch.
    """
    step_count, series_count = values.shape
    faulty, kinds = values.copy(), np.full(values.shape, "", dtype="U7")
    is_available = ~np.isnan(values)
    min_cell_count = FAULT_FRACTION * is_available.sum()
    for kind, (min_length, max_length) in FAULT_LENGTHS.items():
        cell_count = 0
        for cell in rng.permutation(values.size):
            start, series = divmod(cell, series_count)
            stop = start + rng.integers(min_length, max_length, endpoint=True)
            if start == 0 or stop >= step_count or not is_available[start - 1 : stop + 1, series].all():
                continue
            original = values[start:stop, series]
            if kind == "spike":
                amplitude = rng.uniform(*SPIKE_STANDARD_DEVIATIONS) * np.nanstd(values[:, series])
                faulty[start, series] += rng.choice([-1, 1]) * amplitude
            else:
                faulty[start:stop, series] = 0 if kind == "dropout" else values[start - 1, series]
            is_changed = faulty[start:stop, series] != original
            kinds[start:stop, series][is_changed] = kind
            is_available[start:stop, series] = False
            cell_count += is_changed.sum()
            if cell_count >= min_cell_count:
                break
    return faulty, kinds


def compute_hampel_scores(values: np.ndarray, half_width: int) -> np.ndarray:
    """Return |value − median| / (1.4826 MAD) in a centered window of 2 `half_width` + 1 observations.

    Gaps are skipped and the window is truncated at the ends. The score is 0 at a gap and at the median.
    """
    scores = np.zeros(values.shape)
    for series, column in enumerate(values.T):
        steps = np.flatnonzero(~np.isnan(column))
        if steps.size == 0:
            continue
        padded = np.pad(column[steps], half_width, constant_values=np.nan)
        windows = sliding_window_view(padded, 2 * half_width + 1)
        deviations = np.abs(windows - np.nanmedian(windows, axis=1, keepdims=True))
        scales = MAD_TO_STANDARD_DEVIATION * np.nanmedian(deviations, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores[steps, series] = np.nan_to_num(deviations[:, half_width] / scales)
    return scores
