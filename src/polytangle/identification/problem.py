"""A standardised series, the settings, and what every kind of model needs to know of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polytangle.base import Array, Indices, InputError, Mask
from polytangle.constants import (
    DETERMINISTIC,
    FOLDS,
    PILOT_LAGS,
    RUN_STEPS,
    RUN_TIMESCALES,
    UNSTABLE,
)
from polytangle.data.holes import Filled, best_starts, intact_rows
from polytangle.data.noise import record_weights
from polytangle.data.sampling import seasons, timescale
from polytangle.data.series import Scaling, Series
from polytangle.models.dynamics import Dynamics
from polytangle.models.narx import Window
from polytangle.models.settings import Settings

LONGEST_WINDOW = 200  # rows, unless a season or a lag that the caller set is longer
MIN_ROWS = 8  # to predict


@dataclass(frozen=True, eq=False)
class Problem:
    """For a long series, `series` is a sample. Its cells of weight 0 may be stand-ins."""

    settings: Settings
    series: Series
    weights: Array  # (rows, outputs): one over each cell's noise level, and 0 if it is not measured
    origin: Array  # where each output and input was 0, or 0 if that is too far off to use
    scaling: Scaling  # that standardised the outputs, and then the inputs
    names: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # of the outputs, and the inputs
    time_step: float = 1.0  # the usual one, in the data's units
    gaps: Array | None = None  # for uneven times: from each row to the next, in usual steps

    @classmethod
    def of(cls, settings: Settings, series: Series) -> Self:
        """Take a standardised series whole. It may have holes."""
        filled, targets = Filled.of(series)
        weights = record_weights(series)[:] * targets
        zeros = np.zeros(series.y.shape[1] + series.u.shape[1])
        return cls(settings, filled, weights, zeros, Scaling(zeros, zeros + 1))

    @property
    def driven(self) -> bool:
        return self.series.u.shape[1] > 0

    @property
    def is_plant(self) -> bool:
        """Whether the outputs follow inputs, with some memory."""
        return self.driven and self.warmup > 0

    @property
    def open(self) -> bool:
        """Whether the settings leave the dynamics to the data."""
        s = self.settings
        unset = s.lags is None and s.input_lags is None and not s.fixes_polynomial
        return s.dynamics == "auto" and unset and self.warmup > 0

    @cached_property
    def timescale(self) -> int:
        return timescale(self.series)

    @cached_property
    def oversampling(self) -> int:
        """How many rows it takes to tell something new, as far as the records can spare them."""
        room = min(len(self.series) // 1500, int(self.series.age.max()) // 40)
        return self.decimation(min(self.timescale // RUN_TIMESCALES, room))

    def decimation(self, most: int) -> int:
        """The largest factor by which the rows can be thinned, up to `most`."""
        factors = range(most, 1, -1)
        measured = self.weights > 0  # a slow sensor's cells may all fall between the rows kept
        shares = ((k, measured[self.series.age % k == 0].mean(axis=0)) for k in factors)
        return next((k for k, share in shares if (2 * share >= measured.mean(axis=0)).all()), 1)

    @cached_property
    def complete(self) -> Mask:
        """The rows that hold no stand-in."""
        return np.asarray(self.weights.all(axis=1))

    def best_starts(self, starts: Indices, warmup: int) -> Indices:
        """Keep those that are far enough from a hole."""
        if self.complete.all():
            return starts
        return best_starts(starts, intact_rows(self.complete, self.series.age), warmup)

    @cached_property
    def seasons(self) -> tuple[int, ...]:
        """The likeliest periods, of those that the warm-up may span."""
        s = self.settings
        if s.lags is not None or s.warmup == 0:
            return ()
        return seasons(self.series, s.warmup or len(self.series))

    @cached_property
    def drifting(self) -> Mask:
        """Which outputs have a trend: the means of their two halves are a deviation apart."""
        first, second = np.array_split(self.series.y, 2)
        return np.abs(first.mean(axis=0) - second.mean(axis=0)) > 1

    @cached_property
    def rough(self) -> bool:
        """Whether fourth differences show shocks or noise, as they do in no finely sampled flow."""
        differences = np.abs(np.diff(self.series.y, 4, axis=0)) / np.sqrt(70)
        return bool(differences.size and np.median(differences) > DETERMINISTIC)

    @property
    def recurrent(self) -> bool:
        """Whether the series keeps to one region of its own accord."""
        return not self.driven and not self.drifting.any()

    @property
    def stationary(self) -> bool:
        """Whether it also keeps its amplitude: that shows neither a trend nor a large change."""
        if not self.recurrent or len(self.series) < 2 * FOLDS:
            return False
        sizes = np.log([y.std() + 1e-100 for y in np.array_split(self.series.y, FOLDS)])
        steady = abs(np.sign(np.diff(sizes)).sum()) < FOLDS - 1
        return bool(abs(sizes[-1] - sizes[0]) < (0.3 if steady else 0.05))

    @cached_property
    def horizon(self) -> int:
        """The steps of the runs that matter, if the records are that long."""
        if self.driven:
            long = max(RUN_STEPS, RUN_TIMESCALES // 2 * self.timescale)
            return self.settings.horizon or self.unstable_after or long
        return self.settings.horizon or min(RUN_TIMESCALES * self.timescale, RUN_STEPS)

    @cached_property
    def unstable_after(self) -> int:
        """For an unstable plant, logged under feedback, the steps in which an error grows e-fold.

        It is 0 for a plant whose linear ARX model has no clearly unstable pole.
        """
        series, k, lags = self.series, self.series.y.shape[1], tuple(range(1, PILOT_LAGS + 1))
        window = Window(lags, (0, *lags))
        times = np.flatnonzero((series.age >= PILOT_LAGS) & self.weights.all(axis=1))[:4000]
        if not self.is_plant or not window.n_variables(series) < min(len(times) / 5, 200):
            return 0
        x = np.column_stack([window.variables(series, times), np.ones(len(times))])
        companion = np.eye(k * PILOT_LAGS, k=-k)
        companion[:k] = np.linalg.lstsq(x, series.y[times], 1e-6)[0][: k * PILOT_LAGS].T
        radius = np.abs(np.linalg.eigvals(companion)).max()
        return int(np.ceil(1 / np.log(radius))) if radius > UNSTABLE else 0

    @property
    def bounded(self) -> bool:
        """Whether a plant may run for as long as its record, with no feedback to hold it."""
        return self.is_plant and not self.unstable_after and self.settings.stable is not False

    @cached_property
    def warmup(self) -> int:
        """The most past rows that a model may need."""
        s, age = self.settings, self.series.age
        fixed = s.least_warmup
        s.require_predictors(self.driven)
        if s.warmup is not None and fixed > s.warmup:
            raise InputError(f"Lag {fixed} exceeds warmup={s.warmup}. Raise warmup.")
        most = min(LONGEST_WINDOW, max(int(np.median(age)) // 2, 1))
        if s.dynamics != "rnn" and s.fixes_lags(self.driven):
            most = 1
        most = max([most, *(season + 1 for season in self.seasons)])
        longest = max(fixed, most if s.warmup is None else min(most, s.warmup))
        if longest and (age >= longest).sum() < MIN_ROWS:
            raise InputError(
                f"Too few rows: with lags up to {longest}, a fit needs {longest + MIN_ROWS} in a "
                f"row, but the longest record has {age.max() + 1}. Give more data or fewer lags."
            )
        return longest

    @cached_property
    def longest_record(self) -> slice:
        """Its rows after the warm-up."""
        record = max(reversed(self.series.records()), key=lambda rows: rows.stop - rows.start)
        return slice(record.start + self.warmup, record.stop)

    @cached_property
    def timed(self) -> Series:
        """The series, with the time to the next row as a last input."""
        gaps = np.ones(len(self.series)) if self.gaps is None else self.gaps
        return replace(self.series, u=np.column_stack([self.series.u, gaps]))

    def seen_by(self, model: Dynamics) -> Series:
        """The series as a model takes it."""
        return self.timed if model.n_inputs > self.series.u.shape[1] else self.series

    def measured(self, model: Dynamics) -> Series:
        """As `seen_by`, with NaN for the stand-ins, which a filter passes over."""
        series = self.seen_by(model)
        return replace(series, y=np.where(self.weights > 0, series.y, np.nan))
