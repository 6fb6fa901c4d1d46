"""The model transform that replaces layers with equivalents that train faster on a CPU.

A network is written with ordinary layers, and lists the rewrites that suit it in `Network.cpu_ops`. Each
rewrite takes a layer and returns it or its replacement, with the same `state_dict`. A rewrite is kept only if
`python -m benchmarks.cpu_ops` shows that it makes some recipe's training step 1.25 times as fast.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models import winograd
from common.models.layers import ConvActivationPool, DropoutMask


def apply_cpu_ops(network: nn.Module) -> None:
    """Apply each rewrite in `network.cpu_ops` to every layer of `network`, in place."""
    for rewrite in getattr(network, "cpu_ops", ()):
        for parent in list(network.modules()):
            for name, layer in list(parent.named_children()):
                replacement = rewrite(layer)
                replacement.training = layer.training
                parent.register_module(name, replacement)


def rewrite_convolution(layer: nn.Module) -> nn.Module:
    """Compute a 3x3 or 5x5 convolution of stride 1 by Winograd's method, where that is faster."""
    if (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size in ((3, 3), (5, 5))
        and layer.stride == layer.dilation == (1, 1)
        and layer.padding == (layer.kernel_size[0] // 2,) * 2
        and layer.padding_mode == "zeros"
    ):
        convolve = partial(winograd.convolve, padding=layer.kernel_size[0] // 2, groups=layer.groups)
        layer._conv_forward = convolve  # type: ignore[method-assign]
    return layer


def rewrite_response_norm(layer: nn.Module) -> nn.Module:
    """Compute a local response normalization with AlexNet's constants as a matrix product."""
    if type(layer) is nn.LocalResponseNorm and (layer.size, layer.beta, layer.k) == (5, 0.75, 1):
        return MatmulResponseNorm(layer.size, layer.alpha)
    return layer


def rewrite_dropout(layer: nn.Module) -> nn.Module:
    """Draw dropout masks from random bytes. The probability is rounded to a multiple of 1/256."""
    if type(layer) is nn.Dropout:
        return ByteDropout(layer.p)
    if type(layer) is DropoutMask:
        return ByteDropoutMask(layer.p)
    return layer


def rewrite_conv_pool(layer: nn.Module) -> nn.Module:
    """Compute a convolution of very few channels, with its pooling, as a batched matrix product."""
    if type(layer) is ConvActivationPool:
        return MatmulConvActivationPool(layer.weight_shape, layer.input_size, layer.activation)
    return layer


class MatmulResponseNorm(nn.LocalResponseNorm):
    """A local response normalization that sums over neighboring channels with a banded matrix."""

    def forward(self, input: Tensor) -> Tensor:
        channels = torch.arange(input.shape[1], device=input.device)
        is_neighbor = (channels - channels[:, None]).abs() <= self.size // 2
        window = (is_neighbor * (self.alpha / self.size)).to(input.dtype)
        with torch.autocast(input.device.type, enabled=False):
            return _ResponseNormFunction.apply(input.movedim(1, -1), window).movedim(-1, 1)


class _ResponseNormFunction(torch.autograd.Function):
    """The function x / (1 + x^2 @ window)^0.75 along the last axis, with an analytic gradient."""

    @staticmethod
    def forward(context: Any, rows: Tensor, window: Tensor) -> Tensor:
        inverse_root = ((rows * rows) @ window).add_(1).rsqrt_()
        factor = inverse_root.sqrt().mul_(inverse_root)
        result = rows * factor
        context.save_for_backward(rows, window, factor, inverse_root.square_().mul_(result))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rows, window, factor, scaled_result = context.saved_tensors
        return (gradient * factor).addcmul_(rows, (gradient * scaled_result) @ window, value=-1.5), None


def _draw_byte_mask(values: Tensor, dropout_probability: float) -> tuple[Tensor, float]:
    """Return a mask for `values`, and its keep probability. Each random int64 gives eight draws."""
    threshold = min(255, round(256 * dropout_probability))
    if torch.compiler.is_compiling():  # `random_` would break the graph.
        return torch.randint_like(values, 256, dtype=torch.int32) >= threshold, 1 - threshold / 256
    strides = torch.empty_like(values, dtype=torch.uint8).stride()
    random_integers = torch.empty(math.ceil(values.numel() / 8), dtype=torch.int64, device=values.device)
    random_bytes = random_integers.random_(-(2**63), None).view(torch.uint8).as_strided(values.shape, strides)
    return random_bytes.ge_(threshold), 1 - threshold / 256


class ByteDropout(nn.Dropout):
    """A dropout layer that draws its mask from random bytes."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return input
        mask, keep_probability = _draw_byte_mask(input, self.p)
        return input * mask.to(input.dtype) / keep_probability


class ByteDropoutMask(DropoutMask):
    """A `DropoutMask` that draws from random bytes."""

    def forward(self, values: Tensor) -> tuple[Tensor, float]:
        return _draw_byte_mask(values, self.p)


class MatmulConvActivationPool(ConvActivationPool):
    """The product of each pooling window's input patch with the kernels of the window's four positions.

    The output has the memory order (row, channel, column, sample), which the next such layer reads without a
    copy. On other devices and in an exported model, the ordinary layer runs.
    """

    patch_indices: Tensor
    weight_indices: Tensor

    def __init__(self, weight_shape: torch.Size, input_size: int, activation: nn.Module) -> None:
        super().__init__(weight_shape, input_size, activation)
        _, in_channels, kernel_size, _ = weight_shape
        pixels = torch.arange(input_size * in_channels * input_size).view(input_size, in_channels, input_size)
        patches = pixels.unfold(0, kernel_size + 1, 2).unfold(2, kernel_size + 1, 2).permute(0, 1, 3, 4, 2)
        self.output_size = len(patches)
        self.register_buffer("patch_indices", patches.flatten(), persistent=False)
        # Index 0 selects a zero, which pads each kernel to the size of a patch.
        indices = 1 + torch.arange(weight_shape.numel()).view(weight_shape)
        shifted_indices = [functional.pad(indices, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
        self.register_buffer("weight_indices", torch.stack(shifted_indices).flatten(), persistent=False)

    def forward(self, feature_maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not feature_maps.is_cpu or torch.compiler.is_exporting():
            return super().forward(feature_maps, weight, bias)
        output_size = self.output_size
        padded_weight = functional.pad(weight.flatten(), (1, 0))
        kernels = padded_weight.index_select(0, self.weight_indices).view(4 * len(weight), -1)
        columns = feature_maps.permute(2, 1, 3, 0).flatten(0, 2).contiguous()
        patches = columns.index_select(0, self.patch_indices).view(output_size, kernels.shape[1], -1)
        maxima = kernels.expand(output_size, -1, -1).bmm(patches)
        for _ in range(2):
            # This form of the maximum has a far cheaper gradient than `max`.
            first, second = maxima.unflatten(1, (2, -1)).unbind(1)
            maxima = first + (second - first).relu()
        outputs = self.activation(maxima + bias[:, None])
        return outputs.unflatten(2, (output_size, -1)).permute(3, 1, 0, 2)
