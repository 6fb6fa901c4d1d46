"""The LightningModules of the DGA networks."""

import numpy as np

from common.models.base import Network
from common.models.custom import create_custom_network
from common.training.module import Classifier
from papers.dga.config import CNNConfig, DenseConfig, DGAConfig
from papers.dga.data.preprocess import compute_network_inputs
from papers.dga.models.networks import CNN, Dense


class DGAModule(Classifier):
    """The base class of the DGA classifiers. `config.network` selects the subclass."""

    paper_name = "dga"
    config_type = DGAConfig
    config: DGAConfig

    @classmethod
    def select_class(cls, config: DGAConfig) -> type["DGAModule"]:
        return MODULE_CLASSES.get(type(config.network), CustomNetworkModule)

    @property
    def feature_count(self) -> int:
        return compute_network_inputs(np.ones((1, 5)), self.config.preprocess).shape[1]


class CNNModule(DGAModule):
    """The classifier that uses the paper's 1-D CNN."""

    def configure_network(self) -> Network:
        assert isinstance(self.config.network, CNNConfig)
        return CNN(self.config.network, len(self.outputs))


class DenseModule(DGAModule):
    """The classifier that uses a fully connected network."""

    def configure_network(self) -> Network:
        assert isinstance(self.config.network, DenseConfig)
        return Dense(self.config.network, self.feature_count, len(self.outputs))


class CustomNetworkModule(DGAModule):
    """The classifier that uses a user's `nn.Module`."""

    def configure_network(self) -> Network:
        return create_custom_network(self.config.network.name, (self.feature_count,), len(self.outputs))


MODULE_CLASSES: dict[type, type[DGAModule]] = {CNNConfig: CNNModule, DenseConfig: DenseModule}
