"""What the `spectral_regression` fixture gives to a test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.regression.baseline import read_profile, require_same, write_profile
from spectral.regression.layers import require_tolerance
from spectral.regression.plugin import UPDATE
from spectral.regression.profile import take_profile
from spectral.text import slug


@dataclass
class SpectralRegression:
    folder: Path
    test: str
    update: bool
    on_write: Callable[[Path], None]
    _checked: set[Path] = field(default_factory=set)

    def check(
        self,
        model: Any,
        tokenizer: Any,
        prompts: Sequence[str] | None = None,
        *,
        name: str = "",
        tolerance: float | None = None,
        batch_size: int = 1,
    ) -> None:
        """Fails the test if any layer's α on `prompts` has moved from the baseline.

        `name` tells several checks in one test apart. `tolerance` is in mean |Δα| over the prompts; by
        default it allows the round-off of the model's precision and no more.
        """
        __tracebackhide__ = True
        path = self._path(name)
        if path in self._checked:
            raise SpectralError("Two checks in one test would share a baseline. Give each its own `name`.")
        require_tolerance(tolerance)
        self._checked.add(path)
        today = take_profile(model, tokenizer, prompts, batch_size)
        try:
            return require_same(read_profile(path), today, tolerance)
        except SpectralError as error:
            fault = str(error)
        if not self.update:
            pytest.fail(f"{fault}\nBaseline: {path}\nTo accept this model's profile, run pytest {UPDATE}.")
        write_profile(path, today)
        return self.on_write(path)

    def _path(self, name: str) -> Path:
        # Names that differ only in punctuation or case must not meet in one file.
        whole = f"{self.test}[{name}]" if name else self.test
        safe = slug(whole).lower()
        return self.folder / (f"{safe}.json" if safe == whole else f"{safe}-{digest(whole)[:6]}.json")
