"""The error of a program's free runs, as residuals for Gauss-Newton."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from polytangle.base import Array, require_memory
from polytangle.networks.network import Network
from polytangle.program.program import Program
from polytangle.program.trace import trace_function
from polytangle.program.weights import with_weights
from polytangle.solvers.gauss_newton import minimise

Fitted = TypeVar("Fitted", bound=Network)


@dataclass(frozen=True, eq=False)
class RunError:
    """Runs minus measurements over segments of (u, y).

    The parameters are the program's weights. Without `states`, each segment's starting state
    follows them, and is fitted too.
    """

    program: Program
    segments: Sequence[tuple[Array, Array]]
    states: Array | None = None

    def __call__(self, parameters: Array) -> Array:
        errors = [
            (program.run(state[None], u, np.zeros(1, int), len(u))[0][0] - y).ravel()
            for program, state, u, y, _ in self._runs(parameters)
        ]
        return np.concatenate(errors)

    def normal_equations(self, parameters: Array) -> tuple[Array, Array]:
        size = len(parameters)
        require_memory(4 * size**2, f"Gauss-Newton on {size:,} weights", "Use a smaller model.")
        gram, gradient = np.zeros((size, size)), np.zeros(size)
        for columns, jacobian, error in self.blocks(parameters):
            gram[np.ix_(columns, columns)] += jacobian.T @ jacobian
            gradient[columns] += error @ jacobian
        return gram, gradient

    def blocks(self, parameters: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (parameters concerned, their Jacobian, residuals) for successive blocks of rows."""
        for program, state, u, y, columns in self._runs(parameters):
            for rows, run, dy in program.sensitivities(state, u):
                jacobian = dy.reshape(run.size, -1)[:, : len(columns)]
                yield columns, jacobian, (run - y[rows]).ravel()

    def pullback(self, parameters: Array, cotangent: Array) -> Array:
        gradient = np.zeros(len(parameters))
        for program, state, u, y, columns in self._runs(parameters):
            part, cotangent = cotangent[: y.size], cotangent[y.size :]
            gradient[columns] += program.pullback(state, u, part)[: len(columns)]
        return gradient

    def _runs(self, parameters: Array) -> Iterator[tuple[Program, Array, Array, Array, Array]]:
        p, n = self.program.n_weights, self.program.n_state
        program = self.program.with_weights(parameters[:p])
        for k, (u, y) in enumerate(self.segments):
            if self.states is None:
                own = p + k * n + np.arange(n)
                yield program, parameters[own], u, y, np.append(np.arange(p), own)
            else:
                yield program, self.states[k], u, y, np.arange(p)


def refine(network: Fitted, x: Array, y: Array, steps: int, penalty: float = 0.0) -> Fitted:
    """Improve all the weights of a network at once, on rows of x and y."""
    program = trace_function(network, network.n_variables)
    solution = minimise(RunError(program, [(x, y)]), program.weights, steps, penalty)
    return with_weights(network, solution.parameters)
