"""What the caller says of a law: its order, further features, or its very terms."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import comb

import numpy as np

from polytangle.base import InputError
from polytangle.constants import PER_DEGREE
from polytangle.identification.laws.library import Feature, Library, Units
from polytangle.networks.formulas import MAX_POWER, evaluate, parse

MOST_WEIGHTS = 1500  # on offer, over all equations
Listed = Sequence[str] | Mapping[str, Sequence[str]]  # terms for all outputs, or by output


@dataclass(frozen=True)
class Request:
    """Formulas are in the channels' names. A prime marks the derivative of an output."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    order: int | None = None
    features: Sequence[str] = ()
    terms: Listed | None = None
    time_step: float = 1.0
    second_order: bool = True  # whether runs may start from enough rows for that

    @property
    def depths(self) -> tuple[int, ...]:
        """The orders of differential equation to try."""
        texts = [*self.features, *(text for own in self._listed.values() for text in own)]
        names = {name for text in texts for name in self._pattern(2).findall(text)}
        if names - {*self.outputs, *self.inputs}:
            return (2,)
        return (1, 2) if len(self.outputs) <= 2 and self.second_order and self._fits(2) else (1,)

    @property
    def affordable(self) -> bool:
        return self._fits(1)

    def _fits(self, depth: int) -> bool:
        n = len(self.names(depth))
        return depth * len(self.outputs) * comb(n + self.degree(depth), n) <= MOST_WEIGHTS

    def degree(self, depth: int) -> int:
        """The degree of the monomials on offer. Listed terms bring their own."""
        if len(self._listed) == len(self.outputs):
            return 1
        n = len(self.names(depth))
        return self.order or (5 if n == 1 else 3 if n <= 3 else 2)

    @property
    def tries_functions(self) -> bool:
        return self.order is None and self.terms is None and not self.features

    def names(self, depth: int) -> tuple[str, ...]:
        """The names of the variables."""
        return (*(name + "'" * d for d in range(depth) for name in self.outputs), *self.inputs)

    def library(self, depth: int, units: Units) -> Library:
        """The terms on offer to a law of this order, given the `units` of the channels."""
        k = len(self.outputs)
        if not self._fits(depth):
            raise InputError(
                f"A law of degree {self.degree(depth)} in these channels has over {MOST_WEIGHTS:,} "
                "coefficients to choose from. Lower the order, or list the terms of each output."
            )
        rates = units.unit[: (depth - 1) * k] / self.time_step
        units = Units(np.insert(units.zero, k, 0 * rates), np.insert(units.unit, k, rates))
        features = (Feature(ast.unparse(self._parsed(text, depth))) for text in self.features)
        library = Library.polynomial(self.degree(depth), depth * k, k, units)
        library = reduce(Library.with_feature, features, library).with_products(self.degree(depth))
        places: dict[int, list[int]] = {}
        for name, texts in self._listed.items():
            equation = (depth - 1) * k + self.outputs.index(name)
            for text in texts:
                library, place = _with_term(library, _factors(self._parsed(text, depth)))
                places[equation] = [*places.get(equation, []), place]
        return self._offering(library, places)

    def _offering(self, library: Library, places: dict[int, list[int]]) -> Library:
        """Offer these equations only these terms. A list for several outputs is chosen from."""
        costs = library.costs.copy()
        for equation, own in places.items():
            costs[equation] = np.inf
            costs[equation, own] = np.log(len(own)) + 2 * PER_DEGREE
        shared = not isinstance(self.terms, Mapping) and len(self.outputs) > 1
        chosen = tuple(k for k in library.open if shared or k not in places)
        return replace(library, costs=costs, open=chosen)

    @property
    def _listed(self) -> Mapping[str, Sequence[str]]:
        if not isinstance(self.terms, Mapping):
            return {} if self.terms is None else dict.fromkeys(self.outputs, self.terms)
        if unknown := sorted(self.terms.keys() - set(self.outputs)):
            raise InputError(f"terms names {unknown[0]!r}, which is no output. Use {self.outputs}.")
        return self.terms

    def _pattern(self, depth: int) -> re.Pattern[str]:
        names = "|".join(map(re.escape, sorted(self.names(depth), key=len, reverse=True)))
        return re.compile(rf"(?<![\w.])(?:{names})(?![\w.(])")

    def _parsed(self, text: str, depth: int) -> ast.expr:
        """Check a formula, and write it in the variables x0, x1, ..."""
        names, pattern = self.names(depth), self._pattern(depth)
        try:
            if stray := re.search(r"\bx\d+\b", pattern.sub(" ", text)):
                raise InputError(f"No channel is named {stray[0]}.")
            node = parse(pattern.sub(lambda found: f"x{names.index(found[0])}", text))
            with np.errstate(all="ignore"):
                value = evaluate(node, {f"x{k}": np.ones(1) for k in range(len(names))})
            if not value.ndim and text.strip() != "1":
                raise InputError("It names no channel. The constant term is '1'.")
        except InputError as fault:
            raise InputError(f"In {text!r:.80}: {fault} The channels are {names}.") from None
        return node


def _factors(node: ast.expr) -> Counter[str]:
    """Count how often each variable, or other formula, is a factor of a term."""
    match node:
        case ast.Constant(1):
            return Counter()
        case ast.BinOp(left, ast.Mult(), right) if _varies(left) and _varies(right):
            return _factors(left) + _factors(right)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if 0 < power <= MAX_POWER:
            return Counter({name: power * count for name, count in _factors(base).items()})
    return Counter([ast.unparse(node)])


def _varies(node: ast.expr) -> bool:
    return bool(re.search(r"\bx\d", ast.unparse(node)))


def _with_term(library: Library, factors: Counter[str]) -> tuple[Library, int]:
    """Find a term in a library, after adding it and its features if they are not there."""
    names = [f"x{k}" for k in range(len(library.units.unit))]
    names += [feature.formula for feature in library.features]
    new = [name for name in factors if name not in names]
    padded = np.pad(library.exponents, ((0, 0), (0, len(new))))
    library = replace(library, exponents=padded, features=(*library.features, *map(Feature, new)))
    powers = np.array([[factors[name] for name in names + new]])
    if len(same := np.flatnonzero((padded == powers).all(axis=1))):
        return library, int(same[0])
    return library.with_terms(powers), len(padded)
