"""The evaluation of an anomaly model on labeled frames. Every class but its normal one counts as a defect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.data.samples import normalize_label
from common.errors import UserError
from common.inference.model import Model, Predictions
from common.reporting.evaluation import build_base_metrics, list_caveats
from common.reporting.html import Block, Figure, Highlights, Section, Table, Text, write_html_report
from common.reporting.intervals import PERCENT, PLAIN, Estimate, create_weighted_mean
from common.reporting.plots import open_chart
from common.reporting.presenter import RunReview
from common.reporting.roc import create_binary_auc_statistic
from common.utils.io import write_json
from common.utils.text import format_count, format_list
from papers.weldpool.data.labels import NORMAL_CLASS_NAMES
from papers.weldpool.prediction.anomaly import ANOMALY_SCORE
from papers.weldpool.prediction.anomaly_report import SCORE_EXPLANATION, build_top_score_gallery

MAX_POINTS_PER_CLASS = 300
METRIC_TITLES = {
    "roc_area": "ROC area",
    "good_over_limit": "good frames over the limit",
    "defects_over_limit": "defects over the limit",
}


@dataclass
class AnomalyEvaluationReport:
    """The counterpart of `EvaluationReport` for an anomaly model. `data` must be readable."""

    model: Model
    data: Dataset
    review: RunReview = field(default_factory=RunReview)

    @cached_property
    def predictions(self) -> Predictions:
        return self.model.predict_preprocessed(
            self.data.samples, *self.data.preprocess(self.model.preprocess_config)
        )

    @cached_property
    def is_defect(self) -> np.ndarray:
        """A mask of the defects. All standard names of the normal class, such as `ok`, are equivalent."""
        model_class = normalize_label(self.model.card.outputs[0])
        normal_names = NORMAL_CLASS_NAMES if model_class in NORMAL_CLASS_NAMES else {model_class}
        normal_data_classes = [
            name for name in self.data.outputs if normalize_label(name) in NORMAL_CLASS_NAMES
        ]
        if model_class not in NORMAL_CLASS_NAMES and normal_data_classes:
            raise UserError(
                f"the model's normal class is {model_class}; "
                f"if {format_list(normal_data_classes)} is the same class, rename it to match"
            )
        is_defect_class = np.array([normalize_label(name) not in normal_names for name in self.data.outputs])
        return is_defect_class[self.data.targets]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The metrics that the test frames support. The ROC area needs good frames and defects."""
        scores = self.predictions.more[ANOMALY_SCORE]
        is_defect = self.is_defect
        statistics = {
            name: (np.flatnonzero(mask), create_weighted_mean(scores[mask] > 1))
            for name, mask in (("good_over_limit", ~is_defect), ("defects_over_limit", is_defect))
            if mask.any()
        }
        if len(statistics) == 2:
            statistics = {
                "roc_area": (np.arange(len(scores)), create_binary_auc_statistic(is_defect, scores)),
                **statistics,
            }
        return {
            name: Estimate.from_samples(self.data.groups, [statistic], (0, 1))
            for name, statistic in statistics.items()
        }

    @property
    def metrics(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.estimates.items()}

    @property
    def formatted_metrics(self) -> dict[str, str]:
        return {
            METRIC_TITLES[name]: (PLAIN if name == "roc_area" else PERCENT).format_estimate(estimate)
            for name, estimate in self.estimates.items()
        }

    def format_summary(self) -> str:
        metrics_text = "; ".join(f"{name} {value}" for name, value in self.formatted_metrics.items())
        return f"Test on {format_count(len(self.predictions), 'frame')} of {self.data.name}: {metrics_text}"

    def write(
        self,
        directory: Path,
        metadata: dict[str, Any],
        training_sections: Sequence[Section] = (),
        config_sections: Sequence[Section] = (),
    ) -> None:
        """Write `metrics.json` and `report.html` to `directory`."""
        estimates = {name: estimate.to_dict() for name, estimate in self.estimates.items()}
        content = {
            **build_base_metrics(self.predictions, self.data),
            **{name: estimate["value"] for name, estimate in estimates.items()},
            "intervals": {name: [estimate["low"], estimate["high"]] for name, estimate in estimates.items()},
            **self.review.metrics,
            **metadata,
        }
        galleries: list[Block] = [
            build_top_score_gallery(
                self.predictions, np.flatnonzero(mask), self.data.samples.targets, subset_name
            )
            for subset_name, mask in (("good frames", ~self.is_defect), ("defects", self.is_defect))
            if mask.any()
        ]
        subtitle = f"A model of the good welds of {self.model.card.data}. Tested on {self.data.describe()}."
        sections = [
            *self.review.sections,
            self._build_score_section(),
            *training_sections,
            Section("Examples", galleries),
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
        notes = list_caveats(self.model, self.data)
        if not self.is_defect.any():
            notes.append("No defect was tested, so the detection rate is unknown.")
        scores_by_class = {
            name: self.predictions.more[ANOMALY_SCORE][self.data.targets == class_index]
            for class_index, name in enumerate(self.data.outputs)
        }
        rows = [
            (
                name,
                len(class_scores),
                f"{np.median(class_scores):.2f}",
                PERCENT.format_value(np.mean(class_scores > 1)),
            )
            for name, class_scores in scores_by_class.items()
        ]
        blocks: list[Block] = [
            Highlights(self.formatted_metrics),
            *(Text(note, is_warning=True) for note in notes),
        ]
        blocks += [
            Text(f"{SCORE_EXPLANATION} The 95% intervals resample whole runs."),
            _plot_scores_by_class(scores_by_class),
        ]
        return Section(
            "Test scores", [*blocks, Table(("class", "tested", "median score", "over the limit"), rows)]
        )


def _plot_scores_by_class(scores_by_class: dict[str, np.ndarray]) -> Figure:
    caption = "Each dot is a frame. The dashed line is the limit."
    with open_chart(caption, (11, 1 + 0.3 * len(scores_by_class))) as (axes, figure):
        for row, class_scores in enumerate(scores_by_class.values()):
            plotted_scores = class_scores[:: 1 + len(class_scores) // MAX_POINTS_PER_CLASS]
            axes.plot(
                plotted_scores,
                row + np.linspace(-0.25, 0.25, len(plotted_scores)),
                ".",
                color="C0",
                markersize=4,
            )
        axes.axvline(1, color="black", linestyle="--", linewidth=1)
        axes.set_yticks(range(len(scores_by_class)), list(scores_by_class))
        axes.set(xlabel="anomaly score", ylim=(len(scores_by_class) - 0.5, -0.5))
    return figure
