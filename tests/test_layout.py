"""The package is laid out as docs/architecture.md says."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import numpy as np

import polytangle as pt
from polytangle.identification import narx
from polytangle.selection import fitting

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("polytangle", cache_dir=None)  # deferred imports count too
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert {*TopologicalSorter(imports).static_order()} == graph.modules


def test_the_documented_kind_of_model_is_chosen_where_it_holds(monkeypatch, tmp_path):
    names = {}
    exec(re.search(r"^```python\n(.*?)^```", PAGE, re.M | re.S)[1], names)
    monkeypatch.setattr(fitting, "IDENTIFIERS", (names["AVERAGES"], narx.LINEAR))
    y = [0.0] * 8
    for shock in np.random.default_rng(0).normal(size=300):
        y.append(np.mean(y[-8:]) + shock)
    pt.Forecaster(effort="quick", n_jobs=1).fit(y).save(tmp_path / "average.ptm")
    summary = pt.load(tmp_path / "average.ptm").summary_
    assert (summary.choice.network, summary.choice.lags) == ("moving average", (*range(1, 9),))
