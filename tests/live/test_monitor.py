import numpy as np
import pytest
import torch
from tiny import END, FAMILIES, tiny_model
from transformers import DynamicCache, StoppingCriteria

import spectral
from spectral.models import decoding
from spectral.models.capture import CACHE_NAMES

ENDS = list(range(12))


def left_padded(*lengths):
    ids = torch.randint(12, 600, (len(lengths), max(lengths)), generator=torch.Generator().manual_seed(1))
    mask = torch.arange(max(lengths)) >= max(lengths) - torch.tensor(lengths)[:, None]
    return {"input_ids": ids * mask, "attention_mask": mask.long()}


def offline(model, sequences, mask, *, ends=ENDS, window=10):
    """What the monitor should hold, from each sequence read alone."""
    width, positions = mask.shape[1], sequences.shape[1] - 1
    expected = torch.full(
        (len(sequences), model.config.num_hidden_layers, positions), torch.nan, dtype=torch.float64
    )
    for row, tokens in enumerate(sequences.tolist()):
        start = int(mask[row].argmax())
        stop = next((at for at in range(width, positions) if tokens[at] in ends), positions)
        (transcript,) = decoding.read(model, [(tokens[start:stop], [])])
        expected[row, :, start + window - 1 : stop] = spectral.window_alpha(transcript.states, window).cpu()
    return expected


def same(alpha, expected):
    assert expected.isfinite().any()
    np.testing.assert_allclose(alpha.cpu(), expected, rtol=0, atol=1e-4)


def cache_of(output):
    return dict([(name, output[name]) for name in CACHE_NAMES if name in output][:1])


@pytest.mark.parametrize("family", [*FAMILIES, "falcon", "bloom"])
def test_a_padded_batch_is_followed_and_not_changed(family):
    model, inputs = tiny_model(family), left_padded(4, 60, 13)
    options = {"max_new_tokens": 55, "eos_token_id": ENDS, "do_sample": True}
    torch.manual_seed(0)
    plain = model.generate(**inputs, **options)
    torch.manual_seed(0)
    with spectral.Monitor(model) as monitor:
        watched = model.generate(**inputs, **options)
    assert torch.equal(plain, watched)
    same(monitor.alpha, offline(model, watched, inputs["attention_mask"]))


def test_on_each_device(device):
    model, inputs = tiny_model().to(device), {k: v.to(device) for k, v in left_padded(4, 60).items()}
    with spectral.Monitor(model) as monitor:
        sequences = model.generate(**inputs, max_new_tokens=55, eos_token_id=ENDS)
    assert monitor.alpha.device.type == device
    same(monitor.alpha, offline(model, sequences, inputs["attention_mask"]))


