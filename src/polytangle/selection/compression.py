"""Make a model smaller, step by step, while its held-out runs stay within a tolerance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytangle.base import FAR, Array, Indices
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.identification.reduction import thinned, without_a_state
from polytangle.identification.refinement import run_error, steady_steps
from polytangle.models.dynamics import Delayed, Dynamics, Ensemble, each_member
from polytangle.models.narx import Narx
from polytangle.networks.bounded import MedianEnsemble
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.selection.admissibility import honours
from polytangle.selection.validation import Validation
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import Progress

ROWS = 12_000  # that a smaller model is refitted on
SINGLES = 3  # members that are tried alone
SHARES = (0.5, 0.8, 0.95)  # of its terms, centres or bonds that a network keeps in one step
Cut = Callable[[Dynamics, RunError], Dynamics]


def shrunk(
    model: Dynamics, problem: Problem, tolerance: float, progress: Progress
) -> tuple[Dynamics, float]:
    """Return the smallest model found, and its error over that of `model`.

    Three fifths of the rows refit the smaller models, and the fourth chooses among them. The last
    is used for nothing but that ratio, since the search stops at a model that led by chance.
    """
    both = Validation.of_fifths(problem, model.warmup, folds=2)
    reporting, choosing = (Loss(replace(both, folds=(own,)), model) for own in both.folds)
    rows = problem.series.select(~(both.folds[0].training.held | both.folds[1].training.held))
    distillation, best = Distillation.of(model, rows, both.steps, choosing.size), model
    while True:
        progress(f"models of fewer than {len(weights_of(best)):,} weights", 0, 1)
        for smaller in _smaller(best, distillation, problem.settings.states is None):
            gain = len(weights_of(smaller)) < len(weights_of(best))
            if gain and choosing(smaller) <= 1 + tolerance and honours(problem, smaller):
                best = smaller
                break
        else:
            return best, reporting(best)


class Loss:
    """The error of a model on some held-out runs, over that of the original."""

    def __init__(self, validation: Validation, original: Dynamics) -> None:
        self.validation, self.errors = validation, validation.errors([original])
        self.size = np.sqrt((self.errors**2).mean()) + 1e-13
        self.score = validation.scores(self.errors).mean()

    @np.errstate(all="ignore")  # a smaller model may diverge; it then loses
    def __call__(self, model: Dynamics) -> float:
        own = self.validation.errors([model])
        score = self.validation.scores(own).mean()
        ratios = [np.sqrt((own**2).mean()) / self.size, np.exp(score - self.score)]
        if model.n_inputs:  # a different run may score well by chance, so the difference counts too
            ratios.append(np.sqrt(1 + ((own - self.errors) ** 2).mean() / self.size**2))
        return float(np.nan_to_num(np.max(ratios), nan=FAR).clip(max=FAR))


@dataclass(frozen=True, eq=False)
class Distillation:
    """The original model's own runs. Unlike measurements, they have no noise to overfit."""

    series: Series
    starts: Indices
    runs: Array
    error: float  # of the original, on held-out rows

    @classmethod
    def of(cls, model: Dynamics, series: Series, steps: int, error: float) -> "Distillation":
        longest = series.age.max() + 1 - model.warmup
        steps = min(steady_steps(model) * (4 if model.n_inputs else 1), steps, longest)
        fitting = series.run_starts(model.warmup, steps)
        starts = spread(fitting, min(ROWS, 4 * len(fitting)) // steps)
        runs, _ = trace(model).run(model.start(series, starts), series.u, starts, steps)
        return cls(series, starts, runs, error)

    def problem(self, model: Dynamics, series: Series) -> RunError:
        measured = run_error(model, series, self.starts, self.runs.shape[1])
        return replace(measured, segments=[(measured.segments[0][0], self.runs)])

    @np.errstate(all="ignore")
    def refitted(self, model: Dynamics, series: Series, cut: Cut) -> Dynamics:
        """Cut a model down, and refit all its weights."""
        model = cut(model, self.problem(model, series))
        found = minimise(self.problem(model, series), weights_of(model), 20, tolerance=3e-3)
        return with_weights(model, found.parameters)


def _smaller(model: Dynamics, distillation: Distillation, any_states: bool) -> Iterator[Dynamics]:
    """Offer smaller models, the boldest first: one member, smaller members, or a few of them."""
    bold, *mild = (
        partial(thinned, share=share, stiffness=3 * distillation.error) for share in SHARES
    )
    cuts: list[Cut] = [bold, without_a_state, *mild] if any_states else [bold, *mild]
    few = [(own, _uncut) for own in _fewer(model, distillation.series, distillation)]
    for own, cut in [*few[:SINGLES], *((model, cut) for cut in cuts), *few[SINGLES:]]:
        yield own
        yield each_member(own, distillation.series, partial(distillation.refitted, cut=cut))


def _uncut(model: Dynamics, runs: RunError) -> Dynamics:
    return model


def _fewer(model: Dynamics, series: Series, distillation: Distillation) -> Iterator[Dynamics]:
    """Offer single members, then medians of a few, whose runs are near those of them all."""
    if isinstance(model, Delayed):
        late = series.delayed(model.delays)
        yield from (
            replace(model, dynamics=own) for own in _fewer(model.dynamics, late, distillation)
        )
        return
    members: list[Dynamics] = []
    if isinstance(model, Ensemble):
        members = [own for m in model.members for own in getattr(m, "members", [m])]
    elif isinstance(model, Narx) and isinstance(median := model.function, MedianEnsemble):
        functions = zip(median.functions, median.columns, strict=True)
        members = [replace(model, function=MedianEnsemble((f,), (own,))) for f, own in functions]
    if len(members) < 2:
        return
    runs = np.array([distillation.problem(own, series)(weights_of(own)) for own in members])
    runs = np.nan_to_num(runs).clip(-10, 10)
    nearest = np.argsort((runs**2).sum(axis=1))[:SINGLES].tolist()
    yield from sorted((members[k] for k in nearest), key=lambda own: len(weights_of(own)))
    chosen = nearest[:1]
    for count in range(2, min(len(members), 9) if isinstance(model, Ensemble) else 0):
        others = (k for k in range(len(members)) if k not in chosen)
        chosen.append(min(others, key=lambda k: (np.median(runs[[*chosen, k]], axis=0) ** 2).sum()))
        if count in (2, 3, 5, 8):
            yield Ensemble(tuple(members[k] for k in chosen))
