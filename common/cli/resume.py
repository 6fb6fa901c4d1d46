"""The config of a run that `train` resumes (`--resume`) or starts from (`--from`)."""

import argparse
from pathlib import Path
from typing import Any

from common.cli.overrides import Overrides, create_unused_option_error
from common.config import Config, flatten_dict
from common.embedding import EmbeddableInputConfig
from common.errors import UserError
from common.migrations import migrate_config
from common.paper import Paper
from common.runs.run_directory import RECORD_KEY, Run, read_config_file
from common.utils import distributed

# The value of `--from` that selects the paper's bundled model.
BUNDLED_MODEL_NAME = "shipped"
INCREMENTAL_RECIPE = "best"
# The only config keys that an incremental update can override.
INCREMENTAL_UPDATE_KEYS = "uncertain_below", "network.shrinkage"


def load_run_config(paper: Paper, run: Run) -> tuple[str, Config]:
    """Return the recipe name and the migrated config that `run` stores."""
    record = run.read_record()
    if record["paper"] != paper.name:
        raise UserError(f"{run.directory} is a run of the paper {record['paper']}, not of {paper.name}")
    stored_values = {
        key: value for key, value in read_config_file(run.config_path).items() if key != RECORD_KEY
    }
    return record["recipe"], paper.config_type.parse(migrate_config(stored_values, paper.config_type))


def resolve_resumed_config(
    paper: Paper, run: Run, options: argparse.Namespace, overrides: dict[str, Any]
) -> tuple[str, Config]:
    """Return the recipe name and config of `run`. Raise `UserError` if an option contradicts them."""
    recipe, config = load_run_config(paper, run)
    stored_values = flatten_dict(config.to_dict()) | {
        "recipe": recipe,
        "--from": run.read_record().get("from", "no run"),
    }
    requested_values = flatten_dict(config.changed(overrides).to_dict()) | {
        "recipe": options.recipe or recipe
    }
    for key, requirement in config.find_unused_keys().items():
        # A key of another union member, such as another network, is missing from the parsed config.
        if key in overrides and key not in requested_values and getattr(options, key, None):
            raise create_unused_option_error(key, requirement)
    if options.parent_directory:
        bundled_directory = _find_bundled_directory(paper, options.parent_directory)
        requested_values["--from"] = str((bundled_directory or options.parent_directory).resolve())
    for key, value in requested_values.items():
        stored_value = stored_values.get(key, "unset")
        if value != stored_value:
            raise UserError(f"{run.directory} began with {key} {stored_value}, not {value}; start a new run")
    return recipe, config


def resolve_warm_start_config(
    paper: Paper, parent_run: Run, recipe: str | None, overrides: Overrides
) -> tuple[str, Config]:
    """Return the recipe name and the base config that `overrides` apply to in a warm start.

    The base is the config of `parent_run`, unless `recipe` names another recipe.
    """
    from common.inference.model import Model

    parent_recipe, parent_config = load_run_config(paper, parent_run)
    is_embedding = (
        isinstance(parent_config.preprocess, EmbeddableInputConfig) and parent_config.preprocess.is_embedding
    )
    if is_embedding or parent_config.is_one_class:
        raise UserError(
            "--from would have no effect: prototypes are refitted from scratch on a frozen backbone; "
            "train on the old and the new data together, with --data OLD,NEW"
        )
    if not parent_run.is_finished:
        raise UserError(f"--from needs a finished run; finish {parent_run.directory} with --resume")
    recipe = recipe or parent_recipe
    config = parent_config if recipe == parent_recipe else paper.config(recipe)
    parent_network = flatten_dict(parent_config.to_dict()).get("network.name")
    network = flatten_dict(config.changed(overrides.values).to_dict()).get("network.name")
    if parent_network != network:
        raise UserError(
            f"{parent_run.directory} holds the weights of the network {parent_network}, not of {network}"
        )
    explicit_keys = {*paper.option_values, *overrides.list_explicit_keys(config)}
    for key in {"weights", "network.pretrained"} & explicit_keys:
        raise UserError(f"--{key} would have no effect: --from loads the weights of the parent run")
    # The weights were trained with the parent's resolved `auto` values, so keep those.
    resolved_values = Model(paper, parent_run.directory).card.preprocess
    auto_keys = [
        key
        for key, value in config.preprocess.to_dict().items()
        if value == "auto" and key in resolved_values
    ]
    return recipe, config.changed({f"preprocess.{key}": resolved_values[key] for key in auto_keys})


def supports_incremental_update(paper: Paper) -> bool:
    """Return whether `--from` can add samples to a model of `paper`."""
    return INCREMENTAL_RECIPE in paper.recipes and paper.config(INCREMENTAL_RECIPE).updates_incrementally


def _find_bundled_directory(paper: Paper, parent_directory: Path) -> Path | None:
    """Return the bundled model's directory if `parent_directory` is `shipped` and no run has that path."""
    is_bundled = (
        str(parent_directory) == BUNDLED_MODEL_NAME and not Run(parent_directory).config_path.exists()
    )
    return paper.bundled_model.parent if is_bundled and paper.bundled_model else None


def resolve_incremental_update(
    paper: Paper, options: argparse.Namespace, overrides: Overrides
) -> tuple[Path, Config] | None:
    """Return the parent model's directory and the config, if `--from` asks for an incremental update."""
    if not supports_incremental_update(paper):
        return None
    parent_run = Run(options.parent_directory)
    bundled_directory = _find_bundled_directory(paper, options.parent_directory)
    if bundled_directory:
        config = paper.config(INCREMENTAL_RECIPE)
    else:
        _, config = load_run_config(paper, parent_run)
    if not config.updates_incrementally:
        return None
    if not (bundled_directory or parent_run.is_finished):
        raise UserError(f"--from needs a finished run; finish {parent_run.directory} with --resume")
    unused_options = ["torchrun"] if distributed.is_torchrun() else []
    unused_options += [
        f"--{key}" for key in overrides.list_explicit_keys(config) if key not in INCREMENTAL_UPDATE_KEYS
    ]
    if options.recipe not in (None, INCREMENTAL_RECIPE):
        unused_options.append("--recipe")
    if "weights" in paper.option_values and not bundled_directory:
        unused_options.append("--weights")
    if unused_options:
        raise UserError(
            f"{unused_options[0]} would have no effect: --from keeps the backbone, "
            "and fits the head in one step"
        )
    if not (options.data or options.print_config):
        raise UserError(f"--from needs --data, with the {paper.sample_noun}s to add")
    directory = bundled_directory or parent_run.directory
    return directory.resolve(), config.changed(overrides.values)
