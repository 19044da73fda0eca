import nbclient
import nbformat
import pytest
from helpers import ROOT

pytestmark = pytest.mark.integration

# Runs before the notebook's cells, which are unchanged. At its default capacity of 64 rules, d' takes over a
# minute to compile.
SETUP_CODE = """
import fuzzy_jax as fz

reduced = fz.vq.ALGORITHMS["d'"].replace(capacity=4, attempts=1, epochs=200, backend="portable")
fz.vq.ALGORITHMS = {"d'": reduced}
"""


def test_quickstart_runs_and_displays_rules_and_figures(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "experiments" / "quickstart.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SETUP_CODE))
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    displays = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in display for display in displays) >= 5
    assert any("THEN" in display.get("text/html", "") for display in displays)
