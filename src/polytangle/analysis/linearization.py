"""The linear model about an operating point."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polytangle.analysis.confidence import NUDGE, Confidence
from polytangle.analysis.control import Jacobians
from polytangle.analysis.equilibria import Equilibria, Point, brief, steady_states
from polytangle.analysis.realisation import minimal, transfer
from polytangle.base import Array, InputError, distinct, extra, real_array, whole_number
from polytangle.data.frames import Data
from polytangle.data.instants import read_sample
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved

if TYPE_CHECKING:
    from control import StateSpace


@dataclass(frozen=True, eq=False)
class Linearization:
    """x[t+1] = A x[t] + B du[t] and dy[t] = C x[t] + D du[t], in deviations from `u` and `y`.

    Attributes:
        dt: The sample time, in seconds for dated data.
        state: The model's own state at the operating point, as `stepper().state` holds it.
        projection: From the model's state to this one: x = projection @ (its state - `state`).
        stable: Whether every mode that the outputs can show dies out, even one that no input
            excites and that `A` therefore lacks.
        others: The other equilibria found for `u`, each a `Linearization`.

    Example:
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
        >>> point = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u).linearize(u=1)
        >>> point.y.round(3), point.A.round(3), point.stable
        (array([2.]), array([[0.5]]), True)
    """

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float
    y: Array
    u: Array
    state: Array
    projection: Array = field(repr=False)
    stable: bool
    others: tuple["Linearization", ...] = field(repr=False)
    _fitted: Fitted = field(repr=False)

    @property
    def system(self) -> tuple[Array, Array, Array, Array, float]:
        """The tuple that `scipy.signal` takes, and the arguments of `control.ss`."""
        return self.A, self.B, self.C, self.D, self.dt

    def to_control(self) -> "StateSpace":
        """Hand the system to python-control, which the `control` extra installs.

        Returns:
            A discrete `control.StateSpace` whose signals have the channels' names, with an
            underscore for any dot.

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> point = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u).linearize()
            >>> point.to_control().input_labels
            ['u']
        """
        control, summary = extra("control", "to_control"), self._fitted.summary
        self._require_inputs("to_control")
        inputs, outputs = (
            distinct(name.replace(".", "_") for name in names)
            for names in (summary.inputs, summary.outputs)
        )
        return control.ss(*self.system, inputs=inputs, outputs=outputs)

    def frequency_response(self, frequencies: ArrayLike) -> np.ndarray:
        """Evaluate the transfer function on the unit circle.

        Args:
            frequencies: In radians per unit of time. The Nyquist frequency is `pi / dt`.

        Returns:
            A complex array (frequencies, outputs, inputs).

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> point = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u).linearize()
            >>> point.frequency_response([0, np.pi]).real.round(3).ravel()
            array([2.   , 0.667])
        """
        self._require_inputs("A frequency response")
        omega = real_array("frequencies", frequencies).ravel()
        if not np.isfinite(omega).all():
            raise InputError(
                f"frequencies={frequencies!r:.60} is not allowed. Give finite numbers."
            )
        return transfer(Jacobians(self.A, self.B, self.C, self.D), np.exp(1j * omega * self.dt))

    def bode(
        self, frequencies: ArrayLike | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """Tabulate the gain, as a ratio, and the unwrapped phase, in degrees.

        Args:
            frequencies: As in `frequency_response`. By default, three decades up to Nyquist.
            level: A confidence such as 0.9, to add a lower and an upper column for both.

        Returns:
            A row for each output, input and frequency.

        Example:
            >>> u = np.random.default_rng(0).normal(size=200)
            >>> y = np.convolve(u, 0.5 ** np.arange(60))[:200]
            >>> point = pt.Forecaster("lags", order=1, lags=1, input_lags=0).fit(y, u).linearize()
            >>> point.bode([0.5]).round(2)
              output input  frequency  gain  phase
            0      y     u        0.5  1.64 -23.13
        """
        if frequencies is None:
            frequencies = np.geomspace(1e-3, 1, 200) * np.pi / self.dt
        response, omega = self.frequency_response(frequencies), np.ravel(frequencies)
        columns = {
            "gain": abs(response),
            "phase": np.degrees(np.unwrap(np.angle(response), axis=0)),
        }
        if level is not None:
            columns |= self._bands(columns["gain"], columns["phase"], omega, level)
        keys = self._fitted.summary.outputs, self._fitted.summary.inputs, omega
        index = pd.MultiIndex.from_product(keys, names=["output", "input", "frequency"])
        table = {name: np.moveaxis(values, 0, -1).ravel() for name, values in columns.items()}
        return pd.DataFrame(table, index).reset_index()

    def _bands(self, gain: Array, phase: Array, omega: Array, level: float) -> dict[str, Array]:
        confidence, z = Confidence.of(self._fitted, level), np.exp(1j * omega * self.dt)
        point = Point.of(self._fitted.program, self.state, self.u)
        nominal = transfer(point.jacobians, z)
        moved = np.array([transfer(jacobians, z) for jacobians in confidence.nudged(point)])
        by_gain = confidence.half_width((abs(moved) - abs(nominal)) / NUDGE)
        turns = np.angle(moved * nominal.conj(), deg=True)
        by_phase = confidence.half_width(turns / NUDGE).clip(max=180)
        return {
            "gain lower": (gain - by_gain).clip(0),
            "gain upper": gain + by_gain,
            "phase lower": phase - by_phase,
            "phase upper": phase + by_phase,
        }

    def _require_inputs(self, what: str) -> None:
        if not len(self.u):
            raise InputError(f"{what} needs a model with inputs, and this has none. Use A and C.")


def linearize(saved: Saved, y: Data, u: Data, states: int | None) -> tuple[Linearization, str]:
    """See `Forecaster.linearize`. Also return what the caller should be warned of."""
    fitted, states = saved.fitted, None if states is None else whole_number("states", states, 1)
    u = fitted.model.u_scaling.mean.copy() if u is None else read_sample(saved.inputs, u)
    if y is not None:
        [state] = steady_states(fitted, read_sample(saved.outputs, y)[None], u)
        return _about(saved, Point.of(fitted.program, state, u), states), ""
    equilibria = Equilibria.of(saved, u)
    point = equilibria.required("Give y as well.")
    others = tuple(_about(saved, other, states) for other in equilibria.others)
    note = equilibria.note
    if rivals := ", ".join(brief(other.y) for other in others if other.stable):
        note += f" Besides y={brief(point.y)}, the model can rest at y={rivals}: see .others."
    return _about(saved, point, states, others), note.strip()


def _about(
    saved: Saved, point: Point, states: int | None, others: tuple[Linearization, ...] = ()
) -> Linearization:
    (A, B, C, D), model = point.jacobians, saved.fitted.model
    if not all(np.isfinite(part).all() for part in point.jacobians):
        raise InputError(
            f"The model overflows at u={brief(point.u)}. Choose a point nearer its data."
        )
    L, R = minimal(A, B * model.u_scaling.deviation, (C.T / model.y_scaling.deviation).T, states)
    return Linearization(
        *(L @ A @ R, L @ B, C @ R, D),
        dt=saved.span,
        y=point.y,
        u=point.u,
        state=point.state,
        projection=L,
        stable=point.stable,
        others=others,
        _fitted=saved.fitted,
    )
