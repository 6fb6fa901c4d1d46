"""The sheet `wells` of `predict --out x.xlsx`: a row for each well, the most urgent first."""

from common.inference.model import Predictions
from common.inference.writers import Columns, create_colored_text
from papers.oilwell.prediction.ranking import rank_wells
from papers.oilwell.prediction.recommendations import URGENCY_COLORS

CHANGE_COLOR = "#cfe3fa"
FIRST_COLUMNS = (
    "well",
    "rank",
    "urgency",
    "family",
    "label",
    "changed_from",
    "since",
    "reason",
    "check",
    "status",
    "note",
    "taken",
    "days_since_last_card",
)
LAST_COLUMNS = "cards", "id", "card", "family_confidence", "confidence", "runner_up", "runner_up_confidence"


def build_wells_sheet(predictions: Predictions) -> Columns:
    """Return the columns of each well's deciding card, in order of rank."""
    wells = rank_wells(predictions)
    card_columns = predictions.columns
    columns = {name: [cells[well.current_index] for well in wells] for name, cells in card_columns.items()}
    columns["well"] = [well.name for well in wells]
    columns["cards"] = [len(well.card_indices) for well in wells]
    columns["urgency"] = [
        create_colored_text(urgency, URGENCY_COLORS[urgency]) for urgency in columns["urgency"]
    ]
    for row_index, well in enumerate(wells):
        if well.latest_error:
            note = f"its latest card is unreadable: {well.latest_error}"
            columns["note"][row_index] = "; ".join(filter(None, (note, columns["note"][row_index])))
    if times := card_columns.get("taken"):
        columns["changed_from"] = [
            well.changed_from and create_colored_text(well.changed_from, CHANGE_COLOR) for well in wells
        ]
        columns["since"] = [None if well.change_index is None else times[well.change_index] for well in wells]
        columns["days_since_last_card"] = [well.days_since_last_card for well in wells]
    other_names = [name for name in columns if name not in (*FIRST_COLUMNS, *LAST_COLUMNS)]
    return {name: columns[name] for name in (*FIRST_COLUMNS, *other_names, *LAST_COLUMNS) if name in columns}
