"""The estimator for time series whose model is a PyTorch layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, cast

from polytangle.estimators.estimator import Estimator
from polytangle.models.declarations import Declared
from polytangle.models.neural import NeuralFitted, NeuralSettings, refuse

if TYPE_CHECKING:
    from torch.nn import Module


def _refusal(name: str) -> Callable[..., NoReturn]:
    return lambda *given, **named: refuse(name)


@dataclass(eq=False)
class NeuralForecaster(Estimator):
    """Trains a layer of `polytangle.nn` on its own outputs, and is then used as a `Forecaster` is.

    The layer reads `warmup` measured rows and runs freely for `horizon` steps. Adam lowers the
    RMS error of such runs. The last fifth of the rows is held out, to stop it and to judge it.

    Args:
        cell: "ttlstm", "ttrnn", "tensorized", "conv", or PyTorch's own "lstm" to compare with.
        hidden_size: The layer's outputs, which a linear map turns into the forecast.
        network: As in the layer. Here and in the next four, None leaves the layer's default.
        representation: Its sites: "original" or "dual".
        lags: The past steps that it reads.
        order: The degree of its polynomial.
        bond_dim: Its largest bond.
        warmup: By default 16, or less on short records.
        horizon: By default 20, or less on short records.
        updates: The most steps of Adam.
        batch_size: The runs in each.
        learning_rate: The peak of a schedule that ends at 0.
        n_jobs: PyTorch's threads during training. None leaves them as they are.
        random_state: The seed. PyTorch's global generator is not touched.
        channels: What the channels are, as in `Forecaster`.

    Example:
        >>> model = pt.NeuralForecaster("lstm", 4, warmup=2, horizon=2, updates=2)
        >>> model.fit(np.sin(np.arange(60))).forecast(3).shape
        (3,)
    """

    cell: str = "ttlstm"
    hidden_size: int = 32
    network: str | None = None
    representation: str | None = None
    lags: int | None = None
    order: int | None = None
    bond_dim: int | None = None
    warmup: int | None = None
    horizon: int | None = None
    updates: int = 1000
    batch_size: int = 64
    learning_rate: float = 0.01
    n_jobs: int | None = None
    random_state: int | None = 0
    channels: Declared | None = None

    def checked(self) -> NeuralSettings:
        given = {name: getattr(self, name) for name in self.get_params()}
        return NeuralSettings(**given).checked()

    @property
    def layer_(self) -> "Module":
        """The trained layer. It reads the standardised [y(t-1), u(t)]."""
        return cast(NeuralFitted, self._saved.fitted).neural.module.layer

    filter, smooth, sample = map(_refusal, ["filter", "smooth", "sample"])
    update, stepper, linearize, equations, export = map(
        _refusal, ["update", "stepper", "linearize", "equations", "export"]
    )
    to_casadi, jacobians, static_curve, step_response = map(
        _refusal, ["to_casadi", "jacobians", "static_curve", "step_response"]
    )
