"""The presentation of steering predictions in the terminal, reports and videos."""

from pathlib import Path
from typing import TYPE_CHECKING

from common.reporting.presenter import Presenter, RunReview

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.inference.model import Model, Predictions
    from common.reporting.html import Section


class HazmatPresenter(Presenter):
    terminal_columns = ("id", "angle", "throttle", "status", "driver_angle", "driver_throttle", "note")
    writes_video = True

    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"]:
        from papers.hazmat.prediction.report import build_report_sections

        return build_report_sections(predictions, model)

    def write_video(self, predictions: "Predictions", model: "Model", path: Path) -> None:
        from papers.hazmat.prediction.video import write_drive_video

        write_drive_video(predictions, path)

    def review_run(self, predictions: "Predictions", model: "Model", data: "Dataset") -> RunReview:
        from papers.hazmat.prediction.readiness import assess_readiness

        return assess_readiness(predictions, model, data)

    def run_benchmark(self, model: "Model", data: "Dataset") -> tuple[dict[str, float], list["Section"]]:
        from papers.hazmat.prediction.closed_loop import run_closed_loop_benchmark

        return run_closed_loop_benchmark(model) if data.is_simulated else ({}, [])
