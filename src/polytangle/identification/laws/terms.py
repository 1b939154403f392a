"""Choose a law's terms by the likelihood of its trajectories.

About a fit, the runs are linear in the coefficient of every offered term. On that linear problem
a subset search proposes terms, and a proposal is kept if its own fit has a better criterion.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from polytangle.base import Array, Mask
from polytangle.constants import (
    BEAM_WIDTH,
    CLEAN_LENGTH,
    LAW_TERMS,
    SEGMENT_GROWTH,
    TERM_CHANGES,
    TERM_TRIES,
)
from polytangle.identification.laws.shooting import INTEGRATORS, Fit, Shooting
from polytangle.solvers.sparse import SubsetSearch, least_squares, outside


class Proposal(NamedTuple):
    gain: float  # in the criterion, by the linear problem
    active: Mask


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """The weighted residuals about a fit, with the starting states projected out."""

    fit: Fit
    columns: Array  # the R factor: a column for each weight
    target: Array  # for the fitted coefficients, and the changes in the constants
    start_jacobian: Array  # (segments, states, weights + 1): how the best starts follow the weights

    @classmethod
    def about(cls, fit: Fit) -> Self | None:
        """Returns None if the runs or their sensitivities overflow."""
        shooting, cell_weights, p = fit.shooting, fit.likelihood.weights, len(fit.weights)
        jacobian = shooting.jacobian(fit.weights, fit.states[shooting.rows[:, 0]], cell_weights)
        residuals = shooting.by_segment(shooting.errors(fit.states) * cell_weights)
        joint = np.concatenate([jacobian[..., :p], residuals[..., None]], axis=2)
        if not max(np.abs(jacobian).max(), np.abs(residuals).max()) < 1e100:
            return None
        by_weights = np.linalg.pinv(jacobian[..., p:], rcond=1e-10) @ joint
        projected = (joint - jacobian[..., p:] @ by_weights).reshape(-1, p + 1)
        r_factor = np.asarray(np.linalg.qr(projected, "r"))
        fitted = fit.weights - np.append(fit.constants, fit.library.known)
        return cls(fit, r_factor[:, :p], r_factor[:, :p] @ fitted - r_factor[:, p], by_weights)

    def alternatives(self, active: Mask, k: int) -> list[Proposal]:
        """Rank other terms for equation k, while the other equations' coefficients stay free."""
        fit, others, terms = self.fit, active.copy(), active.shape[1]
        others[k] = False
        own = self.columns[:, len(fit.constants) + k * terms :][:, :terms]
        given = self.columns[:, np.append(fit.free[: len(fit.constants)], others)]
        left, likelihood = outside(given, np.column_stack([own, self.target])), fit.likelihood
        fit.shooting.work.microseconds -= 1500
        # The weights give every cell an expected square of 1. The floor makes up what is missing.
        floor = likelihood.cells * max(1 - likelihood.shares.mean(), 1e-6)
        costs = fit.library.costs[k] + np.log(likelihood.cells)
        count = likelihood.cells * likelihood.independent
        search = SubsetSearch.of(left[:, :-1], left[:, -1], costs, count, floor)
        present = tuple(np.flatnonzero(active[k]).tolist())
        ranked = [s for s in search.ranked(BEAM_WIDTH, LAW_TERMS, present)[:4] if s != present]
        proposals = []
        for subset in ranked:
            changed = others.copy()
            changed[k, list(subset)] = True
            proposals.append(Proposal(search.scores[present] - search.scores[subset], changed))
        return proposals

    def proposals(self) -> Iterator[Mask]:
        """Yield promising terms: first with every equation changed in turn, then with one."""
        active, equations = self.fit.active, self.fit.library.open
        single = {k: [p for p in self.alternatives(active, k) if p.gain > 0] for k in equations}
        order = sorted((k for k in equations if single[k]), key=lambda k: -single[k][0].gain)
        if order:
            joint = single[order[0]][0].active
            for k in order[1:]:
                better = [p.active for p in self.alternatives(joint, k) if p.gain > 0]
                joint = better[0] if better else joint
            yield joint
        for rank in range(2):
            yield from (p.active for k in order for p in single[k][rank : rank + 1])

    def quotients(self) -> Iterator[Mask]:
        """Yield the terms with each equation's common factor taken out.

        A fast variable settles where its derivative is 0, which such a factor does not move. So the
        likelihood is nearly flat along it, and the linear problem cannot see that far.
        """
        library, active = self.fit.library, self.fit.active
        for k in library.open if self.fit.shooting.method.implicit else ():
            changed = active.copy()
            changed[k] = library.without_factor(active[k]) & np.isfinite(library.costs[k])
            yield changed

    def refitted(self, active: Mask) -> Fit:
        """Fit other terms, starting from the solution of the linear problem."""
        fit, free = self.fit, self.fit.library.free(active)
        weights = np.append(0 * fit.constants, fit.library.known)
        weights[free] = least_squares(self.columns[:, free], self.target)
        weights[: len(fit.constants)] += fit.constants
        states = fit.states.copy()
        states[fit.shooting.rows[:, 0]] -= self.start_jacobian @ np.append(weights - fit.weights, 1)
        return fit.shooting.fit(weights, active, states, fit.likelihood.weights)


