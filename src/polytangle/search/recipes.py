"""The space of lag models that the search moves through."""

from dataclasses import dataclass, replace
from itertools import product
from math import comb
from typing import Any

import numpy as np

from polytangle.base import Array, InputError
from polytangle.data.series import Series
from polytangle.models.narx import Window
from polytangle.models.settings import Settings
from polytangle.networks.network import NETWORKS
from polytangle.search.sampling import timescale

COUNTS = (1, 2, 3, 4, 5, 7, 9, 12, 16, 24, 32, 48, 72, 120, 200)
STRIDES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
SHARPNESS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256)
MAX_TERMS = 6000  # above this, an order that the user sets is stored in another network
MAX_VARIABLES = 48  # that the search gives a polynomial, unless a single lag has more
MIN_ROWS = 8


@dataclass(frozen=True)
class Recipe:
    """How to fit a lag model. Its ridge and its size are tuned in the course of each fit."""

    network: str
    n_lags: int
    n_input_lags: int
    stride: int = 1
    base: str = "linear"  # what the network adds to: a "linear" fit, the "last" value, or "nothing"
    order: int | None = None
    representation: str | None = None
    sharpness: float = 8  # of powers: like exp(-sharpness / 2 * mean squared distance) near 0
    whitening: float = 0.0  # 0 keeps the variables' proportions; 1 equalises their components


