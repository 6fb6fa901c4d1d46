"""`python -m common.cli.freeze_folds PAPER DATASET`, which writes the frozen folds of a built-in dataset."""

import argparse
import pkgutil
from collections.abc import Sequence

import numpy as np

from common.cli.parser import entry_point
from common.data.dataset import open_data
from common.errors import UserError
from common.paper import load_paper
from common.study.folds import Folds, FoldsAsset, get_asset_path


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m common.cli.freeze_folds", description="Freeze the folds of a built-in dataset for compare."
    )
    parser.add_argument("paper")
    parser.add_argument("dataset")
    parser.add_argument(
        "--version",
        type=int,
        default=1,
        help="the version to write; it must exceed that of existing folds [1]",
    )
    options = parser.parse_args(arguments)
    paper = load_paper(options.paper)
    if options.dataset not in paper.datasets:
        raise UserError(f"{paper.name} has no built-in dataset {options.dataset}")
    path = get_asset_path(paper, options.dataset)
    if path.exists() and options.version <= (version := FoldsAsset.from_file(path).version):
        raise UserError(f"{path} has version {version}; pass --version {version + 1} to replace it")

    from common.study.benchmark import Benchmark

    benchmark_type: type = pkgutil.resolve_name(paper.comparison) if paper.comparison else object
    if not issubclass(benchmark_type, Benchmark):
        raise UserError(
            f"the comparison of {paper.name} is not a Benchmark, so it would not use frozen folds"
        )
    dataset = open_data(paper, options.dataset)
    subset = dataset.select_protocol_subset(paper.config("best")).drop_unreadable(paper.config().preprocess)
    folds = Folds.from_groups(subset, dataset.name, np.arange(len(subset.samples)), benchmark_type.fold_count)
    FoldsAsset.from_folds(dataset, subset, folds, options.version).write(path)
    print(f"Wrote {folds.fold_count} folds of {subset.describe()} to {path}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
