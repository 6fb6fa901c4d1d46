import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from common.utils.yaml import parse_yaml

EXPONENTIAL_ALIASES = "n0: &n0 [1, 2]\n" + "".join(
    f"n{i + 1}: &n{i + 1} [{f'*n{i}, ' * 8}]\n" for i in range(12)
)
CHAINED_ALIASES = "n0: &n0 []\n" + "".join(f"n{i + 1}: &n{i + 1} [*n{i}]\n" for i in range(2000))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("trainer: &node {inner: *node}", "refers to itself"),
        ("a: &node 1\nb: &node [*node]", "duplicate anchor"),
        ("[" * 500, "nested deeper"),
        (CHAINED_ALIASES, "nested deeper"),
        (EXPONENTIAL_ALIASES, "aliases repeat"),
        ("day: 2024-13-01", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_parse_yaml_rejects_invalid_or_unbounded_input(text, cause):
    with pytest.raises(UserError, match=f"config.yaml.*{cause}"):
        parse_yaml(text, "config.yaml")


@given(
    st.recursive(
        st.integers() | st.text("ab:*&- "),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("xyz"), inner, max_size=3),
    )
)
def test_parse_yaml_round_trips_aliased_values(value):
    content = {"first": [value], "again": [value] * 3}
    assert parse_yaml(yaml.safe_dump(content), "config.yaml") == content
