import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tiny import downloaded, tiny_model, tiny_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from spectral.errors import SpectralError
from spectral.regression.baseline import Signature, require_same
from spectral.regression.fixture import SpectralRegression
from spectral.regression.signature import default_texts, take_signature

TEXTS = default_texts()[::6]
VERSION_1 = Path(__file__).parents[1] / "version1"
USERS_TEST = """
import users

def test_model(spectral_regression):
    spectral_regression.check(users.model, users.tokenizer, users.prompts)
"""


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture
def check(tmp_path, tokenizer):
    """One check in a fresh run of a user's test, whose baseline is that of `tiny_model()`."""

    def check(model, tokenizer=tokenizer, prompts=TEXTS, update=False, **options):
        SpectralRegression(tmp_path, "test", update, lambda _: None).check(
            model, tokenizer, prompts, **options
        )

    check(tiny_model(), update=True)
    return check


def fails(words):
    return pytest.raises(pytest.fail.Exception, match=words)


def perturb(model, layer, share):
    weight = model.model.layers[layer].mlp.down_proj.weight.data
    weight += share * weight.std() * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    return model


@pytest.fixture
def users_suite(pytester, monkeypatch, tokenizer):
    """What the user's test reads, its baseline's path, and a way to run it."""
    users = SimpleNamespace(model=tiny_model(), tokenizer=tokenizer, prompts=TEXTS)
    monkeypatch.setitem(sys.modules, "users", users)
    pytester.makepyfile(test_mine=USERS_TEST)
    baseline = pytester.path / "spectral_baselines" / "test_mine" / "test_model.json"

    def run(*options, says, **outcomes):
        result = pytester.runpytest_inprocess("-p", "no:hypothesispytest", "-p", "no:benchmark", *options)
        result.assert_outcomes(**outcomes)
        result.stdout.fnmatch_lines([f"*{words}*" for words in says])

    return users, baseline, run


def test_the_life_of_a_baseline(users_suite):
    users, baseline, run = users_suite
    run(failed=1, says=["no baseline yet", "pytest --spectral-update"])
    assert not baseline.parent.parent.exists()
    run("--spectral-update", passed=1, says=["baselines written: 1", baseline])
    first = baseline.read_bytes()
    run(passed=1, says=[])
    run("--spectral-update", passed=1, says=["baselines written: 0"])

    perturb(users.model, 1, 0.1)
    says = ["2 of 3 layers moved: 1-2. The first affected is layer 1.", "1   0.00", "--spectral-update"]
    run(failed=1, says=says)
    assert baseline.read_bytes() == first
    run("--spectral-update", passed=1, says=["baselines written: 1", "replaced: 2 of 3 layers moved: 1-2."])
    run(passed=1, says=[])

    baseline.write_bytes(first[:200])
    run(failed=1, says=["is damaged", "--spectral-update"])
    assert baseline.read_bytes() == first[:200]


def test_a_first_version_baseline_compares_and_says_what_it_cannot_see(users_suite):
    users, baseline, run = users_suite
    users.model = AutoModelForCausalLM.from_pretrained(VERSION_1 / "tiny")
    users.tokenizer, users.prompts = AutoTokenizer.from_pretrained(VERSION_1 / "tiny"), None
    released = (VERSION_1 / "regression.json").read_bytes()
    baseline.parent.mkdir(parents=True)
    baseline.write_bytes(released)
    run(
        "-Werror::UserWarning",
        passed=1,
        says=["cannot see a change in the final norm*--spectral-update", baseline],
    )
    assert baseline.read_bytes() == released

    run("--spectral-update", passed=1, says=["baselines written: 1"])
    users.model.model.norm.weight.data.zero_()
    run(failed=1, says=["The output moved"])


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("lm_head", lambda weight: weight.normal_(0, 0.2)),
        ("model.norm", torch.zero_),
        ("model.norm", lambda weight: weight.mul_(1.01)),
    ],
)
def test_a_change_after_the_last_block_fails_though_no_layer_moves(check, name, spoil):
    model = tiny_model()
    torch.manual_seed(1)
    spoil(model.get_submodule(name).weight.data)
    with fails("^The output moved") as failure:
        check(model)
    size = float(re.search(r"changed by (\S+)", str(failure.value))[1])
    check(model, output_tolerance=size * 1.01)
    with fails("^The output moved"):
        check(model, output_tolerance=size * 0.99)


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, spectral.regression.plugin; sys.exit(bool({'numpy', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_unchanged_model_passes_and_is_left_as_it_was(check):
    model = tiny_model(attention_dropout=0.5).train()
    check(model, batch_size=4)
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert all(map(torch.equal, model.parameters(), tiny_model().parameters()))


def test_the_size_that_a_failure_gives_is_the_tolerance_that_passes(check):
    model = perturb(tiny_model(), 2, 0.5)
    with fails("1 of 3 layers moved: 2. ") as failure:
        check(model)
    size = float(re.search(r"\n +2 +(\S+)", str(failure.value))[1])
    check(model, tolerance=size * 1.01, output_tolerance=1)
    with fails("layer 2"):
        check(model, tolerance=size * 0.99)


def test_a_change_is_traced_back_to_where_it_rises_out_of_the_noise():
    def signature(*alpha):
        return Signature(precision="float32", estimator="", prompts="", tokens="", logprob=[0], alpha=[alpha])

    with pytest.raises(SpectralError, match=r"2 of 5 layers moved: 3-4\. The first affected is layer 2\."):
        require_same(signature(0, 0, 0, 0, 0), signature(1e-5, 1e-7, 2e-5, 1e-4, 1e-3))


def test_a_lora_adapter_counts_from_its_layer_and_only_while_it_is_on(check):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["v_proj"], layers_to_transform=[1], init_lora_weights=False)
    model = peft.get_peft_model(tiny_model(), config)
    with fails("first affected is layer 1"):
        check(model)
    with model.disable_adapter():
        check(model)
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4)
    with pytest.raises(SpectralError, match="virtual tokens"):
        check(peft.get_peft_model(tiny_model(), config))
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["v_proj"])
    config.alora_invocation_tokens = [5, 6]
    with pytest.raises(SpectralError, match="waits for certain"):
        check(peft.get_peft_model(tiny_model(), config))


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_quantised_model_has_a_baseline_of_its_own(check):
    model = torch.ao.quantization.quantize_dynamic(tiny_model(), {torch.nn.Linear})
    with fails("3 of 3 layers moved"):
        check(model)
    check(model, update=True)
    check(model)


