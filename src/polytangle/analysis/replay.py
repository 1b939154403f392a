"""A model taken through records: filtered, run freely, and run ahead from many starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from polytangle.analysis import backtests, timing
from polytangle.analysis.residuals import Innovations
from polytangle.analysis.running import Run
from polytangle.analysis.spread import bounds
from polytangle.base import Array, Indices, InputError, Mask
from polytangle.data import records
from polytangle.data.groups import Key
from polytangle.data.holes import held
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.models.outliers import Outliers
from polytangle.models.saved import Saved

STARTS, WORK = (20, 5000), 2e7  # of runs ahead: the fewest and most, and the operations they share


@dataclass(frozen=True, eq=False)
class Replay:
    """Rows are counted along the records laid end to end, without their long holes."""

    saved: Saved
    read: dict[Key, records.Record]
    is_new: bool = True  # whether the fit never saw them

    def __post_init__(self) -> None:
        if self.longest <= 0:
            raise InputError(
                f"y has {self.longest + self.warmup} rows in a row, and a run needs more than "
                f"{self.warmup}. Give more rows."
            )

    @cached_property
    def _joined(self) -> tuple[Series, Mask]:
        return records.join(record.series for record in self.read.values())

    @property
    def measured(self) -> Series:
        return self._joined[0]

    @property
    def warmup(self) -> int:
        return max(self.saved.settings.warmup or 0, self.saved.fitted.model.warmup, 1)

    @property
    def longest(self) -> int:
        """The most steps for which a run has room."""
        return int(self.measured.age.max(initial=-1)) + 1 - self.warmup

    @property
    def horizon(self) -> int:
        """The steps of a free run. With inputs to hold it, it spans a record."""
        saved = self.saved
        usual = self.longest if saved.inputs.count else saved.fitted.summary.horizon
        return min(saved.settings.horizon or usual, self.longest)

    @cached_property
    def _filtered(self) -> tuple[Innovations, timing.Rows]:
        rows = timing.joined(self.saved, self.read, screen=True)
        innovations = Innovations.of(rows.fitted, rows.series)
        marks = rows.fitted.model.y_scaling.undo(np.where(innovations.discounted, np.nan, 0))
        series = replace(rows.series, y=np.where(np.isnan(marks), np.nan, rows.series.y))
        return innovations, rows._replace(series=series)

    @property
    def innovations(self) -> Innovations:
        return self._filtered[0]

    @property
    def laid_out(self) -> timing.Rows:
        """The rows as the model steps through them, with holes for the discounted cells."""
        return self._filtered[1]

    @cached_property
    def truth(self) -> Array:
        """The measured outputs, with NaN for the discounted cells."""
        return self.laid_out.series.y[self.laid_out.places]

    @cached_property
    def free(self) -> Array:
        """Free runs end to end, with NaN in each record's warm-up."""
        rows, step = backtests.tiled(self.measured, self.measured.age >= self.warmup, self.horizon)
        run = np.full(self.truth.shape, np.nan)
        run[rows] = backtests.timed_runs(self.laid_out, rows, step)
        return run

    def ahead(self, steps: int) -> tuple[Indices, Array]:
        """Run from starts all over the records. Return the (runs, steps) rows, and the outputs."""
        size = 4 * self.saved.fitted.summary.n_weights + 100 * self.saved.outputs.count
        count = int(np.clip(WORK / size / (self.warmup + steps), *STARTS))
        starts = spread(self.measured.run_starts(self.warmup, steps), count)
        rows, step = starts[:, None] + np.arange(steps), np.tile(np.arange(steps) + 1, len(starts))
        runs = backtests.timed_runs(self.laid_out, rows.ravel(), step)
        return rows, runs.reshape(*rows.shape, -1)

    def interval(self, rows: Indices, level: float) -> Array:
        """Return the lower and upper bounds around the free run that covers these rows."""
        fitted, series, places = self.laid_out
        first = places[rows[0] - 1] + 1
        past, u = slice(first - series.age[first], first), held(series.u)
        start = fitted.start(fitted.ending(Series.of(held(series.y)[past], u[past])))
        y, _ = fitted.run(start.state, u := u[first : places[rows[-1]] + 1])
        widths = np.array(bounds(Run(y, start, u, np.asarray, fitted), level)) - y
        return self.free[rows] + widths[:, places[rows] - first]

    def stamps(self, rows: Indices) -> pd.Index:
        """Return the times of some rows of one record."""
        places, records = np.flatnonzero(self._joined[1])[rows], list(self.read.values())
        while places[0] >= len(records[0].series):
            places = places - len(records.pop(0).series)
        return records[0].stamps[places]

    def cells(
        self, x: Array, chosen: Mask, expected: Array, names: tuple[str, ...]
    ) -> pd.DataFrame:
        """Tabulate some cells of the outputs or of the inputs, as `outliers_` does."""
        rows, channels = np.nonzero(chosen)
        cells = Outliers(rows, channels, x[chosen], expected[chosen])
        cells = cells.labelled(self.read, np.flatnonzero(self._joined[1])[rows])
        return cells.table(names, next(iter(self.read.values())).clock, "time")
