"""One whole picture of the screen: header, framed panes, dialogs on top, footer."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment

from flowlets.tui.bars import footer, header
from flowlets.tui.kit.lines import Line, crop, fit, plain, styled, width_of
from flowlets.tui.kit.views import Dialog, View
from flowlets.tui.layout import Box, arrange

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_LEAST_PREVIEW = 6


class Frame(NamedTuple):
    rows: list[Line]  # each exactly as wide as the screen, and safe to print
    boxes: list[tuple[View, Box]]  # from the bottom up


def compose(ui: Workbench, width: int, height: int) -> Frame:
    if width < 20 or height < 6:
        return Frame([fit([("Too small" * (row == 0), "muted")], width) for row in range(height)], [])
    boxes = _boxes(ui, Box(0, 1, width, height - 2))
    front = next((dialog for dialog in ui.dialogs[::-1] if dialog.place != "footer"), ui.panes[ui.focus])
    rows = [fit([], width) for _ in range(height)]
    for view, box in boxes:
        if view is front and isinstance(view, Dialog) and view.place == "center":
            rows = [[(plain(row), "border")] for row in rows]  # what is behind it fades
        for y, line in enumerate(_framed(ui, view, box, active=view is front), box.y):
            rows[y] = line if box.width == width else _overlay(rows[y], line, box.x, box.x + box.width)
    rows[0] = styled(fit(header(ui, width), width), "bar")
    rows[-1] = fit(footer(ui, width), width)
    return Frame(rows, boxes)


def _boxes(ui: Workbench, area: Box) -> list[tuple[View, Box]]:
    dialogs = [dialog for dialog in ui.dialogs if dialog.place != "footer"]
    base = max((index for index, dialog in enumerate(dialogs) if dialog.place != "center"), default=None)
    boxes: list[tuple[View, Box]]
    if base is None:
        wanted = {scope: ui.panes[scope].wanted_height() for scope in ("ops", "graph")}
        boxes = [(ui.panes[scope], box) for scope, box in arrange(area, ui.focus, ui.upper, ui.zoomed, wanted).items()]
    elif (dialog := dialogs[base]).place == "full" or area.height < 2 * _LEAST_PREVIEW:
        boxes = [(dialog, area)]
    else:
        height = min(dialog.wanted_height(area.width - 2) + 2, max(area.height * 6 // 10, _LEAST_PREVIEW))
        boxes = list(zip((dialog, ui.panes["preview"]), area.cut_top(height), strict=True))
    for dialog in dialogs[0 if base is None else base + 1 :]:
        width = min(dialog.wanted_width + 2, area.width - 4 * (area.width >= 60))
        boxes.append((dialog, area.centre(width, dialog.wanted_height(width - 2) + 2)))
    return boxes


def _framed(ui: Workbench, view: View, box: Box, *, active: bool) -> list[Line]:
    edge = "accent" if active else "border"
    # The active frame is also heavier, so that it shows without colour.
    top_left, top_right, bottom_left, bottom_right, across, down = "┏┓┗┛━┃" if active else "╭╮╰╯─│"
    width, height = box.width - 2, box.height - 2
    inside = view.draw(width, height)[:height]
    inside += [[] for _ in range(height - len(inside))]

    def rule(left: Line, right: Line) -> Line:
        right = _padded(right, width - 1 - min(width_of(left) + 3, width // 2) * bool(left))
        left = _padded(left, width - 1 - width_of(right))
        return [*left, (across * (width - 1 - width_of(left) - width_of(right)), edge), *right, (across, edge)]

    return [
        [(top_left, edge), *rule(_title(ui, view, box), view.status()), (top_right, edge)],
        *([(down, edge), *fit(line, width), (down, edge)] for line in inside),
        [(bottom_left, edge), *rule([], view.footnote()), (bottom_right, edge)],
    ]


def _title(ui: Workbench, view: View, box: Box) -> Line:
    if isinstance(view, Dialog):
        return view.title()
    scopes = list(ui.panes)
    own = [(f"{scopes.index(view.scope) + 1} ", "key"), *view.title()]
    if view.scope not in ("ops", "graph") or ui.side_by_side:
        return own
    if view.scope == "graph":
        return [(f"3 {ui.panes['ops'].name} │ ", "muted"), *own]
    return [*own, (f" │ 4 {ui.panes['graph'].name}", "muted")]


def _padded(line: Line, width: int) -> Line:
    return [(" ", ""), *crop(line, width - 2), (" ", "")] if width_of(line) and width > 3 else []


def _overlay(row: Line, line: Line, start: int, end: int) -> Line:
    return [*cells(row, 0, start), *line, *cells(row, end, 10**6)]


def cells(line: Line, start: int, end: int) -> Line:
    """The cells of `line` from `start` up to `end`. Half of a wide character becomes a space."""
    kept: Line = []
    at = 0
    for text, style in line:
        size = cell_len(text)
        if at + size > start and at < end:
            if at + size > end:
                text = Segment(text).split_cells(end - at)[0].text
            if at < start:
                text = Segment(text).split_cells(start - at)[1].text
            kept.append((text, style))
        at += size
    return kept
