"""The sweep of PSdropout's threshold p0, which the paper does not give."""

from dataclasses import dataclass, replace

import numpy as np

from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, UNDECIDED, Claim, mark_as_extra
from common.reporting.html import Figure, Section, Table
from common.reporting.intervals import PERCENT
from common.reporting.plots import open_chart
from common.study.plan import Results, Row
from common.study.results import Result
from papers.hazmat.study.controls import compare_test_scores, estimate_masked_fraction
from papers.hazmat.study.loss_claims import estimate_min_loss
from papers.hazmat.study.methods import (
    DROPOUT,
    NO_DROPOUT,
    NO_MASK,
    PSDROPOUT,
    MethodResults,
    get_network_config,
    select_method_results,
)
from papers.hazmat.study.metrics import LOSS_UNIT, estimate_accuracy, estimate_loss

# Dropout at 0.5 limits the update frequency to about 0.5, so a higher threshold would mask every unit.
THRESHOLDS = 0.1, 0.2, 0.4
VERDICT_PHRASES = {
    HOLDS: "lowers the test loss",
    FAILS: "raises the test loss",
    NO_DIFFERENCE: "makes no real difference to the test loss",
    UNDECIDED: "has an undecided effect on the test loss",
}


def create_sweep_rows(psdropout_row: Row) -> list[Row]:
    """Return a copy of `psdropout_row` for each of `THRESHOLDS`."""
    return [
        replace(
            psdropout_row,
            name=_format_row_name(psdropout_row, threshold),
            overrides={**psdropout_row.overrides, "network.threshold": threshold},
            is_main=False,
        )
        for threshold in THRESHOLDS
    ]


@dataclass(frozen=True)
class ThresholdSweep:
    """The results of one scene's methods, and those of PSdropout at every positive threshold."""

    methods: MethodResults
    candidates: list[Result]  # In ascending order of threshold.

    @classmethod
    def from_results(cls, results: Results, scene: str) -> "ThresholdSweep":
        methods = select_method_results(results, scene)
        psdropout = methods[PSDROPOUT]
        swept_results = [results[_format_row_name(psdropout.row, threshold)] for threshold in THRESHOLDS]
        return cls(methods, sorted([psdropout, *swept_results], key=_get_threshold))

    @property
    def has_validation(self) -> bool:
        return all(len(trial.split.validation) for trial, _ in self.methods[PSDROPOUT].trials)

    def select_by_validation(self) -> Result:
        """Return each seed's trials at the threshold with that seed's lowest validation loss.

        One threshold for all seeds would leak, because one seed validates on blocks that another tests.
        """
        losses = [estimate_loss(result, "validation").by_seed for result in self.candidates]
        trials = [
            trial
            for seed_index, candidate_index in enumerate(np.argmin(np.nan_to_num(losses, nan=np.inf), 0))
            for trial in self.candidates[candidate_index].trials_by_seed[seed_index]
        ]
        return replace(self.methods[PSDROPOUT], trials=trials)

    def build_claims(self) -> list[Claim]:
        """Return the extra claim that a tuned mask helps, if there are validation frames to tune it on."""
        if not self.has_validation:
            return []
        text = "With p0 chosen on validation frames, PSdropout has a lower test loss than without a mask"
        return [mark_as_extra(compare_test_scores(text, self.select_by_validation(), self.methods[NO_MASK]))]

    def summarize(self) -> str:
        """Return the effect of the highest threshold, and that of a threshold chosen on validation frames."""
        highest = self.candidates[-1]
        masked_percent = PERCENT.format_value(estimate_masked_fraction(highest).value)
        min_loss_text = LOSS_UNIT.format_value(estimate_min_loss(highest).value)
        text = (
            f"Raising p0 to {_get_threshold(highest):g} masks {masked_percent} of the units, and the lowest "
            f"training loss is then {min_loss_text}."
        )
        if not self.has_validation:
            return text
        (claim,) = self.build_claims()
        selected_configs = (trial.config for trial, _ in self.select_by_validation().trials)
        thresholds_text = ", ".join(
            f"{get_network_config(config).threshold:g}" for config in selected_configs
        )
        return (
            f"{text} With p0 chosen on each seed's validation frames ({thresholds_text}), the mask "
            f"{VERDICT_PHRASES[claim.verdict]}: the difference from p0 = 0 is {claim.effect_text}."
        )

    def build_section(self) -> Section:
        swept_results = [self.methods[NO_MASK], *self.candidates]
        rows = [
            self._format_row(
                f"p0 = {_get_threshold(result):g}", result, estimate_masked_fraction(result).value
            )
            for result in swept_results
        ]
        rows += [self._format_row(name, self.methods[name], 0) for name in (DROPOUT, NO_DROPOUT)]
        header = (
            "Method",
            "Units masked",
            "Lowest training loss",
            "Validation loss",
            "Test loss (95% interval)",
            "Test accuracy",
        )
        table = Table(header, rows, "On the clean scene. The masked fraction is that of the last step.")
        return Section("The mask and its threshold p0", [table, self._plot_losses(swept_results)])

    def _format_row(self, name: str, result: Result, masked_fraction: float) -> tuple[str, ...]:
        return (
            name,
            PERCENT.format_value(masked_fraction),
            LOSS_UNIT.format_value(estimate_min_loss(result).value),
            LOSS_UNIT.format_value(estimate_loss(result, "validation").value)
            if self.has_validation
            else "n/a",
            LOSS_UNIT.format_estimate(estimate_loss(result)),
            PERCENT.format_value(estimate_accuracy(result).value),
        )

    def _plot_losses(self, swept_results: list[Result]) -> Figure:
        percents = [100 * estimate_masked_fraction(result).value for result in swept_results]
        losses = [estimate_min_loss(result).value for result in swept_results]
        with open_chart("The lowest training loss at each p0, as the mean over seeds.") as (axes, figure):
            axes.plot(percents, losses, marker="o", label=PSDROPOUT)
            for result, point in zip(swept_results, zip(percents, losses, strict=True), strict=True):
                label = f"{_get_threshold(result):g}"
                axes.annotate(label, point, xytext=(0, 6), textcoords="offset points", ha="center")
            for name in (DROPOUT, NO_DROPOUT):
                axes.plot((0, 100), [estimate_min_loss(self.methods[name]).value] * 2, "--", label=name)
            axes.set(xlabel="units masked (%)", ylabel="lowest training loss")
            axes.margins(y=0.15)
            axes.legend()
        return figure


def _format_row_name(psdropout_row: Row, threshold: float) -> str:
    return f"{psdropout_row.name} with p0 = {threshold}"


def _get_threshold(result: Result) -> float:
    return get_network_config(result.config).threshold
