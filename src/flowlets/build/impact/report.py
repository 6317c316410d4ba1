"""Puts an impact in words: one line for a list, and blocks that the command line, the app and Markdown each draw."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from flowlets.build.impact.comparison import Impact
from flowlets.build.impact.effects import RESULT, Effect
from flowlets.engines.duckdb.row_diff.compare import ColumnDiff, TextRow
from flowlets.engines.duckdb.row_diff.pairing import Sample
from flowlets.model.display import cell_text, counted, listed, printable
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.project.diffs import DiffLine

_MOST_MARKDOWN = 60_000  # characters; a comment on a pull request holds 65,536
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_LINKED = re.compile(r"@|#\d|://|www\.|:\w+:")
_MOST_CHARACTERS = 24


class Heading(NamedTuple):
    text: str


class Remark(NamedTuple):
    text: str


class Changes(NamedTuple):
    lines: Sequence[DiffLine]


class RowsBlock(NamedTuple):
    sign: Literal["+", "-", "~"]  # rows that change end in the column, its old cell and its new one
    columns: Sequence[Column]
    rows: Sequence[TextRow]


Block = Heading | Remark | Changes | RowsBlock | FlowletsError


def impact_summary(impact: Impact) -> str:
    """Say in one line what changes, or why that is not known."""
    parts = [*impact.notes, *filter(None, [", ".join(_column_facts(impact.columns)) if impact.columns else ""])]
    if impact.error and impact.verdict == "breaks":
        return cause(impact.error)
    if impact.error:
        return "; ".join([*parts, "rows were not compared: " * bool(parts) + cause(impact.error)])
    if impact.mended:
        return f"it fails without the change, and would run: {impact.mended.cause}"
    effects = impact.effects or []
    for effect in effects:
        named = len(effects) > 1 or effect.exit.name != RESULT
        parts.append(f"{effect.exit.name}: " * named + ", ".join(_facts(effect)))
    return "; ".join(parts) or ("gone" if impact.verdict == "removed" else "no row or column changes")


def cause(error: FlowletsError, *, with_place: bool = True) -> str:
    return ": ".join(filter(None, [", ".join(error.place.labels) * with_place, " ".join(error.cause.split())]))


def tally(impacts: Sequence[Impact]) -> str:
    """Count the pipelines by verdict, the worst first."""
    counts: Counter[str] = Counter(impact.verdict for impact in impacts)
    order = ("breaks", "changes", "removed", "new", "unknown", "same")
    found = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in order if counts[verdict])
    return f"{counted(len(impacts), 'pipeline')}: {found}" if impacts else "no pipeline has changed"


def impact_blocks(impact: Impact) -> Iterator[Block]:
    """Yield the error, or the columns and rows that differ."""
    yield from (Remark(f"{note[0].upper()}{note[1:]}.") for note in impact.notes)
    if impact.columns:
        yield Heading("The result's columns change")
        yield Changes(_column_lines(impact.columns, ()))
    if impact.error:
        yield Heading("It would not run" if impact.verdict == "breaks" else "It could not be compared")
        yield impact.error
    if impact.mended:
        yield Heading("It fails without the change, and would run")
        yield Remark(impact.mended.cause)
    for effect in impact.effects or ():
        yield from _effect_blocks(effect)
    if impact.effects == []:
        yield Heading("No row or column would change")


def downstream_blocks(impacts: Sequence[Impact]) -> Iterator[Block]:
    """Yield what differs in the pipelines downstream of an edit."""
    for impact in impacts:
        if impact.verdict != "same":
            yield Heading(f"Downstream, {impact.name}: {impact.verdict}")
            yield from impact_blocks(impact)
    if same := [impact.name for impact in impacts if impact.verdict == "same"]:
        yield Remark(f"Downstream, no row changes in {listed(same, 12)}.")


def markdown(impacts: Sequence[Impact], title: str, *, with_rows: bool) -> str:
    """Write a comment for a pull request. No name or cell can become markup, a link or a mention."""
    lines = [f"### {_inert(title)}", "", f"{tally(impacts).capitalize()}.", ""]
    records = [
        (*map(_number_or_text, (*impact[:2], impact.added, impact.removed)), impact_summary(impact))
        for impact in impacts
    ]
    if sum(len(_inert(" ".join(record))) + 20 for record in records) > _MOST_MARKDOWN // 2:
        records = sorted(
            (record for record in records if record[1] != "same"), key=lambda record: record[1] != "breaks"
        )[:100]
        lines += [f"Only {len(records):,} are listed. Run `flowlets impact` to see them all.", ""]
    lines += _table(("name", "verdict", "rows_added", "rows_removed", "detail"), records, 200) if records else []
    for impact in (impact for impact in impacts if with_rows and impact.verdict != "same"):
        body = [line for block in impact_blocks(impact) for line in (*_markdown_lines(block), "")]
        details = ["", f"<details><summary>{_inert(impact.name)}: {impact.verdict}</summary>", "", *body, "</details>"]
        if sum(len(line) + 1 for line in (*lines, *details)) > _MOST_MARKDOWN:
            lines += ["", "The rest is left out. Run `flowlets impact --diff` to see it."]
            break
        lines += details
    return "\n".join(lines).rstrip() + "\n"


def _number_or_text(value: object) -> str:
    return "" if value is None else str(value)


def _markdown_lines(block: Block) -> list[str]:
    match block:
        case Heading(text):
            return [f"**{_inert(text)}**"]
        case Remark(text):
            return [f"<p>{_inert(text)}</p>"]
        case Changes(lines):
            return _table(("", "change"), lines, 200)
        case RowsBlock(sign, columns, rows):
            return _table(
                ("", *(column.name for column in columns)), ([sign, *map(cell_text, row)] for row in rows), 80
            )
    return [f"<p>{_inert(str(block))}</p>"]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], widest: int) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(_inert(cell if len(cell) <= widest else cell[: widest - 1] + '…') for cell in cells)} |"

    return [line(header), "|" + "---|" * len(header), *map(line, rows)]


def _inert(text: str) -> str:
    """Spell markup as entities. Hosts make links of some plain text too, but not inside <code>."""
    spelt = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", printable(" ".join(text.splitlines())))
    return f"<code>{spelt}</code>" if _LINKED.search(text) else spelt


def _column_facts(columns: ColumnDiff) -> list[str]:
    kinds = {"adds": columns.added, "drops": columns.removed, "retypes": [new for _, new in columns.retyped]}
    facts = [f"{verb} {listed([column.name for column in found])}" for verb, found in kinds.items() if found]
    return facts + ["moves columns"] * columns.moved


def _facts(effect: Effect) -> list[str]:
    if effect.old_rows is None or effect.new_rows is None:
        return [f"{'new' if effect.old_rows is None else 'gone'}, {counted(effect.added + effect.removed, 'row')}"]
    facts, changed = _column_facts(effect.columns), effect.sample.changed if effect.sample else 0
    counts = {"change": changed, "appear": effect.added - changed, "disappear": effect.removed - changed}
    facts += [_rows_that(verb, count) for verb, count in counts.items() if count]
    facts += ["the same rows, in another order"] * effect.reordered
    return facts + ["some values are random"] * effect.random


def _effect_blocks(effect: Effect) -> Iterator[Block]:
    name = "The result" if effect.exit.name == RESULT else f"The {'output ' * effect.exit.is_file}{effect.exit.name}"
    if effect.old_rows is None or effect.new_rows is None:
        yield Heading(f"{name} is {'new' if effect.old_rows is None else 'gone'}")
    else:
        before = f"{effect.old_rows:,} → " * (effect.old_rows != effect.new_rows)
        yield Heading(f"{name}: {before}{counted(effect.new_rows, 'row')}")
    if effect.columns:
        yield Changes(_column_lines(effect.columns, effect.new_values))
    if effect.columns.moved:
        yield Remark("The columns come in another order.")
    if effect.reordered:
        yield Remark("The same rows come in another order.")
    if effect.random:
        yield Remark("Some values are random, so rows differ between any two runs.")
    if effect.sample and not effect.sample.columns:
        yield Remark("The two results have no column in common, so their rows cannot be matched.")
    elif effect.sample:
        yield from _sample_blocks(effect, effect.sample)


def _column_lines(columns: ColumnDiff, values: Sequence[TextRow]) -> list[DiffLine]:
    lines = [DiffLine("-", f"column {name}  {kind}") for name, kind in columns.removed]
    for old, new in columns.retyped:
        lines += [DiffLine("-", f"column {old.name}  {old.type}"), DiffLine("+", f"column {new.name}  {new.type}")]
    for at, (name, kind) in enumerate(columns.added):
        first = ", ".join(_brief(row[at]) for row in values)
        lines.append(DiffLine("+", f"column {name}  {kind}" + (f"  such as {first}" if first else "")))
    return lines


def _sample_blocks(effect: Effect, sample: Sample) -> Iterator[Block]:
    if sample.changed:
        where = [f"{name} ({count:,})" for name, count in sample.changed_by_column.items()]
        yield Remark(f"{_rows_that('change', sample.changed, len(sample.changed_rows))}, in {listed(where, 8)}")
        key = sample.key or [Column("row", "BIGINT")]
        blank = ("",) * len(key)
        cells = [
            (*(blank if at else row.key), *cell) for row in sample.changed_rows for at, cell in enumerate(row.cells)
        ]
        yield RowsBlock("~", [*key, *(Column(name, "VARCHAR") for name in ("column", "before", "after"))], cells)
    if sample.removed_rows:
        yield Remark(_rows_that("disappear", effect.removed - sample.changed, len(sample.removed_rows)))
        yield RowsBlock("-", sample.columns, sample.removed_rows)
    if sample.added_rows:
        yield Remark(_rows_that("appear", effect.added - sample.changed, len(sample.added_rows)))
        yield RowsBlock("+", sample.columns, sample.added_rows)


def _rows_that(verb: str, count: int, shown: int | None = None) -> str:
    first = f" (the first {shown:,} shown)" if shown is not None and shown < count else ""
    return f"{counted(count, 'row')} {verb}{'s' * (count == 1)}{first}"


def _brief(value: str | None) -> str:
    text = cell_text(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 1]}…"