@pytest.mark.parametrize(
    "options",
    [
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"prefill_chunk_size": 5},
        {"do_sample": True, "num_return_sequences": 2},
    ],
    ids=str,
)
def test_other_ways_to_generate(options):
    model, inputs = tiny_model(), left_padded(7, 12)
    with spectral.Monitor(model, window=6) as monitor:
        sequences = model.generate(**inputs, max_new_tokens=15, eos_token_id=ENDS, **options)
    mask = inputs["attention_mask"].repeat_interleave(len(sequences) // 2, 0)
    same(monitor.alpha, offline(model, sequences, mask, window=6))


def test_a_recurrent_model_is_followed():
    model, inputs = tiny_model("mamba"), left_padded(12)
    with spectral.Monitor(model) as monitor:
        sequences = model.generate(**inputs, max_new_tokens=5, eos_token_id=ENDS)
    same(monitor.alpha, offline(model, sequences, inputs["attention_mask"]))


def test_a_row_that_a_criterion_stops_has_ended():
    class FirstRowEarly(StoppingCriteria):
        def __call__(self, ids, scores, **_):
            return torch.tensor([ids.shape[1] == 15, False])

    model = tiny_model()
    with spectral.Monitor(model) as monitor:
        model.generate(
            **left_padded(12, 12), min_new_tokens=9, max_new_tokens=9, stopping_criteria=[FirstRowEarly()]
        )
    assert monitor.alpha[:, 0].isfinite().sum(1).tolist() == [14 - 9, 20 - 9]


@pytest.mark.parametrize("cached", [True, False])
def test_a_hand_written_loop_is_followed_and_can_be_read_between_steps(cached):
    model, inputs = tiny_model(), left_padded(11, 6)
    ids, mask, cache, widths = inputs["input_ids"], inputs["attention_mask"], {}, []
    with spectral.Monitor(model) as monitor:
        for step in range(12):
            new = slice(-1 if cache else 0, None)
            positions = (mask.cumsum(1) - 1).clamp(min=0)
            output = model(
                ids[:, new], attention_mask=mask, position_ids=positions[:, new], use_cache=cached, **cache
            )
            cache, following = cache_of(output), output.logits[:, -1:].argmax(-1)
            following[0] = END if step == 4 else following[0]
            ids, mask = torch.cat([ids, following], 1), torch.cat([mask, torch.ones_like(following)], 1)
            widths.append(monitor.alpha.shape[2])
    assert widths == list(range(11, 23))
    same(monitor.alpha, offline(model, ids, inputs["attention_mask"], ends=[END]))
    assert monitor.alpha[0, :, 15:].isnan().all()


def test_a_callback_sees_each_step_of_the_chosen_layers():
    model, inputs, seen = tiny_model(), left_padded(12), []
    with spectral.Monitor(
        model, layers=[-1, 0], on_step=lambda live: seen.append(live.alpha[0, :, -1])
    ) as monitor:
        sequences = model.generate(**inputs, min_new_tokens=6, max_new_tokens=6)
    assert monitor.layers == (2, 0)
    same(torch.stack(seen, 1), offline(model, sequences, inputs["attention_mask"], ends=[])[0, [2, 0], 11:])


def test_a_generation_in_inference_mode_is_read_outside_it():
    model, inputs = tiny_model(), left_padded(12, 5)
    with torch.inference_mode(), spectral.Monitor(model) as monitor:
        sequences = model.generate(**inputs, max_new_tokens=60, eos_token_id=[END])
    assert not monitor.alpha.is_inference()
    same(monitor.alpha, offline(model, sequences, inputs["attention_mask"], ends=[END]))


def test_each_generation_starts_afresh():
    model, inputs = tiny_model(), left_padded(12)
    with spectral.Monitor(model) as monitor:
        assert monitor.alpha.shape == (0, 3, 0)
        model.generate(**left_padded(20, 30), max_new_tokens=9)
        sequences = model.generate(**inputs, max_new_tokens=3, eos_token_id=ENDS)
        same(monitor.alpha, offline(model, sequences, inputs["attention_mask"]))
        model(left_padded(15)["input_ids"])
    assert monitor.alpha.shape == (1, 3, 15)


def test_an_adapter_is_seen_through():
    peft = pytest.importorskip("peft")
    model = peft.get_peft_model(
        tiny_model(), peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    ).eval()
    inputs = left_padded(12, 9)
    with spectral.Monitor(model) as monitor:
        sequences = model.generate(**inputs, max_new_tokens=8, eos_token_id=ENDS)
    same(monitor.alpha, offline(model, sequences, inputs["attention_mask"]))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"num_beams": 2}, "beam search"),
        ({"num_beams": 2, "do_sample": True}, "beam search"),
        ({"assistant_model": "self"}, "assisted decoding"),
        ({"prompt_lookup_num_tokens": 2}, "assisted decoding"),
        ({"guidance_scale": 2.0}, "classifier-free guidance"),
    ],
)
def test_what_cannot_be_followed_is_refused_and_the_hooks_are_removed(options, name):
    model = tiny_model()
    options = {key: model if value == "self" else value for key, value in options.items()}
    with pytest.raises(spectral.SpectralError, match=name), spectral.Monitor(model):
        model.generate(**left_padded(12), max_new_tokens=3, **options)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert not {"generate", "_get_stopping_criteria"} & set(vars(model))


def test_a_rewound_cache_is_refused():
    model, ids = tiny_model(), left_padded(12)["input_ids"]
    with spectral.Monitor(model):
        cache = cache_of(model(ids, use_cache=True))
        (held,) = cache.values()
        assert isinstance(held, DynamicCache)
        held.crop(-2)
        with pytest.raises(spectral.SpectralError, match="cropped"):
            model(ids[:, -1:], **cache)


@pytest.mark.parametrize("layers", [[3], [], [-4]])
def test_layers_that_do_not_exist_are_refused(layers):
    with pytest.raises(spectral.SpectralError, match="numbered from 0 to 2"):
        spectral.Monitor(tiny_model(), layers=layers)
