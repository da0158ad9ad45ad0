"""Downloading from the Hugging Face hub, and saying what to do when that fails."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from spectral.errors import SpectralError
from spectral.models.registry import MODELS, find

_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


class HubUnreachable(SpectralError):
    """The hub did not serve the request, so nothing is known to be wrong with the model or its name."""


def download(repo: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The cache's folder for this revision, with the top-level files that match the patterns."""
    from huggingface_hub import is_offline_mode, snapshot_download
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            # Only a download that takes a while is worth showing.
            super().__init__(*args, **options | {"delay": 2})

    try:
        folder = snapshot_download(
            repo,
            revision=revision,
            allow_patterns=list(patterns),
            ignore_patterns="*/*",
            tqdm_class=Bar,
            local_files_only=is_offline_mode(),  # Given a commit, some releases would list it online.
        )
    except Exception as error:  # The hub's client raises its own, its HTTP library's and the system's.
        raise _explained(error, repo, revision) from error
    return Path(folder)


def _explained(error: Exception, repo: str, revision: str | None) -> SpectralError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return SpectralError(
            f"{repo} is gated. Ask for access at https://huggingface.co/{repo}, then {_LOG_IN}."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return SpectralError(f"{repo} has no branch, tag or commit named {revision} on the hub.")
    listed = find(repo) is not None
    if not listed and (near := get_close_matches(repo.lower(), MODELS, 1)):
        advice = f"Did you mean {near[0]}?"
    elif isinstance(error, errors.RepositoryNotFoundError):
        advice = f"Check the name. If the model is private, {_LOG_IN}."
    else:
        advice = "Check the network and the name, or give a folder."
    named = f"{repo}@{revision}" if revision else repo
    subject = named if listed else f"{named}, which is no registry key or folder,"
    cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    # By name, since the client's releases use different HTTP libraries.
    broken_off = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    unreachable = broken_off or isinstance(error, errors.LocalEntryNotFoundError | ConnectionError)
    kind = HubUnreachable if unreachable else SpectralError
    return kind(f"Cannot download {subject} from the hub ({cause}). {advice}")
