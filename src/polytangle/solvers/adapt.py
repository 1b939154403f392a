"""Fit a tree by sweeps, and find its ranks and penalty on held-out rows."""

from dataclasses import replace

import numpy as np

from polytangle.networks.graded import Graded
from polytangle.networks.sites import OverSites
from polytangle.solvers.core_fit import MAX_GRAM
from polytangle.solvers.holdout import EXACT, Holdout, polish
from polytangle.solvers.sweeps import Rule, State, sweep

MAX_POLISHED = 3000  # beyond this many weights, Gauss-Newton costs more than it gains


class Search:
    """Rounds of growing and then settling the bonds, within a budget of work."""

    def __init__(self, data: Holdout, bond_dim: int, work: float, rng: np.random.Generator) -> None:
        self.data, self.rule, self.work, self.rng = data, Rule(bond_dim), work, rng

    def run(self, best: State, patience: int) -> State:
        """Stop after `patience` rounds in a row gain little. Leaves the best round's `rule`."""
        rule, failures = self.rule, 0
        while failures < patience and self.work > 0 and best.error > EXACT:
            trial = self._settle(self._sweep(best, replace(rule, probes=self.rng)), rule)
            gain = best.error / trial.error
            if gain >= 1:
                best, self.rule = trial, rule
            failures = 0 if gain > 1.05 else failures + 1
            if gain < 4:
                overfitted = trial.error > 2 * trial.training_error
                rule = replace(rule, strength=rule.strength * (3 if overfitted else 1 / 30))
        return best

    def _settle(self, state: State, rule: Rule) -> State:
        """Sweep without growing while that helps.

        Spare directions mimic the error of the other cores and slow everything down, so first try
        to drop all that weigh much less than the error.
        """
        state = self._sweep(state, rule)
        for prune in 0.2, 0.0:
            gain = np.inf
            while gain > 1.2 and self.work > 0 and state.error > EXACT:
                trial = self._sweep(state, replace(rule, prune=prune))
                gain = state.error / trial.error
                state = trial if gain > 1 else state
        return state

    def _sweep(self, state: State, rule: Rule) -> State:
        state = sweep(state, self.data, rule)
        for core in state.tree.weights:
            gram = min(core.size, MAX_GRAM) ** 2 / 80
            self.work -= core.size * (self.data.y.size + gram) + 1e5
        return state


def fit_tree(
    start: State, data: Holdout, bond_dim: int, work: float, patience: int, rng: np.random.Generator
) -> OverSites:
    """Sweep, then try Gauss-Newton. Whichever does better goes on to take in the held-out rows."""

    def network(state: State) -> OverSites:
        graded = state.charges[0].any()
        return Graded.from_tree(state.fitted(), state.charges) if graded else state.fitted()

    search = Search(data, bond_dim, work, rng)
    state = search.run(start, patience)
    swept = network(state)
    if sum(weights.size for weights in swept.weights) <= MAX_POLISHED:
        steps = min(int(work / data.step_work(swept)), 250)
        polished = polish(swept, data, steps * (steps >= 4), min(search.rule.strength, 1))
        if polished.error < 0.8 * state.error:
            return polished.completed(data)
    return network(sweep(state, data.whole(), search.rule))
