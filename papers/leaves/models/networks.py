"""The paper's three networks: Tra-net, Res-net and MyNet."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from common.models.base import Network
from common.models.cpu_ops import rewrite_convolution, rewrite_response_norm
from common.models.layers import init_kaiming
from papers.leaves.config import CNNConfig, MyNetConfig
from papers.leaves.models.init import ScalePixels, SubtractMeanColor, init_caffe_weights

# AlexNet's stages after the stem: channels, kernel size, groups.
ALEXNET_STAGES = (256, 5, 2), (384, 3, 1), (384, 3, 2), (256, 3, 2)
STEM_CHANNELS = 96
HIDDEN_FEATURES = 4096
BRANCH_KERNEL_SIZES = (1, 3, 5)


def get_crop_size(side: int) -> int:
    return round(side * 227 / 256)


def get_crop_offsets(side: int) -> list[tuple[int, int]]:
    """Return the (top, left) offsets of the center crop, then of the four corner crops."""
    margin = side - get_crop_size(side)
    return [(margin // 2, margin // 2), (0, 0), (0, margin), (margin, 0), (margin, margin)]


def crop_photos(photos: Tensor, top: int, left: int, mirrored: bool = False) -> Tensor:
    side = get_crop_size(photos.shape[-1])
    crop = photos[..., top : top + side, left : left + side]
    return crop.flip(-1) if mirrored else crop


class StemConvolution(nn.Conv2d):
    """AlexNet's 11x11 convolution at stride 4, on centered pixels."""

    def __init__(self, out_channels: int, bias: bool, caffe: bool = False) -> None:
        super().__init__(3, out_channels, 11, 4, bias=bias)
        # The attribute name is a key of stored checkpoints.
        self.centred = SubtractMeanColor(repeat_count=16) if caffe else ScalePixels()

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.centred(input.contiguous(memory_format=torch.channels_last)))


class StemShortcut(nn.Conv2d):
    """A 1x1 convolution of the pixels at the centers of the stem convolution's windows."""

    def __init__(self, out_channels: int, caffe: bool = False) -> None:
        super().__init__(3, out_channels, 1, bias=False)
        self.centred = SubtractMeanColor() if caffe else ScalePixels()

    def forward(self, input: Tensor) -> Tensor:
        window_centers = input[..., 5:-5:4, 5:-5:4].contiguous(memory_format=torch.channels_last)
        return super().forward(self.centred(window_centers))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut

    def forward(self, feature_maps: Tensor) -> Tensor:
        return self.branch(feature_maps) + self.shortcut(feature_maps)


class ParallelBranches(nn.ModuleList):
    """Parallel layers with concatenated outputs. Each takes a channel slice, unless `shares_input`."""

    def __init__(self, layers: list[nn.Module], shares_input: bool) -> None:
        super().__init__(layers)
        self.shares_input = shares_input

    def forward(self, feature_maps: Tensor) -> Tensor:
        branch_inputs = [feature_maps] * len(self) if self.shares_input else feature_maps.chunk(len(self), 1)
        return torch.cat(
            [layer(branch_input) for layer, branch_input in zip(self, branch_inputs, strict=True)], 1
        )


