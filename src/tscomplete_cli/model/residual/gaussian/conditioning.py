"""Conditioning a zero-mean Gaussian whose precision matrix Q is available only as an operator.

The preconditioners of the spectral models are AR(1) approximations of Q_mm, which are tridiagonal.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tscomplete_cli.model.linear_solvers import TridiagonalSolver, solve_conjugate_gradients
from tscomplete_cli.panel import Floats, Ints, Mask

_TOLERANCE = 1e-4  # Relative to the initial residual norm. A judgement: float32 allows little less.
_BLACKOUT_WEIGHT = 0.4  # Below 1 because the two terms of the preconditioner overlap. A judgement.


class Precision(Protocol):
    """A positive definite Q. The subscript m denotes the missing cells, and o all others."""

    def apply_precision(self, values: Floats) -> Floats:
        """Return Q `values` as a new contiguous array of the same shape."""

    def apply_preconditioner(self, vector: Floats) -> Floats:
        """Return an approximation of Q_mm⁻¹ `vector`. Both have shape (missing_count,)."""


def solve_conditional(
    precision: Precision, values: Floats, missing_indices: Ints, max_iterations: int, perturbation: Floats | None = None
) -> Floats:
    """Return a copy x of `values` in which x_m solves Q_mm x_m = perturbation_m − Q_mo x_o.

    m is the flat `missing_indices`. Without a perturbation, x_m is the conditional mean. With one
    of covariance Q, it is a posterior sample. The solver starts from `values`.
    """
    padded = np.zeros(values.shape, values.dtype)

    def apply_missing_block(vector: Floats) -> Floats:
        padded.reshape(-1)[missing_indices] = vector
        return precision.apply_precision(padded).take(missing_indices)

    target = -precision.apply_precision(values).take(missing_indices)
    if perturbation is not None:
        target += perturbation.take(missing_indices)
    preconditioner = precision.apply_preconditioner
    correction = solve_conjugate_gradients(apply_missing_block, preconditioner, target, _TOLERANCE, max_iterations)
    solution = np.array(values, order="C")
    solution.reshape(-1)[missing_indices] += correction
    return solution


@dataclass(frozen=True)
class MissingIndices:
    """Ascending flat indices into an array of shape (series_count, step_count)."""

    indices: Ints
    step_count: int
    blackout_indices: Ints
    """The cells of the steps at which every series is missing."""
    blackout_positions: Ints
    """The positions of `blackout_indices` within `indices`."""

    @classmethod
    def from_mask(cls, missing_mask: Mask) -> MissingIndices:
        indices, (series_count, step_count) = np.flatnonzero(missing_mask), missing_mask.shape
        blackout_steps = np.flatnonzero(missing_mask.all(axis=0))
        blackout = (step_count * np.arange(series_count)[:, None] + blackout_steps).ravel()
        return cls(indices, step_count, blackout, np.searchsorted(indices, blackout))


class CrossSpectralPreconditioner:
    """Q_mm⁻¹ ≈ an AR(1) per series given the others + (series covariance ⊗ AR(1)) in blackouts.

    Without the second term, the component that series share in a blackout takes dozens of
    iterations to converge.
    """

    def __init__(self, conditional: Floats, marginal: Floats, correlation: Floats, missing: MissingIndices) -> None:
        """`conditional` and `marginal` are precisions of shape (series_count, frequency_count).

        `correlation` has shape (series_count, series_count).
        """
        count, steps, variances = len(marginal), missing.step_count, 1 / marginal.mean(axis=1)
        pooled = (variances @ marginal / count)[None]
        self._series_solver = build_ar1_solver(conditional, missing.indices, steps)
        self._blackout_solver = build_ar1_solver(pooled, missing.blackout_indices, steps, count)
        self._positions = missing.blackout_positions.reshape(count, -1)
        std = np.sqrt(variances)
        self._covariance = (_BLACKOUT_WEIGHT * correlation * np.outer(std, std)).astype(np.float32)

    def solve(self, vector: Floats) -> Floats:
        """Return an approximation of Q_mm⁻¹ `vector`, of shape (missing_count,)."""
        result = self._series_solver.solve(vector)
        shared = self._blackout_solver.solve(vector[self._positions.ravel()])
        result[self._positions] += self._covariance @ shared.reshape(self._positions.shape)
        return result


def build_ar1_solver(precisions: Floats, indices: Ints, step_count: int, repeats: int = 1) -> TridiagonalSolver:
    """Return a solver for an AR(1) precision matrix restricted to the flat `indices`.

    The AR(1) precision at frequency ω is a + 2 b (1 − cos ω). a matches the lowest 2% of the
    frequencies of `precisions`, and a + 2 b their mean. Each row applies to `repeats` series.
    """
    a = precisions[:, : max(2, precisions.shape[1] // 50)].mean(axis=1, dtype=float)
    b = np.maximum(precisions.mean(axis=1) - a, 0) / 2
    a, b = a.repeat(repeats), b.repeat(repeats)
    counts = np.diff(np.searchsorted(indices, step_count * np.arange(len(a) + 1)))
    off_diagonal = np.repeat(-b, counts)
    off_diagonal[np.cumsum(counts[counts > 0]) - 1] = 0  # Different series are not coupled.
    is_adjacent = np.diff(indices) == 1
    return TridiagonalSolver(np.repeat(a + 2 * b, counts), off_diagonal[:-1] * is_adjacent)
