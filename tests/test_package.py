import re
import runpy

import pytest
from helpers import ROOT, run_python


@pytest.mark.integration
def test_import_starts_no_backend_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import fuzzy_jax
[getattr(fuzzy_jax, name) for name in fuzzy_jax.__all__ if name != "plot"]
from jax._src import xla_bridge
print(xla_bridge.backends_are_initialized(), before == {name: jax.config.values[name] for name in before})
print(sorted({"pandas", "sklearn", "matplotlib"} & set(sys.modules)))
"""
    assert run_python("-c", script).split() == ["False", "True", "[]"]


@pytest.mark.integration
def test_api_misuse_error_messages():
    assert run_python(ROOT / "tests" / "api_misuse.py") == "All messages match.\n"


def test_reference_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert generator["format_page"]() == generator["PAGE"].read_text("utf-8")


def test_relative_links_in_the_docs_resolve():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
