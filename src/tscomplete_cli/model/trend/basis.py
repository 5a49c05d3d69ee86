"""The bases Λ, behind one interface, so that the solvers need no branch per basis.

The squared loss of series j depends on its missing values only through G_j = Λ diag(o_j) Λᵀ. Every
basis represents that as B diag(w_j) Bᵀ, with the nodes B (τ, M) shared by all series. Only the
weights w_j are stored per series, and M is bounded by a function of τ, however large T is.

Shapes use m for the number of rows passed in. The package docstring defines the other symbols.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints, Mask

type TermBuilder = Callable[[Ints], Floats]
"""Maps step indices to the values of some functions of time, one row per function."""

_DENSE_BATCH_SIZE = 32  # Series per read of a dense Λ. A judgement.
# With this many phases per cycle of the highest harmonic, rounding a step to the nearest phase
# changes that harmonic by at most π / 500 of its amplitude, which is under 1%.
_MIN_PHASES_PER_HARMONIC = 500
_RANK_TOLERANCE = 1e-6  # Smaller relative singular values of Λ count as 0. A judgement.


class Basis(ABC):
    """A matrix Λ of shape (τ, T), which need not be held in memory.

    The solvers work with a Λ that is rescaled or rotated for good conditioning. The documented Λ is
    the one that `--factors` refers to; `export_coefficients` converts to it.
    """

    name: str
    """The value of `basis` in the report."""
    size: int
    """τ."""
    step_count: int
    """T."""
    periods: tuple[float, ...] = ()
    """In steps. Empty if the basis is not seasonal."""
    harmonic_count: int | None = None
    unit_squared_norm: float = 1.0
    """|x|² for coefficients x whose trend x Λ has a mean square of 1."""
    constant_coefficients: Floats | None
    """The x with x Λ = 1 at every step, shape (τ,). None if Λ does not span the constant."""
    nodes: Floats
    """B. Not set by a basis whose B is the identity."""
    min_batch_size: int = 1
    """The minimum number of series to process at once, to amortize reading a dense Λ."""
    max_abs_entry: float = 1.0
    """m_Λ of equation (3): max |Λ| for the documented Λ."""

    @abstractmethod
    def project_values(self, values: Floats) -> Floats:
        """Return `values` Λᵀ: (m, T) gives (m, τ)."""

    @abstractmethod
    def expand_coefficients(self, coefficients: Floats) -> Floats:
        """Return `coefficients` Λ: (m, τ) gives (m, T)."""

    @abstractmethod
    def evaluate_at(self, coefficients: Floats, step_indices: Ints) -> Floats:
        """Return `coefficients` Λ at the given steps: (m, τ) and (s,) give (m, s).

        A seasonal basis takes indices on the local clock, like `Grid.local_step_index`. Any other counts steps
        from the start of the fitted span. The identity and a user's basis raise `InputError`
        outside that span, and a Fourier basis of the span repeats with period T.
        """

    @abstractmethod
    def compute_node_weights(self, observed: Floats) -> Floats:
        """Return the weights w_j, shape (m, M), for the indicators o_j, shape (m, T)."""

    @abstractmethod
    def compute_lipschitz_bounds(self, node_weights: Floats) -> Floats:
        """Return an upper bound on the largest eigenvalue of each G_j: (m, M) gives (m,)."""

    @abstractmethod
    def slice_steps(self, steps: slice) -> Basis:
        """Return a basis of the same functions for fitting the time window `steps`.

        Its coefficients are not interchangeable with this one's, and it need not support `evaluate_at`. No function
        of a dense basis may be zero throughout the window.
        """

    def to_nodes(self, coefficients: Floats) -> Floats:
        """Return `coefficients` B: (m, τ) gives (m, M)."""
        return np.asarray(coefficients @ self.nodes)

    def from_nodes(self, node_values: Floats) -> Floats:
        """Return `node_values` Bᵀ: (m, M) gives (m, τ)."""
        return np.asarray(node_values @ self.nodes.T)

    def compute_gram_diagonals(self, node_weights: Floats) -> Floats:
        """Return the diagonal of B diag(w) Bᵀ for each row w: (m, M) gives (m, τ)."""
        return np.asarray(node_weights @ self._squared_nodes.T)

    @cached_property
    def _squared_nodes(self) -> Floats:
        return self.nodes**2

    def sum_gram_products(self, node_matrices: Floats, factors: Floats) -> Floats:
        """Return Σ_j A_j V G_j, shape (p, τ), for matrices A_j (p, k) and `factors` V (k, τ).

        `node_matrices` has shape (M, p, k) and holds Σ_j w_j[i] A_j for each node i.
        """
        return self.from_nodes(np.matvec(node_matrices, self.to_nodes(factors).T).T)

    def export_coefficients(self, coefficients: Floats) -> Floats:
        """Convert `coefficients`, shape (m, τ), to coefficients on the documented Λ."""
        return coefficients


class SeasonalDummyBasis(Basis):
    """One indicator function per phase of a cycle: Λ = (I | … | I), which is never formed.

    B is the identity, and w_j counts the observations of series j in each phase.
    """

    def __init__(self, name: str, phases: Ints, size: int, periods: tuple[float, ...] = ()) -> None:
        """`phases` has shape (T,) and holds each step's phase, from 0 to `size` − 1."""
        self.name, self._phases, self.size, self.periods = name, phases, size, periods
        self.step_count, self.unit_squared_norm = len(phases), float(size)
        self.constant_coefficients = np.ones(size)

    @classmethod
    def from_period(cls, local_steps: Ints, period: float) -> SeasonalDummyBasis:
        """Use round(period) phases. If `period` is fractional, each step takes the nearest."""
        size = round(period)
        phases = np.rint(local_steps * (size / period)).astype(np.intp) % size
        return cls("periodic", phases, size, (period,))

    @classmethod
    def create_identity(cls, step_count: int) -> SeasonalDummyBasis:
        """Return Λ = I, which makes the estimator classic matrix completion."""
        return cls("identity", np.arange(step_count), step_count)

    @classmethod
    def create_constant(cls, step_count: int) -> SeasonalDummyBasis:
        """Return the basis whose only function is 1."""
        return cls("constant", np.zeros(step_count, np.intp), 1)

    def project_values(self, values: Floats) -> Floats:
        bins = self.size * np.arange(len(values))[:, None] + self._phases
        sums = np.bincount(bins.ravel(), values.ravel(), len(values) * self.size)
        return np.asarray(sums, float).reshape(-1, self.size)

    def expand_coefficients(self, coefficients: Floats) -> Floats:
        return coefficients.take(self._phases, axis=1)

    def evaluate_at(self, coefficients: Floats, step_indices: Ints) -> Floats:
        if self.name == "identity":
            return _select_fitted_steps(coefficients, step_indices)
        return self.from_period(step_indices, max(self.periods, default=1)).expand_coefficients(coefficients)

    def compute_node_weights(self, observed: Floats) -> Floats:
        return self.project_values(observed)

    def compute_lipschitz_bounds(self, node_weights: Floats) -> Floats:
        return np.asarray(node_weights.max(axis=1))

    def slice_steps(self, steps: slice) -> SeasonalDummyBasis:
        return SeasonalDummyBasis(self.name, self._phases[steps], self.size, self.periods)

    def to_nodes(self, coefficients: Floats) -> Floats:
        return coefficients

    def from_nodes(self, node_values: Floats) -> Floats:
        return node_values

    def compute_gram_diagonals(self, node_weights: Floats) -> Floats:
        return node_weights


