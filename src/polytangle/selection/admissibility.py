"""Check a fitted model of any kind against what the caller knows, by its derivatives."""

from dataclasses import replace

import numpy as np

from polytangle.base import Array, require_memory
from polytangle.data.sampling import spread
from polytangle.data.series import Series
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Estimate
from polytangle.models.dynamics import Dynamics, members_of
from polytangle.models.equilibria import as_function, newton
from polytangle.models.fitted import Fitted
from polytangle.models.neural import NeuralSettings
from polytangle.models.settings import Settings
from polytangle.models.support import MARGIN
from polytangle.program.program import Program
from polytangle.program.trace import gradients, trace

STATES, LEVELS = 32, 4  # equilibria are sought from so many states, each under so many inputs
ROUNDING = 1e-9


def admitted(problem: Problem, estimate: Estimate) -> Estimate:
    """Mark an estimate that goes against the settings. It will neither win nor end a search."""
    counted = problem.settings.states in (None, estimate.choice.states)
    if counted and honours(problem, estimate.model):
        return estimate
    return estimate._replace(admissible=False, conclusive=False)


def standing(settings: Settings | NeuralSettings) -> Settings:
    """Keep what still binds a fitted model when its weights change. The rest is in its form."""
    assert isinstance(settings, Settings)
    kept = "horizon", "states", "integrator", "stable"
    return Settings(**{name: getattr(settings, name) for name in kept})


def still_honours(settings: Settings | NeuralSettings, fitted: Fitted, series: Series) -> bool:
    """Check new weights over the range of the fit, from the states of some rows."""
    model, settings = fitted.model, standing(settings)
    if (settings.integrator, settings.stable) == (None, None):
        return True
    y, u = np.hsplit(fitted.support.range, [series.y.shape[1]])  # two records of one row each
    rows = np.vstack([series.y, y]), np.vstack([series.u[:, : u.shape[1]], u])
    series = model.standardised(Series(*rows, np.append(series.age, [0, 0])))
    return honours(Problem.of(settings, series), model.dynamics)


def refusal(settings: Settings) -> str:
    """Say why a search has left no model."""
    if known := replace(settings, dead_time=None).knowledge:
        return f"No model that was found for these data has {known}. Drop it, or set less."
    return "Every model of these settings diverged here. Leave more to the search."


@np.errstate(all="ignore")  # a model may diverge; it then fails
def honours(problem: Problem, model: Dynamics) -> bool:
    """Whether each member has the feedthrough, integrators and stability that were given."""
    settings, outputs = problem.settings, problem.series.y.shape[1]
    if (settings.feedthrough, settings.integrator, settings.stable) == (None, None, None):
        return True
    integrators = len(settings.integrator) if isinstance(settings.integrator, tuple) else outputs
    for member, _ in members_of(model):
        step, n = as_function(trace(member)), member.n_state
        size = STATES * LEVELS * step.n_inputs**2
        require_memory(size, "Checking the poles", "Use fewer channels or lags.")
        J = gradients(step, _points(problem, member, 3, 1))
        if not np.isfinite(J).all():
            return False
        if settings.feedthrough not in (None, J[:, n:, n:].any()):
            return False
        if settings.integrator is not None:
            values = np.linalg.svd(J[:, :n, :n] - np.eye(n), compute_uv=False)
            poles = (values < ROUNDING).sum(axis=1).min()
            if poles < integrators if settings.integrator else poles:
                return False
        if settings.stable is not None and not settings.integrator:
            linear = not n or np.allclose(J, J[0], ROUNDING, ROUNDING)
            A = J[:1, :n, :n] if linear else _at_equilibria(problem, member, step)
            radius = np.abs(np.linalg.eigvals(A)).max(initial=0) if len(A) else np.inf
            if settings.stable != (radius < 1 - ROUNDING):
                return False
    return True


def _points(problem: Problem, model: Dynamics, count: int, levels: int) -> Array:
    """Return states of the data, each with inputs near its own. Together those span their range."""
    series = problem.seen_by(model)
    times = spread(np.flatnonzero(series.age >= model.warmup), count)
    ranks = series.u[times].repeat(levels, axis=0).argsort(axis=0).argsort(axis=0)
    u = series.u.min(axis=0) + ranks / max(len(ranks) - 1, 1) * np.ptp(series.u, axis=0)
    return np.hstack([model.start(series, times).repeat(levels, axis=0), u])


def _at_equilibria(problem: Problem, model: Dynamics, step: Program) -> Array:
    """Return A at the equilibria in the training range, or if there are none, at the others."""
    n = model.n_state
    x, steady = newton(step, _points(problem, model, STATES, LEVELS), np.arange(n))
    low, high = problem.series.y.min(axis=0), problem.series.y.max(axis=0)
    near = np.abs(step(x)[:, n:] - (low + high) / 2) <= (0.5 + MARGIN) * (high - low)
    inside = steady & near.all(axis=1)
    x = x[inside if inside.any() else steady]
    return gradients(step, x)[:, :n, :n] if len(x) else np.empty((0, n, n))
