"""Every network trains in mixed precision, and without synchronizing with its device."""

import json
from contextlib import nullcontext

import lightning
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from common.data.dataset import open_data
from common.inference.model import load_model
from common.models.prototypes import Prototypes
from common.paper import load_paper
from common.training.fit import FitOptions, fit_modules
from common.training.stacked.ensemble import StackedEnsemble
from common.training.stacked.gradient import FlatNetworks
from common.training.tensors import move_to_device_if_fits
from tests.conftest import PAPER_NAMES, SMALL_OVERRIDES_BY_PAPER, get_short_training_arguments, run_command

GPU = pytest.mark.gpu
BP_OVERRIDES = {"network.name": "bp", "preprocess.output": "shape"}
NETWORKS = [
    ("weldpool", "paper", {}),
    ("weldpool", "light", {}),
    ("weldpool", "paper", BP_OVERRIDES),
    ("dga", "paper", {}),
    ("dga", "best", {"augment.samples": 1000}),
    ("oilwell", "paper", {}),
    ("oilwell", "paper", {"network.auxiliary": True, "network.normalisation": "channel"}),
    ("oilwell", "best", {"network.ferns": 64}),
    # With Caffe's initialization, batch norm's statistics lag so far that a short run's test loss is chaotic.
    *(
        ("leaves", "paper", {"network.name": name, "network.first_weights": "he"})
        for name in ("mynet", "resnet", "tranet")
    ),
    *(("hazmat", "paper", {"network.regularizer": name}) for name in ("psdropout", "dropout", "dropconnect")),
    ("hazmat", "light", {}),
    ("hazmat", "donkey", {"preprocess.width": 64, "preprocess.height": 64}),
]


def format_network_id(network):
    paper_name, recipe, overrides = network
    return "-".join([paper_name, recipe, *map(str, overrides.values())])


def parametrize_networks(networks):
    return pytest.mark.parametrize("network", networks, ids=format_network_id)


ALL_NETWORKS = parametrize_networks(NETWORKS)
FAST_PATH_NETWORKS = parametrize_networks(
    [network for network in NETWORKS if network[0] not in SMALL_OVERRIDES_BY_PAPER]
)


def create_modules(network, **trainer_values):
    paper_name, recipe, overrides = network
    paper = load_paper(paper_name)
    trainer_overrides = {f"trainer.{key}": value for key, value in trainer_values.items()}
    config = paper.config(recipe).changed(
        SMALL_OVERRIDES_BY_PAPER.get(paper_name, {}) | overrides | trainer_overrides
    )
    data = open_data(paper, "simulated").trainable(config.preprocess)
    return paper.load_module_type()(config, data.outputs), paper.load_datamodule_type()(data, config)


def create_step(device, network):
    module, datamodule = create_modules(network)
    module.adapt(datamodule)
    batch = [tensor.to(device) for tensor in datamodule.sample_batch(8)]
    module.to(device).train()
    return module, lambda: module.compute_batch_loss(datamodule.augmented(batch)).backward()


