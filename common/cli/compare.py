"""`python -m papers.<paper>.compare`"""

import pkgutil
from collections.abc import Sequence

from common.cli.overrides import Overrides
from common.cli.parser import entry_point
from common.cli.study import StudyCommand
from common.config import UsageContext
from common.errors import UserError
from common.paper import Paper

PURPOSE = (
    "Compare the recipe best with its baselines, on the same folds. --network.name adds that network to the "
    "leaderboard, and the other config keys then apply to it alone."
)


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    default_recipe = "finetune" if "finetune" in paper.recipes else "best"
    command = StudyCommand(paper, "compare", PURPOSE)
    command.parser.add_argument("--main", action="store_true", help="run only the rows of the leaderboard")
    command.parser.add_argument(
        "--recipe", metavar="NAME", help=f"the recipe that trains --network.name (default: {default_recipe})"
    )
    command.parser.set_defaults(scale="full")
    command.parse_arguments(arguments)
    options = command.options
    overrides = command.overrides
    if options.recipe and not _names_network(overrides):
        raise UserError("--recipe would have no effect: it applies only with --network.name")
    command.check_output_directory()

    from common.study.benchmark import Benchmark
    from common.study.compare import run_benchmarks
    from common.study.entry import Entry

    study_type = pkgutil.resolve_name(paper.comparison)
    if not issubclass(study_type, Benchmark):
        if options.recipe:
            raise UserError(f"--recipe would have no effect: the comparison of {paper.name} takes no entries")
        return command.run_study(study_type)
    paper = command.paper
    entry = None
    if _names_network(overrides):
        recipe = options.recipe or default_recipe
        recipe_config = paper.config(recipe)
        overrides.apply_to_recipe(paper, recipe_config, UsageContext("compare", options.data))
        explicit_keys = overrides.list_explicit_keys(recipe_config)
        entry = Entry(paper, recipe, overrides.values, explicit_keys, recipe == default_recipe)
        paper = _remove_training_options(paper)
        overrides = Overrides({}, {})
    study_options = command.create_study_options(overrides)
    data = command.open_data(paper)
    datasets = [data] if options.data else study_type.open_default_datasets(data)
    run_benchmarks(datasets, study_type, study_options, entry)
    return 0


def _names_network(overrides: Overrides) -> bool:
    """Return whether the user enters a network. A run's `config.yaml` only records one."""
    return "network.name" in (overrides.from_options if overrides.is_run_config else overrides.values)


def _remove_training_options(paper: Paper) -> Paper:
    """Return `paper` without options such as `--weights`, which belong to the entry alone."""
    values = paper.option_values
    return type(paper)({name: values[name] for name in values if not paper.options[name].training_only})
