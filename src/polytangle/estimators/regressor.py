"""The estimator for independent rows."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from polytangle.base import Array, InputError, distinct, require_memory
from polytangle.data.frames import Data, to_pandas
from polytangle.data.records import Channels, read_table, require_real
from polytangle.data.rows import row_weights, shuffled
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.io.atomic import write_atomically
from polytangle.io.storage import write_model
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved, SavedRegressor
from polytangle.models.settings import Settings
from polytangle.models.summary import Summary
from polytangle.networks.network import Network
from polytangle.program.trace import gradients
from polytangle.solvers.workers import Progress

if TYPE_CHECKING:
    from sympy import Eq


class PolynomialRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A scikit-learn regressor whose function is a polynomial in one of the networks.

    Whatever is left as None or "auto" is chosen on held-out rows, for each output apart.

    Args:
        network: As in `Forecaster`, or "product" for the posterior mean under a product prior.
        representation: The sites of a tensor network: "auto", "original" or "dual".
        order: The total degree; for "product" and on ungraded dual sites, that in each variable.
        bond_dim: The largest bond of a tensor network.
        effort: "quick", "normal" or "thorough".
        n_jobs: The most cores to use. The result does not depend on it.
        random_state: The seed.
        device: A PyTorch device such as "cuda", for the work on rows in least squares and sweeps.
        noise: "robust" leaves out the rows whose values are outliers. "gaussian" keeps them all.

    Attributes:
        summary_: What was chosen, and its held-out error beside the baselines. Print it.

    Example:
        >>> x = np.linspace(-1, 1, 30)[:, None]
        >>> pt.PolynomialRegressor().fit(x, x[:, 0] ** 2).predict([[0.5], [3]]).round(6)
        array([0.25, 9.  ])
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
        noise: str = "robust",
    ) -> None:
        self.network, self.representation, self.order = network, representation, order
        self.bond_dim, self.effort, self.noise = bond_dim, effort, noise
        self.n_jobs, self.random_state, self.device = n_jobs, random_state, device

    def fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a function of the rows.

        Args:
            X: The (rows, features), as an array or a frame.
            y: The (rows,) or (rows, outputs) values.
            sample_weight: How many measurements each row stands for: its noise's variance is
                inversely as this. A row of weight 0 is left out.

        Returns:
            This regressor.

        Example:
            >>> x, y = np.arange(6.0)[:, None], [0, 2, 4, 6, 8, -99]
            >>> regressor = pt.PolynomialRegressor(order=1).fit(x, y, [1, 1, 1, 1, 1, 0])
            >>> regressor.predict([[5]]).round(6)
            array([10.])
        """
        return self.fit_showing(X, y, sample_weight, None)

    def fit_showing(
        self, X: Data, y: Data, sample_weight: ArrayLike | None, progress: Progress | None
    ) -> Self:
        """As `fit`, with a function that is told of the progress."""
        from polytangle.selection.rows import fit_rows

        settings = Settings("lags", lags=(), input_lags=0, warmup=0, **self.get_params()).checked()
        require_real(X := to_pandas(X), "X")
        require_real(given := to_pandas(y), "y")
        X, y = validate_data(
            self, X, given, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        x, table = read_table(X, "X").values, read_table(y, "y")
        weights = row_weights(sample_weight, len(x))
        rows, weights = shuffled(x, table.values, weights, settings.random_state)
        series, features = (
            Series.of(table.values[rows], x[rows]),
            vars(self).get("feature_names_in_"),
        )
        inputs = Channels("x", x.shape[1], None if features is None else tuple(features), False)
        outputs = _named(Channels("y", series.y.shape[1], None, table.flat), given, inputs.names)
        names = outputs.names, inputs.names
        fitted, posteriors = fit_rows(settings, series, weights, names, progress)
        fitted = replace(fitted, outliers=fitted.outliers.in_order(rows))
        nothing = Series.of(series.y[:0].copy(), series.u[:0].copy())
        saved = Saved(settings, fitted, outputs, inputs, nothing, None, 1.0)
        self.regressor_ = SavedRegressor(saved, posteriors)
        return self

    def predict(
        self, X: Data, return_std: bool = False, return_cov: bool = False
    ) -> Array | tuple[Array, Array]:
        """Evaluate the function, and say how far a new measurement may lie from it.

        Args:
            X: The (rows, features).
            return_std: Also return each value's standard deviation, which includes the noise of a
                row of average weight. About 90% of new values lie within 1.645 of them.
            return_cov: Also return the (rows, rows) covariance instead, with a last axis for the
                outputs if `y` had one.

        Returns:
            The values, in the shape of `y`; or a pair of them and their deviations or covariance.

        Example:
            >>> rng = np.random.default_rng(0)
            >>> x = rng.uniform(-1, 1, (200, 1))
            >>> regressor = pt.PolynomialRegressor(order=1).fit(x, rng.normal(x[:, 0], 0.1))
            >>> np.round(regressor.predict([[0.5]], return_std=True), 1).ravel()
            array([0.5, 0.1])
        """
        if return_std and return_cov:
            raise InputError("return_std and return_cov are both set. Ask for one of them.")
        x = self._features(X)
        y = self._shaped(self.fitted_.program(x))
        if return_cov:
            numbers = 4 * len(x) ** 2 * len(self.summary_.outputs)
            require_memory(numbers, f"The covariance of {len(x):,} rows", "Use return_std.")
            return y, self._shaped(self.regressor_.covariance(x))
        return (y, self._shaped(self.regressor_.deviation(x))) if return_std else y

    def gradient(self, X: Data) -> Array:
        """Differentiate the function exactly, in the data's units.

        Args:
            X: The (rows, features).

        Returns:
            The (rows, features) derivatives, or (rows, outputs, features) if `y` had two axes.

        Example:
            >>> x = np.linspace(-1, 1, 30)[:, None]
            >>> pt.PolynomialRegressor(order=2).fit(x, x[:, 0] ** 2).gradient([[0.3]]).round(6)
            array([[0.6]])
        """
        x = self._features(X)
        jacobians = gradients(self.fitted_.program, x)
        return jacobians[:, 0] if self._saved.outputs.flat else jacobians

    def equations(
        self,
        format: str = "text",
        *,
        digits: int | None = None,
        expand: bool = True,
        max_terms: int = 300,
    ) -> "str | list[Eq]":
        """Write the function down, in the names and units of the data.

        Args:
            format: "text", "latex" or "sympy".
            digits: Round the numbers, and drop the terms that add less than that.
            expand: Whether to expand a polynomial, or to show named steps with their clamps.
            max_terms: The most terms to expand.

        Returns:
            Text, or for "sympy" a list of equations.

        Example:
            >>> x = np.linspace(-1, 1, 30)[:, None]
            >>> regressor = pt.PolynomialRegressor(order=2).fit(x, 3 * x[:, 0] ** 2)
            >>> regressor.equations(digits=3).splitlines()[0]
            'y = 3.0*x**2'
        """
        from polytangle.analysis.equations import equations  # SymPy is slow to import

        return equations(self._saved, format, digits, expand, max_terms)

    def export(
        self, path: str | PathLike[str], *, dtype: str = "float64", jacobian: bool = False
    ) -> None:
        """Write the function to a file that runs without polytangle, as a step with no state.

        Args:
            path: Its extension chooses the kind, as in `Forecaster.export`.
            dtype: For C, "float64" or "float32".
            jacobian: For C, whether to add a function for the derivatives.

        Example:
            >>> pt.PolynomialRegressor(order=1).fit([[0], [1], [2]], [1, 3, 5]).export("line.c")
        """
        from polytangle.export.files import exported  # Jinja is slow to import

        write_atomically(path, exported(path, self._saved, np.empty(0), dtype, jacobian, None))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the regressor to one file, which `load` reads.

        Args:
            path: The file.

        Example:
            >>> pt.PolynomialRegressor(order=1).fit([[0], [1], [2]], [1, 3, 5]).save("line.ptm")
            >>> pt.load("line.ptm").predict([[3]]).round(6)
            array([7.])
        """
        _ = self._saved
        write_model(path, self.regressor_)

    @classmethod
    def holding(cls, regressor: SavedRegressor) -> Self:
        """Make the fitted regressor that a file describes."""
        new, saved = cls(), regressor.model
        new.set_params(**{name: getattr(saved.settings, name) for name in new.get_params()})
        new.regressor_, new.n_features_in_ = regressor, saved.inputs.count
        if saved.inputs.labels:
            new.feature_names_in_ = np.array(saved.inputs.labels, object)
        return new

    @property
    def fitted_(self) -> Fitted:
        return self.regressor_.model.fitted

    @property
    def summary_(self) -> Summary:
        return self.fitted_.summary

    @property
    def outliers_(self) -> pd.DataFrame:
        """The values that the fit discounted: `row`, `channel`, `value` and `expected`.

        Example:
            >>> x = np.linspace(0, 1, 101)[:, None]
            >>> y = np.where(x[:, 0] == 0.5, -999, 4 * x[:, 0])
            >>> pt.PolynomialRegressor(order=1).fit(x, y).outliers_.round(2)
               row channel  value  expected
            0   50       y -999.0       2.0
        """
        return self.fitted_.outliers.table(self.summary_.outputs, None, "row")

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        """Return the map from standardised features to the outputs, for `entanglement`."""
        network, marginals, _ = self._saved.fitted.plain_polynomial()
        return network, marginals, self.summary_.inputs

    @property
    def _saved(self) -> Saved:
        if "regressor_" not in vars(self):
            raise InputError("This PolynomialRegressor has not been fitted. Call fit first.")
        return self.regressor_.model

    def _features(self, X: Data) -> Array:
        check_is_fitted(self, "regressor_")
        require_real(X := to_pandas(X), "X")
        return read_table(validate_data(self, X, reset=False), "X").values

    def _shaped(self, values: Array) -> Array:
        return values[..., 0] if self._saved.outputs.flat else values


def _named(outputs: Channels, y: Data, features: tuple[str, ...]) -> Channels:
    """Name the outputs as `y` does, but never as a feature or as one another."""
    names = tuple(getattr(y, "columns", [getattr(y, "name", None)]))
    if len({name for name in names if isinstance(name, str)}) != outputs.count:
        names = outputs.names
    return replace(outputs, labels=tuple(distinct(names, features)))
