"""Shows one line of figures for each column, and for one column its whole histogram."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from flowlets.model.job import Job
from flowlets.model.tables import Column
from flowlets.preview.rows import PreviewRows
from flowlets.tui.feed import Feed
from flowlets.tui.kit.grid import short_type, value_line
from flowlets.tui.kit.lines import GAP, Line, crop, fit, indented, joined, width_of
from flowlets.tui.kit.views import Cursor, marked
from flowlets.tui.preview.sheet import Sheet
from flowlets.tui.preview.tabs import Tab

if TYPE_CHECKING:
    from flowlets.preview.profile import Bar, Profile
    from flowlets.preview.reader import PreviewReader


_HEIGHTS = " ▁▂▃▄▅▆▇"  # no full block, which would run into the line above
_SPARK = 12


class ProfileTab(Tab):
    """Only the columns in view are measured, the one under the cursor first."""

    name = "Profile"

    def __init__(self, feed: Feed, sheet: Sheet) -> None:
        super().__init__(feed)
        self._sheet, self._chips = sheet, 0
        self.cursor = Cursor()
        self._rows: PreviewRows | None = None
        self._profiles: dict[Column, Profile] = {}
        self._measuring: Job | None = None

    @property
    def _columns(self) -> tuple[Column, ...]:
        return self._rows.columns if self._rows else ()

    def sync(self) -> None:
        if (rows := self._sheet.rows) is not self._rows:
            column = self.column()
            if not (rows and self._rows and rows.key == self._rows.key):
                self._profiles = {}
            self._rows, self._measuring = rows, None
            self.go_to(column.name if column else "")
        if rows is None or self._measuring:
            return
        reach, at = self.feed.ui.app.size[1], self.cursor.index
        near = sorted(range(max(at - reach, 0), min(at + reach, len(rows.columns))), key=lambda index: abs(index - at))
        if column := next((column for index in near if (column := rows.columns[index]) not in self._profiles), None):
            self._measuring = self.feed.ask(
                rows, partial(_measure, rows, column), partial(self._measured, column), "profiling", "profile"
            )

    def _measured(self, column: Column, profile: Profile) -> None:
        self._profiles[column], self._measuring = profile, None

    def profile(self) -> Profile | None:
        return self._profiles.get(column) if (column := self.column()) else None

    def column(self) -> Column | None:
        return self._columns[self.cursor.index] if self.cursor.index < len(self._columns) else None

    def go_to(self, name: str) -> None:
        names = [column.name for column in self._columns]
        self.cursor.move(names.index(name) - self.cursor.index if name in names else 0, len(names))

    def move(self, rows: int, columns: int = 0) -> None:
        self.cursor.move(rows + columns, len(self._columns))
        if self._measuring and self._measuring.cancelled:
            self._measuring = None

    def click(self, x: int, y: int) -> None:
        if y > self._chips:
            self.move(self.cursor.top + y - self._chips - 1 - self.cursor.index)

    def copy(self) -> str | None:
        return column.name if (column := self.column()) else None

    def footnote(self) -> Line:
        return [(f"col {self.cursor.index + 1}/{len(self._columns)}", "muted")]

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        columns = self._columns
        longest = max((len(column.name) for column in columns), default=0)
        name_width = min(max(longest, 6), max(width // 4, 8))
        distinct_width = max(8, len(f"{self._rows.count if self._rows else 0:,}"))
        range_width = width - name_width - distinct_width - _SPARK - 25

        def line(name: Line, kind: Line, nulls: Line, distinct: Line, spark: Line, extent: Line) -> Line:
            figures = [fit(nulls, 5, right=True), fit(distinct, distinct_width, right=True), fit(spark, _SPARK)]
            wide = range_width >= 12
            return joined([fit(name, name_width), fit(kind, 9) * wide, *figures, extent * wide], GAP)

        def row(index: int) -> Line:
            column = columns[index]
            head = [(column.name, "bold")], [(short_type(column.type), "muted")]
            if (profile := self._profiles.get(column)) is None:
                return line(*head, [("…", "faint")], [], [], [])
            nulls = [(share(profile.nulls, profile.rows), "warn" if profile.nulls else "faint")]
            unique = 1 < profile.distinct == profile.rows
            distinct = [("unique", "good")] if unique else [(f"{profile.distinct:,}", "number")]
            return line(*head, nulls, distinct, _spark(profile), _range(profile.least, profile.most, range_width))

        header = line(*([(word, "muted")] for word in ("column", "type", "nulls", "distinct", "histogram", "range")))
        lines = [*self._sheet.chips(width), [(" ", ""), *header]]
        self._chips = len(lines) - 1
        for index in self.cursor.window(len(columns), height - len(lines)):
            # Only the name takes the cursor: in reverse video, a histogram would show upside down.
            name, *rest = row(index)
            lines.append([*marked([name], width_of([name]) + 1, index == self.cursor.index, focused), *rest])
        if (profile := self.profile()) and height - len(lines) >= 5:
            lines += [[], *indented(profile_lines(profile, width - 2))]
        return lines


def _measure(rows: PreviewRows, column: Column, reader: PreviewReader) -> Profile:
    from flowlets.preview.profile import profile_of

    return profile_of(reader, rows.spot.rows, column)


def profile_lines(profile: Profile, width: int) -> list[Line]:
    facts = [f"{profile.nulls:,} NULL", f"{profile.distinct:,} distinct"]
    facts += [f"{profile.empty:,} empty"] * bool(profile.empty)
    facts += [] if profile.mean is None else [f"mean ≈ {profile.mean:,.6g}"]
    lines: list[Line] = [[(" · ".join(facts), "")]]
    if profile.least is not None and not profile.ranges:
        lines.append([("range ", "muted"), *_range(profile.least, profile.most, width - 6)])
    labels = [_range(bar.least, bar.most) for bar in profile.bars]
    if profile.ranges and max(map(width_of, labels)) > width * 3 // 5:
        labels = [[("≥ ", "muted"), *value_line(bar.least)] if bar.rows else [] for bar in profile.bars]
    label_width = min(max(map(width_of, labels), default=0), width * 3 // 5)
    tallest = max((bar.rows for bar in profile.bars), default=0)
    count_width = len(f"{tallest:,}")
    for label, bar in zip(labels, profile.bars, strict=True):
        count = fit([(f"{bar.rows:,}", "number" if bar.rows else "faint")], count_width, right=True)
        room = min(width - label_width - count_width - 4, 60)
        lines.append([*fit(label, label_width), GAP, *count, GAP, (_bar(bar, tallest, room), "accent")])
    if not profile.ranges and (others := profile.distinct - len(profile.bars)):
        lines.append([(f"and {others:,} other values", "muted")])
    return lines


def share(part: int, whole: int) -> str:
    """Never 0% or 100% unless it is."""
    if part in (0, whole):
        return "100%" if part else "0"
    percent = round(100 * part / whole)
    return "<1%" if percent < 1 else ">99%" if percent > 99 else f"{percent}%"


def _range(least: str | None, most: str | None, width: int = 200) -> Line:
    if least is None:
        return []
    ends = [value_line(end) if end else [("''", "faint")] for end in dict.fromkeys([least, most])]
    return joined((crop(end, max(width - 3, 2) // len(ends)) for end in ends), (" … ", "muted"))


def _spark(profile: Profile) -> Line:
    tallest = max((bar.rows for bar in profile.bars), default=0)
    if tallest <= 1 and not profile.ranges:
        return []
    return [("".join(_HEIGHTS[math.ceil(7 * bar.rows / tallest)] for bar in profile.bars), "accent")]


def _bar(bar: Bar, tallest: int, width: int) -> str:
    return _HEIGHTS[-2] * math.ceil(max(width, 1) * bar.rows / tallest)
