"""Running the product as a user does: in a process of its own, or a command in this one."""

import json
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from spectral.cli import app

ROOT = Path(__file__).parents[1]


def invoke(*arguments, catch_exceptions=False):
    """`spectral ARGUMENTS` in this process. Bad input raises, unless it is caught into the result."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=catch_exceptions)


def run(module, *arguments, cwd, **environment):
    """Offline, so that no test depends on a hub unless it says so."""
    environment = (
        os.environ | {"HF_HUB_OFFLINE": "1", "COLUMNS": "200"} | {k: str(v) for k, v in environment.items()}
    )
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)


def run_claims(*arguments, cwd, **environment):
    return run(
        "pytest",
        "--pyargs",
        "spectral.claims",
        "-q",
        "-p",
        "no:cacheprovider",
        *arguments,
        cwd=cwd,
        **environment,
    )


def rows_in(report):
    return json.loads((report / "claims.json").read_text(encoding="utf-8"))["rows"]
