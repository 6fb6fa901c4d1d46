"""Training batches that are read on the host, in DataLoader workers."""

import multiprocessing
from types import SimpleNamespace

import lightning
import pytest
import torch
from torch import nn

from common.data.dataset import open_data
from common.errors import UserError
from common.paper import load_paper
from common.training import datamodule as datamodule_module
from common.training import loaders
from common.training.fit import FitOptions, fit_modules
from common.training.loaders import BatchKey, BatchReader, PrefetchingReader

PAPER = load_paper("leaves")
OVERRIDES = {
    "network.name": f"{__name__}:LinearNet",
    "preprocess.size": 80,
    "trainer.epochs": 3,
    "trainer.epoch_steps": 3,
    "trainer.batch_size": 4,
    "trainer.check_every": 1,
    "trainer.precision": "fp32",
    "split.grouped": False,
}


class LinearNet(nn.Sequential):
    def __init__(self, num_classes):
        super().__init__(nn.AvgPool2d(16), nn.Flatten(), nn.Dropout(), nn.Linear(75, num_classes))


class BatchRecorder(lightning.Callback):
    def __init__(self, failing_epoch=None):
        self.failing_epoch = failing_epoch
        self.inputs = []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if trainer.current_epoch == self.failing_epoch:
            raise InterruptedError
        self.inputs.append(batch[0].cpu())


@pytest.fixture(scope="module")
def data():
    data = open_data(PAPER, "simulated")
    return data.extract_samples(list(range(0, len(data.samples), 3)))


@pytest.fixture
def use_workers(monkeypatch):
    """Return a function that makes a fit on the CPU read its batches as one on a GPU does."""

    def set_worker_count(worker_count):
        def create_reader(*arguments):
            return PrefetchingReader(BatchReader(*arguments), worker_count)

        monkeypatch.setattr(datamodule_module, "BatchReader", create_reader)

    return set_worker_count


def train_module(data, recorder, checkpoint_path=None, accelerator="cpu"):
    config = PAPER.config("finetune").changed(OVERRIDES | {"trainer.accelerator": accelerator})
    module = PAPER.load_module_type()(config, data.outputs)
    options = FitOptions(checkpoint_path, callbacks=[recorder])
    fit_modules([module], [PAPER.load_datamodule_type()(data, config)], fit_options=options)
    return module


def test_resumed_fit_with_workers_matches_uninterrupted_fit_without(data, use_workers, tmp_path):
    expected_batches = BatchRecorder()
    expected_module = train_module(data, expected_batches)
    use_workers(2)
    with pytest.raises(InterruptedError):
        train_module(data, BatchRecorder(failing_epoch=1), tmp_path / "last.ckpt")
    use_workers(3)
    resumed_batches = BatchRecorder()
    resumed_module = train_module(data, resumed_batches, tmp_path / "last.ckpt")
    assert torch.stack(resumed_batches.inputs).equal(torch.stack(expected_batches.inputs[3:]))
    torch.testing.assert_close(resumed_module.state_dict(), expected_module.state_dict(), rtol=0, atol=0)


@pytest.mark.gpu
def test_gpu_fit_gets_the_batches_of_a_cpu_fit(data):
    cpu_batches = BatchRecorder()
    gpu_batches = BatchRecorder()
    train_module(data, cpu_batches)
    train_module(data, gpu_batches, accelerator="cuda")
    assert torch.stack(gpu_batches.inputs).equal(torch.stack(cpu_batches.inputs))


@pytest.mark.parametrize("recipe", ["finetune", "paper"], ids=["transforms", "too large"])
def test_gpu_loader_reads_host_data_in_workers(data, recipe, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0 if recipe == "paper" else 2**40, 2**40))
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    config = PAPER.config(recipe).changed(
        {key: OVERRIDES[key] for key in OVERRIDES.keys() - {"network.name"}}
    )
    datamodule = PAPER.load_datamodule_type()(data, config)
    expected_batches = list(datamodule.train_dataloader())
    datamodule.trainer = SimpleNamespace(
        strategy=SimpleNamespace(root_device=torch.device("cuda")),
        global_rank=0,
        world_size=1,
        num_devices=1,
        current_epoch=0,
    )
    other_processes = set(multiprocessing.active_children())
    loader = datamodule.train_dataloader()
    batches = list(loader)
    torch.testing.assert_close(batches, expected_batches)
    assert all(inputs.is_pinned() == torch.cuda.is_available() for inputs, _ in batches)
    assert len(set(multiprocessing.active_children()) - other_processes) == 2
    del loader
    assert not set(multiprocessing.active_children()) - other_processes


def test_transforms_differ_between_batches_of_the_same_samples(data):
    datamodule = PAPER.load_datamodule_type()(data, PAPER.config("finetune").changed(OVERRIDES))
    reader = BatchReader(*datamodule.training_set, datamodule.transforms)
    keys = [BatchKey(torch.arange(4), (0, epoch, 0, 0)) for epoch in (0, 1)]
    (first_inputs, _), (second_inputs, _) = reader.read_batches(keys)
    assert not first_inputs.equal(second_inputs)


def reject_images(images, seed):
    raise UserError("invalid transform")


def test_user_error_in_worker_keeps_its_message():
    reader = PrefetchingReader(BatchReader(torch.ones(2, 3), torch.ones(2), reject_images), 1)
    with pytest.raises(UserError, match=r"^invalid transform$"):
        list(reader.read_batches([BatchKey(torch.arange(2), (0,))]))


@pytest.mark.parametrize(("core_count", "process_count", "expected"), [(16, 1, 8), (16, 4, 3), (2, 4, 0)])
def test_count_loader_workers_leaves_a_core_for_training(core_count, process_count, expected, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: core_count)
    assert loaders.count_loader_workers(process_count) == expected
