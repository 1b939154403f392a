"""The arguments of a fit."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import TypeAlias, TypeGuard, TypeVar, cast

import numpy as np

from polytangle.base import InputError, one_of, require_memory, require_time, whole_number
from polytangle.models.declarations import Declared, by_name, checked_channels
from polytangle.models.narx import Place, Window
from polytangle.networks.network import NETWORKS
from polytangle.solvers.device import block_factor

EFFORTS = {"quick": 0.2, "normal": 1.0, "thorough": 4.0}
SYMMETRIC = ("symmetric", "terms", "powers")
MAX_ORDER, MAX_LAG, MAX_OUTPUTS, MAX_VARIABLES = 1024, 10_000, 1024, 4096
MAX_FORMULAS = MAX_STATES = 64
SWEPT_ROWS = 2**18
KNOWLEDGE = ("states", "integrator", "feedthrough", "dead_time", "stable")

Lags: TypeAlias = int | Sequence[int] | None
Value = TypeVar("Value")


@dataclass(eq=False)
class Settings:
    """See `Forecaster`."""

    dynamics: str = "auto"
    network: str = "auto"
    representation: str = "auto"
    order: int | None = None
    lags: Lags | Mapping[str, Lags] = None
    input_lags: Lags | Mapping[str, Lags] = None
    bond_dim: int | None = None
    warmup: int | None = None
    horizon: int | None = None
    effort: str = "normal"
    n_jobs: int | None = None
    random_state: int | None = 0
    device: str | None = None
    channels: Declared | None = None
    features: Sequence[str] | None = None
    terms: Sequence[str] | Mapping[str, Sequence[str]] | None = None
    noise: str = "robust"
    grid: int | Sequence[int] | None = None
    states: int | None = None
    integrator: bool | Sequence[str] | None = None
    feedthrough: bool | None = None
    dead_time: int | Mapping[str, int] | None = None
    stable: bool | None = None

    def checked(self) -> "Settings":
        """Return a copy that holds plain values, with lags as tuples, or say what is wrong."""
        network = _choice("network", self.network, ["auto", *SYMMETRIC, "product", *NETWORKS])
        sites = NETWORKS.get(network, ("original", "dual") if network == "auto" else ())
        if not sites and self.bond_dim is not None:
            raise InputError(f"network={network!r} has no bonds. Drop bond_dim, or use 'mps'.")
        if network == "product" and not self.of_rows:
            raise InputError("network='product' has no memory. Use it in a PolynomialRegressor.")
        if self.prescribes_law and (
            self.dynamics not in (None, "auto", "flow") or self.stores_field
        ):
            raise InputError(
                "features and terms belong to a sparse flow. Drop dynamics and network."
            )
        dynamics = "flow" if self.prescribes_law else self.dynamics
        if dynamics in ("state", "flow") and (self.lags is not None or self.input_lags is not None):
            raise InputError(f"dynamics={dynamics!r} has no lags. Drop them, or use 'lags'.")
        if self.dynamics == "rnn" and self.input_lags is not None:
            raise InputError("dynamics='rnn' sees only the present input. Drop input_lags.")
        where = f"with network={network!r}, representation"
        dead_time = _each("dead_time", self.dead_time, partial(_count, least=0, most=MAX_LAG))
        feedthrough = _flag("feedthrough", self.feedthrough)
        soonest = max(dead_time if isinstance(dead_time, int) else 0, int(feedthrough is False))
        checked = Settings(
            dynamics=_choice("dynamics", dynamics, ["auto", "lags", "state", "rnn", "flow"]),
            network=network,
            representation=_choice(where, self.representation, ["auto", *sites]),
            order=_count("order", self.order, 1, MAX_ORDER),
            lags=_lags("lags", self.lags, partial(lags_from, first=1)),
            input_lags=_lags(
                "input_lags", self.input_lags, partial(input_lags_from, first=soonest)
            ),
            bond_dim=_count("bond_dim", self.bond_dim, 1),
            warmup=_count("warmup", self.warmup, 0),
            horizon=_count("horizon", self.horizon, 1),
            effort=_choice("effort", self.effort or "normal", EFFORTS),
            n_jobs=None if self.n_jobs == -1 else _count("n_jobs", self.n_jobs, 1),
            random_state=_count("random_state", self.random_state, 0, 2**63),
            device=None if self.device is None else str(self.device),
            channels=checked_channels(self.channels),
            features=None if self.features is None else _formulas("features", self.features),
            terms=None if self.terms is None else _each("terms", self.terms, _formulas),
            noise=one_of("noise", self.noise, ["robust", "gaussian"]),
            grid=None if self.grid is None else checked_shape(self.grid),
            states=_count("states", self.states, 1, MAX_STATES),
            integrator=_integrator(self.integrator),
            feedthrough=feedthrough,
            dead_time=dead_time,
            stable=_flag("stable", self.stable),
        )
        if contradiction := next(checked._contradictions(), None):
            raise InputError(f"{contradiction}. Drop one of the two.")
        return checked

    def _contradictions(self) -> Iterator[str]:
        rnn, lagged = self.dynamics == "rnn", (self.lags, self.input_lags) != (None, None)
        if self.states and not rnn and (lagged or self.dynamics == "lags"):
            yield f"states={self.states} asks for a hidden state, and a model of lags has none"
        if self.integrator and self.stable:
            yield "An integrator has its pole on the unit circle, and stable=True rules that out"
        if rnn and (self.integrator or self.feedthrough is False or by_name(self.lags)):
            yield "dynamics='rnn' cannot have an integrator, feedthrough=False or lags by name"
        if self.feedthrough and isinstance(self.dead_time, int) and self.dead_time:
            yield f"feedthrough=True lets an input act at once, but dead_time={self.dead_time}"
        if self.grid and (self.states or self.integrator or self.by_channel):
            yield "A grid has one rule for all points, and no states, integrator or lags by name"

    def require_predictors(self, driven: bool) -> None:
        """Refuse lags of inputs that there are not, and settings that leave no variable."""
        if self.input_lags and not driven:
            raise InputError("input_lags is set, but there are no inputs. Pass u, or drop it.")
        no_inputs = not driven or (_fixed(self.input_lags) and not self.lags_of_inputs)
        if no_inputs and (self.warmup == 0 or (_fixed(self.lags) and not self.output_lags)):
            raise InputError("With no lags and no inputs there is nothing to predict from. Pass u.")

    def require_affordable(self, rows: int, outputs: int, inputs: int) -> None:
        """Refuse data for which even the smallest model of these checked settings is too large."""
        if self.grid is not None:  # the model is that of one point
            points = int(np.prod(self.grid))
            outputs, inputs = outputs // points, sum(divmod(inputs, points))
        lags, input_lags = (
            1 if x is None else len(_union(x)) for x in (self.lags, self.input_lags)
        )
        n, remedy = lags * outputs + input_lags * inputs, "Lower the order, lags, channels or rows."
        if outputs > MAX_OUTPUTS or n > MAX_VARIABLES:
            raise InputError(
                f"This model has {outputs:,} outputs and {n:,} variables (channels times lags); "
                f"the limits are {MAX_OUTPUTS:,} and {MAX_VARIABLES:,}. Use fewer channels or lags."
                " If the columns are points of a field, pass grid."
            )
        lagged, order = self.dynamics in ("auto", "lags"), self.order or 2
        if self.tensor_network or self.network == "product" or not lagged:
            kind = "a tensor network" if lagged else f"dynamics={self.dynamics!r}"
            whole_number(f"For {kind}, order", order, 1, 64 if lagged else 16)
        order = order if lagged and self.network == "terms" else 1
        size, what = comb(n + order, n) + outputs, f"Fitting order {order} in {n:,} variables"
        require_memory(4 * size**2, what, remedy)
        if self.device is None:
            require_time(2 * rows * size**2 / 3e10, f"{what} to {rows:,} rows", remedy)
        steps = min(self.horizon or 1, rows // 5)
        require_memory(160 * steps * outputs, f"horizon={self.horizon}", "Lower it.")

    @property
    def output_lags(self) -> tuple[int, ...]:
        """The lags that these checked settings fix, if any."""
        return _union(self.lags)

    @property
    def lags_of_inputs(self) -> tuple[int, ...]:
        return _union(self.input_lags)

    @property
    def least_warmup(self) -> int:
        """The past rows that the smallest window of these checked settings needs."""
        of_outputs = max(self.output_lags, default=0)
        if self.integrator:  # a change takes two rows
            of_outputs = 1 + max(of_outputs, not _fixed(self.lags))
        return max(of_outputs, *self.lags_of_inputs, int(self.feedthrough is False))

    def fixes_lags(self, driven: bool) -> bool:
        """Whether no channel's lags are left to the search."""
        return _fixed(self.lags) and (_fixed(self.input_lags) or not driven)

    def summed(self, outputs: Sequence[str]) -> tuple[bool, ...]:
        """Tell for each output whether it integrates, or return () if none does."""
        named = self.integrator if isinstance(self.integrator, tuple) else outputs
        return tuple(name in named for name in outputs) if self.integrator else ()

    def window(self, searched: Window, names: tuple[Sequence[str], Sequence[str]]) -> Window:
        """Put what these checked settings say of the lags in place of those of a search."""
        lags, input_lags = searched.lags, searched.input_lags
        if self.feedthrough is False:
            input_lags = tuple(lag + 1 for lag in input_lags[:-1] or (0,))
        summed, outputs = self.summed(names[0]), len(names[0])
        if not self.by_channel:
            lags = lags if self.lags is None else self.output_lags
            input_lags = input_lags if self.input_lags is None else self.lags_of_inputs
            return Window(lags, input_lags, summed=summed)
        places = _places(self.lags, lags, names[0], 0)
        places += _places(self.input_lags, input_lags, names[1], outputs)
        return Window((), (), summed=summed).with_places(places, outputs, len(names[1]))

    @property
    def by_channel(self) -> bool:
        return bool(by_name(self.lags) or by_name(self.input_lags))

    @property
    def knowledge(self) -> str:
        """What the caller has said of the system, as it was written. Empty if nothing."""
        given = {name: getattr(self, name) for name in KNOWLEDGE}
        return ", ".join(f"{k}={by_name(x) or x}" for k, x in given.items() if x is not None)

    @property
    def prescribes_law(self) -> bool:
        return self.features is not None or self.terms is not None

    @property
    def listed_terms(self) -> Sequence[str] | Mapping[str, Sequence[str]] | None:
        """Checked settings hold terms by output as pairs, which a model file can store."""
        return cast(Mapping[str, Sequence[str]], by_name(self.terms)) or self.terms

    @property
    def stores_field(self) -> bool:
        """Whether a flow's field is to be stored in a network."""
        return self.tensor_network is not None or self.network == "powers"

    @property
    def of_rows(self) -> bool:
        """Whether the model is a function of each row's inputs alone."""
        return self.dynamics == "lags" and self.warmup == 0

    @property
    def fixes_polynomial(self) -> bool:
        """Whether the caller has asked for a certain kind of polynomial."""
        chosen = (self.network, self.representation) != ("auto", "auto")
        return chosen or self.order is not None or self.bond_dim is not None

    @property
    def single(self) -> bool:
        """Whether the result is to be one model, and no median of several."""
        return self.fixes_polynomial or self.of_rows or self.states is not None

    @property
    def tensor_network(self) -> str | None:
        """The tensor network that these settings call for, if they do."""
        implied = self.bond_dim is not None or self.representation != "auto"
        return self.network if self.network in NETWORKS else "mps" if implied else None

    def rows_used(self, network: str, rows: int) -> int:
        """How many rows a lag model is fitted to. Sweeps hold them all at once, so take fewer."""
        most = SWEPT_ROWS * round(max(self.work, 1)) * block_factor(self.device)
        return min(rows, most) if network in NETWORKS else rows

    @property
    def work(self) -> float:
        return EFFORTS[self.effort]


