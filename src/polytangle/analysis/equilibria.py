"""Where a model comes to rest under a steady input, and where else it could."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from polytangle.analysis.control import Jacobians, differentiated
from polytangle.analysis.realisation import observed, spectral_radius
from polytangle.analysis.running import state_after
from polytangle.analysis.timing import training_end
from polytangle.base import Array, InputError
from polytangle.data.series import Series
from polytangle.models.equilibria import DIVERGED, as_function, newton
from polytangle.models.fitted import Fitted
from polytangle.models.saved import Saved
from polytangle.models.summary import listed
from polytangle.program.program import Program

# Distances between outputs are in deviations of the training data.
STRETCH, STRETCHES = 500, 40  # a run goes on for up to this many stretches of this many steps
RUN_WORK = 2e8  # or until its steps times the numbers in a step reach this
AT_REST = 1e-4  # the most that the outputs may move in the last stretch
GUESSES = 7  # levels across the range of the outputs, from which others are sought
DISTINCT = 0.1  # equilibria that are closer than this count as one


@dataclass(frozen=True, eq=False)
class Point:
    """A state under a steady input, with the step's derivatives there."""

    state: Array
    u: Array
    following: Array  # the next state
    y: Array
    jacobians: Jacobians

    @classmethod
    def of(cls, program: Program, state: Array, u: Array) -> Self:
        return cls(state, u, *differentiated(program, state, u))

    @property
    def steady(self) -> bool:
        return np.allclose(self.following[self.observed], self.state[self.observed], 1e-9, 1e-9)

    @cached_property
    def observed(self) -> np.ndarray:
        return observed(self.jacobians.A, self.jacobians.C)

    @cached_property
    def stable(self) -> bool:
        """Whether every mode that the outputs can show dies out."""
        return spectral_radius(self.jacobians.A[np.ix_(self.observed, self.observed)]) < 1 - 1e-9


def brief(values: Array) -> str:
    text = listed([f"{x:.4g}" for x in values])
    return text if len(values) == 1 else f"[{text}]"


def solved(program: Program, state: Array, u: Array, free: np.ndarray) -> Point | None:
    """Seek an equilibrium by Newton's method on the `free` states. The others must not show."""
    [x], [steady] = newton(as_function(program), np.append(state, u)[None], np.flatnonzero(free))
    point = Point.of(program, x[: len(state)], u)
    return point if steady and free[point.observed].all() else None


def steady_states(fitted: Fitted, levels: Array, u: Array) -> Array:
    """Return the states that follow rows in which u and each of `levels` were held steady."""
    rows = fitted.model.warmup + 1
    steady = Series.of(levels.repeat(rows, axis=0), np.tile(u, (len(levels) * rows, 1)))
    return fitted.model.start(steady, rows * np.arange(1, len(levels) + 1) - 1)


def usual_start(saved: Saved) -> Array:
    """Return the state that forecasts start from, or without one, that of the mean level."""
    fitted, model = saved.fitted, saved.fitted.model
    if saved.outputs.long or len(saved.ending) < model.warmup:
        return steady_states(fitted, model.y_scaling.mean[None], model.u_scaling.mean)[0]
    return state_after(saved, training_end(saved))


