"""The equations that lead from transformed channels to a model's variables, and back."""

from collections.abc import Callable, Sequence

import sympy
from sympy import Expr, Symbol

from polytangle.base import Array
from polytangle.data.series import Scaling
from polytangle.data.transforms import Encoded, Real
from polytangle.export import algebra
from polytangle.export.schedule import Schedule
from polytangle.program.trace import trace_function

Namer = Callable[[str], Symbol]


def encodings(scaling: Scaling, inputs: tuple[str, ...], symbol: Namer) -> dict[Symbol, Expr]:
    """Define the variables of each transformed input."""
    found: dict[Symbol, Expr] = {}
    for transform, name, variables in _transformed(scaling, inputs):
        values = _applied(transform.encode, [symbol(name)])
        found |= zip(map(symbol, variables), values, strict=True)
    return found


def decodings(scaling: Scaling, outputs: tuple[str, ...], symbol: Namer) -> dict[Symbol, Expr]:
    """Define each transformed output. Where its variable has its name, it is `reported_`."""
    found = {}
    for transform, name, variables in _transformed(scaling, outputs):
        while name in scaling.variables(outputs):
            name = f"reported_{name}"
        [found[symbol(name)]] = _applied(transform.decode, list(map(symbol, variables)))
    return found


def _transformed(scaling: Scaling, names: tuple[str, ...]) -> list[tuple[Real, str, Sequence[str]]]:
    parts = scaling.encoding if isinstance(scaling, Encoded) else ()
    variables = scaling.variables(names)
    return [(own, names[k.start], variables[columns]) for own, k, columns in parts if own != Real()]


def _applied(function: Callable[[Array], Array], symbols: list[Symbol]) -> list[Expr]:
    """Run traceable code on symbols, as one expression for each result."""
    given = [sympy.Dummy() for _ in symbols]
    results, steps = algebra.named_steps(Schedule.of(trace_function(function, len(given))), given)
    for name, value in reversed(steps.items()):
        results = [result.xreplace({name: value}) for result in results]
    return [result.xreplace(dict(zip(given, symbols, strict=True))) for result in results]
