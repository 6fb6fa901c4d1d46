"""The standard baseline for images: logistic regression on a backbone's features of the whole image."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from common.data.cache import get_cached_array
from common.data.dataset import Dataset
from common.training.device import has_cpu_bf16, select_device
from common.utils.progress import track_progress

BASELINE_IMAGE_SIZE = 224
BATCH_SIZE = 16


def fit_logistic_regression(train_features: np.ndarray, train_targets: np.ndarray) -> Pipeline:
    """Fit a logistic regression on standardized features."""
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    return pipeline.fit(train_features, train_targets)


@torch.inference_mode()
def extract_class_tokens(
    network: Any, images: Sequence[np.ndarray], include_patch_mean: bool = False
) -> np.ndarray:
    """Return the class token of each RGB image, followed by its mean patch token if `include_patch_mean`."""
    input_size = network.patch_embed.img_size
    pixels = (
        np.array([cv2.resize(image, input_size, interpolation=cv2.INTER_CUBIC) for image in images]) / 255
    )
    pixels = (pixels - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    inputs = torch.from_numpy(pixels).float().permute(0, 3, 1, 2).to(network.cls_token.device)
    tokens = network.forward_features(inputs).float().cpu()
    class_tokens = tokens[:, 0]
    if not include_patch_mean:
        return class_tokens.numpy()
    return torch.cat([class_tokens, tokens[:, 1:].mean(1)], 1).numpy()


def extract_baseline_features(
    data: Dataset,
    config: Any,
    indices: Sequence[int],
    load_image: Callable[[int], np.ndarray],
    cache_name: str = "",
    include_patch_mean: bool = False,
) -> np.ndarray:
    """Return the backbone's features of the RGB images at `indices`, cached under `cache_name`.

    `include_patch_mean` appends the mean patch token, and computes in fp32.
    """

    def compute_features() -> np.ndarray:
        from common.models.backbone import load_vision_transformer  # timm takes seconds to import.

        network = load_vision_transformer(
            config.backbone,
            data.paper.option_values.get("weights", ""),
            (BASELINE_IMAGE_SIZE, BASELINE_IMAGE_SIZE),
        )
        network.to(select_device())
        features = []
        with (
            track_progress("Baseline features", len(indices)) as advance,
            torch.autocast("cpu", enabled=has_cpu_bf16() and not include_patch_mean),
        ):
            for start in range(0, len(indices), BATCH_SIZE):
                images = list(map(load_image, indices[start : start + BATCH_SIZE]))
                features.append(extract_class_tokens(network, images, include_patch_mean))
                advance(len(features[-1]))
        return np.concatenate(features)

    resolved_config = data.paper.resolve_auto_values(config, data.samples)
    return get_cached_array(
        data.build_cache_key(compute_features, resolved_config, cache_name), compute_features
    )
