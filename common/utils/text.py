"""Formatting of counts and lists for messages."""


def format_list(names: list[str], max_count: int = 12) -> str:
    """Join the first `max_count` of `names` with commas, and append the number of the others."""
    text = ", ".join(names[:max_count])
    return f"{text} and {len(names) - max_count:,} more" if len(names) > max_count else text


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, pluralized unless `number` is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
