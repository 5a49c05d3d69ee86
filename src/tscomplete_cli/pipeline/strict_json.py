"""Serializes to standard JSON, which has no NaN or infinity."""

import json
import math
from collections.abc import Mapping
from typing import Any

from tscomplete_cli.errors import escape_unprintable


def to_json(document: object) -> str:
    return json.dumps(to_json_value(document), indent=2, allow_nan=False) + "\n"


def to_json_value(value: Any) -> Any:
    """Convert `value` to built-in types, with None for NaN and infinity, and unprintable characters escaped."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {escape_unprintable(str(key)): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return escape_unprintable(value) if isinstance(value, str) else value
