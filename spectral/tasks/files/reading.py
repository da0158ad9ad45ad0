"""One task file as tasks, with a record of how it was read."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from spectral.errors import SpectralError
from spectral.tasks.files import logs
from spectral.tasks.files.answers import CONVENTIONS, Answers, cell_texts, read_answers
from spectral.tasks.files.cells import Record, column_key, column_keys, scalar
from spectral.tasks.files.choices import Options, read_options, right_letters
from spectral.tasks.files.columns import KEYS, LABELS, USUAL, Columns, Found, checked, find_columns, unused
from spectral.tasks.files.conversations import read_turns
from spectral.tasks.files.rows import layout_of, read_rows
from spectral.tasks.task import Task, Turn

TASK_LIMIT = 1_000_000
_PROMPT_COLUMNS = tuple(name for name in USUAL["prompt"] if "+" not in name)
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class TaskFile:
    """The tasks of one file, with what a user needs to check that it was read as they meant."""

    path: Path
    tasks: tuple[Task, ...]
    columns: Found
    ignored: tuple[str, ...]
    notes: tuple[str, ...]
    verbatim: bool
    """Whether its prompts are complete as they stand, and need no template."""
    doubtful: bool
    """Whether it has a column that may hold answers, though none was found or named."""


def read_tasks(
    path: str | os.PathLike[str],
    columns: Columns | None = None,
    encoding: str | None = None,
    answers_as: str | Collection[str] = (),
) -> tuple[Task, ...]:
    """Read a task file, as `--tasks` does.

    Args:
        path: A JSONL, JSON, CSV, TSV, Parquet or text file, which may be gzipped.
        columns: The columns that do not go by a usual name, from `parse_columns`.
        encoding: By default, UTF-8.
        answers_as: One or more values of `--answers-as`, for answers that have two readings.

    Returns:
        A `Task` for each row, in the file's order.

    Example:
        >>> read_tasks("quiz.tsv", answers_as="decimal-comma")[0].answers
        ('2.5',)
    """
    conventions = (answers_as,) if isinstance(answers_as, str) else answers_as
    return read_task_file(Path(path), columns or {}, encoding, conventions).tasks


def read_task_file(
    path: Path,
    columns: Columns,
    encoding: str | None,
    conventions: Collection[str],
    *,
    raw: bool | None = False,
    generates: bool = True,
    unique_ids: bool = True,
) -> TaskFile:
    """Read one file. `raw` prompts keep the white space around them; with None, the file decides."""
    if unknown := set(conventions) - set(CONVENTIONS):
        raise SpectralError(f"--answers-as takes {', '.join(CONVENTIONS)}, not {min(unknown)!r}.")
    given = checked(columns)
    rows, implied, notes = _task_rows(path, given, encoding)
    rows, implied, notes = logs.read_log(rows) or (rows, implied, notes)
    found = find_columns(str(path), rows, implied | given, generates=generates)
    reading = next((key for key in KEYS if key in given), "")
    options, answers, more = _options_and_answers(rows, found, reading, conventions)
    unfed: dict[str, None] = {}
    spoken = any(read_turns(row, found["prompt"][0], unfed) for row in rows)
    logged = found["prompt"] == implied.get("prompt") == ("arguments",)
    verbatim = not spoken and (logged or not (generates or found["response"]))
    trim = not (logged or (verbatim if raw is None else raw))
    tasks: dict[str | int, Task] = {}
    for number, (row, offered, accepted) in enumerate(zip(rows, options, answers, strict=True), 1):
        task = _exchange(row, found, offered, unfed, trim=trim, replies=given.get("response") != ())
        task = _annotated(task, row, found, number, offered, accepted)
        if logged:
            task = replace(task, question_offset=logs.question_offset(row, task.prompt))
        if (earlier := tasks.setdefault(task.id if unique_ids else number, task)) is not task:
            raise SpectralError(
                f"{row.origin} repeats the id {task.id[:60]!r} of {earlier.origin}. "
                "Make the ids differ, or number the rows instead with --column id=."
            )
    ignored = unused(rows, (one for paths in found.values() for one in paths))
    filled = (row.get(key) is not None for key in ignored for row in rows)
    doubtful = not found["answer"] and "answer" not in given and any(filled)
    return TaskFile(path, (*tasks.values(),), found, (*ignored, *unfed), (*notes, *more), verbatim, doubtful)


def _task_rows(path: Path, given: Columns, encoding: str | None) -> tuple[list[Record], Found, list[str]]:
    """A row for each task, any columns that the file's layout implies, and notes."""
    if not (layout := layout_of(str(path))):
        raise SpectralError(
            f"{path} must end in .jsonl, .json, .csv, .tsv, .parquet or .txt, or that and .gz."
        )
    read = partial(read_rows, str(path), layout, encoding=encoding, whole=True)
    names = given.get("prompt", ())
    # A table's header names the column that a path starts in.
    roots = [part for name in names if not name.isdecimal() for part in (name, re.split(r"[.[]", name)[0])]
    wanted = tuple(dict.fromkeys(roots)) or _PROMPT_COLUMNS
    implied: Found = {}
    if layout in ("csv", "tsv") and all(map(str.isdecimal, names)):
        if not names and (implied := _exam_columns(read(()))):
            wanted = ()
        elif names and (first := next(read(()), None)):
            wanted = wanted if set(wanted) & set(map(column_key, first.values.values())) else ()
    nested = (
        inner
        for row in read(wanted)
        for outer in _explode(row, "paragraphs")
        for inner in _explode(outer, "qas")
    )
    rows = list(islice(nested, TASK_LIMIT + 1))
    if len(rows) > TASK_LIMIT:
        raise SpectralError(f"{path} has more than {TASK_LIMIT:,} rows. Split it.")
    if not rows:
        raise SpectralError(f"{path} holds no tasks.")
    if (last := rows[-1]).delimiter and _TOTAL.fullmatch(next(iter(last.values.values()), "").strip()):
        raise SpectralError(f"{last.origin} is a row of totals, not a task. Remove it.")
    return rows, implied, [] if wanted else ["It has no header, so its columns are numbered from 1."]


