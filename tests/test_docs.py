"""Runs the Python blocks of the README and the manual, and the examples in docstrings."""

import doctest
import importlib
import json
import pkgutil
import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxnn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    code = "\n".join(BLOCK.findall(page.read_text()))
    exec(compile(code, str(page), "exec", dont_inherit=True), {"__name__": __name__})


def test_docstring_examples_print_what_they_show():
    names = {"jax": jax, "jnp": jnp, "jaxnn": jaxnn} | vars(jaxnn)
    results = [
        doctest.testmod(importlib.import_module(module.name), extraglobs=names)
        for module in pkgutil.walk_packages(jaxnn.__path__, "jaxnn.")
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_api_reference_covers_every_public_function_and_class():
    reference = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["reference"]()
    names = [name for name, value in vars(jaxnn).items() if callable(value) and name[0] != "_"]
    ours = [name for name in names if getattr(jaxnn, name).__module__.startswith("jaxnn.")]
    assert [name for name in ours if f"### {name}\n" not in reference] == []
    assert [name for name in ours if not getattr(jaxnn, name).__doc__] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_the_outputs_of_one_clean_run(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    kinds = {output.get("name", output["output_type"]) for c in code for output in c["outputs"]}
    assert kinds and not kinds & {"error", "stderr"}
