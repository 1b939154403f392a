"""Make a model smaller, step by step, while its held-out runs stay within a tolerance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.series import Series
from polytangle.models.dynamics import Delayed, Dynamics, Ensemble, each_member
from polytangle.models.narx import Narx
from polytangle.networks.bounded import MedianEnsemble
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.search.cuts import thinned, without_a_state
from polytangle.search.holdout import Holdout
from polytangle.search.runs import run_error, steady_steps
from polytangle.search.sampling import spread
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import Progress

ROWS = 12_000  # that a smaller model is refitted on
SINGLES = 3  # members that are tried alone
SHARES = (0.5, 0.8, 0.95)  # of its terms, centres or bonds that a network keeps in one step
Cut = Callable[[Dynamics, RunError], Dynamics]


def shrunk(
    model: Dynamics, holdout: Holdout, tolerance: float, progress: Progress
) -> tuple[Dynamics, float]:
    """Return the smallest model found, and its held-out error over that of `model`."""
    errors = holdout.errors([model])
    size, score = np.sqrt((errors**2).mean()) + 1e-13, holdout.scores(errors).mean()
    lesson, best, ratio = Lesson.of(model, holdout, size), model, 1.0

    @np.errstate(all="ignore")  # a smaller model may diverge; it then loses
    def judged(smaller: Dynamics) -> float:
        own = holdout.errors([smaller])
        ratios = [np.sqrt((own**2).mean()) / size, np.exp(holdout.scores(own).mean() - score)]
        if model.n_inputs:  # a different run may score well by luck, so the difference counts too
            ratios.append(np.sqrt(1 + ((own - errors) ** 2).mean() / size**2))
        return np.max(ratios)

    while True:
        progress(f"models of fewer than {len(weights_of(best)):,} weights", 0, 1)
        for smaller in _smaller(best, lesson):
            gain = len(weights_of(smaller)) < len(weights_of(best))
            if gain and (own := judged(smaller)) <= 1 + tolerance:
                best, ratio = smaller, float(own)
                break
        else:
            return best, ratio


@dataclass(frozen=True, eq=False)
class Lesson:
    """The original model's own runs. Unlike measurements, they have no noise to overfit."""

    series: Series
    starts: Indices
    runs: Array
    error: float  # of the original, on held-out rows

    @classmethod
    def of(cls, model: Dynamics, holdout: Holdout, error: float) -> "Lesson":
        series = holdout.series.select(~holdout.folds[0].held)
        longest = series.age.max() + 1 - model.warmup
        steps = min(steady_steps(model) * (4 if model.n_inputs else 1), holdout.horizon, longest)
        fitting = series.run_starts(model.warmup, steps)
        starts = spread(fitting, min(ROWS, 4 * len(fitting)) // steps)
        runs, _ = trace(model).run(model.start(series, starts), series.u, starts, steps)
        return cls(series, starts, runs, error)

    def problem(self, model: Dynamics, series: Series) -> RunError:
        measured = run_error(model, series, self.starts, self.runs.shape[1])
        return replace(measured, segments=[(measured.segments[0][0], self.runs)])

    @np.errstate(all="ignore")
    def taught(self, model: Dynamics, series: Series, cut: Cut) -> Dynamics:
        """Cut a model down, and refit all its weights."""
        model = cut(model, self.problem(model, series))
        found = minimise(self.problem(model, series), weights_of(model), 20, tolerance=3e-3)
        return with_weights(model, found.parameters)


def _smaller(model: Dynamics, lesson: Lesson) -> Iterator[Dynamics]:
    """Offer smaller models, the boldest first: one member, smaller members, or a few of them."""
    bold, *mild = (partial(thinned, share=share, stiffness=3 * lesson.error) for share in SHARES)
    cuts: list[Cut] = [bold, without_a_state, *mild]
    few = [(own, _uncut) for own in _fewer(model, lesson.series, lesson)]
    for own, cut in [*few[:SINGLES], *((model, cut) for cut in cuts), *few[SINGLES:]]:
        yield own
        yield each_member(own, lesson.series, partial(lesson.taught, cut=cut))


def _uncut(model: Dynamics, runs: RunError) -> Dynamics:
    return model


def _fewer(model: Dynamics, series: Series, lesson: Lesson) -> Iterator[Dynamics]:
    """Offer single members, then medians of a few, whose runs are near those of them all."""
    if isinstance(model, Delayed):
        late = series.delayed(model.delays)
        yield from (replace(model, dynamics=own) for own in _fewer(model.dynamics, late, lesson))
        return
    members: list[Any] = []
    if isinstance(model, Ensemble):
        members = [own for m in model.members for own in getattr(m, "members", [m])]
    elif isinstance(model, Narx) and isinstance(vote := model.function, MedianEnsemble):
        voters = zip(vote.functions, vote.columns, strict=True)
        members = [replace(model, function=MedianEnsemble((f,), (own,))) for f, own in voters]
    if len(members) < 2:
        return
    runs = np.array([lesson.problem(own, series)(weights_of(own)) for own in members])
    runs = np.nan_to_num(runs).clip(-10, 10)
    nearest = np.argsort((runs**2).sum(axis=1))[:SINGLES].tolist()
    yield from sorted((members[k] for k in nearest), key=lambda own: len(weights_of(own)))
    chosen = nearest[:1]
    for count in range(2, min(len(members), 9) if isinstance(model, Ensemble) else 0):
        others = (k for k in range(len(members)) if k not in chosen)
        chosen.append(min(others, key=lambda k: (np.median(runs[[*chosen, k]], axis=0) ** 2).sum()))
        if count in (2, 3, 5, 8):
            yield Ensemble(tuple(members[k] for k in chosen))
