"""The presentation of predictions in the terminal, the workbook and the HTML report."""

from typing import TYPE_CHECKING

from common.reporting.presenter import Presenter
from papers.oilwell.data.cards import Card
from papers.oilwell.prediction.display_units import describe_card_size

if TYPE_CHECKING:
    from common.inference.model import Model, Predictions
    from common.inference.writers import Columns
    from common.reporting.html import Section


class OilWellPresenter(Presenter):
    terminal_columns = ("id", "rank", "family", "status", "label", "reason", "check", "note")

    def get_caption(self, raw: Card) -> str:
        return describe_card_size(raw)

    def build_sheets(self, predictions: "Predictions") -> dict[str, "Columns"]:
        from papers.oilwell.prediction.workbook import build_wells_sheet

        return {"wells": build_wells_sheet(predictions)}

    def build_sections(self, predictions: "Predictions", model: "Model") -> list["Section"]:
        from papers.oilwell.prediction.html_report import build_well_sections

        return build_well_sections(predictions, model)
