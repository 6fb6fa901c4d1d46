"""The schemas of card tables and well sheets, from `schema.yaml`."""

from pathlib import Path

from common.data.tables.schema import TableSchema
from common.data.tables.vocabulary import load_aliases

ALIASES = load_aliases(Path(__file__).with_name("schema.yaml"))
CARD_SCHEMA = TableSchema.from_dict(ALIASES["cards"])
WELL_SCHEMA = TableSchema.from_dict(ALIASES["wells"])

# The names that `--columns` takes for a table of cards.
CARD_COLUMN_NAMES = (
    *("position", "load", "pump_position", "pump_load", "upstroke_load", "downstroke_load"),
    *("card_id", "well", "api", "lease", "field", "label", "point", "time", "date"),
    *("strokes_per_min", "card_type", "position_unit", "load_unit"),
)
