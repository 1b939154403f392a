"""One step of a model as C99 or Python source. Both are straight-line code over an array `v`."""

import re
from collections.abc import Iterable, Iterator
from textwrap import fill
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices
from polytangle.export.schedule import Schedule, Stage, consecutive
from polytangle.program import interpreter as op


class Interface(NamedTuple):
    """What an exported file says beside its step."""

    name: str  # an identifier
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    start: Array


SHARED = {
    op.MULTIPLY: "{a} * {b}",
    op.ADD: "{a} + {b}",
    op.SUBTRACT: "{a} - {b}",
    op.DIVIDE: "{a} / {b}",
    op.COPY: "{a}",
}
C = SHARED | {
    op.MINIMUM: "{a} < {b} || (missing && isnan({a})) ? {a} : {b}",
    op.MAXIMUM: "{a} > {b} || (missing && isnan({a})) ? {a} : {b}",
    op.SQRT: "sqrt({a})",
}
PYTHON = SHARED | {
    op.MINIMUM: "minimum({a}, {b})",
    op.MAXIMUM: "maximum({a}, {b})",
    op.SQRT: "np.sqrt({a})",
    op.MATMUL: "({a} @ {b}).ravel()",
}
UNROLLED = 512  # the most operations that a stage spells out where a loop would do

C_FILE = """\
/* A model written by polytangle. Copy {name}_start to a state, then step once per sample.
 * Inputs u: {inputs}
 * Outputs y: {outputs}
 */
#include <math.h>

enum {{
    {name}_states = {s.n_state},
    {name}_inputs = {s.n_inputs},
    {name}_outputs = {s.n_outputs}
}};

const double {name}_start[] = {{
{start}
}};

/* (m, n) = (m, k) times (k, n). Four sums at once keep the processor's adders busy. */
static inline void {name}_matmul(
    int m, int k, int n, double *restrict out, const double *a, const double *b)
{{
    for (int i = 0; i < m; i++, a += k)
        for (int j = 0; j < n; j++) {{
            double sum[4] = {{0, 0, 0, 0}};
            for (int p = 0; p + 4 <= k; p += 4)
                for (int q = 0; q < 4; q++) sum[q] += a[p + q] * b[(p + q) * n + j];
            for (int p = k - k % 4; p < k; p++) sum[0] += a[p] * b[p * n + j];
            out[i * n + j] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }}
}}

/* Read the inputs u, write the outputs y, and advance the state in place. */
void {name}_step(double *state, const double *u, double *y)
{{
    static const double c[] = {{
{constants}
    }};
    double v[{variables}];
    /* A clamp stops an overflow, but lets NaN through if a given number is not finite. */
    int missing = 0;
    for (int i = 0; i < {s.n_state}; i++) missing |= !isfinite(state[i]);
    for (int i = 0; i < {s.n_inputs}; i++) missing |= !isfinite(u[i]);
    (void)missing;
{body}
}}
"""

PYTHON_FILE = '''\
"""A model written by polytangle. It needs only NumPy."""

import numpy as np

INPUTS = {inputs!a}
OUTPUTS = {outputs!a}
START = np.array([
{start}
])
CONSTANTS = np.array([
{constants}
])


def step(state, u=()):
    """Return the next state and the outputs, for one row of inputs."""
    state, u = np.reshape(state, {s.n_state}), np.reshape(u, {s.n_inputs})
    v = np.concatenate([CONSTANTS, state, u, np.empty({scratch})])
    # A clamp stops an overflow, but lets NaN through if a given number is not finite.
    finite = np.isfinite(state).all() and np.isfinite(u).all()
    minimum, maximum = (np.fmin, np.fmax) if finite else (np.minimum, np.maximum)
{body}


def run(u, state=START):
    """Return a row of outputs for each row of inputs. Without inputs, pass the number of rows."""
    rows = np.empty((u, 0)) if np.ndim(u) == 0 else np.asarray(u)
    y = np.empty((len(rows), len(OUTPUTS)))
    for t, row in enumerate(rows):
        state, y[t] = step(state, row)
    return y
'''


