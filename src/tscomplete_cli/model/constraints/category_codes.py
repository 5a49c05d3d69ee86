"""Integer codes of categories, such as weather or status codes. The integers between them never occur."""

import numpy as np

from tscomplete_cli.missing_data.gaps import get_run_offsets
from tscomplete_cli.missing_data.observations import PackedObservations, find_constant_runs
from tscomplete_cli.model.constraints.discrete_states import DiscreteStates, find_gap_boundaries
from tscomplete_cli.panel import Floats, Mask

# All of these are judgements.
_MIN_OBSERVATIONS, _MAX_CODES = 20, 64
_MAX_SINGLETON_FRACTION = 0.25  # Of the distinct values. The tails of a quantity have many that occur once.
_MIN_RUNS_PER_CODE, _SIGNIFICANCE_LEVEL = 3, 1e-3
_MIN_SEPARATED_FRACTION = 1 / 8  # Of the pairs of adjacent values. A bimodal quantity has only one such pair.
_MAX_EVEN_SPACING_RATIO = 2  # Rounding after a unit conversion gives spacings of 1 and 2.
_MAX_EVENLY_SPACED_CODES = 5
_MAX_CODE_DISTANCE = 0.15  # The mean over a gap, as a fraction of the distance between the code and the nearest other.


class CategoryCodes(DiscreteStates):
    """Each fill is one of the codes in `states`, whose mean has no meaning.

    A gap takes the predicted codes if its predictions are close to them, as for a schedule. Otherwise the predictions
    are means of several codes, and each cell takes the observation that is nearest in time.
    """

    def constrain_values(self, fitted: Floats, row: Floats) -> Floats:
        missing_steps, lengths, before, after = find_gap_boundaries(row)
        codes = self._round_to_states(fitted)
        spacings = np.diff(self.states, prepend=-np.inf, append=np.inf)
        nearest_spacings = np.minimum(spacings[1:], spacings[:-1])
        predicted = codes[missing_steps]
        distances = abs(fitted[missing_steps] - predicted) / nearest_spacings[np.searchsorted(self.states, predicted)]
        gap_indices, gap_lengths = np.arange(lengths.size).repeat(lengths), lengths.repeat(lengths)
        is_predicted = np.bincount(gap_indices, distances)[gap_indices] <= _MAX_CODE_DISTANCE * gap_lengths
        neighbors = np.where(2 * get_run_offsets(lengths) < gap_lengths, before, after)
        codes[missing_steps] = np.where(is_predicted, predicted, neighbors)
        return codes


def find_category_candidates(block: PackedObservations) -> Mask:
    fractional_counts = block.count_by_series(block.values != np.rint(block.values))
    return (fractional_counts == 0) & (block.counts >= _MIN_OBSERVATIONS)


def detect_category_codes(observations: Floats) -> DiscreteStates | None:
    """Return the constraint if the integer `observations` recur, and avoid the integers between them.

    Take adjacent values with at least n runs each, and h integers between them. If those integers were as likely as
    the two values, 2 n runs would avoid them with probability (2 / (2 + h))^(2 n). The two values are separated if
    that is below _SIGNIFICANCE_LEVEL.
    """
    codes, run_counts = np.unique(observations[find_constant_runs(observations)[0]], return_counts=True)
    if codes.size > _MAX_CODES or np.count_nonzero(run_counts == 1) > _MAX_SINGLETON_FRACTION * codes.size:
        return None
    spacings, pair_counts = np.diff(codes), np.minimum(run_counts[1:], run_counts[:-1])
    is_frequent = pair_counts >= _MIN_RUNS_PER_CODE
    is_separated = is_frequent & ((2 / (1 + spacings)) ** (2 * pair_counts) < _SIGNIFICANCE_LEVEL)
    if not is_separated.any() or is_separated.mean() < _MIN_SEPARATED_FRACTION:
        return None
    # Evenly spaced values are a quantity with a coarse resolution if they are many, or are multiples counted from 0.
    is_evenly_spaced = spacings[is_frequent].max() <= _MAX_EVEN_SPACING_RATIO * spacings.min()
    is_count = codes.size > 2 and codes[0] == 0 and run_counts.argmax() == 0
    if is_evenly_spaced and (codes.size > _MAX_EVENLY_SPACED_CODES or is_count):
        return None
    # Evenly spaced codes may be ordinal levels, for which the code nearest to the prediction is the best fill.
    return DiscreteStates(codes, 0) if is_evenly_spaced else CategoryCodes(codes, 0)
