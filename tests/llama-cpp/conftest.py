import models
import pytest
from support import quantise


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def f16_model(folder):
    return models.write_model(folder / "f16.gguf")


@pytest.fixture(scope="session")
def model(folder, f16_model):
    """The plug-in takes all its weights."""
    return quantise(f16_model, folder / "quantised.gguf", "q4_k_m")
