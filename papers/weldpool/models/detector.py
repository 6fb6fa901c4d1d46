"""The anomaly detector: a patch memory bank, with thresholds from cross-validation by run."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from common.models.base import SelfJudging
from papers.weldpool.config import PatchesConfig
from papers.weldpool.models.patches import PatchMemoryBank, pool_patch_distances

OUTPUT_NAMES = ["outputs", "novelty", "anomaly_score", "heat"]
FOLD_COUNT = 5
# Runs get a lower false positive rate than frames: a run over the threshold raises an alarm.
RUN_FALSE_POSITIVE_DIVISOR = 5
# A frame is `unfamiliar` if its background score exceeds `background_threshold` by this factor.
OOD_THRESHOLD_RATIO = 1.12
# One logit (one unit of alarm evidence) is this fraction of the good log scores' interquartile range.
LOGIT_SCALE_IQR_FRACTION = 0.25
MIN_LOGIT_SCALE = 0.005


class Detector(SelfJudging):
    """A network that maps patch features to two logits: normal and anomaly."""

    def __init__(self) -> None:
        super().__init__()
        self.nearest = PatchMemoryBank()
        self.threshold = self.background_threshold = self.logit_scale = 1.0

    def fit(
        self, patches: Tensor, runs: np.ndarray, is_view: np.ndarray, config: PatchesConfig, seed: int
    ) -> Self:
        """Fit the memory bank on all `patches`, and the thresholds on those that are not augmented views."""

        def fit_memory_bank(row_mask: np.ndarray) -> PatchMemoryBank:
            row_runs = ensure_multiple_runs(runs[row_mask])
            return PatchMemoryBank().fit(patches[row_mask], row_runs, config.memory, config.shrinkage, seed)

        def fit_and_score(train_mask: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
            distances = fit_memory_bank(train_mask).compute_distances(patches[test_mask])
            return torch.stack(pool_patch_distances(distances), 1).numpy()

        self.nearest = fit_memory_bank(np.ones(len(runs), bool))
        top_scores, background_scores = compute_out_of_fold_scores(fit_and_score, runs, ~is_view).T
        self.threshold = compute_threshold(top_scores, runs[~is_view], config.over_limit)
        self.background_threshold = compute_threshold(background_scores, runs[~is_view], config.over_limit)
        interquartile_range = float(np.ptp(np.quantile(np.log(top_scores), (0.25, 0.75))))
        self.logit_scale = max(MIN_LOGIT_SCALE, LOGIT_SCALE_IQR_FRACTION * interquartile_range)
        return self

    def get_extra_state(self) -> dict[str, float]:
        return {"limit": self.threshold, "usual_limit": self.background_threshold, "step": self.logit_scale}

    def set_extra_state(self, state: dict[str, float]) -> None:
        self.threshold = state["limit"]
        self.background_threshold = state["usual_limit"]
        self.logit_scale = state["step"]

    def features(self, inputs: Tensor) -> Tensor:
        """Return each patch's distance to the memory bank, with shape (frame, row, column)."""
        return self.nearest(inputs)

    def compute_score(self, distances: Tensor) -> Tensor:
        """Return each frame's anomaly score, as a multiple of the threshold."""
        top_scores, _ = pool_patch_distances(distances)
        return top_scores / self.threshold

    def compute_outputs(self, inputs: Tensor, features: Tensor) -> Tensor:
        score = self.compute_score(features)
        return torch.stack([torch.zeros_like(score), score.log() / self.logit_scale], 1)

    def compute_ood_score(self, inputs: Tensor, features: Tensor) -> Tensor:
        _, background_scores = pool_patch_distances(features)
        return background_scores / (OOD_THRESHOLD_RATIO * self.background_threshold)

    def get_temperature(self) -> float:
        return 1


class DetectorGraph(nn.Module):
    """The exported head, which returns `OUTPUT_NAMES`. Scores and maps are multiples of the threshold."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        detector = self.detector
        distances = detector.features(patches)
        logits = detector.compute_outputs(patches, distances)
        ood_scores = detector.compute_ood_score(patches, distances)
        return logits, ood_scores, detector.compute_score(distances), distances / detector.threshold


def compute_out_of_fold_scores(
    fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray], runs: np.ndarray, score_mask: np.ndarray
) -> np.ndarray:
    """Return the score of each frame in `score_mask`, from a model that was fitted without its run.

    `fit_and_score` takes two masks: the frames to fit on, and the frames to score.
    """
    _, run_indices = np.unique(ensure_multiple_runs(runs), return_inverse=True)
    folds = run_indices % FOLD_COUNT
    scores = np.concatenate(
        [
            fit_and_score(folds != fold_index, (folds == fold_index) & score_mask)
            for fold_index in np.unique(folds[score_mask])
        ]
    )
    # Restore the frames' order from the order by fold.
    return scores[folds[score_mask].argsort(kind="stable").argsort()]


def compute_threshold(scores: np.ndarray, runs: np.ndarray, false_positive_rate: float) -> float:
    """Return a threshold that at most `false_positive_rate` of `scores` exceed, and fewer run medians."""
    medians = [np.median(scores[runs == run]) for run in np.unique(runs)]
    frame_threshold = np.quantile(scores, 1 - false_positive_rate)
    run_threshold = np.quantile(medians, 1 - false_positive_rate / RUN_FALSE_POSITIVE_DIVISOR)
    return float(max(frame_threshold, run_threshold))


def ensure_multiple_runs(runs: np.ndarray) -> np.ndarray:
    """Return `runs`, or the two halves as separate runs if there is only one."""
    return runs if np.ptp(runs) else 2 * np.arange(len(runs)) // len(runs)
