"""`python -m common.cli.config_reference`: every config key as Markdown, from the pydantic fields."""

from collections.abc import Iterator, Mapping
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from common.config import Config
from common.paper import list_installed_papers, load_paper
from common.reporting.html import Section, Table, Text
from common.reporting.markdown import render_markdown
from common.trainer_arguments import TrainerArguments

SUBTITLE = (
    "`make docs` writes this page from the config classes. [Configuration](configuration.md) shows how to "
    "set a key, and `train --print_config` prints a recipe's values."
)
BOUND_SYMBOLS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
# Each member of a union declares only its own values of these keys. Their descriptions list all values.
DISCRIMINATOR_KEYS = "network.name", "preprocess.output"
TRAINER_KEYS = [f"trainer.{name}" for name in TrainerArguments.model_fields]


def _describe_type(key: str, field: FieldInfo) -> str:
    """Return the choices or the type of `field`, followed by its bounds."""
    if key in DISCRIMINATOR_KEYS:
        return "str"
    if get_origin(field.annotation) is Literal:
        return ", ".join(map(str, get_args(field.annotation)))
    bounds = [
        f"{symbol} {getattr(constraint, name)}"
        for constraint in field.metadata
        for name, symbol in BOUND_SYMBOLS.items()
        if hasattr(constraint, name)
    ]
    base_type = get_origin(field.annotation) or field.annotation
    return ", ".join([getattr(base_type, "__name__", ""), *bounds])


def _build_table(fields: Mapping[str, FieldInfo]) -> Table:
    rows = [(key, _describe_type(key, field), field.description) for key, field in fields.items()]
    return Table(("Key", "Type", "Description"), rows)


def _iterate_sections(paper_names: list[str]) -> Iterator[Section]:
    base_fields = dict(Config.iterate_fields())
    shared_fields = {key: field for key, field in base_fields.items() if key not in TRAINER_KEYS}
    yield Section("All papers", [_build_table(shared_fields)])
    yield Section("Passed to Lightning's Trainer", [Text(", ".join(TRAINER_KEYS))])
    for name in paper_names:
        fields = load_paper(name).config_type.iterate_fields()
        yield Section(name, [_build_table({key: field for key, field in fields if key not in base_fields})])


def render_config_reference(paper_names: list[str]) -> str:
    """Return the reference of the shared keys, and of the keys of each paper in `paper_names`."""
    return render_markdown("Config keys", SUBTITLE, list(_iterate_sections(paper_names)))


if __name__ == "__main__":
    print(render_config_reference(list_installed_papers()), end="")
