"""Choose a flow: find sparse fields of rising order, then fit the best through the noise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polytangle.base import Array, InputError
from polytangle.data.series import Series
from polytangle.models.filtering import Filtered
from polytangle.models.settings import Settings
from polytangle.models.summary import Choice
from polytangle.networks.bounded import Bounded, Linear
from polytangle.program.trace import trace
from polytangle.program.weights import with_weights
from polytangle.search.candidates import frame_of
from polytangle.search.fields import Field, FieldFit, widened
from polytangle.search.holdout import Contender, Finished, Holdout
from polytangle.search.imitation import imitation
from polytangle.search.members import Course
from polytangle.search.recipes import Space
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.ordering import site_order
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import Workers

ORDERS = (2, 3, 4, 6)
STAGES = (1e-1, 1e-3, 1e-6)  # the drifts at which the weights are fitted, in turn
DRIFTS = (1e-6, 1e-4, 1e-2, 1.0, 100.0)
RUN = 200  # steps; shorter runs of the filter go side by side, and so faster
CLEAN = 1e-6  # defects below this need no filter
MIN_ROWS = 30
WIDE = 8  # an output whose terms span more variables than this, yet do not fit, gets an MPS


class FlowSearch:
    """Iterating yields the best field from regression, and then one fitted through a filter."""

    def __init__(self, space: Space, workers: Workers, holdout: Holdout) -> None:
        self.space, self.workers, self.settings = space, workers, space.settings
        gaps = np.ones(len(space.series)) if space.gaps is None else space.gaps
        self.series = replace(space.series, u=np.column_stack([space.series.u, gaps]))
        self.holdout = replace(holdout, series=self.series)
        self.trainings = [self.series.select(~fold.held) for fold in holdout.folds]
        if min((rows.age > 0).sum() for rows in self.trainings) < MIN_ROWS or not space.warmup:
            raise InputError(f"A flow needs a warm-up and {2 * MIN_ROWS} rows. Use 'lags' instead.")

    def __iter__(self) -> Iterator[Contender]:
        alone = self.settings.dynamics == "flow" and self.series.y.shape[1] <= 2
        depths = (1, 2, 3) if alone and self.space.warmup > 5 and self.space.gaps is None else (1,)
        found = sorted((one for depth in depths for one in self._fields(depth)), key=_score)
        yield found[0]
        near = [one for one in found if _score(one) < _score(found[0]) + 1]
        leaders: list[Any] = [one.models for one in near[: 1 if self.settings.work < 1 else 3]]
        stored = self.settings.tensor_network or self.settings.network == "powers"
        if stored:
            leaders = [list(map(self._stored, models, self.trainings)) for models in leaders]
        if stored or leaders[0][0].noise.max() > CLEAN:
            yield min(self.workers.map("flows through noise", self._refined, leaders), key=_score)

    def _fields(self, depth: int) -> Iterator[Contender]:
        """Try rising orders on the outputs and `depth` - 1 derivatives, then MPS patches."""
        space, seen, parallel = self.space, set[bytes](), partial(self.workers.map, "vector fields")
        most, window = 6000 * self.settings.work**0.5, int(np.clip(2 * space.timescale, 2, 16))
        rows = (
            _with_derivatives(s.select(np.arange(len(s)) < most), depth) for s in self.trainings
        )
        fits = [FieldFit(own, space.origin, space.series.y.shape[1], window) for own in rows]
        tried = []
        for order in [self.settings.order] if self.settings.order else ORDERS:
            tried.append(fields := [fit.sparse(order, parallel) for fit in fits])
            if (terms := b"".join(e.exponents.tobytes() for e in fields[0].equations)) not in seen:
                seen.add(terms)
                yield self._enter(list(map(self._filtered, fits, fields)))
            if fields[0].defect.std(axis=0).max() < CLEAN:
                return
            if fields[0].flow.n_state * (order - 2) > 20:
                break
        fields = min(tried, key=lambda fields: fields[0].defect.std())
        spans = np.array([e.exponents.any(axis=0).sum() for e in fields[0].equations])
        defects = fields[0].defect.std(axis=0)
        wide = np.flatnonzero((spans > WIDE) & (defects > defects.max() / 4))
        if 0 < len(wide) <= 8 * self.settings.work and not self.settings.fixes_polynomial:
            pairs = zip(fits, fields, strict=True)
            fields = [fit.patched(field, wide, self._network, parallel) for fit, field in pairs]
            yield self._enter(list(map(self._filtered, fits, fields)))

    def _filtered(self, fit: FieldFit, field: Field) -> Filtered:
        space, flow, k, defect = self.space, field.flow, fit.n_outputs, field.defect.std(axis=0)
        if space.recurrent:
            flow = replace(flow, bounds=widened(fit.states))
        measured = (defect.max() < CLEAN and flow.n_state == k) or space.gaps is not None
        warmup = (
            1
            if measured
            else min(4000 // flow.n_state**2 + 1, space.warmup, int(400 * self.settings.work))
        )
        noise = defect[:k] / np.sqrt(2) + 1e-12  # a defect holds the noise of two rows
        return Filtered(flow, warmup, space.origin[:k], noise, 1e-3)

    def _network(self, x: Array, slopes: Array, order: int = 3) -> Bounded:
        """Fit the network that the settings ask for, by default an MPS over dual sites."""
        settings = self.settings
        if not settings.fixes_polynomial:
            settings = Settings(
                representation="dual", bond_dim=12, random_state=settings.random_state
            )
        frame, gain = frame_of(x, None), slopes.std(axis=0) + np.abs(slopes.mean(axis=0)) + 1e-100
        if settings.representation == "dual":
            frame = frame.reordered(site_order(frame(x), slopes / gain))
        network = imitation(settings, order, frame(x), slopes / gain)
        nothing = Linear((np.zeros((len(gain), x.shape[1])), np.zeros(len(gain))))
        return Bounded(nothing, frame, network, gain, 4 * np.abs(slopes).max(axis=0) / gain)

    def _refined(self, models: list[Filtered]) -> Contender:
        """Fit through a filter that trusts the model more and more, then choose how far it may."""
        best, kept, fitted_at = self._enter(models), models, None
        for drift in STAGES:
            models = list(map(partial(self._likelier, drift=drift), models, self.trainings))
            if not best.beats(entry := self._enter(models, drift)):
                best, kept, fitted_at = entry, models, drift
        for drift in DRIFTS:
            entry = self._enter([replace(model, drift=drift) for model in kept], fitted_at)
            best = entry if drift != kept[0].drift and entry.beats(best) else best
        return best

    @np.errstate(all="ignore")  # the filter may lose the series; the model then stays as it is
    def _likelier(self, model: Filtered, series: Series, drift: float) -> Filtered:
        """Fit the weights to the surprises of a filter with this drift, whose gains are held."""
        model, program, k = replace(model, drift=drift), trace(model), len(model.noise)
        cost = program.n_state * (len(program.code) + program.n_weights * (program.n_state + 2))
        if (rows := int(1e8 * self.settings.work / cost)) < 2 * RUN:
            return model
        observers, states, inputs = zip(
            *(model.observed(series, runs) for runs in Course.of(series, RUN, rows, 0).runs),
            strict=True,
        )
        segments = [(u, np.zeros((*u.shape[:2], k))) for u in inputs]
        problem = RunError(trace(observers[0]), segments, np.vstack(states))
        weights = minimise(problem, program.weights, 3).parameters
        count = problem.size // k - sum(map(len, states))  # a run's first row is no surprise
        surprise = np.sqrt((problem(weights).reshape(-1, k) ** 2).sum(axis=0) / count)
        fitted = replace(with_weights(model, weights), noise=model.noise * surprise + 1e-12)
        return fitted if (fitted.noise < 1e3).all() else model

    def _stored(self, model: Any, training: Series) -> Filtered:
        """Move the field into the network that the settings ask for."""
        flow = model.stepper
        states = _with_derivatives(training, flow.n_state // flow.n_outputs)
        x = FieldFit(states, flow.origin, flow.n_outputs, 1).x[:: len(states) // 2000 + 1]
        field = self._network(x, flow.field(x), max(flow.field.order, 1))
        return replace(model, stepper=replace(flow, field=field))

    def _enter(self, models: list[Filtered], fitted_at: float | None = None) -> Contender:
        return Contender(self.holdout, models, partial(self._finish, models[0], fitted_at))

    def _finish(self, model: Filtered, fitted_at: float | None) -> Finished:
        if fitted_at:
            model = replace(self._likelier(model, self.series, fitted_at), drift=model.drift)
        flow: Any = model.stepper
        name = self.settings.tensor_network or (
            "powers" if self.settings.network == "powers" else "sparse"
        )
        name += " and mps" * bool(getattr(flow.field, "patches", None))
        field = getattr(flow.field, "network", flow.field)
        choice = Choice.of("flow", name, field, states=flow.n_state)
        rows = len(self.series.times_after(model.warmup))
        return Finished(replace(model, stepper=replace(flow, timed=False)), choice, rows)


def _score(contender: Contender) -> float:
    return contender.score + 0.15 * np.log(len(trace(contender.models[0]).weights))


def _with_derivatives(series: Series, depth: int) -> Series:
    """Append estimates of the outputs' first `depth` - 1 derivatives."""
    columns: list[Array] = [series.y]
    for _ in range(depth - 1):
        parts = (columns[-1][record] for record in series.records())
        columns.append(np.vstack([np.gradient(y, axis=0) if len(y) > 1 else 0 * y for y in parts]))
    return replace(series, y=np.hstack(columns))
