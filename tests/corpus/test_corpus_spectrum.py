from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from texts import written, zipf_ids

from spectral.corpus import sources, spectrum
from spectral.corpus.cooccurrence import count_pairs
from spectral.corpus.fits import exponential, power_law
from spectral.corpus.lanczos import top_singular
from spectral.corpus.protocol import predicted_depth, swept_depths
from spectral.corpus.spectrum import corpus_spectrum
from spectral.corpus.variants import Variant, variant_matrix


def dense_values(words, vocabulary, window):
    index = {word: at for at, (word, _) in enumerate(Counter(words).most_common(vocabulary))}
    counts = np.zeros((len(index), len(index)))
    for distance in range(1, window + 1):
        for first, second in zip(words, words[distance:], strict=False):
            if first in index and second in index:
                counts[index[first], index[second]] += 1 / distance
    if window > 1:
        counts = counts + counts.T
    return np.linalg.svdvals(counts / counts.sum(1, keepdims=True).clip(1e-300))


@pytest.mark.parametrize(("vocabulary", "window"), [(1000, 1), (1000, 5), (150, 1), (150, 2)])
def test_values_match_a_dense_svd(tmp_path, vocabulary, window):
    ids = zipf_ids(30_000, 1500)
    found = corpus_spectrum(written(tmp_path / "a.txt", ids), vocabulary=vocabulary, window=window)
    expected = dense_values(ids.tolist(), vocabulary, window)[:100]
    np.testing.assert_allclose(found.singular_values, expected, rtol=1e-6)
    assert found.participation_ratio == pytest.approx(expected.sum() ** 2 / (expected**2).sum())
    assert found.coverage == pytest.approx(np.sort(np.bincount(ids))[-vocabulary:].sum() / len(ids))
    recorded = variant_matrix(np.argsort(np.argsort(first_seen(ids)))[ids], Variant(window, cap=vocabulary))[
        0
    ]
    assert abs(recorded - found.matrix).max() < 1e-12


def first_seen(ids):
    places = np.full(ids.max() + 1, len(ids))
    np.minimum.at(places, ids, np.arange(len(ids)))
    return places


def test_a_planted_markov_spectrum_is_recovered(tmp_path):
    # Flipping each of three bits independently is a symmetric chain whose eigenvalues are products.
    memory = np.array([0.9, 0.7, 0.5])
    flips = np.random.default_rng(0).random((200_000, 3)) < (1 - memory) / 2
    states = (flips.cumsum(0) % 2) @ [1, 2, 4]
    planted = sorted(
        (np.prod(memory[[bit for bit in range(3) if n >> bit & 1]]) for n in range(8)), reverse=True
    )
    found = corpus_spectrum(written(tmp_path / "chain.txt", states))
    np.testing.assert_allclose(found.singular_values, planted, atol=0.01)


def test_every_copy_of_a_repeated_value_is_found():
    diagonal = np.concatenate([np.full(15, 3.0), 2 * 0.9 ** np.arange(1985)])
    values, vectors = top_singular(sparse.csr_array(sparse.diags_array(diagonal)), 20)
    np.testing.assert_allclose(values, diagonal[:20], rtol=1e-9)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(20), atol=1e-9)


def test_round_off_is_not_counted_as_rank():
    matrix = sparse.csr_array(sparse.diags_array(np.pad([5.0, 3, 2, 1], (0, 1996))))
    np.testing.assert_allclose(spectrum.nonzero_values(matrix, 100), [5, 3, 2, 1])


def test_streaming_changes_nothing(tmp_path, monkeypatch):
    path = written(tmp_path / "a.txt", zipf_ids(8000, 200))
    path.write_text(path.read_text().replace("\n", " "))
    at_once = corpus_spectrum(path, window=5)
    assert np.array_equal(corpus_spectrum(path, window=5).singular_values, at_once.singular_values)
    monkeypatch.setattr(sources, "BLOCK", 301)
    monkeypatch.setattr(spectrum, "_SPOOL_BYTES", 4 * 333)
    np.testing.assert_allclose(corpus_spectrum(path, window=5).singular_values, at_once.singular_values)


def test_pairs_span_blocks_shorter_than_the_window():
    ids = zipf_ids(60, 8) - 1
    expected = count_pairs([ids], 7, 5).toarray()
    np.testing.assert_allclose(count_pairs(np.array_split(ids, 70), 7, 5).toarray(), expected)


def test_a_limit_takes_the_first_words(tmp_path):
    ids = zipf_ids(3000, 50)
    cut = corpus_spectrum(written(tmp_path / "long.txt", ids), limit=1000)
    short = corpus_spectrum(written(tmp_path / "short.txt", ids[:1000]))
    assert (cut.tokens, cut.distinct) == (1000, short.distinct)
    assert np.array_equal(cut.singular_values, short.singular_values)


@pytest.mark.parametrize(
    ("rare", "expected"),
    [
        ("skipped", [[0, 1], [0, 0]]),
        ("deleted", [[0, 1], [1, 0]]),
        ("pooled", [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    ],
)
def test_treatments_of_rare_words(rare, expected):
    matrix, coverage = variant_matrix(np.array([0, 1, 2, 0, 1], np.int32), Variant(cap=2, rare=rare))
    assert (matrix.toarray().tolist(), coverage) == (expected, 0.8)


def test_a_coverage_takes_the_smallest_vocabulary_that_reaches_it():
    ids = np.repeat(np.arange(4, dtype=np.int32), [90, 5, 3, 2])
    assert [variant_matrix(ids, Variant(coverage=share))[0].shape[0] for share in (95, 97, 99)] == [2, 3, 4]


def test_each_curve_recovers_its_own_law():
    geometric, power = 3 * 0.9 ** np.arange(50), 3 * np.arange(1, 51) ** -0.7
    assert (exponential(geometric).ratio, power_law(power).decay) == pytest.approx((0.9, 0.7))
    np.testing.assert_allclose([exponential(geometric).fitted, power_law(power).fitted], [geometric, power])
    assert exponential(power).r2 < 0.9
    assert exponential(np.ones(5)).ratio == 1


def test_depths():
    assert [predicted_depth(ratio) for ratio in (3 + 1e-13, 23.7, 24, 24.1)] == [1, 8, 8, 9]
    assert swept_depths(11, 5) == [1, 2, 4, 5, 6, 8, 11, 12, 16, 17, 22]
