"""Public names are documented, and each example runs, with np, pd and pt, in an empty folder."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name, walk_packages

import numpy as np
import pandas as pd
import pytest

import polytangle as pt
from polytangle import nn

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


PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
ENTRIES = dict(re.findall(r"^::: (\S+)\n(?:    options: \{members: (.*)\})?", PAGE, re.M))
RESULTS = PAGE.partition("## Results")[2].partition("##")[0]


def shown(path, members):
    """Yield what the reference shows for one entry: its functions, classes and methods."""
    entry = resolve_name(path)
    if inspect.ismodule(entry):
        names = [k for k, x in vars(entry).items() if getattr(x, "__module__", "") == path]
    else:
        yield path, entry
        own = [c for c in getattr(entry, "__mro__", ()) if c.__module__.startswith("polytangle")]
        names = re.findall(r"\w+", members) if members else {k for c in own for k in vars(c)}
    for name in sorted(names):
        if not name.startswith("_") and callable(member := getattr(entry, name, None)):
            yield f"{path}.{name}", member


PUBLIC = dict(pair for entry in ENTRIES.items() for pair in shown(*entry))


def test_the_reference_lists_every_public_name():
    names = {f"{module.__name__}.{name}" for module in (pt, nn) for name in module.__all__}
    assert names <= ENTRIES.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_gives_arguments_result_and_example(name):
    text = inspect.getdoc(public := PUBLIC[name])
    assert "Example:" in text and ">>>" in text
    if f"::: {name}\n" in RESULTS or (inspect.isclass(public) and issubclass(public, Exception)):
        return  # callers do not build these
    signature = inspect.signature(public)
    described = re.findall(r"^    \**(\w+):", text.partition("Args:")[2], re.M)
    assert signature.parameters.keys() - {"self"} <= set(described)
    if not inspect.isclass(public) and signature.return_annotation is not None:
        assert "Returns:" in text
