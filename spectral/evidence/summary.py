"""A model's run in a few lines."""

import numpy as np

from spectral.evidence.format import Run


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
    if (graded := run["correct"] >= 0).any():
        missed = run["correct"] == 0
        cut_off = missed & run["cut_off"]
        unparsed = missed & ~cut_off & ~run["parsed"]
        wrong = missed & ~cut_off & ~unparsed
        lines.append(
            f"  {(graded & ~missed).sum()} right; of the others, {wrong.sum()} wrong, "
            f"{unparsed.sum()} with no answer found, {cut_off.sum()} cut off"
        )
    return "\n".join(lines)
