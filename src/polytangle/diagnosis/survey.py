"""Find the fewest lags, and then the lowest order, at which a plain polynomial is adequate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polytangle.base import Array, Indices, InputError
from polytangle.dynamics.lags import Window
from polytangle.dynamics.series import Series
from polytangle.networks.symmetric import Terms
from polytangle.search.holdout import spread
from polytangle.search.workers import Progress
from polytangle.solvers.selection import monomials, select_terms

DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14, 24)
FEWEST_ROWS, MOST_ROWS = 50, 3000
MOST_VARIABLES, MOST_TERMS, HIGHEST_ORDER = 64, 500, 12
EXACT = 1e-7  # an error, in deviations, that leaves nothing to gain
TIE = 1.05  # errors within this factor are equally good


class Trial(NamedTuple):
    window: Window
    order: int
    f: Terms
    errors: Array  # held out, for each output
    linear: Array  # those of the linear fit to the same window

    def allowed(self, error: float) -> Array:
        return np.maximum(error * self.linear, EXACT)


@dataclass(frozen=True, eq=False)
class Survey:
    """Sparse fits to a standardised series, all judged on the same held-out rows."""

    series: Series
    windows: list[Window]
    times: Indices

    @classmethod
    def of(cls, series: Series, lags: Indices | None, input_lags: Indices | None) -> "Survey":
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
        if lags is None and input_lags is None or (lags is None or input_lags is None) and driven:
            needed = [w for w in windows if w.n_variables(series) <= MOST_VARIABLES or w.length < 2]
            windows = needed or windows[:1]
        times = np.flatnonzero(series.age >= windows[-1].length)
        if len(times) < FEWEST_ROWS:
            raise InputError(
                f"With lags up to {windows[-1].length}, {len(times)} rows can be predicted, and a "
                f"diagnosis needs {FEWEST_ROWS}. Give longer records, or fewer lags."
            )
        return cls(series, windows, spread(times, MOST_ROWS))

    @property
    def held(self) -> np.ndarray:
        """Four of twenty blocks, spread over the data."""
        return np.arange(len(self.times)) * 20 // len(self.times) % 5 == 2

    def rows(self, window: Window) -> tuple[Array, Array]:
        return window.variables(self.series, self.times), self.series.y[self.times]

    def run(self, error: float, order: int | None, progress: Progress) -> list[Trial]:
        """Go deeper until `error` is met. Once three windows gain nothing, try only the last."""
        trials, bests = list[Trial](), list[Array]()
        for done, window in enumerate(self.windows):
            stalled = done > 3 and (np.min(bests[:-3], 0) < TIE * np.min(bests[-3:], 0)).all()
            if stalled and window != self.windows[-1]:
                continue
            progress("plain polynomials", done, len(self.windows))
            trials += (own := self._orders(window, error, order or HIGHEST_ORDER))
            bests.append(np.min([trial.errors for trial in own], axis=0))
            if (own[-1].errors <= own[-1].allowed(error)).all():
                break
        return trials

    def _orders(self, window: Window, error: float, highest: int) -> list[Trial]:
        """Raise the order until two in a row gain nothing: an odd function skips the even ones."""
        (x, y), held = self.rows(window), self.held
        trials, f = list[Trial](), None
        for order in range(1, highest + 1):
            f = select_terms(x[~held], y[~held], order, MOST_TERMS, f)
            errors = rms(f(x[held]) - y[held])
            trials.append(Trial(window, order, f, errors, trials[0].errors if trials else errors))
            past = [trial.errors for trial in trials]
            stalled = order > 2 and (np.min(past[:-2], 0) < TIE * np.min(past[-2:], 0)).all()
            if stalled or (errors <= trials[-1].allowed(error)).all():
                break
        return trials

    def adequate(self, trials: list[Trial], error: float) -> Trial:
        """The first trial that meets `error` or ties with the best, without the lags it ignores."""
        y, best = self.series.y[self.times], np.min([trial.errors for trial in trials], axis=0)
        mean = rms(y[self.held] - y[~self.held].mean(axis=0))
        tied = np.minimum(TIE * best, np.maximum((best + mean) / 2, 1.005 * best))
        excess = [(t.errors / np.maximum(tied, t.allowed(error))).max() for t in trials]
        return self._pruned(trials[np.maximum(excess, 1).argmin()])

    def _pruned(self, trial: Trial) -> Trial:
        window, powers = trial.window, trial.f.exponents
        counts = self.series.y.shape[1], self.series.u.shape[1]
        keys = [
            (side, lag)
            for side, lags in enumerate((window.lags, window.input_lags))
            for lag in lags
            for _ in range(counts[side])
        ]
        used = {keys[k] for k in np.flatnonzero(powers.any(axis=0))} or {keys[0]}
        lags, input_lags = (tuple(sorted(lag for s, lag in used if s == side)) for side in (0, 1))
        f = monomials(powers[:, [key in used for key in keys]], *trial.f.weights)
        window = replace(window, lags=lags, input_lags=input_lags)
        return trial._replace(window=window, f=f, order=max(f.order, 1))


def rms(errors: Array) -> Array:
    return np.sqrt((errors**2).mean(axis=0))
