"""Everything that a fit leaves behind."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.holes import complete_rows, held, intact_rows, interpolated
from polytangle.data.records import ending, ending_with_holes
from polytangle.data.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.models.dynamics import Scaled
from polytangle.models.field import Field
from polytangle.models.intervals import Calibration
from polytangle.models.narx import Narx
from polytangle.models.outliers import Outliers
from polytangle.models.summary import Summary
from polytangle.models.support import Support
from polytangle.models.tracking import Tracks
from polytangle.models.uncertainty import Uncertainty
from polytangle.networks.network import Network
from polytangle.networks.sparse import Shifted
from polytangle.program.clamps import Clamps
from polytangle.program.program import Program
from polytangle.program.trace import trace

FILLED_ROWS = 8  # before the warm-up, in which the error of filling holes dies away
Names = tuple[tuple[str, ...], tuple[str, ...]]  # of the outputs, and of the inputs


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The free runs that a fit was judged by, in the data's units."""

    truth: Array  # (runs, steps, outputs), with NaN where it was not measured
    runs: Array  # (compared, runs, steps, outputs), in the order of `Summary.compared`


class Start(NamedTuple):
    """Where a run begins."""

    state: Array
    past: Series  # its warm-up, with bad cells replaced
    tracks: Tracks | None = None  # the filter at that row, if there is a noise model


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Scaled
    summary: Summary
    support: Support
    marginals: Marginals | None  # of a lag model's standardised variables
    calibration: Calibration
    held_out: HeldOut | None = None  # it is the data, and so is not saved
    uncertainty: Uncertainty | None = None  # None for a neural model, and for one of format 1
    outliers: Outliers = field(default_factory=Outliers.none)

    @cached_property
    def program(self) -> Program:
        return trace(self.model)

    @property
    def fewest_rows(self) -> int:
        """The past rows that a run needs. Some dynamics use more, up to their warm-up."""
        return getattr(self.model.dynamics, "fewest_rows", None) or self.model.warmup

    @property
    def field(self) -> Field | None:
        function = getattr(self.model.dynamics, "function", None)
        return function if isinstance(function, Field) else None

    def counts(self) -> tuple[int, int]:
        """Count the outputs and the inputs, in a way that checks the shape of every array."""
        return self.program.n_outputs, self.program.n_inputs

    def runs(self, states: Array, u: Array, starts: Indices, steps: int) -> Array:
        """Run freely from each of `states`, reading `u` from the matching row of `starts` on."""
        return self.program.run(states, u, starts, steps)[0]

    def require_uncertainty(self, what: str) -> Uncertainty:
        if self.uncertainty is None and self.field:
            raise InputError(
                f"{what} needs a filter, which would be too slow for a field of "
                f"{len(self.summary.outputs):,} columns. Use forecast, or fewer points."
            )
        if self.uncertainty is None:
            raise InputError(
                f"{what} needs a noise model, and this model was saved before polytangle fitted "
                "one. Fit it again."
            )
        return self.uncertainty

    def ending(self, series: Series) -> Series:
        """Return the last rows, as many as a start uses. With a noise model they may have holes."""
        if self.uncertainty is None and self.field:  # few rows of a large field are complete
            past = ending_with_holes(series, self.model.warmup + FILLED_ROWS)
            return ending(self._filled(past), self.model.warmup)
        if self.uncertainty is None:
            return ending(series, self.model.warmup)
        return ending_with_holes(series, self.uncertainty.memory)

    def _filled(self, past: Series) -> Series:
        """Fill each hole by a prediction of one step or, in the first rows, from another row."""
        holes, past = np.isnan(past.y), replace(past, y=np.array(interpolated(past.y, past.age)))
        for row in np.flatnonzero(holes.any(axis=1) & (past.age >= self.model.warmup))[:, None]:
            [y] = self.runs(self.model.start(past, row), past.u, row, 1)
            past.y[row] = np.where(holes[row], y, past.y[row])
        return past

    def start(self, past: Series) -> Start:
        """Find the state after the rows that `ending` kept."""
        model, uncertainty, end = self.model, self.uncertainty, np.array([len(past)])
        if uncertainty is None:
            return Start(model.start(past, end)[0], past)
        scaled = model.standardised(past)
        tracks, y = uncertainty.followed(model.dynamics, scaled)
        y, measured = model.y_scaling.undo(y), model.y_scaling.undo(scaled.y)
        past = replace(past, y=np.where(y == measured, past.y, y))
        filtered = uncertainty.prefers_filter(model.dynamics, len(past))
        state = tracks.state if filtered else model.start(past, end)[0]
        return Start(state, ending(past, model.warmup), tracks)

    def states(self, series: Series, times: Indices) -> Array:
        """Return the states from which runs produce y at each of `times`."""
        model, uncertainty = self.model, self.uncertainty
        if uncertainty is None:
            return model.start(replace(series, y=held(series.y)), times)
        age, intact = series.age[times], intact_rows(complete_rows(series), series.age)[times]
        filtered = uncertainty.prefers_filter(model.dynamics, age)
        filtered |= intact < np.minimum(age, model.warmup)
        states = np.empty((len(times), model.n_state))
        if filtered.any():
            filters = uncertainty.along(model.dynamics, model.standardised(series), times[filtered])
            states[filtered] = [tracks.state for tracks in filters]
        if not filtered.all():
            states[~filtered] = model.start(series, times[~filtered])
        return states

    def run(self, state: Array, u: Array) -> tuple[Array, int | None]:
        """Run freely from a state. Also return the first row that a clamp changed, if any."""
        return self._clamps.run(state, u)

    @cached_property
    def _clamps(self) -> Clamps:
        return Clamps.of(self.program)

    def excursion(self, y: Array, u: Array) -> tuple[int, str] | None:
        """Find the first row that is well outside the training range, and describe it."""
        return self.support.excursion(y, u, self.summary.outputs + self.summary.inputs)

    def of_variables(self) -> "Fitted":
        """Return the same fit without the channels' transforms, for writing out its terms."""
        model, summary = self.model, self.summary
        if not summary.channels:
            return self
        y, u = model.y_scaling.of_variables, model.u_scaling.of_variables
        ends = np.hstack([own.undo(np.array([[-3.0], [3.0]])) for own in (y, u)])
        outputs = model.y_scaling.variables(summary.outputs)
        inputs = model.u_scaling.variables(summary.inputs)
        return replace(
            self,
            model=replace(model, y_scaling=y, u_scaling=u),
            summary=replace(summary, outputs=outputs, inputs=inputs, channels=()),
            support=Support(ends, y.deviation),
        )

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        dynamics, summary = self.model.dynamics, self.of_variables().summary
        if not isinstance(dynamics, Narx) or self.marginals is None:
            raise InputError(
                f"This model is no plain polynomial of its lags ({summary.choice}). "
                "Use diagnose, or fit with dynamics='lags' and network='terms' or 'mps'."
            )
        names = dynamics.window.names(summary.outputs, summary.inputs)
        function = dynamics.function
        function = function.as_bounded() if isinstance(function, Shifted) else function
        return function, self.marginals, names
