"""Screen sines, exponentials, logarithms and ratios of the variables, in the weak form."""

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


def with_functions(weak: WeakForm, plain: WeakLaw, variables: Indices) -> Iterator[WeakLaw]:
    """Yield the best law with each family of functions of these variables, if it uses them."""
    library = plain.library
    plain = weak.law(library, *SCREEN) if len(variables) else plain
    arguments = _arguments(weak, library, variables)
    for family in (_waves, _saturations, _hills, _exponentials, _logarithms):
        screened = [
            _best(weak, plain, options) for options in family(arguments) if options and weak.work
        ]
        scores = np.array([plain.scores - FUNCTION_COST, *(law.scores for law in screened)])
        extended = library
        for winner in np.setdiff1d(scores.argmin(axis=0), 0):  # each equation picks an argument
            added = screened[winner - 1].library.features[len(library.features) :]
            extended = reduce(Library.with_feature, added, extended)
        if extended is not library:
            yield weak.law(extended)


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
        yield _grid(f"exp({{c}}*{name})", rates[np.abs(rates) * np.abs(x).max() < 25])


def _logarithms(arguments: Arguments) -> Iterator[list[Option]]:
    for name, x in arguments.items():
        if x.min() > 0:
            yield [(Feature(f"log({name})", None, FUNCTION_COST),)]


def _grid(formula: str, constants: Array) -> list[Option]:
    return [(Feature(formula, constant, 1.5 * FUNCTION_COST),) for constant in constants.tolist()]
