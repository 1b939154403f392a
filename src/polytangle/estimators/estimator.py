"""What every forecaster does: read the caller's data, delegate, and wrap the result."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from os import PathLike
from typing import TYPE_CHECKING, Self

from polytangle.analysis import backtests, grids, running, spread
from polytangle.analysis.fitting import fit_data
from polytangle.base import InputError, PolytangleWarning
from polytangle.data.frames import Data
from polytangle.io.storage import write_model
from polytangle.models.neural import NeuralSettings
from polytangle.models.saved import Saved
from polytangle.models.settings import Settings
from polytangle.models.summary import Summary
from polytangle.solvers.workers import Progress

if TYPE_CHECKING:
    from sklearn.utils import Tags


@dataclass(eq=False)
class Estimator(ABC):
    """A subclass keeps its arguments untouched in its fields, as scikit-learn asks."""

    @abstractmethod
    def checked(self) -> Settings | NeuralSettings:
        """Check the settings without fitting.

        Returns:
            The settings as plain values. A wrong one raises `InputError`.

        Example:
            >>> pt.Forecaster(lags=3).checked().lags
            (1, 2, 3)
        """

    def fit(
        self,
        y: Data,
        u: Data = None,
        *,
        t: Data = None,
        progress: Progress | None = None,
        client: object = None,
    ) -> Self:
        """Choose a model and fit it. Missing cells have no weight; a long hole splits a record.

        Args:
            y: The outputs: a (rows,) or (rows, channels) array, or a frame or series. Separate
                records come as a list of them, or as a long table.
            u: The inputs, in the same form. Row t of one pairs with row t of the other.
            t: The rows' times as numbers or dates. If they are uneven, the model is a flow, and
                its usual step is their median. With dynamics="flow", the index can be uneven too.
            progress: Called with the stage, the work done, and its total.
            client: A Dask client, whose workers then do the search. Dask frames may be larger
                than memory.

        Returns:
            This forecaster.

        Example:
            >>> pt.Forecaster(order=1, lags=1).fit(0.9 ** np.arange(50)).summary_.choice.lags
            (1,)
        """
        self.saved_, note = fit_data(self.checked(), y, u, t, progress, client)
        warn(note)
        return self

    def forecast(
        self,
        steps: int | None = None,
        history: Data = None,
        u: Data = None,
        u_history: Data = None,
        *,
        t: Data = None,
        t_history: Data = None,
    ) -> Data:
        """Return the rows that follow `history`.

        Args:
            steps: The rows to forecast. With `t` it may be left out.
            history: The outputs to go on from. By default, the training data.
            u: The inputs of the rows to come.
            u_history: The inputs of `history`.
            t: For a continuous model, the times wanted. By default, the index of `u`, if any.
            t_history: The times of `history`, if they are not its index.

        Returns:
            A row for each step. A list of records gives a list, and a long table a long table.

        Example:
            >>> model = pt.Forecaster(order=1, lags=1).fit(0.9 ** np.arange(50))
            >>> model.forecast(2, history=[0.5]).round(3)
            array([0.45 , 0.405])
        """
        runs, note = running.forecasts(self._saved, steps, history, u_history, u, t, t_history)
        warn(note)
        return self._saved.outputs.returned(
            {k: run.wrap(run.y) for k, run in runs.items()}, history
        )

    def interval(
        self,
        steps: int | None = None,
        level: float = 0.9,
        history: Data = None,
        u: Data = None,
        u_history: Data = None,
        *,
        t: Data = None,
        t_history: Data = None,
    ) -> tuple[Data, Data]:
        """Return lower and upper bounds around `forecast`, which takes the same arguments.

        Args:
            steps: The rows to forecast.
            level: The probability that a measurement falls between the bounds, up to 0.99.
            history: The outputs to go on from. By default, the training data.
            u: The inputs of the rows to come.
            u_history: The inputs of `history`.
            t: For a continuous model, the times wanted.
            t_history: The times of `history`, if they are not its index.

        Returns:
            The lower and the upper bounds, each in the form of the forecast.

        Example:
            >>> y = np.random.default_rng(0).normal(size=500)
            >>> lower, upper = pt.Forecaster(order=1, lags=1).fit(y).interval(3, level=0.9)
            >>> (upper - lower).round()
            array([3., 3., 3.])
        """
        saved = self._saved
        runs, note = running.forecasts(saved, steps, history, u_history, u, t, t_history)
        bounds = {key: spread.bounds(run, level) for key, run in runs.items()}
        warn(note)
        lower, upper = (
            saved.outputs.returned(
                {k: run.wrap(bounds[k][side]) for k, run in runs.items()}, history
            )
            for side in (0, 1)
        )
        return lower, upper

    def simulate(self, u: Data, y0: Data, *, t: Data = None) -> Data:
        """Run freely through some inputs.

        Args:
            u: The inputs, from the first row of `y0` on. With `t`, None if the model has none.
            y0: The first outputs, at least `warmup_` rows.
            t: For a continuous model, the time of every row, if that is not the index of `u`.

        Returns:
            A row for each row of `u`. The first are `y0`.

        Example:
            >>> u = np.random.default_rng(0).normal(size=100)
            >>> model = pt.Forecaster(order=1, lags=1, input_lags=0).fit(2 * u, u)
            >>> model.simulate([0, 1, 3], [0]).round(3)
            array([0., 2., 6.])
        """
        y, note = running.simulate(self._saved, u, y0, t)
        warn(note)
        return y

    def score(self, y: Data, u: Data = None, *, t: Data = None) -> float:
        """Judge free runs through new rows.

        The runs are `horizon` steps long, or as long as the records, and start after the warm-up.

        Args:
            y: The outputs, as in `fit`.
            u: The inputs, in the same form.
            t: For a continuous model, the times of the rows, if they are not the index.

        Returns:
            Minus the RMS error, in training deviations.

        Example:
            >>> y = np.sin(0.3 * np.arange(100))
            >>> pt.Forecaster(order=1, lags=2).fit(y).score(y) > -1e-6
            True
        """
        value, note = backtests.score(grids.for_history(self._saved, y), y, u, t)
        warn(note)
        return value

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `load` reads.

        Args:
            path: The file.

        Example:
            >>> pt.Forecaster(order=1, lags=1).fit(0.9 ** np.arange(50)).save("decay.ptm")
            >>> pt.load("decay.ptm").warmup_
            1
        """
        write_model(path, self._saved)

    @property
    def summary_(self) -> Summary:
        """What was chosen, and its held-out error beside the baselines. Print it."""
        return self._saved.fitted.summary

    @property
    def warmup_(self) -> int:
        """The rows of history that a run needs."""
        return self._saved.fitted.fewest_rows

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Read the settings, as scikit-learn's `clone` and searches do.

        Args:
            deep: Part of scikit-learn's protocol. It changes nothing, since no setting is a model.

        Returns:
            The arguments by name, as they were given.

        Example:
            >>> pt.Forecaster(order=3).get_params()["order"]
            3
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: object) -> Self:
        """Change some settings, for the next fit.

        Args:
            **settings: New values for some of the constructor's arguments.

        Returns:
            This forecaster.

        Example:
            >>> pt.Forecaster().set_params(order=3).order
            3
        """
        if unknown := sorted(settings.keys() - self.get_params()):
            raise InputError(f"No setting is named {unknown[0]}. Use {list(self.get_params())}.")
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    @property
    def _saved(self) -> Saved:
        if "saved_" not in vars(self):
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit first.")
        return self.saved_


def warn(note: str | None) -> None:
    if note:
        warnings.warn(note, PolytangleWarning, stacklevel=3)
