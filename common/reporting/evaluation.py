"""Evaluation of a model on labeled samples: the metrics and the report of `train` and `evaluate`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.data.samples import Samples, normalize_label
from common.inference.model import OK, STATUSES, Model, Predictions
from common.reporting.examples import build_examples
from common.reporting.html import (
    Block,
    Confusion,
    Gallery,
    Highlights,
    Section,
    Table,
    Text,
    write_html_report,
)
from common.reporting.intervals import PERCENT, PLAIN, Estimate, Unit, create_weighted_mean
from common.reporting.presenter import RunReview
from common.utils.io import write_json
from common.utils.text import format_count

EXAMPLE_COUNT = 8
MAX_CONFUSION_MATRIX_CLASSES = 30


def compute_confusion_matrix(targets: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Return the sample counts, indexed by (true class, predicted class)."""
    counts = np.bincount(targets * class_count + predicted, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_calibration_error(confidence: np.ndarray, is_correct: np.ndarray, bin_count: int = 10) -> float:
    """Return the expected calibration error over `bin_count` confidence bins of equal width."""
    bin_indices = (confidence * bin_count).astype(int).clip(max=bin_count - 1)
    gaps = np.bincount(bin_indices, confidence - is_correct)
    return float(np.abs(gaps).sum() / len(is_correct))


def build_base_metrics(predictions: Predictions, data: Dataset) -> dict[str, Any]:
    """Return the entries with which every `metrics.json` begins."""
    status_counts = {status: predictions.statuses.count(status) for status in STATUSES}
    return {"data": data.name, "samples": len(predictions), "statuses": status_counts}


def list_caveats(model: Model, data: Dataset) -> list[str]:
    """Return the warnings that a report shows beside the metrics of `model` on `data`."""
    notes = list(data.samples.notes)
    if model.card.simulated or data.is_simulated:
        notes.append(
            "The training or test data is simulated, so these metrics say little about real equipment."
        )
    return notes


def _format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3g}" for value in values)


def _format_ratio(count: float, total: float) -> str:
    return PERCENT.format_value(count / total) if total else "none"


def _concatenate_predictions(folds: list[Predictions], samples: Samples) -> Predictions:
    return Predictions(
        samples,
        np.concatenate([fold.inputs for fold in folds]),
        np.concatenate([fold.outputs for fold in folds]),
        np.concatenate([fold.ood_scores for fold in folds]),
        {name: [cell for fold in folds for cell in fold.values[name]] for name in folds[0].values},
        [status for fold in folds for status in fold.statuses],
        [note for fold in folds for note in fold.notes],
    )


