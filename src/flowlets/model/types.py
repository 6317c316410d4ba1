"""Data types, by the names that DuckDB gives them: their kinds, their parts, and which type holds which."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from flowlets.model.tables import Column

INSTANT = "TIMESTAMP WITH TIME ZONE"
NULL_TYPE = '"NULL"'  # of a column with no values: it goes with numbers, dates and text alike
MOST_DIGITS = 38
FLOAT_DIGITS = 15  # any number of so many digits survives a DOUBLE
COMMON_TYPES = (
    *("VARCHAR", "BIGINT", "INTEGER", "DECIMAL(18,2)", "DOUBLE", "BOOLEAN"),
    *("DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIME", "JSON", "UUID"),
)

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_INTEGER_RANGES = {name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _BITS.items()} | {
    f"U{name}": (0, 2**bits - 1) for name, bits in _BITS.items()
}
_DECIMAL = re.compile(r"DECIMAL\(([0-9]+),([0-9]+)\)")
_TOKEN = re.compile(r""""(?:[^"]|"")*"|'[^']*'|[^"'(), ]+|.""", re.DOTALL)
_WIDER = {("FLOAT", "DOUBLE"), ("TIMESTAMP_S", "TIMESTAMP"), ("TIMESTAMP_MS", "TIMESTAMP")}


def is_integer(type_name: str) -> bool:
    return type_name in _INTEGER_RANGES


def is_decimal(type_name: str) -> bool:
    return _DECIMAL.fullmatch(type_name) is not None


def is_float(type_name: str) -> bool:
    return type_name in ("DOUBLE", "FLOAT")


def is_number(type_name: str) -> bool:
    return is_float(type_name) or decimal_scale(type_name) is not None


def is_temporal(type_name: str) -> bool:
    return type_name.startswith(("DATE", "TIMESTAMP")) and not is_list(type_name)


def is_impersonal(type_name: str) -> bool:
    """Tell whether a target may keep a value of this type only to order its rows by it."""
    return is_number(type_name) or is_temporal(type_name) or type_name in ("BOOLEAN", "INTERVAL", "UUID")


def is_list(type_name: str) -> bool:
    return type_name.endswith("]")


def is_struct(type_name: str) -> bool:
    return type_name.startswith("STRUCT(") and not is_list(type_name)


def is_map(type_name: str) -> bool:
    return type_name.startswith("MAP(") and not is_list(type_name)


def is_nested(type_name: str) -> bool:
    return is_list(type_name) or is_struct(type_name) or is_map(type_name)


def decimal_scale(type_name: str) -> int | None:
    """The digits after the point of an exact number type; None for any other type."""
    digits = _DECIMAL.fullmatch(type_name)
    return int(digits[2]) if digits else 0 if is_integer(type_name) else None


def whole_digits(type_name: str) -> int:
    """The digits before the point in the longest value of an exact number type."""
    digits = _DECIMAL.fullmatch(type_name)
    return int(digits[1]) - int(digits[2]) if digits else len(str(_INTEGER_RANGES[type_name][1]))


def safe_digits(type_name: str) -> int:
    """How many digits before the point an exact number type holds, whichever they are."""
    return whole_digits(type_name) - is_integer(type_name)


def item_type(list_type: str) -> str:
    return list_type[: list_type.rindex("[")]


def struct_fields(type_name: str) -> list[Column]:
    return [Column(_unquoted(name), held) for name, held in _spelt_fields(type_name)]


@lru_cache(maxsize=1024)
def type_arguments(type_name: str) -> tuple[str, ...]:
    """What stands between the brackets, such as the key and value types of a MAP."""
    arguments, depth = [""], 0
    for token in _TOKEN.findall(type_name[type_name.index("(") + 1 : -1]):
        depth += (token == "(") - (token == ")")
        if token == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += token
    return tuple(argument.strip() for argument in arguments if argument)


