"""How one value, and one type, look in a grid."""

from __future__ import annotations

from flowlets.model.display import NULL
from flowlets.model.types import is_integer, is_list, is_struct
from flowlets.tui.kit.lines import Line

_SHORT = {
    "VARCHAR": "text",
    "BOOLEAN": "bool",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "TIME WITH TIME ZONE": "timetz",
    '"NULL"': "null",
}


def short_type(type_name: str) -> str:
    if is_list(type_name):
        return "list"
    if is_struct(type_name):
        return "struct"
    if is_integer(type_name):
        return "int"
    name = type_name.partition("(")[0]
    return "dec" if name == "DECIMAL" else _SHORT.get(name, name.lower())


def value_line(value: str | None, style: str = "") -> Line:
    """Spaces at either end show as dots: they are why two equal-looking keys do not match."""
    if value is None:
        return [(NULL, "null")]
    if value == NULL:
        return [(f'"{NULL}"', style)]
    inner = value.strip(" ")
    if inner == value:
        return [(value, style)]
    before = len(value) - len(value.lstrip(" "))
    return [("·" * before, "faint"), (inner, style), ("·" * (len(value) - len(inner) - before), "faint")]
