from types import SimpleNamespace

import pytest
import torch

from benchmarks.oilwell import StockConvolution, build_stock_googlenet
from papers.oilwell.models.baselines import BaselineNetwork
from papers.oilwell.models.ferns import FernHead
from papers.oilwell.models.googlenet import ACTIVATIONS, GoogLeNet, RunningMaximum
from papers.oilwell.models.rescaling import reparametrize_channels, rescale_channels
from papers.oilwell.paper import PAPER


def make_config(**overrides):
    values = {"normalisation": "channel", "centred": False} | overrides
    return PAPER.config().changed({f"network.{key}": value for key, value in values.items()}).network


def make_images(size=48):
    return (torch.rand(4, 1, size, size, generator=torch.Generator().manual_seed(size)) > 0.9) * 255


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dense", [1, 3])
def test_folding_running_maxima_preserves_outputs(activation, dense):
    network = GoogLeNet(
        make_config(width=0.1, activation=activation, stem_activation=activation, dense=dense), 48, 5
    )
    # In fp32, rounding errors hide the equality: a channel that was inactive on a batch is multiplied by 100.
    network.double().pixels.register_forward_hook(lambda layer, inputs, pixels: pixels.double())
    network(make_images(64))
    folded = network.eval().for_export()
    assert not any(isinstance(layer, RunningMaximum) for layer in folded.modules())
    assert not folded.stem[1].weight.allclose(network.stem[1].weight)
    torch.testing.assert_close(folded(make_images()), network(make_images()), atol=1e-6, rtol=1e-6)


def divide_by_channel_maxima(layer, inputs, feature_maps):
    """Return what a running maximum outputs for the one batch that it has seen."""
    return feature_maps / feature_maps.abs().amax((0, 2, 3), keepdim=True).clamp(min=0.01)


@pytest.mark.parametrize("normalisation", ["reparametrized", "channel"])
def test_googlenet_with_merged_1x1_convolutions_matches_the_stock_network(normalisation):
    network = GoogLeNet(make_config(normalisation=normalisation), 48, 5)
    reference = build_stock_googlenet(5)
    for layer in reference.modules():
        if normalisation == "channel" and isinstance(layer, StockConvolution):
            layer.register_forward_hook(divide_by_channel_maxima)
    sources = [(layer.weight, layer.bias) for layer in network.stem]
    for block in (block for stage in network.stages for block in stage):
        branch_1x1, reduce_3x3, reduce_5x5 = zip(
            *(parameter.split(block.split_sizes) for parameter in block.first.parameters()), strict=True
        )
        conv_3x3, conv_5x5, pool_projection = (
            tuple(layer.parameters()) for layer in (block.three, block.five, block.of_pool)
        )
        sources += [branch_1x1, reduce_3x3, conv_3x3, reduce_5x5, conv_5x5, pool_projection]
    weights = [tensor for pair in sources for tensor in pair] + list(network.head.parameters())
    with torch.no_grad():
        for parameter, tensor in zip(reference.parameters(), weights, strict=True):
            parameter.copy_(tensor)
        network(make_images())  # sets the maxima
        expected = reference.eval()(make_images().repeat(1, 3, 1, 1) / 255)
        torch.testing.assert_close(network.eval()(make_images()), expected, atol=1e-3, rtol=1e-3)


def make_small_network(**overrides):
    torch.manual_seed(0)
    values = {"width": 0.1, "centred": True, "activation": "relu"} | overrides
    network = GoogLeNet(make_config(**values), 48, 5).eval()
    network.pixels.fit_statistics(make_images())
    return network


def test_rescale_channels_normalizes_maxima_and_preserves_outputs():
    network = make_small_network(normalisation="none", auxiliary=True)
    expected = network.forward_with_auxiliary(make_images())
    rescale_channels(network, make_images())
    torch.testing.assert_close(network.forward_with_auxiliary(make_images()), expected, atol=1e-4, rtol=1e-4)
    channel_maxima = network.forward_blocks(make_images())[4].amax((0, 2, 3))
    torch.testing.assert_close(channel_maxima[channel_maxima > 0.01].aminmax(), (torch.tensor(1.0),) * 2)


