"""Judge models by free runs through rows that they were not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices, Mask
from polytangle.constants import FOLDS, GROUPS, ROUNDING
from polytangle.data.sampling import spread
from polytangle.data.series import Series, ages
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import TrainingSet
from polytangle.models.dynamics import Dynamics, free_runs
from polytangle.solvers.prefilter import Prefilter

EXACT = -100.0  # the score of a model whose first step is right to rounding error


class Fold(NamedTuple):
    training: TrainingSet
    starts: Indices  # the rows at which runs begin


@dataclass(frozen=True, eq=False)
class Validation:
    """Runs of `steps` rows. One may pass through training rows, but only held-out ones count."""

    problem: Problem
    folds: tuple[Fold, ...]
    steps: int

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Hold out interleaved blocks of a plant's record, and otherwise each fifth in turn.

        Every row of a plant's run tests the model anew, so one fold is enough.
        """
        rows, work = len(problem.series), problem.settings.work
        if not problem.is_plant:
            rows *= problem.series.y.shape[1] if problem.settings.grid else 1  # each point counts
            folds = int(np.clip(round(constants.FOLD_ROWS * min(work, 2) / rows), 1, FOLDS))
            return cls.of_fifths(problem, problem.warmup, folds)
        least = max(constants.BLOCK_TIMESCALES * problem.timescale, constants.LEAST_BLOCK)
        blocks = int(np.clip(rows // (FOLDS * least), 1, constants.MOST_BLOCKS))
        held = _held(problem, problem.warmup, blocks, 0)
        usable, order = problem.series.age >= problem.warmup, np.arange(rows)
        ahead = _rows_ahead(problem.series, usable)
        steps = min(problem.horizon, int(ahead.max()))
        seen = np.append(0, held.cumsum())  # a run must pass some held-out rows
        useful: Indices = np.flatnonzero(seen[order + np.minimum(ahead, steps)] > seen[order])
        runs = min(_step_budget(problem) // steps + 3, len(useful) // 8 + 2)
        useful, early = (problem.best_starts(x, problem.warmup) for x in (useful, order[usable]))
        fold = Fold(TrainingSet(problem, held), np.union1d(spread(useful, runs - 1), early[:1]))
        return cls(problem, (fold,), steps)

    @classmethod
    def of_fifths(cls, problem: Problem, warmup: int, folds: int = 1) -> Self:
        """Hold out up to `folds` fifths in turn, the last first, with runs that stay in them."""
        masks = [held for k in range(FOLDS) if (held := _held(problem, warmup, 1, k)).any()]
        trainings = [TrainingSet(problem, held) for held in masks[:folds]]
        empty = cls(problem, tuple(Fold(own, np.empty(0, int)) for own in trainings), 1)
        whole = problem.driven or problem.settings.horizon
        steps = max(min(problem.horizon, empty.longest if whole else empty.longest // 2), 1)
        return empty.inside(steps)

    @cached_property
    def thinness(self) -> float:
        """One over the number of independent errors that are held out.

        A plant's errors last a timescale. A series with no inputs has a new shock at every step.
        """
        problem, held = self.problem, sum(fold.training.held.sum() for fold in self.folds)
        if not problem.warmup:
            return 0.0
        return min((problem.timescale if problem.driven else constants.SHOCK_ROWS) / held, 0.25)

    def charge(self, size: int, tuned: int = 1, members: int = 1) -> float:
        """What a model's size adds to its score.

        Where the evidence is thin, a large model may lead by chance, and so may the best of many
        `tuned` variants. A median of several `members` overfits no more than one of them.
        """
        large = self.magnification * np.log1p(size / members / constants.SMALL)
        chance = constants.THIN_CHARGE * self.thinness * large + np.log(tuned)
        return float(constants.SIZE_CHARGE * np.log1p(size) + self.thinness * chance)

    @cached_property
    def longest(self) -> int:
        """The longest run that every fold has room for among its held-out rows."""
        series = self.problem.series
        return int(min(_rows_ahead(series, fold.training.held).max() for fold in self.folds))

    def inside(self, steps: int, runs: int | None = None) -> Self:
        """Hold out the same rows, for about this many runs that stay among them."""
        series, steps = self.problem.series, min(steps, self.longest)
        held = sum(int(fold.training.held.sum()) for fold in self.folds)
        runs = runs or min(_step_budget(self.problem) // steps + 2, 8 * held // steps)
        room = (np.flatnonzero(_rows_ahead(series, f.training.held) >= steps) for f in self.folds)
        starts = (spread(self._measured(rows), runs // len(self.folds)) for rows in room)
        folds = (Fold(fold.training, rows) for fold, rows in zip(self.folds, starts, strict=True))
        return replace(self, folds=tuple(folds), steps=steps)

    def _measured(self, starts: Indices) -> Indices:
        """Prefer the starts whose first step can be scored, and whose warm-up has no hole."""
        scored = starts[self.problem.weights[starts].any(axis=1)]
        return self.problem.best_starts(scored if len(scored) else starts, self.problem.warmup)

    @cached_property
    def rows(self) -> Indices:
        """(runs, steps). Past the end of the series, the last row stands in."""
        starts = np.concatenate([fold.starts for fold in self.folds])
        return np.minimum(starts[:, None] + np.arange(self.steps), len(self.problem.series) - 1)

    @cached_property
    def counted(self) -> Mask:
        """(runs, steps): which rows are held out, and of the record that their run began in."""
        sizes = [len(fold.starts) for fold in self.folds]
        parts = zip(self.folds, np.split(self.rows, np.cumsum(sizes)[:-1]), strict=True)
        return np.concatenate([fold.training.held[rows] for fold, rows in parts]) & self._in_record

    @cached_property
    def _in_record(self) -> Mask:
        age = self.problem.series.age[self.rows]
        return age - age[:, :1] == np.arange(self.steps)

    @cached_property
    def weights(self) -> Array:
        return self.problem.weights[self.rows] * self.counted[..., None]

    @property
    def truth(self) -> Array:
        return self.problem.series.y[self.rows]

    def errors(self, models: Sequence[Dynamics]) -> Array:
        """Run each fold's model; return (runs, steps, outputs) errors."""
        runs = [
            free_runs(model, self.problem.seen_by(model), fold.starts, self.steps)
            for model, fold in zip(models, self.folds, strict=True)
        ]
        return np.concatenate(runs) - self.truth

    @property
    def prefilter(self) -> Prefilter | None:
        return self.folds[0].training.prefilter

    @property
    def magnification(self) -> float:
        """That of the scores, as far as the held-out rows can resolve small differences."""
        if self.prefilter is None:
            return 1.0
        return min(constants.MAGNIFIED, constants.RESOLVED / float(np.sqrt(self.thinness)))

    def lasting_offset(self, model: Dynamics) -> float:
        """How far apart the levels of runs from different states stay, a third of the record on.

        A state that is never forgotten can serve as a clock, and so learn the drift of these rows.
        """
        series = self.problem.seen_by(model)
        times = self.problem.best_starts(series.times_after(model.warmup)[:], model.warmup)
        states, steps = model.start(series, spread(times, 6)), len(series) // 3
        runs = free_runs(model, series, np.zeros(len(states), int), steps, states)
        return float(np.nan_to_num(runs[:, -steps // 4 :].mean(axis=1).std(axis=0).max(), nan=1e50))

    def drift_charge(self, model: Dynamics) -> float:
        """What that offset adds to the score of a disturbed plant's model."""
        if self.prefilter is None or self.problem.settings.integrator:
            return 0.0
        share = self.lasting_offset(model) / np.exp(self.prefilter.level)
        return float(self.magnification * np.log(np.hypot(1, share)))

    def long_run_charge(self, model: Dynamics, errors: Array) -> float:
        """By how much a plant's model scores worse if one run passes the same rows as its `errors`.

        A slow mode may take up an offset at the start of each short run, and drift in a long one.
        If the record itself drifts, `drift_charge` takes the place of this.
        """
        problem, record = self.problem, self.problem.longest_record
        steps = min(record.stop - record.start, constants.LONG_RUN)
        free = problem.bounded and not problem.settings.horizon and self.prefilter is None
        if not free or steps < constants.LONGER * self.steps:
            return 0.0
        [run] = free_runs(model, problem.seen_by(model), np.array([record.start]), steps)
        passed = (self.rows >= record.start) & (self.rows < record.start + steps)
        long = errors.copy()
        long[passed] = run[self.rows[passed] - record.start] - self.truth[passed]
        return max(float(self.scores(long).mean() - self.scores(errors).mean()), 0)

    def with_prefilter(self, prefilter: Prefilter | None) -> Self:
        """Train and score by prediction error, or else by the errors of runs as they are."""
        folds = (Fold(replace(own, prefilter=prefilter), starts) for own, starts in self.folds)
        return replace(self, folds=tuple(folds))

    @cached_property
    def settled(self) -> Mask:
        """The measured cells of the runs, from where the error of a start has faded."""
        late = np.arange(self.steps) >= constants.START_SHARE * self.steps
        return (self.problem.weights[self.rows] > 0) & (self._in_record & late)[..., None]

    @np.errstate(over="ignore", invalid="ignore")
    def scores(self, errors: Array) -> Array:
        """See `_scores`. Under a disturbance, a model's own errors are a small part of the sum."""
        if self.prefilter is None:
            return self._scores(errors)
        whitened = self.prefilter(errors, self.settled) * self.settled
        level, factor = self.prefilter.level, self.magnification
        # The filter hides slow errors, but those well above the disturbance are the model's own.
        excess = max(self._scores(errors).mean() - level - constants.ABOVE_DISTURBANCE, 0)
        return level - np.log(factor) / 2 + factor * (self._scores(whitened) - level + excess)

    def _scores(self, errors: Array) -> Array:
        """Score consecutive groups of errors. Their mean is a log RMS error: 0.1 is about 10%.

        Half of it is the mean of the logs, which for chaos measures how long a forecast lasts. Half
        is the log of the pooled error, which one bad run spoils. Each output has its own log, so
        each counts against its own noise.
        """
        squares = np.nan_to_num((errors * self.weights) ** 2, nan=1e250, posinf=1e250)
        squares[self.weights == 0] = 0
        first = squares[np.arange(len(squares)), self.weights.any(axis=2).argmax(axis=1)]
        if (squares if self._resolution.any() else first).mean() < ROUNDING**2:
            return np.full(len(self._groups), EXACT)
        if self.problem.driven or self.problem.settings.horizon:
            share = constants.THIN_SHARE * self.thinness if self.problem.driven else 0
            means = (1 - share) * self._by_row(squares) + share * self._on_training_rows(errors)
            means, emphasis = means[:, None], np.ones(1)
        else:  # the first steps count too, and most where later ones hold little but new shocks
            means = squares.cumsum(axis=1) / np.maximum((self.weights > 0).cumsum(axis=1), 1)
            emphasis = np.arange(1.0, self.steps + 1) ** (-1 if self.problem.rough else -0.5)
        means = means + ROUNDING**2 + constants.OUTPUT_RANGE**2 * means.mean(axis=2, keepdims=True)
        pooled = means.mean(axis=0)
        logs = (
            np.log(means + np.minimum(self._resolution, pooled))
            + np.log(pooled)
            + means / pooled
            - 1
        ).mean(axis=2) / 4
        scores = logs @ emphasis / emphasis.sum()
        return np.array([own.mean() for own in np.array_split(scores, len(self._groups))])

    @cached_property
    def _resolution(self) -> Array:
        """The squared step of each output that takes few values, and so is often hit by chance."""
        levels = map(np.unique, self.problem.series.y.T)
        few = len(self.problem.series) // 4
        return np.array([np.diff(x).min() ** 2 if 1 < len(x) < few else 0.0 for x in levels])

    def _on_training_rows(self, errors: Array) -> Array:
        """The mean squares where the runs pass rows that were trained on."""
        passed = self._in_record & ~self.counted
        weights = self.problem.weights[self.rows[passed]]
        squares = np.nan_to_num((errors[passed] * weights) ** 2, nan=1e250, posinf=1e250)
        return squares.sum(axis=0) / np.maximum((weights > 0).sum(axis=0), 1)

    def _by_row(self, squares: Array) -> Array:
        """Average over each group of rows. A row counts once, however many runs pass it."""
        shares = self._shares
        sums = [(squares[cells] * shares[cells]).sum(axis=0) for cells in self._groups]
        counts = np.array([shares[cells].sum(axis=0) for cells in self._groups])
        pooled = np.sum(sums, axis=0) / np.maximum(counts.sum(axis=0), 1)
        return np.where(counts > 0, sums / np.maximum(counts, 1e-9), pooled)

    @cached_property
    def _shares(self) -> Array:
        visits = np.bincount(self.rows[self.counted], minlength=len(self.problem.series))
        return (self.weights > 0) / np.maximum(visits[self.rows], 1)[..., None]

    @cached_property
    def _groups(self) -> list[tuple[Indices, ...]]:
        """The (run, step) pairs of each group of consecutive held-out rows."""
        rows = np.unique(self.rows[self.counted])
        whole = self.problem.driven or self.problem.settings.horizon
        count = max(min(GROUPS, len(rows) // 4 if whole else len(self.rows)), 1)
        return [
            np.nonzero(self.counted & np.isin(self.rows, own))
            for own in np.array_split(rows, count)
        ]


def standard_error(differences: Array) -> float:
    """That of the mean of the differences between two models' scores."""
    return float(differences.std() / np.sqrt(max(len(differences) - 1, 1)))


def _step_budget(problem: Problem) -> int:
    steps = constants.VALIDATION_STEPS
    steps = int(np.clip(len(problem.series), steps, 5 * steps)) if problem.driven else steps
    steps = min(steps, constants.RUN_CELLS // problem.series.y.shape[1])
    return int(steps * problem.settings.work**0.5)


def _held(problem: Problem, warmup: int, blocks: int, fold: int) -> Mask:
    """Cut the rows after the warm-ups into `FOLDS` times `blocks`, and take every fifth one."""
    usable = problem.series.age >= warmup
    scored = usable & problem.weights.any(axis=1)  # each block has as many of these
    block = np.maximum(np.cumsum(scored) - 1, 0) * FOLDS * blocks // max(scored.sum(), 1)
    return usable & (block % FOLDS == FOLDS - 1 - fold)


def _rows_ahead(series: Series, mask: Mask) -> Indices:
    """For each row of a mask, count the rows from it to the end of its record or of the mask."""
    last = np.append((series.age[1:] == 0) | ~mask[1:], True)
    return np.where(mask, ages(last[::-1])[::-1] + 1, 0)
