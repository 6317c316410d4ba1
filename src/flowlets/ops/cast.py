"""Changes a column's type. DuckDB's own casts round text, read 24 as a year and drop offsets; these do not."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.ir.spellings.dates import FRACTION_DIGITS, TWO_WAYS, ZONE_NAME, mixed_spellings, usual_iso, zone_rewrite
from flowlets.ir.spellings.misfits import explain_misfit
from flowlets.ir.spellings.numbers import CURRENCY, TWO_MARKS, amounts
from flowlets.ir.spellings.styles import leaves_fit, matching
from flowlets.ir.spellings.zones import with_offsets
from flowlets.ir.types import checked_type
from flowlets.model.base import Invalid, Table
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location, WrongType, error_context
from flowlets.model.names import quote_text
from flowlets.model.source import ColumnSettings
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import (
    INSTANT,
    decimal_scale,
    is_float,
    is_integer,
    is_nested,
    is_number,
    is_temporal,
    leaf_types,
    widens,
    with_leaves,
)
from flowlets.ops.aggregate import grouped
from flowlets.ops.base import Columns, Example, Op, Role, Text, about, column_at, columns_at

_CAST = f"{HIDDEN}cast"
_ANY_MISFIT = "correct the value, choose a type that holds it"
_TRIMMED = "trim($x, ' \t\r\n\u00a0')"


class _Change(NamedTuple):
    source: Column
    target: str
    value: Tree  # NULL where it does not fit
    words: str  # for a message, after the value

    def misfit(self, value: Tree) -> Tree:
        return trees.sql("$x IS NOT NULL AND $cast IS NULL", x=trees.column(self.source.name), cast=value)


class Cast(Op):
    """Change a column's type. Text may be spelt as in a declared column, and 007 is 7.

    A value that does not fit is never rounded, except a number cast to a DECIMAL.
    """

    kind = "cast"
    gist = ("{column} to {to}", "{columns}", "as {format}", "else {on_error}")
    one_of = (("column", "to"), ("columns",))
    synonyms = "convert parse date number"
    menu_rank = 10
    example = Example(
        'column = "qty", to = "INTEGER", on_error = "null"', "id,qty\n1,4\n2,1.7\n3,lots", "id,qty\n1,4\n2,\n3,"
    )

    column: Text = about(Role.COLUMN, "The column to change.", "")
    to: str = about(Role.TYPE, "A DuckDB type, such as BIGINT, DECIMAL(18,2), DATE or VARCHAR.", "")
    columns: dict[str, str] | Columns = about(
        Role.TYPE,
        "In place of column: a table of each column and its type, or a list of those that get the type in to.",
        {},
        keys=Role.COLUMN,
        min_length=1,
    )
    format: str = about(Role.TEXT, "How dates and times are spelt, such as %d.%m.%Y.", "")
    decimal: Literal[".", ","] | None = about(Role.SETTING, "The mark before a number's fraction, in text.", None)
    on_error: Literal["fail", "null", "reject"] = about(Role.SETTING, "What a value that does not fit does.", "fail")

    @classmethod
    def keys_in_use(cls, table: Table) -> tuple[str, ...]:
        return ("columns", "to") if "columns" in table and "to" in table else super().keys_in_use(table)

    @model_validator(mode="after")
    def _one_type_each(self) -> Self:
        if self.columns and isinstance(self.columns, dict) == bool(self.to):
            raise Invalid("a list in `columns` needs `to`, and a table in `columns` takes no `to`")
        return self

    def build(self, rows: Relation, scope: Scope) -> Relation:
        changes = self._changes(rows, scope)
        if self.on_error == "reject":
            made = self._rejecting(rows, changes, scope)
        else:
            made = scope.set_columns(rows, {change.source.name: change.value for change in changes})
        for change in changes:
            source, read = change.source, _origin(rows, change.source)
            if self.on_error == "fail" and (source.type != change.target or self.format):
                offenders = scope.select(read, trees.columns([source]), where=change.misfit(change.value))
                made = scope.checked(made, offenders, partial(self._explain, change, scope.backend.timezone))
            if source.type == "VARCHAR" and is_number(change.target):
                made = scope.checked(made, self._doubts(read, source, scope), partial(_explain_doubt, source.name))
        return made

    def _changes(self, rows: Relation, scope: Scope) -> list[_Change]:
        wanted: list[tuple[Column, str, tuple[str, ...]]]
        if not self.columns:
            wanted = [(column_at(rows, self.column, "column"), self.to, ("to",))]
        elif isinstance(self.columns, dict):
            wanted = [
                (column_at(rows, name, "columns", name), to, ("columns", name)) for name, to in self.columns.items()
            ]
        else:
            wanted = [(column, self.to, ("to",)) for column in columns_at(rows, self.columns, "columns")]
        changes = []
        for source, to, keys in wanted:
            with error_context(Location(keys=keys)):
                target = checked_type(to, scope.backend)
            op = self
            if isinstance(self.columns, dict) and self.columns:  # each key is for the columns that it suits
                is_dated = is_temporal(target) or is_temporal(source.type) or target == "TIME"
                op = self.but(
                    format=self.format if is_dated else "", decimal=self.decimal if is_number(target) else None
                )
            words = f" in the column {source.name!r} to {to}" + (f" with the format {op.format}" if op.format else "")
            changes.append(_Change(source, target, op._converted(source, target, scope), words))
        return changes

    def _rejecting(self, rows: Relation, changes: Sequence[_Change], scope: Scope) -> Relation:
        """A row is rejected once, as it was, for the first of its values that does not fit."""
        names = [f"{_CAST}{at}" for at in range(len(changes))]
        both = scope.add_columns(rows, [(name, change.value) for name, change in zip(names, changes, strict=True)])
        result, reasons = trees.columns(rows.columns), []
        for name, change in zip(names, changes, strict=True):
            result[change.source.name] = trees.column(name)
            text, words = trees.text_of(change.source), scope.value(change.words)
            reason = trees.sql("'cannot cast ''' || $x || '''' || $words", x=text, words=words)
            reasons.append((change.misfit(trees.column(name)), reason))
        fits = trees.all_of(trees.sql("NOT $misfit", misfit=misfit) for misfit, _ in reasons)
        scope.reject(both, rows.columns, trees.sql("NOT $fits", fits=fits), trees.case(reasons))
        return scope.select(both, result, where=fits)

    def _doubts(self, rows: Relation, source: Column, scope: Scope) -> Relation:
        """Give a row if the text mixes currencies, or nothing in it shows what 1,250 means. No one row can tell."""
        cell, text = trees.column(source.name), trees.column("text")
        amount = amounts(self.decimal or ".", True).belongs("$x")
        is_unusual = trees.sql(
            f"CASE WHEN regexp_matches($x, '[^0-9.+ -]') THEN {amount} END", x=trees.sql(_TRIMMED, x=cell)
        )
        unusual = scope.select(rows, {"text": trees.sql(_TRIMMED, x=cell)}, where=is_unusual)
        sign = f"nullif(regexp_extract($x, {quote_text(CURRENCY)}), '')"
        two_ways = f"regexp_matches($x, {quote_text(TWO_MARKS)}) AND NOT regexp_matches($x, '[$£¥₹].*,')"
        measures = {
            "one": f"min({sign})",
            "other": f"max({sign})",
            "unsure": f"min(CASE WHEN {'false' if self.decimal else two_ways} THEN $x END)",
            "sure": f"count(CASE WHEN regexp_matches($x, '[.,]') AND NOT ({two_ways}) THEN 1 END)",
        }
        summary = grouped(unusual, [], {name: trees.sql(sql, x=text) for name, sql in measures.items()}, scope)
        parts = {name: trees.column(name) for name in measures}
        return scope.select(summary, where=trees.sql("$one <> $other OR ($unsure IS NOT NULL AND $sure = 0)", **parts))

    def _explain(self, change: _Change, zone: str, row: Mapping[str, str | None]) -> FlowletsError:
        text = row[change.source.name] or ""
        settings = ColumnSettings(type=change.target, format=self.format or None, decimal=self.decimal, zeros="drop")
        why, fix = explain_misfit(text, settings, zone) or ("", _ANY_MISFIT)
        cause = f"cannot cast {shown(text)}{change.words}" + (f": {why}" if why else "")
        return FlowletsError(cause, f'{fix}, or set on_error = "null" or "reject"')

    def _converted(self, source: Column, target: str, scope: Scope) -> Tree:
        """The value in its new type; NULL where it does not fit."""
        value, zone = trees.column(source.name), scope.backend.timezone
        if self.decimal and not is_number(target):
            raise WrongType(f"a decimal mark is for numbers, not for {target}", place=Location(keys=("decimal",)))
        if self.format and not is_temporal(source.type):
            return self._parsed(trees.text_of(source), target, scope)
        if self.format and target == "VARCHAR":
            return trees.call("strftime", value, scope.value(self.format))
        if source.type == target:
            return value
        if is_nested(target):  # TRY_CAST would blank the items that do not fit
            return _nested(source, target)
        if source.type in ("VARCHAR", "JSON") and (is_number(target) or is_temporal(target)):
            text = value if source.type == "VARCHAR" else trees.sql("json_extract_string($x, '$')", x=value)
            if is_number(target):
                return _number(text, target, self.decimal or ".")
            return _moment(text, source.name, target, zone)
        return _changed(value, source.type, target)

    def _parsed(self, text: Tree, target: str, scope: Scope) -> Tree:
        place, has_zone = Location(keys=("format",)), bool(re.search("%[zZ]", self.format))
        if not (is_temporal(target) or target == "TIME"):
            raise WrongType(f"a format is for dates and times, not for {target}", place=place)
        if has_zone and target not in (INSTANT, "DATE"):
            raise WrongType(f"the format has a time zone, which {target} would lose", "cast to TIMESTAMPTZ", place)
        if "%Z" in self.format:
            text = trees.sql(with_offsets(scope.backend.timezone, "GMT").sql("$x"), x=text)
            text = trees.sql(f"CASE WHEN regexp_matches($x, {quote_text(ZONE_NAME)}) THEN $x END", x=text)
        moment = trees.call("try_strptime", text, scope.value(self.format))
        if "%Y" in self.format:
            moment = trees.sql("CASE WHEN year($moment) >= 1000 THEN $moment END", moment=moment)
        return (
            _changed(moment, "TIMESTAMP", target) if target == INSTANT and not has_zone else trees.cast(moment, target)
        )


def _origin(rows: Relation, column: Column) -> Relation:
    """Find the earliest relation with the same values in a column, so that a check need not plan the ops between."""
    while rows.projection and column.name not in rows.projection.cells:
        rows = rows.projection.base
    return rows


def _explain_doubt(name: str, row: Mapping[str, str | None]) -> FlowletsError:
    if row["one"] != row["other"]:
        cause = f"the column {name!r} mixes the currencies {row['one']} and {row['other']}"
        return FlowletsError(cause, "extract the sign into a column of its own, and take it out with replace first")
    cause = f"{shown(row['unsure'])} in the column {name!r} could have a decimal mark or a thousands separator"
    return FlowletsError(cause, 'set decimal = "." or decimal = "," to the mark before a fraction')


def _changed(value: Tree, held: str, target: str) -> Tree:
    """Cast a value that has a type. A fraction is no integer, a long id no float, and a skipped time no instant."""
    converted = trees.try_cast(value.copy(), target)
    if is_number(held) and not is_integer(held) and is_integer(target):
        return trees.sql("CASE WHEN $x = floor($x) THEN $cast END", x=value, cast=converted)
    is_long_id = decimal_scale(held) == 0 and is_float(target) and not widens(held, target)
    if is_long_id or (held == "TIMESTAMP" and target == INSTANT):
        back = trees.try_cast(converted.copy(), held)
        return trees.sql("CASE WHEN $back = $x THEN $cast END", back=back, x=value, cast=converted)
    return converted


def _nested(source: Column, target: str) -> Tree:
    value = trees.column(source.name)
    converted = trees.call("try", trees.cast(value.copy(), target))
    texts = trees.call("try", trees.cast(value.copy(), with_leaves(target, lambda _: "VARCHAR")))
    if leaf_types(source.type) & {"VARCHAR", "JSON"} or all(map(is_integer, leaf_types(target))):
        fits = trees.sql(leaves_fit("$texts", target, zeros=True), texts=texts)
        return trees.case([(fits, converted)])
    return converted


def _number(text: Tree, target: str, mark: str) -> Tree:
    scale, amount = decimal_scale(target), amounts(mark, True)
    converted = f"TRY_CAST(plain AS {target})"
    if scale is None:  # a long id would lose its last digits
        is_changed = f"TRY_CAST(plain AS DECIMAL(38,0)) <> TRY_CAST({converted} AS DECIMAL(38,0))"
        overflows = f"NOT isfinite({converted}) AND regexp_matches(plain, '[0-9]')"
        fits = f"NOT coalesce((regexp_matches(plain, '^[+-]?[0-9]+$') AND {is_changed}) OR ({overflows}), false)"
        usual = "-?[0-9]{1,7}" + (r"(\.[0-9]+)?" if mark == "." else "")
    else:
        is_same = f"TRY_CAST(plain AS DOUBLE) = TRY_CAST(CAST({converted} AS VARCHAR) AS DOUBLE)"
        has_room = rf"regexp_matches(plain, '^[+-]?[0-9]*(\.[0-9]{{0,{scale}}}0*)?$')"
        fits = f"{has_room} OR (regexp_matches(plain, '[eE]') AND {is_same})"
        usual = "-?[0-9]+" + (rf"(\.[0-9]{{1,{scale}}})?" if mark == "." and scale else "")
    exact = f"list_transform([{amount.cleaned(_TRIMMED)}], lambda plain: CASE WHEN {fits} THEN {converted} END)[1]"
    quick = f"WHEN {matching('$x', usual)} THEN TRY_CAST($x AS {target})"
    return trees.sql(f"CASE {quick} WHEN {amount.belongs(_TRIMMED)} THEN {exact} END", x=text)


def _moment(text: Tree, column: str, target: str, zone: str) -> Tree:
    """Read ISO 8601 with DuckDB's cast, and any other spelling that has one meaning as a reader would."""
    fraction = (
        r"\d+" if target == "DATE" else rf"\d{{1,{FRACTION_DIGITS[target]}}}0*" if FRACTION_DIGITS[target] else "0+"
    )
    day, clock = r"\d{4}[-/]\d\d?[-/]\d\d?", rf"[T ]\d\d?:\d\d(:\d\d(\.{fraction})?)?"
    rewrite = zone_rewrite(INSTANT if target == "DATE" else target, None, zone)
    trimmed = trees.sql(_TRIMMED, x=text)
    local = rewrite.sql("$x") if rewrite and not rewrite.replacements else "$x"
    is_local, local_text = trees.sql(matching(local, f"{day}({clock})?"), x=trimmed), trees.sql(local, x=trimmed)
    if target == INSTANT:
        from_local = _changed(trees.try_cast(local_text, "TIMESTAMP"), "TIMESTAMP", INSTANT)
    else:
        from_local = trees.try_cast(local_text, target)
    quick = trees.sql(matching("$x", usual_iso(target)), x=text)
    branches = [(quick, trees.try_cast(text.copy(), target)), (is_local, from_local)]
    if target in (INSTANT, "DATE"):
        zoned = rf"{day}[T ]\d\d?:\d\d:\d\d(\.{fraction})?(Z|[+-]\d\d(:?\d\d)?| UTC| [A-Za-z_]+/[\w/+-]+)"
        instant = trees.try_cast(trees.try_cast(trimmed.copy(), INSTANT), target)
        branches.append((trees.sql(matching("$x", zoned), x=trimmed), instant))
    style, read_as = mixed_spellings(None)[0], INSTANT if target == "DATE" else target
    other = style.read_as(read_as, "spelt", ())
    spelt = rewrite.sql("$x") if rewrite else "$x"
    read = (
        f"list_transform([{spelt}], lambda spelt: CASE WHEN {other.fits} THEN CAST({other.value} AS {target}) END)[1]"
    )
    has_one_meaning = f"{matching(local, style.pattern_for(read_as))} AND NOT regexp_matches($x, '^{TWO_WAYS}')"
    may_be_other = trees.sql(has_one_meaning, x=trimmed)
    return trees.case([*branches, (may_be_other, trees.duckdb_only(trees.sql(read, x=trimmed), column, target))])
