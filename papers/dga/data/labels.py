"""Mapping of users' label texts to fault classes."""

import difflib
import re
from collections.abc import Collection

from common.data.samples import normalize_label
from common.data.tables.vocabulary import Vocabulary, make_key
from papers.dga.data.schema import ALIASES
from papers.dga.standards.gases import CLASSES

CLASS_VOCABULARY = Vocabulary(ALIASES["classes"])
MAX_COMPARED_LABEL_COUNT = 100


def resolve_class_name(label: str) -> str:
    """Return the class of which `label` is an alias, or else `label`. T1 and T2 follow IEC 60599."""
    return CLASS_VOCABULARY.get_name(label) or label


def find_similar_labels(labels: Collection[str]) -> list[tuple[str, str]]:
    """Return likely typos: each unrecognized label, paired with a nearly identical label or class alias.

    Labels that contain different numbers are never paired.
    """
    labels_by_key = {normalize_label(label): label for label in sorted(labels)}
    distinct_labels = list(labels_by_key.values())[:MAX_COMPARED_LABEL_COUNT]
    aliases = {alias: alias for alias in CLASS_VOCABULARY.names_by_key}
    names_by_key = aliases | {make_key(label): label for label in distinct_labels}
    pairs: list[tuple[str, str]] = []
    for label in (label for label in distinct_labels if resolve_class_name(label) not in CLASSES):
        label_key = make_key(label)
        keys_with_same_numbers = (
            key for key in names_by_key if re.findall(r"\d+", key) == re.findall(r"\d+", label_key)
        )
        candidates = [key for key in keys_with_same_numbers if names_by_key[key] != label]
        min_similarity = 0.85 if label_key.isascii() else 0.75
        matches = difflib.get_close_matches(label_key, candidates, 1, min_similarity)
        if matches and (names_by_key[matches[0]], label) not in pairs:
            pairs.append((label, names_by_key[matches[0]]))
    return pairs
