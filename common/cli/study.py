"""The arguments and the flow that the commands `reproduce`, `compare` and `sweep` share."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from common.cli.checks import check_classes, check_study_directory
from common.cli.overrides import Overrides
from common.cli.parser import CommandParser
from common.paper import Paper

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.study.plan import Study
    from common.study.reproduce import StudyOptions


def parse_shard(text: str) -> tuple[int, int]:
    """Parse `I/N` into the 1-based shard number and the shard count."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"must be I/N with 1 <= I <= N, such as 3/8, got {text}")
    return int(match[1]), int(match[2])


def parse_seed_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, got {text}")
    return int(text)


def add_study_arguments(parser: CommandParser, default_seed_count: int | None = None) -> None:
    """Add `--seeds`, `--out` and `--shard`. Without `default_seed_count`, each row has its own."""
    seeds_help = f"number of seeds per experiment (default: {default_seed_count or '3 or more'})"
    parser.add_argument(
        "--seeds", type=parse_seed_count, default=default_seed_count, metavar="N", help=seeds_help
    )
    output_directory = Path("runs", parser.paper.name, parser.command_name)
    parser.add_argument(
        "--out",
        type=Path,
        default=output_directory,
        metavar="DIR",
        help=f"output directory (default: {output_directory})",
    )
    parser.add_argument(
        "--shard", type=parse_shard, metavar="I/N", help="run only the Ith of N shards of the jobs"
    )


class StudyCommand:
    """The command line of `reproduce` or `compare`. Add further arguments to `parser` before parsing."""

    options: argparse.Namespace
    overrides: Overrides

    def __init__(self, paper: Paper, command_name: str, purpose: str, default_dataset: str = "") -> None:
        description = f"{purpose} Finished jobs are not run again."
        self.paper = paper
        self.default_dataset = default_dataset
        self.parser = CommandParser(
            paper, command_name, description, "[--data SET|PATH] [--out DIR] [options]"
        )
        self.parser.add_data_argument(default_dataset or "the first one listed")
        add_study_arguments(self.parser)

    def parse_arguments(self, arguments: Sequence[str] | None) -> None:
        """Set `options` and `overrides`, and bind the paper's own options to `paper`."""
        self.parser.add_config_arguments()
        self.arguments = sys.argv[1:] if arguments is None else arguments
        self.options = self.parser.parse_options(self.arguments)
        self.paper = self.parser.bind_paper_options(self.options)
        self.overrides = self.parser.collect_overrides(self.options)

    def check_output_directory(self) -> None:
        check_study_directory(self.options.out, self.paper.name, self.parser.command_name)

    def open_data(self, paper: Paper) -> "Dataset":
        """Open and check the dataset of `--data`, with the options of `paper`."""
        from common.data.dataset import open_data

        data = open_data(paper, self.options.data, self.default_dataset)
        check_classes(data)
        return data

    def create_study_options(self, overrides: Overrides) -> "StudyOptions":
        """Create the options of a study whose rows take `overrides`."""
        from common.study.provenance import remove_directories
        from common.study.reproduce import StudyOptions

        return StudyOptions(
            output_directory=self.options.out,
            scale=self.options.scale,
            seed_count=self.options.seeds,
            overrides=overrides.values,
            explicit_keys=overrides.list_explicit_keys(self.paper.config()),
            shard=self.options.shard,
            only_main_rows=self.options.main,
            command=f"{self.parser.prog} {shlex.join(map(remove_directories, self.arguments))}".strip(),
        )

    def run_study(self, study_type: type["Study"]) -> int:
        """Run `study_type` with the parsed options, and return the exit status."""
        from common.study.reproduce import run_study

        study_options = self.create_study_options(self.overrides)
        run_study(self.open_data(self.paper), study_type, study_options)
        return 0
