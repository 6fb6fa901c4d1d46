"""The schema of a gas table, and the vocabularies of its cells, from `schema.yaml`."""

from pathlib import Path

from common.data.tables.schema import UNITS_ROLE, TableSchema
from common.data.tables.vocabulary import Vocabulary, load_aliases

ALIASES = load_aliases(Path(__file__).with_name("schema.yaml"))
GAS_SCHEMA = TableSchema.from_dict(ALIASES["table"])
CONCENTRATION = GAS_SCHEMA.quantities["concentration"]
# The names that `--columns` takes.
COLUMN_NAMES = [*(name for name in GAS_SCHEMA.roles if name not in ("oil", "tdcg", UNITS_ROLE)), UNITS_ROLE]


def build_vocabulary(*names: str) -> Vocabulary:
    """Build the vocabulary of some top-level lists of aliases in `schema.yaml`."""
    return Vocabulary({name: ALIASES[name] for name in names})
