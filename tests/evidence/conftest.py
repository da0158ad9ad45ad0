import pytest
from recorded import tiny_plan
from tiny import save_tiny

from spectral.evidence.store import record


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def undisturbed(tiny_folder, tmp_path_factory):
    """A witness and four batches of two tasks."""
    return record(tiny_plan(tiny_folder), tmp_path_factory.mktemp("undisturbed"))
