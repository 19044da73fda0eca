import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from helpers import MODEL_KINDS, assert_matches_model, fit_mixed_model, make_edge_case_rows, predict_matrix

import fuzzy_jax as fz

WARNING_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
BUILD_FLAGS = ["-O2", "-ffreestanding", "-nostdlib", "-shared", "-fPIC"]


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_export_compiles_without_warnings_or_libraries_and_matches_model(kind, tmp_path):
    model = fit_mixed_model(kind)
    X = make_edge_case_rows()
    fz.save(model, tmp_path / "m.c", name="pump")
    subprocess.run(["cc", *WARNING_FLAGS, *BUILD_FLAGS, "m.c", "-o", "m.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "m.so"))
    outputs = np.zeros(predict_matrix(model, X).shape)
    for input_row, output_row in zip(model.to_numbers(X), outputs, strict=True):
        library.pump(input_row.ctypes, output_row.ctypes)
    assert_matches_model(outputs, model, X)
    assert '1 = "gas"' in (tmp_path / "m.c").read_text()


@pytest.mark.parametrize("name", ["two words", "int", "f(){}", ""])
def test_invalid_function_name_is_rejected(name, saved_model, tmp_path):
    with pytest.raises(ValueError, match="cannot name a C function"):
        fz.save(saved_model, tmp_path / "m.c", name=name)
    assert not list(tmp_path.iterdir())
