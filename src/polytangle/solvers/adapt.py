"""Fit a tree by sweeps, and find its ranks and penalty on held-out rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import ceil, sqrt

import numpy as np

from polytangle.networks.canonical import extrapolate
from polytangle.networks.tree import OverSites
from polytangle.solvers.core_fit import MAX_GRAM
from polytangle.solvers.split import EXACT, Split, refine_early_stopped
from polytangle.solvers.starts import best_of, narrowed, redrawn
from polytangle.solvers.sweeps import SweepSettings, SweepState, sweep

MAX_REFINED = 3000  # beyond this many weights, Gauss-Newton costs more than it gains


class RankSearch:
    """Rounds of growing the bonds and then sweeping to convergence, within a budget of work."""

    def __init__(self, data: Split, bond_dim: int, effort: float, rng: np.random.Generator) -> None:
        self.data, self.rule, self.rng = data, SweepSettings(bond_dim), rng
        self.work, self.patience = data.budget(effort), 1 + ceil(2 * sqrt(effort))

    def run(self, start: SweepState) -> SweepState:
        """Stop after `patience` rounds in a row gain little. Leaves the best round's `rule`."""
        best, state, rule, failures = start, start, self.rule, 0
        while failures < self.patience and self.work > 0 and best.error > EXACT:
            state = self._converge(self._sweep(state, replace(rule, probes=self.rng)), rule)
            gain = best.error / state.error
            if gain >= 1:
                best, self.rule = state, rule
            failures = 0 if gain > 1.1 else failures + 1
            if gain < 4:
                overfitted = (
                    state.error / start.error > 2 * state.training_error / start.training_error
                )
                rule = replace(rule, strength=rule.strength * (3 if overfitted else 1 / 30))
        return best

    def _converge(self, state: SweepState, rule: SweepSettings) -> SweepState:
        """Sweep without growing while that helps.

        Spare directions mimic the error of the other cores and slow everything down, so first try
        to drop all that weigh much less than the error.
        """
        state = self._sweep(state, rule)
        prune = 0.2
        while self.work > 0 and state.error > EXACT:
            before, trial = state, self._sweep(state, replace(rule, prune=prune))
            state = min(
                before, trial, *self._extrapolated(before, trial), key=lambda state: state.error
            )
            if before.error < 1.2 * state.error:
                if not prune or trial.tree.n_weights == before.tree.n_weights:
                    break
                prune = 0.0
        return state

    def _extrapolated(self, before: SweepState, after: SweepState) -> Iterator[SweepState]:
        """Sweeps converge linearly, so guess where they would end (Aitken's extrapolation)."""
        rate = sqrt(after.training_error / before.training_error)
        if 0.1 < rate < 0.99 and all(map(np.array_equal, before.charges, after.charges)):
            for factor in rate / (1 - rate), rate / (2 - 2 * rate):
                state = after._replace(tree=extrapolate(before.tree, after.tree, factor))
                error = max(self.data.error(state.network()), EXACT)
                scaled = after.training_error * error / after.error
                yield state._replace(error=error, training_error=scaled)

    def _sweep(self, state: SweepState, rule: SweepSettings) -> SweepState:
        state = sweep(state, self.data, rule)
        for core in state.tree.weights:
            gram = min(core.size, MAX_GRAM) ** 2 / 80
            self.work -= core.size * (self.data.y.size + gram) + 1e5
        return state


def fit_tree(
    start: SweepState, data: Split, bond_dim: int, effort: float, rng: np.random.Generator
) -> OverSites:
    """Sweep, then try Gauss-Newton. Whichever does better goes on to take in the held-out rows.

    Once a bond is at its cap, growth offers no way out of a local minimum, so try other starts.
    Original sites can be permuted, which makes such minima many, so there start from wider bonds.
    """
    search = RankSearch(data, bond_dim, effort, rng)
    state = search.run(start)
    swept, work = state.network(), data.budget(effort)
    if swept.n_weights <= MAX_REFINED and 8 * data.step_work(swept) <= work:
        bonds = state.charges[len(swept.sites) : -1]
        capped = any(np.bincount(charges).max() >= bond_dim for charges in bonds)
        starts = islice(redrawn(swept, rng), None if capped else 1)
        refined = best_of(starts, data, effort, min(search.rule.strength, 1))
        if capped and swept.sites.representation == "original" and refined.error > EXACT:
            wider = narrowed(swept.to_tree(), refined.error, data, rng)
            for own in islice(wider, int(4 * effort)):
                trial = refine_early_stopped(own, data, 60, 0.01)
                if (refined := min(refined, trial, key=lambda one: one.error)).error <= EXACT:
                    break
        if refined.error < 0.8 * state.error:
            return refined.completed(data)
    return sweep(state, data.whole(), search.rule).network()
