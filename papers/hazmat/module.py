"""The Lightning modules of the steering networks."""

from torch import Tensor
from torchmetrics import MeanMetric, MetricCollection

from common.data.registry import OfflineError
from common.training.datamodule import DataModule
from common.training.module import Regressor
from common.utils.logging import logger
from papers.hazmat.config import IMAGENET_INIT, HazmatConfig, PaperCNNConfig, PretrainedConfig
from papers.hazmat.models.dropouts import compute_mask_statistics
from papers.hazmat.models.networks import SteeringNetwork, build_resnet_stages
from papers.hazmat.models.pretrained import PretrainedWeights

# A prediction is accurate if both commands are within this distance of the driver's.
COMMAND_TOLERANCE = 0.1
MAX_ADAPTATION_FRAMES = 2000


class CommandAccuracy(MeanMetric):
    """The fraction of frames whose angle and throttle are both within `COMMAND_TOLERANCE` of the targets."""

    def update(self, outputs: Tensor, targets: Tensor) -> None:  # type: ignore[override]
        super().update(((outputs - targets).abs() <= COMMAND_TOLERANCE).all(1).float())


class HazmatModule(Regressor):
    paper_name = "hazmat"
    config_type = HazmatConfig
    bf16_at_any_size = True
    config: HazmatConfig
    network: SteeringNetwork

    @classmethod
    def select_class(cls, config: HazmatConfig) -> type["HazmatModule"]:
        return PretrainedModule if isinstance(config.network, PretrainedConfig) else HazmatModule

    def configure_network(self) -> SteeringNetwork:
        return SteeringNetwork(self.config)

    def adapt(self, datamodule: DataModule) -> None:
        self.adapt_warm_started(datamodule)

    def adapt_warm_started(self, datamodule: DataModule) -> None:
        """Fit the command limits and the line contrast threshold to the new drive."""
        sampled_frames, _ = datamodule.subsample_split("train", MAX_ADAPTATION_FRAMES)
        _, targets = datamodule.splits["train"]
        self.network.adapt(sampled_frames, targets)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return each frame's mean squared error or, under `network.loss_reduction` sum, the paper's sum."""
        network_config = self.config.network
        if isinstance(network_config, PaperCNNConfig) and network_config.loss_reduction == "sum":
            return (outputs - targets).square().sum(-1)
        return super().loss(outputs, targets)

    def configure_metrics(self) -> MetricCollection:
        metrics = super().configure_metrics()
        metrics.add_metrics({"accuracy": CommandAccuracy()})
        return metrics

    def get_network_statistics(self) -> dict[str, Tensor]:
        return compute_mask_statistics(self.network)


class PretrainedModule(HazmatModule):
    """A module that is initialized from pretrained steering weights, or from ImageNet weights."""

    def adapt(self, datamodule: DataModule) -> None:
        assert isinstance(self.config.network, PretrainedConfig)
        self._load_initial_weights(datamodule, self.config.network.start)
        super().adapt(datamodule)

    def _load_initial_weights(self, datamodule: DataModule, start: str) -> None:
        """Load the weights named by `start`, unless they were trained on the test frames.

        A `--weights` file is an ImageNet ResNet-18, and takes precedence.
        """
        data = datamodule.data
        weights_file = data.paper.option_values.get("weights", "")
        if start == IMAGENET_INIT or weights_file:
            self.network.load_resnet_stages(build_resnet_stages(weights_file))
            return
        pretrained = PretrainedWeights.from_name(start)
        if not pretrained.has_trained_on(data.digests[i] for i in datamodule.split.test):
            pretrained.initialize_network(self.network)
            return
        reason = "The pretrained weights were trained on this drive, which would bias the test error."
        try:
            self.network.load_resnet_stages(build_resnet_stages(""))
            logger.warning(f"{reason} Initializing from ImageNet weights.")
        except OfflineError:
            logger.warning(f"{reason} ImageNet weights are unavailable, so the initialization is random.")
