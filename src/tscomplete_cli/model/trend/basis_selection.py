"""The choice of Λ: from the options if they specify it, and otherwise by cross-validation."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.model.standardization import Standardizer, split_missing
from tscomplete_cli.model.trend.basis import Basis, DenseBasis, FourierBasis, SeasonalDummyBasis
from tscomplete_cli.model.trend.options import SHORTEST_PERIOD, TrendOptions
from tscomplete_cli.model.trend.period_detection import PanelSample, detect_periods, has_additional_signal
from tscomplete_cli.panel import Floats, Grid, Ints

# Per period of a basis that is stored densely. A week of hourly steps has 168 / 2 harmonics.
_MAX_DENSE_HARMONICS = 84
_MAX_FFT_HARMONICS = 2000  # The nodes B then take 4001 × 8001 × 8 bytes, or 256 MB.
_MAX_COEFFICIENTS = 12_000_000  # d × period for a detected period. The fit then takes about 1 GB.

# The remaining constants are judgements.
_SAMPLE_CELLS = 120_000
_MIN_SAMPLE_SERIES = 8
_ROUGHNESS_STEPS = 256
# Period detection uses a window of this many cells, or this many calendar cycles if that is longer.
_SEARCH_CELLS, _SEARCH_CYCLES = 300_000, 8
_SPAN_HARMONIC_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64)
_SEASONAL_HARMONIC_COUNTS = (16, 8, 4, 2)
_MAX_COMBINED_SIZE = 48  # τ of a selected basis with several periods. Its cost is quadratic in τ.
_SLOW_CYCLE_RATIO = 50  # A period of more than this many days or weeks is treated as annual.
_MAX_SLOW_PERIOD = 100_000  # In steps. With drift removal, longer annual cycles count as drift.
_MAX_ERROR_RATIO = 0.98  # A later candidate basis must reduce the error to under this fraction.


def build_specified_basis(grid: Grid, options: TrendOptions) -> Basis | None:
    """Return the basis that `options.basis`, `.period` or `.fourier` specifies, if any is set."""
    step_count = len(grid.local_step_index)
    if isinstance(options.basis, str):
        return SeasonalDummyBasis.create_identity(step_count)
    if options.basis is not None:
        _validate_user_basis(options.basis, step_count)
        return DenseBasis("file", options.basis, orthogonalize=not options.nonnegative)
    periods = sorted({_convert_period_to_steps(period, grid) for period in options.period})
    if options.fourier:
        _validate_harmonic_count(options.fourier, periods, step_count)
    if periods:
        return _build_seasonal_basis(grid.local_step_index, periods, options)
    if not options.fourier:
        return None
    if 2 * options.fourier == step_count:  # The harmonics span every function of T steps.
        return SeasonalDummyBasis.create_identity(step_count)
    return FourierBasis.from_span(step_count, options.fourier)


def select_basis(values: Floats, grid: Grid, options: TrendOptions, *, remove_drift: bool) -> Basis:
    """Select a basis for `values` (d, T), with τ at least `options.rank`.

    The candidates are, in order, the detected periods, the constant, and harmonics of the span.
    The one with the smallest cross-validation error is selected. With `remove_drift` the first is
    selected, because the residual model predicts slow variation better than span harmonics do.
    """
    step_count, min_size = values.shape[1], options.rank or 1
    sample = _sample_series(values, grid)
    window = _select_search_window(sample, grid, remove_drift=remove_drift)
    max_period = _MAX_COEFFICIENTS / len(values)
    periods = [] if options.sobolev else list(detect_periods(window, grid, max_period))
    periods = _sort_slow_periods_last(periods, grid) if remove_drift else periods
    seasonal = _select_seasonal_basis(window, periods, grid.local_step_index, options) if periods else None
    counts = () if options.nonnegative else sorted({*_SPAN_HARMONIC_COUNTS, max(min_size // 2, 1)})
    smooth = (FourierBasis.from_span(step_count, n) for n in counts if 2 * n < step_count)
    constant = SeasonalDummyBasis.create_constant(step_count)
    bases = (b for b in chain([seasonal, constant], smooth) if b and b.size >= min_size)
    if options.sobolev:
        return _select_by_validation(sample, (b for b in bases if b is not constant)) or constant
    best = next(bases, None) if remove_drift else _select_by_validation(sample, bases)
    # Without temporal structure, the identity can still use the correlation between series.
    is_unstructured = best is constant and not remove_drift and len(values) > 1
    return best if best and not is_unstructured else SeasonalDummyBasis.create_identity(step_count)


def detect_panel_periods(values: Floats, grid: Grid) -> list[float]:
    """Return the periods detected in `values` (d, T), in steps, in ascending order.

    A divisor of another period is listed only if it is a calendar period, such as a day in a week.
    """
    periods = detect_periods(_select_search_window(_sample_series(values, grid), grid), grid)
    return sorted({*periods, *set(grid.calendar_periods).intersection(chain(*periods.values()))})


def _sample_series(values: Floats, grid: Grid) -> PanelSample:
    """Sample series at evenly spaced quantiles of roughness, so that column order is irrelevant."""
    series_count, step_count = values.shape
    sample_size = max(_MIN_SAMPLE_SERIES, _SAMPLE_CELLS // step_count)
    if sample_size < series_count:
        positions = ((np.arange(sample_size) + 0.5) * series_count / sample_size).astype(np.intp)
        values = values[np.argsort(_compute_roughness(values), kind="stable")[positions]]
    standardized = Standardizer.from_values(values).standardize_values(values)
    return PanelSample(*split_missing(standardized), grid.local_step_index)


def _compute_roughness(values: Floats) -> Floats:
    """Return each series' mean |y_t − y_(t−1)| relative to its range, over the central steps."""
    margin = max(values.shape[1] - _ROUGHNESS_STEPS, 0) // 2
    window = values[:, margin : values.shape[1] - margin]
    ranges = np.fmax.reduce(window, axis=1, keepdims=True) - np.fmin.reduce(window, axis=1)[:, None]
    differences, observed = split_missing(np.abs(np.diff(window)) / np.where(ranges > 0, ranges, 1))
    return np.asarray((differences.sum(axis=1) + 1) / (observed.sum(axis=1) + 1))


