"""A corpus's spectrum, from a file to its singular values, against a `Counter` loop with SciPy's `svds`."""

import re
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
import pytest
from public_data import public
from scipy import sparse
from scipy.sparse.linalg import svds

from spectral.corpus.protocol import VALUES, VOCABULARY
from spectral.corpus.sources import Reading, read_text
from spectral.corpus.spectrum import corpus_spectrum

WORD = re.compile(r"\w+")
# A process's high-water mark starts afresh at exec, unlike getrusage's, which it inherits.
PEAK = """
import re, sys, pathlib
from spectral.corpus.spectrum import corpus_spectrum
spectrum = corpus_spectrum(sys.argv[1:])
print(spectrum.tokens, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def source_code():
    """Over five million words of real text that every install has."""
    return read_text(["stdlib", Path(find_spec("torch").origin).parent], Reading(glob="*.py"))


def wikipedia():
    return read_text(public("corpora/enwiki"))


def write_words(path, blocks, tokens):
    with path.open("w", encoding="utf-8") as file:
        for line in cycle(line for block in blocks for line in block.split("\n")):
            file.write(line + "\n")
            if (tokens := tokens - len(WORD.findall(line))) <= 0:
                break
    return path


def counter_loop(path):
    words = WORD.findall(path.read_text(encoding="utf-8").lower())
    index = {word: at for at, (word, _) in enumerate(Counter(words).most_common(VOCABULARY))}
    pairs = Counter((index[a], index[b]) for a, b in pairwise(words) if a in index and b in index)
    rows, columns = zip(*pairs, strict=True)
    counts = sparse.csr_array((list(pairs.values()), (rows, columns)), shape=(len(index),) * 2, dtype=float)
    matrix = sparse.diags_array(1 / counts.sum(axis=1).clip(1)) @ counts
    return np.sort(svds(matrix, VALUES, return_singular_vectors=False, random_state=0))[::-1]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [(wikipedia, 500_000), (source_code, 500_000), (source_code, 5_000_000)],
    ids=["prose-500k", "code-500k", "code-5M"],
)
def test_corpus_spectrum(race, tmp_path, text, tokens):
    path = write_words(tmp_path / "corpus.txt", text(), tokens)
    # The two differ on words with combining marks, which `\w` cuts apart.
    np.testing.assert_allclose(corpus_spectrum(path).singular_values[:20], counter_loop(path)[:20], rtol=1e-2)
    race(
        f"Spectrum of {tokens:,} words of {'Wikipedia' if text is wikipedia else 'source code'}",
        lambda: corpus_spectrum(path),
        {"Counter loop and svds": lambda: counter_loop(path)},
        warm_up=False,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_corpus_memory(race, tmp_path):
    """The same 5M words once and ten times over: one vocabulary at two lengths."""
    path = write_words(tmp_path / "corpus.txt", source_code(), 5_000_000)
    peaks = {}

    def measure(copies):
        output = subprocess.run(
            [sys.executable, "-c", PEAK, *[path] * copies], capture_output=True, check=True
        )
        tokens, kibibytes = map(int, output.stdout.split())
        peaks[f"{round(tokens / 1e6)}M words"] = round(kibibytes / 1024)

    measure(1)
    race("Spectrum of 50,000,000 words", lambda: measure(10), rounds=1, warm_up=False, peak_mib=peaks)
    assert peaks["50M words"] < 1.5 * peaks["5M words"]
