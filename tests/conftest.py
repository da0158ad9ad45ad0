import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's evidence."""
    monkeypatch.setenv("SPECTRAL_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(params=["numpy", "torch", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Where the engine works. "torch" is the GPU's code, run on the CPU."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    if request.param == "torch":
        monkeypatch.setattr("spectral.engine.arrays._HOST_DEVICES", ())
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tiny import save_tiny

    return save_tiny(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def undisturbed(tiny_folder, tmp_path_factory):
    """A witness and four batches of two tasks."""
    from recorded import tiny_plan

    from spectral.evidence.store import record

    return record(tiny_plan(tiny_folder), tmp_path_factory.mktemp("undisturbed"))
