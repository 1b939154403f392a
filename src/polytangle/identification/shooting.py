"""Train one state-space model on free runs, each from a fitted state: multiple shooting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.sampling import cut
from polytangle.data.series import Series
from polytangle.identification.protocol import TrainingSet
from polytangle.identification.stability import Stabilised
from polytangle.identification.subspace import whitened
from polytangle.models.starting import Estimated
from polytangle.models.state_space import Recurrent, StateSpace
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.solvers.gauss_newton import Residuals, minimise
from polytangle.solvers.prefilter import Prefilter
from polytangle.solvers.run_error import RunError

MAX_NOISE = 0.01  # the prior is not weighed against larger errors, unless they are a disturbance
LEAK = 0.7  # the prior expects each state to decay at this share of its rate
LENGTH = 2048  # of a plant's segments


class Layout(NamedTuple):
    """How a series is cut into segments."""

    rows: int  # about how many are kept
    delays: tuple[int, ...] = ()  # of the inputs
    factor: int = 1  # how many measured rows each row stands for
    length: int = LENGTH


@dataclass(frozen=True, eq=False)
class Segments:
    """The runs that a model is trained on."""

    series: Series
    weights: Array
    runs: tuple[Indices, ...]  # each (runs, steps): rows of the series
    factor: int
    prefilter: Prefilter | None
    bounded: bool  # see `Problem.bounded`

    @classmethod
    def of(cls, training: TrainingSet, layout: Layout) -> Self:
        series = training.problem.series
        weights = training.weights[series.age % layout.factor == 0]
        series = (series.delayed(layout.delays) if layout.delays else series).decimated(
            layout.factor
        )
        return cls(
            series,
            weights,
            cut(series, layout.length, layout.rows, weights.any(axis=1)),
            layout.factor,
            training.prefilter and training.prefilter.decimated(layout.factor),
            training.problem.bounded,
        )

    @cached_property
    def rows(self) -> Indices:
        return np.concatenate([rows.ravel() for rows in self.runs])

    @property
    def length(self) -> int:
        """The steps of the longest run."""
        return max(rows.shape[1] for rows in self.runs)

    @cached_property
    def first_rows(self) -> Indices:
        """Where each run starts, in measured rows."""
        return np.concatenate([rows[:, 0] for rows in self.runs]) * self.factor


@dataclass(frozen=True)
class Form:
    """The size of a model's polynomial, and the prior on its weights."""

    projections: int = 0
    order: int = 1
    interactions: int = 1  # the most projections in one term
    where: str = "both"  # the polynomial acts on the "state", the "output" or "both"
    strength: float = 0.0
    steepness: int = 2  # a term's prior precision grows as its degree to this power
    sees: str = "both"  # or only the "input", or the "state", at first perhaps just its "velocity"
    gain: float = 1.0  # of the projections: above 1, F acts as a switch; below, it is straight

    def unseen(self, n_state: int) -> slice:
        """The entries of [h, u, 1] that the projections leave out."""
        return {"both": slice(0), "input": slice(n_state)}.get(self.sees, slice(n_state, -1))


@dataclass(frozen=True, eq=False)
class Iterate:
    """A model in training, with the first state of each segment."""

    model: StateSpace | Recurrent
    form: Form = Form()
    factor: int = 1  # measured rows to each of its steps
    first_rows: Indices | None = None  # of the segments that `starts` belong to
    starts: Array | None = None
    moments: tuple[Array, Array] | None = None  # the states' mean, and a root of their covariance
    noise: Array | None = None  # the RMS error of each output, on the segments
    roughness: Array | float = 1.0  # the share of that error which changes from row to row
    converged: bool = False

    @property
    def size(self) -> int:
        return len(weights_of(self.model))

    @property
    def error(self) -> float:
        """The geometric mean of the outputs' errors."""
        return np.inf if self.noise is None else float(np.exp(np.log(self.noise).mean()))

    def at_rate(self, factor: int) -> Self:
        """Rescale the model to take one step for every `factor` measured rows."""
        if factor == self.factor or not isinstance(self.model, StateSpace):
            return self
        ratio = factor / self.factor  # the rows added in between are no evidence
        form = replace(self.form, strength=self.form.strength / ratio)
        model = replace(self.model, rate=self.model.rate * ratio)
        return replace(self, model=model, form=form, factor=factor, first_rows=None)

    def started(self, warmup: int) -> Estimated:
        """Return the model with the means to find its state from `warmup` rows."""
        n = self.model.n_state
        mean, root = self.moments or (np.zeros(n), 10 * np.eye(n))
        # Within a warm-up, a fitted state takes up much of an error that changes slowly.
        noise = np.full(1, 0.1) if self.noise is None else self.noise * np.sqrt(self.roughness)
        return Estimated(self.model, warmup, mean, root, noise)


