"""Reads text as a value of another type, or NULL. Spark's own casts accept different spellings from DuckDB's."""

from __future__ import annotations

from flowlets.engines.spark.translate.types import spark_type
from flowlets.engines.spark.translate.values import NotPortable, failure, let, matches, quoted, whole
from flowlets.engines.spark.translate.zones import from_micros, instant_in, instant_of, micros
from flowlets.model.types import INSTANT, is_float, is_integer, is_number

JSON_STRING = r'"((?:[^"\\]++|\\.)*+)"'

_DIGITS = r"[0-9]++(?:_[0-9]++)*+"
_NUMBER = rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][+-]?{_DIGITS})?"
_CLOCK = r"(\d\d?):(?:(\d\d?)(?::(?:(\d\d?)(?:\.(\d{0,6})\d*)?)?)?)?"
_MOMENT = (
    rf"\s*(\d{{1,4}})([-/ \\])(\d\d?)\2(\d\d?)(?:(?:T|\s)\s*{_CLOCK}"
    r"(?:Z()|([+-]\d\d(?::?\d\d)?)| ([A-Za-z][\w/+-]*))?\s*)?"
)
# DuckDB reads these in ways that Spark cannot follow, so they fail the run where NULL would be wrong.
_STRANGE_MOMENT = (
    r"(?i)\s*(?:-?infinity|epoch|(?:-\d+|\d{5,6})[-/]\d\d?[-/]\d.*|.*\(BC\).*"
    r"|\d+-\d+-\d+[T ][\d:.]+(?: [+-]|[+-]\d\d:\d\d:)\d.*)\s*"
)


def read_text(text: str, to: str, zone: str) -> str:
    if to == "BOOLEAN":
        return let(text, lambda x: f"if({matches(x, '(?i)t|true|y|yes|1|f|false|n|no|0')}, boolean({x}), NULL)")
    if is_number(to):
        return let(text, lambda x: _number(x, to))
    if to in ("DATE", "TIMESTAMP", INSTANT):
        return let(text, lambda x: _moment(x, to, zone))
    if to == "TIME":
        return let(text, _time)
    if to == "UUID":
        return let(text, _uuid)
    if to == "JSON":
        return let(text, lambda x: f"if({is_json(x)}, {x}, NULL)")
    raise NotPortable(f"a cast from VARCHAR to {to}")


def within(number: str, to: str) -> str:
    """Keep `number` if it fits an unsigned type, which Spark holds in a wider one; else give NULL."""
    bits = {"UTINYINT": 8, "USMALLINT": 16, "UINTEGER": 32, "UBIGINT": 64}.get(to)
    return let(number, lambda n: f"if({n} >= 0 AND {n} < {2**bits}, {n}, NULL)") if bits else number


def time_of(moment: str) -> str:
    return f"substring_index(CAST({moment} AS STRING), ' ', -1)"


def is_json(text: str) -> str:
    """Test whether text is JSON.

    Spark stops reading after the first value, so the text is put inside others that must be read to their end.
    """

    def valid(x: str) -> str:
        in_object = f"""try_variant_get(try_parse_json(concat('{{"v":', {x}, ',"end":1}}')), '$.end', 'int')"""
        in_list = f"try_variant_get(try_parse_json(concat('[', {x}, ',1]')), '$[1]', 'int')"
        return f"if({x} IS NULL, NULL, {in_object} IS NOT NULL AND {in_list} IS NOT NULL)"

    not_finite = quoted(r"(?i)(?<=[\s:,\[]|\A)-?(?:nan|inf(?:inity)?)\b")
    return let(f"regexp_replace({without_last_commas(text)}, {not_finite}, '0')", valid)


def without_last_commas(json: str) -> str:
    """Remove each comma before a closing bracket, which DuckDB allows in JSON."""
    pattern = quoted(rf"({JSON_STRING})|(?<![\[{{,]),(?=\s*[\]}}])")
    return f"regexp_replace({json}, {pattern}, '$1')"


