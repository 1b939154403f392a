"""Newton's method for the equilibria of a model's step, from many states at once."""

import numpy as np

from polytangle.base import Array
from polytangle.program.program import Program
from polytangle.program.trace import gradients, inline, trace_function

NEWTON_STEPS = 20
DIVERGED = 1e3  # a standardised state past this is on its way to the overflow guard


def as_function(step: Program) -> Program:
    """Return the step as a function of rows, from [state, u] to [next state, y]."""
    n = step.n_state
    return trace_function(
        lambda x: np.concatenate(inline(step, x[:, :n], x[:, n:]), axis=1), n + step.n_inputs
    )


@np.errstate(all="ignore")  # a search may diverge; it then fails
def newton(function: Program, x: Array, free: np.ndarray) -> tuple[Array, np.ndarray]:
    """Move the `free` states, given by index, of each row [state, u] to where they stay.

    Returns the rows, and a mask of those that arrived. `function` comes from `as_function`.
    """
    x = x.copy()
    for left in range(NEWTON_STEPS, -1, -1):
        residuals, sizes = function(x)[:, free] - x[:, free], 1 + np.abs(x[:, free])
        errors = (np.abs(residuals) / sizes).max(axis=1, initial=0)
        bounded = (sizes < DIVERGED).all(axis=1)
        live = np.flatnonzero(bounded & (errors > 1e-12))
        if not (left and len(live)):
            break
        A = np.nan_to_num(gradients(function, x[live])[:, free[:, None], free]).clip(-1e6, 1e6)
        shifted = (1 + 1e-12) * np.eye(len(free)) - A  # regular even at an integrator's pole
        steps = np.linalg.solve(shifted, residuals[live, :, None])[..., 0]
        reach = np.abs(steps).max(axis=1) / (1 + sizes[live].max(axis=1))  # over the trust radius
        x[live[:, None], free] += steps / np.maximum(reach, 1)[:, None]
    return x, bounded & (errors < 1e-9)
