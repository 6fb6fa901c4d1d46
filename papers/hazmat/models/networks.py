"""The steering networks: the paper's CNN, Donkey Car's `linear`, `compact` and `pretrained`."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.config import FinetunedNetworkConfig
from common.models.base import Network
from common.models.cpu_ops import rewrite_convolution, rewrite_dropout
from common.models.custom import create_custom_network
from common.models.layers import init_kaiming, to_compute_dtype
from papers.hazmat.config import (
    CroppingNetworkConfig,
    HazmatConfig,
    LinearConfig,
    PaperCNNConfig,
    PretrainedConfig,
)
from papers.hazmat.models.dropouts import DropConnect, DropoutLinear, PSdropout

# The line counts as lost below this fraction of the training set's 2nd-percentile line contrast.
MIN_LINE_CONTRAST_RATIO = 0.6
# These widen the OOD thresholds, so that an unusually sharp bend or dim light does not stop the car.
FEATURE_THRESHOLD_FACTOR = 2.5
TEXTURE_THRESHOLD_FACTOR = 1.15
TEXTURE_BAND_COUNT = 6
RESNET_NAME = "resnet18.a1_in1k"
CPU_OPS = {"paper": (rewrite_convolution, rewrite_dropout), "linear": (rewrite_dropout,)}


class CropTop(nn.Module):
    """A crop of the frame's top rows, from which a network would learn the room instead of the line."""

    def __init__(self, crop_fraction: float) -> None:
        super().__init__()
        self.crop_fraction = crop_fraction

    def forward(self, frames: Tensor) -> Tensor:
        return frames[:, :, round(self.crop_fraction * frames.shape[2]) :]


class ScalePixels(nn.Module):
    """A scaling of 8-bit pixels to [0, 1], or to [-1, 1] if `centered`."""

    def __init__(self, centered: bool = False) -> None:
        super().__init__()
        self.centered = centered

    def forward(self, pixels: Tensor) -> Tensor:
        values = to_compute_dtype(pixels.contiguous(memory_format=torch.channels_last))
        return (values - 128) / 128 if self.centered else values / 255


class NormalizeIllumination(nn.Module):
    """A per-frame normalization that removes the color cast and the exposure."""

    def forward(self, pixels: Tensor) -> Tensor:
        values = pixels - functional.adaptive_avg_pool2d(pixels, 1)
        return values / (values.abs().mean((1, 2, 3), keepdim=True) + 4 / 255)


def build_paper_body(config: HazmatConfig, shape: tuple[int, int, int]) -> nn.Sequential:
    """Build the paper's two convolutions and its regularized dense layer, for inputs of `shape`."""
    network_config = config.get_paper_cnn()
    epoch_steps = config.trainer.epoch_steps
    channels, height, width = shape
    conv1_channels, conv2_channels, hidden_features = (
        network_config.scale_channels(size) for size in (32, 64, 512)
    )
    body = nn.Sequential(ScalePixels(centered=True))
    for channel_counts in ((channels, conv1_channels), (conv1_channels, conv2_channels)):
        body.extend([nn.Conv2d(*channel_counts, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(2)])
    init_kaiming(body)
    body.append(FlattenChannelsLast())
    dense_arguments = conv2_channels * (height // 4) * (width // 4), hidden_features, network_config.dropout
    if network_config.regularizer == "psdropout":
        phase_steps = network_config.counting_epochs * epoch_steps, network_config.masked_epochs * epoch_steps
        body.append(
            PSdropout(*dense_arguments, network_config.threshold, phase_steps, network_config.poisson)
        )
    else:
        layer_class = DropoutLinear if network_config.regularizer == "dropout" else DropConnect
        body.append(layer_class(*dense_arguments))
    return body


class FlattenChannelsLast(nn.Module):
    """A flattening in channels-last memory order, which avoids a copy."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        return feature_maps.permute(0, 2, 3, 1).flatten(1)


def _count_output_features(body: nn.Sequential, config: HazmatConfig) -> int:
    feature_count = body.eval()(torch.zeros(1, 3, config.preprocess.height, config.preprocess.width)).shape[1]
    body.train()
    return feature_count


def _build_linear_body(config: HazmatConfig, network_config: LinearConfig) -> nn.Sequential:
    def build_hidden_layer(layer: nn.Conv2d | nn.Linear) -> Iterator[nn.Module]:
        """Yield `layer` with Keras's default initialization, then its activation and dropout."""
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        yield from (layer, nn.ReLU(True), nn.Dropout(network_config.dropout))

    body = nn.Sequential(ScalePixels())
    for conv_arguments in ((3, 24, 5, 2), (24, 32, 5, 2), (32, 64, 5, 2), (64, 64, 3, 1), (64, 64, 3, 1)):
        body.extend(build_hidden_layer(nn.Conv2d(*conv_arguments)))
    body.append(FlattenChannelsLast())
    return body.extend(
        [
            *build_hidden_layer(nn.Linear(_count_output_features(body, config), 100)),
            *build_hidden_layer(nn.Linear(100, 50)),
        ]
    )


def build_resnet_stages(weights: str | None) -> nn.Sequential:
    """Build ResNet-18 up to its second stage, with one block in each stage.

    `weights` is a file, an empty string for the published ImageNet weights, or None for random weights.
    """
    import timm  # The import takes seconds.

    from common.models.backbone import load_pretrained_model

    resnet: Any = (
        timm.create_model(RESNET_NAME) if weights is None else load_pretrained_model(RESNET_NAME, weights)
    )
    return nn.Sequential(
        resnet.conv1, resnet.bn1, resnet.maxpool, resnet.act1, resnet.layer1[0], resnet.layer2[0]
    )


def _build_cropping_body(config: HazmatConfig, network_config: CroppingNetworkConfig) -> nn.Sequential:
    """Build the body of the network `compact` or `pretrained`."""
    body = nn.Sequential(CropTop(network_config.crop_top), ScalePixels(), NormalizeIllumination())
    in_channels = 3
    stages = [(16, 4, 2), (32, 3, 2), (64, 3, 2), (64, 3, 1), (64, 3, 2)]
    if isinstance(network_config, PretrainedConfig):
        body = body.append(build_resnet_stages(None))
        in_channels = 128
        stages = stages[-1:]
    for channels, kernel_size, stride in stages:
        out_channels = network_config.scale_channels(channels)
        convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, 1, bias=False)
        body.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU(True)])
        in_channels = out_channels
    body.extend([FlattenChannelsLast(), nn.Dropout(network_config.dropout)])
    return body.extend([nn.Linear(_count_output_features(body, config), 64), nn.LayerNorm(64), nn.ReLU(True)])


