"""Linear interpolation, which is optimal for a random walk and robust on short series."""

from tscomplete_cli.missing_data.gaps import interpolate_linear
from tscomplete_cli.model.residual.predictors.base import BasePredictor, ClusterData, FillsByType
from tscomplete_cli.panel import Floats

_SHORT_SERIES_LENGTH = 20  # At this observation count the prior weight is about half. A judgement.


class InterpolationPredictor(BasePredictor):
    prior_weight = 0.02

    def get_prior_weight(self, observation_count: float) -> float:
        return self.prior_weight + (_SHORT_SERIES_LENGTH / observation_count) ** 4

    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        return interpolate_linear(cluster.partition.observations[cluster.members]).take(cluster.missing_indices)
