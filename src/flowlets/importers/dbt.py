"""Removes the tags of a dbt model that only say what it reads and how it is stored."""

from __future__ import annotations

import re
from itertools import accumulate

from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import quote_name

_READ = re.compile(r"""\{\{-?\s*(?:ref|source)\(\s*(?:['"][^'"]*['"]\s*,\s*)?['"]([^'"]+)['"]\s*\)\s*-?\}\}""")
_CONFIG = re.compile(r"\{\{-?\s*config\(.*?\)\s*-?\}\}", re.DOTALL)
_COMMENT = re.compile(r"\{#-?(.*?)-?#\}", re.DOTALL)
_CTE = re.compile(r"""(\w+)"?\s+as\s+(?:(?:not\s+)?materialized\s*)?\(""", re.IGNORECASE)


def without_dbt(place: Location, job: Job) -> str:
    """Returns the query with a stream's name for each `ref` and `source`. Its lines keep their numbers."""
    if not (_READ.search(place.text) or _CONFIG.search(place.text)):
        return place.text
    text, configs = _CONFIG.subn(lambda tag: "\n" * tag[0].count("\n"), place.text)
    if configs:
        job.notice(f"{place.file}: dbt's config is about storage, and was left out")
    text = _COMMENT.sub(lambda tag: f"/*{tag[1].replace('*/', '* /').replace('/*', '/ *')}*/", text)
    return _READ.sub(lambda tag: _stream(tag, place), text)


def _stream(tag: re.Match[str], place: Location) -> str:
    """Returns the name that a `ref` reads. In dbt it is never a CTE, which here would hide the stream of its name."""
    name, before = tag[1], tag.string[: tag.start()]
    for cte in _CTE.finditer(before):
        if cte[1].lower() == name.lower() and _closes(before[cte.end() :]):
            where = Location(place.file, line=before.count("\n") + 1)
            raise FlowletsError(f"the CTE {cte[1]!r} hides the stream of that name", "rename the CTE", where)
    return quote_name(name) + "\n" * tag[0].count("\n")


def _closes(body: str) -> bool:
    depths = accumulate((character == "(") - (character == ")") for character in body)
    return -1 in depths
