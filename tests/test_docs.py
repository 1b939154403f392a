"""Every Python example in the documentation runs, in order within its page."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}
OPTIONAL = re.compile(r"^from (sktime|mlforecast|darts)\b", re.M)


def needs(block):
    """The optional library that an example needs, or None."""
    return next(iter(OPTIONAL.findall(block)), None)


CASES = [
    pytest.param(page, library, id=f"{page}-{library}" if library else page)
    for page, blocks in PAGES.items()
    for library in dict.fromkeys(map(needs, blocks))
]


@pytest.mark.filterwarnings("ignore::polytangle.PolytangleWarning")
@pytest.mark.parametrize(("page", "library"), CASES)
def test_examples_run(page, library, tmp_path, monkeypatch):
    if library:
        pytest.importorskip(library)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, block in enumerate(PAGES[page], 1):
        if needs(block) in (None, library):
            exec(compile(block, f"{page}, example {number}", "exec"), names)
    assert len(names) > 1


def test_the_navigation_lists_every_page():
    navigation = (ROOT / "mkdocs.yml").read_text("utf-8").partition("\nnav:")[2]
    pages = {page.name for page in ROOT.glob("docs/*.md")}
    assert set(re.findall(r"[\w-]+\.md", navigation)) == pages
