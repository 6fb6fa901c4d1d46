"""Image embeddings from the pretrained backbone that is embedded in a model file."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from common.data.samples import Inputs, get_thread_count, preprocess_each


class Encoder:
    """An ONNX Runtime session of a backbone."""

    def __init__(self, source: bytes | Path, is_single_image: bool) -> None:
        """Load the ONNX graph `source`.

        If `is_single_image`, the session uses all cores. Otherwise it uses one, because many images are
        embedded faster with one core for each.
        """
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = get_thread_count() if is_single_image else 1
        self.session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.embedding_size = self.session.get_outputs()[0].shape[-1]

    def embed_images(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """Return one float16 embedding for each of `images`."""
        embeddings = [self.session.run(None, {"inputs": image[None]})[0] for image in images]
        return np.array(embeddings, np.float16)

    def embed_each(
        self, render: Callable[[Any], Sequence[np.ndarray]], items: Sequence[Any], shape: tuple[int, ...]
    ) -> Inputs:
        """Embed the images that `render` returns for each of `items`, as one row of `shape` for each item."""

        def embed_chunk(image_lists: list[Sequence[np.ndarray]]) -> np.ndarray:
            return self.embed_images(chain.from_iterable(image_lists)).reshape(len(image_lists), *shape)

        return preprocess_each(render, items, shape, np.float16, embed_chunk)


load_cached_encoder = cache(Encoder)
