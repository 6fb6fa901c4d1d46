"""The ranking of transformers by urgency, and the due date of each one's next sample."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from papers.dga.prediction import other_equipment, paper_insulation
from papers.dga.prediction.actions import ACTIONS, Action, Assessment
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.prediction.ieee_status import IEEEStatus
from papers.dga.standards.classical_methods import classify_triangle_1

# The highest O2/N2 at which IEEE's limits for sealed transformers apply.
SEALED_O2_N2 = 0.2


@dataclass
class Fleet:
    """The assessment of all transformers in a batch. Sequences have an entry per sample, unless noted."""

    batch: OilTestBatch
    today: date

    def __post_init__(self) -> None:
        self.assessment = Assessment(self.batch, self.batch.status)
        co_is_forming = self.assessment.gas_is_forming[:, paper_insulation.CO]
        self.insulation_findings = paper_insulation.diagnose_insulation(
            self.batch.status, co_is_forming, self.assessment.is_suspect
        )

    @cached_property
    def zones(self) -> np.ndarray:
        """Return each sample's zone in the Duval triangle for its equipment."""
        main_tank_zones = classify_triangle_1(self.batch.status.trends.level[:, :5])
        return np.where(self.batch.is_mineral, main_tank_zones, other_equipment.classify_zones(self.batch))

    @cached_property
    def actions(self) -> list[Action]:
        return [ACTIONS[index] for index in self.assessment.action_indices.tolist()]

    def find_actions_if_sealed(self) -> dict[int, Action]:
        """Return, by sample index, each action that would differ if a missing O2/N2 were `SEALED_O2_N2`."""
        o2_n2 = self.batch.o2_n2
        is_missing = np.isnan(o2_n2) & self.batch.is_mineral
        if not is_missing.any():
            return {}
        limits, has_company_levels = self.batch.get_limits(np.where(is_missing, SEALED_O2_N2, o2_n2))
        sealed_action_indices = Assessment(
            self.batch, IEEEStatus(self.batch.status.trends, limits, has_company_levels)
        ).action_indices
        changed_indices = np.flatnonzero(
            is_missing & (sealed_action_indices != self.assessment.action_indices)
        )
        return {index: ACTIONS[sealed_action_indices[index]] for index in changed_indices.tolist()}

    @cached_property
    def due_dates(self) -> list[date | None]:
        """Return the date by which each sample's action requires the next sample, or None if undated."""
        interval_days = np.array([action.interval_days for action in ACTIONS])[self.assessment.action_indices]
        ordinals = self.batch.day_ordinals
        due_ordinals = np.where(ordinals > 0, ordinals + interval_days, 0).clip(max=date.max.toordinal())
        unique_ordinals, inverse = np.unique(due_ordinals, return_inverse=True)
        dates = [date.fromordinal(ordinal) if ordinal else None for ordinal in unique_ordinals.tolist()]
        return list(np.array(dates, object)[inverse])

    @cached_property
    def transformer_indices(self) -> np.ndarray:
        """Return the index of the first sample of each sample's transformer.

        A sample without a transformer id counts as a separate transformer.
        """
        first_indices: dict[str | int, int] = {}
        indexed_keys = enumerate(self.batch.transformer_keys)
        return np.array([first_indices.setdefault(key or index, index) for index, key in indexed_keys], int)

    @cached_property
    def ranked_indices(self) -> list[int]:
        """Return one sample index per transformer, most urgent first.

        It is the transformer's most urgent sample since its latest reliable analysis.
        """
        batch = self.batch
        assessment = self.assessment
        ordinals = batch.day_ordinals
        is_reliable = ~assessment.is_unusable & (batch.status.trends.total_before_fall == 0)
        latest_ordinals = np.zeros(len(ordinals), int)
        np.maximum.at(latest_ordinals, self.transformer_indices, ordinals * is_reliable)
        is_current = (ordinals == 0) | (ordinals >= latest_ordinals[self.transformer_indices])
        order = np.lexsort(
            (-batch.status.alarm_ratio.max(1), -assessment.rank_score, assessment.action_indices)
        )
        order = order[is_current[order]]
        _, first_indices = np.unique(self.transformer_indices[order], return_index=True)
        return list(order[np.sort(first_indices)].tolist())

    @cached_property
    def ranks(self) -> list[int]:
        """Return the rank of each sample's transformer, starting at 1."""
        transformer_ranks = np.zeros(len(self.transformer_indices), int)
        transformer_ranks[self.transformer_indices[self.ranked_indices]] = np.arange(
            1, len(self.ranked_indices) + 1
        )
        return list(transformer_ranks[self.transformer_indices].tolist())

    @cached_property
    def is_overdue(self) -> list[bool]:
        """Return whether the next sample of each sample's transformer was due before `today`."""
        due_dates = (self.due_dates[index] for index in self.ranked_indices)
        is_overdue_by_rank = [due_date is not None and due_date < self.today for due_date in due_dates]
        return [is_overdue_by_rank[rank - 1] for rank in self.ranks]
