"""The paper's GoogLeNet, with each of the normalization methods that it evaluates."""

import copy
from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models.base import Network
from common.models.cpu_ops import rewrite_convolution, rewrite_response_norm
from papers.oilwell.config import GoogLeNetConfig
from papers.oilwell.models.cpu_ops import rewrite_small_convolution
from papers.oilwell.models.input_layers import build_input_layer

# Channels of the 1x1 branch; before and after the 3x3; before and after the 5x5; after the pool.
INCEPTION_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
# The hidden layers of the classifier, by `network.dense`.
HIDDEN_SIZES = {1: (), 2: (512,), 3: (512, 256)}
# The auxiliary heads follow the Inception blocks 4a and 4d.
AUXILIARY_BLOCK_INDICES = 2, 5
MAXIMUM_DECAY = 0.99
MIN_DIVISOR = 1e-2


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "elu": functional.elu,
    "leaky_relu": functional.leaky_relu_,
    "softplus": functional.softplus,
    "tanh": torch.tanh_,
    "sigmoid": torch.sigmoid_,
}


def max_pool(feature_maps: Tensor, stride: int) -> Tensor:
    """Apply 3x3 max pooling with a padding of 1."""
    return functional.max_pool2d(feature_maps, 3, stride, 1)


class RunningMaximum(nn.Module):
    """Division of each channel by its largest recent magnitude, which decays by `MAXIMUM_DECAY` a step."""

    maxima: Tensor
    track_running_stats = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("maxima", torch.zeros(channels))

    def get_divisors(self) -> Tensor:
        return self.maxima.clamp(min=MIN_DIVISOR)[:, None, None]

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            batch_maxima = values.detach().abs().amax((0, 2, 3)).float()
            if torch.distributed.is_initialized():
                torch.distributed.all_reduce(batch_maxima, torch.distributed.ReduceOp.MAX)
            self.maxima.copy_(batch_maxima.maximum(MAXIMUM_DECAY * self.maxima))
        return values / self.get_divisors()


