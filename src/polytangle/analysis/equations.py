"""A fitted model as equations, in the names and units of the measurements."""

import re
from dataclasses import replace
from math import inf

import numpy as np
import sympy
from sympy import Expr, Symbol

from polytangle.analysis.terms import SparseTerms, Variables
from polytangle.analysis.transform_equations import decodings, encodings
from polytangle.base import FAR, Indices, InputError, one_of, whole_number
from polytangle.data.series import Series
from polytangle.export import algebra
from polytangle.export.schedule import Schedule
from polytangle.models.dynamics import Delayed
from polytangle.models.field import Field
from polytangle.models.fitted import Fitted
from polytangle.models.narx import Narx
from polytangle.models.ode import Ode
from polytangle.models.saved import Saved
from polytangle.models.state_space import Recurrent, StateSpace
from polytangle.networks.formulas import FUNCTIONS, NUMBER, evaluate, parse
from polytangle.networks.symmetric import Terms
from polytangle.program.program import Program
from polytangle.program.trace import trace, trace_function
from polytangle.program.weights import parts_of

FORMATS = ("text", "latex", "sympy")
CANCELLATION = 1e6  # terms this much larger than their sum would lose it to rounding
CLAMPED = "Away from the training data, clamps act. The unexpanded form shows them."
LOCAL = "For each point away from the edges. A field goes by the name of its first column."
ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
SYMBOLIC = {name: getattr(sympy, name.replace("abs", "Abs")) for name in FUNCTIONS}
SYMBOLIC[NUMBER] = lambda x: sympy.Integer(x) if x.is_integer() else sympy.Float(x)
Equations = dict[Symbol, Expr]  # from a symbol to its value, in the order of computing
Named = tuple[Program, list[Symbol], dict[Symbol, float], dict[Symbol, float]]  # see `_step`


def equations(
    saved: Saved, format: str, digits: int | None, expand: bool, max_terms: int
) -> str | list[sympy.Eq]:
    """See `Forecaster.equations`."""
    one_of("format", format, FORMATS)
    digits = None if digits is None else whole_number("digits", digits, 1, 17)
    fitted, late = _without_dead_time(saved)
    plain = replace(saved, fitted=fitted)
    found, notes = _derive(plain, digits, expand, whole_number("max_terms", max_terms, 1))
    found = {symbol: sympy.sympify(value).xreplace(late) for symbol, value in found.items()}
    found, notes = _transformed(saved.fitted, found), [*saved.fitted.summary.channels, *notes]
    found = {symbol: _rounded(sympy.sympify(value), digits) for symbol, value in found.items()}
    notes += saved.fitted.summary.choice.notes
    if digits and found:
        notes.append(f"Shortened to {digits} digits, so this is not exactly the model that runs.")
    if format == "sympy":
        if not found:
            raise InputError(" ".join(notes))
        return [sympy.Eq(*sides, evaluate=False) for sides in found.items()]
    if format == "latex":
        return "\n".join([*_latex(found), *(f"% {note}" for note in notes)])
    lines = [f"{symbol} = {sympy.sstr(value, full_prec=False)}" for symbol, value in found.items()]
    return "\n".join([*lines, *(f"# {note}" for note in notes)])


def _without_dead_time(saved: Saved) -> tuple[Fitted, dict[Symbol, Symbol]]:
    """Take off the queues of a given dead time. Also return the older input for each input."""
    fitted = saved.fitted.of_variables()
    model, inputs = fitted.model, fitted.summary.inputs
    if not (isinstance(model.dynamics, Delayed) and getattr(saved.settings, "dead_time", None)):
        return fitted, {}
    late = {
        now: _symbol(name, -delay)
        for name, delay in zip(inputs, model.dynamics.delays, strict=True)
        for now in (_symbol(name, 0), Symbol(name))
        if delay
    }
    return replace(fitted, model=replace(model, dynamics=model.dynamics.dynamics)), late


