"""Draws the chosen columns as bars or as lines."""

from __future__ import annotations

import math
from bisect import bisect_left
from itertools import pairwise

from plotille import Canvas  # type: ignore[import-untyped]

from flowlets.ir.relation import Relation
from flowlets.model.display import NULL
from flowlets.model.errors import FlowletsError
from flowlets.model.types import is_number
from flowlets.preview import charts
from flowlets.preview.charts import Bars, Figure, Lines, Slice
from flowlets.preview.profile import is_ordered
from flowlets.preview.reader import PreviewReader
from flowlets.preview.subject import Basis
from flowlets.tui.kit.grid import value_line
from flowlets.tui.kit.lines import GAP, Line, empty_state, fit, joined, plain, spread, width_of
from flowlets.tui.preview.sheet import Computed, Screen, Sheet
from flowlets.tui.workbench import Workbench

_FUNCTIONS = ("sum", "avg", "min", "max", "count")
_COLOURS = ("accent", "warn", "good", "badge", "error")
_FILLS = "▆▒░▓▂"  # so that series can be told apart without colour
_NO_DOTS = " \u2800"


class ChartScreen(Screen):
    """The first marked column runs along the chart. The others, and the one under the cursor, are its figures."""

    scope = "chart"

    def __init__(self, ui: Workbench, parent: Sheet) -> None:
        rows, here = parent.rows, parent.column()
        assert rows and here
        chosen = [rows.spot.rows.column(name) for name in dict.fromkeys([*parent.chosen(), here.name])]
        if ui.dialogs and not parent.marked and is_number(here.type) and not is_number(rows.columns[0].type):
            chosen.append(rows.columns[0])  # an answer's first column usually names its rows
        # Labels and times go along, in whichever order they were marked.
        self.x, *self.ys = sorted(chosen, key=lambda column: is_number(column.type))[: len(_COLOURS) + 1]
        if other := next((y for y in self.ys if not is_number(y.type)), None):
            fix = (
                f"mark one column, and chart a number against it; {ui.key_for('explore.count')} counts pairs of values"
            )
            raise FlowletsError(f"neither {self.x.name} nor {other.name} is a number", fix)
        self.ui, self._parent, parent.marked = ui, parent, ()
        self.can_be_line = is_ordered(self.x)
        self.is_line = self.can_be_line and bool(self.ys)
        self._function = _FUNCTIONS[0]
        self._answer: Computed[Bars | Lines] = Computed(ui, "charting")
        self._top = self._point = self._axis = 0  # the first bar in view; the slice that is read; the y axis's width
        self._across = 1
        self._plotted: tuple[object, list[Line]] = (None, [])

    def next_function(self) -> None:
        self._function = _FUNCTIONS[(_FUNCTIONS.index(self._function) + 1) % len(_FUNCTIONS)]

    def sync(self) -> None:
        x, ys, function, is_line = self.x, self.ys, self._function, self.is_line

        def answer(reader: PreviewReader, rows: Relation, _: Basis) -> Bars | Lines:
            if is_line and not ys and is_number(x.type):
                return charts.lines(reader, rows, None, [x], function)
            if is_line:
                return charts.lines(reader, rows, x, ys, function)
            return (
                charts.bars(reader, rows, x, ys, function)
                if ys or not is_ordered(x)
                else charts.histogram(reader, rows, x)
            )

        self._parent.sync()
        if self._parent.rows:
            self._answer.about(self._parent.rows, (function, is_line), answer)

    def shut_down(self) -> None:
        self._answer.forget()

    def move(self, rows: int) -> None:
        if self.is_line:
            self.pan(rows)
        else:
            self._top += rows

    def pan(self, columns: int) -> None:
        if isinstance(chart := self._answer.value, Lines):
            step = max(len(chart.slices) // self._across, 1)
            self._point = max(0, min(self._point + columns * step, len(chart.slices) - 1))

    def click(self, x: int, y: int) -> None:
        if isinstance(chart := self._answer.value, Lines):
            share = (x - self._axis - 1) / self._across
            self._point = bisect_left(chart.slices, share, key=lambda part: part.x)

    def title(self) -> Line:
        chart = self._answer.value
        if chart is None:
            return [("Chart", "title")]
        along = "row" if chart.series == [self.x.name] and isinstance(chart, Lines) else self.x.name
        return [(f"{', '.join(chart.series)} by {along}", "title")]

    def status(self) -> Line:
        return self._answer.status()

    def footnote(self) -> Line:
        if not isinstance(chart := self._answer.value, Bars):
            return []
        cut = f"the first {len(chart.bars):,} of " if chart.total > len(chart.bars) else ""
        return [(f"{cut}{chart.total:,} bars", "muted")]

    def copy(self) -> str | None:
        return "\n".join(plain(line).rstrip() for line in self.draw(78, 20)) if self._answer.value else None

    def draw(self, width: int, height: int) -> list[Line]:
        chart = self._answer.value
        if chart is None:
            return self.waiting(self._answer, width, height)
        if isinstance(chart, Bars) and chart.bars:
            return self._bars(chart, width, height)
        if isinstance(chart, Lines) and any(any(part.series) for part in chart.slices):
            return self._lines(chart, width, height)
        return empty_state(width, height, "There are no values to draw.")

    def _bars(self, chart: Bars, width: int, height: int) -> list[Line]:
        several = len(chart.series) > 1
        keys = ([(f"{_FILLS[index]} {name}", _COLOURS[index])] for index, name in enumerate(chart.series))
        lines = [[(" ", ""), *joined(keys, GAP)]] if several else []
        fitting = max((height - len(lines)) // len(chart.series), 1)
        self._top = max(0, min(self._top, len(chart.bars) - fitting))
        figures = [figure for _, own in chart.bars for figure in own if figure]
        sizes = [figure.size for figure in figures if math.isfinite(figure.size)]
        low, high = min([0, *sizes]), max([0, *sizes])
        shown = chart.bars[self._top : self._top + fitting]
        label_width = min(max(width_of(value_line(label)) for label, _ in shown), width // 2)
        wholes, fractions = zip(_parts(None), *map(_parts, figures), strict=True)
        whole_width, fraction_width = max(map(len, wholes)), max(map(len, fractions))
        room = max(width - label_width - whole_width - fraction_width - 6, 1)
        scale = room / (high / 2 - low / 2) / 2 if high > low else 0
        for label, own in shown:
            for index, figure in enumerate(own):
                size = figure.size if figure and math.isfinite(figure.size) else 0
                length, zero = min(math.ceil(abs(size) * scale), room), round(-low * scale)
                bar = " " * (max(zero - length, 0) if size < 0 else zero) + _FILLS[index] * length
                whole, fraction = _parts(figure)
                name = fit([] if index else value_line(label), label_width, right=is_number(self.x.type))
                number = (f"  {whole:>{whole_width}}{fraction:<{fraction_width}}  ", "number")
                lines.append([(" ", ""), *name, number, (bar, _COLOURS[index])])
        return lines

    def _lines(self, chart: Lines, width: int, height: int) -> list[Line]:
        figures = [figure for part in chart.slices for own in part.series for figure in own]
        low, high = min(figures, key=lambda figure: figure.size), max(figures, key=lambda figure: figure.size)
        rows = max(height - 3, 1)
        ticks = {rows - 1: "".join(_parts(low)), 0: "".join(_parts(high))}
        self._axis = min(max(map(len, ticks.values())) + 2, width // 2)
        self._across = across = max(width - self._axis - 2, 1)
        if self._plotted[0] != (key := (chart, across, rows)):
            self._plotted = key, _plot(chart, across, rows, low.size, high.size)
        self.pan(0)
        here = chart.slices[self._point]
        at = round(here.x * (2 * across - 1)) // 2
        lines = [[(" ", ""), *_reading(chart, here)]]
        for row, dots in enumerate(self._plotted[1]):
            marked = [*dots[:at], ("┊", "muted") if dots[at][0] == " " else dots[at], *dots[at + 1 :]]
            tick = fit([(f"{ticks.get(row, '')} ", "muted")], self._axis, right=True)
            lines.append([*tick, ("┤" if row in ticks else "│", "border"), *marked])
        ends = spread([(chart.slices[0].label, "muted")], [(chart.last_label, "muted")], across)
        axis = [(" " * self._axis + "└" + "─" * at, "border"), ("┴", "accent"), ("─" * (across - at - 1), "border")]
        return [*lines, axis, [(" " * (self._axis + 1), ""), *ends]]


def _plot(chart: Lines, width: int, height: int, low: float, high: float) -> list[Line]:
    """Give one span to each cell. Where series cross, the first has the cell."""
    cells: list[Line] = [[(" ", "")] * width for _ in range(height)]
    for index in reversed(range(len(chart.series))):
        canvas = Canvas(width, height, xmax=2 * width, ymax=4 * height)  # one unit is one dot
        shares = (
            (part.x, (figure.size / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5)
            for part in chart.slices
            for figure in part.series[index]
        )
        points = [(x * (2 * width - 1), y * (4 * height - 1)) for x, y in shares]
        for start, end in pairwise(points):
            canvas.line(*start, *end)
        for row, text in zip(cells, canvas.plot("\n").split("\n"), strict=True):
            for column, dots in enumerate(text):
                if dots not in _NO_DOTS:
                    row[column] = (dots, _COLOURS[index])
    return cells


def _reading(chart: Lines, here: Slice) -> Line:
    """Spell the figures at one place. It is also the legend."""
    parts: list[Line] = [[(here.label if here.points == 1 else f"{here.points:,} points from {here.label}", "bold")]]
    for index, (name, own) in enumerate(zip(chart.series, here.series, strict=True)):
        extremes = dict.fromkeys("".join(_parts(figure)) for figure in own[1:3]) or [NULL]
        parts.append([(f"● {name} ", _COLOURS[index]), (" … ".join(extremes), "number")])
    return joined(parts, GAP)


def _parts(figure: Figure | None) -> tuple[str, str]:
    """Split a figure at its point, with commas in the whole part. A long fraction is cut, and says so."""
    if figure is None:
        return NULL, ""
    whole, point, fraction = figure.text.partition(".")
    if not (whole.lstrip("-") + fraction).isdigit():
        return figure.text, ""
    sign, kept = "-" if whole.startswith("-") else "", 4 + len(fraction) - len(fraction.lstrip("0"))
    return f"{sign}{abs(int(whole)):,}", point + (fraction if len(fraction) <= kept else f"{fraction[: kept - 1]}…")