def to_c(s: Schedule, interface: Interface) -> bytes:
    name, first = interface.name, len(s.constants)
    cells = [f"c[{k}]" for k in range(first)] + [f"v[{k}]" for k in range(s.size - first)]
    state, u, y = (
        [f"{array}[{k}]" for k in range(size)]
        for array, size in (("state", s.n_state), ("u", s.n_inputs), ("y", s.n_outputs))
    )
    body = [f"v[{k}] = {given};" for k, given in enumerate(state + u)]
    table = np.array(cells)
    body += [line for stage in s.stages for line in _c_lines(stage, table, first, name)]
    body += [f"{to} = {cells[k]};" for to, k in zip(state + y, s.results, strict=True)]
    return C_FILE.format(
        name=name,
        s=s,
        inputs=_comment(interface.inputs),
        outputs=_comment(interface.outputs),
        start=_numbers(interface.start, 4) or "    0",
        constants=_numbers(s.constants, 8),
        variables=s.size - first,
        body=_indented(body),
    ).encode()


def to_python(s: Schedule, interface: Interface) -> bytes:
    body = [
        f"{_taken(out.ravel())} = {PYTHON[code].format(a=_taken(a), b=_taken(b))}"
        for code, out, a, b in s.stages
    ]
    body.append(f"return {_taken(s.results[: s.n_state])}, {_taken(s.results[s.n_state :])}")
    return PYTHON_FILE.format(
        s=s,
        inputs=interface.inputs,
        outputs=interface.outputs,
        body=_indented(body),
        start=_numbers(interface.start, 4),
        constants=_numbers(s.constants, 4),
        scratch=s.size - len(s.constants) - s.n_state - s.n_inputs,
    ).encode()


def _c_lines(stage: Stage, cells: np.ndarray, first: int, name: str) -> Iterator[str]:
    def whole(x: Indices) -> bool:
        """Whether the addresses are a stretch of `c` or of `v`."""
        return consecutive(x) and not x.min() < first <= x.max()

    def pointer(x: Indices) -> str:
        return f"&{cells[x.min()]}" if whole(x) else f"(double[]){{{', '.join(cells[x.ravel()])}}}"

    code, out, a, b = stage
    if code == op.MATMUL and a.size * b.shape[1] > UNROLLED:
        arguments = [*map(str, a.shape), str(b.shape[1]), pointer(out), pointer(a), pointer(b)]
        yield f"{name}_matmul({', '.join(arguments)});"
    elif code == op.MATMUL:
        for (i, j), to in np.ndenumerate(cells[out]):
            yield f"{to} = {_sum(list(map('{} * {}'.format, cells[a[i]], cells[b[:, j]])))};"
    elif out.size > UNROLLED and whole(a) and whole(b):
        to, x, y = (cells[part[0]].replace("]", " + i]") for part in (out, a, b))
        yield f"for (int i = 0; i < {out.size}; i++) {to} = {C[code].format(a=x, b=y)};"
    else:
        for to, x, y in zip(cells[out], cells[a], cells[b], strict=True):
            yield f"{to} = {C[code].format(a=x, b=y)};"


def _sum(terms: list[str]) -> str:
    """Add by halves, so that the additions need not wait for one another."""
    half = len(terms) // 2
    return " + ".join(terms) if half < 2 else f"({_sum(terms[:half])}) + ({_sum(terms[half:])})"


def _taken(x: Indices) -> str:
    flat = f"v[{x.min()}:{x.max() + 1}]" if consecutive(x) else f"v[{x.ravel().tolist()}]"
    return flat if x.ndim == 1 else f"{flat}.reshape{x.shape}"


def _comment(names: tuple[str, ...]) -> str:
    """Escape whatever could end a C comment or splice its lines."""
    return re.sub(r"[*?]", lambda mark: f"\\x{ord(mark[0]):x}", ascii(list(names)))


def _numbers(values: Array, indent: int) -> str:
    text, margin = ", ".join(map(repr, values.tolist())), " " * indent
    return fill(text, 100, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)
