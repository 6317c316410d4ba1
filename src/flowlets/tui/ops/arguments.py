"""Makes one typed control for each param."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from flowlets.authoring.drafts.draft import Table
from flowlets.model import values
from flowlets.model.params import Param
from flowlets.model.secrets import as_typed, secret_name
from flowlets.tui.kit.fields import Choice, Completer, Field, Incomplete, Number, Suggestion, Text
from flowlets.tui.kit.grid import short_type
from flowlets.tui.ops import completion, spelling
from flowlets.tui.ops.completion import Columns, Options, param_options

_HINTS = {"columns": "column, …", "date": "2024-01-05", "timestamp": "2024-01-05 10:00:00", "string": "text"}
_ALSO_FITS = {"columns": "column", "timestamp": "date"}


def argument_fields(
    params: Sequence[Param],
    given: Mapping[str, Any],
    columns: Columns = tuple,
    streams: Options = tuple,
    *,
    outer: Sequence[Table] = (),
    required: bool = True,
    eager: bool = True,
) -> list[Field]:
    """The form's values are the arguments; one that is left at its default is left out. `outer` can be passed on."""
    by_name = {name.lower(): value for name, value in given.items()}
    return [
        argument_field(param, by_name.get(param.name.lower()), columns, streams, outer, required, eager)
        for param in params
    ]


def argument_field(
    param: Param, value: Any, columns: Columns, streams: Options, outer: Sequence[Table], required: bool, eager: bool
) -> Field:
    passable = param_options(outer, (param.type, _ALSO_FITS.get(param.type, "")))
    help = param.description or f"A {param.type}." * (param.type != "columns") or "One or more columns."
    if (param.choices and param.type != "columns") or param.type == "boolean":
        return _dropdown(param, value, help, passable)

    def parse(text: str) -> Any:
        if passed := next((suggestion for suggestion in passable if suggestion.text == text), None):
            return {"param": passed.text[2:-1]}
        if param.type in ("number", "date", "timestamp") and re.fullmatch(r"[-+.]|\$\{?\w*", text):
            raise Incomplete(f"{text!r} is not a {param.type}")
        return param.argument(read_argument(param.type, text)).written()

    return (Number if param.type == "number" else Text)(
        param.name,
        None,
        help,
        text="" if value is None else spell_argument(value),
        required=required and param.default is None,
        placeholder=_HINTS.get(param.type, param.type) if param.default is None else spell_argument(param.default),
        parse=parse,
        complete=argument_completer(param.type, columns, streams, passable, param.choices, eager=eager),
    )


def argument_completer(
    type: str,
    columns: Columns,
    streams: Options,
    more: Iterable[Suggestion] = (),
    choices: Sequence[Any] = (),
    *,
    eager: bool,
) -> Completer:
    def options() -> list[Suggestion]:
        if type in ("column", "columns") and not choices:
            return [*(Suggestion(column.name, short_type(column.type)) for column in columns()), *more]
        own = ("true", "false") if type == "boolean" else choices
        return [*(streams() if type == "table" else (Suggestion(str(choice)) for choice in own)), *more]

    complete: Callable[..., Completer] = completion.listing if type == "columns" else completion.whole
    return complete(options, eager=eager and type in ("column", "columns", "table", "boolean"))


def read_argument(type: str, text: str) -> Any:
    if type == "columns":
        return spelling.read_names(text)
    if type in ("column", "table"):
        return text
    if text == "NULL":
        return dict(values.NULL_TABLE)
    return spelling.read_name(text) if text.startswith("'") else as_typed(text)


def spell_argument(value: Any) -> str:
    if isinstance(value, list | tuple):
        return spelling.spell_keys(value)
    if name := secret_name(value):
        return f'{{ secret = "{name}" }}'
    if isinstance(value, dict):
        return f"${{{value['param']}}}" if "param" in value else "NULL"
    needs_quotes = value in ("", "NULL") or str(value).startswith("'")
    return spelling.spell_value(value) if needs_quotes else values.as_text(value)


def argument_options(args: Mapping[str, Any], option: str = "--arg") -> list[str]:
    """Spell arguments as the command line takes them."""
    words = []
    for name, value in args.items():
        if isinstance(value, dict) and "param" in value:
            words += ["--arg-param", f"{name}={value['param']}"]
        elif secret_name(value):
            words += [option, f"{name}={spell_argument(value)}"]
        else:
            text = ",".join(value) if isinstance(value, list) else values.as_text(values.scalar(value))
            words += [option, f"{name}={text}"]
    return words


def _dropdown(param: Param, value: Any, help: str, passable: Sequence[Suggestion]) -> Choice:
    choices = {spell_argument(choice): choice for choice in param.choices or (False, True)}
    choices |= {suggestion.text: {"param": suggestion.text[2:-1]} for suggestion in passable}
    default = None if param.default is None else spell_argument(param.default)
    if value is not None:
        choices[spell_argument(value)] = value
    if default is not None and (value is None or spell_argument(value) != default):
        choices[default] = None
    return Choice(param.name, None, help, choices=choices, value=value, details={default or "": "default"})
