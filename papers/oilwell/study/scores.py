"""The study's results by table entry, on random test cards or on unseen wells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from common.reporting.intervals import Estimate
from common.study.plan import Results
from common.study.results import Result
from papers.oilwell.study.splits import select_unseen_wells


@dataclass(frozen=True)
class TableResults:
    """The results by row name, with the row of each table entry."""

    by_name: Results
    row_names: Mapping[tuple[str, str], str]

    def get_result(self, title: str, label: str) -> Result:
        """Return the result of the entry `label` in the table `title`."""
        return self.by_name[self.row_names[title, label]]

    def to_unseen_wells(self) -> Self:
        """Return the results of the rows that leave out wells, tested on those wells."""
        results = {
            name: select_unseen_wells(result) for name, result in self.by_name.items() if result.row.splitter
        }
        return replace(self, by_name=results)


def compute_paired_scores(first: Result, second: Result) -> tuple[Estimate, Estimate]:
    """Return the scores of both results, on the seeds that they share."""
    return first.with_seeds_of(second).score(), second.with_seeds_of(first).score()
