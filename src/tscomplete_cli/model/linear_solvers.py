"""Conjugate gradients, a truncated SVD and a tridiagonal solver, independent of the model."""

from collections.abc import Callable

import numpy as np

from tscomplete_cli.panel import Floats

type LinearOperator = Callable[[Floats], Floats]


def solve_conjugate_gradients(
    operator: LinearOperator, preconditioner: LinearOperator, target: Floats, tolerance: float, max_iterations: int = 25
) -> Floats:
    """Solve operator(x) = target by preconditioned conjugate gradients, starting from x = 0.

    `target` has shape (..., n): one positive definite system per vector of length n. A system has converged when
    its residual r has fallen by the factor `tolerance` in the norm √(r·z), where z = preconditioner(r). At
    `max_iterations`, whose default is a judgement, the current iterate is returned. p is the search direction.
    """
    x, r, p = np.zeros_like(target), target, preconditioner(target)
    rz = np.vecdot(r, p, keepdims=True).astype(float)
    threshold, tiny = tolerance**2 * rz, np.finfo(float).tiny
    for remaining in reversed(range(max_iterations)):
        if not (rz > threshold).any():
            break
        product = operator(p)
        curvature = np.vecdot(p, product, keepdims=True)
        is_active = (rz > threshold) & (curvature > 0)
        step_size = np.divide(rz, curvature, out=np.zeros_like(rz), where=is_active).astype(p.dtype)
        x += step_size * p
        if remaining:
            r = r - step_size * product
            z = preconditioner(r)
            previous_rz, rz = rz, np.vecdot(r, z, keepdims=True).astype(float)
            p = z + (rz / np.maximum(previous_rz, tiny)).astype(p.dtype) * p
    return x


def compute_randomized_svd(matrix: Floats, subspace: Floats) -> tuple[Floats, Floats, Floats]:
    """Approximate the leading r singular triplets of `matrix` (p, q) by one subspace iteration.

    `subspace` (r, q) is the current estimate of the right singular vectors. The result has shapes
    (p, r), (r,) and (r, q). A caller that passes the last of these back in a loop performs
    algorithm 4.4 of Halko, Martinsson and Tropp (2011).
    """
    range_basis = np.linalg.qr(matrix @ subspace.T).Q
    left, singular_values, right = np.linalg.svd(range_basis.T @ matrix, full_matrices=False)
    return range_basis @ left, singular_values, right


class TridiagonalSolver:
    """Solves a symmetric tridiagonal system in float32 by cyclic reduction.

    Each level eliminates the unknowns of odd index, until the remaining system is diagonal. LAPACK
    solves these too, but importing it from SciPy takes longer than filling a small table.
    """

    def __init__(self, diagonal: Floats, off_diagonal: Floats) -> None:
        """Factorize the matrix with `diagonal` of shape (n,) and `off_diagonal` of (n − 1,)."""
        self._levels: list[list[Floats]] = []
        while off_diagonal.any():
            pivots, lower, upper = diagonal[1::2], off_diagonal[::2], off_diagonal[1::2]
            left, right = lower / pivots, upper / pivots[: upper.size]
            self._levels.append([array.astype(np.float32) for array in (1 / pivots, left, right)])
            diagonal = diagonal[::2].copy()
            diagonal[: left.size] -= left * lower
            diagonal[1:] -= right * upper
            off_diagonal = -left[: right.size] * upper
        self._inverse_diagonal = (1 / diagonal).astype(np.float32)

    def solve(self, vector: Floats) -> Floats:
        """Return the solution for the right-hand side `vector`, of shape (n,)."""
        eliminated = []
        for _, left, right in self._levels:
            odd, vector = vector[1::2].copy(), vector[::2].copy()
            vector[: left.size] -= left * odd
            vector[1:] -= right * odd[: right.size]
            eliminated.append(odd)
        solution = vector * self._inverse_diagonal
        for (inverse, left, right), odd in zip(self._levels[::-1], eliminated[::-1], strict=True):
            odd *= inverse
            odd -= left * solution[: left.size]
            odd[: right.size] -= right * solution[1:]
            even, solution = solution, np.empty(solution.size + odd.size, solution.dtype)
            solution[::2], solution[1::2] = even, odd
        return solution
