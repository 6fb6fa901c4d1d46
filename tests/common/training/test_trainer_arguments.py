"""Arguments of Lightning's Trainer, given as `trainer.*` config keys."""

import inspect
import json
import logging

import lightning
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback
from papers.toy.module import ToyModule
from papers.toy.paper import PAPER
from torch.nn.utils import parameters_to_vector

from common.config import TrainerConfig
from common.data.dataset import open_data
from common.trainer_arguments import REPLACEMENTS, UNSUPPORTED_REASONS
from common.training.datamodule import DataModule
from common.training.fit import FitOptions, fit_modules
from tests.conftest import run_command

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BASE_OVERRIDES = {
    "trainer.fast": True,
    "trainer.keep": "last",
    "trainer.epochs": 3,
    "trainer.epoch_steps": 6,
    "trainer.batch_size": 8,
    "trainer.check_every": 2,
    "trainer.accelerator": "cpu",
    "optimizer.name": "sgd",
    "optimizer.momentum": 0,
    "optimizer.weight_decay": 0,
    "optimizer.schedule": "cosine",
}


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")


def train_module(data, arguments, **fit_options):
    """Return the change of the weights and the history."""
    overrides = {f"trainer.{name}": value for name, value in arguments.items()}
    config = PAPER.config().changed(BASE_OVERRIDES | overrides)
    module = ToyModule(config, data.outputs)
    initial_weights = parameters_to_vector(module.parameters()).detach()
    (history,) = fit_modules([module], [DataModule(data, config)], fit_options=FitOptions(**fit_options))
    return parameters_to_vector(module.parameters()).detach() - initial_weights, history


def test_every_trainer_argument_is_supported_or_explained():
    names = inspect.signature(lightning.Trainer).parameters.keys()
    assert not names - {*TrainerConfig.model_fields, *REPLACEMENTS, *UNSUPPORTED_REASONS}


def test_gradient_clipping_applies_with_fast_path_enabled(data):
    max_distance = 18 * PAPER.config().optimizer.rate * 0.01
    assert train_module(data, {"gradient_clip_val": "1e-2"})[0].norm() <= 1.01 * max_distance
    assert train_module(data, {})[0].norm() > 2 * max_distance


def test_accumulation_equals_a_larger_batch(data):
    change, history = train_module(data, {"accumulate_grad_batches": "2"})
    expected_change, expected_history = train_module(data, {"batch_size": 16, "epoch_steps": 3})
    torch.testing.assert_close(change, expected_change)
    assert history["loss/train"] == pytest.approx(expected_history["loss/train"], rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "batch_count", "epochs"),
    [
        ({"fast_dev_run": "true"}, 1, [1]),
        ({"fast_dev_run": "3"}, 3, [1]),
        ({"max_steps": "15"}, 15, [2, 2.5]),
        ({"max_steps": "3", "accumulate_grad_batches": "4"}, 10, [10 / 6]),
        ({"min_epochs": "3"}, 18, [2, 3]),
        ({"max_steps": "15", "min_steps": "16"}, 15, [2, 2.5]),
        ({"limit_train_batches": "1"}, 3, [2, 3]),
        ({"limit_train_batches": "1.0"}, 18, [2, 3]),
        ({"limit_train_batches": "0.5"}, 9, [2, 3]),
        ({"overfit_batches": "1"}, 3, [2, 3]),
        ({"num_sanity_val_steps": "2", "log_every_n_steps": "5"}, 18, [2, 3]),
        ({"enable_checkpointing": "false", "enable_progress_bar": "false"}, 18, [2, 3]),
    ],
)
def test_history_ends_at_the_last_batch(data, arguments, batch_count, epochs, tmp_path):
    batches = []
    recorder = LambdaCallback(on_train_batch_start=lambda trainer, module, batch, _: batches.append(batch[0]))
    _, history = train_module(data, arguments, checkpoint_path=tmp_path / "last.ckpt", callbacks=[recorder])
    assert len(batches) == batch_count
    assert history["epoch"] == pytest.approx(epochs)
    assert len(history["loss/validation"]) == len(epochs)
    assert all(batch.equal(batches[0]) for batch in batches) == (
        "overfit_batches" in arguments or batch_count == 1
    )


