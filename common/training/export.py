"""The export of `model.onnx`, which holds the network, its calibration and all else that prediction needs."""

import base64
import copy
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import onnx
from torch import Tensor, nn

from common.inference.model import ASSET_KEY, MODEL_CARD_KEY, ModelCard
from common.models.base import SelfJudging
from common.models.calibration import MahalanobisDetector, fit_temperature
from common.training.datamodule import DataModule
from common.training.device import use_inference_device
from common.training.module import Module
from common.utils.io import atomic_write

MAX_OOD_FIT_SAMPLES = 10_000


class CalibratedNetwork(nn.Module):
    """A network that returns its outputs, an out-of-distribution (OOD) score and its features."""

    def __init__(self, module: Module, datamodule: DataModule) -> None:
        super().__init__()
        module.network = self.network = module.network.for_export()
        if isinstance(self.network, SelfJudging):
            return
        inputs, targets = datamodule.sample_batch(MAX_OOD_FIT_SAMPLES)
        class_indices = module.get_class_indices(targets).numpy()
        validation_inputs = None
        if len(datamodule.split.validation):
            validation_inputs, _ = datamodule.subsample_split("validation", MAX_OOD_FIT_SAMPLES)

        def fit_detector(extract_features: Callable[[Tensor], Tensor]) -> MahalanobisDetector:
            train_features = module.run_inference(inputs, extract_features).numpy()
            validation_features = None
            if validation_inputs is not None:
                validation_features = module.run_inference(validation_inputs, extract_features).numpy()
            return MahalanobisDetector(train_features, class_indices, validation_features)

        with use_inference_device(module):
            self.feature_detector = fit_detector(self.network.features)
            self.raw_feature_detector = fit_detector(self.network.compute_raw_features)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.network.features(inputs)
        if isinstance(self.network, SelfJudging):
            ood_scores = self.network.compute_ood_score(inputs, features)
        else:
            feature_scores = self.feature_detector(features)
            raw_feature_scores = self.raw_feature_detector(self.network.compute_raw_features(inputs))
            ood_scores = self.network.combine_ood_scores(inputs, feature_scores, raw_feature_scores)
        return self.network.compute_outputs(inputs, features), ood_scores, features


def calibrate_module(module: Module, datamodule: DataModule) -> tuple[CalibratedNetwork, ModelCard]:
    """Calibrate a copy of `module`: return it with OOD detectors, and a model card with the temperature."""
    module = copy.deepcopy(module).cpu().eval()  # The caller's module keeps its device and mode.
    temperature = None
    if isinstance(module.network, SelfJudging):
        temperature = module.network.get_temperature()
    elif "validation" in datamodule.splits and not datamodule.data.paper.quantities:
        inputs, targets = datamodule.splits["validation"]
        with use_inference_device(module):
            temperature = fit_temperature(module.run_inference(inputs).numpy(), targets.numpy())
    card = datamodule.create_model_card(module.config, temperature)
    return CalibratedNetwork(module, datamodule).eval(), card


def export(module: Module, datamodule: DataModule, path: Path | str) -> None:
    """Calibrate the trained `module` on the samples of `datamodule`, and write the model file to `path`."""
    calibrated_network, card = calibrate_module(module, datamodule)
    paper = datamodule.data.paper
    asset_bytes = paper.embedded_asset or paper.read_asset(module.config.preprocess)
    write_model(module.create_graph(calibrated_network, datamodule), card, asset_bytes, path)


def write_model(graph: onnx.ModelProto, card: ModelCard, asset_bytes: bytes, path: Path | str) -> None:
    """Write `graph` to `path`, with `card` and `asset_bytes` in its metadata."""
    card_fields = {key: value for key, value in asdict(card).items() if value != {} or key != "facts"}
    graph.metadata_props.add(key=MODEL_CARD_KEY, value=json.dumps(card_fields))
    if asset_bytes:
        graph.metadata_props.add(key=ASSET_KEY, value=base64.b64encode(asset_bytes).decode())
    with atomic_write(Path(path)) as temp_path:
        temp_path.write_bytes(graph.SerializeToString())
