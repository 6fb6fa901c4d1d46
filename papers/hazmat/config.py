"""The config sections of the hazmat paper."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from common.config import (
    ANY_CONTEXT,
    BY_FINETUNE,
    EXTERNAL_TAG,
    PAPER_TAG,
    Config,
    ConfigSection,
    FinetunedNetworkConfig,
    ImageAugmentConfig,
    ImageNetworkConfig,
    ScalableNetworkConfig,
    UsageContext,
)
from common.errors import UserError

BUNDLED_INIT = "starter"
IMAGENET_INIT = "imagenet"


class PreprocessConfig(ConfigSection):
    width: int = Field(ge=24, le=320, description="width of the network's input, in pixels")
    height: int = Field(ge=24, le=240, description="height of the network's input, in pixels")


class AugmentConfig(ImageAugmentConfig):
    mirror: bool = Field(description="mirror half of the training frames and negate their angles")
    shift: float = Field(ge=0, le=0.25, description="maximum horizontal shift, as a fraction of the width")
    correction: float = Field(0, ge=0, description="steering angle added per frame width of horizontal shift")
    color_jitter: float = Field(
        ge=0, le=1, description="standard deviation of the random mixing of color channels"
    )
    cutout: float = Field(ge=0, le=0.5, description="side of a random gray patch, as a fraction of the width")
    smoothing: float = Field(
        ge=0, description="standard deviation of the Gaussian smoothing of the targets, in frames"
    )


class SteeringNetworkConfig(ImageNetworkConfig):
    dropout: float = Field(
        0, ge=0, lt=1, description="probability of dropping a unit, or a weight in DropConnect"
    )


class PaperCNNConfig(ScalableNetworkConfig, SteeringNetworkConfig):
    name: Literal["paper"] = Field(
        description="architecture: paper, linear (Donkey Car's), compact or pretrained; "
        "with --recipe finetune, any timm model or module of your own"
    )
    regularizer: Literal["dropout", "dropconnect", "psdropout"] = Field(
        "psdropout", description="regularizer of the dense layer: dropout, dropconnect or psdropout"
    )
    threshold: float = Field(
        0.01, ge=0, le=1, description="PSdropout's p0: the minimum update frequency of an unmasked unit"
    )
    counting_epochs: int = Field(10, gt=0, description="epochs in each dropout phase of PSdropout")
    masked_epochs: int = Field(10, gt=0, description="epochs in each masked phase of PSdropout")
    poisson: bool = Field(
        True, description="in masked phases, multiply by a sample from Poisson(mask) instead of the mask"
    )
    loss_reduction: Literal["mean", "sum"] = Field(
        "mean", description="reduction of a frame's two squared errors to its loss: mean or sum"
    )


class LinearConfig(SteeringNetworkConfig):
    name: Literal["linear"]


class CroppingNetworkConfig(ScalableNetworkConfig, SteeringNetworkConfig):
    """The base of the networks that crop the top of the frame: `compact` and `pretrained`."""

    crop_top: float = Field(
        0, ge=0, le=0.5, description="fraction of the frame's height that is cropped from the top"
    )


class CompactConfig(CroppingNetworkConfig):
    name: Literal["compact"]


class PretrainedConfig(CroppingNetworkConfig):
    name: Literal["pretrained"]
    start: str = Field(
        IMAGENET_INIT,
        description="initial weights: starter (the bundled model), imagenet, or a file like starter.pt",
    )


PaperNetworkConfig = Annotated[
    PaperCNNConfig | LinearConfig | CompactConfig | PretrainedConfig, Field(discriminator="name"), PAPER_TAG
]
NetworkConfig = Annotated[PaperNetworkConfig | Annotated[FinetunedNetworkConfig, EXTERNAL_TAG], BY_FINETUNE]


class HazmatConfig(Config):
    preprocess: PreprocessConfig
    augment: AugmentConfig
    network: NetworkConfig

    def get_paper_cnn(self) -> PaperCNNConfig:
        """Return `network`, for an experiment that is defined only for the paper's own network."""
        if not isinstance(self.network, PaperCNNConfig):
            raise UserError(
                f"this study compares regularizers, and requires network.name paper, not {self.network.name}"
            )
        return self.network

    def find_unused_keys(self, context: UsageContext = ANY_CONTEXT) -> dict[str, str]:
        unused_keys = super().find_unused_keys(context)
        if not self.augment.shift:
            unused_keys["augment.correction"] = "augment.shift"
        if isinstance(self.network, PaperCNNConfig) and self.network.regularizer != "psdropout":
            psdropout_keys = (
                "network.threshold",
                "network.counting_epochs",
                "network.masked_epochs",
                "network.poisson",
            )
            unused_keys |= dict.fromkeys(psdropout_keys, "network.regularizer psdropout")
        if not (isinstance(self.network, PretrainedConfig) or self.is_pretrained):
            unused_keys["weights"] = "network.name pretrained, or network.pretrained"
        return unused_keys

    @model_validator(mode="after")
    def validate_network_requirements(self) -> Self:
        if self.trainer.fast:
            raise ValueError("trainer.fast must be false: these networks update counters during training")
        if isinstance(self.network, PaperCNNConfig) and not self.trainer.epoch_steps:
            raise ValueError(
                "network.name paper requires trainer.epoch_steps > 0, which sets the phase lengths"
            )
        if isinstance(self.network, LinearConfig) and min(self.preprocess.width, self.preprocess.height) < 61:
            raise ValueError(
                "network.name linear requires preprocess.width and preprocess.height of at least 61"
            )
        return self
