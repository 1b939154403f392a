"""The arguments of a fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytangle.base import InputError
from polytangle.networks.network import NETWORKS

EFFORTS = {"quick": 0.2, "normal": 1.0, "thorough": 4.0}
SYMMETRIC = ("symmetric", "terms", "powers")
MAX_ORDER = 1024
MAX_LAG = 10_000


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

    def checked(self) -> "Settings":
        """Return a copy that holds plain values, with lags as tuples, or say what is wrong."""
        network = _choice("network", self.network, ["auto", *SYMMETRIC, *NETWORKS])
        sites = NETWORKS.get(network, () if network in SYMMETRIC else ("original", "dual"))
        if network in SYMMETRIC and self.bond_dim is not None:
            raise InputError(f"network={network!r} has no bonds. Drop bond_dim, or use 'mps'.")
        if self.dynamics in ("state", "flow") and (
            self.lags is not None or self.input_lags is not None
        ):
            raise InputError(f"dynamics={self.dynamics!r} has no lags. Drop them, or use 'lags'.")
        if self.dynamics == "rnn" and self.input_lags is not None:
            raise InputError("dynamics='rnn' sees only the present input. Drop input_lags.")
        where = f"with network={network!r}, representation"
        return Settings(
            dynamics=_choice("dynamics", self.dynamics, ["auto", "lags", "state", "rnn", "flow"]),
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
        )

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

    @property
    def work(self) -> float:
        return EFFORTS[self.effort]


def whole_number(name: str, value: Any, least: int, most: int = 2**31) -> int:
    """Return `value` as an int, if it is one and lies in range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number, {least} or more.")
    if value > most:
        raise InputError(f"{name}={value:,} is past the limit of {most:,}. Lower it.")
    return int(value)


def _count(name: str, value: Any, least: int, most: int = 2**31) -> int | None:
    automatic = value is None or (isinstance(value, str) and value == "auto")
    return None if automatic else whole_number(name, value, least, most)


def _choice(name: str, value: Any, allowed: Collection[str]) -> str:
    value = "auto" if value is None else value
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name}={value!r} is not available. Choose from: {', '.join(allowed)}.")
    return value


def _lags(name: str, value: Any, first: int) -> tuple[int, ...] | None:
    if np.ndim(value):
        return tuple(sorted({whole_number(f"a lag in {name}", v, first, MAX_LAG) for v in value}))
    last = _count(name, value, 0, MAX_LAG)
    return None if last is None else tuple(range(first, last + 1))
