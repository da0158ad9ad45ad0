"""A run that today's code would not give again is stale, and code cannot change without its version."""

from dataclasses import asdict, replace

import pytest

from spectral.corpus import protocol as corpus
from spectral.corpus.variants import VARIANTS
from spectral.digest import digest
from spectral.evidence import spans, staleness
from spectral.evidence.checkpoints import CHECKPOINTS
from spectral.evidence.protocol import CORPUS_VERSION, SPANS_VERSION
from spectral.tasks.suites import builtin_suite


def test_a_reduced_run_on_old_prompts_is_stale(undisturbed, monkeypatch):
    assert "@limit8" in undisturbed.manifest.subject and staleness.staleness(undisturbed.manifest) is None
    suite = builtin_suite("phase")
    reworded = replace(suite, tasks=(replace(suite.tasks[0], prompt="What is 1 + 1?"), *suite.tasks[1:]))
    monkeypatch.setattr(staleness, "builtin_suite", lambda name: reworded)
    assert staleness.staleness(undisturbed.manifest) == staleness.Staleness(
        "its tasks are not today's", False
    )


@pytest.mark.parametrize(
    "change", [{"grader": 0}, {"prompts": 0}, {"spans": 0}, {"window": 11}, {"estimator": {}}], ids=str
)
def test_all_that_decides_a_number_makes_a_run_stale(undisturbed, change):
    older = undisturbed.manifest.model_copy(
        update={"protocol": undisturbed.protocol.model_copy(update=change)}
    )
    assert f"spectral refresh {undisturbed.path} --model" in staleness.stale_message(older, undisturbed.path)


def test_spans_change_only_with_their_version():
    found = spans.spans(spans.Landmarks(3, 40, 150, 90, 70))
    first = [found[name] for name in list(found)[:21]]  # A new span makes no run stale.
    assert (SPANS_VERSION, digest([first, spans.LOOP, CHECKPOINTS])) == (1, "2d3a98c01dc7a255")


def test_the_corpus_suites_change_only_with_their_version():
    settings = [
        corpus.VOCABULARY,
        corpus.SEGMENTS,
        corpus.PARTS,
        corpus.EMBEDDING_WINDOW,
        corpus.WEIGHT_SCALE,
    ]
    variants = {name: asdict(variant) for name, variant in VARIANTS.items()}
    assert (CORPUS_VERSION, digest([settings, corpus.STRENGTHS, variants])) == (1, "2d312f8a313ad6f8")
    assert (CORPUS_VERSION, corpus.KERNEL_EPSILON) == (1, 0.01)
