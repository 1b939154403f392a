"""Find the fewest lags, and then the lowest order, at which a plain polynomial is adequate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.models.narx import Window
from polytangle.networks.symmetric import Terms
from polytangle.solvers.selection import monomials, select_terms
from polytangle.solvers.workers import Progress

DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14, 24)
MIN_ROWS, MAX_ROWS = 50, 3000
MAX_VARIABLES, MAX_TERMS = 64, 500
HIGH_ORDER, HIGHEST_ORDER = 8, 12
EXACT = 1e-7  # an error, in deviations, that leaves nothing to gain
TIE = 1.05  # errors within this factor are equally good


class SparseFit(NamedTuple):
    window: Window
    order: int
    f: Terms
    errors: Array  # held out, for each output
    linear: Array  # those of the linear fit to the same window

    def allowed(self, error: float) -> Array:
        return np.maximum(error * self.linear, EXACT)

    def meets(self, error: float) -> bool:
        return bool((self.errors <= self.allowed(error)).all())

    @property
    def full(self) -> bool:
        """Whether it has nearly all the terms that it may, so that a wider search is wasted."""
        used = np.count_nonzero(self.f.weights[0], axis=1)
        return self.order > 1 and used.mean() > 0.7 * most_terms(len(used))


@dataclass(frozen=True, eq=False)
class LagSearch:
    """Sparse fits to a standardised series, all judged on the same held-out rows."""

    series: Series
    windows: list[Window]
    times: Indices

    @classmethod
    def of(
        cls, series: Series, lags: tuple[int, ...] | None, input_lags: tuple[int, ...] | None
    ) -> "LagSearch":
        """Lay out ever longer windows: within the lags given, or as far as the records allow."""
        depth = min(DEPTHS[-1], max(int(np.median(series.age)) // 3, 1))
        driven = series.u.shape[1] > 0
        limits = [
            tuple(range(first, depth + 1) if given is None else given)
            for given, first in ((lags, 1), (input_lags if driven else (), 0))
        ]
        depths = sorted({*DEPTHS, Window(*limits).length})
        cut = (Window(*(tuple(k for k in own if k <= d) for own in limits)) for d in depths)
        windows = [window for window in dict.fromkeys(cut) if window.n_variables(series)]
        if lags is None or (input_lags is None and driven):
            affordable = sum(window.n_variables(series) <= MAX_VARIABLES for window in windows)
            windows = windows[: max(affordable, 2 if driven and lags != () else 1)]
        times = np.flatnonzero(series.age >= windows[-1].length)
        if len(times) < MIN_ROWS:
            raise InputError(
                f"With lags up to {windows[-1].length}, {len(times)} rows can be predicted, and a "
                f"diagnosis needs {MIN_ROWS}. Give longer records, or fewer lags."
            )
        return cls(series, windows, spread(times, MAX_ROWS))

    @property
    def held(self) -> np.ndarray:
        """Four of twenty blocks, spread over the data."""
        return np.arange(len(self.times)) * 20 // len(self.times) % 5 == 2

    def rows(self, window: Window) -> tuple[Array, Array]:
        return window.variables(self.series, self.times), self.series.y[self.times]

    def run(self, error: float, order: int | None, progress: Progress) -> list[SparseFit]:
        """Lengthen the window until `error` is met. After three without gain, try only the last."""
        trials, bests = list[SparseFit](), list[Array]()
        for done, window in enumerate(self.windows):
            if done > 3 and _stalled(bests, 3) and window != self.windows[-1]:
                continue
            progress("plain polynomials", done, len(self.windows))
            trials += (own := self._orders(window, error, order or HIGHEST_ORDER))
            bests.append(np.min([trial.errors for trial in own], axis=0))
            if own[-1].meets(error) or (own[-1].full and window.length):
                break
        return trials

    def _orders(self, window: Window, error: float, highest: int) -> list[SparseFit]:
        """Raise the order until two in a row gain nothing, and neither does a high one."""
        (x, y), held = self.rows(window), self.held
        trials = list[SparseFit]()

        def fit(order: int) -> SparseFit:
            start = trials[-1].f if trials else None
            f = select_terms(x[~held], y[~held], order, most_terms(y.shape[1]), start)
            errors = rms(f(x[held]) - y[held])
            return SparseFit(window, order, f, errors, trials[0].errors if trials else errors)

        high = None
        for order in range(1, highest + 1):
            trials.append(fit(order))
            past = [trial.errors for trial in trials]
            if trials[-1].meets(error) or trials[-1].full:
                break
            if order > 2 and _stalled(past, 2):
                high = high or fit(min(highest, HIGH_ORDER))
                if order >= high.order or _stalled([*past, high.errors], 1):
                    return [*trials, high] if order < high.order else trials
        return trials

    def adequate(self, trials: list[SparseFit], error: float) -> SparseFit:
        """The first window, and its first order, that meets `error` or ties with the best."""
        y = self.series.y[self.times]
        mean = rms(y[self.held] - y[~self.held].mean(axis=0))

        def first(trials: list[SparseFit]) -> SparseFit:
            best = np.min([trial.errors for trial in trials], axis=0)
            tied = np.clip((best + mean) / 2, 1.005 * best, TIE * best)  # keeps a weak signal
            excess = [(t.errors / np.maximum(tied, t.allowed(error))).max() for t in trials]
            return trials[np.maximum(excess, 1).argmin()]

        window = first(trials).window
        return first([trial for trial in trials if trial.window == window])

    def pruned(self, trial: SparseFit) -> SparseFit:
        """Drop the lags that no term uses."""
        counts = self.series.y.shape[1], self.series.u.shape[1]
        window, kept = trial.window.trimmed(trial.f.exponents.sum(axis=0) > 0, *counts)
        f = monomials(trial.f.exponents[:, kept], *trial.f.weights)
        return trial._replace(window=window, f=f, order=max(f.order, 1))


def most_terms(outputs: int) -> int:
    """The terms that each output may have."""
    return max(MAX_TERMS // outputs, 40)


def _stalled(errors: list[Array], last: int) -> bool:
    """Whether the `last` few improve on the earlier ones for no output."""
    return bool((np.min(errors[:-last], 0) < TIE * np.min(errors[-last:], 0)).all())


def rms(errors: Array) -> Array:
    return np.sqrt((errors**2).mean(axis=0))
