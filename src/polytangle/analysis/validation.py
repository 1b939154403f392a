"""Check a model on new rows: how well it fits, and whether its errors are only noise."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polytangle.analysis import timing
from polytangle.analysis.grids import for_history
from polytangle.analysis.replay import Replay
from polytangle.analysis.residuals import MOST_OUTPUTS, Residuals
from polytangle.base import Array, Indices, InputError, PolytangleWarning, whole_number
from polytangle.constants import COLOURED_NOISE, UNEXPLAINED
from polytangle.data.frames import Data
from polytangle.data.sampling import spread
from polytangle.models.saved import Estimator, settings_of
from polytangle.models.summary import percent

LEVEL = 0.05  # the chance that any test fails a model that is just within the tolerances
FEWEST = 30  # innovations that an output's tests need
EXACT = 1e-6, 1e-3  # errors of one step, or of free runs, in deviations, that need no explaining
CLOSE = 98  # per cent: with so little noise, a fault can be significant and yet not matter
MARGIN = 0.05  # deviations by which an input may pass its range unremarked, as like ones will
STEPS = (1, 10)
SHOWN = 6  # outputs, failed tests and inputs in the text
FAULTS = {  # for each kind of test: what its failure means, and what to try
    "nonlinear": (
        "the model lacks a nonlinearity",
        "Try a higher order or effort='thorough', or train on inputs more like these.",
    ),
    "input": (
        "the model lacks dynamics from its inputs",
        "Try more lags, input_lags or states, and check for a dead time.",
    ),
    "bias": (
        "the model's level or gain is off",
        "Check the units and the sensor's zero, or fold these rows in with update.",
    ),
    "whiteness": (
        "the model lacks dynamics, or its noise is coloured",
        "Try more lags or states, or look for an input that was left out.",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` found. Print it to read what failed, and what to try.

    Attributes:
        fit: For each output, 100 (1 - RMS error / the measurements' standard deviation), for each
            number of steps ahead and for the "free run".
        tests: A row for each output and test: its `kind`, the share of the innovations' variance
            that is `explained`, its `p_value`, and whether it `passed`.
        correlations: Those of the innovations with their own past, and with each input and its
            square and cube, by `lag`. A right model keeps 99% of them within ±`band`.
        outside: The input cells beyond the training range, each with the `bound` that it passes.
        outliers: The output cells that the filter discounted. `fit` leaves them out.

    Example:
        >>> y, fresh = np.random.default_rng(0).normal(size=(2, 500)).cumsum(axis=1)
        >>> pt.validate(pt.Forecaster(order=1, lags=1).fit(y), fresh).tests["test"].tolist()
        ['whiteness', 'bias', 'products']
    """

    fit: pd.DataFrame
    tests: pd.DataFrame
    correlations: pd.DataFrame
    outside: pd.DataFrame
    outliers: pd.DataFrame
    _horizon: int

    @property
    def passed(self) -> bool:
        """Whether no test finds more than a trace of structure in the innovations."""
        return bool(self.tests["passed"].all())

    @property
    def verdict(self) -> str:
        """A sentence on the tests and, if any failed, one on what to try."""
        if self.passed:
            return "Passed: no test finds structure that matters in the model's errors."
        fault, remedy = FAULTS[self._failed["kind"].iloc[0]]
        if (fit := self.fit["free run"].min()) > CLOSE:
            remedy = f"Its free run still fits {fit:.1f}%, which may be enough. {remedy}"
        return f"Failed: {fault}. {remedy}"

    @property
    def remarks(self) -> list[str]:
        """A sentence for each input that leaves its training range, and one on any outliers."""
        notes = []
        for name, cells in list(self.outside.groupby("channel", sort=False))[:SHOWN]:
            worst = cells.loc[(cells["value"] - cells["bound"]).abs().idxmax()]
            first = cells["time"].iloc[0]
            first = f"{first:.10g}" if isinstance(first, float) else first
            notes += [
                f"{name} leaves its training range in {len(cells):,} of the rows, first at "
                f"{first}. It reaches {worst.value:.4g}, past {worst.bound:.4g}."
            ]
        count = len(self.outliers)
        return [*notes, f"Cells of these rows that were discounted: {count:,}."] if count else notes

    @property
    def _failed(self) -> pd.DataFrame:
        """The gravest first. Any fault colours the innovations, so whiteness says least."""
        failed = self.tests[~self.tests["passed"]].sort_values("explained", ascending=False)
        return failed.sort_values("kind", key=lambda kinds: kinds == "whiteness", kind="stable")

    def __repr__(self) -> str:
        spans = [f"{k:,} ahead" for k in self.fit.columns[:-1]] + [f"{self._horizon:,}-step runs"]
        fit = self.fit.set_axis(pd.Index(spans, name="Fit, %"), axis=1)
        table = fit.to_string(float_format="{:.1f}".format, max_rows=SHOWN)
        failures = [
            f"  {row.output} fails on {row.test}, which explains {percent(row.explained)} of the "
            f"variance of its innovations (p = {row.p_value:.1g})."
            for row in self._failed.head(SHOWN).itertuples()
        ]
        return "\n".join([self.verdict, *failures, table, *self.remarks])


