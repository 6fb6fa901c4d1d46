"""The recommended action for each sample.

Each action has a trigger, which more gas can only turn on, and a release, which more gas can only turn off.
An action is latched from its trigger until its release, so it is monotonic in the gases by construction.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from papers.dga.data.oil_test import TAP_CHANGER
from papers.dga.prediction import other_equipment
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.prediction.changes import RELATIVE_ERROR, compute_standard_error
from papers.dga.prediction.ieee_status import IEEEStatus
from papers.dga.prediction.paper_insulation import CO
from papers.dga.prediction.timeline import DAYS_PER_MONTH, DAYS_PER_YEAR
from papers.dga.standards.gases import STATUS_GASES


class Action(NamedTuple):
    """A recommended maintenance action."""

    name: str
    # The number of days until the next sample is due.
    interval_days: int
    # The key of its color in `SEVERITY_COLORS`.
    severity: str
    advice: str


ACT_NOW = Action(
    "act now", 1, "grave", "Call in a specialist today, and consider less load or an outage. Sample daily."
)
INVESTIGATE = Action("investigate", 7, "bad", "Find the cause, with further tests. Sample weekly.")
CHECK_SAMPLE = Action(
    "check the sample",
    14,
    "unknown",
    "The result cannot be relied on. Correct the record, or ask the laboratory and sample again.",
)
CONFIRM = Action("confirm", 30, "doubtful", "Gas may be forming. Take another sample within a month.")
WATCH = Action(
    "watch", 90, "doubtful", "Gas is raised, or its trend is not yet known. Sample every three months."
)
ROUTINE = Action("routine", 365, "sound", "Sample yearly.")
ACTIONS = ACT_NOW, INVESTIGATE, CHECK_SAMPLE, CONFIRM, WATCH, ROUTINE

FAULT_COLUMNS = np.s_[..., :5]
# Normalized energy intensity: the kJ that it takes to form 1 ppm of each fault gas in a cubic metre of oil.
ENERGY = np.array([0, 77.7, 93.5, 104.1, 278.3]) / 22400
# Each row weighs the fault gases for one criterion, which is met at a weighted sum of 1.
# A runaway rate is 2 kJ/m³, 2,000 ppm of H2 or 50 ppm of C2H2 a year.
RUNAWAY_RATE_WEIGHTS = np.array([ENERGY / 2, [1 / 2000, 0, 0, 0, 0], [0, 0, 0, 0, 1 / 50]])
# A severe level is 10 kJ/m³, 2,000 ppm of H2, or 300 ppm of C2H4 with C2H2 counting sixfold.
SEVERE_LEVEL_WEIGHTS = np.array([ENERGY / 10, [1 / 2000, 0, 0, 0, 0], [0, 0, 0, 1 / 300, 1 / 50]])
# From this multiple of a severe level, the action is at least INVESTIGATE.
EXTREME_SEVERITY = 5
# Above this multiple of its alarm limit, CO alone triggers CONFIRM.
EXTREME_CO_RATIO = 2
# The upper bound of a stable gas's growth is less than doubling in a year.
MAX_STABLE_GROWTH = np.log(2)
# Pooled growth up to this fraction a year is not attributed to a fault.
MAX_AGING_GROWTH = 0.1
# Within this interval, one sample cannot lower ACT_NOW below INVESTIGATE.
MAX_FOLLOW_UP_DAYS = 60
# These ppm replace a missing alarm limit. Equipment without a method has IEEE's for a sealed main tank.
DEFAULT_ALARM_LEVELS = np.array([1000, 150, 150, 100, 10])
NO_METHOD_ALARM_LEVELS = np.array([200, 150, 175, 100, 2])
# The zones of Duval's Triangle 2 that indicate overheated contacts.
HEATED_CONTACT_ZONES = ["T2", "T3", "X3"]


def compute_score(gases: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the largest weighted sum of each row of fault `gases`. A missing gas counts as 0."""
    return np.asarray((weights @ np.nan_to_num(gases).T).max(0))


