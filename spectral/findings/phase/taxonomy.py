"""The shift in α from prompt to response, and the paper's three regimes."""

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.task_types import level, type_means
from spectral.printed import paper

REGIMES = ("expansion", "equilibrium", "compression")


def regime(value: float) -> str:
    """The paper's name for a shift of this size."""
    threshold = paper("geometry")["taxonomy"]["threshold"]
    expansion, equilibrium, compression = REGIMES
    if value < -threshold:
        return expansion
    return compression if value > threshold else equilibrium


def shift(run: Run, response: str = "response", prompt: str = "prompt") -> Estimate:
    """Response α less prompt α, paired by task and averaged by type."""
    return level(type_means(run, run[f"alpha.{response}"] - run[f"alpha.{prompt}"]))


def matched_shift(run: Run) -> Estimate:
    """On as many tokens of the response as of the prompt, without the first token or loops."""
    return shift(run, "response_matched", "prompt_matched")


def shift_as_printed(run: Run) -> Estimate:
    """The shift under the paper's estimator."""
    return level(type_means(run, run["as_printed.response"] - run["as_printed.prompt"]))


def context(run: Run) -> dict[str, float]:
    """The lengths and loops that the shift may reflect."""
    looping = run["unlooped_length"] < run["response_length"]
    return {
        "prompt tokens": float(run["prompt_length"].mean()),
        "response tokens": float(run["response_length"].mean()),
        "share of responses that loop": float(looping.mean()),
    }


def controls(run: Run) -> dict[str, float]:
    """The shift under each control by itself."""
    return {
        "no control": shift(run).value,
        "first token out only": shift(run, prompt="prompt_tail").value,
        "loops out only": shift(run, response="response_unlooped").value,
    }
