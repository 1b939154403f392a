"""Run a continuous model through rows at any times. The time to the next row is its last input."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from polytangle.base import Array, Indices, require_memory
from polytangle.data.series import Series, ages
from polytangle.models.dynamics import members_of
from polytangle.models.fitted import Fitted
from polytangle.models.ode import Ode
from polytangle.program.weights import map_parts

LONGEST = 16  # usual steps that one step of a program may span; its size grows with them
_TIMED: WeakKeyDictionary[Fitted, dict[int, Fitted]] = WeakKeyDictionary()


def odes_of(fitted: Fitted) -> list[Ode]:
    """Return each member's differential equation, or none unless every member has one."""
    steps = [getattr(member, "stepper", member) for member, _ in members_of(fitted.model.dynamics)]
    odes = [step for step in steps if isinstance(step, Ode)]
    return odes if len(odes) == len(steps) else []


def reach_for(gaps: Array) -> int:
    """Return the usual steps that a program should span for these gaps: a power of 2."""
    return int(2 ** np.ceil(np.log2(np.clip(gaps.max(initial=1) - 1e-6, 1, LONGEST))))


def timed(fitted: Fitted, reach: int) -> Fitted:
    """Return the fit with substeps that are no longer than usual in a step of `reach`."""

    def change(part: object) -> object:
        if not isinstance(part, Ode):
            return part
        return replace(part, timed=True, substeps=reach * part.substeps)

    known = _TIMED.setdefault(fitted, {})
    if reach not in known:
        model, support = fitted.model, fitted.support
        dynamics = map_parts(model.dynamics, change)  # type: ignore[arg-type]
        known[reach] = replace(
            fitted,
            model=replace(model, dynamics=dynamics, u_scaling=model.u_scaling.extended()),
            summary=replace(fitted.summary, inputs=(*fitted.summary.inputs, "the step")),
            support=replace(support, range=np.column_stack([support.range, [0, reach]])),
        )
    return known[reach]


class Refined(NamedTuple):
    """Rows with no output put into the long gaps of a series, and each row's gap as an input."""

    series: Series
    places: Indices  # of the original rows


def refined(fitted: Fitted, series: Series, gaps: Array, longest: Array | float) -> Refined:
    """Cut each gap into equal steps, up to `longest`. Inputs cross it as the fit takes them to."""
    counts = np.maximum(np.ceil(gaps / longest - 1e-6), 1)
    width = 4 * (series.y.shape[1] + series.u.shape[1] + 1)
    what = f"Integrating over {gaps.sum():.3g} of the model's steps"
    require_memory(int(min(counts.sum(), 1e18)) * width, what, "Check the unit of the times.")
    rows = np.arange(len(series)).repeat(counts.astype(int))
    given = np.diff(rows, prepend=-1) > 0
    y = np.where(given[:, None], series.y[rows], np.nan)
    u = np.column_stack([series.u, gaps / counts])[rows]
    if len(moving := np.flatnonzero(_interpolated(fitted))):
        rises = np.diff(series.u[:, moving], axis=0, append=series.u[-1:, moving])
        u[:, moving] += (ages(given) / counts[rows])[:, None] * rises[rows]
    return Refined(Series(y, u, ages(given & (series.age[rows] == 0))), np.flatnonzero(given))


def _interpolated(fitted: Fitted) -> tuple[bool, ...]:
    """Tell which inputs move in straight lines. Encoded ones would pass through wrong values."""
    scaling = fitted.model.u_scaling
    return odes_of(fitted)[0].interpolated if scaling.of_variables is scaling else ()
