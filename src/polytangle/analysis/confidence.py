"""Confidence bands for functions of a model's weights, by the delta method."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polytangle.analysis.equilibria import Point, solved
from polytangle.base import Array, InputError, real_number
from polytangle.models.fitted import Fitted
from polytangle.program.program import Program

NUDGE = 1e-4  # the share of each error by which the weights are moved, to take a derivative


@dataclass(frozen=True, eq=False)
class Confidence:
    """The model's step with its weights nudged along each of the fit's bootstrap errors."""

    programs: list[Program]
    quantile: float

    @classmethod
    def of(cls, fitted: Fitted, level: float) -> Self:
        from scipy.special import stdtrit

        level = real_number("level", level, 0, 1)
        errors, program = fitted.require_uncertainty("level").weight_errors, fitted.program
        if not errors or not all(map(len, errors)):
            raise InputError(
                "The fit did not estimate the errors of the weights: it had too few rows or too "
                "many weights. Leave out level, or fit a smaller model to more rows."
            )
        programs = [program.with_weights(program.weights + NUDGE * x) for x in np.hstack(errors)]
        return cls(programs, float(stdtrit(len(programs), (1 + level) / 2)))

    def moved(self, point: Point) -> list[Point]:
        """Follow an equilibrium to each program. Any other point stays where it is."""
        return [
            (point.steady and solved(program, point.state, point.u, point.observed))
            or Point.of(program, point.state, point.u)
            for program in self.programs
        ]

    def half_width(self, changes: Array) -> Array:
        """From what each program changes in a result, along the first axis."""
        return self.quantile * np.sqrt((changes**2).mean(axis=0)) / NUDGE
