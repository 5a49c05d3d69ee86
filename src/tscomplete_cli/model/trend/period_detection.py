"""Detection of the seasonal periods of a panel.

The calendar and the periodogram supply candidates. A candidate is accepted if its odd cycles
predict its even cycles, and conversely, significantly better than chance. Periods are in steps.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import interpolate_linear
from tscomplete_cli.model.trend import sufficient_statistics
from tscomplete_cli.model.trend.basis import Basis, FourierBasis, SeasonalDummyBasis
from tscomplete_cli.model.trend.options import SHORTEST_PERIOD
from tscomplete_cli.model.trend.sufficient_statistics import SufficientStatistics
from tscomplete_cli.panel import Floats, Grid, Ints, Mask

# Every threshold in this module, named or inline, is a judgement.
_MIN_CYCLE_COUNT = 3  # Within the span, for a candidate from the periodogram.
_NEIGHBOR_COUNT = 12  # Frequencies on each side that define a peak's background power.
_MAX_SPECTRAL_PEAKS = 3
_MIN_PEAK_RATIO = 4  # Of a candidate's power to its background.
_MIN_AUTOCORRELATION = 0.03  # Of a candidate lag. It is multiplied by the observed fraction.
_MAX_LAG_MULTIPLE = 12
_MIN_FRACTION_TO_INTERPOLATE = 0.2  # With fewer cells observed, interpolation removes short cycles.
_BINS_PER_CYCLE = 12  # A smooth cycle is also tested on bin means, which have less noise.
_MAX_TEST_HARMONICS = 8  # For testing a fractional period, and for refining any.
_REFINEMENT_ITERATIONS = 5
_MIN_EXPLAINED_FRACTION = 0.004  # Of the residual sum of squares, for a new period.
_MIN_RELATIVE_GAIN = 1e-3  # A new period's gain, relative to that of the accepted periods.


@dataclass(frozen=True)
class _Significance:
    """A period is significant if it reaches either threshold."""

    peak_ratio: float
    """See `Periodogram.get_peak_ratio`."""
    z_score: float
    """See `_compute_z_score`."""


# The thresholds rise with the number of hypotheses that a candidate was chosen from.
_CALENDAR_SIGNIFICANCE = _Significance(peak_ratio=6, z_score=3.5)
_MULTIPLE_SIGNIFICANCE = _Significance(peak_ratio=10, z_score=5)  # Of an accepted period.
_SPECTRAL_SIGNIFICANCE = _Significance(peak_ratio=16, z_score=6)


@dataclass(frozen=True)
class PanelSample:
    """A subset of a panel's series, standardized, on which periods and bases are compared."""

    values: Floats
    """y_j, shape (d, T)."""
    observed: Floats
    """o_j, shape (d, T)."""
    local_steps: Ints
    """Each step's index on the local clock, shape (T,)."""

    def __sub__(self, component: Floats) -> PanelSample:
        """Subtract `component`, which has shape (d, T) and is 0 where missing."""
        return PanelSample(self.values - component, self.observed, self.local_steps)

    def select_densest_window(self, width: int) -> PanelSample:
        """Return the `width` consecutive steps with the most observations, centered again."""
        if width >= len(self.local_steps):
            return self
        cumulative_counts = np.cumsum(self.observed.sum(axis=0))
        start = 1 + np.argmax(cumulative_counts[width:] - cumulative_counts[:-width])
        window = slice(start, start + width)
        values, observed = self.values[:, window], self.observed[:, window].copy()
        means = values.sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
        return PanelSample(values - means[:, None] * observed, observed, self.local_steps[window])

    def subtract_drift(self, period: float) -> PanelSample:
        return self - sufficient_statistics.estimate_drift(self.values, self.observed, period)

    def fit_predict(self, basis: Basis, training_mask: Mask | bool = True, test_mask: Mask | bool = True) -> Floats:
        """Regress each series on `basis` at the training steps, and predict the test steps.

        The masks have shape (T,). The result has shape (d, T), and is 0 except at observed cells
        of the test steps.
        """
        values, observed = self.values * training_mask, self.observed * training_mask
        coefficients = SufficientStatistics.from_values(basis, values, observed).fit_full_rank()
        return basis.expand_coefficients(coefficients) * (self.observed * test_mask)

    def predict_out_of_fold(self, basis: Basis, fold: Mask) -> Floats:
        """Predict the steps in the mask `fold` from the others, and conversely."""
        return self.fit_predict(basis, fold, ~fold) + self.fit_predict(basis, ~fold, fold)

    def build_fold_mask(self, block_length: float) -> Mask:
        """Return a mask (T,) that alternates every `block_length` steps from the span's middle."""
        middle = (self.local_steps[0] + self.local_steps[-1]) / 2
        return np.asarray(np.floor((self.local_steps - middle) / block_length) % 2, bool)


