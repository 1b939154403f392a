"""Eq 6 as printed, on a chaotic map."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from plants import quick

import polytangle as pt
from polytangle.identification.narx import LINEAR
from polytangle.identification.recurrent import RECURRENT
from polytangle.selection import fitting


def henon(rows):
    y = [0.1, 0.1]
    while len(y) < rows + 50:
        y.append(1 - 1.35 * y[-1] ** 2 + 0.28 * y[-2])
    return np.array(y[50:])


def test_the_cell_learns_the_henon_map(monkeypatch):
    monkeypatch.setattr(fitting, "IDENTIFIERS", (LINEAR, RECURRENT))  # the others are slow to lose
    y = henon(405)
    model = quick(dynamics="rnn", lags=2, order=2).fit(y[:400])
    assert model.summary_.choice.dynamics == "rnn"
    assert_allclose(model.forecast(5), y[400:], atol=1e-3)
    assert np.ptp(model.interval(3), axis=0).max() < 1e-2


def test_a_saved_cell_still_follows_it():
    model, y = pt.load(Path(__file__).parent / "models" / "2" / "cell.ptm"), henon(25)
    assert_allclose(model.forecast(5, history=y[:20]), y[20:], atol=1e-3)
