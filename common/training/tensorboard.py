"""The images, graphs and summaries that a run logs to TensorBoard, beside Lightning's scalars."""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from common.config import Config, flatten_dict
from common.data.dataset import Dataset
from common.reporting.evaluation import EvaluationReport
from common.reporting.plots import render_confusion_matrix, render_image_grid
from common.training.datamodule import DataModule
from common.training.history import History
from common.training.module import Module
from common.training.tensors import as_tensor
from common.utils.logging import escape_control_characters

INPUT_IMAGE_COUNT = 32
STAGE_SAMPLE_COUNT = 6
MAX_PROJECTOR_SAMPLES = 1000
MAX_PR_CURVES = 30
MAX_HISTOGRAMS_PER_LAYER = 10
MAX_HISTOGRAM_LAYERS = 24
MAX_HISTOGRAM_VALUES = 10_000


class TensorBoardWriter:
    """A writer of one TensorBoard log directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.logger = TensorBoardLogger(directory, name="", version="", default_hp_metric=False, flush_secs=2)

    @property
    def summary_writer(self) -> Any:
        return self.logger.experiment

    def log_history(self, history: History, steps_per_epoch: int) -> None:
        """Log the `history` of a fit that had no logger."""
        for name in history.keys() - {"epoch"}:
            for epoch, value in zip(history["epoch"], history[name], strict=True):
                self.summary_writer.add_scalar(name, value, round(epoch * steps_per_epoch) - 1)

    def log_inputs(self, datamodule: DataModule) -> None:
        """Log a random batch of augmented training inputs, scaled to [0, 1]."""
        inputs, targets = datamodule.sample_batch(INPUT_IMAGE_COUNT)
        if datamodule.transforms:
            inputs = datamodule.transforms(inputs, datamodule.config.seed)
        inputs, _ = datamodule.augmented((inputs, targets))
        images = datamodule.to_images(inputs)
        images = (images - images.min()) / (images.max() - images.min()).clamp(min=1e-12)
        self.summary_writer.add_images("inputs", images)

    def log_preprocessing_stages(self, data: Dataset, config: Config) -> None:
        """Log a few samples at each stage of the paper's preprocessing."""
        preprocess_config = data.paper.resolve_auto_values(config.preprocess, data.samples)
        indices = np.linspace(1, len(data.samples) - 1, STAGE_SAMPLE_COUNT).astype(int).tolist()
        stage_images = [data.paper.render_stages(data.samples, index, preprocess_config) for index in indices]
        titles = [data.samples.targets[index] if not data.paper.quantities else "" for index in indices]
        for stage_number, stage_name in enumerate(stage_images[0], 1):
            grid = render_image_grid([images[stage_name] for images in stage_images], titles, column_count=3)
            self.summary_writer.add_image(
                f"preprocessing/{stage_number} {stage_name}", grid, dataformats="HWC"
            )

    def log_graph(self, model_path: Path) -> None:
        """Log the ONNX graph in `model_path`. Every network has one, but not every network can be traced."""
        producer_names = {"inputs": "inputs"}
        nodes = [NodeDef(name="inputs", op="Input")]
        for node in onnx.load(model_path).graph.node:
            input_node_names = [producer_names[value] for value in node.input if value in producer_names]
            if input_node_names:  # Other nodes depend only on weights.
                producer_names |= dict.fromkeys(node.output, node.name)
                nodes.append(NodeDef(name=node.name, op=node.op_type, input=input_node_names))
        self.summary_writer.file_writer.add_onnx_graph(GraphDef(node=nodes))

    def log_features(self, module: Module, data: Dataset) -> None:
        """Log the network's features of evenly spaced samples, for the embedding projector."""
        subsample = slice(None, None, math.ceil(len(data.samples) / MAX_PROJECTOR_SAMPLES))
        inputs = as_tensor(data.preprocess(module.config.preprocess).values[subsample])
        pairs = zip(data.samples.targets[subsample], data.samples.ids[subsample], strict=True)
        metadata = [
            [escape_control_characters(str(target)), escape_control_characters(sample_id)]
            for target, sample_id in pairs
        ]
        # An interrupted run may have left the projector's files.
        shutil.rmtree(self.directory / "00000", ignore_errors=True)
        features = module.run_inference(inputs, module.network.features)
        self.summary_writer.add_embedding(
            features, metadata, tag="features", metadata_header=["target", "id"]
        )

    def log_confusion_matrix(self, counts: np.ndarray, classes: list[str]) -> None:
        self.summary_writer.add_image(
            "confusion/test", render_confusion_matrix(counts, classes), dataformats="HWC"
        )

    def log_evaluation(self, report: EvaluationReport) -> None:
        """Log the worst predictions and, for a classifier, the confusion matrix and the PR curves."""
        model = report.model
        predictions = report.predictions
        if worst_indices := report.worst_indices:
            images = [
                model.paper.picture(predictions.samples.raw[index], model.preprocess_config)
                for index in worst_indices
            ]
            titles = [
                f"true: {report.target_texts[index]}\nprediction: {report.format_prediction(index)}"
                for index in worst_indices
            ]
            self.summary_writer.add_image(
                "worst mistakes/test", render_image_grid(images, titles, column_count=3), dataformats="HWC"
            )
        if not report.is_regression:
            self.log_confusion_matrix(report.confusion_matrix, model.card.outputs)
            for target in np.unique(report.targets)[:MAX_PR_CURVES]:
                tag = f"precision and recall/{escape_control_characters(model.card.outputs[target])}"
                self.summary_writer.add_pr_curve(
                    tag, report.targets == target, predictions.outputs[:, target]
                )

    def finalize(self, config: Config, metadata: dict[str, str], metrics: dict[str, float]) -> None:
        """Log the hyperparameters and the final `metrics`, and close the event file.

        No hyperparameter schema is written, because TensorBoard would apply one run's schema to the runs of
        all papers.
        """
        hyperparameters = {
            key: str(value) if isinstance(value, list) else value
            for key, value in flatten_dict(config.to_effective_dict()).items()
        }
        self.summary_writer.file_writer.add_summary(
            hparams_pb(hyperparameters | metadata, trial_id=str(self.directory))
        )
        for name, value in metrics.items():
            self.summary_writer.add_scalar(f"final/{name}", value)
        self.logger.finalize("success")


class WeightHistograms:
    """A step hook that logs weight histograms, at up to `MAX_HISTOGRAMS_PER_LAYER` validations."""

    def __init__(self, module: Module, datamodule: DataModule, logger: TensorBoardLogger) -> None:
        self.network = module.network
        self.schedule = datamodule.schedule
        self.logger = logger
        self.logged_count = 0

    def __call__(self, step_count: int) -> None:
        due_count = MAX_HISTOGRAMS_PER_LAYER * step_count // self.schedule.total_steps
        if due_count == self.logged_count or not self.schedule.is_validation_step(step_count):
            return
        self.logged_count = due_count
        layers = [(name, weights) for name, weights in self.network.named_parameters() if weights.ndim > 1]
        for name, weights in layers[:: max(1, math.ceil(len(layers) / MAX_HISTOGRAM_LAYERS))]:
            subsample = weights.detach().flatten()[:: math.ceil(weights.numel() / MAX_HISTOGRAM_VALUES)]
            if torch.isfinite(subsample).all():
                self.logger.experiment.add_histogram(f"weights/{name}", subsample, step_count - 1, bins=40)