def _number(x: str, to: str) -> str:
    target, bare = spark_type(to), rf"regexp_replace({x}, '[_\\s]', '')"
    if is_float(to):
        pattern = rf"\s*(?:{_NUMBER}|[+-]?(?i:inf|infinity))\s*"
        return (
            f"CASE WHEN {matches(x, pattern)} THEN TRY_CAST({bare} AS {target}) "
            f"WHEN {matches(x, r'(?i) *[+-]?nan *')} THEN CAST('NaN' AS {target}) END"
        )
    exact = f"TRY_CAST({bare} AS {'DECIMAL(38,0)' if is_integer(to) else to})"
    cases = {rf"\s*{_NUMBER}\s*": exact}
    if is_integer(to):
        for pattern, base in ((r"\s*0[xX][0-9a-fA-F]{1,16}", 16), (r"\s*0[bB][01]{1,64}", 2)):
            cases[pattern] = f"CAST(conv(substring({bare}, 3), {base}, 10) AS DECIMAL(38,0))"
    number = f"CASE {' '.join(f'WHEN {matches(x, pattern)} THEN {sql}' for pattern, sql in cases.items())} END"
    return within(f"TRY_CAST({number} AS {target})", to)


def _moment(x: str, to: str, zone: str) -> str:
    def part(group: int) -> str:
        return f"regexp_extract({x}, {quoted(whole(_MOMENT))}, {group})"

    day = f"TRY_CAST(concat_ws('-', lpad({part(1)}, 4, '0'), {part(3)}, {part(4)}) AS DATE)"
    elapsed = _elapsed(part(5), part(6), part(7), part(8))
    moment = from_micros(f"({micros(day)} + {elapsed})")
    usual = f"TRY_CAST({x} AS {'DATE' if to == 'DATE' else 'TIMESTAMP_NTZ'})"
    if to == "DATE":
        moment = f"if({elapsed} IS NULL, NULL, {day})"
    elif to == INSTANT:
        named = f"CASE WHEN {matches(x, '.*[0-9.:]Z *')} THEN 'UTC' ELSE nullif(concat({part(10)}, {part(11)}), '') END"
        usual, moment = instant_of(usual, zone), let(f"coalesce({named}, {quoted(zone)})", lambda z: _zoned(moment, z))
    plain = r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?)?"
    padded = usual if to == "DATE" else "NULL"
    return (
        f"CASE WHEN {matches(x, plain)} THEN {usual} WHEN {matches(x, _MOMENT)} THEN {moment} "
        f"WHEN {matches(x, plain + ' +')} THEN {padded} "
        f"WHEN {matches(x, _STRANGE_MOMENT)} THEN {failure('Spark cannot read ', x, ' as DuckDB does')} END"
    )


def _zoned(moment: str, zone: str) -> str:
    """Read a moment in the zone that its text names.

    A word that looks like a zone and is none that Spark knows fails the run, since DuckDB may know it.
    """
    return f"if({matches(zone, '[+-].*|.*/.*|[A-Z].{2,}')}, {instant_in(moment, zone)}, NULL)"


def _elapsed(hour: str, minute: str, second: str, fraction: str) -> str:
    """Compute microseconds since midnight, from parts that may be empty; NULL if there is no such time."""
    sixties = (f"try_element_at(sequence(0L, 59L), int(concat('0', {part})) + 1)" for part in (minute, second))
    total = "((bigint(concat('0', {})) * 3600 + {} * 60 + {}) * 1000000 + bigint(rpad({}, 6, '0')))"
    return let(total.format(hour, *sixties, fraction), lambda n: f"if({n} <= 86400000000L, {n}, NULL)")


def _time(x: str) -> str:
    pattern = rf"\s*(?:\d{{4}}-\d\d-\d\d[T ])?{_CLOCK}(?:Z|[+-][\d:]+)?\s*"
    elapsed = _elapsed(*(f"regexp_extract({x}, {quoted(whole(pattern))}, {group})" for group in (1, 2, 3, 4)))
    spelt = let(elapsed, lambda n: f"if({n} = 86400000000L, '24:00:00', {time_of(from_micros(n))})")
    return f"if({matches(x, pattern)}, {spelt}, NULL)"


def _uuid(x: str) -> str:
    digits = f"lower(translate({x}, '{{}}-', ''))"
    grouped = f"regexp_replace({digits}, '(.{{8}})(.{{4}})(.{{4}})(.{{4}})', '$1-$2-$3-$4-')"
    body = "(?:-*[0-9a-fA-F]){32}-*"
    return f"if({matches(x, body + r'|[{]' + body + '[}]')}, {grouped}, NULL)"
