from threading import Thread

import numpy as np
import pandas as pd
import pytest
import torch
from encoders import DINOV2, MINILM, pretrained, tiny_encoder, token_batches
from sklearn.datasets import load_sample_images
from tiny import tiny_model
from torch import nn
from transformers import AutoModel, AutoTokenizer, ResNetConfig, XLNetConfig

from spectral import SpectralError, plot_spectra, profile_dataset
from spectral.evidence.sinks import is_sink
from spectral.tasks.suites import builtin_suite

POOLED = {
    "mean": lambda states: states.mean(0, keepdim=True),
    "first": lambda states: states[:1],
    "last": lambda states: states[-1:],
    "tokens": lambda states: states,
}
IMAGES = torch.randn(40, 3, 16, 16, generator=torch.Generator().manual_seed(0)).split(20)


@torch.no_grad()
def sequences(model, batches):
    """Each sequence's (layers, tokens, hidden) states, by transformers' own means."""
    for batch in batches:
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states[1:], 1)
        for row, mask in zip(states, batch["attention_mask"], strict=True):
            yield row[:, mask.bool()]


def assert_spectrum(row, features):
    values = np.linalg.eigvalsh(np.cov(features.double().T))[::-1]
    assert row["samples"] == len(features)
    assert row["eigenvalues"][:20] == pytest.approx(values[:20], rel=1e-4)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("pool", POOLED)
def test_pooling_heeds_the_mask(pool, left):
    model, batches = tiny_encoder(), token_batches(left=left)
    table = profile_dataset(model, iter(batches), pool)
    assert table["module"].tolist() == ["encoder.layer.0", "encoder.layer.1"]
    for layer in table["layer"]:
        pooled = [POOLED[pool](states[layer]) for states in sequences(model, batches)]
        assert_spectrum(table.iloc[layer], torch.cat(pooled))


@pytest.mark.parametrize("pool", POOLED)
def test_a_sequence_of_padding_gives_no_sample(pool):
    batches = token_batches(1)
    batches[0]["attention_mask"][3] = 0
    expected = batches[0]["attention_mask"].sum() if pool == "tokens" else 11
    assert profile_dataset(tiny_encoder(), batches, pool, sinks=False)["samples"][0] == expected


@pytest.mark.parametrize(
    ("build", "batches", "last"),
    [
        (tiny_model, token_batches(), "model.layers.2"),
        (lambda: tiny_model("gpt2").base_model, token_batches(), "h.2"),
        (lambda: tiny_encoder("distilbert"), token_batches(), "transformer.layer.1"),
        (lambda: tiny_encoder("albert"), token_batches(), "encoder.albert_layer_groups.0#2"),
        (lambda: tiny_encoder("dinov2", image_size=16, patch_size=4), IMAGES, "encoder.layer.1"),
        (lambda: tiny_encoder("t5", d_ff=8, num_decoder_layers=2), token_batches(), "encoder.block.1"),
        (
            lambda: AutoModel.from_config(ResNetConfig(hidden_sizes=[16, 32], depths=[1, 1])),
            IMAGES,
            "encoder.stages.1",
        ),
    ],
)
def test_blocks_are_found(build, batches, last):
    table = profile_dataset(build(), batches)
    assert table["module"].iloc[-1] == last
    assert table["width"].iloc[-1] == 32
    assert set(table["samples"]) == {40 if batches is IMAGES else 36}


@pytest.mark.parametrize("batches", [token_batches(), [batch["input_ids"] for batch in token_batches()]])
def test_a_mixtures_flattened_experts_are_pooled_like_its_mlp(batches):
    model = tiny_model("mixtral", num_key_value_heads=2, num_local_experts=4)
    table = profile_dataset(model, batches, modules=["*.layers.1.mlp", "*.layers.1.mlp.experts"])
    assert table["module"].tolist() == ["model.layers.1.mlp.experts", "model.layers.1.mlp"]
    assert table["eigenvalues"][0] == pytest.approx(table["eigenvalues"][1])


@pytest.mark.parametrize(
    ("build", "batches", "module", "width"),
    [
        (lambda: nn.Sequential(nn.Conv1d(3, 24, 3)), [images.flatten(2) for images in IMAGES], "0", 24),
        (lambda: nn.Sequential(nn.Linear(16, 24)), IMAGES, "0", 24),
        (
            lambda: tiny_model("qwen3", num_key_value_heads=4, head_dim=6),
            token_batches(),
            "*.*.0.*.q_norm",
            24,
        ),
    ],
)
def test_the_feature_axis_is_found(build, batches, module, width):
    assert profile_dataset(build(), batches, modules=module)["width"].tolist() == [width]


def test_outputs_with_their_tokens_first_are_refused():
    model = AutoModel.from_config(XLNetConfig(vocab_size=600, d_model=32, n_layer=2, n_head=2, d_inner=8))
    with pytest.raises(SpectralError, match="does not describe"):
        profile_dataset(model, [torch.ones(4, 9, dtype=torch.long)])


@pytest.mark.parametrize(("modules", "calls"), [(None, 0), ("lm_head", 1)])
def test_logits_are_computed_only_if_they_are_measured(modules, calls):
    model, ran = tiny_model(), []
    model.lm_head.register_forward_hook(lambda *_: ran.append(1))
    profile_dataset(model, token_batches()[:1], modules=modules)
    assert len(ran) == calls


def test_any_module_is_measured_before_a_later_one_changes_its_output():
    model, inputs = nn.Sequential(nn.Linear(768, 24), nn.ReLU(inplace=True)), torch.cat(IMAGES).flatten(1)
    table = profile_dataset(model, inputs.split(16), modules="*")
    assert_spectrum(table.set_index("module").loc["0"], model[0](inputs).detach())


