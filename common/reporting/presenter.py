"""The hooks with which a paper customizes its reports.

Subclasses import their plotting code lazily, so that `--help` starts quickly.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from common.paper import Paper

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.inference.model import Model, Predictions
    from common.inference.writers import Columns
    from common.reporting.html import Section


class RunReview(NamedTuple):
    """A paper's additions to the evaluation of a finished run."""

    summary: str = ""  # Printed in the terminal.
    metrics: Mapping[str, Any] = {}  # Added to `metrics.json`.
    sections: Sequence["Section"] = ()  # Placed at the start of the report.


class Presenter:
    """The default presentation. A paper may name a subclass in its `prediction/` as `Paper.presenter`."""

    terminal_columns: ClassVar[tuple[str, ...]] = ()  # If empty, the terminal shows all columns.
    writes_video: ClassVar[bool] = False
    bundled_model_notice: ClassVar[str] = ""  # `predict` logs it when it uses `Paper.bundled_model`.

    def get_caption(self, raw: Any) -> str:
        """Return the details of the raw sample `raw` that its image does not show."""
        return ""

    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"] | None:
        """Return the sections of `predict --out x.html`, or None for the default gallery."""
        return None

    def build_sheets(self, predictions: "Predictions") -> dict[str, "Columns"]:
        """Return the sheets that follow `answers` in `predict --out x.xlsx`, by name."""
        return {}

    def write_video(self, predictions: "Predictions", model: "Model", path: Path) -> None:
        """Write the video of `predict --out x.mp4`. It is called only if `writes_video` is set."""
        raise NotImplementedError

    def build_evaluation_report(self, model: "Model", data: "Dataset") -> Any:
        """Return the report that `evaluate` writes, or None for the default `EvaluationReport`."""
        return None

    def review_run(self, predictions: "Predictions", model: "Model", data: "Dataset") -> RunReview:
        """Review a run at the end of `train`, given its `predictions` for the test split of `data`."""
        return RunReview()

    def run_benchmark(self, model: "Model", data: "Dataset") -> tuple[dict[str, float], list["Section"]]:
        """Return the metrics and report sections that `evaluate` adds to the per-sample scores."""
        return {}, []


def load_presenter(paper: Paper) -> Presenter:
    """Import and instantiate the class that `paper.presenter` names."""
    return pkgutil.resolve_name(paper.presenter)()
