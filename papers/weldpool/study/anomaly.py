"""The comparison of the recipe `anomaly` with a DINOv2 nearest-patch baseline, both trained on good welds."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.config import Config
from common.data.dataset import Dataset
from common.data.registry import OfflineError
from common.data.samples import normalize_label
from common.data.splits import Split
from common.inference.model import Model
from common.reporting.claims import OURS, Claim, higher
from common.reporting.html import Section, Table
from common.reporting.intervals import AREA, PERCENT, Estimate, Unit
from common.reporting.roc import create_binary_auc_statistic
from common.study.plan import Results, Row, Study
from common.study.results import Result
from common.training.export import export
from common.utils.logging import logger
from papers.weldpool.anomaly import AnomalyDataModule
from papers.weldpool.config import PatchesConfig, WeldPoolConfig
from papers.weldpool.data.labels import NORMAL_CLASS_NAMES
from papers.weldpool.models.detector import Detector, compute_out_of_fold_scores, compute_threshold
from papers.weldpool.models.patches import TOP_PATCH_FRACTION
from papers.weldpool.patch_features import PatchFeatureSet, subsample_frames
from papers.weldpool.prediction.anomaly import ANOMALY as ANOMALY_LABEL
from papers.weldpool.study import patch_baseline

ANOMALY = "Recipe anomaly"
BASELINE = "DINOv2's nearest patches"
AUGMENTED_BASELINE = "The same, with our views and pooling"
BASELINE_DESCRIPTIONS = {BASELINE: BASELINE, AUGMENTED_BASELINE: f"{BASELINE}, with our views and pooling"}
# The class indices follow alphabetical order: DEFECT is 0, and GOOD is 1.
DEFECT = "defect"
GOOD = "good"
FOLD_COUNT = 3
SEED_COUNT = 5
MAX_FRAME_COUNT = 240
TIMED_FRAME_COUNT = 8
TIMING_REPEAT_COUNT = 5
THROUGHPUT_UNIT = Unit(digits=1)


class AnomalyStudy(Study):
    """A study on `data` relabeled as `good` or `defect`."""

    def __init__(self, data: Dataset) -> None:
        self.original_labels = np.array(data.samples.targets)
        targets = [
            GOOD if normalize_label(label) in NORMAL_CLASS_NAMES else DEFECT for label in data.samples.targets
        ]
        super().__init__(replace(data, samples=replace(data.samples, targets=targets)))

    @classmethod
    def create_if_supported(cls, data: Dataset) -> list[Study]:
        """Return a list with the study, or log why it cannot run and return an empty list."""
        study = cls(subsample_frames(data, MAX_FRAME_COUNT))
        normal_indices = _get_normal_indices(study.data)
        if len(set(study.data.groups[normal_indices])) < FOLD_COUNT or len(normal_indices) == len(
            study.original_labels
        ):
            logger.warning(
                f"Skipping the recipe anomaly: it needs defects, and {FOLD_COUNT} runs of the class `good`."
            )
            return []
        if "weights" in data.paper.option_values:
            logger.warning("Skipping the recipe anomaly: --weights does not apply to its backbone.")
            return []
        try:
            return [study.cache_features()]
        except OfflineError as error:
            logger.warning(f"{error}. Skipping the recipe anomaly.")
            return []

    def cache_features(self) -> Study:
        """Compute and cache the features of both backbones, so that the jobs share them."""
        patch_features = _create_patch_features(self.data, self.data.paper.config("anomaly"))
        patch_baseline.compute_nearest_distances(patch_features, _get_normal_indices(self.data))
        patch_features.values  # noqa: B018
        return self

    @property
    def name(self) -> str:
        return f"{self.data.name}, good welds alone"

    @property
    def preface(self) -> str:
        text = "Each model trains on two thirds of the good runs, and is tested on the rest and every defect."
        if self.data.source == "tig304":
            text += " The recipe anomaly was tuned on these frames and defects, so its scores are optimistic."
        return text

    def rows(self) -> list[Row]:
        estimators: dict[str, Callable[..., np.ndarray]] = {
            ANOMALY: _predict_detector,
            BASELINE: partial(
                _predict_baseline, with_views=False, top_fraction=patch_baseline.TOP_PATCH_FRACTION
            ),
            AUGMENTED_BASELINE: partial(_predict_baseline, with_views=True, top_fraction=TOP_PATCH_FRACTION),
        }
        return [
            Row(
                name,
                recipe="anomaly",
                splitter=_create_splits,
                splitter_description="by good run",
                seed_count=SEED_COUNT,
                estimator=estimator,
            )
            for name, estimator in estimators.items()
        ]

    def claims(self, results: Results) -> list[Claim]:
        defect_mask = self.data.targets == 0

        areas = {name: self._estimate_roc_area(result, defect_mask) for name, result in results.items()}
        strongest, weaker = sorted(BASELINE_DESCRIPTIONS, key=lambda name: -areas[name].value)

        def compare_roc_areas(qualifier: str, baseline_name: str) -> Claim:
            text = (
                f"From good welds alone, the recipe anomaly has a larger ROC area than {qualifier} baseline "
                f"({BASELINE_DESCRIPTIONS[baseline_name]})"
            )
            return higher(text, OURS, areas[ANOMALY], areas[baseline_name], unit=AREA)

        return [
            compare_roc_areas("the strongest", strongest),
            compare_roc_areas("a weaker", weaker),
            higher(
                "It scores more frames per CPU second than DINOv2's nearest patches",
                OURS,
                *self._throughputs,
                unit=THROUGHPUT_UNIT,
            ),
        ]

    def sections(self, results: Results) -> list[Section]:
        defect_labels = sorted(set(self.original_labels[self.data.targets == 0]))
        area_rows = []
        for label in defect_labels:
            label_mask = self.original_labels == label
            estimates = [self._estimate_roc_area(result, label_mask) for result in results.values()]
            area_rows.append((label, *map(AREA.format_estimate, estimates)))

        def format_positive_rate(result: Result, target: int) -> str:
            test_indices, outputs = map(np.concatenate, zip(*result.get_predictions(), strict=True))
            return PERCENT.format_value(np.mean(outputs[self.data.targets[test_indices] == target, 0] > 0))

        rate_rows = [
            (name, format_positive_rate(result, 1), format_positive_rate(result, 0))
            for name, result in results.items()
        ]
        tables = [
            Table(
                ("Defect", *results),
                area_rows,
                "ROC area against the held-out good runs; the mean of the folds.",
            ),
            Table(
                ("Row", "Good frames", "Defects"),
                rate_rows,
                "Over the limit, which each sets by the same rule.",
            ),
        ]
        return [Section("Anomalies", list(tables))]

    def _estimate_roc_area(self, result: Result, defect_mask: np.ndarray) -> Estimate:
        """Return the mean ROC area over the folds, because each fold's scores have their own scale."""

        def create_statistic(trial: Any, outcome: Any) -> tuple[np.ndarray, Any]:
            test_indices = np.intersect1d(
                trial.split.test, np.union1d(_get_normal_indices(self.data), np.flatnonzero(defect_mask))
            )
            return test_indices, create_binary_auc_statistic(
                defect_mask[test_indices], outcome["outputs"].numpy()[test_indices, 0]
            )

        folds = zip(
            *([create_statistic(*pair) for pair in seed_trials] for seed_trials in result.trials_by_seed),
            strict=True,
        )
        return Estimate.from_mean(
            [Estimate.from_samples(self.data.groups, fold_statistics, (0, 1)) for fold_statistics in folds]
        )

    @cached_property
    def _throughputs(self) -> tuple[Estimate, Estimate]:
        """Decoded frames per CPU second, for our model and the baseline, alternating on one thread."""
        data = self.data
        normal_indices = _get_normal_indices(self.data)
        frames = [
            patch_baseline.load_full_frame(data.samples.raw[index])
            for index in normal_indices[:TIMED_FRAME_COUNT]
        ]
        with tempfile.TemporaryDirectory() as directory:
            _export_detector(data, normal_indices, Path(directory, "model.onnx"))
            model = Model(data.paper, directory, thread_count=1)
        network = patch_baseline.load_network(data)
        thread_count = torch.get_num_threads()
        memory_bank = patch_baseline.extract_patch_tokens(network, frames).flatten(0, 1)
        predictors = (
            model.predict,
            lambda frames: (patch_baseline.extract_patch_tokens(network, frames) @ memory_bank.T).amax(2),
        )
        seconds = np.zeros((TIMING_REPEAT_COUNT + 1, len(predictors)))
        torch.set_num_threads(1)
        try:
            for repeat, predictor_index in np.ndindex(seconds.shape):
                start_time = time.process_time()
                predictors[predictor_index](frames)
                seconds[repeat, predictor_index] = time.process_time() - start_time
        finally:
            torch.set_num_threads(thread_count)
        throughputs = len(frames) / seconds[1:]  # The first repeat is a warm-up.
        return Estimate.from_repeats(throughputs[:, 0]), Estimate.from_repeats(throughputs[:, 1])


