"""Judge models by free runs on rows that they were not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.dynamics import Dynamics
from polytangle.models.summary import Choice
from polytangle.program.trace import trace
from polytangle.search.sampling import spread, timescale

PARTS = 5  # the rows are cut into this many consecutive parts; the last is held out first
STEPS = 4000  # free-run steps spent on each judgement, at normal effort
ROUNDING = 1e-13  # errors below this, in deviations, are all the same


@dataclass(frozen=True, eq=False)
class Fold:
    held: np.ndarray  # a mask of rows
    starts: Indices  # where runs begin; each has its whole history and horizon in one record


@dataclass(frozen=True, eq=False)
class Holdout:
    series: Series
    folds: tuple[Fold, ...]
    horizon: int
    longest: int  # the longest run that every fold has room for
    whole: bool  # whether only whole runs count, or their first steps too

    @classmethod
    def of(
        cls, series: Series, warmup: int, n_folds: int, horizon: int | None, work: float = 1.0
    ) -> Self:
        """Hold out up to `n_folds` parts, for models that need at most `warmup` rows to start."""
        usable = series.age >= warmup
        part = (np.cumsum(usable) - 1) * PARTS // usable.sum()
        masks = [usable & (part == k) for k in range(PARTS - 1, -1, -1)]
        folds = tuple(Fold(mask, np.empty(0, int)) for mask in masks if mask.any())[:n_folds]
        longest = int(min(_rows_ahead(series, fold.held).max() for fold in folds))
        driven, slow = series.u.shape[1] > 0, timescale(series)
        natural = max(500, 2 * slow) if driven else min(24 * slow, longest // 2, 500)
        steps = max(min(horizon or natural, longest), 1)
        runs = min(
            int(STEPS * work**0.5) // steps + 2, 8 * sum(fold.held.sum() for fold in folds) // steps
        )
        return cls(series, folds, steps, longest, bool(horizon or driven)).resized(steps, runs)

    def resized(self, steps: int, runs: int) -> Self:
        """Hold out the same rows, for about this many runs of this length."""
        room = [np.flatnonzero(_rows_ahead(self.series, f.held) >= steps) for f in self.folds]
        starts = [spread(rows, runs // len(room)) for rows in room]
        folds = tuple(Fold(fold.held, rows) for fold, rows in zip(self.folds, starts, strict=True))
        return replace(self, folds=folds, horizon=steps)

    def errors(self, models: Sequence[Dynamics]) -> Array:
        """Run each fold's model; return (runs, steps, outputs) errors."""
        runs = [
            trace(model).run(
                model.start(self.series, fold.starts), self.series.u, fold.starts, self.horizon
            )[0]
            for model, fold in zip(models, self.folds, strict=True)
        ]
        return np.concatenate(runs) - self.truth

    @property
    def truth(self) -> Array:
        return self.series.y[self.starts[:, None] + np.arange(self.horizon)]

    @property
    def starts(self) -> Indices:
        return np.concatenate([fold.starts for fold in self.folds])

    def scores(self, errors: Array) -> Array:
        """Give each run a score whose mean is a log RMS error: a difference of 0.1 is 10%.

        Half is the mean over runs of the log error so far, which for chaos measures how long a
        forecast lasts. Half is the log of the error pooled over runs, which one bad run spoils.
        """
        squares = np.cumsum((errors**2).mean(axis=2), axis=1) / np.arange(1, self.horizon + 1)
        squares = np.nan_to_num(squares, nan=1e250, posinf=1e250) + ROUNDING**2
        pooled, step = squares.mean(axis=0), np.arange(1, self.horizon + 1)
        emphasis = step == self.horizon if self.whole else step**-0.5
        logs = np.log(squares) + np.log(pooled) + squares / pooled - 1
        return logs @ emphasis / emphasis.sum() / 4


class Finished(NamedTuple):
    model: Dynamics
    choice: Choice
    rows: int  # that it was fitted to


@dataclass(frozen=True, eq=False)
class Contender:
    """A way to model the series, with its held-out errors."""

    holdout: Holdout
    models: Sequence[Dynamics]  # one for each fold
    finish: Callable[[], Finished]  # fits it to the held-out rows too

    @cached_property
    def errors(self) -> Array:
        return self.holdout.errors(self.models)

    @cached_property
    def scores(self) -> Array:
        return self.holdout.scores(self.errors)

    @property
    def score(self) -> float:
        return -100.0 if is_exact(self.errors) else float(self.scores.mean())

    def beats(self, other: Self, handicap: float = 0.0) -> bool:
        """Whether this is better by more than the luck of the runs, which both must share."""
        held = sum(fold.held.sum() for fold in self.holdout.folds)
        independent = min(len(self.scores), held / self.holdout.horizon)
        luck = (other.scores - self.scores).std() / np.sqrt(independent)
        return other.score - self.score > 0.01 + handicap + min(luck, 0.2)


def is_exact(errors: Array) -> bool:
    """Whether only rounding is left in the first step, so that longer runs can tell nothing."""
    return bool((errors[:, 0] ** 2).mean() < ROUNDING**2)


def _rows_ahead(series: Series, mask: np.ndarray) -> Indices:
    """For each row of a mask, count the rows from it to the end of its record or of the mask."""
    ahead = np.zeros(len(series), int)
    lengths = [record.stop - record.start for record in series.select(mask).records()]
    ahead[mask] = np.concatenate([np.arange(length, 0, -1) for length in lengths])
    return ahead
