"""The rows of a sweep, ranked on validation data. Only the winner is evaluated on the test split."""

import csv
import io
import math
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from common.config import flatten_dict
from common.data.dataset import Dataset
from common.reporting.html import Block, Section, Table, Text, write_html_report
from common.reporting.intervals import PERCENT, Estimate, Unit
from common.reporting.terminal import render_text_table
from common.runs.run_directory import get_package_versions
from common.study.grid import Grid, format_option_value, get_option_values
from common.study.results import Result
from common.study.tensorboard import write_tensorboard_run
from common.training.history import CLEAN_LOSS
from common.utils.io import sanitize_file_name, write_json, write_text
from common.utils.logging import escape_control_characters
from common.utils.text import format_count

# The values of the `standing` column.
FIRST = "first"
TIED = "cannot be told from the first"
WORSE = "worse"
DIVERGED = "diverged"
SWEEP_FORMAT = 1


@dataclass
class RankedRow:
    """One row's validation metric and its standing against the first row."""

    result: Result
    score: Estimate | None  # The validation metric, or None if a trial diverged.
    difference: Estimate | None = None  # The paired difference from the first row.
    standing: str = DIVERGED

    @property
    def cpu_seconds(self) -> float:
        """Return the mean CPU seconds per trial."""
        return float(np.mean([outcome["cpu_seconds"] for _, outcome in self.result.trials]))


def _compute_validation_score(result: Result) -> Estimate | None:
    """Return the validation metric, or None if it, a final loss or a validation output is not finite."""
    final_losses = [
        loss for _, outcome in result.trials for loss in outcome["history"].get(CLEAN_LOSS, [])[-1:]
    ]
    outputs = [seed_outputs for _, seed_outputs in result.get_predictions("validation")]
    if not (np.isfinite(final_losses).all() and np.isfinite(np.concatenate(outputs)).all()):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        score = result.score("validation")
    return score if math.isfinite(score.value) else None


