"""Resolution of `--data`, or of a run's recorded sources, to built-in datasets and paths."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from common.data.registry import SIMULATED
from common.errors import UserError


def resolve_sources(dataset_names: Iterable[str], specification: str | Sequence[str]) -> list[str]:
    """Return the distinct dataset names and absolute paths in `specification`.

    Raises `UserError` if a path does not exist, so that every source is checked before any is read.
    """
    built_in_names = [*dataset_names, SIMULATED]
    if isinstance(specification, str):
        items = _split_on_commas(specification, built_in_names)
    else:
        items = list(map(str, specification))
    if not items:
        raise UserError("the list of data sources is empty")
    sources = [item if item in built_in_names else str(_to_absolute_path(item)) for item in items]
    for source in sources:
        if source not in built_in_names and not Path(source).exists():
            raise UserError(
                f"{source}: no such file or directory; the built-in datasets are {', '.join(built_in_names)}"
            )
    return list(dict.fromkeys(sources))


def _split_on_commas(text: str, built_in_names: list[str]) -> list[str]:
    """Split `text` at each comma that is not part of an existing path."""
    if _is_existing_path(text):
        return [text]
    items = []
    tokens = text.split(",")
    while tokens:
        prefixes = {end: ",".join(tokens[:end]).strip() for end in range(1, len(tokens) + 1)}
        end = max((end for end, prefix in prefixes.items() if _is_existing_path(prefix)), default=1)
        items.append(prefixes[end])
        tokens = tokens[end:]
    items = [item for item in items if item]
    has_valid_item = any(item in built_in_names or _is_existing_path(item) for item in items)
    # Without any valid item, the error message reports the whole text as one missing path.
    return items if has_valid_item else [text]


def _is_existing_path(text: str) -> bool:
    return os.path.lexists(_to_absolute_path(text))


def _to_absolute_path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111, as pathlib raises on `~draft.csv`