@dataclass
class Assessment:
    """The action logic for a batch of samples.

    Arrays have a row for each sample. Those whose name starts with `gas_` have a column for each of
    `STATUS_GASES`.
    """

    batch: OilTestBatch
    status: IEEEStatus

    def __post_init__(self) -> None:
        batch = self.batch
        status = self.status
        trends = status.trends
        self.arcs_in_oil = batch.equipment == TAP_CHANGER
        has_triangle = np.isin(batch.equipment, list(other_equipment.TRIANGLES))
        self.has_no_method = ~(batch.is_mineral | self.arcs_in_oil | has_triangle)
        self.is_fault_gas = np.pad(batch.is_indicator, ((0, 0), (0, len(STATUS_GASES) - 5)))
        self.fault_level = np.where(batch.is_indicator, np.nan_to_num(trends.level[FAULT_COLUMNS]), 0)

        default_levels = np.where(self.has_no_method[:, None], NO_METHOD_ALARM_LEVELS, DEFAULT_ALARM_LEVELS)
        self.gas_exceeds_default = np.isnan(status.limits.alarm) & ~self.arcs_in_oil[:, None]
        self.gas_exceeds_default &= self.is_fault_gas
        self.gas_exceeds_default[FAULT_COLUMNS] &= self.fault_level > default_levels
        self.gas_is_high = status.is_high | self.gas_exceeds_default
        self.gas_is_very_high = status.is_very_high | self.gas_exceeds_default
        self.is_suspect = (status.fault_gas_status > 1) | self.gas_exceeds_default.any(1)
        # CO indicates a fault only together with an elevated fault gas.
        self.gas_can_alarm = self.is_fault_gas.copy()
        self.gas_can_alarm[:, :5] |= ~np.isnan(status.limits.alarm[FAULT_COLUMNS])
        self.gas_can_alarm[:, CO] = self.is_suspect

        self.rate_limit = np.nan_to_num(status.limits.long_rate)
        # A significant pooled growth makes each gas's rate over the same period count.
        self.is_pooled_rise = trends.pooled_growth.exceeds(MAX_AGING_GROWTH) & (trends.rates.value > 0)
        self.is_pooled_rise &= self.is_fault_gas
        is_pooled_forming = self.is_pooled_rise & (trends.rates.value > self.rate_limit)
        self.gas_is_forming = (trends.rates.exceeds(self.rate_limit) | is_pooled_forming).any(0)
        self.is_gassing = (self.gas_is_forming & self.is_fault_gas).any(1)

    @cached_property
    def gas_rate(self) -> np.ndarray:
        """Return the highest rate in ppm a year that any period shows beyond measurement error, or else 0."""
        rates = self.status.trends.rates
        is_credible = rates.is_significant | self.is_pooled_rise | (self.gas_is_very_high & rates.is_likely)
        return np.asarray(rates.value.max(0, where=is_credible, initial=0))

    @cached_property
    def fault_rate(self) -> np.ndarray:
        """Return `gas_rate` for the five fault gases, with 0 for a gas that forms in normal operation."""
        return np.asarray(self.gas_rate[FAULT_COLUMNS] * self.batch.is_indicator)

    @cached_property
    def may_be_rising(self) -> np.ndarray:
        """Return whether the fault gases show a rise that is too weak for an alarm, but blocks a release."""
        trends = self.status.trends
        pooled = trends.pooled_growth
        pooled_rise = pooled.value > np.maximum(pooled.error, MAX_AGING_GROWTH)
        single_rise = trends.rates.is_likely & (trends.rates.value > self.rate_limit) & self.is_fault_gas
        return np.asarray(pooled_rise.any((0, 2)) | single_rise.any((0, 2)))

    @cached_property
    def has_not_increased(self) -> np.ndarray:
        """Return whether the sample measures every fault gas of the previous one, and shows no increase.

        Their sum must not rise at all, nor any high gas by more than one standard error.
        """
        trends = self.status.trends
        is_compared = ~np.isnan(trends.difference) & self.is_fault_gas
        was_measured = trends.timeline.latch_flags(~np.isnan(trends.level), np.zeros_like(is_compared))
        gas_rose = trends.difference > trends.rises.error[0]
        return np.asarray(
            is_compared.any(1)
            & ~(was_measured & np.isnan(trends.level) & self.is_fault_gas).any(1)
            & (trends.difference.sum(1, where=is_compared).round(6) <= 0)
            & ~(gas_rose & self.gas_is_high & self.gas_can_alarm).any(1)
        )

    @cached_property
    def gas_is_stable(self) -> np.ndarray:
        """Return whether the sample is evidence that the gas is not rising."""
        is_bounded = self.status.trends.max_growth < MAX_STABLE_GROWTH
        return np.asarray(is_bounded & (self.has_not_increased & ~self.may_be_rising)[:, None])

    @cached_property
    def gas_may_be_active(self) -> np.ndarray:
        """Return whether no sample has shown the gas to be stable since its history began or it last rose."""
        trends = self.status.trends
        is_active = trends.timeline.latch_flags(
            self.gas_is_forming | self.is_gassing[:, None], self.gas_is_stable, initial=True
        )
        # A sudden fall starts a history, but must not be more urgent than a smaller fall.
        return np.asarray(is_active & ~np.isnan(trends.level) & (trends.total_before_fall == 0)[:, None])

    @cached_property
    def is_unusable(self) -> np.ndarray:
        """Return whether a fault gas is missing or hidden by a high detection limit, or all five are 0."""
        gases = self.batch.usable_gases[FAULT_COLUMNS]
        is_hidden = (self.batch.detection_limits > self.status.limits.watch)[FAULT_COLUMNS]
        return np.asarray(np.isnan(gases).any(1) | ~gases.any(1) | is_hidden.any(1))

    @cached_property
    def triggers(self) -> dict[Action, np.ndarray]:
        """Return the mask of samples that trigger each action, regardless of the previous action."""
        status = self.status
        trends = status.trends
        may_be_active = self.gas_may_be_active
        severity = compute_score(self.fault_level, SEVERE_LEVEL_WEIGHTS)
        active_level = self.fault_level * may_be_active[FAULT_COLUMNS]
        is_growing = trends.long_term_rate.exceeds(status.limits.long_rate) & self.is_fault_gas
        is_active_fault = (
            (self.gas_is_very_high & may_be_active & self.gas_can_alarm).any(1)
            | (self.is_gassing & (self.has_no_method | (status.fault_gas_status == 3)))
            | is_growing.any(1)
        )
        # At a severe level, a likely rise is enough to investigate, and an extreme level needs none.
        pooled = trends.pooled_growth
        is_likely_rise = (pooled.is_likely & (pooled.value > MAX_AGING_GROWTH)).any((0, 2))
        is_severe = severity >= np.where(is_likely_rise, 1, EXTREME_SEVERITY)
        is_runaway = (compute_score(self.fault_rate, RUNAWAY_RATE_WEIGHTS) >= 1) | (
            compute_score(active_level, SEVERE_LEVEL_WEIGHTS) >= 1
        )
        # At a high level, even a rise of one standard error can be a great deal of gas.
        is_possible_rise = trends.rises.value > np.fmax(trends.rises.error, status.limits.rise)
        is_extreme_co = trends.level[:, CO] > EXTREME_CO_RATIO * status.limits.alarm[:, CO]
        has_unknown_trend = (status.sample_status == 0) & (may_be_active & self.is_fault_gas).any(1)
        return {
            ACT_NOW: is_active_fault & is_runaway & ~self.arcs_in_oil,
            INVESTIGATE: is_active_fault
            | (is_severe & self.is_suspect & ~self.arcs_in_oil)
            | np.isin(self.switching_zones, HEATED_CONTACT_ZONES),
            CONFIRM: (self.is_gassing & (self.switching_zones != "N"))
            | (is_possible_rise & self.gas_is_very_high)[FAULT_COLUMNS].any((0, 2))
            | status.exceeds_rise_limit.any(1)
            | (is_extreme_co & may_be_active[:, CO])
            | ~np.isin(self.switching_zones, ["", "N"]),
            WATCH: self.is_suspect
            | (status.sample_status > 1)
            | self.gas_is_forming[:, CO]
            | self.batch.is_degassed
            | (has_unknown_trend & ~self.arcs_in_oil & ~self.batch.is_mineral),
        }

    @cached_property
    def releases(self) -> dict[Action, np.ndarray]:
        """Return the mask of samples that are evidence against each action."""
        trends = self.status.trends
        is_watched = self.gas_is_high & self.gas_can_alarm
        is_stable = self.has_not_increased & ~self.may_be_rising & (self.gas_is_stable | ~is_watched).all(1)
        max_rate = trends.max_growth.clip(min=0) * compute_standard_error(trends.level) / RELATIVE_ERROR
        rules_out_runaway = compute_score((max_rate * is_watched)[FAULT_COLUMNS], RUNAWAY_RATE_WEIGHTS) < 1
        releases = {
            ACT_NOW: is_stable,
            INVESTIGATE: is_stable & rules_out_runaway,
            CONFIRM: self.has_not_increased,
            WATCH: self.has_not_increased,
        }
        # Normal switching always adds gas, so for a tap changer the zone is the evidence.
        is_normal_switching = self.switching_zones == "N"
        return {action: is_released | is_normal_switching for action, is_released in releases.items()}

    @cached_property
    def switching_zones(self) -> np.ndarray:
        """Return the Triangle 2 zone of each tap changer that arcs in oil, and "" for other equipment."""
        return np.where(self.arcs_in_oil, other_equipment.classify_zones(self.batch), "")

    @cached_property
    def action_indices(self) -> np.ndarray:
        """Return the index in `ACTIONS` of each sample's action."""
        trends = self.status.trends
        is_triggered = np.column_stack(list(self.triggers.values()))
        is_released = np.column_stack([self.releases[action] for action in self.triggers])
        is_act_now = trends.timeline.latch_flags(is_triggered[:, :1], is_released[:, :1])[:, 0]
        # One low sample may have leaked or be mislabeled, so ACT_NOW triggers INVESTIGATE at the next visit.
        follows_act_now = trends.timeline.get_previous_flags(is_act_now, MAX_FOLLOW_UP_DAYS)
        is_triggered[:, 1] |= follows_act_now & ~self.batch.is_degassed
        # A trigger also sets every milder action, so that an alarm steps down one release at a time.
        is_triggered = np.logical_or.accumulate(is_triggered, axis=1)
        masks_by_action = dict(
            zip(self.triggers, trends.timeline.latch_flags(is_triggered, is_released).T, strict=True)
        )
        masks_by_action[CHECK_SAMPLE] = (
            self.is_unusable | self.batch.has_unreadable_date | (trends.total_before_fall > 0)
        )
        masks_by_action[ROUTINE] = np.ones(len(is_triggered), bool)
        return np.asarray(np.argmax([masks_by_action[action] for action in ACTIONS], axis=0))

    @cached_property
    def is_held(self) -> np.ndarray:
        """Return whether the action was triggered by an earlier sample and is not yet released."""
        return np.any(
            [
                (self.action_indices == ACTIONS.index(action)) & ~is_set
                for action, is_set in self.triggers.items()
            ],
            axis=0,
        )

    @cached_property
    def rank_score(self) -> np.ndarray:
        """Return the severity of the fault gases after one more year at their highest measured rates.

        The rates are not tested for significance, since a larger error would then lower the rank.
        """
        trends = self.status.trends
        # A rise over less than a month counts as if it took a month.
        last_rate = np.minimum(trends.rates.value[0], trends.rises.value[0] * DAYS_PER_YEAR / DAYS_PER_MONTH)
        rate = np.fmax(last_rate, np.fmax.reduce(trends.rates.value[1:], initial=0))[FAULT_COLUMNS]
        return np.asarray((self.fault_level + rate * self.batch.is_indicator) @ SEVERE_LEVEL_WEIGHTS.sum(0))

    @cached_property
    def energy_rate(self) -> np.ndarray:
        """Return the rate of fault energy release in kJ/m³ a year.

        It is NaN without a history. For a gas above its alarm limit, it is 0 only once the gas is stable.
        """
        is_unresolved = (self.gas_may_be_active & self.gas_is_very_high & self.is_fault_gas).any(1)
        last_rates = self.status.trends.rates.value[0][FAULT_COLUMNS]
        # An insignificant rise of an unresolved fault is reported as measured, and not as 0.
        unresolved_rates = last_rates * self.batch.is_indicator * is_unresolved[:, None]
        energy_rate = np.fmax(self.fault_rate, unresolved_rates) @ ENERGY
        has_history = ~np.isnan(last_rates).all(1)
        return np.where(has_history & ((energy_rate > 0) | ~is_unresolved), energy_rate, np.nan)
