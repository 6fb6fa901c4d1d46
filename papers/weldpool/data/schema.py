"""The schemas of label tables and current traces, from `schema.yaml`."""

from pathlib import Path

from common.data.tables.schema import TableSchema
from common.data.tables.vocabulary import load_aliases

ALIASES = load_aliases(Path(__file__).with_name("schema.yaml"))
LABEL_SCHEMA = TableSchema.from_dict(ALIASES["labels"])
CURRENT_SCHEMA = TableSchema.from_dict(ALIASES["current"])
# The names that `--columns` takes.
LABEL_COLUMN_NAMES = "video", "start", "end", "label", "recorded"
