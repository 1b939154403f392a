"""What the writers of source code share, and those of Python and MATLAB.

Each writes a step as straight-line code over an array `v`.
"""

from collections.abc import Iterable
from textwrap import fill
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from polytangle.base import Array, Indices
from polytangle.export.operations import OPERATIONS
from polytangle.export.schedule import Schedule, consecutive
from polytangle.export.transforms import passing_nan


class Interface(NamedTuple):
    """What an exported file says beside its step."""

    name: str  # an identifier
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    start: Array
    dt: float
    usual_inputs: Array  # their means in training
    channels: tuple[str, ...] = ()  # says what the transformed ones are, with categories' codes


def wrapped(items: Iterable[object], separator: str = ", ") -> str:
    return fill(separator.join(map(str, items)), 92, break_on_hyphens=False)


TEMPLATES = Environment(
    loader=PackageLoader("polytangle.export"),
    autoescape=select_autoescape(["xml.j2"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters |= {"wrapped": wrapped, "ascii": ascii}


def rendered(template: str, interface: Interface, **values: object) -> bytes:
    return TEMPLATES.get_template(f"{template}.j2").render(interface._asdict(), **values).encode()


def to_python(step: Schedule, interface: Interface) -> bytes:
    def taken(x: Indices) -> str:
        flat = f"v[{x.min()}:{x.max() + 1}]" if consecutive(x) else f"v[{x.ravel().tolist()}]"
        return flat if x.ndim == 1 else f"{flat}.reshape{x.shape}"

    s, body = passing_nan(step), []
    for stage in s.stages:
        value = f"np.{stage.op.__name__}({', '.join(map(taken, stage.operands))})"
        body.append(f"{taken(stage.out.ravel())} = {value}{'.ravel()' if stage.a.ndim > 1 else ''}")
    state, y = map(taken, np.split(s.results, [s.n_state]))
    return rendered("model.py", interface, s=s, body=body, state=state, y=y)


def to_matlab(step: Schedule, interface: Interface) -> bytes:
    def taken(x: Indices) -> str:
        """MATLAB counts from 1 and fills columns first, so a matrix comes out transposed."""
        listed = " ".join(map(str, x.ravel() + 1))
        flat = f"v({x.min() + 1}:{x.max() + 1})" if consecutive(x) else f"v([{listed}])"
        return flat if x.ndim == 1 else f"reshape({flat}, {x.shape[1]}, {len(x)})"

    s, body = passing_nan(step), []
    for op, out, a, b in s.stages:
        spelling = "{b} * {a}" if op is np.matmul else OPERATIONS[op].matlab
        body.append(f"{taken(out.ravel())} = {spelling.format(a=taken(a), b=taken(b))};")
    state, y = map(taken, np.split(s.results, [s.n_state]))
    return rendered("model.m", interface, s=s, body=body, state=state, y=y)
