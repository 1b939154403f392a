"""The estimator for time series."""

import warnings
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError, PolytangleWarning, require_memory
from polytangle.dynamics.series import Series
from polytangle.entropy.marginals import Marginals
from polytangle.estimators import records
from polytangle.estimators.clock import require_consecutive, require_dates
from polytangle.estimators.fitted import Fitted
from polytangle.estimators.records import Channels, read_inputs, read_record, read_table
from polytangle.estimators.settings import Settings, whole_number
from polytangle.estimators.storage import Saved, read_model, write_model
from polytangle.estimators.summary import Summary
from polytangle.estimators.workers import Progress
from polytangle.networks.network import Network


@dataclass(eq=False)
class Forecaster(Settings):
    """Learns how a series goes on, from its own past and from any inputs.

    Whatever is left as None or "auto" is chosen by free runs on held-out rows.

    Parameters
    ----------
    dynamics : "auto" or "lags"
    network : how the polynomial is stored: "auto", "symmetric" (either of its forms, "terms" and
        "powers"), "mps", "tree", "graded", "ring", "shared", "tied" or "mera".
    representation : the sites of a tensor network: "auto", "original" or "dual".
    order : the total degree; on ungraded dual sites, the degree in each variable. 1 is linear.
    lags, input_lags : n means 1..n for outputs and 0..n for inputs; a sequence is literal.
    bond_dim : the largest bond of a tensor network.
    warmup : the most past rows that the model may need before it runs freely.
    horizon : the number of steps ahead to choose the model for.
    effort : "quick", "normal" or "thorough". It counts work, not seconds, so a seed repeats.
    n_jobs : the most cores to use. The result does not depend on it.
    random_state : the seed.

    Attributes
    ----------
    summary_ : what was chosen, and its held-out error beside the baselines. Print it.
    """

    def fit(self, y: Any, u: Any = None, *, progress: Progress | None = None) -> Self:
        """Fit outputs `y` and inputs `u`, of which row t of one pairs with row t of the other.

        Each is a (rows,) or (rows, channels) array, a pandas object, or a list of them for separate
        records. A missing value or a gap in a pandas index splits a record.
        """
        from polytangle.estimators.search import fit_series  # only fitting needs SciPy

        settings, pairs = self.checked(), records.paired(y, u)
        first_y, first_u = max(pairs, key=lambda pair: len(pair[0]) if len(pairs) > 1 else 0)
        outputs, inputs = Channels.of("y", read_table(first_y, "y")), Channels("u", 0, None, False)
        if first_u is not None:
            inputs = Channels.of("u", read_table(first_u, "u"))
        read = [read_record(outputs, inputs, *pair, ("y", "u")) for pair in pairs]
        series = records.join(read)
        if not series.y.size:
            raise InputError("No row is complete. Drop the columns that are mostly missing.")
        fitted = fit_series(settings, series, (outputs.names, inputs.names), progress)
        _report_losses(read, series, fitted)
        ending = records.ending(read[-1], fitted.model.warmup)
        self.saved_ = Saved(settings, fitted, outputs, inputs, ending, read[-1].clock)
        return self

    def forecast(
        self, steps: int, history: Any = None, u: Any = None, u_history: Any = None
    ) -> Any:
        """Return the `steps` rows that follow `history`, by default the training data.

        `u` holds the inputs of those rows and `u_history` those of `history`. Lists of records give
        a list of forecasts.
        """
        steps = whole_number("steps", steps, 1, 2**62)
        pairs = zip(records.paired(history, u_history), records.paired(history, u), strict=True)
        runs = [self._forecast(steps, past, u, u_past) for (past, u_past), (_, u) in pairs]
        _warn(next((note for _, note in runs if note), None))
        return [y for y, _ in runs] if records.is_record_list(history) else runs[0][0]

    def simulate(self, u: Any, y0: Any) -> Any:
        """Return a row for each row of `u`. The first are `y0`, and the rest run freely."""
        saved, start = self._saved, read_table(y0, "y0")
        y = saved.outputs.match(start, "y0")
        if u is None:
            raise InputError("simulate needs inputs. For a model without any, use forecast.")
        table = read_table(u, "u")
        drive = read_inputs(saved.inputs, u, len(table.values), "u", "one for each step")
        if table.index is not None:
            require_consecutive(table.index, "u", saved.clock)
        if len(drive) < len(y):
            raise InputError(f"u has {len(drive)} rows, but must include the {len(y)} rows of y0.")
        past = records.ending(records.Record(y, drive[: len(y)], None, False), self.warmup_)
        run, note = self._run(past, drive[len(y) :], "y0", len(y))
        _warn(note)
        return saved.outputs.wrap(np.concatenate([y, run]), table.index, start.flat)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `load` reads."""
        write_model(path, self._saved)

    @property
    def summary_(self) -> Summary:
        return self._saved.fitted.summary

    @property
    def warmup_(self) -> int:
        """The rows of history that a run needs."""
        return self._saved.fitted.model.warmup

    def plain_polynomial(self) -> tuple[Network, Marginals, tuple[str, ...]]:
        """Return the map from standardised lags to the next outputs, for `entanglement`."""
        return self._saved.fitted.plain_polynomial()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def _saved(self) -> Saved:
        if "saved_" not in vars(self):
            raise InputError("This Forecaster has not been fitted. Call fit first.")
        return self.saved_

    def _forecast(self, steps: int, history: Any, u: Any, u_history: Any) -> tuple[Any, str | None]:
        saved = self._saved
        past, clock, flat = saved.ending, saved.clock, saved.outputs.flat
        if history is not None:
            names = "history", "u_history"
            record = read_record(saved.outputs, saved.inputs, history, u_history, names, clock)
            past, clock, flat = records.ending(record, self.warmup_), record.clock, record.flat
        elif u_history is not None:
            raise InputError("u_history belongs to a history. Pass both, or neither.")
        width = 4 * (saved.outputs.count + saved.inputs.count)
        require_memory(steps * width, f"A run of {steps:,} steps", "Forecast in shorter pieces.")
        drive = read_inputs(saved.inputs, u, steps, "u", "one for each future step")
        index = clock.after(steps) if clock else None
        if isinstance(given := getattr(u, "index", None), pd.DatetimeIndex):
            require_dates(given, index)
        y, note = self._run(past, drive, "the training data" if history is None else "history", 0)
        return saved.outputs.wrap(y, index, flat), note

    def _run(self, past: Series, u: Array, source: str, offset: int) -> tuple[Array, str | None]:
        """Return a free run, and a note if it left the range seen in training."""
        fitted = self._saved.fitted
        if len(past) < self.warmup_:
            raise InputError(
                f"The model starts from {self.warmup_} consecutive complete rows, but {source} "
                f"ends with {len(past)}. Give more history, or fit with a smaller warmup."
            )
        if len(missing := np.argwhere(np.isnan(u))):
            row, name = offset + missing[0, 0] + 1, fitted.summary.inputs[missing[0, 1]]
            raise InputError(f"The input {name} is missing in row {row}. A run needs every input.")
        y = fitted.run(past, u)
        found = fitted.excursion(np.concatenate([past.y, y]), np.concatenate([past.u, u]))
        if found is None:
            return y, None
        step = found[0] - len(past) + 1
        where = f"at step {step}" if step > 0 else "at step 0, in its history"
        return y, f"The run left the range seen in training {where}: {found[1]}."


def load(path: str | PathLike[str]) -> Forecaster:
    """Read a model that `Forecaster.save` wrote. No code in the file is run."""
    saved = read_model(path)
    model = Forecaster(**vars(saved.settings))
    model.saved_ = saved
    return model


def _report_losses(read: list[records.Record], series: Series, fitted: Fitted) -> None:
    missing = sum(len(record.y) for record in read) - len(series)
    short = sum(part.stop - part.start <= fitted.model.warmup for part in series.records())
    notes = [f"Gaps or rows with missing values, which split the data: {missing}."] * bool(missing)
    notes += [f"Records too short for {fitted.model.warmup} lags: {short}."] * bool(short)
    if notes:
        _warn(f"{' '.join(notes)} The fit used {fitted.summary.windows:,} windows.", depth=4)


def _warn(note: str | None, depth: int = 3) -> None:
    if note:
        warnings.warn(note, PolytangleWarning, stacklevel=depth)
