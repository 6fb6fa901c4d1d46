"""The recipe `anomaly`: a memory bank of patch features from good welds, fitted without gradients."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from common.config import Config
from common.data.dataset import Dataset
from common.data.samples import normalize_label
from common.data.splits import Split
from common.errors import UserError
from common.inference.model import ModelCard
from common.models.onnx_graph import to_onnx
from common.training.datamodule import Batch, DataModule
from common.training.module import GradientFreeModule
from common.utils.text import format_count, format_list
from papers.weldpool.config import PatchesConfig
from papers.weldpool.data.labels import NORMAL_CLASS_NAMES
from papers.weldpool.datamodule import WeldPoolDataModule
from papers.weldpool.models.detector import OUTPUT_NAMES, Detector, DetectorGraph
from papers.weldpool.module import WeldPoolModule
from papers.weldpool.patch_features import PatchFeatureSet, get_encoder_path, subsample_frames
from papers.weldpool.prediction.anomaly import ANOMALY

# Further frames add little, because consecutive frames are similar.
MAX_TRAINING_FRAME_COUNT = 1000
MAX_TEST_FRAME_COUNT = 3000
MIN_FRAME_COUNT = 15
MIN_RUN_COUNT = 10
MIN_CONFIDENCE = 0.7


class AnomalyDataModule(WeldPoolDataModule):
    """A DataModule that trains on good frames only, and tests on other good runs and every defect."""

    refit_note = "The test scores a first model. The model file is also fitted on the test's good runs."

    @classmethod
    def select_samples(cls, data: Dataset, config: Config) -> Dataset:
        """Keep every frame: only the subsamples that are fitted or tested get preprocessed."""
        return data

    @cached_property
    def outputs(self) -> list[str]:
        assert isinstance(self.config.network, PatchesConfig)
        return [find_normal_class(self.data, self.config.network.normal), ANOMALY]

    @cached_property
    def normal_indices(self) -> np.ndarray:
        normal_class, _ = self.outputs
        return np.flatnonzero(np.array(self.data.samples.targets) == normal_class)

    @cached_property
    def normal_data(self) -> Dataset:
        data = self.data.extract_samples(self.normal_indices.tolist())
        _check_frame_count(data)
        get_encoder_path(data.paper, self.config.preprocess)  # It raises if the backbone is unavailable.
        return data.segment_single_groups()

    @cached_property
    def patch_features(self) -> PatchFeatureSet:
        """The patch features of a subsample of the good frames, which every fit of a run shares."""
        data = subsample_frames(self.normal_data, MAX_TRAINING_FRAME_COUNT)
        data = data.drop_unreadable(self.config.preprocess)
        _check_frame_count(data)
        run_count = len(set(data.groups))
        if run_count < MIN_RUN_COUNT:
            data = data.with_note(
                f"The limit is estimated from {format_count(run_count, 'run')}, so a new good weld may "
                f"well exceed it. Provide {MIN_RUN_COUNT} or more runs, from several days."
            )
        return PatchFeatureSet(data, self.config, np.arange(len(data.samples)))

    def create_split(self) -> Split:
        normal_split = self.normal_data.create_split(self.config)
        train_indices = self.normal_indices[normal_split.train]
        if len(self.find_patch_frames(train_indices)) < MIN_FRAME_COUNT // 2:
            raise UserError(
                f"{self.data.source}: the test split leaves too few good frames to train on; add more runs"
            )
        defect_indices = np.setdiff1d(np.arange(len(self.data.samples)), self.normal_indices)
        test_indices = np.union1d(self.normal_indices[normal_split.test], defect_indices)
        return Split(train_indices, train_indices[:0], test_indices)

    def with_split(self, split: Split) -> Self:
        datamodule = copy.copy(self)
        datamodule.split = split
        vars(datamodule).pop("training_set", None)
        return datamodule

    def find_patch_frames(self, sample_indices: np.ndarray) -> np.ndarray:
        """Return the indices into `patch_features.data` of those `sample_indices` that it contains."""
        sample_ids = {self.data.samples.ids[index] for index in sample_indices}
        return np.flatnonzero([sample_id in sample_ids for sample_id in self.patch_features.data.samples.ids])

    @cached_property
    def training_set(self) -> Batch:
        """The patch features of the training frames, without their views."""
        patches = self.patch_features
        is_train = np.isin(patches.frame_indices, self.find_patch_frames(self.split.train))
        row_mask = is_train & (patches.view_indices == 0)
        return patches.values[torch.from_numpy(row_mask)], torch.zeros(row_mask.sum(), dtype=torch.int64)

    @property
    def splits(self) -> dict[str, Batch]:
        """Only the training split: the exported model, which includes the backbone, scores the test split."""
        return {"train": self.training_set}

    def get_test_set(self) -> Dataset:
        data = subsample_frames(self.data.extract_samples(self.split.test.tolist()), MAX_TEST_FRAME_COUNT)
        data = replace(data, samples=replace(data.samples, notes=self.patch_features.data.samples.notes))
        return data.drop_unreadable(self.config.preprocess)

    def get_example_inputs(self) -> Tensor:
        return self.patch_features.values[[0, 0]].float()

    def create_model_card(self, config: Config, temperature: float | None) -> ModelCard:
        return replace(super().create_model_card(config, temperature), uncertain_below=MIN_CONFIDENCE)


class AnomalyModule(GradientFreeModule, WeldPoolModule):
    """The LightningModule of the recipe `anomaly`, which fits its detector in `adapt`."""

    network_class = Detector
    network: Detector

    def configure_network(self) -> Detector:
        return Detector()

    def adapt(self, datamodule: DataModule) -> None:
        assert isinstance(datamodule, AnomalyDataModule)
        frame_indices = datamodule.find_patch_frames(datamodule.split.train)
        datamodule.patch_features.fit_detector(self.network, frame_indices, self.config.seed).to(self.device)

    def get_network_statistics(self) -> dict[str, Tensor]:
        return {"limit": torch.tensor(self.network.threshold)}

    def create_graph(self, calibrated_network: nn.Module, datamodule: DataModule) -> onnx.ModelProto:
        """Merge the backbone and the detector into one graph."""
        assert isinstance(datamodule, AnomalyDataModule)
        detector_graph = DetectorGraph(cast(Detector, calibrated_network.network)).eval()
        head = to_onnx(
            detector_graph, datamodule.get_example_inputs(), OUTPUT_NAMES, [{0: "samples"}]
        ).model_proto
        head = onnx.compose.add_prefix(head, "detector/", rename_outputs=False)
        backbone = onnx.load(datamodule.patch_features.encoder_path)
        backbone.ir_version = head.ir_version
        graph = onnx.compose.merge_models(backbone, head, [("patches", "detector/inputs")])
        graph.ClearField("metadata_props")  # Drop the quantizer's metadata.
        return graph


def find_normal_class(data: Dataset, name: str = "") -> str:
    """Return the class of good welds: the one called `name`, the only one, or one with a standard name."""
    expected_keys = {normalize_label(name)} if name else NORMAL_CLASS_NAMES
    matches = [label for label in data.outputs if normalize_label(label) in expected_keys]
    if len(data.outputs) == 1 and not name:
        matches = data.outputs
    if len(matches) != 1 or normalize_label(matches[0]) == ANOMALY:
        raise UserError(
            f"cannot identify the normal class of {data.name}; pass --network.normal with one of "
            f"{format_list(data.outputs)}, or name the class `good`"
        )
    return matches[0]


def _check_frame_count(data: Dataset) -> None:
    frame_count = len(set(data.duplicate_digests))
    if frame_count < MIN_FRAME_COUNT:
        raise UserError(
            f"{data.source} has {format_count(frame_count, 'distinct frame')} of {data.outputs[0]}, "
            f"and the recipe anomaly needs {MIN_FRAME_COUNT} or more"
        )
