"""The solvers give the same models on PyTorch tensors as on NumPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import drive

import polytangle as pt
from polytangle.solvers.device import OnDevice

torch = pytest.importorskip("torch")
X = drive(400, inputs=4)
Y = np.column_stack([X[:, 0] * X[:, 1] ** 2 + X[:, 2] * X[:, 3], X[:, 1] - X[:, 3] ** 2])
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("network", "sites"),
    [
        ("terms", "auto"),
        ("powers", "auto"),
        ("mps", "dual"),
        ("tree", "original"),
        ("graded", "dual"),
    ],
)
def test_a_cubic_is_recovered_on_tensors(network, sites, device, monkeypatch):
    rows, apply = [], OnDevice._apply
    monkeypatch.setattr(
        OnDevice, "_apply", lambda x, *rest: rows.append(max(x.shape, default=0)) or apply(x, *rest)
    )
    model = pt.PolynomialRegressor(network, sites, 3, effort="quick", n_jobs=1, device=device)
    fresh = 0.9 * drive(50, 1, 4)
    truth = fresh[:, 0] * fresh[:, 1] ** 2 + fresh[:, 2] * fresh[:, 3]
    assert_allclose(model.fit(X, Y).predict(fresh)[:, 0], truth, atol=1e-5)
    assert max(rows) >= 300


def test_noisy_fits_agree():
    noisy = Y[:, 0] + 0.05 * drive(400, 2)
    fits = [
        pt.PolynomialRegressor("terms", effort="quick", device=d).fit(X, noisy)
        for d in (None, "cpu")
    ]
    assert_allclose(*(fit.predict(X) for fit in fits), atol=1e-9)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_an_unusable_device_is_refused(device):
    with pytest.raises(pt.InputError, match=f"device='{device}' cannot"):
        pt.Forecaster(device=device).fit(X)
