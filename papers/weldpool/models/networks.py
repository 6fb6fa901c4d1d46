"""CNN-M, and the paper's baseline BP, a multilayer perceptron."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models.base import Network
from common.models.cpu_ops import rewrite_conv_pool
from common.models.layers import ConvActivationPool, Standardize, apply_dropout
from papers.weldpool import config
from papers.weldpool.data.preprocess import INPUT_SIZE

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}
KERNEL_SIZE = 5


def build_c3_connections() -> Tensor:
    """Return C3's connection table: one row for each of the 11 subsets of two or more of the 4 S2 maps."""
    subsets = [subset for size in (2, 3, 4) for subset in combinations(range(4), size)]
    return torch.tensor([[float(source in subset) for source in range(4)] for subset in subsets])


class ConvPoolStage(nn.Module):
    """A sparsely connected 5x5 convolution f(k * x + b), then the pooling layer f(beta * max + b)."""

    wiring: Tensor

    def __init__(self, connections: Tensor, input_size: int, beta: float, activation: nn.Module) -> None:
        super().__init__()
        out_channels, in_channels = connections.shape
        self.beta = beta
        self.activation = activation
        self.register_buffer("wiring", connections[:, :, None, None], persistent=False)
        # Kaiming initialization over the connected inputs, divided by beta to offset the pooling layer.
        scale = (2 / (KERNEL_SIZE**2 * self.wiring.sum(1, keepdim=True))).sqrt() / beta
        self.weight = nn.Parameter(
            torch.randn(out_channels, in_channels, KERNEL_SIZE, KERNEL_SIZE) * scale * self.wiring
        )
        self.bias = nn.Parameter(torch.zeros(out_channels, 1))
        self.pool_bias = nn.Parameter(torch.zeros(out_channels, 1))
        self.conv_pool = ConvActivationPool(self.weight.shape, input_size, activation)

    def forward(self, feature_maps: Tensor) -> Tensor:
        maxima = self.conv_pool(feature_maps, self.weight * self.wiring, self.bias.flatten())
        return self.activation(self.pool_bias[..., None].add(maxima, alpha=self.beta))


class RandomDropout(nn.Module):
    """Dropout whose probability is sampled uniformly at each step."""

    def __init__(self, min_probability: float, max_probability: float) -> None:
        super().__init__()
        self.min_probability = min_probability
        self.max_probability = max_probability

    def forward(self, activations: Tensor) -> Tensor:
        if not self.training or not (self.min_probability or self.max_probability):
            return activations
        probability_range = self.max_probability - self.min_probability
        keep_probability = (
            1 - self.min_probability - probability_range * torch.rand((), device=activations.device)
        )
        return apply_dropout(activations, keep_probability)


class CNNM(Network):
    """The paper's network: two convolution and pooling stages, a dense layer and a linear head."""

    cpu_ops = (rewrite_conv_pool,)

    def __init__(self, network_config: config.CNNMConfig, class_count: int) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[network_config.activation]()
        self.c1 = ConvPoolStage(torch.ones(4, 1), INPUT_SIZE, network_config.beta, self.activation)
        self.c3 = ConvPoolStage(build_c3_connections(), 14, network_config.beta, self.activation)
        self.f5 = nn.Linear(11 * 5 * 5, network_config.hidden)
        nn.init.kaiming_normal_(self.f5.weight)
        nn.init.zeros_(self.f5.bias)
        dropout = RandomDropout(network_config.min_dropout, network_config.max_dropout)
        self.head = nn.Sequential(dropout, nn.Linear(network_config.hidden, class_count))

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        """Return the log of the local-contrast channel, pooled to 4x4, for out-of-distribution detection."""
        return (functional.avg_pool2d(inputs[:, 1:].float(), INPUT_SIZE // 4).flatten(1) + 1.5).log()

    def features(self, inputs: Tensor) -> Tensor:
        feature_maps = self.c3(self.c1(inputs[:, :1].float() / 255))
        return self.activation(self.f5(feature_maps.transpose(1, 2).flatten(1)))


class BP(Network):
    """One hidden layer on the pool's three shape features."""

    def __init__(self, network_config: config.BPConfig, class_count: int) -> None:
        super().__init__()
        self.standardise = Standardize(3)
        self.hidden = nn.Sequential(
            nn.Linear(3, network_config.hidden), ACTIVATIONS[network_config.activation]()
        )
        dropout = RandomDropout(network_config.min_dropout, network_config.max_dropout)
        self.head = nn.Sequential(dropout, nn.Linear(network_config.hidden, class_count))

    def features(self, inputs: Tensor) -> Tensor:
        return self.hidden(self.standardise(inputs))
