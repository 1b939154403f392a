"""From the caller's data to a `Diagnosis`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polytangle.analysis.fitting import fit_data
from polytangle.base import Indices, InputError
from polytangle.data.holes import complete_rows
from polytangle.data.records import Channels, read_series
from polytangle.data.sampling import stretches
from polytangle.data.series import Scaling, Series
from polytangle.diagnosis import advice, structure
from polytangle.diagnosis.lag_search import LagSearch, SparseFit, rms
from polytangle.diagnosis.result import Arguments, Diagnosis
from polytangle.diagnosis.verdict import verdict
from polytangle.estimators.forecaster import Forecaster
from polytangle.models.fitted import Names
from polytangle.models.narx import Window
from polytangle.models.settings import Lags, Settings
from polytangle.networks.convert import variable_order
from polytangle.solvers import ordering
from polytangle.solvers.blas import one_blas_thread
from polytangle.solvers.workers import Progress, silent
from polytangle.spaces.dimensions import mode_rank_bounds

BLOCKS, BLOCK_ROWS = 8, 1000  # longer data is judged by this many stretches, spread over it


def diagnose(
    y: object,
    u: object = None,
    *,
    error: float = 0.01,
    lags: Lags = None,
    input_lags: Lags = None,
    order: int | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: Progress | None = None,
) -> Diagnosis:
    """Find what a lag model of outputs `y` and inputs `u` needs, and the network that suits it.

    It fits sparse polynomials with no limit on their rank, measures the entanglement of the
    smallest adequate one, and then fits the network that this calls for. Of long data it uses
    about 8,000 rows.

    Args:
        y: The outputs, as in `Forecaster.fit`.
        u: The inputs, if there are any.
        error: The one-step RMS error to allow on top of the noise, as a share of what a linear
            model leaves.
        lags: The most lags of the outputs to consider, or a list of them.
        input_lags: The same for the inputs. With `lags=0, input_lags=0` the rows are independent.
        order: The highest total degree to consider.
        n_jobs: The most cores to use.
        random_state: The seed.
        progress: Called with what is being done, how many parts are done, and of how many.

    Returns:
        The lags, order, entanglement and scaling law that were found, with the recommended
        `settings` and their fitted `model`. Print it.

    Example:
        >>> x = [0.3]
        >>> for _ in range(200):
        ...     x.append(3.9 * x[-1] * (1 - x[-1]))
        >>> found = pt.diagnose(np.array(x), lags=2, n_jobs=1)
        >>> found.kind, found.lags, found.order
        ('nonlinear', (1,), 2)
    """
    if not isinstance(error, int | float | np.floating) or not 0 < error < 1:
        raise InputError(f"error={error!r} is no share. Give a number between 0 and 1, like 0.01.")
    limits = Settings(
        lags=lags, input_lags=input_lags, order=order, n_jobs=n_jobs, random_state=random_state
    ).checked()
    if limits.by_channel:
        raise InputError("diagnose takes the same lags for every channel. Give a number or a list.")
    most_lags, most_input_lags = _listed(limits.lags), _listed(limits.input_lags)
    whole, names = _read(y, u, limits)
    Settings().require_affordable(len(whole), *map(len, names))
    sample = _sample(whole, Window(most_lags or (), most_input_lags or ()))
    scaling = Scaling.of(sample.y)
    series = Series(scaling(sample.y), Scaling.of(sample.u)(sample.u), sample.age)
    search = LagSearch.of(series, most_lags, most_input_lags)
    with one_blas_thread():
        trials = search.run(error, limits.order, progress or silent)
        trial = search.pruned(wide := search.adequate(trials, error))
        window, (x, outputs) = trial.window, search.rows(trial.window)
        halves = _split_halves(search, trial, wide, limits.random_state)
        sites = _site_order(series, window)

    def fit(form: Arguments) -> advice.Attempt:
        settings = form | _lag_arguments(window, limits.random_state, driven=bool(names[1]))
        model = Forecaster(n_jobs=n_jobs).set_params(**settings)
        model.saved_, _ = fit_data(model.checked(), y, u, progress=progress, sample=sample)
        return advice.Attempt.of(settings, model, x, outputs, scaling.deviation)

    floor = float(rms(np.maximum(trial.errors, rms(trial.f(x) - outputs))))
    target = float(np.hypot(1.1 * floor, rms(trial.allowed(error))))
    options = advice.options(trial, x, sites, np.sqrt(target**2 - floor**2), len(series))
    best = advice.recommend(options, target, series.y.size, fit)
    best = best if trial.meets(error) else advice.or_dual_mps(best, len(names[0]), len(sites), fit)
    if best.settings.get("representation") == "dual":  # it held rows out, so can rarely differ
        sites = variable_order(best.model.plain_polynomial()[0])
    labels = tuple(np.take(window.names(*names), sites).tolist())
    outperformed = best.error < floor / 2 and not trial.meets(error)
    found = structure.examine(trial, halves, x, sites, outperformed)
    result = Diagnosis(
        "",
        found.kind,
        *names,
        window.lags,
        window.input_lags,
        trial.order,
        errors={(t.window.length, t.order): float(rms(t.errors)) for t in trials},
        error=floor,
        sites=labels,
        output=names[0][found.output],
        entanglement=found.entanglement and replace(found.entanglement, sites=labels),
        ceiling=mode_rank_bounds(len(sites), trial.order),
        law=found.law.law,
        reason=found.law.reason,
        interactions=found.interactions,
        sizes={option.name: option.size for option in options},
        settings=best.settings,
        model=best.model,
        target=target,
        reached=best.error,
    )
    words = verdict(result, trial.meets(error), trial.full)
    if len(sample) < len(whole):
        words += f" This rests on {len(sample):,} of the {len(whole):,} rows, spread over the data."
    return replace(result, verdict=words)


def _split_halves(
    search: LagSearch, pruned: SparseFit, wide: SparseFit, seed: int | None
) -> structure.SplitHalves:
    """Compare the wide window's halves too: a lag whose effect changes sign is pruned."""
    halves = structure.SplitHalves.of(pruned, *search.rows(pruned.window), seed)
    if wide.window == pruned.window:
        return halves
    others = structure.SplitHalves.of(wide, *search.rows(wide.window), seed)
    return halves._replace(on_data=max(halves.on_data, others.on_data))


