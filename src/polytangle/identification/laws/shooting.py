"""Fit a law's coefficients to trajectories by multiple shooting, with exact sensitivities."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.integrate import DOP853

from polytangle.base import Array, Indices, Mask
from polytangle.data.sampling import segments
from polytangle.identification.laws.library import Library
from polytangle.identification.laws.likelihood import Likelihood
from polytangle.identification.laws.trajectories import Trajectories, Work
from polytangle.models.integrators import Integrator
from polytangle.networks.network import Network
from polytangle.program.program import Program
from polytangle.program.trace import trace
from polytangle.solvers.gauss_newton import Gram, Linearised, minimise

RK4 = np.vstack([np.diag([0.5, 0.5, 1], -1), np.array([1, 2, 2, 1]) / 6])
ORDER_8 = np.vstack([DOP853.A, DOP853.B])
EXPLICIT = (
    *(Integrator(RK4, substeps) for substeps in (1, 2)),
    *(Integrator(ORDER_8, substeps) for substeps in (1, 2, 4, 8)),
)
INTEGRATORS = (*EXPLICIT[:-1], Integrator(np.empty((0, 0)), 1, implicit=5))  # the cheapest first
STEPS = 2, 12  # of Gauss-Newton for each fit: when the work is spent, and at most


@dataclass(frozen=True, eq=False)
class Step:
    """From one row to the next. It takes the gap, and the inputs as polynomials across it."""

    field: Network
    integrator: Integrator
    n_state: int
    powers: int

    @property
    def n_inputs(self) -> int:
        return 1 + self.powers * (self.field.n_variables - self.n_state)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        polynomials = u[:, 1:].reshape(len(u), self.powers, (u.shape[1] - 1) // self.powers)

        def derivative(point: Array, fraction: float) -> Array:
            inputs = polynomials[:, 0]
            if self.powers > 1:
                inputs = (fraction ** np.arange(self.powers)[None] @ polynomials)[:, 0]
            return self.field(np.concatenate([point, inputs], axis=1))

        return self.integrator.advance(derivative, state, u[:, :1]), state


class Fit(NamedTuple):
    """A law, and its runs through the data."""

    shooting: "Shooting"
    weights: Array  # the formulas' constants, then the (states, terms) coefficients
    active: Mask  # (states, terms): which coefficients are fitted
    states: Array  # (rows, states): the runs
    likelihood: Likelihood

    @property
    def library(self) -> Library:
        return self.shooting.library

    @property
    def constants(self) -> Array:
        return self.weights[: -self.active.size]

    @property
    def coefficients(self) -> Array:
        return self.weights[-self.active.size :].reshape(self.active.shape)

    @property
    def free(self) -> Mask:
        return self.library.free(self.active)

    @property
    def parameters(self) -> int:
        return int(self.free.sum()) + len(self.shooting.rows) * len(self.active)

    def restricted(self) -> "Fit":
        """Return the same fit, with a library of only the terms that it uses."""
        library, kept = self.library.restricted(self.active)
        constants = self.constants[self.free[: len(self.constants)]]
        return self._replace(
            shooting=replace(self.shooting, library=library, programs={}),
            weights=np.append(constants, self.coefficients[:, kept]),
            active=self.active[:, kept],
        )

    @property
    def explains(self) -> bool:
        """Whether it leaves only noise. Any law would, over segments that are short enough."""
        data = self.shooting.data
        telling = min(max(16, 4 * data.timescale), data.longest)
        return self.likelihood.white and self.shooting.length >= telling

    @property
    def cost(self) -> float:
        """The Bayesian information criterion's penalty, and the prior of the terms."""
        prior = self.library.costs[self.active].sum() + self.library.cost_of_features(self.active)
        return float(self.parameters * np.log(self.likelihood.cells) + prior)

    def lead(self, other: "Fit") -> float:
        """By how much the criterion prefers this to a fit of the same cells."""
        independent = max(self.likelihood.independent, other.likelihood.independent)
        gain = other.likelihood.deviance - self.likelihood.deviance
        return independent * gain + other.cost - self.cost


