"""Volterra models: the outputs as a polynomial of a finite memory of the inputs alone.

Their terms soon outnumber the rows, so they are stored at low rank, over original or dual sites.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from polytangle import constants
from polytangle.base import Array, no_bounds
from polytangle.entropy.measure import entanglement
from polytangle.identification.narx import NarxCandidate
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import (
    Budget,
    Candidate,
    ClosedForm,
    Estimate,
    Identifier,
    TrainingSet,
)
from polytangle.identification.regression import Examples
from polytangle.identification.structures import Structure
from polytangle.models.narx import Narx, Window
from polytangle.models.summary import Choice
from polytangle.networks.bounded import AffineMap, Bounded, Linear, stacked
from polytangle.networks.network import Network
from polytangle.networks.tree import Tree
from polytangle.solvers.selection import select_terms
from polytangle.solvers.volterra import FilterBank, Growth, Products, Wiener, best_prefix
from polytangle.solvers.workers import Workers

MOST_VARIABLES, MOST_OUTPUTS = 96, 4
FINAL_ROWS = 16_000  # of the winner's fit, on whichever rung it won
SCALE = 3**-0.5  # takes a uniform input of unit deviation to [-1, 1]
EXACT = 1e-10  # an error that determines the polynomial beyond the data too
_CHOSEN: WeakKeyDictionary[TrainingSet, tuple[int, str]] = WeakKeyDictionary()  # memory, sites


@dataclass(frozen=True, eq=False)
class FilterCandidate(ClosedForm):
    """A filter bank for each output, which each fit grows further."""

    banks: tuple[FilterBank, ...]

    @property
    def key(self) -> type:
        return type(self.banks[0])

    def cost(self, problem: Problem, budget: Budget) -> float:
        rows = min(_rows(budget), len(problem.series))
        return sum(3e4 + rows * bank.size * (1 + bank.size / 200) for bank in self.banks)

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem, inputs = training.problem, training.problem.series.u.shape[1]
        memory = max(len(bank.filters) for bank in self.banks) // inputs
        x, y, weights = _examples(training, _reach(problem, memory), _rows(budget))
        rng, gain = np.random.default_rng(budget.rung), constants.VOLTERRA_GAINS[budget.rung > 0]
        growths = (Growth(SCALE * x, own[:, None], weights, inputs) for own in y.T)
        banks = tuple(
            growth.grown(bank, gain, budget.weights, budget.steps, rng)
            for growth, bank in zip(growths, self.banks, strict=True)
        )
        x = x[:, : max(len(bank.filters) for bank in banks)]
        parts = (bank.resized(x.shape[1]).parts() for bank in banks)
        functions = [
            _bounded(SCALE * matrix, network, constant, x, own[:, None])
            for (matrix, network, constant), own in zip(parts, y.T, strict=True)
        ]
        estimate = _estimate(problem, functions, len(x), replace(self, banks=banks))
        complete = budget.rung > 0 and len(x) < budget.rows
        yield estimate._replace(size=sum(bank.size for bank in banks), complete=complete)


@dataclass(frozen=True)
class SparseCandidate(ClosedForm):
    """The few terms that the data support."""

    key: int  # the memory

    def cost(self, problem: Problem, budget: Budget) -> float:
        return 300 * min(budget.rows, len(problem.series)) * problem.series.y.shape[1]

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        problem, inputs = training.problem, training.problem.series.u.shape[1]
        x, y, _ = _examples(training, _reach(problem, self.key), budget.rows)
        cubic = select_terms(x, y, 3, budget.weights)
        terms = select_terms(x, y, constants.SPARSE_ORDER, budget.weights, cubic)
        n = inputs * (1 + terms.exponents.nonzero()[1].max(initial=0) // inputs)
        terms = replace(terms, exponents=terms.exponents[:, :n])
        function = _bounded(np.ones(n), terms, np.zeros(y.shape[1]), x[:, :n], y)
        yield _estimate(problem, [function], len(x), self)._replace(
            size=terms.weights[0].size, complete=len(x) < budget.rows
        )


def _estimate(problem: Problem, functions: Sequence[Bounded], rows: int, by: Candidate) -> Estimate:
    (outputs, inputs), network = (
        (x.shape[1] for x in (problem.series.y, problem.series.u)),
        functions[0].network,
    )
    window = _window(problem, functions[0].n_variables // inputs)
    name = "mps" if isinstance(network, Tree) else "terms"
    choice = Choice.of("lags", name, network, input_lags=window.input_lags)
    return Estimate(
        Narx(window, stacked(functions), no_bounds(outputs), inputs), choice, 0, rows, by
    )


def _bounded(matrix: Array, network: Network, constant: Array, x: Array, y: Array) -> Bounded:
    """Clamp a fit unless it is exact. The higher its order, the sooner it soars beyond the data."""
    z = x * matrix if matrix.ndim == 1 else x @ matrix
    slack = min(0.5, 12 / getattr(network, "order", 1) ** 2)
    input_map = AffineMap(np.zeros(len(matrix)), matrix, (1 + slack) * np.abs(z).max(axis=0))
    base, limit = Linear((np.zeros((len(constant), len(matrix))), constant)), np.abs(y - constant)
    function = Bounded(base, input_map, network, np.ones(len(constant)), 4 * limit.max(axis=0))
    return function.unbounded() if np.abs(function(x) - y).max() < EXACT else function


def _examples(training: TrainingSet, memory: int, most: int) -> tuple[Array, Array, Array]:
    """Return the inputs at each lag, the outputs, and a column of the rows' weights."""
    most = most if training.held.any() else max(most, FINAL_ROWS)
    data = Examples.of(training, _window(training.problem, memory), most)
    return data.x[:], data.series.y[data.times[:]], data.weights[:][:, None]


