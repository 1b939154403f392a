"""The estimator for time series whose model is a polynomial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Self

import pandas as pd

from polytangle.analysis import (
    control,
    grids,
    linearization,
    online,
    responses,
    running,
    spread,
    update,
)
from polytangle.analysis.terms import terms_table
from polytangle.base import Array
from polytangle.data import groups
from polytangle.data.frames import Data
from polytangle.entropy.marginals import Marginals
from polytangle.estimators.estimator import Estimator, warn
from polytangle.export.schedule import Schedule
from polytangle.export.symbolic import to_casadi
from polytangle.io.atomic import write_atomically
from polytangle.models.declarations import Declared
from polytangle.models.settings import Lags, Settings, checked_shape
from polytangle.models.summary import DOUBTS
from polytangle.networks.network import Network

if TYPE_CHECKING:
    import casadi
    from sympy import Eq


@dataclass(eq=False)
class Forecaster(Estimator):
    """Learns how a series goes on, from its own past and from any inputs.

    Whatever is left as None or "auto" is chosen by free runs on held-out rows.

    Args:
        dynamics: How the polynomial is wired in time: "auto", "lags" (NARX), "state" (nonlinear
            state space), "rnn" or "flow" (an ODE, sparse as in SINDy where the data allow).
        network: How the polynomial is stored: "auto", "symmetric" (either of its forms, "terms"
            and "powers"), "mps", "tree", "graded", "ring", "shared", "tied" or "mera".
        representation: The sites of a tensor network: "auto", "original" or "dual".
        order: The total degree; on ungraded dual sites, the degree in each variable. 1 is linear.
        lags: Of the outputs. n means 1..n, and a sequence is literal. A dictionary gives them by
            the channels' names, and leaves the others to the search.
        input_lags: The same for the inputs, where n means 0..n.
        bond_dim: The largest bond of a tensor network.
        warmup: The most past rows that the model may need before it runs freely.
        horizon: The number of steps ahead to choose the model for.
        effort: "quick", "normal" or "thorough". It counts work, not seconds, so a seed repeats.
        n_jobs: The most cores to use. The result does not depend on it.
        random_state: The seed.
        device: A PyTorch device such as "cuda", for the work on rows in least squares and sweeps.
        channels: Overrides what is recognised, by name: "real", "positive", "log", "angle",
            "degrees", "radians" or, for an input, "category" or a list of its categories.
        features: Formulas that a law may use as further variables, such as ["sin(angle)"].
        terms: The only terms of a law, such as ["x", "x*y"]. Each output chooses from a list, and
            takes all of its own from a dictionary by output. A prime marks a derivative: "x'".
        noise: "robust" discounts spikes, sentinels and a stuck sensor. "gaussian" keeps every cell.
        grid: The columns are points of a field of this shape, such as (128,) or (32, 32). Further
            species follow one another.
        states: The number of hidden states. The result is then one model, and no median.
        integrator: Whether the outputs sum their changes, with a pole at exactly 1, or the names
            of those that do.
        feedthrough: Whether an input acts on the outputs of its own row.
        dead_time: The rows that pass before an input has any effect: one number, or by name.
        stable: Whether every equilibrium in the training range has its poles in the unit circle.

    Example:
        >>> y = [0.3]
        >>> for _ in range(99):
        ...     y.append(3.9 * y[-1] * (1 - y[-1]))
        >>> pt.Forecaster("lags", order=2, lags=1).fit(y).forecast(1, history=[0.5]).round(6)
        array([0.975])
    """

    dynamics: str = "auto"
    network: str = "auto"
    representation: str = "auto"
    order: int | None = None
    lags: Lags | Mapping[str, Lags] = None
    input_lags: Lags | Mapping[str, Lags] = None
    bond_dim: int | None = None
    warmup: int | None = None
    horizon: int | None = None
    effort: str = "normal"
    n_jobs: int | None = None
    random_state: int | None = 0
    device: str | None = None
    channels: Declared | None = None
    features: Sequence[str] | None = None
    terms: Sequence[str] | Mapping[str, Sequence[str]] | None = None
    noise: str = "robust"
    grid: int | Sequence[int] | None = None
    states: int | None = None
    integrator: bool | Sequence[str] | None = None
    feedthrough: bool | None = None
    dead_time: int | Mapping[str, int] | None = None
    stable: bool | None = None

    def checked(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in self.get_params()}).checked()

    def update(self, y: Data, u: Data = None, *, t: Data = None) -> Self:
        """Fold in new rows, and forecast from their end. The form and the scaling stay as they are.

        The weights move only as far as improves free runs on the last of the new rows. A single
        record goes on from the earlier data, unless its time stamps say otherwise.

        Args:
            y: The new outputs, in any form that `fit` takes.
            u: Their inputs.
            t: For a continuous model, their times, if those are not the index.

        Returns:
            This forecaster.

        Example:
            >>> y = np.sin(0.3 * np.arange(121))
            >>> model = pt.Forecaster(order=1, lags=2).fit(y[:100]).update(y[100:120])
            >>> np.allclose(model.forecast(1), y[120])
            True
        """
        saved, notes = update.with_new_rows(self._saved, y, u, t)
        for note in notes:
            warn(note)
        self.saved_ = saved
        return self

    def resized(self, grid: int | Sequence[int]) -> Self:
        """Move the model of a field to a grid of another size, at the same spacing.

        Args:
            grid: The new sides.

        Returns:
            A new forecaster with the same weights. Its runs need a `history`.

        Example:
            >>> y = np.sin(np.pi / 4 * np.arange(8) - 0.3 * np.arange(40)[:, None])
            >>> longer = pt.Forecaster(grid=8, order=1, lags=1, effort="quick").fit(y).resized(16)
            >>> longer.forecast(3, history=np.tile(y, 2)).shape
            (3, 16)
        """
        model = replace(self, grid=grid)
        model.saved_ = grids.resized(self._saved, checked_shape(grid))
        return model

    def stepper(self, history: Data = None, u_history: Data = None) -> control.Stepper:
        """Run the model one sample at a time, as a control loop does.

        Args:
            history: The outputs to go on from. By default, the training data.
            u_history: The inputs of `history`.

        Returns:
            A callable from one sample's inputs to its outputs. Its `state` may be read or set.

        Example:
            >>> step = pt.Forecaster(order=1, lags=1).fit(0.9 ** np.arange(50)).stepper([1.0])
            >>> round(step(), 6), round(step(), 6)
            (0.9, 0.81)
        """
        saved = self._saved
        past = running.origin(saved, history, u_history)
        state = running.state_after(saved, past)
        return control.Stepper(saved.fitted.program, saved.inputs, past.flat, state)

    def filter(self, history: Data = None, u_history: Data = None) -> online.Tracker:
        """Return a Kalman filter that goes on from `history`, one row for each update.

        Args:
            history: The outputs so far, with NaN where none was measured. By default, the end of
                the training data.
            u_history: The inputs of `history`.

        Returns:
            A tracker, with `update`, `forecast`, `state` and `covariance`.

        Example:
            >>> y = np.sin(0.3 * np.arange(203))
            >>> tracker = pt.Forecaster(order=1, lags=2).fit(y[:200]).filter()
            >>> for measured in y[200], -999.0:
            ...     tracker.update(measured)
            >>> np.allclose(tracker.forecast(1), y[202])
            True
        """
        return online.tracker(self._saved, history, u_history)

    def smooth(self, y: Data, u: Data = None) -> Data:
        """Estimate the outputs without noise, spikes or holes, each from all rows of its record.

        Args:
            y: The measured outputs, in any form that `fit` takes.
            u: The inputs. A missing one keeps its last value.

        Returns:
            The outputs, in the form of `y`.

        Example:
            >>> y = np.sin(0.3 * np.arange(200))
            >>> model = pt.Forecaster(order=1, lags=2).fit(y)
            >>> dirty = y.copy()
            >>> dirty[[50, 90]] = np.nan, -999
            >>> np.allclose(model.smooth(dirty), y, atol=1e-4)
            True
        """
        return self._saved.outputs.returned(online.smoothed(self._saved, y, u), y)

    def sample(
        self,
        steps: int,
        paths: int = 100,
        history: Data = None,
        u: Data = None,
        u_history: Data = None,
        *,
        t: Data = None,
        t_history: Data = None,
        random_state: int | None = None,
    ) -> Array | list[Array] | dict[groups.Key, Array]:
        """Draw random futures of the measurements, with the spread that `interval` describes.

        Args:
            steps: The rows of each path.
            paths: How many to draw.
            history: The outputs to go on from. By default, the training data.
            u: The inputs of the rows to come.
            u_history: The inputs of `history`.
            t: The times wanted, as in `forecast`.
            t_history: The times of `history`.
            random_state: The seed. By default, the model's.

        Returns:
            An array (paths, steps, outputs), without the last axis if the outputs are one vector.
            A list of records gives a list of them, and a long table gives them by id.

        Example:
            >>> y = np.random.default_rng(0).normal(size=500).cumsum()
            >>> pt.Forecaster(order=1, lags=1).fit(y).sample(10, paths=200).shape
            (200, 10)
        """
        self._saved.fitted.require_uncertainty("sample")
        runs, note = running.forecasts(self._saved, steps, history, u_history, u, t, t_history)
        seed = self.random_state if random_state is None else random_state
        drawn = spread.samples(runs, paths, seed)
        warn(note)
        return drawn if groups.is_long(history) else groups.gathered(drawn, long=False)

    def linearize(
        self, y: Data = None, u: Data = None, *, states: int | None = None
    ) -> linearization.Linearization:
        """Return the linear model about the point where `y` and `u` have been held steady.

        Args:
            y: The outputs. By default, the equilibrium that the model reaches under `u`.
            u: The inputs: a number, a sequence, or values by name. By default, their means.
            states: The most states to keep, by balanced truncation. By default, all that matter.

        Returns:
            A minimal realisation `A, B, C, D` in the data's units, with `y`, `u` and `dt`.

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> model = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u)
            >>> model.linearize(u=0.5).A.round(3)
            array([[0.5]])
        """
        point, note = linearization.linearize(self._saved, y, u, states)
        warn(note)
        return point

    def jacobians(self, state: Data, u: Data = ()) -> control.Jacobians:
        """Differentiate one step exactly.

        Args:
            state: As `stepper().state` or `filter().state` holds it.
            u: The inputs: a number, a sequence, or values by name.

        Returns:
            `A` and `B`, of the next state by the state and by `u`, and `C` and `D`, of the outputs.

        Example:
            >>> model = pt.Forecaster("lags", order=1, lags=1).fit(0.9 ** np.arange(50))
            >>> model.jacobians(model.stepper().state).A.round(3)
            array([[0.9]])
        """
        return control.jacobians(self._saved, state, u)

    def static_curve(self, u: Data = None, level: float | None = None) -> pd.DataFrame:
        """Tabulate the equilibrium that `linearize` takes for each of some steady inputs.

        Args:
            u: A row for each point, or columns by name. By default, each input's range in turn.
            level: A confidence such as 0.9, to add a lower and an upper column for each output.

        Returns:
            The outputs, indexed by the inputs. They are NaN where there is no equilibrium.

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> model = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u)
            >>> model.static_curve([0, 1])["y"].round(3).abs().tolist()
            [0.0, 2.0]
        """
        curve, note = responses.static_curve(self._saved, u, level)
        warn(note)
        return curve

    def step_response(
        self, u_from: Data, u_to: Data, steps: int, level: float | None = None
    ) -> pd.DataFrame:
        """Run the nonlinear model from one input's equilibrium, under another from time 0 on.

        Args:
            u_from: The inputs before the step: a number, a sequence, or values by name.
            u_to: Those after it.
            steps: The rows to return.
            level: A confidence such as 0.9, to add a lower and an upper column for each output.

        Returns:
            The outputs, indexed by the time since the step.

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> model = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u)
            >>> model.step_response(0, 1, 3)["y"].round(3).tolist()
            [1.0, 1.5, 1.75]
        """
        response, note = responses.step_response(self._saved, u_from, u_to, steps, level)
        warn(note)
        return response

    def equations(
        self,
        format: str = "text",
        *,
        digits: int | None = None,
        expand: bool = True,
        max_terms: int = 300,
    ) -> "str | list[Eq]":
        """Write the step down, in the names and units of the data.

        Args:
            format: "text", "latex" or "sympy".
            digits: Round the numbers, and drop the terms that add less than that.
            expand: Whether to expand a polynomial, or to show named steps with their clamps.
            max_terms: The most terms to expand. A larger polynomial comes as named steps.

        Returns:
            Text, or for "sympy" a list of equations.

        Example:
            >>> model = pt.Forecaster("lags", order=1, lags=1).fit(0.9 ** np.arange(50))
            >>> model.equations(digits=3).splitlines()[0]
            'y[t] = 0.9*y[t-1]'
        """
        from polytangle.analysis.equations import equations  # SymPy is slow to import

        return equations(self._saved, format, digits, expand, max_terms)

    @property
    def outliers_(self) -> pd.DataFrame:
        """The cells that the fit discounted: `time`, `channel`, `value` and `expected`.

        For several records, `unique_id` comes first.

        Example:
            >>> y = np.sin(0.3 * np.arange(200))
            >>> y[50] = -999
            >>> pt.Forecaster(order=1, lags=2).fit(y).outliers_.round(2)
               time channel  value  expected
            0    50       y -999.0      0.65
        """
        saved = self._saved
        names = saved.outputs.names + saved.inputs.names
        return saved.fitted.outliers.table(names, saved.clock, "time")

    @property
    def terms_(self) -> pd.DataFrame:
        """A sparse model as a table of `output`, `term`, `coefficient` and `std_error`.

        A flow's terms add up to the derivative of their output, in the data's units.

        Example:
            >>> t = np.linspace(0, 8, 40)
            >>> model = pt.Forecaster("flow").fit(pd.DataFrame({"x": 1 / (1 + t)}, t))
            >>> model.terms_.round(6)
              output  term  coefficient  std_error
            0      x  x**2         -1.0        0.0
        """
        table, notes = terms_table(self._saved), self.summary_.choice.notes
        warn(next((note for note in notes if note in DOUBTS), None))
        return table

    def export(
        self,
        path: str | PathLike[str],
        history: Data = None,
        u_history: Data = None,
        *,
        dtype: str = "float64",
        jacobian: bool = False,
        filter: bool = False,
    ) -> None:
        """Write the step and a starting state to a file that runs without polytangle.

        Args:
            path: Its extension chooses the kind: .c, .h, .m, .py, .onnx or .fmu.
            history: The outputs that the starting state follows. By default, the training data.
            u_history: The inputs of `history`.
            dtype: For C, "float64" or "float32".
            jacobian: For C, whether to add a function that does what `jacobians` does.
            filter: For C, whether to add the update of the tracker that `filter` returns.

        Example:
            >>> model = pt.Forecaster("lags", order=1, lags=1).fit(0.9 ** np.arange(50))
            >>> model.export("decay.h", dtype="float32", jacobian=True)
        """
        from polytangle.export.files import exported  # Jinja is slow to import

        start = self.stepper(history, u_history).state
        parts = online.filter_parts(self.filter(history, u_history)) if filter else None
        write_atomically(path, exported(path, self._saved, start, dtype, jacobian, parts))

    def to_casadi(self) -> "casadi.Function":
        """Return the step as a function that CasADi can differentiate and optimise through.

        Returns:
            A function from `(state, u)` to `(next_state, y)`. The state is that of `stepper`.

        Example:
            >>> pt.Forecaster("lags", order=1, lags=1).fit(0.9 ** np.arange(50)).to_casadi()
            Function(step:(state,u[0])->(next_state,y) SXFunction)
        """
        return to_casadi(Schedule.of(self._saved.fitted.program))

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        """Return the map from standardised lags to the next outputs, for `entanglement`.

        Returns:
            The network, the distributions of its variables, and their names.

        Example:
            >>> model = pt.Forecaster("lags", order=1, lags=2).fit(np.sin(np.arange(50)))
            >>> model.plain_polynomial()[2]
            ('y[t-1]', 'y[t-2]')
        """
        return self._saved.fitted.plain_polynomial()
