"""What is known so far about one column, and the readings that are still possible."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from flowlets.model.tables import is_number
from flowlets.runtime.intake.dates import FRACTION_DIGITS, spellings
from flowlets.runtime.intake.numbers import LENIENT_NOTATIONS, NOTATIONS, Notation
from flowlets.runtime.intake.reader import Field, Kind
from flowlets.runtime.intake.readings import TRUTH, Reading, Style, as_it_is, by_cast

if TYPE_CHECKING:
    from flowlets.model.source import Source

_PADDING = " \t\u00a0"
_COULD_BE_TYPED = re.compile(r"(?is).*\d.*|true|false|[+-]?(nan|inf|infinity)")


class Guess:
    def __init__(self, field: Field, cell: str, declared: str | None, source: Source) -> None:
        self.field, self.raw, self.declared = field, cell, declared
        self.styles = _styles(field, declared, source)
        self.sample: list[str] = []
        self.values: dict[str, None] = {}  # those seen so far, without padding
        self.banned: set[Style] = set()
        self.misfits: dict[Reading | None, int] = {}  # for each reading that was tried on all rows
        self._padded = False
        self._counts_empty = field.has_empty_text and not declared
        self._options: dict[Style, Reading] | None = None

    @property
    def cell(self) -> str:
        return f"trim({self.raw}, '{_PADDING}')" if self._padded else self.raw

    def learn(self, texts: Iterable[str | None]) -> list[str]:
        written = [text for text in texts if text is not None] if self.styles else []
        self._padded |= any(text != text.strip(_PADDING) for text in written)
        values = [value for text in written if (value := text.strip(_PADDING)) or (self._counts_empty and not text)]
        self.values.update(dict.fromkeys(values))
        self._options = None
        return values

    def ban(self, *styles: Style) -> None:
        self.banned.update(styles)
        self._options = None

    @property
    def options(self) -> dict[Style, Reading]:
        """The best reading first. Any others would give some value another meaning."""
        if self._options is None:
            self._options = self._declared_options(self.declared) if self.declared else self._inferred_options()
        return self._options

    def plain_reading(self) -> Reading:
        """For a column that no style applies to."""
        if self.declared in (None, self.field.type):
            return as_it_is(self.raw, self.field.type)
        return by_cast(self.raw, self.field.type, self.declared or "")

    def misfit(self, fits: str) -> str:
        """SQL: whether the cell holds something for which `fits` is not true."""
        present = f"{self.cell} <> ''" if self.field.type == "VARCHAR" else f"{self.raw} IS NOT NULL"
        if self._counts_empty:
            present = f"({present} OR {self.raw} = '')"
        return f"({present} AND ({fits}) IS NOT TRUE)"

    def nearest_style(self) -> Style | None:
        """The style of at least half of the first values, for a column that is text all the same."""
        values = [value for value in self.sample[:200] if len(value) < 100 and _COULD_BE_TYPED.fullmatch(value)]
        half = min(len(self.sample), 200) / 2
        if not values or len(values) < half:
            return None
        counts = {style: sum(map(style.matches, values)) for style in self.styles}
        best = max(counts, key=counts.__getitem__)
        return best if counts[best] >= half else None

    def _inferred_options(self) -> dict[Style, Reading]:
        if not self.values or self.field.kind is Kind.MIXED or not _COULD_BE_TYPED.fullmatch(next(iter(self.values))):
            return {}
        options: dict[Style, Reading] = {}
        for style in self.styles:
            if style in self.banned or (options and not self._contests(style, list(options))):
                continue
            if all(map(style.matches, self.values)):
                infer = style.floating if isinstance(style, Notation) and self.field.kind is Kind.FLOAT else style.infer
                if reading := infer(self.cell, self.values):
                    options[style] = reading
        return options

    def _declared_options(self, declared: str) -> dict[Style, Reading]:
        """Values that no style reads are bad rows, so the styles that read the most are left."""
        counts: dict[Style, int] = {}
        for style in self.styles:
            counts[style] = sum(map(style.matches, self.values))
            if counts[self.styles[0]] == len(self.values) and not self._may_be_contested():
                break
        options: dict[Style, Reading] = {}
        for style, count in counts.items():
            if count == max(counts.values()) and (not options or (count and self._contests(style, list(options)))):
                options[style] = style.read_as(declared, self.cell, list(filter(style.matches, self.values)))
        return options

    def _may_be_contested(self) -> bool:
        return isinstance(self.styles[0], Notation) and any("." in value for value in self.values)

    def _contests(self, style: Style, chosen: Sequence[Style]) -> bool:
        if len(chosen) > 1:
            return False
        if isinstance(style, Notation) and isinstance(first := chosen[0], Notation):
            marked = (value for value in self.values if "." in value or "," in value)
            return style.mark != first.mark and any(style.matches(value) and first.matches(value) for value in marked)
        orders = {getattr(each, "order", None) for each in (style, chosen[0])}
        return orders == {"day", "month"}


def _styles(field: Field, declared: str | None, source: Source) -> Sequence[Style]:
    if field.kind is Kind.TYPED:
        return ()
    notations = LENIENT_NOTATIONS if declared or field.kind in (Kind.NUMBER, Kind.FLOAT) else NOTATIONS
    if field.kind is Kind.UNKNOWN or (field.kind is Kind.STRING and declared):
        notations = tuple(notation for notation in notations if source.decimal in (None, notation.mark))
    else:
        notations = notations[:1]
    dates = spellings(source.date_format)
    if declared:
        return notations if is_number(declared) else dates if declared in FRACTION_DIGITS else ()
    if field.kind is Kind.STRING:
        return dates
    own = dates[: bool(source.date_format)]  # first, since 20240131 is a number too
    return (*own, *notations) if field.kind in (Kind.NUMBER, Kind.FLOAT) else (*own, *notations, TRUTH, *dates)
