"""The conditional mean of the multivariate stationary model, which is best in most gaps."""

from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.panel import Floats


class SpectralPredictor(BasePredictor):
    prior_weight = 0.36

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        return cluster.extract_fills(cluster.model.mean + cluster.partition.trend[cluster.inputs])
