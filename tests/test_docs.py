"""Every Python example in the documentation runs, in order within its page."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}
ABSENT = [name for name in ("sktime", "mlforecast", "darts") if not find_spec(name)]


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, block in enumerate(PAGES[page], 1):
        if not any(f"from {library}" in block for library in ABSENT):
            exec(compile(block, f"{page}, example {number}", "exec"), names)
    assert len(names) > 1
