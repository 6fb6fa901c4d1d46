"""Matching of free text against declared aliases."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from common.utils.yaml import FAST_LOADER

# The names of terms that no alias matches.
UNKNOWN = "unknown"
NUMBER = "number"

MAX_ALIAS_TOKEN_COUNT = 8
MAX_TEXT_LENGTH = 500
CHINESE = "\u3400-\u9fff"
TOKEN = re.compile(rf"[{CHINESE}]|[^\W\d_{CHINESE}]+|\d+|[%‰\"#°?✓]")
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
INVISIBLE_CHARACTER = re.compile("[\0\u200b-\u200f\ufeff]")
# Traditional Chinese to simplified, and the Cyrillic letters that stand for Latin ones in formulas such as
# CH4.
CHARACTER_VARIANTS = str.maketrans(
    "氫氣溫過熱電無屮類標籤診斷結設備稱編號變壓樣試檢時間採別廠運級開關載體снох",
    "氢气温过热电无中类标签诊断结设备称编号变压样试检时间采别厂运级开关载体chox",
)


def load_aliases(path: Path) -> dict[str, Any]:
    """Load a YAML file of the package. Every scalar stays a string, so that `no` is not a boolean."""
    return yaml.load(path.read_bytes(), FAST_LOADER)


SHARED_ALIASES = load_aliases(Path(__file__).with_name("vocabulary.yaml"))


def normalize_text(text: str) -> str:
    """Remove differences of case, character width, subscripts and invisible characters."""
    if not text.isascii():
        text = INVISIBLE_CHARACTER.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-")
    return text.casefold().strip()


@lru_cache(maxsize=2**14)
def tokenize(text: str) -> tuple[str, ...]:
    """Split `text` into normalized words, numbers and symbols. Each Chinese character is one token."""
    text = normalize_text(CAMEL_CASE_BOUNDARY.sub(" ", text[:MAX_TEXT_LENGTH]))
    if not text.isascii():
        characters = unicodedata.normalize("NFD", text)
        text = "".join(character for character in characters if not unicodedata.combining(character))
        text = text.translate(CHARACTER_VARIANTS)
    return tuple(TOKEN.findall(text))


def make_key(text: str) -> str:
    """Return the string that all spellings of an alias share."""
    return "".join(tokenize(text))


def split_aliases(aliases: str) -> list[str]:
    """Split a comma-separated list of aliases."""
    return [alias.strip() for alias in aliases.split(",") if alias.strip()]


def _strip_abbreviation(text: str) -> str:
    return normalize_text(text).replace(".", "").replace(" ", "")


MISSING_VALUES = frozenset(map(_strip_abbreviation, split_aliases(SHARED_ALIASES["missing"])))


def is_missing(text: str) -> bool:
    """Return whether `text` is empty or a placeholder, such as a dash or `n/a`."""
    return not text.strip("-–—/ ") or _strip_abbreviation(text) in MISSING_VALUES


def iterate_ngrams(tokens: Sequence[str], start: int) -> Iterator[tuple[str, int]]:
    """Yield the key and the end index of each n-gram that begins at `start`, longest first."""
    for end in range(min(len(tokens), start + MAX_ALIAS_TOKEN_COUNT), start, -1):
        yield "".join(tokens[start:end]), end


class Term(NamedTuple):
    """An alias, a number or an unknown word in a text."""

    key: str
    names: tuple[str, ...]


def are_known_terms(terms: Sequence[Term]) -> bool:
    """Return whether each of `terms` is an alias, and neither a number nor an unknown word."""
    return not any(term.names[0] in (UNKNOWN, NUMBER) for term in terms)


class Vocabulary:
    """Maps aliases to names. One alias may belong to several names."""

    def __init__(self, aliases_by_name: Mapping[str, str]) -> None:
        self.names_by_key: dict[str, tuple[str, ...]] = {}
        for name, aliases in aliases_by_name.items():
            for key in dict.fromkeys(map(make_key, split_aliases(aliases))):
                self.names_by_key[key] = (*self.names_by_key.get(key, ()), name)

    def get_name(self, text: str) -> str:
        """Return the first name that has the whole of `text` as an alias, or an empty string."""
        return self.names_by_key.get(make_key(text), ("",))[0]

    def parse_terms(self, text: str) -> list[Term]:
        """Split `text` into terms, taking the longest alias at each token."""
        tokens = tokenize(text)
        terms = []
        start = 0
        while start < len(tokens):
            for key, end in iterate_ngrams(tokens, start):
                if key in self.names_by_key:
                    terms.append(Term(key, self.names_by_key[key]))
                    start = end
                    break
            else:
                terms.append(Term(tokens[start], (NUMBER if tokens[start].isdecimal() else UNKNOWN,)))
                start += 1
        return terms

    def find_names(self, text: str) -> set[str]:
        """Return the first name of each term of `text`, which may be `NUMBER` or `UNKNOWN`."""
        return {term.names[0] for term in self.parse_terms(text)}


def build_shared_vocabulary(*names: str) -> Vocabulary:
    """Build the vocabulary of some entries of `vocabulary.yaml`."""
    return Vocabulary({name: SHARED_ALIASES[name] for name in names})
