"""What every network provides."""

from typing import Protocol

from polytangle.base import Array


class Network(Protocol):
    """A polynomial from (rows, variables) to (rows, outputs), best conditioned on [-1, 1].

    A network is a frozen dataclass of numbers, text, arrays, tuples and other such dataclasses, so
    that it can be saved. Its call is traceable (see `program.trace`), so that it can be compiled.
    Its trainable arrays are in fields named `weights` (see `program.weights`).
    """

    @property
    def n_variables(self) -> int: ...

    def __call__(self, x: Array) -> Array: ...