@dataclass(frozen=True, eq=False)
class Shooting:
    """Runs over segments of the records, each from a starting state that is fitted too."""

    data: Trajectories
    library: Library
    smooth: tuple[bool, ...]  # whether each input moves between rows, or is held
    length: int  # the most rows in a segment
    floor: float  # errors below this share of an output's size are all alike
    work: Work
    integrator: int = 0  # of `INTEGRATORS`
    programs: dict[tuple[int, bool], Program] = field(default_factory=dict)  # shared by copies

    @cached_property
    def rows(self) -> Indices:
        """(segments, steps): the rows of each segment, padded with -1."""
        parts = segments(self.data.records, self.length)
        rows = np.full((len(parts), max(map(len, parts))), -1)
        for own, part in zip(rows, parts, strict=True):
            own[: len(part)] = part
        return rows

    @cached_property
    def _row_inputs(self) -> Array:
        polynomials = self.data.input_polynomials(self.smooth)
        return np.column_stack([self.data.gaps, polynomials.reshape(len(polynomials), -1)])

    @cached_property
    def inputs(self) -> Array:
        """(segments, steps, inputs of `Step`). After a segment's last row, time stands still."""
        inputs = self._row_inputs[self.rows]
        inputs[np.pad(self.rows[:, 1:] < 0, ((0, 0), (0, 1)), constant_values=True), 0] = 0
        return inputs

    @property
    def method(self) -> Integrator:
        return INTEGRATORS[self.integrator]

    @property
    def program(self) -> Program:
        if (key := (self.integrator, any(self.smooth))) not in self.programs:
            library, powers = self.library, 4 if any(self.smooth) else 1
            vector_field = library.field(np.append(library.constants, library.known))
            self.programs[key] = trace(Step(vector_field, self.method, len(library.known), powers))
            self.work.microseconds -= 1500 + 2 * len(self.programs[key].code)
        return self.programs[key]

    def run(self, weights: Array, starts: Array) -> Array:
        """Return the (rows, states) runs from the segments' starting states."""
        count, steps = self.rows.shape
        program, first = self.program.with_weights(weights), steps * np.arange(count)
        self.work.microseconds -= 200 + 8e-4 * self.rows.size * len(program.memory)
        return program.run(starts, self.inputs, first, steps)[0][self.rows >= 0]

    def jacobian(self, weights: Array, starts: Array, cell_weights: Array) -> Array:
        """Return (segments, cells, weights + states): the weighted residuals' sensitivities."""
        self.work.microseconds -= self._jacobian_work
        blocks = self.program.with_weights(weights).sensitivities(starts, self.inputs)
        jacobian = np.concatenate([dy[:, :, : self.data.n_outputs] for *_, dy in blocks], axis=1)
        jacobian = jacobian.reshape(len(starts), -1, jacobian.shape[-1])
        return jacobian * self.by_segment(cell_weights)[..., None]

    @cached_property
    def _jacobian_work(self) -> float:
        program, n = self.program, len(self.library.known)
        numbers = (n + 3) * len(program.memory) + 3 * n * program.n_weights
        return 500 + 1e-3 * self.rows.size * numbers

    def by_segment(self, cells: Array) -> Array:
        """Arrange (rows, outputs) numbers as (segments, cells), padded with 0."""
        return np.vstack([cells, np.zeros_like(cells[:1])])[self.rows].reshape(len(self.rows), -1)

    def errors(self, states: Array) -> Array:
        return states[:, : self.data.n_outputs] - self.data.measured

    def fit(self, weights: Array, active: Mask, states: Array, cell_weights: Array) -> Fit:
        """Fit the constants, the active coefficients and the starts, which begin at `states`."""
        problem = _Residuals.of(self, weights, active, cell_weights)
        start = np.append(weights[problem.free] / problem.scales, states[self.rows[:, 0]])
        tolerance = 0.1 / np.count_nonzero(cell_weights)  # of the deviance, 0.1
        steps = int(np.clip(self.work.microseconds / self._jacobian_work / 2, *STEPS))
        solution = minimise(problem, start, steps, tolerance=tolerance, patience=1, damping=1e-7)
        weights, states = problem.unpacked(solution.parameters)[0], problem.run(solution.parameters)
        likelihood = Likelihood.of(self.errors(states), self.data, self.floor)
        return Fit(self, weights, active, states, likelihood)

    def accurate(self, weights: Array, levels: Array) -> Self:
        """Take the cheapest integrator, from this one on, whose error the noise would hide.

        A rough law may have been stiff where this one is not, so the implicit one is not final.
        """
        errors, places = {}, range(self.integrator, len(INTEGRATORS))
        for k in (self.integrator, self.integrator - 1) if self.method.implicit else places:
            shooting = self if k == self.integrator else replace(self, integrator=k)
            errors[shooting] = shooting._step_error(weights, levels)
            # Errors add up along a segment.
            if errors[shooting] * min(self.length, 30) < 0.3 or not self.work:
                break
        return min(errors, key=errors.__getitem__)

    def _step_error(self, weights: Array, levels: Array) -> float:
        """The RMS difference, in noise levels, between one step and two of half the length."""
        rows = self.data.within[:: len(self.data.within) // 500 + 1]
        program, states = self.program.with_weights(weights), self.data.states[rows]
        whole = np.zeros((len(rows), program.n_inputs))  # with the inputs held
        whole[:, 0], whole[:, 1 : 1 + len(self.smooth)] = (
            self.data.gaps[rows],
            self.data.inputs[rows],
        )
        halves, places = whole.repeat(2, axis=0), np.arange(len(rows))
        halves[:, 0] /= 2
        errors = (
            program.run(states, whole, places, 1)[1] - program.run(states, halves, 2 * places, 2)[1]
        )
        return np.nan_to_num(np.sqrt(((errors[:, : len(levels)] / levels) ** 2).mean()), nan=np.inf)


class _Residuals(NamedTuple):
    """The weighted errors, as a function of the free weights, scaled, and of the starts."""

    shooting: Shooting
    weights: Array
    free: Indices
    scales: Array
    cell_weights: Array
    runs: dict[bytes, Array]  # by their parameters

    @classmethod
    def of(cls, shooting: Shooting, weights: Array, active: Mask, cells: Array) -> Self:
        free = np.flatnonzero(shooting.library.free(active))
        return cls(shooting, weights, free, np.abs(weights[free]) + (weights[free] == 0), cells, {})

    def unpacked(self, parameters: Array) -> tuple[Array, Array]:
        weights = self.weights.copy()
        weights[self.free] = parameters[: len(self.free)] * self.scales
        return weights, parameters[len(self.free) :].reshape(len(self.shooting.rows), -1)

    def run(self, parameters: Array) -> Array:
        if (key := parameters.tobytes()) not in self.runs:
            self.runs[key] = self.shooting.run(*self.unpacked(parameters))
        return self.runs[key]

    def __call__(self, parameters: Array) -> Array:
        errors = self.shooting.errors(self.run(parameters))
        return self.shooting.by_segment(errors * self.cell_weights).ravel()

    def linearised(self, parameters: Array) -> Linearised:
        jacobian = self.shooting.jacobian(*self.unpacked(parameters), self.cell_weights)
        by_weights, by_start = (
            jacobian[..., self.free] * self.scales,
            jacobian[..., len(self.weights) :],
        )
        flat, across = by_weights.reshape(jacobian[..., 0].size, -1), by_start.swapaxes(1, 2)

        def pullback(cotangent: Array) -> Array:
            return np.append(cotangent @ flat, across @ cotangent.reshape(len(across), -1, 1))

        gram = Gram(flat.T @ flat, across @ by_weights, across @ by_start)
        return Linearised(gram, pullback(self(parameters)), pullback)
