"""The experiments that the paper lacks. Each prints its figures and redraws its picture in docs/.

Run `python -m benchmarks.experiments [experiment ...]` with one BLAS thread.
"""

import argparse
import time
from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import entr
from scipy.stats import spearmanr, zscore

import polytangle as pt
from benchmarks.volterra import SYSTEMS, TEST_ROWS, record
from polytangle.constants import RUNGS
from polytangle.data.series import Series
from polytangle.identification import volterra
from polytangle.identification.problem import Problem
from polytangle.identification.protocol import Budget
from polytangle.models.settings import Settings
from polytangle.networks import chains
from polytangle.selection.trials import try_out
from polytangle.selection.validation import Validation
from polytangle.solvers.selection import select_terms

DOCS = Path(__file__).parents[1] / "docs"
ERROR = 0.01


def panels(count, **shared):
    figure = Figure((min(3.8 * count, 10.5), 3.3), layout="constrained")
    axes = figure.subplots(1, count, **shared)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure, name):
    figure.savefig(DOCS / f"experiments-{name}.png", dpi=90)


# The bond dimension for each law. Every family is linear in each variable.


def automaton(n, core, end):
    """The MPS that repeats a (left, degree, right) core from state 0 to state `end`."""
    return [core[:1], *[core] * (n - 2), core[..., [end]]]


def neighbours(n):
    core = np.zeros((3, 2, 3))
    core[0, 0, 0] = core[0, 1, 1] = core[1, 1, 2] = core[2, 0, 2] = 1
    return automaton(n, core, 2)