def validate(
    model: Estimator,
    y: Data,
    u: Data = None,
    *,
    t: Data = None,
    steps: int | Sequence[int] = STEPS,
) -> Validation:
    """Judge a fitted model on rows that it has not seen.

    Args:
        model: A fitted forecaster.
        y: The outputs, in any form that `fit` takes.
        u: The inputs, in the same form.
        t: For a continuous model, the times of the rows, if they are not the index.
        steps: How far ahead to give the fit for, besides the free run.

    Returns:
        Whether it `passed`, its `fit` in per cent, and the `tests` of its innovations.

    Example:
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 1000))
        >>> y = u + 0.5 * u**2 + 0.1 * noise
        >>> for order in 1, 2:
        ...     model = pt.Forecaster("lags", "terms", order=order, lags=1, input_lags=0)
        ...     print(pt.validate(model.fit(y[:500], u[:500]), y[500:], u[500:]).verdict)
        Failed: the model lacks a nonlinearity. Try a higher order ...
        Passed: no test finds structure that matters in the model's errors.
    """
    settings_of(model, "validate")
    if not hasattr(model, "saved_"):
        raise InputError(f"This {type(model).__name__} has not been fitted. Call fit first.")
    steps = sorted({whole_number("steps", k, 1) for k in np.ravel(np.array(steps, object))})
    saved = for_history(model.saved_, y)
    read, note = timing.read_new(saved, y, u, t)
    if note:
        warnings.warn(note, PolytangleWarning, stacklevel=2)
    if not (found := validation_of(Replay(saved, read), steps)):
        raise InputError(
            f"y has under {FEWEST} measured rows after the model's warm-up, which is too few to "
            "test. Give more rows."
        )
    return found


def validation_of(replay: Replay, steps: Sequence[int] = STEPS) -> Validation | None:
    """Return None if no output has enough rows to be tested."""
    counts = np.isfinite(replay.innovations.errors).sum(axis=0)
    if not len(outputs := spread(np.flatnonzero(counts >= FEWEST), MOST_OUTPUTS)):
        return None
    steps = [k for k in steps if k <= replay.longest]
    rows, runs = replay.ahead(max(steps, default=1))
    misfit = {k: _misfit(replay, rows[:, k - 1], runs[:, k - 1]) for k in (1, *steps)}
    late = np.flatnonzero(replay.measured.age >= replay.warmup)
    free = _misfit(replay, late, replay.free[late])
    fit = pd.DataFrame({k: misfit[k] for k in steps} | {"free run": free})
    tests, correlations = _tested(replay, outputs)
    exact = misfit[1].max() < EXACT[0] or free.max() < EXACT[1]
    tests["passed"] = (tests["p_value"] * len(tests) >= LEVEL) | exact
    return Validation(100 * (1 - fit), tests, correlations, *_cells(replay), replay.horizon)


def _misfit(replay: Replay, rows: Indices, run: Array) -> pd.Series:
    """Return each output's RMS error over its deviation in the data. It is NaN for a constant."""
    scaling, names = replay.saved.fitted.model.y_scaling, replay.saved.outputs.names
    errors = (np.nan_to_num(run, nan=np.inf) - replay.truth[rows]) / scaling.deviation
    truth = (scaling.nearest(replay.truth[rows], scaling.mean) - scaling.mean) / scaling.deviation
    errors, truth = (pd.DataFrame(x.clip(-1e100, 1e100), columns=names) for x in (errors, truth))
    return (errors**2).mean() ** 0.5 / truth.std(ddof=0).where(truth.max() > truth.min())


def _tested(replay: Replay, outputs: Indices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tests and the correlations of some of the model's variables."""
    model, summary = replay.saved.fitted.model, replay.saved.fitted.summary
    names, inputs = model.y_scaling.variables(summary.outputs), summary.inputs
    fitted_to, tests, correlations = summary.windows if replay.is_new else np.inf, [], []
    for k in outputs:
        residuals = Residuals(replay.innovations, k, summary.n_weights, fitted_to)
        for test in residuals.tests(model.u_scaling.variables(inputs)):
            tolerance = COLOURED_NOISE if inputs and test.kind == "whiteness" else UNEXPLAINED
            tests.append((names[k], test.name, test.kind, *residuals.result(test, tolerance)))
            if test.lags and not np.isnan(tests[-1][-1]):
                lagged = zip(test.lags, *residuals.correlations(test), strict=True)
                correlations += [(names[k], test.name, test.kind, *row) for row in lagged]
    keys = ["output", "test", "kind"]
    return (
        pd.DataFrame(tests, columns=[*keys, "explained", "p_value"]).dropna(ignore_index=True),
        pd.DataFrame(correlations, columns=[*keys, "lag", "correlation", "band"]),
    )


def _cells(replay: Replay) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the inputs outside the training range, and the discounted outputs."""
    fitted, (y, u) = replay.saved.fitted, (replay.measured.y, replay.measured.u)
    predicted = fitted.model.y_scaling.undo(replay.innovations.predicted.y[replay.laid_out.places])
    bounded = u.clip(*fitted.support.range[:, y.shape[1] :])
    outside = np.abs(u - bounded) > MARGIN * fitted.model.u_scaling.deviation
    return (
        replay.cells(u, outside, bounded, fitted.summary.inputs).rename(
            columns={"expected": "bound"}
        ),
        replay.cells(y, np.isfinite(y) & np.isnan(replay.truth), predicted, fitted.summary.outputs),
    )
