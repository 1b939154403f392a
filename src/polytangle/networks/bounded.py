"""A network made safe to feed with its own outputs."""

from dataclasses import dataclass

from polytangle.base import Array
from polytangle.networks.network import Network


@dataclass(frozen=True, eq=False)
class Frame:
    """An affine change of variables, and the box that the result is clamped to."""

    centre: Array
    matrix: Array  # (variables, coordinates), or a vector for a diagonal matrix
    limit: Array  # (coordinates,)

    def __call__(self, x: Array) -> Array:
        x = x - self.centre
        z = x * self.matrix if self.matrix.ndim == 1 else x @ self.matrix
        return z.clip(-self.limit, self.limit)


@dataclass(frozen=True, eq=False)
class Linear:
    """The polynomials of order 1. The weights are (outputs, variables) slopes and an offset."""

    weights: tuple[Array, ...]

    @property
    def n_variables(self) -> int:
        return self.weights[0].shape[1]

    def __call__(self, x: Array) -> Array:
        slopes, offset = self.weights
        return x @ slopes.T + offset


@dataclass(frozen=True, eq=False)
class Bounded:
    """linear(x) + gain * network(frame(x)), with the network's inputs and outputs clamped.

    The clamps lie outside the range seen in training. Inside them this is exactly a polynomial;
    far outside it grows no faster than its linear part, so trends still extrapolate.
    """

    linear: Linear
    frame: Frame
    network: Network
    gain: Array  # (outputs,)
    limit: Array  # (outputs,), on the network's value

    @property
    def n_variables(self) -> int:
        return self.linear.n_variables

    def __call__(self, x: Array) -> Array:
        value = self.network(self.frame(x)).clip(-self.limit, self.limit)
        return self.linear(x) + self.gain * value
