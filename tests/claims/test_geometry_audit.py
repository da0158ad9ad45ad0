"""The `paper` rows on Tables 1, 2 and 7: what they find, and that they could find otherwise."""

import pytest
from spectral.claims import test_compression as compression
from spectral.claims import test_reversal as reversal
from spectral.claims import test_scaling as scaling
from spectral.claims import test_taxonomy as taxonomy
from synthetic import claims_in

from spectral.harness.subjects import Subject
from spectral.models.registry import MODELS, PAPER_MODELS
from spectral.printed import Printed, paper

MODULES = (compression, reversal, taxonomy, scaling)
AUDIT = {claim.id: claim for module in MODULES for claim in claims_in(module) if claim.basis == "paper"}
PAPER = paper("geometry")

# Claim, subject, the verdict on the paper as it is, and other printed numbers that would change it.
FLIPS = [
    ("compression.count", "", "refuted", {"table2.qwenit3b.delta": "-0.1", "table2.pythia1b.p": "0.01"}),
    ("compression.table2", "qwen7b", "refuted", {"table2.qwen7b.factual": "1.296"}),
    ("compression.table7", "qwen7b", "supported", {"table7.qwen7b.factual": "1.430"}),
    ("reversal.table7", "qwenit1p5b", "refuted", {"table7.qwenit1p5b.factual": "0.908"}),
    ("reversal.table7", "qwenit3b", "inconclusive", {"table7.qwenit3b.factual": "0.828"}),
    ("taxonomy.norm", "phi2", "refuted", {"table7.phi2.shift": "0.179"}),
    ("taxonomy.named", "", "refuted", {"table1.tinyllama.norm": "LayerNorm"}),
    ("scaling.models", "", "refuted", {"scaling.models": "3"}),
    ("scaling.three_points", "", "refuted", {"table2.qwen3b.delta": "-0.365"}),
]


@pytest.mark.parametrize(("claim", "key", "verdict", "changes"), FLIPS, ids=[row[0] for row in FLIPS])
def test_other_printed_numbers_would_give_another_verdict(claim, key, verdict, changes, monkeypatch):
    assert AUDIT[claim].judge(Subject(key)).verdict == verdict
    for path, text in changes.items():
        *tables, name = path.split(".")
        table = PAPER
        for step in tables:
            table = table[step]
        monkeypatch.setitem(table, name, text if text.isalpha() else Printed(text))
    assert AUDIT[claim].judge(Subject(key)).verdict == ("refuted" if verdict == "supported" else "supported")


def test_every_audit_is_shown_to_flip():
    assert {row[0] for row in FLIPS} == set(AUDIT)


def judged(claim):
    return {subject.key: AUDIT[claim].judge(subject) for subject in AUDIT[claim].scope(None)}


@pytest.mark.parametrize(
    ("claim", "supported"),
    [
        ("compression.table2", set()),
        ("compression.table7", {"qwen3b", "qwen7b", "pythia1b", "pythia2p8b"}),
        ("taxonomy.norm", set(PAPER_MODELS) - {"phi2", "tinyllama"}),
    ],
)
def test_each_of_the_eleven_models_is_audited(claim, supported):
    rows = judged(claim)
    assert set(rows) == set(PAPER_MODELS)
    assert {key for key, row in rows.items() if row.verdict == "supported"} == supported


def test_table2s_columns_differ_by_the_shift():
    assert all("differ by Table 7's shift" in row.reason for row in judged("compression.table2").values())


def test_the_recomputed_figures():
    (count,), (models,), (three,) = (
        judged(claim).values() for claim in ("compression.count", "scaling.models", "scaling.three_points")
    )
    assert count.estimate.value == 7 and "the printed slope follows once" in models.reason
    assert three.estimate.value == pytest.approx(0.905, abs=5e-4)


def test_the_registry_agrees_with_table1():
    for key, row in PAPER["table1"].items():
        assert (MODELS[key].family, MODELS[key].billions) == (row["family"], row["billions"])
