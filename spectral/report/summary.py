"""A model's run in a few lines."""

import numpy as np

from spectral.evidence.format import Run
from spectral.findings.answers.problems import outcomes


def summary(run: Run) -> str:
    lines = [f"{run.manifest.subject} {run.manifest.suite}: {len(run['id'])} tasks in {run.path}"]
    alpha, categories = run["alpha.whole"], run["category"]
    means = []
    for category in list(dict.fromkeys(categories))[:6]:
        values = alpha[(categories == category)[:, None] & np.isfinite(alpha)]
        means.append(
            f"{category or 'all'} {values.mean():.3f}" if len(values) else f"{category or 'all'} none"
        )
    lines.append(f"  mean α: {', '.join(means)}")
    if (run["correct"] >= 0).any():
        lines.append("  " + "; ".join(f"{name}: {count}" for name, count in outcomes(run).items()))
    return "\n".join(lines)
