"""Printed equations, run without the library and compared with it."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from plants import drive, every_model, logistic, quick, respond, tank, tank_model

import polytangle as pt

pytestmark = pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")


def run_text(text, columns, times):
    """Execute printed equations as Python, on columns that are dictionaries by time."""
    space = {"Min": min, "Max": max, "sqrt": np.sqrt} | columns
    code = compile(text, "equations", "exec")
    for t in times:
        exec(code, space | {"t": t})
    return columns


@pytest.mark.parametrize("kind", [k for k in every_model() if k[0] != "flow"], ids="-".join)
def test_printed_steps_are_the_model(kind):
    model, past, u = tank_model(*kind), tank(300), 2 * drive(20, 5, 2)
    columns = {name: {-1: past[name].iloc[-1]} for name in past}
    for name, values in zip("ab", u.T, strict=True):
        columns[name] |= enumerate(values)
    columns |= {f"state{k}": {0: x} for k, x in enumerate(model.stepper().state, 1)}
    level = run_text(model.equations(expand=False, max_terms=2000), columns, range(20))["level"]
    assert_allclose([level[t] for t in range(20)], model.forecast(20, u=u), atol=1e-9)


def test_a_polynomial_is_expanded_in_the_units_of_the_data():
    u = 100 * np.append(0, drive(319))
    y = respond(u, lambda y, u, t: 0.9 * y[t - 1] + 1e-5 * u[t - 1] ** 3)
    model = quick(lags=1, input_lags=[1], order=3, network="terms").fit(y[:300], u[:300])
    found = run_text(model.equations(), {"y": {299: y[299]}, "u": u}, range(300, 320))["y"]
    assert_allclose(list(found.values())[1:], model.forecast(20, u=u[300:]), atol=1e-9)
    short = model.equations(digits=6)
    assert short.startswith("y[t] = 1.0e-5*u[t-1]**3 + 0.9*y[t-1]\n")
    assert "Shortened to 6 digits" in short
    assert r"\text{y}_{t} &= 1.0 \cdot 10^{-5} \text{u}_{t-1}^{3}" in model.equations(
        "latex", digits=6
    )
    [equation] = model.equations("sympy")
    assert float(equation.rhs.coeff(sympy.Symbol("u[t-1]"), 3)) == pytest.approx(1e-5)


def test_an_expansion_that_rounding_would_ruin_is_shown_as_steps():
    x = 1e6 + logistic(200)
    model = quick(lags=1, order=2, network="terms").fit(x)
    found = run_text(model.equations(), {"y": {199: x[-1]}}, [200])["y"][200]
    assert found == pytest.approx(model.forecast(1)[0], abs=1e-7)


def test_an_enormous_model_gives_its_structure():
    model = quick(lags=30, order=8, network="powers", horizon=1).fit(drive(400))
    text = model.equations(max_terms=20)
    assert all(part in text for part in ("Too large", "48,903,492 terms", "network powers"))
    with pytest.raises(pt.InputError, match="Too large"):
        model.equations("sympy", max_terms=20)
