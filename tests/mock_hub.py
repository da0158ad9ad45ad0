"""A stand-in for the hub's client, which serves folders that a test has made."""

import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import errors

from spectral.digest import digest


def refusal(kind, message="refused"):
    """One of the client's HTTP errors, without the response that its constructor wants."""
    error = kind.__new__(kind)
    error.args = (message,)
    return error


@dataclass
class MockHub:
    cache: Path
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)
    served: list = field(default_factory=list)
    """The name of each file that was downloaded."""
    failure: Exception | None = None

    def push(self, repo, folder, branch="main"):
        commit = (digest([repo, len(self.commits)]) * 3)[:40]
        self.commits[repo, commit], self.branches[repo, branch] = folder, commit
        return commit

    def snapshot_download(self, repo, *, revision, allow_patterns, **_):
        if self.failure is not None:
            raise self.failure
        if (repo, "main") not in self.branches:
            raise refusal(errors.RepositoryNotFoundError)
        commit = self.branches.get((repo, revision or "main"), revision)
        if (repo, commit) not in self.commits:
            raise refusal(errors.RevisionNotFoundError)
        snapshot = self.cache / commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for path in self.commits[repo, commit].iterdir():
            if any(fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, snapshot)
                self.served.append(path.name)
        return str(snapshot)


def mock_hub(tmp_path, monkeypatch):
    hub = MockHub(tmp_path / "hub")
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.snapshot_download)
    return hub
