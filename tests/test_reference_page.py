"""Every public name is documented, and the API reference says what the docstrings say."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import hybrid_jax as hj

DOCS = Path(__file__).parents[1] / "docs"
BUILDER = runpy.run_path(str(DOCS / "build_api.py"))


@pytest.mark.parametrize("name", hj.__all__)
def test_a_public_name_has_its_arguments_and_an_example(name):
    value = getattr(hj, name)
    text = inspect.cleandoc(value.__doc__)
    assert ">>>" in text
    described = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, ]+):", text, re.M)))
    arguments = (
        () if value in (hj.NumericalError, hj.DataWarning) else inspect.signature(value).parameters
    )
    assert set(arguments) <= set(described)


def test_the_reference_is_whole_and_current():
    assert sorted(" ".join(BUILDER["TOPICS"].values()).split()) == sorted(hj.__all__)
    assert (DOCS / "api.md").read_text("utf-8") == BUILDER["page"](), "run docs/build_api.py"
