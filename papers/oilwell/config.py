"""The config sections that are specific to this paper."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from common.config import (
    ANY_CONTEXT,
    BY_FINETUNE,
    EXTERNAL_TAG,
    PAPER_TAG,
    Config,
    ConfigVariant,
    FinetunedNetworkConfig,
    ImageAugmentConfig,
    ImageNetworkConfig,
    ScalableNetworkConfig,
    UsageContext,
)

Activation = Literal["relu", "elu", "leaky_relu", "softplus", "tanh", "sigmoid"]
Normalization = Literal["none", "batch", "reparametrized", "rescaled", "channel", "response"]
BaselineName = Literal[
    "lenet", "darknet19", "resnet18", "densenet201", "mobilenet", "squeezenet", "shufflenet", "vgg16"
]


class PreprocessConfig(ConfigVariant):
    """The preprocessing keys that all input representations share."""

    output: str
    card: Literal["auto", "surface", "pump", "both"] = Field(
        description="input card: surface or pump; auto is pump if most cards have well data; curves need both"
    )

    @property
    def uses_teacher(self) -> bool:
        return False

    @property
    def is_absolute(self) -> bool:
        """Return whether the input holds absolute load and stroke, so that a card needs units."""
        return False


class ImagePreprocessConfig(PreprocessConfig):
    """The paper's input: an image of the card."""

    output: Literal["picture"] = Field(description="network input: picture, features (for ferns) or curves")
    size: int = Field(224, ge=32, le=512, description="image height and width in pixels")


class FeaturesPreprocessConfig(PreprocessConfig):
    """The input of the ferns: a vector of features."""

    output: Literal["features"]
    scale: Literal["auto", "absolute", "none"] = Field(
        "none",
        description="whether features hold absolute load and stroke; auto is absolute where units are known",
    )
    taught: bool = Field(
        False, description="whether features include the bundled model's log-probability of each condition"
    )
    # The default is the version of stored runs that predate this key. The recipe sets the current one.
    teacher_version: int = Field(
        1,
        ge=1,
        le=2,
        description="version of the bundled model in the features: 1 has 12 conditions, and 2 has 15",
    )
    teacher: str = Field(
        "auto", description="content hash of that bundled model; set automatically in a model file"
    )

    @property
    def uses_teacher(self) -> bool:
        return self.taught

    @property
    def is_absolute(self) -> bool:
        return self.scale == "absolute"


class CurvesPreprocessConfig(PreprocessConfig):
    """The input of the bundled model: the resampled surface and pump cards."""

    output: Literal["curves"]


class AugmentConfig(ImageAugmentConfig):
    coarse: int = Field(ge=0, le=10, description="number of downsampled copies of each training card")


class CNNConfig(ScalableNetworkConfig, ImageNetworkConfig):
    """The keys that the paper's CNNs share."""

    centred: bool = Field(False, description="subtract the mean training image, and scale to network.spread")
    spread: float = Field(1, gt=0, description="standard deviation of the pixels after centering")


class GoogLeNetConfig(CNNConfig):
    """The plain or the improved GoogLeNet."""

    name: Literal["googlenet"] = Field(
        description=f"architecture: googlenet, ferns, curves, {', '.join(get_args(BaselineName))}; "
        "with --recipe finetune, any timm model or custom module"
    )
    auxiliary: bool = Field(False, description="train with the plain GoogLeNet's two auxiliary heads")
    stem_activation: Activation = Field(
        "relu", description="activation in the stem, before the Inception blocks"
    )
    activation: Activation = Field(
        "elu",
        description="activation after the stem: relu, elu, leaky_relu, softplus, tanh or sigmoid",
    )
    normalisation: Normalization = Field(
        "none",
        description="none, batch (batch norm), reparametrized (the paper's channel normalization), "
        "rescaled (the same, written into the weights, under which SGD diverges), "
        "channel (division by a running maximum) or response (local response normalization)",
    )
    dense: int = Field(1, ge=1, le=3, description="number of dense layers, including the output layer")
    dropout: float = Field(
        0,
        ge=0,
        lt=1,
        description="dropout probability after each hidden dense layer, or before the only dense layer",
    )


class BaselineConfig(CNNConfig):
    """One of the networks in the paper's table 7."""

    name: BaselineName


class FernsConfig(ImageNetworkConfig):
    """The random ferns of the recipe `best`."""

    name: Literal["ferns"]
    ferns: int = Field(4096, gt=0, le=65_536, description="number of ferns")
    depth: int = Field(6, gt=0, le=8, description="number of threshold tests in each fern")


class CurvesConfig(ImageNetworkConfig):
    """The 1D CNN of the bundled model."""

    name: Literal["curves"]


PaperNetwork = Annotated[
    GoogLeNetConfig | BaselineConfig | FernsConfig | CurvesConfig, Field(discriminator="name"), PAPER_TAG
]
NetworkConfig = Annotated[PaperNetwork | Annotated[FinetunedNetworkConfig, EXTERNAL_TAG], BY_FINETUNE]


class OilWellConfig(Config):
    preprocess: ImagePreprocessConfig | FeaturesPreprocessConfig | CurvesPreprocessConfig = Field(
        discriminator="output"
    )
    augment: AugmentConfig
    network: NetworkConfig

    def find_unused_keys(self, context: UsageContext = ANY_CONTEXT) -> dict[str, str]:
        unused = super().find_unused_keys(context)
        if isinstance(self.network, BaselineConfig) and self.network.name in ("lenet", "squeezenet"):
            unused["network.width"] = "a network other than lenet and squeezenet"
        if isinstance(self.network, CNNConfig) and not self.network.centred:
            unused["network.spread"] = "network.centred"
        if not self.preprocess.uses_teacher:
            unused |= dict.fromkeys(("preprocess.teacher_version", "preprocess.teacher"), "preprocess.taught")
        if context.command:
            unused["preprocess.teacher"] = "a model file"
        if not self.is_pretrained:
            unused["weights"] = "network.pretrained"
        return unused

    @model_validator(mode="after")
    def check_input_matches_network(self) -> Self:
        required_output = {FernsConfig: "features", CurvesConfig: "curves"}.get(type(self.network), "picture")
        if self.preprocess.output != required_output:
            raise ValueError(f"network.name {self.network.name} requires preprocess.output {required_output}")
        if (self.preprocess.card == "both") != (required_output == "curves"):
            raise ValueError("preprocess.card both and preprocess.output curves require each other")
        return self
