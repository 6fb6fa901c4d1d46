"""The option `--columns NAME=HEADER,...`, by which a user assigns roles to columns."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from common.data.tables.vocabulary import normalize_text
from common.errors import MissingColumnsError, UserError

MAX_LISTED_COUNT = 30


@dataclass(frozen=True)
class ColumnOverrides:
    """The columns that the user has named, by header or by number."""

    headers: Mapping[str, str] = field(default_factory=dict)
    numbers: Mapping[str, int] = field(default_factory=dict)  # from 1
    optional_headers: Mapping[str, str] = field(default_factory=dict)  # a table need not have these

    @classmethod
    def from_text(cls, text: str, names: Collection[str]) -> Self:
        """Parse the value of `--columns`. A header may contain commas, as "Load, kN" does."""
        assignments: dict[str, str] = {}
        for assignment in re.split(r"[,;，](?=[^,;，=]*=)", text.strip(" ,")) if text else ():
            typed_name, _, header = (part.strip() for part in assignment.partition("="))
            if not (typed_name and header):
                raise UserError(f"--columns {text}: give NAME=HEADER or NAME=NUMBER, separated by commas")
            name = _resolve_name(typed_name, names)
            if name in assignments:
                raise UserError(f"--columns names {name} twice")
            assignments[name] = header
        numbers = {
            name: int(value) for name, value in assignments.items() if re.fullmatch(r"-?\d{1,6}", value)
        }
        if min(numbers.values(), default=1) < 1:
            raise UserError(f"--columns {text}: columns are numbered from 1")
        return cls({name: header for name, header in assignments.items() if name not in numbers}, numbers)

    @property
    def names(self) -> set[str]:
        return {*self.headers, *self.numbers}

    def select(self, names: Collection[str]) -> Self:
        """Return the overrides of `names`, where one option serves two kinds of table."""
        return type(self)(
            {name: header for name, header in self.headers.items() if name in names},
            {name: number for name, number in self.numbers.items() if name in names},
        )

    def count_matches(self, cells: Sequence[str]) -> int:
        """Count the named headers that a row has."""
        return sum(bool(_find_matches(header, cells)) for header in self.headers.values())

    def find_offsets(self, cells: Sequence[str], source: str) -> dict[str, int]:
        """Return the offset of each named column in a header row. A name that the row lacks is left out."""
        offsets = {name: number - 1 for name, number in self.numbers.items() if number <= len(cells)}
        for name, header in {**self.optional_headers, **self.headers}.items():
            matches = _find_matches(header, cells)
            if len(matches) > 1:
                numbers = f"{matches[0] + 1} and {matches[1] + 1}"
                raise UserError(f"{source}: '{header}' heads columns {numbers}; give {name} by its number")
            if matches:
                offsets[name] = matches[0]
        names_by_offset: dict[int, str] = {}
        for name, offset in offsets.items():
            if names_by_offset.setdefault(offset, name) != name:
                raise UserError(
                    f"--columns gives {names_by_offset[offset]} and {name} the same column of {source}"
                )
        return offsets

    def check_used(self, used_names: Collection[str], cells: Sequence[str], source: str) -> None:
        """Raise an error for an override that matched no column of a file, whose header row is `cells`."""
        for name, header in self.headers.items():
            if name not in used_names:
                raise UserError(
                    f"--columns {name}={header}: {source} has no such header; {describe_headers(cells)}"
                )
        for name, number in self.numbers.items():
            if name not in used_names:
                raise UserError(f"--columns {name}={number}: {source} has only {len(cells)} columns")


NO_OVERRIDES = ColumnOverrides()


def add_overrides(text: str, offsets: Mapping[str, int], cells: Sequence[str]) -> str:
    """Extend the value of `--columns`.

    A column is named by its header if that is unambiguous, else by number.
    """

    def format_column_reference(offset: int) -> str:
        header = cells[offset]
        is_parsable = re.fullmatch(r"(?!-?\d+$)[^=]*[^=,;，]", header) and header.isprintable()
        return header if is_parsable and _find_matches(header, cells) == [offset] else str(offset + 1)

    assignments = [f"{name}={format_column_reference(offset)}" for name, offset in offsets.items()]
    return ",".join(filter(None, [text.strip(" ,"), *assignments]))


def describe_headers(cells: Sequence[str]) -> str:
    """List a header row for an error message."""
    headers = [f"'{text[:40]}'" for cell in cells if (text := " ".join(cell.split()))]
    if not headers:
        return "it has no header"
    remainder = f" and {len(headers) - MAX_LISTED_COUNT} more" if len(headers) > MAX_LISTED_COUNT else ""
    return f"its headers are {', '.join(headers[:MAX_LISTED_COUNT])}{remainder}"


def build_missing_columns_error(
    source: str, cells: Sequence[str], names: Sequence[str]
) -> MissingColumnsError:
    """Build the error for a table whose header row `cells` has no column for `names`."""
    example = ",".join(f"{name}={'HEADER' if any(cells) else 'NUMBER'}" for name in names[:2])
    message = (
        f"{source} has no column for {', '.join(names)}; {describe_headers(cells)}. "
        f"Say which with --columns {example}"
    )
    return MissingColumnsError(message, names, cells)


def _resolve_name(typed_name: str, names: Collection[str]) -> str:
    """Return the one of `names` that `typed_name` spells. Raises `UserError` with a suggestion otherwise."""
    names_by_key = {_normalize_name(name): name for name in names}
    if name := names_by_key.get(_normalize_name(typed_name)):
        return name
    close_keys = difflib.get_close_matches(_normalize_name(typed_name), names_by_key, 1)
    suggestion = f" (did you mean {names_by_key[close_keys[0]]}?)" if close_keys else ""
    name_list = ", ".join(list(names)[:MAX_LISTED_COUNT]) + (", ..." if len(names) > MAX_LISTED_COUNT else "")
    raise UserError(f"--columns: {typed_name} is not a NAME{suggestion}; the names are {name_list}")


def _find_matches(header: str, cells: Sequence[str]) -> list[int]:
    """Return the cells that equal `header` exactly, or else in any case, or else before a bracket."""
    key = _normalize_name(header)
    cell_keys = list(map(_normalize_name, cells))
    return (
        [offset for offset, cell in enumerate(cells) if cell == header]
        or [offset for offset, cell_key in enumerate(cell_keys) if cell_key == key]
        or [offset for offset, cell_key in enumerate(cell_keys) if re.sub(r" ?[(\[].*", "", cell_key) == key]
    )


def _normalize_name(text: str) -> str:
    return " ".join(normalize_text(text).replace("_", " ").split())
