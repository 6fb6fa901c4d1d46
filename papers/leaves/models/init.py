"""Weight initialization and input scaling. Each initialization suits one pixel scale, so they are paired."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from common.models.layers import to_compute_dtype

# The initialization of Caffe's AlexNet.
CAFFE_WEIGHT_STD = 0.01
CAFFE_BIAS = 0.1
BIASED_CONVOLUTION_NUMBERS = 2, 4, 5
# The input features, weight standard deviation and bias of each dense layer.
CAFFE_DENSE_LAYERS = (9216, 0.005, CAFFE_BIAS), (4096, 0.005, CAFFE_BIAS), (4096, 0.01, 0)


class ScalePixels(nn.Module):
    """A scaling of 8-bit pixels to [-2, 2], for He initialization."""

    def forward(self, pixels: Tensor) -> Tensor:
        return to_compute_dtype(pixels).sub(128).div_(64)  # This is exact in 16-bit floats too.


class SubtractMeanColor(nn.Module):
    """Caffe's input transform, which subtracts the training set's mean color from unscaled pixels.

    `mean` repeats each channel `repeat_count` times, which is its shape in released checkpoints.
    """

    mean: Tensor

    def __init__(self, repeat_count: int = 1) -> None:
        super().__init__()
        self.repeat_count = repeat_count
        self.register_buffer("mean", torch.full((3 * repeat_count, 1, 1), 128.0))

    def adapt(self, photos: Tensor) -> None:
        mean_color = torch.stack([photo.float().mean((1, 2)) for photo in photos]).mean(0)
        self.mean.view(3, -1).copy_(mean_color.round()[:, None])  # Integers are exact in 16-bit floats too.

    def forward(self, pixels: Tensor) -> Tensor:
        values = to_compute_dtype(pixels)
        return values - self.mean[:: self.repeat_count].to(values.dtype)


def init_caffe_weights(body: nn.Module, head: nn.Linear, width_multiplier: float) -> None:
    """Initialize `body` and `head` like Caffe's AlexNet.

    A layer that is smaller than AlexNet's and has no batch norm gets a larger standard deviation, for the
    same gain. Otherwise the signal would vanish in a small network, which would stay at chance.
    """
    convolutions = [layer for layer in body.modules() if isinstance(layer, nn.Conv2d)]
    for number, convolution in enumerate(convolutions, 1):
        # A convolution has a bias only if no batch norm follows it.
        keeps_gain = number > 1 and convolution.bias is not None
        std = CAFFE_WEIGHT_STD / math.sqrt(width_multiplier) if keeps_gain else CAFFE_WEIGHT_STD
        _init_layer(convolution, std, CAFFE_BIAS if number in BIASED_CONVOLUTION_NUMBERS else 0)
    _init_running_variances(body)
    hidden_layers = [layer for layer in body.modules() if isinstance(layer, nn.Linear)]
    if not hidden_layers:
        # AlexNet has no head on global pooling, so this uses the Xavier scale of Caffe's GoogLeNet.
        _init_layer(head, head.in_features**-0.5, 0)
        return
    for layer, (alexnet_in_features, std, bias) in zip(
        (*hidden_layers, head), CAFFE_DENSE_LAYERS, strict=True
    ):
        _init_layer(layer, std * math.sqrt(alexnet_in_features / layer.in_features), bias)


def _init_running_variances(body: nn.Module) -> None:
    """Set each batch norm's running variance to the expected variance of its input.

    Caffe's estimate does not depend on an initial value. PyTorch's default of 1 would dominate for 80 steps.
    """
    layers = [layer for layer in body.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    for previous_layer, layer in pairwise(
        layers[2:]
    ):  # The first stage's unscaled pixels have a large variance.
        if isinstance(layer, nn.BatchNorm2d) and layer.running_var is not None:
            layer.running_var.fill_(previous_layer.weight[0].numel() * CAFFE_WEIGHT_STD**2)


def _init_layer(layer: nn.Conv2d | nn.Linear, std: float, bias: float) -> None:
    nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.constant_(layer.bias, bias)
