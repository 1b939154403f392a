"""The arguments of a fit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import cast

import numpy as np

from polytangle.base import InputError, one_of, require_memory, require_time, whole_number
from polytangle.models.declarations import Declared, checked_channels
from polytangle.networks.network import NETWORKS
from polytangle.solvers.device import block_factor

EFFORTS = {"quick": 0.2, "normal": 1.0, "thorough": 4.0}
SYMMETRIC = ("symmetric", "terms", "powers")
MAX_ORDER, MAX_LAG, MAX_OUTPUTS, MAX_VARIABLES = 1024, 10_000, 1024, 4096
MAX_FORMULAS = 64
SWEPT_ROWS = 2**18


@dataclass(eq=False)
class Settings:
    """See `Forecaster`."""

    dynamics: str = "auto"
    network: str = "auto"
    representation: str = "auto"
    order: int | None = None
    lags: int | Sequence[int] | None = None
    input_lags: int | Sequence[int] | None = None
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
    integrator: bool | None = None
    feedthrough: bool | None = None
    dead_time: int | None = None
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
        return Settings(
            dynamics=_choice("dynamics", dynamics, ["auto", "lags", "state", "rnn", "flow"]),
            network=network,
            representation=_choice(where, self.representation, ["auto", *sites]),
            order=_count("order", self.order, 1, MAX_ORDER),
            lags=_lags("lags", self.lags, 1),
            input_lags=_lags("input_lags", self.input_lags, 0),
            bond_dim=_count("bond_dim", self.bond_dim, 1),
            warmup=_count("warmup", self.warmup, 0),
            horizon=_count("horizon", self.horizon, 1),
            effort=_choice("effort", self.effort or "normal", EFFORTS),
            n_jobs=None if self.n_jobs == -1 else _count("n_jobs", self.n_jobs, 1),
            random_state=_count("random_state", self.random_state, 0, 2**63),
            device=None if self.device is None else str(self.device),
            channels=checked_channels(self.channels),
            features=None if self.features is None else _formulas("features", self.features),
            terms=_terms(self.listed_terms),
            noise=one_of("noise", self.noise, ["robust", "gaussian"]),
            grid=None if self.grid is None else _shape(self.grid),
        )

    def require_predictors(self, driven: bool) -> None:
        """Refuse lags of inputs that there are not, and settings that leave no variable."""
        if self.input_lags and not driven:
            raise InputError("input_lags is set, but there are no inputs. Pass u, or drop it.")
        if (self.warmup == 0 or self.lags == ()) and (not driven or self.input_lags == ()):
            raise InputError("With no lags and no inputs there is nothing to predict from. Pass u.")

    def require_affordable(self, rows: int, outputs: int, inputs: int) -> None:
        """Refuse data for which even the smallest model of these checked settings is too large."""
        if self.grid is not None:  # the model is that of one point
            points = int(np.prod(self.grid))
            outputs, inputs = outputs // points, sum(divmod(inputs, points))
        lags, input_lags = (1 if x is None else np.size(x) for x in (self.lags, self.input_lags))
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
        return self.lags if isinstance(self.lags, tuple) else ()

    @property
    def lags_of_inputs(self) -> tuple[int, ...]:
        return self.input_lags if isinstance(self.input_lags, tuple) else ()

    @property
    def prescribes_law(self) -> bool:
        return self.features is not None or self.terms is not None

    @property
    def listed_terms(self) -> Sequence[str] | Mapping[str, Sequence[str]] | None:
        """Checked settings hold terms by output as pairs, which a model file can store."""
        paired = isinstance(self.terms, tuple) and all(isinstance(x, tuple) for x in self.terms)
        return dict(self.terms) if paired and self.terms else self.terms  # type: ignore[arg-type]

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


def _terms(terms: object) -> Sequence[str] | None:
    if isinstance(terms, Mapping):
        pairs = tuple((str(name), _formulas("terms", own)) for name, own in terms.items())
        return cast(Sequence[str], pairs) or None  # see `listed_terms`
    return None if terms is None else _formulas("terms", terms)


def _shape(grid: int | Sequence[int]) -> tuple[int, ...]:
    sides = grid if isinstance(grid, Iterable) and np.ndim(grid) else [grid]
    return tuple(whole_number("a side of grid", side, 1) for side in sides)


def _lags(name: str, value: int | Sequence[int] | None, first: int) -> tuple[int, ...] | None:
    if isinstance(value, Iterable) and np.ndim(value):
        return tuple(sorted({whole_number(f"a lag in {name}", v, first, MAX_LAG) for v in value}))
    last = _count(name, value, 0, MAX_LAG)
    return None if last is None else tuple(range(first, last + 1))
