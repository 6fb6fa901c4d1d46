"""`python -m papers.<paper>.train`"""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from common.cli.checks import check_classes, check_writable_directory, find_one_class_recipe
from common.cli.overrides import select_default_recipe
from common.cli.parser import CommandParser, entry_point
from common.cli.resume import (
    INCREMENTAL_RECIPE,
    resolve_incremental_update,
    resolve_resumed_config,
    resolve_warm_start_config,
    supports_incremental_update,
)
from common.config import UsageContext
from common.data.registry import OfflineError
from common.errors import UserError
from common.paper import Paper
from common.runs.run_directory import Run
from common.utils import distributed
from common.utils.io import sanitize_file_name
from common.utils.logging import logger

if TYPE_CHECKING:
    from common.data.dataset import Dataset


def _create_parser(paper: Paper) -> CommandParser:
    parser = CommandParser(
        paper, "train", "Train a model.", "[--data SET|PATH] [--recipe NAME] [--out RUN] [options]"
    )
    parser.add_data_argument("the first one listed")
    parser.add_argument(
        "--recipe",
        choices=paper.recipes,
        help="default: paper for a built-in dataset, best for your own data",
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help=f"run directory (default: a new one in runs/{paper.name})"
    )
    parser.add_argument(
        "--resume", action="store_true", help="resume the run in --out, or else the latest unfinished run"
    )
    from_help = "warm-start from the weights and config of RUN"
    if supports_incremental_update(paper):
        from_help += (
            "; for a run of the recipe best, or `shipped` (the bundled model), add --data to its model"
        )
    parser.add_argument("--from", dest="parent_directory", type=Path, metavar="RUN", help=from_help)
    parser.add_argument("--print_config", action="store_true", help="print the resolved config and exit")
    parser.add_config_arguments()
    return parser


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    parser = _create_parser(paper)
    options = parser.parse_options(arguments)
    paper = parser.bind_paper_options(options)

    overrides = parser.collect_overrides(options)
    if distributed.is_torchrun():
        overrides.from_options["trainer.devices"] = distributed.get_world_size()
    resumed_run = _find_run_to_resume(paper, options.out) if options.resume else None
    warm_start_run = Run(options.parent_directory) if options.parent_directory and not resumed_run else None
    incremental_update = resolve_incremental_update(paper, options, overrides) if warm_start_run else None
    source = options.data
    if resumed_run:
        recipe, config = resolve_resumed_config(paper, resumed_run, options, overrides.values)
        paper = paper.with_options(**resumed_run.read_record()["options"] | paper.option_values)
        if source in (None, resumed_run.read_record()["data"]):
            source = resumed_run.read_data_source()
    elif incremental_update:
        recipe = INCREMENTAL_RECIPE
        parent_directory, config = incremental_update
    else:
        if warm_start_run:
            recipe, base_config = resolve_warm_start_config(paper, warm_start_run, options.recipe, overrides)
        else:
            recipe = options.recipe or select_default_recipe(paper, options.data)
            base_config = paper.config(recipe)
        config = overrides.apply_to_recipe(paper, base_config, UsageContext("train", options.data))
    if warm_start_run and not (source or incremental_update):
        source = warm_start_run.read_data_source()
        stored_options = warm_start_run.read_record()["options"]
        inherited_options = {key: stored_options[key] for key in stored_options.keys() - {"weights"}}
        paper = paper.with_options(**inherited_options | paper.option_values)
    if options.print_config:
        print(yaml.safe_dump(config.to_effective_dict(), sort_keys=False), end="")
        return 0
    if resumed_run and resumed_run.is_finished:
        logger.info(f"{resumed_run.directory} is already finished")
        return 0
    if not distributed.is_worker_rank():
        check_writable_directory(options.out or Path("runs", paper.name))
        if options.out and not options.resume and any(options.out.glob("*")):
            raise Run(options.out).create_not_empty_error()

    from common.data.dataset import open_data
    from common.inference.model import MODEL_FILE
    from common.runs.parent_run import ParentRun

    parent_run: ParentRun | None = None
    if incremental_update:
        parent_run = ParentRun(parent_directory, parent_directory / MODEL_FILE, split_rows=())
    elif resumed_run:
        parent_run = ParentRun.from_child_run(resumed_run)
    elif warm_start_run:
        parent_run = ParentRun.from_run(warm_start_run)
    is_update = parent_run is not None and config.updates_incrementally
    data = open_data(paper, source)
    one_class_recipe = find_one_class_recipe(paper) if len(data.outputs) == 1 else None
    if one_class_recipe and not (options.recipe or resumed_run or warm_start_run):
        recipe = one_class_recipe
        config = overrides.apply_to_recipe(paper, paper.config(recipe), UsageContext("train"))
    if not (config.is_one_class or is_update):
        check_classes(data)
    if data.samples.test_ids and not (resumed_run or is_update):
        # Reject the overrides that a test directory leaves without effect.
        overrides.apply_to_recipe(paper, base_config, UsageContext("train", has_test_directory=True))
    try:
        if not parent_run:
            paper.fetch_weights(config)
    except OfflineError as error:
        if options.recipe or resumed_run or distributed.is_torchrun() or not error.fallback_recipe:
            raise
        recipe = error.fallback_recipe
        logger.warning(f"{error}. Taking the recipe {recipe} instead, which is less accurate.")
        config = overrides.apply_to_recipe(paper, paper.config(recipe), UsageContext("train"))

    from common.training.pipeline import Pipeline

    pipeline = Pipeline(data, config, recipe, parent_run, resumed_run)
    logger.info(f"Recipe {recipe} on {pipeline.data.describe()}")
    if config.split.validation and not (len(pipeline.datamodule.split.validation) or is_update):
        logger.warning(
            f"No prediction will be `ok`: calibration needs a class with 3 or more {paper.group_noun}s."
        )
    if distributed.is_worker_rank():
        pipeline.run_worker(resumed_run or Run(Path(os.devnull)))
        return 0
    if not resumed_run:
        pipeline.check()
    run = resumed_run or _create_run(data, recipe, options)
    with run.acquire_lock():
        print(pipeline.run(run))
    print(f"Run folder: {run.directory}")
    return 0


def _create_run(data: "Dataset", recipe: str, options: Namespace) -> Run:
    """Create the run directory `--out`, or else a new one that is named after `recipe` and `data`."""
    if options.resume:  # The run is new, or was killed before it wrote `config.yaml`.
        return Run(options.out)
    default_directory = Path("runs", data.paper.name, sanitize_file_name(f"{recipe}-{data.name}"))
    return Run.create(options.out or default_directory, renumber=not options.out)


def _find_run_to_resume(paper: Paper, output_directory: Path | None) -> Run | None:
    """Return the run in `output_directory`, or without one the latest unfinished run of `paper`.

    Return None if the directory has no record yet, so that one command line can both start and resume a run.
    """
    if output_directory:
        file_names = {path.name for path in output_directory.glob("[!.]*")}
        is_unrecorded = "checkpoints" in file_names and file_names <= {
            "checkpoints",
            "inherited.csv",
            "splits.csv",
        }
        return None if is_unrecorded or not file_names else Run(output_directory)
    runs = [Run(path.parent) for path in Path("runs", paper.name).glob("*/config.yaml")]
    unfinished_runs = [run for run in runs if not run.is_finished]
    if not unfinished_runs:
        raise UserError(f"no unfinished run in runs/{paper.name}; name one with --out")
    return max(unfinished_runs, key=lambda run: run.config_path.stat().st_mtime)
