"""Screen sines, exponentials, ratios and other functions of the variables, in the weak form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar

from polytangle.base import Array, Indices
from polytangle.constants import FUNCTION_COST, SCREEN
from polytangle.identification.laws.library import Feature, Library
from polytangle.identification.laws.weak_form import WeakForm, WeakLaw

Option = tuple[Feature, ...]  # features that are offered together
Arguments = dict[str, Array]  # the values of each variable, in the data's units, by name


def with_functions(
    weak: WeakForm, plain: WeakLaw, variables: Indices, rare: bool
) -> Iterator[WeakLaw]:
    """Yield the best law with each common family of functions of these variables, or `rare` too."""
    library, arguments = plain.library, _arguments(weak, plain.library, variables)
    plain = weak.law(library, *SCREEN) if arguments else plain
    common = _waves, _saturations, _hills, _exponentials, _logarithms
    for family in (*common, _powers, _sizes, _sigmoids) if rare else common:
        screened = [_best(weak, plain, own) for own in family(arguments) if own and weak.work]
        scores = np.array([plain.scores - FUNCTION_COST, *(law.scores for law in screened)])
        # Each equation picks an argument. Coupled angles need two.
        picks = scores.argsort(axis=0, kind="stable")[: 2 if rare and family is _waves else 1]
        winners = np.unique(picks[np.take_along_axis(scores, picks, 0) < scores[0]])
        added = [f for k in winners for f in screened[k - 1].library.features]
        if added:
            yield weak.law(reduce(Library.with_feature, added, library))


def with_turns(weak: WeakForm, library: Library) -> Library:
    """Add the waves of the angles that make a whole turn, which no polynomial can stand in for."""
    arguments = _arguments(weak, library, np.arange(len(library.units.unit)))
    waves = (wave for [option] in _waves(arguments, 2 * np.pi) for wave in option[:2])
    return reduce(partial(Library.with_feature, degree=0), waves, library)


def _arguments(weak: WeakForm, library: Library, variables: Indices) -> Arguments:
    measured = library.units.zero + library.units.unit * weak.data.variables
    return {f"x{k}": measured[:, k] for k in variables}


def _best(weak: WeakForm, plain: WeakLaw, options: list[Option]) -> WeakLaw:
    """Take the best of a grid of constants. If that beats the `plain` law, look between them."""
    libraries = (reduce(Library.with_feature, option, plain.library) for option in options)
    law = min(
        (weak.law(library, *SCREEN) for library in libraries), key=lambda law: law.scores.sum()
    )
    *others, last = law.library.features
    if (constant := last.constant) is None or law.scores.sum() > plain.scores.sum() - FUNCTION_COST:
        return law

    def moved(logarithm: float) -> Library:
        feature = last._replace(constant=constant * np.exp(logarithm))
        return replace(law.library, features=(*others, feature))

    search = minimize_scalar(
        lambda logarithm: weak.misfit(moved(logarithm), law.active),
        bounds=(-1.2, 1.2),
        options={"maxiter": 7},
    )
    return min(law, weak.law(moved(search.x), *SCREEN), key=lambda law: law.scores.sum())


def _waves(arguments: Arguments, least: float = 0.5) -> Iterator[list[Option]]:
    """Each variable, and the difference of each two, as an angle in radians."""
    pairs = combinations(arguments.items(), 2)
    for name, x in (arguments | {f"{a}-{b}": x - y for (a, x), (b, y) in pairs}).items():
        if least < np.ptp(x) < 1000:
            formulas = f"sin({name})", f"cos({name})", f"sin(2*({name}))"
            yield [tuple(Feature(formula, None, FUNCTION_COST) for formula in formulas)]


def _saturations(arguments: Arguments) -> Iterator[list[Option]]:
    """Michaelis-Menten and Holling terms, for a variable that is an amount."""
    for name, x in arguments.items():
        halves = x.max() * np.array([0.04, 0.15, 0.5, 1.5])
        yield _grid(f"1/({{c}}+{name})", halves[halves > max(-4 * x.min(), 0)])


def _hills(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        yield _grid(f"1/({{c}}+{name}**2)", (x**2).max() * np.array([0.01, 0.08, 0.6, 5]))


def _exponentials(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        rates = np.array([-6, -1.5, 1.5, 6]) / (np.ptp(x) + 1e-100)
        rates = np.append([-1, 1] if 1.5 < np.ptp(x) < 15 else [], rates)  # x may be a logarithm
        yield _grid(f"exp({{c}}*{name})", rates[np.abs(rates) * np.abs(x).max() < 25])


def _logarithms(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        if x.min() > 0:
            yield [(Feature(f"log({name})", None, FUNCTION_COST),)]


def _powers(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        if x.min() > 0:
            yield _grid(f"{name}**{{c}}", np.array([-3, -1, 0.5]))


def _sizes(arguments: Arguments) -> Iterator[list[Option]]:
    """As in quadratic drag."""
    for name, x in arguments.items():
        if x.min() < -x.std() and x.max() > x.std():
            yield [(Feature(f"abs({name})", None, FUNCTION_COST),)]


def _sigmoids(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        if x.min() < -x.std() and x.max() > x.std():
            yield _grid(f"tanh({{c}}*{name})", np.array([2, 6, 20]) / np.abs(x).max())


def _grid(formula: str, constants: Array) -> list[Option]:
    return [(Feature(formula, constant, 1.5 * FUNCTION_COST),) for constant in constants.tolist()]
