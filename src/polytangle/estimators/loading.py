"""From a model file to the estimator that wrote it."""

from os import PathLike
from typing import TYPE_CHECKING

from polytangle.estimators.forecaster import Forecaster
from polytangle.estimators.neural import NeuralForecaster
from polytangle.io.storage import read_model
from polytangle.models.saved import SavedRegressor
from polytangle.models.settings import Settings

if TYPE_CHECKING:
    from polytangle.estimators.regressor import PolynomialRegressor


def load(path: str | PathLike[str]) -> "Forecaster | NeuralForecaster | PolynomialRegressor":
    """Read a model that `save` wrote. No code in the file is run.

    Args:
        path: The file.

    Returns:
        A fitted estimator of the class that was saved.

    Example:
        >>> pt.Forecaster("lags", order=1, lags=1).fit(np.arange(50.0)).save("ramp.ptm")
        >>> pt.load("ramp.ptm").forecast(1).round(6)
        array([50.])
    """
    saved = read_model(path)
    if isinstance(saved, SavedRegressor):
        from polytangle.estimators.regressor import PolynomialRegressor  # it is slow to import

        return PolynomialRegressor.holding(saved)
    given = vars(saved.settings)
    model = Forecaster(**given) if type(saved.settings) is Settings else NeuralForecaster(**given)
    model.saved_ = saved
    return model
