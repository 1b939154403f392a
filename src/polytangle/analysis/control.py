"""A model inside a control loop: one step at a time, and its linear approximation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.data.records import LARGEST, Channels
from polytangle.data.series import Series
from polytangle.models.saved import Saved
from polytangle.program.program import Program
from polytangle.program.trace import trace

FIRST = np.zeros(1, int)


@dataclass(eq=False)
class Stepper:
    """Call it with one sample's inputs to get that sample's outputs. `state` may be read or set."""

    program: Program
    inputs: Channels
    flat: bool
    state: Array

    def __call__(self, u: Any = ()) -> Any:
        y, [self.state] = self.program.run(
            self.state[None], read_sample(self.inputs, u)[None], FIRST, 1
        )
        return y.item() if self.flat else y[0, 0]


@dataclass(frozen=True, eq=False)
class Linearization:
    """x[t+1] = A x[t] + B du[t] and dy[t] = C x[t] + D du[t], in deviations from `u` and `y`."""

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float
    y: Array
    u: Array
    state: Array  # at the operating point, as `Stepper` holds it

    @property
    def system(self) -> tuple[Array, Array, Array, Array, float]:
        """The tuple that `scipy.signal` takes, and the arguments of `control.ss`."""
        return self.A, self.B, self.C, self.D, self.dt


def linearize(saved: Saved, y: Any, u: Any) -> Linearization:
    """See `Forecaster.linearize`."""
    model = saved.fitted.model
    program, n = trace(model), model.n_state
    u = model.u_scaling.mean if u is None else read_sample(saved.inputs, u)
    level = model.y_scaling.mean if y is None else read_sample(saved.outputs, y)
    steady = Series.of(*(np.tile(x, (model.warmup + 1, 1)) for x in (level, u)))
    [state] = model.start(steady, np.array([model.warmup]))
    if y is None and n:
        state = _equilibrium(program, state, u)
    values, slopes = _step(program, state, u)
    blocks = slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:]
    return Linearization(*blocks, saved.span, values[n:], u.copy(), state)


def _equilibrium(program: Program, guess: Array, u: Array) -> Array:
    from scipy.optimize import root

    def drift(state: Array) -> tuple[Array, Array]:
        values, slopes = _step(program, state, u)
        return values[:n] - state, slopes[:n, :n] - np.eye(n)

    n = len(guess)
    [settled] = program.run(guess[None], np.tile(u, (5000, 1)), FIRST, 5000)[1]
    stable = np.abs(drift(settled)[0]).max() < 1e-6
    for start in (settled, guess) if stable else (guess, settled):
        found = root(drift, start, jac=True, method="lm", tol=1e-14)
        if np.abs(found.fun).max() < 1e-9 and np.abs(found.x).max() < 1e3:
            return found.x
    raise InputError(f"The model has no equilibrium near its data for u={u}. Give y as well.")


def _step(program: Program, state: Array, u: Array) -> tuple[Array, Array]:
    """Return (next state, y) and its Jacobian by (state, u)."""
    # Taking the weights, state and input all as weights makes their derivatives sensitivities.
    given = program.n_weights + program.n_state + program.n_inputs
    function = Program(program.code, program.memory, program.results, given, 0, 0)
    function = function.with_weights(np.concatenate([program.weights, state, u]))
    [(_, values, slopes)] = function.sensitivities(np.empty(0), np.empty((1, 0)))
    return values[0], slopes[0, :, program.n_weights :]


def read_sample(channels: Channels, values: Any, missing: bool = False) -> Array:
    """Read one sample: a number, a sequence in the model's order, or values by name."""
    try:
        named = isinstance(values, Mapping | pd.Series)
        ordered = [values[key] for key in channels.labels or channels.names] if named else values
        row = np.array(ordered, float).reshape(channels.count)
        if all(abs(x) <= LARGEST or (missing and x != x) for x in row.tolist()):
            return row
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(
        f"{channels.letter}={values!r} is not one sample. Give a finite number for each of "
        f"{list(channels.names)}."
    )
