"""Choosing where a model runs."""

import os

import torch

from spectral.errors import SpectralError


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, in that order. Under `torchrun`, this rank's GPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise SpectralError(f"There is no device named {name!r}. Choose cpu, cuda, cuda:N or mps.") from None
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise SpectralError(f"The device {name} is not available on this machine.")
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % present["cuda"])
    return device
