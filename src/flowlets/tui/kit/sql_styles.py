"""Colours for SQL and expressions, whole or half typed."""

from __future__ import annotations

import re

from flowlets.tui.kit.lines import Line

CLAUSES = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "HAVING", "QUALIFY", "ORDER BY", "LIMIT", "OFFSET", "WITH", "AS", "ALL"),
    *("JOIN", "LEFT JOIN", "ON", "USING", "UNION ALL", "OVER", "PARTITION BY", "FILTER", "EXCLUDE", "DESC"),
)
_OTHER_WORDS = """and anti asc asof between case cast cross distinct else end except false full ilike in inner intersect
    interval is like materialized not null nulls or recursive right semi then true try_cast values when window"""
_KEYWORDS = "|".join(sorted({word for text in (*CLAUSES, _OTHER_WORDS) for word in text.lower().split()}))

_TOKENS = re.compile(
    rf"""(?P<param> \$\{{\w+\}} | \{{\{{.*?\}}\}} | \{{%.*?%\}} )
       | (?P<faint> --[^\n]* | /\*.*?(?:\*/|\Z) | \{{\#.*?\#\}} | "flowlets:\w+" )
       | (?P<string> '[^']*'? )
       | "[^"]*"?
       | (?P<number> \d[\d._]* )
       | (?P<keyword> (?:{_KEYWORDS})\b )
       | \w+ | \s+ | .""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def coloured(sql: str) -> Line:
    """Line breaks stay in the spans."""
    return [(token[0], token.lastgroup or "") for token in _TOKENS.finditer(sql)]
