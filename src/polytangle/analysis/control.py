"""A model inside a control loop: one step at a time, and its derivatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, InputError, real_array, require_memory
from polytangle.data.frames import Data
from polytangle.data.instants import read_sample
from polytangle.data.records import Channels
from polytangle.models.saved import Saved
from polytangle.program.program import Program
from polytangle.program.trace import with_constant_weights


@dataclass(eq=False)
class Stepper:
    """Call it with one sample's inputs to get that sample's outputs. `state` may be read or set.

    Example:
        >>> step = pt.Forecaster(order=1, lags=1).fit(0.9 ** np.arange(50)).stepper([1.0])
        >>> saved, first = step.state, step()
        >>> step.state = saved
        >>> step() == first
        True
    """

    program: Program
    inputs: Channels
    flat: bool
    state: Array

    def __call__(self, u: Data = ()) -> Data:
        y, self.state = self.program.run_from(self.state, read_sample(self.inputs, u)[None])
        return y.item() if self.flat else y[0]


class Jacobians(NamedTuple):
    """The derivatives of the next state by the state (A) and the inputs (B), and of y (C, D)."""

    A: Array
    B: Array
    C: Array
    D: Array


def differentiated(program: Program, state: Array, u: Array) -> tuple[Array, Array, Jacobians]:
    """Take one step. Return the next state, the outputs and the derivatives."""
    n, plain = len(state), with_constant_weights(program)
    require_memory(len(plain.results) * (n + len(u)), "The Jacobian", "Fit fewer lags.")
    # With the state and the input taken as weights, their derivatives are sensitivities.
    function = Program(plain.code, plain.memory, plain.results, n + len(u), 0, 0)
    function = function.with_weights(np.append(state, u))
    [(_, [values], [J])] = function.sensitivities(np.empty(0), np.empty((1, 0)))
    return values[:n], values[n:], Jacobians(J[:n, :n], J[:n, n:], J[n:, :n], J[n:, n:])


def jacobians(saved: Saved, state: ArrayLike, u: Data) -> Jacobians:
    """See `Forecaster.jacobians`."""
    program, values = saved.fitted.program, real_array("state", state).ravel()
    if len(values) != program.n_state or not np.isfinite(values).all():
        raise InputError(
            f"state={state!r:.60} is no state of this model. Give {program.n_state} finite "
            "numbers, as in model.stepper().state."
        )
    return differentiated(program, values, read_sample(saved.inputs, u))[2]
