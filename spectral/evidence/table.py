"""Any run as a table, and a table as CSV."""

import codecs
import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from spectral.errors import SpectralError
from spectral.evidence.format import Run, open_run, run_folders
from spectral.evidence.spans import CHECKPOINTS, SPANS
from spectral.evidence.summaries import stored_spans, summaries
from spectral.evidence.transcripts import grades, stored_responses, token_counts
from spectral.files import replacing
from spectral.text import printable

_BY_LAYER = ("alpha.", "r2.", "rank.", "as_printed.", "paper_alpha.", "paper_r2.", "hidden_score.")
_BY_TASK = (
    *("id", "kind", "category", "correct", "parsed", "cut_off", "question_start"),
    *("prompt_length", "response_length", "unlooped_length", "answer_start"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")


def load_table(run: Run | str | PathLike[str], *, responses: bool = False) -> pd.DataFrame:
    """Load a run, or all the runs in a folder, as a table with the stored arrays' names as columns.

    Args:
        run: A `Run`, a run's folder, or a folder of runs as `spectral measure --out` writes.
        responses: Also add the column `response`, with the text that the model wrote.

    Returns:
        For a model or a twin, a row for each task and layer. For a corpus, a row for each spectrum
        (`singular_values.1`, ...) or each model scored (`loss.1`, ...).

    Example:
        >>> table = spectral.load_table("runs/phase")
        >>> table.groupby(["category", "layer"])["alpha.whole"].mean()
    """
    runs = [run] if isinstance(run, Run) else map(open_run, run_folders(Path(run).expanduser()))
    tables = []
    for one in runs:
        columns = _model_columns(one, responses) if one.manifest.kind == "model" else _corpus_columns(one)
        tables.append(pd.DataFrame({"subject": one.manifest.subject, "suite": one.manifest.suite} | columns))
    return pd.concat(tables, ignore_index=True)


def _model_columns(run: Run, responses: bool) -> dict[str, object]:
    tasks, layers = run["alpha.whole"].shape
    by_task = pd.DataFrame({name: run[name] for name in _BY_TASK if name in run})
    if "correct" in run:
        correct = pd.Series(grades(run))
        by_task["correct"] = (correct == 1).astype("boolean").mask(correct < 0)
    if responses:
        if run.protocol.twin is not None:
            raise SpectralError(f"{run.path} is a twin. Its responses are those of the run that holds it.")
        by_task["response"] = list(map("".join, stored_responses(run)))
    columns: dict[str, object] = {name: by_task[name].array.repeat(layers) for name in by_task}
    columns["layer"] = np.tile(np.arange(layers), tasks)
    columns |= {name: run[name].ravel() for name in run.arrays if name.startswith(_BY_LAYER)}
    columns |= {name: values.ravel() for name, values in summaries(run).items()}
    for span in (span for span in stored_spans(run) if span in SPANS):
        counts = token_counts(run, span)
        columns[f"tokens.{span}"] = counts.tokens.repeat(layers)
        columns[f"distinct_tokens.{span}"] = counts.distinct.repeat(layers)
    if "checkpoints" in run:
        columns |= {f"checkpoints.{k}": run["checkpoints"][:, at].ravel() for at, k in enumerate(CHECKPOINTS)}
    return columns


def _corpus_columns(run: Run) -> dict[str, object]:
    # A sweep also keeps the two spectra that chose its depths, which are not rows of it.
    wide = "loss" if "loss" in run else "singular_values"
    labels = (name for name in run.arrays if not name.startswith("witness.") and run[name].ndim == 1)
    columns: dict[str, object] = {name: run[name] for name in labels}
    return columns | {f"{wide}.{at}": column for at, column in enumerate(run[wide].T, 1)}


def require_csv(path: Path) -> None:
    """Raises unless the name is one that `write_csv` takes."""
    if path.suffix.lower() != ".csv":
        raise SpectralError(f"A table is written as a .csv file, not as {path.name or path}.")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """All text is quoted, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    require_csv(path)
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name].dropna())]
    table = table.assign(**{name: table[name].map(_inert, na_action="ignore") for name in texts})
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)  # Excel reads UTF-8 only after this mark.
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), file)


def _inert(text: str) -> str:
    return f"'{printable(text)}" if _FORMULA.match(text) else printable(text)
