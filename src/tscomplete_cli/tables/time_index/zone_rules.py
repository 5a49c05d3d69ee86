"""The UTC offsets and abbreviations of a time zone, from `zoneinfo`, for many times at once.

Arrow's zone kernels need a system zone database and end daylight saving in 2038. `zoneinfo` falls
back to the `tzdata` package and applies a zone's last rule to every later year. It converts one
time per call, so the transitions are located first and the times are looked up among them.

Times are microseconds since 1970, as floats; NaN gives NaN.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
lazy import zoneinfo

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from tscomplete_cli.tables.order_statistics import find_distinct_values

_PROBE_INTERVAL = 3 * MICROSECONDS_PER_DAY
"""Shorter than the shortest time between two transitions of any zone, which is about 4 days."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SUPPORTED_RANGE = (-719_160 * MICROSECONDS_PER_DAY, 2_932_895 * MICROSECONDS_PER_DAY)
"""The years 1 to 9999 of `datetime`, less a margin for the offset."""


class ZoneState(NamedTuple):
    offset: float
    abbreviation: str


@dataclass(frozen=True)
class ZoneRules:
    """The states of a zone within `_PROBE_INTERVAL` of some times, and only valid there."""

    transitions: Floats
    """Ascending instants. `transitions[i]` ends state i and starts state i + 1."""
    offsets: Floats
    abbreviations: list[str]

    @classmethod
    def from_times(cls, times: Floats, zone_name: str) -> ZoneRules:
        zone = load_zone(zone_name)
        intervals = find_distinct_values(np.floor(times / _PROBE_INTERVAL))
        probes = find_distinct_values((intervals[:, None] + np.arange(-1, 3)).ravel()) * _PROBE_INTERVAL
        previous_probe, *later_probes = probes.tolist() or [0.0]
        transitions, states = [], [get_zone_state(previous_probe, zone)]
        for probe in later_probes:
            if (state := get_zone_state(probe, zone)) != states[-1]:
                is_adjacent = probe - previous_probe == _PROBE_INTERVAL
                transitions.append(_find_transition(previous_probe, probe, zone) if is_adjacent else probe)
                states.append(state)
            previous_probe = probe
        offsets, abbreviations = zip(*states, strict=True)
        return cls(np.array(transitions, float), np.array(offsets), list(abbreviations))

    def find_local_states(self, local_times: Floats) -> tuple[Ints, Ints]:
        """Return the state index of each local time with `fold=0` and `fold=1`, as in PEP 495.

        They differ for a time that a transition repeats or skips: the first is the state before it.
        """
        before, after = self.offsets[:-1], self.offsets[1:]
        return (
            np.searchsorted(self.transitions + np.maximum(before, after), local_times, "right"),
            np.searchsorted(self.transitions + np.minimum(before, after), local_times, "right"),
        )


@cache
def load_zone(name: str) -> tzinfo:
    """Return the zone with this IANA name, or with a fixed offset such as Arrow's `+05:30`."""
    if match := re.fullmatch(r"([-+])([01]\d|2[0-3]):?([0-5]\d)", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset, name)
    try:
        return zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(f"the time zone '{name}' is not known; name one with --tz") from None


def get_zone_state(instant: float, zone: tzinfo) -> ZoneState:
    clipped = min(max(instant, _SUPPORTED_RANGE[0]), _SUPPORTED_RANGE[1])
    time = (_EPOCH + timedelta(seconds=clipped // MICROSECONDS_PER_SECOND)).astimezone(zone)
    offset = time.utcoffset() or timedelta()
    return ZoneState(offset.total_seconds() * MICROSECONDS_PER_SECOND, time.tzname() or "")


def get_offsets(instants: Floats, zone_name: str) -> Floats:
    """Return local time minus UTC at each instant."""
    rules = ZoneRules.from_times(instants, zone_name)
    return np.where(np.isnan(instants), np.nan, rules.offsets[np.searchsorted(rules.transitions, instants, "right")])


def to_instants(local_times: Floats, zone_name: str) -> tuple[Floats, Floats]:
    """Return the UTC instants of local times with `fold=0` and `fold=1`.

    The first is earlier than the second for a repeated time, and later for a skipped time.
    """
    rules = ZoneRules.from_times(local_times, zone_name)
    first, second = rules.find_local_states(local_times)
    return local_times - rules.offsets[first], local_times - rules.offsets[second]


def find_matching_zones(instants: Floats, offsets: Floats) -> list[str]:
    """Return the name of every zone that has `offsets` at `instants`. The cost is linear in their length."""
    pairs = list(zip(instants.tolist(), offsets.tolist(), strict=True))
    zones = _load_all_zones()
    return [name for name in zones if all(get_zone_state(time, zones[name]).offset == offset for time, offset in pairs)]


@cache
def _load_all_zones() -> dict[str, tzinfo]:
    return {name: load_zone(name) for name in sorted(zoneinfo.available_timezones())}


def _find_transition(start: float, end: float, zone: tzinfo) -> float:
    """Bisect for the first whole second after `start` at which the zone's state is different."""
    state, seconds = get_zone_state(start, zone), range(int(start), int(end) + 1, MICROSECONDS_PER_SECOND)
    return float(seconds[bisect_left(seconds, True, key=lambda instant: get_zone_state(instant, zone) != state)])


def format_offset(offset: float, hour_digits: int = 2, separator: str = "") -> str:
    """Return `offset` with its sign, hours and minutes, such as `+0530`."""
    hours, minutes = divmod(int(abs(offset) // MICROSECONDS_PER_SECOND) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:0{hour_digits}}{separator}{minutes:02}"