def _site_order(series: Series, window: Window) -> Indices:
    """Order the variables as a fit over dual sites does."""
    times = np.flatnonzero(series.age >= window.length)[: ordering.MAX_ROWS]
    return ordering.site_order(window.variables(series, times), series.y[times])


def _listed(lags: object) -> tuple[int, ...] | None:
    """Checked settings list their lags."""
    return tuple(lags) if isinstance(lags, Sequence) else None


def _lag_arguments(window: Window, seed: int | None, driven: bool) -> Arguments:
    arguments: Arguments = {"lags": list(window.lags)}
    if driven:
        arguments["input_lags"] = list(window.input_lags)
    if not window.length:
        arguments["warmup"] = 0
    if seed:
        arguments["random_state"] = seed
    return arguments


def _read(y: object, u: object, limits: Settings) -> tuple[Series, Names]:
    outputs, inputs = Channels.of("y", y), Channels.of("u", u)
    series = read_series(outputs, inputs, y, u)
    series = series.select(complete_rows(series))
    if not series.y.size:
        raise InputError("No row is complete. Drop the columns that are mostly missing.")
    if len(flat := np.flatnonzero(np.ptp(series.y, axis=0) == 0)):
        raise InputError(f"{outputs.names[flat[0]]} is constant, so needs no model. Leave it out.")
    limits.require_predictors(driven=inputs.count > 0)
    return series, (outputs.names, inputs.names)


def _sample(series: Series, longest: Window) -> Series:
    """Keep a few stretches, each far longer than the lags."""
    return series.select(stretches(len(series), max(BLOCK_ROWS, 10 * longest.length), BLOCKS))
