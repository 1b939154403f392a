"""Every example in a docstring runs, with np, pd and pt predefined, in an empty folder."""

import doctest
from importlib import import_module
from pkgutil import walk_packages

import numpy as np
import pandas as pd
import pytest

import polytangle as pt

EXAMPLES = [
    found
    for module in walk_packages(pt.__path__, "polytangle.")
    for found in doctest.DocTestFinder().find(import_module(module.name))
    if found.examples
]


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {"np": np, "pd": pd, "pt": pt}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    differences = []
    assert not runner.run(example, out=differences.append).failed, "".join(differences)
