"""How measurements depart from the dynamics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polytangle.base import Array
from polytangle.program.kalman import LEAST_SCALE


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The variances are those of standardised outputs, at their mean level."""

    measurement: Array  # (outputs,)
    process: Array  # (outputs,): what a step adds; to a hidden state, as a share of its covariance
    slopes: Array  # (outputs,): both deviations are in proportion to 1 + slope * output
    offset: Array | None = None  # (outputs,): what a step adds to each output's random walk
    outliers: float = 0.0  # the prior probability that a cell is bad
    tail: float = 0.0  # 1 / the degrees of freedom of the innovations; 0 is Gaussian

    def check(self, outputs: int) -> None:
        variances = [self.measurement, self.process] + (
            [] if self.offset is None else [self.offset]
        )
        shaped = {x.shape for x in (*variances, self.slopes)} == {(outputs,)}
        if not (shaped and np.min(variances) >= 0 and 0 <= self.outliers < 1 and self.tail >= 0):
            raise ValueError("the noise does not fit the outputs")

    def scaled(self, factors: Array) -> Self:
        """Multiply each output's variances."""
        return replace(
            self,
            measurement=self.measurement * factors,
            process=self.process * factors,
            offset=None if self.offset is None else self.offset * factors,
        )

    def scales(self, y: Array) -> Array:
        """Return the factors on the deviations at these levels."""
        return np.maximum(1 + self.slopes * y, LEAST_SCALE)
