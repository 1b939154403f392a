"""Find a sparse vector field whose flow passes through the samples, by defect correction.

Increments are regressed on terms integrated by the trapezoid rule, both averaged over a window so
that noise cancels. The rule's error is then taken out: each round regresses the defect that the
true integrator leaves. A defect is the gap between half a step forward and half a step back.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polytangle.base import Array, Indices, no_bounds
from polytangle.constants import DEFECT_ROUNDS, FIELD_LIBRARY, FIELD_TERMS, MULTIPLES
from polytangle.data.series import Series
from polytangle.identification.laws.shooting import EXPLICIT
from polytangle.identification.laws.trajectories import window_sums
from polytangle.models.ode import Ode
from polytangle.networks.network import Network
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace
from polytangle.solvers.selection import TermGrower, union
from polytangle.solvers.sparse import stepwise
from polytangle.spaces.bases import exponents

Parallel = Callable[[Callable[[int], "Equation"], Iterable[int]], list["Equation"]]  # like `map`
Fitter = Callable[[Array, Array], Network]


class Equation(NamedTuple):
    exponents: Indices
    weights: Array
    fitted: Array  # its integral over each window
    unexplained: Array
    patch: Network | None = None  # added to the terms


class Field(NamedTuple):
    equations: list[Equation]
    integrator: int  # of `EXPLICIT`
    flow: Ode  # it is timed
    midpoints: Array  # the state halfway through each step
    defect: Array


class FieldFit:
    """The series' y is the whole state, and its last input is the time to the next row."""

    def __init__(self, series: Series, origin: Array, n_outputs: int, window: int) -> None:
        self.series, self.origin, self.n_outputs = series, origin, n_outputs
        y_origin, u_origin = np.split(origin, [n_outputs])
        self.states = series.y - np.pad(y_origin, (0, series.y.shape[1] - n_outputs))
        self.before = np.flatnonzero(series.age > 0) - 1
        held = series.u[self.before, :-1] - u_origin
        self.x = np.vstack([np.hstack([self.states[self.before + k], held]) for k in (0, 1)])
        age = series.age[self.before]
        window = min(window, int(np.median(age)) + 1)
        ends = np.flatnonzero(age >= window - 1)[:: max(window // 4, 1)]
        rows, bump = ends[:, None] - np.arange(window), np.hanning(window + 2)[1:-1]
        self.average = window_sums(rows, bump, len(self.before))
        half = self.average @ sparse.diags_array(series.u[self.before, -1] / 2)
        self.integral = sparse.hstack([half, half], format="csr")

    def sparse(self, order: int, parallel: Parallel) -> Field:
        """Find a field of at most this order."""
        steps = self.states[self.before + 1] - self.states[self.before]
        none = np.zeros((1, self.x.shape[1]), np.int8)
        equations = [Equation(none, np.zeros(1), 0 * e, e) for e in (self.average @ steps).T]
        start = Field(equations, 0, self._flow(equations, 0), steps, steps)
        return self._corrected(start, partial(self._equation, order), parallel, DEFECT_ROUNDS)

    def patched(self, field: Field, outputs: Indices, fit: Fitter, parallel: Parallel) -> Field:
        """Give some outputs a network of their own, which `fit` fits to rates at midpoints."""

        def solve(now: Field, k: int) -> Equation:
            if k not in outputs:
                return self._equation(field.flow.field.order, now, k)  # type: ignore[attr-defined]
            x = np.hstack([now.midpoints, self.x[: len(self.before), len(now.equations) :]])
            rate = now.flow.field(x)[:, k] + now.defect[:, k] / self.series.u[self.before, -1]
            patch, old = fit(x, rate[:, None]), now.equations[k]
            left = self.average @ (rate - patch(x)[:, 0])
            return Equation(0 * old.exponents[:1], np.zeros(1), 0 * left, left, patch)

        return self._corrected(field, solve, parallel, 4)

    def _corrected(
        self, field: Field, solve: Callable[[Field, int], Equation], parallel: Parallel, rounds: int
    ) -> Field:
        """Solve for each equation again and again, while the defects shrink."""
        fields, sizes = [], []
        for _ in range(rounds):
            equations, integrator = (
                parallel(partial(solve, field), range(field.flow.n_state)),
                field.integrator,
            )
            noise = np.sqrt(np.mean([e.unexplained**2 for e in equations]))
            allowed = np.clip(1e-9, noise / 1000, noise / 10) + 1e-14  # errors add; noise cancels
            bursts = np.argsort(-np.abs(field.defect).sum(axis=1))[: 4 if noise < 1e-2 else 0]
            while (
                integrator + 1 < len(EXPLICIT)
                and self._error(equations, integrator, bursts) > allowed
            ):
                integrator += 1
            flow = self._flow(equations, integrator)
            fields.append(field := Field(equations, integrator, flow, *self._defect(flow)))
            squares = (self.average @ field.defect) ** 2 + 1e-300
            sizes.append(np.sqrt([squares.mean(), np.exp(np.log(squares).mean())]))
            if len(sizes) > 2 and not (sizes[-1] < 0.8 * sizes[-2]).any():
                break
        overall = np.array(sizes)[:, 0]
        return fields[np.flatnonzero(~(overall > 1.2 * overall.min()))[-1]]

    def _equation(self, order: int, field: Field, k: int) -> Equation:
        """Choose the terms of state k anew. Among many variables, go on from its present ones."""
        old, n = field.equations[k], self.x.shape[1]
        room = max(
            size for size in range(1, 13) if size == 1 or comb(size + order, order) <= FIELD_LIBRARY
        )
        terms: Indices
        if k + self.n_outputs < len(field.equations):  # its derivative is another state
            terms, given = np.eye(1, n, k + self.n_outputs, np.int8), 0
        elif n <= room:
            terms, given = exponents(n, order), 0
        else:
            terms, given = self._offer(old, order, room), len(old.exponents)
        seen = np.flatnonzero(terms.any(axis=0))
        library = self.integral @ Terms(terms[:, seen], (), "monomial").features(self.x[:, seen])
        target = old.fitted + self.average @ field.defect[:, k]
        share = max(30 / len(target), 0.01)
        trust, most = self._trust(field.defect), FIELD_TERMS + (n if n > room else 0)
        kept, weights = stepwise(library * trust[:, None], target * trust, most, share, given)
        fitted = library[:, kept] @ weights
        return Equation(terms[kept], weights, fitted, target - fitted)

    def _trust(self, defect: Array) -> Array:
        """Windows with a burst too fast for the samples count less, until the field explains it."""
        size = self.average @ np.abs(defect).mean(axis=1)
        return 1 / np.maximum(size / (2 * np.median(size) + 1e-300), 1)

    def _offer(self, old: Equation, order: int, room: int) -> Indices:
        """The old terms, and what grows from the variables that they use most."""
        used, eye = np.abs(old.weights) @ old.exponents, np.eye(self.x.shape[1], dtype=np.int8)
        leading = np.argsort(-used)[: min(np.count_nonzero(used), room - 2)]
        parents, residual = np.vstack([0 * eye[:1], eye[leading]]), old.unexplained @ self.integral
        new = self._grower.multiples(parents, residual, order, MULTIPLES, room)
        return union(old.exponents, new)

    @cached_property
    def _grower(self) -> TermGrower:
        return TermGrower((self.x - self.x.mean(axis=0)) / (self.x.std(axis=0) + 1e-100))

    def _flow(self, equations: list[Equation], integrator: int) -> Ode:
        patches = {k: e.patch for k, e in enumerate(equations) if e.patch}
        field = Sparse(
            exponents=np.vstack([e.exponents for e in equations]),
            counts=tuple(len(e.weights) for e in equations),
            box=widened(self.x),
            weights=(np.concatenate([e.weights for e in equations]),),
            patched=tuple(patches),
            patches=tuple(patches.values()),
        )
        bounds, method = no_bounds(len(equations)), EXPLICIT[integrator]
        return Ode(field, self.origin, bounds, self.n_outputs, timed=True, **vars(method))

    def _error(self, equations: list[Equation], integrator: int, bursts: Indices) -> float:
        """Estimate an integrator's RMS error from the next one's, at usual steps and `bursts`."""
        usual = self.before[:: len(self.before) // 30 + 1]
        rows = np.append(usual, self.before[bursts])
        coarse, fine = (
            trace(self._flow(equations, k)).run(self.states[rows], self.series.u, rows, 1)[1]
            for k in (integrator, integrator + 1)
        )
        common, rare = np.split(((coarse - fine) ** 2).mean(axis=1), [len(usual)])
        return float(np.sqrt(common.mean() + rare.sum() / len(self.before)))

    def _defect(self, flow: Ode) -> tuple[Array, Array]:
        """Return the midpoints and the defects."""
        program, rows, ends = trace(replace(flow, substeps=-(-flow.substeps // 2))), self.before, []
        for k, length in enumerate((0.5, -0.5)):
            u = self.series.u * np.append(np.ones(flow.n_inputs - 1), length)
            ends.append(program.run(self.states[rows + k], u, rows, 1)[1])
        midpoints = ((ends[0] + ends[1]) / 2).clip(*widened(self.states))
        return midpoints, (ends[1] - ends[0]).clip(-10, 10)


def widened(x: Array) -> Array:
    """The lowest and highest value of each column, moved out by half of its range."""
    low, high = x.min(axis=0), x.max(axis=0)
    return np.stack([1.5 * low - high / 2, 1.5 * high - low / 2])