class SingleDeviceMode(TorchDispatchMode):
    """A mode that rejects mixed devices, as CUDA does. `meta` alone accepts them in matmul and conv2d."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        if operator is not torch.ops.aten.copy_.default:
            assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, f"{operator} mixes devices"
        return operator(*args, **(kwargs or {}))


@pytest.fixture
def no_autocast(monkeypatch):
    monkeypatch.setattr(
        torch, "is_autocast_enabled", lambda device: False
    )  # Neither supports the `meta` device.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def test_single_device_mode_rejects_mixed_devices():
    with SingleDeviceMode(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@ALL_NETWORKS
@pytest.mark.slow
def test_training_step_stays_on_device(network, no_autocast):
    """Run a step on the `meta` device, where reading a value raises an error."""
    module, step = create_step("meta", network)
    with SingleDeviceMode():
        step()
    assert all(weights.grad is not None for weights in module.parameters() if weights.requires_grad)


@pytest.mark.parametrize("class_count", [3, 12])
def test_prototypes_step_stays_on_device(class_count):
    network = Prototypes(16, class_count, shrinkage=0.1).to("meta")
    with SingleDeviceMode():
        network(torch.ones(8, 2, 16, device="meta")).sum().backward()
    assert network.head.prototypes.grad is not None


@FAST_PATH_NETWORKS
@pytest.mark.parametrize("module_count", [1, 2])
@pytest.mark.slow
def test_stacked_step_stays_on_device(network, module_count, no_autocast, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "equal", lambda *_: module_count == 1)  # `equal` would read values.
    modules, datamodules = zip(*(create_modules(network) for _ in range(module_count)), strict=True)
    networks = FlatNetworks([module.to("meta") for module in modules], datamodules, nullcontext)
    sample_weights = torch.ones(module_count, 8, device="meta")
    weights = networks.gather_weights()
    with SingleDeviceMode():
        gradient, _ = networks.create_gradient_function(sample_weights)(
            weights, sample_weights.long(), sample_weights.new_ones(())
        )
    assert (gradient.device, gradient.shape) == (weights.device, weights.shape)


@GPU
@FAST_PATH_NETWORKS
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("module_count", [1, 3])
def test_fast_path_runs_on_gpu(network, precision, module_count):
    """Check through the constructor, which raises if its first steps differ from those of eager torch."""
    ensemble = StackedEnsemble(
        *zip(*(create_modules(network, precision=precision) for _ in range(module_count)), strict=True)
    )
    assert ensemble.weights.is_cuda


@GPU
@pytest.mark.parametrize("name", PAPER_NAMES)
def test_gpu_run_exports_model_that_predicts_on_cpu(name, tmp_path):
    paper = load_paper(name)
    run_directory = tmp_path / "run"
    options = "--data", "simulated", "--out", run_directory, *get_short_training_arguments(paper)
    assert run_command(paper, "train", *options) == 0
    assert json.loads((run_directory / "metrics.json").read_text())["device"] == torch.cuda.get_device_name()
    model = load_model(run_directory)
    assert np.isfinite(
        model.predict(open_data(model.paper, "simulated").samples.select_samples([0, 1])).outputs
    ).all()


@GPU
@pytest.mark.parametrize("name", ["leaves", "weldpool"])
def test_best_recipe_trains_on_gpu(name, tiny_transformer, tmp_path):
    options = "--data", "simulated", "--recipe", "best", "--out", tmp_path / "run", *tiny_transformer
    assert run_command(load_paper(name), "train", *options) == 0


@GPU
@ALL_NETWORKS
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_training_step_does_not_synchronize_gpu(network, precision):
    module, step = create_step("cuda", network)
    optimizer = module.configure_optimizers()["optimizer"]
    try:
        for mode in ("default", "error"):  # The first step initializes state and may synchronize.
            torch.cuda.set_sync_debug_mode(mode)
            with torch.autocast("cuda", precision):
                step()
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


class SynchronizationGuard(lightning.Callback):
    """A callback that makes synchronization an error from the third batch until the sixth."""

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        assert batch[0].is_cuda
        torch.cuda.set_sync_debug_mode("error" if 2 <= batch_idx < 5 else "default")


@GPU
@ALL_NETWORKS
def test_trainer_does_not_synchronize_gpu_between_validations(network):
    """Cover the loader, the augmentation and Lightning's logging too. fp16's GradScaler may synchronize."""
    module, datamodule = create_modules(network, precision="bf16", epochs=1, epoch_steps=8, check_every=1)
    try:
        fit_modules([module], [datamodule], fit_options=FitOptions(callbacks=[SynchronizationGuard()]))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@GPU
@ALL_NETWORKS
def test_training_set_moves_to_gpu(network):
    inputs = create_modules(network)[1].training_set[0]
    gpu_inputs = move_to_device_if_fits(inputs, torch.device("cuda"))
    assert gpu_inputs.is_cuda
    assert gpu_inputs.cpu().equal(inputs)


@ALL_NETWORKS
@pytest.mark.parametrize(
    ("accelerator", "precisions", "epochs", "steps"),
    [("cpu", ["bf16"], 2, 10), pytest.param("cuda", ["bf16", "fp16"], 4, 40, marks=GPU)],
)
@pytest.mark.slow
def test_mixed_precision_reaches_fp32_loss(network, accelerator, precisions, epochs, steps):
    def compute_test_loss(precision):
        module, datamodule = create_modules(
            network,
            accelerator=accelerator,
            precision=precision,
            epochs=epochs,
            epoch_steps=steps,
            check_every=epochs,
        )
        (history,) = fit_modules([module], [datamodule], ["test"])
        assert all(weights.dtype == torch.float32 for weights in module.parameters())
        return history["loss/test"][-1]

    fp32_loss = compute_test_loss("fp32")
    for precision in precisions:
        mixed_loss = compute_test_loss(precision)
        assert (
            mixed_loss != fp32_loss or "network.ferns" in network[2]
        )  # Ferns only compare and add, in fp32.
        assert mixed_loss == pytest.approx(fp32_loss, rel=0.2)


@parametrize_networks(
    [
        network
        for network in NETWORKS
        if network[0] in SMALL_OVERRIDES_BY_PAPER and "ferns" not in str(network)
    ]
)
@pytest.mark.slow
def test_large_network_convolves_in_channels_last_format(network):
    module, step = create_step("cpu", network)
    outputs = []
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, __, output: outputs.append(output))
    step()
    assert {output.is_contiguous(memory_format=torch.channels_last) for output in outputs} == {True}
