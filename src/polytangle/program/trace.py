"""Turn array code into a `Program` by running it on arrays of addresses.

A model's arithmetic is written once, for a batch of rows. On NumPy arrays it computes; on `Traced`
arrays with one row it records itself. Such code may use `+ - * / @`, `**` with a whole exponent,
`sqrt`, `sin`, `exp`, `log`, `arctan2`, `minimum`, `maximum`, `concatenate`, `stack`, indexing and
the methods of `Traced`.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, reduce
from typing import Protocol, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from polytangle.base import Array, Indices, row_blocks
from polytangle.program import interpreter as op
from polytangle.program.program import Program
from polytangle.program.weights import Model, structure_of, weights_of, with_weights

SCALAR_OPERATIONS: dict[np.ufunc, int] = {
    np.multiply: op.MULTIPLY,
    np.add: op.ADD,
    np.subtract: op.SUBTRACT,
    np.minimum: op.MINIMUM,
    np.maximum: op.MAXIMUM,
    np.divide: op.DIVIDE,
    np.sqrt: op.SQRT,
    np.sin: op.SIN,
    np.exp: op.EXP,
    np.log: op.LOG,
    np.arctan2: op.ATAN2,
}
JOINS: set[object] = {np.concatenate, np.stack}
_TRACED: WeakKeyDictionary[object, Program] = WeakKeyDictionary()  # models never change
REMEMBERED = 2**16  # the most addresses of a program that outlives its model


class Recorder:
    """Hands out addresses and collects operations. Its methods take and return addresses."""

    def __init__(self) -> None:
        self.memory: list[Array] = []
        self.code = array("q")  # seven numbers for each operation
        self.size = 0

    def store(self, value: object) -> Indices:
        """Find the addresses of a traced array, or give a constant some."""
        if isinstance(value, Traced):
            return value.address
        value = np.asarray(value, dtype=float)
        self.memory.append(value.ravel())
        self.size += value.size
        return np.arange(self.size - value.size, self.size).reshape(value.shape)

    def scalar(self, operation: int, *operands: Indices) -> Indices:
        a, b = operands[0], operands[-1]
        out = self.store(np.zeros(np.broadcast(a, b).shape))
        if operation == op.MULTIPLY and a.shape == b.shape and a.size > 8 and _in_order(a, b):
            self.code.extend((op.PRODUCT, out.item(0), a.item(0), b.item(0), a.size, 1, 1))
        else:
            rows = np.ones((*out.shape, 7), np.int64)
            rows[..., 0], rows[..., 1], rows[..., 2], rows[..., 3] = operation, out, a, b
            self.code.frombytes(rows.tobytes())
        return out

    def first(self, a: Indices) -> int:
        """Return where `a` starts, after copying it if it does not lie in order."""
        return (a if _in_order(a) else self.scalar(op.COPY, a)).item(0)

    def matmul(self, a: Indices, b: Indices) -> Indices:
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"Cannot multiply shapes {a.shape} and {b.shape}.")
        if a.ndim > 2 or b.ndim > 2:
            batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
            a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
            parts = [self.matmul(a[i], b[i]) for i in np.ndindex(batch)]
            return np.reshape(parts, (*batch, a.shape[-2], b.shape[-1]))
        if not _in_order(b) and _in_order(b.T) and (len(a) == 1 or _in_order(a.T)):
            return self.matmul(b.T, a.T).T
        out = self.store(np.zeros((len(a), b.shape[1])))
        if a.size and b.size:
            places = out.item(0), self.first(a), self.first(b)
            self.code.extend((op.MATMUL, *places, *a.shape, b.shape[1]))
        return out


def _in_order(*addresses: Indices) -> bool:
    return all(
        a.size < 2 or a.tobytes() == np.arange(a.item(0), a.item(0) + a.size).tobytes()
        for a in addresses
    )


def _rearrangement(name: str) -> Callable[..., "Traced"]:
    """Make a method that moves addresses about, and so costs nothing at run time."""
    return lambda self, *args: Traced(self.recorder, getattr(self.address, name)(*args))


class Traced(NDArrayOperatorsMixin):
    """An array whose entries are addresses in a program's memory."""

    def __init__(self, recorder: Recorder, address: Indices) -> None:
        self.recorder, self.address = recorder, np.asarray(address)
        self.shape, self.ndim, self.size = address.shape, address.ndim, address.size

    __getitem__ = _rearrangement("__getitem__")
    reshape = _rearrangement("reshape")
    swapaxes = _rearrangement("swapaxes")
    transpose = _rearrangement("transpose")
    T = property(transpose)

    def __len__(self) -> int:
        return self.shape[0]

    def __pow__(self, exponent: int) -> "Traced":
        if exponent == 0:
            return Traced(self.recorder, self.recorder.store(np.ones(self.shape)))
        return reduce(lambda product, factor: product * factor, [self] * exponent)

    def clip(self, low: object, high: object) -> "Traced":
        return self._apply(np.minimum, self._apply(np.maximum, self, low), high)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> "Traced":
        return NotImplemented if method != "__call__" or options else self._apply(ufunc, *operands)

    def __array_function__(
        self,
        function: Callable[..., Indices],
        types: object,
        args: tuple[Sequence[object], ...],
        options: dict[str, object],
    ) -> "Traced":
        if function not in JOINS:
            return NotImplemented
        parts = [self.recorder.store(part) for part in args[0]]
        return Traced(self.recorder, function(parts, *args[1:], **options))

    def _apply(self, ufunc: np.ufunc, *operands: object) -> "Traced":
        addresses = [self.recorder.store(operand) for operand in operands]
        if ufunc is np.matmul:
            return Traced(self.recorder, self.recorder.matmul(*addresses))
        return Traced(self.recorder, self.recorder.scalar(SCALAR_OPERATIONS[ufunc], *addresses))


