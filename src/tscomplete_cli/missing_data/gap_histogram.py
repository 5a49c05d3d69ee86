"""Histograms of gap lengths, with the bins 1, 2, 3-4, 5-8, ... and one for gaps at either end of a series."""

from typing import NamedTuple

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import iter_blocks


def list_length_bins(step_count: int) -> list[str]:
    """Return the bin labels for a series of `step_count` steps. The last is "edge"."""
    upper_bounds = [1 << power for power in range((step_count - 1).bit_length() + 1)]
    return [str(bound) if bound <= 2 else f"{bound // 2 + 1}-{bound}" for bound in upper_bounds] + ["edge"]


def assign_length_bins(starts: Ints, lengths: Ints, step_count: int) -> Ints:
    """Return each gap's index in `list_length_bins(step_count)`: ceil(log2(length)), or the last for an edge gap."""
    is_edge = (starts == 0) | (starts + lengths == step_count)
    return np.asarray(np.where(is_edge, len(list_length_bins(step_count)) - 1, np.frexp(lengths - 1)[1]))


class GapHistogram(NamedTuple):
    gap_counts: Ints
    """Shape (series_count, bin_count): the number of gaps."""
    cell_counts: Ints
    """Shape (series_count, bin_count): the number of cells in those gaps."""
    max_lengths: Ints
    """Shape (series_count,): the length of the longest gap."""


def build_gap_histogram(missing_mask: Mask) -> GapHistogram:
    series_count, step_count = missing_mask.shape
    gap_counts, cell_counts = np.zeros((2, series_count, len(list_length_bins(step_count))), dtype=np.int64)
    max_lengths = np.zeros(series_count, dtype=np.int64)
    for block in iter_blocks(*missing_mask.shape):
        series, starts, lengths = find_runs(missing_mask[block])
        indices = series + block.start, assign_length_bins(starts, lengths, step_count)
        np.add.at(gap_counts, indices, 1)
        np.add.at(cell_counts, indices, lengths)
        np.maximum.at(max_lengths, indices[0], lengths)
    return GapHistogram(gap_counts, cell_counts, max_lengths)
