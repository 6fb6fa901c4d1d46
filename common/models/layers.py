"""Layers that papers share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Standardize(nn.Module):
    """A layer that scales each feature to zero mean and unit variance on the training set."""

    mean: Tensor
    scale: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("scale", torch.ones(feature_count))

    def fit(self, inputs: Tensor) -> None:
        """Set the mean and the scale from `inputs`. A constant feature is only centered."""
        std = inputs.std(0, correction=0)
        self.mean.copy_(inputs.mean(0))
        self.scale.copy_(torch.where(std > 1e-6, 1 / std, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale


class Dropout(nn.Module):
    """A dropout layer whose probability is a buffer, so that it can differ within a stacked ensemble."""

    keep_probability: Tensor

    def __init__(self, dropout_probability: float) -> None:
        super().__init__()
        self.register_buffer("keep_probability", torch.tensor(1.0 - dropout_probability), persistent=False)

    def forward(self, activations: Tensor) -> Tensor:
        return apply_dropout(activations, self.keep_probability) if self.training else activations


def apply_dropout(activations: Tensor, keep_probability: Tensor) -> Tensor:
    """Keep each activation with `keep_probability`, and rescale to preserve the expected value."""
    mask = (torch.rand(activations.shape, device=activations.device) + keep_probability).floor()
    return activations * (mask / keep_probability)


class DropoutMask(nn.Module):
    """A layer that draws a dropout mask, which the caller applies and rescales."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, values: Tensor) -> tuple[Tensor, float]:
        """Return a mask with the shape of `values`, and the probability that an element is 1."""
        return torch.empty_like(values).bernoulli_(1 - self.p), 1 - self.p


class ConvActivationPool(nn.Module):
    """An unpadded convolution with the caller's weights, an activation, and 2x2 max pooling.

    `activation` must be non-decreasing. Inputs are `input_size` pixels square, and kernels are square too.
    """

    def __init__(self, weight_shape: torch.Size, input_size: int, activation: nn.Module) -> None:
        super().__init__()
        self.weight_shape = weight_shape
        self.input_size = input_size
        self.activation = activation

    def forward(self, feature_maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.max_pool2d(self.activation(functional.conv2d(feature_maps, weight, bias)), 2)


class StridedPointwise(nn.Conv2d):
    """A strided 1x1 convolution, computed by subsampling the input and convolving with stride 1.

    It shares the weights of `convolution`. oneDNN's strided kernel overflows a buffer when it computes the
    weight gradient from channels-last feature maps with fewer channels than a vector register holds: 8 with
    AVX2, 16 with AVX-512. The process then crashes, hangs or trains on wrong gradients. See
    https://github.com/uxlfoundation/oneDNN/issues/6035.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__(convolution.in_channels, convolution.out_channels, 1, device="meta")
        self.weight = convolution.weight
        self.bias = convolution.bias
        self.pixel_stride = convolution.stride

    def forward(self, input: Tensor) -> Tensor:
        row_stride, column_stride = self.pixel_stride
        return super().forward(input[..., ::row_stride, ::column_stride])


def init_kaiming(network: nn.Module) -> None:
    """Initialize the weights of all 2D convolutions and linear layers with `kaiming_normal_`."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)


def to_compute_dtype(pixels: Tensor) -> Tensor:
    """Cast `pixels` directly to the autocast dtype, or to fp32 if autocast is off."""
    device_type = pixels.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else torch.float32
    return pixels.to(dtype)
