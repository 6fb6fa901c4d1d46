"""Patch features, and their distances to a memory bank of patches from good welds."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Self

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_static
from timm.models import ResNet
from torch import Tensor, nn
from torch.nn import functional

from common.errors import UserError
from common.models.backbone import Backbone, ImageSize
from common.models.onnx_graph import to_onnx

# A frame's score is the mean distance of this fraction of its patches, the farthest ones.
TOP_PATCH_FRACTION = 0.2
MAX_WHITENING_PATCH_COUNT = 30_000
FRAMES_PER_CHUNK = 32


class PatchEncoder(nn.Module):
    """An encoder that concatenates two late backbone stages, with shape (frame, row, column, feature).

    The last stage is omitted, because its features are too specific to objects.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        if not hasattr(backbone.network, "forward_intermediates"):
            raise UserError(f"preprocess.backbone: timm's {backbone.name} has no intermediate feature maps")
        self.backbone = backbone

    def forward(self, frames: Tensor) -> Tensor:
        pixels = self.backbone.normalize(frames)
        stages = self.backbone.network.forward_intermediates(pixels, intermediates_only=True)[-3:-1]
        feature_maps = torch.cat(
            [functional.adaptive_avg_pool2d(stage, stages[-1].shape[2:]) for stage in stages], 1
        )
        # The signed square root keeps a few large features from dominating the distance.
        return (feature_maps.sign() * feature_maps.abs().sqrt()).permute(0, 2, 3, 1)


def write_patch_encoder(
    path: Path, backbone_name: str, weights: str, size: ImageSize, calibration_inputs: Iterable[np.ndarray]
) -> None:
    """Export the patch encoder to ONNX. A ResNet is statically quantized on `calibration_inputs`."""
    backbone = Backbone(backbone_name, size)
    backbone.load_pretrained_weights(weights)
    example_inputs = torch.zeros(2, 1, *size[::-1], dtype=torch.uint8)
    program = to_onnx(PatchEncoder(backbone).eval(), example_inputs, ["patches"], [{0: "samples"}])
    if not isinstance(backbone.network, ResNet):
        program.save(path, external_data=False)
        return
    batches = ({"inputs": frame[None]} for frame in calibration_inputs)
    logging.disable(logging.WARNING)  # The quantizer logs its hints to the root logger.
    try:
        quantize_static(
            program.model_proto,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Without VNNI, products of full 8-bit weights can overflow.
        )
    finally:
        logging.disable(logging.NOTSET)


class PatchMemoryBank(nn.Module):
    """A memory bank that returns each patch's distance to the nearest good patch.

    Features are whitened, and a distance is scaled down where good runs differ from each other, as they do in
    the texture of a plate.
    """

    mean: Tensor
    whitening: Tensor
    memory: Tensor

    def __init__(self) -> None:
        """Register empty buffers, whose shapes `fit` or a loaded state dict decides."""
        super().__init__()
        for name in ("mean", "whitening", "memory"):
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(_resize_buffers)

    def fit(self, patches: Tensor, runs: np.ndarray, memory_size: int, shrinkage: float, seed: int) -> Self:
        """Store `memory_size` random `patches`, which must come from two or more `runs`."""
        permutation = np.random.default_rng(seed).permutation(patches[..., 0].numel())
        sample_indices = permutation[: max(memory_size, MAX_WHITENING_PATCH_COUNT)]
        sampled_patches = patches.flatten(0, 2)[sample_indices].float()
        self.mean = sampled_patches.mean(0)
        covariance = sampled_patches.T.cov().double()
        covariance.diagonal().add_(shrinkage * covariance.diagonal().mean() + 1e-9)
        self.whitening = torch.linalg.cholesky(covariance).inverse().T.float()

        stored_patches = (sampled_patches[:memory_size] - self.mean) @ self.whitening
        patch_runs = torch.from_numpy(runs[sample_indices[:memory_size] // patches[0, ..., 0].numel()])
        # The spacing is the distance from each stored patch to the nearest patch of another run.
        spacing = (
            torch.cdist(stored_patches, stored_patches)
            .masked_fill(patch_runs[:, None] == patch_runs, math.inf)
            .amin(1)
        )
        # It needs a lower bound, because a text overlay is identical in every run.
        spacing = spacing.clamp(min=spacing.mean() / 4 + 1e-6)
        # With these rows, one matrix product yields every squared distance divided by the spacing.
        rows = torch.cat(
            [
                -2 * stored_patches,
                torch.ones(len(stored_patches), 1),
                stored_patches.square().sum(1, keepdim=True),
            ],
            1,
        )
        self.memory = (rows / spacing[:, None]).T.contiguous()
        return self

    def forward(self, patches: Tensor) -> Tensor:
        whitened = (patches - self.mean) @ self.whitening
        squared_norms = whitened.square().sum(-1, keepdim=True)
        terms = torch.cat([whitened, squared_norms, torch.ones_like(squared_norms)], -1)
        return (terms @ self.memory).amin(-1).clamp(min=1e-6).sqrt()

    def compute_distances(self, patches: Tensor) -> Tensor:
        """Run `forward` in chunks, which bounds the memory use for any number of frames."""
        return torch.cat([self(chunk.float()) for chunk in patches.split(FRAMES_PER_CHUNK)])


def _resize_buffers(module: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name, buffer in module.named_buffers():
        buffer.resize_(state_dict[prefix + name].shape)


def pool_patch_distances(distances: Tensor) -> tuple[Tensor, Tensor]:
    """Return each frame's mean distance over its farthest patches, and over the other (background) patches.

    A defect raises the first. Only a different scene raises the second.
    """
    flat_distances = distances.flatten(1)
    top_count = math.ceil(TOP_PATCH_FRACTION * flat_distances.shape[1])
    top_sum = flat_distances.topk(top_count).values.sum(1)
    return top_sum / top_count, (flat_distances.sum(1) - top_sum) / max(
        1, flat_distances.shape[1] - top_count
    )
