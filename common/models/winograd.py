"""Convolution by Winograd's method (Lavin and Gray, 2016), in fp32 on a CPU that has AVX2 and no more.

A tile of 4x4 outputs takes 36 products for each pair of channels where a 3x3 kernel takes 144, and 64 where
a 5x5 one takes 400. torch's kernels are near peak throughput, so only less arithmetic can be faster.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# With AVX-512, torch's convolutions can be twice as fast as its matrix products, so the method gains nothing.
IS_CPU_SUPPORTED = torch.backends.cpu.get_cpu_capability() == "AVX2"
TILE_SIZE = 4
# The polynomials are evaluated at these points, and at infinity.
INTERPOLATION_POINTS = 0, 1, -1, 2, -2, 0.5, -0.5
# Below this value of `saving` in `_is_faster`, the transforms cost more than the products that they save.
MIN_SAVING = 250
# A batch is processed in chunks that fit in the CPU cache, but are large enough for a fast matrix product.
MAX_VALUES_PER_CHUNK = 2**19
MIN_TILES_PER_CHUNK = 128


def convolve(
    feature_maps: Tensor, kernels: Tensor, bias: Tensor | None, padding: int = 0, groups: int = 1
) -> Tensor:
    """Convolve at stride 1 with zero `padding`: by Winograd's method if faster, otherwise with `conv2d`."""
    if not _is_faster(feature_maps, kernels, groups):
        return functional.conv2d(feature_maps, kernels, bias, padding=padding, groups=groups)
    if groups > 1:
        pairs = zip(feature_maps.chunk(groups, 1), kernels.chunk(groups), strict=True)
        outputs = torch.cat([_WinogradFunction.apply(*pair, padding) for pair in pairs], 1)
    else:
        outputs = _WinogradFunction.apply(feature_maps, kernels, padding)
    return outputs if bias is None else outputs.add_(bias[:, None, None])


def _is_faster(feature_maps: Tensor, kernels: Tensor, groups: int) -> bool:
    """Return whether Winograd's method supports these operands and is expected to beat `conv2d`."""
    if not (IS_CPU_SUPPORTED and feature_maps.is_cpu and feature_maps.dtype == torch.float32):
        return False
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    out_channels = len(kernels) // groups
    _, in_channels, kernel_size, _ = kernels.shape
    # The saved products grow with the product of the channel counts, and the transforms with their sum.
    saving = kernel_size**2 * in_channels * out_channels / (in_channels + out_channels)
    tile_count = feature_maps[:, 0].numel() / TILE_SIZE**2
    return kernel_size in (3, 5) and saving >= MIN_SAVING and tile_count >= MIN_TILES_PER_CHUNK / 2


@cache
@torch.inference_mode(False)  # The cached tensors may be created during inference and later used in training.
def _get_transforms(kernel_size: int) -> list[Tensor]:
    """Return the transform matrices of a flattened input patch, a kernel and an output tile."""
    patch_size = TILE_SIZE + kernel_size - 1

    def create_evaluation_matrix(term_count: int) -> np.ndarray:
        finite_rows = np.vander(INTERPOLATION_POINTS[: patch_size - 1], term_count, increasing=True)
        infinity_row = np.eye(term_count)[-1]
        return np.vstack([finite_rows, infinity_row])

    transforms_1d = (
        np.linalg.inv(create_evaluation_matrix(patch_size)).T,
        create_evaluation_matrix(kernel_size),
        create_evaluation_matrix(TILE_SIZE).T,
    )
    return [torch.from_numpy(np.kron(matrix, matrix)).float() for matrix in transforms_1d]