class SteeringNetwork(Network):
    """A regressor of angle and throttle.

    In evaluation mode it clamps them to the range of the driver's commands, extended to include 0.
    """

    # These names are keys of stored checkpoints.
    limits: Tensor  # The minimum (row 0) and the maximum (row 1) of angle and throttle.
    faintest: Tensor  # The line contrast below which the line counts as lost.

    def __init__(self, config: HazmatConfig) -> None:
        super().__init__()
        network_config = config.network
        shape = 3, config.preprocess.height, config.preprocess.width
        if isinstance(network_config, FinetunedNetworkConfig):
            custom_network: Any = create_custom_network(network_config.name, shape, 2)
            self.body = custom_network.body
            self.head = custom_network.head
        else:
            if isinstance(network_config, PaperCNNConfig):
                self.body = build_paper_body(config, shape)
            elif isinstance(network_config, LinearConfig):
                self.body = _build_linear_body(config, network_config)
            else:
                self.body = _build_cropping_body(config, network_config)
            self.head = nn.Linear(_count_output_features(self.body, config), 2)
            self.to(memory_format=torch.channels_last)
        self.cpu_ops = CPU_OPS.get(network_config.name, ())
        self.uses_mirroring = config.augment.mirror
        self.register_buffer("limits", torch.tensor([[-1.0, -1.0], [1.0, 1.0]]))
        self.register_buffer("faintest", torch.zeros(()))

    def load_resnet_stages(self, stages: nn.Sequential) -> None:
        resnet_stages = next(layer for layer in self.body if isinstance(layer, nn.Sequential))
        resnet_stages.load_state_dict(stages.state_dict())

    def adapt(self, inputs: Tensor, targets: Tensor) -> None:
        """Fit the command limits to all training `targets`, and the contrast threshold to `inputs`.

        `inputs` may be a subsample of the training frames.
        """
        if self.uses_mirroring:
            targets = torch.cat([targets, targets * torch.tensor([-1, 1])])
        self.limits.copy_(torch.stack([targets.amin(0).clamp(-1, 0), targets.amax(0).clamp(0, 1)]))
        line_contrasts = torch.cat([_compute_line_contrast(batch) for batch in inputs.split(256)])
        self.faintest.copy_(MIN_LINE_CONTRAST_RATIO * line_contrasts.quantile(0.02))

    def features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        """Return each horizontal band's brightness and color texture, which identify a scene in any light.

        The resolution is low, so that raw camera frames match the JPEG files that the model was trained on.
        """
        pool_size = inputs.shape[2] // 15, inputs.shape[3] // 20
        red, green, blue = functional.avg_pool2d(inputs.float(), pool_size).unbind(1)
        gray = (red + green + blue) / 3
        opponent_colors = torch.stack([gray, red - green, (red + green) / 2 - blue], 1)
        textures = [
            band.mean(2)
            for gradients in (
                opponent_colors[:, :, 1:] - opponent_colors[:, :, :-1],
                opponent_colors[..., 1:] - opponent_colors[..., :-1],
            )
            for band in gradients.abs().mean(3).tensor_split(TEXTURE_BAND_COUNT, 2)
        ]
        return (torch.cat(textures, 1) / (gray.mean((1, 2))[:, None] + 2) + 0.02).log()

    def compute_outputs(self, inputs: Tensor, features: Tensor) -> Tensor:
        commands = self.head(features)
        return commands if self.training else commands.maximum(self.limits[0]).minimum(self.limits[1])

    def combine_ood_scores(
        self, inputs: Tensor, feature_scores: Tensor, raw_feature_scores: Tensor
    ) -> Tensor:
        """Return the maximum of the two scaled OOD scores and a score for a lost line.

        An empty floor has too little texture to be an outlier by distance, so it needs its own score.
        """
        distance_scores = (feature_scores / FEATURE_THRESHOLD_FACTOR).maximum(
            raw_feature_scores / TEXTURE_THRESHOLD_FACTOR
        )
        return distance_scores.maximum(self.faintest / (_compute_line_contrast(inputs) + 1e-6))


def _compute_line_contrast(frames: Tensor) -> Tensor:
    """Return the mean peak local contrast of the rows in the lower half, relative to their brightness."""
    lower_half = frames[:, :, frames.shape[2] // 2 :].float()
    radius = frames.shape[3] // 16
    local_mean = functional.avg_pool2d(lower_half, (1, 2 * radius + 1), 1)
    row_contrasts = (lower_half[..., radius:-radius] - local_mean).abs().amax((1, 3))
    return row_contrasts.mean(1) / (lower_half.mean((1, 2, 3)) + 10)
