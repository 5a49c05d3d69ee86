"""A second Kronecker model on shorter blocks, for correlations that change with the season."""

import numpy as np

from tscomplete_cli.model.residual.gaussian.kronecker_model import impute_kronecker
from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.model.residual.predictors.kronecker import KroneckerPredictor
from tscomplete_cli.model.residual.predictors.spectral import SpectralPredictor
from tscomplete_cli.panel import Floats

_MAX_CYCLES = 36  # Per tensor block: half of the default. A judgement.


class LocalKroneckerPredictor(BasePredictor):
    """Starts from the mean of the spectral and Kronecker fills.

    To decorrelate its errors from those of `KroneckerPredictor`, it uses no power transform and no
    auxiliary series, and it shifts the cycle boundaries by half a cycle.
    """

    prior_weight = 0.24

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        partition, members, indices = cluster.partition, cluster.members, cluster.missing_indices
        scale, cycle = partition.transform.data_scale, partition.config.cycle_length
        initial, missing_mask = partition.observations[members], partition.missing_mask[members]
        initial.put(indices, (previous[SpectralPredictor] + previous[KroneckerPredictor]) / 2)
        z = scale.select_series(members).standardize_values(initial)
        phase = int(partition.config.grid.local_step_index[0] + cycle / 2)
        rounds = partition.limits.kronecker_rounds
        z = impute_kronecker(z.astype(np.float32), missing_mask, cycle, phase, rounds, _MAX_CYCLES)
        series = members.repeat(cluster.missing_counts)
        return np.asarray(z.take(indices) * scale.scales[series] + scale.centers[series])
