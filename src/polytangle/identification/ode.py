"""ODEs: sparse vector fields of rising order (as in SINDy), then fitted through a Kalman filter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from polytangle.base import Array
from polytangle.constants import CLEAN_DEFECT, ODE_STAGES, WIDE
from polytangle.data.sampling import cut
from polytangle.data.series import Series
from polytangle.identification.conversion import converted_function
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import (
    Budget,
    Estimate,
    Grid,
    Identifier,
    Point,
    TrainingSet,
)
from polytangle.identification.regression import input_map_of
from polytangle.identification.vector_fields import Field, FieldFit, widened
from polytangle.models.filtering import Filtered
from polytangle.models.ode import Ode
from polytangle.models.settings import Settings
from polytangle.models.summary import NO_LAW, Choice
from polytangle.networks.bounded import Bounded, Linear
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.ordering import site_order
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import Workers

ORDERS = (2, 3, 4, 6)
PROCESS_NOISES = (1e-6, 1e-4, 1e-3, 1e-2, 1.0, 100.0)  # that runs may start with
RUN = 200  # steps; shorter runs of the filter go side by side, and so faster
EXACT = 1e-8  # with defects below this, the field is the law itself


@dataclass(frozen=True, eq=False)
class OdeCandidate:
    """A vector field from regression. From the second rung on it is fitted to its innovations."""

    model: Filtered  # its step takes the time to the next row as a last input
    key: tuple[int, int]  # the derivatives in its state, and its order
    stage: int | None = None  # how many of `ODE_STAGES` it has been fitted at

    def cost(self, problem: Problem, budget: Budget) -> float:
        return 100.0 * min(len(problem.series), 20_000) if budget.rung else 0.0

    def fit(self, training: TrainingSet, budget: Budget) -> Grid:
        problem, settings = training.problem, training.problem.settings
        if not budget.rung:
            exact = self.model.noise.max() < CLEAN_DEFECT and not settings.stores_field
            estimate = self._estimate(problem)
            return Grid.of(estimate._replace(complete=exact, admissible=not settings.stores_field))

        @cache
        def staged(stage: int) -> Filtered:
            if stage:
                return _likelier(staged(stage - 1), training, ODE_STAGES[stage - 1])
            return _converted(self.model, training) if settings.stores_field else self.model

        def at(point: Point) -> Estimate:
            model = replace(staged(point[0]), process_noise=PROCESS_NOISES[point[1]])
            return replace(self, model=model, stage=point[0])._estimate(problem)

        return Grid(at, (len(ODE_STAGES) + 1, len(PROCESS_NOISES)), (len(ODE_STAGES), 2))

    def neighbours(self, problem: Problem, budget: Budget) -> tuple[()]:
        return ()

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        model = self.model
        if self.stage:
            model = replace(
                _likelier(model, training, ODE_STAGES[self.stage - 1]),
                process_noise=model.process_noise,
            )
        yield replace(self, model=model)._estimate(training.problem)

    def _estimate(self, problem: Problem) -> Estimate:
        ode, settings = _ode(self.model), problem.settings
        name = settings.tensor_network or ("powers" if settings.network == "powers" else "sparse")
        name += " and mps" if getattr(ode.field, "patches", None) else ""
        notes = () if self.model.noise.max() < EXACT else (NO_LAW,)
        network = getattr(ode.field, "network", ode.field)
        choice = Choice.of("flow", name, network, states=ode.n_state, notes=notes)
        model = replace(self.model, stepper=replace(ode, timed=problem.gaps is not None))
        rows = len(problem.series.times_after(model.warmup))
        return Estimate(model, choice, len(weights_of(model)), rows, self, complete=True)


def _ode(model: Filtered) -> Ode:
    assert isinstance(model.stepper, Ode)
    return model.stepper


def _propose(training: TrainingSet, workers: Workers) -> Iterator[OdeCandidate]:
    problem = training.problem
    alone = problem.settings.dynamics == "flow" and problem.series.y.shape[1] <= 2
    for depth in (1, 2, 3) if alone and problem.warmup > 5 and problem.gaps is None else (1,):
        yield from _fields(training, workers, depth)


def _fields(training: TrainingSet, workers: Workers, depth: int) -> Iterator[OdeCandidate]:
    """Try rising orders on the outputs and `depth` - 1 derivatives, then MPS patches."""
    problem, parallel = training.problem, partial(workers.map, "vector fields")
    settings, series = problem.settings, problem.timed.select(~training.held)
    series = _with_derivatives(
        series.select(np.arange(len(series)) < 6000 * settings.work**0.5), depth
    )
    window = int(np.clip(2 * problem.timescale, 2, 16))
    fit, tried = FieldFit(series, problem.origin, problem.series.y.shape[1], window), []
    for order in [settings.order] if settings.order else ORDERS:
        tried.append(field := fit.sparse(order, parallel))
        yield OdeCandidate(_filtered(problem, fit, field), (depth, order))
        if field.defect.std(axis=0).max() < CLEAN_DEFECT:
            return
        if field.flow.n_state * (order - 2) > 20:
            break
    field = min(tried, key=lambda field: field.defect.std())
    spans = np.array([e.exponents.any(axis=0).sum() for e in field.equations])
    defects = field.defect.std(axis=0)
    wide = np.flatnonzero((spans > WIDE) & (defects > defects.max() / 4))
    if 0 < len(wide) <= 8 * settings.work and not settings.fixes_polynomial:
        field = fit.patched(field, wide, partial(_patch, settings.random_state), parallel)
        yield OdeCandidate(_filtered(problem, fit, field), (depth, 0))


def _filtered(problem: Problem, fit: FieldFit, field: Field) -> Filtered:
    ode, k, defect = field.flow, fit.n_outputs, field.defect.std(axis=0)
    if problem.stationary:
        ode = replace(ode, bounds=widened(fit.states))
    measured = (defect.max() < CLEAN_DEFECT and ode.n_state == k) or problem.gaps is not None
    affordable = min(4000 // ode.n_state**2 + 1, int(400 * problem.settings.work), RUN)
    noise = defect[:k] / np.sqrt(2) + 1e-12  # a defect holds the noise of two rows
    return Filtered(
        ode, 1 if measured else min(affordable, problem.warmup), problem.origin[:k], noise, 1e-3
    )


def _patch(seed: int | None, x: Array, rates: Array) -> Bounded:
    """Fit MPSs of rising order while they gain. With degrees to spare, sweeps often stall."""
    settings = Settings(representation="dual", bond_dim=12, random_state=seed)
    fits: dict[float, Bounded] = {}  # by their error
    for order in (1, 2, 3):
        before, mps = min(fits, default=np.inf), _network(settings, x, rates, order)
        fits[(mps(x) - rates).std()] = mps
        if min(fits) > before / 2:
            break
    return fits[min(fits)]


def _network(settings: Settings, x: Array, rates: Array, order: int) -> Bounded:
    """Fit the network that the settings ask for to samples of a vector field."""
    input_map = input_map_of(x, None)
    gain = rates.std(axis=0) + np.abs(rates.mean(axis=0)) + 1e-100
    if settings.representation == "dual":
        input_map = input_map.reordered(site_order(input_map(x), rates / gain))
    network = converted_function(settings, order, input_map(x), rates / gain)
    nothing = Linear((np.zeros((len(gain), x.shape[1])), np.zeros(len(gain))))
    return Bounded(nothing, input_map, network, gain, 4 * np.abs(rates).max(axis=0) / gain)


def _converted(model: Filtered, training: TrainingSet) -> Filtered:
    """Move the field into the network that the settings ask for."""
    ode, problem = _ode(model), training.problem
    states = _with_derivatives(problem.timed.select(~training.held), ode.n_state // ode.n_outputs)
    x = FieldFit(states, ode.origin, ode.n_outputs, 1).x[:: len(states) // 2000 + 1]
    field = _network(problem.settings, x, ode.field(x), max(getattr(ode.field, "order", 1), 1))
    return replace(model, stepper=replace(ode, field=field))


@np.errstate(all="ignore")  # the filter may lose the series; the model then stays as it is
def _likelier(model: Filtered, training: TrainingSet, process_noise: float) -> Filtered:
    """Fit the weights to the innovations of a filter with this process noise and held gains."""
    model, program, k = replace(model, process_noise=process_noise), trace(model), len(model.noise)
    cost = program.n_state * (len(program.code) + program.n_weights * (program.n_state + 2))
    if (rows := int(1e8 * training.problem.settings.work / cost)) < 2 * RUN:
        return model
    series = training.problem.timed.select(~training.held)
    runs = cut(series, RUN, rows)
    observers, states, inputs = zip(*(model.observed(series, own) for own in runs), strict=True)
    segments = [(u, np.zeros((*u.shape[:2], k))) for u in inputs]
    innovations = RunError(trace(observers[0]), segments, np.vstack(states))
    weights = minimise(innovations, program.weights, 3).parameters
    count = innovations.size // k - sum(map(len, states))  # a run's first row has none
    size = np.sqrt((innovations(weights).reshape(-1, k) ** 2).sum(axis=0) / count)
    fitted = replace(with_weights(model, weights), noise=model.noise * size + 1e-12)
    return fitted if (fitted.noise < 1e3).all() else model


def _with_derivatives(series: Series, depth: int) -> Series:
    """Append estimates of the outputs' first `depth` - 1 derivatives."""
    columns: list[Array] = [series.y]
    for _ in range(depth - 1):
        parts = (columns[-1][record] for record in series.records())
        columns.append(np.vstack([np.gradient(y, axis=0) if len(y) > 1 else 0 * y for y in parts]))
    return replace(series, y=np.hstack(columns))


def _suits(problem: Problem) -> bool:
    """Several outputs may be a whole state."""
    series = problem.series
    if problem.settings.dynamics != "flow":
        return problem.open and series.y.shape[1] > 1 and series.age.max() >= 80
    return not problem.settings.prescribes_law


ODE = Identifier("differential equations", _suits, _propose, promise=3.0)