def _get_normal_indices(data: Dataset) -> np.ndarray:
    return np.flatnonzero(np.array(data.samples.targets) == GOOD)


def _create_splits(data: Dataset, config: Config) -> list[Split]:
    """Return folds of the good runs, each with every defect added to its test split."""
    normal_indices = _get_normal_indices(data)
    defect_indices = np.setdiff1d(np.arange(len(data.samples)), normal_indices)
    folds = data.extract_samples(normal_indices.tolist()).create_folds(config, FOLD_COUNT)
    return [
        Split(
            normal_indices[fold.train],
            normal_indices[:0],
            np.union1d(normal_indices[fold.test], defect_indices),
        )
        for fold in folds
    ]


def _create_patch_features(data: Dataset, config: Config) -> PatchFeatureSet:
    assert isinstance(config, WeldPoolConfig)
    return PatchFeatureSet(data, config, _get_normal_indices(data))


def _export_detector(data: Dataset, train_indices: np.ndarray, path: Path) -> None:
    """Write the model of the recipe `anomaly`, from the patch features that the folds have computed."""
    config = data.paper.config("anomaly")
    datamodule = AnomalyDataModule(data, config, Split(train_indices, train_indices[:0], train_indices[:0]))
    datamodule.patch_features = _create_patch_features(data, config)
    datamodule.outputs = [data.samples.targets[train_indices[0]], ANOMALY_LABEL]
    module = datamodule.create_module(config)
    module.prepare_weights(datamodule)
    export(module, datamodule, path)