def _transformed(fitted: Fitted, found: Equations) -> Equations:
    """Put the transforms of the inputs before the equations, and those of the outputs after."""
    model, summary = fitted.model, fitted.summary
    continuous = isinstance(getattr(model.dynamics, "stepper", None), Ode)
    symbol = Symbol if continuous else lambda name: _symbol(name, 0)
    before = encodings(model.u_scaling, summary.inputs, symbol)
    return found and before | found | decodings(model.y_scaling, summary.outputs, symbol)


def _derive(
    saved: Saved, digits: int | None, expand: bool, max_terms: int
) -> tuple[Equations, list[str]]:
    """Expand a small polynomial, or else name the steps, or else only describe the model."""
    fitted, flow = saved.fitted, getattr(saved.fitted.model.dynamics, "stepper", None)
    if expand and fitted.field and (rule := _local_rule(fitted, fitted.field, digits, max_terms)):
        return rule
    if expand and (sparse := SparseTerms.of(saved)) and not sparse.clamped:
        return _law(saved, sparse), []
    program, given, made, sizes = _field(saved, flow) if isinstance(flow, Ode) else _step(fitted)
    schedule = Schedule.of(program)
    (degree, terms), products = algebra.extent(schedule), algebra.multiplications(schedule)
    many = degree > 1 and terms > max_terms
    if expand and not many:
        results, clamped = algebra.expanded(schedule, given)
        found = dict(zip(made, results[-len(made) :], strict=True))
        shares = {symbol: _shares(value, sizes, made[symbol]) for symbol, value in found.items()}
        if degree <= 1 or max(sum(share.values()) for share in shares.values()) < CANCELLATION:
            # A term must be negligible even in the smallest record.
            smallest = (fitted.support.smallest / fitted.model.y_scaling.deviation).min()
            least = smallest * 10.0**-digits if digits else 0.0
            kept = {symbol: _sum_above(least, share) for symbol, share in shares.items()}
            return kept, [CLAMPED] if clamped else []
    notes = [f"Expanded, it would have up to {terms:,} terms."] if many and terms < inf else []
    if products > 5 * max_terms:
        size = f"{fitted.summary.n_weights:,} weights and {products:,} multiplications a step"
        remedy = "Export it, fit a lower order, or raise max_terms."
        return {}, [f"Too large to read: {size}.", str(fitted.summary.choice), *notes, remedy]
    results, steps = algebra.named_steps(schedule, given, made)
    found = dict(zip(made, results[-len(made) :], strict=True))
    cores = [
        part
        for part in parts_of(fitted.model)
        if isinstance(part, StateSpace | Narx | Recurrent | Ode)
    ]
    if expand and all(
        isinstance(x, StateSpace) and isinstance(x.network, Terms | None) for x in cores
    ):
        return _gathered(steps, found), notes
    return steps | found, notes


def _gathered(steps: Equations, results: Equations) -> Equations:
    """Name only the squashed projections and the clamps, and expand the polynomials of those."""
    opaque = {
        k: v
        for k, v in steps.items()
        if v.has(sympy.Min, sympy.Max) or not v.as_numer_denom()[0].is_polynomial()
    }
    named = {*opaque, *results, *sympy.Tuple(*opaque.values()).free_symbols}
    found, inlined = {}, {}
    for symbol, value in (steps | results).items():
        if symbol in opaque and value.is_Pow:  # the root in F(a), of which only a / root is used
            [a] = value.free_symbols
            found[symbol], inlined[symbol] = a / value, a / symbol
        elif symbol in opaque:
            found[symbol] = value
        else:
            (found if symbol in named else inlined)[symbol] = sympy.expand(
                sympy.sympify(value).xreplace(inlined)
            )
    return found


