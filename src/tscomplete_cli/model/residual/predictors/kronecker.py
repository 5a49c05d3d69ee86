"""The Kronecker model on transformed data, for whole missing cycles, holidays and rush hours."""

from tscomplete_cli.model.residual.gaussian.kronecker_model import impute_kronecker
from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.panel import Floats


class KroneckerPredictor(BasePredictor):
    """Starts from the spectral mean, and models the trend and the residuals together."""

    prior_weight = 0.30

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        partition, config = cluster.partition, cluster.partition.config
        initial = cluster.model.mean + partition.trend[cluster.inputs]
        missing_mask = partition.missing_mask[cluster.inputs]
        phase, rounds = int(config.grid.local_step_index[0]), partition.limits.kronecker_rounds
        return cluster.extract_fills(impute_kronecker(initial, missing_mask, config.cycle_length, phase, rounds))
