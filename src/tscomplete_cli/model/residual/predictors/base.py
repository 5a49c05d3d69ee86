"""The interface of the base predictors, and the data that they receive."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model.residual.gaussian.spectral_model import SpectralModel
from tscomplete_cli.model.residual.hyperparameters import IterationLimits, ResidualConfig
from tscomplete_cli.model.scaling import PowerTransform
from tscomplete_cli.panel import Floats, Ints, Mask

_VARIANCE_HALF_WIDTH = 15  # Missing cells on each side in the moving average. A judgement.

type FillsByType = Mapping[type[BasePredictor], Floats]


class BasePredictor(ABC):
    """A stateless method of filling the missing cells of one cluster."""

    prior_weight: float
    """The stacking weight in the absence of holdout errors. Each is a judgement."""

    def get_prior_weight(self, observation_count: float) -> float:
        """Return the unnormalized prior weight, given the mean observation count per series."""
        return self.prior_weight

    @abstractmethod
    def predict(self, cluster: ClusterData, previous: FillsByType) -> Floats:
        """Return the members' fills, of shape (missing_count,), in data units.

        `previous` holds the results of the predictors that have already run on `cluster`.
        """


@dataclass(frozen=True)
class PartitionData:
    """A partition as prepared for one run. `transformed` and what follows are transformed."""

    config: ResidualConfig
    limits: IterationLimits
    transform: PowerTransform
    observations: Floats
    missing_mask: Mask
    transformed: Floats
    """The observations, with NaN at the missing cells."""
    trend: Floats
    """The refitted trend plus the level shifts."""
    residuals: Floats
    """`transformed` minus `trend`, with initial values at the missing cells."""
    bounds: tuple[Floats, Floats]
    """Each series' lower and upper bound on its fills."""


@dataclass(frozen=True)
class ClusterData:
    """One cluster of `partition`, with the spectral model that several predictors share."""

    partition: PartitionData
    members: Ints
    inputs: Ints
    """The series indices of `SeriesCluster`."""
    model: SpectralModel
    """Fitted to the residuals of `inputs`."""
    missing_indices: Ints
    """The members' missing cells, as flat indices into an array of the members or the inputs."""
    missing_counts: Ints
    series_variances: Floats
    """Per member: the number of missing cells, and their mean posterior variance."""
    cell_variances: Floats
    """Per missing cell: the posterior variance, as a moving average of squared sampled errors."""

    @classmethod
    def from_spectral_model(
        cls, partition: PartitionData, members: Ints, inputs: Ints, model: SpectralModel
    ) -> ClusterData:
        missing_mask = partition.missing_mask[members]
        indices, counts = np.flatnonzero(missing_mask), count_by_series(missing_mask)
        squares = model.last_sampled_errors.take(indices) ** 2
        totals = np.bincount(indices // missing_mask.shape[1], squares, members.size)
        variances = totals / np.maximum(counts, 1), _compute_moving_average(squares, counts)
        return cls(partition, members, inputs, model, indices, counts, *variances)

    def extract_fills(self, transformed: Floats, variances: Floats | None = None) -> Floats:
        """Return the members' missing cells of `transformed`, clipped and in data units.

        `variances` replaces `cell_variances` in the bias correction of the inverse transform.
        """
        series, (lower, upper) = self.members.repeat(self.missing_counts), self.partition.bounds
        clipped = np.clip(transformed.take(self.missing_indices), lower[series], upper[series])
        variances = self.cell_variances if variances is None else variances
        return self.partition.transform.inverse_transform(clipped, series, variances)


def _compute_moving_average(values: Floats, lengths: Ints) -> Floats:
    """Return the centered moving average within consecutive segments of `values` of `lengths`."""
    sums, ends = np.append(0, np.cumsum(values, dtype=float)), np.cumsum(lengths)
    indices = np.arange(values.size)
    starts = np.maximum(indices - _VARIANCE_HALF_WIDTH, (ends - lengths).repeat(lengths))
    stops = np.minimum(indices + _VARIANCE_HALF_WIDTH + 1, ends.repeat(lengths))
    return np.asarray((sums[stops] - sums[starts]) / (stops - starts))
