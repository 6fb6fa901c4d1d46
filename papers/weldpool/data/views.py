"""Augmented views of training frames, which imitate other runs by shift, rotation, zoom and gamma."""

from typing import cast

import cv2
import numpy as np

from common.data.cache import get_cached_array
from common.data.dataset import Dataset
from common.data.images import normalize_brightness
from common.data.splits import find_first_occurrences, sample_balanced
from common.embedding import EmbeddingPaper
from papers.weldpool.config import Augment, WeldPoolConfig
from papers.weldpool.data.preprocess import (
    create_network_input,
    create_pair_loader,
    remove_spatter,
    to_backbone_image,
)

# Further frames add little, because consecutive frames are similar.
MAX_AUGMENTED_FRAME_COUNT = 3000


def embed_augmented_views(data: Dataset, config: WeldPoolConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a subsample of every run and class, and the embeddings of its augmented views.

    The embeddings have shape (frame, view, feature). They are cached, and shared by all splits.
    """
    paper = cast(EmbeddingPaper, data.paper)
    strata = find_first_occurrences(list(zip(data.groups, data.targets, strict=True)))
    indices = sample_balanced(strata, MAX_AUGMENTED_FRAME_COUNT)
    preprocess_config = paper.resolve_auto_values(config.preprocess, data.samples)
    view_count = config.augment.views

    def compute_embeddings() -> np.ndarray:
        encoder = paper.load_encoder(preprocess_config)
        load_pair = create_pair_loader(data.samples.raw, preprocess_config)
        shape = view_count, encoder.embedding_size

        def render_views(index: int) -> list[np.ndarray]:
            frame, previous = load_pair(index)
            rng = np.random.default_rng(index)
            # The first view skips the AND, so that the model also learns frames without a predecessor.
            cleaned_frame = remove_spatter(frame, previous)
            source_frames = [frame if view == 0 else cleaned_frame for view in range(view_count)]
            views = (augment_frame(source, config.augment, rng) for source in source_frames)
            return [to_backbone_image(create_network_input(view, preprocess_config)) for view in views]

        return encoder.embed_each(render_views, indices.tolist(), shape).values

    key = data.build_cache_key(compute_embeddings, preprocess_config, config.augment.to_dict(), indices)
    return indices, get_cached_array(key, compute_embeddings)


def augment_frame(frame: np.ndarray, config: Augment, rng: np.random.Generator) -> np.ndarray:
    """Return `frame` with a random rotation, zoom, shift and gamma, within the limits of `config`."""
    height, width = frame.shape
    rotation, zoom, shift_x, shift_y, log_gamma = rng.uniform(-1, 1, 5)
    transform = cv2.getRotationMatrix2D(
        (width / 2, height / 2), config.degrees * rotation, 1 + config.jitter * (1 + 2 * zoom)
    )
    transform[:, 2] += config.jitter * np.array([shift_x * width, shift_y * height])
    warped = cv2.warpAffine(
        normalize_brightness(frame), transform, (width, height), borderMode=cv2.BORDER_REFLECT
    )
    gamma_table = (
        (255 * np.linspace(0, 1, 256) ** np.exp(config.contrast * log_gamma)).round().astype(np.uint8)
    )
    return gamma_table[warped]
