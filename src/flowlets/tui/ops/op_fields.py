"""Makes an op's controls from its model: each field's role says what it holds, and its type how many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from flowlets.authoring.drafts.draft import Table
from flowlets.model.tables import Column
from flowlets.model.types import COMMON_TYPES
from flowlets.ops.base import Op, Role
from flowlets.tui.kit.fields import Choice, Completer, Field, Number, Pairs, Suggestion, Text
from flowlets.tui.ops import completion, spelling
from flowlets.tui.ops.completion import Columns, Options, column_options, param_options
from flowlets.tui.ops.context import FormContext

_PLACEHOLDERS = {
    Role.COLUMN: "column",
    Role.NEW_NAME: "new column",
    Role.ORDERING: "column desc, …",
    Role.EXPRESSION: "expression",
    Role.STREAM: "stream",
    Role.TYPE: "type",
    Role.VALUE: "value",
    Role.TEXT: "text",
}
_PARAM_TYPES = {Role.COLUMN: ("column",), Role.STREAM: ("table",), Role.NEW_NAME: ("column", "string")}
_STREAM_HELP = " A file must first be added in the Library."
_VALUE_HELP = " NULL, true and 12 are typed; 'in quotes' is text."


class OpFields:
    def __init__(self, kind: type[Op], op: Table, context: FormContext, columns: Columns) -> None:
        """`op` has the values to begin with, and `columns` gives those that enter it."""
        self._op, self._context, self._columns = op, context, columns
        self._params, self._eager = context.draft.params, not context.synthetic_input
        self._infos = {info.alias or name: info for name, info in kind.model_fields.items()}
        self._required = {key for key, info in self._infos.items() if info.is_required()} | set(kind.keys_in_use(op))
        unused = {key for way in kind.one_of for key in way} - self._required
        roles = [(key, roles) for key, roles in kind.roles().items() if key not in unused]
        self._roles = dict(sorted(roles, key=lambda item: item[0] == "note"))
        self.fields = [self._field(key, self._infos[key], *roles) for key, roles in self._roles.items()]
        self._first = {field.key: _texts(field) for field in self.fields}

    def op(self, value_of: Callable[[str], Any]) -> Table:
        """A field that was not touched stays just as it was written."""
        op = dict(self._op)
        for field in self.fields:
            key, info = field.key, self._infos[field.key]
            if key in op and _texts(field) == self._first[key] and (op[key] or not field.required):
                continue
            value = value_of(key)
            if key in self._required:
                op[key] = value if value is not None else [] if _holds(info.annotation, list) else ""
            elif value is None or value == info.default:
                op.pop(key, None)
            else:
                op[key] = value
        return op

    def _field(self, key: str, info: FieldInfo, role: Role, keys: Role | None) -> Field:
        raw, help, shape = self._op.get(key), info.description or "", info.annotation
        many = _holds(shape, list)
        if role is Role.SETTING and not many:
            return self._setting(key, info)
        has_least = key == next(iter(self._roles)) or any(
            hasattr(constraint, "min_length") for constraint in info.metadata
        )
        may_be_empty = (many or role is Role.TEXT) and not keys and not has_least
        required = key in self._required and not may_be_empty
        help += _VALUE_HELP * (role is Role.VALUE and bool(keys or not many))
        help += _STREAM_HELP * (role is Role.STREAM)
        if keys and not many:
            return self._pairs(key, help, role, keys, required)
        if not many:
            return self._one(key, help, role, "" if raw is None else _spell(role, raw), required)
        text, parse, complete = self._several(role, [] if raw is None else raw, _choices(shape))
        hint = "left = right, …" if keys else _PLACEHOLDERS.get(role, "choice").removesuffix(", …") + ", …"
        return Text(key, None, help, text=text, required=required, placeholder=hint, parse=parse, complete=complete)

    def _setting(self, key: str, info: FieldInfo) -> Field:
        help, raw = info.description or "", self._op.get(key, None if info.is_required() else info.default)
        if _holds(info.annotation, int):
            return Number(
                key,
                None,
                help,
                text=str(self._op.get(key, "")),
                required=info.is_required(),
                placeholder="number" if info.is_required() else str(info.default),
                parse=spelling.read_count,
                complete=completion.whole(lambda: param_options(self._params, ("number",))),
            )
        is_flag = _holds(info.annotation, bool)
        choices: dict[str, Any] = (
            {"no": False, "yes": True} if is_flag else {"none": None} if info.default is None else {}
        )
        choices |= {name: name for name in _choices(info.annotation)}
        choices |= {
            suggestion.text: suggestion.text
            for suggestion in param_options(self._params, ("boolean" if is_flag else "string",))
        }
        if raw not in choices.values():
            choices[str(raw)] = raw
        return Choice(key, None, help, choices=choices, value=raw)

    def _one(self, key: str, help: str, role: Role, text: str, required: bool) -> Text:
        complete: Completer | None = None
        if role is Role.EXPRESSION:
            complete = completion.expression(self._columns, self._params, self._context.functions)
        elif role is Role.TYPE:
            complete = completion.type_name(self._options(role))
        elif role in (Role.COLUMN, Role.STREAM):
            complete = completion.whole(self._options(role), eager=self._is_eager(role))
        elif key != "note":
            complete = self._free_text(role)
        parse: Callable[[str], Any] = spelling.read_value if role is Role.VALUE else str
        hint = _PLACEHOLDERS[role] * (key != "note")
        return Text(key, None, help, text=text, required=required, placeholder=hint, parse=parse, complete=complete)

    def _several(self, role: Role, raw: Any, choices: Sequence[str]) -> tuple[str, Callable[[str], Any], Completer]:
        """A list as text, how to read that, and how to complete it."""
        columns = self._options(Role.COLUMN, "columns")
        if role is Role.ORDERING:
            complete = completion.ordering(columns, eager=self._eager)
            return spelling.spell_list(raw, spelling.spell_order), spelling.read_ordering, complete
        if role is Role.OTHER_COLUMN:
            complete = completion.keys(columns, lambda: column_options(self._joined()), eager=self._eager)
            return spelling.spell_keys(raw), spelling.read_keys, complete
        options = (lambda: map(Suggestion, choices)) if choices else self._options(role, "columns")
        complete = completion.listing(options, eager=bool(choices) or self._is_eager(role))
        if role is Role.VALUE:
            return spelling.spell_list(raw, spelling.spell_value), spelling.read_values, self._free_text(role)
        if role is Role.NEW_NAME:
            complete = self._free_text(role)
        if role is Role.COLUMN:
            return spelling.spell_list(raw, spelling.spell_column), spelling.read_columns, complete
        if role is Role.TYPE:
            return spelling.spell_keys(raw), spelling.read_keys, completion.listing(columns, eager=self._eager)
        return spelling.spell_keys(raw), spelling.read_names, complete

    def _pairs(self, key: str, help: str, role: Role, keys: Role, required: bool) -> Pairs:
        raw = self._op.get(key)
        written = raw if isinstance(raw, dict) else {}
        as_written = {_spell(role, value): value for value in written.values()}  # a date stays a date

        def right(text: str) -> Text:
            cell = self._one(key, "", role, text, required=True)
            read = cell.parse
            cell.parse = lambda typed: as_written[typed] if typed in as_written else read(typed)
            return cell

        return Pairs(
            key,
            None,
            help,
            left=lambda text: self._one(key, "", keys, text, required=keys is not Role.TEXT),
            right=right,
            pairs=[(name, _spell(role, value)) for name, value in written.items()],
            between="=" if keys is Role.NEW_NAME else "→",
            required=required,
            names=None if keys is Role.TEXT else "sql" if role is Role.EXPRESSION else "values",
        )

    def _options(self, role: Role, *more_types: str) -> Options:
        types = (*_PARAM_TYPES[role], *more_types) if role in _PARAM_TYPES else None
        params = param_options(self._params, ("string",) if role is Role.TYPE else types)
        if role is Role.COLUMN:
            return lambda: [*column_options(self._columns()), *params]
        if role is Role.STREAM:
            return lambda: [*self._context.streams(), *params]
        return lambda: [*map(Suggestion, COMMON_TYPES if role is Role.TYPE else ()), *params]

    def _free_text(self, role: Role) -> Completer:
        return completion.placeholders(list(self._options(role)()))

    def _is_eager(self, role: Role) -> bool:
        return (role is Role.COLUMN and self._eager) or role is Role.STREAM

    def _joined(self) -> Sequence[Column]:
        field = next(field for field in self.fields if self._roles[field.key][0] is Role.STREAM)
        return self._context.columns_of(field.stops()[0].text)


def words_of(kind: type[Op]) -> list[str]:
    """The names of its fields and of their choices, such as "group by" and "trim"."""
    fields = kind.model_fields.items()
    return [word.replace("_", " ") for name, info in fields for word in (name, *_choices(info.annotation))]


def _spell(role: Role, raw: Any) -> str:
    return spelling.spell_value(raw) if role is Role.VALUE else str(raw)


def _texts(field: Field) -> list[str]:
    return [stop.text for stop in field.stops()]


def _holds(annotation: Any, wanted: type) -> bool:
    """Whether it is that type, or a union with it. What is inside a list or a table does not count."""
    origin = get_origin(annotation) or annotation
    return (
        origin is wanted
        if origin in (list, dict, wanted)
        else any(_holds(member, wanted) for member in get_args(annotation))
    )


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]
