"""Reads numbers as people and programs write them, without losing a digit."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache

from flowlets.ir.spellings.styles import Reading, Style, literally, matching
from flowlets.model.names import quote_text
from flowlets.model.types import FLOAT_DIGITS, MOST_DIGITS, decimal_scale, is_integer, safe_digits

_WHOLE_DIGITS = 18  # of a DECIMAL that is inferred
_QUICK_DIGITS = 18  # up to here DuckDB keeps a decimal in 64 bits
_ROOMY_SCALE = 14  # the product of two decimals with more places has little room left for its whole part
_WHOLE = r"(?:0|[1-9]\d*)"
_NOT_FINITE = "[+-]?(?i:nan|inf|infinity)"
_EXPONENT = re.compile(r"[\d.,][eE][+-]?\d")
_LONGEST_SIGNED = 9  # +1.5551234567 is a phone number
_SPACES = " \u00a0\u202f\u2009"
_CODES = "USD EUR GBP CHF JPY CNY RMB INR CAD AUD NZD SEK NOK DKK PLN CZK HUF RON BRL MXN ZAR SGD HKD KRW TRY AED ILS"
TWO_MARKS = r"^[^\d.,]*[1-9]\d?\d?[.,]\d{3}\D*$"  # a number whose one mark may come before a fraction or thousands
CURRENCY = rf"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\$|[€£¥￥₹₩₽₺₪฿₫₱₴₦円元]|zł|Kč|kr|Ft|{_CODES.replace(' ', '|')}"


class Notation(Style):
    """One way to write numbers: `mark` comes before the fraction, and any of `separators` between thousands.

    A `lenient` one is for text that is known to be numbers. Otherwise 1E5 is a code, and so is +49 in a column with
    no negative number. 007 is a number only with `zeros`.
    """

    noun = "a number"

    def __init__(self, mark: str, separators: str = "", *, lenient: bool = False, zeros: bool = False) -> None:
        self.mark, self.separators, self._lenient = mark, separators, lenient
        point, whole = re.escape(mark), r"\d+" if zeros else _WHOLE
        if separators:
            self.pattern = rf"[-−]?(?:{whole}|{_grouped(separators)})(?:{point}\d+)?"
        elif lenient:
            self.pattern = rf"[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d{{1,3}})?|{_NOT_FINITE}"
        else:
            lead = f"(?:{whole})?" if mark == "." else whole
            self.pattern = rf"[+-]?(?:{whole}(?:[eE][+-]\d{{1,3}})?|{lead}{point}\d+(?:[eE][+-]?\d{{1,3}})?)"
        self._is_bare = not separators  # it has only a sign, digits and the mark
        self._is_plain = self._is_bare and mark == "."
        self._cleaning = str.maketrans(f"{mark}−", ".-", separators)

    def number(self, value: str) -> Decimal:
        return Decimal(value.translate(self._cleaning))

    def infer(self, cell: str, values: Collection[str]) -> Reading | None:
        if self.are_codes(values):
            return None
        numbers = [self.number(value) for value in values]
        if not all(number.is_finite() for number in numbers):
            return self.floating(cell, values)
        scale = max(map(_scale, values, numbers))
        whole = max(number.adjusted() + 1 if number else 1 for number in numbers)
        # Long fractions that a DOUBLE gives back digit for digit were printed from one.
        printed_floats = scale > _ROOMY_SCALE and any(_digits(number) > FLOAT_DIGITS for number in numbers)
        too_long = max(whole, 1) + scale > MOST_DIGITS
        floats = printed_floats or (too_long and (scale or _has_exponent(values)))
        if floats and (reading := self.floating(cell, values)):
            return reading
        if too_long:
            return None
        is_bigint = not scale and all(-(2**63) <= number < 2**63 for number in numbers)
        return self._exact("BIGINT" if is_bigint else decimal_type(whole, scale), cell, values, whole, "")

    def floating(self, cell: str, values: Collection[str]) -> Reading | None:
        """Read as DOUBLE, if each value would be printed again with the same digits."""
        if not all(not number.is_finite() or survives_double(number) for number in map(self.number, values)):
            return None
        value, _ = self._float("DOUBLE", cell)
        written, printed = (_significant(text) for text in (self.cleaned(cell), f"CAST({value} AS VARCHAR)"))
        shortcut = f"contains({cell}, '.')" if self._is_plain else None
        return Reading("DOUBLE", value, f"{self.belongs(cell)} AND {written} = {printed}", shortcut=shortcut)

    def read_as(self, type_name: str, cell: str, values: Collection[str]) -> Reading:
        if decimal_scale(type_name) is None:
            value, fits = self._float(type_name, cell)
            reading = Reading(type_name, value, f"{fits} AND {_keeps_whole(self.cleaned(cell), value)}")
        else:
            whole = max((self.number(value).adjusted() + 1 for value in values), default=1)
            reading = self._exact(type_name, cell, values, whole, "0*")
        if self._is_plain and not any("." in value for value in values):
            # The first point has to be looked at: it may stand between thousands.
            shortcut = None if decimal_scale(type_name) else reading.shortcut
            return reading._replace(fits=f"NOT contains({cell}, '.') AND {reading.fits}", shortcut=shortcut)
        return reading

    def _float(self, type_name: str, cell: str) -> tuple[str, str]:
        value = f"TRY_CAST({self.cleaned(cell)} AS {type_name})"
        return value, f"{self.belongs(cell)} AND (isfinite({value}) OR {matching(cell, _NOT_FINITE)})"

    def _exact(self, type_name: str, cell: str, values: Collection[str], whole: int, padding: str) -> Reading:
        """Read as an integer or a DECIMAL. `padding` is a pattern for what may follow its last decimal place."""
        scale, text, stored = decimal_scale(type_name) or 0, self.cleaned(cell), type_name
        if not is_integer(type_name) and max(whole, 1) + scale <= _QUICK_DIGITS < safe_digits(type_name) + scale:
            stored = f"DECIMAL({_QUICK_DIGITS},{scale})"
        value, room = f"TRY_CAST({text} AS {stored})", safe_digits(stored)
        fraction = rf"(?:[{self.mark}]\d{{{int(not padding)},{scale}}}{padding})?" if scale or padding else ""
        if self._is_bare and whole <= room > 0 and not stored.startswith("U"):
            # The usual case takes one match, and no trial cast.
            integer = rf"-?(?:0|[1-9]\d{{0,{room - 1}}})"
            if all(map(re.compile(usual := integer + fraction).fullmatch, values)):
                shortcut = "true" if self._is_plain else f"NOT contains({cell}, '.')"
                seen = {len(text.partition(".")[2]) for text in values} if self._is_plain else set()
                pattern = None
                if len(seen) == 1 and (count := seen.pop()) <= scale:
                    pattern = rf"{integer}\.\d{{{count}}}" if count else integer
                return Reading(type_name, value, matching(cell, usual), stored, shortcut, text, pattern)
        if _has_exponent(values):
            text = _without_exponent(text)
            value = f"TRY_CAST({text} AS {stored})"
        sign = "[+-]?" if self._lenient or any(value.startswith("+") for value in values) else "-?"
        places = matching(text, rf"{sign}\d*(?:\.\d{{0,{scale}}}{padding})?")
        return Reading(type_name, value, f"{self.belongs(cell)} AND {places} AND {value} IS NOT NULL", stored)

    def cleaned(self, cell: str) -> str:
        """SQL for the number as DuckDB would write it."""
        changes = {**dict.fromkeys(self.separators, ""), self.mark: ".", "−": "-" if self.separators else "−"}
        for old, new in changes.items():  # translate() takes several times as long
            cell = cell if old == new else f"replace({cell}, {quote_text(old)}, '{new}')"
        return cell

    def are_codes(self, values: Collection[str]) -> bool:
        """Whether the values only look like numbers, as phone numbers and IP addresses do."""
        signed = [value for value in values if value.startswith("+") and not self._lenient]
        if signed and not any(value.startswith("-") for value in values):
            return any(self.mark not in value or len(value) > _LONGEST_SIGNED for value in signed)
        least = {".": 3, _SPACES: 2}.get(self.separators)
        return least is not None and all(
            self.mark not in value and value.count(self.separators[0]) >= least for value in values
        )


class Amount(Notation):
    """Any notation with one decimal mark, money and accounts included: $1,250.00, (30.50), 30,50- and 12 EUR."""

    def __init__(self, mark: str, zeros: bool, currency: str | None) -> None:
        super().__init__(mark, lenient=True, zeros=zeros)
        self._plain, self._is_bare, self._is_plain = Notation(mark, lenient=True, zeros=zeros), False, False
        point, gap, minus = re.escape(mark), f"[{_SPACES}]?", "[-−]"
        wholes = [r"\d+" if zeros else _WHOLE, *map(_grouped, _separators(mark)[1:])]
        digits = rf"(?:(?:{'|'.join(wholes)})(?:{point}\d+)?|{point}\d+)"
        sign = f"(?:{literally(currency) if currency else CURRENCY})"
        amount = f"(?:(?:{sign}{gap})?{digits}|{digits}{gap}{sign})"
        negative = rf"(?:{minus}{digits}|{digits}{minus}|\({digits}\))"
        self.pattern = (
            rf"{self._plain.pattern}|[-−+]?{amount}|{amount}{gap}{minus}|\({gap}{amount}{gap}\)"
            f"|{sign}{gap}{negative}|{negative}{gap}{sign}"
        )
        self._noise = f"{sign}|[^0-9{mark}]"

    def number(self, value: str) -> Decimal:
        if self._plain.matches(value):
            return self._plain.number(value)
        digits = re.sub(self._noise, "", value).replace(",", ".")
        return Decimal(f"-{digits}" if re.search("[-−(]", value) else digits)

    def cleaned(self, cell: str) -> str:
        digits = f"replace(regexp_replace({cell}, {quote_text(self._noise)}, '', 'g'), ',', '.')"
        signed = f"CASE WHEN regexp_matches({cell}, '[-−(]') THEN '-' ELSE '' END || {digits}"
        return f"CASE WHEN {self._plain.belongs(cell)} THEN replace({cell}, ',', '.') ELSE {signed} END"


@lru_cache
def amounts(mark: str, zeros: bool, currency: str | None = None) -> Amount:
    """The style of every spelling with this decimal mark. With a `currency`, no other sign is taken."""
    return Amount(mark, zeros, currency)


@lru_cache
def notations(*, lenient: bool, zeros: bool) -> tuple[Notation, ...]:
    """The ways in which a whole column of numbers may be written, the plain one first."""
    return tuple(
        Notation(mark, separators, lenient=lenient, zeros=zeros) for mark in ".," for separators in _separators(mark)
    )


def decimal_type(whole: int, scale: int) -> str:
    """A DECIMAL for so many digits. Not 38 unless needed: DuckDB rounds that where it meets more places."""
    return f"DECIMAL({MOST_DIGITS if whole > _WHOLE_DIGITS else min(_WHOLE_DIGITS + scale, MOST_DIGITS)},{scale})"


def _separators(mark: str) -> tuple[str, ...]:
    return "", "," if mark == "." else ".", _SPACES, "'’"


def _grouped(separators: str) -> str:
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if separators == "," else ""
    return rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+{lakhs}"


def _has_exponent(values: Collection[str]) -> bool:
    return any(_EXPONENT.search(value) for value in values)


def _scale(value: str, number: Decimal) -> int:
    _, digits, exponent = number.as_tuple()
    if "e" in value or "E" in value:
        return max(0, -int(exponent) - (len(digits) - _digits(number))) if number else 0
    return -int(exponent)


def _digits(number: Decimal) -> int:
    return len("".join(map(str, number.as_tuple().digits)).rstrip("0"))


def survives_double(number: Decimal) -> bool:
    """Whether a DOUBLE is printed again as this number."""
    return math.isfinite(double := float(number)) and Decimal(repr(double)) == number


def _significant(text: str) -> str:
    return f"trim(regexp_replace({text}, '[eE].*|[^0-9]', '', 'g'), '0')"


def _keeps_whole(text: str, value: str) -> str:
    """SQL: whether `value` is not a long id that floating point has changed."""
    is_long = matching(text, r"[+-]?\d{8,}")
    is_same = f"TRY_CAST({text} AS HUGEINT) = TRY_CAST({value} AS HUGEINT)"
    return f"(NOT {is_long} OR {is_same} OR {_significant(text)} = {_significant(f'CAST({value} AS VARCHAR)')})"


def _without_exponent(text: str) -> str:
    """SQL that moves the point by hand: DuckDB's cast rounds or overflows before it looks at the exponent."""
    pattern, names = r"^([+-]?)(\d*)\.?(\d*)[eE]([+-]?\d{1,3})$", "['sign', 'whole', 'fraction', 'power']"
    digits, point = "p.whole || p.fraction", "(length(p.whole) + TRY_CAST(p.power AS INTEGER))"
    padded = f"repeat('0', 1 - {point}) || {digits} || repeat('0', {point} - length({digits}))"
    whole, fraction = f"left({padded}, greatest({point}, 1))", f"substr({padded}, greatest({point}, 1) + 1)"
    moved = f"p.sign || {whole} || '.' || rtrim({fraction}, '0')"
    parts = f"[regexp_extract({text}, '{pattern}', {names})]"
    return f"if(contains(lower({text}), 'e'), list_transform({parts}, lambda p: {moved})[1], {text})"
