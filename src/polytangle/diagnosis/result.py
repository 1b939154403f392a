"""What `diagnose` found."""

import shlex
from dataclasses import dataclass
from os import PathLike
from textwrap import fill

import numpy as np

from polytangle.base import Array
from polytangle.entropy.measure import Entanglement
from polytangle.estimators.forecaster import Forecaster

Arguments = dict[str, object]  # of `Forecaster`


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Print it. Errors are RMS errors of one step, in standard deviations of the outputs.

    Attributes:
        verdict: The findings in a few plain sentences.
        kind: "noise", "linear", "nonlinear", or "undetermined", for the `reason` given.
        outputs: The names of the outputs; `inputs` has those of the inputs.
        lags: The fewest lags that are adequate; likewise `input_lags`.
        order: The lowest total degree that is adequate with those lags.
        errors: The held-out error of each sparse polynomial tried, by (longest lag, order).
        error: That of the adequate one.
        sites: Its variables, such as "y[t-1]", in the order that a fit over dual sites gives them.
        output: The least additive output, which `entanglement` and `law` describe.
        entanglement: Along `sites`. It is None for noise, for one site, and where the data leave
            the polynomial undetermined.
        ceiling: At each cut, the largest rank that a polynomial of this order can have.
        law: "disentangled", "area", "log", "volume" or "undetermined"; `reason` says why.
        interactions: (sites, sites) shares of the variance: of the terms that hold both variables,
            and on the diagonal of those that hold one alone. It is None for noise and for an
            undetermined polynomial.
        sizes: About how many weights each network needs, by a name such as "mps, dual sites".
        settings: The recommended arguments of `Forecaster`.
        model: `Forecaster(**settings)`, fitted to the rows that the diagnosis used.
        target: The error that the recommendation aims for.
        reached: The estimated error of `model`.

    Example:
        >>> found = pt.diagnose(np.sin(0.3 * np.arange(80)), lags=2, order=1, n_jobs=1)
        >>> found.kind, found.lags
        ('linear', (1, 2))
    """

    verdict: str
    kind: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    order: int
    errors: dict[tuple[int, int], float]
    error: float
    sites: tuple[str, ...]
    output: str
    entanglement: Entanglement | None
    ceiling: list[int]
    law: str
    reason: str
    interactions: Array | None
    sizes: dict[str, int]
    settings: Arguments
    model: Forecaster
    target: float
    reached: float

    @property
    def ranks(self) -> list[int]:
        """The rank at each cut, without what the fit's own uncertainty could explain."""
        return self.entanglement.ranks if self.entanglement else []

    @property
    def pairs(self) -> list[tuple[str, str, float]]:
        """The pairs that share 0.1% of the variance or more, with that share, largest first."""
        shares = np.zeros((0, 0)) if self.interactions is None else np.triu(self.interactions, 1)
        found = [
            (self.sites[i], self.sites[j], shares[i, j].item())
            for i, j in np.argwhere(shares >= 1e-3)
        ]
        return sorted(found, key=lambda pair: -pair[2])

    @property
    def code(self) -> str:
        """The recommendation in Python."""
        return f"pt.Forecaster({', '.join(f'{k}={v!r}' for k, v in self.settings.items())})"

    def command(self, *arguments: str | PathLike[str]) -> str:
        """Write the recommendation as a command.

        Args:
            *arguments: Words that name the files, columns and model.

        Returns:
            One line, quoted for a POSIX shell.

        Example:
            >>> found = pt.diagnose(np.sin(0.3 * np.arange(80)), lags=2, order=1, n_jobs=1)
            >>> found.command("wave.csv")
            'polytangle fit wave.csv --...'
        """
        words = ["polytangle", "fit", *map(str, arguments)]
        for name, value in self.settings.items():
            if isinstance(value, list):  # a comma tells a list from a count
                value = ",".join(map(str, value)) + ("," if len(value) < 2 else "")
            words += ["--" + name.replace("random_state", "seed").replace("_", "-"), str(value)]
        return shlex.join(words)

    def __str__(self) -> str:
        entropies = self.entanglement.entropies if self.entanglement else np.zeros(0)
        rows = {
            "Sites": list(self.sites) if self.ranks else [],
            "Entropy": [f"{entropy:.2f}" for entropy in entropies],
            "Rank/ceiling": [f"{r}/{c}" for r, c in zip(self.ranks, self.ceiling, strict=False)],
            "Interactions": [f"{a}*{b}:{share:.1%}" for a, b, share in self.pairs[:6]],
            "Weights": [f"{size:,} ({name})" for name, size in self.sizes.items()],
        }
        table = [
            fill(name.ljust(14) + "  ".join(cells), 100, subsequent_indent=" " * 14)
            for name, cells in rows.items()
            if cells
        ]
        return "\n".join([fill(self.verdict, 100), "", *table, "Use".ljust(14) + self.code])

    __repr__ = __str__
