"""The presenter, which gives anomaly models their own reports. Classifiers use the default ones."""

from typing import TYPE_CHECKING

from common.reporting.presenter import Presenter

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.inference.model import Model, Predictions
    from common.reporting.html import Section
    from papers.weldpool.prediction.anomaly_evaluation import AnomalyEvaluationReport


class WeldPresenter(Presenter):
    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"] | None:
        from papers.weldpool.prediction.anomaly_report import build_anomaly_sections

        return build_anomaly_sections(predictions, model) if model.is_one_class else None

    def build_evaluation_report(self, model: "Model", data: "Dataset") -> "AnomalyEvaluationReport | None":
        from papers.weldpool.prediction.anomaly_evaluation import AnomalyEvaluationReport

        return AnomalyEvaluationReport(model, data) if model.is_one_class else None
