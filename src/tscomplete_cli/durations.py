"""Parsing and formatting of durations such as `90min`, `1d` and `3mo`. Durations are in seconds."""

import math
import re

from tscomplete_cli.errors import UsageError

SECONDS_PER_MINUTE = 60.0
SECONDS_PER_HOUR = 60 * SECONDS_PER_MINUTE
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
SECONDS_PER_MONTH = SECONDS_PER_YEAR / 12

# In descending order of length. The first name of a unit is used for output.
_UNIT_NAMES = {
    SECONDS_PER_YEAR: ("y", "yr", "year"),
    SECONDS_PER_MONTH: ("mo", "month"),
    SECONDS_PER_WEEK: ("w", "wk", "week"),
    SECONDS_PER_DAY: ("d", "day"),
    SECONDS_PER_HOUR: ("h", "hr", "hour"),
    SECONDS_PER_MINUTE: ("min", "m", "minute"),
    1.0: ("s", "sec", "second"),
    1e-3: ("ms",),
    1e-6: ("us",),
}
_SECONDS_BY_UNIT_NAME = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names}
_DURATION_PATTERN = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z]*)\s*")


def parse_duration(duration: str | float, flag: str = "") -> tuple[float, float | None]:
    """Return the amount and the unit in seconds. The unit is None for a bare number, which is a step count.

    Raise UsageError, naming `flag`, if `duration` is invalid.
    """
    # `M` means months in pandas and minutes elsewhere, so it stays uppercase and is rejected.
    text = "".join(character if character == "M" else character.lower() for character in str(duration))
    if match := _DURATION_PATTERN.fullmatch(text):
        amount, unit = float(match[1]), match[2]
        seconds = _SECONDS_BY_UNIT_NAME.get(unit) or _SECONDS_BY_UNIT_NAME.get(unit.removesuffix("s"))
        if math.isfinite(amount) and (seconds or not unit):
            return amount, seconds
    raise UsageError(
        f"{flag} '{duration}' is not a length; give a number of steps, "
        "or a duration such as 30s, 90min, 6h, 1d, 1w, 3mo or 1y".lstrip()
    )


def format_duration(seconds: float) -> str:
    """Format as an integer below 1000 in the largest unit that allows it, or else with 4 significant digits."""
    candidates = [(seconds / unit, names[0]) for unit, names in _UNIT_NAMES.items() if seconds > unit * 0.999]
    for amount, name in candidates[:4]:
        if abs(amount - round(amount)) < 1e-4 and amount < 1000:
            return f"{round(amount)}{name}"
    amount, name = candidates[0] if candidates else (seconds, "s")
    return f"{amount:.4g}{name}"