def _window(problem: Problem, memory: int) -> Window:
    first = int(problem.settings.feedthrough is False)
    return Window((), tuple(range(first, first + memory)))


def _rows(budget: Budget) -> int:
    return budget.rows if budget.rung else constants.VOLTERRA_ROWS


def _longest(problem: Problem) -> int:
    return min(
        MOST_VARIABLES // problem.series.u.shape[1],
        problem.warmup + (problem.settings.feedthrough is not False),
    )


def _reach(problem: Problem, memory: int) -> int:
    """The lags that a fit may use, starting from a memory. Each one loses it a row of a record."""
    return min(3 * memory // 2 + 4, _longest(problem))


def memory_of(training: TrainingSet) -> int | None:
    """The lags of the inputs and their squares that explain the outputs, unless too many do."""
    problem, inputs = training.problem, training.problem.series.u.shape[1]
    longest = _longest(problem)
    lags = min(longest + longest // 4 + 1, len(problem.series) // (8 * inputs))
    if (
        not 0
        < 4 * lags * inputs
        < (training.weights.all(axis=1) & (problem.series.age >= lags)).sum()
    ):
        return None
    x, y, _ = _examples(training, lags, constants.VOLTERRA_ROWS)
    design = np.hstack([x[:, :1] ** 0, np.dstack([x, x**2]).reshape(len(x), -1), y])
    sizes, targets = (
        1 + 2 * inputs * np.arange(1, lags + 1),
        np.transpose(np.linalg.qr(design, "r")),
    )
    memory = 1 + max(best_prefix(own, sizes, len(x)) for own in targets[-y.shape[1] :])
    return max(memory, min(constants.LEAST_MEMORY, longest, lags)) if memory <= longest else None


def less_entangled(training: TrainingSet, memory: int) -> str:
    """Name the sites over which a sparse cubic fit has the lower entropy (eq 33, 67).

    Only lags that vary apart can tell. Correlated ones suit original sites in any case.
    """
    x, y, _ = _examples(training, memory, constants.VOLTERRA_ROWS)
    if np.abs(np.triu(x.T @ x / len(x), 1)).max() > constants.CORRELATED:
        return "original"
    pilot = select_terms(x, y[:, :1], 3, 4 * x.shape[1])
    if pilot.order < 2:
        return "original"
    dual, original = (
        entanglement(pilot, partition, inner_product, center=True).entropies.max(initial=0)
        for partition, inner_product in (("mode", "hermite"), ("particle", "fock"))
    )
    return "dual" if dual + constants.DUAL_MARGIN < original else "original"


def _chosen(training: TrainingSet) -> tuple[int, str]:
    if training not in _CHOSEN:
        memory = memory_of(training)
        _CHOSEN[training] = (memory, less_entangled(training, memory)) if memory else (0, "")
    return _CHOSEN[training]


def original_candidates(problem: Problem, memory: int) -> list[Candidate]:
    rng, series = np.random.default_rng(problem.settings.random_state), problem.series
    banks = (kind.start(memory * series.u.shape[1], rng) for kind in (Wiener, Products))
    return [FilterCandidate((bank,) * series.y.shape[1]) for bank in banks]


def dual_mps(problem: Problem, memory: int) -> Candidate:
    """Its fit orders the sites so that little interaction crosses each cut."""
    structure = Structure("mps", 0, min(memory, problem.warmup), order=6, representation="dual")
    return NarxCandidate(structure, structure.identity(problem))


def _propose(training: TrainingSet, workers: Workers) -> list[Candidate]:
    memory, sites = _chosen(training)
    if sites == "dual":
        return [SparseCandidate(memory)]
    return original_candidates(training.problem, memory) if memory else []


def _propose_dual(training: TrainingSet, workers: Workers) -> list[Candidate]:
    memory, sites = _chosen(training)
    return [dual_mps(training.problem, memory)] if sites == "dual" else []


def _suits(problem: Problem) -> bool:
    free = problem.open and not (problem.settings.states or problem.settings.integrator)
    return free and problem.driven and problem.series.y.shape[1] <= MOST_OUTPUTS


VOLTERRA = Identifier("Volterra models", _suits, _propose, promise=0.5)
DUAL_VOLTERRA = Identifier("dual Volterra models", _suits, _propose_dual, 1.0)  # slow, so apart