@dataclass(frozen=True, eq=False)
class Equilibria:
    """Those of one steady input."""

    fitted: Fitted
    start: Array  # the state from which the model runs
    u: Array
    integrates: bool = False  # whether a steady ramp may stand in for one

    @classmethod
    def of(cls, saved: Saved, u: Array) -> Self:
        integrates = bool(getattr(saved.settings, "integrator", False))
        return cls(saved.fitted, usual_start(saved), u, integrates)

    @cached_property
    def chosen(self) -> Point | None:
        """The one that the model reaches. If only a clamp holds it, or none, a true one nearby."""
        if self.reached and not self.clamped(self.reached):
            return self.reached
        true = [point for point in self.found if not self.clamped(point)]
        true = [point for point in true if not self.reached or self._in_range(point)]
        middle = self.fitted.model.y_scaling.mean
        return min(true, key=lambda point: self._distance(point.y, middle), default=self.reached)

    @cached_property
    def reached(self) -> Point | None:
        return self._run(self.start)[1]

    @cached_property
    def found(self) -> list[Point]:
        """The distinct equilibria that runs and Newton's method find from across the range."""
        found = [self.reached] if self.reached else []
        for point in self._candidates():
            if point and all(self._distance(point.y, other.y) > DISTINCT for other in found):
                found.append(point)
        return found

    @property
    def others(self) -> list[Point]:
        """Those in the range of the training data, and the one reached, besides the chosen."""
        seen = [point for point in self.found if point is self.reached or self._in_range(point)]
        return sorted((point for point in seen if point is not self.chosen), key=lambda x: x.y[0])

    @property
    def note(self) -> str:
        """What the caller should know of the chosen one, if anything."""
        model = f"At u={brief(self.u)} the model" if len(self.u) else "The model"
        if self.chosen is None:
            return f"{model} does not settle, and has no equilibrium near its data."
        if self.chosen is not self.reached:
            how = (
                f"runs into a clamp at y={brief(self.reached.y)}"
                if self.reached
                else "does not settle"
            )
            kind = "a stable" if self.chosen.stable else "an unstable"
            y = brief(self.chosen.y)
            return f"{model} {how}. It has {kind} equilibrium at y={y}, which is used."
        if self.integrates and not self.chosen.steady:
            return f"{model} integrates. Its steady ramp at y={brief(self.chosen.y)} is used."
        if found := self.fitted.excursion(self.chosen.y[None], self.u[None]):
            return f"{model} settles outside the range seen in training: {found[1]}."
        return f"{model} settles where a clamp acts." if self.clamped(self.chosen) else ""

    def required(self, remedy: str) -> Point:
        if self.chosen is None:
            raise InputError(f"{self.note} {remedy}")
        return self.chosen

    def clamped(self, point: Point) -> bool:
        u = np.tile(self.u, (2, 1))  # a bound on the state shows in the second row
        return self.fitted.run(point.state, u)[1] is not None

    def _candidates(self) -> Iterator[Point | None]:
        fitted = self.fitted
        low, high = fitted.support.range[:, : fitted.program.n_outputs]
        shares = np.linspace(0, 1, GUESSES)[:, None].repeat(len(low), axis=1)
        shares[:, 1:] = np.random.default_rng(0).permuted(shares[:, 1:], axis=0)
        guesses = steady_states(fitted, low + shares * (high - low), self.u)
        ends, rests = zip(*map(self._run, guesses), strict=True)
        yield from rests
        restless = [end for end, rest in zip(ends, rests, strict=True) if not rest]
        for state in (*guesses, *restless):
            yield solved(fitted.program, state, self.u, np.abs(state) < DIVERGED)

    def _run(self, state: Array) -> tuple[Array, Point | None]:
        """Return the last state of a long run, and its equilibrium if the outputs came to rest."""
        program, u = self.fitted.program, np.tile(self.u, (STRETCH, 1))
        for _ in range(int(np.clip(RUN_WORK / STRETCH / len(program.memory), 4, STRETCHES))):
            before, (y, state) = state, program.run_from(state, u)
            if np.allclose(state, before, rtol=1e-9, atol=1e-9):
                break
        point = None
        if self._distance(y.min(axis=0), y.max(axis=0)) < AT_REST:
            point = solved(program, state, self.u, Point.of(program, state, self.u).observed)
        return state, point or (self._ramp(state) if self.integrates else None)

    def _ramp(self, state: Array) -> Point | None:
        """If only its integrators keep the model from resting, put them back where they began."""
        program = self.fitted.program
        A = Point.of(program, state, self.u).jacobians.A
        if not np.isfinite(A).all():
            return None
        _, values, axes = np.linalg.svd(A - np.eye(len(A)))
        free = axes[values < 1e-9]
        point = Point.of(program, state - (state - self.start) @ free.T @ free, self.u)
        move = point.following - point.state
        return point if len(free) and np.allclose(move @ free.T @ free, move, 0, AT_REST) else None

    def _distance(self, y: Array, other: Array) -> float:
        return float(np.abs((y - other) / self.fitted.model.y_scaling.deviation).max())

    def _in_range(self, point: Point) -> bool:
        return not self.fitted.excursion(point.y[None], self.fitted.model.u_scaling.mean[None])
