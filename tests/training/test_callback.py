import pytest
import torch
from encoders import tiny_encoder, token_batches
from transformers import AutoModelForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

from spectral import CollapseWarning, SpectralCallback, SpectralError, profile_dataset

pytestmark = pytest.mark.filterwarnings("error::spectral.CollapseWarning")


def tiny_trainer(folder, callbacks=None, **settings):
    data = [{"input_ids": ids, "labels": ids[0] % 2} for ids in token_batches()[0]["input_ids"]]
    defaults = {"max_steps": 5, "logging_steps": 2, "save_strategy": "no", "learning_rate": 1e-3}
    args = TrainingArguments(
        folder, per_device_train_batch_size=4, use_cpu=True, disable_tqdm=True, **defaults | settings
    )
    model = tiny_encoder(kind=AutoModelForSequenceClassification)
    return Trainer(model, args, train_dataset=data, callbacks=callbacks)


def logged(trainer, key):
    return {entry["step"]: entry[key] for entry in trainer.state.log_history if key in entry}


class Damage(TrainerCallback):
    """Scales the last block's output from step 4 on, around its bias."""

    def __init__(self, scale):
        self.scale = scale

    def on_step_end(self, args, state, control, model, **others):
        if state.global_step == 4:
            norm = model.bert.encoder.layer[1].output.LayerNorm
            norm.weight.data *= self.scale
            norm.bias.data += 1


@pytest.mark.parametrize(
    ("settings", "every", "steps"),
    [({}, None, [0, 2, 4, 5]), ({}, 3, [0, 3, 5]), ({"logging_strategy": "epoch"}, None, [0, 3, 5])],
)
def test_training_is_bit_for_bit_unchanged(tmp_path, settings, every, steps):
    plain = tiny_trainer(tmp_path, **settings)
    plain.train()
    random_state = torch.get_rng_state()
    measured = tiny_trainer(tmp_path, **settings)
    loader = torch.utils.data.DataLoader(token_batches(), batch_size=None, shuffle=True)
    SpectralCallback(loader, every=every).attach(measured)
    measured.train()
    assert all(map(torch.equal, plain.model.parameters(), measured.model.parameters()))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert logged(measured, "loss") == logged(plain, "loss") != {}
    assert list(logged(measured, "spectral/rankme/1")) == steps


def test_the_values_arrive_in_a_tensorboard_file(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    trainer = tiny_trainer(tmp_path, report_to="tensorboard")
    SpectralCallback(iter(token_batches()), pool="last").attach(trainer)
    trainer.train()
    [file] = tmp_path.rglob("events.out.*")
    written = events.EventAccumulator(str(file)).Reload()
    table = profile_dataset(trainer.model, token_batches(), "last")
    for measure in ("rankme", "alpha_req", "alpha", "effective_rank"):
        scalars = written.Scalars(f"train/spectral/{measure}/1")
        assert [scalar.step for scalar in scalars] == [0, 2, 4, 5]
        assert scalars[-1].value == pytest.approx(table[measure][1])


def test_a_collapsed_layer_gets_one_warning(tmp_path):
    trainer = tiny_trainer(tmp_path, [Damage(1e-3)])
    callback = SpectralCallback(token_batches(), modules="bert.encoder.layer.*").attach(trainer)
    with pytest.warns(CollapseWarning, match=r"bert.encoder.layer.1 is collapsing.* step 4") as caught:
        trainer.train()
    assert [each.category for each in caught].count(CollapseWarning) == 1
    assert callback.collapsed == {"bert.encoder.layer.1": 4}


def test_a_generator_of_modules_serves_every_measurement(tmp_path):
    trainer = tiny_trainer(tmp_path)
    names = (f"bert.encoder.layer.{layer}" for layer in range(2))
    SpectralCallback(token_batches(), modules=names).attach(trainer)
    trainer.train()
    assert list(logged(trainer, "spectral/rankme/bert.encoder.layer.1")) == [0, 2, 4, 5]


def test_a_resumed_run_remembers_its_highest_rankme(tmp_path):
    first = tiny_trainer(tmp_path, [Damage(1e-3)], save_strategy="steps", save_steps=4)
    SpectralCallback(token_batches(), collapse=0).attach(first)
    first.train()
    resumed = tiny_trainer(tmp_path)
    SpectralCallback(token_batches()).attach(resumed)
    with pytest.warns(CollapseWarning, match="Layer 1 is collapsing"):
        resumed.train(str(tmp_path / "checkpoint-4"))


def test_nan_during_training_warns_and_does_not_end_the_run(tmp_path):
    trainer = tiny_trainer(tmp_path, [Damage(torch.nan)])
    SpectralCallback(token_batches()).attach(trainer)
    with pytest.warns(UserWarning, match=r"No spectra at step \d.*NaN"):
        assert trainer.train().global_step == 5


def test_mistakes_fail_before_the_first_step(tmp_path):
    with pytest.raises(SpectralError, match="attach"):
        tiny_trainer(tmp_path, [SpectralCallback(token_batches())]).train()
    trainer = tiny_trainer(tmp_path)
    SpectralCallback([]).attach(trainer)
    with pytest.raises(SpectralError, match="no batches"):
        trainer.train()
    assert trainer.state.global_step == 0
    with pytest.raises(SpectralError, match="at least 1"):
        SpectralCallback(token_batches(), every=0)
    with pytest.raises(TypeError, match="pooling"):
        SpectralCallback(token_batches(), pooling="mean")
