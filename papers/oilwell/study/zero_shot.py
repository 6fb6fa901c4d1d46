"""The bundled model on real cards: its accuracy, and the precision and coverage of the status `ok`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split, find_first_occurrences
from common.inference.model import OK, Model, Predictions
from common.reporting.claims import OURS, Claim, higher
from common.reporting.html import Section, Table
from common.reporting.intervals import PERCENT, Estimate, WeightedStatistic
from common.study.plan import Results, Row, Study
from papers.oilwell.data.conditions import FLUID_POUND, NORMAL, SAND
from papers.oilwell.data.teacher import BUNDLED_MODEL_PATH
from papers.oilwell.prediction.families import get_family
from papers.oilwell.prediction.recommendations import get_recommendation
from papers.oilwell.study.baselines import run_extra_trees

# The development half of `owid`: half of each condition's wells, drawn at random.
DEVELOPMENT_WELLS = (
    "A0101 A0104 A0105 A0107 A0109 A0110 A0134 A01_141421 A01test3 A0202 A0210 A02test2 A0301 A0314 A03test8 "
    "A0406 A0407 A0501 A05test2 A0601 A06_141735 A06test4 A0701 A0703 A0801 A0905 A1001 A11test1 B0205"
)
CONDITIONS_BY_COMPOUND_LABEL = {
    "normal with inertia": {NORMAL},
    "sand with insufficient liquid": {SAND, FLUID_POUND},
}
TREES = "Extra trees, trained on the other half"
MIN_OK_PRECISION = 0.9
PREFACES = {
    "owid": "Inertia counts as normal, and sand with insufficient liquid as either condition.",
    "oilfield": "A group of near-duplicate cards stands for a well. A double valve leak is unknown to the "
    "model, and always counts as an error. All of these cards shaped the simulator and the choice of "
    "families, so the held-out half is optimistic too.",
}


class ZeroShotStudy(Study):
    """The evaluation of the bundled model, which is trained on no real card."""

    @property
    def name(self) -> str:
        return f"{self.data.name}, without labels"

    @property
    def preface(self) -> str:
        return PREFACES[self.data.name]

    @cached_property
    def predictions(self) -> Predictions:
        return Model(self.data.paper, BUNDLED_MODEL_PATH).predict(self.data.samples)

    def rows(self) -> list[Row]:
        return [
            Row(
                TREES,
                recipe="best",
                splitter=_split_in_halves,
                splitter_description="by well",
                estimator=run_extra_trees,
                is_listed=False,
            )
        ]

    def claims(self, results: Results) -> list[Claim]:
        is_held_out = ~select_development_half(self.data)
        is_ok = np.array(self.predictions.statuses) == OK
        targets = self.data.samples.targets
        tree_matches = [
            match_labels([self.data.outputs[index] for index in outcome["outputs"].argmax(1)], targets)
            for _, outcome in results[TREES].trials
        ]
        label_matches = [match_labels(self.predictions["label"], targets)] * len(tree_matches)
        family_matches = [match_families(self.predictions["family"], targets)] * len(tree_matches)
        wells = f"{self.data.name}'s held-out wells"
        return [
            higher(
                f"On {wells}, the bundled model beats extra trees trained on the others",
                OURS,
                self._estimate_mean(label_matches, is_held_out, per_well=True),
                self._estimate_mean(tree_matches, is_held_out, per_well=True),
            ),
            higher(
                f"On {wells}, over {MIN_OK_PRECISION:.0%} of its ok cards have the right family",
                OURS,
                self._estimate_mean(family_matches, is_held_out & is_ok),
                Estimate.from_exact_value(MIN_OK_PRECISION),
            ),
        ]

    def sections(self, results: Results) -> list[Section]:
        label_matches = match_labels(self.predictions["label"], self.data.samples.targets)
        family_matches = match_families(self.predictions["family"], self.data.samples.targets)
        is_ok = np.array(self.predictions.statuses) == OK
        is_development = select_development_half(self.data)
        is_any = np.ones_like(is_ok)
        halves = {
            "Held-out half": ~is_development,
            "Development half (optimistic)": is_development,
            "All (optimistic)": is_any,
        }
        metrics = [
            ("Coverage of ok", is_ok, is_any, False),
            ("Precision of ok: family", family_matches, is_ok, False),
            ("Precision of ok: label", label_matches, is_ok, False),
            ("Precision of ok: family, each well counted once", family_matches, is_ok, True),
            ("Accuracy: family", family_matches, is_any, False),
            ("Accuracy: label", label_matches, is_any, False),
            ("Accuracy: label, each well counted once", label_matches, is_any, True),
        ]
        rows = [("Cards", *(str(half.sum()) for half in halves.values()))]
        for name, values, mask, per_well in metrics:
            estimates = [self._estimate_mean([values], mask & half, per_well) for half in halves.values()]
            rows.append((name, *map(PERCENT.format_estimate, estimates)))
        return [Section("The bundled model", [Table(("Metric", *halves), rows)])]

    def _estimate_mean(
        self, values_by_seed: Sequence[np.ndarray], mask: np.ndarray, per_well: bool = False
    ) -> Estimate:
        """Average over the cards in `mask`. With `per_well`, weight each by 1 / its well's card count."""
        groups = self.data.groups
        indices = np.flatnonzero(mask)
        card_weights = 1 / np.bincount(groups)[groups[indices]] if per_well else np.ones(len(indices))

        def make_statistic(values: np.ndarray) -> WeightedStatistic:
            return lambda weights: weights @ (card_weights * values[indices]) / (weights @ card_weights)

        statistics = [(indices, make_statistic(values)) for values in values_by_seed]
        return Estimate.from_samples(groups, statistics, (0, 1))


def match_labels(labels: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """Return whether each of `labels` names a condition of its target."""
    pairs = zip(labels, targets, strict=True)
    return np.array([bool(_get_conditions(label) & _get_conditions(target)) for label, target in pairs])


def match_families(families: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """Return whether each of `families` holds a condition of its target."""
    pairs = zip(families, targets, strict=True)
    return np.array([family in map(get_family, _get_conditions(target)) for family, target in pairs])


def select_development_half(data: Dataset) -> np.ndarray:
    """Return a mask of the cards on which the rules for `ok` were designed.

    On `oilfield` these are every other group, in the order of the groups' first cards.
    """
    if data.name == "owid":
        return np.isin([card.well_name for card in data.samples.raw], DEVELOPMENT_WELLS.split())
    _, group_numbers = np.unique(find_first_occurrences(data.groups.tolist()), return_inverse=True)
    return group_numbers % 2 == 0


def _get_conditions(label: str) -> set[str]:
    """Return the bundled model's names for `label`. A label that it lacks matches only itself."""
    return CONDITIONS_BY_COMPOUND_LABEL.get(label) or {get_recommendation(label).condition or label}


def _split_in_halves(data: Dataset, config: Config) -> list[Split]:
    is_development = select_development_half(data)
    return [Split(np.flatnonzero(is_development), np.zeros(0, int), np.flatnonzero(~is_development))]
