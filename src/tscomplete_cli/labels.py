"""Abbreviation of series names for plots and terminal tables."""

import re
from collections.abc import Sequence
from itertools import takewhile

from tscomplete_cli.errors import escape_unprintable


def shorten_labels(names: Sequence[str], max_length: int) -> list[str]:
    """Return printable names. If any exceeds `max_length`, replace their common prefix and suffix by `...`.

    Unlike truncation, this keeps the names distinct. The results may still exceed `max_length`.
    """
    names = [escape_unprintable(name) for name in names]
    if len(set(names)) < 2 or max(map(len, names)) <= max_length:
        return names
    prefix_length = _measure_common_prefix(names)
    suffix_length = _measure_common_prefix([name[prefix_length:][::-1] for name in names])
    prefix, suffix = "..." if prefix_length else "", "..." if suffix_length else ""
    return [prefix + name[prefix_length : len(name) - suffix_length] + suffix for name in names]


def _measure_common_prefix(names: list[str]) -> int:
    """Return the length of the common prefix of whole words, or 0 if it is no longer than an ellipsis."""
    columns = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    length = len(re.sub(r"\w*$", "", "".join(characters[0] for characters in columns)))
    return length if length > len("...") else 0
