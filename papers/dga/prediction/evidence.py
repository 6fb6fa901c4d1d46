"""Text that explains each sample's status, and warnings about suspect readings."""

from collections import defaultdict

import numpy as np

from papers.dga.prediction.actions import Assessment
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.standards.gases import STATUS_GASES


def format_ppm(ppm: float) -> str:
    """Format `ppm` as an integer from 100 upward, and with 3 significant digits below that."""
    return f"{ppm:,.0f}" if abs(ppm) >= 100 else f"{ppm:.3g}"


def format_evidence(assessment: Assessment) -> list[str]:
    """Return each sample's level, rise and rate of every gas that is high or forming, the highest first."""
    status = assessment.status
    trends = status.trends
    limits = status.limits
    is_notable = (status.gas_status > 1) | assessment.gas_is_forming | assessment.gas_exceeds_default
    order = np.argsort(-status.alarm_ratio, kind="stable")
    rows, order_indices = np.nonzero(np.take_along_axis(is_notable, order, 1))
    gas_indices = order[rows, order_indices]

    # A monitor's daily rise is dominated by noise, so a significant monthly rise replaces it.
    rises = trends.rises
    is_significant = rises.is_significant.any(0)
    rise = np.where(
        is_significant, rises.value.max(0, where=rises.is_significant, initial=0), trends.difference
    )
    uses_ieee_rate = status.exceeds_rate_limit & ~is_significant
    rate = np.where(uses_ieee_rate, trends.ieee_rate.value, assessment.gas_rate)
    text_fields = (
        (" {} ppm", trends.level, is_notable),
        (" (limit {})", np.where(status.is_very_high, limits.alarm, limits.watch), status.is_high),
        (", up {}", rise, rise > 0),
        (", down {}", -rise, rise < 0),
        (", unchanged", rise, rise == 0),
        (" (limit {})", limits.rise, status.exceeds_rise_limit),
        (" ppm", rise, ~status.exceeds_rise_limit & (abs(rise) > 0)),
        (", {} ppm a year", rate, rate > 0),
        (" (limit {})", limits.select_rate(trends.is_long_span), status.exceeds_rate_limit & (rate > 0)),
    )
    texts = np.array(STATUS_GASES, object)[gas_indices]
    for template, values, is_shown in text_fields:
        shown_indices = np.flatnonzero(is_shown[rows, gas_indices])
        unique_values, inverse = np.unique(
            values[rows[shown_indices], gas_indices[shown_indices]].round(1), return_inverse=True
        )
        texts[shown_indices] += np.array(
            [template.format(format_ppm(ppm)) for ppm in unique_values.tolist()], object
        )[inverse]
    texts_by_row = defaultdict(list)
    for row, text in zip(rows.tolist(), texts.tolist(), strict=True):
        texts_by_row[row].append(text)
    return ["; ".join(texts_by_row.get(row, ())) for row in range(len(rate))]


def find_suspect_readings(batch: OilTestBatch) -> dict[int, str]:
    """Return a warning, by sample index, for each unconfirmed monitor spike and each sudden fall."""
    trends = batch.status.trends
    warnings = {}
    is_unconfirmed_spike = (
        trends.is_spike & (batch.usable_gases >= batch.status.limits.watch) & ~batch.status.is_high
    )
    for index, gas in np.argwhere(is_unconfirmed_spike).tolist():
        reading = format_ppm(batch.usable_gases[index, gas])
        level = format_ppm(trends.level[index, gas])
        warnings[index] = (
            f"{STATUS_GASES[gas]} alone jumped from {level} to {reading} ppm, which counts only if it lasts"
        )
    for index in np.flatnonzero(trends.total_before_fall).tolist():
        previous_total = format_ppm(trends.total_before_fall[index])
        current_total = format_ppm(np.nansum(trends.level[index, :5]))
        warnings[index] = (
            f"the fault gases fell from {previous_total} to {current_total} ppm: "
            "degassed, or the wrong bottle?"
        )
    return warnings
