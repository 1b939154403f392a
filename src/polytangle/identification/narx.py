"""NARX models: the next outputs as a linear or polynomial function of past outputs and inputs."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import comb

import numpy as np

from polytangle.base import FAR, no_bounds
from polytangle.constants import DETERMINED, FOLDS, INNER, JITTERS
from polytangle.data.sampling import positions
from polytangle.identification import structures
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import (
    Budget,
    Estimate,
    Grid,
    Identifier,
    Point,
    TrainingSet,
)
from polytangle.identification.refinement import refined
from polytangle.identification.regression import Examples, Path, fit_path
from polytangle.identification.structures import Structure
from polytangle.models.narx import Narx
from polytangle.models.summary import Choice
from polytangle.networks.bounded import Bounded
from polytangle.networks.network import NETWORKS, Network
from polytangle.program.weights import weights_of
from polytangle.solvers.workers import Workers

REFINABLE = 400  # the most weights that are refined on free runs
MANY_CHANNELS = 8  # from which a tensor network is offered unasked


@dataclass(frozen=True, eq=False)
class NarxCandidate:
    """A structure, and the ridge and the number of terms or centres to start tuning from."""

    structure: Structure
    identity: Hashable
    ridge: float = 1e-6
    size: int = 0  # 0 for as many as the budget allows
    most: int = 0  # a size beyond which an earlier fit saw no gain, if it did
    n_weights: int = 0
    on_runs: bool = False  # whether it is refined on free-run error

    @property
    def key(self) -> Hashable:
        return self.identity, self.on_runs

    def cost(self, problem: Problem, budget: Budget) -> float:
        series, network = problem.series, self.structure.network
        n, outputs = self.structure.window(problem).n_variables(series), series.y.shape[1]
        rows = min(budget.rows, len(series))
        if network in NETWORKS:
            return budget.effort * (7e5 + 25 * rows * n * outputs)
        p = n if network == "linear" else min(self.most or budget.weights, budget.weights, rows)
        p = max(p, comb(n + 2, 2)) if network == "terms" else p
        runs = 6 * min(2 * rows, 6000) * (n + outputs) * self.n_weights / 200 if self.on_runs else 0
        return 1.5e4 + 80 * p + (rows + 3 * p) * (p + outputs) ** 2 / 17_000 + runs

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        problem, most = training.problem, min(self.most or budget.weights, budget.weights)
        examples = Examples.of(training, self.structure.window(problem), budget.rows)
        if not len(examples):
            return None
        path = fit_path(problem, self.structure, examples, most, budget.effort)
        start = path.nearest(self.ridge, self.size)

        def at(point: Point) -> Estimate:
            estimate = self._estimate(training, path, point, len(examples))
            capped = path.capped and point[1] + 1 >= len(path.sizes)
            return estimate._replace(complete=len(examples) < budget.rows and not capped)

        return Grid.of(at(start)) if self.on_runs else Grid(at, path.shape, start)

    def neighbours(self, problem: Problem, budget: Budget) -> list["NarxCandidate"]:
        near = (
            []
            if self.structure.network == "linear"
            else structures.neighbours(problem, self.structure)
        )
        found = [
            replace(self, structure=s, identity=s.identity(problem), on_runs=False) for s in near
        ]
        if (
            budget.last
            and self.structure.window(problem).lags
            and self.n_weights <= REFINABLE * min(budget.effort, 1)
        ):
            found.insert(0, replace(self, on_runs=True))
        return found

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        """Offer it without clamps if the data determine it, then with them, then jittered."""
        problem, structure = training.problem, self.structure
        examples = Examples.whole(training, structure.window(problem), structure.network)
        grows = structure.network == "powers" and not self.size  # more rows carry more centres
        size = budget.weights * FOLDS // (FOLDS - 1) if grows else self.size or budget.weights

        ridge = self.ridge  # the same prior weighs less against the rows of a long series
        ridge *= min(budget.rows / len(examples), 1) ** 0.5 if training.whole else 1

        def fitted(examples: Examples) -> Estimate:
            path = fit_path(problem, structure, examples, size, budget.effort)
            return self._estimate(training, path, path.nearest(ridge, 0), len(examples))

        model = (estimate := fitted(examples)).model
        assert isinstance(model, Narx)
        function = model.function
        if isinstance(function, Bounded) and self._determined(training, function, size, budget):
            bounds = no_bounds(model.bounds.shape[1])
            free = replace(model, function=function.unbounded(), bounds=bounds)
            yield estimate._replace(model=free)
        yield estimate
        if problem.stationary and structure.network in ("terms", "powers"):
            times = examples.times[positions(len(examples), 500)]
            x, y = (
                f(examples.series, times) for f in (model.window.variables, model.window.targets)
            )
            error = np.sqrt(np.mean((function(x) - y) ** 2))
            for noise, share in JITTERS:
                yield fitted(replace(examples, jitter=(noise, min(share * error / noise, 1))))

    def _determined(
        self, training: TrainingSet, function: Bounded, size: int, budget: Budget
    ) -> bool:
        """Whether a fit without the outermost rows gives the same polynomial far beyond them."""
        problem, box = training.problem, function.input_map
        if getattr(function.network, "normalised", False):  # it is bounded as it is
            return False
        examples = Examples.of(training, self.structure.window(problem), budget.rows)
        x = examples.x[:]
        radius = np.abs(box(x) / box.limit).max(axis=1)
        inner = replace(
            examples, times=examples.times[np.flatnonzero(radius <= np.quantile(radius, INNER))]
        )
        path = fit_path(problem, self.structure, inner, size, budget.effort / 2)
        other = path.function(path.nearest(self.ridge, 0))
        assert isinstance(other, Bounded)
        far = box.undo(
            2 * box.limit * np.random.default_rng(0).uniform(-1, 1, (200, len(box.limit)))
        )
        with np.errstate(all="ignore"):
            free = function.unbounded()(far)
            doubt, clamped = (np.abs(f(far) - free).mean() for f in (other.unbounded(), function))
        return bool(doubt < DETERMINED * clamped)

    def _estimate(self, training: TrainingSet, path: Path, point: Point, rows: int) -> Estimate:
        problem, structure = training.problem, self.structure
        model = _recursive(problem, structure, function := path.function(point))
        if self.on_runs:
            model = refined(model, training)
        ridge, size, larger = path.settings(point)
        n_weights = len(weights_of(model))
        tuned = replace(
            self,
            ridge=ridge,
            size=size if larger or (structure.network == "terms" and not path.capped) else 0,
            most=larger[2] if larger[2:] else 0,
            n_weights=n_weights,
        )
        choice = Choice.of(
            "lags",
            structure.network,
            getattr(function, "network", None),
            lags=model.window.lags,
            input_lags=model.window.input_lags,
            ridge=ridge,
        )
        settings = problem.settings
        wanted = structure.network != "linear" or not _wants_polynomial(problem)
        admissible = settings.dynamics in ("auto", "lags") and wanted
        return Estimate(model, choice, n_weights, rows, tuned, admissible=admissible)


def _recursive(problem: Problem, structure: Structure, function: Network) -> Narx:
    """Feed a function its own outputs. A nonlinear one stays near a series that has no trend."""
    y = problem.series.y
    ends = np.stack([y.min(axis=0), y.max(axis=0)])
    bounded = ~problem.drifting & (structure.network != "linear" and not problem.driven)
    window = structure.window(problem)
    bounded &= np.logical_not(window.summed or False)
    bounds = ends + np.outer([-1, 1], np.where(bounded, np.ptp(ends, axis=0) / 4, FAR))
    return Narx(window, function, bounds, problem.series.u.shape[1])


def _wants_polynomial(problem: Problem) -> bool:
    """Whether the caller has asked for a form that a plain linear model does not have."""
    s = problem.settings
    return s.fixes_polynomial and (
        s.order != 1 or s.network in ("terms", "powers") or bool(s.tensor_network)
    )


def _structures(network: str, problem: Problem) -> list[Structure]:
    """The structures to start from, which are none if the settings rule the network out."""
    s = problem.settings
    if network == "linear":
        return structures.linear(problem)
    linear = s.fixes_polynomial and not _wants_polynomial(problem)
    if s.dynamics not in ("auto", "lags") or s.states or linear:
        return []
    if network == "tensor":
        outputs = problem.series.y.shape[1]  # a sweep's cost grows with their number
        many = outputs <= 2 and outputs + problem.series.u.shape[1] >= MANY_CHANNELS
        if not s.tensor_network and not (many and s.network == "auto"):
            return []
        name = s.tensor_network or "mps"
        sites = NETWORKS[name] if s.representation == "auto" else (s.representation,)
        return structures.nonlinear(problem, name, [s.order or 3], sites)
    if s.tensor_network or s.network not in ("auto", "symmetric", network):
        return []
    return structures.nonlinear(problem, network, [s.order or {"powers": 32}.get(network)], [None])


def _propose(network: str, training: TrainingSet, workers: Workers) -> list[NarxCandidate]:
    problem = training.problem
    return [NarxCandidate(s, s.identity(problem)) for s in _structures(network, problem)]


def _suits(network: str, problem: Problem) -> bool:
    return bool(_structures(network, problem))


def _identifier(name: str, network: str) -> Identifier:
    return Identifier(name, partial(_suits, network), partial(_propose, network))


LINEAR = _identifier("linear models", "linear")._replace(baseline=True)
TERMS = _identifier("NARX polynomials", "terms")
POWERS = _identifier("sums of powers", "powers")
TENSOR_NETWORKS = _identifier("tensor networks", "tensor")
