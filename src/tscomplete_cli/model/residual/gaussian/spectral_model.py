"""Fitting the stationary Gaussian model by stochastic EM.

The panel is embedded in a longer periodic one (a circulant embedding), whose additional steps are
treated as missing.
"""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.model.residual.gaussian.conditioning import MissingIndices, solve_conditional
from tscomplete_cli.model.residual.gaussian.spectral_precision import (
    CrossSpectralPrecision,
    UnivariateSpectralPrecision,
)
from tscomplete_cli.model.residual.hyperparameters import IterationLimits
from tscomplete_cli.model.residual.initialization import estimate_persistence
from tscomplete_cli.panel import Floats, Mask

# All of these are judgements.
_PADDING_FRACTION, _MIN_PADDING = 0.04, 8
_MAX_ALIGNMENT_FRACTION = 0.1  # Further padding allowed to reach a whole number of periods.
_FFT_PRIMES = (2, 3, 5, 7, 11, 13)
_SAMPLING_ITERATIONS = 40


@dataclass(frozen=True)
class SpectralModel:
    """The model of one cluster, conditioned on its observations."""

    mean: Floats
    """The observations, with the conditional mean at the missing cells."""
    last_sampled_errors: Floats
    """The last posterior sample of EM minus `mean`."""
    precision: CrossSpectralPrecision
    missing: MissingIndices
    embedded_mean: Floats
    """`mean` without its linear trend, on the embedding that `precision` and `missing` refer to."""

    def compute_univariate_mean(self, max_iterations: int) -> Floats:
        """Return the conditional mean of each series given only its own observations."""
        precision = UnivariateSpectralPrecision(self.precision.spectra, self.missing)
        x = solve_conditional(precision, self.embedded_mean, self.missing.indices, max_iterations)
        return self.mean + self._remove_padding(x - self.embedded_mean)

    def compute_autocovariances(self) -> Floats:
        """Return shape (series_count, 2, lag_count): given all other series, and marginal."""
        spectra = np.array([1 / self.precision.diagonal, self.precision.spectra], dtype=float)
        return np.fft.irfft(spectra)[:, :, : self.mean.shape[1] // 2 + 1].swapaxes(0, 1)

    def sample_errors(self, rng: np.random.Generator) -> Floats:
        """Return a new joint posterior sample minus `mean`."""
        zeros, indices = np.zeros_like(self.embedded_mean), self.missing.indices
        perturbation = self.precision.sample_perturbation(rng)
        x = solve_conditional(self.precision, zeros, indices, _SAMPLING_ITERATIONS, perturbation)
        return self._remove_padding(x)

    def estimate_white_noise(self) -> Floats:
        """Return E[noise | x] = σ² Q x, for white noise that is independent between series.

        1 / σ² is the mean diagonal of Q over the upper half of the frequencies.
        """
        diagonal = self.precision.diagonal
        noise_precisions = diagonal[:, diagonal.shape[1] // 2 :].mean(axis=1, keepdims=True)
        return self._remove_padding(self.precision.apply_precision(self.embedded_mean) / noise_precisions)

    def _remove_padding(self, embedded: Floats) -> Floats:
        return embedded[:, : self.mean.shape[1]]


def fit_spectral_model(
    values: Floats, missing_mask: Mask, periods: tuple[float, ...], limits: IterationLimits, rng: np.random.Generator
) -> SpectralModel:
    """Fit the model to float32 `values`, whose cells under `missing_mask` are initial values."""
    step_count, line = values.shape[1], _estimate_endpoint_line(values)
    embedded = _pad_periodically(values - line, _choose_embedding_length(step_count, periods))
    embedded_mask = np.ones(embedded.shape, dtype=bool)
    embedded_mask[:, :step_count] = missing_mask
    missing = MissingIndices.from_mask(embedded_mask)
    indices, iterations = missing.indices, limits.solver_iterations

    # The conditional mean is smoother than the data, so Q is estimated from posterior samples.
    sample, Q = embedded, CrossSpectralPrecision(embedded, missing)
    for round_index in range(limits.spectral_rounds):
        sample = solve_conditional(Q, sample, indices, iterations, Q.sample_perturbation(rng))
        Q = CrossSpectralPrecision(sample, missing, Q.moments if round_index else None)
    embedded = solve_conditional(Q, embedded, indices, 2 * iterations)
    mean, errors = embedded[:, :step_count] + line, (sample - embedded)[:, :step_count]
    return SpectralModel(mean, errors, Q, missing, embedded)


def _estimate_endpoint_line(values: Floats) -> Floats:
    """Return each series' mean plus a ramp of height persistence × (end value − start value).

    Subtracting it removes the discontinuity that a nonstationary series has at the wraparound.
    """
    width = max(1, values.shape[1] // 100)
    heights = values[:, -width:].mean(axis=1) - values[:, :width].mean(axis=1)
    ramp = np.linspace(-0.5, 0.5, values.shape[1], dtype=np.float32)
    ramps = np.outer(heights * estimate_persistence(values), ramp)
    return np.asarray(ramps + values.mean(axis=1, keepdims=True))


def _pad_periodically(values: Floats, length: int) -> Floats:
    """Extend `values` to `length` steps by interpolating from the last step to the first."""
    t = np.linspace(0, 1, length - values.shape[1] + 2, dtype=np.float32)[1:-1]
    return np.hstack([values, values[:, -1:] * (1 - t) + values[:, :1] * t])


def _choose_embedding_length(step_count: int, periods: tuple[float, ...]) -> int:
    """Return an even length with a fast FFT, and if possible a multiple of one of `periods`.

    The harmonics of that period then fall exactly on FFT frequencies.
    """
    minimum = int(step_count * (1 + _PADDING_FRACTION)) + _MIN_PADDING
    for period in sorted((int(p) for p in periods if p % 1 == 0), reverse=True):
        if _is_fast_length(period):
            length = _find_fast_length(minimum, int(np.lcm(period, 2)))
            if length <= minimum * (1 + _MAX_ALIGNMENT_FRACTION):
                return length
    return _find_fast_length(minimum, 2)


def _find_fast_length(minimum: int, divisor: int) -> int:
    """Return the smallest k · `divisor` ≥ `minimum` for which k is a fast FFT length."""
    k = -(-minimum // divisor)
    while not _is_fast_length(k):
        k += 1
    return k * divisor


def _is_fast_length(length: int) -> bool:
    for prime in _FFT_PRIMES:
        while length % prime == 0:
            length //= prime
    return length == 1