def _law(saved: Saved, terms: SparseTerms) -> Equations:
    """Write out each of a few terms, however small it is."""
    (names, zero, _, results, _), summary = terms.variables, saved.fitted.summary
    if isinstance(narx := saved.fitted.model.dynamics, Narx):
        symbols = [_symbol((summary.outputs + summary.inputs)[k], -lag) for lag, k in narx.places]
        made = [_symbol(name, 0) for name in results]
    else:
        symbols = [Symbol(name) for name in names]
        made = [Symbol(f"d{name}/dt") for name in results]
    values = {f"x{k}": symbol for k, symbol in enumerate(symbols)}
    values |= {f"c{k}": sympy.Float(constant) for k, constant in enumerate(terms.constants)}
    factors = [symbol - own if own else symbol for symbol, own in zip(symbols, zero, strict=True)]
    factors += [evaluate(parse(formula), values, SYMBOLIC) for formula in terms.formulas]
    sides: list[list[Expr]] = [[] for _ in made]
    for k, powers, coefficient, _ in terms:
        product = sympy.Mul(*map(sympy.Pow, factors, powers.tolist()))
        sides[k].append(product if coefficient == 1 else sympy.Float(coefficient) * product)
    return {symbol: sympy.Add(*side) for symbol, side in zip(made, sides, strict=True)}


def _local_rule(
    fitted: Fitted, field: Field, digits: int | None, max_terms: int
) -> tuple[Equations, list[str]] | None:
    """Write a field's rule for one point of its interior, if that is short and says it all."""
    stencil, narx, model = field.stencil, fitted.model.dynamics, fitted.model
    tables = [layer.polynomials[0] for layer in field.layers]
    forced = any(layer.forcing for layer in field.layers)
    if forced or not isinstance(narx, Narx) or sum(x.weights[0].size for x in tables) > max_terms:
        return None
    pairs = (model.y_scaling, field.y_scaling), (model.u_scaling, field.u_scaling)
    mean = np.hstack([outer.undo(inner.mean) for outer, inner in pairs])
    unit = np.hstack([outer.deviation * inner.deviation for outer, inner in pairs])
    names, points = fitted.summary.outputs + fitted.summary.inputs, stencil.points
    species, gridded = narx.n_outputs // points, len(names) // points * points
    columns = [*range(0, gridded, points), *range(gridded, len(names))]  # each channel's first
    sizes: dict[Symbol, float] = {}

    def value(k: int, lag: int, place: Indices, layer: int = 0) -> Symbol:
        """A field has the name of its first column. A layer's prediction has its number."""
        where = [f",{a}{f'{x:+}' if x else ''}" for a, x in zip("ijk", place, strict=False)]
        name = _symbol(names[k], -lag).name[:-1] + "".join(where) * (k < gridded) + "]"
        symbol = Symbol(f"guess{layer}_{name}" if 0 < layer < len(tables) else name)
        sizes[symbol] = abs(mean[k]) + 3 * unit[k]
        return symbol

    found: Equations = {}
    for layer, terms in enumerate(tables):
        channels = [(k, lag) for lag in (0, *narx.window.lags) for k in columns]
        features = []
        for offset in stencil.offsets:
            x = [
                (value(k, lag, offset + shift, layer * (lag == 0 and k < narx.n_outputs)) - mean[k])
                / unit[k]
                for k, lag in channels
                for shift in stencil.shifts
            ]
            features += [sympy.Mul(*map(sympy.Pow, x, row)) for row in terms.exponents.tolist()]
        weights = terms.weights[0].reshape(len(stencil.offsets), species, -1).swapaxes(0, 1)
        for k, own in zip(columns, weights, strict=False):
            total = sympy.expand(mean[k] + unit[k] * sympy.Add(*own.ravel() * features))
            shares = _shares(total, sizes, unit[k])
            if sum(shares.values()) > CANCELLATION:
                return None
            least = 10.0**-digits if digits else 0.0
            found[value(k, 0, stencil.shifts[0], layer + 1)] = _sum_above(least, shares)
    return found, [LOCAL, *[CLAMPED] * bool(np.abs(narx.bounds).max() < FAR)]