def _to_logits(scores: np.ndarray) -> np.ndarray:
    """Convert `scores`, in multiples of the threshold, to logits for `defect` and `good`."""
    return np.stack([scores - 1, np.zeros(len(scores))], 1)


def _predict_detector(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Fit our detector on `split.train`, and return the logits of all frames."""
    patch_features = _create_patch_features(data, config)
    original_features = patch_features.values[torch.from_numpy(patch_features.view_indices == 0)]
    detector = patch_features.fit_detector(Detector(), split.train, config.seed)
    return _to_logits(detector.compute_score(detector.features(original_features.float())).numpy())


def _predict_baseline(
    data: Dataset, config: Config, split: Split, with_views: bool, top_fraction: float
) -> np.ndarray:
    """Return the baseline's logits for all frames, from the mean of their `top_fraction` farthest patches."""
    assert isinstance(config.network, PatchesConfig)
    normal_indices = _get_normal_indices(data)
    runs = data.groups[split.train]
    patch_features = _create_patch_features(data, config)
    nearest_distances = patch_baseline.compute_nearest_distances(patch_features, normal_indices)[
        int(with_views)
    ]

    def compute_scores(train_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        distances = np.sort(nearest_distances[normal_indices.searchsorted(train_rows)][:, test_rows].min(0))
        return distances[:, -max(1, round(top_fraction * distances.shape[1])) :].mean(1)

    out_of_fold_scores = compute_out_of_fold_scores(
        lambda train_rows, test_rows: compute_scores(split.train[train_rows], split.train[test_rows]),
        runs,
        runs >= 0,
    )
    threshold = compute_threshold(out_of_fold_scores, runs, config.network.over_limit)
    return _to_logits(compute_scores(split.train, np.arange(len(data.samples))) / threshold)
