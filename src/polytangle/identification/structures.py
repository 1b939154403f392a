"""The structures of NARX model that a search moves through: lags, networks and orders."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from math import comb

import numpy as np

from polytangle.identification.problem import Problem
from polytangle.models.narx import Window
from polytangle.networks.network import NETWORKS

COUNTS = (1, 2, 3, 4, 5, 7, 9, 12, 16, 24, 32, 48, 72, 120, 200)
STRIDES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
SHARPNESS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256)
MAX_TERMS = 6000  # above this, an order that the user sets is stored in another network
MAX_VARIABLES = 48  # that the search gives a polynomial, unless a single lag has more
MAX_LINEAR = 600  # variables


@dataclass(frozen=True)
class Structure:
    """How to fit a NARX model. Its ridge and its size are tuned in the course of each fit."""

    network: str
    n_lags: int
    n_input_lags: int
    stride: int = 1
    base: str = "linear"  # what the network adds to: a "linear" fit, the "last" value, or "nothing"
    order: int | None = None
    representation: str | None = None
    sharpness: float = 8  # of powers: like exp(-sharpness / 2 * mean squared distance) near 0
    whitening: float = 0.0  # 0 keeps the variables' proportions; 1 equalises their components
    seasonal: tuple[int, ...] = ()  # further lags of the outputs

    def window(self, problem: Problem) -> Window:
        """Return the lags, with those that the caller set in place of these."""
        if not problem.warmup:
            return Window((), (0,))
        settings, stride = problem.settings, self.stride
        lags = tuple(sorted({*range(1, 1 + self.n_lags * stride, stride), *self.seasonal}))
        input_lags = tuple(range(0, (self.n_input_lags + 1) * stride, stride))
        return settings.window(Window(lags, input_lags if problem.driven else ()), problem.names)

    def identity(self, problem: Problem) -> tuple[Window, "Structure"]:
        """Structures that are alike in this give the same model."""
        return self.window(problem), replace(self, n_lags=0, n_input_lags=0, stride=0, seasonal=())


def linear(problem: Problem) -> list[Structure]:
    """Linear models, with seasonal lags, and with windows up to the whole warm-up."""
    stride = max(s for s in STRIDES if s <= max(problem.timescale / 4, 1))
    counts = [(n, n) for n in COUNTS]
    if problem.driven:
        counts = sorted([*counts, (problem.warmup,) * 2, *((n, 4 * n) for n in COUNTS)], key=sum)
    found = [Structure("linear", m, n, s) for m, n in counts for s in sorted({1, stride})]
    for season, count in product(problem.seasons, (2, 1)):
        multiples = range(season, min(problem.warmup, 6 * season) + 1, season)
        nearby = {lag + k for lag in multiples for k in range(count + 1)}
        for lags in (season, season + 1), tuple(lag for lag in nearby if lag <= problem.warmup):
            found.insert(1, Structure("linear", count, count, seasonal=lags))
    if not problem.driven and found[0].window(problem).lags[:1] == (1,):  # it may be a random walk
        found[1:1] = [Structure("linear", n, n, base="last") for n in COUNTS[:5]]
    return _feasible(problem, found)


def nonlinear(
    problem: Problem, network: str, orders: Iterable[int | None], sites: Iterable[str | None]
) -> list[Structure]:
    """A coarse grid of structures around one network, the likeliest first."""
    bases = _bases(problem)
    strides = [s for s in (2, 4, 8, 16, 32) if problem.timescale / 8 < s <= problem.timescale]
    windows = [*product((2, 3, 1, 5, 7, 12), [1]), *product((7, 12, 5, 3, 2), strides)]
    if network in NETWORKS and not problem.settings.tensor_network:
        windows = [(1, 1)]
    # Subtracting a linear part would raise the ranks of a tensor network for a function of rows.
    base = "nothing" if network in NETWORKS and not problem.warmup else bases[0]
    found = [
        Structure(network, count, count, stride, base, order, representation)
        for (count, stride), order, representation in product(windows, orders, sites)
    ]
    others = [replace(s, base=bases[-1]) for s in found if s.stride == 1 and s.n_lags in (2, 7)]
    return _feasible(problem, found + others if problem.warmup else found)


def neighbours(problem: Problem, structure: Structure) -> list[Structure]:
    """The structures one step away along some setting, the likeliest first."""
    settings = problem.settings
    ladders: dict[str, tuple[float, ...]] = {
        "n_lags": COUNTS,
        "n_input_lags": COUNTS,
        "stride": STRIDES,
    }
    if structure.network == "powers":
        ladders = {"sharpness": SHARPNESS} | ladders | {"whitening": (0.0, 0.5)}
    if structure.order and not settings.order:
        ladders["order"] = (12, 32) if structure.network == "powers" else (2, 3, 4, 6, 8, 12)
    moves, steps = [], [*product((1, -1), ladders.items())]
    steps.insert(2, steps.pop(len(ladders)))  # the first ladder matters most, either way
    for step, (name, ladder) in steps:
        place = int(np.searchsorted(ladder, getattr(structure, name))) + step
        if 0 <= place < len(ladder):
            moves.append(replace(structure, **{name: ladder[place]}))  # type: ignore[arg-type]
    bases = [base for base in _bases(problem) if structure.base not in (base, "nothing")]
    return _feasible(problem, moves + [replace(structure, base=base) for base in bases])


def _bases(problem: Problem) -> tuple[str, ...]:
    return ("last", "linear") if problem.recurrent and problem.settings.lags != () else ("linear",)


def _feasible(problem: Problem, structures: list[Structure]) -> list[Structure]:
    unique: dict[object, Structure] = {}
    for structure in structures:
        if _fits(problem, structure):
            unique.setdefault(structure.identity(problem), structure)
    return list(unique.values())


def _fits(problem: Problem, structure: Structure) -> bool:
    series, settings, window = problem.series, problem.settings, structure.window(problem)
    n = window.n_variables(series)
    fewest = Structure("linear", 1, 1).window(problem).n_variables(series)
    most = min(MAX_LINEAR, len(series) // 4) if structure.network == "linear" else MAX_VARIABLES
    if structure.network == "terms" and (settings.network != "terms" or n > fewest):
        order = settings.order or 2
        if comb(n + order, order) > MAX_TERMS:
            return False
    return window.length <= problem.warmup and n <= max(most, fewest)
