"""Metrics, the learning-rate schedule and the Tuner, in a user's Trainer."""

import math

import lightning
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from sklearn.metrics import roc_auc_score
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAUROC, MulticlassAveragePrecision

from common.data.dataset import open_data
from common.training.fit import fit_modules
from common.training.stacked.ensemble import StackedEnsemble
from papers.dga.datamodule import DGADataModule
from papers.dga.module import DGAModule
from papers.dga.paper import PAPER

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OVERRIDES = {
    "trainer.epochs": 3,
    "trainer.epoch_steps": 4,
    "trainer.batch_size": 8,
    "trainer.check_every": 1,
    "trainer.accelerator": "cpu",
    "optimizer.schedule": "cosine",
    "optimizer.rate": 0.01,
    "split.validation": 0.25,
}


class RankingModule(DGAModule):
    def configure_metrics(self):
        class_count = len(self.outputs)
        # torchmetrics puts these two into one compute group, where they share their state.
        return MetricCollection(
            {"ap": MulticlassAveragePrecision(class_count), "auroc": MulticlassAUROC(class_count)}
        )


class ShiftedModule(DGAModule):
    """A module whose weights show the effects of `adapt` and `load_pretrained`."""

    def on_train_batch_start(self, batch, batch_idx):
        if self.global_step == 0:
            self.initial_bias = self.network.head[-1].bias.detach().clone()

    def adapt(self, datamodule):
        super().adapt(datamodule)
        self.network.head[-1].bias.data.add_(torch.arange(len(self.outputs)))

    def configure_network(self):
        network = super().configure_network()
        network.load_pretrained = lambda weights_path: network.head[-1].weight.data.mul_(0.5)
        self.needs_pretrained_weights = True
        return network


@pytest.fixture(scope="module")
def data():
    return open_data(PAPER, "simulated")


@pytest.fixture
def small_evaluation_batches(monkeypatch):
    monkeypatch.setattr("common.training.datamodule.get_evaluation_batch_size", lambda *_: 16)


def create_modules(data, module_type=DGAModule, overrides=None):
    config = PAPER.config().changed(OVERRIDES | (overrides or {}))
    return module_type(config, data.outputs), DGADataModule(data, config)


def create_trainer(**arguments):
    defaults = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", enable_model_summary=False, **defaults | arguments)


def compute_macro_auroc(module, datamodule, split_name):
    inputs, targets = datamodule.splits[split_name]
    assert len(targets) > 3 * 16
    return roc_auc_score(targets, module.run_inference(inputs).softmax(1), multi_class="ovr")


@pytest.mark.usefixtures("small_evaluation_batches")
def test_logged_auroc_equals_that_of_the_whole_split(data, tmp_path):
    module, datamodule = create_modules(data, RankingModule)
    trainer = create_trainer(max_epochs=3)
    trainer.fit(module, datamodule)
    expected = compute_macro_auroc(module, datamodule, "validation")
    assert trainer.callback_metrics["auroc/validation"].item() == pytest.approx(expected, abs=1e-4)

    (results,) = trainer.test(module, datamodule, verbose=False)
    assert results.keys() == {"loss/test", "ap/test", "auroc/test"}
    assert results["auroc/test"] == pytest.approx(compute_macro_auroc(module, datamodule, "test"), abs=1e-4)

    trainer.save_checkpoint(tmp_path / "model.ckpt")
    loaded = RankingModule.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=True)
    assert all(key.startswith("network.") for key in loaded.state_dict())


@pytest.mark.usefixtures("small_evaluation_batches")
@pytest.mark.parametrize(("fast", "model_count"), [(False, 1), (True, 1), (True, 2)])
def test_history_has_the_auroc_of_the_whole_split(data, fast, model_count):
    pairs = [
        create_modules(data, RankingModule, {"trainer.fast": fast, "seed": seed})
        for seed in range(model_count)
    ]
    histories = fit_modules(*zip(*pairs, strict=True))
    for (module, datamodule), history in zip(pairs, histories, strict=True):
        expected = compute_macro_auroc(module, datamodule, "validation")
        assert history["auroc/validation"][-1] == pytest.approx(expected, abs=1e-4)


def test_fast_path_accepts_custom_metrics(data):
    module, datamodule = create_modules(data, RankingModule)
    assert StackedEnsemble([module], [datamodule]).train_steps(range(1)).isfinite().all()


def compute_cosine_factors(step_count, repeat_count=1):
    factors = [(1 + math.cos(math.pi * step / step_count)) / 2 for step in range(step_count)]
    return [factor for factor in factors for _ in range(repeat_count)]


@pytest.mark.parametrize(
    ("arguments", "overrides", "expected_factors"),
    [
        ({"max_epochs": 5}, {}, compute_cosine_factors(5, 4)),
        ({"max_epochs": 2, "max_steps": 100}, {}, compute_cosine_factors(2, 4)),
        ({"max_steps": 6}, {}, compute_cosine_factors(6)),
        ({"max_epochs": 9, "max_steps": 3, "accumulate_grad_batches": 2}, {}, compute_cosine_factors(3, 2)),
        (
            {"max_steps": 6},
            {"optimizer.schedule": "constant", "optimizer.decay_epochs": 1},
            [1] * 4 + [0.1] * 2,
        ),
        ({"max_steps": 6}, {"optimizer.schedule": "exponential"}, [0.1 ** (step / 6) for step in range(6)]),
    ],
)
def test_schedule_spans_the_trainers_limit(data, arguments, overrides, expected_factors):
    factors = []

    def record_factor(trainer, *_):
        factors.append(trainer.optimizers[0].param_groups[0]["lr"] / OVERRIDES["optimizer.rate"])

    trainer = create_trainer(callbacks=[LambdaCallback(on_train_batch_start=record_factor)], **arguments)
    trainer.fit(*create_modules(data, overrides=overrides))
    assert factors == pytest.approx(expected_factors)


def test_lr_find_changes_only_the_learning_rate(data, tmp_path):
    module, datamodule = create_modules(data, ShiftedModule)
    trainer = create_trainer(max_epochs=10, default_root_dir=tmp_path, logger=CSVLogger(tmp_path, "", ""))
    finder = Tuner(trainer).lr_find(module, datamodule=datamodule, num_training=20)
    assert module.config.optimizer.rate == finder.suggestion() != OVERRIDES["optimizer.rate"]
    search_bias = module.initial_bias
    torch.manual_seed(0)
    trainer.fit(module, datamodule)

    expected, datamodule = create_modules(data, ShiftedModule, {"optimizer.rate": finder.suggestion()})
    torch.manual_seed(0)
    create_trainer(max_epochs=10).fit(expected, datamodule)
    assert search_bias.equal(expected.initial_bias)
    torch.testing.assert_close(module.state_dict(), expected.state_dict())
    hyperparameters = yaml.safe_load((tmp_path / "hparams.yaml").read_text())
    assert hyperparameters == {"config": expected.config.to_dict(), "outputs": data.outputs}