def _field(saved: Saved, flow: Ode) -> Named:
    """Name a flow's vector field, in the data's units. A derivative is marked with a prime."""
    names, zero, unit, results, rate = Variables.of_ode(saved, flow)
    program = trace_function(lambda x: flow.field((x - zero) / unit) * rate, len(unit))
    given = [Symbol(name) for name in names]
    made = {Symbol(f"d{name}/dt"): size for name, size in zip(results, rate, strict=True)}
    return program, given, made, dict(zip(given, 3 * unit + np.abs(zero), strict=True))


def _step(fitted: Fitted) -> Named:
    """Name what a step is given, what it makes (with deviations), and each variable's size."""
    model, summary = fitted.model, fitted.summary
    names, split = summary.outputs + summary.inputs, len(summary.outputs)
    lagged = isinstance(model.dynamics, Narx)
    lags = range(-model.warmup if lagged else 0, 1)
    table = np.array([[_symbol(name, lag, summary.horizon > 0) for name in names] for lag in lags])
    sizes = dict(
        zip(table.flat, np.tile(np.abs(fitted.support.range).max(axis=0), len(lags)), strict=True)
    )
    made = dict(zip(table[-1, :split], model.y_scaling.deviation, strict=True))
    if lagged:  # the state is past measurements, so it can go by their names
        past = Series.of(table[:, :split], table[:, split:])
        given = [*model.start(past, np.array([model.warmup]))[0], *table[-1, split:]]
        return trace(model), given, made, sizes
    stem = "state" + "_" * max(len(name) for name in ("", *names) if name[:5] in ("", "state"))
    hidden = [f"{stem}{k + 1}" for k in range(model.n_state)]
    state = [_symbol(name, 0) for name in hidden]
    made = {_symbol(name, 1): 1.0 for name in hidden} | made
    return trace(model), [*state, *table[-1, split:]], made, sizes | dict.fromkeys(state, 1.0)


def _symbol(name: str, shift: int, timed: bool = True) -> Symbol:
    time = f"[t{shift:+}]" if shift else "[t]" if timed else ""
    return Symbol(f"{name if name.isidentifier() else repr(name)}{time}")


def _shares(value: Expr, sizes: dict[Symbol, float], deviation: float) -> dict[Expr, float]:
    """The most that each term adds over the training range, in deviations of their sum."""
    terms = sympy.Add.make_args(value)
    return {term: abs(float(term.xreplace(sizes))) / deviation for term in terms}


def _sum_above(least: float, shares: dict[Expr, float]) -> Expr:
    return sympy.Add(*(term for term, share in shares.items() if share >= least))


def _rounded(value: Expr, digits: int | None) -> Expr:
    spelling = f"{{:.{digits}g}}".format if digits else repr
    return value.xreplace({x: sympy.Float(spelling(float(x))) for x in value.atoms(sympy.Float)})


def _latex(found: Equations) -> list[str]:
    def typeset(symbol: Symbol) -> str:
        name, time = re.fullmatch(r"(?s)(.*?)(?:\[(t[-+\d,ijk]*)\])?", symbol.name).groups("")  # type: ignore[union-attr]
        name = name[1:-1] if name.startswith(("'", '"')) else name
        escaped = re.sub(r"[#$%&_{}\\^~]", lambda mark: ESCAPES.get(mark[0], f"\\{mark[0]}"), name)
        return rf"\text{{{escaped}}}" + (f"_{{{time}}}" if time else "")

    symbols = sympy.Tuple(*found, *found.values()).free_symbols
    names = {symbol: typeset(symbol) for symbol in symbols}
    rows = [rf"{names[k]} &= {sympy.latex(v, symbol_names=names)} \\" for k, v in found.items()]
    return [r"\begin{aligned}", *rows, r"\end{aligned}"] if rows else []
