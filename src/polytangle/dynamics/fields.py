"""Find a sparse vector field whose flow passes through the samples, by defect correction.

Increments are regressed on terms integrated by the trapezoid rule, both averaged over a window so
that noise cancels. The rule's error is then taken out: each round regresses the defect that the
true integrator leaves. A defect is the gap between half a step forward and half a step back.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.integrate import DOP853

from polytangle.base import FAR, Array, Indices
from polytangle.dynamics.flow import Flow
from polytangle.dynamics.series import Series
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Terms
from polytangle.program.trace import trace
from polytangle.solvers.sparse import stepwise
from polytangle.spaces.bases import exponents

RK4 = np.vstack([np.diag([0.5, 0.5, 1], -1), np.array([1, 2, 2, 1]) / 6])
ORDER_8 = np.vstack([DOP853.A, DOP853.B])
INTEGRATORS = ((RK4, 1), (RK4, 2), (ORDER_8, 1), (ORDER_8, 2), (ORDER_8, 4), (ORDER_8, 8))
LIBRARY, MOST_TERMS, ROUNDS = 350, 60, 12


class Equation(NamedTuple):
    exponents: Indices
    weights: Array
    fitted: Array  # its integral over each window
    unexplained: Array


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
        rows = (ends[:, None] - np.arange(window)).ravel()
        bump = np.tile(np.hanning(window + 2)[1:-1], len(ends))
        shape = len(ends), len(self.before)
        self.average = sparse.csr_array((bump, rows, window * np.arange(len(ends) + 1)), shape)
        half = self.average @ sparse.diags_array(series.u[self.before, -1] / 2)
        self.integral = sparse.hstack([half, half], format="csr")

    def fit(self, order: int, parallel: Callable[..., list[Any]]) -> tuple[Flow, Array]:
        """Return a timed flow of at most this order, and the RMS defect of each state."""
        defect = self.states[self.before + 1] - self.states[self.before]
        none = np.zeros((1, self.x.shape[1]), np.int8)
        equations = [Equation(none, np.zeros(1), 0 * e, e) for e in (self.average @ defect).T]
        results: list[tuple[float, Flow, Array]] = []
        rung, left = 0, self.average @ defect
        for _ in range(ROUNDS):
            solve = partial(self._equation, order, equations, left)
            equations = parallel(solve, range(len(equations)))
            noise = np.sqrt(np.mean([e.unexplained**2 for e in equations]))
            allowed = (
                np.clip(1e-9, noise / 1000, noise / 10) + 1e-14
            )  # errors add up; noise cancels
            while rung + 1 < len(INTEGRATORS) and self._error(equations, rung) > allowed:
                rung += 1
            flow = self._flow(equations, rung)
            left = self.average @ (defect := self._defect(flow, self.before))
            results.append((float(np.sqrt((left**2).mean())), flow, defect.std(axis=0)))
            if len(results) > 2 and not results[-1][0] < 0.8 * results[-2][0]:
                break
        least = min(size for size, _, _ in results)
        return [(flow, noise) for size, flow, noise in results if not size > 1.2 * least][-1]

    def _equation(self, order: int, equations: list[Equation], left: Array, k: int) -> Equation:
        """Choose the terms of state k from the monomials of the variables that it depends on."""
        old, n = equations[k], self.x.shape[1]
        if k + self.n_outputs < len(equations):  # its derivative is another state
            chosen, own = np.array([k + self.n_outputs]), np.ones((1, 1), int)
        else:
            chosen = self._variables(old, order)
            own = exponents(len(chosen), order)
        library = self.integral @ Terms(own, (), "monomial").features(self.x[:, chosen])
        target = old.fitted + left[:, k]
        kept, weights = stepwise(library, target, MOST_TERMS, max(30 / len(target), 0.01))
        spread = np.zeros((len(kept), n), np.int8)
        spread[:, chosen] = own[kept]
        fitted = library[:, kept] @ weights
        return Equation(spread, weights, fitted, target - fitted)

    def _variables(self, old: Equation, order: int) -> Indices:
        """The variables in use, then those that with one of them best explain what is left."""
        n = self.x.shape[1]
        room = max(
            size for size in range(1, 13) if size == 1 or comb(size + order, order) <= LIBRARY
        )
        if n <= room:
            return np.arange(n)
        z = (self.x - self.x.mean(axis=0)) / (self.x.std(axis=0) + 1e-100)
        used = np.abs(old.weights) @ old.exponents
        partners = np.column_stack([np.ones(len(z)), z[:, used > 0]])
        scores = np.abs(z.T @ (partners * (old.unexplained @ self.integral)[:, None])).max(axis=1)
        scores[np.argsort(-used)[: min(np.count_nonzero(used), room - 2)]] = np.inf
        return np.sort(np.argsort(-scores)[:room])

    def _flow(self, equations: list[Equation], rung: int) -> Flow:
        field = Sparse(
            np.vstack([e.exponents for e in equations]), tuple(len(e.weights) for e in equations),
            widened(self.x), (np.concatenate([e.weights for e in equations]),),
        )  # fmt: skip
        walls = np.outer([-FAR, FAR], np.ones(len(equations)))
        return Flow(field, self.origin, walls, self.n_outputs, *INTEGRATORS[rung], timed=True)

    def _error(self, equations: list[Equation], rung: int) -> float:
        """Estimate an integrator's error in a step, from a few steps of the next one."""
        rows = self.before[:: len(self.before) // 30 + 1]
        coarse, fine = (
            trace(self._flow(equations, k)).run(self.states[rows], self.series.u, rows, 1)[1]
            for k in (rung, rung + 1)
        )
        return float(np.sqrt(((coarse - fine) ** 2).mean()))

    def _defect(self, flow: Flow, rows: Indices) -> Array:
        program, ends = trace(replace(flow, substeps=-(-flow.substeps // 2))), []
        for k, length in enumerate((0.5, -0.5)):
            u = self.series.u * np.append(np.ones(flow.n_inputs - 1), length)
            ends.append(program.run(self.states[rows + k], u, rows, 1)[1])
        return (ends[1] - ends[0]).clip(-10, 10)


def widened(x: Array) -> Array:
    """The lowest and highest value of each column, moved out by half of its range."""
    low, high = x.min(axis=0), x.max(axis=0)
    return np.stack([1.5 * low - high / 2, 1.5 * high - low / 2])
