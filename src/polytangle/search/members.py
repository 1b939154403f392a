"""One hidden-state model: how it is trained on free runs, judged, and grown."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from uuid import UUID, uuid4

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.starting import Estimated
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.search.realisation import whitened
from polytangle.search.sampling import spread
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError

MAX_NOISE = 0.01  # the prior is never weighed against more noise than this


@dataclass(frozen=True, eq=False)
class Course:
    """The runs that a model is trained on."""

    series: Series
    runs: tuple[Indices, ...]  # each (runs, steps): rows of the series
    warmup: int
    factor: int = 1  # how many measured rows each row stands for
    surplus: int = 1  # how many of its rows it takes to tell something new
    token: UUID = field(
        default_factory=uuid4
    )  # unlike its identity, it survives a trip to a worker

    @classmethod
    def of(cls, series: Series, length: int, rows: int, warmup: int, factor: int = 1) -> Self:
        """Cut the records into runs of about `length` steps, and keep about `rows` rows of them."""
        series, length = series.decimated(factor), min(length, rows)
        pieces = [
            piece
            for record in series.records()
            for piece in np.array_split(
                np.arange(record.start, record.stop), -((record.start - record.stop) // length)
            )
        ]
        kept = spread(np.arange(len(pieces)), round(len(pieces) * rows / len(series)))
        by_length: dict[int, list[Indices]] = {}
        for k in kept:
            by_length.setdefault(len(pieces[k]), []).append(pieces[k])
        return cls(series, tuple(map(np.array, by_length.values())), -(-warmup // factor), factor)

    @property
    def size(self) -> int:
        return sum(rows.size for rows in self.runs)

    @cached_property
    def segments(self) -> list[tuple[Array, Array]]:
        return [(self.series.u[rows], self.series.y[rows]) for rows in self.runs]

    @cached_property
    def power(self) -> float:
        """The mean square of the outputs."""
        return float(np.mean(np.concatenate([y.ravel() for _, y in self.segments]) ** 2))

    @cached_property
    def cold_runs(self) -> list[Indices]:
        """Rows of runs that have only their warm-up to start from: some short, and two long.

        The short ones try many starts. The long ones show an error that grows slowly, which
        training hides by its choice of the first state.
        """
        longest, age = max(rows.shape[1] for rows in self.runs), self.series.age
        short, runs = min(longest, 500, (age.max() + 1) // 3), list[Indices]()
        for steps, count in (short, max(1000 // short, 8)), (max(longest * 7 // 8, 1), 2):
            room = self.series.run_starts(min(self.warmup, age.max() + 1 - steps), steps)
            runs.append(spread(room, count)[:, None] + np.arange(steps))
        return runs


@dataclass(frozen=True)
class Form:
    """The size of a model's polynomial, and the prior on its weights."""

    projections: int = 0
    order: int = 1
    interactions: int = 1  # the most projections in one term
    where: str = "both"  # the polynomial acts on the "state", the "output" or "both"
    strength: float = 0.0
    steepness: int = 2  # a term's prior precision grows as its degree to this power
    sees: str = "both"  # the prior may keep the polynomial to the "state" or to the "input"
    gain: float = 1.0  # of the projections: above 1, F acts as a switch; below, it is straight

    def unseen(self, n_state: int) -> slice:
        """The entries of [h, u, 1] that the projections leave out."""
        return {"state": slice(n_state, -1), "input": slice(n_state)}.get(self.sees, slice(0))


@dataclass(frozen=True, eq=False)
class Member:
    """A model, with the states that it passed through on a course."""

    model: Any
    form: Form = Form()
    course: Course | None = None
    starts: Array | None = None
    estimator: Estimated | None = None
    error: float = np.inf

    @property
    def size(self) -> int:
        return len(weights_of(self.model))

    @property
    def rows(self) -> float:
        """How many rows that tell something new it has been trained on."""
        return self.course.size / self.course.surplus if self.course else np.inf


