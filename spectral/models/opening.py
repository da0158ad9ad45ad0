"""Opening a model for a command, in the order that reports a mistake soonest."""

import sys
from typing import TYPE_CHECKING

from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.text import printable

if TYPE_CHECKING:
    from spectral.models.loading import Model


def open_model(source: Source, settings: Settings, twin: int | None = None) -> "Model":
    """Finds the model before torch takes its seconds to import, and says how it will run."""
    revision = source.weights

    from spectral.models.loading import Model

    model = Model(source, settings, twin)
    how = f"{model.precision} on {model.facts['device']}, {model.format} prompts"
    control = "" if twin is None else f", untrained twin of seed {twin}"
    print(printable(f"{source.label} ({revision[:8]}){control}: {how}"), file=sys.stderr)
    return model