@pytest.mark.parametrize("max_steps", [14, 100])
def test_resumed_fit_ends_like_an_uninterrupted_one(data, max_steps, tmp_path):
    def interrupt(trainer, *_):
        if trainer.current_epoch == last_epoch:
            raise OSError("interrupted")

    arguments = {"epochs": 5, "max_steps": max_steps, "accumulate_grad_batches": 2, "gradient_clip_val": 0.1}
    checkpoint_path = tmp_path / "last.ckpt"
    for last_epoch in (2, 4):  # noqa: B007
        with pytest.raises(OSError, match="interrupted"):
            train_module(
                data,
                arguments,
                checkpoint_path=checkpoint_path,
                callbacks=[LambdaCallback(on_train_batch_end=interrupt)],
            )
    expected_change, expected_history = train_module(data, arguments)
    for _ in range(2):  # the second fit has nothing left to train
        change, history = train_module(data, arguments, checkpoint_path=checkpoint_path)
        assert change.equal(expected_change)
        assert history == expected_history


def test_profiler_logs_report(data, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lightning.pytorch"), "handlers", [caplog.handler])
    train_module(data, {"profiler": "simple"})
    assert "run_training_batch" in caplog.text


@pytest.mark.slow
def test_arguments_are_recorded_and_checked_on_resume(tmp_path, capsys):
    run_directory = tmp_path / "run"
    profiler = {"class_path": "SimpleProfiler", "init_args": {"dirpath": str(tmp_path), "filename": "times"}}
    options = [
        "--trainer.fast_dev_run=2",
        "--trainer.precision=32-true",
        "--trainer.profiler",
        json.dumps(profiler),
    ]
    assert run_command(PAPER, "train", *options, "--out", run_directory) == 0
    assert "run_training_batch" in (tmp_path / "fit-times.txt").read_text()
    stored_config = yaml.safe_load((run_directory / "config.yaml").read_text())["trainer"]
    assert (stored_config["fast_dev_run"], stored_config["precision"], stored_config["profiler"]) == (
        2,
        "fp32",
        profiler,
    )
    assert "gradient_clip_val" not in stored_config

    resume_options = ["--resume", "--out", run_directory]
    assert run_command(PAPER, "train", *resume_options, *options) == 0
    assert run_command(PAPER, "train", *resume_options, "--trainer.gradient_clip_val=1") == 2
    assert "began with trainer.gradient_clip_val unset, not 1.0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trainer.max_epochs 3", "use trainer.epochs"),
        ("--optimizer.lr=0.1", "use optimizer.rate"),
        ("--config lightning.yaml", "trainer.max_epochs: use trainer.epochs"),
        ("--trainer.limit_test_batches 1", "does not apply"),
        ("--trainer.gradient_clip_value 1", "did you mean --trainer.gradient_clip_val?"),
        ("--trainer.accumulate_grad_batches 0", "trainer.accumulate_grad_batches: Input should be greater"),
        ("--trainer.gradient_clip_algorithm value", "needs trainer.gradient_clip_val"),
        ("--trainer.precision bf16-true", "'bf16' or 'fp16'"),
        ("--trainer.strategy absent", "Lightning rejects trainer.strategy"),
        ("--trainer.strategy ddp --trainer.devices 2 --trainer.accelerator cpu", "needs torchrun"),
    ],
)
def test_train_rejects_invalid_argument_before_creating_run(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lightning.yaml").write_text("trainer: {max_epochs: 3}")
    assert run_command(PAPER, "train", *options.split()) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("alias", "expected"), [(32, "fp32"), ("16-mixed", "fp16"), ("bf16-mixed", "bf16")])
def test_lightning_spellings_are_accepted(alias, expected):
    trainer_config = (
        PAPER.config().changed({"trainer.precision": alias, "trainer.accelerator": "gpu"}).trainer
    )
    assert trainer_config.precision == expected
    assert trainer_config.accelerator in ("cuda", "mps")
