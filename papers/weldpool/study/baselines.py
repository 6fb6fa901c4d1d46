"""The nearest-neighbor baselines, and the scoring of BP at its best epoch."""

import cv2
import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.intervals import Estimate
from common.study.experiment import ProbeOutputs
from common.study.results import Result
from common.training.fit import fit_modules
from common.training.fit_options import FitOptions
from common.training.module import Module
from common.training.tensors import as_tensor

THUMBNAIL_SIZE = 8


def predict_nearest_thumbnail(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by the nearest 8x8 thumbnail, which shows what the coarse brightness layout reveals."""
    images = data.preprocess(config.preprocess).values[:, 0]
    size = THUMBNAIL_SIZE, THUMBNAIL_SIZE
    thumbnails = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA).ravel() for image in images])
    features = thumbnails / 255
    classifier = KNeighborsClassifier(1)
    return classifier.fit(features[split.train], data.targets[split.train]).predict_proba(features)


def predict_nearest_shape(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict by the nearest shape features, which shows what they reveal without BP's training."""
    features = data.preprocess(config.preprocess).values
    classifier = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    return classifier.fit(features[split.train], data.targets[split.train]).predict_proba(features)


def predict_at_best_epochs(module: Module, data: Dataset, split: Split) -> ProbeOutputs:
    """Return the outputs at the epoch with the highest accuracy, for the splits `train` and `test`.

    A trial stores only its final weights, so this repeats the training of `module` from the same seed.
    """
    config = module.config.changed({"trainer.check_every": 1})
    datamodule = data.paper.load_datamodule_type()(data, config, split)
    retrained_module = datamodule.create_module(config)
    inputs = as_tensor(data.preprocess(config.preprocess).values)
    best_accuracies = {"train": -1.0, "test": -1.0}
    best_outputs: ProbeOutputs = {}

    def update_best_outputs(step_count: int) -> None:
        # The fast path copies its weights to the module only at a validation.
        if not datamodule.schedule.is_validation_step(step_count):
            return
        outputs = retrained_module.run_inference(inputs).numpy()
        is_correct = outputs.argmax(1) == data.targets
        for split_name, best_accuracy in best_accuracies.items():
            accuracy = is_correct[getattr(split, split_name)].mean()
            if accuracy > best_accuracy:
                best_accuracies[split_name] = accuracy
                best_outputs[split_name] = outputs

    fit_modules([retrained_module], [datamodule], (), FitOptions(step_hooks=[update_best_outputs]))
    return best_outputs


def score_best_epoch(result: Result, split_name: str = "test") -> Estimate:
    """Estimate the accuracy on a split at its best epoch, from the probe `predict_at_best_epochs`."""
    return result.with_probe_outputs(split_name).score(split_name)
