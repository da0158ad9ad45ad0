"""`spectral corpus`: a corpus's spectrum and the depth that it prescribes, or a recording of its evidence."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from spectral.corpus.protocol import BASELINES, TOKENS, VALUES, VOCABULARY, predicted_depth
from spectral.errors import SpectralError
from spectral.models.settings import OPTIONS
from spectral.text import printable

if TYPE_CHECKING:
    from spectral.corpus.spectrum import Spectrum
    from spectral.evidence.format import Run

_HEAD = 10


def corpus(
    paths: Annotated[list[str], Argument(help="Files (gzip too), folders, - for standard input, or stdlib.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    figure: Annotated[Path | None, Option(help="Draw the spectrum into this .png, .svg or .pdf.")] = None,
    vocabulary: Annotated[int, Option(help="Keep this many of the most frequent words.")] = VOCABULARY,
    values: Annotated[int, Option(help="Keep this many singular values.")] = VALUES,
    window: Annotated[int, Option(help="1 is the bigram matrix; wider windows look both ways.")] = 1,
    limit: Annotated[int | None, Option(help="Read only this many words.")] = None,
    tokenizer: Annotated[str, Option(help="words, punctuation (words and marks) or whitespace.")] = "words",
    column: Annotated[str, Option(help="The text column of a file of rows; join several with +.")] = "text",
    layout: Annotated[
        str | None, Option(help="text, jsonl, json, csv, tsv or parquet, where no suffix says so.")
    ] = None,
    encoding: Annotated[str, Option(help="The files' encoding.", show_default="UTF-8")] = "utf-8-sig",
    glob: Annotated[str, Option(help="Inside folders, read only the files that match.")] = "*",
    suite: Annotated[str | None, Option(help="Record evidence instead: spectrum, sweep or tuning.")] = None,
    out: Annotated[Path | None, Option(help="Record into OUT/SUITE, not into the cache.")] = None,
    name: Annotated[str | None, Option(help="The recorded corpus's name.")] = None,
    quick: Annotated[bool, Option("--quick", help="Record a tenth of the words, with fewer seeds.")] = False,
    device: Annotated[str | None, Option(help=OPTIONS["device"].help)] = None,
) -> None:
    """Print a corpus's co-occurrence spectrum and the model depth that it prescribes, or test that depth."""
    from spectral.corpus.sources import Reading

    reading = Reading(column, encoding, layout, glob)
    if suite or out:
        from spectral.corpus.recording import corpus_plan
        from spectral.evidence.store import record

        if figure or (vocabulary, values, window, limit, tokenizer) != (VOCABULARY, VALUES, 1, None, "words"):
            raise SpectralError(
                "A recording follows the paper's protocol and draws nothing. Leave out "
                "--vocabulary, --values, --window, --limit, --tokenizer and --figure."
            )
        plan = corpus_plan(paths, suite or "spectrum", name=name, quick=quick, device=device, reading=reading)
        facts, describe = _run_facts(record(plan, out)), _describe_run
    elif name or quick or device:
        raise SpectralError("--name, --quick and --device are for a recording: add --suite.")
    else:
        from spectral.corpus.spectrum import corpus_spectrum

        spectrum = corpus_spectrum(
            paths,
            vocabulary=vocabulary,
            values=values,
            window=window,
            limit=limit,
            tokenizer=tokenizer,
            reading=reading,
        )
        if figure:
            from spectral.corpus.recording import corpus_name
            from spectral.report.figures.decay import spectra_figure
            from spectral.report.figures.style import save

            save(spectra_figure({corpus_name(paths): spectrum.singular_values}), figure)
        facts, describe = _spectrum_facts(spectrum), _describe_spectrum
    typer.echo(json.dumps(facts) if as_json else printable(describe(facts)))


def _spectrum_facts(spectrum: "Spectrum") -> dict[str, Any]:
    own = ("tokens", "distinct", "vocabulary", "coverage", "window", "participation_ratio", "depth")
    return {
        **{name: getattr(spectrum, name) for name in (*own, "decay_rate", "decay_ratio")},
        "exponential_r2": spectrum.exponential.r2,
        "power_law_exponent": spectrum.power_law.decay,
        "power_law_r2": spectrum.power_law.r2,
        "by_kept": [
            {"kept": kept, "participation_ratio": ratio, "depth": predicted_depth(ratio)}
            for kept, ratio in spectrum.ratio_by_kept().items()
        ],
        "singular_values": spectrum.singular_values.tolist(),
    }


def _describe_spectrum(facts: dict[str, Any]) -> str:
    from tabulate import tabulate

    values = facts["singular_values"]
    kept = tabulate(
        [row.values() for row in facts["by_kept"]], ["values kept", "PR", "depth"], floatfmt=".1f"
    )
    text = (
        "{tokens:,} words, {distinct:,} distinct; the top {vocabulary:,} cover {coverage:.1%};"
        " window {window}\n"
        "singular values   {head} ({count} kept)\n"
        "exponential       λ = {decay_ratio:.4f}, rate {decay_rate:.4f}, R² = {exponential_r2:.3f}\n"
        "power law         exponent {power_law_exponent:.3f}, R² = {power_law_r2:.3f}\n"
        "depth             ceil(PR/3) = {depth}, from PR = {participation_ratio:.1f}\n\n"
        "{kept}\n\n"
        "This is the formula's depth, not a measured one: --suite sweep tests it."
    ).format(**facts, head=" ".join(f"{value:.3f}" for value in values[:_HEAD]), count=len(values), kept=kept)
    if facts["tokens"] < TOKENS / 10:
        text += (
            f"\nThe corpus is small. These figures depend on its size, and the paper's had {TOKENS:,} words."
        )
    return text


def _run_facts(run: "Run") -> dict[str, Any]:
    from spectral.findings.corpora import depth

    facts: dict[str, Any] = {
        "subject": run.manifest.subject,
        "suite": run.manifest.suite,
        "run": str(run.path),
    }
    if "loss" in run:
        models = [model for model in dict.fromkeys(run["model"].tolist()) if model not in BASELINES]
        curves = {model: depth.losses(run, model) for model in models}
        facts |= {
            "depth": depth.predicted(run),
            "best_depth": curves[models[0]].best,
            "depths": curves[models[0]].depths.tolist(),
            "perplexity": {model: curve.perplexity.tolist() for model, curve in curves.items()},
            "baselines": {model: depth.baseline(run, model) for model in BASELINES},
        }
    return facts


def _describe_run(facts: dict[str, Any]) -> str:
    from tabulate import tabulate

    closing = "The {suite} run of {subject} is in {run}".format(**facts)
    if "perplexity" not in facts:
        return closing
    table = tabulate({"depth": facts["depths"], **facts["perplexity"]}, "keys", floatfmt=",.0f")
    beside = "No layers {none:,.0f}; unigram {unigram:,.0f}; bigram {bigram:,.0f}.".format(
        **facts["baselines"]
    )
    depths = "The formula gives depth {depth}; the best is {best_depth}.".format(**facts)
    return f"Held-out perplexity\n{table}\n{beside}\n{depths}\n{closing}"
