"""The config sections that are specific to the DGA paper."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from common.config import (
    ANY_CONTEXT,
    BY_MODULE_NAME,
    EXTERNAL_TAG,
    PAPER_TAG,
    Config,
    ConfigSection,
    ConfigVariant,
    CustomNetworkConfig,
    UsageContext,
)


class PreprocessConfig(ConfigSection):
    """The choice of network inputs."""

    features: Literal["shares", "percent", "rich"] = Field(
        description="network inputs: shares (each fault gas as a fraction of their sum), percent (the same, "
        "times 100), or rich (also log concentrations, log ratios and classical diagnoses)"
    )


class AugmentConfig(ConfigSection):
    """Offline augmentation, with soft labels from a teacher ensemble."""

    samples: int = Field(
        ge=0,
        description="number of augmented samples that a teacher ensemble labels; 0 disables augmentation",
    )
    noise: float = Field(
        0, ge=0, description="maximum standard deviation of each gas's independent noise, on the log scale"
    )
    dilution: float = Field(
        0, ge=0, description="maximum standard deviation of the log factor that scales all gases of a sample"
    )
    trace_fraction: float = Field(
        0,
        ge=0,
        description="extra normal samples at trace levels, as a fraction of the training set's size",
    )


class HiddenLayersConfig(ConfigVariant):
    """The fields that the CNN and the dense network share."""

    name: str
    layers: int = Field(
        1, ge=1, le=2, description="number of convolutions in a cnn, or of hidden layers in a dense network"
    )
    hidden: int = Field(64, gt=0, description="number of units in each hidden dense layer")
    dropout: float = Field(0, ge=0, lt=1, description="dropout probability after the last hidden layer")


class CNNConfig(HiddenLayersConfig):
    """The paper's 1-D CNN."""

    name: Literal["cnn"] = Field(
        description="architecture: cnn, dense (the paper's BPNN baseline), or a custom my_module:MyNet"
    )
    kernels: int = Field(17, gt=0, description="number of kernels in each convolution")
    padded_kernels: int = Field(
        0,
        ge=0,
        description="zero-pad the first convolution to this many kernels, so that a sweep over "
        "network.kernels trains as one stacked ensemble",
    )
    kernel_size: int = Field(4, ge=2, le=4, description="kernel size of the first convolution")
    pooling: Literal["max", "average"] = Field(
        "max", description="pooling after the first convolution: max or average"
    )
    round_up: bool = Field(True, description="whether pooling keeps an incomplete last window (ceil mode)")


class DenseConfig(HiddenLayersConfig):
    """A fully connected network."""

    name: Literal["dense"]


PaperNetwork = Annotated[CNNConfig | DenseConfig, Field(discriminator="name"), PAPER_TAG]
NetworkConfig = Annotated[PaperNetwork | Annotated[CustomNetworkConfig, EXTERNAL_TAG], BY_MODULE_NAME]


class DGAConfig(Config):
    """The complete config of a DGA run."""

    preprocess: PreprocessConfig
    augment: AugmentConfig
    network: NetworkConfig

    def find_unused_keys(self, context: UsageContext = ANY_CONTEXT) -> dict[str, str]:
        unused_keys = super().find_unused_keys(context)
        if not self.augment.samples:
            unused_keys |= dict.fromkeys(
                ("augment.noise", "augment.dilution", "augment.trace_fraction"), "augment.samples"
            )
        return unused_keys

    @model_validator(mode="after")
    def check_cnn_input(self) -> Self:
        """Reject input features and kernel sizes that the CNN does not support."""
        network = self.network
        if not isinstance(network, CNNConfig):
            return self
        if self.preprocess.features == "rich":
            raise ValueError("network.name cnn requires preprocess.features shares or percent, not rich")
        if network.layers == 2 and 6 - network.kernel_size + network.round_up < 4:
            raise ValueError("network.layers 2 requires network.kernel_size 2, or 3 with network.round_up")
        return self
