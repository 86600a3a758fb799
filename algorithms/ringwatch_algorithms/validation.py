"""scikit-learn's checks of an estimator's input."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

_FLOATS = [np.float64, np.float32]


def checked_input(
    estimator: BaseEstimator, X: Any, *, least_columns: int = 1, sparse: bool = False
) -> Any:
    """X as a finite table of floats, with its columns noted on the estimator."""
    # Asking what kind of data frame X might be takes a fifth of a small fit.
    table = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2
    if table and len(X) and X.shape[1] >= least_columns and _surely_finite(X):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        return X
    return validate_data(
        estimator,
        X,
        accept_sparse=sparse and "csr",
        dtype=_FLOATS,
        ensure_min_features=least_columns,
    )


def _surely_finite(values: Any) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values.sum()))