def half_products(n):
    """The sum of all products of n/2 variables. The bond counts the factors so far."""
    return automaton(n, np.stack([np.eye(n // 2 + 1, k=k) for k in (0, 1)], axis=1), n // 2)


def listed(powers):
    """Give each term a random coefficient."""
    values = np.random.default_rng(0).normal(size=(len(powers), 1))
    return chains.from_entries(powers, values, np.tile(np.eye(2), (powers.shape[1], 1, 1)))


def all_pairs(n):
    return listed(sum(np.eye(n, dtype=int)[own] for own in np.triu_indices(n, 1)))


LONG = (4, 8, 16, 32, 64, 128)
FAMILIES = {
    "disentangled: product": (lambda n: automaton(n, np.ones((1, 2, 1)), 0), LONG),
    "area: neighbours": (neighbours, LONG),
    "log: half products": (half_products, LONG),
    "log: all pairs": (all_pairs, LONG),
    "volume: all terms": (lambda n: listed(np.array([*np.ndindex(*[2] * n)])), (4, 8, 12, 16)),
}


def laws():
    """The bond and the weights of the MPS that holds each family to 1%."""
    figure, axes = panels(3, sharex=True)
    for name, (family, sizes) in FAMILIES.items():
        rows = []
        for n in sizes:
            mps = chains.as_tree(family(n))
            small = pt.truncate(mps, ERROR)[0]
            rows.append((pt.entanglement(mps).entropies.max(), small.bond_dim, small.n_weights))
        entropies, bonds, weights = np.transpose(rows)
        for panel, values in zip(axes, (entropies, bonds, weights), strict=True):
            panel.plot(sizes, values, "o-", label=name, markersize=4)
        power = np.diff(np.log(weights[-2:])) / np.diff(np.log(sizes[-2:]))
        print(f"{name}: sites {sizes}, bonds {bonds}, e^S {np.exp(entropies).round(1)}", end=", ")
        print(f"weights {weights}, last growing as L^{power[0]:.1f}")
    titles = "Largest entropy, nats", "Bond for 1% error", "Weights for 1% error"
    for panel, title, scale in zip(axes, titles, ("linear", "log", "log"), strict=True):
        panel.set(title=title, xlabel="sites", xscale="log", yscale=scale)
        panel.set_xticks(LONG, LONG)
        panel.set_xticks([], minor=True)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save(figure, "laws")


# Networks of equal size. Each is a list of steps (position, inputs, outputs). A step views the
# state as (position, inputs, the rest) and maps the middle axis to `outputs`. Without a position
# it moves the leading `inputs` to the end, which turns the ring.

SITES = 16


def ising(field, ring):
    """The ground state of the transverse-field Ising chain, as 2^16 coefficients."""
    states = np.arange(2**SITES)
    flips = [states ^ (1 << k | 1 << (k + 1) % SITES) for k in range(SITES - 1 + ring)]
    diagonal = field * (2.0 * np.bitwise_count(states) - SITES)

    def energy(state):
        return diagonal * state - sum(state[flip] for flip in flips)

    even = 1.0 - np.bitwise_count(states) % 2
    return eigsh(LinearOperator((len(states),) * 2, energy), 1, which="SA", v0=even)[1][:, 0]


def mps_steps(bond):
    dims = [min(bond, 2**k, 2 ** (SITES - k)) for k in range(SITES + 1)]
    return [(1, 2 * dims[k], dims[k + 1]) for k in range(SITES)]


def tree_steps(bond, disentangle=False):
    """With `disentangle`, the MERA of `polytangle.networks.mera`."""
    steps, dim = [], 2
    for pairs in 8, 4, 2:
        if disentangle:
            gates = [(dim ** (2 * k), dim**2, dim**2) for k in range(pairs)]
            steps += [(None, dim ** (2 * pairs - 1), 0), *gates, (None, dim, 0)]
        new = min(bond, dim**2)
        steps += [(new**k, dim**2, new) for k in range(pairs)]
        dim = new
    return [*steps, (1, dim**2, 1)]


def stepped(state, step, matrix):
    if matrix is None:
        return state.reshape(step[1], -1).T.ravel()
    return (matrix.T @ state.reshape(step[0], len(matrix), -1)).ravel()


def unfolded(state, position, size):
    return state.reshape(position, size, -1).swapaxes(0, 1).reshape(size, -1)


def started(target, steps, spread, rng):
    """Draw each disentangler near the identity, and take each isometry from an SVD."""
    matrices, state = {}, target
    for k, (position, inputs, outputs) in enumerate(steps):
        if position and inputs == outputs:
            matrices[k] = polar(np.eye(inputs) + spread * rng.normal(size=(inputs, inputs)))
        elif position:
            block = unfolded(state, position, inputs)
            matrices[k] = np.linalg.eigh(block @ block.T)[1][:, -outputs:]
        state = stepped(state, steps[k], matrices.get(k))
    return matrices


def closest(target, steps, matrices):
    """Return the weights and the error of the network nearest to a unit vector.

    The tensors are isometries. L-BFGS moves them all at once, through their polar factors.
    """
    ends = np.cumsum([matrix.size for matrix in matrices.values()])

    def loss(weights):
        parts = zip(matrices, np.split(weights, ends[:-1]), strict=True)
        svds = {k: np.linalg.svd(part.reshape(matrices[k].shape), False) for k, part in parts}
        states, model, slopes = [target], np.ones(1), []
        for k, step in enumerate(steps):
            states.append(stepped(states[-1], step, svds[k].U @ svds[k].Vh if k in svds else None))
        for k, (position, inputs, outputs) in reversed(list(enumerate(steps))):
            if not position:
                model = model.reshape(-1, inputs).T.ravel()
                continue
            left, values, right = svds[k]
            pull = unfolded(states[k], position, inputs) @ unfolded(model, position, outputs).T
            inner = left.T @ (pull := pull @ right.T)
            turn = left @ ((inner - inner.T) / np.add.outer(values, values))
            slopes.insert(0, ((turn + (pull - left @ inner) / values) @ right).ravel())
            model = stepped(model, steps[k], (left @ right).T)
        squared = np.sum((target - states[-1] * model) ** 2)
        return np.log(squared), -2 * states[-1] * np.concatenate(slopes) / squared

    start = np.concatenate([matrix.ravel() for matrix in matrices.values()])
    found = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxfun": 600, "ftol": 1e-5}
    )
    return len(start), np.exp(found.fun / 2)


def polar(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def geometries():
    """The error of each network against its size, on area-law and log-law targets."""
    shapes = {
        "MPS": [mps_steps(bond) for bond in (2, 3, 4, 5, 6, 8, 11)],
        "tree": [tree_steps(bond) for bond in (2, 3, 4, 5, 6, 8, 11)],
        "MERA": [tree_steps(bond, disentangle=True) for bond in (2, 3, 4)],
    }
    figure, axes = panels(4, sharex=True, sharey=True)
    targets = [(law, h, ring) for ring in (False, True) for law, h in (("area", 2), ("log", 1))]
    for panel, (law, field, ring) in zip(axes, targets, strict=True):
        target, rng = ising(field, ring), np.random.default_rng(0)
        title, curves = f"{law} law, {'ring' if ring else 'open chain'}", {}
        for name, networks in shapes.items():
            spreads = (0.01, 0.1) if name == "MERA" else (0,)
            curves[name] = np.transpose(
                [
                    min(closest(target, steps, started(target, steps, s, rng)) for s in spreads)
                    for steps in networks
                ]
            )
            panel.loglog(*curves[name], "o-", label=name, markersize=4)
        panel.set(title=title, xlabel="weights")
        for name, curve in curves.items():
            errors = np.exp(np.interp(np.log(sizes := curves["MERA"][0]), *np.log(curve)))
            print(
                f"{title}, {name}: at {sizes} weights, {[f'{e:.1e}' for e in errors]}", flush=True
            )
    axes[0].set_ylabel("relative error")
    axes[0].legend()
    save(figure, "geometries")


# Entropy against chaos.


def henon(a, b, rows):
    y = [0.1, 0.1]
    while len(y) < rows + 1000:
        y.append(1 - a * y[-1] ** 2 + b * y[-2])
    return np.array(y[1000:])


def henon_point(a, b):
    """The largest Lyapunov exponent, and the entropy of the map on its own orbit."""
    y, (p, q), growth = henon(a, b, 10_000), (1.0, 0.0), 0.0
    for value in y.tolist():
        p, q = -2 * a * value * p + b * q, p
        length = (p * p + q * q) ** 0.5
        p, q, growth = p / length, q / length, growth + np.log(length)
    f = pt.Polynomial.from_terms({(0, 0): 1, (2, 0): -a, (0, 1): b})
    return growth / len(y), pt.entanglement(f, data=np.column_stack([y[1:], y[:-1]])).entropies[0]


def maps():
    """Two sweeps of the Henon map."""
    figure, axes = panels(3)
    sweeps = {
        "a, at b = 0.3": (a := np.linspace(1, 1.4, 101), [(value, 0.3) for value in a]),
        "b, at a = 1.4": (b := np.linspace(0, 0.3, 101), [(1.4, value) for value in b]),
    }
    for panel, (name, (values, points)) in zip(axes, sweeps.items(), strict=False):
        exponents, entropies = np.transpose([henon_point(*point) for point in points])
        panel.plot(values, exponents, color="0.5", label="Lyapunov exponent", linewidth=1)
        colour = axes[2].plot(exponents, entropies, ".", label=name)[0].get_color()
        panel.plot(values, entropies, color=colour, label="entropy")
        panel.set(xlabel=name, ylabel="nats")
        panel.legend(loc="lower right", frameon=False)
        panel.set_ylim(-0.85, 0.45)
        print(f"{name}: rank correlation {spearmanr(exponents, entropies)[0]:.2f}")
        for kind, own in ("chaotic", exponents > 0.01), ("periodic", exponents < -0.01):
            print(f"  {own.sum()} {kind}: entropy {entropies[own].min():.3f}", end=" ")
            print(f"to {entropies[own].max():.3f}, exponent up to {exponents[own].max():.2f}")
    axes[2].set(xlabel="Lyapunov exponent", ylabel="entropy")
    axes[2].legend()
    save(figure, "henon")


TICK, TICKS, RING = 0.0125, (2, 4, 8, 16, 24, 32), 16


def advanced(x, forcing, ticks):
    """Take Runge-Kutta steps of Lorenz-96, whose variables run down the first axis."""

    def field(x):
        return (np.roll(x, -1, 0) - np.roll(x, 2, 0)) * np.roll(x, 1, 0) - x + forcing

    for _ in range(ticks):
        slopes = [field(x)]
        for share in 0.5, 0.5, 1:
            slopes.append(field(x + share * TICK * slopes[-1]))
        x = x + TICK / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    return x


def attractor(forcing, rng):
    """Return (variables, samples) states, and the largest Lyapunov exponent."""
    x = advanced(forcing + rng.normal(size=(RING, 20)), forcing, 4000)
    nudge, states, growth = rng.normal(size=x.shape), [], []
    for _ in range(200):
        nudge *= 1e-7 / np.linalg.norm(nudge, axis=0)
        x, moved = np.hsplit(advanced(np.hstack([x, x + nudge]), forcing, 40), 2)
        states.append(x)
        growth.append(np.log(np.linalg.norm(nudge := moved - x, axis=0) / 1e-7))
    return np.hstack(states), np.mean(growth[50:]) / (40 * TICK)


def sampled_entropies(states, forcing, rng, size=200):
    """Of the map to the variable just right of the middle cut, from a matrix of its values."""
    x = rng.choice(states.ravel(), (RING, size))  # all the variables have one marginal
    x = np.vstack([np.repeat(x[: RING // 2], size, 1), np.tile(x[RING // 2 :], size)])
    for ticks in np.diff(TICKS, prepend=0):
        x = advanced(x, forcing, ticks)
        values = x[RING // 2].reshape(size, size)
        weights = np.linalg.svd(values - values.mean(), compute_uv=False) ** 2
        yield entr(weights / weights.sum()).sum()


def fitted_entropy(states, forcing, ticks):
    """The same, from a sparse polynomial fitted on the attractor."""
    pair = states.T, advanced(states, forcing, ticks)[[RING // 2]].T
    x, y = ((values - states.mean()) / states.std() for values in pair)
    f = reduce(lambda f, order: select_terms(x, y, order, 300, f), (2, 3, 4), None)
    return pt.entanglement(f, data=x, cutoff=1e-3).entropies[RING // 2 - 1]


def lattices():
    """Lorenz-96 over its sampling step, with and without chaos."""
    figure, axes = panels(2, sharey=True)
    steps = TICK * np.array(TICKS)
    for forcing in 2, 3, 5, 8, 12:
        states, exponent = attractor(forcing, rng := np.random.default_rng(0))
        entropies = np.array([*sampled_entropies(states, forcing, rng)])
        label = f"F = {forcing}, exponent {abs(exponent):.2f}"
        axes[0].plot(steps, entropies, "o-", label=label, markersize=4)
        axes[1].plot(steps * states.std(), entropies, "o-", markersize=4)
        print(f"{label}, deviation {states.std():.2f}: at steps {steps}, {entropies.round(3)}")
        if forcing == 8:
            print("  fitted:", np.round([fitted_entropy(states, 8, t) for t in TICKS[:3]], 3))
    axes[0].set(xlabel="sampling step", ylabel="entropy, nats")
    axes[1].set(xlabel="sampling step times the variables' deviation")
    axes[1].legend(*axes[0].get_legend_handles_labels(), loc="lower right", frameon=False)
    save(figure, "lorenz96")


# The choice of sites for a Volterra system


def sites():
    """The held-out errors and the seconds of the first fits, over either kind of site."""
    budget = Budget(1500, *RUNGS[0][1:4], rung=0, last=False)
    for name, noise in product(SYSTEMS, (0, 0.05)):
        u, _, y = (zscore(x[:-TEST_ROWS]) for x in record(name, noise, 0))
        validation = Validation.of(problem := Problem.of(Settings(), Series.of(y, u)))
        training, start = validation.folds[0].training, time.process_time()
        chosen = volterra.less_entangled(training, memory := volterra.memory_of(training))
        print(f"{name}, noise {noise}: {chosen} in {time.process_time() - start:.2f} s", end="")
        for kind, candidates in {
            "original": volterra.original_candidates(problem, memory),
            "dual": [volterra.SparseCandidate(memory), volterra.dual_mps(problem, memory)],
        }.items():
            start = time.process_time()
            score = min(try_out(validation, budget, (own,)).score for own in candidates)
            print(f"; {kind} {np.exp(score):.2g} in {time.process_time() - start:.2f} s", end="")
        print(flush=True)


EXPERIMENTS = {
    "laws": laws,
    "geometries": geometries,
    "henon": maps,
    "lorenz96": lattices,
    "sites": sites,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", help=", ".join(EXPERIMENTS))
    for name in parser.parse_args().experiments or EXPERIMENTS:
        EXPERIMENTS[name]()
