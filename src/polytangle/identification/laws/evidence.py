"""The last fit of a law, and how sure it is."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import FAR, Array, Mask, no_bounds
from polytangle.constants import (
    CLEAR_NOISE,
    COARSEST,
    DENSE,
    LAST_LENGTH,
    NUMERICAL,
    NUMERICAL_CELLS,
    PROBE_COST,
)
from polytangle.data.sampling import lagged_products
from polytangle.identification.laws.library import Library
from polytangle.identification.laws.likelihood import Likelihood
from polytangle.identification.laws.request import Request
from polytangle.identification.laws.shooting import Fit
from polytangle.identification.laws.terms import LinearProblem, refit, settled, with_better_terms
from polytangle.identification.laws.trajectories import Work
from polytangle.models.ode import Ode
from polytangle.models.summary import MISFIT, NO_LAW
from polytangle.networks.formulas import product_text, spelled
from polytangle.networks.sparse import Sparse
from polytangle.solvers.sparse import SubsetSearch, outside, std_errors

ROUNDING = 1e-13  # of an output's size: the floor of the last fit
CLOSE = 6.0  # terms that trail by less than this in the criterion are at least 1/20 as likely
MOST_RIVALS = 5
MEMORIES = 1, 4, 12, 40  # rows, of the moving sums that the residuals are compared with
FOLD_WORK = 3e4  # counted microseconds


class Law(NamedTuple):
    fit: Fit  # its library holds no other terms
    std_errors: Array  # (states, terms)
    adequate: bool  # whether it is sparse, and leaves only noise
    unpolished: Fit  # with every term on offer
    notes: tuple[str, ...]  # for the summary

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fits: list[Fit], request: Request) -> Self:
        """Finish the first of the fits. The others may be its rivals."""
        best, *others = fits
        counts, offered = best.active.sum(axis=1), np.isfinite(best.library.costs).sum(axis=1)
        dense = any(counts[k] > max(DENSE, min(0.4 * offered[k], 8)) for k in best.library.open)
        if adequate := best.explains and not (dense or _periodic(best) or _follow_inputs(best)):
            notes = _rivals(best, others, request)
        else:
            notes = (NO_LAW if request.terms is None else MISFIT,)
        fit = _polished(best)
        return cls(fit, _std_errors(fit), adequate, best, notes)

    @property
    def conclusive(self) -> bool:
        """Whether there is also too little noise to hide anything that matters."""
        return self.adequate and bool(self.fit.likelihood.levels.max() < CLEAR_NOISE)

    @property
    def long(self) -> bool:
        """Whether it has terms enough to imitate a model of another kind, under this noise."""
        most = self.fit.active.sum(axis=1).max()
        return bool(most > DENSE + 1 and not self.unpolished.likelihood.clean)

    @np.errstate(all="ignore")
    def without(self, held: Mask) -> Self:
        """Choose the terms anew, and fit them, without these rows of the series."""
        start = _blind(self.unpolished, held)
        chosen = with_better_terms(start)
        if (chosen.active == start.active).all():
            fit = refit(blind := _blind(self.fit, held), blind.shooting)
        else:
            fit = _polished(chosen)
        return self._replace(fit=fit, std_errors=np.full(fit.active.shape, np.inf))

    def ode(self, origin: Array) -> Ode:
        """The law as a model, with no clamp but the one that stops an overflow."""
        fit, library = self.fit, self.fit.library
        kept = fit.active | (library.known != 0)
        kept[~kept.any(axis=1), 0] = True
        polynomial = Sparse(
            exponents=library.exponents[np.nonzero(kept)[1]],
            counts=tuple(kept.sum(axis=1).tolist()),
            box=no_bounds(library.exponents.shape[1], FAR**0.5),
            weights=(fit.coefficients[kept],),
            std_errors=self.std_errors[kept] if np.isfinite(self.std_errors).all() else None,
        )
        shooting = fit.shooting
        return Ode(
            field=library.around(polynomial, fit.constants),
            origin=origin,
            bounds=no_bounds(len(kept)),
            n_outputs=shooting.data.n_outputs,
            timed=True,
            interpolated=shooting.smooth if any(shooting.smooth) else (),
            **vars(shooting.method),
        )


def _blind(fit: Fit, held: Mask) -> Fit:
    """Judge the same runs without the held rows."""
    data = fit.shooting.data
    data = replace(data, weights=np.where(held[data.rows, None], 0, data.weights))
    shooting = replace(fit.shooting, data=data, work=Work(FOLD_WORK))
    likelihood = Likelihood.of(shooting.errors(fit.states), data, shooting.floor)
    return fit._replace(shooting=shooting, likelihood=likelihood)


def _polished(fit: Fit) -> Fit:
    """Drop the terms that are not used, and fit the others to as many digits as the data have."""
    fit = fit.restricted()
    levels = np.minimum(fit.likelihood.resolution, COARSEST)
    length = min(fit.shooting.length, LAST_LENGTH) if fit.likelihood.clean else fit.shooting.length
    shooting = replace(fit.shooting, floor=ROUNDING, length=length, work=Work(np.inf))
    return settled(refit(fit, shooting.accurate(fit.weights, levels)))


def _periodic(fit: Fit) -> bool:
    """Whether the residuals repeat at some lag, which their neighbours alone may not show."""
    residuals = fit.shooting.errors(fit.states) * fit.likelihood.weights
    correlations = lagged_products(residuals)[1 : len(residuals) // 2] / fit.likelihood.cells
    return bool(np.abs(correlations).max() > 0.1 + 3.5 / np.sqrt(fit.likelihood.cells))


def _follow_inputs(fit: Fit) -> bool:
    """Whether the residuals follow what the law lacks: a lead or a lag in its response to inputs.

    That is an error too smooth for its neighbours to show, long before it is too small to matter.
    """
    shooting, weights = fit.shooting, fit.likelihood.weights
    data, runs = shooting.data, fit.states[:, : shooting.data.n_outputs]
    if fit.likelihood.clean or not np.diff(data.inputs, axis=0)[data.within].any():
        return False
    signals = np.hstack([runs, data.inputs])
    signals = signals - signals.mean(axis=0)
    totals, rows = signals.cumsum(axis=0) - signals, np.arange(len(signals))
    lagged = [totals - totals[np.maximum(rows - memory, 0)] for memory in MEMORIES]
    probes = np.hstack([signals, np.gradient(signals, axis=0), *lagged])
    jacobian = shooting.jacobian(fit.weights, fit.states[shooting.rows[:, 0]], weights)
    jacobian = jacobian.reshape(*shooting.rows.shape, len(runs.T), -1)[shooting.rows >= 0]
    costs = np.full(probes.shape[1], 2 * np.log(probes.shape[1] * len(runs.T)) + PROBE_COST)
    for k, residuals in enumerate((shooting.errors(fit.states) * weights).T):
        given = jacobian[:, k, : len(fit.weights)][:, fit.free]
        left = outside(given, np.column_stack([probes * weights[:, k, None], residuals]))
        count = int(np.count_nonzero(weights[:, k]))
        if SubsetSearch.of(left[:, :-1], left[:, -1], costs, count, 0).ranked(4, 3)[0]:
            return True
    return False


def _std_errors(fit: Fit) -> Array:
    """From the curvature of the likelihood, with the starting states free."""
    errors, likelihood = np.zeros(len(fit.weights)), fit.likelihood
    if (problem := LinearProblem.about(fit)) is None:
        return np.full(fit.active.shape, np.inf)
    spare = max(1 - fit.parameters / likelihood.cells, 0.01) * likelihood.independent
    if likelihood.levels.max() < NUMERICAL:  # such errors are an integrator's, and do not cancel
        spare = min(spare, NUMERICAL_CELLS / likelihood.cells)
    errors[fit.free] = std_errors(problem.columns[:, fit.free]) / np.sqrt(spare)
    return errors[len(fit.constants) :].reshape(fit.active.shape)


def _rivals(best: Fit, others: list[Fit], request: Request) -> tuple[str, ...]:
    """Describe other terms that fit about as well, one equation to a line."""
    data, problem = best.shooting.data, LinearProblem.about(best)
    names, columns = request.names(data.depth), best.library.columns(data.variables)
    rivals = [
        (fit.lead(best), fit, fit.active) for fit in others if len(fit.active) == len(best.active)
    ]
    for k in best.library.open:
        for gain, active in problem.alternatives(best.active, k) if problem else ():
            # Among so many terms, some further one always helps a little, by chance.
            other = (best.active > active).any() or gain > -CLOSE / 3
            if other and not _same_span(columns[:, best.active[k]], columns[:, active[k]]):
                rivals.append((gain, best, active))
    own = _equations(best.library, best.constants, best.active, names)
    lines = [
        line
        for gain, fit, active in sorted(rivals, key=lambda rival: -rival[0])
        for line in _equations(fit.library, fit.constants, active, names)
        if gain > -CLOSE and line not in own
    ]
    lines = list(dict.fromkeys(lines))[:MOST_RIVALS]
    return ("Other terms that fit about as well:", *lines) if lines else ()


def _same_span(one: Array, other: Array) -> bool:
    """Whether two sets of terms differ only in spelling, as `x*(1/x)` and `1` do."""
    left = outside(one, other)
    return one.shape == other.shape and bool((left**2).sum() <= 1e-20 * (other**2).sum())


def _equations(
    library: Library, constants: Array, active: Mask, names: tuple[str, ...]
) -> list[str]:
    factors = [*names, *(spelled(text, names, constants) for text in library.formulas)]
    return [
        f"  d{name}/dt: {', '.join(product_text(p, factors) for p in library.exponents[own]) or 0}"
        for name, own in zip(names, active, strict=False)
    ]
