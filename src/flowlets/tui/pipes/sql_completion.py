"""What the SQL editor suggests: streams after FROM, params after {{, and else columns, keywords and functions."""

from __future__ import annotations

import re

from flowlets.model.tables import Column
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.tui.kit.fields import Completion, Suggestion, matching
from flowlets.tui.kit.sql_styles import CLAUSES, coloured
from flowlets.tui.ops.completion import expression
from flowlets.tui.ops.context import FormContext

_PARAM = re.compile(r"\{\{\s*(\w*)$")
_STREAM = re.compile(r"""\b(?:from|join)\s+("[^"]*|[\w.]*)$""", re.IGNORECASE)


def complete_sql(context: FormContext, sql: str, caret: int) -> Completion:
    typed = sql[:caret]
    if begun := _PARAM.search(typed):
        params = [
            Suggestion(f"{{{{ {param['name']} }}}}", param["type"], param["name"]) for param in context.draft.params
        ]
        return Completion(begun.start(), matching(begun[1], params))
    if not typed or coloured(typed)[-1][1] in ("faint", "string"):
        return Completion(0, [])
    if begun := _STREAM.search(typed):
        streams = [
            suggestion._replace(text=column_sql(suggestion.text), label=suggestion.text)
            for suggestion in context.streams()
        ]
        return Completion(begun.start(1), matching(begun[1].lstrip('"'), streams))
    line = "".join(text if style != "faint" else " " * len(text) for text, style in coloured(typed)).rpartition("\n")[2]
    found = expression(lambda: columns_read(context, sql), (), context.functions)(line)
    word = line[found.start :].upper()
    clauses = [Suggestion(clause, "keyword") for clause in CLAUSES if word and clause.startswith(word)]
    exact = [
        suggestion
        for suggestion in found.suggestions
        if suggestion.label.upper().startswith(word) and suggestion.detail != "function"
    ]
    rest = [suggestion for suggestion in found.suggestions if suggestion not in exact]
    return Completion(caret - len(word), [*exact, *clauses, *rest])


def columns_read(context: FormContext, sql: str) -> list[Column]:
    streams = dict.fromkeys(mention.name for mention in mentions(sql))
    return list(dict.fromkeys(column for stream in streams for column in context.columns_of(stream)))