class FourierBasis(Basis):
    """The functions 1, √2 cos(2π h t / period) and √2 sin(2π h t / period), for h = 1, …, N.

    The product of two of them has at most 2N harmonics. So M = 4N + 1 equally spaced nodes give G_j
    exactly, when w_j is the Fourier series of o_j truncated at harmonic 2N.
    """

    name = "fourier"
    harmonic_count: int

    def __init__(self, local_steps: Ints, period: float, harmonic_count: int, *, seasonal: bool = True) -> None:
        self._local_steps, self._period, self.harmonic_count = local_steps, period, harmonic_count
        self.size, self.step_count = 2 * harmonic_count + 1, len(local_steps)
        self.periods = (period,) if seasonal else ()
        self.constant_coefficients = np.eye(1, self.size)[0]
        # Where steps can be summed by phase first, an FFT replaces the dense Λ.
        use_fft = period == round(period) or period > _MIN_PHASES_PER_HARMONIC * harmonic_count
        self._phase_basis = SeasonalDummyBasis.from_period(local_steps, period) if use_fft else None
        self.min_batch_size = 1 if use_fft else _DENSE_BATCH_SIZE
        node_count = 4 * harmonic_count + 1
        frequencies = np.arange(1, harmonic_count + 1) / node_count
        self.nodes = _build_fourier_terms(np.arange(node_count), frequencies)

    @classmethod
    def from_span(cls, step_count: int, harmonic_count: int) -> FourierBasis:
        """Return the paper's basis for smooth trends, whose period is the whole span."""
        return cls(np.arange(step_count), step_count, harmonic_count, seasonal=False)

    @cached_property
    def _terms(self) -> Floats:
        """The terms up to harmonic 2N, shape (4N + 1, T). The first τ rows are Λ."""
        frequencies = np.arange(1, 2 * self.harmonic_count + 1) / self._period
        return _build_fourier_terms(self._local_steps, frequencies)

    def _project_on_harmonics(self, values: Floats, count: int) -> Floats:
        """Project on the terms up to harmonic `count`: (m, T) gives (m, 2 count + 1)."""
        if self._phase_basis is None:
            return np.asarray(values @ self._terms[: 2 * count + 1].T)
        orders, phase_count = np.arange(count + 1), self._phase_basis.size
        # A harmonic above the Nyquist frequency is the complex conjugate of its alias.
        is_aliased = 2 * orders > phase_count
        bins = np.where(is_aliased, phase_count - orders, orders)
        spectrum = np.fft.rfft(self._phase_basis.project_values(values))[:, bins]
        projections = np.empty((len(values), 2 * count + 1))
        projections[:, 0] = spectrum[:, 0].real
        projections[:, 1::2] = np.sqrt(2) * spectrum[:, 1:].real
        signs = np.where(is_aliased[1:], 1, -1)
        sines = np.sqrt(2) * spectrum[:, 1:].imag
        projections[:, 2::2] = sines * signs
        return projections

    def project_values(self, values: Floats) -> Floats:
        return self._project_on_harmonics(values, self.harmonic_count)

    def expand_coefficients(self, coefficients: Floats) -> Floats:
        if self._phase_basis is None:
            return np.asarray(coefficients @ self._terms[: self.size])
        return self._phase_basis.expand_coefficients(_sample_fourier_series(coefficients, self._phase_basis.size))

    def evaluate_at(self, coefficients: Floats, step_indices: Ints) -> Floats:
        return FourierBasis(step_indices, self._period, self.harmonic_count).expand_coefficients(coefficients)

    def compute_node_weights(self, observed: Floats) -> Floats:
        projections = self._project_on_harmonics(observed, 2 * self.harmonic_count)
        return _sample_fourier_series(projections / self.nodes.shape[1], self.nodes.shape[1])

    def compute_lipschitz_bounds(self, node_weights: Floats) -> Floats:
        # B Bᵀ = M I, so no eigenvalue of B diag(w) Bᵀ exceeds M max(w).
        return np.asarray(node_weights.max(axis=1) * node_weights.shape[1])

    def slice_steps(self, steps: slice) -> FourierBasis:
        return FourierBasis(self._local_steps[steps], self._period, self.harmonic_count, seasonal=bool(self.periods))

    def export_coefficients(self, coefficients: Floats) -> Floats:
        return np.hstack([coefficients[:, :1], np.sqrt(2) * coefficients[:, 1:]])