class WeightScaling(nn.Module):
    """The paper's equations 1 and 3, applied to a convolution's parameters in each forward pass."""

    input_maxima: Tensor
    output_maxima: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("input_maxima", torch.ones(in_channels))
        self.register_buffer("output_maxima", torch.ones(out_channels))

    def forward(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        ratios = self.input_maxima / self.output_maxima[:, None]
        return weight * ratios[:, :, None, None], bias / self.output_maxima


class ConvBlock(nn.Conv2d):
    """A convolution with its activation, optional normalization and optional max pooling."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, activation: str, normalization: str
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
        assert self.bias is not None
        nn.init.kaiming_normal_(self.weight)
        nn.init.zeros_(self.bias)
        self.activation = ACTIVATIONS[activation]
        self.batch_norm = nn.BatchNorm2d(out_channels) if normalization == "batch" else nn.Identity()
        self.maximum = RunningMaximum(out_channels) if normalization == "channel" else None
        self.scaling = WeightScaling(in_channels, out_channels) if normalization == "reparametrized" else None

    def forward(self, input: Tensor, pool: bool = False) -> Tensor:
        weight, bias = self.scaling(self.weight, self.bias) if self.scaling else (self.weight, self.bias)
        feature_maps = self.activation(self.batch_norm(self._conv_forward(input, weight, bias)))
        if pool:
            feature_maps = max_pool(feature_maps, stride=2)
        return self.maximum(feature_maps) if self.maximum else feature_maps


class InceptionBlock(nn.Module):
    """An Inception block whose three 1x1 convolutions of the input are fused into `first`."""

    def __init__(self, in_channels: int, channels: list[int], activation: str, normalization: str) -> None:
        super().__init__()
        out_1x1, reduce_3x3, out_3x3, reduce_5x5, out_5x5, out_pool = channels
        self.split_sizes = [out_1x1, reduce_3x3, reduce_5x5]
        self.out_channels = out_1x1 + out_3x3 + out_5x5 + out_pool
        self.first = ConvBlock(in_channels, sum(self.split_sizes), 1, activation, normalization)
        self.three = ConvBlock(reduce_3x3, out_3x3, 3, activation, normalization)
        self.five = ConvBlock(reduce_5x5, out_5x5, 5, activation, normalization)
        self.of_pool = ConvBlock(in_channels, out_pool, 1, activation, normalization)

    def forward(self, feature_maps: Tensor) -> Tensor:
        branch_1x1, input_3x3, input_5x5 = self.first(feature_maps).split(self.split_sizes, 1)
        pooled = max_pool(feature_maps, stride=1)
        return torch.cat([branch_1x1, self.three(input_3x3), self.five(input_5x5), self.of_pool(pooled)], 1)


class AuxiliaryHead(nn.Module):
    """Szegedy et al.'s classifier on an intermediate block, which is used only in training."""

    def __init__(self, config: GoogLeNetConfig, in_channels: int, class_count: int) -> None:
        super().__init__()
        channels = config.scale_channels(128)
        hidden_size = config.scale_channels(1024)
        # The head normalizes nothing itself, but must undo the CN of its input.
        normalization = "reparametrized" if config.normalisation == "reparametrized" else "none"
        self.convolution = ConvBlock(in_channels, channels, 1, "relu", normalization)
        self.dense = nn.Sequential(
            nn.Flatten(),
            nn.Linear(16 * channels, hidden_size),
            nn.ReLU(),
            nn.Dropout(0.7),
            nn.Linear(hidden_size, class_count),
        )

    def forward(self, feature_maps: Tensor) -> Tensor:
        return self.dense(self.convolution(functional.adaptive_avg_pool2d(feature_maps, 4)))


class GoogLeNet(Network):
    """GoogLeNet with configurable width, activations, normalization and classifier."""

    cpu_ops = (rewrite_convolution, rewrite_small_convolution, rewrite_response_norm)
    feature_maxima: Tensor | None  # the lambdas of the last block, by which CN multiplies the head's input

    def __init__(self, config: GoogLeNetConfig, image_size: int, class_count: int) -> None:
        super().__init__()
        self.config = config
        scale_channels = config.scale_channels
        self.pixels = build_input_layer(config, image_size)
        stem_options = config.stem_activation, config.normalisation
        self.stem = nn.ModuleList(
            [
                ConvBlock(3, scale_channels(64), 7, *stem_options),
                ConvBlock(scale_channels(64), scale_channels(192), 3, *stem_options),
            ]
        )
        self.stem[0].stride = 2, 2  # type: ignore[assignment]
        self.response_norm = nn.LocalResponseNorm(5)
        self.stages = nn.ModuleList()
        channels = scale_channels(192)
        for stage in INCEPTION_STAGES:
            blocks = nn.Sequential()
            for widths in stage:
                block = InceptionBlock(
                    channels, list(map(scale_channels, widths)), config.activation, config.normalisation
                )
                blocks.append(block)
                channels = block.out_channels
            self.stages.append(blocks)
        is_reparametrized = config.normalisation == "reparametrized"
        self.register_buffer("feature_maxima", torch.ones(channels) if is_reparametrized else None)
        self.head = nn.Sequential(*_build_classifier_layers(config, channels, class_count))
        block_channels = [
            block.out_channels for block in self.stages.modules() if isinstance(block, InceptionBlock)
        ]
        auxiliary_indices = AUXILIARY_BLOCK_INDICES if config.auxiliary else ()
        self.auxiliary = nn.ModuleList(
            AuxiliaryHead(config, block_channels[index], class_count) for index in auxiliary_indices
        )
        self.to(memory_format=torch.channels_last)

    def forward_blocks(self, inputs: Tensor) -> list[Tensor]:
        """Return the output of each Inception block."""
        feature_maps = self.pixels(inputs).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        for layer in self.stem:
            feature_maps = layer(feature_maps, pool=True)
            if self.config.normalisation == "response":
                # Its constants assume gray levels. At unit variance it would only divide by 1.0001.
                feature_maps = self.response_norm(feature_maps * self.pixels.unit) / self.pixels.unit
        block_outputs = []
        for stage_index, stage in enumerate(self.stages):
            feature_maps = max_pool(feature_maps, stride=2) if stage_index else feature_maps
            for block in stage.children():
                feature_maps = block(feature_maps)
                block_outputs.append(feature_maps)
        return block_outputs

    def features(self, inputs: Tensor) -> Tensor:
        return self._pool_features(self.forward_blocks(inputs)[-1])

    def _pool_features(self, feature_maps: Tensor) -> Tensor:
        features = feature_maps.mean((2, 3))
        return features if self.feature_maxima is None else features * self.feature_maxima

    def forward_with_auxiliary(self, inputs: Tensor) -> list[Tensor]:
        """Return the logits of the main head, followed by those of the auxiliary heads."""
        block_outputs = self.forward_blocks(inputs)
        heads = zip(self.auxiliary, AUXILIARY_BLOCK_INDICES, strict=True)
        return [
            self.head(self._pool_features(block_outputs[-1])),
            *(head(block_outputs[block_index]) for head, block_index in heads),
        ]

    def get_class_axes(self) -> dict[str, int]:
        output_layer_keys = (
            f"auxiliary.{index}.dense.4.{key}"
            for index in range(len(self.auxiliary))
            for key in ("weight", "bias")
        )
        return super().get_class_axes() | dict.fromkeys(output_layer_keys, 0)

    @torch.no_grad()
    def for_export(self) -> "GoogLeNet":
        """Fold the running maxima into the next layers' weights, which is exact under any activation."""
        if self.config.normalisation != "channel":
            return self
        folded = copy.deepcopy(self).eval()
        folded.auxiliary = nn.ModuleList()
        divisors = torch.ones(3, 1, 1, device=self.stem[0].get_parameter("weight").device)
        for layer in folded.stem:
            divisors = _fold_divisors(layer, divisors)
        for block in folded.stages.modules():
            if isinstance(block, InceptionBlock):
                branch_1x1, input_3x3, input_5x5 = _fold_divisors(block.first, divisors).split(
                    block.split_sizes
                )
                branches = (block.three, input_3x3), (block.five, input_5x5), (block.of_pool, divisors)
                divisors = torch.cat([branch_1x1, *(_fold_divisors(*branch) for branch in branches)])
        first_dense = next(layer for layer in folded.head.children() if isinstance(layer, nn.Linear))
        first_dense.weight.div_(divisors.flatten())
        return folded


def _fold_divisors(layer: nn.Module, input_divisors: Tensor) -> Tensor:
    """Fold `input_divisors` into the weights of `layer`. Remove its own divisors, and return them."""
    assert isinstance(layer, ConvBlock) and layer.maximum is not None
    layer.weight.div_(input_divisors)
    output_divisors = layer.maximum.get_divisors()
    layer.maximum = None
    return output_divisors


def _build_classifier_layers(
    config: GoogLeNetConfig, feature_count: int, class_count: int
) -> Iterator[nn.Module]:
    """Yield the dense layers of the main head, with their activations and dropout."""
    widths = feature_count, *HIDDEN_SIZES[config.dense]
    for in_features, out_features in pairwise(widths):
        layer = nn.Linear(in_features, out_features)
        nn.init.kaiming_normal_(layer.weight)
        yield from (layer, Activation(config.activation), nn.Dropout(config.dropout))
    if config.dense == 1:
        yield nn.Dropout(config.dropout)
    yield nn.Linear(widths[-1], class_count)


class Activation(nn.Module):
    """One of `ACTIVATIONS` as a module."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.forward = ACTIVATIONS[name]
