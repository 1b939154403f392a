"""Confidence bands for functions of a model's weights, by the delta method."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polytangle.analysis.control import Jacobians
from polytangle.analysis.equilibria import Point
from polytangle.base import Array, InputError, real_number, require_time
from polytangle.models.fitted import Fitted
from polytangle.program.program import Program

NUDGE = 1e-4  # the share of each error that gives a second derivative, which a program lacks


@dataclass(frozen=True, eq=False)
class Confidence:
    """What each of the fit's bootstrap errors does to a result, to first order."""

    program: Program
    errors: Array  # (draws, weights)
    quantile: float

    @classmethod
    def of(cls, fitted: Fitted, level: float) -> Self:
        from scipy.special import stdtrit

        level = real_number("level", level, 0, 1)
        errors = fitted.require_uncertainty("level").weight_errors
        if not errors or not all(map(len, errors)):
            raise InputError(
                "The fit did not estimate the errors of the weights: it had too few rows or too "
                "many weights. Leave out level, or fit a smaller model to more rows."
            )
        quantile = float(stdtrit(len(errors[0]), (1 + level) / 2))
        return cls(fitted.program, np.hstack(errors), quantile)

    def of_run(self, point: Point, u: Array) -> Array:
        """Return the (steps, outputs) half widths of a run from a point."""
        work = len(u) * len(self.program.results) * len(self.program.memory)
        require_time(1e-9 * work, "This band", "Use fewer steps.")
        directions = np.hstack([self.errors, self._shifts(point)])
        blocks = self.program.sensitivities(point.state, u)
        return np.vstack([self.half_width(np.inner(directions, dy)) for *_, dy in blocks])

    def nudged(self, point: Point) -> list[Jacobians]:
        """Return a point's Jacobians after `NUDGE` times each error."""
        programs = map(self.program.with_weights, self.program.weights + NUDGE * self.errors)
        pairs = zip(programs, point.state + NUDGE * self._shifts(point), strict=True)
        return [Point.of(program, state, point.u).jacobians for program, state in pairs]

    def half_width(self, changes: Array) -> Array:
        """From what each error changes in a result, along the first axis."""
        return self.quantile * np.sqrt((changes**2).mean(axis=0))

    def _shifts(self, point: Point) -> Array:
        """How far each error moves an equilibrium. Any other point stays where it is."""
        n, seen = len(point.state), point.observed
        shifts = np.zeros((len(self.errors), n))
        if point.steady and seen.any():
            stepping = replace(self.program, results=np.tile(self.program.results[:n], 2))
            [(_, _, [by_weights])] = stepping.sensitivities(point.state, point.u[None], False)
            restoring = (np.eye(n) - point.jacobians.A)[np.ix_(seen, seen)]
            shifts[:, seen] = np.linalg.lstsq(restoring, by_weights[seen] @ self.errors.T)[0].T
        return shifts