def _exam_columns(rows: Iterable[Record]) -> Found:
    """The columns, if each row is a question, its options and the right letter, as in MMLU's files."""
    width = 0
    with suppress(SpectralError):  # Read with a header, the file may be sound.
        for row in islice(rows, TASK_LIMIT + 1):
            cells = [cell.strip() for cell in row.values.values()]
            width = width or max(position for position, cell in enumerate(cells, 1) if cell)
            fits = width > 3 and cells[width - 1].upper() in tuple(ascii_uppercase[: width - 2])
            if not fits or any(cells[width:]) or column_key(cells[0]) in _PROMPT_COLUMNS:
                return {}
        if width:
            return {"prompt": ("1",), "options": tuple(map(str, range(2, width))), "answer": (str(width),)}
    return {}


def _explode(row: Record, column: str) -> Iterator[Record]:
    """A row for each object in `column`: SQuAD keeps questions in paragraphs, and those in articles."""
    items = row.values.get(column)
    asks = not row.values.keys().isdisjoint(("prompt", "question"))
    if asks or not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        yield row
        return
    shared = {key: value for key, value in row.values.items() if key not in (column, *USUAL["id"])}
    for position, item in enumerate(items):
        origin = f"{row.origin}, {column}.{position}"
        yield Record(shared | dict(zip(column_keys(item, origin), item.values(), strict=True)), origin)


def _options_and_answers(
    rows: list[Record], found: Found, reading: str, conventions: Collection[str]
) -> tuple[list[Options], Answers, list[str]]:
    options = [read_options(row, found["options"]) for row in rows]
    if not any(one.texts for one in options):
        if reading:
            raise SpectralError(f"{rows[0].origin} has no options for {reading}. Name them with options=.")
        return options, *read_answers(rows, found["answer"], conventions)
    if all(one.right and {text.casefold() for text in one.texts} == {"yes", "no"} for one in options):
        # BIG-bench scores a yes and a no for questions that are asked with no options.
        return [Options()] * len(rows), [tuple(one.lettered[x] for x in one.right) for one in options], []
    if found["options"][:1] == found["answer"]:
        options = [one.shuffled() for one in options]
        return (
            options,
            [one.right for one in options],
            ["Its right and wrong answers are shuffled into options."],
        )
    answers, how = right_letters(rows, options, found["answer"], found["options"], reading)
    notes = [f"Its answers are given as {how}."] if any(answers) else []
    if len(rows) >= 10 and len(set(answers)) == 1 and answers[0]:
        notes.append(f"Every answer is {answers[0][0]}, so a bias for that letter will pass for being right.")
    if without := [at for at, one in enumerate(options) if not one.texts]:
        written, more = read_answers([rows[at] for at in without], found["answer"], conventions)
        notes += [f"{len(without):,} task(s) have no options, and keep their own answers.", *more]
        for at, texts in zip(without, written, strict=True):
            answers[at] = texts
    return options, answers, notes


