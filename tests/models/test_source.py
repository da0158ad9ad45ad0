"""Naming a model, and fetching it from a mock of the hub."""

import pytest

from spectral.errors import SpectralError
from spectral.models.source import locate


@pytest.mark.parametrize("model", ["pythia160m", "EleutherAI/pythia-160m", "someone/unlisted"])
@pytest.mark.parametrize("revision", ["step1000", "refs/pr/3", "v1.0"])
def test_a_revision_is_kept_apart_from_the_key(model, revision):
    pinned, plain = locate(f"{model}@{revision}"), locate(model)
    assert (pinned.revision, plain.revision) == (revision, None)
    assert (pinned.name, pinned.key, pinned.spec) == (plain.name, plain.key, plain.spec)


def test_a_folder_may_have_an_at_in_its_name(tmp_path):
    (tmp_path / "run@500").mkdir()
    source = locate(str(tmp_path / "run@500"))
    assert source.is_folder and source.revision is None and source.label == "run@500"
    with pytest.raises(SpectralError, match="only a model on the hub has revisions"):
        locate(f"{tmp_path}@main")


@pytest.mark.parametrize("revision", ["", "a b", "../other", "a@b"])
def test_a_malformed_revision_is_refused(revision):
    with pytest.raises(SpectralError, match="must follow the @"):
        locate(f"pythia160m@{revision}")
