"""The conditional mean of each series under its own spectrum, for uncorrelated series."""

from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.panel import Floats


class UnivariatePredictor(BasePredictor):
    prior_weight = 0.06

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        mean = cluster.model.compute_univariate_mean(cluster.partition.limits.solver_iterations)
        return cluster.extract_fills(mean + cluster.partition.trend[cluster.inputs])
