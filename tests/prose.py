"""SmolLM2-135M's mean α on 320 openings of paragraphs, of Wikipedia and of War and Peace.

Only the numbers are kept, in `prose.csv`. `python tests/prose.py CORPORA` measures them again.
"""

import sys
from pathlib import Path

import numpy as np

NUMBERS = Path(__file__).with_suffix(".csv")
SOURCES = ("enwiki/wiki_00.txt", "war_and_peace.txt")


def openings(corpora, each=160, fewest=8, most=120):
    """From each source, passages whose counts of words are spread evenly on a log scale."""
    rng = np.random.default_rng(0)
    texts = []
    for name, separator in zip(SOURCES, ("\n", "\n\n"), strict=True):
        paragraphs = [part.split() for part in (corpora / name).read_text(encoding="utf-8").split(separator)]
        long = [words for words in paragraphs if len(words) >= most]
        counts = np.geomspace(fewest, most, each).round().astype(int)
        chosen = rng.choice(len(long), each, replace=False)
        texts += [" ".join(long[at][:count]) for at, count in zip(chosen, counts, strict=True)]
    return texts


if __name__ == "__main__":
    from transformers import AutoModelForCausalLM, AutoTokenizer

    import spectral

    name = "HuggingFaceTB/SmolLM2-135M"
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    table = spectral.profile(model, AutoTokenizer.from_pretrained(name), openings(Path(sys.argv[1])))
    means = table.groupby("text")[["tokens", "distinct_tokens", "alpha"]].mean()
    means.to_csv(NUMBERS, index=False, float_format="%.5g")