class SweepRanking:
    """A sweep's results, best first. Tied rows keep their order, and diverged rows are last."""

    def __init__(self, data: Dataset, grid: Grid, results: list[Result]) -> None:
        self.data = data
        self.grid = grid
        is_regression = bool(data.paper.quantities)
        self.metric_name = "MSE" if is_regression else "accuracy"
        self.unit = Unit(digits=4) if is_regression else PERCENT
        entries = [RankedRow(result, _compute_validation_score(result)) for result in results]
        sign = 1 if is_regression else -1
        self.entries = sorted(
            entries, key=lambda entry: round(sign * entry.score.value, 12) if entry.score else math.inf
        )
        first = self.entries[0]
        self.winner = first.result if first.score else None
        first.standing = FIRST if first.score else DIVERGED
        for entry in self.entries[1:]:
            if entry.score and first.score:
                entry.difference = entry.score - first.score
                low, high = entry.difference.interval
                entry.standing = TIED if low <= 0 <= high else WORSE

    def format_train_command(self, winner: Result) -> str:
        """Return the `train` command line that repeats the first trial of `winner`."""
        paper = self.data.paper
        config = self.grid.configs[winner.row.name]
        recipe_values = get_option_values(paper.config(self.grid.recipe))
        values = get_option_values(config)
        unused_keys = config.find_unused_keys(replace(self.grid.context, command="train"))
        options = {"data": self.data.source, "recipe": self.grid.recipe}
        for name, value in paper.option_values.items():
            if name not in unused_keys:
                options[name] = value
        for key, value in values.items():
            if key not in unused_keys and (key in self.grid.swept_keys or value != recipe_values.get(key)):
                options[key] = format_option_value(value)
        arguments = [argument for key, value in options.items() for argument in (f"--{key}", value)]
        return shlex.join(["python", "-m", f"papers.{paper.name}.train", *arguments])

    def build_table(self) -> Table:
        score_headers = f"Validation {self.metric_name} (95% interval)", "Difference from the first"
        rows = []
        for rank, entry in enumerate(self.entries, 1):
            values = self.grid.get_swept_values(entry.result.config)
            swept_cells = [format_option_value(values.get(key, "-")) for key in self.grid.swept_keys]
            score = self.unit.format_estimate(entry.score) if entry.score else "-"
            difference = (
                self.unit.format_estimate(entry.difference, is_difference=True) if entry.difference else "-"
            )
            rows.append(
                [str(rank), *swept_cells, score, difference, entry.standing, f"{entry.cpu_seconds:.1f}"]
            )
        return Table(["Rank", *self.grid.swept_keys, *score_headers, "Standing", "CPU seconds"], rows)

    def describe_winner(self, winner: Result) -> list[str]:
        """Return the paragraphs that name `winner` and report its test metric."""
        tied_count = sum(entry.standing == TIED for entry in self.entries)
        lines = [f"First on validation data: {winner.row.name}."]
        if tied_count:
            lines[0] += f" {format_count(tied_count, 'other row')} cannot be told from it."
        test_score = self.unit.format_estimate(winner.score())
        return [
            *lines,
            f"Its test {self.metric_name} is {test_score}. Report this value, because a winner's validation "
            "score is optimistic. The other rows are not tested, so that the test split selects nothing.",
        ]

    def list_warnings(self) -> list[str]:
        warnings = list(self.data.samples.notes)
        if self.data.is_simulated:
            warnings.append("Simulated data shows how the method behaves, not how it does on real equipment.")
        if self.grid.seed_count == 1:
            warnings.append("With one seed, the intervals omit the variance across seeds.")
        return warnings

    def to_text(self) -> str:
        """Format the ranking and the winner for a terminal."""
        lines = [render_text_table(self.build_table())]
        if self.winner:
            footer = [
                *self.describe_winner(self.winner),
                "To train it:",
                f"  {self.format_train_command(self.winner)}",
            ]
            lines += ["", *map(escape_control_characters, footer)]
        return "\n".join(lines)

    def write_outputs(self, output_directory: Path) -> None:
        """Write `report.html`, `sweep.csv`, `sweep.json` and the TensorBoard runs."""
        self._write_html_report(output_directory / "report.html")
        self._write_tables(output_directory)
        self._write_tensorboard_runs(output_directory / "tensorboard")

    def build_sections(self) -> list[Section]:
        method_text = (
            "Every row has the same seeds and, under each seed, the same samples. The intervals include the "
            f"variance across seeds and across validation {self.data.group_noun}s. A row cannot be "
            "told from the first if the interval of their paired difference includes zero. A row diverged if "
            "any of its seeds did. A dash marks a key without effect in that row. Seconds are per trial."
        )
        winner_blocks: list[Block] = [
            Text("Every row diverged. Try a lower optimizer.rate.", is_warning=True)
        ]
        if self.winner:
            winner_blocks = [*map(Text, self.describe_winner(self.winner))]
            winner_blocks.append(Table(["To train it"], [[self.format_train_command(self.winner)]]))
        warnings = [Text(warning, is_warning=True) for warning in self.list_warnings()]
        return [
            Section("Ranking", [*warnings, self.build_table(), Text(method_text)]),
            Section("Winner", winner_blocks),
        ]

    def _write_html_report(self, path: Path) -> None:
        sections = self.build_sections()
        title = f"Sweep: {self.data.paper.title}"
        seeds_text = format_count(self.grid.seed_count, "seed")
        subtitle = f"Recipe {self.grid.recipe}, {seeds_text}, on {self.data.describe()}"
        write_html_report(path, title, subtitle, sections, self.data.samples.read_report)

    def _write_tables(self, output_directory: Path) -> None:
        metric_key = self.metric_name.lower()
        empty_estimate = dict.fromkeys(("value", "low", "high"))
        rows: list[dict[str, Any]] = [
            {
                "rank": rank,
                "settings": dict.fromkeys(self.grid.swept_keys)
                | self.grid.get_swept_values(entry.result.config),
                f"validation_{metric_key}": entry.score.to_dict() if entry.score else empty_estimate,
                "difference": entry.difference.to_dict() if entry.difference else empty_estimate,
                "standing": entry.standing,
                "cpu_seconds": round(entry.cpu_seconds, 2),
            }
            for rank, entry in enumerate(self.entries, 1)
        ]
        flat_rows = [
            {key.removeprefix("settings."): cell for key, cell in flatten_dict(row).items()} for row in rows
        ]
        csv_buffer = io.StringIO()
        writer = csv.DictWriter(csv_buffer, list(flat_rows[0]))
        writer.writeheader()
        writer.writerows(flat_rows)
        write_text(output_directory / "sweep.csv", csv_buffer.getvalue())

        winner = self.winner and {
            f"test_{metric_key}": self.winner.score().to_dict(),
            "command": self.format_train_command(self.winner),
            "config": self.grid.configs[self.winner.row.name].to_effective_dict(),
        }
        header = {"format": SWEEP_FORMAT, "paper": self.data.paper.name, "recipe": self.grid.recipe}
        metadata = {
            "data": self.data.describe(),
            "fingerprint": self.data.fingerprint,
            "seeds": self.grid.seed_count,
        }
        write_json(
            output_directory / "sweep.json",
            header | metadata | {"versions": get_package_versions(), "rows": rows, "winner": winner},
        )

    def _write_tensorboard_runs(self, directory: Path) -> None:
        shutil.rmtree(directory, ignore_errors=True)  # It is rebuilt from the stored jobs.
        for rank, entry in enumerate(self.entries, 1):
            run_directory = directory / f"{rank}-{sanitize_file_name(entry.result.row.name)[:120]}"
            metadata = {"data": self.data.name, "standing": entry.standing}
            scores = {f"validation_{self.metric_name.lower()}": entry.score.value} if entry.score else {}
            write_tensorboard_run(run_directory, entry.result, metadata, scores, include_test=False)
