"""From the caller's data to a `Diagnosis`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from polytangle.base import Indices, InputError, PolytangleWarning
from polytangle.diagnosis import advice, structure
from polytangle.diagnosis.result import Diagnosis
from polytangle.diagnosis.survey import Survey, Trial, rms
from polytangle.diagnosis.verdict import verdict
from polytangle.dynamics.series import Scaling, Series
from polytangle.entropy.laws import Classification
from polytangle.estimators.forecaster import Forecaster
from polytangle.estimators.records import Channels, join, read_records
from polytangle.search.settings import Settings
from polytangle.search.workers import Progress
from polytangle.solvers import ordering
from polytangle.spaces.dimensions import mode_rank_bounds

Lags = int | Sequence[int] | None


def diagnose(
    y: Any, u: Any = None, *, error: float = 0.01, lags: Lags = None, input_lags: Lags = None,
    order: int | None = None, n_jobs: int | None = None, random_state: int | None = 0,
    progress: Progress | None = None,
) -> Diagnosis:  # fmt: skip
    """Find what a lag model of outputs `y` and inputs `u` needs, and the network that suits it.

    It fits sparse polynomials with no limit on their rank, measures the entanglement of the
    smallest adequate one, and then fits the network that this calls for.

    y, u : as in `Forecaster.fit`.
    error : the one-step RMS error to allow on top of the noise, as a share of what a linear
        model leaves.
    lags, input_lags, order : the most to consider. With `lags=0, input_lags=0` the rows are
        independent.
    n_jobs, random_state : as in `Forecaster`.
    """
    if isinstance(error, bool) or not isinstance(error, Real) or not 0 < error < 1:
        raise InputError(f"error={error!r} is no share. Give a number between 0 and 1, like 0.01.")
    limits: Any = Settings(
        lags=lags, input_lags=input_lags, order=order, n_jobs=n_jobs, random_state=random_state
    ).checked()
    series, names = _read(y, u, limits)
    survey = Survey.of(series, limits.lags, limits.input_lags)
    with threadpool_limits(1, "blas"):
        trials = survey.run(error, limits.order, progress or (lambda what, done, total: None))
        trial = survey.adequate(trials, error)
        window, (x, outputs) = trial.window, survey.rows(trial.window)
        halves = structure.Halves.of(trial, x, outputs, limits.random_state)
        sites = _site_order(series, trial)

    def fit(form: dict[str, Any]) -> advice.Attempt:
        settings = _settings(form, trial, series, limits.random_state)
        with warnings.catch_warnings(action="ignore", category=PolytangleWarning):
            model = Forecaster(**settings, n_jobs=n_jobs).fit(y, u, progress=progress)
        errors = rms(model.plain_polynomial()[0](x) - outputs)
        return advice.Attempt(float(rms(errors)), settings, model)

    floor = float(rms(trial.errors))
    target = float(np.hypot(1.1 * floor, rms(trial.allowed(error))))
    if trial.order == 1:
        options, best = [], fit({"order": 1})
    else:
        options = advice.options(
            trial.f, x, sites, np.sqrt(target**2 - floor**2), window.length > 0
        )
        best = advice.recommend(options, target, fit)
    sites = _fitted_order(best, sites)
    labels = tuple(np.take(window.names(*names), sites).tolist())

    kind = ("noise", "linear", "nonlinear")[min(trial.f.order, 2)]
    kind = "undetermined" if halves.on_data > structure.AGREEMENT else kind
    output, result, shares = 0, None, None
    law = Classification("undetermined", halves.doubt or "there is no polynomial to measure")
    if kind != "noise" and not halves.doubt:
        output, result, law = structure.measure(trial, halves, x, sites)
        shares = structure.interactions(structure.arranged(trial.f, sites), x[:, sites])
    found = Diagnosis(
        "", kind, *names, window.lags, window.input_lags, trial.order,
        errors={(t.window.length, t.order): float(rms(t.errors)) for t in trials}, error=floor,
        sites=labels, output=names[0][output],
        entanglement=result and replace(result, sites=labels),
        ceiling=mode_rank_bounds(len(sites), trial.order), law=law.law, reason=law.reason,
        interactions=shares, sizes={option.name: option.size for option in options},
        settings=best.settings, model=best.model, target=target, reached=best.error,
    )  # fmt: skip
    return replace(found, verdict=verdict(found))


def _read(y: Any, u: Any, limits: Settings) -> tuple[Series, Any]:
    """Return the standardised series, and the names of its outputs and of its inputs."""
    outputs, inputs = Channels.of("y", y), Channels.of("u", u)
    series, _ = join(record.series for record in read_records(outputs, inputs, y, u).values())
    if not series.y.size:
        raise InputError("No row is complete. Drop the columns that are mostly missing.")
    if len(flat := np.flatnonzero(np.ptp(series.y, axis=0) == 0)):
        raise InputError(f"{outputs.names[flat[0]]} is constant, so needs no model. Leave it out.")
    if limits.input_lags and not inputs.count:
        raise InputError("input_lags is set, but there are no inputs. Pass u, or drop it.")
    if limits.lags == () and (not inputs.count or limits.input_lags == ()):
        raise InputError("With no lags and no inputs there is nothing to predict from. Pass u.")
    scaled = (Scaling.of(values)(values) for values in (series.y, series.u))
    return Series(next(scaled), next(scaled), series.age), (outputs.names, inputs.names)


def _settings(
    form: dict[str, Any], trial: Trial, series: Series, seed: int | None
) -> dict[str, Any]:
    window = trial.window
    settings: dict[str, Any] = {"lags": list(window.lags)}
    settings |= {"input_lags": list(window.input_lags)} if series.u.shape[1] else {}
    settings |= {} if window.length else {"warmup": 0}
    return form | settings | ({"random_state": seed} if seed else {})


def _site_order(series: Series, trial: Trial) -> Indices:
    """Order the sites as a fit does, from the same rows."""
    times = np.flatnonzero(series.age >= trial.window.length)[: ordering.MOST_ROWS]
    return ordering.site_order(trial.window.variables(series, times), series.y[times])


def _fitted_order(fitted: advice.Attempt, expected: Indices) -> Indices:
    """A fit that kept some rows out can, rarely, order its sites otherwise. Then it is right."""
    if fitted.settings.get("representation") != "dual":
        return expected
    function: Any = fitted.model.plain_polynomial()[0]
    matrix = function.frame.matrix
    return np.abs(matrix).argmax(axis=0) if matrix.ndim == 2 else np.arange(len(matrix))
