"""How far a predictor can be trusted, as `spectral predictor` prints it."""

from tabulate import tabulate

from spectral.evidence.spans import CHECKPOINTS
from spectral.findings.answers.features import NAMES
from spectral.live.calibration import Area
from spectral.live.predictor import Predictor
from spectral.live.signal_model import SignalModel
from spectral.text import listed


def describe_predictor(fitted: Predictor) -> str:
    """Each checkpoint's AUC beside its baselines', and how well its chance is calibrated."""
    if fitted.signal:
        return _describe_signal(fitted.signal)
    names = list(fitted.stages[-1].baselines)
    areas = [
        [stage.tokens, _shown(stage.auc)]
        + [_shown(stage.baselines[name]) if name in stage.baselines else "" for name in names]
        for stage in fitted.stages
    ]
    scores = [
        {
            "tokens": stage.tokens,
            "problems": stage.problems,
            "right": stage.accuracy,
            "unanswered": stage.unanswered,
            "Brier": stage.brier,
            "base-rate Brier": stage.base_brier,
            "calibration error": stage.calibration_error,
            "gives a chance": "yes" if stage.informative else "no",
        }
        for stage in fitted.stages
    ]
    blocks = [
        "Cross-validated AUC (95% interval) of α, and of what is known without it:",
        tabulate(areas, ["tokens", "α", *names]),
        "The chance from α, on held-out problems:",
        tabulate(scores, "keys", floatfmt=".3f"),
    ]
    if not all(stage.informative for stage in fitted.stages):
        where = "At the checkpoints marked no" if fitted.informative else "At every checkpoint"
        blocks.append(
            f"{where}, α does no better than the base rate, so the predictor gives no chance there."
        )
    if missing := sorted(set(CHECKPOINTS) - {stage.tokens for stage in fitted.stages}):
        blocks.append(f"Not fitted at {listed(missing)} tokens: too few right or wrong responses have an α.")
    return "\n\n".join(blocks)


def _describe_signal(fitted: SignalModel) -> str:
    chosen = f"{NAMES[fitted.signals[0]]} is the best of {len(fitted.compared)}"
    lacking = (
        [name for key, name in NAMES.items() if key not in fitted.compared] if fitted.compared[1:] else []
    )
    lines = [
        ("Signals", listed(NAMES[key] for key in fitted.signals)),
        ("Chosen", f"{chosen}, and the figures allow for that choice" if fitted.compared[1:] else ""),
        ("Not compared", f"{listed(lacking)}: add them with `spectral refresh RUN --all`" if lacking else ""),
        ("Held out", f"{fitted.problems:,} responses, {fitted.accuracy:.0%} right"),
        ("AUC (95% interval)", _shown(fitted.auc)),
        (
            "AUC of the baseline",
            f"{_shown(fitted.baselines['together'])}: length, repetition and log-probability",
        ),
        ("Brier score", f"{fitted.brier:.3f}, against {fitted.base_brier:.3f} for the base rate"),
        ("Calibration error", f"{fitted.calibration_error:.3f}, over fifths"),
        ("With no answer", f"a chance of {fitted.without_answer:.2f}" if fitted.sorts else ""),
        ("Warning", "" if fitted.informative else "it is not shown to beat the base rate"),
    ]
    return tabulate([line for line in lines if line[1]], tablefmt="plain")


def _shown(area: Area) -> str:
    return f"{area.value:.2f} ({area.low:.2f}-{area.high:.2f})"
