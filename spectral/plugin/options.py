"""The settings as pytest's `--claims-*` options."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any, get_args

import pytest

from spectral.models.settings import OPTIONS, Option, Settings


def add_settings(group: pytest.OptionGroup) -> None:
    """Add an option for each setting. One that is not given has the value None."""
    for option in OPTIONS.values():
        group.addoption(f"--claims-{option.flag}", help=option.help, default=None, **_parsing(option))


def settings_from(namespace: Namespace) -> Settings:
    """The settings in pytest's parsed options."""
    given = vars(namespace)
    return Settings.from_options(
        {name: given[f"claims_{option.flag.replace('-', '_')}"] for name, option in OPTIONS.items()}
    )


def given_options(namespace: Namespace) -> Iterator[tuple[str, object]]:
    """The name and value of each `--claims-*` option that was given, as often as it was."""
    for name, value in vars(namespace).items():
        if name.startswith("claims_"):
            for one in value if isinstance(value, list) else [value]:
                if one is not None and one is not False:
                    yield name, one


def _parsing(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {"action": "store_true"}
    if choices := get_args(option.kind):
        return {"choices": choices}
    return {
        "action": "append" if option.repeatable else "store",
        "type": option.kind,
        "metavar": option.metavar,
    }
