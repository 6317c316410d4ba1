"""What the SQL editor suggests: streams after FROM, params after {{, and else columns, keywords and functions."""

from __future__ import annotations

import re

from flowlets.model.tables import Column
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.tui.kit.fields import Completion, Suggestion, matching
from flowlets.tui.kit.sql_styles import CLAUSES, coloured
from flowlets.tui.ops.completion import expression
from flowlets.tui.ops.context import Context

_PARAM = re.compile(r"\{\{\s*(\w*)$")
_STREAM = re.compile(r"""\b(?:from|join)\s+("[^"]*|[\w.]*)$""", re.IGNORECASE)


def complete_sql(context: Context, sql: str, caret: int) -> Completion:
    typed = sql[:caret]
    if begun := _PARAM.search(typed):
        params = [Suggestion(f"{{{{ {each['name']} }}}}", each["type"], each["name"]) for each in context.draft.params]
        return Completion(begun.start(), matching(begun[1], params))
    if not typed or coloured(typed)[-1][1] in ("faint", "string"):
        return Completion(0, [])
    if begun := _STREAM.search(typed):
        streams = [each._replace(text=column_sql(each.text), label=each.text) for each in context.streams()]
        return Completion(begun.start(1), matching(begun[1].lstrip('"'), streams))
    line = "".join(text if style != "faint" else " " * len(text) for text, style in coloured(typed)).rpartition("\n")[2]
    found = expression(lambda: columns_read(context, sql), (), context.functions)(line)
    word = line[found.start :].upper()
    clauses = [Suggestion(each, "keyword") for each in CLAUSES if word and each.startswith(word)]
    exact = [each for each in found.suggestions if each.label.upper().startswith(word) and each.detail != "function"]
    rest = [each for each in found.suggestions if each not in exact]
    return Completion(caret - len(word), [*exact, *clauses, *rest])


def columns_read(context: Context, sql: str) -> list[Column]:
    streams = dict.fromkeys(mention.name for mention in mentions(sql))
    return list(dict.fromkeys(column for stream in streams for column in context.columns_of(stream)))
