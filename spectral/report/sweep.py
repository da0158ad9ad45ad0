"""A corpus's recorded run, and a sweep's perplexities, as `spectral corpus --suite` prints them."""

from typing import Any

from tabulate import tabulate

from spectral.corpus.protocol import BASELINES, MODELS
from spectral.evidence.format import Run
from spectral.findings.corpora import depth


def run_facts(run: Run) -> dict[str, Any]:
    """What `--json` prints."""
    facts: dict[str, Any] = {
        "subject": run.manifest.subject,
        "suite": run.manifest.suite,
        "run": str(run.path),
    }
    if "loss" in run:
        models = MODELS[run.manifest.suite]
        curves = {model: depth.losses(run, model) for model in models}
        facts |= {
            "depth": depth.predicted(run),
            "best_depth": curves[models[0]].best,
            "depths": curves[models[0]].depths.tolist(),
            "perplexity": {model: curve.perplexity.tolist() for model, curve in curves.items()},
            "baselines": {model: depth.baseline(run, model) for model in BASELINES},
        }
    return facts


def describe_run(facts: dict[str, Any]) -> str:
    """The same facts, for a reader."""
    closing = "The {suite} run of {subject} is in {run}".format(**facts)
    if "perplexity" not in facts:
        return closing
    table = tabulate({"depth": facts["depths"], **facts["perplexity"]}, "keys", floatfmt=",.0f")
    beside = "No layers {none:,.0f}; unigram {unigram:,.0f}; bigram {bigram:,.0f}.".format(
        **facts["baselines"]
    )
    depths = "The formula gives depth {depth}; the best is {best_depth}.".format(**facts)
    return f"Held-out perplexity\n{table}\n{beside}\n{depths}\n{closing}"
