"""The pretrained weights that initialize the recipe `best`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from common.errors import UserError
from common.utils.io import atomic_write
from papers.hazmat.config import BUNDLED_INIT

BUNDLED_WEIGHTS_PATH = Path(__file__).parents[1] / "assets/starter.pt"
# The digest of every 20th training frame is stored. A block has at least 100 frames, so none is missed.
FRAME_DIGEST_STRIDE = 20
DIGEST_PREFIX_LENGTH = 12


@dataclass(frozen=True)
class PretrainedWeights:
    """A half-precision state dict with digests of its training data. The fields are its file's keys."""

    weights: dict[str, Tensor]
    frames: list[str]  # Digest prefixes of a subsample of the training frames.

    @classmethod
    def from_network(cls, network: nn.Module, digests: Sequence[str]) -> "PretrainedWeights":
        state = network.state_dict().items()
        weights = {name: values.half() if values.is_floating_point() else values for name, values in state}
        return cls(weights, [digest[:DIGEST_PREFIX_LENGTH] for digest in digests[::FRAME_DIGEST_STRIDE]])

    @classmethod
    def from_name(cls, name: str) -> "PretrainedWeights":
        """Load the bundled weights if `name` is `starter`, and otherwise the file `name`."""
        path = BUNDLED_WEIGHTS_PATH if name == BUNDLED_INIT else name
        try:
            return cls(**torch.load(path, weights_only=True))
        except Exception:  # A corrupt file can raise any type of exception.
            raise UserError(
                f"network.start must be starter, imagenet or a file like starter.pt, not {name}"
            ) from None

    def save(self, path: Path) -> None:
        with atomic_write(path) as temp_path, temp_path.open("wb") as file:
            torch.save(vars(self), file)

    def has_trained_on(self, digests: Iterable[str]) -> bool:
        """Return whether any of the frame `digests` is among the stored training digests."""
        return not set(self.frames).isdisjoint(digest[:DIGEST_PREFIX_LENGTH] for digest in digests)

    def initialize_network(self, network: nn.Module) -> None:
        """Copy into `network` the tensors whose shapes match.

        With another width or frame size the last layers have other shapes, and keep their initialization.
        """
        state_dict = network.state_dict()
        matching_weights = {
            name: values for name, values in self.weights.items() if values.shape == state_dict[name].shape
        }
        network.load_state_dict(state_dict | matching_weights)
