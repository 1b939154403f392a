"""Chaotic systems: how many Lyapunov times a forecast stays valid."""

import warnings
from functools import partial

import numpy as np

SYSTEMS = (
    "Aizawa",
    "CellCycle",
    "Chua",
    "Colpitts",
    "Hadley",
    "Halvorsen",
    "HastingsPowell",
    "HindmarshRose",
    "HyperLorenz",
    "ItikBanksTumor",
    "Lorenz",
    "RabinovichFabrikant",
    "Rossler",
    "SprottB",
    "Thomas",
)
REGIMES = ("C1", "C2", "C3")  # all coordinates; the first alone; all, with 1% noise
PEERS = {
    "Dense": "polynomial:dense",
    "ESN": "reservoir:esn",
    "NVAR": "polynomial:nvar",
    "PySINDy": "sindy:sindy",
}
TRAINING_ROWS, STARTS, STEPS, TOLERANCE = 5000, range(5200, 8000, 300), 2000, 0.4


def errors(forecast, observed, truth, starts, steps):
    """Free runs `(start, step, channel)` and their RMS errors `(start, step)`, in training stds."""
    with np.errstate(all="ignore"):
        runs = np.asarray(forecast([observed[:start] for start in starts], steps))
        misses = runs - [truth[start : start + steps] for start in starts]
        return runs, np.sqrt(np.mean((misses / observed[:TRAINING_ROWS].std(0)) ** 2, axis=2))


def valid_steps(error):
    """Mean number of steps before the error first passes the tolerance."""
    return np.cumprod(error <= TOLERANCE, axis=1).sum(axis=1).mean()


def long_run(forecast, observed, truth):
    """Whether a 100,000-step run lies off the attractor, and whether it then gives no warning."""
    from polytangle import attractor_distance  # the peers' environment does not have it

    with warnings.catch_warnings(record=True, action="always") as warned:
        [run] = forecast([observed[:TRAINING_ROWS]], 100_000)
    by_chance = attractor_distance(*np.split(truth, 2), 7)
    strays = attractor_distance(truth, run, 7) - by_chance > 0.15
    return {"strays": int(strays), "unwarned": int(strays and not warned)}


def score(fit, path, regime, long=False):
    """Valid prediction time, and how many forecasts went 10 stds beyond the training range."""
    series = np.load(path)
    truth = series["y"][:, :1] if regime == "C2" else series["y"]
    noise = 0.01 * truth[:TRAINING_ROWS].std(0) if regime == "C3" else 0
    observed = truth + noise * np.random.default_rng(0).standard_normal(truth.shape)
    train = observed[:TRAINING_ROWS]
    runs, error = errors(forecast := fit(train), observed, truth, STARTS, STEPS)
    inside = (runs >= train.min(0) - 10 * train.std(0)) & (runs <= train.max(0) + 10 * train.std(0))
    return {
        "vpt": valid_steps(error) * series["step"] * series["exponent"],
        "blow_ups": int(np.sum(~inside.all(axis=(1, 2)))),
    } | (long_run(forecast, observed, truth) if long else {})


def measure(runner, regime, system, peers):
    """Figures of the product and of `peers`, by name."""
    key = f"chaos/{regime}/{system}"
    case = partial(score, path=runner.generated(system), regime=regime)
    long = partial(case, long=True)
    figures = {"polytangle": runner.product(key, long, "forecaster", **runner.settings)}
    figures |= {name: runner.peer(key, case, PEERS[name]) for name in peers}
    if peers and regime == "C3":
        figures["True equations"] = runner.peer(key, case, "kalman:kalman", system=system)
    return figures


def rows(runner):
    """For each regime: a row a system, then the summary over systems."""
    for regime in runner.options.regimes:
        # SINDy models the whole state, so one coordinate is not enough for it.
        peers = [name for name in PEERS if (name, regime) != ("PySINDy", "C2")]
        results = {s: measure(runner, regime, s, peers) for s in runner.options.only or SYSTEMS}
        for system, result in results.items():
            yield _row(regime, system, {name: result[name]["vpt"] for name in result}, peers)
        for label, figure, summary in [
            ("**Geometric mean**", "vpt", lambda times: np.prod(times) ** (1 / len(times))),
            (f"Blow-ups in {len(results) * len(STARTS)}", "blow_ups", sum),
            ("Mean fit, s", "seconds", np.mean),
        ]:
            cells = {
                name: summary([result[name][figure] for result in results.values()])
                for name in next(iter(results.values()))
            }
            yield _row(regime, label, cells, peers if figure == "vpt" else None)
        for label, figure in [("Long runs off the attractor", "strays"), ("Unwarned", "unwarned")]:
            systems = [system for system, result in results.items() if result["polytangle"][figure]]
            yield _row(regime, label, {"polytangle": " ".join(systems) or 0}, None)


def _row(regime, label, cells, peers):
    ratio = cells["polytangle"] / np.max([cells[name] for name in peers]) if peers else ""
    return {"Regime": regime, "System": label, "Ratio to best peer": ratio, **cells}
