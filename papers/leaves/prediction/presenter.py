"""The presentation of species predictions in the terminal and in reports."""

from typing import TYPE_CHECKING

from common.reporting.presenter import Presenter, RunReview

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.inference.model import Model, Predictions
    from common.reporting.html import Section


class LeavesPresenter(Presenter):
    terminal_columns = ("id", "label", "confidence", "status", "note", "label_2", "label_3")
    bundled_model_notice = (
        "This model knows 130 trees of the north-eastern United States, from LeafSnap (Kumar et al., 2012)."
    )

    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"]:
        from papers.leaves.prediction.report import build_report_sections

        return build_report_sections(predictions, model)

    def review_run(self, predictions: "Predictions", model: "Model", data: "Dataset") -> RunReview:
        from papers.leaves.prediction.review import review_background_leakage

        return review_background_leakage(model.card)
