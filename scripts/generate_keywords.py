"""Writes the module that declares `tscomplete_cli.Options`, since type checkers cannot derive a TypedDict.

Usage: python scripts/generate_keywords.py
"""

from pathlib import Path

from tscomplete_cli.api import keywords
from tscomplete_cli.api.functions import KEYWORDS

HEADER = '''"""Generated from the option declarations by `python scripts/generate_keywords.py`. Do not edit."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict


class Options(TypedDict, total=False):
    """The options of `tscomplete complete`, with `_` for `-`. A repeatable option also takes a sequence."""

'''


def format_annotation(option):
    annotation = option.value_type.annotation.replace("'", '"')
    if option.is_pair:
        return f"tuple[{annotation}, {annotation}]"
    return f"{annotation} | Sequence[{annotation}]" if option.is_repeatable else annotation


def generate_source():
    return HEADER + "".join(f"    {name}: {format_annotation(option)}\n" for name, option in KEYWORDS.items())


if __name__ == "__main__":
    Path(keywords.__file__).write_text(generate_source())
