"""A corpus's spectrum and the depth that the formula gives it, as `spectral corpus` prints them."""

from typing import Any

from tabulate import tabulate

from spectral.corpus.protocol import TOKENS, predicted_depth
from spectral.corpus.spectrum import Spectrum

_HEAD = 10


def spectrum_facts(spectrum: Spectrum) -> dict[str, Any]:
    """What `--json` prints."""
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


def describe_spectrum(facts: dict[str, Any]) -> str:
    """The same facts, for a reader."""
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
