"""Maps ClickHouse's types to DuckDB's, and keeps what DuckDB's cannot say."""

from __future__ import annotations

import re
from typing import NamedTuple

from flowlets.importers.airfold.clickhouse.parsing import PICKERS, Unsupported, read_name
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.types import decimal_scale, is_float, is_integer, item_type

INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
DECIMAL_DIGITS = {"32": 9, "64": 18, "128": 38}

_PLAIN = {
    **{f"int{bits}": name for name, bits in INTEGER_BITS.items()},
    **{f"uint{bits}": f"U{name}" for name, bits in INTEGER_BITS.items()},
    **{name.lower(): name for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "UUID", "JSON")},
    **dict.fromkeys(("string", "text", "varchar", "char", "ipv4", "ipv6"), "VARCHAR"),
    **dict.fromkeys(("bool", "boolean"), "BOOLEAN"),
    "date": "DATE",
    "int": "INTEGER",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}
_TEXT = r"'(?:[^'\\]|\\.)*'"
_CODEC = re.compile(rf"\s+(CODEC\s*\((?:[^()]|\([^()]*\))*\)|COMMENT\s+{_TEXT})", re.IGNORECASE)


class Type(NamedTuple):
    name: str  # DuckDB's
    nullable: bool = False
    state: str | None = None  # the function, with its levels, whose state an AggregateFunction column holds
    digits: int = 0  # of a second
    zone: str | None = None
    members: tuple[str, ...] = ()  # of an Enum, in the order in which they sort
    width: int = 0  # of a FixedString
    is_wide: bool = False  # a Date32 or a DateTime64, which reach back before 1970
    parts: tuple[Type, ...] = ()  # an Array's item, a Map's key and value, or a Tuple's fields

    @property
    def item(self) -> Type:
        return (self.parts[0] if self.parts else self)._replace(name=item_type(self.name))


def parse_type(text: str) -> Type:
    text = _CODEC.sub("", text.strip())
    if clause := re.search(r"\s(DEFAULT|MATERIALIZED|ALIAS|EPHEMERAL|TTL)\s", re.sub(_TEXT, "", text), re.IGNORECASE):
        raise Unsupported(f"a column's {clause[1].upper()}", "compute the value in a pipeline")
    if not (parts := re.fullmatch(r"(\w+)\s*(?:\((.*)\))?", text, re.DOTALL)):
        raise FlowletsError(f"{text!r} is not a ClickHouse type")
    word, inside = parts[1].lower(), split_arguments(parts[2] or "")
    match word, inside:
        case "nullable", [inner]:
            return parse_type(inner)._replace(nullable=True)
        case ("lowcardinality", [inner]) | ("simpleaggregatefunction", [_, inner]):
            return parse_type(inner)
        case "aggregatefunction", [*_, last] if not last.isdecimal():
            function, *arguments = inside[inside[0].isdecimal() :]  # a number comes first in a state with a version
            return _state(function, [parse_type(argument) for argument in arguments])
        case "array", [inner]:
            item = parse_type(inner)
            return Type(f"{item.name}[]", parts=(item,))
        case "map", [_, _]:
            pair = tuple(map(parse_type, inside))
            return Type(f"MAP({pair[0].name}, {pair[1].name})", parts=pair)
        case "tuple", [_, *_] if all(fields := [re.fullmatch(r"`?(\w+)`?\s+(\w.*)", field) for field in inside]):
            types = {quote_name(field[1]): parse_type(field[2]) for field in fields if field}
            named = ", ".join(f"{name} {held.name}" for name, held in types.items())
            return Type(f"STRUCT({named})", parts=tuple(types.values()))
        case "datetime" | "timestamp", [] | [_]:
            return Type("TIMESTAMP", zone=inside[0].strip("'") if inside else None)
        case "datetime64", [] | [_] | [_, _] if (digits := inside[0] if inside else "3").isdecimal():
            zone = inside[1].strip("'") if inside[1:] else None
            return Type("TIMESTAMP_NS" if int(digits) > 6 else "TIMESTAMP", digits=int(digits), zone=zone, is_wide=True)
        case "date32", []:
            return Type("DATE", is_wide=True)
        case "fixedstring", [width] if width.isdecimal():
            return Type("VARCHAR", width=int(width))
        case "enum" | "enum8" | "enum16", [_, *_]:
            return Type("VARCHAR", members=_members(inside))
        case _ if word.startswith(("decimal", "numeric")) and all(number.isdecimal() for number in inside):
            sized = [DECIMAL_DIGITS.get(word[7:], 76)] if word[7:] else []
            precision, scale, *_ = [*([*sized, *map(int, inside)] or [10]), 0]
            if scale <= precision <= 38:
                return Type(f"DECIMAL({precision},{scale})")
        case _ if word in _PLAIN:
            return Type(_PLAIN[word])
    raise Unsupported(f"the type {text}")


def plain_spelling(name: str) -> str:
    """Returns ClickHouse's name for a DuckDB type that has no parts."""
    names = {ours: theirs.capitalize().replace("Uint", "UInt") for theirs, ours in reversed(_PLAIN.items())}
    names |= {"FLOAT": "Float32", "DOUBLE": "Float64", "UUID": "UUID", "JSON": "JSON"}
    return name.capitalize() if name.startswith("DECIMAL") else names.get(name, "String")


def split_arguments(text: str) -> list[str]:
    pieces, depth = [""], 0
    for token in re.findall(rf"{_TEXT}|.", text, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces if piece.strip()]


def _members(entries: list[str]) -> tuple[str, ...]:
    numbered = []
    for position, entry in enumerate(entries, 1):
        if not (member := re.fullmatch(rf"({_TEXT})\s*(?:=\s*(-?\d+))?", entry)):
            raise FlowletsError(f"{entry!r} is not a member of an Enum")
        numbered.append((int(member[2] or position), re.sub(r"\\(.)", r"\1", member[1][1:-1])))
    return tuple(name for _, name in sorted(numbered))


def _state(function: str, arguments: list[Type]) -> Type:
    """Returns the type of an aggregate's state. Its column shows the final value, so it has that value's type."""
    if not (call := read_name(function)) or not (arguments or call.function == "count"):
        raise Unsupported(f"AggregateFunction({function})")
    if call.function in ("count", "uniq"):
        return Type("BIGINT", state=function)
    values = arguments[: len(arguments) - call.conditional] or arguments
    first = values[0]._replace(nullable=call.or_null or any(value.nullable for value in values))
    if call.function == "sum":
        total = "HUGEINT" if is_integer(first.name) or first.name == "BOOLEAN" else "DOUBLE"
        exact = not is_float(first.name) and total == "DOUBLE"
        first = first._replace(name=f"DECIMAL(38,{decimal_scale(first.name)})" if exact else total)
    elif call.function not in (*PICKERS, "quantileexact", "grouparray", "groupuniqarray"):
        first = first._replace(name="DOUBLE")
    if call.many or call.function.startswith("group"):
        first = Type(f"{first.name}[]", parts=(first._replace(nullable=False),))
    return first._replace(state=function)
