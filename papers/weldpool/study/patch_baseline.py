"""The baseline of the recipe `anomaly`: the cosine distance to the nearest DINOv2 patch of a good frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from common.data.cache import get_cached_array
from common.data.dataset import Dataset
from common.data.images import normalize_brightness, read_grey
from common.study.image_baseline import BASELINE_IMAGE_SIZE, BATCH_SIZE
from common.utils.progress import track_progress
from papers.weldpool.data.frames import RawFrame, load_frame
from papers.weldpool.patch_features import PatchFeatureSet

# A frame's score is the mean distance of this fraction of its patches, the farthest ones, as in AnomalyDINO.
TOP_PATCH_FRACTION = 0.01


def load_full_frame(raw: RawFrame) -> np.ndarray:
    """Return `raw` in 8 bits. An image file keeps its full resolution."""
    frame = read_grey(raw) if isinstance(raw, Path) else load_frame(raw)
    return frame if frame.dtype == np.uint8 else normalize_brightness(frame)


def _get_backbone_name(data: Dataset) -> str:
    preprocess_config = data.paper.config("best").preprocess
    return preprocess_config.backbone


def load_network(data: Dataset) -> Any:
    from common.models.backbone import load_vision_transformer  # Imported lazily: timm loads slowly.

    return load_vision_transformer(
        _get_backbone_name(data),
        data.paper.option_values.get("weights", ""),
        (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE),
    )


@torch.no_grad()
def extract_patch_tokens(network: Any, frames: Sequence[np.ndarray]) -> Tensor:
    """Return the L2-normalized patch tokens of `frames`, with shape (frame, patch, feature)."""
    resized = np.array(
        [
            cv2.resize(frame, (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE), interpolation=cv2.INTER_AREA)
            for frame in frames
        ]
    )
    mean, std = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    tokens = network.forward_features((torch.from_numpy(resized)[:, None] / 255 - mean) / std)
    return functional.normalize(tokens[:, network.num_prefix_tokens :], dim=2)


def compute_nearest_distances(patch_features: PatchFeatureSet, normal_indices: np.ndarray) -> np.ndarray:
    """Return nearest-patch distances, with shape (2, good frame, frame, patch).

    Index 0 of the first axis is the distance to the good frame alone, and index 1 includes its augmented
    views. All folds share the array: each takes the minimum over its training frames.
    """
    data = patch_features.data
    augment = patch_features.config.augment

    def load_image(row: int) -> np.ndarray:
        frame = load_full_frame(data.samples.raw[patch_features.frame_indices[row]])
        return patch_features.create_view(frame, row) if patch_features.view_indices[row] else frame

    def compute_distances() -> np.ndarray:
        network = load_network(data)
        batches = torch.arange(len(patch_features.frame_indices)).split(BATCH_SIZE)
        with track_progress("Baseline features", len(batches) + len(normal_indices)) as advance:
            token_batches = []
            for rows in batches:
                token_batches.append(extract_patch_tokens(network, list(map(load_image, rows.tolist()))))
                advance(1)
            tokens = torch.cat(token_batches)
            distances = []
            original_tokens = tokens[torch.from_numpy(patch_features.view_indices == 0)]
            for frame_index in normal_indices:
                view_distances = [
                    1 - (original_tokens @ view_tokens.T).amax(2)
                    for view_tokens in tokens[torch.from_numpy(patch_features.frame_indices == frame_index)]
                ]
                distances.append(torch.stack([view_distances[0], torch.stack(view_distances).amin(0)]))
                advance(1)
        return torch.stack(distances, 1).numpy()

    dependencies = (
        load_image,
        patch_features.create_view,
        _get_backbone_name(data),
        augment.to_dict(),
        patch_features.frame_indices,
        normal_indices,
    )
    return get_cached_array(data.build_cache_key(compute_distances, *dependencies), compute_distances)
