"""Parsing of untrusted YAML, with limits on size, nesting depth and alias expansion."""

from pathlib import Path
from typing import Any

import yaml

from common.errors import UserError

MAX_FILE_BYTES = 50 * 2**20
MAX_DEPTH = 30
MAX_REPEATED_VALUES = 1_000_000
FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path, loader: Any = yaml.SafeLoader) -> Any:
    """Read the YAML file `path`. Raises `UserError` if it is invalid or exceeds a limit."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
    return parse_yaml(path.read_bytes(), str(path), loader)


def parse_yaml(content: bytes | str, name: str, loader: Any = yaml.SafeLoader) -> Any:
    """Parse YAML `content`. `name` identifies it in error messages."""
    try:
        _check_limits(content, name)
        return yaml.load(content, loader)
    except (yaml.YAMLError, ValueError) as error:  # An invalid date such as 2024-13-01 raises ValueError.
        raise UserError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from None


def _check_limits(content: bytes | str, name: str) -> None:
    """Check the nesting depth and the number of values that aliases expand to, without expanding them."""
    # The value count and the depth of each anchor's node.
    sizes_by_anchor: dict[str, tuple[int, int]] = {}
    # The anchor, the value count and the depth of each open collection, outermost first.
    open_collections: list[tuple[str, int, int]] = [("", 0, 0)]
    repeated_value_count = 0
    for event in yaml.parse(content, FAST_LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor or "", 0, 0))
            anchor = ""
            value_count = 1
            depth = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, value_count, depth = open_collections.pop()
            depth += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes_by_anchor:
                raise UserError(
                    f"{name}: the alias *{event.anchor} refers to itself, or to an undefined anchor"
                )
            anchor = ""
            value_count, depth = sizes_by_anchor[event.anchor]
            repeated_value_count += value_count
        else:
            anchor = getattr(event, "anchor", None) or ""
            value_count = 1
            depth = 1
        if len(open_collections) + depth > MAX_DEPTH:
            raise UserError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")
        if repeated_value_count > MAX_REPEATED_VALUES:
            raise UserError(
                f"{name}: its aliases repeat more than the limit of {MAX_REPEATED_VALUES:,} values"
            )
        sizes_by_anchor[anchor] = value_count, depth
        parent_anchor, parent_value_count, parent_depth = open_collections[-1]
        open_collections[-1] = parent_anchor, parent_value_count + value_count, max(parent_depth, depth)
