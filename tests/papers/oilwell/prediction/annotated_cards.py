"""Helpers that annotate cards with given labels, so that the rules are tested without a model."""

from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from common.data.samples import Samples
from common.inference.model import Predictions
from papers.oilwell.data.cards import EMPTY_SIGNAL, Card
from papers.oilwell.prediction.diagnose import annotate_predictions
from tests.papers.oilwell.prediction.synthetic_cards import make_pump_card

MODEL = SimpleNamespace(
    card=SimpleNamespace(outputs=["normal", "parted rod"], simulated=False, facts={}),
    preprocess_config=SimpleNamespace(card="both", output="picture"),
    path=Path("nowhere/model.onnx"),
    run_graph=lambda inputs, _: [inputs],
)


class Case(NamedTuple):
    card: Card
    label: str | None
    status: str
    parted_probability: float = 0


def make_case(well_name, label, day=None, card=None, status="ok"):
    """Return a card of the well `well_name`, dated `day` days after 2025-03-01. A `label` of None is
    unreadable.
    """
    card = card or (
        make_pump_card() if label else Card(EMPTY_SIGNAL, EMPTY_SIGNAL, error="the load is constant")
    )
    timestamp = None if day is None else datetime(2025, 3, 1) + timedelta(days=day)
    return Case(
        card._replace(well_name=well_name, timestamp=timestamp), label, status if label else "unreadable"
    )


def annotate_cases(*cases):
    """Return the annotated predictions of `cases`."""
    cards = [case.card for case in cases]
    labels = [case.label for case in cases]
    predictions = Predictions(
        samples=Samples([f"c{index}" for index in range(len(cards))], cards),
        inputs=np.zeros((len(cards), 2)),
        outputs=np.array([[0, case.parted_probability] for case in cases], float),
        ood_scores=np.zeros(len(cards)),
        values={"label": labels, "confidence": [label and 0.9 for label in labels]},
        statuses=[case.status for case in cases],
        notes=[card.error for card in cards],
    )
    annotate_predictions(predictions, MODEL)
    return predictions
