"""The examples in the docstrings, the README and the manual."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import gpunum as gn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {
    "gpunum": gn.__doc__,
    **{name: getattr(gn, name).__doc__ for name in gn.__all__},
    **{page.name: page.read_text().replace("```", "") for page in PAGES},
}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if ">>>" in text])
def test_examples(name):
    if "import dask" in TEXTS[name]:
        pytest.importorskip("dask.array")
    examples = doctest.DocTestParser().get_doctest(TEXTS[name], {"np": np, "gn": gn}, name, name, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


def test_the_reference_names_everything_public():
    words = set(re.findall(r"\w+", TEXTS["reference.md"]))
    assert set(gn.__all__) - words == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
