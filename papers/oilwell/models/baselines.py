"""The baseline networks of the paper's table 7, untrained.

They come from timm and torchvision, except LeNet and DarkNet-19, which neither library has.
"""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchvision import models

from common.models.base import Network
from common.models.layers import StridedPointwise
from papers.oilwell.config import BaselineConfig
from papers.oilwell.models.cpu_ops import rewrite_small_convolution
from papers.oilwell.models.input_layers import build_input_layer

# The output channels of each stage's convolutions, whose kernels alternate between 3x3 and 1x1.
DARKNET19_STAGES = (
    (32,),
    (64,),
    (128, 64, 128),
    (256, 128, 256),
    (512, 256, 512, 256, 512),
    (1024, 512) * 2 + (1024,),
)


class BaselineNetwork(Network):
    """A baseline backbone between the paper's input layer and a linear head."""

    cpu_ops = (rewrite_small_convolution,)

    def __init__(self, config: BaselineConfig, image_size: int, class_count: int) -> None:
        super().__init__()
        self.pixels = build_input_layer(config, image_size)
        self.body = _build_backbone(config, image_size).eval()
        self.head = nn.Linear(self.body(torch.zeros(1, 3, image_size, image_size)).shape[1], class_count)
        self.train().to(memory_format=torch.channels_last)

    def features(self, inputs: Tensor) -> Tensor:
        images = self.pixels(inputs).expand(-1, 3, -1, -1)
        return self.body(images.contiguous(memory_format=torch.channels_last))


def _build_resnet18(config: BaselineConfig) -> nn.Module:
    channels = tuple(map(config.scale_channels, (64, 128, 256, 512)))
    resnet: Any = timm.create_model("resnet18", num_classes=0, channels=channels)
    for stage in (resnet.layer2, resnet.layer3, resnet.layer4):
        shortcut = stage[0].downsample
        shortcut[0] = StridedPointwise(shortcut[0])
    return resnet


def _build_backbone(config: BaselineConfig, image_size: int) -> nn.Module:
    """Return all layers but the last dense one. LeNet and SqueezeNet are small, and ignore `config.width`."""
    scale_channels = config.scale_channels
    global_pooling = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
    match config.name:
        case "lenet":
            convolution_layers = [
                nn.Conv2d(3, 6, 5),
                nn.ReLU(),
                nn.MaxPool2d(2),
                nn.Conv2d(6, 16, 5),
                nn.ReLU(),
                nn.MaxPool2d(2),
            ]
            dense_layers = [
                nn.Linear(16 * (image_size // 4 - 3) ** 2, 120),
                nn.ReLU(),
                nn.Linear(120, 84),
                nn.ReLU(),
            ]
            return nn.Sequential(*convolution_layers, nn.Flatten(), *dense_layers)
        case "darknet19":
            layers: list[nn.Module] = []
            in_channels = 3
            for stage in DARKNET19_STAGES:
                for layer_index, out_channels in enumerate(map(scale_channels, stage)):
                    convolution = nn.Conv2d(
                        in_channels, out_channels, 1 if layer_index % 2 else 3, padding="same", bias=False
                    )
                    layers = [*layers, convolution, nn.BatchNorm2d(out_channels), nn.LeakyReLU(0.1)]
                    in_channels = out_channels
                layers.append(nn.MaxPool2d(2))
            return nn.Sequential(*layers[:-1], *global_pooling)
        case "resnet18":
            return _build_resnet18(config)
        case "densenet201":
            return timm.create_model("densenet201", num_classes=0, growth_rate=scale_channels(32))
        case "mobilenet":
            return nn.Sequential(models.MobileNetV2(width_mult=config.width).features, *global_pooling)
        case "squeezenet":
            return nn.Sequential(models.squeezenet1_1().features, *global_pooling, nn.Dropout(0.5))
        case "shufflenet":
            network = models.ShuffleNetV2([4, 8, 4], list(map(scale_channels, (24, 116, 232, 464, 1024))))
            network.fc = nn.Identity()
            return network
    layer_specs = [spec if spec == "M" else scale_channels(spec) for spec in models.vgg.cfgs["D"]]
    convolutions = models.vgg.make_layers(layer_specs)
    hidden_size = scale_channels(4096)
    first_dense = nn.Linear(scale_channels(512) * (image_size // 32) ** 2, hidden_size)
    second_dense = nn.Linear(hidden_size, hidden_size)
    for layer in convolutions:
        # Initialize as torchvision's VGG class does. That class has dense layers of a fixed size.
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return nn.Sequential(
        convolutions,
        nn.Flatten(),
        first_dense,
        nn.ReLU(),
        nn.Dropout(),
        second_dense,
        nn.ReLU(),
        nn.Dropout(),
    )