def test_another_precision_is_a_change_and_is_named(check):
    with fails("baseline is in float32, and this model in bfloat16"):
        check(tiny_model().bfloat16())


def test_a_baseline_of_something_else_is_said_to_be_so(check, tmp_path):
    with fails(r"on other prompts \(4 then, 1 now\)\."):
        check(tiny_model(), prompts=TEXTS[0])
    with fails("made with another tokenizer"):
        check(tiny_model(), tiny_tokenizer(bos=True))
    with fails("of 3 layers, and this one has 2"):
        check(tiny_model(layers=2))
    content = json.loads((tmp_path / "test.json").read_text())
    edits = {"version 3, newer": {"version": 3}, "another estimator": {"estimator": ""}}
    edits |= {"is damaged": {"alpha": [[1], []]}, "damaged": {"logprob": None}}
    for words, edit in edits.items():
        (tmp_path / "test.json").write_text(json.dumps(content | edit))
        with fails(words):
            check(tiny_model())


def test_an_update_does_not_overwrite_a_later_releases_baseline(check, tmp_path):
    (tmp_path / "test.json").write_text('{"version": 3}')
    with fails("Upgrade spectral-claims"):
        check(tiny_model(), update=True)
    assert (tmp_path / "test.json").read_text() == '{"version": 3}'


def test_a_collapsed_model_fails_and_a_broken_one_is_never_accepted(check, tmp_path):
    model, before = tiny_model(), (tmp_path / "test.json").read_bytes()
    model.model.embed_tokens.weight.data[:] = 0
    with fails("4 texts have an α on one side only"):
        check(model)
    with pytest.raises(SpectralError, match="Layer 1 gave NaN"):
        check(perturb(tiny_model(), 1, torch.nan), update=True)
    model = tiny_model()
    model.lm_head.weight.data[0] = torch.nan
    with pytest.raises(SpectralError, match="The output layer gave NaN"):
        check(model, update=True)
    assert (tmp_path / "test.json").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompts": []}, "one or more strings"),
        ({"prompts": [TEXTS[0], "a"]}, r"prompts\[1\] has 1 tokens"),
        ({"prompts": [TEXTS[0] * 50]}, r"prompts\[0\] has .* context is 1,024"),
        ({"output_tolerance": -1}, "zero or more"),
        ({"tolerance": float("nan")}, "zero or more"),
    ],
)
def test_bad_arguments_are_named(check, options, words):
    with pytest.raises(SpectralError, match=words):
        check(**{"model": tiny_model()} | options)


def test_no_two_checks_share_a_file(tmp_path, tokenizer):
    regression, model = SpectralRegression(tmp_path, "test", True, lambda _: None), tiny_model()
    for name in ("", "a/b", "a-b", "A-b", "../.."):
        regression.check(model, tokenizer, TEXTS[:1], name=name)
    assert len({path.name.lower() for path in tmp_path.glob("*.json")}) == 5
    with pytest.raises(SpectralError, match="its own `name`"):
        regression.check(model, tokenizer, TEXTS[:1])


@pytest.mark.hub
def test_smollm2_passes_until_one_block_is_perturbed():
    folder = downloaded("smol135m").folder
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, threads = AutoTokenizer.from_pretrained(folder), torch.get_num_threads()
    texts = [TEXTS[-2][:120], TEXTS[-1][:160]]
    baseline = take_signature(model, tokenizer, texts)
    torch.set_num_threads(2 if threads == 1 else 1)
    try:
        require_same(baseline, take_signature(model, tokenizer, texts, batch_size=2))
    finally:
        torch.set_num_threads(threads)
    with pytest.raises(SpectralError, match=r"-29\. The first affected is layer 12\."):
        require_same(baseline, take_signature(perturb(model, 12, 0.1), tokenizer, texts))
