"""The summary with one row per transformer, for the workbook's `units` sheet and the HTML report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.prediction.actions import Assessment
from papers.dga.prediction.fleet import Fleet
from papers.dga.standards.gases import CLASSES, NORMAL, STATUS_GASES

if TYPE_CHECKING:
    from common.inference.model import Predictions

ZONE_DESCRIPTIONS = CLASSES | {
    "T1": "thermal fault below 300 °C",
    "T2": "thermal fault of 300 to 700 °C",
    "DT": "discharge and overheating together",
    "S": "stray gassing of the oil",
}
TAP_CHANGER_ZONE_DESCRIPTIONS = {
    "N": "normal switching",
    "D1": "abnormal arcing",
    "X1": "abnormal arcing, or contacts beginning to overheat",
    "X3": "contacts overheating, or severe arcing",
    "T2": "coked contacts at 300 to 700 °C",
    "T3": "coked contacts above 700 °C",
}
PREDICTION_COLUMNS = (
    *("ieee_status", "evidence", "energy_rate", "co2_co", "paper_insulation"),
    *("family", "family_confidence", "label", "confidence", "status", "note", *STATUS_GASES, "id"),
)


def build_unit_table(predictions: "Predictions") -> dict[str, list[Any]]:
    """Return a row for each transformer, most urgent first, from the sample that determines its rank."""
    fleet: Fleet = predictions.findings
    columns = predictions.columns
    ranked_indices = fleet.ranked_indices

    def select_columns(*names: str) -> dict[str, list[Any]]:
        return {name: [columns[name][index] for index in ranked_indices] for name in names if name in columns}

    return {
        **select_columns("rank"),
        "unit": [get_display_name(predictions, index) for index in ranked_indices],
        **select_columns("action", "resample_by", "overdue", "date"),
        "finding": ["; ".join(describe_findings(predictions, index)) for index in ranked_indices],
        **select_columns(*PREDICTION_COLUMNS),
    }


def get_display_name(predictions: "Predictions", index: int) -> str:
    """Return the transformer id of the sample at `index`, or else a name from its sample id."""
    return predictions.samples.raw[index].transformer_id or f"sample {predictions.samples.ids[index]}"


def describe_findings(predictions: "Predictions", index: int) -> list[str]:
    """Return phrases that describe the condition of the sample at `index`, the main finding first."""
    fleet: Fleet = predictions.findings
    trends = fleet.batch.status.trends
    phrases = _describe_fault(predictions, index)
    is_notable = fleet.assessment.is_suspect[index] or fleet.assessment.is_held[index]
    if is_notable and fleet.batch.equipment[index] != TAP_CHANGER:
        phrases.append(_describe_trend(fleet.assessment, index))
    if trends.total_before_fall[index]:
        phrases = ["the gas fell suddenly", "degassed, or the wrong bottle?"]
    if fleet.insulation_findings[index]:
        phrases = (
            [fleet.insulation_findings[index]]
            if phrases == [CLASSES[NORMAL]]
            else [*phrases, fleet.insulation_findings[index]]
        )
    return phrases


def _describe_trend(assessment: Assessment, index: int) -> str:
    """Describe the trend of the fault gases of the sample at `index`."""
    if assessment.is_gassing[index]:
        return "gas is forming now"
    if np.isnan(assessment.status.trends.difference[index]).all():
        return "too little history to tell whether it is active"
    if assessment.may_be_rising[index]:
        return "perhaps still rising"
    if assessment.is_held[index]:
        return "the earlier action stands until samples rule out a rise"
    may_be_active = assessment.gas_may_be_active[index] & assessment.gas_is_high[index]
    if (may_be_active & assessment.gas_can_alarm[index]).any():
        return "not yet shown to be at rest"
    return "at rest"


def _describe_fault(predictions: "Predictions", index: int) -> list[str]:
    """Describe the diagnosis of the sample at `index`. The family, if any, precedes the subtype."""
    fleet: Fleet = predictions.findings
    label = predictions.values["label"][index]
    zone = fleet.zones[index]
    equipment = fleet.batch.equipment[index]
    if not fleet.batch.is_readable[index]:
        return ["the sample cannot be read"]
    if equipment == TAP_CHANGER:
        return [TAP_CHANGER_ZONE_DESCRIPTIONS.get(zone, "too little gas to judge")]
    if not fleet.batch.is_mineral[index]:
        return [ZONE_DESCRIPTIONS.get(label, "not judged"), equipment]
    if not fleet.assessment.is_suspect[index]:
        if fleet.assessment.is_unusable[index]:
            return ["the analysis is incomplete"]
        return ["gas is low, but forming" if fleet.assessment.is_gassing[index] else CLASSES[NORMAL]]
    if label == NORMAL:
        return ["raised gas, of no clear fault"]
    subtype = f"{ZONE_DESCRIPTIONS.get(label, label)}, {predictions.values['confidence'][index]:.0%}"
    family = predictions.extra["family"][index]
    if family in (None, ZONE_DESCRIPTIONS.get(label)):
        return [subtype]
    return [f"{family} fault, {predictions.extra['family_confidence'][index]:.0%}", subtype]
