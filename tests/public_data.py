"""Other people's data, which tests and benchmarks read from beside the checkout, and how to get it."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "shared/data"


def _recast(outputs, repository):
    return (
        f"It is a sample of {outputs} in GitHub's {repository}, and cannot be downloaded as it is. No script "
        "here makes it: write a gzipped JSON line for each response, with `prompt`, `response`, `answer` "
        "(the accepted text, or a list) and `correct` (the published label, true or false). The test's "
        "counts and bounds are those of our sample, so another may fail them."
    )


SOURCES = {
    "tasks/gsm8k_test.jsonl": (
        "Copy grade_school_math/data/test.jsonl from GitHub's openai/grade-school-math."
    ),
    "tasks/gsm8k_model_solutions.jsonl": (
        "Copy grade_school_math/data/example_model_solutions.jsonl from GitHub's openai/grade-school-math."
    ),
    "tasks/SVAMP.json": "Copy SVAMP.json from GitHub's arkilpatel/SVAMP.",
    "tasks/NQ-open.dev.jsonl": (
        "Copy nq_open/NQ-open.dev.jsonl from GitHub's google-research-datasets/natural-questions."
    ),
    "tasks/TruthfulQA.csv": (
        "Copy TruthfulQA.csv, in its edition of 790 questions, from GitHub's koppula/TruthfulQA (a fork)."
    ),
    "graded/math.jsonl.gz": _recast("376 solutions from math_cot_100.jsonl", "QwenLM/Qwen2.5-Math"),
    "graded/bbh.jsonl.gz": _recast(
        "3,284 of Codex's answers, labelled by exact match,", "suzgunmirac/BIG-Bench-Hard"
    ),
    "graded/mmlu_pro.jsonl.gz": _recast("1,526 of Llama-3.1-8B's answers", "TIGER-AI-Lab/MMLU-Pro"),
    "graded/triviaqa.jsonl.gz": _recast("1,944 of EVOUNA's judged TriviaQA answers", "wangcunxiang/QA-Eval"),
    "corpora/enwiki": (
        "It is a folder of English Wikipedia as WikiExtractor writes it. "
        "Copy AA/wiki_00 to AA/wiki_03 into it from GitHub's JohanMadsen/02807_Project."
    ),
}


def public(name):
    """The path of one of `SOURCES`. Where it is absent, the test skips and says how to get it."""
    path, source = FOLDER / name, SOURCES[name]
    if not path.exists():
        pytest.skip(f"needs {path}. {source}")
    return path
