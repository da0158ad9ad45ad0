"""Whole commands, start-up included, as a user waits for them."""

import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SPECTRAL, PYTEST = (
    [sys.executable, "-m", "spectral"],
    [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"],
)
EVIDENCE = "fixtures/evidence"
COMMANDS = {
    "spectral --help": 3,
    "spectral models": 3,
    "spectral corpus stdlib": 2,
    f"spectral compare {EVIDENCE}/smol135m/texts {EVIDENCE}/smol135m/texts": 2,
    f"spectral export {EVIDENCE}/smol135m/phase --out NEW.csv": 2,
    f"spectral predictor {EVIDENCE}/smolit135m --out NEW.json": 2,
    f"spectral predictor {EVIDENCE}/smolit135m --signal best --out NEW.json": 2,
    f"spectral contrast {EVIDENCE}/smolit360m": 2,
    f"spectral signals {EVIDENCE}/smolit360m": 1,
    "spectral watch smolit135m Why? --max-new-tokens 50": 1,
    "spectral measure smolit135m --suite phase --limit 4 --max-new-tokens 16 --out NEW": 1,
    "pytest claims --claims-shipped-only -k compression": 2,
    "pytest claims --claims-shipped-only": 3,
    "pytest claims --claims-shipped-only --claims-report=NEW": 1,
}


@pytest.mark.parametrize("command", COMMANDS)
def test_command(race, downloaded, tmp_path, command):
    if " smolit135m " in command:
        downloaded("smolit135m")
    program, *words = command.split()
    names = count()

    def run():
        arguments = [word.replace("NEW", str(tmp_path / str(next(names)))) for word in words]
        subprocess.run(
            [*(SPECTRAL if program == "spectral" else PYTEST), *arguments],
            cwd=ROOT,
            check=True,
            capture_output=True,
        )

    race(command.replace(f"{EVIDENCE}/", ""), run, rounds=COMMANDS[command], warm_up=False)
