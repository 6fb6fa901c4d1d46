"""The paper's experiments on the clean and the complex scene, and the report on them."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.registry import OfflineError
from common.reporting.claims import Claim
from common.reporting.headline import Baseline, Headline
from common.reporting.html import Section
from common.study.plan import Results, Row, Study
from common.utils.logging import logger
from papers.hazmat.config import HazmatConfig
from papers.hazmat.paper import BUILTIN_TUBS
from papers.hazmat.study import controls, loss_claims
from papers.hazmat.study.baselines import BASELINE_ESTIMATORS
from papers.hazmat.study.interpretations import INTERPRETATION_NOTE, MethodClaims, PaperClaims
from papers.hazmat.study.methods import (
    DROPCONNECT,
    METHOD_OVERRIDES,
    NO_DROPOUT,
    PSDROPOUT,
    PSDROPOUT_POISSON,
    select_method_results,
)
from papers.hazmat.study.metrics import (
    FOLD_COUNT,
    FOLD_SPLIT_DESCRIPTION,
    LOSS_UNIT,
    build_metrics_table,
    estimate_loss,
    group_indices_by_tub,
    include_builtin_tubs,
    select_fold,
    select_fold_with_validation,
)
from papers.hazmat.study.mnist import MnistStudy
from papers.hazmat.study.mnist_task import MnistPaper
from papers.hazmat.study.scene_claims import (
    CLEAN_SCENE,
    COMPLEX_SCENE,
    PAPER_MIN_LOSSES,
    build_scene_claims,
    compare_test_losses,
    summarize_metric_disagreement,
)
from papers.hazmat.study.threshold_sweep import ThresholdSweep, create_sweep_rows
from papers.hazmat.study.training_sizes import LongDriveStudy, TrainingSizeExperiments

# In the paper, PSdropout reaches these losses and dropout does not.
PAPER_LOSS_LEVELS = {CLEAN_SCENE: 0.12, COMPLEX_SCENE: 0.13}
# The complex scene varies most across folds, so the rows behind its counted claims test every block twice.
COMPLEX_SEED_COUNT = 2 * FOLD_COUNT
# Only the final validation loss is used, to choose p0.
NO_VALIDATION_LOOP = {"trainer.limit_val_batches": 0}
PAPER_EFFECT_NOTE = (
    "A loss or a step count depends on the drive, so the paper's effect on one is its relative difference, "
    "applied to our value for dropout."
)


class HazmatStudy(Study):
    """The study in which the first tub is the clean scene, and the other tubs form the complex scene."""

    quick: ClassVar = {
        "preprocess.width": 24,
        "preprocess.height": 24,
        "network.width": 0.25,
        "network.counting_epochs": 2,
        "network.masked_epochs": 2,
        "trainer.epochs": 28,
        "trainer.epoch_steps": 35,
        "trainer.batch_size": 20,
        "trainer.check_every": 1,
    }
    full_needs_gpu = True

    def __init__(self, data: Dataset, config: Config) -> None:
        super().__init__(data)
        clean_indices, *other_indices = group_indices_by_tub(data).values()
        self.indices_by_scene = {CLEAN_SCENE: clean_indices}
        self.splitters = {CLEAN_SCENE: partial(select_fold_with_validation, clean_indices)}
        if other_indices:
            self.indices_by_scene[COMPLEX_SCENE] = np.concatenate(other_indices)
            self.splitters[COMPLEX_SCENE] = partial(select_fold, self.indices_by_scene[COMPLEX_SCENE])
        self.size_experiments = (
            None
            if data.is_simulated
            else TrainingSizeExperiments(
                data, self.splitters[CLEAN_SCENE], config, full_size_label=CLEAN_SCENE
            )
        )
        self.control_effect = controls.describe_control_effect(config)

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list[Study]:
        assert isinstance(config, HazmatConfig)
        config.get_paper_cnn()  # Reject other networks before any training starts.
        data = include_builtin_tubs(data).trainable(config.preprocess)
        studies: list[Study] = [cls(data, config)]
        if data.is_simulated:
            studies.append(LongDriveStudy(data, config))
        if data.source == ",".join(BUILTIN_TUBS):
            try:
                studies.append(MnistStudy(open_data(MnistPaper(), "mnist"), config))
            except OfflineError as error:
                logger.warning(f"{error}. Its experiments are omitted from the report.")
        return studies

    @property
    def preface(self) -> str:
        clean_tub, *other_tubs = group_indices_by_tub(self.data)
        complex_text = (
            f"{' and '.join(other_tubs)} the complex one"
            if other_tubs
            else "a second tub would be the complex one"
        )
        sizes_text = (
            f" The training sizes are: {'; '.join(self.size_experiments.labels).replace(CLEAN_SCENE, 'all')}."
            if self.size_experiments
            else ""
        )
        return (
            f"{clean_tub} is the clean scene, and {complex_text}.{sizes_text} "
            f"Accuracy counts both commands within 0.1. {PAPER_EFFECT_NOTE} {INTERPRETATION_NOTE}"
        )

    def rows(self) -> list[Row]:
        rows = []
        for scene, splitter in self.splitters.items():
            rows += [self._create_method_row(scene, method) for method in METHOD_OVERRIDES]
            rows += [
                Row(
                    f"{scene}, {name}",
                    splitter=splitter,
                    splitter_description=FOLD_SPLIT_DESCRIPTION,
                    estimator=estimator,
                    is_main=scene == CLEAN_SCENE,
                )
                for name, estimator in BASELINE_ESTIMATORS.items()
            ]
        rows += create_sweep_rows(self._create_method_row(CLEAN_SCENE, PSDROPOUT))
        return rows + (self.size_experiments.list_experiments() if self.size_experiments else [])

    def _create_method_row(self, scene: str, method: str) -> Row:
        has_more_seeds = scene == COMPLEX_SCENE and method not in (NO_DROPOUT, PSDROPOUT_POISSON)
        return Row(
            f"{scene}, {method}",
            METHOD_OVERRIDES[method] | NO_VALIDATION_LOOP,
            splitter=self.splitters[scene],
            splitter_description=FOLD_SPLIT_DESCRIPTION,
            seed_count=COMPLEX_SEED_COUNT if has_more_seeds else FOLD_COUNT,
            is_main=scene == CLEAN_SCENE and method != DROPCONNECT,
        )

    def claims(self, results: Results) -> list[Claim]:
        scenes = self._select_scene_results(results)
        return [
            *self._build_paper_claims(results).to_list(),
            *controls.build_control_claims(scenes),
            *ThresholdSweep.from_results(results, CLEAN_SCENE).build_claims(),
            compare_test_losses(scenes),
            *(loss_claims.compare_clean_loss(scene, methods) for scene, methods in scenes.items()),
        ]

    def main_claims(self, results: Results) -> list[Claim]:
        scenes = {CLEAN_SCENE: select_method_results(results, CLEAN_SCENE)}
        paper_claims = PaperClaims.from_builder(partial(build_scene_claims, scenes, {}), self.control_effect)
        return [*paper_claims.to_list(), *controls.build_control_claims(scenes)]

    def _build_paper_claims(self, results: Results) -> PaperClaims:
        scenes = self._select_scene_results(results)
        transfers = self._evaluate_transfers(results)

        def build_method_claims(method: str) -> MethodClaims:
            claims = build_scene_claims(scenes, transfers, method)
            if not self.size_experiments:
                return claims
            size_claims = self.size_experiments.build_claims(results, method)
            return MethodClaims(
                [*claims.credited, *size_claims.credited], [*claims.other, *size_claims.other]
            )

        return PaperClaims.from_builder(build_method_claims, self.control_effect)

    def findings(self, results: Results) -> list[str]:
        return [
            controls.summarize_mask_effect(self._select_scene_results(results), "driving data"),
            *self._build_paper_claims(results).summarize_control("driving data"),
            ThresholdSweep.from_results(results, CLEAN_SCENE).summarize(),
            *summarize_metric_disagreement(select_method_results(results, CLEAN_SCENE)),
        ]

    def headline(self, results: Results) -> Headline:
        psdropout = results[f"{CLEAN_SCENE}, {PSDROPOUT}"]
        min_loss = loss_claims.estimate_min_loss(psdropout)
        reason = min_loss.invalid_reason or "a loss depends on the drive, and the paper used another"
        return Headline(
            "PSdropout's lowest training loss on the clean scene",
            PAPER_MIN_LOSSES.psdropout,
            replace(min_loss, invalid_reason=reason),
            f"on {next(iter(group_indices_by_tub(self.data)))} (not the paper's drive)",
            estimate_loss(psdropout),
            "on unseen blocks",
            baseline=_select_strongest_baseline(results, "train"),
            new_group_baseline=_select_strongest_baseline(results, "test"),
            unit=LOSS_UNIT,
            higher_is_better=False,
        )

    def sections(self, results: Results) -> list[Section]:
        transfers = {
            f"{direction}, {name}": result
            for direction, methods in self._evaluate_transfers(results).items()
            for name, result in methods.items()
        }
        return [
            ThresholdSweep.from_results(results, CLEAN_SCENE).build_section(),
            self._build_paper_claims(results).build_verdict_section(),
            *(
                Section(
                    f"Loss, {scene.lower()}",
                    loss_claims.build_loss_blocks(methods, [PAPER_LOSS_LEVELS[scene]]),
                )
                for scene, methods in self._select_scene_results(results).items()
            ),
            Section("Test scores", [build_metrics_table({**results, **transfers})]),
        ]

    def _select_scene_results(self, results: Results) -> controls.ConditionResults:
        return {scene: select_method_results(results, scene) for scene in self.indices_by_scene}

    def _evaluate_transfers(self, results: Results) -> controls.ConditionResults:
        """Return each scene's results, scored on all frames of the other scene, by transfer direction."""
        directions = {
            "Clean to complex": (CLEAN_SCENE, COMPLEX_SCENE),
            "Complex to clean": (COMPLEX_SCENE, CLEAN_SCENE),
        }
        return {
            direction: {
                name: results[f"{train_scene}, {name}"].with_test_indices(self.indices_by_scene[test_scene])
                for name in (*METHOD_OVERRIDES, *BASELINE_ESTIMATORS)
            }
            for direction, (train_scene, test_scene) in directions.items()
            if COMPLEX_SCENE in self.indices_by_scene
        }


def _select_strongest_baseline(results: Results, split_name: str) -> Baseline:
    """Return the trivial baseline with the lowest loss on a split of the clean scene."""
    baselines = (
        Baseline(name, estimate_loss(results[f"{CLEAN_SCENE}, {name}"], split_name))
        for name in BASELINE_ESTIMATORS
    )
    return min(baselines, key=lambda baseline: baseline.estimate.value)
