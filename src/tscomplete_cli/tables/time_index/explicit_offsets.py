"""The UTC offsets that a column of text times states, as numbers or abbreviations, and the same text for new times.

For the meaning of an abbreviation, the zone of `--tz` takes priority over the built-in table.
"""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_formats import TimeFormat
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, MICROSECONDS_PER_HOUR, ParsedDatetimes
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values
from tscomplete_cli.tables.time_index.zone_rules import ZoneRules, format_offset, get_offsets, get_zone_state, load_zone

# Hours east of UTC. The first of several meanings is the default.
_ABBREVIATION_TABLE = (
    "Z 0, UT 0, UTC 0, GMT 0, WET 0, WEST 1, BST 1 6 11, CET 1, CEST 2, MEZ 1, MESZ 2, EET 2, "
    "EEST 3, MSK 3, IST 5.5 1 2, IDT 3, SAST 2, PKT 5, SGT 8, HKT 8, JST 9, KST 9, AWST 8, "
    "ACST 9.5, ACDT 10.5, AEST 10, AEDT 11, NZST 12, NZDT 13, HST -10, HDT -9, AKST -9, AKDT -8, "
    "PST -8 8, PDT -7, MST -7, MDT -6, CST -6 8 -5, CDT -5 -4, EST -5, EDT -4, AST -4 3, ADT -3, "
    "NST -3.5, NDT -2.5"
)
KNOWN_OFFSETS = {
    abbreviation: [float(text) * MICROSECONDS_PER_HOUR for text in hours]
    for abbreviation, *hours in map(str.split, _ABBREVIATION_TABLE.split(", "))
}
_ZONES_BY_SUMMER_TIME = {
    "WEST": "Europe/Lisbon",
    "BST": "Europe/London",
    "CEST": "Europe/Brussels",
    "MESZ": "Europe/Berlin",
    "EEST": "Europe/Athens",
    "EDT": "America/New_York",
    "CDT": "America/Chicago",
    "MDT": "America/Denver",
    "PDT": "America/Los_Angeles",
    "AEDT": "Australia/Sydney",
    "NZDT": "Pacific/Auckland",
}
_UTC_ABBREVIATIONS = {"Z", "UT", "UTC"}
_HISTORY_PROBE_INTERVAL = 30 * MICROSECONDS_PER_DAY
_NUMERIC_OFFSET = r"([-+])(\d\d?)(?:(:?)(\d\d)(?::?(\d\d))?)?$"
_MAX_BAD_ROW_FRACTION = 0.05
"""An unknown abbreviation in a smaller fraction of the times is a bad row, not a zone. A judgement."""


