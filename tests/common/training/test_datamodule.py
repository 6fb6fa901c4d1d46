"""Modules and DataModules built from plain arguments."""

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.cli import LightningCLI
from torch.utils.data import TensorDataset

from common import load_model
from common.data.dataset import open_data
from common.errors import UserError
from common.paper import load_paper
from common.training.export import export
from papers.dga.datamodule import DGADataModule
from papers.dga.module import DGAModule
from papers.dga.paper import PAPER
from tests.conftest import SMALL_OVERRIDES_BY_PAPER

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRAINER_ARGUMENTS = {"accelerator": "cpu", "max_steps": 2, "logger": False, "enable_checkpointing": False}


class ListDataset(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def fit_briefly(module, datamodule):
    torch.manual_seed(0)
    lightning.Trainer(**TRAINER_ARGUMENTS).fit(module, datamodule)
    return module


def test_lightning_cli_fits_and_tests_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):  # which `seed_everything` would leave set
        monkeypatch.setenv(variable, "0")
    common_arguments = ["--data.data=simulated", "--trainer.accelerator=cpu", "--seed_everything=0"]
    options = ["--trainer.max_epochs=2", "--model.overrides={optimizer.rate: 0.003, seed: 5}"]
    fit_cli = LightningCLI(DGAModule, DGADataModule, args=["fit", *common_arguments, *options])
    assert fit_cli.datamodule.config == PAPER.config().changed({"optimizer.rate": 0.003, "seed": 5})

    (checkpoint,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    loaded = DGAModule.load_from_checkpoint(checkpoint, weights_only=True)
    torch.testing.assert_close(loaded.state_dict(), fit_cli.model.state_dict())

    test_cli = LightningCLI(
        DGAModule, DGADataModule, args=["test", *common_arguments, f"--ckpt_path={checkpoint}"]
    )
    inputs, targets = fit_cli.datamodule.splits["test"]
    expected = loaded.compute_metrics(loaded.run_inference(inputs), targets)["loss"]
    torch.testing.assert_close(test_cli.trainer.callback_metrics["loss/test"], expected)


@pytest.mark.parametrize("name", ["dga", "hazmat", "leaves", "oilwell", "weldpool"])
@pytest.mark.slow
def test_plain_arguments_train_like_objects(name):
    paper = load_paper(name)
    overrides = SMALL_OVERRIDES_BY_PAPER.get(name, {})
    module = fit_briefly(
        paper.load_module_type()(overrides=overrides), paper.load_datamodule_type()("simulated")
    )
    config = paper.config().changed(overrides)
    data = open_data(paper, "simulated").trainable(config.preprocess)
    expected = fit_briefly(
        paper.load_module_type()(config, data.outputs), paper.load_datamodule_type()(data, config)
    )
    torch.testing.assert_close(module.state_dict(), expected.state_dict())


def test_setup_works_without_a_trainer_only_with_a_config():
    datamodule = DGADataModule("simulated", "paper")
    datamodule.setup("fit")
    inputs, _ = next(iter(datamodule.train_dataloader()))
    assert len(inputs) == min(PAPER.config().trainer.batch_size, len(datamodule.split.train))
    with pytest.raises(UserError, match="needs `config`"):
        DGADataModule("simulated").setup("fit")


def test_setup_rejects_mismatched_module():
    with pytest.raises(UserError, match="the module has the outputs"):
        fit_briefly(DGAModule(outputs=list("abcdef")), DGADataModule("simulated"))
    with pytest.raises(UserError, match="differ in `preprocess`"):
        fit_briefly(DGAModule("best"), DGADataModule("simulated", "paper"))


def test_torch_dataset_trains_a_model_that_predicts_its_raw_samples(tmp_path):
    gases = torch.from_numpy(np.random.default_rng(0).uniform(10, 1000, (60, 5)))
    groups = torch.arange(60) // 3
    module = DGAModule()
    datamodule = DGADataModule(TensorDataset(gases, groups % 2, groups))
    fit_briefly(module, datamodule)
    assert module.outputs == ["0", "1"]
    assert not set(groups[datamodule.split.train].tolist()) & set(groups[datamodule.split.test].tolist())

    export(module, datamodule, tmp_path / "model.onnx")
    predictions = load_model(tmp_path / "model.onnx").predict(gases[datamodule.split.test].numpy())
    np.testing.assert_allclose(predictions.inputs, datamodule.splits["test"][0], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"), [("hazmat", (60, 80, 3)), ("leaves", (90, 90, 3)), ("weldpool", (96, 128))]
)
@pytest.mark.slow
def test_torch_dataset_of_images_trains(name, shape):
    paper = load_paper(name)
    images = np.random.default_rng(0).integers(
        256, size=(200 if paper.quantities else 24, *shape), dtype=np.uint8
    )
    targets = [(index / 200, 0.5) if paper.quantities else "ab"[index % 2] for index in range(len(images))]
    datamodule = paper.load_datamodule_type()(ListDataset(list(zip(images, targets, strict=True))))
    overrides = SMALL_OVERRIDES_BY_PAPER.get(name, {}) | {"split.gap": 0}
    module = fit_briefly(paper.load_module_type()(overrides=overrides), datamodule)
    assert module.outputs == list(paper.quantities or "ab")
    assert len(datamodule.data.samples) == len(images)


def test_setup_rejects_torch_dataset_without_targets():
    with pytest.raises(UserError, match=r"item 0 must be \(sample, target\)"):
        DGADataModule(TensorDataset(torch.ones(9, 5)), "paper").setup()


@pytest.mark.slow
def test_training_set_survives_a_move_to_shared_memory():
    datamodule = DGADataModule(open_data(PAPER, "simulated"), PAPER.config())
    for tensor, original in zip(datamodule.training_set, datamodule.splits["train"], strict=True):
        original.share_memory_()  # as `ddp_spawn` does, which frees the former buffer
        assert tensor.data_ptr() == original.data_ptr()