def test_sinks_in_any_block_are_left_out_of_every_module():
    model, batches = tiny_encoder(), token_batches()
    scale = torch.tensor([1, 1, 50, 1, 1, 1, 1, 1, 1])[:, None]
    model.encoder.layer[0].output.register_forward_hook(lambda *call: call[2] * scale)
    kept = torch.cat([states[1, ~is_sink(states)] for states in sequences(model, batches)])
    assert len(kept) < sum(batch["attention_mask"].sum() for batch in batches)
    table = profile_dataset(model, batches, "tokens", "encoder.layer.1", sinks=False)
    assert_spectrum(table.iloc[0], kept)


def test_a_training_model_runs_without_dropout_and_is_left_as_it_was():
    model, batches = tiny_encoder(), token_batches()
    expected = profile_dataset(model, batches)["rankme"].tolist()
    model.train().pooler.eval()
    before, random_state = [dict(vars(module)) for module in model.modules()], torch.get_rng_state()
    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    assert profile_dataset(model, loader)["rankme"].tolist() == expected
    assert [vars(module) for module in model.modules()] == before
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_compiled_model_runs_eagerly_under_its_own_names():
    model, graphs = tiny_encoder(), []
    expected = profile_dataset(model, token_batches())[["module", "rankme"]]
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    assert profile_dataset(compiled, token_batches())[["module", "rankme"]].equals(expected)
    assert not graphs


def test_another_threads_forward_pass_is_not_measured():
    class Shared(nn.Sequential):
        def forward(self, inputs):
            other = Thread(target=self[0], args=[inputs[:3]])
            other.start()
            other.join()
            return self[0](inputs)

    assert profile_dataset(Shared(nn.Flatten()), [IMAGES[0][:, 0]], modules="0")["samples"].tolist() == [20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": []}, "no batches"),
        ({"batches": token_batches()[0]}, "iterable of batches"),
        ({"batches": ["a text"]}, "Tokenize"),
        ({"pool": "cls"}, "pool must be one of"),
        ({"modules": ["encoder.layer.0", "layer.*.output"]}, r"'layer.\*.output' matches no module"),
        ({"modules": "encoder.layer"}, "did not run"),
        ({"model": nn.Linear(2, 2)}, "no transformers model"),
        ({"model": "bert"}, "loaded torch module"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(SpectralError, match=message):
        profile_dataset(**{"model": tiny_encoder(), "batches": token_batches()} | options)


def test_nan_is_traced_to_its_batch_and_block():
    model = tiny_encoder()
    model.encoder.layer[1].output.dense.bias.data[0] = torch.nan
    with pytest.raises(SpectralError, match=r"batch 0, at encoder.layer.1: .*NaN"):
        profile_dataset(model, token_batches())


def test_covariances_that_do_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr("spectral.training.dataset.memory", lambda _: (30_000, 10**9))
    batches = iter(token_batches())
    with pytest.raises(SpectralError, match="covariances of 2 modules need"):
        profile_dataset(tiny_encoder(), batches)
    assert len(list(batches)) == 3
    with pytest.raises(SpectralError, match="covariances of 1 modules need"):
        profile_dataset(nn.Sequential(nn.Flatten()), IMAGES, modules="0")


def test_the_figure_refuses_a_table_that_went_through_csv(tmp_path):
    profile_dataset(tiny_encoder(), token_batches()).to_csv(tmp_path / "table.csv")
    with pytest.raises(SpectralError, match="eigenvalues are text"):
        plot_spectra(pd.read_csv(tmp_path / "table.csv"))


def test_the_figure_shows_each_spectrum_and_its_fitted_range(tmp_path):
    table = profile_dataset(tiny_encoder(), token_batches(), fit_range=(3, 20))
    spectrum, line, *others = plot_spectra(table, tmp_path / "spectra.png").axes[0].lines
    assert (tmp_path / "spectra.png").stat().st_size and len(others) == 2
    assert spectrum.get_ydata() == pytest.approx(table["eigenvalues"][0])
    assert line.get_xdata().tolist() == [3, 20]
    rise, run = (np.diff(np.log(values))[0] for values in (line.get_ydata(), line.get_xdata()))
    assert -rise / run == pytest.approx(table["alpha_req"][0])


def real_batch(name):
    if name == MINILM:
        texts = sorted({task.prompt for task in builtin_suite("problems").tasks})[:120]
        tokenizer = pretrained(name, AutoTokenizer)
        return tokenizer(texts, padding=True, truncation=True, max_length=12, return_tensors="pt")
    photos = torch.tensor(np.array(load_sample_images().images)).permute(0, 3, 1, 2) / 255
    return {"pixel_values": (photos[..., 100:324, 200:424] - 0.45) / 0.225}


@pytest.mark.hub
@pytest.mark.parametrize("name", [MINILM, DINOV2])
def test_real_features_match_reptrix_and_the_rankme_paper(name):
    get_alpha = pytest.importorskip("reptrix.alpha").get_alpha
    model, batch = pretrained(name), real_batch(name)
    table = profile_dataset(model, [batch], "tokens")
    with torch.no_grad():
        layers = model(**batch, output_hidden_states=True).hidden_states[1:]
    for row, states in zip(table.itertuples(), layers, strict=True):
        features = states[batch["attention_mask"].bool()] if name == MINILM else states.flatten(0, 1)
        values = torch.linalg.svdvals(features.double())
        shares = values / values.sum() + 1e-7
        assert row.alpha_req == pytest.approx(get_alpha(features)[0], abs=1e-4)
        assert row.rankme == pytest.approx((-shares @ shares.log()).exp().item(), abs=1e-4)
