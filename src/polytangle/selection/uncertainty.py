"""Give a fitted model its noise, and the errors of its weights."""

from collections.abc import Iterator

import numpy as np

from polytangle.base import Array
from polytangle.constants import (
    BOOTSTRAP_RUN,
    FIELD_FILTER,
    FILTER_MEMORY,
    NOISE_WORK,
    STABILITY_STEPS,
    WEIGHT_DRAWS,
)
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.models.disturbed import Disturbed
from polytangle.models.dynamics import Dynamics
from polytangle.models.noise import NoiseModel
from polytangle.models.tracking import SETTLED, Track, disturbed, noise_for, settled_after
from polytangle.models.uncertainty import Uncertainty
from polytangle.program.program import Program
from polytangle.program.trace import trace
from polytangle.selection.noise import PredictionError, estimate_noise


def estimate_uncertainty(model: Dynamics, problem: Problem, robust: bool = True) -> Uncertainty:
    """Estimate the noise of the first member of each kind, and the errors of all weights."""
    series, work = problem.measured(model), noise_work(problem)
    members = [member for member, _ in disturbed(model)]
    leaders = {member.feeds_back: member for member in reversed(members)}
    found = [
        estimate_noise(leaders[k], series, work / len(leaders), robust) for k in sorted(leaders)
    ]
    run_noise, noise = zip(*found, strict=True)
    share = work / len(members)
    errors = [_weight_errors(m, noise_for(m, run_noise), series, share) for m in members]
    affordable = int(1e4 / sum(member.filter().cost for member in members)) + SETTLED
    memory = max(model.warmup, settled_after(model)) + min(FILTER_MEMORY, affordable)
    if problem.gaps is not None:  # the rows that a model keeps do not say how far apart they are
        memory = model.warmup
    return Uncertainty(noise, run_noise, memory, weight_errors=tuple(errors))


def affords_filter(model: Dynamics, problem: Problem) -> bool:
    """A field's step costs in proportion to its points, but a filter costs their square."""
    program = trace(model)
    return not problem.settings.grid or program.n_outputs * program.operations <= FIELD_FILTER


def noise_work(problem: Problem) -> float:
    """Return the counted microseconds that each part of the work on noise may take."""
    cells = problem.series.y.size / np.prod(problem.settings.grid or 1)  # of one point, on a grid
    size = float(np.clip(cells / 1000, 1, 100))
    return NOISE_WORK * min(problem.settings.work, 1) ** 0.25 * size**0.5


@np.errstate(all="ignore")
def _weight_errors(model: Disturbed, noise: NoiseModel, series: Series, work: float) -> Array:
    """Draw errors by a wild bootstrap: one Gauss-Newton step on short runs' errors, signs flipped.

    The step on the errors as they are joins each draw, since it measures the bias of a ridge.
    Its own ridge is that of a prior as wide as the weights. A very large model gets none.
    """
    program, k = model.plain, series.y.shape[1]
    weights = program.weights
    rows = int(work / (model.filter().cost * 4 + 2e-4 * k * len(weights) * min(len(weights), 1000)))
    pieces = PredictionError.of(model, series, rows).pieces if rows >= 5 * BOOTSTRAP_RUN else []
    pieces = sorted(pieces, key=len, reverse=True)
    runs = [run for piece in pieces for run in _short_runs(model, noise, piece)]
    if not runs or not weights.any():
        return np.empty((0, len(weights)))
    states, y, u = map(np.array, zip(*runs, strict=True))
    _, run, jacobian = zip(*program.sensitivities(states, u, by_state=False), strict=True)
    errors = np.nan_to_num(y - np.concatenate(run, axis=1))
    sizes = np.sqrt((errors**2).mean(axis=0)) + 1e-12  # of each step and output
    jacobian = np.nan_to_num(np.concatenate(jacobian, axis=1) / sizes[..., None]).clip(-1e50, 1e50)
    signs = np.random.default_rng(0).choice([-1, 1], (WEIGHT_DRAWS, len(runs), 1, 1))
    signs += np.resize([1, -1], WEIGHT_DRAWS)[
        :, None, None, None
    ]  # the step that a ridge held back
    left, values, right = np.linalg.svd(jacobian.reshape(-1, len(weights)), full_matrices=False)
    gains = values / (values**2 + 1 / (weights**2).mean() + (1e-8 * values[0]) ** 2)
    steps = (signs * errors / sizes).reshape(WEIGHT_DRAWS, -1) @ left * gains @ right
    steps *= (len(runs) * BOOTSTRAP_RUN / len(series)) ** 0.5
    settled = pieces[0].select(pieces[0].age >= model.depth + SETTLED)
    return _plausible(program, steps, states[0], settled)


def _plausible(program: Program, draws: Array, state: Array, rows: Series) -> Array:
    """Shrink each draw until a long run strays no further for it than it does from the data.

    Short runs say little of slow modes, so a draw may have made one unstable.
    """
    u = rows.u[np.arange(STABILITY_STEPS) % len(rows)]

    def run(change: Array | float) -> Array:
        changed = program.with_weights(program.weights + change)
        return changed.run_from(state, u)[0]

    usual = run(0.0)
    errors = np.abs(usual[: len(rows)] - rows.y[: len(u)])
    limit = 2 * np.nanmean(np.minimum(errors, 3) ** 2)
    for draw in draws:
        for _ in range(6):
            if all(np.mean((run(sign * draw) - usual) ** 2) <= limit for sign in (1, -1)):
                break
            draw /= 2
        else:
            draw[:] = 0
    return draws


def _short_runs(
    model: Disturbed, noise: NoiseModel, piece: Series
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the filter's state before each run, the good cells of its outputs, and its inputs."""
    track, first = Track.of(model, noise, piece), model.depth + SETTLED
    track.run(piece.y[:first], piece.u[:first])
    for start in range(first, len(piece) - BOOTSTRAP_RUN + 1, BOOTSTRAP_RUN):
        rows = slice(start, start + BOOTSTRAP_RUN)
        state, y, u = track.state, piece.y[rows], piece.u[rows]
        yield state, np.where(track.run(y, u).weights > 0.5, y, np.nan), u