def first_fit(shooting: Shooting, weights: Array, active: Mask) -> Fit:
    """Fit from the measured states, with the first estimate of the noise."""
    data = shooting.data
    levels = np.maximum(data.noise, 1e-3 * data.states[:, : data.n_outputs].std(axis=0)) + 1e-12
    cell_weights = np.where(data.spikes, 0, data.weights / levels)
    if not np.abs(shooting.run(weights, data.states[shooting.rows[:, 0]])).max() < 1e100:
        shooting = shooting.accurate(weights, levels)  # the law may be stiff
    if not np.abs(shooting.run(weights, data.states[shooting.rows[:, 0]])).max() < 1e100:
        shooting = replace(shooting, integrator=0)
        weights = np.append(shooting.library.constants, shooting.library.known)
    return settled(shooting.fit(weights, active, data.states, cell_weights))


def refit(fit: Fit, shooting: Shooting) -> Fit:
    """Fit the same terms with other segments, inputs or integrator."""
    return shooting.fit(fit.weights, fit.active, fit.states, fit.likelihood.weights)


def settled(fit: Fit) -> Fit:
    """Go on with a better integrator for as long as the residuals are small enough to need one."""
    for _ in INTEGRATORS:
        if (finer := fit.shooting.accurate(fit.weights, fit.likelihood.resolution)) is fit.shooting:
            break
        fit = refit(fit, finer)
    return fit


def with_better_terms(fit: Fit) -> Fit:
    """Change the terms for as long as the criterion gains."""
    tried = {fit.active.tobytes()}
    for _ in range(TERM_CHANGES):
        if not fit.shooting.work or (problem := LinearProblem.about(fit)) is None:
            break
        better, failures = None, 0
        for active in chain(problem.quotients(), problem.proposals()):
            if active.tobytes() in tried:
                continue
            tried.add(active.tobytes())
            if (trial := problem.refitted(active)).lead(fit) > 0:
                better = trial
            if better or (failures := failures + 1) == TERM_TRIES or not fit.shooting.work:
                break
        if better is None:
            break
        fit = settled(better)
    return fit


def searched(fit: Fit, choose: bool = True) -> Fit:
    """Fit ever longer segments while that gains, and `choose` the terms on each length."""
    longest = fit.shooting.data.longest
    best = fit = with_better_terms(fit) if choose else fit
    while fit is best and fit.shooting.length < longest:
        if fit.likelihood.clean and fit.explains and fit.shooting.length >= CLEAN_LENGTH:
            break
        if not (fit.shooting.work or fit.likelihood.white):
            break
        length = SEGMENT_GROWTH * fit.shooting.length
        fit = refit(
            fit, replace(fit.shooting, length=longest if 1.5 * length > longest else length)
        )
        fit = with_better_terms(fit) if choose else fit
        best = fit if fit.lead(best) > 0 else best
    return best
