"""Which columns of a task file hold which field."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from spectral.errors import SpectralError
from spectral.tasks.rows import column_key, shown

Columns = Mapping[str, Sequence[str]]
"""The columns of each field. A field with none is left out."""

# The first that a file has is taken. With "+", all the columns are needed.
USUAL = {
    "prompt": (
        *("prompt", "body+question", "context+question", "passage+question", "question"),
        *("instruction+input", "instruction", "input", "problem", "query"),
    ),
    "answer": ("answer", "answers", "target", "targets", "ground_truth", "best_answer", "correct_answer"),
    "category": ("category", "type", "kind", "subject"),
    "response": ("response", "completion", "generation", "generated_text", "model_output", "prediction"),
    "label": ("correct", "is_correct", "label"),
    "id": ("id", "task_id", "question_id"),
}
_JOINABLE = ("prompt", "answer")


def parse_columns(specs: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Read `prompt=Body+Question` and the like. `label=`, with no column, leaves that field out."""
    columns: dict[str, tuple[str, ...]] = {}
    for spec in specs:
        field, equals, names = spec.partition("=")
        field = column_key(field)
        if not equals or field in columns:
            raise SpectralError(f"Cannot use {spec!r}: write FIELD=COLUMN, once for each field.")
        columns[field] = tuple(name.strip() for name in names.split("+") if name.strip())
    return checked(columns)


def checked(columns: Columns) -> dict[str, tuple[str, ...]]:
    """The same columns, each field's as a tuple, if they make sense."""
    listed = {field: (names,) if isinstance(names, str) else tuple(names) for field, names in columns.items()}
    for field, names in listed.items():
        if field not in USUAL:
            raise SpectralError(f"There is no field named {field!r}. The fields are {', '.join(USUAL)}.")
        if len(names) > 1 and field not in _JOINABLE:
            raise SpectralError(f"The {field} takes one column; only a prompt or an answer takes several.")
    if listed.get("prompt") == ():
        raise SpectralError("The prompt needs a column: write prompt=COLUMN.")
    return listed


def find_columns(name: str, present: Collection[str], given: Columns) -> dict[str, tuple[str, ...]]:
    """The keys of every field's columns in the file `name`: those `given`, or else the usual ones."""
    found = {field: tuple(map(column_key, names)) for field, names in given.items()}
    taken = {key for keys in found.values() for key in keys}
    if missing := sorted(key for key in taken if key not in present):
        raise SpectralError(f"{name} has no column {shown(missing)}. Its columns are {shown(present)}.")
    free = set(present) - taken
    for field, usual in USUAL.items():
        candidates = (tuple(names.split("+")) for names in usual)
        found.setdefault(field, next((keys for keys in candidates if free.issuperset(keys)), ()))
    # Beside an answer or a label, "output" is what a model said. Alone, it is what a model should say.
    field = "response" if found["answer"] or found["label"] else "answer"
    if "output" in free and not found[field] and field not in given:
        found[field] = ("output",)
    if not found["prompt"]:
        raise SpectralError(
            f"{name} has no usual prompt column. Name one of {shown(present)} with prompt=COLUMN."
        )
    if "prompt" not in given and found["prompt"] != ("prompt",) and (menu := free & {"choices", "options"}):
        raise SpectralError(
            f"{name} keeps its options in {shown(sorted(menu))}, where the model would not see them. Write "
            f"them into a prompt column as (A) ... (B) ..., "
            f"or leave them out with prompt={'+'.join(found['prompt'])}."
        )
    if found["label"] and not found["response"]:
        raise SpectralError(
            f"{name} has a label column, {found['label'][0]!r}, but no responses for it to judge. Name them "
            f"with response=COLUMN, use it with answer={found['label'][0]}, or leave it out with label=."
        )
    return found
