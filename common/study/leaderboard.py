"""A benchmark's ranking on its test folds, with paired differences from `best` and the strongest baseline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from common.reporting.html import Block, Table, Text
from common.reporting.intervals import PERCENT, Estimate, Unit, create_weighted_mean
from common.reporting.terminal import render_text_table
from common.study.folds import Folds
from common.study.results import Result
from common.utils.logging import escape_control_characters

# The kinds of model on a leaderboard.
BEST_RECIPE = "recipe"
PAPER_NETWORK = "paper's network"
BASELINE = "baseline"
TRIVIAL_BASELINE = "trivial baseline"
ENTRY = "entry"


@dataclass(frozen=True)
class Metric:
    """A metric that is the mean of one score per sample."""

    name: str
    compute_scores: Callable[[np.ndarray, np.ndarray], np.ndarray]  # A function of (targets, outputs).
    unit: Unit
    higher_is_better: bool
    bounds: tuple[float, float]

    def estimate(self, result: Result) -> Estimate:
        """Estimate the metric on the test splits of `result`."""
        return result.estimate_statistic(
            lambda targets, outputs: create_weighted_mean(self.compute_scores(targets, outputs)),
            bounds=self.bounds,
        )

    def get_sort_key(self, score: Estimate) -> float:
        """Return a key that sorts better scores first, and a score that is not finite last."""
        if not math.isfinite(score.value):
            return math.inf
        return round(-score.value if self.higher_is_better else score.value, 12)


def _find_correct_predictions(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return outputs.argmax(1) == targets


ACCURACY = Metric("Accuracy", _find_correct_predictions, PERCENT, higher_is_better=True, bounds=(0, 1))


@dataclass(frozen=True)
class LeaderboardRow:
    """One model's test score."""

    name: str
    kind: str
    score: Estimate
    details: dict[str, Any] = field(default_factory=dict)  # An entry's config, time and provenance.


@dataclass(frozen=True)
class Leaderboard:
    """Models that were tested on the same folds. `rows` must have the recipe `best` and a baseline."""

    folds: Folds
    metric: Metric
    protocol: str  # For example, "5 folds by well, 3 seeds".
    rows: Sequence[LeaderboardRow]
    caveats: Sequence[str] = ()

    @cached_property
    def ranked_rows(self) -> list[LeaderboardRow]:
        return sorted(self.rows, key=lambda row: self.metric.get_sort_key(row.score))

    @property
    def best_recipe(self) -> LeaderboardRow:
        return next(row for row in self.rows if row.kind == BEST_RECIPE)

    @property
    def strongest_baseline(self) -> LeaderboardRow:
        return next(row for row in self.ranked_rows if row.kind in (BASELINE, TRIVIAL_BASELINE))

    @property
    def notes(self) -> list[str]:
        """Return the sentences that are needed to read the table."""
        return [
            f"{self.protocol.capitalize()}. {self.folds.describe()} The intervals are 95% intervals. "
            "A difference is paired, and one whose interval includes zero does not rank two models.",
            *filter(None, self.caveats),
            *(f"{row.score.invalid_reason}." for row in self.ranked_rows if row.score.invalid_reason),
        ]

    def _get_rank(self, row: LeaderboardRow) -> int:
        """Return the 1-based rank of `row`, which equal scores share."""
        get_sort_key = self.metric.get_sort_key
        return 1 + sum(get_sort_key(other.score) < get_sort_key(row.score) for other in self.rows)

    def _compute_differences(self, row: LeaderboardRow) -> dict[str, Estimate | None]:
        """Return the score of `row` minus each reference's, or None where `row` is that reference."""
        references = {"minus_best": self.best_recipe, "minus_baseline": self.strongest_baseline}
        return {
            key: None if row is reference else row.score - reference.score
            for key, reference in references.items()
        }

    def build_table(self) -> Table:
        unit = self.metric.unit
        rows = []
        for row in self.ranked_rows:
            difference_cells = (
                unit.format_estimate(difference, is_difference=True) if difference else "-"
                for difference in self._compute_differences(row).values()
            )
            score_cell = unit.format_estimate(row.score)
            rows.append([str(self._get_rank(row)), row.name, row.kind, score_cell, *difference_cells])
        header = "Rank", "Model", "Kind", self.metric.name, "Minus best", "Minus the strongest baseline"
        return Table(header, rows)

    def build_blocks(self) -> list[Block]:
        return [self.build_table(), *map(Text, self.notes)]

    def to_text(self) -> str:
        """Format the table and its notes for a terminal."""
        return "\n".join([render_text_table(self.build_table()), *map(escape_control_characters, self.notes)])

    def to_dict(self) -> dict[str, Any]:
        """Return the leaderboard as it is stored in `results.json`, in numbers and as a formatted table."""
        rows = []
        for row in self.ranked_rows:
            differences = {
                key: difference.to_dict() if difference else None
                for key, difference in self._compute_differences(row).items()
            }
            identity = {"rank": self._get_rank(row), "name": row.name, "kind": row.kind}
            rows.append(
                identity | {"score": row.score.to_dict(include_seeds=True)} | differences | row.details
            )
        table = self.build_table()
        return {
            "metric": self.metric.name,
            "higher_is_better": self.metric.higher_is_better,
            "protocol": self.protocol,
            "folds": {
                "frozen": self.folds.version is not None,
                "version": self.folds.version,
                "digest": self.folds.digest,
            },
            "rows": rows,
            "table": {"header": table.header, "rows": table.rows},
            "notes": self.notes,
        }
