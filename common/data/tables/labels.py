"""Labels that mark a row of numbers as a total or as limits, instead of a sample's name."""

import re

from common.data.tables.columns import BRACKETS, match_header
from common.data.tables.schema import TableSchema
from common.data.tables.vocabulary import NUMBER, UNKNOWN, make_key

STANDARD_NUMBER = re.compile(r"\b[A-Za-z]{1,2}\d[\d.-]+")  # as in "IEEE C57.104"


def is_limit_label(text: str, schema: TableSchema, is_lenient: bool = False) -> bool:
    """Return whether all words of `text` describe limits, as in "IEC 60599 90% typical".

    With `is_lenient`, one unmistakable word such as "limit" is enough.
    """
    if match_header(text, schema).role in schema.limit_roles:
        return True
    words = schema.label_vocabulary.find_names(STANDARD_NUMBER.sub(" ", text)) - {NUMBER}
    if is_lenient and "limit" in words:
        return True
    return bool(words & {"limit", "limit_term"}) and UNKNOWN not in words


def is_total_label(text: str, text_above: str, schema: TableSchema) -> bool:
    """Return whether `text` labels a total.

    A spreadsheet adds the name above it to a subtotal: "A-7 Total".
    """
    terms = schema.label_vocabulary.parse_terms(BRACKETS.sub("", text))
    name = "".join(term.key for term in terms if "total" not in term.names)
    return any("total" in term.names for term in terms) and name in make_key(text_above)