def _spelt_fields(type_name: str) -> list[tuple[str, str]]:
    """A struct's fields, with each name quoted or not as DuckDB has it."""
    fields = [(_TOKEN.findall(field)[0], field) for field in type_arguments(type_name)]
    return [(name, field[len(name) :].strip()) for name, field in fields]


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def leaf_types(type_name: str) -> set[str]:
    """The types of the single values in a type, inside lists, structs and maps too."""
    if is_list(type_name):
        return leaf_types(item_type(type_name))
    if is_struct(type_name):
        return {leaf for field in struct_fields(type_name) for leaf in leaf_types(field.type)}
    if is_map(type_name):
        return {leaf for held in type_arguments(type_name) for leaf in leaf_types(held)}
    return {type_name}


def with_leaves(type_name: str, change: Callable[[str], str]) -> str:
    """The same lists, structs and maps, with `change` applied to every other type in them."""
    if is_list(type_name):
        item = item_type(type_name)
        return with_leaves(item, change) + type_name[len(item) :]
    if is_struct(type_name):
        return _struct((name, with_leaves(held, change)) for name, held in _spelt_fields(type_name))
    if is_map(type_name):
        return f"MAP({', '.join(with_leaves(held, change) for held in type_arguments(type_name))})"
    return change(type_name)


def _struct(fields: Iterable[tuple[str, str]]) -> str:
    return f"STRUCT({', '.join(f'{name} {held}' for name, held in fields)})"


def widens(narrow: str, wide: str) -> bool:
    """Whether every value of one type is, unchanged, a value of the other."""
    if narrow in (wide, NULL_TYPE):
        return True
    scale, wide_scale = decimal_scale(narrow), decimal_scale(wide)
    if scale is not None and wide == "DOUBLE":
        return whole_digits(narrow) + scale <= FLOAT_DIGITS
    if scale is None or wide_scale is None:
        return (narrow, wide) in _WIDER
    (low, high), (wide_low, wide_high) = _whole_range(narrow), _whole_range(wide)
    return scale <= wide_scale and wide_low <= low and high <= wide_high


def _whole_range(type_name: str) -> tuple[int, int]:
    most = 10 ** whole_digits(type_name) - 1
    return _INTEGER_RANGES.get(type_name, (-most, most))


def common_type(types: Iterable[str], *, checked: bool = False) -> str:
    """A type that holds every value of `types`, else text.

    With `checked`, numbers stay numbers and times stay times: the caller sees to it that the values at hand fit.
    """
    distinct = list(dict.fromkeys(type_name for type_name in types if type_name != NULL_TYPE)) or ["VARCHAR"]
    if len(distinct) == 1:
        return distinct[0]
    if all(map(is_number, distinct)):
        number = common_number_type(distinct)
        holder = next((wide for wide in (number, *distinct) if all(widens(held, wide) for held in distinct)), None)
        return number if checked else holder or "VARCHAR"
    if all(map(is_temporal, distinct)):
        # Clocks skip some local times, and nanoseconds reach only from 1677 to 2262.
        finest = next((type_name for type_name in (INSTANT, "TIMESTAMP_NS") if type_name in distinct), "TIMESTAMP")
        return finest if checked or finest == "TIMESTAMP" else "VARCHAR"
    if all(map(is_list, distinct)):
        return common_type(map(item_type, distinct), checked=checked) + "[]"
    if all(map(is_struct, distinct)):
        namesakes: dict[str, list[tuple[str, str]]] = {}
        for name, held in (field for struct in sorted(distinct) for field in _spelt_fields(struct)):
            namesakes.setdefault(_unquoted(name).lower(), []).append((name, held))
        return _struct(
            (fields[0][0], common_type((held for _, held in fields), checked=checked)) for fields in namesakes.values()
        )
    return "VARCHAR"


def common_number_type(types: Sequence[str]) -> str:
    """The number type for arithmetic on `types`. It keeps every digit after the point, where DuckDB's choice rounds."""
    if any(map(is_float, types)):
        return "DOUBLE"
    if all(is_integer(type_name) and widens(type_name, "BIGINT") for type_name in types):
        return "BIGINT"
    scale = max(decimal_scale(type_name) or 0 for type_name in types)
    whole = max(max(whole_digits(type_name), 20 if is_integer(type_name) else 0) for type_name in types)
    return f"DECIMAL({min(MOST_DIGITS, whole + scale)},{scale})"
