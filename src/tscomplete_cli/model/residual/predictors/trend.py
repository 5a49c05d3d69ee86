"""The trend alone, which is optimal for white-noise residuals such as those of sparse counts."""

import numpy as np

from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.panel import Floats


class TrendPredictor(BasePredictor):
    prior_weight = 0.02

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        trend = cluster.partition.trend[cluster.members]
        variances = np.nanvar(cluster.partition.transformed[cluster.members] - trend, axis=1)
        return cluster.extract_fills(trend, variances.repeat(cluster.missing_counts))
