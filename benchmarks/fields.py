"""Fields on grids, against a local reservoir and a linear model."""

from functools import partial

import numpy as np

STARTS, LOST = 6, 0.4


def kuramoto_sivashinsky(rows, length=60, points=128, seed=0):
    """A ring, sampled every 0.25. Five Strang steps a row, with Runge-Kutta for the advection."""
    k, h = 2j * np.pi * np.fft.rfftfreq(points, length / points), 0.05
    decay, k[-1] = np.exp(-(k**2 + k**4) * h / 2), 0

    def advection(v):
        return -0.5 * k * np.fft.rfft(np.fft.irfft(v) ** 2)

    def step(x):
        v = np.fft.rfft(x)
        for _ in range(5):
            v = decay * _runge_kutta(advection, decay * v, h)
        return np.fft.irfft(v)

    start = 0.1 * np.random.default_rng(seed).normal(size=points)
    return _iterated(step, start - start.mean(), rows, 800)


def spirals(rows, side=64, edge="wrap", seed=0):
    """Two species that react and diffuse: the complex Ginzburg-Landau equation, in turbulence."""

    def rate(a):
        return a + (1 + 0.5j) * _laplacian(a, edge) - (1 - 1.5j) * abs(a) ** 2 * a

    def step(a):
        for _ in range(4):
            a = _runge_kutta(rate, a, 0.05)
        return a

    start = 0.5 * np.random.default_rng(seed).normal(size=(side, side, 2)) @ [1, 1j]
    a = _iterated(step, start, rows, 200)
    return np.hstack([a.real, a.imag])


def fitzhugh_nagumo(rows, points=80, seed=0):
    """Two species on a line with no flux at its ends. Waves cross it and collide."""

    def rate(x):
        v, w = x
        return np.stack(
            [v - v**3 / 3 - w + 0.5 + _laplacian(v, "symmetric"), 0.08 * (v + 0.7 - 0.8 * w)]
        )

    start = np.random.default_rng(seed).normal(size=(2, points // 8)).repeat(8, axis=1)
    return _iterated(
        lambda x: _runge_kutta(rate, _runge_kutta(rate, x, 0.25), 0.25), start, rows, 0
    )


def logistic_maps(rows, points=64, seed=0):
    """A ring of chaotic maps, each mixed with its neighbours."""

    def step(x):
        mapped = 3.9 * x * (1 - x)
        return mapped + 0.1 * _laplacian(mapped, "wrap")

    return _iterated(step, np.random.default_rng(seed).uniform(size=points), rows, 100)


def _laplacian(x, edge):
    padded, inner = np.pad(x, 1, edge), (slice(1, -1),) * x.ndim
    return sum(np.roll(padded, s, axis)[inner] - x for axis in range(x.ndim) for s in (1, -1))


def _runge_kutta(rate, x, h):
    a = rate(x)
    b = rate(x + h / 2 * a)
    c = rate(x + h / 2 * b)
    return x + h / 6 * (a + 2 * b + 2 * c + rate(x + h * c))


def _iterated(step, x, rows, skipped):
    found = [(x := step(x)).ravel() for _ in range(skipped + rows)]
    return np.array(found[skipped:])


def valid_run(errors):
    """Count the rows before the RMS over the columns first passes `LOST`."""
    return np.cumprod(np.sqrt((errors**2).mean(axis=1)) <= LOST).sum()


def valid_steps(fit, system, rows, steps, noise=0.0):
    """The mean steps for which forecasts from later rows stay near the field without its noise."""
    truth = globals()[system](rows + 2 * steps)
    y = truth + noise * truth.std() * np.random.default_rng(1).normal(size=truth.shape)
    forecast, lasted = fit(y[:rows]), []
    for start in np.linspace(rows, rows + steps, STARTS).astype(int):
        with np.errstate(all="ignore"):
            [run] = forecast([y[:start]], steps)
            lasted.append(valid_run((run - truth[start : start + steps]) / y[:rows].std(axis=0)))
    return {"steps": np.mean(lasted)}


CASES = {  # the system, its rows, the longest forecast, the noise; its grid; whether that is given
    "kuramoto": (("kuramoto_sivashinsky", 5000, 1000, 0.0), [128], False),
    "kuramoto_noisy": (("kuramoto_sivashinsky", 5000, 1000, 0.01), [128], False),
    "spirals": (("spirals", 500, 400, 0.0), [64, 64], True),
    "fitzhugh": (("fitzhugh_nagumo", 500, 1000, 0.0), [80], True),
    "maps": (("logistic_maps", 1000, 200, 0.0), [64], False),
}


def rows(runner):
    """A row a case. The peers are always told the grid."""
    for name in runner.chosen(CASES):
        (system, count, steps, noise), grid, given = CASES[name]
        case = partial(valid_steps, system=system, rows=count, steps=steps, noise=noise)
        key, settings = f"fields/{name}", runner.settings | ({"grid": grid} if given else {})
        figures = runner.product(key, case, "forecaster", **settings)
        reservoir, linear = (
            runner.peer(key, case, f"local:{peer}", grid=grid) for peer in ("reservoir", "linear")
        )
        yield {
            "Case": name,
            "Valid steps": figures["steps"],
            "Fit, s": figures["seconds"],
            "Peak MB": figures["megabytes"],
            "Local reservoir": reservoir["steps"],
            "Its fit, s": reservoir["seconds"],
            "Local linear": linear["steps"],
        }