class Periodogram:
    """The mean periodogram of the series' first differences, which is flat for a random walk.

    It is computed twice. Interpolating the gaps suppresses any periodicity of the gaps themselves,
    and filling them with the mean preserves cycles that are shorter than the gaps.
    """

    def __init__(self, sample: PanelSample) -> None:
        step_count = len(sample.local_steps)
        self._max_period = step_count / _MIN_CYCLE_COUNT
        self._fft_length = 1 << (2 * step_count - 1).bit_length()
        self._resolution = self._fft_length / step_count  # FFT bins per cycle per span.
        self._observed_fraction = sample.observed.mean()
        with_gaps = np.where(sample.observed > 0, sample.values, np.nan)
        interpolated, mean_filled = map(self._compute_power, (interpolate_linear(with_gaps), sample.values))
        is_sparse = self._observed_fraction < _MIN_FRACTION_TO_INTERPOLATE
        self._power = mean_filled if is_sparse else interpolated
        self._ratios = np.maximum(*map(self._compute_peak_ratios, (interpolated, mean_filled)))

    def get_peak_ratio(self, period: float) -> float:
        """Return the power at `period` divided by the background power of nearby frequencies."""
        return float(self._ratios[round(self._fft_length / period)])

    def find_spectral_peaks(self) -> list[float]:
        """Return the periods of the highest peaks, interpolated between FFT bins."""
        bins = _find_peaks(self._ratios, _MIN_PEAK_RATIO, round(self._resolution))
        bins = bins[bins * self._max_period >= self._fft_length][:_MAX_SPECTRAL_PEAKS]
        periods = (self._fft_length / _interpolate_peak(self._power, index) for index in bins)
        return [max(period, SHORTEST_PERIOD) for period in periods]

    def find_autocorrelation_peaks(self) -> list[int]:
        """Return up to three lags. They reveal a cycle whose power lies in many harmonics."""
        covariances = np.fft.irfft(self._power)[: int(self._max_period) + 1]
        threshold = _MIN_AUTOCORRELATION * self._observed_fraction * covariances[0]
        lags = _find_peaks(covariances, threshold, 1)
        lags = lags[lags >= SHORTEST_PERIOD]
        if not lags.size:
            return []
        # All multiples of a period peak about equally, so take the shortest high peak.
        fundamental = lags[covariances[lags] > 0.7 * covariances[lags[0]]].min()
        # A multiple that exceeds its two neighbors is a longer cycle, such as a week of days.
        multiples = covariances[fundamental::fundamental][: _MAX_LAG_MULTIPLE + 1]
        prominences = multiples[1:-1] - (multiples[:-2] + multiples[2:]) / 2
        prominent_lags = fundamental * (2 + _find_peaks(prominences, 0, 0)[:1])
        return sorted({int(lag) for lag in (fundamental, lags[0], *prominent_lags)})

    def _compute_power(self, values: Floats) -> Floats:
        """Average the periodograms of the normalized differences of `values` (d, T)."""
        differences = np.diff(values).astype(np.float32)
        differences -= differences.mean(axis=1, keepdims=True)
        differences /= np.sqrt(np.vecdot(differences, differences))[:, None] + 1e-20
        spectrum = np.fft.rfft(differences, self._fft_length)
        return np.asarray((spectrum.real**2 + spectrum.imag**2).mean(axis=0), float)

    def _compute_peak_ratios(self, power: Floats) -> Floats:
        """Divide `power` by the larger of its medians just below and just above each bin."""
        bins = np.arange(len(power))
        # The background is steep only at low frequencies. Elsewhere it is interpolated from knots.
        knots = bins[(bins < 16 * _NEIGHBOR_COUNT) | (bins % (2 * _NEIGHBOR_COUNT) == 0)]
        offsets = np.rint(self._resolution * np.arange(2, 2 + _NEIGHBOR_COUNT)).astype(np.intp)
        neighbors = (knots + np.array([-offsets, offsets])[:, :, None]) % self._fft_length
        neighbors = np.minimum(neighbors, self._fft_length - neighbors)
        medians = np.sort(power[neighbors], axis=1)[:, _NEIGHBOR_COUNT // 2]
        background = np.interp(bins, knots, medians.max(axis=0))
        return np.asarray(power / (background + 1e-9 * power.max() + 1e-30))


@dataclass(frozen=True)
class _DetectedCycle:
    gain: float
    """The sum of squares that the cycle explains out of fold."""
    fitted_values: Floats
    subperiods: list[float]


def detect_periods(sample: PanelSample, grid: Grid, max_period: float = np.inf) -> dict[float, list[float]]:
    """Return the periods by decreasing gain, each mapped to the detected periods that divide it.

    The search is greedy: each candidate is tested on the residuals of the accepted periods. An
    accepted multiple replaces its divisors, as a week replaces a day.
    """
    step_count, periodogram = len(sample.local_steps), Periodogram(sample)
    calendar = [float(cycle) for cycle in grid.calendar_periods if SHORTEST_PERIOD <= cycle <= step_count / 2]
    cycles: dict[float, _DetectedCycle] = {}
    for period in calendar + _list_candidates(periodogram, calendar, step_count):
        if period > max_period or any(_is_harmonic(period, known, step_count) for known in cycles):
            continue
        if period in calendar:
            required = _CALENDAR_SIGNIFICANCE
        elif period % 1 == 0 and _find_subperiods(cycles, period, step_count):
            required = _MULTIPLE_SIGNIFICANCE
        else:
            required, period = _SPECTRAL_SIGNIFICANCE, _refine_period(sample, period)
            # Frequencies that differ by less than one cycle per span cannot be resolved.
            if any(abs(1 / period - 1 / known) * step_count < 1 for known in [*calendar, *cycles]):
                continue
        subperiods = _find_subperiods(cycles, period, step_count)
        has_peak = periodogram.get_peak_ratio(period) >= required.peak_ratio
        gain = _compute_gain(sample, period, subperiods, -np.inf if has_peak else required.z_score)
        if gain > _MIN_RELATIVE_GAIN * sum(cycle.gain for cycle in cycles.values()):
            for replaced in [cycles.pop(subperiod) for subperiod in subperiods]:
                sample, gain = sample - (-replaced.fitted_values), gain + replaced.gain
                subperiods += replaced.subperiods
            fitted = sample.subtract_drift(period).fit_predict(_build_test_basis(sample.local_steps, period))
            cycles[period], sample = _DetectedCycle(gain, fitted, subperiods), sample - fitted
    ranked = sorted(cycles, key=lambda period: -cycles[period].gain)
    return {period: cycles[period].subperiods for period in ranked}


def has_additional_signal(sample: PanelSample, fine: Floats, coarse: Floats) -> bool:
    """Test whether `fine` − `coarse` correlates significantly with the errors of `coarse`.

    Both are out-of-fold predictions of shape (d, T). `fine` need not have the smaller error, since
    the low-rank fit removes much of its noise later.
    """
    r_squared = _compute_r_squared(sample.values - coarse, fine - coarse)
    return bool(r_squared >= _CALENDAR_SIGNIFICANCE.z_score**2 / sample.observed.sum())


def _list_candidates(spectrum: Periodogram, calendar: list[float], step_count: int) -> list[float]:
    """List candidate periods, except harmonics of the calendar or of a significant spectral peak.

    Spectral peaks come first, because a smooth cycle has high autocorrelation at every nearby lag.
    """
    peaks = spectrum.find_spectral_peaks()
    strong = [p for p in peaks if spectrum.get_peak_ratio(p) >= _SPECTRAL_SIGNIFICANCE.peak_ratio]
    peaks = [p for p in peaks if not any(q > p and _is_harmonic(p, q, step_count) for q in strong)]
    candidates = peaks + [float(lag) for lag in spectrum.find_autocorrelation_peaks()]
    return [p for p in candidates if not any(_is_harmonic(p, q, step_count) for q in calendar)]


def _compute_gain(sample: PanelSample, period: float, subperiods: list[float], min_z_score: float) -> float:
    """Return the sum of squares that `period` explains out of fold, or 0 if it is insignificant."""
    sample, fold = sample.subtract_drift(period), sample.build_fold_mask(period)
    for subperiod in subperiods:
        # It was fitted on both folds, so its residual means in the two have opposite signs, which
        # would bias the test. Refitting it within each fold removes them.
        basis = _build_test_basis(sample.local_steps, subperiod)
        sample -= sample.fit_predict(basis, fold, fold) + sample.fit_predict(basis, ~fold, ~fold)
    predicted = sample.predict_out_of_fold(_build_test_basis(sample.local_steps, period), fold)
    r_squared = _compute_r_squared(sample.values, predicted)
    bin_widths = {1, max(1, int(period / _BINS_PER_CYCLE))}
    z_scores = (_compute_z_score(sample, predicted, width) for width in bin_widths)
    if r_squared < _MIN_EXPLAINED_FRACTION or all(z < min_z_score for z in z_scores):
        return 0
    return r_squared * float(np.vdot(sample.values, sample.values))


def _compute_z_score(sample: PanelSample, predicted: Floats, bin_width: int) -> float:
    """Return Σ_t p_t / √(Σ_t p_t²), where p_t = Σ_j Δy_jt Δpredicted_jt.

    Δ is the difference between consecutive nonempty means of `bin_width` steps. Differences are
    nearly independent over time even for a random walk. The series may be correlated, so they are
    summed before the standard error is estimated.
    """
    starts = np.arange(0, len(sample.local_steps), bin_width)
    counts, *sums = (np.add.reduceat(array, starts, axis=1) for array in (sample.observed, sample.values, predicted))
    series_indices, bin_indices = nonempty = np.nonzero(counts)
    actual, expected = (np.diff(totals[nonempty] / counts[nonempty]) for totals in sums)
    products = np.bincount(bin_indices[1:], actual * expected * (np.diff(series_indices) == 0))
    return float(products.sum() / (np.linalg.norm(products) + 1e-30))


def _refine_period(sample: PanelSample, period: float) -> float:
    """Minimize the squared error of a Fourier fit over the frequency 1 / `period`, by Gauss-Newton.

    Returns the nearest integer period instead if it fits about equally well.
    """
    values, observed, step_count = sample.values, sample.observed, len(sample.local_steps)
    centered_time = sample.local_steps - sample.local_steps.mean()
    orders = np.arange(1, min(int((period - 0.5) / 2), _MAX_TEST_HARMONICS) + 1)
    tolerance, max_update = 1 / step_count, 0.2 / step_count
    for _ in range(_REFINEMENT_ITERATIONS if orders.size else 0):
        basis = FourierBasis(sample.local_steps, period, len(orders))
        statistics = SufficientStatistics.from_values(basis, values, observed)
        detrended = values - sufficient_statistics.estimate_deseasonalized_drift(statistics, values, observed)
        coefficients = SufficientStatistics.from_values(basis, detrended, observed).fit_full_rank()
        residuals = (detrended - basis.expand_coefficients(coefficients)) * observed
        # With θ = 2π f t, d/dθ (a cos hθ + b sin hθ) = h b cos hθ − h a sin hθ.
        derivative = np.zeros_like(coefficients)
        derivative[:, 1::2] = coefficients[:, 2::2] * orders
        derivative[:, 2::2] = -coefficients[:, 1::2] * orders
        jacobian = basis.expand_coefficients(derivative) * observed * (2 * np.pi * centered_time)
        curvature = float(np.vdot(jacobian, jacobian)) + 1e-30
        update = np.clip(np.vdot(jacobian, residuals) / curvature, -max_update, max_update)
        period = max(1 / (1 / period + float(update)), SHORTEST_PERIOD)
        # Four standard errors of the frequency, or the offset that adds 1% to the loss if larger.
        allowed_loss = np.vdot(residuals, residuals) * max(16 / observed.sum(), 0.01)
        tolerance = np.sqrt(allowed_loss / curvature)
        if abs(update) < tolerance / 4:
            break
    is_integer = abs(1 / period - 1 / round(period)) < max(tolerance, 0.005 / step_count)
    return float(round(period) if is_integer else period)


def _build_test_basis(local_steps: Ints, period: float) -> Basis:
    if period == round(period):
        return SeasonalDummyBasis.from_period(local_steps, period)
    return FourierBasis(local_steps, period, min(int(period / 2), _MAX_TEST_HARMONICS))


def _find_subperiods(known_periods: Iterable[float], period: float, step_count: int) -> list[float]:
    return [known for known in known_periods if _is_harmonic(known, period, step_count)]


def _is_harmonic(period: float, fundamental: float, step_count: int) -> bool:
    """Test whether `period` divides `fundamental`, to a quarter cycle over `step_count` steps."""
    order = round(fundamental / period)
    return order >= 1 and abs(1 / period - order / fundamental) * step_count < 0.25


def _compute_r_squared(values: Floats, predicted: Floats) -> float:
    """Return the squared uncentered correlation, or 0 if the correlation is negative."""
    norm_product = np.sqrt(np.vdot(values, values) * np.vdot(predicted, predicted))
    return max(float(np.vdot(values, predicted) / (norm_product + 1e-30)), 0) ** 2


def _find_peaks(values: Floats, threshold: float, half_width: int) -> Ints:
    """Return the indices above `threshold` that are maxima within ±`half_width`, highest first."""
    indices = np.flatnonzero(values > threshold)
    windows = values.take(indices[:, None] + np.arange(-half_width, half_width + 1), mode="clip")
    indices = indices[values[indices] >= windows.max(axis=1)]
    return np.asarray(indices[np.argsort(-values[indices], kind="stable")])


def _interpolate_peak(values: Floats, index: int) -> float:
    """Return the fractional index of the vertex of the parabola through three adjacent values."""
    if index + 1 == len(values):
        return float(index)
    left, center, right = values[index - 1 : index + 2]
    curvature = min(left - 2 * center + right, -1e-30)
    return float(index + np.clip((left - right) / (2 * curvature), -1, 1))