def _count(name: str, value: object, least: int, most: int = 2**31) -> int | None:
    automatic = value is None or (isinstance(value, str) and value == "auto")
    return None if automatic else whole_number(name, value, least, most)


def _choice(name: str, value: object, allowed: Collection[str]) -> str:
    return one_of(name, "auto" if value is None else value, allowed)


def _formulas(name: str, value: object) -> tuple[str, ...]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{name}={value!r:.60} is no list of formulas. Give one like ['sin(x)'].")
    if not 0 < len(texts) <= MAX_FORMULAS:
        raise InputError(f"{name} has {len(texts)} formulas. Give 1 to {MAX_FORMULAS}, or None.")
    return tuple(texts)


def _flag(name: str, value: object) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}={value!r:.60} is not allowed. Give True, False or None.")
    return None if value is None else bool(value)


def _integrator(value: object) -> bool | tuple[str, ...] | None:
    if isinstance(value, str | list | tuple):
        return tuple(map(str, [value] if isinstance(value, str) else value)) or False
    return _flag("integrator", value)


def _each(name: str, value: object, check: Callable[[str, object], Value]) -> Value | None:
    """Check one value, or one for each name. Those become pairs, which a model file can store."""
    if (named := by_name(value)) is None:
        return check(name, value)
    pairs = tuple((key, check(f"{name}[{key!r}]", own)) for key, own in named.items())
    return cast(Value, pairs) or None


