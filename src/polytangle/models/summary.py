"""What a fit chose, and how well that did on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict, Unpack

from polytangle.base import Array
from polytangle.networks.tree import OverSites

NO_LAW = "No sparse law was found that leaves only noise: these equations are an approximation."
MISFIT = "These terms leave errors that are not noise: the law lacks something."
DOUBTS = NO_LAW, MISFIT


class Details(TypedDict, total=False):
    """The fields of a `Choice` that its network does not tell."""

    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    ridge: float | None
    states: int | None
    members: int | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Choice:
    """The form of a fitted model. A field that does not apply is None or empty."""

    dynamics: str
    network: str
    order: int
    representation: str | None = None
    lags: tuple[int, ...] = ()
    input_lags: tuple[int, ...] = ()
    bond_dim: int | None = None
    ridge: float | None = None
    states: int | None = None
    members: int | None = None
    notes: tuple[str, ...] = ()  # lines on how sure it is

    @classmethod
    def of(cls, dynamics: str, name: str, network: object, **details: Unpack[Details]) -> Self:
        """Describe a model around a network, which is None if the model is linear."""
        if isinstance(network, OverSites):
            sites, bond_dim = network.sites, network.bond_dim
            return cls(
                dynamics, name, sites.order, sites.representation, bond_dim=bond_dim, **details
            )
        return cls(dynamics, name if network else "linear", getattr(network, "order", 1), **details)

    def __str__(self) -> str:
        given = vars(replace(self, notes=())).items()
        shown = {name: _text(value) for name, value in given if value}
        return ", ".join(f"{name} {text}" for name, text in shown.items())


@dataclass(frozen=True, eq=False)
class Summary:
    """Errors are RMS, per output, in the data's units, from fits that left those rows out."""

    choice: Choice
    n_weights: int
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    windows: int  # the rows that could be predicted from earlier ones
    horizon: int  # the length of each held-out free run; 0 for independent rows
    compared: tuple[str, ...]  # the model, then the baselines
    one_step: Array  # (compared, outputs)
    free_run: Array  # (compared, outputs)
    compressed: tuple[int, float] | None = None  # the weights before, and the ratio of the errors
    channels: tuple[str, ...] = ()  # says how each transformed channel is modelled
    choices: tuple[Choice, ...] = ()  # of each output, where they were chosen apart
    outliers: int = 0  # the cells that were discounted

    def __str__(self) -> str:
        driven = f" driven by {listed(self.inputs)}" if self.inputs else ""
        return "\n".join(
            [
                f"Model of {listed(self.outputs)}{driven}: {self.n_weights:,} weights, "
                f"fitted to {self.windows:,} rows",
                *self._chosen(),
                *(f"Channel {note}" for note in self.channels),
                *self._discounted(),
                *self._table(),
                *self._compression(),
                *self.choice.notes,
            ]
        )

    __repr__ = __str__

    def _chosen(self) -> list[str]:
        named = zip((f" for {name}" for name in self.outputs[:6]), self.choices, strict=False)
        return [
            f"Chosen{name}: {own if self.horizon else replace(own, dynamics='', input_lags=())}"
            for name, own in list(named) or [("", self.choice)]
        ]

    def _discounted(self) -> list[str]:
        return [f"Outliers discounted: {self.outliers:,}"] if self.outliers else []

    def _compression(self) -> list[str]:
        if self.compressed is None:
            return []
        before, ratio = self.compressed
        return [f"Then compressed from {before:,} weights, for {max(ratio - 1, 0):.0%} more error."]

    def _table(self) -> list[str]:
        spans = {", 1 step": self.one_step, f", {self.horizon}-step runs": self.free_run}
        spans = spans if self.horizon else {"": self.free_run}
        rows = [["Held-out RMSE", *self.compared]] + [
            [f"  {name}{span}", *(f"{error:.3g}" for error in errors[:, k])]
            for k, name in enumerate(self.outputs[:6])
            for span, errors in spans.items()
        ]
        width = max(len(row[0]) for row in rows)
        lines = [row[0].ljust(width) + "".join(cell.rjust(12) for cell in row[1:]) for row in rows]
        if len(self.outputs) > 6:
            lines.append(f"  and {len(self.outputs) - 6} more outputs")
        return lines


def listed(items: Sequence[object]) -> str:
    """Join items, leaving out the middle of a long list."""
    return ", ".join(map(str, items if len(items) <= 6 else [*items[:3], "...", items[-1]]))


def percent(share: float) -> str:
    if not 1e-5 <= share < 100:
        return "under 0.001%" if share < 1 else "over 10,000%"
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{listed(value)}]"
    return f"{value:.1g}" if isinstance(value, float) else str(value)
