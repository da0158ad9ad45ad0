"""Telling loaded models apart by their weights, wherever those came from."""

from torch import nn

from spectral.digest import digest

_SAMPLES = 64
_REMEMBERED = "_spectral_fingerprint"


def fingerprint(model: nn.Module) -> str:
    """A digest of evenly spaced values from every parameter. Names and their order do not enter."""
    if hasattr(model, _REMEMBERED):
        return str(getattr(model, _REMEMBERED))
    flat = (weight.detach().reshape(-1) for weight in model.parameters() if not weight.is_meta)
    return digest(sorted(digest(values[:: len(values) // _SAMPLES | 1].float().tolist()) for values in flat))


def remember_fingerprint(model: nn.Module) -> None:
    """For a model of our own, before packing hides its weights."""
    setattr(model, _REMEMBERED, fingerprint(model))
