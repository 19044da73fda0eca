import os
from dataclasses import dataclass

import numpy as np
import pytest
from systems import make_tipper

import fuzzy_jax as fz
from fuzzy_jax.core.architectures import Architecture
from fuzzy_jax.formats import storage
from fuzzy_jax.models import FittedModel, ParametricModel


@dataclass(frozen=True)
class UnregisteredArchitecture(Architecture):
    def apply(self, parameters, x):
        return x @ parameters


class CustomModel(FittedModel):
    def format_heading(self):
        return "custom"


def test_interrupted_save_leaves_existing_file_intact(saved_model, tmp_path, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fz.save(saved_model, tmp_path / "m.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_unknown_suffix_or_option_is_rejected(saved_model, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.json or \.fis or \.fll or \.c\."):
        fz.save(saved_model, tmp_path / "m.txt")
    with pytest.raises(ValueError, match=r"must end in \.json or \.fis or \.fll\."):
        fz.load(tmp_path / "m.c")
    with pytest.raises(ValueError, match=r"\.json file takes no option 'gain'"):
        fz.save(saved_model, tmp_path / "m.json", gain=2)


def test_oversized_file_is_rejected(saved_model, tmp_path, monkeypatch):
    fz.save(saved_model, tmp_path / "m.json")
    monkeypatch.setitem(storage.FORMATS, ".json", storage.FORMATS[".json"]._replace(max_bytes=100))
    with pytest.raises(ValueError, match="over the limit"):
        fz.load(tmp_path / "m.json")


def test_object_without_a_record_is_rejected(saved_model, tmp_path):
    with pytest.raises(TypeError, match=r"Model\.from_rules"):
        fz.save(saved_model.rules, tmp_path / "m.json")
    with pytest.raises(TypeError, match="No file format holds a CustomModel"):
        fz.save(CustomModel(), tmp_path / "m.json")


def test_model_class_unsupported_by_format_is_rejected(tmp_path):
    system = make_tipper()
    model = ParametricModel(UnregisteredArchitecture(), np.ones((2, 1)), system.schema, system.target)
    for suffix in ".fis", ".fll", ".c":
        with pytest.raises(ValueError, match=f"{suffix} file cannot express this ParametricModel.*json"):
            fz.save(model, tmp_path / f"m{suffix}")
    with pytest.raises(TypeError, match="register_architecture"):
        fz.save(model, tmp_path / "m.json")
    with pytest.raises(ValueError, match="cannot express this System, only a learned Model"):
        fz.save(system, tmp_path / "m.c")
    assert not list(tmp_path.iterdir())
