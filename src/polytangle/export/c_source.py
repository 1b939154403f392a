"""A model as a C source file or header, which is also valid C++."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError
from polytangle.export import transforms
from polytangle.export.c_filter import FilterParts
from polytangle.export.operations import C_OPERATIONS
from polytangle.export.schedule import Schedule, Stage, consecutive
from polytangle.export.source import Interface, rendered, wrapped

UNROLLED = 512  # the most operations that a stage spells out where a loop would do
GUARD_32 = 1e15  # where clamps stop an unstable state in float32, so that its square is finite


@dataclass(frozen=True)
class Writer:
    """Spells numbers and the bodies of functions in one floating-point type."""

    name: str
    single: bool

    @property
    def real(self) -> str:
        return "float" if self.single else "double"

    @property
    def suffix(self) -> str:
        return "f" if self.single else ""

    def numbers(self, values: ArrayLike) -> str:
        """Return the contents of an initialiser, which C does not allow to be empty."""
        dtype = np.finfo(np.float32 if self.single else np.float64)
        if (largest := np.abs(values).max(initial=0)) > float(dtype.max):
            raise InputError(
                f"The model holds the number {largest:.3g}, which is too large for {dtype.dtype}. "
                "Export it as float64, or fit it in other units."
            )
        return wrapped(f"{x!s}{self.suffix}" for x in np.ravel(values).astype(dtype.dtype)) or "0"

    def state(self, values: Array) -> str:
        return self.numbers(values.clip(-GUARD_32, GUARD_32) if self.single else values)

    def results(self, s: Schedule) -> list[str]:
        return _cells("state", s.n_state) + _cells("y", s.n_outputs)

    def step(self, s: Schedule) -> str:
        """Read `state` and `u`, write `y`, and advance `state`."""
        return self.body(s, self.results(s))

    def jacobian(self, s: Schedule) -> str:
        """Read `state` and `u`, and write `A`, `B`, `C` and `D`."""
        n, m, k = s.n_state, s.n_inputs, s.n_outputs
        blocks = {"A": (n, n), "B": (n, m), "C": (k, n), "D": (k, m)}
        A, B, C, D = (_matrix(name, *shape) for name, shape in blocks.items())
        return self._derivatives(s, blocks, np.block([[A, B], [C, D]]))

    def leading_jacobian(self, s: Schedule, n: int) -> str:
        """Write to `J` the derivatives of the first n next states and the outputs, by n states."""
        kept = replace(s, results=np.delete(s.results, slice(n, s.n_state)))
        return self._derivatives(
            kept, {"J": (n + s.n_outputs, n)}, _matrix("J", n + s.n_outputs, n)
        )

    def _derivatives(
        self, s: Schedule, blocks: dict[str, tuple[int, int]], targets: np.ndarray
    ) -> str:
        entries, mask = transforms.jacobian(s, targets.shape[1])
        cleared = [f"for (int i = 0; i < {m * n}; i++) {x}[i] = 0;" for x, (m, n) in blocks.items()]
        return "\n".join([*cleared, self.body(entries, targets[mask].tolist())])

    def body(self, s: Schedule, targets: Sequence[str]) -> str:
        s = transforms.passing_nan(transforms.bounded(s, GUARD_32) if self.single else s)
        given = _cells("state", s.n_state) + _cells("u", s.n_inputs)
        memory = _Memory(self, len(s.constants), s.size)
        lines = [
            f"static const {self.real} c[] = {{\n{_indented(self.numbers(s.constants))}\n}};",
            f"{self.real} v[{max(s.size - len(s.constants), 1)}];",
            "(void)c, (void)v, (void)state, (void)u;",
            *(f"v[{k}] = {source};" for k, source in enumerate(given)),
            *(line for stage in s.stages for line in memory.lines(stage)),
            *(f"{to} = {cell};" for to, cell in zip(targets, memory.cells[s.results], strict=True)),
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class _Memory:
    """The addresses of a schedule as the arrays `c`, of constants, and `v`."""

    writer: Writer
    constants: int
    size: int

    @cached_property
    def cells(self) -> np.ndarray:
        return np.array(_cells("c", self.constants) + _cells("v", self.size - self.constants))

    def lines(self, stage: Stage) -> Iterator[str]:
        (op, out, a, b), cells = stage, self.cells
        if op is np.matmul and a.size * b.shape[1] > UNROLLED:
            sizes = ", ".join(map(str, (*a.shape, b.shape[1])))
            yield f"{{\n    {self._array('a', a)}\n    {self._array('b', b)}"
            yield f"    {self.writer.name}_matmul({sizes}, &{cells[out.min()]}, a, b);\n}}"
        elif op is np.matmul:
            for (i, j), to in np.ndenumerate(cells[out]):
                yield f"{to} = {_sum(list(map('{} * {}'.format, cells[a[i]], cells[b[:, j]])))};"
        elif out.size > UNROLLED and self._whole(a) and self._whole(b):
            to, x, y = (cells[part[0]].replace("]", " + i]") for part in (out, a, b))
            yield f"for (int i = 0; i < {out.size}; i++) {self._assignment(op, to, x, y)}"
        else:
            for to, x, y in zip(cells[out], cells[a], cells[b], strict=True):
                yield self._assignment(op, to, x, y)

    def _assignment(self, op: np.ufunc, to: str, a: str, b: str) -> str:
        return f"{to} = {C_OPERATIONS[op].format(a=a, b=b, f=self.writer.suffix)};"

    def _whole(self, x: Indices) -> bool:
        """Whether the addresses are a stretch of `c` or of `v`."""
        return consecutive(x) and not x.min() < self.constants <= x.max()

    def _array(self, name: str, x: Indices) -> str:
        if self._whole(x):
            return f"const {self.writer.real} *{name} = &{self.cells[x.min()]};"
        return f"const {self.writer.real} {name}[] = {{{', '.join(self.cells[x.ravel()])}}};"


def to_c(
    s: Schedule,
    interface: Interface,
    header: bool = False,
    dtype: str = "float64",
    jacobian: bool = False,
    filter: FilterParts | None = None,
) -> bytes:
    """A header defines everything as static, so that any number of source files may include it."""
    writer = Writer(interface.name, dtype == "float32")
    options = {"header": header, "jacobian": jacobian, "filter": filter}
    return rendered("model.c", interface, s=s, writer=writer, comment=_comment, **options)


def _cells(array: str, size: int) -> list[str]:
    return [f"{array}[{k}]" for k in range(size)]


def _matrix(array: str, rows: int, columns: int) -> np.ndarray:
    return np.array(_cells(array, rows * columns), str).reshape(rows, columns)


def _sum(terms: list[str]) -> str:
    """Add by halves, so that the additions need not wait for one another."""
    half = len(terms) // 2
    return " + ".join(terms) if half < 2 else f"({_sum(terms[:half])}) + ({_sum(terms[half:])})"


def _comment(names: tuple[str, ...]) -> str:
    """Escape whatever could end a C comment or splice its lines."""
    return re.sub(r"[*?]", lambda mark: f"\\x{ord(mark[0]):x}", ascii(list(names)))


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")
