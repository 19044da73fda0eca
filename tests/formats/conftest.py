from pathlib import Path

import pytest

import fuzzy_jax as fz


@pytest.fixture(scope="session")
def saved_model():
    """A learned model with categorical inputs, for tests that need no new fit."""
    return fz.load(Path(__file__).parent / "files" / "1_linear.json")