def _exchange(
    row: Record, found: Found, options: Options, unfed: dict[str, None], *, trim: bool, replies: bool
) -> Task:
    """The task with all that the model is fed. With `replies`, a conversation's last reply is read."""
    system = [Turn("system", text.strip()) for path in found["system"] if (text := row.text(path)).strip()]
    turns = read_turns(row, found["prompt"][0], unfed) or [Turn("user", row.text(found["prompt"][0]))]
    reply = turns.pop().content if turns[-1].role == "assistant" else None
    if not turns or turns[-1].role != "user":
        raise SpectralError(
            f"{row.origin}: the conversation must end with a user's turn, or one reply to it."
        )
    questions = [turns.pop().content, *map(row.text, found["prompt"][1:])]
    if not "".join(questions).strip():
        raise SpectralError(
            f"{row.origin} has no prompt in {'+'.join(found['prompt'])!r}. Fill or remove it."
        )
    contexts = [row.lines(path, row.get(path)) for path in found["context"]]
    prompt = options.after(_joined([*contexts, *questions], trim=trim))
    response = _response(row, found["response"][0], unfed) if found["response"] else None
    if response and reply and response.strip() != reply.strip():
        raise SpectralError(
            f"{row.origin} has one response in its conversation and another in {found['response'][0]!r}. "
            "Remove one."
        )
    response = reply if response is None and replies else response
    return Task("", prompt, response=response, origin=row.origin, turns=(*system, *turns))


def _joined(parts: list[str], *, trim: bool) -> str:
    filled = [part for part in parts if part.strip()]
    trimmed = [part.strip() for part in filled]
    text = ("\n" if any("\n" in part for part in trimmed) else " ").join(trimmed)
    if trim:
        return text
    return filled[0].removesuffix(filled[0].lstrip()) + text + filled[-1].removeprefix(filled[-1].rstrip())


def _response(row: Record, path: str, unfed: dict[str, None]) -> str | None:
    if turns := read_turns(row, path, unfed):
        if len(turns) > 1:
            unfed[f"{path} (all but its last turn)"] = None
        return turns[-1].content
    text = row.text(path)
    # A harness that logs an empty response has judged it. Elsewhere an empty cell asks for one.
    return text if text.strip() or path == "resps" else None


def _annotated(
    task: Task, row: Record, found: Found, number: int, options: Options, answers: tuple[str, ...]
) -> Task:
    """The task with its id, category, answers and label."""
    category, label, name = (scalar("".join(map(row.text, found[f]))) for f in ("category", "label", "id"))
    correct = logs.INSPECT_LABELS.get(label, LABELS.get(label.casefold()))
    if label and task.response is None:
        raise SpectralError(
            f"{row.origin} has a label but no response. Add the response or name it with --column "
            f"response=COLUMN, use the label with answer={found['label'][0]}, or leave it out with label=."
        )
    if label and correct is None:
        raise SpectralError(
            f"{row.origin}: the label {label[:60]!r} is neither true nor false. "
            "Use true/false, yes/no, 1/0 or C/I, or leave labels out with --column label=."
        )
    solution = next(iter(answers), "")
    if answers and options.texts:
        solution = f"({solution}) {options.lettered[solution]}"
    elif answers and (cells := cell_texts(row, found["answer"])) and len(cells[0].split()) > 1:
        solution = cells[0]
    name = name or str(number)
    return replace(
        task, id=name, kind=category, category=category, answers=answers, correct=correct, solution=solution
    )
