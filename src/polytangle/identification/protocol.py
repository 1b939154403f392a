"""What an identifier is given, and what it hands to the selection."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from polytangle.base import Array, Lazy, Mask
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.models.dynamics import Dynamics
from polytangle.models.summary import Choice
from polytangle.solvers.prefilter import Prefilter
from polytangle.solvers.workers import Workers

Point = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A problem, less the rows that are held out."""

    problem: Problem
    held: Mask
    whole: tuple[Series, Lazy, Mask] | None = None  # a long series, its weights and complete rows
    prefilter: Prefilter | None = None  # for the errors of runs, if the plant is disturbed

    @cached_property
    def weights(self) -> Array:
        """(rows, outputs): one over each cell's noise level, or 0 if it may not be trained on."""
        return np.where(self.held[:, None], 0.0, self.problem.weights)

    @cached_property
    def rows(self) -> Series:
        """The series, split wherever rows are held out, for methods that take no weights."""
        return self.problem.series.select(~self.held)


class Budget(NamedTuple):
    """The most that one fit may use."""

    rows: int
    weights: int
    steps: int  # of Gauss-Newton
    effort: float  # of the tensor networks' solvers
    rung: int
    last: bool  # whether no larger budget follows


class Estimate(NamedTuple):
    """A fitted model."""

    model: Dynamics
    choice: Choice
    size: int  # the numbers that were fitted
    rows: int  # that they were fitted to
    candidate: "Candidate"  # as tuned and trained, to go on from
    complete: bool = False  # whether a larger budget would change nothing
    admissible: bool = True  # whether it has the form that the settings ask for
    conclusive: bool = False  # whether it leaves only white noise, so that no model can do better


class Grid(NamedTuple):
    """Estimates that share the work of one fit, such as those for each ridge and size."""

    at: Callable[[Point], Estimate]
    shape: Point = ()
    start: Point = ()

    @classmethod
    def of(cls, estimate: Estimate) -> "Grid":
        return cls(lambda _: estimate)


class Candidate(Protocol):
    """The settings of a model, with whatever an earlier fit to the same rows can pass on."""

    @property
    def key(self) -> Hashable:
        """Candidates with equal keys give the same model."""

    def cost(self, problem: Problem, budget: Budget) -> float:
        """The microseconds that `fit` takes, counted from sizes so that a seed repeats."""

    def fit(self, training: TrainingSet, budget: Budget) -> Grid | None:
        """Return None if the fit diverges."""

    def neighbours(self, problem: Problem, budget: Budget) -> Sequence["Candidate"]:
        """What to try next if this one leads, the likeliest first."""

    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]:
        """Fit the winner to all rows. Yield the alternatives, the preferred one first."""


class ClosedForm(ABC):
    """A candidate that is fitted at once and has no neighbours. It needs a `key` and `refits`."""

    def cost(self, problem: Problem, budget: Budget) -> float:
        return 0.0

    def fit(self, training: TrainingSet, budget: Budget) -> Grid:
        return Grid.of(next(self.refits(training, budget)))

    def neighbours(self, problem: Problem, budget: Budget) -> tuple[()]:
        return ()

    @abstractmethod
    def refits(self, training: TrainingSet, budget: Budget) -> Iterator[Estimate]: ...


class Identifier(NamedTuple):
    """A kind of model. The selection takes as many of its proposals as it can afford."""

    name: str
    suits: Callable[[Problem], bool]
    propose: Callable[[TrainingSet, Workers], Iterable[Candidate]]
    promise: float = 0.0  # the score that larger budgets may gain, beyond the noise of the scores
    baseline: bool = False  # whether it is fitted in any case, for the summary
    decisive: bool = False  # whether it may be conclusive, and so is tried even after an exact fit