@dataclass
class EvaluationReport:
    """The predictions and the metrics of `model` on `data`."""

    model: Model
    data: Dataset  # Only readable samples, of classes that the model knows.
    # The folds of a cross-validation. `data` is then the concatenation of their samples.
    folds: Sequence["EvaluationReport"] = ()
    review: RunReview = field(default_factory=RunReview)

    @cached_property
    def predictions(self) -> Predictions:
        if self.folds:
            return _concatenate_predictions([fold.predictions for fold in self.folds], self.data.samples)
        return self.model.predict_preprocessed(
            self.data.samples, *self.data.preprocess(self.model.preprocess_config)
        )

    @property
    def is_regression(self) -> bool:
        return bool(self.data.paper.quantities)

    @cached_property
    def targets(self) -> np.ndarray:
        """Return the regression targets, or each sample's index among the model's classes."""
        if self.is_regression:
            return self.data.targets
        index_by_label = {
            normalize_label(label): index for index, label in enumerate(self.model.card.outputs)
        }
        model_class_indices = np.array(
            [index_by_label[normalize_label(label)] for label in self.data.outputs]
        )
        return model_class_indices[self.data.targets]

    @cached_property
    def errors(self) -> np.ndarray:
        """Return each sample's squared error or, for a classifier, whether it is misclassified."""
        outputs = self.predictions.outputs
        if self.is_regression:
            return ((outputs - self.targets) ** 2).mean(1)
        return outputs.argmax(1) != self.targets

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        return compute_confusion_matrix(
            self.targets, self.predictions.outputs.argmax(1), len(self.model.card.outputs)
        )

    @cached_property
    def primary_estimate(self) -> Estimate:
        """Return the mean squared error of a regression, or the accuracy of a classifier."""
        values = self.errors if self.is_regression else ~self.errors
        bounds = (0, math.inf) if self.is_regression else (0, 1)
        seed_statistics = [(np.arange(len(values)), create_weighted_mean(values))]
        return Estimate.from_samples(self.data.groups, seed_statistics, bounds)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Return the metrics by name, the primary one first. `constant_*` scores the best constant."""
        if self.is_regression:
            residuals = self.predictions.outputs - self.targets
            quantities = self.data.paper.quantities
            metrics = {
                "mse": self.primary_estimate.value,
                "mae": float(np.abs(residuals).mean()),
                "constant_mse": float(self.targets.var(0).mean()),
            }
            for name, quantity_residuals, targets in zip(
                quantities, residuals.T, self.targets.T, strict=True
            ):
                metrics |= {
                    f"{name}_mse": float(np.square(quantity_residuals).mean()),
                    f"constant_{name}_mse": float(targets.var()),
                }
            return metrics
        class_counts = self.confusion_matrix.sum(1)
        is_present = class_counts > 0
        recalls = self.confusion_matrix.diagonal()[is_present] / class_counts[is_present]
        return {
            "accuracy": self.primary_estimate.value,
            "balanced_accuracy": float(recalls.mean()),
            "constant_accuracy": float(class_counts.max() / class_counts.sum()),
            "calibration_error": compute_calibration_error(self.predictions.outputs.max(1), ~self.errors),
        }

    def format_summary(self) -> str:
        """Return the terminal summary: the primary metric beside that of a constant predictor."""
        name = "mse" if self.is_regression else "accuracy"
        unit = PLAIN if self.is_regression else PERCENT
        samples_text = format_count(len(self.errors), self.data.paper.sample_noun)
        if self.folds:
            samples_text += f" in {len(self.folds)} folds"
        baseline_text = unit.format_value(self.metrics[f"constant_{name}"])
        score_text = (
            f"Test {name} {unit.format_estimate(self.primary_estimate)} on {samples_text} of {self.data.name}"
        )
        return f"{score_text}; a constant gets {baseline_text}\n{self.review.summary}".rstrip()

    def write(
        self,
        directory: Path,
        metadata: dict[str, Any],
        training_sections: Sequence[Section] = (),
        config_sections: Sequence[Section] = (),
    ) -> None:
        """Write `report.html` and `metrics.json` to `directory`. `metadata` is added to the metrics."""
        interval = self.primary_estimate.to_dict()
        content = build_base_metrics(self.predictions, self.data)
        if self.folds:
            content["folds"] = len(self.folds)
        content.update(self.metrics)
        content["interval"] = [interval["low"], interval["high"]]
        if not self.is_regression:
            content["classes"] = self.model.card.outputs
            content["confusion"] = self.confusion_matrix.tolist()
        content.update(self.review.metrics)
        content.update(metadata)
        subtitle = f"A model trained on {self.model.card.data}. Tested on {self.data.describe()}."
        sections = [
            *self.review.sections,
            self._build_score_section(),
            *training_sections,
            self._build_example_section(),
            *config_sections,
        ]
        write_html_report(
            directory / "report.html",
            self.data.paper.title,
            subtitle,
            sections,
            self.data.samples.read_report,
        )
        write_json(directory / "metrics.json", content)

    def _build_score_section(self) -> Section:
        unit = Unit(digits=4) if self.is_regression else PERCENT
        metric_texts = {
            name.replace("_", " "): unit.format_value(value) for name, value in self.metrics.items()
        }
        primary_name = next(iter(metric_texts))
        metric_texts[primary_name] = unit.format_estimate(self.primary_estimate)
        caveats = list_caveats(self.model, self.data)
        if self.folds:
            caveats.append(
                f"The dataset is small, so it is tested by cross-validation in {len(self.folds)} folds: "
                "each sample is predicted by a model that was trained without it."
            )
        blocks: list[Block] = [
            Highlights(metric_texts),
            *(Text(caveat, is_warning=True) for caveat in caveats),
        ]
        explanation = (
            f"The 95% interval resamples whole {self.data.group_noun}s. The constant baseline always "
            "predicts the single value that is best on these samples."
        )
        blocks.append(Text(explanation))
        return Section("Test scores", blocks if self.is_regression else blocks + self._build_class_blocks())

    def _build_class_blocks(self) -> list[Block]:
        """Return the confusion matrix, and the tables of metrics by class and by status."""
        classes = self.model.card.outputs
        counts = self.confusion_matrix

        class_rows = []
        for index, name in enumerate(classes):
            sample_count = counts[index].sum()
            recall = _format_ratio(counts[index, index], sample_count)
            precision = _format_ratio(counts[index, index], counts[:, index].sum())
            class_rows.append((name, sample_count, recall, precision))

        statuses = np.array(self.predictions.statuses)
        status_rows = []
        for status in STATUSES:
            has_status = statuses == status
            if has_status.any() or status == OK:
                accuracy = _format_ratio((~self.errors[has_status]).sum(), has_status.sum())
                status_rows.append((status, int(has_status.sum()), accuracy))

        blocks: list[Block] = []
        if len(classes) <= MAX_CONFUSION_MATRIX_CLASSES:
            blocks.append(Confusion(counts, classes, "Test samples."))
        blocks.append(Table(("class", "samples", "recall", "precision"), class_rows))
        blocks.append(Table(("status", "samples", "accuracy"), status_rows, "The accuracy of each status."))
        return blocks

    @cached_property
    def target_texts(self) -> list[str]:
        targets = self.data.samples.targets
        return [_format_values(values) for values in targets] if self.is_regression else targets

    def format_prediction(self, index: int) -> str:
        outputs = self.predictions.outputs[index]
        return _format_values(outputs) if self.is_regression else self.model.card.outputs[outputs.argmax()]

    @cached_property
    def worst_indices(self) -> list[int]:
        """Return the indices of the largest errors, or of the most confident misclassifications."""
        outputs = self.predictions.outputs
        losses = self.errors if self.is_regression else 1 - outputs[np.arange(len(outputs)), self.targets]
        return [index for index in np.argsort(-losses)[:EXAMPLE_COUNT].tolist() if self.errors[index]]

    def _build_example_section(self) -> Section:
        last_index = len(self.target_texts) - 1
        spaced_indices = np.unique(np.linspace(0, last_index, EXAMPLE_COUNT).astype(int)).tolist()
        indices_by_caption = {
            "Evenly spaced test samples.": spaced_indices,
            "The worst errors.": self.worst_indices,
        }
        galleries: list[Block] = [
            Gallery(build_examples(self.model, self.predictions, indices, self.target_texts), caption)
            for caption, indices in indices_by_caption.items()
            if indices
        ]
        return Section("Examples", galleries)
