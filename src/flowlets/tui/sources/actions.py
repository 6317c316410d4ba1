"""Opens a source's settings, and the notices with their fixes."""

from __future__ import annotations

from functools import partial

from flowlets.model.tables import Advice
from flowlets.project.documents import inline
from flowlets.tui.actions import Actions, kind_is
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import Answer, Question, TextView
from flowlets.tui.kit.lines import Line, folded
from flowlets.tui.workbench import Workbench

action = Actions()

_MOST_FIXES = 9


@action(
    "source.settings",
    "Change how the source is read",
    keys=",",
    hint="settings",
    needs=[kind_is("source")],
    words="settings delimiter separator encoding header skip nulls types date format sheet options fix",
)
def edit_settings(ui: Workbench) -> None:
    from flowlets.tui.sources.settings import SettingsForm

    ui.show(SettingsForm(ui))


def show_notices(ui: Workbench) -> None:
    """Those of the rows on the screen come first. One with a fix has a number, which applies it."""
    preview = ui.part(Feed).preview
    sources = preview.noticed_in if preview else {}
    fixable = [notice for notice in sources if isinstance(notice, Advice)][:_MOST_FIXES]
    numbers: dict[str, int] = {advice: number for number, advice in enumerate(fixable, 1)}
    earlier = [notice for notice in reversed(ui.state.notices) if notice not in sources]

    def body(width: int) -> list[Line]:
        lines: list[Line] = []
        for notice in (*sources, *earlier):
            mark = (f"{numbers[notice]} ", "key") if notice in numbers else ("• ", "muted")
            lines += [[], *folded([mark, (" ".join(notice.splitlines()), "")], width, indent=2)]
        return lines[1:] or [[("There are none.", "muted")]]

    answers = [
        Answer(str(number), f"in {sources[advice]}, set {_spelt(advice)}", partial(_fix, ui, sources[advice], advice))
        for number, advice in enumerate(fixable, 1)
    ]
    ui.show(Question("Notices", body, answers) if answers else TextView("Notices", body))


_NOTICES = "Show the notices, and apply their fixes"
action("preview.notices", _NOTICES, keys="!", panes="preview", words="warnings messages rejected")(show_notices)
action("app.notices", "Show the notices", keys="N", words="warnings messages log")(show_notices)


def _spelt(advice: Advice) -> str:
    columns = advice.keys.get("columns", {})
    own = [f"{name}.{key} = {inline(value)}" for name, keys in columns.items() for key, value in keys.items()]
    return ", ".join([*(f"{key} = {inline(value)}" for key, value in advice.keys.items() if key != "columns"), *own])


def _fix(ui: Workbench, source: str, advice: Advice) -> None:
    from flowlets.authoring.sources import set_source_keys

    set_source_keys(ui.project, source, advice.keys)
    ui.changed(f"Set {_spelt(advice)} in {source}.")