@np.errstate(all="ignore")
def train(iterate: Iterate, segments: Segments, steps: int) -> Iterate | None:
    """Lower the free-run error, with each output weighed by its own. Return None if it diverges."""
    iterate, series = _placed(iterate.at_rate(segments.factor), segments), segments.series
    assert iterate.starts is not None
    balance = 1.0 if iterate.noise is None else iterate.error / iterate.noise
    cells = [segments.weights[rows] * balance for rows in segments.runs]
    counted = (segments.weights[segments.rows] > 0).mean(axis=0) + 1e-100
    runs = RunError(
        trace(iterate.model),
        [(series.u[rows], series.y[rows]) for rows in segments.runs],
        weights=[weights / np.sqrt(counted.mean()) for weights in cells],
    )
    on_starts = np.full(iterate.starts.size, iterate.form.strength / len(iterate.starts))
    penalty = np.append(_penalty(iterate), on_starts) / counted.mean()
    start, p = np.append(runs.program.weights, iterate.starts), runs.program.n_weights
    centre = np.zeros_like(start)
    if isinstance(iterate.model, StateSpace):
        linear = iterate.model.weights[0]
        leak = -LEAK * np.eye(iterate.model.n_state, linear.shape[1]).ravel()
        centre[: len(leak)] = leak
    objective: Residuals = replace(runs, prefilter=segments.prefilter)
    if segments.bounded and isinstance(iterate.model, StateSpace):
        # A mode that grows e-fold within a run costs as much as all the errors.
        weight = np.sqrt(runs.size) * min(iterate.error, 1) * segments.length
        objective = Stabilised(objective, iterate.model, weight)
    most = 1.0 if segments.prefilter else MAX_NOISE
    point, _, taken = minimise(objective, start, steps, penalty, 3e-4, most, centre=centre)
    if segments.prefilter and len(constants := _constants(iterate.model)):
        point[constants] -= runs.means(point)  # the filter hides the level; the mean sets it
    errors = runs(point).reshape(-1, len(counted))
    squares = (errors**2).mean(axis=0) * counted.mean() / counted
    changes = np.diff(errors, axis=0)[(errors[1:] * errors[:-1] != 0).any(axis=1)]
    roughness = np.sqrt((changes**2).sum(axis=0) / ((2 * errors**2).sum(axis=0) + 1e-300))
    noise = np.sqrt(squares) / balance
    power = np.mean((series.y * segments.weights)[segments.rows] ** 2)
    if not np.mean(noise**2) < max(10, 2 * power):  # a spike may put the rows themselves far off
        return None
    model, starts = with_weights(iterate.model, point[:p]), point[p:].reshape(iterate.starts.shape)
    noise = np.maximum(noise, 1e-4 * noise.max() + 1e-9)
    iterate = replace(
        iterate,
        model=model,
        starts=starts,
        noise=noise,
        roughness=roughness.clip(1e-3, 1),
        converged=taken < steps,
    )
    h = np.concatenate([path.reshape(-1, model.n_state) for path in paths(iterate, segments)])
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(h.T)))
    return replace(iterate, moments=(h.mean(axis=0), (axes * np.abs(values) ** 0.5).T))


def paths(iterate: Iterate, segments: Segments) -> list[Array]:
    """Return the (runs, steps, state) that a trained model passes through, by run length."""
    assert iterate.starts is not None
    program, runs = trace(iterate.model).showing_state(), segments.runs
    starts = np.split(iterate.starts, np.cumsum([len(rows) for rows in runs[:-1]], dtype=int))
    return [
        program.run(h, segments.series.u, rows[:, 0], rows.shape[1])[0]
        for h, rows in zip(starts, runs, strict=True)
    ]


def standardised(iterate: Iterate, segments: Segments) -> Iterate:
    """Whiten the states of a trained linear model."""
    assert iterate.starts is not None and isinstance(iterate.model, StateSpace)
    n, found = iterate.model.n_state, paths(iterate, segments)
    h = np.concatenate([path.reshape(-1, n) for path in found])
    dh = np.concatenate([np.diff(path, axis=1).reshape(-1, n) for path in found])
    model, centre, forward = whitened(iterate.model, h, dh)
    starts = (iterate.starts - centre) @ forward
    return replace(iterate, model=model, starts=starts, moments=(np.zeros(n), np.eye(n)))


def _placed(iterate: Iterate, segments: Segments) -> Iterate:
    """Estimate the first state of each segment, unless the model has them."""
    if iterate.first_rows is not None and np.array_equal(iterate.first_rows, segments.first_rows):
        return iterate
    starts = []
    for rows in segments.runs:
        early = iterate.started(min(rows.shape[1], 50))
        starts.append(early.fit(segments.series, rows[:, 0] + early.warmup)[0])
    return replace(iterate, first_rows=segments.first_rows, starts=np.concatenate(starts))


def _constants(model: StateSpace | Recurrent) -> Indices:
    """Where the constant of each output lies among the weights, if it has one."""
    first = model.weights[0]
    if isinstance(model, StateSpace):
        return np.arange(first.size).reshape(first.shape)[model.n_state :, -1]
    readout = model.weights[1] if model.weights[1:] else np.empty((0, 1))
    return first.size + np.arange(readout.size).reshape(readout.shape)[:, -1]


def _penalty(iterate: Iterate) -> Array:
    model, form = iterate.model, iterate.form
    penalty = np.ones(iterate.size)
    penalty[: model.weights[0].size] = 0.3
    projections = penalty[model.weights[0].size :][: model.weights[1].size]
    projections /= max(form.gain, 1) ** 2
    projections.reshape(model.weights[1].shape)[:, form.unseen(model.n_state)] = 1e8
    if isinstance(model.network, Terms):
        by_term = model.network.exponents.sum(axis=1) ** form.steepness
        penalty[-model.network.weights[0].size :] = np.tile(by_term, len(model.network.weights[0]))
    return form.strength * penalty
