"""What every network provides."""

from typing import Protocol, runtime_checkable

from polytangle.base import Array

# The representations in which each tensor network has a meaning. The first is the default.
NETWORKS = {
    "mps": ("original", "dual"),
    "tree": ("original", "dual"),
    "graded": ("dual",),
    "ring": ("original", "dual"),
    "shared": ("original", "dual"),
    "tied": ("original",),
    "mera": ("dual", "original"),
}


@runtime_checkable
class Network(Protocol):
    """A polynomial from (rows, variables) to (rows, outputs), best conditioned on [-1, 1].

    A network is a frozen dataclass of numbers, text, arrays, tuples and other such dataclasses, so
    that it can be saved. Its call is traceable (see `program.trace`), so that it can be compiled.
    Its trainable arrays are in fields named `weights` (see `program.weights`).
    """

    @property
    def n_variables(self) -> int: ...

    def __call__(self, x: Array) -> Array: ...
