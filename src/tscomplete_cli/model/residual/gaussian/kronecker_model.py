"""A Gaussian model of the panel reshaped into tensor blocks of series × cycle × phase.

Each axis has its own principal components: groups of series, types of day, profiles within a day.
In their Kronecker product basis the coefficients are nearly independent, with variances that vary
smoothly with the component ranks. The model is not stationary, so a holiday or a rush hour can have
its own pattern, and correlations between series can differ from block to block.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tscomplete_cli.model.residual.gaussian.conditioning import solve_conditional
from tscomplete_cli.panel import Floats, Ints, Mask

# All of these are judgements.
_TARGET_CYCLE_LENGTH = 12  # A shorter cycle is repeated to about this many steps.
_MAX_CYCLES, _MAX_PHASES = 72, 144  # Per block.
_BATCH_CELLS = 1 << 18  # Blocks are solved together up to this size, to stay in the cache.
_LOG_RANK_BANDWIDTH = 0.3
_VARIANCE_EXPONENT = 0.8  # Below 1, since in-sample components overstate the range of variances.
_VARIANCE_FLOOR = 0.6  # Added to every variance, as a fraction of their median.
_CG_STEPS = 6  # Conjugate gradient iterations per round.


def impute_kronecker(
    values: Floats, missing_mask: Mask, cycle_length: float, phase: int, rounds: int, max_cycles: int = _MAX_CYCLES
) -> Floats:
    """Return a copy of `values` with the initial values under `missing_mask` refined.

    Each of the `rounds` estimates the precision and then computes the conditional mean. `phase` is
    the position of step 0 in the cycle.
    """
    series_count, step_count = values.shape
    steps, is_padding = _build_blocks(series_count, step_count, cycle_length, phase, max_cycles)
    solved = np.empty((series_count, *steps.shape), values.dtype)
    batch_count = min(len(steps), -(-series_count * steps.size // _BATCH_CELLS))
    for batch in np.array_split(np.arange(len(steps)), batch_count):
        blocks = np.ascontiguousarray(values.take(steps[batch], axis=1).swapaxes(0, 1))
        block_mask = missing_mask.take(steps[batch], axis=1) | is_padding[batch]
        cells = np.flatnonzero(block_mask.swapaxes(0, 1))
        for _ in range(rounds if cells.size else 0):
            blocks = solve_conditional(KroneckerPrecision(blocks, cells), blocks, cells, _CG_STEPS)
        solved[:, batch] = blocks.swapaxes(0, 1)
    column_steps = np.where(is_padding, step_count, steps).ravel()
    return _merge_blocks(solved.reshape(series_count, -1), column_steps, step_count)


def _merge_blocks(columns: Floats, column_steps: Ints, step_count: int) -> Floats:
    """Return each step's mean over its first and last column, which differ where blocks overlap.

    `column_steps` is the step of each of the `columns`, or `step_count` for padding.
    """
    first, last = np.full(step_count + 1, column_steps.size), np.zeros(step_count + 1, np.intp)
    np.minimum.at(first, column_steps, np.arange(column_steps.size))
    np.maximum.at(last, column_steps, np.arange(column_steps.size))
    return (columns.take(first[:-1], axis=1) + columns.take(last[:-1], axis=1)) / 2


def _build_blocks(
    series_count: int, step_count: int, cycle_length: float, phase: int, max_cycles: int
) -> tuple[Ints, Mask]:
    """Return step indices and a padding mask of shape (block_count, cycle_count, phase_count).

    Blocks have equal shapes, so they can overlap. A position outside the panel is padding, and its
    index is that of the same phase in the adjacent cycle.
    """
    period = min(cycle_length * max(1, round(_TARGET_CYCLE_LENGTH / cycle_length)), step_count)
    width = int(np.ceil(period))
    starts = np.arange(-(phase % period), step_count, period).round().astype(np.intp)
    phases = _split_range(width, _MAX_PHASES)
    cycles = _split_range(starts.size, min(max_cycles, 2 * series_count * phases.shape[1]))
    steps = starts[cycles][:, None, :, None] + phases[None, :, None, :]
    steps = steps.reshape(-1, *steps.shape[2:])
    wrapped = np.where(steps < 0, steps + width, np.where(steps < step_count, steps, steps - width))
    return wrapped.clip(0, step_count - 1), wrapped != steps


def _split_range(count: int, max_width: int) -> Ints:
    """Return the fewest windows of equal width that cover range(`count`), one per row."""
    window_count = -(-count // max_width)
    width = -(-count // window_count)
    starts = np.linspace(0, count - width, window_count).round().astype(np.intp)
    return starts[:, None] + np.arange(width)


class KroneckerPrecision:
    """Q = U diag(w) Uᵀ per block, with U = U_series ⊗ U_cycle ⊗ U_phase. It implements `Precision`.

    Each factor holds the eigenvectors of the Gram matrix along its axis, and
    w = (smoothed (Uᵀ x)² + floor)^(−_VARIANCE_EXPONENT).
    """

    def __init__(self, blocks: Floats, missing_indices: Ints) -> None:
        """Estimate Q from `blocks` (x): (block_count, series_count, cycle_count, phase_count)."""
        count, shape = len(blocks), blocks.shape
        unfoldings = (np.moveaxis(blocks, a, 1).reshape(count, shape[a], -1) for a in (1, 2, 3))
        self._factors = [np.linalg.eigh(matrix @ matrix.mT)[1] for matrix in unfoldings]
        self._transposes = [factor.mT for factor in self._factors]
        smoothers = [_build_rank_smoother(size) for size in shape[1:]]
        variances = _apply_kronecker(smoothers, _apply_kronecker(self._transposes, blocks) ** 2)
        subsample = variances.reshape(count, -1)[:, ::7]
        medians = np.partition(subsample, subsample.shape[1] // 2)[:, subsample.shape[1] // 2]
        variances += _VARIANCE_FLOOR * medians[:, None, None, None] + 1e-9
        self._weights = variances**-_VARIANCE_EXPONENT
        diagonal = _apply_kronecker([factor**2 for factor in self._factors], self._weights)
        self._diagonal = diagonal.take(missing_indices)

    def apply_precision(self, values: Floats) -> Floats:
        coefficients = _apply_kronecker(self._transposes, values)
        coefficients *= self._weights
        return _apply_kronecker(self._factors, coefficients)

    def apply_preconditioner(self, vector: Floats) -> Floats:
        return vector / self._diagonal


def _apply_kronecker(matrices: Sequence[Floats], blocks: Floats) -> Floats:
    """Return (A ⊗ B ⊗ C) x for each block x, where `matrices` act on series, cycle and phase."""
    (A, B, C), (block_count, series_count, _, phase_count) = matrices, blocks.shape
    product = (blocks.reshape(block_count, -1, phase_count) @ C.mT).reshape(blocks.shape)
    product = B[:, None] @ product
    return np.asarray((A @ product.reshape(block_count, series_count, -1)).reshape(blocks.shape))


@lru_cache(maxsize=16)
def _build_rank_smoother(size: int) -> Floats:
    """Return a (1, size, size) Gaussian kernel in log rank. As in `eigh`, rank 1 comes last."""
    ranks = np.arange(size, 0, -1)
    kernel = np.exp(-0.5 * (np.log(ranks[:, None] / ranks) / _LOG_RANK_BANDWIDTH) ** 2) / ranks
    return np.asarray(kernel / kernel.sum(axis=1, keepdims=True), np.float32)[None]
