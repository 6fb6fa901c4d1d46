"""Conversion of photos to network inputs: a resized square, or embeddings of the leaf cutout."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from common.data.cache import compute_digest, get_cached_file_array
from common.data.code_digest import compute_code_digest
from common.data.samples import Inputs, preprocess_each
from papers.leaves.config import EmbeddingPreprocessConfig, PreprocessConfig
from papers.leaves.data.read import read_photo
from papers.leaves.data.segmentation import extract_cutout
from papers.leaves.data.views import View, render_views

if TYPE_CHECKING:
    from common.inference.encoder import Encoder

# At this resolution, in pixels, a leaf that is small in its photo still gives a sharp cutout.
CUTOUT_READ_SIZE = 512


def resize_to_square(photo: np.ndarray, side: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if min(photo.shape[:2]) > side else cv2.INTER_LINEAR
    return cv2.resize(photo, (side, side), interpolation=interpolation)


def preprocess_photos(files: Sequence[Path], side: int) -> Inputs:
    def preprocess_file(file: Path) -> np.ndarray:
        return resize_to_square(read_photo(file, side), side).transpose(2, 0, 1)

    return preprocess_each(preprocess_file, files, (3, side, side), np.uint8)


def read_cutout(file: Path, config: PreprocessConfig) -> np.ndarray:
    return extract_cutout(read_photo(file, CUTOUT_READ_SIZE), config.image_size)


def compute_embeddings(
    files: Sequence[Path],
    config: EmbeddingPreprocessConfig,
    encoder: "Encoder",
    views: tuple[View, ...],
    use_cache: bool,
) -> Inputs:
    """Embed `views` of each file's cutout. `use_cache` caches each result by content hash, unbatched."""

    def render_file(file: Path) -> list[np.ndarray]:
        return render_views(read_cutout(file, config), views)

    def embed_file(file: Path) -> np.ndarray:
        return encoder.embed_images(render_file(file))

    def embed_file_cached(file: Path) -> np.ndarray:
        # `read_photo` selects its correction by the type of the path.
        return get_cached_file_array(f"leaves/embeddings-{cache_key}-{type(file).__name__}", file, embed_file)

    shape = len(views), encoder.embedding_size
    if not use_cache:
        return encoder.embed_each(render_file, files, shape)
    cache_key = compute_digest(config.encoder, views, compute_code_digest(embed_file))
    return preprocess_each(embed_file_cached, files, shape, np.float16)
