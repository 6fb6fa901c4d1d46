import pytest
import torch
from torch.nn import functional

from common.data.dataset import open_data
from common.training.fit import fit_modules
from papers.dga.models.networks import CNN
from papers.dga.paper import PAPER

ARCHITECTURES = [(4, 1, True), (3, 1, True), (3, 1, False), (2, 1, True), (2, 2, True), (3, 2, True)]


@pytest.mark.parametrize(("kernel_size", "layer_count", "round_up"), ARCHITECTURES)
@pytest.mark.parametrize("pooling", ["max", "average"])
def test_cnn_matches_reference_convolutions(kernel_size, layer_count, round_up, pooling):
    torch.manual_seed(0)
    overrides = {"kernel_size": kernel_size, "layers": layer_count, "round_up": round_up, "pooling": pooling}
    network = CNN(PAPER.config().network.changed(overrides), 6)
    inputs = torch.rand(9, 5)
    torch.nn.init.normal_(network.first.bias, std=0.2)
    feature_maps = functional.conv1d(
        inputs[:, None], network.first.weight[:, None], network.first.bias
    ).relu()
    feature_maps = (functional.max_pool1d if pooling == "max" else functional.avg_pool1d)(
        feature_maps, 2, ceil_mode=round_up
    )
    if layer_count == 2:
        second_convolution = network.hidden[0]
        feature_maps = functional.conv1d(
            feature_maps, second_convolution.weight.view(17, 17, 2), second_convolution.bias
        ).relu()
    torch.testing.assert_close(network.features(inputs), network.hidden[-2:](feature_maps.flatten(1)))


def test_floor_pooling_with_kernel_size_3_ignores_acetylene():
    network = CNN(PAPER.config().network.changed({"kernel_size": 3, "round_up": False}), 6)
    assert network.features(torch.eye(5)[4:]).equal(network.features(torch.zeros(1, 5)))


def train_models(*overrides_by_model):
    """Train one model for each dict of overrides, and return each model's outputs for fixed inputs."""
    data = open_data(PAPER, "simulated")
    shared_overrides = {
        "trainer.epochs": 4,
        "trainer.accelerator": "cpu",
        "optimizer.rate": 0.01,
        "network.dropout": 0,
    }
    configs = [PAPER.config().changed(shared_overrides | overrides) for overrides in overrides_by_model]
    modules = [PAPER.load_module_type()(config, data.outputs) for config in configs]
    fit_modules(modules, [PAPER.load_datamodule_type()(data, config) for config in configs])
    return [module.run_inference(torch.eye(5)) for module in modules]


def test_padded_stacked_ensemble_matches_unpadded_eager_training():
    overrides_by_model = [
        {"network.kernels": kernel_count, "seed": kernel_count} for kernel_count in (1, 4, 10)
    ]
    stacked_outputs = train_models(
        *(overrides | {"network.padded_kernels": 10} for overrides in overrides_by_model)
    )
    for overrides, outputs in zip(overrides_by_model, stacked_outputs, strict=True):
        torch.testing.assert_close(
            outputs, train_models(overrides | {"trainer.fast": False})[0], atol=1e-3, rtol=1e-3
        )


def test_stacked_models_use_their_own_dropout():
    no_dropout_outputs, high_dropout_outputs = train_models({}, {"network.dropout": 0.8})
    torch.testing.assert_close(no_dropout_outputs, train_models({})[0], atol=1e-3, rtol=1e-3)
    assert not high_dropout_outputs.allclose(no_dropout_outputs, atol=0.1)


def test_best_recipe_augments_only_training_samples():
    data = open_data(PAPER, "simulated")
    config = PAPER.config("best").changed({"augment.samples": 1000})
    split = data.create_split(config)
    inputs, targets = PAPER.load_datamodule_type()(data, config, split).training_set
    train_only_data = data.select_samples(split.train.tolist())
    train_only_split = split._replace(train=torch.arange(len(split.train)).numpy(), validation=[], test=[])
    train_only_set = PAPER.load_datamodule_type()(train_only_data, config, train_only_split).training_set
    assert inputs.equal(train_only_set[0]) and targets.equal(train_only_set[1])
    torch.testing.assert_close(targets.sum(1), torch.ones(1000))
