"""How a model is to be measured: the one declaration of the command line's and pytest's options.

Every pytest run and `spectral --help` import this, so it imports nothing slow.
"""
# ruff: noqa: RUF009  # `_option` is `dataclasses.field`.

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from spectral.errors import SpectralError
from spectral.models.registry import PromptFormat
from spectral.tasks.task import Suite

if TYPE_CHECKING:
    from spectral.tasks.files.suite import OwnTasks

Precision = Literal["float32", "float16", "bfloat16"]
DeviceMap = Literal["auto", "balanced", "sequential"]
_LEAST = {"batch_size": 1, "limit": 1, "max_new_tokens": 0, "shots": 1}
TASK_OPTIONS = ("columns", "answers_as", "system", "examples", "shots")
"""The settings that mean nothing without a task file."""


def _option(help: str, metavar: str | None = None, *, flag: str = "", default: Any = None) -> Any:
    """A setting that is an option. The `flag` is needed only where it is not the setting's name."""
    return field(default=default, metadata={"help": help, "metavar": metavar, "flag": flag})


@dataclass(frozen=True)
class Settings:
    """All that a user can say about a measurement, beyond which model it is of."""

    device: str | None = _option("cpu, cuda, cuda:N or mps. Default: the best one present.", "NAME")
    device_map: DeviceMap | None = _option("Spread a model that is too large for one GPU, with accelerate.")
    precision: Precision | None = _option("Default: float32; for the paper's models on a GPU, float16.")
    format: PromptFormat | None = _option("Of prompts. Default: plain for a base model, chat for a chat one.")
    batch_size: int | None = _option("Default: what fits in memory.", "N")
    quick: bool = _option("Measure fewer tasks and shorter responses.", default=False)
    limit: int | None = _option("Measure at most this many tasks of each suite.", "N")
    max_new_tokens: int | None = _option("Default: 200; for dynamics, 500. 0 only reads the prompts.", "N")
    tasks: tuple[Path, ...] = _option(
        "Your own tasks: JSONL, JSON, CSV, TSV, Parquet or text; repeatable.", "FILE", default=()
    )
    columns: tuple[str, ...] = _option(
        "A task file's column, as prompt=Body+Question; repeatable.",
        "FIELD=COLUMN",
        flag="column",
        default=(),
    )
    answers_as: tuple[str, ...] = _option(
        "For answers with two readings: decimal-comma, decimal-point, accounting, lists or written; "
        "repeatable.",
        "HOW",
        default=(),
    )
    encoding: str | None = _option("The encoding of your files. Default: UTF-8.", "NAME")
    system: str | None = _option("A system prompt for your own tasks.", "TEXT")
    examples: Path | None = _option("Solved tasks to show before each of your own.", "FILE")
    shots: int | None = _option("Show this many examples. With no file of them, the first tasks serve.", "N")
    trust_remote_code: bool = _option("Run code that the model brings.", default=False)
    role: Literal["base", "tuned"] | None = None
    """The model's place in a pair, which settles the format of one that is not in the registry."""
    unique_ids: bool = True
    """A run needs them. In a file that is only scored, a problem's samples may share one."""

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise SpectralError(f"The {name.replace('_', ' ')} must be at least {least}, not {value}.")
        for name in TASK_OPTIONS:
            if getattr(self, name) and not self.tasks:
                raise SpectralError(
                    f"--{OPTIONS[name].flag} is for your own tasks, but no task file is named."
                )

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> "Settings":
        """The settings from a parser's values, by the settings' names. None stands for not given."""
        values: dict[str, Any] = {
            name: tuple(value) if OPTIONS[name].repeatable else value
            for name, value in given.items()
            if value is not None
        }
        return cls(**values)

    @property
    def generates(self) -> bool:
        """False under `--max-new-tokens 0`, where the prompts are only read. See `Suite.generates`."""
        return self.max_new_tokens != 0

    @property
    def suite_names(self) -> tuple[str, ...]:
        """A task file takes the place of the correctness problems."""
        from spectral.tasks.suites import SUITE_NAMES

        return ("problems",) if self.tasks else SUITE_NAMES

    @cached_property
    def own_tasks(self) -> "OwnTasks | None":
        """The task files as they were read, if there are any. The format decides if prompts are trimmed."""
        if not self.tasks:
            return None
        from spectral.tasks.files.columns import parse_columns
        from spectral.tasks.files.reading import read_task_file
        from spectral.tasks.files.suite import gather

        read = partial(
            read_task_file,
            columns=parse_columns(self.columns),
            encoding=self.encoding,
            conventions=self.answers_as,
            raw=self.format == "raw" if self.format else None,
            generates=self.generates,
            unique_ids=self.unique_ids,
        )
        examples = read(self.examples) if self.examples else None
        return gather([read(path) for path in self.tasks], self.system, examples, self.shots)

    @property
    def own_suite(self) -> Suite | None:
        """All the tasks of the task files, if there are any."""
        return self.own_tasks.suite if self.own_tasks else None

    @property
    def tasks_as_read(self) -> str:
        """How the task files were read, to print before any model loads; empty if there are none."""
        return self.own_tasks.describe() if self.own_tasks else ""

    def require_grading(self) -> None:
        """Refuse a task file that gives no answers and no labels."""
        if self.own_tasks:
            self.own_tasks.require_grading()

    def suite(self, name: str) -> Suite:
        """The suite of this name, cut to the limits on tasks and new tokens."""
        from spectral.tasks.suites import builtin_suite, reduced

        if self.tasks and name not in self.suite_names:
            raise SpectralError(f"A task file is measured as the problems suite, not as {name}.")
        return reduced(self.own_suite or builtin_suite(name), self.quick, self.limit, self.max_new_tokens)


@dataclass(frozen=True)
class Option:
    """A setting as a parser needs to know it."""

    flag: str
    """Without its prefix: `batch-size`."""
    kind: Any
    """The type of one value."""
    repeatable: bool
    help: str
    metavar: str | None


def _declared(setting: Field[Any]) -> Option:
    about = setting.metadata
    kind = next(iter(get_args(setting.type)), setting.type)  # Of `kind | None` or `tuple[kind, ...]`.
    flag = about["flag"] or setting.name.replace("_", "-")
    return Option(flag, kind, setting.default == (), about["help"], about["metavar"])


OPTIONS = {setting.name: _declared(setting) for setting in fields(Settings) if setting.metadata}
"""By the name of the setting."""
