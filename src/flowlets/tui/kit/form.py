"""Shows a dialog of fields, with suggestions beside them and each error under its field."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.tui.kit.fields import Choice, Field, Incomplete, Named, Text
from flowlets.tui.kit.lines import Line, error_lines, fit, indented, spread, width_of, wrap
from flowlets.tui.kit.views import Cursor, Dialog, marked

T = TypeVar("T")
_SIDE = 24  # the least width of the list of suggestions


class Form(Dialog):
    """`accept` and `change` may raise FlowletsError: it shows at the field that the keys of its place name."""

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        accept: Callable[[Form], object],
        *,
        change: Callable[[Form], object] | None = None,
        notes: Callable[[int], list[Line]] | None = None,
        subtitle: str = "",
        verb: str = "accept",
        place: Literal["center", "top"] = "center",
    ) -> None:
        """`change` is called when the form opens and after each edit. `notes` draws lines under the fields."""
        self.name, self.subtitle, self.verb, self.place = title, subtitle, verb, place
        self.fields = list(fields)
        self.error: FlowletsError | None = None
        self.complete = False  # `change` could read every field
        self._accept, self._change, self._notes = accept, change, notes
        self._focus: Text | None = None
        self._seen: list[str] | None = None
        self._working = False
        self._tallest = 0
        self._scroll, self._list = Cursor(), Cursor()
        self._drawn: list[tuple[Field, int]] = []  # for each line of the fields: whose it is, and which of its rows
        self._label_width = self._list_left = self._room = 0

    @property
    def takes_text(self) -> bool:
        return True

    def __getitem__(self, key: str) -> Any:
        """One field's value."""
        field = self.field(key)
        with error_context(Location(keys=(key,))):
            value = field.value()
            if value is None and field.required:
                raise Incomplete(f"{field.label} is needed")
            return value

    def values(self) -> dict[str, Any]:
        """Every value that is not empty."""
        return {field.key: value for field in self.fields if (value := self[field.key]) is not None}

    def field(self, key: str) -> Field:
        return next(field for field in self.fields if field.key == key)

    def stops(self) -> list[Text]:
        return [stop for field in self.fields for stop in field.stops()]

    @property
    def focus(self) -> Text | None:
        stops = self.stops()
        return self._focus if self._focus in stops else next(iter(stops), None)

    def focus_on(self, key: str, stop: int = 0) -> None:
        self._focus = self.field(key).stops()[stop]

    def run(self, label: str, work: Callable[[Job], T], done: Callable[[T], object]) -> None:
        """For `accept` to call: the form closes when `work` ends well, and shows its error if not."""

        def finish(result: T) -> None:
            self.close()
            done(result)

        self._working = True
        self.ui.run(work, finish, failed=self.refuse, label=label, hold=True)

    def refuse(self, error: FlowletsError) -> None:
        self.error = error
        if (field := self._field_of(error)) and self.focus not in field.stops():
            self.focus_on(field.key)

    def problem(self) -> FlowletsError | None:
        """The error to show. A form that the preview follows adds the preview's."""
        return self.error

    def sync(self) -> None:
        texts = [stop.text for stop in self.stops()]
        if texts == self._seen:
            return
        self.error, self.complete = None, False
        try:
            self._change(self) if self._change else self.values()
            self.complete = True
        except Incomplete:
            pass
        except FlowletsError as error:
            field = self._field_of(error)
            if any(stop.text for stop in (field.stops() if field else filter(None, [self.focus]))):
                self.error = error  # one about what is not typed yet waits for Enter
        self._seen = [stop.text for stop in self.stops()]

    def press(self, key: str) -> bool:
        focus = self.focus
        if key in ("enter", "ctrl+s"):
            self.submit()
        elif focus is None:
            return False
        elif key == "tab":
            # A name is whole once it is taken, but an expression or a path goes on.
            if focus.completion().eager or not focus.take():
                self._step(1)
        elif key == "shift+tab":
            self._step(-1)
        elif key in ("down", "up", "ctrl+n", "ctrl+p"):
            rows = 1 if key in ("down", "ctrl+n") else -1
            if not focus.pick(rows):
                self._step(rows)
        else:
            return self._route(key) or focus.press(key)
        return True

    def named(self) -> list[Named]:
        """List the stops that can be typed as one `name = expr`."""
        return [pair for field in self.fields for pair in field.named()]

    def _route(self, key: str) -> bool:
        focus = self.focus
        if focus is None or len(key) != 1:
            return False
        routers: list[Named | Field] = [*self.named(), *self.fields]
        to = next(filter(None, (router.route(focus, key) for router in routers)), None)
        if to and to is not focus:
            self._focus = to
            self._settle()
        return to is not None

    def _settle(self) -> None:
        for pair in self.named():
            pair.settle()

    def paste(self, text: str) -> None:
        text = text.strip("\n")
        is_pair = any(self.focus is pair.name for pair in self.named()) and re.search(r"(?i)=|\sas\s|\sover\s*\(", text)
        for part in re.findall(r"[=(, ]|[^=(, ]+", text.replace("\n", " ")) if is_pair else [text]:
            if self.focus and not (is_pair and self._route(part)):
                self.focus.paste(part)

    def click(self, x: int, y: int) -> None:
        focus = self.focus
        if focus is None or y >= self._room:
            return
        if x >= self._list_left:
            focus.choose(self._list.top + y)
        elif (line := self._scroll.top + y) < len(self._drawn):
            field, row = self._drawn[line]
            stop = field.click(x - self._label_width - 1, row)
            if stop is not focus:
                focus.take(only_if_meant=True)
                self._focus = stop

    def move(self, rows: int) -> None:
        self._step(1 if rows > 0 else -1)

    def submit(self) -> None:
        if self.focus:
            self.focus.take(only_if_meant=True)
        self._settle()
        self.sync()
        self._working = False
        try:
            self.values()
            self._accept(self)
        except Incomplete as error:
            field = self._field_of(error)
            if field and self.focus not in field.stops():
                self.focus_on(field.key)  # Enter walks on to what is still needed
            else:
                self.refuse(error)
        except FlowletsError as error:
            self.refuse(error)
        else:
            if not self._working:
                self.close()

    def title(self) -> Line:
        return [(self.name, "title"), (f"  {self.subtitle}" if self.subtitle else "", "muted")]

    def hints(self) -> list[tuple[str, str]]:
        focus = self.focus
        completion = focus.completion() if focus else None
        completing = focus and completion and not completion.eager and focus.highlighted(completion) is not None
        return [
            ("enter", self.verb),
            *([("tab", "complete" if completing else "next field")] if completing or len(self.stops()) > 1 else []),
            *([("↓↑", "choose")] if completion and completion.suggestions else []),
            ("esc", "cancel"),
        ]

    def wanted_height(self, width: int) -> int:
        # It only grows, so that what is below does not jump about while someone types.
        body, foot = self._body(width - self._side_width(width))[0], self._foot(width)
        self._tallest = max(self._tallest, max(len(body), 6 if self._side_width(width) else 0) + len(foot))
        return self._tallest

    def draw(self, width: int, height: int) -> list[Line]:
        side = self._side_width(width)
        body, self._scroll.index = self._body(width - side)
        foot = self._foot(width)[: max(height - min(len(body), height * 2 // 3), 0)]
        room = self._room = height - len(foot)
        self._list_left = width - side
        rows = [body[index] for index in self._scroll.window(len(body), room)]
        rows += [[] for _ in range(room - len(rows))]
        if side:
            options = self._suggestions(side - 1, room)
            divider = ("│" if options else " ", "border")
            options += [[] for _ in range(room - len(options))]
            rows = [[*fit(row, width - side), divider, *option] for row, option in zip(rows, options, strict=True)]
        return rows + foot

    def _step(self, by: int) -> None:
        if focus := self.focus:
            focus.take(only_if_meant=True)
            self._settle()
            stops = self.stops()
            self._focus = stops[(stops.index(focus) + by) % len(stops)]

    def _field_of(self, error: FlowletsError) -> Field | None:
        by_key = {field.key: field for field in self.fields}
        return next((by_key[key] for key in error.place.keys if isinstance(key, str) and key in by_key), None)

    def _side_width(self, width: int) -> int:
        has_lists = any(stop.complete or isinstance(stop, Choice) for stop in self.stops())
        return min(max(_SIDE, width // 3), width // 2, 44) if has_lists else 0

    def _body(self, width: int) -> tuple[list[Line], int]:
        """The fields, and the row to keep in view."""
        label_width = min(max((width_of([(field.label, "")]) for field in self.fields), default=0) + 2, width // 3)
        value_width = max(width - label_width - 2, 1)
        error, focus = self.problem(), self.focus
        lines: list[Line] = []
        focus_row, self._drawn, self._label_width = 0, [], label_width
        for field in self.fields:
            focused = focus in field.stops()
            label = [(field.label, "accent bold" if focused else "" if field.required else "muted")]
            rows = field.draw(value_width, focus)
            if focused:
                carets = (row for row, line in enumerate(rows) if any("caret" in style for _, style in line))
                focus_row = len(lines) + next(carets, 0)
            if error and self._field_of(error) is field:
                rows += error_lines(error, value_width, with_place=False)
            for row, line in enumerate(rows):
                self._drawn.append((field, row))
                mark = ("▸" if focused and row == 0 else " ", "accent")
                lines.append([mark, *fit(label if row == 0 else [], label_width), *line])
        return lines, focus_row

    def _foot(self, width: int) -> list[Line]:
        error, focus = self.problem(), self.focus
        lines = error_lines(error, width - 2) if error and not self._field_of(error) else []
        if any(field.help for field in self.fields):
            text = next((field.help for field in self.fields if focus in field.stops()), "")
            lines += wrap(text, width - 2, "muted")[:2]
        lines += self._notes(width - 2) if self._notes else []
        return indented(lines)

    def _suggestions(self, width: int, height: int) -> list[Line]:
        if (focus := self.focus) is None:
            return []
        completion = focus.completion()
        highlighted = focus.highlighted(completion)
        self._list.index = highlighted or 0
        lines = []
        for index in self._list.window(len(completion.suggestions), height):
            option = completion.suggestions[index]
            name = [(option.label or option.text, "")]
            room = width - 3 - width_of(name)
            detail = fit([(option.detail, "muted")], room, right=True) if room > 3 else []
            lines.append(marked(spread(name, detail, width - 2), width, index == highlighted, True))
        return lines
