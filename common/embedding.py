"""The base of a paper whose recipe `best` embeds images with a pretrained backbone."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from pydantic import Field

from common.config import ConfigVariant
from common.data.cache import compute_digest, get_cached_directory, get_file_digest
from common.data.code_digest import compute_code_digest
from common.data.samples import Samples
from common.errors import UserError
from common.models.pinned import PINNED_WEIGHTS
from common.paper import WEIGHTS_OPTION, ConfigT, Paper, RawT

if TYPE_CHECKING:
    from common.inference.encoder import Encoder

# This module is referenced by name, because it imports torch.
BACKBONE_MODULE = "common.models.backbone"
# The value of `preprocess.encoder` in a bundled model, which would be too large with an embedded encoder.
PUBLISHED_ENCODER = "published"


class EmbeddableInputConfig(ConfigVariant):
    """The base of a `preprocess` section in which `output: embedding` selects `EmbeddingInputConfig`."""

    output: str

    @property
    def is_embedding(self) -> bool:
        return self.output == "embedding"


class BackboneInputConfig(EmbeddableInputConfig):
    """A `preprocess` section that prepares images for a timm backbone."""

    backbone: str = Field(
        "vit_small_patch14_dinov2.lvd142m", description="the timm model that extracts features"
    )

    @property
    @abstractmethod
    def image_size(self) -> tuple[int, int]:
        """Return the (width, height) of the backbone's input, in pixels."""


class EmbeddingInputConfig(BackboneInputConfig):
    """A `preprocess` section whose output is the embedding of a frozen backbone."""

    encoder: str = Field(
        "auto", description="leave at auto; a model file stores the digest of its encoder here"
    )


EmbeddableT = TypeVar("EmbeddableT", bound=EmbeddableInputConfig)


class EmbeddingPaper(Paper[ConfigT, EmbeddableT, RawT]):
    """A paper that can embed its images with an ONNX encoder, which the model file includes."""

    options: ClassVar = {"weights": WEIGHTS_OPTION}

    def fetch_weights(self, config: ConfigT) -> None:
        if isinstance(config.preprocess, EmbeddingInputConfig):
            self._get_encoder_path(config.preprocess)

    def resolve_auto_values(self, config: EmbeddableT, samples: Samples) -> EmbeddableT:
        if not isinstance(config, EmbeddingInputConfig) or self.embedded_asset:
            return config
        # The device keeps its features apart in the cache, because its rounding differs.
        digest = get_file_digest(self._get_encoder_path(config))[:20]
        return config.changed({"encoder": digest + self.encoder_device})

    def read_asset(self, config: EmbeddableInputConfig) -> bytes:
        if not isinstance(config, EmbeddingInputConfig):
            return b""
        return self._get_encoder_path(config).read_bytes()

    def load_encoder(self, config: EmbeddingInputConfig, is_single_image: bool = False) -> "Encoder":
        """Load the embedded encoder, or else the cached one. With `is_single_image` it uses all cores."""
        return load_encoder(
            self.embedded_asset or self._get_encoder_path(config), self.encoder_device, is_single_image
        )

    def _get_encoder_path(self, config: EmbeddingInputConfig) -> Path:
        """Return the cached ONNX encoder, which is exported once per backbone, size and weights file."""
        weights_path = self.option_values.get("weights", "")
        if weights_path and config.encoder == PUBLISHED_ENCODER:
            repository = f"timm/{config.backbone}"
            _, expected_digest = PINNED_WEIGHTS[repository]
            if get_file_digest(Path(weights_path)) != expected_digest:
                raise UserError(f"{weights_path} is not the published model.safetensors of {repository}")

        def export_encoder(directory: Path) -> None:
            try:
                from common.models.backbone import write_encoder
            except ImportError as error:
                raise UserError(
                    f"this model's backbone must be exported once, which needs {error.name}. Install "
                    "fieldnets in full, or copy the cache (PAPERS_CACHE) of a machine that has used the model"
                ) from None

            write_encoder(directory / "encoder.onnx", config.backbone, weights_path, config.image_size)

        code_digest = compute_code_digest(BACKBONE_MODULE)
        weights_digest = get_file_digest(Path(weights_path)) if weights_path else None
        cache_key = compute_digest(config.backbone, config.image_size, (code_digest, weights_digest))
        return get_cached_directory(f"encoders/{cache_key}", export_encoder) / "encoder.onnx"


def load_encoder(source: bytes | Path, device: str, is_single_image: bool = False) -> "Encoder":
    """Load the ONNX graph `source`. A file runs in torch if there is a `device`."""
    if device and isinstance(source, Path):
        from common.models.batched_encoder import load_batched_encoder

        return load_batched_encoder(source, device)
    from common.inference.encoder import load_cached_encoder

    return load_cached_encoder(source, is_single_image)