class DenseBasis(Basis):
    """Arbitrary functions of time, stored as a matrix."""

    min_batch_size = _DENSE_BATCH_SIZE

    def __init__(
        self,
        name: str,
        functions: Floats,
        periods: tuple[float, ...] = (),
        *,
        orthogonalize: bool = True,
        build_terms: TermBuilder | None = None,
    ) -> None:
        """`functions` is the documented Λ, one row per function. Each is scaled to mean square 1.

        `orthogonalize` also rotates them to be orthogonal, and drops linearly dependent directions.
        It does not preserve signs, so a nonnegative fit must disable it. `build_terms` evaluates
        `functions` at any steps; without it they are defined only on the fitted span.
        """
        self.name, self.periods, self.step_count = name, periods, functions.shape[1]
        self.max_abs_entry = float(np.abs(functions).max())
        self._build_terms = build_terms or partial(_select_fitted_steps, functions)
        self._transform: Floats = np.diag(np.sqrt(self.step_count) / np.hypot.reduce(functions, axis=1))
        if orthogonalize:
            powers, axes = np.linalg.eigh(_compute_gram(self._transform @ functions) / self.step_count)
            keep_mask = powers > _RANK_TOLERANCE**2 * powers[-1]
            self._transform = (axes[:, keep_mask] / np.sqrt(powers[keep_mask])).T @ self._transform
        # Column-major, because `_compute_series_gram` selects steps.
        self._matrix: Floats = (functions.T @ self._transform.T).T
        self.size, self._full_gram = len(self._matrix), _compute_gram(self._matrix)
        self._max_eigenvalue = np.linalg.eigvalsh(self._full_gram)[-1]
        constant = np.linalg.lstsq(self._full_gram, self._matrix.sum(axis=1))[0]
        spans_constant = np.allclose(constant @ self._matrix, 1, rtol=0, atol=_RANK_TOLERANCE)
        self.constant_coefficients = constant if spans_constant else None
        # Any symmetric matrix is a weighted sum of v vᵀ over the τ (τ + 1) / 2 vectors e_a and
        # e_a + e_b. Those are the nodes if they are fewer than T; otherwise B = Λ and w_j = o_j.
        self._uses_pair_nodes = self.size * (self.size + 1) // 2 < self.step_count
        self.nodes = self._matrix
        if self._uses_pair_nodes:
            rows, columns = np.triu_indices(self.size)
            self.nodes = np.maximum(np.eye(self.size)[:, rows], np.eye(self.size)[:, columns])

    @classmethod
    def from_periods(cls, local_steps: Ints, harmonic_counts: dict[float, int]) -> DenseBasis:
        """Return 1 and the first harmonics of each period, with shared frequencies taken once."""
        frequencies = np.concatenate([np.arange(1, n + 1) / p for p, n in harmonic_counts.items()])
        frequencies = frequencies[np.unique(frequencies.round(12), return_index=True)[1]]
        functions = _build_unit_terms(frequencies, slice(None), local_steps)
        keep_mask = np.abs(functions).max(axis=1) > 1e-9  # The sine of period 2 is 0 at every step.
        build_terms = partial(_build_unit_terms, frequencies, keep_mask)
        return cls("periods", functions[keep_mask], tuple(sorted(harmonic_counts)), build_terms=build_terms)

    def project_values(self, values: Floats) -> Floats:
        return np.asarray(values @ self._matrix.T)

    def expand_coefficients(self, coefficients: Floats) -> Floats:
        return np.asarray(coefficients @ self._matrix)

    def evaluate_at(self, coefficients: Floats, step_indices: Ints) -> Floats:
        return np.asarray(self.export_coefficients(coefficients) @ self._build_terms(step_indices))

    def compute_node_weights(self, observed: Floats) -> Floats:
        if not self._uses_pair_nodes:
            return observed
        grams = np.array([self._compute_series_gram(row > 0) for row in observed])
        # Node e_a + e_b has weight G[a, b], and node e_a has G[a, a] − Σ_(b ≠ a) G[a, b].
        diagonal = np.arange(self.size)
        grams[:, diagonal, diagonal] += grams[:, diagonal, diagonal] - grams.sum(axis=2)
        return grams[:, *np.triu_indices(self.size)]

    def _compute_series_gram(self, observed_mask: Mask) -> Floats:
        """Return G_j, summing over the observed or the missing steps, whichever are fewer."""
        if 2 * np.count_nonzero(observed_mask) < self.step_count:
            return _compute_gram(self._matrix.T[observed_mask].T)
        return self._full_gram - _compute_gram(self._matrix.T[~observed_mask].T)

    def compute_lipschitz_bounds(self, node_weights: Floats) -> Floats:
        traces = self.compute_gram_diagonals(node_weights).sum(axis=1)
        return np.asarray(traces.clip(max=self._max_eigenvalue))

    def slice_steps(self, steps: slice) -> DenseBasis:
        return DenseBasis(self.name, self._matrix[:, steps], self.periods)

    def export_coefficients(self, coefficients: Floats) -> Floats:
        return np.asarray(coefficients @ self._transform)


