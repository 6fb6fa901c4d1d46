"""The 8-bit encoder in batches on a GPU, for training.

It runs the graph that predicts, with its quantization. A head that is fitted on the fp32 backbone's features
would set its thresholds for other features than it gets in prediction.
"""

import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import torch

from common.inference.encoder import Encoder, load_cached_encoder
from common.models.onnx_interpreter import OnnxInterpreter
from common.utils.logging import logger

BATCH_SIZE = 64
# The default backbones differ by about 4%, because a value near a quantization boundary can round either way.
MAX_RELATIVE_ERROR = 0.15


class BatchedEncoder(Encoder):
    """An encoder that maps the graph of one image over a batch, so that each image keeps its own scales."""

    def __init__(self, path: Path, device: str) -> None:
        super().__init__(path, is_single_image=False)
        self.device = device
        self.run_batch = torch.vmap(OnnxInterpreter(onnx.load(path).graph, device))
        self.lock = threading.Lock()  # It limits the device's memory use to that of one batch.

    @torch.no_grad()
    def embed_images(self, images: Iterable[np.ndarray]) -> np.ndarray:
        batches = torch.from_numpy(np.array([image[None] for image in images])).split(BATCH_SIZE)
        with self.lock:
            outputs = [self.run_batch(batch.to(self.device)).half().cpu() for batch in batches if len(batch)]
        return torch.cat(outputs).numpy() if outputs else np.zeros(0, np.float16)

    def measure_error(self) -> float:
        """Return the relative difference from ONNX Runtime's embedding of a random image."""
        _, *shape = self.session.get_inputs()[0].shape
        images = np.random.default_rng(0).integers(256, size=(1, *shape), dtype=np.uint8)
        expected = super().embed_images(images).astype(np.float32)
        return float(np.linalg.norm(self.embed_images(images) - expected) / np.linalg.norm(expected))


@cache
def load_batched_encoder(path: Path, device: str) -> Encoder:
    """Load the graph `path` on `device` or, if the interpreter does not reproduce it, in ONNX Runtime."""
    try:
        encoder = BatchedEncoder(path, device)
        relative_error = encoder.measure_error()
        if relative_error <= MAX_RELATIVE_ERROR:
            return encoder
        reason = f"its features differ by {relative_error:.0%}"
    except Exception as error:  # Another backbone can use an operator in any way that ONNX allows.
        reason = str(error).partition("\n")[0]
    logger.warning(f"The backbone runs on the CPU, and not on {device}: {reason}.")
    return load_cached_encoder(path, False)