def _build_conv_norm(in_channels: int, out_channels: int, kernel_size: int, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel_size, padding=kernel_size // 2, groups=groups, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


def _build_residual(branch: nn.Module, in_channels: int, out_channels: int) -> Residual:
    return Residual(
        branch,
        nn.Identity() if in_channels == out_channels else _build_conv_norm(in_channels, out_channels, 1),
    )


def _build_parallel_block(
    network_config: MyNetConfig, in_channels: int, channels: int
) -> tuple[nn.Module, int]:
    """Return MyNet's block of parallel bottlenecks, and its output channel count.

    The branches' 1x1 reductions are fused into one convolution, and their final batch norms into one layer.
    """
    kernel_sizes = BRANCH_KERNEL_SIZES if network_config.parallel else (3,)
    branch_channels = network_config.scale_channels(round(channels / 96) * 96 // len(kernel_sizes))
    out_channels = branch_channels * len(kernel_sizes)
    bottleneck_channels = max(2, branch_channels // 2)
    if network_config.reduction:
        branches: list[nn.Module] = [
            nn.Sequential(
                _build_conv_norm(bottleneck_channels, bottleneck_channels, kernel_size),
                nn.ReLU(True),
                nn.Conv2d(bottleneck_channels, branch_channels, 1, bias=False),
            )
            for kernel_size in kernel_sizes
        ]
        layers = [
            _build_conv_norm(in_channels, bottleneck_channels * len(kernel_sizes), 1),
            nn.ReLU(True),
            ParallelBranches(branches, shares_input=False),
        ]
    else:
        layers = [
            ParallelBranches(
                [
                    _build_conv_norm(in_channels, branch_channels, kernel_size)[0]
                    for kernel_size in kernel_sizes
                ],
                shares_input=True,
            )
        ]
    return _build_residual(
        nn.Sequential(*layers, nn.BatchNorm2d(out_channels)), in_channels, out_channels
    ), out_channels


def _build_body_layers(network_config: CNNConfig) -> Iterator[nn.Module]:
    name = network_config.name
    channels = network_config.scale_channels(STEM_CHANNELS)
    pool = nn.MaxPool2d(3, 2)
    caffe = network_config.first_weights == "caffe"
    stem = StemConvolution(channels, bias=name == "tranet", caffe=caffe)
    if name == "tranet":
        yield from (stem, nn.ReLU(True), nn.LocalResponseNorm(5), pool)
    else:
        stage = nn.Sequential(stem, nn.BatchNorm2d(channels))
        yield Residual(stage, StemShortcut(channels, caffe)) if name == "resnet" else stage
        yield from (nn.ReLU(True), pool)
    pooled_stages = (0, 2) if name == "mynet" else (0, 3)
    for stage_index, (base_channels, kernel_size, groups) in enumerate(ALEXNET_STAGES):
        in_channels = channels
        channels = network_config.scale_channels(base_channels)
        if isinstance(network_config, MyNetConfig):
            block, channels = _build_parallel_block(network_config, in_channels, base_channels)
            yield block
        elif name == "resnet":
            yield _build_residual(
                _build_conv_norm(in_channels, channels, kernel_size, groups), in_channels, channels
            )
        else:
            yield nn.Conv2d(in_channels, channels, kernel_size, padding=kernel_size // 2, groups=groups)
        yield nn.ReLU(True)
        if name == "tranet" and stage_index == 0:
            yield nn.LocalResponseNorm(5)
        if stage_index in pooled_stages:
            yield pool


class LeafNetwork(Network):
    """A classifier that takes a crop or, in evaluation, a whole photo, which it crops itself."""

    cpu_ops = (rewrite_convolution, rewrite_response_norm)

    def __init__(self, network_config: CNNConfig, image_size: int, class_count: int) -> None:
        super().__init__()
        self.image_size = image_size
        self.ten_crop = network_config.ten_crop
        self.body = nn.Sequential(*_build_body_layers(network_config)).eval()
        feature_maps = self.body(torch.zeros(1, 3, get_crop_size(image_size), get_crop_size(image_size)))
        if isinstance(network_config, MyNetConfig) and network_config.global_pooling:
            self.body.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
            self.head = nn.Linear(feature_maps.shape[1], class_count)
        else:
            hidden_features = network_config.scale_channels(HIDDEN_FEATURES)
            self.body.append(nn.Flatten())
            for in_features in (feature_maps.numel(), hidden_features):
                self.body.extend([nn.Linear(in_features, hidden_features), nn.ReLU(True), nn.Dropout()])
            self.head = nn.Linear(hidden_features, class_count)
        if network_config.first_weights == "caffe":
            init_caffe_weights(self.body, self.head, network_config.width)
        else:
            init_kaiming(self.body)
        self.train().to(memory_format=torch.channels_last)

    def features(self, inputs: Tensor) -> Tensor:
        """Return the features of a crop, of a photo's center crop, or the mean over its ten crops.

        The head is linear, so the mean of the features gives the mean of the logits.
        """
        if inputs.shape[-1] < self.image_size:
            return self.body(inputs)
        if not self.ten_crop or self.training:
            return self.body(crop_photos(inputs, *get_crop_offsets(self.image_size)[0]))
        crops = (
            crop_photos(inputs, *offsets, mirrored)
            for offsets in get_crop_offsets(self.image_size)
            for mirrored in (False, True)
        )
        return torch.stack([self.body(crop) for crop in crops]).mean(0)