@pytest.mark.parametrize("activation", ["elu", "tanh"])
def test_reparametrized_network_has_the_outputs_of_the_rescaled_one(activation):
    rescaled = make_small_network(normalisation="rescaled", activation=activation, auxiliary=True)
    reparametrized = make_small_network(normalisation="reparametrized", activation=activation, auxiliary=True)
    initial_outputs = reparametrized(make_images())
    rescale_channels(rescaled, make_images())
    reparametrize_channels(reparametrized, make_images())
    torch.testing.assert_close(
        reparametrized.forward_with_auxiliary(make_images()),
        rescaled.forward_with_auxiliary(make_images()),
        atol=1e-3,
        rtol=1e-3,
    )
    assert not reparametrized(make_images()).allclose(initial_outputs, atol=1e-2)


@pytest.mark.parametrize("optimizer_name", ["sgd", "adam"])
def test_cn_changes_no_optimizer_step_under_relu(optimizer_name):
    """The study relies on this to use one training for the entries "none" and "CN" of table 2."""
    trained_parameters = []
    for normalization in ("none", "reparametrized"):
        network = make_small_network(normalisation=normalization).double()
        if normalization == "reparametrized":
            reparametrize_channels(network, make_images())
            assert network.stem[0].scaling.output_maxima.max() > 2
        optimizer_class = torch.optim.SGD if optimizer_name == "sgd" else torch.optim.Adam
        optimizer = optimizer_class(network.parameters(), lr=0.001)
        for _ in range(2):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(make_images()), torch.arange(4)).backward()
            optimizer.step()
        trained_parameters.append(list(network.parameters()))
    torch.testing.assert_close(*trained_parameters, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "changes_weights"), [({}, False), ({"network.normalisation": "rescaled"}, True)]
)
def test_adapt_normalizes_channels(overrides, changes_weights):
    config = PAPER.config().changed({"network.width": 0.1, "preprocess.size": 48} | overrides)
    module = PAPER.load_module_type()(config, list("abcd"))
    layer = module.network.stem[0]
    initial_weight = layer.weight.clone()
    module.adapt(SimpleNamespace(subsample_split=lambda *_: (make_images(), None)))
    feature_maps = layer(module.network.pixels(make_images()).expand(-1, 3, -1, -1))
    assert feature_maps.amax((0, 2, 3)).tolist() == pytest.approx([1] * layer.out_channels, abs=1e-4)
    assert layer.weight.equal(initial_weight) != changes_weights


def test_input_normalization_gives_zero_mean_and_target_std():
    pixels = make_small_network(spread=4).pixels(make_images())
    assert pixels.mean(0).abs().max() < 1e-4
    assert pixels.std().item() == pytest.approx(4, rel=0.01)


def test_local_response_normalization_shrinks_features():
    reference, normalized = (
        make_small_network(normalisation=name).features(make_images()) for name in ("none", "response")
    )
    assert normalized.norm() < 0.9 * reference.norm()


def test_auxiliary_heads_receive_gradients():
    config = PAPER.config().changed({"network.width": 0.1, "preprocess.size": 48, "network.auxiliary": True})
    module = PAPER.load_module_type()(config, list("abcd"))
    module.compute_batch_loss((make_images(), torch.arange(4))).backward()
    assert len(module.network.auxiliary) == 2
    assert all(weights.grad.any() for weights in module.network.auxiliary.parameters())


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("resnet18", 11.69),
        ("densenet201", 20.01),
        ("mobilenet", 3.50),
        ("shufflenet", 2.28),
        ("darknet19", 20.84),
        ("vgg16", 138.36),
    ],
)
def test_baselines_have_published_parameter_counts(name, millions):
    with torch.device("meta"):
        network = BaselineNetwork(make_config(name=name), 224, 1000)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(
        millions, abs=0.01
    )


def test_fern_leaf_index_encodes_split_outcomes():
    head = FernHead(fern_count=2, depth=2, class_count=3)
    head.asked.copy_(torch.tensor([[0, 2], [1, 2]]))
    head.thresholds.copy_(torch.tensor([[0.0, 0.0], [0.0, 5.0]]))
    assert head.compute_leaf_indices(torch.tensor([[1.0, -1, 9], [-1, 1, 1]])).tolist() == [
        [1, 4 + 3],
        [2, 4 + 1],
    ]