def _build_fourier_terms(local_steps: Ints, frequencies: Floats) -> Floats:
    """Return the row 1, then √2 cos(2π f t) and √2 sin(2π f t) for each f, in cycles per step.

    `local_steps` holds t. The result has shape (2 len(frequencies) + 1, len(clock)). The cost is linear
    in the range of `local_steps`.
    """
    terms = np.ones((2 * len(frequencies) + 1, len(local_steps)))
    if not len(local_steps):
        return terms
    # e^iω(a + b) = e^iωa e^iωb, so two tables of √span exponentials replace one call per step.
    start, span = local_steps.min(), int(np.ptp(local_steps)) + 1
    stride, offsets = math.isqrt(span) + 1, local_steps - start
    coarse, fine = (
        np.exp(2j * np.pi * (np.outer(frequencies, indices) % 1))
        for indices in (start + np.arange(0, span, stride), np.arange(stride))
    )
    for index, tables in enumerate(zip(np.sqrt(2) * coarse, fine, strict=True)):
        exponential = np.outer(*tables).take(offsets)
        terms[2 * index + 1], terms[2 * index + 2] = exponential.real, exponential.imag
    return terms


def _sample_fourier_series(coefficients: Floats, point_count: int) -> Floats:
    """Evaluate series (m, 2N + 1) at `point_count` > 2N equally spaced points of their cycle."""
    amplitudes = (coefficients[:, 1::2] - 1j * coefficients[:, 2::2]) / np.sqrt(2)
    return np.fft.irfft(np.hstack([coefficients[:, :1], amplitudes]), point_count, norm="forward")


def _select_fitted_steps(values: Floats, step_indices: Ints) -> Floats:
    """Return the columns `step_indices` of `values`, which has one column per fitted step."""
    last = values.shape[1] - 1
    if (outside := step_indices[(step_indices < 0) | (step_indices > last)]).size:
        raise InputError(f"step_indices must be from 0 to {last} for this basis, got {outside[0]}")
    return values[:, step_indices]


def _build_unit_terms(frequencies: Floats, rows: Mask | slice, local_steps: Ints) -> Floats:
    """Return the `rows` of `_build_fourier_terms` with amplitude 1, which is that of the documented Λ."""
    terms = _build_fourier_terms(local_steps, frequencies)
    terms[1:] /= np.sqrt(2)
    return terms[rows]


def _compute_gram(rows: Floats) -> Floats:
    return np.asarray(rows @ rows.T)
