"""The base classes in a user's Trainer, and Lightning callbacks and loggers from the config."""

import csv
import json

import lightning
import pytest
import torch
from papers.toy.module import ToyModule
from papers.toy.paper import PAPER

from common import load_model
from common.data.dataset import open_data
from common.errors import UserError
from common.training.datamodule import DataModule
from common.training.export import export
from common.training.fit import fit_modules
from tests.conftest import run_command

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit_with_user_trainer(module_type=ToyModule, epochs=3, **options):
    config = PAPER.config()
    data = open_data(PAPER, "simulated")
    module = module_type(config, data.outputs)
    datamodule = DataModule(data, config)
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=epochs, logger=False, enable_checkpointing=False, **options
    )
    trainer.fit(module, datamodule)
    return trainer, module, datamodule


def test_module_logs_losses_and_configures_scheduler():
    trainer, *_ = fit_with_user_trainer()
    assert {"loss/train", "loss/validation", "mse/validation"} <= trainer.callback_metrics.keys()
    (scheduler,) = trainer.lr_scheduler_configs
    assert scheduler.scheduler.get_last_lr() == pytest.approx([0.01 / 4])  # the last of 3 cosine epochs


def test_custom_scheduler_is_not_overridden():
    class HalvingModule(ToyModule):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.08)
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    assert fit_with_user_trainer(HalvingModule)[0].optimizers[0].param_groups[0]["lr"] == pytest.approx(0.01)


def test_module_preserves_global_rng_state(tmp_path):
    torch.manual_seed(77)
    rng_state = torch.get_rng_state()
    trainer, module, _ = fit_with_user_trainer(epochs=1)
    trainer.save_checkpoint(tmp_path / "user.ckpt")
    loaded = ToyModule.load_from_checkpoint(tmp_path / "user.ckpt", weights_only=True)
    assert torch.get_rng_state().equal(rng_state)
    assert loaded.network.head.weight.equal(module.network.head.weight)


def test_export_matches_module_and_leaves_it_unchanged(tmp_path):
    trainer, module, datamodule = fit_with_user_trainer()
    export(module, datamodule, str(tmp_path / "model.onnx"))
    assert module.training
    predictions = load_model(tmp_path / "model.onnx").predict(
        datamodule.data.samples.select_samples(datamodule.split.test)
    )
    expected = torch.cat(trainer.predict(module, datamodule))
    torch.testing.assert_close(torch.from_numpy(predictions.outputs), expected)


@pytest.mark.slow
def test_callbacks_and_loggers_come_from_the_config(tmp_path):
    stopping_arguments = {"monitor": "loss/validation", "patience": 1, "min_delta": 100}
    callbacks = [{"class_path": "lightning.pytorch.callbacks.EarlyStopping", "init_args": stopping_arguments}]
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": str(tmp_path), "name": "user"}}
    options = "--trainer.callbacks", json.dumps(callbacks), "--trainer.logger", json.dumps(logger)
    assert run_command(PAPER, "train", *options, "--out", tmp_path / "run") == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["curves"]["epoch"] == [2, 4]
    (metrics_path,) = tmp_path.glob("user/*/metrics.csv")
    rows = list(csv.DictReader(metrics_path.read_text().splitlines()))
    assert sum(bool(row["loss/validation"]) for row in rows) == 2
    assert sum(bool(row["loss/train"]) for row in rows) == 24


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        (
            "callbacks",
            "{class_path: os.mkdir, init_args: {path: made}}",
            "not a subclass of Lightning's Callback",
        ),
        ("logger", "lightning.pytorch.callbacks.Timer", "not a subclass of Lightning's Logger"),
        ("callbacks", "absent.Thing", "No module named 'absent'"),
        ("callbacks", "{class_path: EarlyStopping, init_args: {monitor: x, patients: 1}}", "patients"),
        pytest.param(
            "accelerator",
            "mps",
            "Apple",
            marks=pytest.mark.skipif(torch.backends.mps.is_available(), reason="mps is available"),
        ),
    ],
)
def test_train_rejects_invalid_component_before_writing_files(
    option, value, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert run_command(PAPER, "train", f"--trainer.{option}", value) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_user_callbacks_leave_history_complete(tmp_path):
    callbacks = [
        {
            "class_path": "ModelCheckpoint",
            "init_args": {"monitor": "loss/validation", "dirpath": str(tmp_path)},
        },
        {"class_path": "EarlyStopping", "init_args": {"monitor": "loss/validation", "patience": 9}},
        {"class_path": "GradientAccumulationScheduler", "init_args": {"scheduling": {0: 3}}},
    ]
    config = PAPER.config().changed({"trainer.callbacks": callbacks, "trainer.patience": 9})
    data = open_data(PAPER)
    (history,) = fit_modules([ToyModule(config, data.outputs)], [DataModule(data, config)])
    assert history["epoch"] == [2, 4, 6, 8, 10, 12]
    assert len(history["loss/validation"]) == 6
    assert len(list(tmp_path.glob("*.ckpt"))) == 1

    config = config.changed(
        {"trainer.callbacks": {"class_path": "EarlyStopping", "init_args": {"monitor": "val"}}}
    )
    with pytest.raises(UserError, match="loss/validation"):
        fit_modules([ToyModule(config, data.outputs)], [DataModule(data, config)])
