"""The presentation of DGA predictions in the terminal, the HTML report and the workbook."""

from typing import TYPE_CHECKING

from common.reporting.presenter import Presenter
from papers.dga.data.read import OilTest
from papers.dga.standards.gases import FAULT_GASES

if TYPE_CHECKING:
    from common.inference.model import Model, Predictions
    from common.inference.writers import Columns
    from common.reporting.html import Section


class DGAPresenter(Presenter):
    """The terminal columns, report sections and extra worksheet of DGA predictions."""

    terminal_columns = (
        "id",
        "unit",
        "rank",
        "action",
        "family",
        "family_confidence",
        "label",
        "status",
        "note",
    )

    def get_caption(self, raw: OilTest) -> str:
        return ", ".join(f"{gas} {ppm:g}" for gas, ppm in zip(FAULT_GASES, raw.gases, strict=False))

    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"]:
        from papers.dga.prediction.html_report import build_report_sections

        return build_report_sections(predictions)

    def build_sheets(self, predictions: "Predictions") -> dict[str, "Columns"]:
        from papers.dga.prediction.unit_table import build_unit_table

        return {"units": build_unit_table(predictions)}
