"""The Lightning modules of the leaf networks."""

from typing import Any

from common.config import FinetunedNetworkConfig
from common.data.splits import sample_balanced
from common.models.base import Network
from common.models.custom import create_custom_network
from common.models.prototypes import MAX_FIT_SAMPLES, Prototypes
from common.training.datamodule import DataModule
from common.training.module import Classifier
from papers.leaves.config import CNNConfig, EmbeddingPreprocessConfig, LeavesConfig, PrototypesConfig
from papers.leaves.data.embedding_store import Projection
from papers.leaves.data.views import INFERENCE_VIEWS
from papers.leaves.models.init import SubtractMeanColor
from papers.leaves.models.networks import LeafNetwork
from papers.leaves.models.projected import OOD_CONFIG, ProjectedPrototypes

MEAN_COLOR_SAMPLE_COUNT = 500


class LeavesModule(Classifier):
    paper_name = "leaves"
    config_type = LeavesConfig
    config: LeavesConfig

    @classmethod
    def select_class(cls, config: LeavesConfig) -> type["LeavesModule"]:
        if isinstance(config.network, FinetunedNetworkConfig):
            return FinetuneModule
        return PrototypeModule if isinstance(config.network, PrototypesConfig) else CNNModule

    def adapt(self, datamodule: DataModule) -> None:
        for layer in self.network.modules():
            if isinstance(layer, SubtractMeanColor):
                photos, _ = datamodule.subsample_split("train", MEAN_COLOR_SAMPLE_COUNT)
                layer.adapt(photos)


class CNNModule(LeavesModule):
    """The module of the paper's MyNet, and of its two baseline networks."""

    def configure_network(self) -> Network:
        assert isinstance(self.config.network, CNNConfig)
        return LeafNetwork(self.config.network, self.config.preprocess.size, len(self.outputs))


class PrototypeModule(LeavesModule):
    """A module that fits prototypes to frozen embeddings, then refines them by gradient descent."""

    network_class = Prototypes
    network: Prototypes

    @property
    def shrinkage(self) -> float:
        assert isinstance(self.config.network, PrototypesConfig)
        return self.config.network.shrinkage

    def configure_network(self) -> Network:
        from common.models.backbone import get_embedding_size  # timm takes seconds to import

        assert isinstance(self.config.preprocess, EmbeddingPreprocessConfig)
        embedding_size = get_embedding_size(
            self.config.preprocess.backbone, self.config.preprocess.image_size
        )
        return Prototypes(embedding_size, len(self.outputs), self.shrinkage, OOD_CONFIG)

    def adapt(self, datamodule: Any) -> None:
        """Fit the prototypes. `datamodule` is a `PrototypeDataModule`, which this layer may not import."""
        _, targets = datamodule.splits["train"]
        groups = datamodule.data.groups[datamodule.split.train]
        indices = sample_balanced(targets.numpy(), MAX_FIT_SAMPLES)
        self.network.fit(
            datamodule.get_view_embeddings(indices), targets[indices], groups[indices], len(INFERENCE_VIEWS)
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Rebuild the network if the checkpoint is of an update of the bundled model."""
        super().on_load_checkpoint(checkpoint)
        state_dict = checkpoint["state_dict"]
        if "network.basis" in state_dict:
            projection = Projection(
                *(state_dict[f"network.{name}"].cpu().numpy() for name in Projection._fields)
            )
            self.network = ProjectedPrototypes(projection, len(self.outputs), self.shrinkage, OOD_CONFIG)


class FinetuneModule(LeavesModule):
    def configure_network(self) -> Network:
        size = self.config.preprocess.size
        return create_custom_network(self.config.network.name, (3, size, size), len(self.outputs))
