"""Looks up which flowlet the open draft could adopt: off the interface's thread, once for each state."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from flowlets.authoring.drafts.draft import Table
from flowlets.model.display import counted
from flowlets.model.job import Job
from flowlets.tui.kit.lines import Line
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.authoring.adopt.adoption import Match
    from flowlets.project.badges import Badge


_MOST_PIPELINES = 200  # that are searched unasked


@dataclass
class _Lookup:
    data: Table
    generation: int
    matches: list[Match] = field(default_factory=list)


_lookups: WeakKeyDictionary[Workbench, _Lookup] = WeakKeyDictionary()


def matches(ui: Workbench) -> list[Match]:
    """For the open flowlet or the selected step, as far as they are known yet."""
    draft = ui.state.draft
    if not ui.ready or not draft or draft.broken or not (draft.has_steps or draft.version):
        return []
    lookup = _lookups.get(ui)
    if not lookup or lookup.data is not draft.data or lookup.generation != ui.state.generation:
        fresh = lookup = _lookups[ui] = _Lookup(draft.data, ui.state.generation)

        def find(job: Job) -> list[Match]:
            from flowlets.tui.upgrades.adopting import matches_for

            too_many = not draft.has_steps and len(ui.project.catalog.names("pipeline")) > _MOST_PIPELINES
            return [] if too_many else matches_for(ui.project, job, draft)

        ui.run(find, fresh.matches.extend, failed=lambda _: None, slot="upgrades.hints")
    return [match for match in lookup.matches if not draft.has_steps or match.step == ui.state.selection.step]


def hint_line(ui: Workbench) -> Line:
    """For the header: what this feature's keys can do for the selected step or the open flowlet."""
    if found := matches(ui):
        others = f"{counted(len(found), 'step')} could use it"
        text = f"same ops as {found[0].version.title}" if ui.draft.has_steps else others
        return [(text, "muted"), (f" {ui.key_for('upgrades.adopt')}", "key")]
    key = (ui.key_for("upgrades.review"), "key")
    if badge := ui.state.badge(ui.state.step):
        return [key] * (badge.state != "current")
    return [(f"↑ {behind.title} v{behind.newest} ", "warn"), key] if (behind := first_behind(ui)) else []


def first_behind(ui: Workbench) -> Badge | None:
    """Of the open pipeline's steps that could be upgraded."""
    entry = ui.state.entries.get(ui.draft.ref)
    badges = map(ui.state.badge, ui.draft.steps if entry and entry.outdated else ())
    return next((badge for badge in badges if badge and badge.state == "outdated"), None)
