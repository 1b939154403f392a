"""Learn nonlinear dynamics as high-order polynomials in tensor-network form."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polytangle.analysis.backtests import backtest as backtest
    from polytangle.analysis.chaos import attractor_distance as attractor_distance
    from polytangle.analysis.chaos import lyapunov_exponents as lyapunov_exponents
    from polytangle.analysis.chaos import valid_prediction_time as valid_prediction_time
    from polytangle.analysis.compress import compress as compress
    from polytangle.analysis.each import fit_each as fit_each
    from polytangle.analysis.networks import to_network as to_network
    from polytangle.analysis.sensitivity import sobol as sobol
    from polytangle.analysis.validation import validate as validate
    from polytangle.base import InputError as InputError
    from polytangle.base import PolytangleWarning as PolytangleWarning
    from polytangle.diagnosis.diagnose import diagnose as diagnose
    from polytangle.entropy.laws import classify as classify
    from polytangle.entropy.measure import density_matrix as density_matrix
    from polytangle.entropy.measure import entanglement as entanglement
    from polytangle.estimators.forecaster import Forecaster as Forecaster
    from polytangle.estimators.loading import load as load
    from polytangle.estimators.neural import NeuralForecaster as NeuralForecaster
    from polytangle.estimators.regressor import PolynomialRegressor as PolynomialRegressor
    from polytangle.io.tables import read as read
    from polytangle.networks.canonical import truncate as truncate
    from polytangle.networks.convert import to_polynomial as to_polynomial
    from polytangle.reporting.page import report as report
    from polytangle.spaces.polynomial import Polynomial as Polynomial

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "Forecaster": "estimators.forecaster",
    "NeuralForecaster": "estimators.neural",
    "diagnose": "diagnosis.diagnose",
    "report": "reporting.page",
    "load": "estimators.loading",
    "read": "io.tables",
    "backtest": "analysis.backtests",
    "validate": "analysis.validation",
    "compress": "analysis.compress",
    "fit_each": "analysis.each",
    "lyapunov_exponents": "analysis.chaos",
    "valid_prediction_time": "analysis.chaos",
    "attractor_distance": "analysis.chaos",
    "PolynomialRegressor": "estimators.regressor",
    "InputError": "base",
    "PolytangleWarning": "base",
    "Polynomial": "spaces.polynomial",
    "entanglement": "entropy.measure",
    "density_matrix": "entropy.measure",
    "classify": "entropy.laws",
    "sobol": "analysis.sensitivity",
    "to_network": "analysis.networks",
    "to_polynomial": "networks.convert",
    "truncate": "networks.canonical",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'polytangle' has no attribute {name!r}")
    return getattr(import_module(f"polytangle.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