class ExplicitOffsets:
    """The UTC offset that each text of `dates` states, as a number or an abbreviation."""

    def __init__(self, dates: ParsedDatetimes, time_format: TimeFormat) -> None:
        self._dates, self._zone_name = dates, time_format.abbreviation_zone
        self.offsets = np.full(len(dates.local_time), 0.0 if dates.format.is_epoch else np.nan)
        """NaN where the text states none."""
        self.unresolved_mask = np.zeros(len(dates.local_time), bool)
        self.error_message = ""
        """Why an abbreviation cannot be resolved."""
        self.ambiguous_abbreviation = ""
        """One whose default meaning is assumed, which may shift every instant equally."""
        self.labels = set(time_format.zone_labels)
        if (field := dates.get_zone_field()) is not None:
            self._read_labels(field)
        self._follows_zone = self._matches_zone()
        self.default_offset = time_format.default_offset
        if self.default_offset is None and len(known := self.offsets[np.isfinite(self.offsets)]):
            self.default_offset = float(known[len(known) // 2])
        self.completed_offsets = self._complete_offsets()

    def _complete_offsets(self) -> Floats:
        """Return the offsets, with one for each bare date, which a spreadsheet writes for 00:00."""
        is_known = np.isfinite(self.offsets)
        offsets = np.where(is_known, self.offsets, self.default_offset or 0)
        if self._zone_name and self._follows_zone:
            offsets[~is_known] = get_offsets((self._dates.local_time - offsets)[~is_known], self._zone_name)
        return np.where(self.unresolved_mask, np.nan, offsets)

    def format_labels(self, instants: Floats, offsets: Floats, neighbors: Ints) -> pa.Array:
        """See `TimeColumn`. Each zone field is that of the nearest earlier time with the same offset."""
        if self.default_offset is not None and self._zone_name and not self._follows_zone:
            offsets = self.completed_offsets[neighbors]  # A column in UTC stays in UTC.
        template_index = np.full(len(offsets), np.isfinite(self.offsets).argmax())
        for offset in find_distinct_values(offsets):
            candidates = np.flatnonzero(self.offsets == offset)
            if len(candidates):
                candidates = candidates[np.argsort(self._dates.local_time[candidates])]
                local_times = instants[offsets == offset] + offset
                earlier = np.searchsorted(self._dates.local_time[candidates], local_times, "right") - 1
                template_index[offsets == offset] = candidates[earlier.clip(0)]
        fields = self._dates.zone_fields
        zones = {name: self._rewrite_templates(fields[name], template_index, instants, offsets) for name in fields}
        return self._dates.format_times(instants, offsets, zones)

    def _rewrite_templates(self, field: pa.Array, template_index: Ints, instants: Floats, offsets: Floats) -> pa.Array:
        """Take the templates, and rewrite those whose offset differs from the required one."""
        texts = arrays.take_elements(field, template_index)
        new_mask = self.offsets[template_index] != offsets
        for offset in find_distinct_values(offsets[new_mask]).tolist():
            mask = new_mask & (offsets == offset)
            first = int(mask.argmax())
            abbreviation = get_zone_state(instants[first], load_zone(self._zone_name or "UTC")).abbreviation
            text = _rewrite_label(strings.to_list(texts[first:][:1])[0], offset, abbreviation)
            texts = arrays.select_where(mask, strings.to_scalar(text), texts)
        return texts

    def _read_labels(self, field: pa.Array) -> None:
        distinct_labels, label_index = arrays.encode_dictionary(field)
        labels = [label.upper() for label in strings.to_list(distinct_labels)]
        self.labels |= set(labels) - {""}
        self.offsets = np.array(list(map(_parse_offset, labels)))[label_index]
        is_readable = np.isfinite(self._dates.local_time)
        self.offsets[~is_readable] = np.nan
        for index, label in enumerate(labels):
            if not label.isalpha() or not (mask := is_readable & (label_index == index)).any():
                continue
            if self._zone_name:
                self.offsets[mask] = _resolve_abbreviation(label, self._dates.local_time[mask], self._zone_name)
            else:
                self.offsets[mask] = _get_default_offset(label, self.labels)
                if _is_ambiguous(label) and len(self.labels) == 1:
                    self.ambiguous_abbreviation = label
            unresolved_mask = mask & np.isnan(self.offsets)
            self.unresolved_mask |= unresolved_mask
            if unresolved_mask.mean() > (0 if _is_ambiguous(label) else _MAX_BAD_ROW_FRACTION):
                self.error_message = _describe_unresolved(label, self._zone_name)

    def _matches_zone(self) -> bool:
        """Whether the texts are in the local time of the zone."""
        if not self._zone_name or self.labels <= _UTC_ABBREVIATIONS:
            return False
        zone_offsets = get_offsets(self._dates.local_time - self.offsets, self._zone_name)
        return np.array_equal(zone_offsets, self.offsets, equal_nan=True)


def _describe_unresolved(abbreviation: str, zone_name: str | None) -> str:
    cause = "has several meanings" if _is_ambiguous(abbreviation) else "is not known"
    if zone_name:
        cause += f", and {zone_name} does not use it"
    hint = "give the --tz in which the times were written, or a --time-format that has it as literal text"
    return f"the time zone abbreviation '{abbreviation}' {cause}; {hint}"


def _parse_offset(label: str) -> float:
    if not (match := re.search(_NUMERIC_OFFSET, label)):
        return np.nan
    sign, hours, _, minutes, seconds = match.groups("0")
    total_seconds = int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return (-total_seconds if sign == "-" else total_seconds) * 1e6


def _rewrite_label(template: str, offset: float, abbreviation: str) -> str:
    """Return `offset` in the style of `template`: `+01:00`, `GMT+0100`, `CET` or a remark."""
    match = re.search(_NUMERIC_OFFSET, template)
    if not match:
        # A zone name in brackets holds all year, but a remark such as (Summer Time) does not.
        return re.sub(r"^( ?)[A-Za-z]+$", rf"\g<1>{abbreviation}", re.sub(r" \(.*", "", template))
    text = format_offset(offset, len(match[2]), match[3] or "")
    return template[: match.start()] + (text if match[4] else text.removesuffix("00"))


def _get_default_offset(abbreviation: str, all_abbreviations: Collection[str]) -> float:
    """Return the meaning of an abbreviation when no zone is given, or NaN if it is unknown.

    Summer and winter time are an hour apart, so IST is Irish if GMT also occurs, and Israeli if IDT does.
    """
    meanings = KNOWN_OFFSETS.get(abbreviation, [np.nan])
    other_offsets = {
        offset for other in all_abbreviations if other != abbreviation for offset in KNOWN_OFFSETS.get(other, ())
    }
    for offset in meanings:
        if {offset - MICROSECONDS_PER_HOUR, offset + MICROSECONDS_PER_HOUR} & other_offsets:
            return offset
    return meanings[0]


def _is_ambiguous(abbreviation: str) -> bool:
    return len(KNOWN_OFFSETS.get(abbreviation, ())) > 1


def _resolve_abbreviation(abbreviation: str, local_times: Floats, zone_name: str) -> Floats:
    """Return the offset of an upper-case abbreviation at each of these finite local times.

    The result is NaN if neither the zone nor `KNOWN_OFFSETS` determines it.
    """
    rules = ZoneRules.from_times(local_times, zone_name)
    first, second = rules.find_local_states(local_times)
    is_named = np.array([name.upper() == abbreviation for name in rules.abbreviations])
    states = np.where(is_named[first], first, second)
    offsets: Floats = rules.offsets[states]
    if is_named[states].all():
        return offsets
    # A logger may keep standard time all year, or follow rules that have since been changed.
    offset = _find_zone_abbreviations(zone_name, local_times).get(abbreviation)
    if offset is None:
        offset = _get_foreign_offset(abbreviation, rules, local_times)
    offsets[~is_named[states]] = offset
    return offsets


def find_zone_of_pair(text: str) -> str | None:
    """Return a zone with the daylight saving rules that a pair such as `CET/CEST` in `text` states."""
    pair = re.search(r"\b([A-Z]{3,4}) ?/ ?([A-Z]{3,4})\b", text)
    if not pair or not KNOWN_OFFSETS.keys() >= {pair[1], pair[2]}:
        return None
    winter, summer = sorted(pair.groups(), key=lambda abbreviation: KNOWN_OFFSETS[abbreviation][0])
    is_pair = KNOWN_OFFSETS[summer][0] - KNOWN_OFFSETS[winter][0] == MICROSECONDS_PER_HOUR
    return _ZONES_BY_SUMMER_TIME.get(summer) if is_pair else None


def list_abbreviations(local_times: Floats, zone_name: str | None) -> set[str]:
    """Return the abbreviations that may accompany these times."""
    times = find_distinct_values(local_times)
    in_zone = _find_zone_abbreviations(zone_name, times) if zone_name and len(times) else {}
    return {*KNOWN_OFFSETS, *in_zone}


def _find_zone_abbreviations(zone_name: str, times: Floats) -> dict[str, float]:
    """Return the zone's abbreviations, each with its offset when last or next used around the median time.

    The search runs from 1970, or a year before the median if that is earlier, to a year after it.
    """
    zone, time, year = load_zone(zone_name), compute_lower_quantile(times, 0.5), 366 * MICROSECONDS_PER_DAY
    probes = np.arange(min(0, time - year), time + year, _HISTORY_PROBE_INTERVAL)
    farthest_first = probes[np.argsort(-abs(probes - time))].tolist()
    states = (get_zone_state(probe, zone) for probe in farthest_first)
    return {state.abbreviation.upper(): state.offset for state in states}


def _get_foreign_offset(abbreviation: str, rules: ZoneRules, local_times: Floats) -> float:
    """Return the offset of an abbreviation that the zone database does not have for this zone."""
    meanings = KNOWN_OFFSETS.get(abbreviation, [])
    if len(meanings) == 1:
        return meanings[0]
    # The database names many zones by number alone: Arabia's AST is +03, and Brazil's BRT is -03.
    first, second = rules.find_local_states(local_times)
    for offset, name in zip(rules.offsets.tolist(), rules.abbreviations, strict=True):
        is_in_effect = (rules.offsets[first] == offset) | (rules.offsets[second] == offset)
        if not name.isalpha() and is_in_effect.all() and (offset in meanings or not meanings):
            return float(offset)
    return np.nan
