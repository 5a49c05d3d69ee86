"""Stacking: convex weights for the base predictors, estimated from their holdout errors."""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series, find_runs
from tscomplete_cli.model.residual.base_predictions import BasePredictions, SpectralOutputs
from tscomplete_cli.panel import Floats, Ints, Mask

# Judgements: the prior standard deviation of the pooled weights about the predictors' prior
# weights, and of a series' weights about the pooled ones.
_POOLED_PRIOR_STD, _SERIES_PRIOR_STD = 0.25, 0.06
_HALF_WEIGHT_LOSS_RATIO = 9  # This multiple of the best loss halves a prior weight. A judgement.
_GAUSSIAN_KURTOSIS = 3
_EPSILON = 1e-30  # Prevents division by zero.


@dataclass(frozen=True)
class ImputedPanel:
    """The stacked result of one run. The fields other than `values` are those of the run."""

    values: Floats
    """The observations and the fills, in data units."""
    missing_mask: Mask
    residuals: Floats
    spectral: SpectralOutputs

    def shift_fills(self, offsets: Floats) -> ImputedPanel:
        """Return a copy with `offsets`, of shape (missing_count,), added to the fills."""
        values = self.values.copy()
        values[self.missing_mask] += offsets
        return replace(self, values=values)


def stack_predictions(run: BasePredictions, weights: Floats) -> ImputedPanel:
    """Fill each missing cell of series j with Σₖ weights[j, k] · run.fills[k]."""
    values, counts = run.observations.copy(), count_by_series(run.missing_mask)
    # Summing differences from one predictor preserves precision when the data has a large offset.
    reference, pairs = run.fills[0], zip(weights.T, run.fills, strict=True)
    values[run.missing_mask] = reference + sum(w.repeat(counts) * (f - reference) for w, f in pairs)
    return ImputedPanel(values, run.missing_mask, run.residuals, run.spectral)


def fit_weights(folds: list[BasePredictions], observations: Floats, scales: Floats) -> Floats:
    """Return the (series_count, predictor_count) weights from the holdout errors of `folds`.

    Errors are divided by `scales`, the standard deviation of each series.
    """
    observed_mask, errors, gaps = ~np.isnan(observations), [], []
    for fold_index, fold in enumerate(folds):
        holdout_mask = fold.missing_mask & observed_mask
        series, starts, lengths = find_runs(holdout_mask)
        fills = fold.fills.compress(holdout_mask[fold.missing_mask], axis=1)
        errors.append((fills - observations[holdout_mask]) / scales[series].repeat(lengths))
        gaps.append([series, lengths, starts * len(folds) + fold_index])
    observation_count = int(np.count_nonzero(observed_mask)) / len(observations)
    prior = np.array([p.get_prior_weight(observation_count) for p in folds[0].predictors])
    variances = np.mean([fold.spectral.error_variances for fold in folds], axis=0)
    return estimate_weights(np.hstack(errors), np.hstack(gaps), prior / prior.sum(), variances)


def estimate_weights(errors: Floats, gaps: Ints, prior: Floats, variances: Floats) -> Floats:
    """Return (series_count, predictor_count) weights whose rows are nonnegative and sum to 1.

    The weights minimize the squared stacked error under a hierarchical ridge: pooled weights
    shrink toward `prior`, and each series' weights toward the pooled ones.

    `errors` has shape (predictor_count, holdout_count), ordered by gap. `gaps` has shape
    (3, gap_count): each gap's series index, its length, and a label shared by the gaps that start
    at the same step of the same fold. `variances` is each series' expected error variance.
    """
    (series, lengths, labels), series_count = gaps, len(variances)
    if series.size == 0:
        return np.tile(prior, (series_count, 1))
    starts = np.cumsum(lengths) - lengths
    # Shape (gap_count, predictor_count, predictor_count): the Gram matrix of each gap's errors.
    grams = np.array([np.add.reduceat(row * errors, starts, axis=1) for row in errors]).T
    inflation = np.sqrt(_estimate_design_effect(grams @ prior, lengths, labels))
    pooled = _solve_ridge(grams, np.zeros_like(series), prior[None], _POOLED_PRIOR_STD / inflation)
    # On a noiseless series a few gaps prove one predictor 100 times better, so the others lose
    # prior weight. The floor at the expected loss prevents this by chance on a noisy series.
    losses = _sum_by_group(series, np.diagonal(grams, axis1=1, axis2=2), series_count)
    best = np.maximum(losses.min(axis=1), variances * np.bincount(series, lengths, series_count))
    loss_ratios = losses / (_HALF_WEIGHT_LOSS_RATIO * best[:, None] + _EPSILON)
    series_priors = (pooled + prior / 100) / (1 + loss_ratios**2)
    series_priors /= series_priors.sum(axis=1, keepdims=True)
    return _solve_ridge(grams, series, series_priors, _SERIES_PRIOR_STD / inflation)


