"""A public function that is given the wrong thing raises InputError."""

from contextlib import suppress

import numpy as np
import pytest
import sympy
from plants import tank, tank_model

import polytangle as pt

F = pt.Polynomial.from_terms({(1, 1, 0): 1.0, (0, 2, 1): 2.0})
MPS = pt.to_network(F)
CALLS = {
    "to_network": pt.to_network,
    "network": lambda x: pt.to_network(F, x),
    "representation": lambda x: pt.to_network(F, "mps", x),
    "to_polynomial": pt.to_polynomial,
    "output": lambda x: pt.to_polynomial(MPS, x),
    "truncate": pt.truncate,
    "tolerance": lambda x: pt.truncate(MPS, x),
    "bond_dim": lambda x: pt.truncate(MPS, bond_dim=x),
    "entanglement": pt.entanglement,
    "partition": lambda x: pt.entanglement(F, x),
    "inner_product": lambda x: pt.entanglement(F, "mode", x),
    "data": lambda x: pt.entanglement(F, data=x),
    "cutoff": lambda x: pt.entanglement(F, cutoff=x),
    "renyi": lambda x: pt.entanglement(F).renyi(x),
    "density_matrix": lambda x: pt.density_matrix(x, [0]),
    "subset": lambda x: pt.density_matrix(F, x),
    "classify": pt.classify,
    "report": lambda x: x is tank_model() or pt.report(x),
    "backtest": lambda x: pt.backtest(x, [1.0]),
    "fit_each": lambda x: pt.fit_each(x, []),
    "read": pt.read,
    "from_terms": pt.Polynomial.from_terms,
    "from_arrays": lambda x: pt.Polynomial.from_arrays([[1, 0]], x),
    "from_sympy": pt.Polynomial.from_sympy,
    "evaluate": F,
    "save": lambda x: tank_model().save(x),
    "export": lambda x: tank_model().export(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_object_gives_a_result_or_an_input_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = [None, 3, 0.5, "text", [], [[1], [2, 3]], {"a": 1}, np.eye(3), tank(9), np.sin]
    own = [F, MPS, (MPS, 0.0), pt.entanglement(F), tank_model(), pt.Forecaster, sympy.Symbol("x")]
    unfitted = [pt.Forecaster(), pt.NeuralForecaster(), pt.PolynomialRegressor()]
    refused = 0
    for thing in plain + own + unfitted:
        refused += 1
        with suppress(pt.InputError):
            CALLS[name](thing)
            refused -= 1
    assert refused >= 15
