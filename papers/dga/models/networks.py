"""The paper's 1-D CNN, and the dense network of its BPNN baseline and of the recipe `best`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models.base import Network
from common.models.layers import Dropout, Standardize
from papers.dga import config
from papers.dga.data.preprocess import LOG_CONCENTRATION_COLUMNS

GAS_COUNT = 5


def _build_linear(in_features: int, out_features: int, kernel_size: int = 1) -> nn.Linear:
    """Return a linear layer with Glorot-uniform weights and zero biases.

    If the layer implements a convolution, `kernel_size` scales its fan-out.
    """
    layer = nn.Linear(in_features, out_features)
    bound = (6 / (in_features + out_features * kernel_size)) ** 0.5
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


def _pad_parameter(weights: Tensor, dimension: int, size: int) -> nn.Parameter:
    """Return a parameter that holds `weights`, zero-padded to `size` along `dimension`."""
    padding = [0, 0] * (weights.ndim - 1 - dimension) + [0, size - weights.shape[dimension]]
    return nn.Parameter(functional.pad(weights.detach(), padding))


class CNN(Network):
    """The paper's 1-D CNN, with each convolution implemented as a linear layer over input windows.

    The input has only five values, so there are few windows. After pooling, the second convolution has a
    single window. Padding kernels are zero, output zero and receive no gradient, so networks with different
    kernel counts can have the same parameter shapes.
    """

    windows: Tensor

    def __init__(self, network_config: config.CNNConfig, class_count: int) -> None:
        super().__init__()
        kernel_size = network_config.kernel_size
        kernel_count = network_config.kernels
        self.pooling = network_config.pooling
        last_start = GAS_COUNT - kernel_size
        self.pooled_length = (last_start + 1 + network_config.round_up) // 2
        # List the first window of every pooled pair, and then the second. An unpaired last window is paired
        # with itself.
        window_starts = [
            min(2 * pair + offset, last_start) for offset in (0, 1) for pair in range(self.pooled_length)
        ]
        self.register_buffer(
            "windows",
            (torch.tensor(window_starts)[:, None] + torch.arange(kernel_size)).flatten(),
            persistent=False,
        )

        self.first = _build_linear(kernel_size, kernel_count, kernel_size)
        widths = [kernel_count, network_config.hidden][-network_config.layers :]
        layers = [_build_linear(kernel_count * self.pooled_length, widths[0], network_config.layers)]
        layers += [_build_linear(kernel_count, network_config.hidden) for _ in widths[1:]]
        self.hidden = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU())))
        self.head = nn.Sequential(
            Dropout(network_config.dropout), _build_linear(network_config.hidden, class_count)
        )

        padded_kernel_count = max(kernel_count, network_config.padded_kernels)
        self.first.weight = _pad_parameter(self.first.weight, 0, padded_kernel_count)
        self.first.bias = _pad_parameter(self.first.bias, 0, padded_kernel_count)
        layers[0].weight = _pad_parameter(layers[0].weight, 1, padded_kernel_count * self.pooled_length)

    def features(self, inputs: Tensor) -> Tensor:
        windows = (
            inputs.index_select(1, self.windows).unflatten(1, (2 * self.pooled_length, -1)).transpose(0, 1)
        )
        feature_maps = self.first(windows.flatten(0, 1)).unflatten(0, (2, self.pooled_length, -1))
        pooled = feature_maps.amax(0).relu() if self.pooling == "max" else feature_maps.relu().mean(0)
        return self.hidden(pooled.permute(1, 2, 0).flatten(1))


class Dense(Network):
    """A fully connected ReLU network."""

    def __init__(self, network_config: config.DenseConfig, feature_count: int, class_count: int) -> None:
        super().__init__()
        # The five gas fractions are not standardized, as in the paper.
        self.scale = Standardize(feature_count) if feature_count > GAS_COUNT else nn.Identity()
        widths = [feature_count] + [network_config.hidden] * network_config.layers
        layers = [_build_linear(width, network_config.hidden) for width in widths[:-1]]
        self.hidden = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU())))
        dropout = [Dropout(network_config.dropout)] if network_config.dropout else []
        self.head = nn.Sequential(*dropout, _build_linear(network_config.hidden, class_count))

    def features(self, inputs: Tensor) -> Tensor:
        return self.hidden(self.scale(inputs))

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        return inputs[:, LOG_CONCENTRATION_COLUMNS] if inputs.shape[1] > GAS_COUNT else inputs
