"""The stored test scores of a benchmark's entries. They stay valid without the code that produced them."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from common.data.cache import compute_digest
from common.data.dataset import Dataset
from common.errors import UserError
from common.reporting.intervals import Estimate, create_weighted_mean
from common.study.folds import Folds
from common.study.leaderboard import ENTRY, LeaderboardRow, Metric
from common.study.results import Result
from common.utils.io import sanitize_file_name, write_text

ENTRY_FORMAT = 1
MAX_FILE_STEM_LENGTH = 60


@dataclass(frozen=True)
class StoredEntry:
    """One entry on one benchmark. The fields are its file's keys."""

    name: str
    # For each seed, the score of each sample of `Folds.indices`, or None if that seed does not test it.
    scores: list[list[float | None]]
    underfit_reason: str
    details: dict[str, Any]

    @classmethod
    def from_result(cls, result: Result, folds: Folds, metric: Metric, details: dict[str, Any]) -> Self:
        scores = []
        for test_indices, outputs in result.get_predictions():
            test_scores = metric.compute_scores(result.data.targets[test_indices], outputs).astype(float)
            score_by_index = dict(zip(test_indices.tolist(), test_scores.tolist(), strict=True))
            scores.append([score_by_index.get(index) for index in folds.indices.tolist()])
        return cls(result.row.name, scores, result.underfit_reason, details)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > ENTRY_FORMAT:
                raise UserError(f"{path} has format {content['format']}, which needs a newer fieldnets")
            return cls(**content["entry"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged; delete it, and enter that network again") from None

    @property
    def seed_count(self) -> int:
        return len(self.scores)

    def save(self, output_directory: Path, folds: Folds) -> None:
        """Write the entry. It replaces only one with the same folds, name and seed count."""
        stem = sanitize_file_name(self.name)[:MAX_FILE_STEM_LENGTH]
        file_name = f"{stem}-{compute_digest(self.name, self.seed_count)[:8]}.json"
        content = {"format": ENTRY_FORMAT, "entry": asdict(self)}
        write_text(_get_entry_directory(output_directory, folds) / file_name, json.dumps(content))

    def to_leaderboard_row(self, data: Dataset, folds: Folds, metric: Metric) -> LeaderboardRow:
        """Estimate the score with the resamples of `data`, so that it is paired with the other rows."""
        seed_statistics = []
        for seed_scores in self.scores:
            is_tested = np.array([score is not None for score in seed_scores])
            statistic = create_weighted_mean(np.array(seed_scores, float)[is_tested])
            seed_statistics.append((folds.indices[is_tested], statistic))
        score = Estimate.from_samples(data.groups, seed_statistics, metric.bounds)
        return LeaderboardRow(
            self.name, ENTRY, replace(score, invalid_reason=self.underfit_reason), self.details
        )


def load_entries(output_directory: Path, folds: Folds) -> list[StoredEntry]:
    """Load the entries in `output_directory` that were tested on `folds`."""
    paths = sorted(_get_entry_directory(output_directory, folds).glob("[!.]*.json"))
    return [StoredEntry.from_file(path) for path in paths]


def _get_entry_directory(output_directory: Path, folds: Folds) -> Path:
    return output_directory / "entries" / folds.digest
