"""Find the law: try polynomials, other functions and a second order, and keep the likeliest."""

from dataclasses import replace
from functools import cmp_to_key

import numpy as np

from polytangle.base import Indices, InputError
from polytangle.constants import (
    FAMILIES,
    FAMILY_MARGIN,
    FEW_TERMS,
    IN_SIGHT,
    LAW_FLOOR,
    OUT_OF_SIGHT,
    ROUGH_LAW,
)
from polytangle.identification.laws.functions import with_functions, with_turns
from polytangle.identification.laws.library import Library, Units
from polytangle.identification.laws.request import Request
from polytangle.identification.laws.shooting import Fit, Shooting
from polytangle.identification.laws.terms import first_fit, refit, searched, with_better_terms
from polytangle.identification.laws.trajectories import Trajectories, Work
from polytangle.identification.laws.weak_form import WeakForm, WeakLaw
from polytangle.networks.formulas import spelled


@np.errstate(all="ignore")  # a trial law may diverge; its likelihood then rules it out
def discover(
    data: Trajectories, request: Request, units: Units, microseconds: float, insist: bool = True
) -> list[Fit]:
    """Return the laws that were fitted, the best first. `units` are those of the channels.

    Unless told to `insist`, it spends little or nothing on an order where no law is in sight.
    """

    def of_order(depth: int) -> list[Fit]:
        states, work = data.with_velocities() if depth == 2 else data, Work(microseconds / depth)
        weak, library = (
            WeakForm.of(states, _looks_smooth(data), work),
            request.library(depth, units),
        )
        if not np.isfinite(features := library.extended(states.variables)).all():
            formula = library.formulas[np.isfinite(features).all(axis=0).argmin() - len(features.T)]
            formula = spelled(formula, request.names(depth), library.constants)
            raise InputError(f"{formula} is not finite on every row. Change it, or drop such rows.")
        if not insist:
            holds = {weak.smooth, (False,) * len(weak.smooth)}
            offered = with_turns(weak, library)
            left = min(replace(weak, smooth=own).unexplained(offered) for own in holds)
            if left > OUT_OF_SIGHT:
                return []
            work.microseconds *= 1 if left < IN_SIGHT else 1 / 4
        return _fits(weak, library, request, units)

    first = of_order(request.depths[0])
    if (first and first[0].explains) or len(request.depths) == 1:
        return first
    if not (second := of_order(2)) or not first:
        return first or second
    # The derivative of a first-order law is a second-order one, which must do more than match it.
    earned = _plausible(second[0]) or first[0].likelihood.levels.max() > ROUGH_LAW
    return second if earned and second[0].lead(first[0]) > 0 else first


@np.errstate(all="ignore")
def continued(fit: Fit, data: Trajectories, microseconds: float) -> Fit:
    """Go on from a law on more rows."""
    data = data.with_velocities() if fit.shooting.data.depth == 2 else data

    def moved(own: Fit) -> Fit:
        length, work = _first_length(data), Work(microseconds)
        shooting = replace(own.shooting, data=data, length=length, work=work)
        return first_fit(shooting, own.weights, own.active)

    # Sensitivities to every term are costly, and are needed only if these terms do not do.
    same = searched(moved(fit.restricted()), choose=False)
    if not same.explains:
        return searched(moved(fit))
    weights = fit.weights.copy()
    weights[fit.free] = same.weights[same.free]
    shooting = replace(same.shooting, library=fit.library, programs=fit.shooting.programs)
    return same._replace(shooting=shooting, weights=weights, active=fit.active)


def ranked(fits: list[Fit]) -> list[Fit]:
    def order(one: Fit, other: Fit) -> int:
        return 1 if other.lead(one) > 0 else -1

    return sorted(fits, key=cmp_to_key(order))


def _fits(weak: WeakForm, library: Library, request: Request, units: Units) -> list[Fit]:
    """Fit the polynomial law, with up to half the work. Then try functions, and a higher degree."""
    work, plain = weak.work, weak.law(library)
    work.microseconds -= (reserve := work.microseconds / 2)
    fits = [_with_best_holds(_fitted(weak, plain))]
    work.microseconds += reserve
    weak = replace(weak, smooth=fits[0].shooting.smooth)

    def unsure() -> bool:
        return bool(work) and not _plausible(fits[0])

    if unsure() and plain.active.sum(axis=1).max() > FEW_TERMS:
        # Where the samples are too coarse for the weak form, it spends terms on its own errors.
        fits = ranked([*fits, _fitted(weak, weak.law(library, most=2))])
    if not (request.tries_functions and (unsure() or (work and not fits[0].likelihood.clean))):
        return fits
    screened = with_functions(weak, plain, _curved(fits[0]), unsure())
    laws = sorted(screened, key=lambda law: law.score)
    for law in laws[:FAMILIES]:
        close = law.score < min(plain.score, laws[0].score) + FAMILY_MARGIN
        if unsure() or (work and close and law.active.sum() <= fits[0].active.sum() + 1):
            fits = ranked([*fits, _fitted(weak, law)])
    depth, channels = weak.data.depth, len(units.unit)
    higher = replace(request, order=request.degree(depth) + (2 if channels < 3 else 1))
    if unsure() and higher.affordable:
        fits = ranked([*fits, _fitted(weak, weak.law(higher.library(depth, units)))])
    return fits


def _fitted(weak: WeakForm, law: WeakLaw) -> Fit:
    length = _first_length(weak.data)
    shooting = Shooting(weak.data, law.library, weak.smooth, length, LAW_FLOOR, weak.work)
    weights = np.append(law.library.constants, law.coefficients)
    return searched(first_fit(shooting, weights, law.active))


def _first_length(data: Trajectories) -> int:
    """Segments so short that even a rough law follows them."""
    return int(np.ceil(max(min(data.longest / 16, 2 * data.timescale), 4 * data.depth)))


def _plausible(fit: Fit) -> bool:
    """Whether a law is too good and too simple for a longer search to be worth its time."""
    return fit.explains and fit.active.sum(axis=1).max() <= FEW_TERMS


def _curved(fit: Fit) -> Indices:
    """The variables that a function may take. If a polynomial does well, it has their powers."""
    variables = fit.shooting.data.variables
    powers = fit.library.exponents[fit.active.any(axis=0), : variables.shape[1]]
    return np.flatnonzero((powers > 1).any(axis=0) | (not _plausible(fit)))


def _looks_smooth(data: Trajectories) -> tuple[bool, ...]:
    """Whether each input's steps are more like their neighbours than like no step."""
    steps = np.diff(data.inputs, axis=0)[data.within]
    return tuple((np.abs(np.diff(steps, axis=0)).sum(axis=0) < np.abs(steps).sum(axis=0)).tolist())


def _with_best_holds(fit: Fit) -> Fit:
    """Let the likelihood say of each input whether it is held between rows, or moves smoothly."""
    data = fit.shooting.data
    for k in np.flatnonzero(np.diff(data.inputs, axis=0)[data.within].any(axis=0)).tolist():
        smooth = tuple(own != (j == k) for j, own in enumerate(fit.shooting.smooth))
        other = with_better_terms(refit(fit, replace(fit.shooting, smooth=smooth)))
        fit = searched(other) if other.lead(fit) > 0 else fit
    return fit
