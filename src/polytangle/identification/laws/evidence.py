"""The last fit of a law, and how sure it is."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import FAR, Array, Mask, no_bounds
from polytangle.constants import CLEAR_NOISE, COARSEST, DENSE, LAST_LENGTH
from polytangle.identification.laws.library import Library
from polytangle.identification.laws.request import Request
from polytangle.identification.laws.shooting import Fit, Work
from polytangle.identification.laws.terms import LinearProblem, refit, settled, with_better_terms
from polytangle.models.ode import Ode
from polytangle.models.summary import MISFIT, NO_LAW
from polytangle.networks.formulas import product_text, spelled
from polytangle.networks.sparse import Sparse

ROUNDING = 1e-13  # of an output's size: the floor of the last fit
CLOSE = 6.0  # terms that trail by less than this in the criterion are at least 1/20 as likely
MOST_RIVALS = 5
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
        if adequate := best.explains and not dense and not _periodic(best):
            notes = _rivals(best, others, request)
        else:
            notes = (NO_LAW if request.terms is None else MISFIT,)
        fit = _polished(best)
        return cls(fit, _std_errors(fit), adequate, best, notes)

    @property
    def conclusive(self) -> bool:
        """Whether there is also too little noise to hide anything that matters."""
        return self.adequate and bool(self.fit.likelihood.levels.max() < CLEAR_NOISE)

    @np.errstate(all="ignore")
    def without(self, held: Mask) -> Self:
        """Fit the law without these rows of the series. A doubtful one chooses its terms anew."""
        fit = self.fit if self.conclusive else self.unpolished
        data, likelihood = fit.shooting.data, fit.likelihood
        kept = ~held[data.rows, None]
        shooting = replace(
            fit.shooting, data=replace(data, weights=np.where(kept, data.weights, 0))
        )
        likelihood = likelihood._replace(weights=np.where(kept, likelihood.weights, 0))
        fit = fit._replace(likelihood=likelihood)
        fit = refit(fit, replace(shooting, work=Work(FOLD_WORK)))
        fit = fit if self.conclusive else _polished(with_better_terms(fit))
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


def _polished(fit: Fit) -> Fit:
    """Drop the terms that are not used, and fit the others to as many digits as the data have."""
    fit = fit.restricted()
    levels = np.minimum(fit.likelihood.resolution, COARSEST)
    length = min(fit.shooting.length, LAST_LENGTH) if fit.likelihood.clean else fit.shooting.length
    shooting = replace(fit.shooting, floor=ROUNDING, length=length)
    return settled(refit(fit, shooting.accurate(fit.weights, levels)))


def _periodic(fit: Fit) -> bool:
    """Whether the residuals repeat at some lag, which their neighbours alone may not show."""
    residuals = fit.shooting.errors(fit.states) * fit.likelihood.weights
    power = (np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2).sum(axis=1)
    correlations = np.fft.irfft(power)[1 : len(residuals) // 2] / fit.likelihood.cells
    return bool(np.abs(correlations).max() > 0.1 + 3.5 / np.sqrt(fit.likelihood.cells))


def _std_errors(fit: Fit) -> Array:
    """From the curvature of the likelihood, with the starting states free."""
    errors, likelihood = np.zeros(len(fit.weights)), fit.likelihood
    if (problem := LinearProblem.about(fit)) is None:
        return np.full(fit.active.shape, np.inf)
    columns = problem.columns[:, fit.free]
    lengths = np.linalg.norm(columns, axis=0) + 1e-300
    _, values, axes = np.linalg.svd(columns / lengths, full_matrices=False)
    spare = max(1 - fit.parameters / likelihood.cells, 0.01) * likelihood.independent
    errors[fit.free] = np.linalg.norm(axes.T / values, axis=1) / lengths / np.sqrt(spare)
    return errors[len(fit.constants) :].reshape(fit.active.shape)


def _rivals(best: Fit, others: list[Fit], request: Request) -> tuple[str, ...]:
    """Describe other terms that fit about as well, one equation to a line."""
    data, problem = best.shooting.data, LinearProblem.about(best)
    names = request.names(data.depth)
    rivals = [
        (fit.lead(best), fit, fit.active) for fit in others if len(fit.active) == len(best.active)
    ]
    for k in best.library.open:
        for gain, active in problem.alternatives(best.active, k) if problem else ():
            # Among so many terms, some further one always helps a little, by chance.
            if (best.active > active).any() or gain > -CLOSE / 3:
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


def _equations(
    library: Library, constants: Array, active: Mask, names: tuple[str, ...]
) -> list[str]:
    factors = [*names, *(spelled(text, names, constants) for text in library.formulas)]
    return [
        f"  d{name}/dt: {', '.join(product_text(p, factors) for p in library.exponents[own]) or 0}"
        for name, own in zip(names, active, strict=False)
    ]