class _WinogradFunction(torch.autograd.Function):
    """The convolution and its gradients.

    Internally, feature maps have the axes (sample, row, column, channel), and transformed values have the
    axes (interpolation point, tile, channel).
    """

    @staticmethod
    def forward(context: Any, feature_maps: Tensor, kernels: Tensor, padding: int) -> Tensor:
        out_channels, in_channels, kernel_size, _ = kernels.shape
        height, width = (length + 2 * padding - kernel_size + 1 for length in feature_maps.shape[2:])
        patch_size = TILE_SIZE + kernel_size - 1
        tile_rows = math.ceil(height / TILE_SIZE)
        tile_columns = math.ceil(width / TILE_SIZE)
        cached_tile_count = MAX_VALUES_PER_CHUNK / patch_size**2 / max(in_channels, out_channels)
        tiles_per_chunk = max(cached_tile_count, MIN_TILES_PER_CHUNK)
        chunk_size = math.ceil(tiles_per_chunk / tile_rows / tile_columns)
        input_transform, kernel_transform, output_transform = _get_transforms(kernel_size)
        pad_widths = 0, 0, padding, padding + -width % TILE_SIZE, padding, padding + -height % TILE_SIZE

        kernels = kernel_transform @ kernels.permute(2, 3, 1, 0).reshape(kernel_size**2, -1)
        kernels = kernels.view(-1, in_channels, out_channels)
        outputs = torch.empty(
            len(feature_maps), out_channels, height, width, memory_format=torch.channels_last
        )
        saved_patches = []
        chunks = zip(feature_maps.split(chunk_size), outputs.split(chunk_size), strict=True)
        for input_chunk, output_chunk in chunks:
            padded = functional.pad(input_chunk.permute(0, 2, 3, 1), pad_widths)
            patches = padded.unfold(1, patch_size, TILE_SIZE).unfold(2, patch_size, TILE_SIZE)
            patches = input_transform @ patches.permute(4, 5, 0, 1, 2, 3).reshape(patch_size**2, -1)
            patches = patches.view(patch_size**2, -1, in_channels)
            saved_patches.append(patches)
            tiles = output_transform @ (patches @ kernels).flatten(1)
            tiles = tiles.view(TILE_SIZE, TILE_SIZE, -1, tile_rows, tile_columns, out_channels)
            stitched = tiles.permute(2, 3, 0, 4, 1, 5).reshape(
                -1, tile_rows * TILE_SIZE, tile_columns * TILE_SIZE, out_channels
            )
            output_chunk.copy_(stitched[:, :height, :width].permute(0, 3, 1, 2))
        context.save_for_backward(kernels, *saved_patches)
        context.kernel_size = kernel_size
        context.padding = padding
        context.chunk_size = chunk_size
        context.input_size = feature_maps.shape[2:]
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        kernels, *saved_patches = context.saved_tensors
        kernel_size = context.kernel_size
        padding = context.padding
        chunk_size = context.chunk_size
        input_height, input_width = context.input_size
        sample_count, out_channels, height, width = gradient.shape
        in_channels = kernels.shape[1]
        patch_size = TILE_SIZE + kernel_size - 1
        tile_rows = math.ceil(height / TILE_SIZE)
        tile_columns = math.ceil(width / TILE_SIZE)
        input_transform, kernel_transform, output_transform = _get_transforms(kernel_size)
        needs_input_grad = context.needs_input_grad[0]
        pad_widths = 0, 0, 0, -width % TILE_SIZE, 0, -height % TILE_SIZE

        kernel_grad = torch.zeros_like(kernels)
        grad_channels = in_channels if needs_input_grad else 0
        input_grad = gradient.new_zeros(
            sample_count, tile_rows + 1, TILE_SIZE, tile_columns + 1, TILE_SIZE, grad_channels
        )
        chunks = zip(gradient.split(chunk_size), saved_patches, input_grad.split(chunk_size), strict=True)
        for gradient_chunk, patches, input_grad_chunk in chunks:
            padded = functional.pad(gradient_chunk.permute(0, 2, 3, 1), pad_widths)
            tiles = padded.reshape(-1, tile_rows, TILE_SIZE, tile_columns, TILE_SIZE, out_channels)
            product_grad = output_transform.T @ tiles.permute(2, 4, 0, 1, 3, 5).reshape(TILE_SIZE**2, -1)
            product_grad = product_grad.view(patch_size**2, -1, out_channels)
            kernel_grad.baddbmm_(patches.mT, product_grad)
            if needs_input_grad:
                patch_grad = input_transform.T @ (product_grad @ kernels.mT).flatten(1)
                patch_grad = patch_grad.view(patch_size, patch_size, -1, tile_rows, tile_columns, in_channels)
                _overlap_add(patch_grad, input_grad_chunk)
        input_grad = input_grad.flatten(3, 4).flatten(1, 2)
        input_grad = input_grad[:, padding : padding + input_height, padding : padding + input_width]
        kernel_grad = kernel_transform.T @ kernel_grad.flatten(1)
        kernel_grad = kernel_grad.view(kernel_size, kernel_size, in_channels, out_channels).permute(
            3, 2, 0, 1
        )
        return input_grad.permute(0, 3, 1, 2) if needs_input_grad else None, kernel_grad, None


def _overlap_add(patches: Tensor, tiles: Tensor) -> None:
    """Add `patches` to `tiles` in place. A patch covers its tile, and parts of the tiles below and right."""
    tile_rows, tile_columns = patches.shape[3:5]
    for row_offset, strip in enumerate(patches.permute(2, 3, 0, 4, 1, 5).split(TILE_SIZE, 2)):
        rows = slice(row_offset, row_offset + tile_rows)
        for column_offset, block in enumerate(strip.split(TILE_SIZE, 4)):
            columns = slice(column_offset, column_offset + tile_columns)
            tiles[:, rows, : block.shape[2], columns, : block.shape[4]] += block
