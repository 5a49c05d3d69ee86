"""The base predictors, one per module. To add one, subclass `BasePredictor` and list it here."""

from tscomplete_cli.model.residual.hyperparameters import SolverPreset
from tscomplete_cli.model.residual.predictors.base import BasePredictor
from tscomplete_cli.model.residual.predictors.interpolation import InterpolationPredictor
from tscomplete_cli.model.residual.predictors.kronecker import KroneckerPredictor
from tscomplete_cli.model.residual.predictors.local_kronecker import LocalKroneckerPredictor
from tscomplete_cli.model.residual.predictors.spectral import SpectralPredictor
from tscomplete_cli.model.residual.predictors.trend import TrendPredictor
from tscomplete_cli.model.residual.predictors.univariate import UnivariatePredictor


def select_predictors(preset: SolverPreset) -> list[BasePredictor]:
    """Return the predictors in the order in which they run, which is that of their weights."""
    gaussian = [SpectralPredictor(), UnivariatePredictor(), KroneckerPredictor()]
    local = [LocalKroneckerPredictor()] if preset.uses_local_kronecker else []
    return [*gaussian, *local, TrendPredictor(), InterpolationPredictor()]
