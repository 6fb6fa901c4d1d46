"""The paper's experiments and claims, and the ablations that it leaves out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from common.config import Config
from common.data.dataset import Dataset, open_data
from common.data.images import create_thumbnail
from common.data.registry import SIMULATED
from common.reporting.claims import (
    OURS,
    Claim,
    combine_claims,
    create_untestable_claim,
    higher,
    lower,
    mark_as_extra,
)
from common.reporting.examples import to_data_url
from common.reporting.headline import Baseline, Headline
from common.reporting.html import Block, Confusion, Example, Gallery, Section, Table
from common.reporting.intervals import PERCENT, Estimate, Unit
from common.reporting.plots import plot_curves
from common.study.plan import Results, Row, Study, constant
from common.study.results import Result
from common.utils.text import format_count
from papers.weldpool.data.frames import load_frame
from papers.weldpool.data.read import find_predecessors
from papers.weldpool.study.baselines import (
    predict_at_best_epochs,
    predict_nearest_shape,
    predict_nearest_thumbnail,
    score_best_epoch,
)
from papers.weldpool.study.experiments import (
    ABLATIONS,
    AND,
    BP,
    BP_FIT_EXCEPTION,
    BP_OVERRIDES,
    BY_RUN,
    CNN,
    CONSTANT,
    CREDITED_ABLATIONS,
    PUBLISHED_ACCURACY,
    SHAPE_NEIGHBOR,
    THUMBNAILS,
    get_ablation_name,
)
from papers.weldpool.study.findings import compare_with_thumbnails, describe_lead_over_bp
from papers.weldpool.study.timing import TIMED_FRAME_COUNT, measure_cpu_times

# Below this size an epoch has only a few optimizer steps, so no experiment is shortened.
SMALL_DATASET_FRAME_COUNT = 500
# On 450 frames, CNN-M has nearly converged after a sixth of its 300 epochs.
EPOCH_DIVISOR = 6
MIN_PAIRED_FRACTION = 0.1
MILLISECONDS = Unit(1000, 1, " ms")
TRIVIAL_BASELINES = (
    Row(THUMBNAILS, {"preprocess.otsu": False}, estimator=predict_nearest_thumbnail),
    Row(SHAPE_NEIGHBOR, BP_OVERRIDES, estimator=predict_nearest_shape),
    Row(CONSTANT, estimator=constant),
)


class WeldPoolStudy(Study):
    quick: ClassVar = {"trainer.epochs": 30, "trainer.check_every": 3}

    def __init__(
        self, data: Dataset, epochs: int, is_primary: bool = True, has_ablations: bool = True
    ) -> None:
        """Only the study that `is_primary` decides the paper's claims against BP. Others repeat them."""
        super().__init__(data)
        self.is_primary = is_primary
        self.has_ablations = has_ablations
        self.is_small = len(data.samples) < SMALL_DATASET_FRAME_COUNT
        self.fold_count = 3 if self.is_small else 2
        self.epochs = epochs
        self.epochs_by_run = epochs if self.is_small else math.ceil(epochs / EPOCH_DIVISOR)

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list[Study]:
        """Return the study of `data`, followed by one of `simulated` if `data` is a built-in dataset.

        No real built-in dataset has the paper's states, consecutive frames, or enough runs for the ablations.
        """
        epochs = config.trainer.epochs
        trainable_data = data.trainable(config.preprocess)
        if data.source not in data.paper.datasets:
            return [cls(trainable_data, epochs)]
        simulated = open_data(data.paper, SIMULATED).trainable(config.preprocess)
        return [cls(trainable_data, epochs, has_ablations=False), cls(simulated, epochs, is_primary=False)]

    @cached_property
    def has_pairs(self) -> bool:
        """Whether enough frames have a predecessor for the AND to matter."""
        return len(find_predecessors(self.data.samples.raw)) >= MIN_PAIRED_FRACTION * len(self.data.samples)

    @property
    def preface(self) -> str:
        fold_text = f"Every run is tested in {self.fold_count} folds"
        subject = "CNN-M and its ablations train" if self.has_ablations else "CNN-M trains"
        return f"{fold_text}, in which {subject} for {format_count(self.epochs_by_run, 'epoch')}."

    def rows(self) -> list[Row]:
        cnn = Row(CNN)
        bp = Row(BP, BP_OVERRIDES, fit_exception=BP_FIT_EXCEPTION)
        ablations = [
            Row(get_ablation_name(component), overrides)
            for component, overrides in ABLATIONS.items()
            if self.has_ablations and (component != AND or self.has_pairs)
        ]
        return [
            self._use_random_split(replace(cnn, keep_network=True)),
            self._use_random_split(replace(bp, keep_network=True, probe=predict_at_best_epochs)),
            *map(self._use_random_split, TRIVIAL_BASELINES),
            self._use_folds_by_run(cnn, self.epochs_by_run),
            self._use_folds_by_run(bp, self.epochs),
            *(self._use_folds_by_run(row, self.epochs_by_run) for row in ablations),
            *(self._use_folds_by_run(row, self.epochs) for row in TRIVIAL_BASELINES),
        ]

    def _use_random_split(self, row: Row) -> Row:
        """Return `row` as a main experiment, under the paper's protocol."""
        overrides = {**row.overrides, "split.grouped": False}
        return replace(row, overrides=overrides, seed_count=5 if self.is_small else 3, is_main=True)

    def _use_folds_by_run(self, row: Row, epochs: int) -> Row:
        """Return `row` cross-validated by run. No report plots its curves, so it is evaluated only once."""
        overrides = {
            **row.overrides,
            "split.validation": 0,
            "trainer.epochs": epochs,
            "trainer.check_every": epochs,
        }
        return replace(row, name=row.name + BY_RUN, overrides=overrides, fold_count=self.fold_count)

    def findings(self, results: Results) -> list[str]:
        return [describe_lead_over_bp(results, self.name)]

    def headline(self, results: Results) -> Headline:
        headline = Headline(
            "CNN-M's test accuracy",
            PUBLISHED_ACCURACY["test"][CNN],
            results[CNN].score(),
            f"on a random split of {self.name}",
            baseline=_select_strongest_baseline(results),
            remark="A random split puts frames of one run on both sides.",
        )
        if CNN + BY_RUN not in results:  # `--main` runs only the random split.
            return headline
        epoch_suffix = "" if self.is_small else f", after {format_count(self.epochs_by_run, 'epoch')}"
        return replace(
            headline,
            new_group_estimate=results[CNN + BY_RUN].score(),
            new_group_protocol=f"on unseen runs{epoch_suffix}",
            new_group_baseline=_select_strongest_baseline(results, BY_RUN),
        )

    def claims(self, results: Results) -> list[Claim]:
        grouped_scores = results[CNN + BY_RUN].score(), results[BP + BY_RUN].score()
        return [
            *self.main_claims(results),
            higher("CNN-M tests better than BP on runs that neither saw", OURS, *grouped_scores),
            *compare_with_thumbnails(results),
            *(_evaluate_ablation_claims(results) if self.has_ablations else []),
        ]

    def main_claims(self, results: Results) -> list[Claim]:
        bp_claims = _compare_with_bp(results[CNN], results[BP])
        return bp_claims if self.is_primary else list(map(mark_as_extra, bp_claims))

    def sections(self, results: Results) -> list[Section]:
        main_results = {name: results[name] for name in (CNN, BP)}
        caption = "On the random split. The line is the mean over seeds, and the band their range."
        figures = [
            plot_curves(
                {
                    name: result.get_epoch_curve(f"accuracy/{split_name}")
                    for name, result in main_results.items()
                },
                f"{split_title} accuracy",
                caption,
            )
            for split_name, split_title in (("train", "training"), ("test", "test"))
        ]
        matrices: list[Block] = [
            Confusion(results[name].confusion_matrix, self.data.outputs, f"{name}: test frames of all seeds.")
            for name in (CNN + BY_RUN, BP + BY_RUN)
        ]
        return [
            Section(
                "CNN-M against BP",
                [_build_accuracy_table(results), *figures],
                is_collapsed=not self.is_primary,
            ),
            Section("Confusion", matrices, is_collapsed=True),
            Section("Examples", [self._build_example_gallery(results[CNN + BY_RUN])], is_collapsed=True),
        ]

    def _build_example_gallery(self, result: Result) -> Gallery:
        data = self.data
        test_indices, outputs = result.get_predictions()[0]
        inputs = data.preprocess(result.config.preprocess).values
        predicted_classes = outputs.argmax(1)
        examples = []
        for target, name in enumerate(data.outputs):
            for is_correct, status in ((True, "right"), (False, "wrong")):
                matches = np.flatnonzero(
                    (data.targets[test_indices] == target) & ((predicted_classes == target) == is_correct)
                )
                if len(matches):
                    index = matches[len(matches) // 2]
                    images = [
                        create_thumbnail(load_frame(data.samples.raw[test_indices[index]])),
                        inputs[test_indices[index]][0],
                    ]
                    lines = [] if is_correct else [f"predicted: {data.outputs[predicted_classes[index]]}"]
                    examples.append(Example([to_data_url(image) for image in images], name, lines, status))
        return Gallery(examples, "A correct and a wrong prediction per class: the frame and CNN-M's input.")


def _select_strongest_baseline(results: Results, suffix: str = "") -> Baseline:
    """Return the most accurate trivial baseline among the rows whose names end with `suffix`."""
    baselines = (Baseline(row.name, results[row.name + suffix].score()) for row in TRIVIAL_BASELINES)
    return max(baselines, key=lambda baseline: baseline.estimate.value)


def _compare_with_bp(cnn: Result, bp: Result) -> list[Claim]:
    """Test the paper's claims. As there, CNN-M is scored at its last epoch and BP at its best."""

    def compare_accuracy(text: str, split_name: str) -> Claim:
        published = PUBLISHED_ACCURACY[split_name]
        return higher(
            text,
            f"{published[CNN]:.1%} against {published[BP]:.1%}",
            cnn.score(split_name),
            score_best_epoch(bp, split_name),
            paper_effect=published[CNN] - published[BP],
        )

    cnn_seconds, bp_seconds = measure_cpu_times([cnn.load_module(), bp.load_module()], cnn.data.samples.raw)
    return [
        compare_accuracy("CNN-M tests better than BP at its best epoch", "test"),
        compare_accuracy("CNN-M fits its training frames better than BP at its best epoch", "train"),
        higher(
            "CNN-M converges faster (mean training accuracy over the first third of the epochs)",
            "shown in curves",
            _estimate_early_accuracy(cnn),
            _estimate_early_accuracy(bp),
        ),
        lower(
            f"CNN-M needs less CPU time than BP for {TIMED_FRAME_COUNT} decoded frames",
            "183 ms against longer",
            cnn_seconds,
            bp_seconds,
            unit=MILLISECONDS,
        ),
    ]


def _evaluate_ablation_claims(results: Results) -> Iterator[Claim]:
    def evaluate_ablation(component: str, paper_statement: str) -> Claim:
        text = f"CNN-M tests better on new runs with {component} than without"
        ablation_name = get_ablation_name(component) + BY_RUN
        if ablation_name not in results:
            reason = f"too few consecutive frames; at least {MIN_PAIRED_FRACTION:.0%} need a predecessor"
            return create_untestable_claim(text, paper_statement, reason)
        return higher(text, paper_statement, results[CNN + BY_RUN].score(), results[ablation_name].score())

    statement = "credited, not measured"
    credited_claims = [evaluate_ablation(component, statement) for component in CREDITED_ABLATIONS]
    text = f"ReLU, dropout and the SVM make CNN-M generalize better (on {results[CNN].data.name})"
    yield combine_claims(text, statement, credited_claims)
    yield from (
        evaluate_ablation(component, OURS) for component in ABLATIONS if component not in CREDITED_ABLATIONS
    )


def _build_accuracy_table(results: Results) -> Table:
    def format_published(name: str) -> list[str]:
        return [
            PERCENT.format_value(PUBLISHED_ACCURACY[split_name][name]) for split_name in ("train", "test")
        ]

    def format_scores(name: str, score: Callable[[Result, str], Estimate] = Result.score) -> list[str]:
        train_text = PERCENT.format_value(score(results[name], "train").value)
        return [train_text, PERCENT.format_estimate(score(results[name], "test"))]

    def format_by_run(name: str) -> str:
        return PERCENT.format_estimate(results[name + BY_RUN].score())

    header = "Model", "Training, paper", "Test, paper", "Training, ours", "Test, ours", "Unseen runs, ours"
    rows = [
        (CNN, *format_published(CNN), *format_scores(CNN), format_by_run(CNN)),
        ("BP, best epoch", *format_published(BP), *format_scores(BP, score_best_epoch), ""),
        ("BP, last epoch", "", "", *format_scores(BP), format_by_run(BP)),
        *((name, "", "", *format_scores(name), format_by_run(name)) for name in (SHAPE_NEIGHBOR, THUMBNAILS)),
    ]
    caption = (
        "Accuracy. As in the paper, CNN-M is scored at its last epoch. BP's best epoch is chosen on the "
        "frames that it is scored on, which favors BP."
    )
    return Table(header, rows, caption)


def _estimate_early_accuracy(result: Result) -> Estimate:
    """Return the mean training accuracy over the first third of the epochs."""
    epochs, accuracy = result.get_epoch_curve("accuracy/train")
    return result.estimate_over_seeds(accuracy[:, : max(1, len(epochs) // 3)].mean(1), (0, 1))
