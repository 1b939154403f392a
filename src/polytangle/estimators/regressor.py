"""The estimator for independent rows."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from polytangle.base import Array, InputError
from polytangle.data.frames import to_pandas
from polytangle.data.records import Channels, read_table, require_real
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.models.settings import Settings
from polytangle.networks.network import Network
from polytangle.selection.fitting import fit_series


class PolynomialRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A scikit-learn regressor whose function is a polynomial in one of the networks.

    It is a `Forecaster` with inputs and no memory, and takes the same arguments. Beyond the range
    of the training data only its linear part goes on growing.

    Attributes
    ----------
    summary_ : what was chosen, and its held-out error beside the baselines. Print it.
    """

    def __init__(
        self,
        network: str = "auto",
        representation: str = "auto",
        order: int | None = None,
        bond_dim: int | None = None,
        effort: str = "normal",
        n_jobs: int | None = None,
        random_state: int | None = 0,
        device: str | None = None,
    ) -> None:
        self.network, self.representation, self.order = network, representation, order
        self.bond_dim, self.effort = bond_dim, effort
        self.n_jobs, self.random_state, self.device = n_jobs, random_state, device

    def fit(self, X: Any, y: Any) -> Self:
        """Fit (rows, features) `X` to (rows,) or (rows, outputs) `y`."""
        settings = Settings("lags", lags=(), input_lags=0, warmup=0, **self.get_params()).checked()
        require_real(X := to_pandas(X), "X")
        require_real(y := to_pandas(y), "y")
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        x, outputs = read_table(X, "X").values, read_table(y, "y")
        rows = np.random.default_rng(settings.random_state).permutation(len(x))
        labels = getattr(self, "feature_names_in_", None)
        names = (
            Channels("y", outputs.values.shape[1], None, False).names,
            Channels("x", x.shape[1], labels, False).names,
        )
        self.fitted_ = fit_series(settings, Series.of(outputs.values[rows], x[rows]), names)
        self.summary_ = replace(self.fitted_.summary, horizon=0)
        self._flat = outputs.flat
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        require_real(X := to_pandas(X), "X")
        y = self.fitted_.program(read_table(validate_data(self, X, reset=False), "X").values)
        return y[:, 0] if self._flat else y

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        """Return the map from standardised features to the outputs, for `entanglement`."""
        if not hasattr(self, "fitted_"):
            raise InputError("This PolynomialRegressor has not been fitted. Call fit first.")
        network, marginals, _ = self.fitted_.plain_polynomial()
        return network, marginals, self.summary_.inputs
