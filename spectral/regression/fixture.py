"""What the `spectral_regression` fixture gives to a test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.regression.baseline import read_baseline, write_baseline
from spectral.regression.difference import require_same
from spectral.regression.plugin import UPDATE
from spectral.regression.signature import take_signature
from spectral.regression.tolerance import require_tolerance
from spectral.text import slug


@dataclass
class SpectralRegression:
    """One test's checks of models against their baselines."""

    folder: Path
    test: str
    update: bool
    on_write: Callable[[Path], None]
    on_outdated: Callable[[Path], None] = lambda path: None
    """Called with a baseline that passed, and is too old to hold the output."""
    _checked: set[Path] = field(default_factory=set)

    def check(
        self,
        model: Any,
        tokenizer: Any,
        prompts: Sequence[str] | None = None,
        *,
        name: str = "",
        tolerance: float | None = None,
        output_tolerance: float | None = None,
        batch_size: int = 1,
    ) -> None:
        """Fails the test if any layer's α, or the output, on `prompts` has moved from the baseline.

        `name` tells several checks in one test apart. `tolerance` is in mean |Δα| over the prompts; by
        default it allows the round-off of the model's precision and no more. `output_tolerance` is in
        nats a token; by default it is in proportion to `tolerance`.
        """
        __tracebackhide__ = True
        path = self._path(name)
        if path in self._checked:
            raise SpectralError("Two checks in one test would share a baseline. Give each its own `name`.")
        require_tolerance(tolerance)
        require_tolerance(output_tolerance)
        self._checked.add(path)
        today = take_signature(model, tokenizer, prompts, batch_size)
        fault, outdated = "", False
        try:
            stored = read_baseline(path)
            require_same(stored, today, tolerance, output_tolerance)
            outdated = stored.logprob is None
        except SpectralError as error:
            fault = str(error)
        if self.update and (fault or outdated):
            write_baseline(path, today)
            self.on_write(path)
        elif fault:
            pytest.fail(f"{fault}\nBaseline: {path}\nTo accept this model as it is, run pytest {UPDATE}.")
        elif outdated:
            self.on_outdated(path)

    def _path(self, name: str) -> Path:
        # Names that differ only in punctuation or case must not meet in one file.
        whole = f"{self.test}[{name}]" if name else self.test
        safe = slug(whole).lower()
        return self.folder / (f"{safe}.json" if safe == whole else f"{safe}-{digest(whole)[:6]}.json")
