"""The `spectral_regression` fixture. Every pytest run loads this, so it imports nothing until it is used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from spectral.regression.fixture import SpectralRegression

UPDATE = "--spectral-update"
_WRITTEN = "spectral_baseline_written"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("spectral_regression").addoption(
        UPDATE, action="store_true", help="Accept the profiles that spectral_regression finds as baselines."
    )


@pytest.fixture
def spectral_regression(request: pytest.FixtureRequest) -> "SpectralRegression":
    """`spectral_regression.check(model, tokenizer, prompts=None)` fails if a layer's α has moved.

    The model reads fixed text, and is not altered. Baselines are JSON files in `spectral_baselines/` beside
    the test, to be committed. Only `pytest --spectral-update` writes them.
    """
    from spectral.regression.fixture import SpectralRegression

    return SpectralRegression(
        folder=request.path.parent / "spectral_baselines" / request.path.stem,
        test=request.node.getmodpath(),
        update=request.config.getoption(UPDATE),
        # Properties reach the summary from xdist's workers too.
        on_write=lambda path: request.node.user_properties.append((_WRITTEN, str(path))),
    )


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    if config.getoption(UPDATE):
        reports = (report for group in terminalreporter.stats.values() for report in group)
        properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
        paths = sorted({path for key, path in properties if key == _WRITTEN})
        terminalreporter.write_line("\n  ".join([f"Spectral baselines written: {len(paths)}", *paths]))
