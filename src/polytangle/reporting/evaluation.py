"""The runs that a report judges a model by: those of its fit, or runs through new rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from polytangle.analysis import timing
from polytangle.analysis.grids import for_history
from polytangle.analysis.replay import Replay
from polytangle.analysis.validation import Validation, validation_of
from polytangle.base import Array, Indices, InputError
from polytangle.data import records
from polytangle.data.holes import held
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved


@runtime_checkable
class Regressor(Protocol):
    fitted_: Fitted

    def predict(self, X: object) -> Array: ...


@dataclass(frozen=True, eq=False)
class Evaluation:
    fitted: Fitted
    truth: Array  # (runs, steps, outputs); an independent row is a run of one step
    runs: dict[str, Array]  # the model's, then each baseline's; the training mean is added
    rows: int  # how many the judgement rests on
    is_new: bool  # whether the fit never saw them
    replay: Replay | None = None  # of the new rows, or else of the last that the fit saw

    def __post_init__(self) -> None:
        """Without the mean as a baseline, a model of pure noise seems to win."""
        scaling = self.fitted.model.y_scaling
        mean = np.broadcast_to(scaling.mean, self.truth.shape)
        self.runs["mean"] = scaling.nearest(mean, self.truth)

    @property
    def names(self) -> tuple[str, ...]:
        return self.fitted.summary.outputs

    @property
    def steps(self) -> int:
        return self.truth.shape[1]

    @cached_property
    def validation(self) -> Validation | None:
        return validation_of(self.replay) if self.replay else None

    @cached_property
    def varying(self) -> Indices:
        """The outputs that are judged: those that are not constant, if there are any."""
        low, high = self.fitted.support.range[:, : len(self.names)]
        moves = (high > low) | (np.abs(self.truth - low) > 0).any(axis=(0, 1))
        return np.flatnonzero(moves | ~moves.any())

    @cached_property
    def squares(self) -> dict[str, Array]:
        """Each predictor's (runs, steps, outputs) squared errors, in training deviations.

        A cell that was not measured has the mean of the others at its step, or else of all.
        """
        unit, missing, squares = self.fitted.model.y_scaling.deviation, np.isnan(self.truth), {}
        for name, run in self.runs.items():
            errors = np.nan_to_num(np.abs(run - self.truth) / unit, nan=1e100).clip(0, 1e100)
            own = np.ma.masked_array(errors**2, missing)
            squares[name] = own.filled(own.mean(axis=0).filled(own.mean(axis=(0, 1)).filled(0)))
        squares["mean"][:] = squares["mean"].mean(axis=1, keepdims=True)  # no step is special
        return squares

    @cached_property
    def so_far(self) -> dict[str, Array]:
        """Each predictor's RMS error over the first 1, 2, ... steps, in training deviations."""
        unit, errors = self.fitted.model.y_scaling.deviation, {}
        for name, own in self._by_output.items():
            errors[name] = np.sqrt(((own / unit)[:, self.varying] ** 2).mean(axis=1)).clip(1e-16)
        return errors

    def rmse(self, name: str, steps: int = 0) -> Array:
        """Each output's error over the first steps, or all, in the data's units."""
        return self._by_output[name][steps - 1]

    @cached_property
    def _by_output(self) -> dict[str, Array]:
        """Where the summary has a figure, that stands: its one step is from many more starts."""
        summary, counts = self.fitted.summary, np.arange(1, self.steps + 1)[:, None]
        unit = self.fitted.model.y_scaling.deviation
        means = {name: x.mean(axis=0).cumsum(axis=0) / counts for name, x in self.squares.items()}
        errors = {name: unit * np.sqrt(x) for name, x in means.items()}
        for k, name in enumerate(() if self.is_new else summary.compared):
            errors[name][0], errors[name][-1] = summary.one_step[k], summary.free_run[k]
        return errors


def evaluate(model: object, y: object, u: object) -> Evaluation:
    if y is None and u is not None:
        raise InputError("u was given without y. Give both to judge new rows, or neither.")
    if isinstance(model, Regressor):
        return _of_fit(model.fitted_, True) if y is None else _of_rows(model, y, u)
    if hasattr(model, "saved_"):
        return _of_training(model.saved_) if y is None else _of_series(model.saved_, y, u)
    raise InputError(
        f"This {type(model).__name__} is no fitted model and no diagnosis, so there is "
        "nothing to report. Call fit or diagnose first."
    )


def _of_fit(fitted: Fitted, independent: bool) -> Evaluation:
    if fitted.held_out is None:
        raise InputError(
            "This model was loaded from a file or resized, and holds no data to judge it on. "
            "Give some rows: report(model, y, u)."
        )
    both = np.concatenate([fitted.held_out.truth[None], fitted.held_out.runs])
    if independent:  # the runs overlap, so each row is taken once
        both = both.reshape(len(both), -1, 1, both.shape[-1])
        both = both[:, np.unique(np.hstack([*both[:2, :, 0]]), axis=0, return_index=True)[1]]
    runs = dict(zip(fitted.summary.compared, both[1:], strict=True))
    return Evaluation(fitted, both[0], runs, fitted.summary.windows, is_new=False)


def _of_training(saved: Saved) -> Evaluation:
    evaluation = _of_fit(saved.fitted, False)
    with suppress(InputError):  # those rows may be too few for a run
        if saved.recent:
            return replace(evaluation, replay=Replay(saved, {None: saved.recent}, is_new=False))
    return evaluation


def _of_series(saved: Saved, y: object, u: object) -> Evaluation:
    """Run through new rows, as far at a time as the fit's own runs went."""
    saved = for_history(saved, y)
    fitted, replay = saved.fitted, Replay(saved, timing.read_new(saved, y, u, None)[0])
    rows, model = replay.ahead(min(fitted.summary.horizon, replay.longest))
    last = np.broadcast_to(held(replay.truth)[rows[:, :1] - 1], model.shape)
    runs = {"model": model, "last value": fitted.model.y_scaling.nearest(last, replay.truth[rows])}
    usable = int((replay.measured.age >= replay.warmup).sum())
    return Evaluation(fitted, replay.truth[rows], runs, usable, True, replay)


def _of_rows(regressor: Regressor, y: object, x: object) -> Evaluation:
    if x is None:
        raise InputError("A regressor is judged on features too. Give report(model, y, X).")
    model, truth = regressor.predict(x), records.read_table(y, "y").values
    model = model.reshape(len(model), -1)
    if truth.shape != model.shape or np.isnan(truth).any():
        raise InputError(
            f"y has shape {truth.shape} and {np.isnan(truth).sum()} missing values. "
            f"Give {model.shape} numbers, a row for each row of X."
        )
    return Evaluation(
        regressor.fitted_, truth[:, None], {"model": model[:, None]}, len(truth), True
    )
