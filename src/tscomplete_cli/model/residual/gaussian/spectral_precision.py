"""The precision of a stationary Gaussian panel with periodic time, which the FFT diagonalizes.

At frequency f the covariance between series is D C D. D is diagonal, with the square roots of the
series' spectra at f. C is the coherence matrix of the octave of f, since correlations depend on the
time scale. C is complex, so that one series can lag another.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tscomplete_cli.model.residual.gaussian import conditioning
from tscomplete_cli.model.residual.gaussian.conditioning import MissingIndices, build_ar1_solver
from tscomplete_cli.model.residual.gaussian.spectral_density import build_geometric_edges, estimate_spectra
from tscomplete_cli.panel import Floats, Ints

type Complex = NDArray[np.complexfloating[Any, Any]]

# All of these are judgements.
_MIN_OCTAVE_WIDTH = 4
_POOLED_SAMPLES, _POOLING_DECAY = 4.0, 0.35  # Samples per series from other octaves, by distance.
# An estimate from this many samples per series is shrunk by half.
_LAG_PSEUDOCOUNT, _WEAK_COHERENCE_PSEUDOCOUNT, _COHERENCE_PSEUDOCOUNT = 8.0, 1.0, 0.3
_MIN_UNIQUENESS = 4e-4  # The unshared fraction of a variance. It keeps C invertible in float32.
_FULL_SHRINKAGE_UNIQUENESS = 0.5


@dataclass(frozen=True)
class SpectralMoments:
    """The sufficient statistics of a completed panel."""

    periodograms: Floats
    """Shape (series_count, frequency_count)."""
    cross_products: Complex
    """Shape (octave_count, series_count, series_count), of the whitened Fourier coefficients."""


class CrossSpectralPrecision:
    """Q = D⁻¹ C⁻¹ D⁻¹ at each frequency. It implements `Precision`.

    `spectra` (D²) and `diagonal` (that of Q) have shape (series_count, frequency_count).
    """

    def __init__(self, values: Floats, missing: MissingIndices, previous: SpectralMoments | None = None) -> None:
        """Estimate Q from float32 `values` of even length, averaged with `previous` moments."""
        fourier = np.fft.rfft(values, norm="ortho")
        edges = build_geometric_edges(fourier.shape[1], 2, _MIN_OCTAVE_WIDTH)
        self._octaves, widths = [slice(*pair) for pair in pairwise(edges)], np.diff(edges)

        periodograms = fourier.real**2 + fourier.imag**2
        if previous:
            periodograms = (periodograms + previous.periodograms) / 2
        self.spectra = estimate_spectra(periodograms)
        marginal = 1 / self.spectra
        # Repeated for the real and the imaginary part, since real products are twice as fast.
        self._whitening = np.sqrt(marginal).repeat(2, axis=1)
        self._whiten_in_place(fourier)
        products = np.array([fourier[:, f] @ fourier[:, f].conj().T for f in self._octaves])
        if previous:
            products = (products + previous.cross_products) / 2
        self.moments = SpectralMoments(periodograms, products)

        coherences = _estimate_coherences(products, widths)
        self._inverse_roots = np.linalg.inv(np.linalg.cholesky(coherences)).conj().mT
        self._inverses = self._inverse_roots @ self._inverse_roots.conj().mT
        inverse_diagonals = np.diagonal(self._inverses, axis1=1, axis2=2).real.T
        self.diagonal: Floats = marginal * inverse_diagonals.repeat(widths, axis=1)
        correlation = np.average(coherences.real, axis=0, weights=widths**0.5)
        preconditioner = conditioning.CrossSpectralPreconditioner(self.diagonal, marginal, correlation, missing)
        self.apply_preconditioner = preconditioner.solve

    def apply_precision(self, values: Floats) -> Floats:
        fourier = self._whiten_in_place(np.fft.rfft(values, norm="ortho"))
        return self._transform_to_time(self._inverses, fourier)

    def sample_perturbation(self, rng: np.random.Generator) -> Floats:
        """Return zero-mean noise of covariance Q, with the shape of the panel."""
        # Uniform variates are faster to generate, and the inverse FFT makes them nearly Gaussian.
        noise = rng.random(self._whitening.shape, np.float32)
        noise -= 0.5
        noise *= 6**0.5  # The real and the imaginary part each have variance 1/2.
        noise[:, [0, -2]] *= 2**0.5  # The zero and Nyquist frequencies have no imaginary part.
        return self._transform_to_time(self._inverse_roots, noise.view(np.complex64))

    def _whiten_in_place(self, fourier: Complex) -> Complex:
        """Multiply `fourier` by D⁻¹ and return it."""
        components = fourier.view(np.float32)
        components *= self._whitening
        return fourier

    def _transform_to_time(self, matrices: Complex, fourier: Complex) -> Floats:
        """Return the inverse FFT of D⁻¹ M `fourier`, where `matrices` has one M per octave."""
        product = np.empty_like(fourier)
        for matrix, octave in zip(matrices, self._octaves, strict=True):
            band, target = fourier[:, octave], product[:, octave]
            np.matmul(matrix, band, out=target)
        return np.fft.irfft(self._whiten_in_place(product), norm="ortho")


class UnivariateSpectralPrecision:
    """Q = D⁻² at each frequency: independent series with `spectra`. It implements `Precision`."""

    def __init__(self, spectra: Floats, missing: MissingIndices) -> None:
        self._precisions = 1 / spectra
        self.apply_preconditioner = build_ar1_solver(self._precisions, missing.indices, missing.step_count).solve

    def apply_precision(self, values: Floats) -> Floats:
        return np.fft.irfft(np.fft.rfft(values, norm="ortho") * self._precisions, norm="ortho")


def _estimate_coherences(cross_products: Complex, widths: Ints) -> Complex:
    """Return a positive definite C for each octave, with the shape of `cross_products`.

    Octaves, of `widths` frequencies, are pooled with their neighbors. Then the imaginary parts, the
    weak coherences and all off-diagonal entries are shrunk in turn, by n / (n + k series_count)
    for an effective sample size n and a pseudocount k.
    """
    (octave_count, series_count, _), sizes = cross_products.shape, 2 * widths
    distances = np.abs(np.subtract.outer(np.arange(octave_count), np.arange(octave_count)))
    kernel = np.where(distances > 0, _POOLING_DECAY**distances / np.sqrt(sizes), 1e-12)
    kernel *= (_POOLED_SAMPLES * series_count / (kernel @ sizes))[:, None]
    weights = np.eye(octave_count) + kernel
    n = ((weights @ sizes) ** 2 / (weights**2 @ sizes))[:, None, None]

    def compute_shrinkage(pseudocount: float) -> Floats:
        return np.asarray(n / (n + pseudocount * series_count), np.float32)

    C = np.tensordot(weights.astype(np.float32), cross_products, 1)
    norms = np.sqrt(np.diagonal(C, axis1=1, axis2=2).real).clip(1e-6)
    C /= norms[:, :, None] * norms[:, None, :]
    C.imag *= compute_shrinkage(_LAG_PSEUDOCOUNT)
    # Weak coherences are mostly noise. By the Schur product theorem C stays positive semidefinite.
    shrinkage = compute_shrinkage(_WEAK_COHERENCE_PSEUDOCOUNT)
    C *= shrinkage + (1 - shrinkage) * np.abs(C) ** 2
    strengths = _compute_shrinkage_strengths(C, int(sizes.sum()))
    added_noise = (1 - compute_shrinkage(_COHERENCE_PSEUDOCOUNT)[:, 0]) * strengths
    factors = np.sqrt((1 - added_noise) * (1 - _MIN_UNIQUENESS))
    C *= factors[:, :, None] * factors[:, None, :]
    C[:, np.arange(series_count), np.arange(series_count)] = 1
    return C


def _compute_shrinkage_strengths(coherences: Complex, sample_count: int) -> Floats:
    """Return min(uniqueness / _FULL_SHRINKAGE_UNIQUENESS, 1)² for each series.

    Uniqueness is the fraction of a series' variance that the others do not explain. Shrinkage acts
    as independent noise, which would dominate the uniqueness of a nearly redundant series.
    """
    series_count = coherences.shape[1]
    ridge = _COHERENCE_PSEUDOCOUNT * series_count / sample_count + _MIN_UNIQUENESS
    precision = np.linalg.inv(coherences.real.mean(axis=0) + ridge * np.eye(series_count))
    uniqueness = 1 / np.diag(precision)
    return np.asarray(np.minimum(uniqueness / _FULL_SHRINKAGE_UNIQUENESS, 1) ** 2, np.float32)
