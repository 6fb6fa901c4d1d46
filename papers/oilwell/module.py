"""The LightningModules of the card networks."""

from torch import Tensor
from torch.nn import functional

from common.config import FinetunedNetworkConfig
from common.models.base import Network
from common.models.custom import create_custom_network
from common.training.datamodule import Batch, DataModule
from common.training.module import Classifier
from common.training.tensors import load_into_memory
from papers.oilwell.config import (
    BaselineConfig,
    CurvesConfig,
    FeaturesPreprocessConfig,
    FernsConfig,
    GoogLeNetConfig,
    ImagePreprocessConfig,
    OilWellConfig,
)
from papers.oilwell.data.preprocess import preprocess_cards
from papers.oilwell.data.teacher import TEACHERS
from papers.oilwell.models.curve_network import CurveNetwork
from papers.oilwell.models.ferns import Ferns
from papers.oilwell.models.googlenet import GoogLeNet
from papers.oilwell.models.input_layers import MeanImageNormalization
from papers.oilwell.models.rescaling import reparametrize_channels, rescale_channels
from papers.oilwell.models.teacher_ferns import TeacherFerns

AUXILIARY_LOSS_WEIGHT = 0.3
MAX_ADAPTATION_IMAGE_COUNT = 1000


class OilWellModule(Classifier):
    """The base class of this paper's modules, which selects the subclass for a config."""

    paper_name = "oilwell"
    config_type = OilWellConfig
    config: OilWellConfig

    @classmethod
    def select_class(cls, config: OilWellConfig) -> type["OilWellModule"]:
        if isinstance(config.network, FinetunedNetworkConfig):
            return FinetuneModule
        return MODULE_CLASSES.get(type(config.network), BaselineModule)

    @property
    def image_size(self) -> int:
        assert isinstance(self.config.preprocess, ImagePreprocessConfig)
        return self.config.preprocess.size

    def adapt(self, datamodule: DataModule) -> None:
        super().adapt(datamodule)
        for layer in self.network.children():
            if isinstance(layer, MeanImageNormalization):
                layer.fit_statistics(_get_adaptation_inputs(datamodule))


class GoogLeNetModule(OilWellModule):
    """The module of the plain and the improved GoogLeNet."""

    network_class = GoogLeNet
    network: GoogLeNet

    def configure_network(self) -> Network:
        assert isinstance(self.config.network, GoogLeNetConfig)
        return GoogLeNet(self.config.network, self.image_size, len(self.outputs))

    def adapt(self, datamodule: DataModule) -> None:
        super().adapt(datamodule)
        assert isinstance(self.config.network, GoogLeNetConfig)
        if self.config.network.normalisation == "reparametrized":
            reparametrize_channels(self.network, _get_adaptation_inputs(datamodule))
        elif self.config.network.normalisation == "rescaled":
            rescale_channels(self.network, _get_adaptation_inputs(datamodule))

    def compute_batch_loss(self, batch: Batch) -> Tensor:
        if not self.network.auxiliary:
            return super().compute_batch_loss(batch)
        inputs, targets = batch
        main_loss, *auxiliary_losses = (
            self.loss(logits.float(), targets).mean()
            for logits in self.network.forward_with_auxiliary(inputs)
        )
        return main_loss + AUXILIARY_LOSS_WEIGHT * sum(auxiliary_losses)


class BaselineModule(OilWellModule):
    """The module of the CNNs that the paper compares its GoogLeNet with."""

    def configure_network(self) -> Network:
        # timm and torchvision take seconds to import.
        from papers.oilwell.models.baselines import BaselineNetwork

        assert isinstance(self.config.network, BaselineConfig)
        return BaselineNetwork(self.config.network, self.image_size, len(self.outputs))


class CurveModule(OilWellModule):
    """The module of the bundled model's network."""

    def configure_network(self) -> Network:
        return CurveNetwork(len(self.outputs))


class FernsModule(OilWellModule):
    """The module of the recipe `best`."""

    network_class = Ferns
    network: Ferns

    def configure_network(self) -> Network:
        assert isinstance(self.config.network, FernsConfig)
        preprocess_config = self.config.preprocess
        feature_count = preprocess_cards([], preprocess_config).values.shape[1]
        if isinstance(preprocess_config, FeaturesPreprocessConfig) and preprocess_config.taught:
            teacher = TEACHERS[preprocess_config.teacher_version]
            return TeacherFerns(self.config.network, feature_count, self.outputs, teacher.conditions)
        return Ferns(self.config.network, feature_count, len(self.outputs))

    def adapt(self, datamodule: DataModule) -> None:
        super().adapt(datamodule)
        groups = datamodule.data.groups[datamodule.split.train]
        inputs, targets = datamodule.splits["train"]
        self.network.init_splits(load_into_memory(inputs), targets, groups, self.config.seed)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Compute a kernel machine's squared error, which wrong labels affect less than cross-entropy."""
        centered_targets = functional.one_hot(targets, len(self.outputs)) - 1 / len(self.outputs)
        return (outputs - centered_targets).square().sum(1) / 2


class FinetuneModule(OilWellModule):
    """The module of a timm model or a custom network."""

    def configure_network(self) -> Network:
        size = self.image_size
        return create_custom_network(self.config.network.name, (1, size, size), len(self.outputs))


MODULE_CLASSES: dict[type, type[OilWellModule]] = {
    GoogLeNetConfig: GoogLeNetModule,
    CurvesConfig: CurveModule,
    FernsConfig: FernsModule,
}


def _get_adaptation_inputs(datamodule: DataModule) -> Tensor:
    inputs, _ = datamodule.subsample_split("train", MAX_ADAPTATION_IMAGE_COUNT)
    return load_into_memory(inputs)
