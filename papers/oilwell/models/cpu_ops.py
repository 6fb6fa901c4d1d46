"""A CPU rewrite for small images, on which most of this paper's layers have only a few pixels."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models import winograd

# The cost of gathering the patches grows with the square of a feature map's pixel count.
MAX_PIXEL_COUNT = 16


def rewrite_small_convolution(layer: nn.Module) -> nn.Module:
    """Compute a size-preserving convolution as a matrix product, on at most `MAX_PIXEL_COUNT` pixels.

    On such feature maps, the fixed cost of a call to oneDNN exceeds that of the arithmetic.
    """
    if (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size in ((1, 1), (3, 3), (5, 5))
        and layer.stride == layer.dilation == (1, 1)
        and layer.padding in ("same", (layer.kernel_size[0] // 2,) * 2)
        and layer.padding_mode == "zeros"
        and layer.groups == 1
    ):
        layer._conv_forward = _convolve  # type: ignore[method-assign,assignment]
    return layer


def _convolve(feature_maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    sample_count, channel_count, height, width = feature_maps.shape
    kernel_size = kernels.shape[-1]
    if not feature_maps.is_cpu or torch.compiler.is_compiling() or height * width > MAX_PIXEL_COUNT:
        return winograd.convolve(feature_maps, kernels, bias, padding=kernel_size // 2)
    patches = feature_maps.permute(0, 2, 3, 1)
    if kernel_size > 1:
        selection = _get_patch_selection(height, width, kernel_size, feature_maps.dtype)
        patches = selection.expand(sample_count, -1, -1).bmm(patches.flatten(1, 2))
    patches = patches.reshape(-1, kernel_size**2 * channel_count)
    outputs = functional.linear(patches, kernels.permute(0, 2, 3, 1).flatten(1), bias)
    return outputs.view(sample_count, height, width, len(kernels)).permute(0, 3, 1, 2)


@cache
@torch.inference_mode(False)  # The cached matrix may be created during inference and later used in training.
def _get_patch_selection(height: int, width: int, kernel_size: int, dtype: torch.dtype) -> Tensor:
    """Return the one-hot input pixel of each output pixel and kernel position. Padding is a row of zeros."""
    pixel_count = height * width
    one_hot_maps = torch.eye(pixel_count, dtype=dtype).view(pixel_count, 1, height, width)
    patches = functional.unfold(one_hot_maps, kernel_size, padding=kernel_size // 2)
    return patches.permute(2, 1, 0).reshape(-1, pixel_count).contiguous()
