"""`python -m papers.<paper>.sweep`"""

import typing
from collections.abc import Sequence
from dataclasses import replace

from common.cli.checks import check_classes, check_study_directory
from common.cli.overrides import Overrides, create_unused_option_error, select_default_recipe
from common.cli.parser import CommandParser, entry_point
from common.cli.study import add_study_arguments
from common.config import UsageContext, flatten_dict
from common.errors import UserError
from common.paper import Paper
from common.study.grid import Grid


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    description = "Train every combination of comma-separated values, and rank them on validation data."
    parser = CommandParser(paper, "sweep", description, "--KEY A,B [--KEY C,D] [--seeds N] [options]")
    parser.add_data_argument("the first one listed")
    parser.add_argument(
        "--recipe",
        choices=paper.recipes,
        help="default: paper for a built-in dataset, best for your own data",
    )
    add_study_arguments(parser, default_seed_count=3)
    parser.add_config_arguments()
    options = parser.parse_options(arguments)
    paper = parser.bind_paper_options(options)

    recipe = options.recipe or select_default_recipe(paper, options.data)
    overrides = parser.collect_overrides(options)
    swept_values = _parse_swept_values(paper, overrides)
    fixed_values = {key: value for key, value in overrides.values.items() if key not in swept_values}
    context = UsageContext("sweep", options.data, is_regression=bool(paper.quantities))
    grid = Grid.from_values(paper, recipe, fixed_values, swept_values, options.seeds, context)
    _check_options_used(paper, overrides, grid)
    check_study_directory(options.out, paper.name, "sweep")

    from common.data.dataset import open_data

    data = open_data(paper, options.data)
    check_classes(data)
    context = replace(context, data_name=data.name, has_test_directory=bool(data.samples.test_ids))
    grid = Grid.from_values(paper, recipe, fixed_values, swept_values, options.seeds, context)
    _check_options_used(paper, overrides, grid)

    from common.study.sweep import run_sweep

    run_sweep(data, grid, options.out, options.shard)
    return 0


def _parse_swept_values(paper: Paper, overrides: Overrides) -> dict[str, list[str]]:
    """Return the values of each option that has several. A list or mapping is not split at its commas."""
    field_types = {
        key: typing.get_origin(field.annotation) or field.annotation
        for key, field in paper.config_type.iterate_fields()
    }
    swept_values = {
        key: [value.strip() for value in text.split(",")]
        for key, text in overrides.from_options.items()
        if "," in text and field_types[key] not in (list, tuple, dict) and not text.startswith(("{", "["))
    }
    for key, values in swept_values.items():
        if "" in values:
            raise UserError(f"--{key} has an empty value; separate values with commas, without spaces")
    return swept_values


def _check_options_used(paper: Paper, overrides: Overrides, grid: Grid) -> None:
    """Raise `UserError` if an override or a paper option has no effect in any row of `grid`."""
    configs = list(grid.configs.values())
    unused_by_row = [config.find_unused_keys(grid.context) for config in configs]
    first_row_values = {
        key: value for key, value in flatten_dict(configs[0].to_dict()).items() if key in grid.swept_keys
    }
    first_row_overrides = Overrides(
        overrides.from_file, overrides.from_options | first_row_values, overrides.is_run_config
    )
    for key in (*first_row_overrides.list_explicit_keys(paper.config(grid.recipe)), *paper.option_values):
        if all(key in unused_keys for unused_keys in unused_by_row):
            raise create_unused_option_error(key, unused_by_row[0][key])
