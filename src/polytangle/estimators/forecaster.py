"""The estimator for time series. It reads the caller's data, delegates, and wraps the result."""

import warnings
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, Self

import numpy as np

from polytangle.base import InputError, PolytangleWarning
from polytangle.entropy.marginals import Marginals
from polytangle.estimators import backtests, control, groups, records, running, update
from polytangle.estimators.records import Channels, Record, read_records
from polytangle.estimators.storage import Saved, read_model, write_model
from polytangle.estimators.times import read_timed
from polytangle.export.files import exported
from polytangle.files.atomic import write_atomically
from polytangle.networks.network import Network
from polytangle.search.settings import Settings, whole_number
from polytangle.search.summary import Summary
from polytangle.search.workers import Progress


@dataclass(eq=False)
class Forecaster(Settings):
    """Learns how a series goes on, from its own past and from any inputs.

    Whatever is left as None or "auto" is chosen by free runs on held-out rows.

    Parameters
    ----------
    dynamics : how the polynomial is wired in time: "auto", "lags", "state", "rnn" or "flow".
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

    def fit(
        self, y: Any, u: Any = None, *, t: Any = None, progress: Progress | None = None
    ) -> Self:
        """Fit outputs `y` and inputs `u`, of which row t of one pairs with row t of the other.

        Each is a (rows,) or (rows, channels) array or a pandas object. Separate records come as a
        list of them, or as a long table. A missing value or a gap in time splits a record.
        `t` gives the rows' times as numbers. If they are uneven, the model is a flow, and it
        forecasts at their median step. With dynamics="flow", an index of numbers can be uneven too.
        """
        from polytangle.estimators.fitting import fit_series  # only fitting needs SciPy

        settings, outputs, inputs = self.checked(), Channels.of("y", y), Channels.of("u", u)
        read, span, gaps = read_timed(settings, outputs, inputs, y, u, t)
        series, complete = records.join(record.series for record in read.values())
        *_, last = read.values()
        gaps = None if gaps is None else gaps[complete]
        fitted = fit_series(settings, series, (outputs.names, inputs.names), progress, gaps)
        if losses := _losses(read, fitted.model.warmup):
            _warn(f"{losses} The fit used {fitted.summary.windows:,} windows.")
        ending = records.ending(last.series, fitted.model.warmup)
        self.saved_ = Saved(settings, fitted, outputs, inputs, ending, last.clock, span)
        return self

    def update(self, y: Any, u: Any = None) -> Self:
        """Fold in new rows, and forecast from their end. The form and the scaling stay as they are.

        The weights move only as far as improves free runs on the last of the new rows. A single
        record goes on from the earlier data, unless its time stamps say otherwise.
        """
        saved = self._saved
        read = read_records(saved.outputs, saved.inputs, y, u, saved.clock)
        if None in read and not saved.outputs.long:
            read = {None: running.continued(saved, read[None])}
        series, _ = records.join(record.series for record in read.values())
        _warn(_losses(read, 0))
        if found := saved.fitted.excursion(series.y, series.u):
            _warn(f"The new rows pass the model's range: {found[1]}. Only a new fit widens it.")
        *_, last = read.values()
        self.saved_ = replace(
            saved, fitted=update.updated(saved.fitted, series), clock=last.clock,
            ending=records.ending(last.series, self.warmup_),
        )  # fmt: skip
        return self

    def forecast(
        self, steps: int, history: Any = None, u: Any = None, u_history: Any = None
    ) -> Any:
        """Return the `steps` rows that follow `history`, by default the training data.

        `u` holds the inputs of those rows and `u_history` those of `history`. A list of records
        gives a list of forecasts, and a long table gives a long table.
        """
        runs, note = running.forecasts(self._saved, steps, history, u_history, u)
        _warn(note)
        return groups.gathered(runs, groups.is_long(history))

    def interval(
        self, steps: int, level: float = 0.9, history: Any = None, u: Any = None,
        u_history: Any = None,
    ) -> tuple[Any, Any]:  # fmt: skip
        """Return lower and upper bounds around `forecast`, which takes the same arguments.

        At each step they held the truth in a share `level` of the held-out runs.
        """
        widths = self._saved.fitted.calibration.half_widths(whole_number("steps", steps, 1), level)
        runs, note = running.forecasts(self._saved, steps, history, u_history, u)
        _warn(note)
        lower, upper = (
            groups.gathered(
                {key: run + side.reshape(run.shape) for key, run in runs.items()},
                groups.is_long(history),
            )
            for side in (-widths, widths)
        )
        return lower, upper

    def simulate(self, u: Any, y0: Any) -> Any:
        """Return a row for each row of `u`. The first are `y0`, and the rest run freely."""
        y, note = running.simulate(self._saved, u, y0)
        _warn(note)
        return y

    def score(self, y: Any, u: Any = None) -> float:
        """Return minus the RMS error, in training deviations, of free runs through new rows.

        The runs are `horizon` steps long, or as long as the records, and start after the warm-up.
        """
        saved = self._saved
        read = read_records(saved.outputs, saved.inputs, y, u, saved.clock)
        series, _ = records.join(record.series for record in read.values())
        chosen = series.age >= (saved.settings.warmup or self.warmup_)
        rows, step = backtests.tiled(series, chosen, saved.settings.horizon or len(series))
        errors = backtests.runs(saved.fitted, series, rows, step) - series.y[rows]
        return -float(np.sqrt(((errors / saved.fitted.model.y_scaling.deviation) ** 2).mean()))

    def stepper(self, history: Any = None, u_history: Any = None) -> control.Stepper:
        """Return a callable that goes on from `history`, one sample for each call."""
        saved = self._saved
        past = running.origin(saved, history, u_history)
        [state] = saved.fitted.model.start(past.series, np.array([len(past.series)]))
        return control.Stepper(saved.fitted.program, saved.inputs, past.flat, state)

    def linearize(self, y: Any = None, u: Any = None) -> control.Linearization:
        """Return state-space matrices at the point where `y` and `u` have been held steady.

        `u` defaults to its mean in training, and `y` to the model's equilibrium for `u`.
        """
        return control.linearize(self._saved, y, u)

    def equations(
        self, format: str = "text", *, digits: int | None = None, expand: bool = True,
        max_terms: int = 300,
    ) -> Any:  # fmt: skip
        """Return the step as "text", as "latex", or as a list of "sympy" equations.

        A polynomial of up to `max_terms` terms is expanded. Anything else comes as named steps with
        their clamps. `digits` rounds the numbers and drops the terms that add less than that.
        """
        from polytangle.estimators.equations import equations  # SymPy is slow to import

        return equations(self._saved, format, digits, expand, max_terms)

    def export(self, path: str | PathLike[str], history: Any = None, u_history: Any = None) -> None:
        """Write the step, and the state after `history`, to a .c, .py or .onnx file."""
        start, summary = self.stepper(history, u_history), self.summary_
        content = exported(path, start.program, summary.outputs, summary.inputs, start.state)
        write_atomically(path, content)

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

    def set_params(self, **settings: Any) -> Self:
        if unknown := sorted(settings.keys() - self.get_params()):
            raise InputError(f"No setting is named {unknown[0]}. Use {list(self.get_params())}.")
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    @property
    def _saved(self) -> Saved:
        if "saved_" not in vars(self):
            raise InputError("This Forecaster has not been fitted. Call fit first.")
        return self.saved_


def load(path: str | PathLike[str]) -> Forecaster:
    """Read a model that `Forecaster.save` wrote. No code in the file is run."""
    saved = read_model(path)
    model = Forecaster(**vars(saved.settings))
    model.saved_ = saved
    return model


def _losses(read: dict[Any, Record], warmup: int) -> str:
    """Describe the rows that could not be used."""
    series, complete = records.join(record.series for record in read.values())
    counts = {
        "Rows with missing values, which split the data": (~complete).sum(),
        "Gaps in time, which split the data": sum(
            (r.series.age[1:] == 0).sum() for r in read.values()
        ),
        f"Records too short for a warm-up of {warmup}": sum(
            part.stop - part.start <= warmup for part in series.records()
        ),
    }
    return " ".join(f"{what}: {count:,}." for what, count in counts.items() if count)


def _warn(note: str | None) -> None:
    if note:
        warnings.warn(note, PolytangleWarning, stacklevel=3)
