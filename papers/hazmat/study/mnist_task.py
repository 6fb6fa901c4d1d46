"""MNIST as a task for the paper's network: its reader, and the network with ten outputs."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from common.data.samples import Inputs, Samples
from common.models.base import Network
from common.training.module import Classifier
from papers.hazmat.config import HazmatConfig, PreprocessConfig
from papers.hazmat.models.dropouts import compute_mask_statistics
from papers.hazmat.models.networks import CPU_OPS, build_paper_body
from papers.hazmat.paper import Hazmat

TRAIN_SAMPLE_COUNT = 6000
IMAGE_SHAPE = (1, 28, 28)


class MnistPaper(Hazmat):
    """A variant of the hazmat paper that reads MNIST and classifies it."""

    sample_noun = "digit"
    group_noun = "distinct image"
    quantities = ()
    module = "papers.hazmat.study.mnist_task:MnistModule"
    datamodule = "common.training.datamodule:DataModule"

    def read_dataset(self, name: str, directory: Path) -> Samples:
        def read_idx_file(prefix: str, header_bytes: int) -> np.ndarray:
            return np.frombuffer(
                gzip.decompress((directory / f"{prefix}-ubyte.gz").read_bytes()),
                np.uint8,
                offset=header_bytes,
            )

        split_samples = []
        for split_name, max_count in (("train", TRAIN_SAMPLE_COUNT), ("t10k", None)):
            images = read_idx_file(f"{split_name}-images-idx3", 16).reshape(-1, *IMAGE_SHAPE)[:max_count]
            labels = read_idx_file(f"{split_name}-labels-idx1", 8)[:max_count]
            ids = [f"{split_name} {i}" for i in range(len(images))]
            split_samples.append(Samples(ids, list(images), list(map(str, labels)), ids))
        return Samples.concatenate(split_samples)

    def preprocess(self, samples: Samples, config: PreprocessConfig) -> Inputs:
        return Inputs(np.array(samples.raw), {})


class MnistNetwork(Network):
    cpu_ops = CPU_OPS["paper"]

    def __init__(self, config: HazmatConfig) -> None:
        super().__init__()
        self.body = build_paper_body(config, IMAGE_SHAPE)
        self.head = nn.Linear(config.get_paper_cnn().scale_channels(512), 10)
        self.to(memory_format=torch.channels_last)

    def features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)


class MnistModule(Classifier):
    config: HazmatConfig
    config_type = HazmatConfig
    bf16_at_any_size = True

    def configure_network(self) -> Network:
        return MnistNetwork(self.config)

    def get_network_statistics(self) -> dict[str, Tensor]:
        return compute_mask_statistics(self.network)