def _estimate_design_effect(gradients: Floats, lengths: Ints, labels: Ints) -> float:
    """Return the number of gaps per independent sample, which is large for blackouts.

    It is the variance of the `gradients` summed by label over their variance if independent, and
    at least 1. `gradients` is (gap_count, predictor_count): the gradient of each gap's loss.
    """
    gradients = gradients - gradients.mean(axis=1, keepdims=True)
    gradients -= np.outer(lengths, gradients.sum(axis=0) / lengths.sum())
    label_sums = _sum_by_group(labels, gradients, labels.max() + 1)
    return max(float(np.sum(label_sums**2) / (np.sum(gradients**2) + _EPSILON)), 1)


def _sum_by_group(groups: Ints, terms: Floats, group_count: int) -> Floats:
    """Sum `terms` along axis 0 by the index `groups`, giving shape (group_count, ...)."""
    sums = [np.bincount(groups, column, group_count) for column in terms.reshape(len(groups), -1).T]
    return np.array(sums, float).T.reshape(group_count, *terms.shape[1:])


def _solve_ridge(grams: Floats, groups: Ints, priors: Floats, prior_std: float) -> Floats:
    """Minimize wᵀ G w + λ |w − prior|² on the simplex, for each row of `priors`.

    G sums the `grams` of the gaps whose entry in `groups` is that row. With L the loss of a gap at
    the prior, λ = Σ L² / (3 Σ L) / prior_std². For independent Gaussian errors the first factor is
    their variance, and it is larger if a few gaps dominate the loss.
    """
    group_count, predictor_count = priors.shape
    L = np.einsum("gi,gij,gj->g", priors[groups], grams, priors[groups])
    totals, squares = np.bincount(groups, L, group_count), np.bincount(groups, L**2, group_count)
    G = _sum_by_group(groups, grams, group_count)
    ridge = squares / (_GAUSSIAN_KURTOSIS * totals + _EPSILON) / prior_std**2
    ridge += 1e-9 * np.trace(G, axis1=1, axis2=2) + _EPSILON
    return solve_on_simplex(G / ridge[:, None, None] + np.eye(predictor_count), priors)


def solve_on_simplex(grams: Floats, targets: Floats) -> Floats:
    """Approximately minimize wᵀ G w − 2 tᵀ w subject to w ≥ 0 and Σ w = 1.

    `grams` (G) has shape (problem_count, n, n) and `targets` (t) has (problem_count, n). On the
    free weights, w = a + ν b with a = G⁻¹ t, b = G⁻¹ 1 and ν such that Σ w = 1. The most negative
    weight is fixed at 0 until none is negative, and is never released.
    """
    free = np.ones(targets.shape, dtype=bool)
    while True:
        G = np.where(free[:, :, None] & free[:, None, :], grams, np.eye(targets.shape[1]))
        a, b = np.linalg.solve(G, np.stack([targets * free, 1.0 * free], axis=2)).T
        weights: Floats = (a + b * (1 - a.sum(axis=0)) / b.sum(axis=0)).T
        is_infeasible = weights.min(axis=1) < 0
        if not is_infeasible.any():
            return weights
        free[is_infeasible, weights[is_infeasible].argmin(axis=1)] = False
