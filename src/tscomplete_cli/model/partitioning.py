"""Splitting a panel into sets of correlated series, and into time windows.

A partition is modeled independently of the others, which bounds memory. Within it, overlapping
clusters bound the cost of the multivariate predictors, which is quadratic in their series count.
Time windows bound the memory of a long panel, and keep its arrays in the cache.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, count_by_series, interpolate_linear
from tscomplete_cli.panel import Floats, Ints

# Judgements that trade accuracy for time.
_MAX_MEMBERS, _AUXILIARY_COUNT = 56, 16
_SAMPLE_CELLS, _SAMPLE_SEGMENTS = 4_000_000, 4
_MIN_SAMPLE_STEPS, _MAX_SAMPLE_STEPS = 256, 2048
_MAX_DIFFERENCE_LAG = 12
_MAX_LANDMARKS = 256
_REFINEMENT_ROUNDS = 4
_MARGINS_PER_WINDOW = 16  # The minimum window length over the margin length.


class SeriesCluster(NamedTuple):
    """Series that are modeled jointly."""

    members: Ints
    """The ascending indices of the series that the cluster predicts."""
    inputs: Ints
    """`members`, followed by the auxiliary series: the nonmembers of highest affinity to them."""


class TimeWindow(NamedTuple):
    input_steps: slice
    """The steps that the model reads: the output steps and a margin on each side."""
    output_steps: slice
    """The steps that the window fills, relative to the start of `input_steps`."""


def split_time_windows(observations: Floats, min_length: int) -> list[TimeWindow]:
    """Return windows whose output steps cover the panel, each at least `min_length` long.

    A boundary requires observations of every series in the margins on both sides, so every gap
    keeps its boundary values. A panel with no such boundary is one window, of any length.
    """
    step_count, margin = observations.shape[1], min_length // _MARGINS_PER_WINDOW

    def is_valid_boundary(step: int) -> bool:
        sides = observations[:, step - margin : step], observations[:, step : step + margin]
        return all(count_by_series(~np.isnan(side)).min() >= MIN_OBSERVATIONS for side in sides)

    boundaries, windows = [0], []
    for step in range(min_length, step_count - min_length + 1, margin):
        if step - boundaries[-1] >= min_length and is_valid_boundary(step):
            boundaries.append(step)
    for start, stop in pairwise([*boundaries, step_count]):
        first = max(start - margin, 0)
        windows.append(TimeWindow(slice(first, stop + margin), slice(start - first, stop - first)))
    return windows


def partition_series(blocks: Iterable[Floats], series_count: int, max_size: int) -> list[Ints]:
    """Return disjoint sets of at most `max_size` series indices that cover the panel.

    `blocks` yields the panel a few series at a time, and is read only if a split is needed.
    """
    if series_count <= max_size:
        return [np.arange(series_count)]
    differences = np.vstack([_sample_differences(block, series_count) for block in blocks])
    return _split_recursively(differences, np.arange(series_count), max_size)


def cluster_series(values: Floats) -> list[SeriesCluster]:
    """Return clusters such that each series of `values` is a member of exactly one."""
    indices = np.arange(len(values))
    if len(values) <= _MAX_MEMBERS + _AUXILIARY_COUNT:
        return [SeriesCluster(indices, indices)]
    differences = _sample_differences(values, len(values))
    affinity, clusters = _compute_affinity(differences), []
    for members in _split_recursively(differences, indices, _MAX_MEMBERS):
        total_affinity = affinity[members].sum(axis=0)
        total_affinity[members] = -1
        auxiliary = np.argsort(-total_affinity)[:_AUXILIARY_COUNT]
        clusters.append(SeriesCluster(members, np.append(members, auxiliary)))
    return clusters


def compute_normalized_affinity(values: Floats) -> Floats:
    """Return the (series_count, series_count) affinity, with rows that sum to at most 1."""
    affinity = _compute_affinity(_sample_differences(values, len(values)))
    return np.asarray(affinity / (affinity.sum(axis=1, keepdims=True) + 1e-12))


def _compute_affinity(differences: Floats) -> Floats:
    """Return correlation⁴ with a zero diagonal, so one strong correlation outweighs many weak."""
    affinity = np.square(np.square(differences @ differences.T))
    np.fill_diagonal(affinity, 0)
    return np.asarray(affinity)


def _sample_differences(values: Floats, series_count: int) -> Floats:
    """Return lagged differences D, centered and of unit norm, so that D Dᵀ is their correlation.

    D has one row per row of `values`, and covers a few evenly spaced segments of time. They are
    shorter for a larger `series_count`, which is that of the whole panel.
    """
    step_count = values.shape[1]
    sample_size = int(np.clip(_SAMPLE_CELLS // series_count, _MIN_SAMPLE_STEPS, _MAX_SAMPLE_STEPS))
    steps = np.arange(step_count)
    if sample_size < step_count:
        length = sample_size // _SAMPLE_SEGMENTS
        starts = np.linspace(0, step_count - length, _SAMPLE_SEGMENTS).astype(np.intp)
        steps = (starts[:, None] + np.arange(length)).ravel()
    interpolated = interpolate_linear(values.take(steps, axis=1))
    lag = max(1, min(_MAX_DIFFERENCE_LAG, step_count // 20))
    D = np.nan_to_num(interpolated[:, lag:] - interpolated[:, :-lag])
    D[:, steps[lag:] - steps[:-lag] > lag] = 0  # These differences span two segments.
    # Scaling by the maximum first keeps the norm from overflowing.
    D /= np.abs(D).max(axis=1, keepdims=True).clip(np.finfo(D.dtype).tiny)
    D -= D.mean(axis=1, keepdims=True)
    return np.asarray(D / np.linalg.norm(D, axis=1, keepdims=True).clip(1e-9), np.float32)


def _split_recursively(differences: Floats, indices: Ints, max_size: int) -> list[Ints]:
    """Split `indices` into sorted sets of at most `max_size` by recursive spectral bisection.

    W is the squared correlation of each series with a few landmark series, which keeps the cost
    linear. Series are ordered by the second singular vector of the degree-normalized W.
    """
    if indices.size <= max_size:
        return [np.sort(indices)]
    rows = differences[indices]
    landmarks = rows[:: -(-indices.size // _MAX_LANDMARKS)]
    W = (rows @ landmarks.T) ** 2
    # Capping each column at its second largest entry removes a landmark's self-correlation.
    W = np.minimum(W, np.partition(W, -2, axis=0)[-2]) + 1e-9
    row_scales = np.sqrt(W.sum(axis=1, keepdims=True))
    W /= row_scales * np.sqrt(W.sum(axis=0))
    scores = W @ np.linalg.eigh(W.T @ W)[1][:, -2] / row_scales[:, 0]
    set_count = -(-indices.size // max_size)
    split_index = [indices.size * (set_count // 2) // set_count]
    # Two of three true clusters can coincide on that vector. Balanced 2-means separates them.
    W /= np.linalg.norm(W, axis=1, keepdims=True)
    for _ in range(_REFINEMENT_ROUNDS):
        low, high = np.split(np.argsort(scores), split_index)
        scores = W @ (W[high].mean(axis=0) - W[low].mean(axis=0))
    halves = np.split(indices[np.argsort(scores)], split_index)
    return [part for half in halves for part in _split_recursively(differences, half, max_size)]
