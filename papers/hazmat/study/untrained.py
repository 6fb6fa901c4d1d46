"""The pretrained weights of the recipe `best` as a model of their own."""

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.training.tensors import as_tensor
from papers.hazmat.config import PretrainedConfig
from papers.hazmat.models.pretrained import PretrainedWeights
from papers.hazmat.module import HazmatModule


def predict_without_training(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict the test split with the pretrained weights, without fine-tuning."""
    assert isinstance(config.network, PretrainedConfig)
    module = HazmatModule(config, data.outputs)
    outputs = np.zeros_like(data.targets)
    PretrainedWeights.from_name(config.network.start).initialize_network(module.network)
    outputs[split.test] = module.run_inference(
        as_tensor(data.preprocess(config.preprocess).values[split.test])
    )
    return outputs
