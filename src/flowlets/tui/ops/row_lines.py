"""Draws each row of the Ops pane."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import FLOWLET_INPUT, INPUT, Table
from flowlets.plan.op_tables import gist
from flowlets.project.documents import inline
from flowlets.tui.kit.highlight import coloured
from flowlets.tui.kit.lines import GAP, Line, crop, fit, joined, spread, width_of
from flowlets.tui.ops.arguments import spell_argument
from flowlets.tui.ops.outline import OutlineRow
from flowlets.tui.state import Count, Results, badge_line
from flowlets.tui.workbench import Workbench

_MOST = 400  # characters of a row that could ever show


def row_line(ui: Workbench, row: OutlineRow, results: Results, width: int) -> Line:
    step = row.step or {}
    match row.kind:
        case "about":
            description = ui.draft.data.get("description")
            return [(description, "muted") if description else ("No description", "faint")]
        case "param":
            return _param(ui, ui.draft.params[row.position])
        case "step":
            return _step(ui, step, results, width)
        case "op":
            return _op(step, row.position, results, width)
        case "detail":
            return [("   ", ""), *coloured(row.text[:_MOST])]
        case "note":
            return [(f"     ↳ {row.text}", "warn")]
        case "error":
            return [(f"   ✗ {row.text}", "error")]
    add = ui.key_for("ops.add")
    if ui.focus not in ("ops", "preview"):
        add = f"{ui.key_for('pane.ops')} then {add}"
    keys = [(add, "adds an op"), (ui.key_for("insert.here"), "inserts a flowlet")]
    offered = keys[:1] if ui.draft.kind == "flowlet" else keys
    return [("   ", ""), *joined(([(key, "key"), (f" {does}", "muted")] for key, does in offered), (", ", "muted"))]


def _param(ui: Workbench, param: Table) -> Line:
    line = [(f"${{{param['name']}}}", "param"), (f" {param['type']}", "muted")]
    if "default" in param:
        line += [(" = ", "muted"), (inline(param["default"]), "")]
    if (tried := ui.draft.trial.args.get(param["name"])) is not None:
        line += [("  trying ", "muted"), (spell_argument(tried), "accent")]
    return [*line, (f"  {param.get('description', '')}", "faint")]


def _step(ui: Workbench, step: Table, results: Results, width: int) -> Line:
    draft, name, reads = ui.draft, step["name"], step.get("from")
    count = results.counts.get((name, INPUT)) if "ops" in step else results.stream_counts.get(name)
    right = _with_change(_rows(count), [], width)
    if not draft.has_steps:
        source = draft.name if draft.kind == "source" else draft.trial.inputs.get(FLOWLET_INPUT)
        left = [("← ", "muted"), (source or "made-up rows", "bold")]
        if source is None:
            left += [GAP, (ui.key_for("ops.trial"), "key"), (" picks a source", "muted")]
        return spread(left, right, width)
    sources = ", ".join(reads.values()) if isinstance(reads, dict) else reads
    kind = next((f" {key}" for key in ("sql", "route", "write") if key in step), "")
    left = [(name, "bold"), (kind, "keyword"), (f" ← {sources}" if sources else "", "muted")]
    if badge := ui.state.badge(step):
        full = badge_line(badge)
        room = width - width_of(full) - 2
        left = left if width_of(left) <= room else crop(left[:2], max(room, 8))
        left = [*left, GAP, *full]
        right = right if width_of([*left, *right]) < width else []
    return spread(left, right, width)


def _op(step: Table, index: int, results: Results, width: int) -> Line:
    op, name = step["ops"][index], step["name"]
    left = [(f"{index + 1:>2} ", "faint"), (f"{op.get('op')!s:<6} ", "keyword"), *coloured(gist(op)[:_MOST])]
    before, after = (results.counts.get((name, at)) for at in (index - 1, index))
    right, change = _rows(after), _column_change(results, name, index)
    if before and after and before.rows != after.rows and before.exact == after.exact:
        change = [(f"{after.rows - before.rows:+,}", "removed" if after.rows < before.rows else "added")]
        entering = [(f"{before.rows:,} → ", "faint")]
        if width_of([*entering, *right, *change]) + 2 < width - min(width_of(left), 44):
            right = [*entering, *right]
    right = _with_change(right, change, width)
    if (note := op.get("note")) and (room := width - width_of([*left, *right]) - 1) > 12:
        left += crop([(f"  # {note}", "faint")], room)
    return spread(left, right, width)


def _with_change(rows: Line, change: Line, width: int) -> Line:
    """Changes have a column of their own, so that the counts line up."""
    if not rows and not change:
        return []
    return [*rows, (" ", ""), *fit(change, max(width_of(change), 7 if width < 70 else 10), right=True)]


def _column_change(results: Results, step: str, index: int) -> Line:
    before, after = (results.columns.get((step, at)) for at in (index - 1, index))
    return [(f"{more:+,} col", "changed")] if before and after and (more := len(after) - len(before)) else []


def _rows(count: Count | None) -> Line:
    if count is None:
        return []
    return [(f"{count.rows:,}", "muted")] if count.exact else [(f"{count.rows:,} in sample", "faint")]
