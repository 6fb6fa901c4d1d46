"""The user's config overrides, and the check that each of them has an effect."""

from dataclasses import dataclass, replace
from typing import Any

from common.config import Config, UsageContext, flatten_dict
from common.data.registry import SIMULATED
from common.errors import UserError
from common.paper import Paper


@dataclass(frozen=True)
class Overrides:
    """The values from the `--config` file and from command-line options, both by dotted key."""

    from_file: dict[str, Any]
    from_options: dict[str, Any]
    is_run_config: bool = False  # Whether the `--config` file is a run's `config.yaml`.

    @property
    def values(self) -> dict[str, Any]:
        """Return all overrides. A command-line option takes precedence over the file."""
        return self.from_file | self.from_options

    def list_explicit_keys(self, recipe: Config) -> list[str]:
        """List the keys that must have an effect: all options, and file values that differ from `recipe`.

        The values in a run's `config.yaml` are exempt, because they record a run instead of requesting one.
        """
        defaults = {key: field.default for key, field in recipe.iterate_fields()}
        recipe_values = defaults | flatten_dict(recipe.to_dict())
        new_values = self.from_file | flatten_dict(recipe.changed(self.values).to_dict())
        changed_keys = [
            key for key in self.from_file if new_values[key] not in (recipe_values.get(key), "none")
        ]
        return [*self.from_options, *([] if self.is_run_config else changed_keys)]

    def apply_to_recipe(self, paper: Paper, recipe: Config, context: UsageContext) -> Config:
        """Return `recipe` with the overrides, or raise `UserError` if one has no effect in `context`."""
        config = recipe.changed(self.values)
        unused_keys = config.find_unused_keys(replace(context, is_regression=bool(paper.quantities)))
        for key in (*self.list_explicit_keys(recipe), *paper.option_values):
            if key in unused_keys:
                raise create_unused_option_error(key, unused_keys[key])
        return config


def select_default_recipe(paper: Paper, source: str | None) -> str:
    """Return `best` for a user's own data `source` if the paper has that recipe, and otherwise `paper`."""
    is_built_in = source in (None, SIMULATED, *paper.datasets)
    return "paper" if is_built_in or "best" not in paper.recipes else "best"


def create_unused_option_error(key: str, requirement: str) -> UserError:
    """Create the error for `--key`, which has an effect only with `requirement`."""
    return UserError(f"--{key} would have no effect: it applies only with {requirement}")
