"""Time zones in text. DuckDB takes BST for Bangladesh and CET for a zone with summer time, so it gets offsets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from flowlets.model.names import quote_text

# IST, CST, BST, AST and the like are not here: each has several meanings.
_ONE_MEANING = {
    "-10:00": "HST",
    "-09:00": "AKST",
    "-08:00": "PST AKDT",
    "-07:00": "PDT MST",
    "-06:00": "MDT",
    "-05:00": "EST",
    "-04:00": "EDT",
    "-03:00": "BRT",
    "+00:00": "WET",
    "+01:00": "CET MEZ WEST WAT",
    "+02:00": "CEST MESZ EET SAST CAT",
    "+03:00": "EEST MSK EAT",
    "+05:00": "PKT",
    "+07:00": "WIB",
    "+08:00": "HKT SGT AWST",
    "+09:00": "JST KST",
    "+09:30": "ACST",
    "+10:00": "AEST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT", "UCT", "ZULU", "UNIVERSAL")


class Rewrite(NamedTuple):
    """A change that text gets before it is read, alike in Python and in SQL."""

    pattern: str
    replacements: Mapping[str, str]  # by the text that matched; any other match is removed

    def of(self, text: str) -> str:
        return re.sub(self.pattern, lambda found: self.replacements.get(found[0], ""), text, count=1, flags=re.ASCII)

    def sql(self, cell: str) -> str:
        pattern = quote_text(self.pattern)
        cases = "".join(f" WHEN {quote_text(old)} THEN {quote_text(new)}" for old, new in self.replacements.items())
        new = f"CASE regexp_extract({cell}, {pattern}){cases} ELSE '' END" if cases else "''"
        return f"regexp_replace({cell}, {pattern}, {new})"


def without_utc(zone: str) -> Rewrite | None:
    """Drop the Z after a time, where that loses nothing: in a project whose zone is UTC."""
    return Rewrite(r" ?(?:Z|UTC|GMT|\+00(?::?00)?|-00:?00)$", {}) if zone.upper() in _UTC_NAMES else None


@lru_cache
def with_offsets(zone: str, prefix: str = "") -> Rewrite:
    """Turn into offsets the abbreviations that have one meaning, or that the project's `zone` uses."""
    offsets = {name: offset for offset, names in _ONE_MEANING.items() for name in names.split()} | _used_in(zone)
    return Rewrite(rf"\b(?:{'|'.join(offsets)})\b", {name: prefix + offset for name, offset in offsets.items()})


def _used_in(zone: str) -> dict[str, str]:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        place = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):
        return {}
    moments = [datetime(year, month, 15, tzinfo=place) for year in (2010, 2025) for month in (1, 7)]
    names = {moment.tzname() or "": moment.isoformat()[-6:] for moment in moments}
    return {name: offset for name, offset in names.items() if name.isalpha() and name not in _UTC_NAMES}
