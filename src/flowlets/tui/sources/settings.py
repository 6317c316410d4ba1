"""Shows the form for how a source is read. The rows follow it, and nothing is written until it is accepted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from flowlets.authoring.drafts.draft import Table, changed
from flowlets.authoring.sources import rewrite_source
from flowlets.connectors.readers.files import named_format
from flowlets.model.source import Source
from flowlets.model.types import COMMON_TYPES
from flowlets.tui.feed import Feed
from flowlets.tui.kit.fields import Choice, Field, Incomplete, Number, Pairs, Suggestion, Text, one_of
from flowlets.tui.kit.form import Form
from flowlets.tui.ops import completion, spelling
from flowlets.tui.ops.context import PreviewedForm
from flowlets.tui.workbench import Workbench

_GUESSED = "guessed"
_ANEW = "types"
_KEYS = {
    "csv": ("delimiter", "header", "skip", "nulls", "decimal", "date_format", "encoding", "keep_total", "on_error"),
    "xlsx": ("sheet", "header", "skip", "nulls", "decimal", "date_format", "keep_total", "on_error"),
    "json": ("date_format", "encoding", "on_error"),
    "parquet": (),
}
_HELP = {
    "delimiter": "What stands between cells.",
    "nulls": "Texts that mean NULL, such as n/a, -.",
    "decimal": "The mark before the cents.",
    "date_format": "How dates are written, as strptime has it.",
    "encoding": "How the file's bytes are text.",
    "on_error": "Stop at a row that does not fit, or set it aside in the source's rejects.",
}
_OFFERS = {
    "delimiter": (",", ";", "tab", "|"),
    "date_format": ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y-%m-%d"),
    "encoding": ("utf-8", "cp1252", "utf-16", "latin-1"),
}
_CHOICES: dict[str, dict[str, Any]] = {
    "header": {"yes": None, "no": False},
    "decimal": {_GUESSED: None, "point": ".", "comma": ","},
    "keep_total": {_GUESSED: None, "yes": True, "no": False},
    "on_error": {"fail": None, "reject": "reject"},
}


class SettingsForm(PreviewedForm):
    def __init__(self, ui: Workbench) -> None:
        self._draft = ui.draft
        source = ui.project.catalog.source(self._draft.name).value
        self._old, self._types = source.table(), source.types
        format = named_format(source.path or "") or "csv"
        is_table = "table" in self._old or "connection" in self._old
        self._keys = () if is_table else _KEYS.get(format.replace("ndjson", "json"), _KEYS["csv"])
        fields = [self._control(key) for key in self._keys]
        fields.append(Text("description", None, "One line for the library.", text=source.description))
        fresh = f"{spelling.spell_name(source.fresh.column)}, {source.fresh.within}" if source.fresh else ""
        about = "A build fails if the newest time in a column is too old."
        fields.append(Text("fresh", None, about, text=fresh, placeholder="column, 6 hours", parse=_freshness))
        if source.path and not is_table:
            fields += self._type_controls(ui)
        self._first = {field.key: [stop.text for stop in field.stops()] for field in fields}
        super().__init__(
            self._draft.name, fields, self._keep, change=self._try, subtitle=source.path or "", verb="save", place="top"
        )

    def _control(self, key: str) -> Field:
        help, value = _HELP.get(key) or Source.model_fields[key].description or "", self._old.get(key)
        if key in _CHOICES:
            return Choice(key, None, help, choices=_CHOICES[key], value=value)
        if key == "skip":
            return Number(
                key, None, help, text=str(self._old.get(key, "")), placeholder=_GUESSED, parse=spelling.read_count
            )
        if key == "nulls":
            return Text(key, None, help, text=spelling.spell_keys(value or []), parse=spelling.read_names)
        text = "tab" if value == "\t" else spelling.spell_keys(value) if isinstance(value, list) else value or ""
        complete = one_of(lambda: map(Suggestion, _OFFERS[key]), eager=False) if key in _OFFERS else None
        return Text(key, None, help, text=text, placeholder=_GUESSED, complete=complete, proposed=True)

    def _type_controls(self, ui: Workbench) -> list[Field]:
        feed = ui.part(Feed)
        names = completion.whole(lambda: completion.column_options(feed.rows.columns if feed.rows else ()), eager=False)
        types = completion.type_name(lambda: map(Suggestion, COMMON_TYPES))
        pairs = Pairs(
            "columns",
            None,
            "A column with no type here gets the one that its values have.",
            left=lambda text: Text("column", text=text, required=True, placeholder="column", complete=names),
            right=lambda text: Text("type", text=text, placeholder=_GUESSED, complete=types),
            pairs=self._types.items(),
            between="→",
        )
        about = "After a change to how the file is split, the columns below may no longer fit it."
        anew = Choice(_ANEW, None, about, choices={"as below": False, "guess them again": True})
        return [anew, pairs] if self._types else [pairs]

    def _edited(self) -> Table:
        """A field that was not touched stays as it was written."""
        touched = [
            field.key for field in self.fields if [stop.text for stop in field.stops()] != self._first[field.key]
        ]
        table = changed(self._old, {key: self[key] for key in touched if key not in (_ANEW, "columns")})
        if _ANEW in touched:
            table.pop("columns", None)
        elif "columns" in touched:
            table = changed(table, {"columns": self._with_types(self["columns"] or {}) or None})
        Source.parse(table)
        return table

    def _with_types(self, types: Table) -> Table:
        """Keep what else is said of a column, such as its nulls."""
        old = self._old.get("columns", {})
        tables = {
            name: changed(own, {"type": types.get(name) or None}) for name, own in old.items() if isinstance(own, dict)
        }
        return {name: own for name in (*types, *tables) if (own := tables.get(name) or types.get(name))}

    def _try(self, _: Form) -> None:
        self.ui.try_out(replace(self._draft, trial=replace(self._draft.trial, settings=self._edited())))

    def _keep(self, _: Form) -> None:
        ui, table, name = self.ui, self._edited(), self._draft.name

        def done(_: None) -> None:
            ui.changed(f"Saved the settings of {name}." if not ui.scratch else "It is read that way now.")

        if table != self._old:
            record = bool(self._types) and "columns" not in table
            self.run(
                "reading", lambda job: rewrite_source(ui.project, job, name, Source.parse(table), record=record), done
            )


def _freshness(text: str) -> Table:
    parts = spelling.read_names(text)
    if len(parts) != 2 or not parts[1][-1:].isalpha():
        raise Incomplete("write a column and an age", "such as: updated_at, 6 hours")
    return {"column": parts[0], "within": parts[1]}
