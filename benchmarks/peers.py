"""The imputation methods that tscomplete is compared with.

Each maps an array of shape (step_count, series_count), with NaN where missing, to a filled one.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.impute import IterativeImputer, KNNImputer
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

MAX_FACTOR_COUNT = 3
MAX_EM_ITERATIONS = 50


def interpolate_linear(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()


def impute_iterative(values: np.ndarray) -> np.ndarray:
    return IterativeImputer(random_state=0).fit_transform(values)


def impute_nearest_neighbors(values: np.ndarray) -> np.ndarray:
    return KNNImputer().fit_transform(values)


def impute_dynamic_factor(values: np.ndarray) -> np.ndarray:
    """Return the Kalman-smoothed values of a factor model with AR(1) idiosyncratic terms."""
    factor_count = int(np.clip(values.shape[1] // 2, 1, MAX_FACTOR_COUNT))
    model = DynamicFactorMQ(values, factor_multiplicities=factor_count, standardize=False)
    result = model.fit(maxiter=MAX_EM_ITERATIONS, disp=False)
    return np.asarray(result.predict(information_set="smoothed"))


PEERS = {
    "interpolate": interpolate_linear,
    "IterativeImputer": impute_iterative,
    "KNNImputer": impute_nearest_neighbors,
    "DynamicFactorMQ": impute_dynamic_factor,
}


def run_peer(name: str, values: np.ndarray) -> np.ndarray:
    """Run a peer on the standardized series that vary. Other series are returned unchanged."""
    is_varying = np.fmax.reduce(values) > np.fmin.reduce(values)
    varying = values[:, is_varying]
    means, scales = np.nanmean(varying, axis=0), np.nanstd(varying, axis=0)
    predictions = values.copy()
    # The iterative peers warn whenever they stop at their iteration limit.
    with warnings.catch_warnings(action="ignore"):
        predictions[:, is_varying] = PEERS[name]((varying - means) / scales) * scales + means
    return predictions