class Traceable(Protocol):
    """A model that advances a state. Both arguments and both results have a row per run.

    It is a frozen dataclass with `eq=False`, since its program is remembered by its identity.
    """

    @property
    def n_state(self) -> int: ...

    @property
    def n_inputs(self) -> int: ...

    def step(self, state: Array, u: Array) -> tuple[Array, Array]: ...


def trace(model: Traceable, trainable: bool = True) -> Program:
    """Record a model's step. Unless it is `trainable`, its weights count as constants."""
    if not trainable:
        return _record(
            None, lambda _, state, u: model.step(state, u), model.n_state, model.n_inputs
        )
    model = getattr(model, "stepper", model)  # a wrapper that only finds the starting state
    if model not in _TRACED:
        alike, sizes = _traced_alike(structure_of(model)), (model.n_state, model.n_inputs)
        program = (
            alike[0] if alike else _record(model, lambda m, state, u: m.step(state, u), *sizes)
        )
        alike[:] = [program] if len(program.memory) <= REMEMBERED else []
        _TRACED[model] = program.with_weights(weights_of(model))
    return _TRACED[model]


@lru_cache(32)
def _traced_alike(structure: Hashable) -> list[Program]:
    """The place for one program of a structure. A search tries each with many sets of weights."""
    return []


def trace_function(function: Callable[[Array], Array], n_variables: int) -> Program:
    """Record a model of rows, such as a network, as a program with no state."""
    return _record(function, lambda f, state, x: (state, f(x)), 0, n_variables)


def with_constant_weights(program: Program) -> Program:
    """Return the same step with no weights, so that its derivatives are by the state alone."""
    sizes = program.n_state, program.n_inputs
    return _record(None, lambda _, state, u: inline(program, state, u), *sizes)


def gradients(program: Program, x: Array) -> Array:
    """Return the (rows, outputs, inputs) derivatives of a program that has no state."""
    n = program.n_inputs  # they are the sensitivities to a state that stands in for the input
    held = _record(None, lambda _, state, u: (state, inline(program, u, state)[1]), n, 0)
    blocks = (x[rows] for rows in row_blocks(len(x), n * (n + 4 * program.n_outputs)))
    steps = (held.sensitivities(block, np.empty((len(block), 1, 0))) for block in blocks)
    return np.concatenate([next(step)[2][:, 0] for step in steps])


def inline(program: Program, state: Array, u: Array) -> tuple[Array, Array]:
    """Take a program's step within code that is being traced. Its weights count as constants."""
    given = cast(Traced, np.concatenate([state, u], axis=1))
    recorder, sources = given.recorder, given.address[0]
    addresses = recorder.store(program.memory)
    slots = program.n_weights + np.arange(len(sources))
    copies = np.ones((len(slots), 7), np.int64)
    copies[:, 0], copies[:, 1], copies[:, 2:4] = op.COPY, addresses[slots], sources[:, None]
    code = program.code.astype(np.int64)
    code[:, 1:4] += addresses[0]
    recorder.code.frombytes(copies.tobytes() + code.tobytes())
    addresses[slots] = sources  # a result that only repeats an argument stays that argument
    results = cast(Array, Traced(recorder, addresses[program.results][None]))
    return results[:, : program.n_state], results[:, program.n_state :]


def _record(
    model: Model,
    step: Callable[[Model, Array, Array], tuple[Array, Array]],
    n_state: int,
    n_inputs: int,
) -> Program:
    recorder = Recorder()
    given = weights_of(model), np.zeros((1, n_state)), np.zeros((1, n_inputs))
    weights, state, u = (cast(Array, Traced(recorder, recorder.store(part))) for part in given)
    state, y = step(with_weights(model, weights), state, u)
    results = np.append(recorder.store(state).reshape(n_state), recorder.store(y))
    code, memory = np.reshape(recorder.code, (-1, 7)), np.concatenate(recorder.memory)
    sizes = weights.size, n_state, n_inputs
    return Program(code.astype(np.uint32), memory, results.astype(np.uint32), *sizes)