@np.errstate(all="ignore")
def train(member: Member, course: Course, steps: int, judged: bool = True) -> Member:
    """Lower the free-run error. A model that diverges comes back with an infinite error."""
    member = (
        member if member.course and member.course.token == course.token else _moved(member, course)
    )
    assert member.starts is not None
    program, penalty = trace(member.model), _penalty(member)
    problem, p = RunError(program, course.segments), program.n_weights
    on_starts = np.full(member.starts.size, member.form.strength / len(member.starts))
    start = np.append(program.weights, member.starts)
    point, mse, _ = minimise(problem, start, steps, np.append(penalty, on_starts), 3e-4, MAX_NOISE)
    if not mse < max(10, 2 * course.power):  # a spike may put the rows themselves that far off
        return replace(member, error=np.inf)
    model, starts = with_weights(member.model, point[:p]), point[p:].reshape(member.starts.shape)
    member = Member(model, member.form, course, starts, None, np.sqrt(mse))
    h = np.concatenate([path.reshape(-1, model.n_state) for path in paths(member)])
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(h.T)))
    noise = np.full(program.n_outputs, np.sqrt(mse) + 1e-9)
    estimator = Estimated(model, course.warmup, h.mean(0), (axes * np.abs(values) ** 0.5).T, noise)
    if judged:
        errors = problem.held_out_errors(point, (penalty + 1e-3) * min(mse, MAX_NOISE))
        mse = errors.mean() ** 2  # one odd stretch must not decide
    else:
        mse *= np.exp(12 * p / course.size)  # a rough allowance for fitting the noise
    if judged or course.factor > 1:  # most models of a slow plant drift off, so check them early
        mse += _cold_mse(estimator, course)
    error = np.sqrt(np.nan_to_num(mse, nan=np.inf)) + 1e-100  # errors are compared by ratio
    return replace(member, estimator=estimator, error=error)


def paths(member: Member) -> list[Array]:
    """Return the (runs, steps, state) that a trained member passes through, by run length."""
    assert member.course is not None and member.starts is not None
    program, series = trace(member.model).showing_state(), member.course.series
    runs = member.course.runs
    starts = np.split(member.starts, np.cumsum([len(rows) for rows in runs[:-1]], dtype=int))
    return [
        program.run(h, series.u, rows[:, 0], rows.shape[1])[0]
        for h, rows in zip(starts, runs, strict=True)
    ]


def standardised(member: Member) -> Member:
    """Whiten the states of a linear member."""
    assert member.starts is not None
    n, found = member.model.n_state, paths(member)
    h = np.concatenate([path.reshape(-1, n) for path in found])
    dh = np.concatenate([np.diff(path, axis=1).reshape(-1, n) for path in found])
    model, centre, forward = whitened(member.model, h, dh)
    return replace(member, model=model, starts=(member.starts - centre) @ forward)


def _moved(member: Member, course: Course) -> Member:
    """Carry a member to another course: rescale its rates, and estimate each run's first state."""
    model, n = member.model, member.model.n_state
    if member.course is not None and member.course.factor != course.factor:
        ratio = course.factor / member.course.factor  # the rows added in between are no evidence
        model = replace(model, rate=model.rate * ratio)
        member = replace(member, form=replace(member.form, strength=member.form.strength / ratio))
    prior = member.estimator or Estimated(model, 0, np.zeros(n), 10 * np.eye(n), np.full(1, 0.1))
    starts = []
    for rows in course.runs:
        early = replace(prior, stepper=model, warmup=min(rows.shape[1], 50))
        starts.append(early.fit(course.series, rows[:, 0] + early.warmup)[0])
    return replace(member, model=model, course=course, starts=np.concatenate(starts))


def _penalty(member: Member) -> Array:
    model, form = member.model, member.form
    penalty = np.ones(member.size)
    penalty[: model.weights[0].size] = 0.3
    projections = penalty[model.weights[0].size :][: model.weights[1].size]
    projections /= max(form.gain, 1) ** 2
    projections.reshape(model.weights[1].shape)[:, form.unseen(model.n_state)] = 1e8
    if isinstance(model.network, Terms):
        by_term = model.network.exponents.sum(axis=1) ** form.steepness
        penalty[-model.network.weights[0].size :] = np.tile(by_term, len(model.network.weights[0]))
    return form.strength * penalty


def _cold_mse(estimator: Estimated, course: Course) -> float:
    series, errors = course.series, []
    for rows in course.cold_runs:
        own = replace(estimator, warmup=min(estimator.warmup, series.age[rows[:, 0]].min()))
        run = trace(own).run(own.start(series, rows[:, 0]), series.u, rows[:, 0], rows.shape[1])[0]
        errors.append(np.sqrt(((run - series.y[rows]) ** 2).mean(axis=(1, 2))).mean())
    return float(np.mean(errors) ** 2)