def _select_search_window(sample: PanelSample, grid: Grid, *, remove_drift: bool = False) -> PanelSample:
    """Restrict `sample` to a time window that is long enough to detect its periods."""
    max_period = len(grid.local_step_index) / 2
    if remove_drift and grid.calendar_periods:
        max_period = min(max_period, max(_SLOW_CYCLE_RATIO * grid.calendar_periods[0], _MAX_SLOW_PERIOD))
    longest_period = max((period for period in grid.calendar_periods if period <= max_period), default=0)
    width = max(_SEARCH_CELLS // len(sample.values), int(_SEARCH_CYCLES * longest_period))
    return sample.select_densest_window(width)


def _sort_slow_periods_last(periods: list[float], grid: Grid) -> list[float]:
    """Prefer days and weeks to years, which the residual model interpolates well across a gap."""
    shortest_calendar_period = min(set(periods).intersection(grid.calendar_periods), default=np.inf)
    return sorted(periods, key=lambda period: period > _SLOW_CYCLE_RATIO * shortest_calendar_period)


def _select_seasonal_basis(
    sample: PanelSample, periods: list[float], local_steps: Ints, options: TrendOptions
) -> Basis:
    """Return a basis on `local_steps` for the first period, and the next ones while τ stays small."""
    if options.nonnegative:
        return SeasonalDummyBasis.from_period(local_steps, periods[0])
    bases = [_select_cycle_resolution(sample, period, options.rank or 1) for period in periods]
    while len(bases) > 1 and sum(basis.size for basis in bases) > _MAX_COMBINED_SIZE:
        bases.pop()
    if len(bases) > 1:
        return DenseBasis.from_periods(local_steps, {b.periods[0]: b.size // 2 for b in bases})
    if harmonic_count := bases[0].harmonic_count:
        return FourierBasis(local_steps, periods[0], harmonic_count)
    return SeasonalDummyBasis.from_period(local_steps, periods[0])


def _select_cycle_resolution(sample: PanelSample, period: float, rank: int) -> Basis:
    """Start from the full basis of `period`, and halve the harmonics until signal would be lost."""
    sample, fold_mask = sample.subtract_drift(period), sample.build_fold_mask(period)
    selected = _build_full_cycle_basis(sample.local_steps, period)
    finer_predictions = [sample.predict_out_of_fold(selected, fold_mask)]
    for harmonic_count in _SEASONAL_HARMONIC_COUNTS:
        if rank <= 2 * harmonic_count < period / 2:
            candidate = FourierBasis(sample.local_steps, period, harmonic_count)
            prediction = sample.predict_out_of_fold(candidate, fold_mask)
            if any(has_additional_signal(sample, finer, prediction) for finer in finer_predictions):
                break
            selected, finer_predictions = candidate, [*finer_predictions, prediction]
    return selected


def _select_by_validation(sample: PanelSample, bases: Iterable[Basis]) -> Basis | None:
    """Compare `bases` by two-fold cross-validation, in blocks as long as the median gap."""
    fold_mask = sample.build_fold_mask(_compute_median_gap_length(sample))
    best_basis, best_loss = None, np.inf
    for basis in bases:
        errors = sample.values - sample.predict_out_of_fold(basis, fold_mask)
        if (loss := float(np.vdot(errors, errors))) < _MAX_ERROR_RATIO * best_loss:
            best_basis, best_loss = basis, loss
    return best_basis


def _compute_median_gap_length(sample: PanelSample) -> int:
    """Return the median gap length over the missing cells, clipped to between 1 and T / 10."""
    lengths = np.sort(find_runs(sample.observed == 0)[2])
    median = lengths[np.cumsum(lengths) >= lengths.sum() / 2][:1].sum()  # 0 if there is no gap.
    return max(1, min(int(median), len(sample.local_steps) // 10))


def _build_seasonal_basis(local_steps: Ints, periods: list[float], options: TrendOptions) -> Basis:
    """Build the basis for specified `periods`, which are in ascending order."""
    longest = periods[-1]
    if options.nonnegative:
        return SeasonalDummyBasis.from_period(local_steps, longest)
    if not options.fourier:
        # The full basis of an integer period already spans those of its divisors.
        periods = [p for p in periods if not any(q > p and q % p == 0 == q % 1 for q in periods)]
    counts = {p: options.fourier or min(int(p / 2), _MAX_DENSE_HARMONICS) for p in periods}
    if len(periods) > 1:
        return DenseBasis.from_periods(local_steps, counts)
    if options.sobolev or (options.fourier and 2 * options.fourier < longest):
        return FourierBasis(local_steps, longest, min(counts[longest], int(np.ceil(longest / 2)) - 1))
    return _build_full_cycle_basis(local_steps, longest)


def _build_full_cycle_basis(local_steps: Ints, period: float) -> Basis:
    """Span all functions of `period`. A long fractional period is rounded to the nearest phase."""
    if period == round(period) or period / 2 > _MAX_DENSE_HARMONICS:
        return SeasonalDummyBasis.from_period(local_steps, period)
    return FourierBasis(local_steps, period, int(period / 2))


def _convert_period_to_steps(period: str | float, grid: Grid) -> float:
    length, step_count = grid.convert_to_steps(period), len(grid.local_step_index)
    if length < SHORTEST_PERIOD:
        raise UsageError(f"--period must be at least {SHORTEST_PERIOD} steps, got {period}")
    if length > step_count:
        raise InputError(f"--period must be at most the table's {step_count} steps, got {period}")
    return float(round(length) if abs(length - round(length)) < 1e-9 else length)


def _validate_user_basis(functions: Floats, step_count: int) -> None:
    if functions.shape[1] != step_count:
        raise InputError(
            f"--basis must have {step_count} rows, one per time step including steps that the "
            f"table omits, got {functions.shape[1]}"
        )
    if not (is_nonzero := functions.any(axis=1)).all():
        raise InputError(f"function {np.argmin(is_nonzero) + 1} of --basis is all zero; remove it")


def _validate_harmonic_count(count: int, periods: list[float], step_count: int) -> None:
    limit = int(min(periods, default=step_count) / 2)  # The Nyquist frequency.
    if periods and count > limit:
        raise UsageError(f"--fourier must be at most {limit} for a --period of {periods[0]:g} steps, got {count}")
    uses_fft = len(periods) < 2 and all(period == round(period) for period in periods)
    limit = min(limit, _MAX_FFT_HARMONICS if uses_fft else _MAX_DENSE_HARMONICS)
    if count > limit:
        raise InputError(f"--fourier must be at most {limit} for this table and basis, got {count}")
