"""Everything that a fit leaves behind."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.models.dynamics import Scaled
from polytangle.models.intervals import Calibration
from polytangle.models.narx import Lags
from polytangle.models.summary import Summary
from polytangle.networks.network import Network
from polytangle.program.program import Program
from polytangle.program.trace import trace

Names = tuple[tuple[str, ...], tuple[str, ...]]  # of the outputs, and of the inputs


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The free runs that a fit was judged by, in the data's units."""

    truth: Array  # (runs, steps, outputs)
    runs: Array  # (contenders, runs, steps, outputs), in the order of `Summary.contenders`


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Scaled
    summary: Summary
    seen: Array  # (2, outputs + inputs): each channel's lowest and highest training value
    marginals: Marginals | None  # of a lag model's standardised variables
    calibration: Calibration
    held_out: HeldOut | None = field(default=None, metadata={"saved": False})  # it is the data

    @cached_property
    def program(self) -> Program:
        return trace(self.model)

    def counts(self) -> tuple[int, int]:
        """Count the outputs and the inputs, in a way that checks the shape of every array."""
        return self.program.n_outputs, self.program.n_inputs

    def runs(self, states: Array, u: Array, starts: Indices, steps: int) -> Array:
        """Run freely from each of `states`, reading `u` from the matching row of `starts` on."""
        return self.program.run(states, u, starts, steps)[0]

    def run(self, past: Series, u: Array) -> Array:
        """Run freely on from `past`, a step for each row of `u`."""
        state = self.model.start(past, np.array([len(past)]))
        return self.runs(state, u, np.zeros(1, int), len(u))[0]

    def excursion(self, y: Array, u: Array) -> tuple[int, str] | None:
        """Find the first row that is well outside the training range, and describe it."""
        low, high = self.seen
        margin = 0.1 * (high - low) + 1e-9 * np.abs(high)
        columns, names = [*y.T, *u.T], self.summary.outputs + self.summary.inputs
        found = [
            (int(((x < a) | (x > b)).argmax()), k)
            for k, (x, a, b) in enumerate(zip(columns, low - margin, high + margin, strict=True))
            if len(x) and (x.min() < a or x.max() > b)
        ]
        if not found:
            return None
        row, k = min(found)
        return row, f"{names[k]} is {columns[k][row]:.4g}, against {low[k]:.4g} to {high[k]:.4g}"

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        dynamics, summary = self.model.dynamics, self.summary
        if not isinstance(dynamics, Lags) or self.marginals is None:
            raise InputError(
                f"This model is no plain polynomial of its lags ({summary.choice}). "
                "Use diagnose, or fit with dynamics='lags' and network='terms' or 'mps'."
            )
        names = dynamics.window.names(summary.outputs, summary.inputs)
        return dynamics.function, self.marginals, names
