"""Suggests columns, ${params}, streams and functions while a field is typed."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from sqlglot.dialects.duckdb import DuckDB

from flowlets.authoring.drafts.draft import Table
from flowlets.model.names import quote_name
from flowlets.model.placeholders import SQL_PARTS, escaped
from flowlets.model.tables import Column
from flowlets.tui.kit.fields import Completer, Completion, Suggestion, matching
from flowlets.tui.kit.grid import short_type
from flowlets.tui.ops.spelling import last_item_start, spell_name

Columns = Callable[[], Sequence[Column]]
Options = Callable[[], Iterable[Suggestion]]

_ORDER_WORDS = ("desc", "asc", "nulls first", "desc nulls first")
_WORD = re.compile(r"""(?:\$\{?\w*|"[^"]*|[^\W\d]\w*)$""")
_KEYWORDS = (
    *("AND", "OR", "NOT", "IS NULL", "IS NOT NULL", "IN", "BETWEEN", "LIKE", "ILIKE"),
    *("CASE WHEN", "THEN", "ELSE", "END", "INTERVAL", "DISTINCT", "NULL"),
)


def column_options(columns: Iterable[Column]) -> list[Suggestion]:
    return [Suggestion(escaped(column.name), short_type(column.type)) for column in columns]


def param_options(params: Iterable[Table], types: Collection[str] | None = None) -> list[Suggestion]:
    fitting = (param for param in params if types is None or param["type"] in types)
    return [Suggestion(f"${{{param['name']}}}", param["type"]) for param in fitting]


def whole(options: Options, *, eager: bool = True) -> Completer:
    return lambda typed: _completion(0, typed, options(), eager)


def type_name(options: Options) -> Completer:
    """There are more types than those on offer, so only the first letters of one stand for it."""

    def complete(typed: str) -> Completion:
        begun = [option for option in options() if typed.isalpha() and option.text.startswith(typed.upper())]
        return _completion(0, typed, begun or options(), eager=bool(begun))

    return complete


def placeholders(options: Sequence[Suggestion]) -> Completer:
    """For free text: only a $ asks for a param."""

    def complete(typed: str) -> Completion:
        begun = re.search(r"\$\{?\w*$|^$", typed)
        return Completion(begun.start(), matching(begun[0], options)) if begun else Completion(0, [])

    return complete


def listing(options: Options, *, eager: bool = True) -> Completer:
    """Completes the last of several names, with those that are not there yet."""

    def complete(typed: str) -> Completion:
        start = last_item_start(typed)
        before = {item.strip() for item in typed[:start].split(",")}
        spelt = (option._replace(text=spell_name(option.text), label=option.text) for option in options())
        return _completion(start, typed[start:], (option for option in spelt if option.text not in before), eager)

    return complete


def ordering(options: Options, *, eager: bool = True) -> Completer:
    def complete(typed: str) -> Completion:
        start = last_item_start(typed)
        item = typed[start:]
        names = [*re.findall(r'^(?:\$\{\w+\}|"[^"]*")', item), *(spell_name(option.text) for option in options())]
        for name in sorted(names if eager else [*names, item.partition(" ")[0]], key=len, reverse=True):
            if item.lower().startswith(f"{name.lower()} ") and not _begins_another(item, options()):
                rest = item[len(name) + 1 :]
                words = [Suggestion(word) for word in _ORDER_WORDS if word.startswith(rest.lower())]
                return Completion(start + len(name) + 1, words, eager=True)
        return listing(options, eager=eager)(typed)

    return complete


def keys(left: Options, right: Options, *, eager: bool = True) -> Completer:
    """For a join: columns that both sides have come first, and after = those of the right side."""

    def shared_first() -> list[Suggestion]:
        theirs = {option.text.lower() for option in right()}
        marked = [
            suggestion._replace(detail="both") if suggestion.text.lower() in theirs else suggestion
            for suggestion in left()
        ]
        return sorted(marked, key=lambda option: option.detail != "both")

    def complete(typed: str) -> Completion:
        start = last_item_start(typed)
        if not (equals := re.match(r"""("(?:[^"]|"")*"|[^="]*)\s*=\s*""", typed[start:])):
            return listing(shared_first, eager=eager)(typed)
        start += equals.end()
        return listing(right, eager=eager)(typed[start:])._replace(start=start)

    return complete


def expression(
    columns: Columns, params: Sequence[Table] = (), functions: Callable[[], Sequence[str]] = tuple
) -> Completer:
    def complete(typed: str) -> Completion:
        parts = list(SQL_PARTS.finditer(typed))
        if any(part[0] == "'" for part in parts):  # inside a text
            return Completion(0, [])
        word = _WORD.search(typed)
        if word and word[0].startswith('"') and not any(part[0] == '"' for part in parts):  # its quotes are closed
            word = _WORD.search(typed, word.start() + 1)
        text = word[0] if word else ""
        own = [Suggestion(_in_sql(column.name), short_type(column.type), column.name) for column in columns()]
        found = matching(text.lstrip('"'), [*own, *param_options(params)])
        if text.isidentifier():
            words = [Suggestion(keyword, "keyword") for keyword in _KEYWORDS if keyword.startswith(text.upper())]
            calls = [Suggestion(f"{name}(", "function", name) for name in functions() if name.startswith(text.lower())]
            close = [
                suggestion for suggestion in found if text.lower() in (suggestion.label or suggestion.text).lower()
            ]
            others = sorted([*words, *calls], key=lambda suggestion: len(suggestion.text))
            found = [*close, *others, *found[len(close) :]]
        return Completion(len(typed) - len(text), found)

    return complete


def _completion(start: int, typed: str, options: Iterable[Suggestion], eager: bool) -> Completion:
    """A name in quotes, or a whole ${name}, means just that, even if it is new."""
    exact = re.fullmatch(r"""\$\{\w+\}|".*"|'.*'""", typed.strip())
    return Completion(start, [] if exact else matching(typed.lstrip('"'), options), eager)


def _begins_another(typed: str, options: Iterable[Suggestion]) -> bool:
    return any(option.text.lower().startswith(typed.lower()) for option in options)


def _in_sql(name: str) -> str:
    """Spell a name for SQL with no parser, since each key does it for every column."""
    is_keyword = name.lower() in DuckDB.Generator.RESERVED_KEYWORDS or name.upper() in DuckDB.Tokenizer.KEYWORDS
    return escaped(name if name.isidentifier() and not is_keyword else quote_name(name))
