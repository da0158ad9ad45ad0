"""Opening a model for a command, in the order that reports a mistake soonest."""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.text import printable

if TYPE_CHECKING:
    from spectral.models.loading import Model

_LIBRARIES = "transformers.modeling_layers"
"""What any model's own module imports, and with it torch."""


def open_model(source: Source, settings: Settings, twin: int | None = None) -> "Model":
    """Finds the model before torch takes its seconds to import, and says how it will run."""
    weights = source.weights
    _import_libraries()

    from spectral.models.loading import Model

    model = Model(source, settings, twin)
    pinned = f"@{source.revision}" if source.revision not in (None, weights) else ""
    base = "" if source.adapter is None else f", an adapter for {source.base.label}"
    control = "" if twin is None else f", untrained twin of seed {twin}"
    how = f"{model.precision} on {model.facts['device']}, {model.format} prompts"
    print(printable(f"{source.label}{pinned} ({weights[:8]}){base}{control}: {how}"), file=sys.stderr)
    return model


def _import_libraries() -> None:
    """Keeps the garbage collector from walking the libraries' many objects, which last until exit."""
    if _LIBRARIES in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(_LIBRARIES)
        gc.freeze()
    finally:
        gc.enable()
