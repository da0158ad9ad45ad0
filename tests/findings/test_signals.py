import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from planted_phase import repetitive
from planted_problems import problems_run
from recorded import status_of
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import run_of
from tiny import save_tiny

from spectral.errors import SpectralError
from spectral.findings.answers import probe
from spectral.findings.answers.features import NAMES
from spectral.findings.answers.problems import as_in_paper, before_answer
from spectral.findings.answers.signals import against_rivals, compare_signals
from spectral.report.signals import as_json, as_text

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def changed(run, without=(), **arrays):
    return replace(run, arrays={k: v for k, v in {**run.arrays, **arrays}.items() if k not in without})


def full_run(count=200, **settings):
    """The labels follow confidence, α restates that, and only the probe's states know more."""
    rng = np.random.default_rng(0)
    truth = {"logit": lambda f: f["confidence"], "signal": lambda f: 3 * f["confidence"]}
    run = problems_run(rng, count, layers=4, **truth | settings)
    states = rng.normal(size=(count, 2, 16)) + 0.5 * run["correct"][:, None, None]
    noise = {
        f"{name}.whole_before_answer": rng.normal(size=(count, 4))
        for name in ("effective_rank", "hidden_score")
    }
    return changed(
        run,
        entropies=rng.random((count, 200)),
        chain_of_embedding=rng.normal(size=(count, 2)),
        probe_states=states.astype(np.float16),
        **noise,
    )


def summary(run):
    return json.loads(json.dumps(as_json(compare_signals(run)), allow_nan=False))


@pytest.fixture(scope="module")
def planted():
    return summary(full_run())


def test_each_signal_is_credited_with_what_it_alone_knows(planted):
    rows = {row["signal"]: row for row in planted["rows"]}
    assert list(rows) == list(NAMES)
    assert {key for key, row in rows.items() if row["interval"][0] > 0.5} == {"alpha", "logprob", "probe"}
    assert {key for key, row in rows.items() if row["gain_interval"][0] > 0} == {"logprob", "probe"}
    kept = [part["accuracy"] for part in rows["probe"]["kept"]]
    assert planted["accuracy"] < kept[0] < kept[1] < kept[2]
    assert "the linear probe" in planted["answer"]
    assert "α adds less than 0.05" in summary(full_run(400))["answer"]


def test_what_repeated_pairs_tell_is_credited_to_repetition_and_not_to_alpha():
    rng = np.random.default_rng(0)
    lengths = {"prompt_length": np.full(300, 4)} | dict.fromkeys(
        ("answer_start", "response_length"), np.full(300, 196)
    )
    run = problems_run(rng, 300, 2, types=1, **lengths)
    in_order = rng.uniform(0, 0.6, 300) + 0.4 * (1 - run["correct"])
    tokens = np.array([repetitive(rng, 200, 0.4, share, 1000 * at) for at, share in enumerate(in_order)])
    pairs = np.array([len(set(pairwise(ids))) for ids in tokens[:, 4:].tolist()])
    alpha = {"alpha.whole_before_answer": rng.normal(-np.log(pairs)[:, None], 0.01, (300, 2))}

    def rows(tokens):
        run_with = changed(run, tokens=tokens, logprobs=rng.normal(-1, 0.2, (300, 200)), **alpha)
        return {row.key: row for row in compare_signals(run_with).rows}

    found = rows(tokens)
    assert min(found[key].auc.low for key in ("alpha", "repetition")) > 0.65
    assert found["alpha"].gain.estimate.low <= 0 < found["repetition"].gain.estimate.low
    assert rows(rng.permuted(tokens, axis=1))["alpha"].gain.estimate.low > 0


def test_a_run_with_scores_in_place_of_states_gives_the_same_table(planted):
    run = full_run()
    assert summary(changed(run, [probe.STATES], probe_scores=probe.probe_scores(run))) == planted


def test_scores_fitted_on_other_labels_are_not_used():
    run = full_run()
    relabelled = changed(
        run, [probe.STATES], probe_scores=probe.probe_scores(run), correct=run["correct"][::-1]
    )
    assert probe.held_out(before_answer(relabelled)) is None


def test_the_probe_is_scikit_learns_and_never_sees_the_labels_of_its_own_fold():
    problems = before_answer(full_run())
    scores, held = probe.held_out(problems), problems.folds == 0
    model = make_pipeline(StandardScaler(), LogisticRegression(C=10 / 32))
    states = problems[probe.STATES].reshape(200, -1).astype(float)
    expected = cross_val_predict(
        model, states, problems.labels, cv=PredefinedSplit(problems.folds), method="decision_function"
    )
    np.testing.assert_allclose(scores[:, 0], expected, atol=0.1)
    flipped = probe.held_out(replace(problems, labels=problems.labels ^ held))
    np.testing.assert_array_equal(flipped[held], scores[held])


def test_tokens_after_the_answers_first_tell_no_signal_anything(planted):
    run = full_run()
    later = np.arange(200) > run["answer_start"][:, None]
    telling = {
        name: np.where(later, run["correct"][:, None], run[name]) for name in ("logprobs", "entropies")
    }
    assert summary(changed(run, **telling)) == planted