class Space:
    """The recipes that suit a series and respect the user's settings."""

    def __init__(
        self, settings: Settings, series: Series, origin: Array, gaps: Array | None
    ) -> None:
        """`origin` is where each output and input of the standardised series was 0."""
        self.origin = np.where(np.abs(origin) < 20, origin, 0)  # further off, it would cost digits
        self.settings, self.series, self.gaps = settings, series, gaps
        self.driven = series.u.shape[1] > 0
        self.warmup = self._longest_window()
        self.timescale = timescale(series)
        self.range = np.stack([series.y.min(axis=0), series.y.max(axis=0)])
        halves = np.array_split(series.y, 2)
        self.drifting = np.abs(halves[0].mean(axis=0) - halves[1].mean(axis=0)) > 1
        self._bases = ("last", "linear") if self.recurrent and settings.lags != () else ("linear",)
        self.ladders: dict[str, tuple[Any, ...]] = {
            "n_lags": COUNTS if settings.lags is None else (1,),
            "n_input_lags": COUNTS if settings.input_lags is None and self.driven else (1,),
            "stride": STRIDES,
        }

    @property
    def recurrent(self) -> bool:
        """Whether the series keeps to one region of its own accord."""
        return not self.driven and not self.drifting.any()

    def window(self, recipe: Recipe) -> Window:
        def lags(given: Any, first: int, count: int) -> tuple[int, ...]:
            chosen = range(first, first + count * recipe.stride, recipe.stride)
            return tuple(chosen) if given is None else given

        input_lags = lags(self.settings.input_lags, 0, recipe.n_input_lags + 1)
        window = Window(lags(self.settings.lags, 1, recipe.n_lags), input_lags * self.driven)
        return window if self.warmup else Window((), (0,))

    def linear(self) -> list[Recipe]:
        """Linear models, with windows up to the whole warm-up."""
        strides = {1, max(s for s in STRIDES if s <= max(self.timescale / 4, 1))}
        counts = [(n, n) for n in COUNTS]
        counts += [(self.warmup, self.warmup), *((n, 4 * n) for n in COUNTS)] * self.driven
        recipes = [Recipe("linear", m, n, s) for s in sorted(strides) for m, n in counts]
        if not self.driven and self.window(recipes[0]).lags[:1] == (1,):  # it may be a random walk
            recipes += [replace(recipe, base="last") for recipe in recipes[:5]]
        return self._feasible(recipes)

    def seeds(self) -> list[Recipe]:
        """A coarse grid of nonlinear models, the likeliest first."""
        strides = [s for s in (2, 4, 8, 16, 32) if self.timescale / 8 < s <= self.timescale]
        windows = [*product((1, 2, 3, 5, 7, 12), [1]), *product((7, 12, 5, 3, 2), strides)]
        recipes = [
            Recipe(name, count, count, stride, self._bases[0], order, sites)
            for count, stride in windows
            for name, order, sites in self._forms(first=count * stride == 1)
        ]
        if not self.warmup:  # subtracting a linear part would raise a tensor network's ranks
            recipes = [replace(r, base="nothing") if r.representation else r for r in recipes]
        others = (
            r for r in recipes if r.stride == 1 and r.n_lags in (2, 7) and r.network != "terms"
        )
        recipes += [replace(r, base=self._bases[-1]) for r in others if self.warmup]
        recipes.sort(key=lambda r: r.stride > 1 and 1 + (r.network == "terms"))
        return self._feasible(recipes)

    def neighbours(self, recipe: Recipe) -> list[Recipe]:
        """The recipes one rung away on some ladder, the likeliest first."""
        ladders = dict(self.ladders)
        if recipe.network == "powers":
            ladders = {"sharpness": SHARPNESS} | ladders | {"whitening": (0.0, 0.5)}
        if recipe.order and not self.settings.order:
            ladders["order"] = (12, 32) if recipe.network == "powers" else (2, 3, 4, 6, 8, 12)
        moves, steps = [], [*product((1, -1), ladders.items())]
        steps.insert(2, steps.pop(len(ladders)))  # the first ladder matters most, either way
        for step, (name, ladder) in steps:
            rung = np.searchsorted(ladder, getattr(recipe, name)) + step
            if 0 <= rung < len(ladder):
                moves.append(replace(recipe, **{name: ladder[rung]}))
        bases = [base for base in self._bases if recipe.base not in (base, "nothing")]
        return self._feasible(moves + [replace(recipe, base=base) for base in bases])

    def key(self, recipe: Recipe) -> tuple[Window, Recipe]:
        """Recipes with equal keys give the same model."""
        return self.window(recipe), replace(recipe, n_lags=0, n_input_lags=0, stride=0)

    def _forms(self, first: bool) -> list[tuple[str, Any, Any]]:
        """List (network, order, representation) for a window, which may be the `first` one."""
        s = self.settings
        symmetric = {"terms": ("terms", s.order, None), "powers": ("powers", s.order or 32, None)}
        if s.network in symmetric:
            return [symmetric[s.network]]
        name = s.tensor_network or "mps"
        sites = NETWORKS[name] if s.representation == "auto" else (s.representation,)
        tensors = [(name, s.order or 3, representation) for representation in sites]
        if s.tensor_network:
            return tensors
        if s.order == 1:
            return []
        outputs = self.series.y.shape[1]  # a sweep's cost grows with their number
        many = outputs <= 2 and outputs + self.series.u.shape[1] >= 8
        return [*symmetric.values(), *tensors * (s.network == "auto" and many and first)]

    def _feasible(self, recipes: Any) -> list[Recipe]:
        unique: dict[Any, Recipe] = {}
        for recipe in filter(self._fits, recipes):
            unique.setdefault(self.key(recipe), recipe)
        return list(unique.values())

    def _fits(self, recipe: Recipe) -> bool:
        window = self.window(recipe)
        n = window.n_variables(self.series)
        fewest = self.window(Recipe("linear", 1, 1)).n_variables(self.series)
        most = min(600, len(self.series) // 4) if recipe.network == "linear" else MAX_VARIABLES
        if recipe.network == "terms" and (self.settings.network != "terms" or n > fewest):
            order = self.settings.order or 2
            if comb(n + order, order) > MAX_TERMS:
                return False
        return window.length <= self.warmup and n <= max(most, fewest)

    def _longest_window(self) -> int:
        s, age = self.settings, self.series.age
        fixed = Window(tuple(s.lags or ()), tuple(s.input_lags or ()))  # type: ignore[arg-type]
        s.require_predictors(self.driven)
        if s.warmup is not None and fixed.length > s.warmup:
            raise InputError(f"Lag {fixed.length} exceeds warmup={s.warmup}. Raise warmup.")
        most = min(COUNTS[-1], max(int(np.median(age)) // 2, 1))
        if (
            s.dynamics != "rnn"
            and s.lags is not None
            and (s.input_lags is not None or not self.driven)
        ):
            most = 1
        longest = max(fixed.length, most if s.warmup is None else min(most, s.warmup))
        if longest and (age >= longest).sum() < MIN_ROWS:
            raise InputError(
                f"Too few rows: with lags up to {longest}, a fit needs {longest + MIN_ROWS} in a "
                f"row, but the longest record has {age.max() + 1}. Give more data or fewer lags."
            )
        return longest
