import pytest
import torch
from torch.nn import functional

from benchmarks.weldpool import StockCNNM
from common.data.dataset import open_data
from common.models.cpu_ops import apply_cpu_ops
from papers.weldpool.models.networks import CNNM, RandomDropout, build_c3_connections
from papers.weldpool.paper import PAPER

CONFIG = PAPER.config()


def compute_reference_features(network, inputs):
    feature_maps = inputs / 255
    activate = network.activation
    for stage in (network.c1, network.c3):
        feature_maps = activate(
            functional.conv2d(feature_maps, stage.weight * stage.wiring, stage.bias[:, 0])
        )
        feature_maps = activate(0.25 * functional.max_pool2d(feature_maps, 2) + stage.pool_bias[..., None])
    return activate(network.f5(feature_maps.transpose(1, 2).flatten(1)))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_cnn_m_matches_reference_with_and_without_cpu_ops(activation):
    torch.manual_seed(0)
    network = CNNM(CONFIG.network.changed({"activation": activation}), 3)
    for stage in (network.c1, network.c3):
        torch.nn.init.normal_(stage.bias, std=0.3)
        torch.nn.init.normal_(stage.pool_bias, std=0.3)
        stage.weight.data /= 4  # This keeps tanh from saturating, which would create ties.
    inputs = torch.randint(0, 256, (5, 1, 32, 32), dtype=torch.uint8)
    inputs[:, :, :12] = 0  # A constant background, in which the maxima tie.

    def with_gradients(features):
        return features, torch.autograd.grad(features.square().sum(), list(network.parameters())[:-2])

    expected = with_gradients(compute_reference_features(network, inputs))
    torch.testing.assert_close(with_gradients(network.features(inputs)), expected, rtol=1e-3, atol=1e-3)
    apply_cpu_ops(network)
    torch.testing.assert_close(with_gradients(network.features(inputs)), expected, rtol=1e-3, atol=1e-3)


def test_c3_connections_are_eleven_distinct_subsets():
    connections = build_c3_connections()
    assert len(connections.unique(dim=0)) == 11
    assert connections.sum(1).tolist() == [2] * 6 + [3] * 4 + [4]


def test_random_dropout_spans_its_range_and_preserves_mean():
    torch.manual_seed(0)
    dropout = RandomDropout(0.1, 0.3)
    outputs = torch.stack([dropout(torch.ones(50, 275)) for _ in range(200)])
    dropped_fractions = (outputs == 0).float().mean((1, 2))
    assert (dropped_fractions.min(), dropped_fractions.max()) == pytest.approx((0.1, 0.3), abs=0.015)
    assert outputs.mean() == pytest.approx(1, abs=0.005)
    assert dropout.eval()(torch.ones(3)).tolist() == [1, 1, 1]


def test_svm_loss_is_squared_hinge():
    module = PAPER.load_module_type()(CONFIG, ["a", "b", "c"])
    assert module.loss(torch.tensor([[0.5, -2, 1.0]]), torch.tensor([0])).item() == 0.5**2 + 0 + 2**2


def test_offline_augmentation_adds_seeded_copies_of_half_the_frames():
    data = open_data(PAPER, "simulated")
    first, second = (PAPER.load_datamodule_type()(data, CONFIG) for _ in range(2))
    originals, _ = first.splits["train"]
    inputs, targets = first.training_set
    assert len(inputs) == len(targets) == 1.5 * len(originals)
    assert inputs[: len(originals)].equal(originals)
    assert len(inputs.unique(dim=0)) == len(inputs)
    assert inputs.equal(second.training_set[0])


def test_stock_benchmark_network_matches_ours_after_copying_weights():
    torch.manual_seed(0)
    network = PAPER.load_module_type()(PAPER.config(), ["a", "b", "c"]).network.eval()
    for parameter in network.parameters():  # The biases start at 0.
        parameter.data += 0.05 * torch.randn_like(parameter)
    stock_network = StockCNNM(3).eval()
    stock_network.copy_weights(network)
    inputs = torch.randint(256, (4, 2, 32, 32), dtype=torch.uint8)
    torch.testing.assert_close(stock_network(inputs[:, :1] / 255), network(inputs), rtol=1e-4, atol=1e-4)