def test_an_older_run_of_one_type_that_answers_at_once_says_all_that():
    run = problems_run(np.random.default_rng(0), 60, 2, types=1, answer_start=np.zeros(60, int))
    found = compare_signals(run)
    text = " ".join(as_text(found).split())
    assert [row.key for row in found.rows] == ["alpha", "length", "repetition", "logprob"]
    assert "the prompt alone" in text
    assert "task type" not in text
    assert "linear probe, hidden score and Chain-of-Embedding. For those, run: spectral refresh" in text


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"correct": np.full(40, -1)}, "No task of this run is graded"),
        ({"correct": (np.arange(40) < 3).astype(int)}, "3 right and 37 wrong"),
        ({"correct": np.zeros(40, int), "parsed": np.arange(40) < 10}, "No answer was found in 30 more"),
    ],
)
def test_a_run_that_cannot_say_is_refused_with_the_cause(arrays, message):
    with pytest.raises(SpectralError, match=message):
        compare_signals(problems_run(np.random.default_rng(0), 40, 2, **arrays))
    with pytest.raises(SpectralError, match="a model's run"):
        compare_signals(run_of({}, kind="corpus"))


def shared_prompts(seed, prompts=100, each=4):
    """The responses to a prompt share their label, α and states, which tell nothing of other prompts."""
    run = full_run(prompts, logit=None, signal=None)
    rng = np.random.default_rng(seed)
    arrays = {
        "correct": rng.integers(0, 2, prompts),
        "probe_states": rng.normal(size=(prompts, 2, 64)),
        "tokens": np.arange(prompts)[:, None].repeat(60, 1),
    }
    return changed(run, **{name: x.repeat(each, 0) for name, x in {**run.arrays, **arrays}.items()})


def test_responses_to_one_prompt_do_not_teach_each_other_or_count_as_independent():
    run = shared_prompts(0)
    found = summary(run)
    assert found["prompts"] == 100
    assert all(row["interval"][0] < 0.5 for row in found["rows"])
    assert not any(row["p"] < 0.01 for row in found["rows"] if row["p"])
    unaware = {row["signal"]: row for row in summary(changed(run, ["tokens"]))["rows"]}
    assert unaware["probe"]["auc"] > 0.9


def test_a_lead_over_a_rival_is_half_as_sure_where_each_response_is_there_four_times():
    problems = before_answer(changed(shared_prompts(0), [probe.STATES]))
    unaware = replace(problems, prompts=np.arange(len(problems.labels)))
    wide, narrow = (against_rivals(each)[1]["length"] for each in (problems, unaware))
    assert (wide.high - wide.low) / (narrow.high - narrow.low) == pytest.approx(2, rel=0.25)


def test_the_papers_protocol_learns_nothing_from_copies():
    problems = as_in_paper(shared_prompts(0))
    assert (problems.folds.reshape(100, 4) == problems.folds[::4, None]).all()
    assert problems.dispersion == pytest.approx(4, rel=0.05)


def test_a_token_limit_that_predicts_the_label_gets_a_note():
    run = problems_run(np.random.default_rng(0), 100, 2)
    mostly = np.arange(100) % 10 > 0
    for cut_off, noted in ((mostly & (run["correct"] == 0), True), (mostly, False)):
        notes = summary(changed(run, cut_off=cut_off))["notes"]
        assert any(note.startswith("Being cut off predicts the label") for note in notes) == noted


def test_responses_to_a_few_prompts_are_refused():
    with pytest.raises(SpectralError, match="distinct prompts"):
        compare_signals(shared_prompts(0, 6, 20))


def test_ten_problems_give_aucs_and_no_gain():
    found = summary(full_run(10, correct=np.resize([0, 1], 10)))
    assert found["rows"][0]["gain_interval"] is None
    assert "too few" in found["answer"]


def test_the_command_gives_every_signal_of_a_measured_run(tmp_path, capsys):
    """Responses that repeat themselves are labelled wrong, which α can see even in a random model."""
    rng, rows = np.random.default_rng(0), []
    for at in range(40):
        response = " ".join(map(str, np.resize(rng.integers(100, 999, 6 if at % 2 else 1), 6)))
        rows.append({"prompt": f"What follows {at}?", "response": response, "correct": bool(at % 2)})
    tasks, runs = tmp_path / "tasks.jsonl", tmp_path / "runs"
    tasks.write_text("\n".join(map(json.dumps, rows)))
    assert not status_of(
        "measure", save_tiny(tmp_path / "model"), "--tasks", tasks, "--out", runs, "--device=cpu"
    )
    capsys.readouterr()
    assert not status_of("signals", runs, "--json")
    found = json.loads(capsys.readouterr().out)
    assert [row["signal"] for row in found["rows"]] == list(NAMES)
    assert found["rows"][0]["auc"] > 0.8
    assert "the whole response" in found["tokens"]