def checked_shape(grid: int | Sequence[int]) -> tuple[int, ...]:
    sides = grid if _is_listed(grid) else [grid]
    return tuple(whole_number("a side of grid", side, 1) for side in sides)


def _lags(name: str, value: object, check: Callable[[str, object], Lags]) -> Lags:
    """A number by name stays one until the data tell whether it is of an output or an input."""
    return check(name, value) if by_name(value) is None else _each(name, value, _number_or_lags)


def _number_or_lags(name: str, value: object) -> Lags:
    return lags_from(name, value, 0) if _is_listed(value) else _count(name, value, 0, MAX_LAG)


def _is_listed(value: object) -> TypeGuard[Iterable[object]]:
    return isinstance(value, Iterable) and np.asarray(value, object).ndim > 0


def lags_from(name: str, value: object, first: int) -> tuple[int, ...] | None:
    """A number n means the lags from `first` to n, and a sequence is literal."""
    if _is_listed(value):
        return tuple(sorted({whole_number(f"a lag in {name}", v, first, MAX_LAG) for v in value}))
    last = _count(name, value, 0, MAX_LAG)
    return None if last is None else tuple(range(first, last + 1))


def input_lags_from(name: str, value: object, first: int) -> tuple[int, ...] | None:
    """The same, for an input that cannot act before lag `first`."""
    given = _number_or_lags(name, value)
    if (
        soonest := min(given, default=first) if isinstance(given, Sequence) else given
    ) is not None and soonest < first:
        raise InputError(
            f"{name}={value!r:.60} asks for lag {soonest}, but by dead_time or feedthrough the "
            f"input acts from lag {first} on. Give such lags, or drop {name}."
        )
    return lags_from(name, given, first)


def _places(checked: object, searched: Lags, names: Sequence[str], first: int) -> list[Place]:
    """The lags of some channels, which are numbered from `first`."""
    given = by_name(checked) or dict.fromkeys(names, checked)
    own = (searched if given.get(name) is None else given[name] for name in names)
    return sorted((lag, k) for k, lags in enumerate(own, first) for lag in _union(lags))


def _union(checked: object) -> tuple[int, ...]:
    """Every lag that is listed, for all channels or for one."""
    parts = (by_name(checked) or {"": checked}).values()
    return tuple(sorted({lag for own in parts if isinstance(own, tuple) for lag in own}))


def _fixed(checked: object) -> bool:
    return None not in (by_name(checked) or {"": checked}).values()
