"""Make a model smaller, step by step, while its held-out runs stay within a tolerance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytangle.base import Array, Indices
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.reduction import thinned, without_a_state
from polytangle.identification.refinement import run_error, steady_steps
from polytangle.models.dynamics import Delayed, Dynamics, Ensemble, each_member
from polytangle.models.narx import Narx
from polytangle.networks.bounded import MedianEnsemble
from polytangle.program.trace import trace
from polytangle.program.weights import weights_of, with_weights
from polytangle.selection.validation import Validation
from polytangle.solvers.gauss_newton import minimise
from polytangle.solvers.run_error import RunError
from polytangle.solvers.workers import Progress

ROWS = 12_000  # that a smaller model is refitted on
SINGLES = 3  # members that are tried alone
SHARES = (0.5, 0.8, 0.95)  # of its terms, centres or bonds that a network keeps in one step
Cut = Callable[[Dynamics, RunError], Dynamics]


def shrunk(
    model: Dynamics, validation: Validation, tolerance: float, progress: Progress
) -> tuple[Dynamics, float]:
    """Return the smallest model found, and its held-out error over that of `model`."""
    errors = validation.errors([model])
    size, score = np.sqrt((errors**2).mean()) + 1e-13, validation.scores(errors).mean()
    distillation, best, ratio = Distillation.of(model, validation, size), model, 1.0

    @np.errstate(all="ignore")  # a smaller model may diverge; it then loses
    def judged(smaller: Dynamics) -> float:
        own = validation.errors([smaller])
        ratios = [np.sqrt((own**2).mean()) / size, np.exp(validation.scores(own).mean() - score)]
        if model.n_inputs:  # a different run may score well by chance, so the difference counts too
            ratios.append(np.sqrt(1 + ((own - errors) ** 2).mean() / size**2))
        return np.max(ratios)

    while True:
        progress(f"models of fewer than {len(weights_of(best)):,} weights", 0, 1)
        for smaller in _smaller(best, distillation):
            gain = len(weights_of(smaller)) < len(weights_of(best))
            if gain and (own := judged(smaller)) <= 1 + tolerance:
                best, ratio = smaller, float(own)
                break
        else:
            return best, ratio


@dataclass(frozen=True, eq=False)
class Distillation:
    """The original model's own runs. Unlike measurements, they have no noise to overfit."""

    series: Series
    starts: Indices
    runs: Array
    error: float  # of the original, on held-out rows

    @classmethod
    def of(cls, model: Dynamics, validation: Validation, error: float) -> "Distillation":
        series = validation.folds[0].training.rows
        longest = series.age.max() + 1 - model.warmup
        steps = min(steady_steps(model) * (4 if model.n_inputs else 1), validation.steps, longest)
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


def _smaller(model: Dynamics, distillation: Distillation) -> Iterator[Dynamics]:
    """Offer smaller models, the boldest first: one member, smaller members, or a few of them."""
    bold, *mild = (
        partial(thinned, share=share, stiffness=3 * distillation.error) for share in SHARES
    )
    cuts: list[Cut] = [bold, without_a_state, *mild]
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
