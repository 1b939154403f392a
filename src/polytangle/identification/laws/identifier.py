"""The law as a candidate for the selection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from polytangle.base import Array, InputError, Mask
from polytangle.constants import (
    CLEAN_LAW,
    FARTHEST_ZERO,
    FITTED,
    HIDDEN_ROWS,
    LAW_ROWS,
    LAW_STRETCH,
    LAW_VARIABLES,
    LAW_WORK,
    ROUGH_LAW,
    SEARCHED,
    USUAL_ROWS,
)
from polytangle.data.sampling import stretches
from polytangle.identification.laws.discovery import continued, discover
from polytangle.identification.laws.evidence import Law
from polytangle.identification.laws.library import Units
from polytangle.identification.laws.request import Request
from polytangle.identification.laws.trajectories import Trajectories
from polytangle.identification.problem import LONGEST_WINDOW, Problem
from polytangle.identification.protocol import Budget, Estimate, Grid, Identifier, TrainingSet
from polytangle.models.filtering import Filtered
from polytangle.models.ode import Ode
from polytangle.models.summary import Choice
from polytangle.solvers.workers import Workers

PROCESS_NOISES = (1e-5, 1e-3, 0.1, 10.0)  # that runs may start with


@dataclass(frozen=True, eq=False)
class LawCandidate:
    """The search is made once. Each fold then chooses the terms, and fits them, on its own rows."""

    law: Law
    process_noise: float = PROCESS_NOISES[0]
    key = "law"

    def cost(self, problem: Problem, budget: Budget) -> float:
        return 0.0  # its proposal did the work, within `LAW_WORK`

    def fit(self, training: TrainingSet, budget: Budget) -> Grid:
        law = self.law.without(training.held)
        choices = PROCESS_NOISES[:1] if self.law.conclusive else PROCESS_NOISES
        return Grid(
            lambda point: replace(self, process_noise=choices[point[0]])._estimate(law, training),
            (len(choices),),
            (len(choices) // 2,),
        )

    def neighbours(self, problem: Problem, budget: Budget) -> tuple[()]:
        return ()

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        yield self._estimate(self.law, training)

    def _estimate(self, law: Law, training: TrainingSet) -> Estimate:
        problem, fit = training.problem, law.fit
        ode = replace(law.ode(_origin(problem)), timed=problem.gaps is not None)
        model = _started(ode, fit.likelihood.levels, self.process_noise, problem)
        order = int(fit.library.exponents.sum(axis=1).max())
        choice = Choice("flow", "sparse", order, states=ode.n_equations, notes=self.law.notes)
        size, rows = int(fit.free.sum()), len(fit.states)
        conclusive = self.law.conclusive and not (self.law.long and problem.open)
        return Estimate(model, choice, size, rows, self, True, conclusive=conclusive)


def _started(ode: Ode, noise: Array, process_noise: float, problem: Problem) -> Filtered:
    """Choose the rows that a run starts from."""
    origin, rows = ode.origin[: ode.n_outputs], max(len(problem.series) // 8, 2 * HIDDEN_ROWS)
    warmup = min(rows, problem.warmup, LONGEST_WINDOW)
    if ode.n_equations > ode.n_outputs:
        # The filter must forget its first guess of a derivative, even if the data have no noise.
        process_noise = max(process_noise, 1e-10 / noise.min() ** 2)
        return Filtered(ode, warmup, origin, noise, process_noise, min(warmup, HIDDEN_ROWS))
    return Filtered(ode, warmup if noise.max() > CLEAN_LAW else 1, origin, noise, process_noise, 1)


_LAWS: WeakKeyDictionary[Problem, Law | None] = WeakKeyDictionary()


def _propose(training: TrainingSet, workers: Workers) -> Iterator[LawCandidate]:
    if (problem := training.problem) not in _LAWS:
        [_LAWS[problem]] = workers.map("equations", _law, [problem])
    law = _LAWS[problem]  # one with no terms is only a naive forecast
    if law and (law.fit.free.any() or problem.settings.dynamics == "flow"):
        yield LawCandidate(law)


def _law(problem: Problem) -> Law | None:
    """Search on a few stretches of a long series, and go on from the result on more of it."""
    settings, rows = problem.settings, len(problem.series)
    request, size = _request(problem), np.clip(rows / USUAL_ROWS, 1, 6) ** 0.6
    work = LAW_WORK[settings.dynamics] * size * max(settings.work, 0.5)
    few, many = (
        stretches(rows, LAW_STRETCH, round(count * max(settings.work, 1)))
        for count in (SEARCHED, FITTED)
    )
    if (data := _trajectories(problem, few)) is None:
        return None
    zero = np.where(_origin(problem) == 0, problem.scaling.mean, 0)
    insist = settings.dynamics == "flow"
    fits = discover(data, request, Units(zero, problem.scaling.deviation), work, insist)
    good = fits and (fits[0].explains or fits[0].likelihood.levels.max() < ROUGH_LAW)
    if not (good or insist):
        return None
    if not few.all() and (data := _trajectories(problem, many)):
        fits = [continued(fits[0], data, work)]
    return Law.of(fits, request)


def _request(problem: Problem) -> Request:
    settings = problem.settings
    return Request(
        *problem.names,
        order=settings.order,
        features=settings.features or (),
        terms=settings.listed_terms,
        time_step=problem.time_step,
        second_order=problem.warmup >= 4,
    )


def _origin(problem: Problem) -> Array:
    origin = problem.scaling.origin
    return np.where(np.abs(origin) < FARTHEST_ZERO, origin, 0)


def _trajectories(problem: Problem, rows: Mask) -> Trajectories | None:
    series, gaps = problem.series, problem.timed.u[:, -1]
    y, u = np.hsplit(np.hstack([series.y, series.u]) - _origin(problem), [series.y.shape[1]])
    return Trajectories.of(y, u, gaps, series.age == 0, problem.weights * rows[:, None])


def _suits(problem: Problem) -> bool:
    settings, series = problem.settings, problem.series
    enough = (series.age > 0).sum() >= LAW_ROWS and problem.warmup > 0
    if settings.dynamics != "flow":
        return enough and problem.open and len(problem.origin) <= LAW_VARIABLES["auto"]
    if not enough:
        raise InputError(f"A flow needs a warm-up and {LAW_ROWS + 1} rows. Use 'lags' instead.")
    if settings.prescribes_law:
        return True
    small = len(problem.origin) <= LAW_VARIABLES["flow"] and _request(problem).affordable
    return small and not settings.stores_field


LAWS = Identifier("equations", _suits, _propose, decisive=True)
