"""Everything that a fit leaves behind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.models.dynamics import Scaled
from polytangle.models.intervals import Calibration
from polytangle.models.narx import Narx
from polytangle.models.summary import Summary
from polytangle.models.support import Support
from polytangle.networks.network import Network
from polytangle.program.clamps import Clamps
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
    support: Support
    marginals: Marginals | None  # of a lag model's standardised variables
    calibration: Calibration
    held_out: HeldOut | None = None  # it is the data, and so is not saved

    @cached_property
    def program(self) -> Program:
        return trace(self.model)

    def counts(self) -> tuple[int, int]:
        """Count the outputs and the inputs, in a way that checks the shape of every array."""
        return self.program.n_outputs, self.program.n_inputs

    def runs(self, states: Array, u: Array, starts: Indices, steps: int) -> Array:
        """Run freely from each of `states`, reading `u` from the matching row of `starts` on."""
        return self.program.run(states, u, starts, steps)[0]

    def run(self, past: Series, u: Array) -> tuple[Array, int | None]:
        """Run freely on from `past`. Also return the first row that a clamp changed, if any."""
        return self._clamps.run(self.model.start(past, np.array([len(past)])), u)

    @cached_property
    def _clamps(self) -> Clamps:
        return Clamps.of(self.program)

    def excursion(self, y: Array, u: Array) -> tuple[int, str] | None:
        """Find the first row that is well outside the training range, and describe it."""
        return self.support.excursion(y, u, self.summary.outputs + self.summary.inputs)

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        dynamics, summary = self.model.dynamics, self.summary
        if not isinstance(dynamics, Narx) or self.marginals is None:
            raise InputError(
                f"This model is no plain polynomial of its lags ({summary.choice}). "
                "Use diagnose, or fit with dynamics='lags' and network='terms' or 'mps'."
            )
        names = dynamics.window.names(summary.outputs, summary.inputs)
        return dynamics.function, self.marginals, names
