"""The rows of a sweep: every combination of the values of some config keys."""

import itertools
import json
import math
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Self

from common.config import Config, UsageContext
from common.errors import UserError
from common.paper import Paper

MAX_COMBINATION_COUNT = 1000
MAX_TRIAL_COUNT = 10_000
# The value of `split.validation` for a recipe without a validation split.
DEFAULT_VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class Grid:
    """The configs of a sweep's rows."""

    recipe: str
    swept_keys: list[str]
    configs: dict[str, Config]  # By row name.
    seed_count: int
    context: UsageContext  # Decides which keys have an effect.

    @classmethod
    def from_values(
        cls,
        paper: Paper,
        recipe: str,
        fixed_values: dict[str, Any],
        swept_values: dict[str, list[str]],
        seed_count: int,
        context: UsageContext,
    ) -> Self:
        """Validate each combination of `swept_values`. Those that differ only in unused keys are one row."""
        _check_swept_values(swept_values, seed_count)
        base_config = paper.config(recipe)
        if not base_config.split.validation:
            fixed_values = {"split.validation": DEFAULT_VALIDATION_FRACTION} | fixed_values
        grid = cls(recipe, list(swept_values), {}, seed_count, context)
        for values in itertools.product(*swept_values.values()):
            combination = dict(zip(swept_values, values, strict=True))
            try:
                config = base_config.changed(fixed_values | combination)
            except UserError as error:
                options = " ".join(f"--{key} {value}" for key, value in combination.items())
                raise UserError(f"with {options}: {error}") from None
            if not config.split.validation:
                raise UserError("a sweep ranks rows on validation data, so split.validation must be above 0")
            if config.trainer.devices > 1:
                raise UserError("sweep trains each network on one device; omit --trainer.devices")
            row_name = ", ".join(
                f"{key}={format_option_value(value)}" for key, value in grid.get_swept_values(config).items()
            )
            grid.configs.setdefault(row_name, config)
        return grid

    def get_swept_values(self, config: Config) -> dict[str, Any]:
        """Return the values of the swept keys that have an effect in `config`."""
        values = get_option_values(config)
        unused_keys = config.find_unused_keys(self.context)
        return {key: values[key] for key in self.swept_keys if key not in unused_keys}


def get_option_values(config: Config) -> dict[str, Any]:
    """Return the values by command-line key. Unlike `flatten_dict`, do not flatten a key's dict value."""
    sections = config.to_dict()
    values = {}
    for key, _ in config.iterate_fields():
        *section_names, name = key.split(".")
        section = reduce(getitem, section_names, sections)
        if name in section:  # A Trainer argument is present only if it was given.
            values[key] = section[name]
    return values


def format_option_value(value: Any) -> str:
    """Format a config value as a command-line argument."""
    return value if isinstance(value, str) else json.dumps(value)


def _check_swept_values(swept_values: dict[str, list[str]], seed_count: int) -> None:
    """Raise `UserError` if no key is swept, a key cannot be swept, or the grid is too large."""
    if not swept_values:
        raise UserError("nothing to sweep; give a key several values, as in --optimizer.rate 0.01,0.001")
    if "seed" in swept_values:
        raise UserError("--seed cannot be swept: the ranking would show only variance; use --seeds N")
    for key in swept_values:
        if key.startswith("split."):
            raise UserError(f"--{key} cannot be swept: the rows would be scored on different samples")
    combination_count = math.prod(map(len, swept_values.values()))
    if combination_count > MAX_COMBINATION_COUNT or combination_count * seed_count > MAX_TRIAL_COUNT:
        raise UserError(
            f"{combination_count:,} combinations make {combination_count * seed_count:,} trials; "
            f"a sweep takes up to {MAX_COMBINATION_COUNT:,} combinations and {MAX_TRIAL_COUNT:,} trials"
        )
